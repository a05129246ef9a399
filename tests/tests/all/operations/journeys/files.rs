//! Files in both directions, what the agent is told, and where it works.

use std::fs;

use bridge_tests::site::{soon, until, until_hung_up};
use remote_gateway_bridge::sandbox::File;

use super::{AGENT, Chat, SAM, assert_has, command, guest, owner, sandbox};

#[tokio::test]
async fn a_picture_and_a_document_reach_the_agent() {
    let chat = Chat::start().await;
    let mut message = owner("{{files}}");
    let file = |name: &str, content: &[u8]| File {
        name: name.to_owned(),
        content: content.to_vec(),
    };
    message.files = vec![
        file("shot.png", b"\x89PNG\r\n\x1a\n"),
        file("plan.md", b"ship on Friday"),
    ];
    assert_has(
        &chat.ask(message).await,
        &["image image/png iVBORw0KGgo=", "ship on Friday"],
    );
}

#[tokio::test]
async fn the_agent_is_told_that_it_is_in_a_chat_who_writes_and_how_to_attach() {
    let chat = Chat::start().await;
    let mut message = owner("{{run true}}{{briefing}}{{echo}}");
    message.sender_name = Some("Olive".to_owned());
    assert_has(&chat.ask(message).await, &["chat", "Olive", "[file: "]);
}

#[tokio::test]
async fn a_file_in_the_working_directory_is_attached_for_the_owner_alone() {
    let chat = Chat::start().await;
    let whole = chat.site.path("project/notes.txt");
    for (path, count) in [(whole.to_str().unwrap(), 1), ("notes.txt", 2)] {
        chat.ask(owner(&format!("{{{{say here [file: {path}]}}}}")))
            .await;
        until("the upload", || {
            chat.sandbox.traffic().uploads.len() == count
        })
        .await;
    }
    let upload = chat.sandbox.traffic().uploads.remove(1);
    assert!(upload.filename == "notes.txt" && upload.content == "the notes");

    chat.site.write("outside.txt", "not for the chat");
    chat.ask(owner("{{say here [file: ../outside.txt]}}")).await;
    chat.shell(&["allow", SAM]).await.is(0, &[]);
    chat.ask(guest(SAM, "{{say here [file: notes.txt]}}")).await;
    chat.ask(owner("last")).await;
    assert_eq!(chat.sandbox.traffic().uploads.len(), 2);
}

#[tokio::test]
async fn a_teammate_gets_paths_in_the_working_directory_as_relative_ones() {
    let chat = Chat::start().await;
    chat.shell(&["allow", SAM]).await.is(0, &[]);
    let answer = chat.ask(guest(SAM, "{{run echo see $PWD/notes.txt}}"));
    assert_eq!(answer.await.trim(), "see notes.txt");
}

#[tokio::test]
async fn each_job_finds_the_directory_by_its_path() {
    let chat = Chat::start().await;
    assert_eq!(chat.ask(owner("{{run cat notes.txt}}")).await, "the notes");
    fs::rename(chat.site.path("project"), chat.site.path("old")).unwrap();
    chat.site.write("project/notes.txt", "a new clone");
    assert_eq!(
        chat.ask(owner("{{run cat notes.txt}}")).await,
        "a new clone"
    );
}

#[tokio::test]
async fn the_default_directory_is_the_current_one_unless_that_is_the_home() {
    let (sandbox, site) = sandbox().await;
    site.write("project/notes.txt", "the notes");
    let mut run = command(&site, &["run", "--acp", AGENT]);
    run.current_dir(site.path("project"));
    let mut bridge = site.spawn(run);
    let id = sandbox.send("{{run cat notes.txt}}");
    assert_eq!(soon(sandbox.answer(&id)).await.unwrap().body(), "the notes");
    bridge.stop().await;

    until_hung_up(&sandbox).await;
    let _bridge = site.spawn(command(&site, &["run", "--acp", AGENT]));
    let answer = soon(sandbox.answer(&sandbox.send("{{cwd}}")))
        .await
        .unwrap();
    assert_eq!(answer.body(), site.path("work").to_str().unwrap());
}
