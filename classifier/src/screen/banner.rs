//! The banner that shows while a usage limit is waited out, and can stay up after it.

use super::kind::{Cause, Kind};
use super::layout::{Screen, TAIL_ROWS};
use super::row::{MESSAGE_INDENT, Row, Shape};

/// Follows a banner from tick to tick, to learn whether a turn has run since it appeared.
#[derive(Clone, Debug, Default)]
pub enum BannerAge {
    #[default]
    NoBanner,
    Current {
        text: String,
        last_turn: Option<EndedTurn>,
    },
    Outdated {
        text: String,
    },
}

/// Enough of a finished turn to tell it from the next, though the screen scrolls or is resized.
#[derive(Clone, Debug)]
pub struct EndedTurn {
    done: String,
    /// Empty once it has scrolled away.
    prompt: String,
}

impl BannerAge {
    /// Takes a tick's screen. If its banner is outdated, the screen's rules no longer see it.
    pub fn apply(&mut self, screen: &mut Screen) {
        let Some(at) = screen.banner() else {
            *self = Self::NoBanner;
            return;
        };
        let text = screen.rows[at].text.clone();
        match self {
            Self::Outdated { text: known } if *known == text => {}
            Self::Current {
                text: known,
                last_turn,
            } if *known == text => {
                if !screen.has_served_a_turn_since(last_turn.as_ref()) {
                    return;
                }
                *self = Self::Outdated { text };
            }
            _ => {
                let last_turn = screen.last_turn();
                *self = Self::Current { text, last_turn };
                return;
            }
        }
        let has_title = screen.rows[..at]
            .last()
            .is_some_and(|row| screen.phrases.names(&row.text, Kind::UsageLimit));
        screen.outdated = at - usize::from(has_title)..at + 1;
    }
}

impl Screen {
    /// The banner in the tail, unless the agent has spoken since.
    pub(super) fn banner(&self) -> Option<usize> {
        self.tail()
            .rev()
            .take_while(|&at| self.rows[at].shape != Shape::Agent)
            .find(|&at| self.phrases.banner.is_match(&self.rows[at].text) && !self.is_quoted(at))
            .filter(|at| !self.outdated.contains(at))
    }

    /// Whether a person typed the row, or the agent may have written it in a finished turn.
    fn is_quoted(&self, at: usize) -> bool {
        // A long answer pushes its own agent row off the top of the screen.
        let is_in_cut_off_message = || {
            self.rows.len() > TAIL_ROWS
                && self.rows[..=at]
                    .iter()
                    .all(|row| row.indent >= MESSAGE_INDENT)
        };
        let row = &self.rows[at];
        row.is_typed()
            || (at < self.below_last_done() && (row.is_from_agent || is_in_cut_off_message()))
    }

    fn last_turn(&self) -> Option<EndedTurn> {
        let done = self.last_done?;
        let label = self.phrases.done_label.find(&self.rows[done].text)?;
        let start = self.rows[self.turn_ending_at(done)].first();
        let prompt = start.filter(|row| row.starts_turn()).map_or("", Row::body);
        Some(EndedTurn {
            done: label.as_str().trim_end().to_owned(),
            prompt: prompt.to_owned(),
        })
    }

    fn has_served_a_turn_since(&self, earlier: Option<&EndedTurn>) -> bool {
        let (Some(done), Some(last)) = (self.last_done, self.last_turn()) else {
            return false;
        };
        // The turn that ran into the limit may have been a long one.
        let hit_limit = self
            .turn_ending_at(done)
            .any(|at| self.cause_at(at) == Some(Cause::Limit));
        let was_served = self.rows[done].shape == Shape::Done { short: false } && !hit_limit;
        was_served && earlier.is_none_or(|earlier| !earlier.is_same_as(&last))
    }
}

impl EndedTurn {
    /// A narrower window shows less of the prompt on its first row.
    fn is_same_as(&self, other: &Self) -> bool {
        self.done == other.done
            && (self.prompt.starts_with(&other.prompt) || other.prompt.starts_with(&self.prompt))
    }
}
