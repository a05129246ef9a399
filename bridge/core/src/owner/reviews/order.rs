//! Has the owner shown one withheld answer at a time, so that each question follows its own answer.

use std::collections::VecDeque;

use crate::wire::ids::LocalId;

/// About half a minute of retries. A review that fails for longer must not keep the others from the owner.
const MOST_FAILURES: u32 = 5;

/// Which review is being shown, and which come next.
#[derive(Debug, Default)]
pub(super) struct Order {
    current: Option<LocalId>,
    failures: u32,
    waiting: VecDeque<LocalId>,
}

impl Order {
    /// Whether this review may be shown now. If not, [`Self::next`] gives it later.
    pub fn take(&mut self, id: &LocalId) -> bool {
        if self.current.is_none() {
            (self.current, self.failures) = (Some(id.clone()), 0);
        }
        let is_current = self.current.as_ref() == Some(id);
        if !is_current && !self.waiting.contains(id) {
            self.waiting.push_back(id.clone());
        }
        is_current
    }

    /// Takes note that one of a review's messages failed. `is_final` if the gateway will never take that one.
    pub fn handle_failure(&mut self, id: &LocalId, is_final: bool) {
        if self.current.as_ref() == Some(id) {
            self.failures += 1;
            self.current
                .take_if(|_| is_final || self.failures >= MOST_FAILURES);
        }
    }

    /// The review that has waited longest, once the current one has been shown.
    pub fn next(&mut self, is_unshown: impl Fn(&LocalId) -> bool) -> Option<LocalId> {
        self.current.take_if(|id| !is_unshown(id));
        match self.current {
            Some(_) => None,
            None => self.waiting.pop_front(),
        }
    }
}
