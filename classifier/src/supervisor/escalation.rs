//! When to call the core's owner, and when to call that off.

use super::{Kind, State};
use crate::screen::{Menu, Screen};

/// Nothing here answers a routine dialog, so one that stays this long needs a person after all.
const ROUTINE_PATIENCE_S: f64 = 60.0;
/// Nothing restarts a core that cannot be read, so its owner must hear of it. A start-up takes far less.
const UNOBSERVED_PATIENCE_S: f64 = 300.0;

/// What one tick means for the owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Escalation {
    /// Nothing new is known.
    Hold,
    Raise(Block),
    /// The core no longer waits. A sign-in or a limit is over only if it has also `recovered`.
    Clear {
        recovered: bool,
    },
}

/// What the core waits at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The same for as long as the dialog is.
    pub identity: String,
    /// For a person to read.
    pub text: String,
    pub menu: Menu,
    pub is_usage_limit: bool,
}

/// Counts the ticks and seconds behind an [`Escalation`].
#[derive(Clone, Debug)]
pub struct Escalator {
    stable: u32,
    free_ticks: u32,
    routine_since: Option<f64>,
    unobserved_since: Option<f64>,
}

impl Escalator {
    pub fn new(stable: u32) -> Self {
        Self {
            stable,
            free_ticks: 0,
            routine_since: None,
            unobserved_since: None,
        }
    }

    /// A tick in a blocked or signed-out `state`.
    pub fn handle_block(
        &mut self,
        state: State,
        block: Block,
        settled: bool,
        now: f64,
    ) -> Escalation {
        (self.free_ticks, self.unobserved_since) = (0, None);
        self.routine_since =
            (state == State::BlockedKnown).then(|| self.routine_since.unwrap_or(now));
        let is_due = self
            .routine_since
            .is_none_or(|since| now - since >= ROUTINE_PATIENCE_S);
        if settled && is_due {
            Escalation::Raise(block)
        } else {
            Escalation::Hold
        }
    }

    /// A tick in the state `unobserved`.
    pub fn handle_unobserved(&mut self, screen: &Screen, now: f64) -> Escalation {
        let since = self.unobserved_since.map_or(now, |since| since.min(now));
        let mut escalation = self.handle_no_block(screen, false);
        self.unobserved_since = Some(since);
        if now - since >= UNOBSERVED_PATIENCE_S {
            self.free_ticks = 0;
            // A screen that is not understood may show anything, so none of it is quoted.
            escalation = Escalation::Raise(Block::saying("", false));
        }
        escalation
    }

    /// A tick in any other state. `was_answered` is the agent's own word on its last turn.
    pub fn handle_no_block(&mut self, screen: &Screen, was_answered: bool) -> Escalation {
        (self.routine_since, self.unobserved_since) = (None, None);
        // A screen that is blank, or could not be read, does not show that anyone answered.
        if screen.is_blank() {
            return Escalation::Hold;
        }

        self.free_ticks = self.free_ticks.saturating_add(1);
        if self.free_ticks < self.stable {
            return Escalation::Hold;
        }
        Escalation::Clear {
            recovered: was_answered || screen.shows_recovery(),
        }
    }
}

impl Block {
    pub(super) fn at_dialog(screen: &Screen, kind: Kind) -> Self {
        Self {
            identity: screen.dialog_identity().as_str().to_owned(),
            text: screen.dialog_text(),
            menu: screen.menu(),
            is_usage_limit: kind.is_usage_limit(),
        }
    }

    pub(super) fn saying(text: &str, is_usage_limit: bool) -> Self {
        Self {
            identity: text.to_owned(),
            text: text.to_owned(),
            menu: Menu::default(),
            is_usage_limit,
        }
    }
}
