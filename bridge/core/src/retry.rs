//! How long to wait after a failure, and when to mention it again.

use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;

/// How long something waits for a thing that is about to be settled.
pub(crate) const A_MOMENT: Duration = Duration::from_millis(250);

/// Delays that double from `first_s` to `longest_s` and stay there for ever.
#[derive(Clone, Copy)]
pub struct Ladder {
    first_s: u64,
    longest_s: u64,
}

impl Ladder {
    /// Between polls, and between tries at a card or at a room's members: 1, 2, 4 … 60 s.
    pub const POLL: Self = Self {
        first_s: 1,
        longest_s: 60,
    };
    /// Between tries at a result or a message: 2, 4, 8, 16, 30 s.
    pub const RESULT: Self = Self {
        first_s: 2,
        longest_s: 30,
    };
    /// Between tries at an ack. The first four fit in the ten seconds that a lease allows.
    pub const ACK: Self = Self {
        first_s: 1,
        longest_s: 30,
    };
    /// Between runs of a notify command that fails: 5, 10, 20 … 300 s.
    pub const NOTIFY: Self = Self {
        first_s: 5,
        longest_s: 300,
    };
    /// Between tries at an agent that is signed out, over its limit or overloaded: 10, 20, 40 … 300 s.
    pub const AGENT: Self = Self {
        first_s: 10,
        longest_s: 300,
    };
    /// Between tries at a download. Six fit in the minute for which the rest of its room waits.
    pub const DOWNLOAD: Self = Self {
        first_s: 1,
        longest_s: 30,
    };
    /// Between heartbeats to a gateway that has no such route.
    pub const MISSING_HEARTBEAT: Self = Self {
        first_s: 60,
        longest_s: 1800,
    };

    /// The whole seconds to wait after `failures` in a row, or what the gateway asked for, up to a minute.
    pub fn delay(self, failures: u32, retry_after: Option<Duration>) -> Duration {
        // The defaults give up after 15 minutes and halve delays at random. Half a second would be
        // written as `backoff_s: 0`, which means an auth wait.
        let mut schedule = ExponentialBackoffBuilder::new()
            .with_initial_interval(Duration::from_secs(self.first_s))
            .with_max_interval(Duration::from_secs(self.longest_s))
            .with_multiplier(2.0)
            .with_randomization_factor(0.0)
            .with_max_elapsed_time(None)
            .build();
        let rung = (0..failures.clamp(1, 16))
            .filter_map(|_| schedule.next_backoff())
            .last();
        let asked = retry_after.map_or(0, |asked| asked.as_secs().min(60));
        Duration::from_secs(
            rung.map_or(self.longest_s, |delay| delay.as_secs())
                .max(asked),
        )
    }
}

/// Counts a recurring fault, so that the log thins out instead of filling up.
#[derive(Debug, Default)]
pub struct Streak(u32);

impl Streak {
    /// Counts one more. Gives the count when it is worth a line: the 1st, 2nd, 4th, 8th and so on.
    pub fn extend(&mut self) -> Option<u32> {
        self.0 = self.0.saturating_add(1);
        self.0.is_power_of_two().then_some(self.0)
    }

    /// How many in a row.
    pub fn count(&self) -> u32 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(ladder: Ladder, failures: impl IntoIterator<Item = u32>) -> Vec<f64> {
        failures
            .into_iter()
            .map(|count| ladder.delay(count, None).as_secs_f64())
            .collect()
    }

    #[test]
    fn delays_are_exact_and_never_end() {
        assert_eq!(
            seconds(Ladder::POLL, 1..=8),
            [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0]
        );
        assert_eq!(seconds(Ladder::POLL, [10_000, u32::MAX]), [60.0, 60.0]);
        assert_eq!(
            seconds(Ladder::RESULT, 1..=6),
            [2.0, 4.0, 8.0, 16.0, 30.0, 30.0]
        );
    }

    #[test]
    fn retry_after_lengthens_a_delay_up_to_a_minute() {
        let delay = |failures, asked| {
            Ladder::POLL
                .delay(failures, Some(Duration::from_secs(asked)))
                .as_secs()
        };
        assert_eq!(
            [delay(1, 0), delay(1, 7), delay(5, 7), delay(1, 3600)],
            [1, 7, 16, 60]
        );
    }

    #[test]
    fn a_recurring_fault_is_mentioned_ever_less_often() {
        let mut streak = Streak::default();
        assert_eq!(
            (0..100).filter_map(|_| streak.extend()).collect::<Vec<_>>(),
            [1, 2, 4, 8, 16, 32, 64]
        );
    }

    #[test]
    fn a_streak_counts_the_faults_that_are_not_mentioned_too() {
        let mut streak = Streak::default();
        for count in 0..8 {
            assert_eq!(streak.count(), count);
            streak.extend();
        }
    }
}
