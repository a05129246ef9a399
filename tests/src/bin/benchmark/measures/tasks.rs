//! From queued at the gateway to answered there, by the gateway's own clock.

use std::time::Duration;

use anyhow::{Context, ensure};
use remote_gateway_bridge::sandbox::{self, Sandbox, TaskRecord};
use serde_json::Value;

use crate::figures::{Figure, Metric, Samples};
use crate::plan::Plan;
use crate::rig::{Program, Rig, Stage};
use crate::worker::{self, Publishing};

/// What each request waits in a burst, as on a real network.
pub const REQUEST_DELAY: Duration = Duration::from_millis(20);
/// One room's answers go out one at a time, to keep their order. That would measure only the delay.
pub const ROOMS: usize = 50;
pub const BURST_LIMIT: Duration = Duration::from_secs(60);
/// After the last answer, so that archiving counts towards the CPU time.
const WIND_DOWN: Duration = Duration::from_millis(250);
/// Between single tasks. It varies, so that tasks do not fall in step with a bridge's timers.
const PAUSE_MS: std::ops::Range<u64> = 20..60;

pub async fn burst(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let Burst {
        time,
        cpu,
        memory,
        requests,
    } = first_burst(Stage::new().await?, bridge, plan.burst, ROOMS).await?;
    let mut samples = vec![(Metric::BurstTime, time), (Metric::BurstRequests, requests)];
    samples.extend(cpu.map(|cpu| (Metric::BurstCpu, cpu)));
    samples.extend(memory.map(|memory| (Metric::BurstMemory, memory)));
    Ok(samples)
}

pub async fn burst_over_tls(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let burst = first_burst(Stage::over_tls().await?, bridge, plan.burst, ROOMS).await?;
    Ok(vec![(Metric::BurstTls, burst.time)])
}

pub async fn burst_in_one_room(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let burst = first_burst(Stage::new().await?, bridge, plan.burst, 1).await?;
    Ok(vec![(Metric::OneRoom, burst.time)])
}

pub async fn flood(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let Burst { time, memory, .. } =
        first_burst(Stage::new().await?, bridge, plan.flood, ROOMS).await?;
    Ok([(Metric::FloodTime, time)]
        .into_iter()
        .chain(memory.map(|memory| (Metric::FloodMemory, memory)))
        .collect())
}

/// Sends more tasks, each after the last answer.
pub async fn one_by_one(rig: &mut Rig, count: usize) -> anyhow::Result<()> {
    let before = rig.sandbox.counts().answered;
    for sent in before + 1..=before + count {
        rig.until_polling().await?;
        tokio::time::sleep(Duration::from_millis(fastrand::u64(PAUSE_MS))).await;
        rig.sandbox.send_batch([new_task()]);
        rig.until("an answer", |sandbox| sandbox.counts().answered == sent)
            .await?;
    }
    Ok(())
}

/// How long each of a rig's tasks took.
pub fn times(rig: &Rig) -> anyhow::Result<Vec<Duration>> {
    rig.sandbox.records().iter().map(time_to_answer).collect()
}

pub struct Burst {
    pub time: Figure,
    cpu: Option<Figure>,
    memory: Option<Figure>,
    requests: Figure,
}

async fn first_burst(
    stage: Stage,
    bridge: &Program,
    count: usize,
    rooms: usize,
) -> anyhow::Result<Burst> {
    let _worker = worker::start(stage.site.root(), Publishing::ByRename)?;
    all_at_once(&mut stage.launch(bridge), count, rooms).await
}

pub async fn all_at_once(rig: &mut Rig, count: usize, rooms: usize) -> anyhow::Result<Burst> {
    rig.until_polling().await?;
    let (before, wanted) = (rig.usage()?, rig.sandbox.counts().answered + count);
    rig.sandbox.set_delay(REQUEST_DELAY);
    let ids = queue(&rig.sandbox, count, rooms);
    let finished = rig
        .within(BURST_LIMIT, |sandbox| sandbox.counts().answered == wanted)
        .await?;
    tokio::time::sleep(WIND_DOWN).await;
    let after = rig.usage()?;

    let mut time = BURST_LIMIT;
    if finished {
        let records = ids.iter().filter_map(|id| rig.sandbox.record(id));
        let times: anyhow::Result<Vec<_>> = records.map(|task| time_to_answer(&task)).collect();
        time = times?.into_iter().max().unwrap_or_default();
    }
    let figure = |value| Figure {
        value,
        lower_bound: !finished,
    };
    Ok(Burst {
        time: figure(time.as_secs_f64()),
        cpu: before
            .zip(after)
            .map(|(before, after)| figure((after.cpu - before.cpu).as_secs_f64())),
        memory: after.map(|usage| figure(usage.peak_resident_bytes as f64)),
        requests: figure(rig.sandbox.traffic().peak_concurrent as f64),
    })
}

/// Only the right answer counts.
pub fn time_to_answer(record: &TaskRecord) -> anyhow::Result<Duration> {
    let answer = record
        .answer()
        .with_context(|| format!("{} has no answer", record.id))?;
    ensure!(
        answer.body() == text_of(&record.id),
        "{} got the wrong answer {:?}",
        record.id,
        answer.body()
    );
    Ok(answer.at - record.queued_at)
}

/// Queues tasks for one reply, and gives their ids.
pub fn queue(sandbox: &Sandbox, count: usize, rooms: usize) -> Vec<String> {
    let ids: Vec<_> = (0..count).map(|_| new_id()).collect();
    sandbox.send_batch(ids.iter().enumerate().map(|(index, id)| {
        let mut task = sandbox::task(id, &text_of(id));
        task["channel_id"] = format!("!room-{}:sandbox.invalid", index % rooms).into();
        task
    }));
    ids
}

fn new_task() -> Value {
    let id = new_id();
    sandbox::task(&id, &text_of(&id))
}

pub fn new_id() -> String {
    format!("task-{:016x}", fastrand::u64(..))
}

pub fn text_of(id: &str) -> String {
    format!(
        "Please look at yesterday's notes, and say in a line or two what is left to do for {id}."
    )
}

pub fn samples(metric: Metric, times: &[Duration]) -> Samples {
    times
        .iter()
        .map(|time| (metric, time.as_secs_f64().into()))
        .collect()
}
