//! Runs the measures: most one at a time, then those of single tasks in turns, and last those that wait, all at once.

mod aged;
mod command;
mod follow_up;
mod owner;
mod singles;
mod start;
mod tasks;
mod waiting;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use self::aged::Age;
use crate::figures::{Figures, Samples, Side};
use crate::plan::{Measure, Plan};
use crate::rig::Program;

/// No repeat starts after this long, so a slow side is measured once.
const REPEAT_BUDGET: Duration = Duration::from_secs(10);
/// The Python bridge's time for a burst varies by half, so one sample would say little.
const BURST_BUDGET: Duration = Duration::from_secs(120);

/// The programs that are measured.
pub struct Subjects {
    pub ours: Program,
    pub floor: Program,
    pub python: Option<Program>,
    pub input_watch: Program,
    /// An agent that speaks ACP.
    pub adapter: Option<Program>,
    pub agent_connect: Option<Program>,
}

impl Subjects {
    pub fn program(&self, side: Side) -> Option<&Program> {
        match side {
            Side::Ours => Some(&self.ours),
            Side::Floor => Some(&self.floor),
            Side::Python => self.python.as_ref(),
        }
    }

    /// Refuses a missing program now, rather than minutes into the run.
    pub fn check(&self, chosen: &[Measure]) -> anyhow::Result<()> {
        let input_watch = chosen
            .contains(&Measure::InputWatch)
            .then_some(&self.input_watch);
        for Program { path, .. } in [&self.ours].into_iter().chain(input_watch) {
            ensure!(
                path.is_file(),
                "there is no {}; `cargo build --release` makes it",
                path.display()
            );
        }
        if let Some(Program { path, .. }) = &self.python {
            ensure!(
                path.is_file(),
                "there is no {}; `.ci/peers` installs the Python bridge",
                path.display()
            );
        }
        ensure!(
            self.adapter.is_some() || !chosen.contains(&Measure::FollowUp),
            "follow-up needs --adapter; `.ci/benchmark` runs it with a real one"
        );
        Ok(())
    }
}

/// Takes each chosen measure on each side.
pub async fn take(subjects: &Subjects, plan: &Plan, chosen: &[Measure]) -> anyhow::Result<Figures> {
    let mut figures = Figures::default();
    let (mut turns, mut waits) = (Vec::new(), Vec::new());
    for &measure in chosen {
        for side in [Side::Ours, Side::Floor, Side::Python] {
            let Some(bridge) = subjects.program(side) else {
                continue;
            };
            let samples = match (measure, side) {
                (Measure::FollowUp, _) => continue,
                (Measure::Start, _) => {
                    repeat(plan, Budget::of(plan.starts), async || {
                        start::first_request(bridge).await
                    })
                    .await
                }
                (Measure::OneTask, _)
                | (Measure::OneTaskTls | Measure::InPlace, Side::Ours | Side::Python)
                | (Measure::Crowd, Side::Ours) => {
                    turns.push((measure, side, bridge));
                    continue;
                }
                (Measure::Burst, _) => {
                    let budget = Budget::within(plan.burst_repeats, BURST_BUDGET);
                    repeat(plan, budget, async || tasks::burst(bridge, plan).await).await
                }
                (Measure::Flood, _) => {
                    repeat(plan, Budget::of(plan.burst_repeats), async || {
                        tasks::flood(bridge, plan).await
                    })
                    .await
                }
                (Measure::OwnerWait, _) => {
                    repeat(plan, Budget::of(plan.burst_repeats), async || {
                        owner::owners_wait(bridge, plan).await
                    })
                    .await
                }
                (_, Side::Floor) => continue,
                (Measure::BurstTls, _) => {
                    repeat(plan, Budget::of(plan.burst_repeats), async || {
                        tasks::burst_over_tls(bridge, plan).await
                    })
                    .await
                }
                (Measure::OneRoom, _) => tasks::burst_in_one_room(bridge, plan).await,
                (Measure::Restart, _) => aged::all(Age::New, bridge, plan).await,
                (Measure::Archive, _) => aged::all(Age::Year, bridge, plan).await,
                (Measure::Million, Side::Ours) => aged::all(Age::Years, bridge, plan).await,
                (Measure::Million | Measure::Crowd, Side::Python) => continue,
                (Measure::InputWatch, Side::Ours) => {
                    command::input_watch(&subjects.input_watch, bridge, plan).await
                }
                (Measure::InputWatch, Side::Python) => command::bare_interpreter(bridge, plan),
                (Measure::Alive, Side::Ours) => {
                    repeat(plan, Budget::of(plan.starts), async || {
                        start::alive(bridge).await
                    })
                    .await
                }
                (Measure::Alive | Measure::Idle | Measure::Token | Measure::Approval, _) => {
                    waits.push((measure, side, bridge));
                    continue;
                }
            };
            figures.add(side, samples.with_context(|| label(measure, side))?);
            eprintln!("{}: done", label(measure, side));
        }
    }
    singles::in_turns(&turns, plan, &mut figures).await?;
    if chosen.contains(&Measure::FollowUp) {
        follow_up::in_turns(subjects, plan, &mut figures).await?;
    }
    waiting::together(&waits, plan, &mut figures).await?;
    Ok(figures)
}

/// How often a trial may still be repeated.
struct Budget {
    times: usize,
    until: Instant,
}

impl Budget {
    fn of(times: usize) -> Self {
        Self::within(times, REPEAT_BUDGET)
    }

    fn within(times: usize, time: Duration) -> Self {
        let until = Instant::now() + time;
        Self { times, until }
    }

    fn allows_another(&mut self) -> bool {
        let is_allowed = self.times > 0 && Instant::now() < self.until;
        self.times = self.times.saturating_sub(1);
        is_allowed
    }
}

async fn repeat(
    plan: &Plan,
    mut budget: Budget,
    trial: impl AsyncFn() -> anyhow::Result<Samples>,
) -> anyhow::Result<Samples> {
    let mut samples = Vec::new();
    while budget.allows_another() {
        flush_disk(plan);
        samples.extend(trial().await?);
    }
    Ok(samples)
}

/// Keeps a trial's syncs from paying for earlier writes.
fn flush_disk(plan: &Plan) {
    if !plan.tiny {
        rustix::fs::sync();
    }
}

fn label(measure: Measure, side: Side) -> String {
    format!("{measure:?}, {side:?}")
}
