//! The next request that a text needs: each of its attachments, and then the text itself.

use crate::disk::Stamp;
use crate::sends::{Audience, Lane, Outgoing};
use crate::tasks::{Attempts, End, Ending, Form, Occasion, Phase, Reason, Task, Upload};
use crate::text::answer;
use crate::text::markers::{Text, is_dm_only};
use crate::text::proactive::{self, Note, TEXT_LIMIT};
use crate::text::prose::Flaw;
use crate::text::readers::{OwnerSeen, Readers};
use crate::text::redact::{has_secret, mask};
use crate::text::trust::Origin;
use crate::wire::ids::LocalId;
use crate::wire::request::{Outcome, Request};

/// The most uploads for one file. Each is recorded before it goes, so their number needs a bound.
const MOST_UPLOADS: usize = 100;

/// What is next for a file.
pub(super) enum Next {
    Try(Box<Try>),
    End(Ending),
    /// The answer is withheld for this reason, and the owner is to review this text.
    Review(String, String),
    /// The answer is withheld for this reason, and its sender may have no more reviews.
    PastReviews(String),
    /// The file is for the owner's DM, which is not known yet.
    AwaitOwner(Outgoing),
    /// The result refers to this task's answer, and only the ledger knows whether there was one.
    LookUp(LocalId),
    /// The result refers to a task whose answer is still to come, or is being sent.
    AwaitReferred,
    /// The result refers to a task whose answer does not cover it, so the agent is asked again.
    Reask(Flaw),
    /// The plan depends on something that will be settled in a moment.
    Later,
    /// The message names no room, and the host gives such messages to another lane or channel.
    AnothersForNow,
    AnotherBridges,
}

impl Next {
    fn before(self, audience: Audience) -> Self {
        match self {
            Self::Try(mut next) => {
                next.outgoing.audience = audience;
                Self::Try(next)
            }
            other => other,
        }
    }
}

/// A request that is ready to go.
#[derive(Debug)]
pub(super) struct Try {
    pub outgoing: Outgoing,
    pub request: Request,
    pub purpose: Purpose,
}

/// A text as it may go to its room.
pub(super) struct Post<'a> {
    text: Text,
    room: Option<&'a str>,
    /// Someone other than the owner may read it.
    is_shared: bool,
    pub audience: Audience,
}

impl<'a> Post<'a> {
    pub fn new(
        mut text: Text,
        room: Option<&'a str>,
        readers: Readers,
        starts_inside_key: bool,
    ) -> Self {
        let has_secret = starts_inside_key || has_secret(&text.body);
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
    Result(ResultTry),
}

/// A try at ending a lease.
#[derive(Debug)]
pub(super) struct ResultTry {
    /// What becomes of the task once the gateway has it.
    pub ending: Ending,
    pub note: Option<Note>,
    /// How often the task had been served when it was planned.
    pub serves: u32,
    /// This is the first try at a resend, so any result that the gateway already has is a different one.
    pub is_resend: bool,
    /// The file's whole text.
    pub text: String,
}

impl ResultTry {
    /// Whether it carries text for the room.
    pub fn is_answer(&self) -> bool {
        self.ending == Ending::Closed(End::Answered)
    }
}

/// How a text with attachments travels.
pub(super) enum Way<'a> {
    Result(&'a Task, String),
    Message {
        stem: &'a str,
        thread_root: Option<String>,
    },
}

/// Sends an answer that the guard has passed.
pub(super) fn plan_text(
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
        Some(_) if task.lease().spent => Way::Message {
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
            let send = outgoing(Lane::Upload, Some(room), stamp);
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
pub(super) fn plan_post(post: Post, way: Way, attempts: &Attempts, stamp: Stamp) -> Next {
    let Post {
        mut text,
        room,
        is_shared,
        audience,
    } = post;
    let send = |lane| outgoing(lane, room, stamp);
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
                *task.phase() == Phase::Sending(Occasion::Recovered),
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

pub(super) fn result(
    task: &Task,
    outcome: Outcome,
    ending: Ending,
    note: Option<Note>,
    room: Option<&str>,
    stamp: Stamp,
    text: String,
) -> Next {
    // Only what people will read needs to keep its order.
    let room = room.filter(|_| matches!(outcome, Outcome::Answer { .. }));
    let send = outgoing(Lane::for_result(stamp.size), room, stamp);
    let is_resend = *task.phase() == Phase::Sending(Occasion::Resend);
    let dm_only = is_dm_only(&text);
    let purpose = Purpose::Result(ResultTry {
        ending,
        note,
        serves: task.lease().serves,
        is_resend,
        text,
    });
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

fn outgoing(lane: Lane, room: Option<&str>, stamp: Stamp) -> Outgoing {
    Outgoing::for_file(lane, stamp.size, stamp.modified).in_room(room)
}

fn attempt(outgoing: Outgoing, request: Request, purpose: Purpose) -> Next {
    Next::Try(Box::new(Try {
        outgoing,
        request,
        purpose,
    }))
}
