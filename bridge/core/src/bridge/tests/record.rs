//! What is written when, and what happens while the disk refuses it.

use super::says::Says;
use std::time::Duration;

use serde_json::json;

use super::rig::{Rig, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Fault, PutAway, SharedFile, Step, Survey, SyncTarget};
use crate::log_events::LogEvent;
use crate::wire::failure::Failure;
use crate::wire::request::Request;

const MESSAGE: &str = "[channel: !room:example.org]\nnews";

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn full() -> Fault {
    Fault::Io("the disk is full".to_owned())
}

fn count_steps(rig: &Rig, is_wanted: impl Fn(&Step) -> bool) -> usize {
    rig.steps.iter().filter(|step| is_wanted(step)).count()
}

/// The agent has `task-1`, and nothing waits to be written.
fn with_a_task() -> Rig {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    rig.pass(seconds(1));
    rig.steps.clear();
    rig
}

fn accept_result(rig: &mut Rig) {
    let is_result = |request: &Request| matches!(request, Request::Result { .. });
    rig.reply(is_result, Ok(Says::Accepted));
}

/// A message is claimed, and waits for another try since the first did not connect.
fn with_an_unsent_message() -> Rig {
    let mut rig = Rig::running();
    rig.write("proactive-1.txt", MESSAGE);
    rig.reply(
        |request| matches!(request, Request::Message(_)),
        Err(Failure::Connect("refused".to_owned())),
    );
    rig
}

#[test]
fn changes_that_nothing_waits_for_are_gathered_for_a_quarter_of_a_second() {
    let mut rig = with_a_task();
    rig.write("task-1.txt", "answer");
    rig.pass(millis(249));
    assert_eq!(rig.ledger["task-1"].phase().state(), "waiting");
    rig.pass(millis(1));
    assert_eq!(rig.ledger["task-1"].phase().state(), "sending");
}

#[test]
fn an_ending_is_written_at_once_and_that_its_files_are_away_can_wait() {
    let mut rig = with_a_task();
    rig.write("task-1.txt", "answer");
    accept_result(&mut rig);
    assert_eq!(rig.ledger["task-1"].phase().state(), "answered");
    assert!(rig.results.is_empty() && !rig.ledger["task-1"].is_settled());
    rig.pass(millis(250));
    assert!(rig.ledger["task-1"].is_settled());
}

#[test]
fn a_stop_writes_what_was_being_gathered() {
    let mut rig = with_a_task();
    rig.write("task-1.txt", "answer");
    rig.tell(Event::Stop);
    assert_eq!(rig.ledger["task-1"].phase().state(), "sending");
    assert_eq!(
        count_steps(&rig, |step| matches!(step, Step::ReplaceLists)),
        1
    );
}

#[test]
fn an_answer_that_waits_is_synced_and_again_if_that_fails() {
    let is_sync = |step: &Step| matches!(step, Step::Preserve(names) if *names == ["task-1.txt"]);
    let mut rig = with_a_task();
    rig.write("task-1.txt", "answer");
    rig.pass(millis(249));
    assert_eq!(count_steps(&rig, is_sync), 0);

    rig.fails = |step| matches!(step, Step::Preserve(_)).then(full);
    rig.pass(millis(1));
    rig.fails = |_| None;
    rig.pass(seconds(5));
    assert_eq!(count_steps(&rig, is_sync), 1);
}

#[test]
fn each_change_to_what_was_sent_of_a_message_is_committed_at_once() {
    let rig = with_an_unsent_message();
    let records = rig.steps.iter().flat_map(|step| match step {
        Step::Commit(changes) => &changes.messages[..],
        _ => &[],
    });
    let started = records.map(|record| record.attempts.message_started);
    assert_eq!(started.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_stop_gives_an_unsent_message_its_name_back_durably_and_forgets_it() {
    let mut rig = with_an_unsent_message();
    let claimed = rig.results.keys().next().unwrap().clone();
    assert_ne!(claimed, "proactive-1.txt");
    rig.steps.clear();
    rig.tell(Event::Stop);

    assert_eq!(Vec::from_iter(rig.results.keys()), ["proactive-1.txt"]);
    let mut later = (rig.steps.iter()).skip_while(|step| !matches!(step, Step::HandBack { .. }));
    assert!(
        later.any(|step| matches!(step, Step::Sync(places) if *places == [SyncTarget::Results]))
    );
    assert!(later.any(
        |step| matches!(step, Step::Commit(changes) if changes.finished_messages.contains(&claimed))
    ));
}

#[test]
fn where_the_owner_spoke_is_written_once_for_a_burst() {
    let is_activity = |step: &Step| matches!(step, Step::Share(SharedFile::Activity, _));
    // Each hook's start is a write that cannot wait.
    let mut rig = Rig::with(|settings| settings.has_hook = true).start(Survey::default());
    rig.queue(task("task-1", json!({})));
    rig.pass(seconds(1));
    rig.steps.clear();
    for id in ["task-2", "task-3", "task-4"] {
        rig.queue(task(id, json!({})));
    }
    rig.pass(seconds(1));
    assert_eq!(count_steps(&rig, is_activity), 1);
}

#[test]
fn a_text_that_is_archived_makes_room_for_the_next() {
    let mut rig = Rig::running();
    let text = format!("[no-send]\n{}", "x".repeat(3 << 20));
    for id in ["task-1", "task-2"] {
        rig.queue(task(id, json!({})));
        rig.write(&format!("{id}.txt"), &text);
        accept_result(&mut rig);
    }
    let has_text = |step: &Step| matches!(step, Step::PutAway(PutAway { file: Some(file), .. }) if file.sent.is_some());
    assert_eq!(count_steps(&rig, has_text), 2);
}

#[test]
fn nothing_is_committed_after_a_start_until_the_queue_is_synced() {
    let mut rig = Rig::with(|_| {});
    rig.fails = |step| matches!(step, Step::Sync(_)).then(full);
    let mut rig = rig.start(Survey::default());
    assert!(rig.steps.is_empty() && rig.condition(Code::Record).is_some());
    rig.fails = |_| None;
    rig.pass(seconds(1));
    assert!(
        matches!(&rig.steps[..], [Step::Sync(places), Step::Commit(_), ..] if *places == [SyncTarget::Tasks])
    );
}

#[test]
fn a_request_to_resend_that_cannot_be_removed_is_a_fault_of_the_records() {
    let mut rig = with_a_task();
    rig.write("task-1.txt", "answer");
    rig.pass(seconds(1));
    rig.fails = |step| matches!(step, Step::ClearRequest(_)).then(full);
    let rig = rig.restart();
    assert_eq!(
        rig.condition(Code::Record).as_deref(),
        Some("cannot write the records: the disk is full")
    );
    assert_eq!(rig.condition(Code::PutAway), None);
}

#[test]
fn a_write_does_not_end_a_fault_in_reading_the_records_before_its_retry() {
    let mut rig = Rig::running();
    rig.holds = |action| matches!(action, Action::LookUp(_));
    rig.write("task-1.txt", "a stray");
    rig.take(|_| true);
    rig.holds = |_| false;
    rig.tell(Event::LookedUp(Err(full())));

    rig.write("proactive-1.txt", MESSAGE);
    assert!(count_steps(&rig, |step| matches!(step, Step::Claim { .. })) > 0);
    assert!(rig.condition(Code::Record).is_some());
    rig.pass(seconds(2));
    assert_eq!(rig.condition(Code::Record), None);
}

#[test]
fn a_file_that_cannot_be_moved_is_one_condition_until_it_is() {
    let mut rig = with_a_task();
    rig.fails = |step| matches!(step, Step::PutAway(_)).then(full);
    rig.write("task-1.txt", "answer");
    accept_result(&mut rig);
    rig.pass(seconds(5));
    assert!(rig.condition(Code::PutAway).is_some());
    assert!(!rig.news.contains(&LogEvent::Cleared(Code::PutAway)));

    rig.fails = |_| None;
    rig.pass(seconds(1));
    assert!(rig.results.is_empty() && rig.condition(Code::PutAway).is_none());
}

#[test]
fn a_file_that_waits_to_be_moved_is_not_taken_up_again() {
    let mut rig = with_a_task();
    rig.write("task-1.txt", "answer");
    accept_result(&mut rig);
    rig.pass(seconds(1));
    rig.fails = |step| matches!(step, Step::PutAway(_)).then(full);
    rig.write("task-1.txt", "a second answer");
    rig.pass(seconds(65));
    let endings = rig
        .news
        .iter()
        .filter(|news| **news == LogEvent::SettingAside);
    assert_eq!(endings.count(), 1);
}

#[test]
fn a_result_that_is_written_while_the_last_is_moved_needs_no_scan() {
    let mut rig = with_a_task();
    rig.write("task-1.txt", "answer");
    rig.holds = |action| matches!(action, Action::Write(_));
    accept_result(&mut rig);
    let job = rig.take(|action| matches!(action, Action::Write(_)));
    let end = rig.perform(job).unwrap();
    rig.holds = |action| matches!(action, Action::Scan(_));

    rig.write("task-1.txt", "a second answer");
    rig.tell(end);
    assert!(rig.news.contains(&LogEvent::SettingAside) && rig.results.is_empty());
}
