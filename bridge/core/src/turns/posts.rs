//! What the worker says apart from an answer: progress, cards and notices. Each is posted once, and edited after that.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Turns;
use crate::party::Party;
use crate::retry::Ladder;
use crate::sends::{Audience, Fate, Lane, Outgoing};
use crate::tasks::Task;
use crate::tasks::{Post as Shown, Save};
use crate::wire::failure::Failure;
use crate::wire::ids::{LocalId, PostId};
use crate::wire::reply::EditReply;
use crate::wire::request::{Request, RoomMessage};
use crate::wire::subject::Subject;

/// Past this many, the oldest that has nothing more to come is given up, so that an outage piles up nothing.
const MOST_POSTS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Posts {
    all: BTreeMap<PostId, Post>,
    last_id: PostId,
}

#[derive(Debug)]
struct Post {
    /// The task whose record lists it while it is open, so that the next process can close it.
    task: Option<LocalId>,
    party: Party,
    target: Target,
    content: Content,
    /// Its room and event, once it is posted.
    shown: Option<Shown>,
    /// The same for its [`Content::introduction`].
    introduced: Option<Shown>,
    /// The request that is out, or was last, is for that.
    is_introducing: bool,
    /// The content has changed since its last request was made.
    is_stale: bool,
    /// The room of the request that is out, if one is.
    out: Option<String>,
    life: Life,
    dedupe_key: String,
}

#[derive(Clone, Debug)]
enum Target {
    /// A room, and a thread in it.
    Room(String, Option<String>),
    /// The owner's DM, just after its members were seen.
    Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    /// It will be edited.
    Open,
    /// It is a notice, and is forgotten once it is posted.
    Once,
    /// This is its last edit. If it was never posted, there is nothing to say.
    Finished,
}

/// What a post is to show.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Content {
    pub body: String,
    /// What it shows instead if its room is the owner's DM.
    pub for_owner: Option<String>,
    pub buttons: Option<Value>,
    /// A message of its own that must be posted first. A client that shows buttons hides the body beside them.
    pub introduction: Option<String>,
}

impl Content {
    pub fn plain(body: String) -> Self {
        Self {
            body,
            ..Self::default()
        }
    }
}

impl Posts {
    /// Where a post is, once the gateway has said.
    pub fn shown(&self, id: PostId) -> Option<&Shown> {
        self.all.get(&id)?.shown.as_ref()
    }

    /// Each message that a post has come to: its introduction, and itself.
    pub fn messages(&self, id: PostId) -> impl Iterator<Item = &Shown> {
        let post = self.all.get(&id).into_iter();
        post.flat_map(|post| post.introduced.iter().chain(&post.shown))
    }

    /// Whether a card is being posted, so that a reply could be to an event that is not known yet.
    pub fn has_card_out(&self) -> bool {
        let is_out = |post: &Post| post.out.is_some() && post.shown.is_none();
        (self.all.values()).any(|post| matches!(post.target, Target::Owner) && is_out(post))
    }

    pub fn contains(&self, id: PostId) -> bool {
        self.all.contains_key(&id)
    }
}

impl Turns<'_> {
    /// Posts fixed words where a task came from.
    pub(super) fn say_in_room(&mut self, task: &LocalId, words: &str) {
        if let Some(target) = self.room_of(task) {
            self.add_post(task, target, Content::plain(words.to_owned()), Life::Once);
        }
    }

    pub(super) fn open_in_room(&mut self, task: &LocalId, content: Content) -> Option<PostId> {
        let target = self.room_of(task)?;
        Some(self.add_post(task, target, content, Life::Open))
    }

    pub(super) fn open_in_dm(&mut self, task: &LocalId, content: Content) -> PostId {
        self.add_post(task, Target::Owner, content, Life::Open)
    }

    pub(super) fn update_post(&mut self, id: PostId, content: Content) {
        if let Some(post) = (self.state.posts.all.get_mut(&id)).filter(|it| it.content != content) {
            (post.content, post.is_stale) = (content, true);
            self.queue_post(id);
        }
    }

    pub(super) fn finish_post(&mut self, id: PostId, last_words: String) {
        let Some(post) = self.state.posts.all.get_mut(&id) else {
            return;
        };
        (post.content, post.is_stale, post.life) =
            (Content::plain(last_words), true, Life::Finished);
        let (task, is_unposted) = (post.task.take(), post.shown.is_none() && post.out.is_none());
        let messages = Vec::from_iter(self.state.posts.messages(id).cloned());
        if let Some(turn) = task.and_then(|task| self.turn_mut(&task, Save::Soon)) {
            turn.posts.retain(|other| !messages.contains(other));
        }
        match is_unposted {
            true => self.drop_post(id),
            false => self.queue_post(id),
        }
    }

    /// Has each message that a task's turn left open in the last process say that the turn is over.
    pub(super) fn close_posts_from_before(&mut self, task: &LocalId) {
        let turn = self.turn_mut(task, Save::Soon);
        for shown in turn
            .map(|turn| std::mem::take(&mut turn.posts))
            .unwrap_or_default()
        {
            self.state.closed_cards.remember(&shown);
            let words = "The job that this was for has ended, since the bridge was restarted.";
            let target = Target::Room(shown.room.clone(), None);
            let id = self.add_post(
                task,
                target,
                Content::plain(words.to_owned()),
                Life::Finished,
            );
            if let Some(post) = self.state.posts.all.get_mut(&id) {
                post.shown = Some(shown);
            }
            self.sends.remove(&Subject::Post(id));
            self.queue_post(id);
        }
    }

    /// Makes the request of a post that the scheduler has given a place.
    pub fn start_post(&mut self, id: PostId) {
        let (subject, now) = (Subject::Post(id), self.now.steady);
        let Some(post) = self.state.posts.all.get_mut(&id) else {
            return self.sends.remove(&subject);
        };
        let (room, thread_root, mentions) = match (&post.shown, post.target.clone()) {
            (Some(shown), _) => (shown.room.clone(), None, Vec::new()),
            (None, Target::Room(room, thread)) => (room, thread, Vec::new()),
            (None, Target::Owner) => match self.owner.private_dm(&subject, self.sends, now) {
                Some(dm) => (dm.room, None, vec![dm.owner]),
                None => return,
            },
        };
        let is_dm = self.owner.seen().private_room == Some(&room);
        let for_owner = post.content.for_owner.clone().filter(|_| is_dm);
        if for_owner.is_some() && !self.owner.is_fresh(now) {
            return self.sends.wait_in_place(&subject, Audience::Judged, now);
        }
        (post.is_stale, post.out) = (false, Some(room.clone()));
        let introduction = post.content.introduction.as_ref();
        post.is_introducing = introduction.is_some() && post.introduced.is_none();
        if let Some(body) = introduction.filter(|_| post.is_introducing) {
            let message = RoomMessage {
                room,
                body: body.clone(),
                dedupe_key: format!("{}:introduction", post.dedupe_key),
                thread_root,
                mentions: Some(Vec::new()),
                ..RoomMessage::default()
            };
            return self.sends.start(subject, Request::Message(message));
        }
        let message = RoomMessage {
            room,
            body: for_owner.unwrap_or_else(|| post.content.body.clone()),
            extra_content: post.content.buttons.clone(),
            ..RoomMessage::default()
        };
        let request = match &post.shown {
            Some(shown) => Request::Edit(shown.event_id.clone(), message),
            None => Request::Message(RoomMessage {
                dedupe_key: post.dedupe_key.clone(),
                thread_root,
                mentions: Some(mentions),
                ..message
            }),
        };
        self.sends.start(subject, request);
    }

    pub fn handle_posted(&mut self, id: PostId, fate: Fate<String>) {
        let Some(post) = self.state.posts.all.get_mut(&id) else {
            return self.sends.remove(&Subject::Post(id));
        };
        let (room, is_card) = (
            post.out.take().unwrap_or_default(),
            matches!(post.target, Target::Owner),
        );
        match fate {
            Fate::Done(event_id) => {
                let shown = Shown { room, event_id };
                if post.is_introducing {
                    post.introduced = Some(shown.clone());
                    post.is_stale = post.life != Life::Finished;
                } else {
                    post.shown = Some(shown.clone());
                }
                match post.task.clone() {
                    Some(task) => {
                        if let Some(turn) = self.turn_mut(&task, Save::Now) {
                            turn.posts.push(shown);
                        }
                    }
                    None if is_card => self.state.closed_cards.remember(&shown),
                    None => {}
                }
                self.go_on_with_post(id);
            }
            _ if post.life == Life::Finished => self.drop_post(id),
            Fate::Refused(_) => self.drop_post(id),
            // A card that is shown twice does less harm than one that is never shown.
            Fate::Unknown(_) if !is_card => self.drop_post(id),
            Fate::NotTaken { failure, .. } | Fate::Unknown(failure) => {
                self.retry_post(id, &failure)
            }
        }
    }

    pub fn handle_edited(&mut self, id: PostId, outcome: Result<EditReply, Failure>) {
        if let Some(post) = self.state.posts.all.get_mut(&id) {
            post.out = None;
        }
        match outcome {
            Ok(EditReply::Accepted | EditReply::Refused(_)) => self.go_on_with_post(id),
            Err(failure) => self.retry_post(id, &failure),
        }
    }

    fn retry_post(&mut self, id: PostId, failure: &Failure) {
        if !self.state.posts.contains(id) {
            return self.sends.remove(&Subject::Post(id));
        }
        let what = "post the agent's progress or request";
        (self.sends).retry(
            &Subject::Post(id),
            Ladder::RESULT,
            what,
            failure,
            self.monitor,
            self.now,
        );
    }

    fn go_on_with_post(&mut self, id: PostId) {
        self.sends.remove(&Subject::Post(id));
        match self.state.posts.all.get(&id) {
            Some(post) if post.is_stale => self.queue_post(id),
            Some(post) if post.life == Life::Open => {}
            _ => self.drop_post(id),
        }
    }

    fn add_post(&mut self, task: &LocalId, target: Target, content: Content, life: Life) -> PostId {
        let party = self.task(task).map_or_else(Party::unknown, Task::party);
        let posts = &mut self.state.posts;
        posts.last_id.0 += 1;
        let id = posts.last_id;
        let is_spare = |post: &Post| post.life != Life::Open && post.out.is_none();
        let oldest =
            (posts.all.iter()).find(|(_, post)| posts.all.len() >= MOST_POSTS && is_spare(post));
        let oldest = oldest.map(|(id, _)| *id);
        let post = Post {
            task: (life == Life::Open).then(|| task.clone()),
            party,
            target,
            content,
            shown: None,
            introduced: None,
            is_introducing: false,
            is_stale: true,
            out: None,
            life,
            dedupe_key: format!("agent:{}:{}", self.now.nanoseconds(), id.0),
        };
        posts.all.insert(id, post);
        oldest.into_iter().for_each(|id| self.drop_post(id));
        self.queue_post(id);
        id
    }

    fn queue_post(&mut self, id: PostId) {
        let subject = Subject::Post(id);
        let Some(post) = self
            .state
            .posts
            .all
            .get(&id)
            .filter(|_| !self.sends.has_pending(&subject))
        else {
            return;
        };
        let outgoing = match (&post.shown, &post.target) {
            (Some(_), _) => Outgoing::now(Lane::Other, self.now),
            (None, Target::Room(room, _)) => {
                Outgoing::now(Lane::Message, self.now).in_room(Some(room))
            }
            (None, Target::Owner) => self.owner.to_dm(self.now).urgent(),
        };
        self.sends
            .queue(&subject, outgoing.for_party(post.party.clone()));
    }

    fn drop_post(&mut self, id: PostId) {
        self.state.posts.all.remove(&id);
        self.sends.cancel(&Subject::Post(id));
    }

    fn room_of(&self, task: &LocalId) -> Option<Target> {
        let task = self.task(task)?;
        Some(Target::Room(
            task.room()?.to_owned(),
            task.thread().map(str::to_owned),
        ))
    }
}
