//! The heartbeat, and the health command that gives it its row.

use super::says::Says;
use std::time::Duration;

use super::rig::{Rig, seconds};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::Survey;
use crate::log_events::LogEvent;
use crate::wire::failure::Failure;
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// A bridge whose first heartbeat is out, and whose health command runs if it has one.
fn beating(has_command: bool) -> Rig {
    let mut rig = Rig::with(|settings| settings.has_health_command = has_command);
    rig.holds = |action| {
        matches!(
            action,
            Action::Send(Subject::Heartbeat, _) | Action::CheckHealth(_)
        )
    };
    rig.start(Survey::default())
}

fn is_check(action: &Action) -> bool {
    matches!(action, Action::CheckHealth(_))
}

fn end_check(rig: &mut Rig, outcome: Result<&str, &str>) {
    rig.take(is_check);
    rig.tell(Event::HealthChecked(
        outcome.map(str::to_owned).map_err(str::to_owned),
    ));
}

#[test]
fn the_health_command_runs_only_if_there_is_one_and_never_twice_at_once() {
    for has_command in [false, true] {
        let mut rig = beating(has_command);
        rig.pass(seconds(61));
        let runs = rig.held.iter().filter(|action| is_check(action)).count();
        assert_eq!(runs, usize::from(has_command));
    }
}

#[test]
fn a_failing_health_command_is_mentioned_again_only_when_it_fails_in_another_way() {
    let mut rig = beating(true);
    for why in ["hung", "hung", "hung", "crashed"] {
        end_check(&mut rig, Err(why));
        rig.pass(seconds(60));
    }
    let found = |why| LogEvent::Found(Code::HealthFailing, format!("the health command {why}"));
    assert_eq!(rig.news, ["hung", "crashed"].map(found));
}

#[test]
fn a_new_row_brings_the_heartbeat_forward_to_a_second_after_the_last() {
    let mut rig = beating(true);
    rig.reply(|_| true, Ok(Says::Accepted));
    end_check(
        &mut rig,
        Ok(r#"{"motion": "idle", "condition": "healthy"}"#),
    );
    rig.pass(Duration::from_millis(999));
    assert!(rig.out().is_empty());
    rig.pass(Duration::from_millis(1));
    assert!(matches!(
        rig.out()[..],
        [Request::Heartbeat {
            health: Some(_),
            ..
        }]
    ));
}

#[test]
fn a_heartbeat_goes_again_when_the_link_recovers_only_after_its_first_failure() {
    let mut rig = beating(false);
    for goes_again in [true, false] {
        rig.reply(|_| true, Err(Failure::Timeout));
        rig.tell(Event::Polled(Err(Failure::Connect("refused".to_owned()))));
        rig.pass(seconds(1));
        assert!(rig.out().is_empty());
        rig.serve([]);
        assert_eq!(rig.out().len(), usize::from(goes_again));
    }
}

#[test]
fn a_heartbeat_that_is_taken_ends_the_count_of_failures() {
    let mut rig = beating(false);
    for outcome in [
        Err(Failure::Timeout),
        Ok(Says::Accepted),
        Err(Failure::Timeout),
    ] {
        rig.reply(|_| true, outcome);
        rig.pass(seconds(60));
    }
    assert_eq!(
        rig.news,
        vec![LogEvent::HeartbeatFailed(Failure::Timeout, 1); 2]
    );
}
