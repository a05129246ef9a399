//! A guest cannot crowd out the owner, or fill the disk.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::time::Duration;

use bridge_tests::site::{Site, eventually, soon, until, until_hung_up};
use remote_gateway_bridge::sandbox::{self, Options, Sandbox};
use serde_json::Value;

use crate::BRIDGE;

const ROOM: &str = "!shared:sandbox.invalid";
const MEDIA: &str = "state/remote-media";

async fn stage() -> (Sandbox, Site) {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let site = Site::on(&sandbox);
    (sandbox, site)
}

fn owners(id: &str, text: &str) -> Value {
    let mut task = sandbox::task(id, text);
    task["channel_id"] = ROOM.into();
    task
}

fn guests(sender: &str, number: usize, text: &str) -> Value {
    let mut task = owners(&format!("task-{sender}{number}"), text);
    task["user_id"] = format!("@{sender}:sandbox.invalid").into();
    task["access_tier"] = "guest".into();
    task
}

/// The markers of this many files of 100 KiB.
fn files(sandbox: &Sandbox, count: usize) -> String {
    let url = sandbox.add_media(vec![7; 100 << 10]);
    format!("[remote-media: {url} name=a.bin]").repeat(count)
}

fn said(sandbox: &Sandbox, words: &str) -> usize {
    let messages = sandbox.messages();
    messages.iter().filter(|it| it.body.contains(words)).count()
}

fn run(site: &Site, arguments: &[&str]) {
    let output = site.command(BRIDGE).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Serves a task, and gives how many of its files the agent got.
async fn fetched(sandbox: &Sandbox, site: &Site, task: Value) -> usize {
    let id = task["id"].as_str().unwrap().to_owned();
    sandbox.send_batch([task]);
    let file = site.until_task(&id).await;
    site.write(&format!("results/{id}.txt"), "seen");
    soon(sandbox.answer(&id)).await;
    file.matches("[File attached: ").count()
}

#[tokio::test]
async fn nothing_is_fetched_for_a_sender_whom_the_command_refuses() {
    let (sandbox, site) = stage().await;
    let mut command = site.command(BRIDGE);
    command.args(["run", "--exec", "cat"]);
    let _bridge = site.spawn(command);
    let text = files(&sandbox, 50);
    sandbox.send_batch((0..4).map(|number| guests("a", number, &text)));
    soon(sandbox.drained()).await;
    assert_eq!(site.list(MEDIA), [""; 0]);
}

#[tokio::test]
async fn a_senders_quota_outlasts_a_restart_and_is_freed_by_prune() {
    let (sandbox, mut site) = stage().await;
    site.set("REMOTE_BRIDGE_MEDIA_QUOTA_MB", "4");
    let (mut bridge, text) = (site.start(BRIDGE), files(&sandbox, 12));
    assert_eq!(fetched(&sandbox, &site, guests("a", 0, &text)).await, 10);
    assert_eq!(fetched(&sandbox, &site, guests("a", 1, &text)).await, 0);
    until("the condition", || {
        site.status()["conditions"][0]["code"] == "limit_reached"
    })
    .await;
    assert_eq!(fetched(&sandbox, &site, guests("b", 0, &text)).await, 10);
    assert_eq!(
        fetched(&sandbox, &site, owners("task-owner", &text)).await,
        12
    );
    until("a notice for each sender", || {
        said(&sandbox, "all of your files") == 2
    })
    .await;

    bridge.stop().await;
    until_hung_up(&sandbox).await;
    let _bridge = site.start(BRIDGE);
    assert_eq!(fetched(&sandbox, &site, guests("a", 2, &text)).await, 0);
    until("the files to be pruned", || {
        run(&site, &["prune", "--older-than", "0s"]);
        site.list(MEDIA).is_empty()
    })
    .await;
    assert_eq!(fetched(&sandbox, &site, guests("a", 3, &text)).await, 10);
}

#[tokio::test]
async fn even_the_owners_download_keeps_the_reserve_and_the_message_still_comes() {
    let (sandbox, mut site) = stage().await;
    site.set("REMOTE_BRIDGE_MIN_FREE_MB", "4000000000");
    let _bridge = site.start(BRIDGE);
    sandbox.send_batch([owners("task-1", &files(&sandbox, 2))]);
    let file = site.until_task("task-1").await;
    assert!(file.contains("too little free space"), "{file}");
    assert_eq!(site.list(MEDIA), [""; 0]);
}

#[tokio::test]
async fn the_owners_answer_passes_a_guests_in_their_room() {
    let (sandbox, site) = stage().await;
    let _bridge = site.start(BRIDGE);
    let flood = (0..200).map(|number| guests("a", number, "hello"));
    sandbox.send_batch(flood.chain([owners("task-owner", "hello")]));
    site.until_task("task-a199").await;
    sandbox.set_delay(Duration::from_millis(200));
    (0..200).for_each(|number| site.write(&format!("results/task-a{number}.txt"), "hello"));
    site.write("results/task-owner.txt", "hello");
    soon(sandbox.answer("task-owner")).await;
    assert!(sandbox.counts().answered < 100, "{:?}", sandbox.counts());
}

#[tokio::test]
async fn the_owners_wake_hook_passes_a_guests() {
    let (sandbox, mut site) = stage().await;
    let hook = "sh -c 'echo $SPARROW_ACCESS_TIER >> woken; until [ -e go ]; do sleep 0.05; done'";
    site.set("REMOTE_TASK_ON_TASK", hook)
        .set("REMOTE_BRIDGE_MAX_HOOKS", "1");
    let _bridge = site.start(BRIDGE);
    sandbox.send_batch((0..20).map(|number| guests("a", number, "hello")));
    site.until_task("task-a19").await;
    sandbox.send_batch([owners("task-owner", "hello")]);
    soon(sandbox.until(|it| {
        it.record("task-owner")
            .is_some_and(|it| !it.acks.is_empty())
    }))
    .await;
    site.write("go", "");
    let place = eventually("the owner's hook", || {
        site.read("woken")?.lines().position(|tier| tier == "owner")
    });
    assert!(place.await <= 2);
}

#[tokio::test]
async fn guests_hooks_that_never_end_leave_a_place_for_the_owners() {
    let (sandbox, mut site) = stage().await;
    let hook =
        "sh -c 'echo $SPARROW_ACCESS_TIER >> woken; while [ -e woken ]; do sleep 0.05; done'";
    site.set("REMOTE_TASK_ON_TASK", hook)
        .set("REMOTE_BRIDGE_MAX_HOOKS", "3");
    let _bridge = site.start(BRIDGE);
    let has_woken = |tiers| site.read("woken").is_some_and(|woken| woken == tiers);
    sandbox.send_batch((0..20).map(|number| guests("a", number, "hello")));
    site.until_task("task-a19").await;
    until("two hooks", || has_woken("guest\nguest\n")).await;
    sandbox.send_batch([owners("task-owner", "hello")]);
    until("the owner's", || has_woken("guest\nguest\nowner\n")).await;
}

#[tokio::test]
async fn one_senders_reviews_are_a_few_messages_and_each_can_be_decided() {
    let (sandbox, site) = stage().await;
    let _bridge = site.start(BRIDGE);
    sandbox.send_batch((0..30).map(|number| guests("a", number, "hello")));
    site.until_task("task-a29").await;
    (0..30).for_each(|number| {
        site.write(
            &format!("results/task-a{number}.txt"),
            format!("{number} is in /home/me/notes"),
        )
    });
    soon(sandbox.drained()).await;
    let questions = || said(&sandbox, "is its answer sensitive?");
    until("the word that more wait", || {
        said(&sandbox, "More of my answers") == 1
    })
    .await;
    assert_eq!((questions(), sandbox.messages().len()), (3, 7));

    until("the last review", || {
        site.list("results/undelivered")
            .iter()
            .any(|name| name.starts_with("task-a29"))
    })
    .await;
    run(&site, &["outbox", "release", "task-a29"]);
    let is_released = || {
        sandbox
            .messages()
            .iter()
            .any(|it| it.room == ROOM && it.body.starts_with("29 is in"))
    };
    until("the release", is_released).await;
    assert_eq!(questions(), 3);

    sandbox.press(&sandbox.messages()[1], 0).unwrap();
    until("the next question", || {
        said(&sandbox, "kept private") == 1 && questions() == 3
    })
    .await;
    assert_eq!(said(&sandbox, "More of my answers"), 1);
}
