//! `tasks`, and the log's lines about each task.

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use serde_json::{Value, json};

use super::Rig;

const STATES: [&str; 7] = [
    "answered",
    "silenced",
    "failed",
    "set_aside",
    "waiting",
    "sending",
    "fetching",
];
/// In every message and answer, and to be in no output.
const TEXT: &str = "marzipan";

/// Brings one task to each state, with that state as its id. The one that waits is a guest's.
async fn reach_every_state(rig: &Rig) {
    rig.hop.rule(|request| match request.json["id"].as_str() {
        _ if request.path.contains("/v1/media/") => Act::SILENCE,
        Some("set_aside") if request.is("results") => Act::reply(422, "", "{}"),
        Some("sending") if request.is("results") => Act::reply(503, "", "{}"),
        _ => Act::Pass,
    });
    for state in STATES {
        let fields = match state {
            "waiting" => json!({
                "task": TEXT, "access_tier": "guest", "channel_id": "!lobby:x", "user_id": "@g:x", "sender_name": "Visitor",
            }),
            "fetching" => {
                json!({"task": format!("{TEXT} [ag2space-media: {}/v1/media/a name=a.png]", rig.site.env["REMOTE_TASK_URL"].display())})
            }
            _ => json!({"task": TEXT}),
        };
        rig.serve_as(state, fields).await;
        match state {
            "waiting" | "fetching" => {}
            "silenced" => rig.write_result(state, "[no-send]"),
            "failed" => rig.write_result(state, "[deduped: not an id]"),
            _ => rig.write_result(state, TEXT),
        }
        rig.until_task_is(state, state).await;
    }
}

fn column<'a>(rows: &'a [Value], key: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[key].as_str().unwrap()).collect()
}

#[tokio::test]
async fn it_tells_what_became_of_each_task_with_the_bridge_running_or_not() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    reach_every_state(&rig).await;
    bridge.until_logged("task fetching came").await;
    for is_running in [true, false] {
        if !is_running {
            bridge.kill();
        }
        let all = rig.tasks(&["--since", "2d"]).await;
        assert_eq!([column(&all, "id"), column(&all, "state")], [STATES; 2]);
        for from in ["visitor", "@g:", "!lobby"] {
            let [task] = &rig.tasks(&["--from", from]).await[..] else {
                panic!("{from}")
            };
            assert_eq!(
                [&task["sender"], &task["room"], &task["tier"]],
                ["@g:x", "!lobby:x", "guest"]
            );
            assert!(task["received_at"].is_f64() && task["ended_at"].is_null());
        }
        let steps = rig.tasks(&["answered.txt"]).await[0]["steps"].take();
        let mut steps = column(steps.as_array().unwrap(), "step");
        // The ack's reply and the result race.
        steps.retain(|step| *step != "acknowledged");
        assert_eq!(steps, ["served", "published", "answer_found", "answered"]);

        let (table, one) = (
            rig.run(&["tasks"]).await.1,
            rig.run(&["tasks", "set_aside"]).await.1,
        );
        assert_eq!(table.lines().count(), 1 + STATES.len(), "{table}");
        assert!(
            one.contains("HTTP 422") && one.contains("outbox show set_aside"),
            "{one}"
        );
        assert!(!format!("{all:?}{table}{one}").contains(TEXT));
    }

    let log = bridge.log();
    for line in [
        "task waiting came, at tier guest",
        "task answered ended: answered",
        "task set_aside ended: set_aside",
    ] {
        assert_eq!(log.matches(line).count(), 1, "{line}");
    }
    assert!(!log.contains(TEXT));
}

#[tokio::test]
async fn it_says_when_there_is_nothing_to_tell_or_it_may_be_behind() {
    let rig = Rig::new().await;
    assert_eq!(rig.tasks(&[]).await, [Value::Null; 0]);
    assert!(rig.run(&["tasks"]).await.1.contains("no ledger"));
    assert!(!rig.site.path("state").exists());

    let mut bridge = rig.start().await;
    rig.serve("task-1").await;
    until("its line", || bridge.log().contains("task-1 came")).await;
    bridge.stop().await;
    assert_eq!(rig.run(&["tasks", "task-2"]).await.0, Some(1));
    assert_eq!(rig.run(&["tasks", "--state", "lost"]).await.0, Some(2));
    assert!(!rig.run(&["tasks"]).await.1.contains("out of date"));
    rig.site
        .write("state/gateway-status.json", r#"{"connected": true}"#);
    assert!(rig.run(&["tasks"]).await.1.contains("out of date"));
}

#[tokio::test]
async fn tasks_that_came_under_a_fast_clock_hide_no_later_ones() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    let mut ids = super::numbered("task-fast", 60);
    rig.carry_all(&ids).await;
    bridge.stop().await;
    rig.sql(super::NINE_DAYS_FAST);
    let _bridge = rig.start().await;
    for id in ["task-z", "task-a"] {
        rig.serve(id).await;
        ids.push(id.to_owned());
    }
    assert_eq!(column(&rig.tasks(&[]).await, "id"), ids);
    let table = rig.run(&["tasks"]).await.1;
    assert!(table.contains("task-a") && !table.contains("task-fast-0 "));
}
