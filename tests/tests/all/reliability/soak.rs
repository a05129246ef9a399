//! Steady traffic, under which nothing may grow.

use std::time::Duration;

use bridge_tests::agent::{self, Agent};
use bridge_tests::site::{Site, soon};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::{until_landed, vital};
use crate::BRIDGE;

const SAMPLES: usize = 20;

/// `SOAK_SECONDS` and `SOAK_TASKS` set the length and the load, to tell growth with time from growth with work.
#[tokio::test]
#[ignore = "takes twenty minutes"]
async fn memory_descriptors_and_threads_stay_flat() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    let (agent, bridge) = (Agent::start(&site), site.start(BRIDGE));
    let setting = |name, default| {
        std::env::var(name).map_or(default, |text| text.parse::<usize>().expect(name))
    };
    let (seconds, share) = (
        setting("SOAK_SECONDS", 1200),
        setting("SOAK_TASKS", 6000) / SAMPLES,
    );
    let mut beat =
        tokio::time::interval(Duration::from_secs(seconds as u64) / (share * SAMPLES) as u32);
    let mut samples = Vec::new();
    println!("sample, resident KiB, of which heap and stacks, descriptors, threads");
    for sample in 0..SAMPLES {
        for number in 0..share {
            beat.tick().await;
            sandbox.send_batch([agent::task(sample * share + number)]);
        }
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", bridge.pid()))
            .unwrap()
            .count() as u64;
        samples.push([
            vital(&bridge, "VmRSS"),
            vital(&bridge, "RssAnon"),
            descriptors,
            vital(&bridge, "Threads"),
        ]);
        println!("{} {:?}", sample + 1, samples[sample]);
    }
    soon(sandbox.drained()).await;
    until_landed(&site).await;
    agent.check(&sandbox, &site);

    // The least of five samples leaves out work that is under way. The first five are the warm-up.
    for (column, slack) in [512, 512, 4, 4].into_iter().enumerate() {
        let least = |from: usize| {
            samples[from..from + 5]
                .iter()
                .map(|sample| sample[column])
                .min()
                .unwrap()
        };
        assert!(
            least(SAMPLES - 5) <= least(5) + slack,
            "column {column} grew"
        );
    }
}
