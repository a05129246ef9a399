//! Decides, from a file's text and what has been sent of it so far, what happens to it next.

use super::Bridge;
use super::again::{Claim, Verdict};
use super::files::{File, Kind};
use crate::disk::Stamp;
use crate::sends::{Lane, Send};
use crate::tasks::{
    Attempts, End, Ending, Flaw, Form, Note, Occasion, Phase, Reason, Task, Upload,
};
use crate::text::answer::{self, Plan};
use crate::text::escapes;
use crate::text::markers::{Skip, Text, is_dm_only};
use crate::text::proactive::{self, NoteKind, Route, TEXT_LIMIT};
use crate::text::readers::{OwnerSeen, Readers};
use crate::text::redact::{holds_secret, mask};
use crate::text::tier::Tier;
use crate::text::trust::Origin;
use crate::time::Moment;
use crate::wire::ids::LocalId;
use crate::wire::request::{Outcome, Request};

/// Each is recorded before it goes, so their number needs a bound.
const MOST_UPLOADS: usize = 100;

/// What is next for a file.
pub(super) enum Next {
    Try(Box<Try>),
    End(Ending),
    /// It is withheld, for this reason, and the owner is to review this text.
    Review(String, String),
    /// It is for the owner's DM, which is not known.
    AwaitOwner(Send),
    /// It says that this task's answer covers it, and only the ledger knows.
    AskAbout(LocalId),
    /// It says so of a task whose answer is still to come, or is being sent.
    AwaitHolder,
    /// It says so wrongly.
    AskAgain(Flaw),
    /// It depends on something that will be settled in a moment.
    Later,
    /// It names no room, and the host gives such messages to another lane or channel.
    AnothersForNow,
    AnotherBridges,
}

impl Next {
    fn before(self, audience: Audience) -> Self {
        match self {
            Self::Try(next) => Self::Try(Box::new(Try { audience, ..*next })),
            other => other,
        }
    }
}

/// A request that is ready to go.
#[derive(Debug)]
pub(super) struct Try {
    pub send: Send,
    pub request: Request,
    pub purpose: Purpose,
    pub audience: Audience,
}

/// Who must be seen to be in a request's room before it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Audience {
    Anyone,
    OwnerAlone,
    /// The agent and the owner, and perhaps others.
    WithOwner,
    /// Anyone, but what goes depends on whether the owner is alone there, so that is looked up first.
    Judged,
}

/// A text as it may go to its room.
struct Post<'a> {
    text: Text,
    room: Option<&'a str>,
    /// Someone other than the owner may read it.
    is_shared: bool,
    audience: Audience,
}

impl<'a> Post<'a> {
    fn new(
        mut text: Text,
        room: Option<&'a str>,
        readers: Readers,
        starts_inside_key: bool,
    ) -> Self {
        let has_secret = starts_inside_key || holds_secret(&text.body);
        let has_files = !text.files.is_empty() || !text.mentions.is_empty();
        let is_shared = readers != Readers::OwnerAlone;
        if has_secret && is_shared {
            text.body = mask(&text.body, starts_inside_key);
        }
        let audience = match readers != Readers::Others && (has_secret || has_files) {
            true => Audience::Judged,
            false => Audience::Anyone,
        };
        Self {
            text,
            room,
            is_shared,
            audience,
        }
    }
}

/// What a request is for, and so what its reply means.
#[derive(Debug)]
pub(super) enum Purpose {
    /// The file that has this path in its marker.
    Upload(String),
    Message,
    Result {
        /// What becomes of the task once the gateway has it.
        ending: Ending,
        note: Option<Note>,
        /// How often the task had been served when it was planned.
        serves: u32,
        /// It is the first try at a resend, so a result that the gateway already has is some other.
        is_resend: bool,
        /// The file's whole text.
        text: String,
    },
}

/// How a text with attachments travels.
enum Way<'a> {
    Result(&'a Task, String),
    Message {
        stem: &'a str,
        thread_root: Option<String>,
    },
}

impl Bridge {
    pub(super) fn plan(&self, file: &File, stamp: Stamp, content: String, now: Moment) -> Next {
        match &file.kind {
            Kind::Second(_) => Next::End(Ending::SetAside(Reason::Second)),
            Kind::Message { stem, record } => {
                let attempts = record
                    .as_ref()
                    .map(|record| record.attempts.clone())
                    .unwrap_or_default();
                match proactive::route(stem, &content, self.agent_id.as_deref()) {
                    Route::Owner(_) | Route::Nowhere
                        if self.is_anothers(file, stamp.modified, now) =>
                    {
                        Next::AnothersForNow
                    }
                    route => self.plan_message(stem, route, &attempts, stamp),
                }
            }
            Kind::Answer(id, claim) => match self.tasks.get(id.as_str()) {
                Some(
                    task @ Task {
                        phase: Phase::Sending(_),
                        ..
                    },
                ) => self.plan_answer(task, claim.as_deref(), stamp, content),
                _ => Next::AnotherBridges,
            },
        }
    }

    fn plan_message(&self, stem: &str, route: Route, attempts: &Attempts, stamp: Stamp) -> Next {
        // Until the ledger knows that a note was left, a restart would leave it again.
        let task = proactive::task_of_note(stem).and_then(|id| self.tasks.latest(id));
        if task.is_some_and(|task| task.chores.note.is_some() || !self.tasks.is_saved(&task.id)) {
            return Next::Later;
        }
        let (room, text) = match route {
            Route::AnotherBridges => return Next::AnotherBridges,
            Route::Nowhere => return Next::End(Ending::Closed(End::Silenced)),
            Route::Room(room, text) => (Some(room), text),
            Route::Owner(text) => (None, text),
        };
        let audience = match room {
            None => Some(Audience::OwnerAlone),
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
            Next::Try(next) if room.is_none() => Next::AwaitOwner(next.send),
            other => other,
        }
    }

    fn plan_answer(
        &self,
        task: &Task,
        claim: Option<&Claim>,
        stamp: Stamp,
        content: String,
    ) -> Next {
        let Some(origin) = &task.origin else {
            return Next::End(Ending::SetAside(Reason::UnknownSender));
        };
        if task.lease.owes_close {
            // Whether the lease can still carry an answer is not known until that has gone.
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
                if task.room().is_some() && self.has_room_for_review() {
                    return match self.reviews.has_room_for_text() {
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
            Plan::CheckDedup(holder) => match self.judge_claim(task, &holder, claim) {
                Ok(Verdict::Wait) => return Next::AwaitHolder,
                Ok(Verdict::AskAgain(flaw)) => return Next::AskAgain(flaw),
                Ok(Verdict::Honour(id)) if task.ask.is_some() => (
                    Outcome::Consolidated(id),
                    Ending::Closed(End::Silenced),
                    None,
                ),
                Ok(Verdict::Honour(_)) => (
                    silence(Skip::Deduped(holder)),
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
                Err(next) => return next,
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

/// Sends an answer that the guard has passed.
fn plan_text(
    task: &Task,
    origin: &Origin,
    text: Text,
    owner: OwnerSeen,
    stamp: Stamp,
    content: String,
) -> Next {
    let redirect = text.redirect.clone();
    let room = redirect.as_deref().or(task.room());
    let way = match room {
        Some(_) if task.lease.spent => Way::Message {
            stem: task.id.as_str(),
            thread_root: origin
                .thread(text.new_thread)
                .filter(|_| redirect.is_none()),
        },
        _ => Way::Result(task, content),
    };
    let readers = match redirect {
        // The gateway may obey a marker that is left in the body.
        None if text.leaves_the_room() => Readers::Others,
        _ => Readers::of(room, Some(origin), owner),
    };
    let starts_inside_key = task.earlier_parts().is_some_and(|it| it.ends_inside_key);
    let post = match origin.trust.filter_waived {
        true => Post {
            text,
            room,
            is_shared: true,
            audience: Audience::Anyone,
        },
        false => Post::new(text, room, readers, starts_inside_key),
    };
    plan_in_form(post, way, &task.attempts, stamp)
}

/// An answer that is too large for its way goes first as a file. Its start is posted only once the room has that.
fn plan_in_form(post: Post, way: Way, attempts: &Attempts, stamp: Stamp) -> Next {
    let (text, room) = (&post.text, post.room);
    let is_too_long = matches!(way, Way::Message { .. }) && text.body.len() > TEXT_LIMIT;
    if attempts.form == Form::Whole && !is_too_long {
        return plan_post(post, way, attempts, stamp);
    }
    let why = match (attempts.uploads.get(Attempts::OWN_TEXT), room) {
        (Some(Upload::Sent), _) => {
            let text = answer::shortened(text, attempts.form != Form::FileAlone);
            return plan_post(Post { text, ..post }, way, attempts, stamp);
        }
        (Some(Upload::Started), _) => "the upload was interrupted",
        (Some(Upload::Failed(why) | Upload::Unfit(why)), _) => why,
        (None, None) => "the task names no room",
        (None, Some(room)) => {
            let request = Request::UploadText {
                room: room.to_owned(),
                name: answer::FILE_NAME.to_owned(),
                text: text.body.clone(),
            };
            let send = Send {
                lane: Lane::Upload,
                bytes: stamp.size,
                room: Some(room.to_owned()),
                written: stamp.modified,
            };
            return attempt(
                send,
                request,
                Purpose::Upload(Attempts::OWN_TEXT.to_owned()),
            )
            .before(post.audience);
        }
    };
    Next::End(Ending::SetAside(Reason::NotAttached(why.to_owned())))
}

/// Each attachment goes in turn, and then the text, with a line for each that did not.
fn plan_post(post: Post, way: Way, attempts: &Attempts, stamp: Stamp) -> Next {
    let Post {
        mut text,
        room,
        is_shared,
        audience,
    } = post;
    let send = |lane| Send {
        lane,
        bytes: stamp.size,
        room: room.map(str::to_owned),
        written: stamp.modified,
    };
    if attempts.message_started {
        return Next::End(Ending::SetAside(Reason::PerhapsPosted(
            "the bridge ended while posting it".to_owned(),
        )));
    }
    if matches!(way, Way::Message { .. }) && text.body.len() > TEXT_LIMIT {
        return Next::End(Ending::SetAside(Reason::TooLong));
    }
    let mut not_sent = Vec::new();
    let files = text.files.iter().map(|path| (path, None));
    let mentions = text.mentions.iter().map(|it| (&it.path, Some(&it.marker)));
    for (path, marker) in files.chain(mentions).take(MOST_UPLOADS) {
        let why = match (attempts.uploads.get(path), room) {
            (Some(Upload::Sent), _) => {
                if let Some(marker) = marker {
                    text.body = text.body.replace(marker, "").trim().to_owned();
                }
                continue;
            }
            (Some(Upload::Unfit(_)), _) | (None, None) if marker.is_some() => continue,
            (Some(Upload::Started), _) => "the upload was interrupted",
            (Some(Upload::Failed(why) | Upload::Unfit(why)), _) => why,
            (None, None) => "the task names no room",
            (None, Some(room)) => {
                let request = Request::Upload {
                    room: room.to_owned(),
                    path: path.clone(),
                    is_shared,
                };
                return attempt(send(Lane::Upload), request, Purpose::Upload(path.clone()))
                    .before(audience);
            }
        };
        not_sent.push(answer::not_sent_line(path, why));
    }
    if let Some(first) = text.files.get(MOST_UPLOADS) {
        not_sent.push(answer::not_sent_line(
            first,
            &format!("it and those after it are past the limit of {MOST_UPLOADS} files"),
        ));
    }
    let next = match way {
        Way::Message { stem, thread_root } => {
            let message = proactive::room_message(
                stem,
                room.unwrap_or_default().to_owned(),
                answer::body(&text, &not_sent),
                thread_root,
            );
            attempt(
                send(Lane::Message),
                Request::Message(message),
                Purpose::Message,
            )
        }
        Way::Result(task, content) => {
            let outcome = answer::outcome(
                &text,
                &not_sent,
                task.phase == Phase::Sending(Occasion::Recovered),
            );
            result(
                task,
                outcome,
                Ending::Closed(End::Answered),
                None,
                room,
                stamp,
                content,
            )
        }
    };
    next.before(audience)
}

fn result(
    task: &Task,
    outcome: Outcome,
    ending: Ending,
    note: Option<Note>,
    room: Option<&str>,
    stamp: Stamp,
    text: String,
) -> Next {
    // Only what people will read needs its turn.
    let room = room
        .filter(|_| matches!(outcome, Outcome::Answer { .. }))
        .map(str::to_owned);
    let send = Send {
        lane: Lane::for_result(stamp.size),
        bytes: stamp.size,
        room,
        written: stamp.modified,
    };
    let is_resend = task.phase == Phase::Sending(Occasion::Resend);
    let dm_only = is_dm_only(&text);
    let purpose = Purpose::Result {
        ending,
        note,
        serves: task.lease.serves,
        is_resend,
        text,
    };
    attempt(
        send,
        Request::Result {
            id: task.wire_id.to_string(),
            outcome,
            dm_only,
        },
        purpose,
    )
}

fn attempt(send: Send, request: Request, purpose: Purpose) -> Next {
    Next::Try(Box::new(Try {
        send,
        request,
        purpose,
        audience: Audience::Anyone,
    }))
}
