//! When an ack or a rejection is sent, and when it is left out.

use super::says::Says;
use serde_json::json;

use super::result_helpers::{is_result, refusal, refuse_result};
use super::rig::{Rig, seconds, task};
use crate::bridge::Event;
use crate::log_events::LogEvent;
use crate::wire::failure::Failure;
use crate::wire::reply::Batch;
use crate::wire::request::Request;

fn is_ack(request: &Request) -> bool {
    matches!(request, Request::Ack { .. })
}

fn answer(rig: &mut Rig) {
    rig.write("task-1.txt", "answer");
    rig.reply(|request| !is_ack(request), Ok(Says::Accepted));
}

#[test]
fn acks_go_in_the_order_served() {
    let (mut rig, ids) = (Rig::running(), ["task-c", "task-a", "task-b"]);
    rig.serve(ids.map(|id| task(id, json!({}))));
    let acked = rig.out().into_iter().filter_map(|request| match request {
        Request::Ack { id, .. } => Some(id.to_string()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(acked), ids);
}

#[test]
fn acks_pause_for_the_cooldown_when_the_gateway_has_no_route_for_them() {
    let mut rig = Rig::running();
    rig.serve([task("task-1", json!({}))]);
    rig.reply(is_ack, Ok(Says::NoRoute));
    rig.pass(seconds(299));
    rig.serve([task("task-2", json!({}))]);
    assert!(rig.out().is_empty());
    rig.pass(seconds(1));
    rig.serve([task("task-3", json!({}))]);
    assert!(matches!(rig.out()[..], [Request::Ack { .. }]));
}

#[test]
fn an_ack_that_failed_is_not_tried_again_once_its_task_is_answered() {
    let mut rig = Rig::running();
    rig.serve([task("task-1", json!({}))]);
    rig.reply(is_ack, Err(Failure::Timeout));
    answer(&mut rig);
    rig.pass(seconds(5));
    assert!(rig.out().is_empty() && rig.ledger["task-1"].is_settled());
}

#[test]
fn an_ack_that_fails_after_its_task_is_answered_is_no_trouble() {
    let mut rig = Rig::running();
    rig.serve([task("task-1", json!({}))]);
    answer(&mut rig);
    rig.reply(is_ack, Err(Failure::Timeout));
    assert!(!rig.news.contains(&LogEvent::Retrying));
    assert_eq!(rig.bridge.conditions().iter().count(), 0);
}

#[test]
fn the_ack_of_an_earlier_lease_does_not_count_for_a_later_one() {
    let mut rig = Rig::running();
    for lease in ["first", "second"] {
        rig.serve([task("task-1", json!({"lease_id": lease}))]);
    }
    rig.reply(is_ack, Ok(Says::Accepted));
    let ack = rig.reply(is_ack, Ok(Says::Accepted));
    assert!(matches!(ack, Request::Ack { lease: Some(lease), .. } if lease == "second"));
}

#[test]
fn the_rejection_of_an_unusable_id_is_tried_until_the_gateway_answers() {
    let mut rig = Rig::running();
    rig.tell(Event::Polled(Ok(Batch {
        unusable: vec![".a".to_owned()],
        ..Batch::default()
    })));
    rig.reply(is_result, Err(Failure::Timeout));
    rig.pass(seconds(5));
    refuse_result(&mut rig);
    rig.pass(seconds(60));
    assert!(rig.out().is_empty());
    assert!(
        rig.news
            .contains(&LogEvent::CloseRefused(".a".to_owned(), refusal()))
    );
}
