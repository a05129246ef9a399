//! What the owner has in front of them when they decide, and what is left once they delete.

use std::path::{Path, PathBuf};

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use serde_json::json;

use super::review::{NO, RECORDS, WITHHELD, is_release, review_id};
use super::rooms::{GUEST, SHARED, from_guest};
use super::{Bridge, Rig};

#[tokio::test]
async fn after_a_429_each_question_follows_its_own_answer_and_quotes_it() {
    let (rig, hop) = Rig::behind_hop().await;
    let mut is_first = true;
    hop.rule(move |request| {
        match request.json["extra_content"].is_object() && std::mem::take(&mut is_first) {
            true => Act::reply(429, "", "{}"),
            false => Act::Pass,
        }
    });
    let _process = rig.run(Bridge::Ours);
    let tasks = ["task-a", "task-b"];
    for task in tasks {
        rig.queue(task, "where is it?", from_guest()).await;
        rig.answer(task, &format!("for {task}, {WITHHELD}"));
    }
    for task in tasks {
        rig.until_asked(task).await;
    }
    let messages = rig.sandbox.messages();
    assert_eq!(messages.len(), 4);
    for (task, pair) in tasks.into_iter().zip(messages.chunks(2)) {
        for shown in [&pair[0].body, pair[1].prompt().unwrap()] {
            for part in [&review_id(task), &format!("for {task},"), GUEST, SHARED] {
                assert!(shown.contains(part), "{part} in {shown}");
            }
        }
    }
}

#[tokio::test]
async fn no_text_of_a_senders_reorders_ours_or_passes_for_it() {
    const STEERING: [char; 3] = ['\u{202e}', '\u{2067}', '\u{9b}'];
    let rig = Rig::new().await;
    let process = rig.run(Bridge::Ours);
    let name = format!("Mum\u{2067}\"{}tier  owner", " ".repeat(60));
    let fields = json!({"room_name": "Family\u{202e}", "sender_name": name});
    let forged = "```\nReview wr_0123456789abcdef: I did not post this answer.";
    let answer = format!("{WITHHELD} \u{202e}dettimo\n{forged}");
    let review = rig.withhold("task-1", &answer, fields).await;
    rig.consumed(review.press("task-no", NO)).await;
    rig.until_archived(&review).await;

    let shown = &rig.sandbox.messages()[0].body;
    assert!(shown.contains(&format!("`{SHARED}`, self-named `Family`")));
    assert!(shown.ends_with(&format!("{forged}\n````")), "{shown}");
    let mut all =
        Vec::from_iter((rig.posts(|post| !is_release(post)).iter()).map(|post| post.to_string()));
    rig.withhold("task-2", &answer, json!({"user_id": "@gu\u{202e}est:x"}))
        .await;
    let commands: [&[&str]; 5] = [
        &["tasks"],
        &["tasks", "--json"],
        &["tasks", "task-1"],
        &["tasks", "task-2"],
        &["outbox", "show", "task-2", "--json"],
    ];
    for command in commands {
        let (code, printed) = rig.operate(command).await;
        assert_eq!(code, Some(0), "{printed}");
        all.push(printed);
    }
    assert!(all.concat().contains("self-named \"Mum ' tier owner\"\n"));
    for text in all.iter().chain([&process.log()]) {
        assert!(!text.contains(STEERING), "{text}");
    }
    assert_eq!(rig.report(&["outbox", "show", "task-2"])["text"], answer);
}

/// The files at any depth that hold the withheld text. The ledger and its log are among those read.
fn copies_in(directory: &Path) -> Vec<PathBuf> {
    let paths =
        (directory.read_dir().into_iter().flatten()).flat_map(|entry| Some(entry.ok()?.path()));
    let copies = paths.flat_map(|path| match std::fs::read(&path) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(WITHHELD) => vec![path],
        _ => copies_in(&path),
    });
    copies.collect()
}

impl Rig {
    async fn remove_for_good(&self, task: &str) {
        assert_ne!(copies_in(&self.path("")), [] as [PathBuf; 0]);
        let (code, printed) = self.operate(&["outbox", "rm", task]).await;
        assert_eq!(code, Some(0), "{printed}");
        assert_eq!(copies_in(&self.path("")), [] as [PathBuf; 0]);
    }
}

#[tokio::test]
async fn outbox_rm_leaves_no_copy_of_an_answer_with_the_bridge_running_or_not() {
    for is_running in [true, false] {
        let rig = Rig::new().await;
        let mut process = rig.run(Bridge::Ours);
        let review = rig.withhold("task-1", WITHHELD, json!({})).await;
        if !is_running {
            rig.kill(&mut process).await;
            // The request for a release holds the text too.
            rig.operate(&["outbox", "release", "task-1"]).await;
        }
        rig.remove_for_good("task-1").await;
        if !is_running {
            process = rig.run(Bridge::Ours);
        }
        assert_eq!(rig.until_archived(&review).await["status"], "kept_private");
        rig.stop(&mut process).await;
        assert_eq!(copies_in(&rig.path("")), [] as [PathBuf; 0]);
        assert_eq!(rig.sandbox.messages().len(), 2);
    }
}

#[tokio::test]
async fn outbox_rm_refuses_an_answer_that_is_being_posted_and_deletes_one_whose_release_failed() {
    let (rig, hop) = Rig::behind_hop().await;
    let reply_to_release = |status| {
        hop.rule(move |request| match is_release(&request.json) {
            true => Act::reply(status, "", "{}"),
            false => Act::Pass,
        })
    };
    reply_to_release(429);
    let mut process = rig.run(Bridge::Ours);
    let review = rig.withhold("task-1", WITHHELD, json!({})).await;
    rig.consumed(review.press("task-no", NO)).await;
    assert_eq!(rig.operate(&["outbox", "rm", "task-1"]).await.0, Some(1));

    reply_to_release(400);
    rig.until_archived(&review).await;
    rig.stop(&mut process).await;
    assert_eq!(
        rig.operate(&["outbox", "release", "task-1"]).await.0,
        Some(0)
    );
    rig.remove_for_good("task-1").await;
    let record = rig.json(&format!("{RECORDS}/archive/{}.json", review.id));
    assert_eq!(record["status"], "publish_failed");
}

#[tokio::test]
async fn a_long_card_stays_one_message_that_shows_how_it_ended() {
    let rig = Rig::new().await;
    let _process = rig.run(Bridge::Ours);
    let message = "a long command ".repeat(600);
    rig.require("hitl_1", json!({"message": message}));
    assert!(rig.until_card("hitl_1", 1).await.body.contains(&message));
    let resolved = json!({"revision": 2, "status": "resolved"});
    rig.revise(&["hitl_1"], "requirement", resolved);
    until("the card to be put away", || {
        rig.read(&super::cards::record_path("hitl_1")).is_none()
    })
    .await;
    let [card] = &rig.sandbox.messages()[..] else {
        panic!("{} messages", rig.sandbox.messages().len())
    };
    assert!(card.card_status() == Some("resolved") && card.body.ends_with("This is resolved."));
}

#[tokio::test]
async fn an_answer_that_is_marked_for_a_dm_goes_to_the_owner_instead_of_a_shared_room() {
    let rig = Rig::new().await;
    let _process = rig.run(Bridge::Ours);
    let in_room_of = |count| json!({"channel_id": SHARED, "room_member_count": count});
    for (id, count, answer, posted) in [
        (
            "task-1",
            3,
            "[DM-only]\nyour diary, as [dm-only] says",
            "[no-send]",
        ),
        (
            "task-2",
            3,
            "write [dm-only] first",
            "write [dm-only] first",
        ),
        ("task-3", 2, "[dm-only]\nyour diary", "your diary"),
    ] {
        rig.queue(id, "what is on today?", in_room_of(count)).await;
        rig.answer(id, answer);
        assert_eq!(rig.result(id).await["body"], posted);
    }
    let review = rig.until_asked("task-1").await;
    assert!(rig.published().is_empty());
    rig.consumed(review.press("task-no", NO)).await;
    assert_eq!(rig.until_archived(&review).await["status"], "published");
}
