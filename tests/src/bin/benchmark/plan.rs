//! What to measure, and how much of it.

use std::time::Duration;

use clap::ValueEnum;

/// One experiment, which fills one or more rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Measure {
    Start,
    Alive,
    OneTask,
    OneTaskTls,
    InPlace,
    Burst,
    BurstTls,
    OneRoom,
    OwnerWait,
    Flood,
    Restart,
    Archive,
    Million,
    Crowd,
    InputWatch,
    Idle,
    Token,
    Approval,
    FollowUp,
}

impl Measure {
    /// Those asked for and those that their targets refer to, or all that can be taken if none is asked for.
    pub fn needed_for(asked: &[Self], has_agent: bool) -> Vec<Self> {
        let needed = |measure: &Self| {
            asked.is_empty() && (has_agent || *measure != Self::FollowUp)
                || asked
                    .iter()
                    .any(|asked| asked == measure || asked.baselines().contains(measure))
        };
        Self::value_variants()
            .iter()
            .copied()
            .filter(needed)
            .collect()
    }

    fn baselines(self) -> &'static [Self] {
        match self {
            Self::Archive | Self::Million => &[Self::Restart],
            Self::OneTaskTls => &[Self::OneTask],
            Self::Flood | Self::BurstTls => &[Self::Burst],
            Self::Crowd => &[Self::OneTask, Self::Idle],
            _ => &[],
        }
    }
}

/// The sizes of a run.
pub struct Plan {
    pub tiny: bool,
    pub starts: usize,
    pub single_tasks: usize,
    /// For the worker that writes in place, which is slower and needs no p95.
    pub variant_tasks: usize,
    pub tasks_in_import: usize,
    pub archived: usize,
    pub most_archived: usize,
    /// Other programs' files in each directory.
    pub crowd: usize,
    pub small_burst: usize,
    pub burst: usize,
    pub flood: usize,
    pub burst_repeats: usize,
    pub command_runs: usize,
    pub idle_settle: Duration,
    pub idle_window: Duration,
    pub recovery_trials: u32,
    pub follow_ups: usize,
}

impl Plan {
    pub const FULL: Self = Self {
        tiny: false,
        starts: 15,
        single_tasks: 200,
        variant_tasks: 30,
        tasks_in_import: 5,
        archived: 300_000,
        most_archived: 1_000_000,
        crowd: 20_000,
        small_burst: 200,
        burst: 500,
        flood: 5_000,
        burst_repeats: 5,
        command_runs: 50,
        idle_settle: Duration::from_secs(2),
        // Two long polls, and a whole number of most other periods.
        idle_window: Duration::from_secs(60),
        recovery_trials: 5,
        follow_ups: 30,
    };

    pub const TINY: Self = Self {
        tiny: true,
        starts: 1,
        single_tasks: 3,
        variant_tasks: 2,
        tasks_in_import: 1,
        archived: 20,
        most_archived: 30,
        crowd: 20,
        small_burst: 2,
        burst: 4,
        flood: 40,
        burst_repeats: 1,
        command_runs: 2,
        idle_settle: Duration::from_millis(100),
        idle_window: Duration::from_millis(500),
        recovery_trials: 1,
        follow_ups: 2,
    };
}
