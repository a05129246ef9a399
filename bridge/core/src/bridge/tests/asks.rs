//! Voice asks that stay held.

use super::says::Says;
use std::time::Duration;

use serde_json::json;

use super::rig::{Rig, seconds, task};
use crate::conditions::Code;
use crate::disk::Survey;
use crate::text::tier::Tier;
use crate::wire::failure::Failure;
use crate::wire::reply::AskState;
use crate::wire::request::Request;

/// A bridge whose ack of an ask is out. It seldom scans, so that only the ask's own timers wake it.
fn with_ask() -> Rig {
    let mut rig =
        Rig::with(|settings| settings.scan_every = Some(seconds(3600))).start(Survey::default());
    rig.serve([task("task-1", json!({"ack_first": true}))]);
    rig
}

/// The same, once the sender's tier is lowered and the ack accepted.
fn with_distrusted_ask() -> Rig {
    let mut rig = with_ask();
    rig.caps.default = Tier::Guest;
    rig.reply(|_| true, Ok(Says::Accepted));
    rig
}

#[test]
fn an_ask_is_not_acknowledged_again_until_the_gateway_has_said_how_it_stands() {
    let mut rig = with_ask();
    rig.reply(|_| true, Err(Failure::Timeout));
    rig.pass(seconds(5));
    assert!(matches!(rig.out()[..], [Request::AskState(_)]));
    rig.reply(|_| true, Ok(Says::AskState(AskState::Open)));
    rig.pass(seconds(1));
    assert!(matches!(rig.out()[..], [Request::Ack { .. }]));
}

#[test]
fn the_question_how_an_ask_stands_does_not_wait_behind_a_flood_of_acks() {
    let mut rig = with_ask();
    rig.serve((2..60).map(|number| task(&format!("task-{number}"), json!({}))));
    let is_its_ack = |request: &Request| matches!(request, Request::Ack { id, .. } if id.to_string() == "task-1");
    rig.reply(is_its_ack, Err(Failure::Timeout));
    assert!(matches!(rig.out().last(), Some(Request::AskState(_))));
}

#[test]
fn an_ask_is_published_within_two_seconds_of_regaining_its_trust() {
    let mut rig = with_distrusted_ask();
    rig.caps.default = Tier::Owner;
    rig.pass(Duration::from_millis(1999));
    assert_eq!(rig.task("task-1").phase().state(), "fetching");
    rig.pass(Duration::from_millis(1));
    assert_eq!(rig.task("task-1").phase().state(), "waiting");
}

#[test]
fn the_status_says_why_an_ask_is_held_and_for_how_long() {
    for (mut rig, why) in [
        (with_ask(), "the gateway has not accepted its ack"),
        (with_distrusted_ask(), "its sender's tier has been lowered"),
    ] {
        rig.pass(seconds(150));
        let wanted = format!("the voice ask task-1 has been held for 2 min: {why}");
        assert_eq!(rig.condition(Code::AskHeld).as_deref(), Some(&*wanted));
    }
}

#[test]
fn the_close_of_an_ask_that_was_given_up_is_listed_once_it_has_waited_ten_minutes() {
    let is_listed = |rig: &Rig| {
        rig.bridge
            .outlook(rig.now.steady)
            .retrying_results
            .is_some()
    };
    let mut rig = with_distrusted_ask();
    rig.pass(seconds(600));
    assert_eq!(rig.task("task-1").phase().state(), "failed");
    rig.pass(seconds(590));
    assert!(!is_listed(&rig));
    rig.pass(seconds(20));
    assert!(is_listed(&rig));
}
