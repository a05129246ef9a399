//! Results that are slow, late, second, stray, refused or stuck.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use serde_json::json;

use super::{Rig, in_flight, until_landed};

#[tokio::test]
async fn a_writer_that_pauses_is_sent_whole_even_across_a_repeat_and_a_restart() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    let mut file = File::create(rig.site.path("results/task-1.txt")).unwrap();
    rig.catch_up().await;
    // The pause falls inside a character.
    let (first, second) = "one — two".as_bytes().split_at(5);
    file.write_all(first).unwrap();
    rig.serve("task-1").await;
    rig.catch_up().await;
    bridge.kill();
    let _bridge = rig.start().await;
    rig.catch_up().await;
    file.write_all(second).unwrap();
    drop(file);
    until_landed(&rig.site).await;
    assert_eq!(rig.posted("task-1"), ["one — two"]);
}

#[tokio::test]
async fn a_blank_result_waits_for_its_text() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    rig.serve("task-1").await;
    rig.write_result("task-1", " \n");
    rig.catch_up().await;
    fs::write(rig.site.path("results/task-1.txt"), "answer").unwrap();
    assert_eq!(rig.answer("task-1").await, "answer");
}

#[tokio::test]
async fn a_result_is_sent_long_after_its_task_was_archived() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    bridge.stop().await;
    fs::create_dir(rig.site.path("tasks/archive")).unwrap();
    fs::rename(
        rig.site.path("tasks/task-1.txt"),
        rig.site.path("tasks/archive/task-1.txt"),
    )
    .unwrap();
    backdate(&rig, "tasks/archive/task-1.txt", 120);

    bridge = rig.start().await;
    until_landed(&rig.site).await;
    bridge.kill();
    let _bridge = rig.start().await;
    rig.write_result("task-1", "late");
    assert_eq!(rig.answer("task-1").await, "late");
}

#[tokio::test]
async fn a_second_result_is_set_aside_at_once_or_at_the_next_start() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.carry("task-1").await;
    rig.carry("task-2").await;
    until_landed(&rig.site).await;
    rig.write_result("task-1", "second");
    assert_eq!(rig.set_aside("task-1").await, "second");

    bridge.stop().await;
    rig.write_result("task-2", "second");
    let _bridge = rig.start().await;
    assert_eq!(rig.set_aside("task-2").await, "second");
    assert_eq!(
        [rig.posted("task-1"), rig.posted("task-2")],
        [["answer"], ["answer"]]
    );
}

#[tokio::test]
async fn a_stray_is_sent_only_if_it_is_ours_and_neither_fresh_nor_stale() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    for id in ["task-ours", "task-stale", "task-fresh"] {
        rig.serve(id).await;
    }
    bridge.stop().await;
    for record in ["remote-task-inflight.json", "gateway-ledger.sqlite3"] {
        fs::remove_file(rig.site.path("state").join(record)).unwrap();
    }
    rig.site.write(
        "tasks/task-foreign.txt",
        "id: task-foreign\nsource: discord\naccess_tier: owner\ntask: hello\n",
    );
    let minutes = [
        ("ours", 11),
        ("stale", 25 * 60),
        ("fresh", 1),
        ("foreign", 11),
        ("unknown", 11),
    ];
    for (name, age) in minutes {
        rig.write_result(&format!("task-{name}"), name);
        backdate(&rig, &format!("results/task-{name}.txt"), age);
    }

    let _bridge = rig.start().await;
    assert_eq!(
        rig.answer("task-ours").await,
        "(This answer was recovered after a delay.)\nours"
    );
    assert_eq!(rig.set_aside("task-stale").await, "stale");
    until("the rest to be left", || {
        rig.site.list("results") == ["task-foreign.txt", "task-fresh.txt", "task-unknown.txt"]
    })
    .await;
    assert_eq!(rig.hop.requests("results").len(), 1);
}

#[tokio::test]
async fn a_refused_result_is_set_aside_intact_and_logged_once() {
    let rig = Rig::new().await;
    let refusals = [
        ("bad", 400, r#"{"error": "bad_body"}"#),
        ("gone", 404, ""),
        ("declined", 200, r#"{"ok": false}"#),
        ("errcode", 200, r#"{"errcode": "M_FORBIDDEN"}"#),
    ];
    rig.hop.rule(move |request| {
        let refusal = refusals
            .iter()
            .find(|(id, ..)| request.is("results") && request.json["id"] == *id);
        let refusal = refusal.filter(|_| request.json["body"] == "answer");
        refusal.map_or(Act::Pass, |(_, status, body)| Act::reply(*status, "", body))
    });
    let bridge = rig.start().await;
    for (id, ..) in refusals {
        rig.serve(id).await;
        rig.write_result(id, " [thread]\r\nanswer\r\n");
        assert_eq!(rig.set_aside(id).await, " [thread]\r\nanswer\r\n");
        assert!(rig.answer(id).await.contains("could not be delivered"));
    }
    until_landed(&rig.site).await;
    rig.serve("task-later").await;
    let log = bridge.until_logged("task-later came").await;
    assert_eq!(
        [
            rig.hop.requests("results").len(),
            log.matches("set aside").count()
        ],
        [2 * refusals.len(), refusals.len()]
    );
}

#[tokio::test]
async fn a_task_whose_result_was_set_aside_just_before_a_kill_leaves_flight() {
    let rig = Rig::new().await;
    rig.site
        .write("state/remote-task-inflight.json", r#"["task-1"]"#);
    rig.site
        .write("tasks/archive/task-1.txt", "access_tier: owner\n");
    rig.site.write(
        "results/undelivered/task-1-1700000000000000000.txt",
        "refused",
    );
    let _bridge = rig.start().await;
    rig.serve("task-1").await;
    assert_eq!(rig.answer("task-1").await, "[no-send]");
}

#[tokio::test]
async fn a_stuck_result_holds_up_no_other() {
    let rig = Rig::new().await;
    rig.hop.rule(|request| {
        match request.json["id"]
            .as_str()
            .filter(|_| request.is("results"))
        {
            Some("hung") => Act::SILENCE,
            Some("failing") => Act::reply(500, "", ""),
            _ => Act::Pass,
        }
    });
    let _bridge = rig.start().await;
    for id in ["hung", "failing", "open", "unreadable"] {
        rig.serve(id).await;
    }
    rig.write_result("hung", "answer");
    rig.write_result("failing", "first draft");
    let _open = File::create(rig.site.path("results/open.txt")).unwrap();
    fs::create_dir(rig.site.path("results/unreadable.txt")).unwrap();
    until("both posts", || rig.hop.requests("results").len() >= 2).await;

    rig.carry("task-1").await;
    until("only the stuck ones", || {
        in_flight(&rig.site) == json!(["failing", "hung", "open", "unreadable"])
    })
    .await;
    rig.write_result("failing", "rewritten");
    until("a try at the new text", || {
        let tries = rig.hop.requests("results");
        tries.iter().any(|post| post.json["body"] == "rewritten")
    })
    .await;
}

fn backdate(rig: &Rig, file: &str, minutes: u64) {
    let then = SystemTime::now() - Duration::from_secs(60 * minutes);
    File::open(rig.site.path(file))
        .unwrap()
        .set_modified(then)
        .unwrap();
}
