//! From queued at the gateway to answered there, by the gateway's own clock.

use std::fs;
use std::time::Duration;

use anyhow::{Context, ensure};
use bridge_tests::site::Site;
use remote_gateway_bridge::sandbox::{self, TaskRecord};
use serde_json::Value;

use super::flush_disk;
use crate::figures::{Figure, Metric, Samples};
use crate::plan::Plan;
use crate::rig::{Program, Rig, Stage};
use crate::worker::{self, Publishing};

/// What each request waits in a burst, as on a real network.
const REQUEST_DELAY: Duration = Duration::from_millis(20);
/// One room's answers go out one at a time, to keep their order. That would measure only the delay.
const BURST_ROOMS: usize = 50;
const BURST_LIMIT: Duration = Duration::from_secs(60);
/// After the last answer, so that archiving counts towards the CPU time.
const WIND_DOWN: Duration = Duration::from_millis(250);
/// Between single tasks. It varies, so that tasks do not fall in step with a bridge's timers.
const PAUSE_MS: std::ops::Range<u64> = 20..60;

pub async fn one_task(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let times = one_by_one(
        Stage::new().await?,
        bridge,
        Publishing::ByRename,
        plan.single_tasks,
        plan,
    )
    .await?;
    Ok([
        samples(Metric::OneTaskP50, &times),
        samples(Metric::OneTaskP95, &times),
    ]
    .concat())
}

pub async fn in_place(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let times = one_by_one(
        Stage::new().await?,
        bridge,
        Publishing::InPlace,
        plan.variant_tasks,
        plan,
    )
    .await?;
    Ok(samples(Metric::InPlace, &times))
}

pub async fn with_archive(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let stage = Stage::new().await?;
    fill_archive(&stage.site, plan.archived)?;
    Ok(samples(
        Metric::Archive,
        &one_by_one(
            stage,
            bridge,
            Publishing::ByRename,
            plan.variant_tasks,
            plan,
        )
        .await?,
    ))
}

pub async fn burst(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let Burst {
        time,
        cpu,
        memory,
        requests,
    } = all_at_once(bridge, plan.burst).await?;
    let mut samples = vec![(Metric::BurstTime, time), (Metric::BurstRequests, requests)];
    samples.extend(cpu.map(|cpu| (Metric::BurstCpu, cpu)));
    samples.extend(memory.map(|memory| (Metric::BurstMemory, memory)));
    Ok(samples)
}

pub async fn flood(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let Burst { time, memory, .. } = all_at_once(bridge, plan.flood).await?;
    Ok([(Metric::FloodTime, time)]
        .into_iter()
        .chain(memory.map(|memory| (Metric::FloodMemory, memory)))
        .collect())
}

async fn one_by_one(
    stage: Stage,
    bridge: &Program,
    publishing: Publishing,
    count: usize,
    plan: &Plan,
) -> anyhow::Result<Vec<Duration>> {
    let _worker = worker::start(stage.site.root(), publishing)?;
    flush_disk(plan);
    let mut rig = stage.launch(bridge);
    for sent in 1..=count {
        rig.until_polling().await?;
        tokio::time::sleep(Duration::from_millis(fastrand::u64(PAUSE_MS))).await;
        rig.sandbox.send_batch([new_task()]);
        rig.until("an answer", |sandbox| sandbox.counts().answered == sent)
            .await?;
    }
    rig.sandbox.records().iter().map(time_to_answer).collect()
}

struct Burst {
    time: Figure,
    cpu: Option<Figure>,
    memory: Option<Figure>,
    requests: Figure,
}

async fn all_at_once(bridge: &Program, count: usize) -> anyhow::Result<Burst> {
    let mut rig = Rig::polling(bridge).await?;
    let _worker = worker::start(rig.site.root(), Publishing::ByRename)?;
    let before = rig.usage()?;
    rig.sandbox.set_delay(REQUEST_DELAY);
    rig.sandbox.send_batch((0..count).map(|index| {
        let mut task = new_task();
        task["channel_id"] = format!("!room-{}:sandbox.invalid", index % BURST_ROOMS).into();
        task
    }));
    let finished = rig
        .within(BURST_LIMIT, |sandbox| sandbox.counts().answered == count)
        .await?;
    tokio::time::sleep(WIND_DOWN).await;
    let after = rig.usage()?;

    let mut time = BURST_LIMIT;
    if finished {
        let times: Vec<_> = rig
            .sandbox
            .records()
            .iter()
            .map(time_to_answer)
            .collect::<anyhow::Result<_>>()?;
        time = times.into_iter().max().unwrap_or_default();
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
fn time_to_answer(record: &TaskRecord) -> anyhow::Result<Duration> {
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

/// Most are hard links: on a disk that discards each freed block, as many files take minutes to delete.
fn fill_archive(site: &Site, count: usize) -> anyhow::Result<()> {
    const NAMES_PER_FILE: usize = 1000;
    let ids: Vec<_> = (0..count).map(|_| new_id()).collect();
    for (archive, ending) in [
        ("tasks/archive", ".txt"),
        ("results/archive", "-1700000000.txt"),
    ] {
        let name = |id| format!("{archive}/{id}{ending}");
        for group in ids.chunks(NAMES_PER_FILE) {
            site.write(&name(&group[0]), text_of(&group[0]));
            group[1..].iter().try_for_each(|id| {
                fs::hard_link(site.path(&name(&group[0])), site.path(&name(id)))
            })?;
        }
    }
    Ok(())
}

fn new_task() -> Value {
    let id = new_id();
    sandbox::task(&id, &text_of(&id))
}

fn new_id() -> String {
    format!("task-{:016x}", fastrand::u64(..))
}

fn text_of(id: &str) -> String {
    format!(
        "Please look at yesterday's notes, and say in a line or two what is left to do for {id}."
    )
}

fn samples(metric: Metric, times: &[Duration]) -> Samples {
    times
        .iter()
        .map(|time| (metric, time.as_secs_f64().into()))
        .collect()
}
