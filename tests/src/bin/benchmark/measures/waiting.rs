//! The measures that are mostly a wait, and so can share the machine.

use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::Context;
use remote_gateway_bridge::sandbox::Rejection;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{label, start};
use crate::figures::{Figures, Metric, Samples, Side};
use crate::plan::{Measure, Plan};
use crate::rig::{Program, Rig};

/// A person acts this long after the rejection, and one step later in each further trial. A bridge looks on a timer,
/// and five such steps spread evenly over a period of half a second, and of five.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const DELAY_STEP: Duration = Duration::from_millis(1100);

type Trial = Pin<Box<dyn Future<Output = anyhow::Result<Samples>> + Send>>;

/// Starts the bridges one by one, and only then their clocks.
pub async fn together(
    waits: &[(Measure, Side, &Program)],
    plan: &Plan,
    figures: &mut Figures,
) -> anyhow::Result<()> {
    let mut trials = Vec::new();
    for &(measure, side, bridge) in waits {
        let prepared = prepare(measure, bridge, plan)
            .await
            .with_context(|| label(measure, side))?;
        trials.extend(
            prepared
                .into_iter()
                .map(|trial| async move { (measure, side, trial.await) }),
        );
        eprintln!("{}: waiting", label(measure, side));
    }
    let mut running = JoinSet::from_iter(trials);
    while let Some(ended) = running.join_next().await {
        let (measure, side, samples) = ended?;
        figures.add(side, samples.with_context(|| label(measure, side))?);
    }
    Ok(())
}

async fn prepare(measure: Measure, bridge: &Program, plan: &Plan) -> anyhow::Result<Vec<Trial>> {
    let mut trials: Vec<Trial> = Vec::new();
    match measure {
        Measure::Idle => trials.push(Box::pin(idle(
            Rig::polling(bridge).await?,
            plan.idle_settle,
            plan.idle_window,
        ))),
        Measure::Token | Measure::Approval => {
            for delay in (0..plan.recovery_trials).map(|trial| FIRST_DELAY + DELAY_STEP * trial) {
                let rig = Rig::polling(bridge).await?;
                trials.push(match measure {
                    Measure::Token => Box::pin(new_token(rig, delay)),
                    _ => Box::pin(approval(rig, delay)),
                });
            }
        }
        _ => {
            let bridge = bridge.clone();
            trials.push(Box::pin(async move { start::alive(&bridge).await }));
        }
    }
    Ok(trials)
}

pub async fn idle(rig: Rig, settle: Duration, window: Duration) -> anyhow::Result<Samples> {
    sleep(settle).await;
    let Some(before) = rig.usage()? else {
        return Ok(Vec::new());
    };
    let began = Instant::now();
    sleep(window).await;
    let Some(after) = rig.usage()? else {
        return Ok(Vec::new());
    };
    let seconds = began.elapsed().as_secs_f64();
    Ok(vec![
        (Metric::IdleMemory, (after.resident_bytes as f64).into()),
        (
            Metric::IdleCpu,
            ((after.cpu - before.cpu).as_secs_f64() / seconds).into(),
        ),
        (
            Metric::IdleWakeUps,
            (after.wake_ups_since(&before) as f64 / seconds).into(),
        ),
    ])
}

async fn new_token(mut rig: Rig, delay: Duration) -> anyhow::Result<Samples> {
    reject(&mut rig, delay).await?;
    let acted = rig.sandbox.started().elapsed();
    rig.sandbox.rotate()?;
    next_poll(rig, acted, Metric::Token).await
}

async fn approval(mut rig: Rig, delay: Duration) -> anyhow::Result<Samples> {
    let code = reject(&mut rig, delay).await?;
    let acted = rig.sandbox.started().elapsed();
    rig.sandbox.approve(&code)?;
    next_poll(rig, acted, Metric::Approval).await
}

/// Leaves the bridge `delay` into its wait for a person, and gives its approval code.
async fn reject(rig: &mut Rig, delay: Duration) -> anyhow::Result<String> {
    rig.sandbox.revoke(Rejection::Unauthorized);
    rig.until("a re-link claim", |sandbox| {
        sandbox.pending_code().is_some()
    })
    .await?;
    sleep(delay).await;
    rig.sandbox.pending_code().context("the claim has gone")
}

async fn next_poll(mut rig: Rig, acted: Duration, metric: Metric) -> anyhow::Result<Samples> {
    let mut waited = None;
    rig.until("a poll with a good credential", |sandbox| {
        waited = sandbox
            .traffic()
            .polls
            .iter()
            .find_map(|poll| poll.at.checked_sub(acted));
        waited.is_some()
    })
    .await?;
    Ok(waited
        .map(|waited| (metric, waited.as_secs_f64().into()))
        .into_iter()
        .collect())
}
