//! Looking up the owner and their DM, and what waits for that.

use super::says::Says;
use std::time::Duration;

use serde_json::json;

use super::rig::{AGENT, DM, OWNER, ROOM, Rig, is_work_request, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Shared, Step, Survey};
use crate::link;
use crate::text::tier::Tier;
use crate::text::tier_map::Reading;
use crate::wire::failure::Failure;
use crate::wire::reply::Refusal;
use crate::wire::request::Request;
use crate::wire::subject::Subject;

pub const INSTANT: Duration = Duration::from_millis(1);

pub fn is_lookup(action: &Action) -> bool {
    matches!(action, Action::Send(Subject::Owner, _))
}

pub fn is_agents(request: &Request) -> bool {
    *request == Request::Agents
}

pub fn is_message(request: &Request) -> bool {
    matches!(request, Request::Message(_))
}

pub fn unreachable_gateway() -> Failure {
    Failure::Connect("refused".to_owned())
}

/// A workspace whose agent's id is known.
pub fn survey() -> Survey {
    Survey {
        agent_id: Some(AGENT.to_owned()),
        ..Survey::default()
    }
}

/// A bridge that knows the owner and their DM.
pub fn with_dm() -> Rig {
    Rig::with(|_| {}).start(survey())
}

/// A bridge whose first lookup is out. Later ones wait for the test too.
pub fn looking_up() -> Rig {
    let mut rig = Rig::with(|_| {});
    rig.holds = |action| is_work_request(action) || is_lookup(action);
    rig.start(survey())
}

/// The gateway's list of agents, naming this DM.
pub fn naming(dm: Option<&str>) -> Result<Says, Failure> {
    let agent = json!({"id": AGENT, "owner": OWNER, "owner_dm_room": dm});
    Ok(Says::Agents(json!({"agents": [agent]})))
}

/// Lets whole seconds pass, in which the gateway names no DM. Gives the number of lookups.
pub fn pass_without_dm(rig: &mut Rig, count: u64, mut meanwhile: impl FnMut(&mut Rig)) -> usize {
    let mut lookups = 0;
    for _ in 0..count {
        rig.pass(seconds(1));
        meanwhile(rig);
        if rig.held.iter().any(is_lookup) {
            rig.reply(is_agents, naming(None));
            lookups += 1;
        }
    }
    lookups
}

/// The room and the body of each message that is out.
pub fn messages_out(rig: &Rig) -> Vec<(&str, &str)> {
    let messages = rig.out().into_iter().filter_map(|request| match request {
        Request::Message(message) => Some((&*message.room, &*message.body)),
        _ => None,
    });
    messages.collect()
}

/// Has the agent write a message, and gives the tick that is then due.
fn send(rig: &mut Rig, number: u32, text: &str) {
    rig.write(&format!("proactive-{number}.txt"), text);
    rig.pass(Duration::ZERO);
}

fn lookups(rig: &Rig) -> usize {
    rig.requests.iter().filter(|it| is_agents(it)).count()
}

fn shares(rig: &Rig, is_wanted: impl Fn(&Shared) -> bool) -> usize {
    let is_it = |step: &&Step| matches!(step, Step::Share(_, shared) if is_wanted(shared));
    rig.steps.iter().filter(is_it).count()
}

/// From now on only the owner is trusted.
fn break_tier_map(rig: &mut Rig) {
    rig.caps.reading = Reading::Broken {
        line: None,
        why: "it cannot be read".to_owned(),
        text: String::new(),
    };
}

fn tier_of(rig: &Rig, id: &str) -> Option<Tier> {
    Some(rig.ledger.get(id)?.origin.as_ref()?.trust.tier)
}

#[test]
fn where_the_owner_spoke_is_written_once_the_first_lookup_has_ended_however_it_ends() {
    for outcome in [naming(None), Err(Failure::Timeout)] {
        let activity = |rig: &Rig| shares(rig, |it| matches!(it, Shared::Activity(_)));
        let mut rig = looking_up();
        rig.queue(task("task-1", json!({})));
        rig.pass(seconds(1));
        assert_eq!(activity(&rig), 0);
        rig.reply(is_agents, outcome);
        assert_eq!(activity(&rig), 1);
    }
}

#[test]
fn a_dm_is_looked_up_every_five_minutes_and_its_file_written_again() {
    let routings = |rig: &Rig| shares(rig, |it| matches!(it, Shared::Routing(..)));
    let mut rig = with_dm();
    rig.pass(seconds(299));
    assert_eq!((lookups(&rig), routings(&rig)), (1, 1));
    rig.pass(seconds(1));
    assert_eq!((lookups(&rig), routings(&rig)), (2, 2));

    // The lookup before a message costs no write.
    rig.pass(seconds(5));
    send(&mut rig, 1, "hello");
    assert_eq!((lookups(&rig), routings(&rig)), (3, 2));
}

#[test]
fn a_message_with_no_dm_causes_one_lookup_and_then_one_each_half_minute() {
    let mut rig = looking_up();
    rig.reply(is_agents, naming(None));
    send(&mut rig, 1, "hello");
    assert_eq!(pass_without_dm(&mut rig, 1, |_| {}), 1);
    assert_eq!(pass_without_dm(&mut rig, 29, |_| {}), 0);
    assert_eq!(pass_without_dm(&mut rig, 1, |_| {}), 1);
}

#[test]
fn a_lookup_is_made_when_it_is_due_and_not_at_some_later_tick() {
    let mut rig = with_dm();
    rig.pass(Duration::from_millis(5400));
    send(&mut rig, 1, "hello");
    rig.reply(is_message, Ok(Says::Posted("$1".to_owned())));
    rig.pass(seconds(300));
    assert_eq!(lookups(&rig), 3);
}

#[test]
fn a_message_that_is_removed_waits_for_a_dm_no_longer() {
    let mut rig = looking_up();
    rig.reply(is_agents, naming(None));
    send(&mut rig, 1, "hello");
    pass_without_dm(&mut rig, 1, |_| {});
    assert!(rig.condition(Code::NoOwnerRoom).is_some());
    rig.results.clear();
    pass_without_dm(&mut rig, 60, |_| {});
    assert_eq!(rig.condition(Code::NoOwnerRoom), None);
}

#[test]
fn a_missing_dm_is_looked_up_as_soon_as_the_link_recovers() {
    let mut rig = looking_up();
    rig.reply(is_agents, Err(unreachable_gateway()));
    rig.tell(Event::Polled(Err(unreachable_gateway())));
    rig.pass(seconds(2));
    assert_eq!(lookups(&rig), 1);
    rig.serve([]);
    assert_eq!(lookups(&rig), 2);
}

#[test]
fn a_message_for_the_owner_keeps_its_turn_for_two_seconds_of_the_first_lookup() {
    for follows_auth_wait in [false, true] {
        let mut rig = Rig::with(|_| {});
        rig.holds = |action| is_work_request(action) || is_lookup(action);
        rig.tell(Event::Tick);
        rig.tell(Event::Loaded(Ok(survey())));
        if follows_auth_wait {
            rig.tell(Event::Polled(Err(Failure::Rejected(401))));
        }
        send(&mut rig, 1, "first");
        send(&mut rig, 2, &format!("[channel: {DM}]\nsecond"));
        if follows_auth_wait {
            rig.pass(Duration::from_millis(10_400));
            rig.tell(Event::Link(link::Event::Probed(Ok(()))));
        }
        rig.serve([]);
        rig.pass(seconds(2) - INSTANT);
        assert_eq!(messages_out(&rig), []);
        rig.pass(INSTANT);
        assert_eq!(messages_out(&rig), [(DM, "second")]);
    }
}

#[test]
fn a_later_lookup_holds_up_no_other_room() {
    let mut rig = with_dm();
    rig.holds = |action| is_work_request(action) || is_lookup(action);
    rig.pass(seconds(5));
    send(&mut rig, 1, "first");
    send(&mut rig, 2, &format!("[channel: {ROOM}]\nsecond"));
    assert_eq!(messages_out(&rig), [(ROOM, "second")]);
}

#[test]
fn the_agents_message_goes_to_the_known_dm_if_the_gateway_cannot_be_asked() {
    let mut rig = with_dm();
    rig.holds = |action| is_work_request(action) || is_lookup(action);
    rig.pass(seconds(5));
    send(&mut rig, 1, "hello");
    rig.reply(is_agents, Err(Failure::Timeout));
    assert_eq!(messages_out(&rig), [(DM, "hello")]);
    assert_eq!(rig.condition(Code::SendsFailing), None);
}

#[test]
fn a_dm_that_is_upgraded_during_a_lookup_takes_no_more_messages() {
    let mut rig = with_dm();
    rig.holds = |action| is_work_request(action) || is_lookup(action);
    send(&mut rig, 1, "first");
    rig.pass(seconds(5));
    send(&mut rig, 2, "second");
    rig.release(is_lookup);
    let refusal = Refusal {
        status: 409,
        name: None,
    };
    rig.reply(is_message, Ok(Says::Upgraded(refusal, None)));
    let is_upgrade = |it: &Shared| matches!(it, Shared::Upgrade(Some(old)) if old.room == DM);
    assert_eq!(shares(&rig, is_upgrade), 1);

    rig.release(is_lookup);
    assert_eq!(messages_out(&rig), []);
    let detail = rig.condition(Code::NoOwnerRoom).unwrap();
    assert!(detail.contains("was upgraded"), "{detail}");
}

#[test]
fn with_a_broken_tier_map_a_task_waits_for_the_owners_name_but_only_once() {
    let mut rig = looking_up();
    break_tier_map(&mut rig);
    rig.serve([task("task-1", json!({}))]);
    rig.pass(seconds(1));
    assert_eq!(tier_of(&rig, "task-1"), None);
    rig.reply(is_agents, naming(None));
    assert_eq!(tier_of(&rig, "task-1"), Some(Tier::Owner));

    rig.pass(seconds(20));
    rig.serve([task("task-2", json!({}))]);
    assert_eq!(tier_of(&rig, "task-2"), Some(Tier::Owner));
    assert_eq!(lookups(&rig), 1);
}

#[test]
fn a_task_waits_three_seconds_for_the_owners_name_and_is_then_a_guests() {
    let mut rig = looking_up();
    break_tier_map(&mut rig);
    rig.serve([task("task-1", json!({}))]);
    rig.pass(seconds(3) - INSTANT);
    assert_eq!(tier_of(&rig, "task-1"), None);
    rig.pass(INSTANT);
    assert_eq!(tier_of(&rig, "task-1"), Some(Tier::Guest));
}

#[test]
fn after_a_lookup_that_failed_tasks_wait_for_no_other_for_ten_times_as_long() {
    let mut rig = looking_up();
    break_tier_map(&mut rig);
    rig.pass(seconds(1));
    rig.reply(is_agents, Err(Failure::Timeout));
    rig.pass(seconds(9));
    rig.serve([task("task-1", json!({}))]);
    assert_eq!(tier_of(&rig, "task-1"), Some(Tier::Guest));
    rig.pass(seconds(2));
    rig.serve([task("task-2", json!({}))]);
    rig.reply(is_agents, naming(None));
    assert_eq!(tier_of(&rig, "task-2"), Some(Tier::Owner));
}
