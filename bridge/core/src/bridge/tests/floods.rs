//! No other sender crowds out the owner, and each thing that a sender can use up has a limit.

use gateway_status::State;
use serde_json::{Value, json};

use super::owner::{survey, with_dm};
use super::rig::{DM, ROOM, Rig, URL, id, seconds, task};
use super::says::Says;
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::log_events::LogEvent;
use crate::tasks::Notice;
use crate::wire::failure::Failure;
use crate::wire::reply::{Batch, DownloadReply, Reply};
use crate::wire::request::{Outcome, Request};
use crate::wire::served::Served;
use crate::wire::subject::Subject;

fn from(sender: &str, number: usize) -> Value {
    let more = json!({"user_id": format!("@{sender}:example.org"), "access_tier": "guest"});
    task(&format!("task-{sender}{number}"), more)
}

fn owners() -> Value {
    task("task-owner", json!({}))
}

fn with_files(mut task: Value, count: usize) -> Value {
    task["task"] = format!("[remote-media: {URL}/v1/media/file]")
        .repeat(count)
        .into();
    task
}

/// A bridge whose gateway answers at once.
fn prompt() -> Rig {
    let mut rig = with_dm();
    rig.holds = |_| false;
    rig
}

fn published(rig: &Rig) -> Vec<&str> {
    let ids = rig.news.iter().filter_map(|news| match news {
        LogEvent::Published(id) => Some(id.as_str()),
        _ => None,
    });
    ids.collect()
}

fn answers(rig: &Rig) -> Vec<&str> {
    let bodies = rig.requests.iter().filter_map(|request| match request {
        Request::Result {
            outcome: Outcome::Answer { body, .. },
            ..
        } => Some(&**body),
        _ => None,
    });
    bodies.collect()
}

fn messages<'a>(rig: &'a Rig, room: &str, words: &str) -> Vec<&'a str> {
    let bodies = rig.requests.iter().filter_map(|request| match request {
        Request::Message(it) if it.room == room && it.body.contains(words) => Some(&*it.body),
        _ => None,
    });
    bodies.collect()
}

fn questions(rig: &Rig) -> Vec<&str> {
    messages(rig, DM, "is its answer sensitive?")
}

fn withhold(rig: &mut Rig, sender: &str, numbers: std::ops::Range<usize>) {
    rig.serve(numbers.clone().map(|number| from(sender, number)));
    for number in numbers {
        rig.write(&format!("task-{sender}{number}.txt"), "see /home/me/notes");
    }
    rig.pass(seconds(5));
}

#[test]
fn a_rooms_answers_go_to_the_owner_first_and_then_to_each_sender_in_turn() {
    let mut rig = prompt();
    let flood = (0..5).map(|number| from("a", number));
    rig.serve(flood.chain([from("b", 0), owners()]));
    rig.holds = |action| matches!(action, Action::Send(Subject::File(_), _));
    for name in ["a0", "a1", "a2", "a3", "a4", "b0", "owner"] {
        rig.write(&format!("task-{name}.txt"), name);
    }
    while !rig.held.is_empty() {
        rig.reply(|_| true, Ok(Says::Accepted));
    }
    assert_eq!(answers(&rig), ["a0", "owner", "a1", "b0", "a2", "a3", "a4"]);
}

#[test]
fn the_owners_task_in_a_large_batch_is_stored_and_acknowledged_first() {
    let mut rig = prompt();
    rig.serve((0..500).map(|number| from("a", number)).chain([owners()]));
    assert_eq!(published(&rig)[..3], ["task-owner", "task-a0", "task-a1"]);
    let first_ack = rig.requests.iter().find_map(|request| match request {
        Request::Ack { id, .. } => Some(id.as_str()),
        _ => None,
    });
    assert_eq!(first_ack, Some("task-owner"));
}

#[test]
fn the_owners_answer_takes_the_only_place_before_a_guests_acks() {
    let mut rig = Rig::with(|settings| settings.max_requests = 2).start(survey());
    rig.queue(owners());
    rig.serve((0..10).map(|number| from("a", number)));
    rig.write("task-owner.txt", "answer");
    rig.reply(|_| true, Ok(Says::Accepted));
    assert_eq!(answers(&rig), ["answer"]);
}

#[test]
fn the_owner_waits_for_no_guests_attachments() {
    let mut rig = prompt();
    rig.holds = |action| matches!(action, Action::Send(Subject::Attachment(..), _));
    rig.serve(["a", "b", "c"].map(|sender| with_files(from(sender, 0), 50)));
    rig.pass(seconds(30));
    rig.serve([owners(), with_files(task("task-files", json!({})), 1)]);
    assert_eq!(published(&rig), ["task-owner"]);
    rig.reply(
        |request| matches!(request, Request::Download { party, .. } if party.is_owner()),
        Err(crate::wire::failure::Failure::TooLarge(1)),
    );
    assert_eq!(published(&rig), ["task-owner", "task-files"]);
}

#[test]
fn past_its_tasks_a_sender_is_refused_and_told_once_and_nobody_else_is() {
    let mut rig = prompt();
    rig.serve((0..1003).map(|number| from("a", number)));
    rig.serve([from("b", 0), owners()]);
    rig.pass(seconds(1));
    assert_eq!(published(&rig).len(), 1002);
    assert_eq!(answers(&rig), [Notice::TooMany.words()]);
    assert!(rig.ledger["task-a1002"].is_settled());
    assert_eq!(rig.task("task-a1002").phase().state(), "refused");
    assert!(rig.condition(Code::LimitReached).is_some());

    rig.write("task-a0.txt", "answer");
    rig.serve([from("a", 1003)]);
    assert_eq!(published(&rig).last(), Some(&"task-a1003"));
}

#[test]
fn past_the_quota_no_more_of_a_task_is_fetched_and_its_sender_hears_once() {
    let mut rig = prompt();
    rig.holds = |action| matches!(action, Action::Send(Subject::Attachment(..), _));
    rig.serve([0, 1].map(|number| with_files(from("a", number), 50)));
    let mut fetched = 0;
    while let Some(Action::Send(subject, _)) = rig.held.pop() {
        fetched += 1;
        rig.tell(Event::Replied(
            subject,
            Reply::Download(Ok(DownloadReply::PastQuota)),
        ));
    }
    rig.pass(seconds(5));
    assert!(fetched <= 8, "{fetched}");
    assert_eq!(published(&rig), ["task-a0", "task-a1"]);
    assert_eq!(
        messages(&rig, ROOM, "could not take all of your files").len(),
        1
    );
    assert!(rig.condition(Code::LimitReached).is_some());
    rig.pass(seconds(1830));
    assert_eq!(rig.condition(Code::LimitReached), None);
}

#[test]
fn three_of_a_senders_questions_are_open_and_the_next_comes_with_a_decision() {
    let mut rig = prompt();
    withhold(&mut rig, "a", 0..6);
    withhold(&mut rig, "b", 0..1);
    assert_eq!(questions(&rig).len(), 4);
    assert!(questions(&rig)[3].contains("@b:"));

    let mut rig = rig.restart();
    rig.pass(seconds(5));
    withhold(&mut rig, "a", 6..7);
    assert_eq!(questions(&rig).len(), 4);
    for number in 0..7 {
        let review = rig.task(&format!("task-a{number}")).review.clone().unwrap();
        assert!(review.question.is_some(), "{number}");
        let yes = json!({"task": format!("Yes {}", review.id), "channel_id": DM});
        rig.serve([task(&format!("task-yes{number}"), yes)]);
        rig.pass(seconds(5));
        assert_eq!(questions(&rig).len(), (5 + number).min(8));
    }
    assert_eq!(messages(&rig, DM, "More of my answers to `@a:").len(), 1);
}

#[test]
fn past_its_reviews_a_senders_answers_are_set_aside_and_they_hear_once() {
    let mut rig = prompt();
    withhold(&mut rig, "a", 0..1);
    let copy = |number| {
        let mut task = rig.task("task-a0").clone();
        task.id = id(&format!("task-old-{number}"));
        task
    };
    let mut survey = survey();
    survey.tasks = (0..499).map(copy).collect();
    let mut rig = Rig::with(|_| {}).start(survey);
    rig.holds = |_| false;
    withhold(&mut rig, "a", 0..3);
    withhold(&mut rig, "b", 0..1);
    let states = ["a0", "a1", "b0"].map(|name| rig.task(&format!("task-{name}")).phase().state());
    assert_eq!(states, ["held_for_owner", "set_aside", "held_for_owner"]);
    assert!(rig.task("task-a1").may_be_decided_from_a_shell() && rig.task("task-a1").is_settled());
    assert!(messages(&rig, DM, "task-a1").is_empty());
    assert_eq!(answers(&rig), [Notice::NotDelivered.words()]);
    assert!(rig.condition(Code::LimitReached).is_some());
}

#[test]
fn a_reply_that_is_long_in_coming_reads_serving_for_as_long_as_it_brings_tasks() {
    let mut rig = prompt();
    rig.holds = |action| matches!(action, Action::Link(_));
    rig.serve([owners()]);
    for number in 0..3 {
        rig.pass(seconds(60));
        rig.tell(Event::PollPart(Batch {
            tasks: vec![Served::parse(&from("a", number).to_string()).unwrap()],
            ..Batch::default()
        }));
        let report = rig.bridge.link().report();
        assert_eq!(report.state, State::Serving);
        assert_eq!(report.last_ok_ts, Some(rig.now.seconds()));
    }
    rig.pass(seconds(60));
    rig.tell(Event::PollPart(Batch::default()));
    rig.pass(seconds(30));
    assert_eq!(rig.bridge.link().report().state, State::Stalled);
}

#[test]
fn each_file_that_is_still_to_be_fetched_counts_as_a_message_that_waits() {
    let mut rig = prompt();
    rig.holds = |action| matches!(action, Action::Send(Subject::Attachment(..), _));
    rig.serve((0..30).map(|number| with_files(from("a", number), 49)));
    let states = ["task-a19", "task-a20"].map(|id| rig.task(id).phase().state());
    assert_eq!(states, ["fetching", "refused"]);
}

fn long(mut task: Value) -> Value {
    task["unknown"] = "word".repeat(4 << 20).into();
    task
}

#[test]
fn past_a_days_text_a_sender_is_refused_until_the_next_day() {
    let mut rig = prompt();
    rig.serve([from("b", 0)]);
    (0..5).for_each(|number| rig.serve([long(from("a", number))]));
    rig.serve([from("b", 1), owners()]);
    let refused = |rig: &Rig| {
        let tasks = rig
            .ledger
            .values()
            .filter(|task| task.phase().state() == "refused");
        Vec::from_iter(tasks.map(|task| task.id.to_string()))
    };
    assert_eq!(refused(&rig), ["task-a4"]);
    assert_eq!(answers(&rig), [Notice::NoRoom.words()]);
    rig.now.steady = rig.now.steady + seconds(86_400);
    rig.serve([from("a", 8)]);
    assert_eq!(published(&rig).last(), Some(&"task-a8"));
}

#[test]
fn what_is_left_of_a_low_disk_is_for_the_owner() {
    let mut rig = Rig::with(|settings| settings.least_free_bytes = 100).start(survey());
    rig.holds = |_| false;
    rig.inspection.least_free = Some(("/".into(), 99));
    rig.pass(seconds(15));
    rig.serve([from("a", 0), owners()]);
    assert_eq!(published(&rig), ["task-owner"]);
    assert_eq!(answers(&rig), [Notice::NoRoom.words()]);
}

#[test]
fn a_flood_whose_refusals_cannot_be_sent_as_fast_is_left_with_the_gateway() {
    let mut rig = prompt();
    rig.holds = |action| matches!(action, Action::Send(Subject::Lease(_), _));
    rig.serve((0..7000).map(|number| from("a", number)));
    rig.serve([from("b", 0), owners()]);
    assert_eq!(rig.ledger.len(), 1000 + 5000 + 2);
}

#[test]
fn polls_go_on_while_a_guests_held_tasks_keep_being_released() {
    let mut rig = prompt();
    rig.holds = |action| matches!(action, Action::Send(Subject::Attachment(..), _));
    rig.serve([with_files(from("a", 0), 1)]);
    rig.holds = |action| matches!(action, Action::LookUp(_));
    rig.serve([from("b", 0)]);
    rig.serve([from("b", 1)]);
    rig.release(|action| matches!(action, Action::LookUp(_)));
    rig.reply(|_| true, Err(Failure::TooLarge(1)));
    assert!(!rig.bridge.can_take_batch());
    rig.release(|action| matches!(action, Action::LookUp(_)));
    assert!(rig.bridge.can_take_batch());
}

#[test]
fn a_reply_that_breaks_off_after_new_tasks_is_asked_for_again_without_a_growing_wait() {
    let mut rig = prompt();
    rig.holds = |action| matches!(action, Action::Link(_));
    for number in 0..4 {
        rig.pass(seconds(10));
        rig.tell(Event::PollPart(Batch {
            tasks: vec![Served::parse(&from("a", number).to_string()).unwrap()],
            ..Batch::default()
        }));
        rig.tell(Event::Polled(Err(Failure::Network("reset".to_owned()))));
        assert_eq!(rig.bridge.link().report().backoff_s, 1);
    }
}
