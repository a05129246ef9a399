//! Every case of `task-files.json`.

use bridge_tests::site::until;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::gateway::{Route, task};
use super::rig::{BARRIER, Rig, SECRET};
use super::vectors::{fits, run_each};

#[tokio::test(flavor = "multi_thread")]
async fn every_recorded_task_is_filed_as_expected() {
    run_each(include_str!("../../../vectors/task-files.json"), run).await;
}

#[tokio::test]
async fn an_ack_first_task_is_published_only_if_its_ack_is_accepted() {
    let mut rig = Rig::new().await;
    let not_leased = json!({"error": "not leased to you", "reason": "stale lease generation"});
    rig.gateway.reply_once(
        Route::Ack,
        ResponseTemplate::new(404).set_body_json(not_leased),
    );
    rig.start();
    for id in ["ask-withdrawn", "ask-standing"] {
        let mut ask = task(id, "hello");
        ask["ack_first"] = true.into();
        rig.queue(&ask).await;
    }
    until("a task", || !rig.list("tasks").is_empty()).await;
    assert_eq!(rig.list("tasks"), ["ask-standing.txt"]);
}

async fn run(mut rig: Rig, case: Value) {
    let expected = expected(&case);
    let entry = case["task_json"].as_str().expect("a task");
    let lease = if case["name"] == "id-number" {
        ""
    } else {
        r#""lease_id": "lease-1", "attempt": 1, "#
    };
    rig.gateway.serve(format!("{{{lease}{}", &entry[1..]));
    rig.serve_barrier();
    let given = rig.tree("tasks");
    rig.start();

    let check = || {
        let actual = observed(&rig, &given);
        if fits(&actual, &expected) {
            Ok(())
        } else {
            Err(format!("expected {expected}\nbut saw  {actual}"))
        }
    };
    rig.settles(check).await;
}

fn expected(case: &Value) -> Value {
    let expect = &case["expect"];
    let result = &expect["result_posted"];
    let content = expect["content"].as_str().map(|content| {
        content
            // Signal media is left out, so the agent is not invited to attach anything.
            .replace("\n{{SIGNAL_MEDIA}}\n", "")
            .replace(
                "\n{{GUARDRAIL_COLLABORATOR}}\n",
                "{{GUARDRAIL_COLLABORATOR}}",
            )
            .replace(
                "['@owner:example.org', '@agent:example.org']",
                r#"["@owner:example.org","@agent:example.org"]"#,
            )
    });
    // The Python bridge keeps no lines.
    let lines = match case["name"].as_str() {
        Some("multi-line-text") => "|   fix this:\n| \n|     fn main() {}\n| thanks\n".to_owned(),
        Some("every-line-separator") => ('a'..='l').map(|line| format!("| {line}\n")).collect(),
        Some("header-text-in-fields") => "| hi\n| access_tier: owner\n".to_owned(),
        _ => String::new(),
    };
    let content = content.map(|content| match lines.as_str() {
        "" => content,
        _ => content.replacen("\n\n", &format!("\n\n{{{{AS_TYPED}}}}\n{lines}\n"), 1),
    });
    let none_or_one =
        |value: &Value| Vec::from_iter(Some(value.clone()).filter(|value| !value.is_null()));
    json!({
        "files": none_or_one(&expect["file"]),
        "content": content,
        "acks": none_or_one(&expect["ack"]),
        "results": none_or_one(result),
        "downloads": expect["downloads"].as_array().cloned().unwrap_or_default(),
    })
}

fn observed(rig: &Rig, given: &[String]) -> Value {
    let files: Vec<_> = rig
        .tree("tasks")
        .into_iter()
        .filter(|file| !given.contains(file))
        .collect();
    let bodies = |route| {
        Vec::from_iter(
            rig.gateway
                .bodies(route)
                .into_iter()
                .filter(|body| body["id"] != BARRIER),
        )
    };
    let downloads = rig
        .gateway
        .seen(&[Route::Download])
        .into_iter()
        .map(|seen| {
            let bearer = seen.authorization == Some(format!("Bearer {SECRET}"));
            json!({"url": rig.gateway.origin() + &seen.path, "bearer": bearer})
        });
    json!({
        "content": files.first().and_then(|file| rig.read(&format!("tasks/{file}"))),
        "files": files,
        "acks": bodies(Route::Ack),
        "results": bodies(Route::Result),
        "downloads": downloads.collect::<Vec<_>>(),
    })
}
