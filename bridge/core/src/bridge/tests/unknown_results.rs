//! Results and steps that come for a task that is not in flight.

use super::result_helpers::{
    call_roll, fail_to_put_away, is_look, is_lookup, is_result, moves, refuse_result, results_out,
    with_tasks,
};
use super::rig::{Rig, id, is_work_request, seconds};
use super::says::Says;
use crate::bridge::Event;
use crate::disk::{Activity, Presence};
use crate::tasks::{End, Ending, Exit, Happening, Phase, Reason};

const RECOVERED: &str = "(This answer was recovered after a delay.)\nanswer";

/// Only the ledger has the task.
fn answered() -> Rig {
    let mut rig = with_tasks(&["task-1"]);
    rig.write("task-1.txt", "first");
    rig.reply(is_result, Ok(Says::Accepted));
    rig.pass(seconds(1));
    rig
}

/// A result this old is noticed, for a task of which nothing says how it ended. Lookups are held.
fn with_stray(age_s: u64) -> Rig {
    let mut rig = answered();
    let task = rig.ledger.get_mut("task-1").unwrap();
    task.force(Phase::Closed(End::Unknown));
    rig.put("task-1.txt", "answer");
    rig.results.get_mut("task-1.txt").unwrap().0.modified -= age_s * 1_000_000_000;
    rig.holds = |action| is_work_request(action) || is_lookup(action);
    rig.tell(Event::FileSeen("task-1.txt".to_owned(), Activity::Present));
    rig
}

fn is_last_set_aside_as_second(rig: &Rig) -> bool {
    (moves(rig).last()).is_some_and(|file| file.ending == Ending::SetAside(Reason::Second))
}

#[test]
fn a_stray_result_is_sent_from_ten_minutes_old_to_a_day_old() {
    for (age_s, state) in [
        (599, "unknown"),
        (600, "sending"),
        (86_400, "sending"),
        (86_401, "set_aside"),
    ] {
        let mut rig = with_stray(age_s);
        rig.release(is_lookup);
        assert_eq!(rig.task("task-1").phase().state(), state, "{age_s}");
    }
}

#[test]
fn a_young_stray_result_is_passed_over_until_it_is_ten_minutes_old() {
    let mut rig = with_stray(500);
    rig.release(is_lookup);
    rig.pass(seconds(99));
    assert!(rig.held.is_empty());
    rig.pass(seconds(31));
    rig.release(is_lookup);
    assert_eq!(results_out(&rig), [RECOVERED]);
}

#[test]
fn a_lookup_that_ends_after_a_stop_takes_up_no_stray_result() {
    let mut rig = with_stray(600);
    rig.tell(Event::Stop);
    rig.release(is_lookup);
    assert_eq!(rig.task("task-1").phase().state(), "unknown");
}

#[test]
fn a_second_result_is_set_aside_even_while_its_tasks_lease_is_being_closed() {
    let mut rig = with_tasks(&["task-1"]);
    rig.write("task-1.txt", "first");
    refuse_result(&mut rig);
    rig.write("task-1.txt", "second");
    assert!(is_last_set_aside_as_second(&rig));
}

#[test]
fn a_late_result_waits_until_its_tasks_files_are_put_away() {
    let mut rig = with_tasks(&["task-1"]);
    rig.fails = fail_to_put_away;
    call_roll(&mut rig, 60, Presence::Gone);
    call_roll(&mut rig, 700_000, Presence::Gone);
    rig.write("task-1.txt", "late");
    rig.fails = |_| None;
    rig.pass(seconds(3));
    assert!(is_last_set_aside_as_second(&rig));
}

#[test]
fn a_hook_that_fails_after_its_task_is_over_is_in_the_tasks_story() {
    let mut rig = answered();
    rig.tell(Event::HookEnded(id("task-1"), Exit::Code(3)));
    rig.pass(seconds(1));
    let last = rig.ledger["task-1"].story.steps().last().unwrap();
    assert_eq!(last.what, Happening::HookFailed(Exit::Code(3)));
}

#[test]
fn another_programs_result_is_looked_up_only_every_ten_minutes() {
    let mut rig = Rig::running();
    rig.write("task-9.txt", "answer");
    rig.holds = is_lookup;
    rig.pass(seconds(599));
    assert!(rig.held.is_empty());
    rig.pass(seconds(31));
    rig.take(is_lookup);
}

#[test]
fn another_programs_result_is_looked_up_only_daily_once_it_is_a_day_old() {
    for (age_s, pause_s) in [(86_400, 600), (86_401, 86_400)] {
        let mut rig = Rig::running();
        rig.put("task-9.txt", "answer");
        rig.results.get_mut("task-9.txt").unwrap().0.modified -= age_s * 1_000_000_000;
        rig.tell(Event::EventsLost);
        rig.holds = is_lookup;
        rig.pass(seconds(pause_s - 1));
        assert!(rig.held.is_empty());
        rig.pass(seconds(31));
        rig.take(is_lookup);
    }
}

#[test]
fn a_second_result_that_is_noticed_twice_is_read_and_set_aside_once() {
    let mut rig = answered();
    rig.holds = |action| is_lookup(action) || is_look(action);
    rig.write("task-1.txt", "second");
    rig.tell(Event::FileSeen("task-1.txt".to_owned(), Activity::Closed));
    rig.release(is_lookup);
    rig.release(is_look);
    rig.holds = is_look;
    rig.release(is_lookup);
    rig.pass(seconds(1));
    assert!(rig.held.is_empty() && is_last_set_aside_as_second(&rig));
    assert_eq!(moves(&rig).len(), 2);
}
