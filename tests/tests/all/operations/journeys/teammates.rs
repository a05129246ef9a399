//! `allow`, and those whom it admits.

use std::os::unix::fs::PermissionsExt;

use bridge_tests::site::Site;
use serde_json::json;

use super::{Chat, KIM, SAM, ask, assert_has, guest, owner};

const LIST: &str = "state/allowed-senders.json";
const REFUSAL: &str = "not set up to take requests from you";

#[tokio::test]
async fn one_command_admits_one_sender_and_another_removes_them() {
    let chat = Chat::start().await;
    let refused = chat.send(guest(SAM, "hello"));
    assert_has(&chat.answer(&refused).await, &[REFUSAL]);
    chat.until_task_is(&refused, "refused").await;
    assert!(chat.until_posted(SAM).await.is_owner_dm);

    let directory = chat.site.path("project").display().to_string();
    let said = chat.shell(&["allow", SAM]).await;
    said.is(0, &["read any file in", &directory])
        .lacks("No bridge");
    let id = chat.send(guest(SAM, "hello"));
    assert_eq!(chat.answer(&id).await, "turn 1: hello");
    let task = chat.shell(&["tasks", &id, "--json"]).await.json();
    assert_eq!(task["tasks"][0]["tier"], "guest");
    assert_has(&chat.ask(guest(KIM, "hello")).await, &[REFUSAL]);
    assert_eq!(chat.ask(owner("hello")).await, "turn 1: hello");

    let heard = chat.heard();
    assert!(heard.contains(SAM) && !heard.to_lowercase().contains("codex"));

    chat.shell(&["allow", "--remove", SAM]).await.is(0, &[]);
    let id = chat.send(guest(SAM, "again"));
    chat.until_task_is(&id, "refused").await;
}

#[tokio::test]
async fn a_removed_senders_waiting_task_never_runs() {
    let chat = Chat::start().await;
    chat.shell(&["allow", SAM]).await.is(0, &[]);
    chat.begin(guest(SAM, "{{wait go}}{{say done}}")).await;
    let waiting = chat.queue(guest(SAM, "{{run touch queued}}")).await;
    chat.shell(&["allow", "--remove", SAM]).await.is(0, &[]);
    chat.site.write("project/go", "");
    chat.until_task_is(&waiting, "refused").await;
    assert!(!chat.has("queued"));
}

#[tokio::test]
async fn a_damaged_list_admits_nobody_and_is_not_overwritten() {
    let chat = Chat::start().await;
    let damaged = format!(r#"{{"allowed": ["{SAM}""#);
    chat.site.write(LIST, &damaged);
    assert_has(&chat.ask(guest(SAM, "hello")).await, &[REFUSAL]);
    for arguments in [&["allow"][..], &["allow", KIM], &["allow", "--remove", SAM]] {
        chat.shell(arguments).await.is(1, &[LIST, "admits nobody"]);
    }
    assert_eq!(chat.site.read(LIST).unwrap(), damaged);

    chat.site.write(LIST, format!("\u{feff}{damaged}]}}\r\n"));
    assert_eq!(chat.ask(guest(SAM, "hello")).await, "turn 1: hello");
}

#[tokio::test]
async fn the_list_is_each_instances_own_and_takes_only_whole_ids() {
    let mut site = Site::default();
    ask(&site, &["allow"]).await.is(0, &["Nobody"]);
    for text in [
        "sam",
        "@sam",
        "@sam:",
        "sam@example.org",
        "@*:example.org",
        "@Sam Lee:example.org",
        "@sam:example.org,",
        "@sam:example.org.",
        "@sam:example.org,@kim:example.org",
        "!ops:example.org",
        "",
    ] {
        ask(&site, &["allow", text]).await.is(2, &["whole id"]);
    }
    let local = "@kim:localhost:8448";
    ask(&site, &["allow", &format!(" {local}\n")])
        .await
        .is(0, &["No bridge"]);
    for is_new in [true, false] {
        assert_eq!(
            ask(&site, &["allow", SAM, "--json"]).await.json(),
            json!({"allowed": [local, SAM], "changed": is_new})
        );
    }
    assert_eq!(
        ask(&site, &["allow"]).await.out,
        format!("{local}\n{SAM}\n")
    );
    let mode = site.path(LIST).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    ask(&site, &["allow", "--remove", KIM])
        .await
        .is(1, &["not on the list"]);

    site.set("GATEWAY_INSTANCE", "dev");
    ask(&site, &["allow"]).await.is(0, &["Nobody"]);
}
