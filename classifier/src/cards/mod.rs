//! Tells the core's owner that it waits for them.
//!
//! A *card* is a file in `state/hitl/requirements/`, which a bridge shows in the owner's direct
//! messages. [`Cards`] files one when a [`Finding`] calls for a person, and resolves it afterwards.

mod card;
mod store;

use std::io;
use std::path::Path;

use crate::supervisor::Finding;
use crate::supervisor::escalation::Escalation;
use crate::tmux::SessionName;
use card::{Card, Seat};
use store::Store;

/// The cards of one tmux session.
#[derive(Debug)]
pub struct Cards {
    store: Store,
    seat: Seat,
    /// Spares a core at rest a look at every card on every tick. An earlier run may have left some.
    may_have_open: bool,
}

impl Cards {
    /// Cards for `session`, under the state directory `state_dir`. Nothing is written yet.
    ///
    /// `seat` names a worker, so that its owner can tell its cards from the core's.
    pub fn new(state_dir: &Path, session: &SessionName, seat: Option<&str>) -> Self {
        Self {
            store: Store::new(state_dir.join("hitl/requirements")),
            seat: Seat {
                session: session.as_str().to_owned(),
                label: seat.map(str::to_owned),
            },
            may_have_open: true,
        }
    }

    /// Files or resolves cards as `finding` asks. Call it on every tick: that also retries a failure.
    pub fn update(&mut self, finding: &Finding, now: f64) -> io::Result<()> {
        match &finding.escalation {
            Escalation::Raise(block) => {
                self.may_have_open = true;
                self.file(&Card::new(
                    fastrand::u64(..),
                    &self.seat,
                    finding,
                    block,
                    now,
                ))
            }
            Escalation::Clear { recovered } if self.may_have_open => self.resolve(*recovered, now),
            Escalation::Clear { .. } | Escalation::Hold => Ok(()),
        }
    }

    fn file(&self, new: &Card) -> io::Result<()> {
        let store = self.store.lock()?;
        if store
            .cards()?
            .any(|(_, card)| card.is_open() && card.asks_the_same_as(new))
        {
            return Ok(());
        }
        store.add(new)
    }

    fn resolve(&mut self, recovered: bool, now: f64) -> io::Result<()> {
        let mut any_left = false;
        if self.store.exists() {
            let store = self.store.lock()?;
            let open = store
                .cards()?
                .filter(|(_, card)| card.is_open() && card.is_about(&self.seat));
            for (path, mut card) in open {
                if recovered || !card.needs_recovery() {
                    card.resolve(now);
                    store.save(&path, &card)?;
                } else {
                    any_left = true;
                }
            }
        }
        self.may_have_open = any_left;
        Ok(())
    }
}
