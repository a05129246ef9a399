//! Shows that a long turn is alive, in one message that is edited in place.

use std::time::Duration;

use super::driver::Work;
use super::posts::Content;
use super::{Turns, in_words};
use crate::text::display;
use crate::text::redact::redact;
use crate::time::Instant;
use crate::wire::ids::{LocalId, PostId};

/// The chat itself shows that the agent is working, which is enough for this long.
const SHOWN_AFTER: Duration = Duration::from_secs(60);
const EDITED_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Progress {
    next_look: Instant,
    work: Work,
    /// The agent's own title for that work, as a code span. Only the owner's DM may show it.
    title: Option<String>,
    /// What is said of the turn, once it is long enough to be shown.
    step: Option<&'static str>,
    post: Option<PostId>,
}

impl Progress {
    pub fn new(now: Instant) -> Self {
        Self {
            next_look: now + SHOWN_AFTER,
            work: Work::Other,
            title: None,
            step: None,
            post: None,
        }
    }

    pub fn note_work(&mut self, work: Work, title: &str) {
        (self.work, self.title) = (work, display::code_span(&redact(title).0));
    }

    pub fn step(&self) -> Option<&'static str> {
        self.step
    }

    pub fn next_deadline(&self) -> Instant {
        self.next_look
    }
}

impl Turns<'_> {
    pub(super) fn show_progress(&mut self, id: &LocalId) {
        let now = self.now.steady;
        let is_in_dm = self
            .task(id)
            .is_some_and(|task| task.room() == self.owner.dm());
        let running = self.state.running_mut(id);
        let Some(running) = running.filter(|it| it.progress.next_look <= now) else {
            return;
        };
        let progress = &mut running.progress;
        let step = match progress.work {
            _ if running.approvals.are_open() => "Waiting for my owner's approval",
            Work::Reading => "Reading files",
            Work::Editing => "Changing files",
            Work::Running => "Running a command",
            Work::Fetching => "Fetching from the web",
            Work::Other => "Still working",
        };
        (progress.step, progress.next_look) = (Some(step), now + EDITED_EVERY);
        let body = format!(
            "{step} ({} so far). Say `/stop` to end this.",
            in_words(now - running.since)
        );
        let content = Content {
            for_owner: (progress.title.as_ref().filter(|_| is_in_dm))
                .map(|title| format!("{body}\n{title}")),
            ..Content::plain(body)
        };
        match progress.post {
            Some(post) => self.update_post(post, content),
            None => {
                let post = self.open_in_room(id, content);
                if let Some(running) = self.state.running_mut(id) {
                    running.progress.post = post;
                }
            }
        }
    }

    pub(super) fn end_progress(&mut self, progress: &Progress, last_words: String) {
        if let Some(post) = progress.post {
            self.finish_post(post, last_words);
        }
    }
}
