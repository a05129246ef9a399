//! Kills the daemon before each of its file and socket steps, and checks the order of those steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bridge_tests::agent::{self, Agent};
use bridge_tests::site::{Site, eventually, until};
use bridge_tests::tracer::{Step, Tracer};
use remote_gateway_bridge::sandbox::{Options, Sandbox};
use serde_json::json;
use tokio::task::JoinSet;

use super::{in_flight, temporary_files};
use crate::BRIDGE;

/// One for each thing that the agent does with a task file.
const TASKS: usize = 4;
/// Each run mostly waits.
const RUNS_AT_ONCE: usize = 4;

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_at_any_step_loses_nothing_and_repeats_nothing() {
    let (next, mut runners) = (Arc::new(AtomicUsize::new(1)), JoinSet::new());
    for _ in 0..RUNS_AT_ONCE {
        let next = next.clone();
        runners.spawn(async move {
            let mut kills = Vec::new();
            while let Some(step) = kill_at(next.fetch_add(1, Ordering::SeqCst)).await {
                kills.push(step.kind);
            }
            kills
        });
    }
    let mut kills = BTreeMap::<_, usize>::new();
    runners
        .join_all()
        .await
        .concat()
        .into_iter()
        .for_each(|kind| *kills.entry(kind).or_default() += 1);
    println!("{} kills: {kills:?}", kills.values().sum::<usize>());
    assert!(
        ["create", "write", "sync", "rename", "send", "receive"]
            .iter()
            .all(|kind| kills.contains_key(kind))
    );
}

/// Kills a daemon before the step of this number after its first poll went out, and has another finish the work.
/// `None` if the work took fewer steps.
async fn kill_at(number: usize) -> Option<Step> {
    let (sandbox, site) = queue_tasks(Duration::from_millis(100)).await;
    let agent = Agent::start(&site);
    let is_poll = |step: &Step| step.detail.starts_with("GET /relay/v1/tasks");
    let tracer = Tracer::start(site.command(BRIDGE), move |steps| {
        steps
            .iter()
            .position(is_poll)
            .is_some_and(|poll| steps.len() - 1 - poll == number)
    });
    until("the kill", || {
        tracer.has_ended() || is_settled(&sandbox, &site)
    })
    .await;
    let last = tracer.has_ended().then(|| tracer.steps().pop())??;
    drop(tracer);

    let _shown = ShownOnPanic(format!("killed at step {number}: {last:?}"));
    for task in sandbox
        .records()
        .iter()
        .filter(|task| !task.acks.is_empty() && task.outcome.is_none())
    {
        assert!(
            in_flight(&site)
                .as_array()
                .unwrap()
                .contains(&json!(task.id)),
            "{} is not recorded",
            task.id
        );
    }
    let mut bridge = site.start(BRIDGE);
    until("the restart", || site.status()["pid"] == bridge.pid()).await;
    until("the work to be finished", || is_settled(&sandbox, &site)).await;
    until("temporary files to go", || {
        temporary_files(site.root()).is_empty()
    })
    .await;
    bridge.kill();
    agent.check(&sandbox, &site);
    Some(last)
}

#[tokio::test]
async fn everything_is_synced_before_the_step_that_relies_on_it() {
    let (sandbox, site) = queue_tasks(Duration::from_secs(60)).await;
    let tracer = Tracer::start(site.command(BRIDGE), |_| false);
    let acked = || sandbox.records().iter().all(|task| !task.acks.is_empty());
    until("the acks", acked).await;
    let agent = Agent::start(&site);
    until("the work to be finished", || is_settled(&sandbox, &site)).await;
    agent.check(&sandbox, &site);
    let is_record =
        |step: &&Step| step.kind == "rename" && step.detail.ends_with("/remote-task-inflight.json");
    // A rename shows on the disk before the tracer hears that it has ended.
    let steps = eventually("the last record's rename to end", || {
        let steps = tracer.steps();
        steps.iter().rfind(is_record)?.ended.map(|_| steps.clone())
    })
    .await;
    // Each link of a chain must begin after the one before it has ended.
    let assert_order = |chain: &[(&str, &str, &str)]| {
        chain.iter().fold(0, |from, (kind, path, detail)| {
            let matches = |step: &&Step| {
                step.kind == *kind && step.path.ends_with(path) && step.detail.contains(detail)
            };
            let ended = steps[from..]
                .iter()
                .filter(matches)
                .find_map(|step| step.ended);
            ended.unwrap_or_else(|| {
                panic!("no {kind} {path} {detail} in its place in {chain:?}: {steps:#?}")
            })
        });
    };
    // If the bridge has loaded before its first poll ends, an empty record comes first.
    let records: Vec<_> = steps
        .iter()
        .skip_while(|step| !step.path.ends_with(".staged.tmp"))
        .filter(is_record)
        .map(|step| step.path.as_str())
        .collect();
    let (first, last) = (records[0], records[records.len() - 1]);
    for number in 0..TASKS {
        let (staged, ack) = (
            &format!("/.task-{number}.staged.tmp"),
            &format!("/task-{number}/ack"),
        );
        let (recorded, published) = (("rename", first, ""), ("rename", staged.as_str(), ""));
        assert_order(&[("write", staged, ""), ("sync", staged, ""), recorded]);
        assert_order(&[("create", staged, ""), ("sync", "/tasks", ""), recorded]);
        assert_order(&[
            ("write", first, &format!("task-{number}")),
            ("sync", first, ""),
            recorded,
        ]);
        assert_eq!(
            steps
                .iter()
                .filter(|step| step.kind == "send" && step.detail.contains(ack))
                .count(),
            1
        );
        for directory in ["/tasks", "/state"] {
            assert_order(&[
                recorded,
                published,
                ("sync", directory, ""),
                ("send", "", ack),
            ]);
        }
        let archived = (
            "rename",
            &*format!("/results/task-{number}.txt"),
            "/archive/",
        );
        assert_order(&[
            ("send", "", "POST /relay/v1/results"),
            archived,
            ("sync", "/results/archive", ""),
            ("rename", last, ""),
        ]);
    }
}

async fn queue_tasks(lease_window: Duration) -> (Sandbox, Site) {
    let options = Options {
        lease_window,
        attempt_limit: u32::MAX,
        ..Options::default()
    };
    let sandbox = Sandbox::start(options).await.unwrap();
    sandbox.send_batch((0..TASKS).map(agent::task));
    let site = Site::on(&sandbox);
    (sandbox, site)
}

fn is_settled(sandbox: &Sandbox, site: &Site) -> bool {
    sandbox.counts().answered == TASKS
        && site.list("results").is_empty()
        && in_flight(site) == json!([])
}

struct ShownOnPanic(String);

impl Drop for ShownOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}
