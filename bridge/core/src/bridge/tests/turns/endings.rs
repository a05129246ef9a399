//! Turns that do not end well.

use super::*;
use crate::bridge::Action;
use crate::bridge::tests::rig::is_work_request;
use crate::conditions::Code;
use crate::disk::{Fault, Step};
use crate::text::trust::{Origin, Trust};

#[test]
fn the_reason_for_a_failure_reaches_the_owner_once_and_the_room_never() {
    let mut rig = working();
    for task in ["task-1", "task-2"] {
        rig.run(saying(task, "a"));
        rig.end(task, Outcome::Failed("failed: no such model".to_owned()));
        rig.pass(seconds(3));
        assert_eq!(rig.state_of(task), "failed");
        assert!(!rig.result_of(task).unwrap().contains("model"));
    }
    let [note] = rig.messages_in(DM)[..] else {
        panic!("not one note")
    };
    assert!(note.body.contains("no such model"));
    assert!(
        !rig.condition(Code::CommandFailing)
            .unwrap()
            .contains("model")
    );
    rig.run(saying("task-3", "a"));
    rig.answer("task-3", "done");
    assert_eq!(rig.condition(Code::CommandFailing), None);
}

#[test]
fn a_timeout_keeps_the_partial_text_and_is_a_failure_even_after_a_kill() {
    let mut rig = working_with(|worker| worker.timeout = seconds(30));
    rig.run(saying("task-1", "a"));
    rig.pass(seconds(31));
    assert_eq!(rig.orders, [Order::Cancel(id("task-1"))]);
    rig.holds = is_work_request;
    rig.end("task-1", Outcome::Cancelled("```\nhalf".to_owned()));
    rig.holds = |_| false;
    let mut rig = rig.restart();
    rig.pass(seconds(3));
    assert!(
        rig.result_of("task-1")
            .unwrap()
            .starts_with("```\nhalf\n```\n\n(Sorry")
    );
    assert_eq!(rig.state_of("task-1"), "failed");
}

#[test]
fn a_turn_that_a_kill_cut_short_is_not_run_again_and_those_that_waited_are() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.serve([saying("task-2", "b")]);
    rig.pass(seconds(61));
    let mut rig = rig.restart();
    let started = rig.started();
    assert_eq!(Vec::from_iter(started.iter().map(|job| &job.text)), ["b"]);
    assert!(rig.result_of("task-1").unwrap().contains("interrupted"));
    assert!(rig.edits()[0].contains("has ended"));
    assert_eq!(rig.condition(Code::CommandFailing), None);
}

#[test]
fn a_stop_of_the_bridge_ends_its_turns_and_tells_their_senders_first() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.serve([saying("task-2", "b")]);
    rig.tell(Event::StopWanted);
    assert_eq!(rig.orders, [Order::Kill(id("task-1"))]);
    assert!(!rig.bridge.has_stopped());
    rig.end("task-1", Outcome::Cancelled(String::new()));
    assert!(rig.bridge.has_stopped() && rig.result_of("task-1").is_some());
    assert_eq!((rig.started(), rig.state_of("task-2")), (vec![], "waiting"));
}

#[test]
fn an_answer_that_the_disk_will_not_take_is_sent_from_memory_and_only_once() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.fails = |step| {
        matches!(step, Step::Commit(_) | Step::LeaveResult(..))
            .then(|| Fault::Io("full".to_owned()))
    };
    rig.answer("task-1", "hello");
    assert_eq!(rig.result_of("task-1"), Some("hello"));
    rig.fails = |_| None;
    rig.pass(seconds(120));
    let results = rig
        .requests
        .iter()
        .filter(|it| matches!(it, Request::Result { .. }));
    assert_eq!((results.count(), rig.state_of("task-1")), (1, "answered"));
    assert!(rig.results.is_empty());
}

#[test]
fn only_text_or_a_wish_for_silence_is_an_answer() {
    for (text, state) in [
        (" \n", "failed"),
        ("[dm-only]", "failed"),
        ("[no-send]", "silenced"),
    ] {
        let mut rig = working();
        rig.run(saying("task-1", "a"));
        rig.answer("task-1", text);
        assert_eq!(rig.state_of("task-1"), state, "{text:?}");
    }
}

#[test]
fn the_sender_is_told_if_a_power_cut_takes_the_answer_and_the_turn_is_not_run_again() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.holds = is_work_request;
    rig.answer("task-1", "hello");
    rig.pass(seconds(1));
    rig.results.clear();
    rig.requests.clear();
    rig.holds = |_| false;
    let mut rig = rig.restart();
    rig.pass(seconds(3));
    assert!(rig.result_of("task-1").unwrap().contains("interrupted"));
    assert_eq!(rig.started(), []);
}

#[test]
fn a_task_is_taken_up_again_if_a_result_that_something_else_wrote_is_gone() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.serve([saying("task-2", "b")]);
    rig.holds = is_work_request;
    rig.write("task-2.txt", "from elsewhere");
    rig.task_file = Some("task: b\n".to_owned());
    rig.pass(seconds(1));
    rig.results.clear();
    rig.holds = |_| false;
    let mut rig = rig.restart();
    rig.pass(seconds(3));
    assert_eq!(rig.started_ids(), ["task-2"]);
}

#[test]
fn a_queued_task_that_no_record_lists_is_taken_up_when_it_is_served_again() {
    let mut rig = working();
    rig.holds = |action| matches!(action, Action::LookUp(_));
    rig.serve([saying("task-1", "a")]);
    let Action::LookUp(lookup) = rig.take(|_| true) else {
        panic!("no lookup");
    };
    let mut findings = rig.look_up(&lookup);
    let file = "channel_id: !room:example.org\naccess_tier: owner\ntask: a\n";
    findings.known[0].files.is_queued = true;
    findings.known[0].files.origin = Some(Origin {
        trust: Trust::read(file),
        ..Origin::default()
    });
    rig.task_file = Some(file.to_owned());
    rig.holds = |_| false;
    rig.tell(Event::LookedUp(Ok(findings)));
    assert_eq!(rig.started_ids(), ["task-1"]);
}
