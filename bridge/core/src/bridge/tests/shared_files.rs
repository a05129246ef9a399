//! The files that other programs read, and the sends that wait for them.

use super::says::Says;
use serde_json::json;

use super::rig::{AGENT, DM, Rig, is_work_request, seconds, task};
use crate::bridge::Action;
use crate::conditions::Code;
use crate::disk::{Fault, Shared, SharedFile, Step, Survey};
use crate::wire::failure::Failure;
use crate::wire::request::Request;

impl Rig {
    /// A bridge that has its agent's id from the start, so that its first check finds the DM.
    pub fn knowing_the_owners_dm() -> Self {
        Self::with(|_| {}).start(Survey {
            agent_id: Some(AGENT.to_owned()),
            ..Survey::default()
        })
    }
}

fn is_message(request: &Request) -> bool {
    matches!(request, Request::Message(_))
}

fn is_record(step: &Step) -> bool {
    matches!(step, Step::Share(_, Shared::Review(_)))
}

fn withhold_an_answer(rig: &mut Rig) {
    rig.queue(task("task-1", json!({"access_tier": "guest"})));
    rig.write("task-1.txt", "see /home/me/notes");
}

fn post(rig: &mut Rig, event: &str) {
    rig.reply(is_message, Ok(Says::Posted(event.to_owned())));
}

#[test]
fn the_owners_last_words_are_written_however_much_an_agent_says_after_them() {
    let mut rig = Rig::running();
    let agents = (2..20).map(|number| task(&format!("task-{number}"), json!({"user_id": AGENT})));
    rig.serve(
        [task("task-1", json!({"task": "hello"}))]
            .into_iter()
            .chain(agents),
    );
    rig.pass(seconds(1));
    let summaries = rig.steps.iter().filter_map(|step| match step {
        Step::Share(_, Shared::Activity(file)) => file["summary"].as_str(),
        _ => None,
    });
    assert_eq!(Vec::from_iter(summaries), ["hello"]);
}

#[test]
fn an_activity_file_that_cannot_be_written_is_no_trouble() {
    let mut rig = Rig::running();
    rig.fails = |step| {
        matches!(step, Step::Share(SharedFile::Activity, _)).then(|| Fault::Io("full".to_owned()))
    };
    rig.queue(task("task-1", json!({})));
    for _ in 0..3 {
        rig.pass(seconds(1) / 4);
        assert_eq!(rig.condition(Code::SharedFile), None);
    }
}

#[test]
fn a_decision_is_shown_in_the_owners_room_only_once_the_reviews_record_has_it() {
    let is_edited = |rig: &Rig| rig.out().iter().any(|it| matches!(it, Request::Edit(..)));
    let mut rig = Rig::knowing_the_owners_dm();
    withhold_an_answer(&mut rig);
    post(&mut rig, "$answer");
    post(&mut rig, "$question");
    rig.holds = |action| match action {
        Action::Write(steps) => steps.iter().any(is_record),
        action => is_work_request(action),
    };
    let yes = json!({"task": "Yes", "reply_to_event": "$question", "channel_id": DM});
    rig.serve([task("task-2", yes)]);
    assert!(!is_edited(&rig));
    rig.release(|action| matches!(action, Action::Write(_)));
    assert!(is_edited(&rig));
}

#[test]
fn a_reviews_record_that_cannot_be_written_does_not_keep_the_owner_from_being_asked() {
    let mut rig = Rig::knowing_the_owners_dm();
    rig.fails = |step| is_record(step).then(|| Fault::Io("full".to_owned()));
    withhold_an_answer(&mut rig);
    assert!(rig.condition(Code::SharedFile).is_some());
    assert!(rig.out().into_iter().any(is_message));
}

#[test]
fn a_question_that_keeps_failing_backs_off_although_the_answer_before_it_is_posted() {
    let mut rig = Rig::knowing_the_owners_dm();
    withhold_an_answer(&mut rig);
    for delay in [2, 4, 8] {
        post(&mut rig, "$answer");
        rig.reply(is_message, Err(Failure::Timeout));
        rig.pass(seconds(delay - 1));
        assert!(!rig.out().into_iter().any(is_message), "{delay}");
        rig.pass(seconds(1));
    }
}
