//! Changing between this bridge and the Python one, in one workspace, with tasks in flight.
//!
//! `.ci/changeover` installs the Python bridge and runs these.

use std::fs;
use std::path::Path;

use bridge_tests::site::{PYTHON, Site, soon, until, until_hung_up};
use remote_gateway_bridge::sandbox::{self, Options, Sandbox};
use rustix::process::Signal;

use crate::BRIDGE as OURS;

const ROOM: &str = "!shared:sandbox.invalid";

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn ours_refuses_to_start_beside_python() {
    second_is_refused(PYTHON, OURS).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn python_refuses_to_start_beside_ours() {
    second_is_refused(OURS, PYTHON).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn ours_takes_over_after_a_clean_stop() {
    second_finishes_the_work(PYTHON, Signal::TERM, OURS).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn ours_takes_over_after_sigkill() {
    second_finishes_the_work(PYTHON, Signal::KILL, OURS).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn python_takes_over_after_a_clean_stop() {
    second_finishes_the_work(OURS, Signal::TERM, PYTHON).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn python_takes_over_after_sigkill() {
    second_finishes_the_work(OURS, Signal::KILL, PYTHON).await;
}

async fn second_is_refused(first: &str, second: &str) {
    let (sandbox, site) = set_up().await;
    let first = site.start(first);
    queue(&sandbox, "task-before", "owner").await;
    until("its status", || site.status()["pid"] == first.pid()).await;
    assert_eq!(site.start(second).exit_code().await, Some(75));

    assert_eq!(
        site.json("state/locks/gateway-bridge.lock")["pid"],
        first.pid()
    );
    assert_eq!(site.status()["pid"], first.pid());
    queue(&sandbox, "task-after", "owner").await;
}

/// Every wait here gives up before a lease or a lock would run out, so neither can be what lets it pass.
async fn second_finishes_the_work(first: &str, signal: Signal, second: &str) {
    let (sandbox, site) = set_up().await;
    let mut first = site.start(first);
    for id in ["task-done", "task-between", "task-file", "task-claimed"] {
        queue(&sandbox, id, "owner").await;
    }
    queue(&sandbox, "task-guest", "guest").await;
    site.write("results/task-done.txt", "from the first");
    until("the first answer", || {
        ["results/archive", "tasks/archive"].map(|path| site.list(path).len()) == [1, 1]
    })
    .await;

    first.signal(signal);
    assert_eq!(
        first.exit_code().await,
        (signal == Signal::TERM).then_some(0)
    );
    site.write("results/task-between.txt", "written while no bridge ran");
    fs::rename(
        site.path("tasks/task-claimed.txt"),
        site.path("tasks/task-claimed.claimed-core-1.txt"),
    )
    .expect("a task file");

    let _second = site.start(second);
    site.write("results/chart.png", "PNG");
    site.write(
        "results/task-file.txt",
        format!("see [file: {}]", site.path("results/chart.png").display()),
    );
    // The same words pass for the owner and are withheld from a guest, so the tiers were carried over.
    site.write("results/task-claimed.txt", "it is in /home/me/notes");
    site.write("results/task-guest.txt", "it is in /home/me/notes");
    until("every task to be archived", || {
        site.list("tasks/archive").len() == 5
    })
    .await;
    // A withheld answer's task is closed only once the owner has been asked.
    soon(sandbox.drained()).await;

    for (id, answer) in [
        ("task-done", "from the first"),
        ("task-between", "written while no bridge ran"),
        ("task-file", "see"),
        ("task-claimed", "it is in /home/me/notes"),
        ("task-guest", "[no-send]"),
    ] {
        let record = sandbox.record(id).expect("a record");
        assert_eq!(
            Vec::from_iter(record.results.iter().map(sandbox::Posted::body)),
            [answer]
        );
        assert_eq!(record.serves.len(), 1, "{id}");
    }
    let uploads = sandbox.traffic().uploads;
    assert!(
        matches!(&uploads[..], [file] if file.room == ROOM && file.content == "PNG"),
        "{uploads:?}"
    );

    // What the first bridge finished is not run again when the gateway replays it.
    sandbox.send_batch([sandbox::task("task-done", "hello")]);
    soon(sandbox.drained()).await;
    assert_eq!(site.list("tasks"), [""; 0]);
}

async fn set_up() -> (Sandbox, Site) {
    assert!(Path::new(PYTHON).exists(), "run .ci/peers first");
    let sandbox = Sandbox::start(Options::default()).await.expect("a sandbox");
    let mut site = Site::on(&sandbox);
    site.set("REMOTE_TASK_POLL_WAIT", "1");
    (sandbox, site)
}

async fn queue(sandbox: &Sandbox, id: &str, tier: &str) {
    let mut task = sandbox::task(id, "hello");
    task["channel_id"] = ROOM.into();
    task["access_tier"] = tier.into();
    sandbox.send_batch([task]);
    until("an ack", || {
        sandbox
            .record(id)
            .is_some_and(|record| !record.acks.is_empty())
    })
    .await;
}

/// Each bridge answers one task from the last turn and one from the turn before, which was its own.
#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn they_take_turns_and_every_task_is_run_and_answered_once() {
    const TEXT: &str = "it is in /home/me/notes";
    let (sandbox, site) = set_up().await;
    let signals = [Signal::TERM, Signal::TERM, Signal::KILL, Signal::KILL];
    let turns = [OURS, PYTHON]
        .repeat(4)
        .into_iter()
        .chain([OURS])
        .zip(signals.into_iter().cycle());
    let (mut open, mut done) = (Vec::new(), Vec::new());
    for (turn, (program, signal)) in turns.enumerate() {
        let mut bridge = site.start(program);
        for (tier, wait, answer) in [("owner", 1, TEXT), ("guest", 2, "[no-send]")] {
            let id = format!("task-{tier}{turn}");
            queue(&sandbox, &id, tier).await;
            open.push((id, turn + wait, answer));
        }
        for (id, _, answer) in open.extract_if(.., |(_, due, _)| *due == turn) {
            site.write(&format!("results/{id}.txt"), TEXT);
            assert_eq!(
                soon(sandbox.answer(&id)).await.expect("an answer").body(),
                answer
            );
            done.push(id);
        }
        let mut waiting = Vec::from_iter(open.iter().map(|(id, ..)| format!("{id}.txt")));
        waiting.sort();
        until("the answered tasks to be put away", || {
            let in_flight = site.json("state/remote-task-inflight.json");
            site.list("tasks") == waiting && in_flight.as_array().map(Vec::len) == Some(open.len())
        })
        .await;

        sandbox.replay_answered();
        soon(sandbox.until(|sandbox| {
            (sandbox.counts().queued, sandbox.counts().leased) == (0, open.len())
        }))
        .await;
        until("the replays to be put away", || {
            site.list("results")
                .iter()
                .all(|name| !name.starts_with("task-"))
        })
        .await;
        assert_eq!(site.list("tasks"), waiting, "turn {turn}");
        bridge.signal(signal);
        bridge.exit_code().await;
        until_hung_up(&sandbox).await;
    }

    for id in &done {
        let results = sandbox.record(id).expect("a record").results;
        assert!(
            results[1..]
                .iter()
                .all(|result| result.body().starts_with("[no-send]")),
            "{id}: {results:?}"
        );
    }
    let listed = site
        .command(OURS)
        .args(["tasks", "--state", "waiting", "--json"])
        .output()
        .expect("a process");
    let listed: serde_json::Value = serde_json::from_slice(&listed.stdout).expect("JSON");
    assert_eq!(
        listed["tasks"].as_array().map(Vec::len),
        Some(open.len()),
        "{listed}"
    );
}
