//! Who the owner is, and their DM: a room with only the agent and them in it.
//!
//! It is checked now and then, for the file that names it, and again just before each message to it. A check takes two
//! requests: the list of agents names the DM, and the list of its members shows that it is private.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use crate::conditions::{Code, Detail};
use crate::context::Context;
use crate::disk::{Shared, SharedFile, Upgrade};
use crate::journal::Journal;
use crate::monitor::Monitor;
use crate::retry::Ladder;
use crate::sends::{Audience, Fate, Lane, Outgoing, PATIENCE, Role, Sends};
use crate::text::proactive::server;
use crate::text::readers::OwnerSeen;
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::reply::PostReply;
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// How long a DM is believed by those who read its file.
const RECHECK: Duration = Duration::from_secs(300);
/// How long "there is none" is believed.
const RECHECK_WITHOUT_DM: Duration = Duration::from_secs(30);
/// How long a room is believed to be private. Long enough to share one check among a burst of messages.
const PRIVATE_FOR: Duration = Duration::from_secs(1);
/// How long tasks wait for the gateway to name the owner. After that everyone is a guest.
const INTAKE_PATIENCE: Duration = Duration::from_secs(3);
/// Tasks wait for another check only after this many times what the last took, so that intake keeps its pace.
const INTAKE_REST: u32 = 10;

#[derive(Debug, Default)]
pub(crate) struct Owner {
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
    intake_waits_from: Instant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Dm {
    pub owner: String,
    pub room: String,
}

#[derive(Debug)]
struct Check {
    since: Instant,
    /// The DM that the gateway has named, whose members are yet to be seen.
    named: Option<Dm>,
}

/// What a check came to: the DM if there is a private one, or why the gateway did not say.
pub(crate) struct Checked(Result<Option<Dm>, Failure>);

/// What others must know of a check's end.
#[derive(Debug, Default)]
pub(crate) struct CheckEnd {
    /// The DM is not the one that it was.
    pub has_moved: bool,
    /// The sends to the DM that cannot go for now.
    pub stuck: Vec<Subject>,
}

/// What is known of the owner.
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

    pub fn dm(&self) -> Option<&str> {
        Some(&self.found.as_ref()?.1.as_ref()?.room)
    }

    /// Whether a check that ended at this time or later has shown that there is no private DM.
    pub fn lacks_dm_since(&self, time: Instant) -> bool {
        self.dm().is_none() && matches!(self.checked, Some((at, true)) if at >= time)
    }

    /// Whether a check has just ended.
    pub fn is_fresh(&self, now: Instant) -> bool {
        self.checked.is_some_and(|(at, _)| now - at < PRIVATE_FOR)
    }

    /// Whether one of the agent's own messages may go to this room now. It may if the gateway cannot be asked.
    pub fn vouches_for(&self, room: Option<&str>, now: Instant) -> bool {
        self.dm() == room && self.is_fresh(now)
    }

    pub fn seen(&self) -> OwnerSeen<'_> {
        OwnerSeen {
            id: self.id(),
            private_room: self.dm().filter(|_| self.has_answers()),
            shared_room: self.shared_room.as_deref(),
        }
    }

    /// The content of the file that names the DM. An upgraded room is still private, so the file stands meanwhile.
    pub fn routing(&self) -> Option<Shared> {
        let (agent, _) = self.found.as_ref().filter(|_| self.upgrade.is_none())?;
        Some(Shared::Routing(agent.clone(), self.dm().map(str::to_owned)))
    }

    /// A message that only the owner may see.
    pub fn to_dm(&self, now: Moment) -> Outgoing {
        let outgoing = Outgoing::now(Lane::Message, now).in_room(self.dm());
        Outgoing {
            audience: Audience::OwnerAlone,
            ..outgoing.with_role(Role::Sequence)
        }
    }

    /// The DM, if its members have just been seen. If not, the send gives back its place and waits for a check.
    pub fn private_dm(&self, subject: &Subject, sends: &mut Sends, now: Instant) -> Option<Dm> {
        let room = sends.outgoing(subject)?.room();
        if let Some((_, Some(dm))) = &self.found
            && self.has_answers()
            && self.vouches_for(room, now)
        {
            return Some(dm.clone());
        }
        sends.wait_in_place(subject, Audience::OwnerAlone, now);
        None
    }

    /// The time of the oldest message that waits for the first check. Until that ends, any room could be the DM, so
    /// nothing newer may go to a room.
    pub fn barrier(&self, sends: &Sends, now: Instant) -> Option<u64> {
        self.barrier_ends(sends).filter(|until| now < *until)?;
        sends
            .waiting_for_dm()
            .values()
            .map(|next| next.priority.time())
            .min()
    }

    pub fn next_deadline(&self, sends: &Sends, now: Instant) -> Option<Instant> {
        (self.barrier_ends(sends).filter(|until| now < *until)).or(self.next_check(sends))
    }

    fn barrier_ends(&self, sends: &Sends) -> Option<Instant> {
        let is_needed = self.checked.is_none() && !sends.waiting_for_dm().is_empty();
        self.check
            .as_ref()
            .filter(|_| is_needed)
            .map(|check| check.since + PATIENCE)
    }

    fn next_check(&self, sends: &Sends) -> Option<Instant> {
        let due = match (self.checked, self.dm()) {
            (None, _) => Instant::ORIGIN,
            (Some((at, _)), _) if sends.has_newcomer_for_dm() => at + PRIVATE_FOR,
            (Some((at, _)), Some(_)) => at + RECHECK,
            (Some((at, _)), None) => at + RECHECK_WITHOUT_DM,
        };
        let is_wanted = !sends.waiting_for_dm().is_empty() || sends.is_serving();
        (self.check.is_none() && is_wanted).then_some(due)
    }

    /// `failure` is why the last check got no answer.
    fn why_no_dm(&self, agent: Option<&str>, failure: Option<Failure>) -> String {
        let why = match (agent, failure) {
            (None, _) => "the bridge does not know the agent's id (AGENT_MXID)",
            _ if self.upgrade.is_some() => {
                "the room with the owner was upgraded, and the gateway names no other"
            }
            (_, Some(failure)) => {
                return format!("the owner's room cannot be looked up ({failure})");
            }
            (Some(agent), None) if !self.agents.contains(agent) => {
                "the gateway lists no agent with this one's id (AGENT_MXID)"
            }
            _ if self.shared_room.is_some() => "someone else is in the room with the owner",
            _ => "the gateway names no private room with the owner",
        };
        why.to_owned()
    }
}

/// The check.
impl Owner {
    pub fn check_if_due(&mut self, sends: &mut Sends, now: Moment) {
        if self.next_check(sends).is_some_and(|due| due <= now.steady) {
            self.begin_check(sends, now);
        }
    }

    /// Has the owner looked up if they are not known. Gives the time until which new tasks are to wait for that.
    pub fn wait_for_name(
        &mut self,
        context: &Context,
        sends: &mut Sends,
        now: Moment,
    ) -> Option<Instant> {
        if self.id.is_some() || !context.is_running() || now.steady < self.intake_waits_from {
            return None;
        }
        if self.check.is_none() {
            self.begin_check(sends, now);
        }
        Some(self.check.as_ref()?.since + INTAKE_PATIENCE).filter(|until| now.steady < *until)
    }

    /// The link has recovered, so a check that found no DM may have failed only for that.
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

    /// Takes in the list of agents. `None` if it names a DM, whose members are requested next.
    pub fn handle_agents(
        &mut self,
        outcome: Result<Value, Failure>,
        agent: Option<&str>,
        journal: &mut Journal,
        sends: &mut Sends,
        now: Moment,
    ) -> Option<Checked> {
        sends.remove(&Subject::Owner);
        // The pause is at least a moment, in which the tasks that waited are stored.
        let took =
            (now.steady - self.check.as_ref()?.since).clamp(INTAKE_PATIENCE / 100, INTAKE_PATIENCE);
        self.intake_waits_from = now.steady + took * INTAKE_REST;
        let agents = match outcome {
            Ok(agents) => agents,
            Err(failure) => return Some(Checked(Err(failure))),
        };
        let rows = agents["agents"].as_array().into_iter().flatten();
        self.agents = rows
            .filter_map(|row| Some(row["id"].as_str()?.to_owned()))
            .collect();
        (self.id, self.shared_room) = (owner_in(&agents, agent).map(str::to_owned), None);
        let named = agent.and_then(|agent| named_dm(&agents, agent));
        if let Some(dm) = &named
            && self.upgrade.take_if(|old| old.room != dm.room).is_some()
        {
            self.found = None;
            journal.shared.mark(SharedFile::Upgrade);
        }
        if named.is_none() || self.upgrade.is_some() {
            return Some(Checked(Ok(None)));
        }
        self.check.as_mut()?.named = named;
        queue_request(sends, now);
        None
    }

    /// Takes in the members of the DM that was named. The owner may not have accepted the invitation yet.
    pub fn handle_members(
        &mut self,
        outcome: Result<Vec<String>, Failure>,
        agent: Option<&str>,
        sends: &mut Sends,
    ) -> Option<Checked> {
        sends.remove(&Subject::Owner);
        let dm = self.check.as_mut()?.named.take()?;
        Some(Checked(outcome.map(|members| {
            let is_known = |member: &String| *member == dm.owner || Some(member.as_str()) == agent;
            self.shared_room = (!members.iter().all(is_known)).then(|| dm.room.clone());
            let is_upgraded = self.upgrade.as_ref().is_some_and(|old| old.room == dm.room);
            (!members.is_empty() && self.shared_room.is_none() && !is_upgraded).then_some(dm)
        })))
    }

    /// Ends the check, and lets go on the sends that waited for it.
    pub fn end_check(
        &mut self,
        Checked(checked): Checked,
        agent: Option<&str>,
        journal: &mut Journal,
        sends: &mut Sends,
        monitor: &mut Monitor,
        now: Moment,
    ) -> CheckEnd {
        (self.check, self.checked) = (None, Some((now.steady, checked.is_ok())));
        let mut end = CheckEnd::default();
        if let Ok(dm) = &checked {
            let found = agent.map(|agent| (agent.to_owned(), dm.clone()));
            end.has_moved = found != self.found;
            // Writing the file again now and then mends one that was removed.
            if end.has_moved || dm.is_some() && sends.waiting_for_dm().is_empty() {
                journal.shared.mark(SharedFile::Routing);
            }
            self.found = found;
        }
        let failure = checked.err();
        sends.note_dm_checked();
        let waiting = sends
            .waiting_for_dm()
            .iter()
            .map(|(subject, next)| (subject.clone(), next.audience));
        let (passing, for_dm): (Vec<_>, Vec<_>) =
            waiting.partition(|(_, audience)| *audience == Audience::Judged);
        passing
            .iter()
            .for_each(|(subject, _)| sends.resume(subject, None));
        for (subject, audience) in for_dm {
            let unchecked = failure
                .as_ref()
                .filter(|_| audience == Audience::OwnerAlone);
            match self.dm() {
                Some(room) => sends.resume(&subject, Some(room)),
                None => sends.remove(&subject),
            }
            if let (Some(_), Some(failure)) = (self.dm(), unchecked) {
                sends.retry(
                    &subject,
                    Ladder::RESULT,
                    "see who is in the owner's room",
                    failure,
                    monitor,
                    now,
                );
            }
            if self.dm().is_none() || unchecked.is_some() {
                end.stuck.push(subject);
            }
        }
        let why = self.why_no_dm(agent, failure);
        match sends.waiting_for_dm().len() {
            0 => monitor.clear(Code::NoOwnerRoom),
            1 => monitor.raise(
                Code::NoOwnerRoom,
                Detail::from(format!("a message waits: {why}")),
                now,
            ),
            count => monitor.raise(
                Code::NoOwnerRoom,
                Detail::from(format!("{count} messages wait: {why}")),
                now,
            ),
        }
        end
    }

    /// What became of a message or an upload. One for a DM that was upgraded waits for the gateway to name another.
    pub fn fate_of<T>(
        &mut self,
        outcome: Result<PostReply<T>, Failure>,
        sent: Option<&Outgoing>,
        journal: &mut Journal,
        now: Moment,
    ) -> Fate<T> {
        let (Ok(PostReply::Upgraded(refusal, replacement)), Some(sent)) = (&outcome, sent) else {
            return Fate::of(outcome);
        };
        if let Some(room) = sent.room().filter(|room| self.dm() == Some(room)) {
            self.upgrade = Some(Upgrade {
                room: room.to_owned(),
                replacement: replacement.clone(),
                at: now.wall,
            });
            self.found.iter_mut().for_each(|(_, dm)| *dm = None);
            journal.shared.mark(SharedFile::Upgrade);
        } else if sent.audience != Audience::OwnerAsLastSeen {
            return Fate::of(outcome);
        }
        Fate::of(Ok(PostReply::Unsent(refusal.clone().into())))
    }

    fn begin_check(&mut self, sends: &mut Sends, now: Moment) {
        self.check = Some(Check {
            since: now.steady,
            named: None,
        });
        queue_request(sends, now);
    }
}

fn queue_request(sends: &mut Sends, now: Moment) {
    sends.queue(
        &Subject::Owner,
        Outgoing::now(Lane::Other, now).with_role(Role::Optional),
    );
}

/// A bridge that does not know its agent's id can still tell, if every agent listed has the same owner.
fn owner_in<'a>(agents: &'a Value, agent: Option<&str>) -> Option<&'a str> {
    let rows = (agents["agents"].as_array()?.iter())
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
