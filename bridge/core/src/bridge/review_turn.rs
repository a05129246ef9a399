//! Has the owner shown one withheld answer at a time, so that each question follows its own answer.

use std::collections::VecDeque;

use crate::wire::ids::LocalId;

/// About half a minute of retries. A review that fails for longer must not keep the others from the owner.
const MOST_FAILURES: u32 = 5;

/// Whose turn it is to be shown, and who comes next.
#[derive(Debug, Default)]
pub(super) struct ReviewTurn {
    holder: Option<LocalId>,
    failures: u32,
    waiting: VecDeque<LocalId>,
}

impl ReviewTurn {
    /// Whether this review may be shown now. If not, [`Self::next`] gives it later.
    pub fn take(&mut self, id: &LocalId) -> bool {
        if self.holder.is_none() {
            (self.holder, self.failures) = (Some(id.clone()), 0);
        }
        let is_holder = self.holder.as_ref() == Some(id);
        if !is_holder && !self.waiting.contains(id) {
            self.waiting.push_back(id.clone());
        }
        is_holder
    }

    /// Takes note that one of a review's messages failed. `is_final` if the gateway will never take that one.
    pub fn handle_failure(&mut self, id: &LocalId, is_final: bool) {
        if self.holder.as_ref() == Some(id) {
            self.failures += 1;
            self.holder
                .take_if(|_| is_final || self.failures >= MOST_FAILURES);
        }
    }

    /// The review that has waited longest, once the holder no longer needs its turn.
    pub fn next(&mut self, needs_turn: impl Fn(&LocalId) -> bool) -> Option<LocalId> {
        self.holder.take_if(|id| !needs_turn(id));
        match self.holder {
            Some(_) => None,
            None => self.waiting.pop_front(),
        }
    }
}
