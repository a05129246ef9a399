//! Starting, stopping, and the pace of what is tried again.

use super::says::Says;
use std::time::Duration;

use serde_json::json;

use super::rig::{Rig, is_work_request, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Fault, Step, Survey, SyncTarget};
use crate::link;
use crate::wire::failure::Failure;
use crate::wire::ids::Instance;

fn is_lookup(action: &Action) -> bool {
    matches!(action, Action::LookUp(_))
}

fn is_scan(action: &Action) -> bool {
    matches!(action, Action::Scan(_))
}

#[test]
fn a_results_directory_that_was_removed_is_scanned_a_second_later() {
    let mut rig = Rig::running();
    rig.holds = is_scan;
    rig.tell(Event::WatchEnded);
    rig.pass(Duration::from_millis(999));
    assert!(rig.held.is_empty());
    rig.pass(Duration::from_millis(1));
    assert_eq!(rig.held.len(), 1);
}

#[test]
fn another_lanes_message_is_looked_for_on_becoming_ours_only_if_it_was_still_there() {
    for is_there in [true, false] {
        let mut rig = Rig::running();
        rig.inspection.host.primary_lane = Instance::named("other").unwrap();
        rig.write("proactive-1.txt", "hello");
        rig.results.retain(|_, _| is_there);
        rig.pass(seconds(31));
        rig.inspection.host.primary_lane = Instance::default();
        rig.holds = is_scan;
        rig.pass(seconds(10));
        assert_eq!(rig.held.len(), usize::from(is_there));
    }
}

#[test]
fn a_lost_ledger_is_tried_again_after_a_moment_and_is_no_storage_fault() {
    let mut rig = Rig::running();
    rig.holds = is_lookup;
    rig.serve([task("task-1", json!({}))]);
    rig.take(is_lookup);
    rig.tell(Event::LookedUp(Err(Fault::LedgerLost)));
    assert!(rig.held.is_empty());
    assert_eq!(rig.condition(Code::Storage), None);
    rig.pass(Duration::from_millis(50));
    rig.release(is_lookup);
    assert_eq!(rig.task("task-1").phase().state(), "waiting");
}

#[test]
fn sends_are_failing_until_the_last_that_failed_gets_through() {
    let mut rig = Rig::running();
    rig.serve(["task-1", "task-2"].map(|id| task(id, json!({}))));
    rig.reply(|_| true, Err(Failure::Timeout));
    rig.reply(|_| true, Err(Failure::Timeout));
    rig.pass(seconds(1));
    rig.reply(|_| true, Ok(Says::Accepted));
    assert!(rig.condition(Code::SendsFailing).is_some());
    rig.reply(|_| true, Ok(Says::Accepted));
    assert_eq!(rig.condition(Code::SendsFailing), None);
}

#[test]
fn an_idle_bridge_neither_rewrites_the_lists_nor_syncs_the_queue() {
    let mut rig = Rig::knowing_the_owners_dm();
    rig.pass(seconds(1));
    rig.steps.clear();
    rig.pass(seconds(301));
    assert!(!rig.steps.is_empty(), "the owner's room is written again");
    for step in &rig.steps {
        match step {
            Step::ReplaceLists => panic!("the lists were written"),
            Step::Sync(places) => assert!(!places.contains(&SyncTarget::Tasks)),
            _ => {}
        }
    }
}

#[test]
fn a_stop_waits_for_the_replies_that_are_out() {
    let mut rig = Rig::running();
    rig.serve([task("task-1", json!({}))]);
    rig.tell(Event::Stop);
    assert!(rig.bridge.awaits_replies() && !rig.bridge.has_stopped());
    rig.reply(|_| true, Ok(Says::Accepted));
    assert!(!rig.bridge.awaits_replies() && rig.bridge.has_stopped());
}

#[test]
fn a_stop_does_not_wait_to_look_up_stray_results() {
    let mut rig = Rig::running();
    rig.holds = is_lookup;
    rig.write("task-1.txt", "answer");
    rig.write("task-2.txt", "answer");
    rig.tell(Event::Stop);
    rig.release(is_lookup);
    assert!(rig.bridge.has_stopped());
}

#[test]
fn a_stop_sends_no_ack_with_a_token_that_stands_rejected() {
    let mut rig = Rig::running();
    rig.holds = is_lookup;
    rig.serve([task("task-1", json!({}))]);
    rig.tell(Event::Link(link::Event::Rejected(401)));
    rig.tell(Event::Stop);
    rig.holds = is_work_request;
    rig.release(is_lookup);
    assert_eq!(rig.ledger["task-1"].phase().state(), "waiting");
    assert!(rig.out().is_empty() && rig.bridge.has_stopped());
}

#[test]
fn a_bridge_that_is_stopped_while_it_loads_writes_and_acknowledges_nothing() {
    let mut rig = Rig::with(|_| {});
    rig.tell(Event::Tick);
    rig.serve([task("task-1", json!({}))]);
    rig.tell(Event::Stop);
    rig.tell(Event::Loaded(Ok(Survey::default())));
    assert!(rig.bridge.has_stopped());
    assert!(rig.steps.is_empty() && rig.requests.is_empty());
}

#[test]
fn a_bridge_that_is_displaced_does_not_store_the_tasks_that_it_was_looking_up() {
    let mut rig = Rig::running();
    rig.holds = is_lookup;
    rig.serve([task("task-1", json!({}))]);
    rig.tell(Event::Displaced);
    rig.steps.clear();
    rig.release(is_lookup);
    assert!(rig.steps.is_empty() && rig.bridge.has_stopped());
}
