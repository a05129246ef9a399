//! What the link and the requests that carry work tell each other.

use std::time::Duration;

use tokio::sync::watch;

use super::Failure;

/// How the link stands, as far as other requests care.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// Polls are completing.
    Serving,
    /// They are not, or not yet.
    #[default]
    Unproven,
    /// An auth wait is on, so only the link's own requests go out.
    Rejected,
}

/// Whether a rejection of a request speaks for the credential.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rejections {
    /// It starts an auth wait.
    #[default]
    Count,
    /// It is about the request: a sender chose its URL, or it was rejected before and the credential has worked
    /// since. Such a request must not take the link down each time that it is tried.
    Ignore,
}

impl Rejections {
    /// What applies to the next try at a request that failed so.
    pub fn after(failure: &Failure) -> Self {
        if matches!(failure, Failure::Rejected(_)) {
            Self::Ignore
        } else {
            Self::Count
        }
    }
}

/// The gate that those requests pass.
#[derive(Default)]
pub struct Access(watch::Sender<Gate>);

#[derive(Clone, Copy, Default)]
struct Gate {
    standing: Standing,
    era: Era,
    /// Counts returns to service.
    recoveries: u64,
    /// A rejection that the link has yet to hear of.
    rejection: Option<u16>,
}

/// The time between two auth waits. A late reply to a request from an earlier one cannot start another.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Era(u64);

impl Access {
    /// Says how the link stands now.
    pub fn set(&self, standing: Standing) {
        self.0.send_if_modified(|gate| {
            if std::mem::replace(&mut gate.standing, standing) == standing {
                return false;
            }
            match standing {
                Standing::Serving => gate.recoveries += 1,
                Standing::Rejected => (gate.era, gate.rejection) = (Era(gate.era.0 + 1), None),
                Standing::Unproven => {}
            }
            true
        });
    }

    /// Waits until no auth wait is on.
    pub async fn open(&self) -> Era {
        self.when(|gate| (gate.standing != Standing::Rejected).then_some(gate.era))
            .await
    }

    /// Waits until polls are completing. A request that is unsafe to repeat has one try, not to be spent on an outage.
    pub async fn serving(&self) {
        self.when(|gate| (gate.standing == Standing::Serving).then_some(()))
            .await;
    }

    /// Waits out a retry delay, or less if the link recovers first.
    pub async fn rest(&self, delay: Duration) {
        let before = self.0.borrow().recoveries;
        let _ = tokio::time::timeout(
            delay,
            self.when(|gate| (gate.recoveries != before).then_some(())),
        )
        .await;
    }

    /// Waits until a request other than the link's own is rejected, and gives the status.
    pub async fn next_rejection(&self) -> u16 {
        self.when(|gate| gate.rejection).await
    }

    pub(super) fn report_rejection(&self, status: u16, sent_in: Era) {
        if self.0.borrow().era == sent_in {
            self.0.send_modify(|gate| gate.rejection = Some(status));
        }
    }

    async fn when<T>(&self, wanted: impl Fn(&Gate) -> Option<T>) -> T {
        let mut gate = self.0.subscribe();
        loop {
            if let Some(found) = wanted(&gate.borrow_and_update()) {
                return found;
            }
            // `self` holds the sender, so this cannot fail.
            let _ = gate.changed().await;
        }
    }
}
