//! Tasks that wait for their attachments, or for their turn.

use super::says::Says;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Rig, URL, id, is_work_request, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Fault, Step, Survey, SyncTarget};
use crate::log_events::LogEvent;
use crate::wire::failure::Failure;
use crate::wire::request::Request;

fn with_files(id: &str, count: usize) -> Value {
    let marker = format!("[remote-media: {URL}/v1/media/file]");
    task(id, json!({"task": marker.repeat(count)}))
}

fn is_download(request: &Request) -> bool {
    matches!(request, Request::Download { .. })
}

fn downloads(rig: &Rig) -> usize {
    rig.out().into_iter().filter(|it| is_download(it)).count()
}

fn is_published(rig: &Rig, task: &str) -> bool {
    rig.news.contains(&LogEvent::Published(id(task)))
}

#[test]
fn a_task_waits_a_minute_for_the_one_before_it_in_its_room() {
    // No other timer may fall on the end of that minute.
    let mut rig =
        Rig::with(|settings| settings.scan_every = Some(seconds(3600))).start(Survey::default());
    rig.pass(Duration::from_millis(500));
    rig.serve([with_files("task-1", 1), task("task-2", json!({}))]);
    rig.pass(Duration::from_millis(59_999));
    assert!(!is_published(&rig, "task-2"));
    rig.pass(Duration::from_millis(1));
    assert!(is_published(&rig, "task-2") && !is_published(&rig, "task-1"));
}

#[test]
fn the_minute_in_line_counts_from_when_a_task_could_be_stored() {
    let mut rig = Rig::running();
    rig.fails = |step| matches!(step, Step::Commit(_)).then(|| Fault::Io("full".to_owned()));
    rig.serve([with_files("task-1", 1), task("task-2", json!({}))]);
    rig.pass(seconds(30));
    rig.fails = |_| None;
    rig.pass(seconds(60));
    assert!(!is_published(&rig, "task-2"));
    rig.pass(seconds(1));
    assert!(is_published(&rig, "task-2"));
}

#[test]
fn a_room_fetches_four_files_at_once() {
    for (tasks, files_each) in [(1, 6), (6, 1)] {
        let mut rig = Rig::running();
        rig.serve((0..tasks).map(|number| with_files(&format!("task-{number}"), files_each)));
        assert_eq!(downloads(&rig), 4, "{tasks} tasks");
    }
}

#[test]
fn nothing_is_fetched_for_a_task_until_its_round_is_synced() {
    let mut rig = Rig::running();
    rig.holds = |action| match action {
        Action::Write(steps) => {
            matches!(&steps[..], [Step::Sync(places)] if places.contains(&SyncTarget::State))
        }
        action => is_work_request(action),
    };
    rig.serve([with_files("task-1", 1)]);
    assert_eq!(downloads(&rig), 0);
    rig.release(|action| matches!(action, Action::Write(_)));
    assert_eq!(downloads(&rig), 1);
}

#[test]
fn nothing_is_fetched_for_an_ask_until_its_ack_is_accepted() {
    let (mut rig, mut ask) = (Rig::running(), with_files("task-1", 1));
    ask["ack_first"] = true.into();
    rig.serve([ask]);
    assert_eq!(downloads(&rig), 0);
    rig.reply(|_| true, Ok(Says::Accepted));
    assert_eq!(downloads(&rig), 1);
}

#[test]
fn a_task_whose_file_is_not_the_gateways_is_not_held() {
    let mut rig = Rig::running();
    let text = "[remote-media: https://elsewhere.example.org/v1/media/file]";
    rig.serve([
        task("task-1", json!({"task": text})),
        task("task-2", json!({"channel_id": "!other:example.org"})),
    ]);
    rig.news
        .retain(|news| matches!(news, LogEvent::Published(_)));
    assert_eq!(
        rig.news,
        ["task-1", "task-2"].map(|task| LogEvent::Published(id(task)))
    );
    assert_eq!(downloads(&rig), 0);
}

#[test]
fn a_file_that_cannot_be_saved_is_given_up_at_the_sixth_try() {
    let mut rig = Rig::running();
    rig.queue(with_files("task-1", 1));
    for _ in 0..6 {
        assert!(!is_published(&rig, "task-1"));
        rig.reply(is_download, Ok(Says::BadFile("denied".to_owned())));
        rig.pass(seconds(30));
    }
    assert!(is_published(&rig, "task-1"));
    assert!(
        rig.news
            .contains(&LogEvent::AttachmentLost(id("task-1"), "denied".to_owned()))
    );
}

#[test]
fn a_task_that_is_stored_during_a_stop_is_published_without_its_files() {
    let mut rig = Rig::running();
    rig.holds = |action| matches!(action, Action::LookUp(_));
    rig.serve([with_files("task-1", 1)]);
    rig.tell(Event::Stop);
    rig.holds = |_| false;
    rig.release(|_| true);
    assert!(is_published(&rig, "task-1") && rig.bridge.has_stopped());
    assert!(!rig.requests.iter().any(is_download));
}

fn saved() -> Says {
    Says::Saved {
        path: "/media/file".into(),
        size: 1,
    }
}

fn is_any_lost(rig: &Rig) -> bool {
    (rig.news.iter()).any(|news| matches!(news, LogEvent::AttachmentLost(..)))
}

#[test]
fn a_task_is_published_with_its_file_once_that_is_saved() {
    let mut rig = Rig::running();
    rig.queue(with_files("task-1", 1));
    rig.reply(is_download, Ok(saved()));
    assert!(is_published(&rig, "task-1") && !is_any_lost(&rig));
    assert_eq!(rig.task("task-1").downloads, [Path::new("/media/file")]);
}

#[test]
fn a_file_that_is_too_large_is_given_up_at_once_and_the_limit_is_named() {
    let mut rig = Rig::running();
    rig.queue(with_files("task-1", 1));
    rig.reply(is_download, Err(Failure::TooLarge(1000)));
    let why = "it is larger than the limit of 1000 bytes".to_owned();
    assert!(
        rig.news
            .contains(&LogEvent::AttachmentLost(id("task-1"), why))
    );
    assert!(is_published(&rig, "task-1"));
}

#[test]
fn a_file_is_not_given_up_however_long_the_disk_is_full() {
    let mut rig = Rig::running();
    rig.queue(with_files("task-1", 1));
    for _ in 0..10 {
        rig.reply(is_download, Ok(Says::DiskFull));
        assert_eq!(
            rig.condition(Code::SendsFailing).as_deref(),
            Some("cannot fetch an attachment of task-1: the disk is full")
        );
        rig.pass(seconds(30));
    }
    rig.reply(is_download, Ok(saved()));
    assert!(is_published(&rig, "task-1") && !is_any_lost(&rig));
}
