//! A lost login. Unlike other failures, it stands through later turns until one of them runs.

use super::failure::FailedTurn;
use super::kind::Cause;
use super::layout::Screen;
use super::row::{MESSAGE_INDENT, Row, Shape};

/// What the screen last says about some kind of refusal.
enum LastWord {
    Nothing,
    RefusedAt(usize),
    /// A turn ran, or someone signed in.
    Cleared,
}

impl Screen {
    /// A demand to sign in, in the conversation, that nothing has cleared.
    pub fn login_refusal(&self) -> Option<FailedTurn<'_>> {
        self.standing(|at| self.cause_at(at) == Some(Cause::Login))
            .map(|at| self.failed_at(at, Cause::Login))
    }

    /// The same demand below the composer, which shows before any turn has failed.
    pub fn login_note(&self) -> Option<FailedTurn<'_>> {
        let mut below = self.composer.as_ref()?.end..self.rows.len();
        let at =
            below.rfind(|&at| self.phrases.cause(&self.rows[at].text) == Some(Cause::Login))?;
        Some(self.failed_at(at, Cause::Login))
    }

    /// A weaker sign of the same.
    pub fn login_marker(&self) -> Option<&Row> {
        self.standing(|at| self.is_login_marker(at))
            .map(|at| &self.rows[at])
    }

    /// Whether a turn ran, or someone signed in, after every refusal on the screen.
    pub fn shows_recovery(&self) -> bool {
        let is_refusal = |at, agent_spoke: bool| match self.cause_at(at) {
            // A limit can also strike in the middle of a turn, after the agent has spoken.
            Some(Cause::Limit | Cause::Refused) => true,
            Some(Cause::Login) => !agent_spoke,
            _ => !agent_spoke && self.is_login_marker(at),
        };
        matches!(self.last_word(is_refusal), LastWord::Cleared)
    }

    fn standing(&self, is_refusal: impl Fn(usize) -> bool) -> Option<usize> {
        // Once the agent has spoken, a refusal's words are some command's output.
        match self.last_word(|at, agent_spoke| !agent_spoke && is_refusal(at)) {
            LastWord::RefusedAt(at) => Some(at),
            LastWord::Nothing | LastWord::Cleared => None,
        }
    }

    /// `is_refusal` is given a row, and whether that may be the agent's or a tool's output.
    fn last_word(&self, is_refusal: impl Fn(usize, bool) -> bool) -> LastWord {
        let mut last = LastWord::Nothing;
        let (mut agent_spoke, mut turn_refused) = (false, false);
        for (at, row) in self.rows.iter().enumerate() {
            if row.starts_turn() {
                (agent_spoke, turn_refused) = (false, false);
            }
            // A folded tool call has no agent row, and a long answer's has scrolled away.
            let is_prose =
                row.shape == Shape::Text && row.indent == MESSAGE_INDENT && row.follows_gap;
            agent_spoke |= row.shape == Shape::Agent || is_prose;
            let clears = match row.shape {
                Shape::Prompt | Shape::Draft | Shape::Spinner => false,
                Shape::Agent => true,
                // Retries take minutes, so a refused turn may be a long one.
                Shape::Done { short } => !short && !turn_refused,
                _ => self.phrases.signed_in.is_match(&row.text),
            };
            if clears {
                last = LastWord::Cleared;
            } else if is_refusal(at, agent_spoke && row.shape != Shape::Notice) {
                (last, turn_refused) = (LastWord::RefusedAt(at), true);
            }
        }
        last
    }

    fn is_login_marker(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let in_draft = self
            .composer
            .as_ref()
            .is_some_and(|composer| composer.contains(&at));
        let in_message = row.shape == Shape::Text && row.indent >= MESSAGE_INDENT;
        !(row.is_typed() || in_draft || in_message) && self.phrases.login_marker.is_match(&row.text)
    }
}
