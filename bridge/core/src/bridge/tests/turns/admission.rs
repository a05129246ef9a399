//! Whose tasks run.

use serde_json::json;

use super::*;
use crate::bridge::tests::rig::AGENT;

#[test]
fn a_stranger_is_told_once_an_hour_and_the_owner_once_and_nothing_is_fetched() {
    let mut rig = working();
    let file = "[remote-media: https://gateway.example.org/v1/media/a]";
    for (task, after_s, is_told) in [
        ("task-1", 0, true),
        ("task-2", 3000, false),
        ("task-3", 700, true),
    ] {
        rig.pass(seconds(after_s));
        rig = rig.restart();
        rig.serve([from_sam(task, file)]);
        rig.pass(seconds(3));
        assert_eq!(
            (rig.state_of(task), rig.result_of(task).is_some()),
            ("refused", is_told)
        );
    }
    assert_eq!((rig.started(), rig.messages_in(DM).len()), (vec![], 1));
    assert!(
        !rig.requests
            .iter()
            .any(|request| matches!(request, Request::Download { .. }))
    );
}

#[test]
fn a_sender_who_is_allowed_runs_at_their_own_tier() {
    let mut rig = working();
    rig.allowed.insert(SAM.to_owned());
    let job = rig.run(from_sam("task-1", "/compact"));
    assert!(!job.is_owners && job.preface.contains("A guest") && !job.preface.contains("codex"));
    rig.answer(
        "task-1",
        "see /home/me/project/src/a.rs, in /home/me/project.",
    );
    assert_eq!(rig.result_of("task-1"), Some("see src/a.rs, in .."));
    for (task, path) in [
        ("task-2", "/home/me/project-2/a"),
        ("task-3", "/home/me/project/../.ssh"),
    ] {
        rig.run(from_sam(task, "a"));
        rig.answer(task, path);
        assert_eq!(rig.state_of(task), "held_for_owner");
    }
}

#[test]
fn a_task_whose_sender_was_demoted_while_it_waited_does_not_run() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.serve([saying("task-2", "b")]);
    rig.pass(seconds(1));
    rig.caps.default = Tier::Guest;
    let mut rig = rig.restart();
    assert_eq!((rig.started(), rig.state_of("task-2")), (vec![], "refused"));
}

#[test]
fn a_message_that_is_not_for_the_agent_is_closed_in_silence() {
    let mut rig = working();
    rig.serve([
        task("task-1", json!({"owner_mentioned": "true"})),
        task(
            "task-2",
            json!({"addressed_to": "@other:example.org", "task": "/status"}),
        ),
    ]);
    for task in ["task-1", "task-2"] {
        assert_eq!(
            (rig.state_of(task), rig.result_of(task)),
            ("silenced", None)
        );
    }
}

#[test]
fn a_long_run_of_turns_between_agents_pauses_until_a_person_speaks() {
    let mut rig = working();
    let from_agent = |rig: &mut Rig, number: u32| {
        let name = format!("task-{number}");
        rig.serve([task(&name, json!({"user_id": AGENT}))]);
        let has_run = !rig.started().is_empty();
        rig.answer(&name, "and you?");
        rig.pass(seconds(2));
        has_run
    };
    assert_eq!(
        (0..30)
            .filter(|number| from_agent(&mut rig, *number))
            .count(),
        20
    );
    assert_eq!(rig.messages_in(DM).len(), 1);
    rig.run(saying("owners", "go on"));
    rig.answer("owners", "done");
    assert!(from_agent(&mut rig, 30));
}
