//! Turns that the runtime refused. They leave no dialog, so the core looks ready.

use super::layout::Screen;
use super::row::{Row, Shape};

/// The runtime's reason for not running a turn.
pub struct Refusal<'a> {
    pub row: &'a Row,
    /// Without its glyph, and on one line.
    pub text: String,
    pub is_usage_limit: bool,
}

/// What the screen last says about some kind of refusal.
enum LastWord {
    Nothing,
    RefusedAt(usize),
    /// A turn ran, or someone signed in.
    Cleared,
}

impl Screen {
    /// A demand to sign in that nothing has cleared.
    pub fn login_refusal(&self) -> Option<Refusal<'_>> {
        self.standing(|at| self.is_login_refusal(at))
            .map(|at| self.refusal(at))
    }

    /// A weaker sign of the same.
    pub fn login_marker(&self) -> Option<&Row> {
        self.standing(|at| self.is_login_marker(at))
            .map(|at| &self.rows[at])
    }

    /// The refusal of the last turn, while the core rests after it.
    pub fn refused_turn(&self) -> Option<Refusal<'_>> {
        let composer = self.empty_composer()?;
        self.refused_by_result(composer)
            .or_else(|| self.refused_by_error(composer))
            .map(|at| self.refusal(at))
    }

    /// Whether a turn ran, or someone signed in, after every refusal on the screen.
    pub fn shows_recovery(&self) -> bool {
        // A limit can also strike in the middle of a turn, after the agent has spoken.
        let is_refusal = |at, agent_spoke: bool| {
            self.is_turn_refusal(at)
                || (!agent_spoke && (self.is_login_refusal(at) || self.is_login_marker(at)))
        };
        matches!(self.last_word(is_refusal), LastWord::Cleared)
    }

    fn refused_by_result(&self, composer: usize) -> Option<usize> {
        let done = self
            .last_done
            .filter(|&at| self.rows[at].shape == Shape::Done { short: true })?;
        let newer_turn = self.rows.get(done..composer)?.iter().any(|row| {
            matches!(
                row.shape,
                Shape::Prompt | Shape::Agent | Shape::Result | Shape::Spinner
            )
        });
        let mut turn = self.turn_ending_at(done);
        let ran = self.rows[turn.clone()]
            .iter()
            .any(|row| row.shape == Shape::Agent);
        if newer_turn || ran {
            return None;
        }
        turn.find(|&at| self.is_turn_refusal(at))
    }

    fn refused_by_error(&self, composer: usize) -> Option<usize> {
        (0..composer)
            .rev()
            .take_while(|&at| !matches!(self.rows[at].shape, Shape::Prompt | Shape::Agent))
            .find(|&at| self.rows[at].shape == Shape::Error && self.is_turn_refusal(at))
    }

    fn standing(&self, is_refusal: impl Fn(usize) -> bool) -> Option<usize> {
        // Once the agent has spoken, a refusal's words are some command's output.
        match self.last_word(|at, agent_spoke| !agent_spoke && is_refusal(at)) {
            LastWord::RefusedAt(at) => Some(at),
            LastWord::Nothing | LastWord::Cleared => None,
        }
    }

    /// `is_refusal` is given a row, and whether the agent has spoken in that row's turn.
    fn last_word(&self, is_refusal: impl Fn(usize, bool) -> bool) -> LastWord {
        let mut last = LastWord::Nothing;
        let (mut agent_spoke, mut turn_refused) = (false, false);
        for (at, row) in self.rows.iter().enumerate() {
            if row.starts_turn() {
                (agent_spoke, turn_refused) = (false, false);
            }
            agent_spoke |= row.shape == Shape::Agent;
            let clears = match row.shape {
                Shape::Prompt | Shape::Draft | Shape::Spinner => false,
                Shape::Agent => true,
                // Retries take minutes, so a refused turn may be a long one.
                Shape::Done { short } => !short && !turn_refused,
                _ => self.phrases.signed_in.is_match(&row.text),
            };
            if clears {
                last = LastWord::Cleared;
            } else if is_refusal(at, agent_spoke) {
                (last, turn_refused) = (LastWord::RefusedAt(at), true);
            }
        }
        last
    }

    fn is_login_refusal(&self, at: usize) -> bool {
        let below_draft = self
            .composer
            .as_ref()
            .is_some_and(|composer| at >= composer.end);
        (below_draft || self.rows[at].shape == Shape::Result)
            && self.phrases.login_refusal.is_match(&self.message(at))
    }

    fn is_login_marker(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let in_draft = self
            .composer
            .as_ref()
            .is_some_and(|composer| composer.contains(&at));
        !row.is_typed() && !in_draft && self.phrases.login_marker.is_match(&row.text)
    }

    fn is_turn_refusal(&self, at: usize) -> bool {
        self.is_limit_refusal(at)
            || (self.is_reply(at) && self.phrases.other_refusal.is_match(&self.message(at)))
    }

    pub(super) fn is_limit_refusal(&self, at: usize) -> bool {
        self.is_reply(at) && self.phrases.limit_refusal.is_match(&self.message(at))
    }

    fn is_reply(&self, at: usize) -> bool {
        matches!(self.rows[at].shape, Shape::Result | Shape::Error)
    }

    /// The row's text. For a result or an error, that is all its rows without the glyph.
    fn message(&self, at: usize) -> String {
        if !self.is_reply(at) {
            return self.rows[at].text.clone();
        }
        let rest = self.rows[at + 1..]
            .iter()
            .take_while(|row| row.shape == Shape::Continuation);
        let mut parts = vec![self.rows[at].body()];
        parts.extend(rest.map(|row| row.text.as_str()));
        parts.join(" ").trim_start().to_owned()
    }

    fn refusal(&self, at: usize) -> Refusal<'_> {
        Refusal {
            row: &self.rows[at],
            text: self.message(at),
            is_usage_limit: self.is_limit_refusal(at),
        }
    }
}
