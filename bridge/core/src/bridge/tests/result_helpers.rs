//! What the tests of results and messages share.

use super::says::Says;
use std::time::Duration;

use serde_json::json;

use super::rig::{Rig, is_work_request, task};
use crate::bridge::{Action, Event};
use crate::disk::{Fault, FileMove, Known, Listing, Presence, Step};
use crate::wire::reply::Refusal;
use crate::wire::request::{Outcome, Request};

pub const OTHER_ROOM: &str = "!other:example.org";

/// A bridge whose agent has these tasks, all from the owner in one room.
pub fn with_tasks(ids: &[&str]) -> Rig {
    let mut rig = Rig::running();
    ids.iter().for_each(|id| rig.queue(task(id, json!({}))));
    rig
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn is_result(request: &Request) -> bool {
    matches!(request, Request::Result { .. })
}

pub fn is_message(request: &Request) -> bool {
    matches!(request, Request::Message(_))
}

pub fn is_look(action: &Action) -> bool {
    matches!(action, Action::Look(_))
}

pub fn is_lookup(action: &Action) -> bool {
    matches!(action, Action::LookUp(_))
}

pub fn is_scan(action: &Action) -> bool {
    matches!(action, Action::Scan(_))
}

pub fn refusal() -> Refusal {
    Refusal {
        status: 400,
        name: None,
    }
}

pub fn refuse_result(rig: &mut Rig) {
    rig.reply(is_result, Ok(Says::Refused(refusal())));
}

pub fn fail_to_put_away(step: &Step) -> Option<Fault> {
    matches!(step, Step::PutAway(_)).then(|| Fault::Io("no room".to_owned()))
}

/// The text or the marker of each result that is out.
pub fn results_out(rig: &Rig) -> Vec<&str> {
    let texts = rig.out().into_iter().filter_map(|request| match request {
        Request::Result {
            outcome: Outcome::Answer { body, .. } | Outcome::Silence(body),
            ..
        } => Some(body.as_str()),
        _ => None,
    });
    texts.collect()
}

/// The text of each message that is out to this room.
pub fn messages_out<'a>(rig: &'a Rig, room: &str) -> Vec<&'a str> {
    let texts = rig.out().into_iter().filter_map(|request| match request {
        Request::Message(message) if message.room == room => Some(message.body.as_str()),
        _ => None,
    });
    texts.collect()
}

/// The files that have been put away.
pub fn moves(rig: &Rig) -> Vec<&FileMove> {
    let files = rig.steps.iter().filter_map(|step| match step {
        Step::PutAway(away) => away.file.as_ref(),
        _ => None,
    });
    files.collect()
}

/// Ends the held lookup of one task, with a change to what it finds.
pub fn end_lookup(rig: &mut Rig, change: impl FnOnce(&mut Known)) {
    let Action::LookUp(lookup) = rig.take(is_lookup) else {
        unreachable!()
    };
    let mut findings = rig.look_up(&lookup);
    change(&mut findings.known[0]);
    rig.tell(Event::LookedUp(Ok(findings)));
}

/// Goes on to the next roll call, which finds each task's file so. The wall clock moves on by `wall_s`.
pub fn call_roll(rig: &mut Rig, wall_s: u32, presence: Presence) {
    rig.now.steady = rig.now.steady + Duration::from_secs(60);
    rig.now.wall += f64::from(wall_s);
    let holds = std::mem::replace(&mut rig.holds, |it| is_work_request(it) || is_scan(it));
    rig.serve([]);
    rig.holds = holds;
    let Action::Scan(scan) = rig.take(is_scan) else {
        unreachable!()
    };
    rig.tell(Event::Scanned(Ok(Listing {
        names: rig.results.keys().cloned().collect(),
        is_watched: true,
        presence: Vec::from_iter(scan.roll_call.into_iter().map(|id| (id, presence))),
        ..Listing::default()
    })));
}
