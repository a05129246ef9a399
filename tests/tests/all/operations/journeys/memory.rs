//! What the agent remembers, and the processes that hold it.

use std::fs;

use bridge_tests::site::{is_running, until};

use super::{Chat, KIM, OPS, SAM, assert_has, guest, owner, owner_in};

#[tokio::test]
async fn each_room_thread_and_teammate_has_a_conversation_that_survives_a_restart() {
    let mut chat = Chat::start().await;
    for sender in [SAM, KIM] {
        chat.shell(&["allow", sender]).await.is(0, &[]);
    }
    let places = |text: &str| {
        let mut threaded = owner_in(OPS, text);
        threaded.thread = Some("$release".to_owned());
        let others = [guest(SAM, text), guest(KIM, text)];
        [owner(text), owner_in(OPS, text), threaded]
            .into_iter()
            .chain(others)
            .enumerate()
    };
    for (number, mut message) in places("") {
        message.text = format!("word {number}");
        assert_eq!(chat.ask(message).await, format!("turn 1: word {number}"));
    }
    chat.restart().await;
    for (number, message) in places("{{recall}}") {
        assert_eq!(chat.ask(message).await, format!("word {number}"));
    }
}

#[tokio::test]
async fn new_ends_one_conversation_for_good() {
    let mut chat = Chat::start().await;
    chat.ask(owner_in(OPS, "kept")).await;
    for command in ["/new", "!new"] {
        assert_eq!(chat.ask(owner("one")).await, "turn 1: one");
        assert_has(&chat.ask(owner(command)).await, &["new conversation"]);
    }
    chat.restart().await;
    assert_eq!(chat.ask(owner("two")).await, "turn 1: two");
    assert_eq!(chat.ask(owner_in(OPS, "{{recall}}")).await, "kept");
}

#[tokio::test]
async fn the_room_is_told_once_when_a_conversation_cannot_be_resumed() {
    let mut chat = Chat::start().await;
    chat.ask(owner("one")).await;
    chat.restart().await;
    fs::remove_dir_all(chat.site.path(".scripted-agent/sessions")).unwrap();
    assert_eq!(chat.ask(owner("two")).await, "turn 1: two");
    chat.until_posted("could not resume").await;
    assert_eq!(chat.ask(owner("three")).await, "turn 2: three");
    assert_eq!(chat.sandbox.messages().len(), 1);
}

#[tokio::test]
async fn prune_forgets_a_conversation_once_it_is_old_enough() {
    let mut chat = Chat::start().await;
    let id = chat.send(owner("one"));
    chat.until_task_is(&id, "answered").await;
    let kept = chat.shell(&["prune", "--older-than", "1h", "--json"]).await;
    assert_eq!(kept.json()["conversations"], 0);
    chat.restart().await;
    let id = chat.send(owner("two"));
    assert_eq!(chat.answer(&id).await, "turn 2: two");
    chat.until_task_is(&id, "answered").await;

    let refused = chat.send(guest(SAM, "hello"));
    chat.until_task_is(&refused, "refused").await;
    let prune = ["prune", "--older-than", "0s"];
    let trial = chat.shell(&[&prune[..], &["--dry-run"]].concat()).await;
    trial.is(0, &["Would forget 1 conversation"]);
    chat.shell(&prune).await.is(0, &["Forgot 1 conversation"]);
    chat.restart().await;
    assert_eq!(chat.ask(owner("three")).await, "turn 1: three");
}

#[tokio::test]
async fn a_conversation_stays_warm_and_live_ones_are_bounded() {
    let mut chat = Chat::start().await;
    assert!(chat.heard().is_empty());
    let first = chat.ask(owner("{{pid}}")).await;
    assert_eq!(chat.ask(owner("{{pid}}")).await, first);

    let mut processes = vec![first];
    for room in 0..8 {
        let room = format!("!room{room}:sandbox.invalid");
        processes.push(chat.ask(owner_in(&room, "{{pid}}")).await);
    }
    let is_live = |pid: &String| is_running(pid.parse().unwrap());
    until("the oldest to be closed", || !is_live(&processes[0])).await;
    assert_eq!(chat.ask(owner("resumed")).await, "turn 3: resumed");

    chat.bridge.stop().await;
    until("all to end", || !processes.iter().any(is_live)).await;
}

#[tokio::test]
async fn the_agent_never_has_the_token() {
    let mut chat = Chat::start().await;
    let secret = chat.sandbox.secret();
    chat.site.set("A_COPY", &secret).set("KEPT", "yes");
    chat.site.set("GATEWAY_CREDENTIALS_INJECTED", "1");
    chat.restart().await;
    chat.ask(owner("{{run env > env}}{{say done}}")).await;
    let variables = chat.site.read("project/env").unwrap();
    assert_has(&variables, &["KEPT=yes"]);
    assert!(!variables.contains(&secret) && !variables.contains("REMOTE_TASK_TOKEN"));
}
