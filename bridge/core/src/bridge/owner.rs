//! Who the owner is, and their DM: a room with only the agent and them in it.
//!
//! It is looked up now and then, for the file that names it, and again just before each message to it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::{Bridge, Life};
use crate::conditions::Code;
use crate::disk::{Shared, SharedFile, Upgrade};
use crate::retry::Ladder;
use crate::sends::{Lane, PATIENCE, Send, Sends, Subject};
use crate::text::proactive::server;
use crate::text::readers::OwnerSeen;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::request::{Refusal, Request, Response};

/// How long a DM is believed by those who read its file.
const RECHECK: Duration = Duration::from_secs(300);
/// How long "there is none" is believed.
const RECHECK_WITHOUT_DM: Duration = Duration::from_secs(30);
/// How long a room is believed to be private. Long enough to share one check among a burst of messages.
const PRIVATE_FOR: Duration = Duration::from_secs(1);
/// How long tasks wait for the gateway to name the owner. After that everyone is a guest.
const INTAKE_PATIENCE: Duration = Duration::from_secs(3);
/// Tasks wait for another lookup only after this many times what the last took, so that intake keeps its pace.
const INTAKE_REST: u32 = 10;

#[derive(Debug, Default)]
pub(super) struct Owner {
    id: Option<String>,
    /// The owner's agents. They speak at owner tier, and are not the owner.
    agents: BTreeSet<String>,
    /// The agent for which a check last got its answers, and the DM that it found. An outage changes neither.
    found: Option<(String, Option<Dm>)>,
    /// When the last check ended, and whether it got its answers.
    checked: Option<(Instant, bool)>,
    check: Option<Check>,
    /// The room that the gateway names, if the last check found a third member in it.
    shared_room: Option<String>,
    /// A DM that takes no more messages, for as long as the gateway names it.
    pub upgrade: Option<Upgrade>,
    /// The sends that wait for a check, and their next requests.
    waiting: BTreeMap<Subject, Send>,
    /// Those of them that are not for the DM, and go on whatever the check finds.
    passing: BTreeSet<Subject>,
    /// One of them has come since the last check.
    has_newcomer: bool,
    /// The agent's messages that have set out for the DM.
    launched: BTreeSet<Subject>,
    intake_waits_from: Instant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Dm {
    pub owner: String,
    pub room: String,
}

#[derive(Debug)]
struct Check {
    since: Instant,
    /// The DM that the gateway has named, whose members are yet to be seen.
    named: Option<Dm>,
}

impl Owner {
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    pub fn is_agent(&self, sender: Option<&str>) -> bool {
        sender.is_some_and(|sender| self.agents.contains(sender))
    }

    pub fn has_been_looked_up(&self) -> bool {
        self.checked.is_some() || !self.agents.is_empty()
    }

    /// Whether the last check got its answers.
    pub fn has_answers(&self) -> bool {
        matches!(self.checked, Some((_, true)))
    }

    /// Takes note of a message for the owner that is going out. The DM may be another by the time of its reply.
    pub fn note_launch(&mut self, subject: Subject) {
        self.launched.insert(subject);
    }

    pub fn dm(&self) -> Option<&str> {
        Some(&self.found.as_ref()?.1.as_ref()?.room)
    }

    /// `failure` is why the last check got no answer.
    fn why_no_dm(&self, agent: Option<&str>, failure: Option<Failure>) -> String {
        match (agent, failure) {
            (None, _) => "the bridge does not know the agent's id (AGENT_MXID)".to_owned(),
            _ if self.upgrade.is_some() => {
                "the room with the owner was upgraded, and the gateway names no other".to_owned()
            }
            (_, Some(failure)) => format!("the owner's room cannot be looked up ({failure})"),
            (Some(agent), None) if !self.agents.contains(agent) => {
                "the gateway lists no agent with this one's id (AGENT_MXID)".to_owned()
            }
            _ if self.shared_room.is_some() => {
                "someone else is in the room with the owner".to_owned()
            }
            _ => "the gateway names no private room with the owner".to_owned(),
        }
    }

    /// An upgraded room is still private, so its file stands until the gateway names another.
    pub fn routing(&self) -> Option<Shared> {
        let (agent, _) = self.found.as_ref().filter(|_| self.upgrade.is_none())?;
        Some(Shared::Routing(agent.clone(), self.dm().map(str::to_owned)))
    }

    /// Whether one of the agent's own messages may go to this room now. It may if the gateway cannot be asked.
    pub fn vouches_for(&self, room: Option<&str>, now: Instant) -> bool {
        self.dm() == room && self.is_fresh(now)
    }

    /// Whether a check has just ended.
    pub fn is_fresh(&self, now: Instant) -> bool {
        self.checked.is_some_and(|(at, _)| now - at < PRIVATE_FOR)
    }

    pub fn seen(&self) -> OwnerSeen<'_> {
        OwnerSeen {
            id: self.id(),
            private_room: self.dm().filter(|_| self.has_answers()),
            shared_room: self.shared_room.as_deref(),
        }
    }

    /// Has a send wait for the end of a check, and then go on to its own room.
    pub fn wait_in_passing(&mut self, subject: Subject, send: Send) {
        self.passing.insert(subject.clone());
        self.wait(subject, send);
    }

    pub fn wait(&mut self, subject: Subject, send: Send) {
        self.has_newcomer = true;
        self.waiting.insert(subject, send);
    }

    pub fn has_waiting(&self, subject: &Subject) -> bool {
        self.waiting.contains_key(subject)
    }

    pub fn forget(&mut self, subject: &Subject) {
        self.waiting.remove(subject);
        self.passing.remove(subject);
        self.launched.remove(subject);
    }

    /// Ends the waiting sends that are no longer wanted.
    pub fn forget_unless(&mut self, is_wanted: impl Fn(&Subject) -> bool, sends: &mut Sends) {
        let unwanted = self
            .waiting
            .extract_if(.., |subject, _| !is_wanted(subject));
        unwanted.for_each(|(subject, _)| sends.remove(&subject));
    }

    pub fn handle_recovery(&mut self) {
        self.checked = self.checked.filter(|_| self.dm().is_some());
    }

    /// A check that an auth wait kept from going out has not been slow.
    pub fn restart_patience(&mut self, now: Instant) {
        if let Some(check) = &mut self.check {
            check.since = now;
        }
    }

    pub fn next_request(&self) -> Request {
        match self.check.as_ref().and_then(|check| check.named.as_ref()) {
            Some(dm) => Request::Members(dm.room.clone()),
            None => Request::Agents,
        }
    }

    /// Until the first check ends, any room could be the one in which these messages are first in line.
    pub fn hold_from(&self, now: Instant) -> Option<u64> {
        self.hold_until().filter(|until| now < *until)?;
        self.waiting.values().map(|send| send.written).min()
    }

    pub fn next_deadline(&self, is_serving: bool, now: Instant) -> Option<Instant> {
        self.hold_until()
            .filter(|until| now < *until)
            .or(self.next_check(is_serving))
    }

    fn hold_until(&self) -> Option<Instant> {
        self.check
            .as_ref()
            .filter(|_| self.checked.is_none() && !self.waiting.is_empty())
            .map(|check| check.since + PATIENCE)
    }

    fn next_check(&self, is_serving: bool) -> Option<Instant> {
        let is_wanted = !self.waiting.is_empty();
        let due = match (self.checked, self.dm()) {
            (None, _) => Instant::ORIGIN,
            (Some((at, _)), _) if is_wanted && self.has_newcomer => at + PRIVATE_FOR,
            (Some((at, _)), Some(_)) => at + RECHECK,
            (Some((at, _)), None) => at + RECHECK_WITHOUT_DM,
        };
        (self.check.is_none() && (is_wanted || is_serving)).then_some(due)
    }
}

impl Bridge {
    pub(super) fn check_owner_if_due(&mut self, now: Moment) {
        let due = self.owner.next_check(self.sends.is_serving());
        if due.is_some_and(|due| due <= now.steady) {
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

    /// The DM, if its members have just been seen. If not, the send gives back its place and waits for a check.
    pub(super) fn private_dm(&mut self, subject: &Subject, now: Moment) -> Option<Dm> {
        let send = self.sends.send_of(subject)?.clone();
        if let Some((_, Some(dm))) = &self.owner.found
            && self.owner.has_answers()
            && self.owner.vouches_for(send.room.as_deref(), now.steady)
        {
            return Some(dm.clone());
        }
        self.sends.pause(subject, now.steady);
        self.owner.wait(subject.clone(), send);
        None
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
        let agent = self.agent_id.clone();
        if check.named.is_none() {
            // At least a moment, in which the tasks that waited are stored.
            let took = (now.steady - check.since).clamp(INTAKE_PATIENCE / 100, INTAKE_PATIENCE);
            self.owner.intake_waits_from = now.steady + took * INTAKE_REST;
            self.intake.hasten(now.steady);
            self.intake.unpark();
        }
        if self.has_activity() {
            self.backlog.hasten(now.steady);
        }
        let found = match (outcome, check.named.take()) {
            (Ok(Response::Agents(agents)), _) => {
                self.owner.shared_room = None;
                check.named = self.handle_agents(&agents, agent.as_deref());
                if check.named.is_some() {
                    self.owner.check = Some(check);
                    return self
                        .sends
                        .queue(&Subject::Owner, Send::unordered(Lane::Other, now));
                }
                Ok(None)
            }
            // The owner may not have accepted the invitation yet.
            (Ok(Response::Members(members)), Some(dm)) => {
                let is_known =
                    |member: &String| *member == dm.owner || Some(member) == agent.as_ref();
                self.owner.shared_room = (!members.iter().all(is_known)).then(|| dm.room.clone());
                let is_private = !members.is_empty() && self.owner.shared_room.is_none();
                let is_upgraded = self
                    .owner
                    .upgrade
                    .as_ref()
                    .is_some_and(|old| old.room == dm.room);
                Ok((is_private && !is_upgraded).then_some(dm))
            }
            (outcome, _) => Err(outcome.err().unwrap_or(Failure::BadReply)),
        };
        self.owner.checked = Some((now.steady, found.is_ok()));
        if let Ok(dm) = &found {
            let found = agent.map(|agent| (agent, dm.clone()));
            // Writing it again now and then mends a file that was removed.
            if found != self.owner.found || dm.is_some() && self.owner.waiting.is_empty() {
                self.sharing.mark(SharedFile::Routing);
            }
            if std::mem::replace(&mut self.owner.found, found) != self.owner.found {
                // An open card may now be in the wrong room.
                self.cards.handle_touch();
            }
        }
        self.resume_sends_to_owner(found.err(), now);
    }

    /// Gives the DM that the gateway names, unless it is known to take no messages.
    fn handle_agents(&mut self, agents: &Value, agent: Option<&str>) -> Option<Dm> {
        let rows = agents["agents"].as_array().into_iter().flatten();
        self.owner.agents = rows
            .filter_map(|row| Some(row["id"].as_str()?.to_owned()))
            .collect();
        self.owner.id = owner_in(agents, agent).map(str::to_owned);
        let dm = named_dm(agents, agent?)?;
        if self
            .owner
            .upgrade
            .take_if(|old| old.room != dm.room)
            .is_some()
        {
            self.owner.found = None;
            self.sharing.mark(SharedFile::Upgrade);
        }
        self.owner.upgrade.is_none().then_some(dm)
    }

    /// What a send makes of the reply that its room was upgraded. One to the DM waits for the gateway to name another.
    pub(super) fn handle_upgrade(
        &mut self,
        subject: &Subject,
        refusal: Refusal,
        replacement: Option<String>,
        now: Moment,
    ) -> Response {
        let room = self
            .sends
            .send_of(subject)
            .and_then(|send| send.room.clone());
        let Some(room) = room.filter(|room| self.owner.dm() == Some(room)) else {
            return match self.owner.launched.contains(subject) {
                true => Response::Unsent(refusal.into()),
                false => Response::Refused(refusal),
            };
        };
        if let Some((_, dm)) = &mut self.owner.found {
            *dm = None;
        }
        self.owner.upgrade = Some(Upgrade {
            room,
            replacement,
            at: now.wall,
        });
        self.sharing.mark(SharedFile::Upgrade);
        Response::Unsent(refusal.into())
    }

    /// A message that waits for the owner's room is not read again, so only a listing shows that it was removed.
    pub(super) fn look_for_removed_messages(&mut self, listed: &BTreeSet<&String>, now: Moment) {
        if self.owner.waiting.is_empty() {
            self.clear(Code::NoOwnerRoom, now);
        }
        for subject in self.owner.waiting.keys() {
            if let Subject::File(id) = subject
                && self
                    .files
                    .get(*id)
                    .is_some_and(|file| !listed.contains(&file.name))
            {
                self.files.look_at(*id, Some(now.steady));
            }
        }
    }

    /// `failure` is why the check got no answer.
    fn resume_sends_to_owner(&mut self, failure: Option<Failure>, now: Moment) {
        self.owner.has_newcomer = false;
        for subject in std::mem::take(&mut self.owner.passing) {
            if let Some(send) = self.owner.waiting.remove(&subject) {
                self.sends.queue(&subject, send);
            }
        }
        let room = self.owner.dm().map(str::to_owned);
        for subject in self.owner.waiting.keys().cloned().collect::<Vec<_>>() {
            if let Subject::Review(id) = &subject
                && (room.is_none() || failure.is_some())
            {
                self.close_reviewed_task(id, now);
            }
            if room.is_none() {
                self.sends.remove(&subject);
            } else if let Some(send) = self.owner.waiting.remove(&subject) {
                let room = room.clone();
                self.sends.queue(&subject, Send { room, ..send });
                // A card or a withheld answer goes only to a room that was seen to be private.
                if let Some(failure) = failure
                    .as_ref()
                    .filter(|_| !matches!(subject, Subject::File(_)))
                {
                    let what = "see who is in the owner's room";
                    self.retry(&subject, Ladder::RESULT, what, failure, now);
                }
            }
        }
        let why = self.owner.why_no_dm(self.agent_id.as_deref(), failure);
        match self.owner.waiting.len() {
            0 => self.clear(Code::NoOwnerRoom, now),
            1 => self.raise(Code::NoOwnerRoom, format!("a message waits: {why}"), now),
            count => self.raise(
                Code::NoOwnerRoom,
                format!("{count} messages wait: {why}"),
                now,
            ),
        }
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

fn named_dm(agents: &Value, agent: &str) -> Option<Dm> {
    let row = agents["agents"]
        .as_array()?
        .iter()
        .find(|row| row["id"] == agent)?;
    let (owner, room, home) = (
        row["owner"].as_str()?,
        row["owner_dm_room"].as_str()?,
        server(agent)?,
    );
    (server(owner)? == home && server(room)? == home).then(|| Dm {
        owner: owner.to_owned(),
        room: room.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_gateway_is_said_to_name_no_room_only_if_it_was_asked_about_an_agent_that_it_knows() {
        let owner = Owner {
            agents: ["@a:x".to_owned()].into(),
            ..Owner::default()
        };
        for (agent, failure, wanted) in [
            (None, None, "does not know the agent's id"),
            (Some("@b:x"), None, "lists no agent"),
            (Some("@a:x"), Some(Failure::Timeout), "cannot be looked up"),
            (Some("@a:x"), None, "names no private room"),
        ] {
            assert!(owner.why_no_dm(agent, failure).contains(wanted), "{wanted}");
        }
    }

    #[test]
    fn the_owner_is_this_agents_or_else_everyones() {
        let agents =
            |other| json!({"agents": [{"id": "a", "owner": "x"}, {"id": "b", "owner": other}]});
        assert_eq!(owner_in(&agents("y"), Some("b")), Some("y"));
        assert_eq!(owner_in(&agents("y"), None), None);
        assert_eq!(owner_in(&agents("x"), None), Some("x"));
        assert_eq!(owner_in(&agents("x"), Some("c")), None);
    }

    #[test]
    fn a_dm_counts_only_if_it_and_the_owner_are_on_the_agents_server() {
        for (owner, room, counts) in [
            ("@o:x", "!r:x", true),
            ("@o:y", "!r:x", false),
            ("@o:x", "!r:y", false),
        ] {
            let agents = json!({"agents": [{"id": "@a:x", "owner": owner, "owner_dm_room": room}]});
            assert_eq!(
                named_dm(&agents, "@a:x").is_some(),
                counts,
                "{owner} {room}"
            );
        }
    }
}
