//! The link on a clock that the test owns.

mod auth_wait;
mod polling;
mod properties;

use gateway_status::State as Published;

use super::*;

const EPOCH: u64 = 1_800_000_000;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn policy() -> Policy {
    Policy {
        poll_wait: secs(25),
        stall_limit: Some(secs(600)),
        exit_when_stalled: false,
        probe_every: None,
        relink_retry: None,
        has_token_file: false,
    }
}

fn outage() -> Failure {
    Failure::Http {
        status: 503,
        retry_after: None,
    }
}

fn poll(wait_s: u64, deadline_s: u64) -> Action {
    Action::Poll {
        wait: secs(wait_s),
        deadline: secs(deadline_s),
    }
}

struct Rig {
    link: Link,
    now: Moment,
}

impl Rig {
    fn new(policy: Policy, memory: Memory) -> Self {
        let now = Moment {
            steady: Instant::ORIGIN,
            wall: EPOCH as f64,
        };
        Self {
            link: Link::new(policy, memory, now),
            now,
        }
    }

    /// One poll has completed, and the next is out.
    fn serving(policy: Policy) -> Self {
        let mut rig = Self::new(policy, Memory::default());
        assert_eq!(
            rig.actions(),
            [poll(0, rig.link.policy.poll_wait.as_secs() + 10)]
        );
        rig.handle(Event::Polled(Ok(PollYield::New)));
        rig.actions();
        rig
    }

    fn handle(&mut self, event: Event) {
        self.link.handle(event, self.now);
    }

    fn fail(&mut self, failure: Failure) {
        assert!(self.link.awaits(Call::Poll));
        self.handle(Event::Polled(Err(failure)));
    }

    fn actions(&mut self) -> Vec<Action> {
        let mut actions = Vec::new();
        while actions.last() != Some(&Action::ExitStalled)
            && let Some(action) = self.link.next_action(self.now.steady)
        {
            actions.push(action);
            assert!(actions.len() < 10, "{actions:?}");
        }
        actions
    }

    fn tick(&mut self, latest: Instant) {
        let step = self.link.next_deadline().min(latest) - self.now.steady;
        assert!(!step.is_zero(), "the driver would spin: {:?}", self.link);
        self.now = Moment {
            steady: self.now.steady + step,
            wall: self.now.wall + step.as_secs_f64(),
        };
        self.handle(Event::Tick);
    }

    /// Ticks until the link does something. Gives the seconds that took, and what it did.
    fn next(&mut self) -> (f64, Vec<Action>) {
        let start = self.now.steady;
        loop {
            let actions = self.actions();
            if !actions.is_empty() || self.now.steady - start >= secs(3600) {
                return ((self.now.steady - start).as_secs_f64(), actions);
            }
            self.tick(start + secs(3600));
        }
    }

    /// Ticks for a time in which the link must do nothing.
    fn idle(&mut self, seconds: u64) {
        let end = self.now.steady + secs(seconds);
        while self.now.steady < end {
            assert_eq!(self.actions(), []);
            self.tick(end);
        }
    }

    /// Moves the wall clock alone, as sleep or a time service does.
    fn jump(&mut self, seconds: f64) {
        self.now.wall += seconds;
        self.handle(Event::Tick);
    }

    fn state(&self) -> Published {
        self.link.report().state
    }

    fn error(&self) -> String {
        self.link.report().error.unwrap_or_default()
    }
}
