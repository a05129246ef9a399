//! Decides, from a file's text and what has been sent of it so far, what happens to it next.

use super::Outbound;
use super::files::{File, Kind};
use super::referral::{Referral, Verdict};
use super::tries::{Next, Post, Way, plan_post, plan_text, result};
use crate::disk::Stamp;
use crate::owner::reviews;
use crate::sends::Audience;
use crate::tasks::{Attempts, End, Ending, Phase, Reason, Task};
use crate::text::answer::{self, Plan};
use crate::text::escapes;
use crate::text::markers::{Skip, Text};
use crate::text::proactive::{self, NoteKind, Route};
use crate::text::readers::Readers;
use crate::text::tier::Tier;
use crate::wire::request::Outcome;

impl Outbound<'_> {
    pub(super) fn plan(&self, file: &File, stamp: Stamp, content: String) -> Next {
        match &file.kind {
            Kind::Second(_) => Next::End(Ending::SetAside(Reason::Second)),
            Kind::Message { stem, record } => {
                let attempts = record
                    .as_ref()
                    .map(|record| record.attempts.clone())
                    .unwrap_or_default();
                match proactive::route(stem, &content, self.context.agent()) {
                    Route::Owner(_) | Route::Nowhere if self.is_anothers(file, stamp.modified) => {
                        Next::AnothersForNow
                    }
                    route => self.plan_message(stem, route, &attempts, stamp),
                }
            }
            Kind::Answer(id, referral) => match self.journal.tasks.get(id.as_str()) {
                Some(task) if matches!(task.phase(), Phase::Sending(_)) => {
                    self.plan_answer(task, referral.as_deref(), stamp, content)
                }
                _ => Next::AnotherBridges,
            },
        }
    }

    fn plan_message(&self, stem: &str, route: Route, attempts: &Attempts, stamp: Stamp) -> Next {
        // Until the ledger knows that a note was left, a restart would leave it again.
        let task = proactive::task_of_note(stem).and_then(|id| self.journal.tasks.latest(id));
        if task.is_some_and(|task| {
            task.chores.note.is_some() || !self.journal.tasks.is_saved(&task.id)
        }) {
            return Next::Later;
        }
        let (room, text) = match route {
            Route::AnotherBridges => return Next::AnotherBridges,
            Route::Nowhere => return Next::End(Ending::Closed(End::Silenced)),
            Route::Room(room, text) => (Some(room), text),
            Route::Owner(text) => (None, text),
        };
        let audience = match room {
            None => Some(Audience::OwnerAsLastSeen),
            Some(_) => proactive::is_voice_result(stem).then_some(Audience::WithOwner),
        };
        let room = room.as_deref().or(self.owner.dm());
        let readers = match audience {
            // Whoever is on the call hears it.
            Some(Audience::WithOwner) => Readers::Others,
            _ => Readers::of(room, None, self.owner.seen()),
        };
        let way = Way::Message {
            stem,
            thread_root: text.thread_root.clone(),
        };
        let mut post = Post::new(text, room, readers, false);
        post.audience = audience.unwrap_or(post.audience);
        match plan_post(post, way, attempts, stamp) {
            Next::Try(next) if room.is_none() => Next::AwaitOwner(next.outgoing),
            other => other,
        }
    }

    fn plan_answer(
        &self,
        task: &Task,
        referral: Option<&Referral>,
        stamp: Stamp,
        content: String,
    ) -> Next {
        let Some(origin) = &task.origin else {
            return Next::End(Ending::SetAside(Reason::UnknownSender));
        };
        if task.lease().owes_close {
            // Whether the lease can still carry an answer is not known until its close has gone.
            return Next::Later;
        }
        let silence = |skip: Skip| Outcome::Silence(skip.marker());
        let (plain, earlier) = (escapes::strip(&content), task.earlier_parts());
        let new = earlier.map_or(&*plain, |parts| parts.rest_of(&plain, stamp));
        let (outcome, ending, note) = match answer::plan(new, origin) {
            Plan::Silence(_) | Plan::CheckDedup(_) if earlier.is_some() => {
                return Next::End(Ending::Closed(End::Silenced));
            }
            Plan::TellOwner(body) if earlier.is_some() => {
                let route = match body.is_empty() {
                    true => Route::Nowhere,
                    false => Route::Owner(Text {
                        body,
                        ..Text::default()
                    }),
                };
                return self.plan_message(task.id.as_str(), route, &task.attempts, stamp);
            }
            Plan::Silence(Skip::Replied) => {
                (silence(Skip::Replied), Ending::Closed(End::Replied), None)
            }
            Plan::Silence(skip) => (silence(skip), Ending::Closed(End::Silenced), None),
            Plan::TellOwner(summary) => {
                let note = (!summary.is_empty())
                    .then(|| NoteKind::Mention.note(task.first_id(), &summary));
                (silence(Skip::NoSend), Ending::Closed(End::Silenced), note)
            }
            Plan::Withhold(why) => {
                let why = match origin.trust.tier {
                    Tier::Owner => format!("from its room: {why}"),
                    tier => format!("from a {} sender: {why}", tier.as_str()),
                };
                let id = &task.id;
                // With no room, as for a voice ask, a "No" could post it nowhere.
                if task.room().is_some() {
                    if !reviews::can_open(&task.party(), self.journal) {
                        return Next::PastReviews(why);
                    }
                    return match self.journal.can_keep_withheld_text() {
                        true => Next::Review(why, new.to_owned()),
                        false => Next::Later,
                    };
                }
                let words = format!(
                    "I did not post my answer to {id}, {why}. To read it, run `remote-gateway-bridge outbox` on my machine."
                );
                (
                    task.ask
                        .as_ref()
                        .map_or(silence(Skip::NoSend), |_| Outcome::Failed),
                    Ending::SetAside(Reason::Withheld(why)),
                    Some(NoteKind::Withheld.note(task.first_id(), &words)),
                )
            }
            Plan::CheckDedup(named) => match self.judge_referral(task, &named, referral) {
                Ok(Verdict::Wait) => return Next::AwaitReferred,
                Ok(Verdict::Reask(flaw)) => return Next::Reask(flaw),
                Ok(Verdict::Honour(id)) if task.ask.is_some() => (
                    Outcome::Consolidated(id),
                    Ending::Closed(End::Silenced),
                    None,
                ),
                Ok(Verdict::Honour(_)) => (
                    silence(Skip::Deduped(named)),
                    Ending::Closed(End::Silenced),
                    None,
                ),
                Ok(Verdict::Notice) if !origin.awaits_answer() => {
                    let note = (origin.trust.owner_mentioned).then(|| {
                        NoteKind::Mention.note(task.first_id(), answer::MENTION_NOT_COVERED)
                    });
                    (silence(Skip::NoSend), Ending::Closed(End::Silenced), note)
                }
                Ok(Verdict::Notice) => {
                    let notice = Outcome::Answer {
                        body: answer::NOT_COVERED.to_owned(),
                        new_thread: false,
                    };
                    (notice, Ending::Closed(End::Failed), None)
                }
                Err(named) => return Next::LookUp(named),
            },
            Plan::Post(text) => {
                let text = match earlier {
                    Some(parts) => parts.place(text),
                    None => Some(text),
                };
                return match text {
                    Some(text) => plan_text(task, origin, text, self.owner.seen(), stamp, content),
                    None => Next::End(Ending::SetAside(Reason::Second)),
                };
            }
        };
        result(task, outcome, ending, note, task.room(), stamp, content)
    }
}
