//! Holds what the host's voice agent writes for a room until the agent and the owner are both in it.
//!
//! The room's id came from a voice client, so only the gateway's list of its members shows that it is the owner's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Bridge;
use super::deliver::A_MOMENT;
use crate::conditions::Code;
use crate::retry::Ladder;
use crate::room_checks::Membership;
use crate::sends::{FileId, Lane, Rest, Send, Subject};
use crate::time::{Instant, Moment};
use crate::wire::failure::Failure;
use crate::wire::request::{Request, Response};

/// Long enough to share one check among a result's uploads and its text.
const CONFIRMED_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct VoiceResults {
    /// The files that wait for a check, and their next requests.
    waiting: BTreeMap<FileId, Send>,
    /// Until when both are believed to be in a room.
    confirmed: BTreeMap<String, Instant>,
    /// How many checks in a row have not confirmed a room, and why the last did not.
    unconfirmed: BTreeMap<String, (u32, String)>,
}

impl VoiceResults {
    pub fn forget(&mut self, id: FileId) {
        self.waiting.remove(&id);
    }

    fn waiting_for(&self, room: &str) -> Vec<FileId> {
        let waiting = self.waiting.iter();
        let in_room = waiting.filter(|(_, send)| send.room.as_deref() == Some(room));
        in_room.map(|(id, _)| *id).collect()
    }
}

impl Bridge {
    /// Whether both have just been seen in the send's room. If not, it gives back its place and waits for a check.
    pub(super) fn may_post_voice_result(&mut self, id: FileId, send: &Send, now: Moment) -> bool {
        let (results, room) = (
            &mut self.voice_results,
            send.room.clone().unwrap_or_default(),
        );
        results.confirmed.retain(|_, until| now.steady < *until);
        if results.confirmed.contains_key(&room) {
            return true;
        }
        results.waiting.insert(id, send.clone());
        // It keeps its turn in the room only for a first check.
        if results.unconfirmed.contains_key(&room) {
            self.sends.remove(&Subject::File(id));
        } else {
            self.sends.pause(&Subject::File(id), now.steady);
        }
        let check = Subject::Members(room);
        if !self.sends.contains(&check) {
            self.sends.queue(&check, Send::unordered(Lane::Other, now));
        }
        false
    }

    /// One check serves a room's voice results and the host's questions about it.
    pub(super) fn start_members_check(&mut self, room: &str, now: Moment) {
        let check = Subject::Members(room.to_owned());
        let awaits_owner = !self.owner.has_been_looked_up()
            || self.owner.id().is_none() && self.sends.contains(&Subject::Owner);
        if self.voice_results.waiting_for(room).is_empty() && !self.room_checks.asks_about(room) {
            self.voice_results.unconfirmed.remove(room);
            self.sends.remove(&check);
        } else if awaits_owner {
            self.sends.rest(&check, now.steady + A_MOMENT, Rest::InFull);
        } else {
            self.room_checks.note_asked(room, now);
            self.request(check, Request::Members(room.to_owned()));
        }
    }

    pub(super) fn handle_members(
        &mut self,
        room: &str,
        outcome: Result<Response, Failure>,
        now: Moment,
    ) {
        let retry_after = outcome.as_ref().err().and_then(Failure::retry_after);
        let (check, found) = (Subject::Members(room.to_owned()), self.membership(outcome));
        self.room_checks.decide(room, &found);
        let results = &mut self.voice_results;
        let (checks, _) = results.unconfirmed.remove(room).unwrap_or_default();
        results.confirmed.remove(room);
        let files = results.waiting_for(room);
        if files.is_empty() {
            self.sends.remove(&check);
        } else if let Some(why) = found.doubt {
            let checks = checks.saturating_add(1);
            results.unconfirmed.insert(room.to_owned(), (checks, why));
            for id in files {
                self.sends.remove(&Subject::File(id));
            }
            let again = now.steady + Ladder::POLL.delay(checks, retry_after);
            self.sends.rest(&check, again, Rest::InFull);
        } else {
            let until = now.steady + CONFIRMED_FOR;
            results.confirmed.insert(room.to_owned(), until);
            self.sends.remove(&check);
            for (id, send) in files
                .iter()
                .filter_map(|id| results.waiting.remove_entry(id))
            {
                self.sends.queue(&Subject::File(id), send);
            }
        }
        if self.room_checks.asks_about(room) {
            self.ask_for_members(room, now);
        }
        self.report_voice_results(now);
    }

    fn membership(&self, outcome: Result<Response, Failure>) -> Membership {
        let members = match outcome {
            Ok(Response::Members(members)) => members,
            other => {
                let failure = other.err().unwrap_or(Failure::BadReply);
                return Membership {
                    has_agent: false,
                    has_owner: false,
                    doubt: Some(format!("its room's members cannot be seen: {failure}")),
                };
            }
        };
        let [agent, owner] = [
            ("agent", self.agent_id.as_deref()),
            ("owner", self.owner.id()),
        ]
        .map(|(who, id)| match id {
            Some(id) if members.iter().any(|member| member == id) => None,
            Some(_) => Some(format!("the {who} is not in its room")),
            None => Some(format!("the {who}'s id is not known")),
        });
        Membership {
            has_agent: agent.is_none(),
            has_owner: owner.is_none(),
            doubt: agent.or(owner),
        }
    }

    /// A result that is held is not read again, so only a listing shows that it was removed.
    pub(super) fn look_for_removed_voice_results(
        &mut self,
        listed: &BTreeSet<&String>,
        now: Moment,
    ) {
        for id in self.voice_results.waiting.keys() {
            let file = self.files.get(*id);
            if file.is_some_and(|file| !listed.contains(&file.name)) {
                self.files.look_at(*id, Some(now.steady));
            }
        }
        self.report_voice_results(now);
    }

    fn report_voice_results(&mut self, now: Moment) {
        let results = &self.voice_results;
        let detail = results.waiting.iter().find_map(|(id, send)| {
            let (_, why) = results.unconfirmed.get(send.room.as_ref()?)?;
            Some(format!("{:?} is held: {why}", self.files.get(*id)?.name))
        });
        self.find(Code::VoiceResultHeld, detail, now);
    }
}
