//! How much a scan looks at, when other programs' files crowd the results directory.

use serde_json::json;

use super::result_helpers::{
    call_roll, is_lookup, is_scan, messages_out, millis, results_out, with_tasks,
};
use super::rig::{ROOM, Rig, id, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Listing, Presence};

fn crowd(rig: &mut Rig, count: usize) {
    (0..count).for_each(|number| rig.put(&format!("photo-{number}.png"), ""));
    rig.tell(Event::EventsLost);
}

/// What the first scan after this many seconds looks for. `None` for a listing.
fn scan_after(rig: &mut Rig, passed: u64) -> Option<Vec<String>> {
    rig.pass(seconds(passed) - millis(1));
    rig.holds = is_scan;
    rig.pass(seconds(30));
    let Action::Scan(scan) = rig.take(is_scan) else {
        unreachable!()
    };
    scan.only
}

#[test]
fn a_crowded_directory_is_listed_again_after_a_second_for_each_fifty_names_or_ten_minutes() {
    for (names, passed, is_listed) in [
        (499, 1, true),
        (500, 9, false),
        (500, 10, true),
        (5000, 99, false),
        (5000, 100, true),
        (40_000, 599, false),
        (40_000, 600, true),
    ] {
        let mut rig = with_tasks(&["task-1"]);
        crowd(&mut rig, names);
        let only = scan_after(&mut rig, passed);
        assert_eq!(only.is_none(), is_listed, "{names} names, {passed} s");
    }
}

#[test]
fn the_scans_between_look_once_for_each_answer_that_is_awaited_or_being_sent() {
    let mut rig = with_tasks(&["task-1", "task-2"]);
    crowd(&mut rig, 5000);
    rig.put("task-1.txt", "unseen");
    rig.pass(seconds(1));
    assert_eq!(results_out(&rig), ["unseen"]);
    assert_eq!(
        scan_after(&mut rig, 1).unwrap(),
        ["task-1.txt", "task-2.txt"]
    );
}

#[test]
fn scans_for_many_answers_come_less_often_in_a_crowded_directory() {
    let time_to_scan = |names| {
        let mut rig = Rig::running();
        rig.serve((0..1000).map(|number| task(&format!("task-{number}"), json!({}))));
        crowd(&mut rig, names);
        rig.held.clear();
        rig.holds = is_scan;
        let has_scanned = |_: &u32| {
            rig.pass(millis(250));
            !rig.held.is_empty()
        };
        (1..100).find(has_scanned).unwrap()
    };
    assert!(time_to_scan(0) < time_to_scan(5000));
}

#[test]
fn a_crowded_directory_is_listed_at_once_when_events_are_lost() {
    let mut rig = Rig::running();
    crowd(&mut rig, 5000);
    rig.put("task-9.txt", "another program's");
    rig.holds = is_lookup;
    rig.tell(Event::EventsLost);
    rig.take(is_lookup);
}

#[test]
fn it_is_listed_at_each_scan_if_it_has_no_watch_or_the_user_has_set_the_pace() {
    for (is_watched, scan_every) in [(false, None), (true, Some(seconds(1)))] {
        let mut rig = Rig::with(|settings| settings.scan_every = scan_every).start(<_>::default());
        rig.holds = is_scan;
        rig.tell(Event::EventsLost);
        rig.take(is_scan);
        rig.tell(Event::Scanned(Ok(Listing {
            names: (0..5000).map(|number| number.to_string()).collect(),
            is_watched,
            ..Listing::default()
        })));
        assert_eq!(scan_after(&mut rig, 1), None);
    }
}

#[test]
fn a_scan_that_lists_nothing_forgets_nothing_of_other_programs_results() {
    let mut rig = Rig::running();
    rig.put("task-9.txt", "another program's");
    crowd(&mut rig, 5000);
    rig.holds = is_lookup;
    rig.pass(seconds(300));
    assert!(rig.held.is_empty());
}

#[test]
fn an_answer_that_the_watch_missed_does_not_overtake_a_message_that_it_missed() {
    let mut rig = with_tasks(&["task-1"]);
    crowd(&mut rig, 5000);
    rig.put("proactive-1.txt", &format!("[channel: {ROOM}]\nfirst"));
    rig.pass(millis(10));
    rig.put("task-1.txt", "second");
    rig.pass(seconds(1));
    assert_eq!(messages_out(&rig, ROOM), ["first"]);
    assert!(results_out(&rig).is_empty());
}

#[test]
fn the_answer_to_a_task_that_has_lost_its_file_is_looked_for_too() {
    let mut rig = with_tasks(&["task-1"]);
    call_roll(&mut rig, 60, Presence::Gone);
    crowd(&mut rig, 5000);
    assert_eq!(scan_after(&mut rig, 1).unwrap(), ["task-1.txt"]);
}

#[test]
fn a_faulty_result_is_reported_only_while_it_is_there_and_costs_no_listing() {
    for (name, code) in [
        ("task-1.txt", Code::BlankResult),
        ("task-1.md", Code::MisnamedResult),
    ] {
        let mut rig = with_tasks(&["task-1"]);
        rig.put(name, "");
        crowd(&mut rig, 10_000);
        rig.put(
            "proactive-1.txt",
            &format!("[channel: {ROOM}]\nonly a listing finds this"),
        );
        rig.pass(seconds(70));
        assert!(
            rig.condition(code).is_some() && rig.out().is_empty(),
            "{name}"
        );
        rig.results.remove(name);
        rig.pass(seconds(11));
        assert_eq!(rig.condition(code), None, "{name}");
    }
}

#[test]
fn a_result_that_was_passed_over_is_looked_up_at_once_if_a_person_asks_to_resend_it() {
    for (resends, is_looked_up) in [(vec![], false), (vec![id("task-9")], true)] {
        let mut rig = Rig::running();
        rig.write("task-9.txt", "another program's");
        rig.holds = |action| is_scan(action) || is_lookup(action);
        rig.tell(Event::EventsLost);
        rig.take(is_scan);
        rig.tell(Event::Scanned(Ok(Listing {
            names: vec!["task-9.txt".to_owned()],
            resends,
            ..Listing::default()
        })));
        assert_eq!(rig.held.iter().any(is_lookup), is_looked_up);
    }
}
