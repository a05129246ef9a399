//! What reaches a room: no secret unless it is the owner's alone, and every word that was meant for it.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use bridge_tests::site::until;
use serde_json::json;

use super::Rig;

const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";

fn archived(rig: &Rig) -> String {
    let names = rig.site.list("results/archive").into_iter();
    let texts = names.filter_map(|name| rig.site.read(&format!("results/archive/{name}")));
    texts.collect()
}

#[tokio::test]
async fn a_room_of_three_gets_no_secret_in_the_text_or_a_file_and_the_archive_has_it_whole() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    // The token lies across the end of the first block that is searched.
    let log = format!("{}{TOKEN}\n", " ".repeat((256 << 10) - 20));
    rig.site.write("results/out/a.log", log);
    rig.site.write("results/out/b.log", "nothing private");
    let answer =
        format!("it is {TOKEN}.\n[file: ~/results/out/a.log]\n[file: ~/results/out/b.log]")
            .replace("~/results", rig.site.path("results").to_str().unwrap());

    let shared = json!({"channel_id": "!three:sandbox.invalid", "room_member_count": 3});
    rig.serve_as("task-1", shared).await;
    rig.write_result("task-1", &answer);
    assert_eq!(
        rig.answer("task-1").await,
        "it is [REDACTED-GitHub Token].\n\
         [attachment not sent: a.log (it holds what looks like a secret, and this room is not private)]"
    );
    assert_eq!(rig.hop.requests("media").len(), 1);
    until("the archive", || archived(&rig) == answer).await;

    rig.serve("task-2").await;
    rig.write_result("task-2", &answer);
    assert_eq!(rig.answer("task-2").await, format!("it is {TOKEN}."));
    assert_eq!(rig.hop.requests("media").len(), 3);
}

#[tokio::test]
async fn words_about_a_marker_are_posted_as_written_and_a_real_file_is_attached() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    let prose = "Write [file: <path>] on a line of its own, as in [send: report.pdf] or [attach: /path/to/it]:\n\
                 [file: {name}]\n```\n[dm-only]\n```";
    for tier in ["owner", "guest"] {
        rig.serve_as(tier, json!({"access_tier": tier})).await;
        rig.write_result(tier, prose);
        assert_eq!(rig.answer(tier).await, prose);
    }
    assert!(rig.hop.requests("media").is_empty());

    let [plain, odd] = ["results/out/a.png", "results/out/<b>.png"].map(|name| {
        rig.site.write(name, "picture");
        rig.site.path(name).display().to_string()
    });
    rig.serve("task-1").await;
    rig.write_result(
        "task-1",
        format!("see [file: {plain}]and [file: {odd}]here"),
    );
    assert_eq!(rig.answer("task-1").await, "see and here");
    assert_eq!(rig.hop.requests("media").len(), 2);
}

#[tokio::test]
async fn every_part_that_a_loop_appends_reaches_the_room_once_and_in_order() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    rig.serve_as("task-1", json!({"thread_root": "$root"}))
        .await;
    let parts = Vec::from_iter((1..=12).map(|number| format!("part {number}")));
    for (part, pause_ms) in parts.iter().zip([200, 55, 60, 70].into_iter().cycle()) {
        let path = rig.site.path("results/task-1.txt");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = File::options().append(true).create(true).open(path);
        file.unwrap()
            .write_all(format!("{part}\n").as_bytes())
            .unwrap();
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
    }
    let read = || {
        let later = rig.messages().into_iter().map(|(_, body)| body);
        Vec::from_iter(rig.posted("task-1").into_iter().chain(later)).join("\n")
    };
    until("the last part", || read().ends_with("part 12")).await;
    assert_eq!(read(), parts.join("\n"));
    let messages = rig.sandbox.messages();
    assert!(
        messages
            .iter()
            .all(|it| it.thread_root.as_deref() == Some("$root"))
    );
    rig.until_task_is("task-1", "answered").await;
    assert!(rig.site.list("results/undelivered").is_empty());
}
