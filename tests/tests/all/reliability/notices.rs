//! When an answer cannot go out as it is, its sender and the owner each hear what they should, once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bridge_tests::hop::{Act, Request};
use bridge_tests::site::{eventually, soon, until};
use remote_gateway_bridge::sandbox::{self, OWNER_ROOM};
use serde_json::{Value, json};

use super::{Rig, until_landed};
use crate::BRIDGE;

const ROOM: &str = "!shared:sandbox.invalid";
const NOTICE: &str = "could not be delivered";

fn says(request: &Request, start: &str) -> bool {
    request.json["body"]
        .as_str()
        .is_some_and(|body| body.starts_with(start))
}

fn long_answer() -> String {
    (0..9000)
        .map(|line| format!("line {line}\n"))
        .collect::<String>()
        + "the end"
}

impl Rig {
    /// Serves a task in the shared room, with these fields besides.
    async fn serve_with(&self, id: &str, fields: Value) {
        let mut task = sandbox::task(id, "question");
        task["channel_id"] = ROOM.into();
        task.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        self.sandbox.send_batch([task]);
        until("the ack", || self.acks(id) > 0).await;
    }

    fn messages_in(&self, room: &str) -> Vec<String> {
        let messages = self.sandbox.traffic().room_messages.into_iter();
        let here = messages.filter(|message| message.json["room_id"] == room);
        here.map(|message| message.json["body"].as_str().unwrap().to_owned())
            .collect()
    }

    async fn note_about(&self, name: &str) -> String {
        let find = || {
            self.messages_in(OWNER_ROOM)
                .into_iter()
                .find(|note| note.contains(name))
        };
        eventually(&format!("a note about {name}"), find).await
    }

    async fn resend(&self, id: &str) {
        self.set_aside(id).await;
        let mut command = self.site.command(BRIDGE);
        command.args(["outbox", "resend", id]);
        assert_eq!(self.site.spawn(command).exit_code().await, Some(0));
    }
}

#[tokio::test]
async fn an_answer_that_is_too_large_goes_as_a_file_with_as_much_text_as_is_taken() {
    let rig = Rig::new().await;
    rig.hop.rule(|request| {
        let is_large = request.json["body"]
            .as_str()
            .is_some_and(|body| body.len() > 64 << 10);
        match request.json["id"] == "task-proxy" && is_large {
            true => Act::reply(413, "server: cloudflare\r\n", "<html>Too large</html>"),
            false => Act::Pass,
        }
    });
    let _bridge = rig.start().await;
    for (id, limit, start) in [
        ("task-proxy", None, "line 0\nline 1\n"),
        ("task-gateway", Some(64 << 10), "line 0\nline 1\n"),
        ("task-tiny", Some(200), "(This answer is too long"),
    ] {
        rig.sandbox.set_result_limit(limit);
        rig.serve_with(id, json!({"access_tier": "guest"})).await;
        rig.write_result(id, format!("[thread]\n{}", long_answer()));
        let posted = soon(rig.sandbox.answer(id)).await.unwrap();
        assert!(posted.body().starts_with(start) && posted.body().ends_with("answer.txt.)"));
        assert_eq!(posted.json["thread"], "ask");
    }
    let uploads = rig.sandbox.traffic().uploads;
    assert_eq!(uploads.len(), 3);
    assert!(
        uploads
            .iter()
            .all(|file| file.room == ROOM && file.content == long_answer())
    );
    until("the archive", || {
        rig.site.list("results/archive").len() == 3
    })
    .await;
    assert_eq!(rig.messages_in(OWNER_ROOM), [""; 0]);
}

#[tokio::test]
async fn whatever_keeps_an_answer_back_the_sender_and_the_owner_hear_of_it_once() {
    let rig = Rig::new().await;
    rig.hop.rule(|request| match () {
        () if says(request, "refuse") => Act::reply(422, "", "{}"),
        () if request.is("media") => Act::reply(413, "", "{}"),
        () => Act::Pass,
    });
    rig.sandbox.set_result_limit(Some(64 << 10));
    let mut bridge = rig.start().await;
    let cases = [
        ("task-refused", Some("refuse this".to_owned()), "HTTP 422"),
        ("task-huge", Some("x".repeat(9 << 20)), "8 MiB"),
        (
            "task-no-file",
            Some(long_answer()),
            "could not go as a file",
        ),
        ("task-link", None, "a link"),
    ];
    for (id, answer, why) in &cases {
        rig.serve_with(id, json!({})).await;
        let path = rig.site.path(&format!("results/{id}.txt"));
        match answer {
            Some(answer) => rig.write_result(id, answer),
            None => std::os::unix::fs::symlink("nowhere", path).unwrap(),
        }
        assert!(rig.answer(id).await.contains(NOTICE));
        assert!(rig.note_about(id).await.contains(why));
    }
    until("the notes to be archived", || {
        rig.site.list("results/archive").len() == 4
    })
    .await;
    bridge.stop().await;
    let _bridge = rig.start().await;
    rig.sandbox.replay_answered();
    soon(rig.sandbox.drained()).await;
    for (id, ..) in cases {
        assert_eq!(rig.posted(id)[1..], ["[no-send]"]);
    }
    assert_eq!(rig.messages_in(OWNER_ROOM).len(), 4);
    assert_eq!(rig.site.list("results/undelivered").len(), 4);
}

#[tokio::test]
async fn no_notice_goes_to_a_room_that_did_not_ask_the_agent() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    let for_another = json!({"addressed_to": "@other:sandbox.invalid"});
    for (id, fields) in [
        ("task-mention", json!({"owner_mentioned": "true"})),
        ("task-other", for_another.clone()),
    ] {
        rig.serve_with(id, fields).await;
        rig.write_result(id, "x".repeat(9 << 20));
        assert_eq!(rig.answer(id).await, "[no-send]");
        rig.note_about(id).await;
    }
    rig.serve_with("task-repeat", for_another).await;
    rig.write_result("task-repeat", "[deduped: task-unknown]");
    assert_eq!(rig.answer("task-repeat").await, "[no-send]");
    assert_eq!(rig.messages_in(ROOM), [""; 0]);
}

#[tokio::test]
async fn a_notice_that_is_owed_survives_a_kill_and_a_resend_still_reaches_the_room() {
    let rig = Rig::new().await;
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    rig.hop.rule(move |request| match () {
        () if !request.is("results") || !down.load(Ordering::SeqCst) => Act::Pass,
        () if says(request, "I wrote") => Act::reply(503, "", "{}"),
        () => Act::reply(422, "", "{}"),
    });
    let mut bridge = rig.start().await;
    for (id, answer) in [
        ("task-short", "answer".to_owned()),
        ("task-long", long_answer()),
    ] {
        rig.serve_with(id, json!({"thread_root": "$root"})).await;
        rig.write_result(id, answer);
        rig.set_aside(id).await;
    }
    bridge.kill();
    is_down.store(false, Ordering::SeqCst);
    let _bridge = rig.start().await;
    for (id, count) in [("task-short", 1), ("task-long", 2)] {
        assert!(rig.answer(id).await.contains(NOTICE));
        rig.resend(id).await;
        until("the answer", || rig.messages_in(ROOM).len() == count).await;
    }
    let (messages, traffic) = (rig.messages_in(ROOM), rig.sandbox.traffic());
    assert!(messages[0] == "answer" && messages[1].starts_with("line 0\n"));
    let mut posts = traffic.room_messages.iter();
    let last = posts.rfind(|post| post.json["room_id"] == ROOM).unwrap();
    assert_eq!(last.json["thread_root"], "$root");
    assert_eq!(traffic.uploads[0].content, long_answer());
    until_landed(&rig.site).await;
}

#[tokio::test]
async fn a_resend_that_may_have_been_posted_is_reported_only_to_the_owner() {
    let rig = Rig::new().await;
    rig.hop.rule(|request| match says(request, "answer") {
        true => Act::reply(if request.is("results") { 422 } else { 502 }, "", "{}"),
        false => Act::Pass,
    });
    let _bridge = rig.start().await;
    rig.serve_with("task-1", json!({})).await;
    rig.write_result("task-1", "answer");
    rig.answer("task-1").await;
    rig.note_about("HTTP 422").await;
    rig.resend("task-1").await;
    rig.note_about("may have been posted").await;
    assert!(
        rig.posted("task-1")[1..]
            .iter()
            .all(|body| body == "[no-send]")
    );
}

#[tokio::test]
async fn an_unknown_senders_lease_stays_open_until_a_serve_names_them() {
    let rig = Rig::new().await;
    rig.site
        .write("state/remote-task-inflight.json", r#"["task-1"]"#);
    rig.write_result("task-1", "answer");
    let _bridge = rig.start().await;
    assert!(rig.note_about("task-1").await.contains("headers are lost"));
    assert_eq!(rig.hop.requests("results").len(), 0);
    rig.serve_with("task-1", json!({})).await;
    assert!(rig.answer("task-1").await.contains(NOTICE));
}

#[tokio::test]
async fn the_sender_of_a_task_that_is_given_up_is_asked_to_send_it_again() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.serve_with("task-1", json!({})).await;
    bridge.stop().await;
    let file = rig.site.read("tasks/task-1.txt").unwrap();
    // Its file went to the archive long ago, and the ledger is rebuilt from the lists.
    std::fs::remove_dir_all(rig.site.path("state")).unwrap();
    std::fs::remove_file(rig.site.path("tasks/task-1.txt")).unwrap();
    rig.site.write("tasks/processed/task-1.txt", file);
    rig.site
        .write("state/remote-task-dormant.json", r#"{"task-1": 1}"#);
    let _bridge = rig.start().await;
    assert!(rig.answer("task-1").await.contains("send it again"));
    assert!(rig.note_about("task-1").await.contains("gave up"));
}

#[tokio::test]
async fn a_gateway_that_refuses_everything_starts_no_loop() {
    let mut rig = Rig::new().await;
    rig.site.set("GATEWAY_INSTANCE", "dev");
    rig.hop.rule(
        |request| match request.json["body"].is_string() && !says(request, "last") {
            true => Act::reply(400, "", "{}"),
            false => Act::Pass,
        },
    );
    let _bridge = rig.site.start(BRIDGE);
    rig.serve_with("task-1", json!({})).await;
    rig.write_result("task-dev~task-1", "answer");
    rig.write_result("proactive-1", format!("[channel: {ROOM}]\nnews"));
    until("each and its note", || {
        rig.site.list("results/undelivered").len() == 4
    })
    .await;
    rig.write_result("proactive-2", format!("[channel: {ROOM}]\nlast"));
    until("the last", || rig.site.list("results/archive").len() == 1).await;
    let tried = |route| {
        let requests = rig.hop.requests(route).into_iter();
        Vec::from_iter(
            requests.filter_map(|request| Some(request.json["body"].as_str()?.to_owned())),
        )
    };
    until("the notice", || tried("results").len() >= 2).await;
    assert_eq!([tried("results").len(), tried("room").len()], [2, 4]);
    assert!(
        tried("room")
            .iter()
            .any(|note| note.contains("my message proactive-1"))
    );
    assert_eq!(rig.site.list("results"), [""; 0]);

    rig.site.write(
        "results/undelivered/proactive-3-1700000000.txt",
        "the default instance's",
    );
    rig.site
        .write("results/undelivered/task-3-1700000000.txt", "so is this");
    let listed = rig
        .site
        .command(BRIDGE)
        .args(["outbox", "--json"])
        .output()
        .unwrap();
    let listed: Value = serde_json::from_slice(&listed.stdout).unwrap();
    assert_eq!(listed["items"].as_array().unwrap().len(), 4, "{listed}");
}

#[tokio::test]
async fn a_stale_lease_is_not_taken_for_a_missing_ack_route() {
    let rig = Rig::new().await;
    rig.hop.rule(
        |request| match request.is("ack") && request.json["id"] == "task-stale" {
            true => Act::reply(404, "", r#"{"reason": "stale lease generation"}"#),
            false => Act::Pass,
        },
    );
    let _bridge = rig.start().await;
    rig.sandbox
        .send_batch([sandbox::task("task-stale", "question")]);
    until("its ack", || !rig.hop.requests("ack").is_empty()).await;
    rig.write_result("task-stale", "answer");
    rig.answer("task-stale").await;
    rig.carry("task-next").await;
}
