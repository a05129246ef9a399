//! What the agent needs permission for.

use serde_json::json;

use super::*;
use crate::bridge::Action;
use crate::bridge::tests::rig::{AGENT, Says};
use crate::turns::driver::{Permission, Wish, Work};

impl Rig {
    fn wish(&mut self, number: u32) {
        let (work, detail) = (Work::Running, format!("rm -r build-{number}"));
        self.report(
            "task-1",
            Report::Wants(Wish {
                number,
                work,
                detail,
            }),
        );
        self.pass(seconds(2));
    }

    /// The last card's event, and what each of its buttons sends.
    fn card(&self) -> (String, Vec<String>) {
        let card = *self.messages_in(DM).last().unwrap();
        let options = &card.extra_content.as_ref().unwrap()["space.ag2.a2ui"]["options"];
        let actions = options
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["action"].as_str().unwrap().to_owned());
        (format!("${}", card.dedupe_key), actions.collect())
    }

    fn decisions(&self) -> Vec<(u32, Permission)> {
        let decisions = self.orders.iter().filter_map(|order| match order {
            Order::Decide(_, number, permission) => Some((*number, *permission)),
            _ => None,
        });
        decisions.collect()
    }
}

fn wishing() -> Rig {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.wish(1);
    rig
}

fn in_dm(id: &str, text: &str, reply_to: Option<&str>) -> Value {
    task(
        id,
        json!({"task": text, "channel_id": DM, "reply_to_event": reply_to}),
    )
}

#[test]
fn the_owner_decides_by_button_or_by_reply_and_a_second_tap_changes_nothing() {
    for (button, word, permission) in [
        (0, "allow", Permission::Allow),
        (2, "No.", Permission::Deny),
    ] {
        for is_reply in [false, true] {
            let mut rig = wishing();
            let (event, buttons) = rig.card();
            assert!(
                rig.messages_in(DM)[0].body.contains("rm -r build-1")
                    && rig.agent_state() == "permission"
            );
            for tap in ["tap-1", "tap-2"] {
                rig.serve([match is_reply {
                    true => in_dm(tap, word, Some(&event)),
                    false => in_dm(tap, &buttons[button], None),
                }]);
                rig.wish(2);
            }
            assert_eq!(rig.decisions(), [(1, permission)]);
            assert!(rig.result_of("tap-2").unwrap().contains("changed nothing"));
            assert_eq!((rig.started(), rig.edits().len()), (vec![], 1));
        }
    }
}

#[test]
fn the_request_is_shown_before_the_buttons_that_hide_their_text_and_a_reply_to_it_decides() {
    let mut rig = wishing();
    let [request, card] = rig.messages_in(DM)[..] else {
        panic!("not two messages");
    };
    assert!(request.body.contains("rm -r build-1") && request.extra_content.is_none());
    assert!(card.extra_content.is_some());
    let event = format!("${}", request.dedupe_key);
    for tap in ["tap-1", "tap-2"] {
        rig.serve([in_dm(tap, "Allow", Some(&event))]);
    }
    assert_eq!(rig.decisions(), [(1, Permission::Allow)]);
    assert!(rig.result_of("tap-2").unwrap().contains("changed nothing"));
}

#[test]
fn nobody_else_decides_and_no_word_that_names_no_card() {
    let mut rig = wishing();
    let allow = rig.card().1.remove(0);
    rig.serve([
        task(
            "trusted",
            json!({"task": allow, "channel_id": DM, "user_id": "@trusted:example.org"}),
        ),
        task(
            "agent",
            json!({"task": allow, "channel_id": DM, "user_id": AGENT}),
        ),
        task(
            "guest",
            json!({"task": allow, "channel_id": DM, "access_tier": "guest"}),
        ),
        saying("in-the-room", &allow),
        in_dm("bare", "Allow", None),
    ]);
    assert_eq!((rig.decisions(), rig.started()), (vec![], vec![]));
}

#[test]
fn allow_all_covers_the_rest_of_that_job_and_no_other() {
    let mut rig = wishing();
    rig.wish(2);
    rig.serve([in_dm("tap", &rig.card().1[1], None)]);
    rig.wish(3);
    assert_eq!(
        rig.decisions(),
        [1, 2, 3].map(|number| (number, Permission::Allow))
    );
    rig.answer("task-1", "done");
    rig.run(saying("task-2", "b"));
    let wish = Wish {
        number: 1,
        work: Work::Other,
        detail: String::new(),
    };
    rig.report("task-2", Report::Wants(wish));
    assert_eq!(rig.decisions().len(), 3);
}

#[test]
fn no_answer_in_time_is_a_deny_that_the_room_hears_of_and_the_wait_is_not_the_jobs_time() {
    let mut rig = working_with(|worker| worker.timeout = seconds(50));
    rig.run(saying("task-1", "a"));
    rig.wish(1);
    rig.pass(seconds(590));
    assert_eq!(rig.orders, []);
    rig.pass(seconds(20));
    assert_eq!(
        rig.orders,
        [Order::Decide(id("task-1"), 1, Permission::Deny)]
    );
    assert!(
        rig.messages_in(ROOM)
            .last()
            .unwrap()
            .body
            .contains("did not answer in time")
    );
}

#[test]
fn with_no_private_dm_a_request_is_denied_at_once() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.pass(seconds(5));
    rig.holds = |action| matches!(action, Action::Send(_, Request::Members(_)));
    rig.wish(1);
    rig.reply(
        |_| true,
        Ok(Says::Members([AGENT, OWNER, SAM].map(str::to_owned).into())),
    );
    assert_eq!(
        (rig.decisions(), rig.messages_in(DM).len()),
        (vec![(1, Permission::Deny)], 0)
    );
    assert!(rig.messages_in(ROOM)[0].body.contains("no private chat"));
}

#[test]
fn a_card_that_outlives_its_job_says_so_even_after_a_kill() {
    for is_killed in [false, true] {
        let mut rig = wishing();
        let (event, _) = rig.card();
        match is_killed {
            true => rig = rig.restart(),
            false => rig.answer("task-1", "done"),
        }
        assert!(rig.edits()[0].contains("has ended"));
        rig.serve([in_dm("late", "Allow", Some(&event))]);
        assert!(rig.result_of("late").unwrap().contains("job has ended"));
        assert_eq!((rig.decisions(), rig.started()), (vec![], vec![]));
    }
}

#[test]
fn an_agent_that_keeps_asking_an_absent_owner_is_soon_denied_at_once() {
    let mut rig = wishing();
    for number in 2..6 {
        rig.pass(seconds(if number < 5 { 600 } else { 0 }));
        rig.wish(number);
    }
    assert_eq!(
        rig.decisions(),
        [1, 2, 3, 4, 5].map(|number| (number, Permission::Deny))
    );
}

#[test]
fn a_yes_to_the_agent_keeps_its_place_while_a_card_is_being_posted() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.holds = |action| matches!(action, Action::Send(_, Request::Message(_)));
    rig.wish(1);
    rig.serve([
        in_dm("task-2", "yes", None),
        in_dm("task-3", "and then", None),
    ]);
    assert_eq!(rig.started_ids(), ["task-2"]);
}

#[test]
fn a_card_is_closed_as_soon_as_the_bridge_is_asked_to_stop() {
    let mut rig = wishing();
    rig.tell(Event::StopWanted);
    assert!(rig.edits()[0].contains("has ended"));
}

#[test]
fn after_a_kill_a_reply_to_the_request_itself_is_not_taken_for_a_task() {
    let rig = wishing();
    let event = format!("${}", rig.messages_in(DM)[0].dedupe_key);
    let mut rig = rig.restart();
    rig.serve([in_dm("late", "Allow", Some(&event))]);
    assert_eq!(rig.started(), []);
}

#[test]
fn the_owners_answer_passes_a_guests_cards_in_the_dm() {
    let mut rig = working_with(|worker| worker.least_tier = Tier::Guest);
    rig.run(from_sam("task-1", "a"));
    rig.run(task("task-2", json!({"channel_id": DM})));
    rig.wish(0);
    rig.holds = |action| matches!(action, Action::Send(_, Request::Message(_)));
    for number in 1..=3 {
        let (work, detail) = (Work::Running, "make".to_owned());
        rig.report(
            "task-1",
            Report::Wants(Wish {
                number,
                work,
                detail,
            }),
        );
    }
    rig.answer("task-2", "done");
    rig.release(|_| true);
    assert_eq!(rig.result_of("task-2"), Some("done"));
}
