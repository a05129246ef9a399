//! Steady traffic, under which nothing may grow.

use std::time::Duration;

use bridge_tests::agent::{self, Agent};
use bridge_tests::site::{Site, soon};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::{until_landed, vital};
use crate::BRIDGE;

const MINUTES: usize = 20;
const TASKS_A_MINUTE: usize = 300;

#[tokio::test]
#[ignore = "takes twenty minutes"]
async fn memory_descriptors_and_threads_stay_flat() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    let (agent, bridge) = (Agent::start(&site), site.start(BRIDGE));
    let mut beat = tokio::time::interval(Duration::from_secs(60) / TASKS_A_MINUTE as u32);
    let mut samples = Vec::new();
    println!("minute, resident KiB, of which heap and stacks, descriptors, threads");
    for minute in 0..MINUTES {
        for number in 0..TASKS_A_MINUTE {
            beat.tick().await;
            sandbox.send_batch([agent::task(minute * TASKS_A_MINUTE + number)]);
        }
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", bridge.pid())).unwrap().count() as u64;
        samples.push([vital(&bridge, "VmRSS"), vital(&bridge, "RssAnon"), descriptors, vital(&bridge, "Threads")]);
        println!("{} {:?}", minute + 1, samples[minute]);
    }
    soon(sandbox.drained()).await;
    until_landed(&site).await;
    agent.check(&sandbox, &site);

    // The least of five samples leaves out work that is under way. The first five are the warm-up.
    for (column, slack) in [512, 512, 4, 4].into_iter().enumerate() {
        let least = |from: usize| samples[from..from + 5].iter().map(|sample| sample[column]).min().unwrap();
        assert!(least(MINUTES - 5) <= least(5) + slack, "column {column} grew");
    }
}
