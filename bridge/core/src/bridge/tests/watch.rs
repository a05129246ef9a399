//! The trouble that no failure announces.

use std::time::Duration;

use serde_json::json;

use super::rig::{Rig, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Activity, Survey};
use crate::health::Outlook;
use crate::wire::failure::Failure;
use crate::wire::reply::Batch;

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn a_message_comes() -> Event {
    Event::FileSeen("proactive-1.txt".to_owned(), Activity::Renamed)
}

fn entries_without_ids() -> Event {
    Event::Polled(Ok(Batch {
        skipped: 1,
        ..Batch::default()
    }))
}

fn is_disk_work(action: &Action) -> bool {
    matches!(action, Action::Look(_) | Action::RoomChecks(_))
}

#[test]
fn disk_work_is_hung_from_its_eighteenth_second_until_it_ends() {
    for cue in [a_message_comes(), Event::RoomChecksTouched] {
        let mut rig = Rig::running();
        // No other timer falls on a half second.
        rig.pass(millis(500));
        rig.holds = is_disk_work;
        rig.tell(cue);
        rig.pass(millis(17_999));
        assert_eq!(rig.condition(Code::DiskHung), None);
        rig.pass(millis(1));
        assert_eq!(
            rig.condition(Code::DiskHung).as_deref(),
            Some("the disk has not answered for over 18 s")
        );
        rig.release(is_disk_work);
        rig.pass(seconds(5));
        assert_eq!(rig.condition(Code::DiskHung), None);
    }
}

#[test]
fn time_in_which_the_process_stood_still_does_not_count_against_the_disk() {
    let mut rig = Rig::running();
    rig.holds = is_disk_work;
    rig.tell(a_message_comes());
    rig.now.steady = rig.now.steady + seconds(60);
    rig.now.wall += 60.0;
    rig.tell(Event::Tick);
    assert_eq!(rig.condition(Code::DiskHung), None);
    rig.pass(seconds(18));
    assert!(rig.condition(Code::DiskHung).is_some());
}

#[test]
fn a_commands_failure_outlasts_a_restart_only_if_that_command_is_still_set() {
    let codes = [Code::HookFailing, Code::CommandFailing, Code::HealthFailing];
    let record =
        |code: Code| gateway_status::Condition::new(code.kind().word, 1, "human", "it failed", "");
    let past = Outlook {
        conditions: codes.map(record).into(),
        ..Outlook::default()
    };
    for kept in codes {
        let mut rig = Rig::with(|settings| {
            settings.has_hook = kept == Code::HookFailing;
            settings.worker = (kept == Code::CommandFailing).then(super::turns::worker);
            settings.has_health_command = kept == Code::HealthFailing;
        });
        rig.bridge.inherit(&past, rig.now);
        let held = rig.bridge.conditions().iter().map(|(code, _)| code);
        assert_eq!(held.collect::<Vec<_>>(), [kept]);
    }
}

#[test]
fn the_count_of_files_set_aside_is_the_last_inspections() {
    let mut rig = Rig::running();
    for count in [Some(3), None, Some(0)] {
        rig.inspection.set_aside = count;
        rig.pass(seconds(10));
        assert_eq!(rig.bridge.set_aside(), count);
    }
}

#[test]
fn a_flood_of_events_has_the_tasks_reviewed_once_a_second() {
    let mut rig =
        Rig::with(|settings| settings.overdue_after = Some(millis(1))).start(Survey::default());
    rig.pass(seconds(10));
    rig.queue(task("task-1", json!({})));
    for _ in 0..10 {
        assert_eq!(rig.condition(Code::TaskOverdue), None);
        rig.pass(millis(100));
        rig.tell(Event::Tick);
    }
    assert!(rig.condition(Code::TaskOverdue).is_some());
}

#[test]
fn a_change_in_the_links_state_is_reviewed_at_once() {
    let mut rig = Rig::running();
    rig.pass(seconds(10));
    rig.tell(Event::Polled(Err(Failure::Rejected(401))));
    let episodes = rig.bridge.outlook(rig.now.steady).episodes;
    assert_eq!(
        episodes,
        [gateway_status::Episode::new("auth_rejected", 10, false)]
    );
}

#[test]
fn overdue_tasks_are_counted_without_those_whose_answer_is_on_its_way() {
    let mut rig =
        Rig::with(|settings| settings.overdue_after = Some(seconds(10))).start(Survey::default());
    for id in ["task-1", "task-2", "task-3"] {
        rig.queue(task(id, json!({})));
        rig.pass(seconds(1));
    }
    rig.pass(seconds(12));
    assert_eq!(
        rig.condition(Code::TaskOverdue).as_deref(),
        Some("task-1 has had no answer for 15 s (and 2 more)")
    );
    rig.write("task-1.txt", "answer");
    rig.write("task-2.txt", "answer");
    rig.pass(seconds(1));
    assert_eq!(
        rig.condition(Code::TaskOverdue).as_deref(),
        Some("task-3 has had no answer for 14 s")
    );
}

#[test]
fn a_result_that_stays_blank_for_a_minute_is_named() {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    rig.write("task-1.txt", "\n");
    rig.pass(seconds(59));
    assert_eq!(rig.condition(Code::BlankResult), None);
    rig.pass(seconds(1));
    assert_eq!(
        rig.condition(Code::BlankResult).as_deref(),
        Some("/results/task-1.txt stays blank")
    );
}

#[test]
fn a_poll_that_was_too_large_stands_for_half_an_hour() {
    let mut rig = Rig::running();
    rig.tell(Event::Polled(Err(Failure::TooLarge(1))));
    rig.pass(seconds(1799));
    assert!(rig.condition(Code::PollTooLarge).is_some());
    rig.pass(seconds(5));
    assert_eq!(rig.condition(Code::PollTooLarge), None);
}

#[test]
fn three_unusable_replies_are_a_condition_unless_half_an_hour_parts_them() {
    for (gap, is_condition) in [(1799, true), (1800, false)] {
        let mut rig = Rig::running();
        rig.tell(entries_without_ids());
        rig.tell(entries_without_ids());
        assert_eq!(rig.condition(Code::PollUnreadable), None);
        rig.pass(seconds(gap));
        rig.tell(entries_without_ids());
        assert_eq!(rig.condition(Code::PollUnreadable).is_some(), is_condition);
    }
}

#[test]
fn unreadable_replies_count_only_between_good_polls() {
    for has_good_polls in [true, false] {
        let mut rig = Rig::running();
        for _ in 0..3 {
            rig.pass(seconds(4));
            rig.tell(Event::Polled(Err(Failure::BadReply)));
            rig.pass(seconds(4));
            if has_good_polls {
                rig.serve([]);
            }
        }
        assert_eq!(
            rig.condition(Code::PollUnreadable).is_some(),
            has_good_polls
        );
    }
}

#[test]
fn a_disk_is_low_from_below_the_limit_until_it_has_a_quarter_more() {
    let mut rig =
        Rig::with(|settings| settings.least_free_bytes = 100 << 20).start(Survey::default());
    for (mib, is_low) in [
        (100, false),
        (99, true),
        (124, true),
        (125, false),
        (100, false),
    ] {
        rig.inspection.least_free = Some(("/results".into(), mib << 20));
        rig.pass(seconds(10));
        let words = is_low.then(|| format!("the disk of /results has {mib} MiB left"));
        assert_eq!(rig.condition(Code::LowDisk).as_deref(), words.as_deref());
    }
}

#[test]
fn a_hung_disk_is_found_whichever_work_it_holds_up() {
    let kinds: [fn(&Action) -> bool; 5] = [
        |action| matches!(action, Action::LookUp(_)),
        |action| matches!(action, Action::Write(_)),
        |action| matches!(action, Action::Scan(_)),
        |action| matches!(action, Action::Cards(_)),
        |action| matches!(action, Action::Inspect),
    ];
    for holds in kinds {
        let mut rig = Rig::running();
        rig.holds = holds;
        rig.serve([task("task-1", json!({}))]);
        rig.pass(seconds(60));
        assert!(rig.condition(Code::DiskHung).is_some(), "{:?}", rig.held);
    }
}

#[test]
fn a_blank_result_from_before_a_restart_stands_until_there_has_been_time_to_look() {
    let word = Code::BlankResult.kind().word;
    let past = Outlook {
        conditions: vec![gateway_status::Condition::new(
            word, 1, "human", "blank", "",
        )],
        ..Outlook::default()
    };
    let mut rig = Rig::with(|_| {});
    rig.bridge.inherit(&past, rig.now);
    let mut rig = rig.start(Survey::default());
    rig.pass(seconds(4));
    rig.tell(Event::Tick);
    assert_eq!(rig.condition(Code::BlankResult).as_deref(), Some("blank"));
    rig.pass(seconds(10));
    assert_eq!(rig.condition(Code::BlankResult), None);
}
