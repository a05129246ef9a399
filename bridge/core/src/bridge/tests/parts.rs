//! Answers that are written in place, in parts.

use super::says::Says;
use serde_json::{Value, json};

use super::result_helpers::{OTHER_ROOM, is_message, is_result, messages_out, moves, results_out};
use super::rig::{DM, ROOM, Rig, seconds, task};
use crate::bridge::Event;
use crate::disk::{Activity, Stamp};
use crate::tasks::{Ending, Reason};
use crate::wire::failure::Failure;
use crate::wire::request::Request;

const NAME: &str = "task-1.txt";

/// As `>>` does it.
fn append(rig: &mut Rig, more: &str) {
    match rig.results.get_mut(NAME) {
        Some((stamp, text)) => {
            text.push_str(more);
            stamp.size = text.len() as u64;
        }
        None => rig.put(NAME, more),
    }
    rig.tell(Event::FileSeen(NAME.to_owned(), Activity::Closed));
}

fn after_first_part(fields: Value, first: &str) -> Rig {
    let mut rig = Rig::running();
    rig.queue(task("task-1", fields));
    append(&mut rig, first);
    rig.reply(is_result, Ok(Says::Accepted));
    rig.pass(seconds(1));
    rig
}

/// Accepts the messages that go out, and gives the room, the thread and the text of each.
fn posted(rig: &mut Rig) -> Vec<(String, Option<String>, String)> {
    let mut all = Vec::new();
    rig.pass(seconds(2));
    while rig.out().into_iter().any(is_message) {
        if let Request::Message(it) = rig.reply(is_message, Ok(Says::Posted("$e".into()))) {
            all.push((it.room, it.thread_root, it.body));
        }
        rig.pass(seconds(2));
    }
    all
}

fn bodies(rig: &mut Rig) -> Vec<String> {
    posted(rig).into_iter().map(|(.., body)| body).collect()
}

#[test]
fn a_later_part_follows_in_the_first_ones_room_and_thread() {
    for (fields, first, room, thread) in [
        (json!({}), "one\n", ROOM, None),
        (json!({"thread_root": "$t"}), "one\n", ROOM, Some("$t")),
        (json!({"source_message_id": "$m"}), "one\n", ROOM, None),
        (
            json!({"source_message_id": "$m"}),
            "[thread]\none\n",
            ROOM,
            Some("$m"),
        ),
        (
            json!({"thread_root": "$t"}),
            "[channel: !other:example.org]\none\n",
            OTHER_ROOM,
            None,
        ),
        (
            json!({}),
            "[channel: !other:example.org]\n",
            OTHER_ROOM,
            None,
        ),
    ] {
        let mut rig = after_first_part(fields, first).restart();
        for part in ["two", "three"] {
            append(&mut rig, &format!("{part}\n"));
            let expected = (room.to_owned(), thread.map(str::to_owned), part.to_owned());
            assert_eq!(posted(&mut rig), [expected], "{first}");
        }
        assert_eq!(rig.task("task-1").phase().state(), "answered");
        assert!(rig.out().is_empty() && rig.results.is_empty());
    }
}

#[test]
fn what_repeats_the_answer_is_not_posted_again() {
    let mut rig = after_first_part(json!({}), "1\n");
    for (written, new) in [
        ("1\n", None),
        ("\n", None),
        ("10\n", Some("10")),
        ("1\n10\n", None),
        ("1\n10\n11\n", Some("11")),
    ] {
        append(&mut rig, written);
        assert_eq!(bodies(&mut rig), Vec::from_iter(new), "{written:?}");
        assert_eq!(rig.task("task-1").phase().state(), "answered");
    }
}

#[test]
fn what_comes_late_by_rename_or_after_a_silence_is_a_second_result() {
    for (first, wait_s, by_rename) in [
        ("one", 60, false),
        ("one", 0, true),
        ("[no-send]", 0, false),
    ] {
        let mut rig = after_first_part(json!({}), first);
        rig.pass(seconds(wait_s));
        match by_rename {
            true => rig.write(NAME, "two"),
            false => append(&mut rig, "two"),
        }
        assert!(posted(&mut rig).is_empty());
        assert_eq!(moves(&rig)[1].ending, Ending::SetAside(Reason::Second));
    }
}

#[test]
fn a_later_part_meets_the_same_guard() {
    let mut rig = after_first_part(json!({"access_tier": "guest"}), "one\n");
    append(&mut rig, "it is in /home/me\n");
    assert!(posted(&mut rig).iter().all(|(room, ..)| room == DM));
    assert_eq!(rig.task("task-1").phase().state(), "held_for_owner");
}

#[test]
fn a_key_that_is_written_line_by_line_is_masked_in_every_part() {
    let mut rig = after_first_part(json!({}), "-----BEGIN PRIVATE KEY-----\n");
    for part in [
        "Ab+/".repeat(16),
        "Ab+/\n-----END PRIVATE KEY-----".to_owned(),
    ] {
        append(&mut rig, &part);
        let body = bodies(&mut rig).concat();
        assert!(
            body.contains("[REDACTED-Private Key]") && !body.contains("Ab+/"),
            "{body}"
        );
    }
    append(&mut rig, "done");
    assert_eq!(bodies(&mut rig), ["done"]);
}

#[test]
fn more_of_a_summary_goes_to_the_owner_alone() {
    let mut rig = after_first_part(json!({"owner_mentioned": "true"}), "one\n");
    assert_eq!(bodies(&mut rig), ["one"]);
    append(&mut rig, "two\n");
    assert_eq!(posted(&mut rig), [(DM.to_owned(), None, "two".to_owned())]);
    assert_eq!(rig.task("task-1").phase().state(), "silenced");
}

#[test]
fn what_was_appended_after_a_try_whose_reply_was_lost_still_follows() {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    append(&mut rig, "one\n");
    rig.reply(is_result, Err(Failure::Timeout));
    append(&mut rig, "two\n");
    rig.pass(seconds(1));
    let mut rig = rig.restart();
    assert_eq!(results_out(&rig), ["one\ntwo"]);
    rig.reply(is_result, Ok(Says::Duplicate));
    assert_eq!(messages_out(&rig, ROOM), ["two"]);
}

#[test]
fn what_a_power_cut_leaves_of_an_answer_that_has_gone_is_not_posted_again() {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    append(&mut rig, "one\ntwo\n");
    let (whole, _) = rig.results[NAME];
    rig.reply(is_result, Ok(Says::Accepted));
    rig.pass(seconds(1));
    let left = (Stamp { size: 4, ..whole }, "one\n".to_owned());
    rig.results.insert(NAME.to_owned(), left);
    let mut rig = rig.restart();
    assert_eq!(bodies(&mut rig), [""; 0]);
    assert!(rig.results.is_empty());
}
