//! What holds on any screen.

use gateway_classifier::supervisor::{CoreStatus, Finding, Observation, Rule, Runtime, Supervisor};
use gateway_classifier::tmux::Presence;
use proptest::prelude::*;

/// Glyphs, phrases and escapes, whole and broken.
const PIECES: &str = "\n|\n|\n|\n|\n  |\n     | |\t|\r|❯|❯ 1.|›|› 2.|⏺|●|•|● Monitor event|⎿|✗|■|∷|▔▔|!|/usage|Once fixed|Showing detailed transcript|esc to close|\x1b[31m|Tip:|────|│|✻ Baked|\
    ✻ Baked for 9s|✢ Baking…|⏵⏵|? for shortcuts|gpt-5 ·|esc to interrupt|Esc to cancel|to accept|Select|\
    Press Enter to continue|Continuing automatically · esc to cancel|hit your usage limit|reached your Fable limit|\
    Switch to x and continue|Login expired|not logged in|Login successful|99999999999999999999.|3s|\
    \x1b[2m|\x1b[0m|\x1b[7m|\x1b[38;5;|\x1b]8;;|\x1b";

fn any_text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        9 => prop::sample::select(PIECES.split('|').collect::<Vec<_>>()).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

fn any_runtime() -> impl Strategy<Value = Runtime> {
    prop_oneof![Just(Runtime::Claude), Just(Runtime::Codex)]
}

fn tick(supervisor: &mut Supervisor, screen: &str, runtime: Runtime) -> Finding {
    let mut seen = Observation::new(
        Presence::Present,
        Some(screen.to_owned()),
        CoreStatus::default(),
    );
    seen.runtime = Some(runtime);
    supervisor.tick(&seen, true, 0.0)
}

fn rule(screen: &str, runtime: Runtime) -> Rule {
    tick(&mut Supervisor::new(1), screen, runtime)
        .explanation
        .rule
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn any_screens_are_judged_and_the_row_named_is_on_them(
        screens in prop::collection::vec(any_text(), 1..4),
        runtime in any_runtime(),
    ) {
        let mut supervisor = Supervisor::new(1);
        for screen in screens {
            let Finding { report, explanation, .. } = tick(&mut supervisor, &screen, runtime);
            prop_assert!(explanation.line.is_none_or(|line| (1..=screen.lines().count()).contains(&line)));
            prop_assert!(!report.prompt.unwrap_or_default().contains('\x1b'));
        }
    }

    #[test]
    fn no_text_inside_a_finished_turn_makes_a_dialog(
        prompt in any_text(),
        answer in any_text(),
        runtime in any_runtime(),
        scrolled in any::<bool>(),
    ) {
        // The runtime indents every row of a message but the first.
        let [prompt, answer] = [prompt, answer].map(|text| text.replace('\n', "\n  "));
        let screen = match (runtime, scrolled) {
            (Runtime::Codex, _) => format!("› {prompt}\n• {answer}\n›\n  gpt-5 · ~"),
            (_, false) => format!("❯ {prompt}\n\x1b[0m⏺ {answer}\n✻ Baked for 9s\n────\n❯\n────\n  ⏵⏵ auto mode on"),
            (_, true) => format!("{}  {answer}\n✻ Baked for 9s", "  a long answer\n".repeat(14)),
        };
        prop_assert_ne!(rule(&screen, runtime), Rule::Dialog, "\n{}", screen);
    }

    #[test]
    fn no_history_hides_a_dialog_below_it(history in any_text(), runtime in any_runtime()) {
        let screen = format!("{history}\n────\n Allow this action?\n Esc to cancel");
        prop_assert_eq!(rule(&screen, runtime), Rule::Dialog, "\n{}", screen);
    }

    #[test]
    fn a_screen_that_stays_the_same_never_moves_and_always_settles(screen in any_text(), runtime in any_runtime()) {
        let mut supervisor = Supervisor::new(2);
        tick(&mut supervisor, &screen, runtime);
        prop_assert_eq!(tick(&mut supervisor, &screen, runtime).explanation.rule, rule(&screen, runtime));
    }
}

/// Each takes about a second. Work that grew with the square of the size would not finish.
#[test]
fn huge_screens_are_judged() {
    for (start, repeated, end, expected) in [
        ("", "⎿ OAuth\n", "⎿ Login expired", Rule::LoginRefusal),
        ("⎿ OAuth\n", "  token\n", "  expired", Rule::LoginRefusal),
        ("", "❯ 1.\n", "✻ Baked\n❯\n⏵⏵", Rule::IdleFooter),
        ("", "1s 1.1s1", "Esc to cancel", Rule::Dialog),
        ("❯ ", "\x1b[2mSelect", " to accept", Rule::UnknownScreen),
    ] {
        let screen = format!("{start}{}{end}", repeated.repeat(50_000));
        assert_eq!(rule(&screen, Runtime::Claude), expected, "{repeated}");
    }
}
