//! The home directory in `tests/workspaces/second-release`, which that release wrote, opens whole.

use std::fs;
use std::path::Path;

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use remote_gateway_bridge::sandbox;
use serde_json::{Value, json};

use super::{NINE_DAYS_FAST, Rig};

const WORKSPACE: &str = ".ag2-sparrow";
const ROOM: &str = "!shared:sandbox.invalid";
/// The owner may be told this, and a guest may not.
const PRIVATE: &str = "it is in /home/me/notes";
const STATES: [&str; 6] = [
    "task-answered answered",
    "task-refused set_aside",
    "task-review held_for_owner",
    "task-waiting waiting",
    "task-guest waiting",
    "task-held fetching",
];

fn copy_into(rig: &Rig, relative: &Path, token: &str) {
    let home = concat!(env!("CARGO_MANIFEST_DIR"), "/workspaces/second-release");
    let (path, name) = (Path::new(home).join(relative), relative.to_str().unwrap());
    if let Ok(entries) = fs::read_dir(&path) {
        for entry in entries {
            copy_into(rig, &relative.join(entry.unwrap().file_name()), token);
        }
    } else if name.contains(".sqlite3") {
        rig.site.write(name, fs::read(path).unwrap());
    } else {
        let text = fs::read_to_string(path).unwrap().replace("@TOKEN@", token);
        let root = rig.site.root().to_str().unwrap();
        rig.site.write(name, text.replace("@HOME@", root));
    }
}

/// A rig whose bridge has no setting but those in that release's config file.
async fn upgraded() -> Rig {
    let mut rig = Rig::new().await;
    let url = rig.site.env["REMOTE_TASK_URL"].display().to_string();
    let token = format!("{url}|{}", rig.sandbox.secret());
    copy_into(&rig, Path::new(""), &token);
    rig.site.env.retain(|name, _| name == "HOME");
    for (link, name) in [
        ("tasks", "task_dir"),
        ("results", "result_dir"),
        ("state", "state"),
    ] {
        std::os::unix::fs::symlink(Path::new(WORKSPACE).join(name), rig.site.path(link)).unwrap();
    }
    // The attachment is on the gateway, which has another port each time.
    let old_url = rig.site.status()["gateway"].take();
    let old_url = old_url.as_str().unwrap();
    rig.sql(&format!(
        "UPDATE tasks SET record = replace(record, '{old_url}', '{url}');
         UPDATE texts SET text = replace(text, '{old_url}', '{url}')"
    ));
    rig
}

#[tokio::test]
async fn commands_read_and_prune_it_before_the_first_start() {
    let rig = upgraded().await;
    assert_eq!(rig.states().await, STATES);
    assert!(rig.run(&["outbox"]).await.1.contains("task-review"));
    assert!(rig.run(&["doctor"]).await.1.contains("pass  ledger"));
    // Its files are as new as this test, and its steps may be dated later than this machine's clock.
    rig.sql("UPDATE tasks SET began = 1, record = json_set(record, '$.story', json('[{\"at\": 1, \"what\": \"served\"}]')) WHERE id = 'task-answered'");
    let (code, output) = rig.run(&["prune", "--older-than", "0s"]).await;
    assert_eq!(code, Some(0), "{output}");
    assert!(!rig.states().await.contains(&STATES[0].to_owned()));
    // The release that wrote it may still be running.
    let ledger = rusqlite::Connection::open(rig.site.path(super::LEDGER)).unwrap();
    let format = ledger.pragma_query_value(None, "user_version", |row| row.get(0));
    assert_eq!(format, Ok(1));
}

#[tokio::test]
async fn its_tasks_keep_their_order_though_its_clock_was_fast() {
    let rig = upgraded().await;
    rig.sql(NINE_DAYS_FAST);
    rig.hop.rule(|request| match request.is("photo") {
        true => Act::SILENCE,
        false => Act::Pass,
    });
    let _bridge = rig.start().await;
    rig.serve("task-new").await;
    let expected = [&STATES[..], &["task-new waiting"]].concat();
    assert_eq!(rig.states().await, expected);
}

#[tokio::test]
async fn every_task_review_attachment_pruned_id_and_setting_is_taken_over() {
    let rig = upgraded().await;
    let steps = rig.tasks(&["task-answered"]).await;
    // The sandbox did not serve the old tasks, so the hop answers for it.
    rig.hop.rule(|request| match request.json["id"].as_str() {
        _ if request.is("photo") => Act::reply(200, "", "PNG"),
        Some("task-waiting" | "task-guest" | "task-held") => Act::reply(200, "", r#"{"ok": true}"#),
        _ => Act::Pass,
    });
    let bridge = rig.start().await;

    let held = rig.site.until_task("task-held").await;
    let [photo] = &rig.site.list("state/remote-media")[..] else {
        panic!("{held}")
    };
    assert!(held.contains(photo.as_str()) && held.contains("look"));
    let photo = rig.site.read(&format!("state/remote-media/{photo}"));
    assert_eq!(photo.unwrap(), "PNG");
    assert_eq!(rig.tasks(&["task-answered"]).await, steps);
    for id in ["task-pruned-0", "task-pruned-2", "task-answered"] {
        rig.sandbox.send_batch([sandbox::task(id, "question")]);
        assert_eq!(rig.answer(id).await, "[no-send]");
        assert_eq!(rig.site.read(&format!("tasks/{id}.txt")), None);
    }

    let mut reply = sandbox::task("task-decision", "No");
    reply["reply_to_event"] = "$question".into();
    rig.sandbox.send_batch([reply]);
    rig.until_task_is("task-review", "released").await;
    assert_eq!(
        rig.run(&["outbox", "resend", "task-refused"]).await.0,
        Some(0)
    );
    let in_room = || {
        let messages = rig.messages().into_iter().filter(|(room, _)| room == ROOM);
        messages.map(|(_, text)| text).collect::<Vec<_>>()
    };
    until("both answers", || in_room().len() == 2).await;
    assert_eq!(in_room(), [PRIVATE, "a refused answer"]);

    for (id, answer) in [
        ("task-waiting", "an answer"),
        ("task-held", "an answer"),
        ("task-guest", PRIVATE),
    ] {
        rig.write_result(id, answer);
        let bodies = || {
            let requests = rig.hop.requests("results").into_iter();
            let own = requests.filter(|request| request.json["id"] == id);
            Vec::from_iter(own.map(|request| request.json["body"].clone()))
        };
        until(id, || !bodies().is_empty()).await;
        assert_eq!(bodies(), [answer.replace(PRIVATE, "[no-send]")]);
    }
    rig.serve_as("task-new", json!({"source": Value::Null}))
        .await;
    let file = rig.site.until_task("task-new").await;
    assert!(file.contains("from-the-config-file"), "{file}");
    assert!(!bridge.log().contains("rebuilding"));
}
