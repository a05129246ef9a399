//! How much the core asks of the disk.
#![cfg(test)]

use std::time::Duration;

use gateway_bridge_core::bridge::{Action, Bridge, Event};
use gateway_bridge_core::context::Settings;
use gateway_bridge_core::disk::{Findings, Known, Step, Survey, perform};
use gateway_bridge_core::link::{Memory, Policy};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::text::tier_map::{Caps, Reading};
use gateway_bridge_core::time::{Instant, Moment};
use gateway_bridge_core::wire::reply::Batch;
use gateway_bridge_core::wire::request::Request;
use gateway_bridge_core::wire::served::Served;
use gateway_bridge_core::wire::token::BaseUrl;

const NOW: Moment = Moment {
    steady: Instant::ORIGIN,
    wall: 1.8e9,
};

/// Does the disk's work until an ack is due or nothing is. Gives the flushes, and whether it was an ack.
fn work(bridge: &mut Bridge) -> (usize, bool) {
    let mut flushes = 0;
    while let Some(action) = bridge.next_action(NOW) {
        let event = match action {
            Action::Send(_, Request::Ack { .. }) => return (flushes, true),
            Action::Load => Event::Loaded(Ok(Survey::default())),
            Action::LookUp(ids) => Event::LookedUp(Ok(Findings {
                allowed: Default::default(),
                conversations: Default::default(),
                known: vec![Known::default(); ids.tasks.len()],
                reviewed: Vec::new(),
                agent_id: None,
                local_time: String::new(),
                caps: Caps {
                    reading: Reading::Missing,
                    last_good: Default::default(),
                    default: Tier::Owner,
                    owner: None,
                },
            })),
            Action::Write(steps) => Event::Wrote(perform(steps, |step| {
                flushes += usize::from(matches!(
                    step,
                    Step::Sync(_) | Step::Commit(_) | Step::Preserve(_)
                ));
                Ok(())
            })),
            _ => continue,
        };
        bridge.handle(event, NOW);
    }
    (flushes, false)
}

/// A bridge to which a poll has just brought this many tasks.
fn with_tasks(count: usize) -> Bridge {
    let settings = Settings {
        link: Policy {
            poll_wait: Duration::from_secs(25),
            stall_limit: None,
            exit_when_stalled: false,
            probe_every: None,
            relink_retry: None,
            has_token_file: false,
        },
        url: BaseUrl::parse("https://gateway.example").unwrap(),
        instance: Default::default(),
        results_dir: "results".into(),
        provider: "remote".to_owned(),
        media_marker: "media".to_owned(),
        max_requests: 32,
        ack_cooldown: Duration::ZERO,
        scan_every: None,
        has_hook: false,
        worker: None,
        prune_after: None,
        has_notify: false,
        has_health_command: false,
        overdue_after: None,
        least_free_bytes: 0,
        approver: None,
        pid: 1,
    };
    let mut bridge = Bridge::new(settings, Memory::default(), NOW);
    work(&mut bridge);
    let tasks = (0..count).map(|n| Served::parse(&format!(r#"{{"id": "task-{n}"}}"#)).unwrap());
    let batch = Batch {
        tasks: tasks.collect(),
        ..Batch::default()
    };
    bridge.handle(Event::Polled(Ok(batch)), NOW);
    bridge
}

/// On macOS each sync step and each commit costs a full flush of the drive.
#[test]
fn three_flushes_lie_between_a_poll_reply_and_its_first_ack() {
    for count in [1, 1000] {
        let mut bridge = with_tasks(count);
        assert_eq!(work(&mut bridge), (3, true));
    }
}
