//! Every case of `results.json`.

use std::fs;

use bridge_tests::site::{as_posted, until};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::gateway::{DM, Route};
use super::rig::{BARRIER, Rig};
use super::vectors::{fits, run_each};

#[tokio::test(flavor = "multi_thread")]
async fn every_recorded_result_is_sent_as_expected() {
    run_each(include_str!("../../../vectors/results.json"), run).await;
}

const SENDS: [Route; 5] = [
    Route::Result,
    Route::Delivery,
    Route::Upload,
    Route::Message,
    Route::Download,
];

async fn run(mut rig: Rig, case: Value) {
    let given = rig.tree("results");
    let tasks = Vec::from_iter(
        [&case["earlier"]["task"], &case["task"]]
            .into_iter()
            .filter(|task| !task.is_null()),
    );
    tasks.iter().for_each(|task| rig.gateway.serve(task));
    rig.serve_barrier();
    rig.start();
    for task in tasks {
        rig.request(Route::Ack, task["id"].as_str().expect("an id"))
            .await;
    }
    if let Some(id) = case["earlier"]["task"]["id"].as_str() {
        rig.write(
            &format!("results/{id}.txt"),
            case["earlier"]["result"].as_str().expect("a result"),
        );
        until("the earlier answer", || {
            rig.path(&format!("tasks/archive/{id}.txt")).exists()
                && !rig.path(&format!("results/{id}.txt")).exists()
        })
        .await;
    }
    if case["delete_task_file"] == true {
        fs::remove_file(rig.path("tasks/task-1.txt")).expect("the task file");
    }
    script_replies(&rig, &case["replies"]);
    let earlier_sends = rig.gateway.seen(&SENDS).len();
    let content = content(&case["content"]);
    rig.write(
        &format!("results/{}", case["file"].as_str().expect("a name")),
        &content,
    );

    let expected = expected(&case);
    let check = || {
        let actual = observed(&rig, &case, &given, earlier_sends);
        if fits(&actual, &expected) {
            Ok(())
        } else {
            Err(format!("expected {expected}\nbut saw  {actual}"))
        }
    };
    rig.settles(check).await;
    for kept in rig.tree("results/undelivered") {
        assert_eq!(
            fs::read(rig.path(&format!("results/undelivered/{kept}"))).expect("a file"),
            content
        );
    }
}

fn script_replies(rig: &Rig, replies: &Value) {
    for (name, route) in [
        ("result", Route::Result),
        ("delivery", Route::Delivery),
        ("media", Route::Upload),
        ("room", Route::Message),
    ] {
        for reply in replies[name].as_array().into_iter().flatten() {
            let status: u16 = serde_json::from_value(reply[0].clone()).expect("a status");
            rig.gateway.reply_once(
                route,
                ResponseTemplate::new(status).set_body_json(&reply[1]),
            );
        }
    }
}

fn content(content: &Value) -> Vec<u8> {
    let Some(hex) = content["hex"].as_str() else {
        return content.as_str().expect("text").into();
    };
    (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hex"))
        .collect()
}

/// The recorded outcome, or the safe one where it needs a feature that this bridge leaves out.
fn expected(case: &Value) -> Value {
    let mut expect = case["expect"].clone();
    let result = |body: Value| json!({"route": "POST /v1/results", "body": body});
    let note_stem = |id| format!("proactive-undelivered-{id}.to-ag2space");
    let archived_note = |id| format!("archive/{}-{{{{TS}}}}.txt", note_stem(id));
    let note = |id| {
        let key = note_stem(id) + "~{{DIGEST}}#0";
        let body = json!({"op": "message", "room_id": DM, "body": "{{SET_ASIDE_NOTE}}", "dedupe_key": key});
        json!({"route": "POST /v1/room", "body": body})
    };
    let guard_records = expect
        .as_object_mut()
        .and_then(|expect| expect.remove("state"))
        .unwrap_or_default();
    let requests = &mut expect["requests"];
    match case["name"].as_str().expect("a name") {
        // The tier was noted when the task came.
        "owner-task-file-deleted" => {
            *requests = json!([result(as_posted(
                json!({"id": "task-1", "body": case["content"]})
            ))])
        }
        "second-result-after-delivery" => {
            expect["results"][1] = json!("undelivered/task-1-{{NS}}.txt")
        }
        // Until the owner decides, the answer lies where `outbox` lists it.
        _ if guard_records.to_string().contains("withheld") => {
            expect["results"] = json!(["undelivered/task-1-{{NS}}.txt"]);
            for request in expect["requests"].as_array_mut().expect("requests") {
                if let Some(buttons) = request["body"].get_mut("extra_content") {
                    let option = |word| json!({"label": "{{LABEL}}", "action": format!("{word} wr_{{{{DIGEST}}}}")});
                    *buttons = json!({"space.ag2.a2ui": {
                        "version": "0.9", "type": "buttons", "prompt": "{{REVIEW_QUESTION}}",
                        "options": [option("Yes"), option("No")],
                    }});
                }
            }
        }
        // The sender and the owner are told, and the task ends.
        "gateway-400" | "gateway-200-declines" => {
            let notice = result(as_posted(json!({"id": "task-1", "body": "{{NOTICE}}"})));
            *requests = json!([requests[0], notice, note("task-1")]);
            expect["results"] = json!([archived_note("task-1"), expect["results"][0]]);
            expect["tasks"] = json!(["archive/task-1.txt"]);
            expect["in_flight"] = json!([]);
        }
        "proactive-no-event-id" => {
            *requests = json!([requests[0], note("message-{{DIGEST}}")]);
            expect["results"] = json!([archived_note("message-{{DIGEST}}"), expect["results"][0]]);
        }
        // The room is not shown local directories.
        "attach-refused" => {
            requests[0]["body"]["body"] = json!(
                "three\n[attachment not sent: note.txt (path not allowlisted)]\n\
                 [attachment not sent: link (path not allowlisted)]\n[attachment not sent: missing.txt (no such file)]"
            );
        }
        "attach-upload-503" => {
            requests[1]["body"]["body"] = json!("chart\n[attachment not sent: a.txt (HTTP 503)]")
        }
        _ => {}
    }
    expect
}

fn observed(rig: &Rig, case: &Value, given: &[String], earlier_sends: usize) -> Value {
    let mut sends = rig.gateway.seen(&SENDS).split_off(earlier_sends);
    // The sender's notice and the owner's note go out side by side.
    sends.sort_by_key(|seen| {
        seen.body["dedupe_key"]
            .to_string()
            .contains("proactive-undelivered-")
    });
    let requests = sends
        .into_iter()
        .filter(|seen| !seen.body.to_string().contains(BARRIER))
        .map(|seen| {
            let route = format!("{} {}", seen.method, seen.path.trim_start_matches("/relay"));
            match &seen.body {
                Value::Null => json!({"route": route}),
                body => json!({"route": route, "body": body}),
            }
        });
    let suffix = case["env"]["GATEWAY_INSTANCE"]
        .as_str()
        .map(|name| format!(".{name}"))
        .unwrap_or_default();
    let ledger = rig.read(&format!("state/remote-task-inflight{suffix}.json"));
    let in_flight = ledger.map(|ledger| {
        let ids: Vec<String> = serde_json::from_str(&ledger).expect("a list of ids");
        Vec::from_iter(ids.into_iter().filter(|id| !id.contains(BARRIER)))
    });
    json!({
        "requests": requests.collect::<Vec<_>>(),
        "results": Vec::from_iter(rig.tree("results").into_iter().filter(|file| !given.contains(file))),
        "tasks": rig.tree("tasks"),
        "in_flight": in_flight,
    })
}
