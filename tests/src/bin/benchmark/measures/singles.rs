//! One task at a time. The bridges take turns, because a shared machine's speed changes within seconds.

use std::fs;

use anyhow::Context;
use bridge_tests::site::Site;
use notify::RecommendedWatcher;

use super::{aged, flush_disk, label, tasks, waiting};
use crate::figures::{Figures, Metric, Samples, Side};
use crate::plan::{Measure, Plan};
use crate::rig::{Program, Rig, Stage};
use crate::worker::{self, Publishing};

const TASKS_IN_A_TURN: usize = 10;

struct Trial {
    measure: Measure,
    side: Side,
    rig: Rig,
    tasks_left: usize,
    _worker: RecommendedWatcher,
}

pub async fn in_turns(
    chosen: &[(Measure, Side, &Program)],
    plan: &Plan,
    figures: &mut Figures,
) -> anyhow::Result<()> {
    let mut trials = Vec::new();
    for &(measure, side, bridge) in chosen {
        let trial = Trial::start(measure, side, bridge, plan).await;
        trials.push(trial.with_context(|| label(measure, side))?);
    }
    flush_disk(plan);
    while trials.iter().any(|trial| trial.tasks_left > 0) {
        for trial in &mut trials {
            let count = trial.tasks_left.min(TASKS_IN_A_TURN);
            trial.tasks_left -= count;
            let sent = tasks::one_by_one(&mut trial.rig, count).await;
            sent.with_context(|| label(trial.measure, trial.side))?;
        }
    }
    for trial in trials {
        let (side, label) = (trial.side, label(trial.measure, trial.side));
        figures.add(side, trial.finish(plan).await.context(label.clone())?);
        eprintln!("{label}: done");
    }
    Ok(())
}

impl Trial {
    async fn start(
        measure: Measure,
        side: Side,
        bridge: &Program,
        plan: &Plan,
    ) -> anyhow::Result<Self> {
        let stage = match measure {
            Measure::OneTaskTls => Stage::over_tls().await?,
            _ => Stage::new().await?,
        };
        let (publishing, tasks_left) = match measure {
            Measure::InPlace => (Publishing::InPlace, plan.variant_tasks),
            _ => (Publishing::ByRename, plan.single_tasks),
        };
        if measure == Measure::Crowd {
            crowd(&stage.site, plan.crowd)?;
        }
        let _worker = worker::start(stage.site.root(), publishing)?;
        let mut rig = stage.launch(bridge);
        rig.until_polling().await?;
        if measure == Measure::Crowd {
            aged::until_quiet(&rig.site, plan).await?;
        }
        Ok(Self {
            measure,
            side,
            rig,
            tasks_left,
            _worker,
        })
    }

    async fn finish(self, plan: &Plan) -> anyhow::Result<Samples> {
        let times = tasks::times(&self.rig)?;
        let timed = |metric| tasks::samples(metric, &times);
        Ok(match self.measure {
            Measure::OneTaskTls => {
                let memory = self.rig.usage()?.map(|usage| usage.resident_bytes as f64);
                let memory = memory.map(|bytes| (Metric::UsedMemory, bytes.into()));
                timed(Metric::OneTaskTls)
                    .into_iter()
                    .chain(memory)
                    .collect()
            }
            Measure::Crowd => {
                let idle = waiting::idle(self.rig, plan.idle_settle, plan.idle_window).await?;
                let cpu = idle.iter().find(|(metric, _)| *metric == Metric::IdleCpu);
                let cpu = cpu.map(|&(_, figure)| (Metric::CrowdIdleCpu, figure));
                timed(Metric::CrowdTask).into_iter().chain(cpu).collect()
            }
            Measure::InPlace => timed(Metric::InPlace),
            _ => [timed(Metric::OneTaskP50), timed(Metric::OneTaskP95)].concat(),
        })
    }
}

/// Fills a workspace with files that are not the bridge's to move.
fn crowd(site: &Site, count: usize) -> anyhow::Result<()> {
    for (start, ending) in [
        ("tasks/other", ".json"),
        ("state/other", ".json"),
        ("results/task-other", ".txt"),
        ("results/undelivered/task-old", "-1700000000.txt"),
    ] {
        let name = |number| format!("{start}{number}{ending}");
        site.write(&name(0), "another program's");
        let path = |number| site.path(&name(number));
        (1..count).try_for_each(|number| fs::hard_link(path(0), path(number)))?;
    }
    Ok(())
}
