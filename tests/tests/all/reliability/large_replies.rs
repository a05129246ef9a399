//! Replies from the gateway that are too large to hold in memory.

use std::time::Duration;

use bridge_tests::hop::Act;
use bridge_tests::site::{Process, until};
use remote_gateway_bridge::sandbox;
use serde_json::Value;

use super::Rig;
use crate::BRIDGE;

fn from_guest(id: &str, size: usize) -> Value {
    let mut task = sandbox::task(id, &"word ".repeat(size / 5));
    task["user_id"] = "@guest:sandbox.invalid".into();
    task["channel_id"] = "!shared:sandbox.invalid".into();
    task["access_tier"] = "guest".into();
    task
}

impl Rig {
    /// Starts a bridge, on Linux with 256 MiB of address space.
    fn start_capped(&self) -> Process {
        let cap = if cfg!(target_os = "linux") {
            "ulimit -v 262144"
        } else {
            ":"
        };
        let mut command = self.site.command("sh");
        command.args(["-c", &format!("{cap}; exec \"$0\""), BRIDGE]);
        self.site.spawn(command)
    }

    /// Waits for the owner's task, for as long as a debug build may need to read what is before it, and answers it.
    async fn answer_owner(&self, bridge: &mut Process) {
        for _ in 0..2400 {
            assert!(bridge.is_running(), "the bridge has ended");
            assert!(
                !bridge.log().contains("reply is larger"),
                "a reply was refused"
            );
            if self.acks("owners") > 0 {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        assert!(self.site.until_task("owners").await.contains("question"));
        assert_eq!(self.acks("owners"), 1);
        self.write_result("owners", "answer");
        assert_eq!(self.answer("owners").await, "answer");
    }
}

fn assert_peak_below(_bridge: &Process, _mebibytes: u64) {
    #[cfg(target_os = "linux")]
    {
        let peak = super::vital(_bridge, "VmHWM") >> 10;
        println!("peak memory: {peak} MiB");
        assert!(peak < _mebibytes, "{peak} MiB");
    }
}

#[tokio::test]
async fn the_owner_is_answered_behind_560_messages_of_60_kb() {
    let rig = Rig::new().await;
    let flood = (0..560).map(|number| from_guest(&format!("flood-{number}"), 60_000));
    rig.sandbox
        .send_batch(flood.chain([sandbox::task("owners", "question")]));
    let mut bridge = rig.start_capped();
    rig.answer_owner(&mut bridge).await;
    assert_peak_below(&bridge, 80);
}

#[tokio::test]
async fn a_task_past_its_limit_is_refused_aloud_and_costs_no_other() {
    let rig = Rig::new().await;
    rig.sandbox.send_batch([
        sandbox::task("before", "question"),
        from_guest("vast", 40 << 20),
        sandbox::task("owners", "question"),
    ]);
    let mut bridge = rig.start_capped();
    rig.answer_owner(&mut bridge).await;
    assert!(rig.answer("vast").await.contains("too large"));
    bridge
        .until_logged("vast: it is larger than the limit of 32 MiB")
        .await;
    rig.site.until_task("before").await;
    assert_eq!(rig.site.read("tasks/vast.txt"), None);
    assert_peak_below(&bridge, 100);
}

#[tokio::test]
async fn thirty_mib_of_unusable_entries_do_not_end_the_bridge() {
    let rig = Rig::new().await;
    let rejected =
        String::from_iter((0..60_000).map(|number| format!(r#"{{"id":"../{number:0240}"}},"#)));
    let skipped = "0,".repeat(((30 << 20) - rejected.len()) / 2);
    rig.hop.once(
        "tasks",
        Act::reply(200, "", &format!(r#"{{"tasks":[{rejected}{skipped}0]}}"#)),
    );
    rig.sandbox
        .send_batch([sandbox::task("owners", "question")]);
    let mut bridge = rig.start_capped();
    rig.answer_owner(&mut bridge).await;
    assert_peak_below(&bridge, 64);
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_a_failed_poll_whose_tasks_are_kept() {
    let rig = Rig::new().await;
    let tasks =
        (0..6).map(|number| sandbox::task(&format!("task-{number}"), &"word ".repeat(12_000)));
    let body = format!(
        r#"{{"tasks":[{}{{"id":"cut""#,
        String::from_iter(tasks.map(|task| format!("{task},")))
    );
    let broken = format!(
        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\nnot a chunk\r\n",
        body.len()
    );
    rig.hop.rule(move |request| match request.is("tasks") {
        true => Act::Send(broken.clone().into()),
        false => Act::Pass,
    });
    let _bridge = rig.site.start(BRIDGE);
    until("the whole tasks", || rig.site.list("tasks").len() == 6).await;
    until("the failure", || rig.site.status()["cause"] == "network").await;
    let status = rig.site.status();
    assert!(
        status["connected"] == false && status["last_ok_ts"].is_u64(),
        "{status}"
    );
}

#[tokio::test]
async fn a_300_mb_reply_without_a_task_is_refused() {
    let rig = Rig::new().await;
    rig.hop.once("tasks", Act::Flood(300));
    let bridge = rig.site.start(BRIDGE);
    bridge
        .until_logged("larger than the limit of 33554432 bytes")
        .await;
    assert_peak_below(&bridge, 64);
}

#[tokio::test]
async fn small_replies_and_fields_that_would_make_vast_trees_do_not_end_the_bridge() {
    let rig = Rig::new().await;
    let nested = r#"{"":"#.repeat(100) + "0" + &"}".repeat(100) + ",";
    let tree = |size: usize| format!(r#"{{"a":[{}0]}}"#, nested.repeat(size / nested.len() - 1));
    let mut poll = Some(format!(
        r#"{{"tasks":[{{"id":"click","task":"x","hitl_action":{}}}]}}"#,
        tree(4 << 20)
    ));
    let reply = tree(1 << 20);
    rig.hop
        .rule(move |request| match poll.take_if(|_| request.is("tasks")) {
            Some(poll) => Act::reply(200, "", &poll),
            None if request.is("agents") || request.path.contains("click") => {
                Act::reply(200, "", &reply)
            }
            None => Act::Pass,
        });
    rig.sandbox
        .send_batch([sandbox::task("owners", "question")]);
    let mut bridge = rig.start_capped();
    rig.answer_owner(&mut bridge).await;
    assert_peak_below(&bridge, 100);
}
