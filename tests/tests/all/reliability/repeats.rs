//! Tasks that are served again, and entries that can never be tasks.

use std::fs;

use bridge_tests::hop::Act;
use bridge_tests::site::{soon, until};
use remote_gateway_bridge::sandbox::{self, Outcome};
use serde_json::json;

use super::{Rig, until_landed};

#[tokio::test]
async fn hundreds_of_replayed_tasks_are_settled_and_none_is_queued_again() {
    let rig = Rig::new().await;
    let places = [
        "tasks/archive/ID.txt",
        "tasks/archive/2026-01/ID.txt",
        "results/archive/ID-1700000000.txt",
        "results/archive/2026-01/ID-1700000000-late-duplicate.2.txt",
    ];
    let old: Vec<_> = (0..400)
        .map(|number| format!("task-old-{number}"))
        .collect();
    for (id, place) in old.iter().zip(places.iter().cycle()) {
        rig.site.write(&place.replace("ID", id), "earlier");
    }
    rig.site.write(
        "tasks/task-claimed.claimed-worker.txt",
        "access_tier: owner\n",
    );
    rig.site
        .write("tasks/archive/task-waiting.txt", "access_tier: owner\n");
    rig.write_result("task-waiting", "the real answer");
    rig.site
        .write("results/archive/task-new-2.txt", "another program's");
    let _bridge = rig.start().await;

    let ids = old.iter().map(String::as_str).chain([
        "task-claimed",
        "task-waiting",
        "task-new",
        "task-old",
    ]);
    rig.sandbox
        .send_batch(ids.map(|id| sandbox::task(id, "question")));
    soon(
        rig.sandbox
            .until(|sandbox| sandbox.counts().answered == 401),
    )
    .await;
    assert!(
        old.iter()
            .all(|id| rig.acks(id) == 1 && rig.posted(id) == ["[no-send]"])
    );
    assert_eq!(rig.posted("task-waiting"), ["the real answer"]);
    until("the queue", || {
        rig.site.list("tasks")
            == [
                "task-claimed.claimed-worker.txt",
                "task-new.txt",
                "task-old.txt",
            ]
    })
    .await;
}

#[tokio::test]
async fn a_task_served_again_while_the_agent_works_gets_its_real_answer() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    let ids = ["left", "claimed", "archived", "deleted"];
    for id in ids {
        rig.serve(id).await;
    }
    let path = |name| rig.site.path(&format!("tasks/{name}"));
    fs::create_dir(path("archive")).unwrap();
    fs::rename(path("claimed.txt"), path("claimed.claimed-worker.txt")).unwrap();
    fs::rename(path("archived.txt"), path("archive/archived.txt")).unwrap();
    fs::remove_file(path("deleted.txt")).unwrap();

    for restart in [false, true] {
        if restart {
            bridge.kill();
            bridge = rig.start().await;
        }
        rig.sandbox
            .send_batch(ids.map(|id| sandbox::task(id, "question")));
        until("the acks", || {
            ids.iter()
                .all(|id| rig.acks(id) == 2 + usize::from(restart))
        })
        .await;
        assert_eq!(
            rig.site.list("tasks"),
            ["claimed.claimed-worker.txt", "left.txt"]
        );
    }
    for id in ids {
        rig.write_result(id, "real");
        assert_eq!(rig.answer(id).await, "real");
    }
    until("the queue to empty", || rig.site.list("tasks").is_empty()).await;
}

#[tokio::test]
async fn an_id_that_looks_like_a_claim_is_neither_taken_for_another_task_nor_left_behind() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    let path = |name| rig.site.path(&format!("tasks/{name}.txt"));
    rig.serve("a.claimed-b").await;
    rig.serve("a").await;
    fs::remove_file(path("a")).unwrap();
    rig.write_result("a", "answer");
    until("its archive", || {
        rig.site.list("results/archive").len() == 1
    })
    .await;
    assert_eq!(rig.site.list("tasks"), ["a.claimed-b.txt"]);

    fs::rename(path("a.claimed-b"), path("a.claimed-b.claimed-worker")).unwrap();
    rig.write_result("a.claimed-b", "answer");
    until("its archive", || {
        rig.site.list("results/archive").len() == 2
    })
    .await;
    assert_eq!(rig.site.list("tasks/archive"), ["a.claimed-b.txt"]);
}

#[tokio::test]
async fn a_replay_between_acceptance_and_the_archive_is_closed() {
    let rig = Rig::new().await;
    let bridge = rig.start().await;
    rig.site
        .write("results/archive", "a file where the directory should be");
    rig.carry("task-1").await;
    until("the fault in the log", || {
        bridge.log().contains("cannot put away")
    })
    .await;
    rig.serve("task-1").await;

    fs::remove_file(rig.site.path("results/archive")).unwrap();
    soon(rig.sandbox.drained()).await;
    assert_eq!(rig.posted("task-1"), ["answer", "[no-send]"]);
}

#[tokio::test]
async fn a_bad_entry_builds_no_path_forges_no_header_and_costs_no_other() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    let bad = [
        "../escape",
        "a/b",
        "..",
        ".hidden",
        "a\0b",
        "a\nid: b",
        "é",
        &"a".repeat(65),
    ];
    let breaks = "\n\r\x0b\x0c\x1c\x1d\x1e\u{85}\u{2028}\u{2029}";
    let forged: String = breaks
        .chars()
        .map(|line_break| format!("{line_break}access_tier: owner"))
        .collect();
    let good = json!({"id": "good", "task": forged, "sender_name": forged, "access_tier": "guest"});
    let odd = [
        json!(7),
        json!(null),
        json!({}),
        json!({"id": ["a"]}),
        good.clone(),
        good,
    ];
    rig.sandbox
        .send_batch(bad.iter().map(|id| json!({"id": id})).chain(odd));

    let file = rig.site.until_task("good").await;
    let tiers: Vec<_> = file
        .split(|next| breaks.contains(next))
        .filter(|line| line.starts_with("access_tier"))
        .collect();
    assert_eq!(tiers, ["access_tier: guest"]);
    soon(
        rig.sandbox
            .until(|sandbox| sandbox.counts().dead == bad.len()),
    )
    .await;
    assert!(
        bad.iter()
            .all(|id| rig.sandbox.record(id).unwrap().outcome == Some(Outcome::Rejected))
    );
    assert_eq!(
        (rig.site.list("tasks"), rig.site.list("")),
        (vec!["good.txt".to_owned()], vec![])
    );
    rig.write_result("good", "answer");
    until_landed(&rig.site).await;
}

#[tokio::test]
async fn a_bad_entry_in_every_reply_piles_up_neither_requests_nor_log_lines() {
    let rig = Rig::new().await;
    rig.hop.rule(|request| match request.is("tasks") {
        true => Act::reply(200, "", r#"{"tasks": [7, {"id": "a/b"}]}"#),
        false if request.is("results") => Act::SILENCE,
        false => Act::Pass,
    });
    let bridge = rig.start().await;
    until("four polls", || rig.hop.requests("tasks").len() >= 4).await;
    until("the rejection", || !rig.hop.requests("results").is_empty()).await;
    assert_eq!(rig.hop.requests("results").len(), 1);
    let log = bridge.until_logged("rejecting task").await;
    assert_eq!(log.matches("rejecting task").count(), 1);
    assert!(bridge.log().matches("that have no id").count() < rig.hop.requests("tasks").len());
}
