//! Who the owner is, and their DM: a room with only the agent and them in it.
//!
//! It is looked up when something needs it, so that the members are checked just before each message.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::{Bridge, Life};
use crate::conditions::Code;
use crate::sends::{FileId, Lane, PATIENCE, Send, Subject};
use crate::text::proactive::server;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::request::{Request, Response};

/// How long "there is none" is believed.
const RECHECK: Duration = Duration::from_secs(30);
/// How long a room is believed to be private. Long enough to share one check among a burst of messages.
const PRIVATE_FOR: Duration = Duration::from_secs(1);
/// How long tasks wait for the gateway to name the owner. After that everyone is a guest.
const INTAKE_PATIENCE: Duration = Duration::from_secs(3);
/// Tasks wait for another lookup only after this many times what the last took, so that intake keeps its pace.
const INTAKE_REST: u32 = 10;

#[derive(Debug, Default)]
pub(super) struct Owner {
    id: Option<String>,
    /// While the gateway cannot be asked, the last good one stands.
    dm: Option<String>,
    checked_at: Option<Instant>,
    check: Option<Check>,
    /// The messages that wait for a check, and their next requests.
    waiting: BTreeMap<FileId, Send>,
    intake_waits_from: Instant,
}

#[derive(Debug)]
struct Check {
    since: Instant,
    /// The owner and the room that the gateway has named, whose members are yet to be seen.
    named: Option<(String, String)>,
}

impl Owner {
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub fn dm(&self) -> Option<&str> {
        self.dm.as_deref()
    }

    /// Whether a message may go to this room now.
    pub fn vouches_for(&self, room: Option<&str>, now: Instant) -> bool {
        self.dm() == room && self.checked_at.is_some_and(|at| now - at < PRIVATE_FOR)
    }

    pub fn wait(&mut self, file: FileId, send: Send) {
        self.waiting.insert(file, send);
    }

    pub fn forget(&mut self, file: FileId) {
        self.waiting.remove(&file);
    }

    pub fn handle_recovery(&mut self) {
        self.checked_at = self.checked_at.filter(|_| self.dm.is_some());
    }

    /// A check that an auth wait kept from going out has not been slow.
    pub fn restart_patience(&mut self, now: Instant) {
        if let Some(check) = &mut self.check {
            check.since = now;
        }
    }

    pub fn next_request(&self) -> Request {
        match self.check.as_ref().and_then(|check| check.named.as_ref()) {
            Some((_, room)) => Request::Members(room.clone()),
            None => Request::Agents,
        }
    }

    /// Until the first check ends, any room could be the one in which these messages are first in line.
    pub fn hold_from(&self, now: Instant) -> Option<u64> {
        self.hold_until().filter(|until| now < *until)?;
        self.waiting.values().map(|send| send.written).min()
    }

    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.hold_until()
            .filter(|until| now < *until)
            .or(self.next_check())
    }

    fn hold_until(&self) -> Option<Instant> {
        self.check
            .as_ref()
            .filter(|_| self.checked_at.is_none())
            .map(|check| check.since + PATIENCE)
    }

    fn next_check(&self) -> Option<Instant> {
        let due = self
            .checked_at
            .filter(|_| self.dm.is_none())
            .map_or(Instant::ORIGIN, |at| at + RECHECK);
        (self.check.is_none() && !self.waiting.is_empty()).then_some(due)
    }
}

impl Bridge {
    pub(super) fn check_owner_if_due(&mut self, now: Moment) {
        if self.owner.next_check().is_some_and(|due| due <= now.steady) {
            self.begin_owner_check(now);
        }
    }

    /// Until when new tasks are to wait for the gateway to name the owner, if they are.
    pub(super) fn wait_for_owner(&mut self, now: Moment) -> Option<Instant> {
        if self.owner.id.is_some()
            || self.life != Life::Running
            || now.steady < self.owner.intake_waits_from
        {
            return None;
        }
        if self.owner.check.is_none() {
            self.begin_owner_check(now);
        }
        Some(self.owner.check.as_ref()?.since + INTAKE_PATIENCE).filter(|until| now.steady < *until)
    }

    fn begin_owner_check(&mut self, now: Moment) {
        self.owner.check = Some(Check {
            since: now.steady,
            named: None,
        });
        self.sends
            .queue(&Subject::Owner, Send::unordered(Lane::Other, now));
    }

    pub(super) fn handle_owner_reply(&mut self, outcome: Result<Response, Failure>, now: Moment) {
        self.sends.remove(&Subject::Owner);
        let Some(mut check) = self.owner.check.take() else {
            return;
        };
        let agent = self.agent_id.as_deref();
        if check.named.is_none() {
            // At least a moment, in which the tasks that waited are stored.
            let took = (now.steady - check.since).clamp(INTAKE_PATIENCE / 100, INTAKE_PATIENCE);
            self.owner.intake_waits_from = now.steady + took * INTAKE_REST;
            self.intake.hasten(now.steady);
        }
        match (outcome, &check.named) {
            (Ok(Response::Agents(agents)), _) => {
                self.owner.id = owner_in(&agents, agent).map(str::to_owned);
                if self.owner.waiting.is_empty() {
                    return;
                }
                check.named = agent.and_then(|agent| named_dm(&agents, agent));
                if check.named.is_some() {
                    self.owner.check = Some(check);
                    return self
                        .sends
                        .queue(&Subject::Owner, Send::unordered(Lane::Other, now));
                }
                self.owner.dm = None;
            }
            (Ok(Response::Members(members)), Some((owner, room))) => {
                let is_private = members.contains(owner)
                    && members
                        .iter()
                        .all(|member| member == owner || Some(member.as_str()) == agent);
                self.owner.dm = is_private.then(|| room.clone());
            }
            _ => {}
        }
        self.owner.checked_at = Some(now.steady);
        self.resume_messages_for_owner(now);
    }

    /// A message that waits for the owner's room is not read again, so only a listing shows that it was removed.
    pub(super) fn look_for_removed_messages(&mut self, listed: &BTreeSet<&String>, now: Moment) {
        if self.owner.waiting.is_empty() {
            self.clear(Code::NoOwnerRoom, now);
        }
        for id in self.owner.waiting.keys() {
            if self
                .files
                .get(*id)
                .is_some_and(|file| !listed.contains(&file.name))
            {
                self.files.look_at(*id, Some(now.steady));
            }
        }
    }

    fn resume_messages_for_owner(&mut self, now: Moment) {
        if self.owner.dm.is_none() && !self.owner.waiting.is_empty() {
            self.owner
                .waiting
                .keys()
                .for_each(|file| self.sends.remove(&Subject::File(*file)));
            let detail = format!(
                "{} messages wait: the gateway names no private room with the owner",
                self.owner.waiting.len()
            );
            return self.raise(Code::NoOwnerRoom, detail, now);
        }
        for (file, send) in std::mem::take(&mut self.owner.waiting) {
            self.sends.queue(
                &Subject::File(file),
                Send {
                    room: self.owner.dm.clone(),
                    ..send
                },
            );
        }
        self.clear(Code::NoOwnerRoom, now);
    }
}

/// A bridge that does not know its agent's id can still tell, if every agent listed has the same owner.
fn owner_in<'a>(agents: &'a Value, agent: Option<&str>) -> Option<&'a str> {
    let rows = agents["agents"]
        .as_array()?
        .iter()
        .filter(|row| agent.is_none_or(|agent| row["id"] == agent));
    let mut owners = rows.map(|row| row["owner"].as_str());
    let first = owners.next()?.filter(|owner| !owner.is_empty())?;
    owners.all(|owner| owner == Some(first)).then_some(first)
}

fn named_dm(agents: &Value, agent: &str) -> Option<(String, String)> {
    let row = agents["agents"]
        .as_array()?
        .iter()
        .find(|row| row["id"] == agent)?;
    let (owner, room, home) = (
        row["owner"].as_str()?,
        row["owner_dm_room"].as_str()?,
        server(agent)?,
    );
    (server(owner)? == home && server(room)? == home).then(|| (owner.to_owned(), room.to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_owner_is_this_agents_or_else_everyones() {
        let agents =
            |other| json!({"agents": [{"id": "a", "owner": "x"}, {"id": "b", "owner": other}]});
        assert_eq!(owner_in(&agents("y"), Some("b")), Some("y"));
        assert_eq!(owner_in(&agents("y"), None), None);
        assert_eq!(owner_in(&agents("x"), None), Some("x"));
        assert_eq!(owner_in(&agents("x"), Some("c")), None);
    }
}
