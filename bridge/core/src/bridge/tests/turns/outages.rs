//! An agent that cannot work.

use serde_json::json;

use super::*;
use crate::conditions::Code;
use crate::turns::driver::Inability;

fn unable(why: Inability, has_acted: bool) -> Outcome {
    let words = "Please run /login".to_owned();
    Outcome::Unable {
        why,
        words,
        has_acted,
    }
}

#[test]
fn while_the_agent_is_signed_out_tasks_wait_and_everyone_is_told_once() {
    let mut rig = working_with(|worker| worker.jobs = 1);
    let other = "!other:example.org";
    rig.serve([
        saying("task-1", "a"),
        saying("task-2", "b"),
        task("task-3", json!({"channel_id": other})),
    ]);
    let mut tries = 0;
    for _ in 0..600 {
        for job in rig.started() {
            tries += 1;
            rig.end(job.id.as_str(), unable(Inability::SignedOut, false));
        }
        rig.pass(seconds(1));
    }
    assert!((3..10).contains(&tries), "{tries}");
    assert!(rig.condition(Code::AgentSignedOut).is_some() && rig.agent_state() == "error");
    let told = [DM, ROOM, other].map(|room| {
        Vec::from_iter(
            rig.messages_in(room)
                .iter()
                .map(|message| message.body.contains("/login")),
        )
    });
    assert_eq!(told, [[true], [false], [false]]);

    let mut answered = Vec::new();
    for _ in 0..301 {
        for job in rig.started() {
            rig.answer(job.id.as_str(), "done");
            answered.push(job.text);
        }
        rig.pass(seconds(1));
    }
    answered.retain(|text| text != "question");
    assert_eq!(
        (answered, rig.state_of("task-3")),
        (vec!["a".to_owned(), "b".to_owned()], "answered")
    );
    assert_eq!(
        (rig.condition(Code::AgentSignedOut), rig.agent_state()),
        (None, "idle")
    );
}

#[test]
fn a_program_that_is_away_for_two_seconds_fails_no_task_and_troubles_nobody() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    for _ in 0..2 {
        rig.end("task-1", unable(Inability::NotStarted, false));
        rig.pass(seconds(2));
        assert_eq!(rig.started_ids(), ["task-1"]);
    }
    rig.answer("task-1", "done");
    rig.pass(seconds(60));
    assert!(
        !rig.requests
            .iter()
            .any(|request| matches!(request, Request::Message(_)))
    );
}

#[test]
fn a_turn_that_had_begun_to_act_is_not_tried_again() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.end("task-1", unable(Inability::Limited, true));
    rig.pass(seconds(600));
    assert_eq!((rig.started(), rig.state_of("task-1")), (vec![], "failed"));
    assert!(rig.condition(Code::AgentLimited).is_some());
}

#[test]
fn a_stall_does_not_end_the_process_while_a_turn_runs() {
    let exits = |rig: &Rig| rig.bridge.link().wants_restart();
    let mut rig = working();
    rig.bridge.context.settings.link.exit_when_stalled = true;
    rig.bridge.context.settings.link.stall_limit = Some(seconds(120));
    let mut rig = rig.restart();
    rig.run(saying("task-1", "a"));
    rig.holds = |action| matches!(action, crate::bridge::Action::Link(_));
    rig.serve([]);
    rig.pass(seconds(600));
    assert!(!exits(&rig));
    rig.answer("task-1", "done");
    rig.bridge
        .handle(Event::Link(crate::link::Event::Tick), rig.now);
    assert!(exits(&rig));
}

#[test]
fn a_long_job_that_starts_after_the_program_was_away_ends_the_outage_at_once() {
    for remembers in [false, true] {
        let mut rig = working_with(|worker| worker.remembers = remembers);
        rig.run(saying("task-1", "a"));
        rig.end("task-1", unable(Inability::NotStarted, false));
        rig.serve([task("task-2", json!({"channel_id": DM}))]);
        rig.pass(seconds(1));
        let first = rig.started_ids().remove(0);
        if remembers {
            rig.report(&first, Report::Opened("session".to_owned()));
        }
        rig.pass(seconds(30));
        assert_eq!((rig.agent_state(), rig.started().len()), ("working", 1));
        assert!(rig.messages_in(DM).is_empty());
    }
}

#[test]
fn a_program_that_is_back_is_seen_to_be_although_no_message_waits() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.end("task-1", unable(Inability::NotStarted, false));
    rig.serve([saying("stop", "/stop")]);
    rig.pass(seconds(600));
    assert_eq!(rig.agent_state(), "idle");
}
