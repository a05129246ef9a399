//! Messages that nobody asked for: their claims, their records, and those that are another bridge's.

use super::says::Says;
use serde_json::json;

use super::result_helpers::{
    fail_to_put_away, is_look, is_message, messages_out, moves, refuse_result, with_tasks,
};
use super::rig::{AGENT, DM, ROOM, Rig, seconds, task};
use crate::bridge::Event;
use crate::disk::{Changes, Fault, MessageRecord, Sight, Step, Survey};
use crate::host::Host;
use crate::tasks::{Attempts, End, Ending, Reason};
use crate::wire::failure::Failure;
use crate::wire::ids::Instance;

const NAME: &str = "proactive-a.txt";

/// A message that is out, and its claimed name.
fn posting() -> (Rig, String) {
    let mut rig = Rig::running();
    rig.write(NAME, &format!("[channel: {ROOM}]\nnews"));
    let claimed = rig.results.keys().next().unwrap().clone();
    assert_ne!(claimed, NAME);
    (rig, claimed)
}

fn fail_to_connect(rig: &mut Rig) {
    rig.reply(is_message, Err(Failure::Connect("refused".to_owned())));
}

fn commits(rig: &Rig) -> impl Iterator<Item = &Changes> {
    rig.steps.iter().filter_map(|step| match step {
        Step::Commit(changes) => Some(changes),
        _ => None,
    })
}

#[test]
fn a_message_of_48_kib_is_sent_and_a_longer_one_is_set_aside() {
    let mut rig = Rig::running();
    for length in [49_153, 49_152] {
        rig.write(NAME, &format!("[channel: {ROOM}]\n{}", "x".repeat(length)));
    }
    rig.pass(seconds(2));
    assert_eq!(moves(&rig)[0].ending, Ending::SetAside(Reason::TooLong));
    let lengths = messages_out(&rig, ROOM).into_iter().map(str::len);
    assert_eq!(Vec::from_iter(lengths), [49_152]);
}

#[test]
fn a_stop_gives_an_unsent_message_its_name_back() {
    let (mut rig, _) = posting();
    fail_to_connect(&mut rig);
    rig.tell(Event::Stop);
    assert_eq!(Vec::from_iter(rig.results.keys()), [NAME]);
}

#[test]
fn the_record_of_a_claimed_message_goes_if_its_file_does() {
    let (mut rig, claimed) = posting();
    fail_to_connect(&mut rig);
    rig.results.clear();
    rig.pass(seconds(5));
    assert!(commits(&rig).any(|changes| changes.finished_messages.contains(&claimed)));
}

#[test]
fn a_new_ledger_learns_of_a_message_that_is_out() {
    let (mut rig, claimed) = posting();
    rig.steps.clear();
    rig.fails = |step| matches!(step, Step::Commit(_)).then_some(Fault::LedgerLost);
    rig.serve([task("task-1", json!({}))]);
    rig.fails = |_| None;
    rig.pass(seconds(1));
    let mut records = commits(&rig).flat_map(|changes| &changes.messages);
    assert!(records.any(|record| record.claimed == claimed && record.attempts.message_started));
}

#[test]
fn the_ending_of_a_message_that_was_taken_over_is_recorded_under_the_name_that_it_has() {
    let mut record = MessageRecord {
        claimed: "proactive-a.sending.9.1".to_owned(),
        attempts: Attempts::default(),
        ending: None,
    };
    let mut rig = Rig::with(|_| {});
    rig.put(&record.claimed, "[no-send]");
    let rig = rig.start(Survey {
        abandoned: vec![record.claimed.clone()],
        messages: vec![record.clone()],
        ..Survey::default()
    });
    record.ending = Some(Ending::Closed(End::Silenced));
    assert!(commits(&rig).any(|changes| changes.messages.contains(&record)));
}

#[test]
fn a_message_that_is_slow_to_be_put_away_is_not_taken_up_again() {
    let mut rig = Rig::running();
    rig.fails = fail_to_put_away;
    rig.write(NAME, "[no-send]");
    rig.tell(Event::EventsLost);
    rig.fails = |_| None;
    rig.pass(seconds(5));
    assert_eq!(moves(&rig).len(), 1);
}

#[test]
fn a_message_for_another_server_is_read_only_once_a_minute() {
    let mut rig = Rig::running();
    rig.write(NAME, "[channel: !room:elsewhere.example]\nnews");
    rig.holds = is_look;
    rig.pass(seconds(59));
    assert!(rig.held.is_empty());
    rig.pass(seconds(1));
    rig.release(is_look);
    assert!(rig.results.contains_key(NAME));
}

#[test]
fn a_message_that_is_too_large_is_set_aside_only_by_the_primary_lane() {
    for (primary_lane, is_left) in [
        (Instance::default(), false),
        (Instance::named("other").unwrap(), true),
    ] {
        let mut rig = Rig::running();
        rig.holds = is_look;
        rig.write(NAME, "news");
        rig.take(is_look);
        rig.tell(Event::Looked {
            sights: vec![Sight::TooLarge(rig.results[NAME].0)],
            agent_id: Some(AGENT.to_owned()),
            host: Some(Host {
                primary_lane,
                ..Host::default()
            }),
        });
        assert_eq!(rig.results.contains_key(NAME), is_left);
    }
}

#[test]
fn a_note_goes_only_once_the_ledger_knows_that_it_was_left() {
    let mut rig = with_tasks(&["task-1"]);
    rig.fails = |step| matches!(step, Step::LeaveNote(..)).then(|| Fault::Io("no sync".to_owned()));
    rig.write("task-1.txt", "answer");
    refuse_result(&mut rig);
    // The step failed halfway, with the file in place.
    let note = rig.task("task-1").chores.note.clone().unwrap();
    rig.write(&note.name, &note.text);
    rig.pass(seconds(3));
    assert!(messages_out(&rig, DM).is_empty());

    rig.fails = |_| None;
    rig.pass(seconds(3));
    rig.reply(is_message, Ok(Says::Accepted));
    rig.pass(seconds(3));
    assert!(messages_out(&rig, DM).is_empty());
}

#[test]
fn a_message_that_is_left_to_the_primary_lane_is_read_again_only_after_an_hour() {
    let mut rig = Rig::running();
    rig.inspection.host.primary_lane = Instance::named("dev").unwrap();
    rig.write(NAME, "news");
    rig.holds = is_look;
    rig.pass(seconds(3599));
    assert!(rig.held.is_empty());
    rig.pass(seconds(31));
    rig.take(is_look);
}
