//! `/stop` and `/status`.

use serde_json::json;

use super::*;

#[test]
fn a_stop_ends_the_job_and_its_queue_and_keeps_what_was_said() {
    for word in ["/stop", "!stop", "Stop.", "> quoted\n\n/stop"] {
        let mut rig = working();
        rig.run(saying("task-1", "a"));
        rig.serve([saying("task-2", "b")]);
        rig.serve([saying("task-3", "c"), saying("stop", word)]);
        assert_eq!(rig.orders, [Order::Cancel(id("task-1"))]);
        rig.end("task-1", Outcome::Cancelled("half".to_owned()));
        assert!(
            rig.result_of("task-1")
                .unwrap()
                .starts_with("half\n\n(Stopped")
        );
        assert_eq!(
            ["task-1", "task-2", "task-3"].map(|task| rig.state_of(task)),
            ["stopped"; 3]
        );
        assert!(rig.result_of("stop").unwrap().contains("2 messages"));
        assert_eq!(rig.run(saying("task-4", "d")).text, "d");
    }
}

#[test]
fn an_agent_that_ignores_the_cancel_is_killed_within_ten_seconds() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.serve([saying("stop", "/stop")]);
    rig.pass(seconds(8));
    assert_eq!(
        rig.orders,
        [Order::Cancel(id("task-1")), Order::Kill(id("task-1"))]
    );
}

#[test]
fn with_no_job_a_bare_stop_is_a_message() {
    assert_eq!(working().run(saying("task-1", "stop")).text, "stop");
}

#[test]
fn only_a_jobs_sender_and_the_owner_can_stop_it() {
    let mut rig = working_with(|worker| worker.least_tier = Tier::Guest);
    rig.run(saying("owners", "a"));
    rig.run(from_sam("sams", "b"));
    rig.serve([task(
        "kim",
        json!({"task": "/stop all", "user_id": "@kim:example.org", "access_tier": "guest"}),
    )]);
    rig.serve([task(
        "other-room",
        json!({"task": "/stop", "channel_id": DM}),
    )]);
    assert_eq!(rig.orders, []);
    rig.serve([from_sam("sam-stops", "/stop")]);
    assert_eq!(rig.orders, [Order::Cancel(id("sams"))]);
    rig.serve([task("all", json!({"task": "/stop all", "channel_id": DM}))]);
    assert_eq!(rig.orders[1..], [Order::Cancel(id("owners"))]);
}

#[test]
fn status_counts_what_runs_and_waits_and_tells_a_guest_nothing_of_other_rooms() {
    let mut rig = working_with(|worker| worker.least_tier = Tier::Guest);
    rig.run(saying("task-1", "a"));
    rig.run(task("task-2", json!({"channel_id": DM})));
    rig.serve([saying("task-3", "b")]);
    rig.pass(seconds(30));
    rig.serve([saying("owners", "/status"), from_sam("sams", "/status")]);
    let here = "A job has been running here for 30 s.\nWaiting here: 1 message.";
    assert_eq!(rig.result_of("sams"), Some(here));
    assert_eq!(
        rig.result_of("owners").unwrap(),
        format!("{here}\nIn other rooms: 1 running, 0 waiting.")
    );
}

#[test]
fn a_sender_is_told_if_the_owner_stops_their_message_in_the_moment_that_it_comes() {
    let mut rig = working_with(|worker| worker.least_tier = Tier::Guest);
    rig.serve([from_sam("task-1", "a"), saying("stop", "/stop")]);
    assert!(rig.result_of("task-1").unwrap().contains("was stopped"));
}
