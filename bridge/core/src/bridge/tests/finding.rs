//! When a result is looked at, and what follows if it or its task's file is not there.

use super::says::Says;
use std::time::Duration;

use serde_json::json;

use super::result_helpers::{
    call_roll, is_look, is_result, is_scan, millis, results_out, with_tasks,
};
use super::rig::{AGENT, Rig, URL, id, is_work_request, seconds, task};
use crate::bridge::{Action, Event};
use crate::disk::{Activity, Listing, Presence, Sight, Stamp, Step};
use crate::wire::request::Request;

fn hold_looks(rig: &mut Rig) {
    rig.holds = |action| is_work_request(action) || is_look(action);
}

fn is_looking(rig: &Rig) -> bool {
    rig.held.iter().any(is_look)
}

/// Ends the held look with this.
fn see(rig: &mut Rig, sight: Sight) {
    rig.take(is_look);
    rig.tell(Event::Looked {
        sights: vec![sight],
        agent_id: Some(AGENT.to_owned()),
        host: None,
    });
}

fn touch(rig: &mut Rig, activity: Activity) {
    rig.tell(Event::FileSeen("task-1.txt".to_owned(), activity));
}

/// Two tasks wait, and the first's result must stay unchanged for this much longer. Looks are held.
fn with_unfinished(wait: Duration) -> Rig {
    let mut rig = with_tasks(&["task-1", "task-2"]);
    hold_looks(&mut rig);
    rig.put("task-1.txt", "first");
    touch(&mut rig, Activity::Writing);
    let (stamp, _) = rig.results["task-1.txt"];
    see(&mut rig, Sight::Unfinished(stamp, wait));
    rig
}

/// The first task's answer is out, and the second's waits behind it. Looks are held.
fn with_one_behind() -> Rig {
    let mut rig = with_tasks(&["task-1", "task-2"]);
    rig.write("task-1.txt", "first");
    rig.write("task-2.txt", "second");
    hold_looks(&mut rig);
    rig
}

#[test]
fn an_unfinished_result_is_looked_at_again_after_its_wait() {
    let mut rig = with_unfinished(millis(50));
    rig.pass(millis(49));
    assert!(!is_looking(&rig));
    rig.pass(millis(1));
    assert!(is_looking(&rig));
}

#[test]
fn the_close_of_a_result_brings_a_look_at_once_and_more_writing_does_not() {
    let mut rig = with_unfinished(seconds(3600));
    touch(&mut rig, Activity::Writing);
    assert!(!is_looking(&rig));
    touch(&mut rig, Activity::Closed);
    assert!(is_looking(&rig));
}

#[test]
fn a_result_that_still_seems_open_just_after_its_close_is_only_settling() {
    let mut rig = with_unfinished(seconds(3600));
    rig.pass(millis(900));
    touch(&mut rig, Activity::Closed);
    let Action::Look(looks) = rig.take(is_look) else {
        unreachable!()
    };
    let (stamp, _) = rig.results["task-1.txt"];
    let wait = looks[0].time_to_wait(stamp, millis(900), Some(true));
    assert_eq!(wait, millis(50));
}

#[test]
fn later_answers_wait_for_a_result_that_is_settling_but_not_for_one_that_is_being_written() {
    for (wait, is_waited_for) in [(millis(50), true), (seconds(5), false)] {
        let mut rig = with_unfinished(wait);
        rig.pass(millis(10));
        rig.write("task-2.txt", "second");
        rig.release(is_look);
        assert_eq!(rig.out().is_empty(), is_waited_for);
    }
}

#[test]
fn what_a_scan_finds_does_not_overtake_a_result_that_was_finished_unseen() {
    let mut rig = with_unfinished(seconds(5));
    rig.holds = is_work_request;
    rig.pass(millis(10));
    rig.put("task-2.txt", "second");
    rig.tell(Event::EventsLost);
    assert_eq!(results_out(&rig), ["first"]);
}

#[test]
fn a_result_that_comes_while_a_look_finds_none_is_looked_at_again() {
    let mut rig = with_tasks(&["task-1"]);
    hold_looks(&mut rig);
    touch(&mut rig, Activity::Present);
    rig.write("task-1.txt", "answer");
    see(&mut rig, Sight::Absent);
    rig.release(is_look);
    assert_eq!(results_out(&rig), ["answer"]);
}

#[test]
fn a_rename_vouches_only_for_the_content_that_it_brought() {
    let mut rig = with_one_behind();
    rig.reply(is_result, Ok(Says::Accepted));
    let Action::Look(looks) = rig.take(is_look) else {
        unreachable!()
    };
    let (stamp, _) = rig.results["task-2.txt"];
    assert!(looks[0].is_known_whole(stamp));
    assert!(!looks[0].is_known_whole(Stamp { size: 1, ..stamp }));
}

#[test]
fn a_look_that_ends_after_a_stop_sends_nothing() {
    let mut rig = with_one_behind();
    rig.reply(is_result, Ok(Says::Accepted));
    rig.tell(Event::Stop);
    rig.release(is_look);
    assert!(rig.out().is_empty());
}

#[test]
fn a_task_waits_again_if_its_answer_is_removed_before_it_goes() {
    let mut rig = with_one_behind();
    assert_eq!(rig.task("task-2").phase().state(), "sending");
    rig.results.remove("task-2.txt");
    rig.reply(is_result, Ok(Says::Accepted));
    rig.release(is_look);
    assert_eq!(rig.task("task-2").phase().state(), "waiting");
}

#[test]
fn an_answer_that_is_slow_to_go_is_synced_against_a_power_cut() {
    let mut rig = with_tasks(&["task-1"]);
    rig.write("task-1.txt", "answer");
    rig.pass(millis(250));
    let is_synced = |step: &Step| matches!(step, Step::Preserve(names) if names == &["task-1.txt"]);
    assert!(rig.steps.iter().any(is_synced));
}

#[test]
fn a_result_that_comes_while_its_task_is_being_published_is_not_overtaken() {
    let is_write = |action: &Action| matches!(action, Action::Write(_));
    let mut rig = with_tasks(&["task-2"]);
    rig.holds = |action| is_work_request(action) || matches!(action, Action::Write(_));
    rig.serve([task("task-1", json!({}))]);
    rig.write("task-1.txt", "first");
    rig.pass(millis(10));
    rig.write("task-2.txt", "second");
    rig.holds = is_work_request;
    rig.release(is_write);
    assert_eq!(results_out(&rig), ["first"]);
}

#[test]
fn a_result_is_left_alone_while_its_task_is_not_yet_the_agents() {
    let mut rig = Rig::running();
    let text = format!("[remote-media: {URL}/v1/media/a]");
    rig.queue(task("task-1", json!({"task": text})));
    rig.write("task-1.txt", "answer");
    rig.pass(seconds(2));
    assert!(matches!(rig.out()[..], [Request::Download { .. }]));
    assert!(rig.results.contains_key("task-1.txt"));
}

#[test]
fn a_task_is_in_flight_while_its_file_is_queued_or_under_30_minutes_in_the_archive() {
    let mut rig = with_tasks(&["task-1"]);
    for (presence, in_flight) in [
        (Presence::Archived(seconds(1799)), 1),
        (Presence::Archived(seconds(1800)), 0),
        (Presence::Queued, 1),
        (Presence::Archived(seconds(1801)), 0),
        (Presence::Gone, 0),
    ] {
        call_roll(&mut rig, 60, presence);
        assert_eq!(rig.bridge.in_flight(), Some(in_flight), "{presence:?}");
    }
}

#[test]
fn a_task_without_its_file_is_in_flight_while_its_result_is_being_written() {
    let mut rig = with_tasks(&["task-1"]);
    hold_looks(&mut rig);
    touch(&mut rig, Activity::Writing);
    call_roll(&mut rig, 60, Presence::Gone);
    assert_eq!(rig.bridge.in_flight(), Some(1));
}

#[test]
fn a_task_is_given_up_once_its_file_has_been_gone_for_a_week_whatever_blank_results_come() {
    let mut rig = with_tasks(&["task-1"]);
    call_roll(&mut rig, 60, Presence::Gone);
    rig.write("task-1.txt", "\n");
    rig.results.clear();
    call_roll(&mut rig, 604_800, Presence::Gone);
    assert_eq!(rig.task("task-1").phase().state(), "waiting");
    call_roll(&mut rig, 60, Presence::Gone);
    assert_eq!(rig.task("task-1").phase().state(), "failed");
}

#[test]
fn the_lists_are_mended_each_minute_only_while_there_are_tasks() {
    for ids in [&["task-1"][..], &[]] {
        let mut rig = with_tasks(ids);
        rig.pass(seconds(5));
        rig.steps.clear();
        rig.pass(seconds(60));
        let is_mended = (rig.steps.iter()).any(|step| matches!(step, Step::ReplaceLists));
        assert_eq!(is_mended, !ids.is_empty());
    }
}

#[test]
fn an_idle_bridge_scans_each_second_only_if_it_has_no_watch() {
    for (is_watched, every_ms) in [(false, 1000), (true, 30_000)] {
        let mut rig = Rig::running();
        rig.holds = is_scan;
        rig.tell(Event::EventsLost);
        rig.take(is_scan);
        rig.tell(Event::Scanned(Ok(Listing {
            is_watched,
            ..Listing::default()
        })));
        rig.pass(millis(every_ms - 1));
        assert!(rig.held.is_empty());
        rig.pass(millis(1));
        rig.take(is_scan);
    }
}

#[test]
fn a_request_to_resend_is_cleared_if_its_task_is_still_open() {
    let mut rig = with_tasks(&["task-1"]);
    rig.holds = is_scan;
    rig.tell(Event::EventsLost);
    rig.take(is_scan);
    rig.tell(Event::Scanned(Ok(Listing {
        resends: vec![id("task-1")],
        ..Listing::default()
    })));
    assert!((rig.steps.iter()).any(|step| matches!(step, Step::ClearRequest(_))));
}

#[test]
fn a_look_is_told_how_long_an_unfinished_result_has_been_as_it_is() {
    for (growth, unchanged_ms) in [(0, 100), (1, 50)] {
        let mut rig = with_unfinished(millis(50));
        let (mut stamp, _) = rig.results["task-1.txt"];
        stamp.size += growth;
        rig.pass(millis(50));
        see(&mut rig, Sight::Unfinished(stamp, millis(50)));
        rig.pass(millis(50));
        let Action::Look(looks) = rig.take(is_look) else {
            unreachable!()
        };
        assert_eq!(looks[0].unchanged, Some((stamp, millis(unchanged_ms))));
    }
}

#[test]
fn an_ack_does_not_wait_for_a_result_that_is_settling() {
    let mut rig = with_unfinished(millis(50));
    rig.pass(millis(10));
    rig.serve([task("task-3", json!({}))]);
    assert!(matches!(rig.out()[..], [Request::Ack { .. }]));
}

#[test]
fn the_last_look_at_a_quiet_result_comes_early_enough_to_keep_its_turn() {
    let mut rig = with_unfinished(millis(500));
    rig.pass(millis(480));
    assert!(is_looking(&rig));
}
