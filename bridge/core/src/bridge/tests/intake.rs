//! From a poll reply to a task file.

use super::says::Says;
use std::time::Duration;

use serde_json::json;

use super::result_helpers::end_lookup;
use super::rig::{Rig, id, is_work_request, seconds, task};
use crate::bridge::{Action, Event};
use crate::disk::{Fault, Lookup, Step, Survey, SyncTarget};
use crate::link::{self, Call};
use crate::log_events::LogEvent;
use crate::tasks::{End, Phase, Task};
use crate::text::tier::Tier;
use crate::text::tier_map::Reading;
use crate::wire::ids::GatewayId;
use crate::wire::reply::Batch;
use crate::wire::request::Request;
use crate::wire::served::Served;
use crate::wire::subject::Subject;

fn is_lookup(action: &Action) -> bool {
    matches!(action, Action::LookUp(_))
}

/// A poll that brings this many tasks.
fn poll_of(count: usize) -> Event {
    let model = Served::parse(r#"{"id": "task"}"#).unwrap();
    let numbered = |number| {
        let mut served = model.clone();
        served.id = GatewayId::parse(&format!("task-{number}")).unwrap();
        served
    };
    Event::Polled(Ok(Batch {
        tasks: (0..count).map(numbered).collect(),
        ..Batch::default()
    }))
}

/// The ids of the round whose lookup is held.
fn round(rig: &mut Rig) -> Vec<String> {
    let Action::LookUp(Lookup { tasks: ids, .. }) = rig.take(is_lookup) else {
        unreachable!()
    };
    ids.iter().map(ToString::to_string).collect()
}

/// A bridge with a broken tier map, whose first task waits for the gateway to name the owner.
fn waiting_for_the_owner() -> Rig {
    let mut rig = Rig::with(|_| {});
    rig.caps.reading = Reading::parse("{");
    rig.holds = |action| matches!(action, Action::Send(Subject::Owner, _));
    let mut rig = rig.start(Survey::default());
    rig.serve([task("task-1", json!({}))]);
    rig
}

#[test]
fn polling_waits_while_two_batches_are_not_stored() {
    let is_poll = |action: &Action| matches!(action, Action::Link(link::Action::Poll { .. }));
    let mut rig = Rig::running();
    rig.holds = |action| matches!(action, Action::LookUp(_) | Action::Link(_));
    rig.serve([task("task-1", json!({}))]);
    rig.take(is_poll);
    rig.serve([task("task-2", json!({}))]);
    rig.release(is_lookup);
    assert!(!rig.held.iter().any(is_poll));
    rig.release(is_lookup);
    rig.take(is_poll);
}

#[test]
fn a_gateway_that_repeats_its_tasks_is_polled_with_a_pause_until_it_serves_a_new_one() {
    for count in [1, 1500] {
        let mut rig = Rig::running();
        let mut polls_at_once = |poll| {
            rig.tell(poll);
            let at_once = rig.bridge.link().awaits(Call::Poll);
            if !at_once {
                rig.pass(seconds(2));
            }
            at_once
        };
        assert!(polls_at_once(poll_of(count)));
        polls_at_once(poll_of(count));
        assert!(!polls_at_once(poll_of(count)), "{count}");
        polls_at_once(poll_of(count + 1));
        assert!(polls_at_once(poll_of(count + 2)), "{count}");
    }
}

#[test]
fn the_first_tasks_of_a_large_batch_are_acknowledged_while_the_rest_wait_to_be_stored() {
    let mut rig = Rig::running();
    rig.holds = |action| is_lookup(action) || is_work_request(action);
    rig.tell(poll_of(1000));
    rig.release(is_lookup);
    rig.take(|action| matches!(action, Action::Send(_, Request::Ack { .. })));
    rig.take(is_lookup);
}

#[test]
fn only_an_ask_with_no_room_goes_ahead_of_its_batch() {
    let mut rig = Rig::running();
    rig.holds = is_lookup;
    rig.serve([
        task("task-1", json!({})),
        task("task-2", json!({"channel_id": null})),
        task("task-3", json!({"ack_first": true})),
        task("task-4", json!({"ack_first": true, "channel_id": null})),
    ]);
    assert_eq!(round(&mut rig), ["task-4", "task-1", "task-2", "task-3"]);
}

#[test]
fn entries_with_no_id_are_mentioned_ever_less_often() {
    let mut rig = Rig::running();
    for skipped in [0, 1, 0, 5, 6, 7] {
        rig.tell(Event::Polled(Ok(Batch {
            skipped,
            ..Batch::default()
        })));
    }
    rig.news
        .retain(|news| matches!(news, LogEvent::Skipped(..)));
    let wanted = [(1, 1), (5, 2), (7, 4)];
    assert_eq!(
        rig.news,
        wanted.map(|(entries, time)| LogEvent::Skipped(entries, time))
    );
}

#[test]
fn each_task_is_announced_once_whether_or_not_it_was_held() {
    for is_ask in [false, true] {
        let mut rig = Rig::running();
        rig.queue(task("task-1", json!({"ack_first": is_ask})));
        let came = LogEvent::Came(id("task-1"), Tier::Owner);
        assert_eq!(rig.news, [came, LogEvent::Published(id("task-1"))]);
    }
}

#[test]
fn a_round_that_is_done_again_is_not_taken_for_a_second_serve() {
    let mut rig = Rig::running();
    rig.fails = |step| {
        matches!(step, Step::Sync(places) if places.contains(&SyncTarget::State))
            .then(|| Fault::Io("full".to_owned()))
    };
    rig.serve([task("task-1", json!({}))]);
    assert!(rig.out().is_empty());
    rig.fails = |_| None;
    rig.pass(seconds(1));
    assert!(matches!(rig.out()[..], [Request::Ack { .. }]));
    assert!(!rig.news.contains(&LogEvent::Repeated(id("task-1"))));
}

#[test]
fn an_answer_that_a_round_fails_to_sync_is_synced_later() {
    let is_preserve = |step: &Step| matches!(step, Step::Preserve(_));
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    rig.write("task-1.txt", "answer");
    rig.holds = is_lookup;
    rig.serve([task("task-2", json!({}))]);
    rig.pass(seconds(1));
    rig.holds = is_work_request;
    rig.fails = |step| matches!(step, Step::Preserve(_)).then(|| Fault::Io("busy".to_owned()));
    rig.release(is_lookup);
    assert!(!rig.steps.iter().any(is_preserve));
    rig.fails = |_| None;
    rig.pass(seconds(1));
    assert!(rig.steps.iter().any(is_preserve));
}

#[test]
fn a_task_that_waits_for_the_owners_name_is_stored_as_soon_as_that_comes() {
    let mut rig = waiting_for_the_owner();
    rig.pass(seconds(1));
    assert!(rig.ledger.is_empty());
    rig.release(|_| true);
    assert!(
        rig.news
            .contains(&LogEvent::Came(id("task-1"), Tier::Owner))
    );
}

#[test]
fn a_task_waits_three_seconds_for_the_owners_name_however_many_polls_end() {
    let mut rig = waiting_for_the_owner();
    rig.pass(seconds(2));
    rig.serve([]);
    rig.pass(Duration::from_millis(999));
    assert!(rig.ledger.is_empty());
    rig.pass(Duration::from_millis(1));
    assert!(
        rig.news
            .contains(&LogEvent::Came(id("task-1"), Tier::Guest))
    );
}

#[test]
fn no_more_than_256_messages_wait_to_learn_whom_they_are_for() {
    let is_message = |request: &Request| matches!(request, Request::Message(_));
    let posted = |event: &str| Ok(Says::Posted(event.to_owned()));
    let mut rig = Rig::knowing_the_owners_dm();
    rig.queue(task("task-guest", json!({"access_tier": "guest"})));
    rig.write("task-guest.txt", "see /home/me/notes");
    rig.reply(is_message, posted("$answer"));
    // While the question is out, any of these could be a reply to it.
    let yes = json!({"task": "Yes", "reply_to_event": "$other"});
    rig.serve((1..=257).map(|number| task(&format!("task-{number}"), yes.clone())));
    assert!(!rig.ledger.contains_key("task-1"));
    rig.reply(is_message, posted("$question"));
    assert!(rig.ledger.contains_key("task-256") && !rig.ledger.contains_key("task-257"));
}

#[test]
fn a_task_that_is_served_again_under_the_same_lease_is_acknowledged_again() {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    rig.serve([task("task-1", json!({}))]);
    assert!(matches!(rig.out()[..], [Request::Ack { .. }]));
}

#[test]
fn an_old_task_that_is_served_again_waits_only_if_its_end_is_unknown_and_its_file_is_queued() {
    for (end, is_queued, waits) in [
        (End::Unknown, true, true),
        (End::Unknown, false, false),
        (End::Answered, true, false),
    ] {
        let mut rig = Rig::running();
        rig.ledger
            .insert(id("task-1"), Task::served_as("task-1", Phase::Closed(end)));
        rig.holds = |action| is_work_request(action) || is_lookup(action);
        rig.serve([task("task-1", json!({}))]);
        end_lookup(&mut rig, |known| known.files.is_queued = is_queued);
        assert_eq!(
            rig.task("task-1").phase() == &Phase::QUEUED,
            waits,
            "{end:?}"
        );
    }
}
