//! Messages that nobody asked for, and the owner's DM.

use bridge_tests::site::until;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::gateway::{AGENT, DM, OWNER, ROOM, Route, members, ok, task};
use super::rig::{BARRIER, Rig};

/// Each message's room and text, sorted.
fn messages(rig: &Rig) -> Vec<Value> {
    let bodies = rig
        .gateway
        .bodies(Route::Message)
        .into_iter()
        .filter(|body| !body.to_string().contains(BARRIER));
    let mut messages: Vec<_> = bodies
        .map(|body| json!([body["room_id"], body["body"]]))
        .collect();
    messages.sort_by_key(Value::to_string);
    messages
}

async fn assert_left_alone(mut rig: Rig, files: &[(&str, &str)]) {
    files
        .iter()
        .for_each(|(name, text)| rig.write(&format!("results/{name}"), text));
    rig.start();
    // The pause after an empty poll outlasts the time that a new file is given to settle.
    rig.requests(Route::Poll, 2).await;
    rig.serve_barrier();
    rig.pass_barrier().await;
    assert_eq!(messages(&rig), [] as [Value; 0]);
    assert_eq!(
        rig.tree("results"),
        Vec::from_iter(files.iter().map(|(name, _)| *name))
    );
}

#[tokio::test]
async fn a_room_is_the_owners_dm_only_if_it_is_private_and_on_the_agents_server() {
    let agents = |id, owner, room| {
        ok(json!({"agents": [{"id": id, "owner": owner, "owner_dm_room": room}]}))
    };
    for (route, reply) in [
        (
            Route::Members,
            members(&[AGENT, OWNER, "@member:example.org"]),
        ),
        (Route::Members, members(&[AGENT, "@member:example.org"])),
        (Route::Members, ResponseTemplate::new(503)),
        (Route::Agents, agents("@peer:example.org", OWNER, DM)),
        (Route::Agents, agents(AGENT, OWNER, "!dm:example.net")),
    ] {
        let mut rig = Rig::new().await;
        rig.set("REMOTE_PROACTIVE_ROOM", ROOM);
        rig.gateway.reply_always(route, reply);
        assert_left_alone(rig, &[("proactive-1.txt", "private")]).await;
    }
}

#[tokio::test]
async fn files_that_are_another_programs_are_left_alone() {
    let files = [
        ("proactive-1.to-discord.txt", "for Discord"),
        (
            "proactive-2.txt",
            "[channel: !room:example.net]\nfor another server",
        ),
        ("proactive-3.txt", "[channel: C0123456789]\nfor Slack"),
        ("proactive-about-task-1--1.txt", "progress"),
        ("task-of-a-local-job.txt", "not in flight here"),
    ];
    assert_left_alone(Rig::new().await, &files).await;
}

#[tokio::test]
async fn a_named_instance_takes_only_files_that_name_a_room() {
    let mut rig = Rig::new().await;
    rig.set("GATEWAY_INSTANCE", "dev");
    assert_left_alone(
        rig,
        &[("proactive-1.txt", "for the default instance's owner")],
    )
    .await;
}

#[tokio::test]
async fn an_odd_file_blocks_no_later_one() {
    let mut rig = Rig::new().await;
    rig.write("results/proactive-1.txt", b"caf\xe9");
    rig.write("results/proactive-2.txt", "x".repeat(48 * 1024 + 1));
    rig.write("results/proactive-3.txt", "[no-send]");
    rig.write("results/proactive-4.txt", "last");
    rig.start();
    until("the files to go", || {
        rig.tree("results").iter().all(|file| file.contains('/'))
    })
    .await;
    until("the note", || rig.tree("results/archive").len() == 4).await;
    let messages = messages(&rig);
    assert!(messages[0].to_string().contains("my message proactive-2"));
    assert_eq!(
        messages[1..],
        [json!([DM, "caf\u{fffd}"]), json!([DM, "last"])]
    );
    assert_eq!(
        (
            rig.tree("results/archive").len(),
            rig.tree("results/undelivered").len()
        ),
        (4, 1)
    );
}

#[tokio::test]
async fn a_message_is_repeated_only_if_it_surely_was_not_posted() {
    for (status, sends, ends_in) in [
        (429, 2, "archive"),
        (503, 1, "undelivered"),
        (400, 1, "undelivered"),
    ] {
        let mut rig = Rig::new().await;
        rig.gateway
            .reply_once(Route::Message, ResponseTemplate::new(status));
        rig.write("results/proactive-1.txt", "reminder");
        rig.start();
        until(ends_in, || {
            rig.tree(&format!("results/{ends_in}")).len() == 1
        })
        .await;
        let mut messages = messages(&rig);
        messages.retain(|message| !message.to_string().contains("I set aside"));
        assert_eq!(messages, vec![json!([DM, "reminder"]); sends], "{status}");
    }
}

#[tokio::test]
async fn a_mentions_summary_never_reaches_a_room() {
    for has_dm in [true, false] {
        let mut rig = Rig::new().await;
        if !has_dm {
            rig.gateway
                .reply_always(Route::Agents, ok(json!({"agents": []})));
        }
        let mut mention = task("task-1", "hello");
        mention["owner_mentioned"] = "true".into();
        rig.gateway.serve(mention);
        rig.serve_barrier();
        rig.start();
        rig.request(Route::Ack, "task-1").await;
        rig.write("results/task-1.txt", format!("[channel: {ROOM}]\nsummary"));
        assert_eq!(
            rig.request(Route::Result, "task-1").await["body"],
            "[no-send]"
        );
        until("the archive", || rig.tree("tasks/archive").len() == 1).await;
        rig.pass_barrier().await;
        if has_dm {
            until("the summary", || !messages(&rig).is_empty()).await;
            assert_eq!(messages(&rig), [json!([DM, "summary"])]);
        } else {
            assert_eq!(messages(&rig), [] as [Value; 0]);
            assert!(
                rig.path("results/proactive-owner-mention-task-1.to-ag2space.txt")
                    .exists()
            );
        }
    }
}
