//! Kills at random moments in a stream of tasks, with outages, revocations and repeats mixed in.

use std::time::{Duration, Instant};

use bridge_tests::agent::{self, Agent};
use bridge_tests::site::{Site, eventually, until};
use remote_gateway_bridge::sandbox::{Options, Rejection, Sandbox};
use serde_json::json;

use super::{in_flight, temporary_files};
use crate::BRIDGE;

#[tokio::test(flavor = "multi_thread")]
async fn a_short_storm_loses_nothing() {
    storm(20, 400).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes"]
async fn a_full_storm_loses_nothing() {
    storm(200, 10_000).await;
}

/// `STORM_SEED` fixes the events and the delays. Where in its work each kill finds the daemon still varies.
async fn storm(kills: usize, tasks: usize) {
    let seed =
        std::env::var("STORM_SEED").map_or(1, |seed| seed.parse().expect("STORM_SEED is a number"));
    let mut random = fastrand::Rng::with_seed(seed);
    let options = Options {
        lease_window: Duration::from_millis(500),
        attempt_limit: u32::MAX,
        ..Options::default()
    };
    let sandbox = Sandbox::start(Options {
        batch_limit: 100,
        ..options
    })
    .await
    .unwrap();
    let site = Site::on(&sandbox);
    let agent = Agent::start(&site);
    let (mut sent, mut restarts, mut busy) = (0, Vec::new(), 0);

    for round in 1..=kills {
        let (polls, started) = (sandbox.traffic().polls.len(), Instant::now());
        let mut bridge = site.start(BRIDGE);
        // Some kills come while it is still starting.
        if random.u8(..10) > 0 {
            let poll = eventually("a poll", || sandbox.traffic().polls.get(polls).copied()).await;
            restarts.push((sandbox.started() + poll.at).saturating_duration_since(started));
        }
        for step in (0..3).rev() {
            let share = (tasks * round / kills - sent) / (step + 1);
            sandbox.send_batch((sent..sent + share).map(agent::task));
            sent += share;
            match random.u8(..16) {
                0 => sandbox.begin_outage([429, 500, 503][random.usize(..3)]),
                1 => sandbox.revoke(Rejection::Unauthorized),
                2 => sandbox.rotate().unwrap(),
                3..6 => sandbox.send_batch((0..10).map(|_| agent::task(random.usize(..sent)))),
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(
                random.u64(..if step == 0 { 60 } else { 250 }),
            ))
            .await;
        }
        assert!(bridge.is_running(), "seed {seed}, round {round}");
        busy += usize::from(sandbox.counts().leased > 0);
        bridge.kill();
        sandbox.end_outage();
        sandbox.restore();
    }

    let _bridge = site.start(BRIDGE);
    // The deadline is for each sign of progress, not for the whole backlog.
    while let answered = sandbox.counts().answered
        && answered < tasks
    {
        until("another answer", || sandbox.counts().answered > answered).await;
    }
    until("the archive", || {
        site.list("results").is_empty() && in_flight(&site) == json!([])
    })
    .await;
    until("temporary files to go", || {
        temporary_files(site.root()).is_empty()
    })
    .await;
    agent.check(&sandbox, &site);

    restarts.sort();
    let records = sandbox.records();
    let repeats = records
        .iter()
        .map(|task| task.serves.len() - 1)
        .sum::<usize>();
    println!(
        "seed {seed}: {tasks} tasks, {kills} kills ({busy} with leases open), {repeats} tasks served again"
    );
    let turned_away = sandbox.traffic().turned_away;
    let rejected = turned_away
        .iter()
        .filter(|request| request.status == 401)
        .count();
    println!(
        "{} requests met an outage and {rejected} a revoked token",
        turned_away.len() - rejected
    );
    println!(
        "start to first poll: median {:?}, most {:?}",
        restarts[restarts.len() / 2],
        restarts[restarts.len() - 1]
    );
    assert!(
        busy > 0 && repeats > 0,
        "the storm was too mild to show anything"
    );
}
