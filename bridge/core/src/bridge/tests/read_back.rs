//! Asking whether an accepted answer has reached its room.

use super::result_helpers::{is_result, millis, moves, with_tasks};
use super::rig::Rig;
use super::says::Says;
use crate::bridge::Event;
use crate::wire::failure::Failure;
use crate::wire::reply::Delivery;
use crate::wire::request::Request;

fn is_reading(request: &Request) -> bool {
    matches!(request, Request::Delivery(_))
}

fn accept(rig: &mut Rig, id: &str, text: &str) {
    rig.write(&format!("{id}.txt"), text);
    let is_duplicate = false;
    rig.reply(is_result, Ok(Says::Readable { is_duplicate }));
}

fn report(rig: &mut Rig, delivery: Delivery) {
    rig.reply(is_reading, Ok(Says::Delivery(delivery)));
}

fn confirming() -> Rig {
    let mut rig = with_tasks(&["task-1"]);
    accept(&mut rig, "task-1", "answer");
    rig
}

#[test]
fn a_pending_answer_is_asked_about_six_times_with_growing_pauses() {
    let mut rig = confirming();
    for pause in [250, 500, 1000, 2000, 2000] {
        report(&mut rig, Delivery::Pending);
        rig.pass(millis(pause - 1));
        assert!(rig.out().is_empty());
        rig.pass(millis(1));
    }
    report(&mut rig, Delivery::Pending);
    assert_eq!(rig.task("task-1").phase().state(), "answered");
}

#[test]
fn no_reading_begins_once_a_minute_has_passed() {
    for (hangs_ms, state) in [(59_749, "confirming"), (59_750, "answered")] {
        let mut rig = confirming();
        rig.pass(millis(hangs_ms));
        report(&mut rig, Delivery::Pending);
        rig.pass(millis(250));
        assert_eq!(rig.task("task-1").phase().state(), state);
    }
}

#[test]
fn a_reading_that_a_stop_cuts_short_is_left_to_the_next_process() {
    let mut rig = confirming();
    rig.tell(Event::Stop);
    rig.reply(is_reading, Err(Failure::Timeout));
    assert_eq!(rig.ledger["task-1"].phase().state(), "confirming");
    assert!(rig.results.contains_key("task-1.txt"));
}

#[test]
fn the_texts_being_read_back_are_kept_for_the_archive_up_to_8_mib_at_once() {
    let mut rig = with_tasks(&["task-1", "task-2", "task-3", "task-4"]);
    let text = "x".repeat(3 << 20);
    for id in ["task-1", "task-2", "task-3"] {
        accept(&mut rig, id, &text);
    }
    (0..3).for_each(|_| report(&mut rig, Delivery::Delivered));
    accept(&mut rig, "task-4", &text);
    report(&mut rig, Delivery::Delivered);
    let is_kept = moves(&rig).into_iter().map(|file| file.sent.is_some());
    assert_eq!(Vec::from_iter(is_kept), [true, true, false, true]);
}
