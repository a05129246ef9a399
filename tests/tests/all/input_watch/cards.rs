//! The cards of a core that waits for a person.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gateway_classifier::cards::Cards;
use gateway_classifier::supervisor::Supervisor;
use serde_json::{Value, json};

use super::rig::{Scratch, Watch};
use super::screens::{ANSWERED, BANNER, showing};
use super::text;

const CARDS: &str = "state/hitl/requirements";
const MENU: &str = "Do you want to proceed?\n  1. Yes\n     just this once\n❯ 2. No\nEsc to cancel";
const IDLE: &str = "[composer]";
const SIGNED_OUT: &str = "❯ hi\n  ⎿  Login expired\n✻ Baked for 0s\n";
const SPENT: &str = "❯ hi\n  ⎿  You're out of usage credits.\n✻ Baked for 0s\n";

struct Core<'a> {
    supervisor: Supervisor,
    cards: Cards,
    scratch: &'a Scratch,
    now: f64,
}

impl<'a> Core<'a> {
    fn new(scratch: &'a Scratch, session: &str, seat: Option<&str>) -> Self {
        let state = scratch.path("state");
        Self {
            supervisor: Supervisor::new(2),
            cards: Cards::new(Path::new(&state), &session.parse().expect("a name"), seat),
            scratch,
            now: 1000.0,
        }
    }

    /// Shows `screen` on `ticks` ticks, 3 s apart. Gives each card's kind and status, sorted.
    fn show(&mut self, screen: &str, ticks: usize) -> String {
        for _ in 0..ticks {
            self.now += 3.0;
            let finding = self.supervisor.tick(&showing(screen), true, self.now);
            self.cards
                .update(&finding, self.now)
                .expect("a writable store");
        }
        let summary = |card: &Value| {
            let requirement = &card["requirement"];
            format!(
                "{} {}",
                text(&requirement["kind"]),
                text(&requirement["status"])
            )
        };
        let mut all: Vec<_> = cards(self.scratch).iter().map(summary).collect();
        all.sort();
        all.join(", ")
    }
}

fn cards(scratch: &Scratch) -> Vec<Value> {
    let names = scratch
        .list(CARDS)
        .into_iter()
        .filter(|name| name.starts_with("hitl_"));
    names
        .map(|name| serde_json::from_str(&scratch.read(&format!("{CARDS}/{name}"))).expect("JSON"))
        .collect()
}

fn requirement(scratch: &Scratch) -> Value {
    cards(scratch)[0]["requirement"].take()
}

#[test]
fn a_settled_dialog_files_a_private_card() {
    let scratch = Scratch::new();
    let mut core = Core::new(&scratch, "beds", Some("Beds"));
    assert_eq!(core.show(MENU, 1), "");
    assert_eq!(core.show(MENU, 3), "core-blocked pending");

    let card = cards(&scratch).remove(0);
    let id = text(&card["requirement"]["id"]);
    assert!(
        regex::Regex::new("^hitl_[0-9a-f]{12}$")
            .unwrap()
            .is_match(id),
        "{id}"
    );
    let file = fs::metadata(scratch.path(&format!("{CARDS}/{id}.json"))).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    let expected = json!({
        "projection": {"revision": 0, "event_id": null},
        "requirement": {
            "id": id, "kind": "core-blocked", "runtime": "claude", "status": "pending", "revision": 1,
            // From sha256sum, of "beds", a line end and the menu.
            "guard": "054d603808760997",
            "title": "Beds is waiting for you",
            "message": format!("Beds is waiting for you. Its tmux session, beds, shows:\n\n{MENU}\n\nOpen its terminal to answer."),
            "device": {"id": "beds", "name": "Beds"},
            "actions": [{"id": "open_terminal", "kind": "open_terminal", "label": "Open terminal"}],
            "subject": {
                "source": "tui", "session": "beds", "seat": "Beds", "supervisor_state": "blocked-human",
                "gate": "selection", "detail": "the core waits at a dialog that needs a person",
                "options": ["Yes", "No"], "caret": 1, "option_for_action": {},
            },
            "created_at": 1006.0, "updated_at": 1006.0,
        },
    });
    assert_eq!(card, expected);
}

#[test]
fn the_options_are_the_menus_labels_and_nothing_else() {
    for (screen, expected) in [
        (
            "1. plan\n2. dig\nGo on?\n❯ 1. Yes\n  2. No",
            json!([["Yes", "No"], 0]),
        ),
        ("│   1. Yes │\n│ ❯ 2. No  │", json!([["Yes", "No"], 1])),
        (
            " Which?\n   North\n ❯ South\n   East\n Enter to select",
            json!([["North", "South", "East"], 1]),
        ),
        (
            "❯ dig the beds\nDo you want to proceed?\nEsc to cancel",
            json!([[], null]),
        ),
    ] {
        let scratch = Scratch::new();
        Core::new(&scratch, "core", None).show(screen, 2);
        let subject = &requirement(&scratch)["subject"];
        assert_eq!(
            json!([subject["options"], subject["caret"]]),
            expected,
            "{screen}"
        );
    }
}

#[test]
fn a_clock_or_a_restart_files_no_second_card_and_another_dialog_does() {
    let scratch = Scratch::new();
    for seconds in [5, 50] {
        let screen = format!("{MENU}\nexpires in {seconds}s\n✻ Waiting… ({seconds}s)");
        assert_eq!(
            Core::new(&scratch, "core", None).show(&screen, 2),
            "core-blocked pending"
        );
    }
    let both = Core::new(&scratch, "core", None).show("Allow this action?\nEsc to cancel", 2);
    assert_eq!(both, "core-blocked pending, core-blocked pending");
}

#[test]
fn a_card_is_resolved_after_enough_screens_without_the_dialog_and_keeps_what_others_wrote() {
    let scratch = Scratch::new();
    let mut core = Core::new(&scratch, "core", None);
    core.show(MENU, 2);
    let mut card = cards(&scratch).remove(0);
    card["projection"] = json!({"revision": 2, "event_id": "$1"});
    card["requirement"]["status"] = json!("in_progress");
    card["requirement"]["revision"] = json!(2);
    card["requirement"]["room"] = json!("!dm");
    scratch.write(
        &format!("{CARDS}/{}.json", text(&card["requirement"]["id"])),
        &card.to_string(),
    );
    scratch.write(&format!("{CARDS}/broken.json"), "{");

    for (screen, ticks) in [("\n", 5), (IDLE, 1), (MENU, 1), (IDLE, 1)] {
        assert_eq!(
            core.show(screen, ticks),
            "core-blocked in_progress",
            "{screen}"
        );
    }
    core.show(IDLE, 1);
    card["requirement"]["status"] = json!("resolved");
    card["requirement"]["revision"] = json!(3);
    card["requirement"]["updated_at"] = json!(core.now);
    core.show(IDLE, 2);
    assert_eq!(cards(&scratch), [card]);

    assert_eq!(
        core.show(MENU, 2),
        "core-blocked pending, core-blocked resolved"
    );
    assert_eq!(
        core.show(IDLE, 2),
        "core-blocked resolved, core-blocked resolved"
    );
}

#[test]
fn a_watcher_resolves_an_earlier_runs_card_but_not_another_sessions_or_another_sources() {
    let scratch = Scratch::new();
    Core::new(&scratch, "core", None).show(MENU, 2);
    let hook = json!({"requirement": {"kind": "choice", "status": "pending", "subject": {"session": "core"}}});
    scratch.write(&format!("{CARDS}/hitl_hook.json"), &hook.to_string());
    assert_eq!(
        Core::new(&scratch, "beds", None).show(IDLE, 2),
        "choice pending, core-blocked pending"
    );
    assert_eq!(
        Core::new(&scratch, "core", None).show(IDLE, 2),
        "choice pending, core-blocked resolved"
    );
}

#[test]
fn a_sign_in_is_one_card_which_needs_evidence_to_close() {
    let scratch = Scratch::new();
    let mut core = Core::new(&scratch, "core", None);
    assert_eq!(core.show(&format!("{SIGNED_OUT}{IDLE}"), 1), "auth pending");
    for screen in ["Select login method\n❯ 1. Account", "Paste code here", IDLE] {
        assert_eq!(core.show(screen, 3), "auth pending", "{screen}");
    }
    assert_eq!(
        core.show("❯ /login\n  ⎿  Login successful\n[composer]", 2),
        "auth resolved"
    );
}

#[test]
fn a_limit_is_one_card_with_no_reminders_which_needs_a_later_turn_to_close() {
    let scratch = Scratch::new();
    let mut core = Core::new(&scratch, "core", None);
    let history = format!("{ANSWERED}{SPENT}");
    for screen in [
        format!("{history}{IDLE}"),
        format!("{history}[composer]\n{BANNER}"),
        format!("{history}[composer typing again]"),
        format!(
            "{history}❯ dig\n⏺ Digging.\n  ⎿  You hit your usage limit\n✻ Baked for 9s\n{IDLE}"
        ),
    ] {
        assert_eq!(core.show(&screen, 3), "core-blocked pending", "{screen}");
    }
    let card = requirement(&scratch);
    assert_eq!(
        json!([
            card["guard"],
            card["subject"]["episode"],
            card["subject"]["remind"]
        ]),
        json!(["usage-limit:core", "usage-limit", false])
    );
    assert_eq!(
        core.show(&format!("{history}{ANSWERED}{IDLE}"), 2),
        "core-blocked resolved"
    );
}

#[test]
fn a_routine_dialog_files_a_card_once_it_has_lasted_a_minute() {
    let scratch = Scratch::new();
    let mut core = Core::new(&scratch, "core", None);
    let notice = "Press Enter to continue";
    core.show(notice, 10);
    core.show(IDLE, 1);
    assert_eq!(core.show(notice, 20), "");
    assert_eq!(core.show(notice, 1), "core-blocked pending");
}

#[test]
fn a_core_that_stays_unobserved_for_five_minutes_gets_one_card_that_quotes_nothing() {
    for screen in ["", "token=secret"] {
        let scratch = Scratch::new();
        let mut core = Core::new(&scratch, "core", None);
        core.show(screen, 90);
        core.show(IDLE, 1);
        assert_eq!(core.show(screen, 100), "");
        assert_eq!(core.show(screen, 5), "core-blocked pending");
        let card = requirement(&scratch);
        assert_eq!(card["subject"]["supervisor_state"], "unobserved");
        assert!(!card.to_string().contains("secret"));
        assert_eq!(core.show(IDLE, 2), "core-blocked resolved");
    }
}

#[test]
fn watch_files_cards_unless_told_not_to_and_outlives_a_locked_store() {
    let scratch = Scratch::new();
    scratch.script_session("present");
    scratch.script_screen(Some(MENU));
    let start = |flags: &[&str]| {
        let mut command = scratch.command(&["--no-gateway", "--interval", "0.02", "--stable", "1"]);
        let watch = Watch::start(
            command.args(flags),
            scratch.path("state/core-supervisor.json"),
        );
        watch.wait_a_whole_tick();
        watch
    };
    start(&["--no-chat-escalation"]).stop();
    assert!(scratch.list("state/hitl").is_empty());

    scratch.write(&format!("{CARDS}/.lock"), "");
    let lock = File::open(scratch.path(&format!("{CARDS}/.lock"))).unwrap();
    lock.lock().unwrap();
    let watch = start(&[]);
    assert_eq!(scratch.list(CARDS), [".lock"]);
    lock.unlock().unwrap();
    watch.wait_a_whole_tick();
    assert_eq!(
        requirement(&scratch)["device"],
        json!({"id": "sutando-core", "name": "sutando-core"})
    );
}
