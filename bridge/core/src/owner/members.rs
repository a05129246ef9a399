//! Checks that the agent and the owner are both in a room, for the host and for what its voice agent writes.
//!
//! The room's id came from a voice client, so only the gateway's list of its members shows that it is the owner's.

use std::collections::BTreeMap;
use std::time::Duration;

use super::dm::Owner;
use crate::host::{Membership, RoomChecks};
use crate::retry::{A_MOMENT, Ladder};
use crate::sends::{Lane, Outgoing, Rest, Role, Sends};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// Long enough to share one check among a result's uploads and its text.
const CONFIRMED_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Members {
    /// Until when both are believed to be in a room.
    confirmed: BTreeMap<String, Instant>,
    /// How many checks in a row have not confirmed a room, and why the last did not.
    unconfirmed: BTreeMap<String, (u32, String)>,
}

impl Members {
    /// Whether both have just been seen in a send's room. If not, it gives back its place and waits for a check.
    pub fn may_post(
        &mut self,
        subject: &Subject,
        next: &Outgoing,
        sends: &mut Sends,
        now: Moment,
    ) -> bool {
        let room = next.room().unwrap_or_default();
        self.confirmed.retain(|_, until| now.steady < *until);
        if self.confirmed.contains_key(room) {
            return true;
        }
        sends.wait_for_members(subject, next.clone(), now.steady);
        // A send holds up the rest of its room only during the room's first check.
        if self.unconfirmed.contains_key(room) {
            sends.remove(subject);
        }
        if !sends.contains(&Subject::Members(room.to_owned())) {
            Self::check(room, sends, now);
        }
        false
    }

    /// Has a room checked at once, even if its last check is resting for longer than the host waits.
    pub fn check(room: &str, sends: &mut Sends, now: Moment) {
        let check = Subject::Members(room.to_owned());
        if sends.place_of(&check).is_none() {
            sends.queue(
                &check,
                Outgoing::now(Lane::Other, now).with_role(Role::Optional),
            );
        }
    }

    /// Why the last check did not confirm a room, if it did not.
    pub fn doubt_of(&self, room: &str) -> Option<&str> {
        Some(&self.unconfirmed.get(room)?.1)
    }

    /// One check serves the sends that wait for a room and the host's requests about it.
    pub fn start_check(
        &mut self,
        room: &str,
        owner: &Owner,
        host: &mut RoomChecks,
        sends: &mut Sends,
        now: Moment,
    ) {
        let check = Subject::Members(room.to_owned());
        let awaits_owner =
            !owner.has_been_looked_up() || owner.id().is_none() && sends.contains(&Subject::Owner);
        if waiting_for(room, sends).is_empty() && !host.is_open_for(room) {
            self.unconfirmed.remove(room);
            sends.remove(&check);
        } else if awaits_owner {
            sends.rest(&check, now.steady + A_MOMENT, Rest::InFull);
        } else {
            host.note_members_requested(room, now);
            sends.start(check, Request::Members(room.to_owned()));
        }
    }

    /// Takes in a room's members. `ids` are the agent's and the owner's, as far as they are known.
    pub fn handle_reply(
        &mut self,
        room: &str,
        outcome: Result<Vec<String>, Failure>,
        ids: [Option<&str>; 2],
        host: &mut RoomChecks,
        sends: &mut Sends,
        now: Moment,
    ) {
        let retry_after = outcome.as_ref().err().and_then(Failure::retry_after);
        let (check, found) = (Subject::Members(room.to_owned()), membership(outcome, ids));
        host.decide(room, &found);
        let (checks, _) = self.unconfirmed.remove(room).unwrap_or_default();
        self.confirmed.remove(room);
        let waiting = waiting_for(room, sends);
        if waiting.is_empty() {
            sends.remove(&check);
        } else if let Some(why) = found.doubt {
            let checks = checks.saturating_add(1);
            self.unconfirmed.insert(room.to_owned(), (checks, why));
            waiting.iter().for_each(|subject| sends.remove(subject));
            sends.rest(
                &check,
                now.steady + Ladder::POLL.delay(checks, retry_after),
                Rest::InFull,
            );
        } else {
            self.confirmed
                .insert(room.to_owned(), now.steady + CONFIRMED_FOR);
            sends.remove(&check);
            waiting
                .iter()
                .for_each(|subject| sends.resume(subject, None));
        }
        if host.is_open_for(room) {
            Self::check(room, sends, now);
        }
    }
}

fn waiting_for(room: &str, sends: &Sends) -> Vec<Subject> {
    let in_room = sends
        .waiting_for_room()
        .iter()
        .filter(|(_, next)| next.room() == Some(room));
    in_room.map(|(subject, _)| subject.clone()).collect()
}

fn membership(
    outcome: Result<Vec<String>, Failure>,
    [agent, owner]: [Option<&str>; 2],
) -> Membership {
    let [agent, owner] =
        [("agent", agent), ("owner", owner)].map(|(who, id)| match (&outcome, id) {
            (Err(failure), _) => Some(format!("its room's members cannot be seen: {failure}")),
            (Ok(members), Some(id)) if members.iter().any(|member| member == id) => None,
            (Ok(_), Some(_)) => Some(format!("the {who} is not in its room")),
            (Ok(_), None) => Some(format!("the {who}'s id is not known")),
        });
    Membership {
        has_agent: agent.is_none(),
        has_owner: owner.is_none(),
        doubt: agent.or(owner),
    }
}
