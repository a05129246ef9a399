//! Single screens on both sides of each rule.

use gateway_classifier::supervisor::{CoreStatus, Runtime, State, Supervisor};
use gateway_classifier::tmux::Presence;

use super::{ANSWERED, BANNER, outcome, showing};

/// Puts each of the `|`-separated texts in the `{}` of `template`, and expects the outcome beside it.
#[track_caller]
fn check_as(runtime: Runtime, template: &str, cases: &[(&str, &str)]) {
    for (expected, texts) in cases {
        for text in texts.split('|') {
            let screen = template.replace("{}", text);
            let mut seen = showing(&screen);
            seen.runtime = Some(runtime);
            let found = Supervisor::new(1).tick(&seen, true, 0.0);
            assert_eq!(outcome(&found), *expected, "\n{screen}");
        }
    }
}

#[track_caller]
fn check(template: &str, cases: &[(&str, &str)]) {
    check_as(Runtime::Claude, template, cases);
}

#[test]
fn each_dialog_is_known_by_each_of_its_phrases() {
    check(
        "İ\n{}\nEsc to cancel",
        &[
            (
                "dialog session-limit",
                "You hit your session limit|hit your usage limit|Hit your weekly limit",
            ),
            (
                "dialog usage-limit",
                "Usage limit reached|Session limit reached|weekly limit reached",
            ),
            (
                "dialog folder-trust",
                "Trust the files in this folder?|Do you trust|Trust this folder?|I trust this folder",
            ),
            (
                "dialog bypass-permissions",
                "Bypass Permissions mode|Yes, I accept",
            ),
            (
                "dialog login",
                "Select login method|Paste code here|Browser didn't open?|Browser didnt open|Browser didn’t open",
            ),
            ("dialog press-enter", "Press Enter to continue"),
            (
                "dialog fable-limit-unfocused",
                "reached your Fable limit|included Fable usage for this week",
            ),
            (
                "dialog selection",
                "Select one|(Select)|❯12.|❯\u{a0}1. Yes|│ ❯ 1. Yes │",
            ),
            (
                "dialog permission",
                "Do you want to proceed|Do you want to allow|Allow this action|needs permission to",
            ),
            (
                "dialog unknown",
                "select one|Selected|reSelect|Select_1|Selecté|❯ .|❯ 1|❯\n1. a list|› 1. Yes|Rate limit reached",
            ),
        ],
    );
}

#[test]
fn a_dialog_needs_a_hint() {
    check(
        "{}",
        &[
            (
                "dialog unknown",
                "ESC to cancel|Enter to confirm|Press Enter|Paste code|tab to accept",
            ),
            (
                "dialog unknown",
                "Continuing automatically|Enter to select|↑↓ to navigate|\x1b[1mEsc\x1b[0m to cancel",
            ),
            (
                "unknown-screen",
                "Do you want to proceed?|Select one|⏺ The menu had ❯ 1. Yes",
            ),
        ],
    );
}

#[test]
fn the_lowest_words_name_a_dialog_and_a_menu_counts_from_its_top() {
    check(
        "{}",
        &[
            (
                "dialog folder-trust",
                "Do you trust\nAllow this action\nDo you trust\nEsc to cancel",
            ),
            (
                "dialog permission",
                "Select\nAllow this action\nSelect\n❯ 1. Yes|Do you trust it? Allow this action\nto accept",
            ),
            (
                "dialog selection",
                "❯ 1. Update\n  2. Skip\nPress Enter to continue",
            ),
            (
                "dialog press-enter",
                "❯ 1. dig\n✻ Baked for 3s\nPress Enter to continue",
            ),
        ],
    );
}

#[test]
fn the_fable_switch_must_be_just_under_live_fable_text() {
    check(
        "reached your Fable limit\n{}❯ Switch to Opus and continue\nEsc to cancel",
        &[
            ("dialog fable-limit", "|a\nb\n|a\n\n\nb\n"),
            ("dialog unknown", "a\nb\nc\n|✻ Baked for 3s\n"),
        ],
    );
}

#[test]
fn history_ends_at_a_done_row_and_not_at_a_spinner() {
    check(
        "Esc to cancel\n{}",
        &[
            (
                "unknown-screen",
                "✻ Baked|✻ Sautéed for 1h 2m 3s|✻ Baked for 3s · 1 shell running…|✻ Baked · done",
            ),
            (
                "dialog unknown",
                "✻ Baking…|✻ Baking… (3s · thinking)|✻ Baked for lunch|✻ Welcome back|✶ Baked for 3s",
            ),
            (
                "dialog unknown",
                "  ⎿  the other pane shows\n     ✻ Baked for 3s",
            ),
        ],
    );
}

#[test]
fn history_ends_at_a_composer_and_not_at_any_prompt_row() {
    check(
        "Esc to cancel\n{}\n  ? for shortcuts",
        &[
            (
                "idle-footer",
                "❯|───\n❯ dig|───\n❯ 1. dig\n  to accept\n───|❯ \x1b[2mdig\x1b[0m",
            ),
            (
                "dialog unknown",
                "❯ dig|───\nnote\n❯ dig|───\n❯\n───\nEnter to confirm",
            ),
        ],
    );
    check(
        "Esc to cancel\n{}",
        &[("dialog unknown", "❯\n───|? for shortcuts\n───\n❯")],
    );
}

#[test]
fn a_footer_is_known_by_its_start_or_its_notes() {
    check(
        "{}",
        &[
            (
                "idle-footer",
                "⏵⏵ accept edits on|  ⏸ plan mode on|main ← for agents|? for shortcuts|⎿ ok\n  ⏵⏵ auto mode on",
            ),
            (
                "unknown-screen",
                "for agents|with ⏵⏵ bypass permissions on|⏺ Type ? for shortcuts|❯ what is ← for agents",
            ),
        ],
    );
    let rows = |count| format!("? for shortcuts{}", "\nrow".repeat(count));
    check(
        "{}",
        &[("idle-footer", &rows(13)), ("unknown-screen", &rows(14))],
    );
}

#[test]
fn a_suggestion_is_the_last_prompt_row_with_all_its_text_dim() {
    check(
        "{}to accept",
        &[
            (
                "unknown-screen",
                "❯ \x1b[2m|❯ \x1b[0;2m|\x1b[2m❯ |❯ \x1b[38;5;232m|❯ \x1b[38;5;255m|❯ \x1b[38:5:240m",
            ),
            (
                "unknown-screen",
                "❯ \x1b[7mx\x1b[0;2m|\x1b[2mabove\n❯ |❯ \x1b[2;39m|❯ \x1b[38;5;240;22m|❯ \x1b[48;2;0;0;0;2m",
            ),
            (
                "dialog unknown",
                "❯ |❯ \x1b[38;5;231m|❯ \x1b[38;5;2m|❯ \x1b[48;5;2m|❯ \x1b[38;2;2;2;2m|❯ \x1b[48;5;240m",
            ),
            (
                "dialog unknown",
                "❯ x\x1b[2m|❯ \x1b[2mx\x1b[22m|❯ \x1b[2mx\x1b[m|❯ \x1b[38;5;240mx\x1b[31m|❯ \x1b[7mxy\x1b[0;2m",
            ),
            (
                "dialog unknown",
                "\x1b[2m|❯ \x1b[2mto accept\x1b[0m\n❯ \x1b[2m|\x1b]8;;never closed\n",
            ),
        ],
    );
}

#[test]
fn a_banner_holds_until_the_agent_speaks_and_cannot_be_quoted() {
    check(
        &format!("{{}}\n{BANNER}✻ Baked for 0s\n[composer]"),
        &[
            ("dialog usage-limit", "❯ dig|⏺ Done.\n✻ Baked for 9s\n❯ dig"),
            ("idle-footer", "❯ what did it say?\n⏺ It said:"),
        ],
    );
    check(
        &format!("❯ dig\n⏺ Digging.\n{BANNER}{{}}[composer]"),
        &[
            ("dialog usage-limit", "|❯ again\n|● Monitor event: inbox\n"),
            ("idle-footer", "⏺ Done.\n"),
        ],
    );
    check(
        "{}",
        &[(
            "idle-footer",
            "[composer Continuing automatically · esc to cancel]|Continuing automatically\nesc to cancel\n[composer]",
        )],
    );
}

#[test]
fn a_login_refusal_is_a_result_with_its_words() {
    check(
        "❯ dig\n{}\n✻ Baked for 5s\n[composer]",
        &[
            (
                "login-refusal",
                "  ⎿  Please run /login|  ⎿  Login expired|✗ Invalid API key|  ⎿  API Error: 401",
            ),
            (
                "login-refusal",
                "  ⎿  401 OAuth|  ⎿  OAuth token\n     has expired|  ⎿  Sorry, run\n     /login",
            ),
            (
                "idle-footer",
                "Login expired|  ⎿  The login expired|  ⎿  API Error: 500|  ⎿  OAuth token\n  has expired",
            ),
            (
                "idle-footer",
                "  ⎿  Tip: run /login to switch|⏺ Bash(x)\n  ⎿  Login expired",
            ),
            ("idle-footer", "⏺ It showed:\n  ❯ dig\n  ⎿  Login expired"),
        ],
    );
    check(
        "{}",
        &[
            (
                "login-refusal",
                "⏺ Done.\n[composer]\n  Login expired|  ⎿  Login expired",
            ),
            (
                "idle-footer",
                "[composer run /login]|[composer dig\n  run /login]",
            ),
        ],
    );
}

#[test]
fn only_a_turn_that_ran_or_a_sign_in_clears_a_refusal_or_a_marker() {
    for (rule, refusal) in [
        ("login-refusal", "  ⎿  Login expired"),
        ("login-marker", "authentication_error"),
    ] {
        check(
            &format!("❯ dig\n{refusal}\n{{}}"),
            &[
                (
                    "idle-footer",
                    "⏺ Done.\n[composer]|Login successful\n[composer]|❯ x\n✻ Baked for 2s\n[composer]",
                ),
                (
                    rule,
                    "✻ Baked for 9m\n[composer]|❯ x\n✻ Baked for 1s|❯ x\n✻ Baked|● Monitor event: inbox",
                ),
                (
                    rule,
                    "❯ Login successful|[composer x\n  Login successful]|❯ x\n✻ Baking…",
                ),
            ],
        );
    }
}

#[test]
fn a_marker_counts_outside_what_people_and_the_agent_write() {
    check(
        "{}\n[composer]",
        &[
            (
                "login-marker",
                "Not logged in|Please run /login|Run 'claude login'|run `claude login`|run ’claude login’",
            ),
            (
                "login-marker",
                "security unlock-keychain|Invalid API key|\"authentication_error\"",
            ),
            (
                "idle-footer",
                "Logged in|❯ not logged in?|⏺ Not logged in|⏺ It says\n  not logged in",
            ),
        ],
    );
    check("{}", &[("idle-footer", "[composer why\nnot logged in]")]);
}

#[test]
fn a_turn_was_refused_if_the_runtime_had_its_last_word() {
    const SPENT: &str = "  ⎿  You’re out of usage credits";
    check(
        "❯ dig\n{}\n✻ Baked for 0s\n[composer]",
        &[
            (
                "refused-turn",
                "  ⎿  No beds are left|∷ No beds|\x1b[33m● No beds\x1b[0m|⏺ Hi.\n  ⎿  \x1b[31mNo beds\x1b[0m|  ⎿  See /usage-credits|✗ You hit your weekly limit|  ⎿  You are out of\n     usage credits",
            ),
            (
                "idle-footer",
                "out of usage credits|  ⎿  Interrupted|  ⎿  API Error: 529|  ⎿  \x1b[2mRead a.txt\x1b[0m|⏺ Bash(x)\n  ⎿  out of usage credits",
            ),
            (
                "idle-footer",
                "  ⎿  out of usage credits\n❯ /model|  ⎿  out of usage credits\n⏺ Trying anyway.",
            ),
        ],
    );
    check(
        &format!("{ANSWERED}❯ dig\n{SPENT}\n{{}}\n[composer]"),
        &[
            (
                "refused-turn",
                "|✻ Baked|✻ Baked for 1s\nUpdate available|✻ Baked\n❯ /usage\n  ⎿  Closed",
            ),
            (
                "idle-footer",
                "✻ Baked for 1m|✻ Baked for 10s|✻ Baked for 1m 0s",
            ),
            (
                "idle-footer",
                "✻ Baked\n❯ again|✻ Baked\n⏺ Hello.|✻ Baked\n❯ /model\n  ⎿  Set model to Opus",
            ),
            ("turn-still", "✻ Baked\n✢ Baking…"),
        ],
    );
    check(
        &format!("❯ dig\n{SPENT}\n✻ Baked\n{{}}"),
        &[
            ("refused-turn", "[composer \x1b[2mtry it\n  again\x1b[0m]"),
            ("refused-turn", "[composer again]|[composer\n  again]"),
            ("unknown-screen", ""),
        ],
    );
}

#[test]
fn a_turn_is_in_flight_below_the_last_done_row() {
    check(
        "{}",
        &[
            (
                "turn-still",
                "· Baking…\n[composer]|* Reading the plan… (3s)\n[composer]|⏵⏵ auto mode on · esc to interrupt",
            ),
            (
                "idle-footer",
                "✻ Baking…\n✻ Baked for 3s\n[composer]|* a list item\n[composer]|[composer x\n  * and so on…]",
            ),
            ("idle-footer", "⏺ Use esc to interrupt\n[composer]"),
            ("unknown-screen", "✻ Baking…"),
        ],
    );
}

#[test]
fn codex_has_glyphs_and_a_footer_of_its_own() {
    check_as(
        Runtime::Codex,
        "{}",
        &[
            (
                "idle-footer",
                "»\n  o3 · ~|› dig\n  codex-mini · ~|• Esc to cancel\n› dig\n  gpt-5 · ~|›\n  ? for shortcuts",
            ),
            (
                "unknown-screen",
                "›\n  gpt-5 high|›\n  old · ~|❯\n  gpt-5 · ~|  gpt-5 · ~\n›",
            ),
            (
                "turn-still",
                "◦ Working (3s • esc to interrupt)\n›\n  gpt-5 · ~",
            ),
            (
                "dialog selection",
                "» 1. Yes|› 1. Update\nPress enter to continue",
            ),
        ],
    );
    check_as(
        Runtime::Codex,
        "› dig\n• Digging.\n{}\n  gpt-5 · ~",
        &[
            (
                "refused-turn",
                "■ You’ve hit your usage limit\n›|■ You've hit your\n  usage limit\n■ Retry failed\n›",
            ),
            (
                "idle-footer",
                "■ Stream closed\n›|■ Conversation interrupted\n›|■ hit your usage limit\n• Done.\n›",
            ),
        ],
    );
}

#[test]
fn refusals_outrank_the_gateway_and_carry_their_words() {
    for (result, state) in [
        ("Login expired", State::LoggedOut),
        ("See /usage-credits", State::BlockedHuman),
    ] {
        let mut seen = showing(&format!(
            "❯ dig\n  ⎿  {result}\n     for more\n✻ Baked\n[composer]"
        ));
        seen.session = Presence::Unknown;
        seen.status = CoreStatus::parse(br#"{"status": "running", "ts": 0}"#);
        let report = Supervisor::new(1).tick(&seen, false, 0.0).report;
        assert_eq!(
            (report.state, report.prompt),
            (state, Some(format!("{result} for more")))
        );
    }
}
