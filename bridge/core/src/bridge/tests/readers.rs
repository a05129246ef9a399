//! What is posted, given who can read the room and what a terminal would show.

use super::says::Says;
use serde_json::{Value, json};

use super::result_helpers::{OTHER_ROOM, messages_out, millis, results_out};
use super::rig::{AGENT, DM, OWNER, Rig, is_work_request, seconds, task};
use crate::bridge::Action;
use crate::wire::failure::Failure;
use crate::wire::request::Request;

const SECRET: &str = "use AKIAIOSFODNN7EXAMPLE now";
const MASKED: &str = "use [REDACTED-AWS Access Key] now";

fn answered(fields: Value, answer: &str) -> Rig {
    let mut rig = Rig::running();
    rig.queue(task("task-1", fields));
    rig.pass(seconds(5));
    rig.write("task-1.txt", answer);
    rig.pass(millis(1));
    rig
}

fn is_members(request: &Request) -> bool {
    matches!(request, Request::Members(_))
}

#[test]
fn a_secret_is_masked_unless_the_owner_alone_can_read_the_room() {
    for (fields, expected) in [
        (json!({}), MASKED),
        (json!({"channel_kind": "room"}), MASKED),
        (
            json!({"channel_kind": "dm", "room_member_count": 3}),
            MASKED,
        ),
        (
            json!({"channel_kind": "dm", "user_id": "@trusted:example.org"}),
            MASKED,
        ),
        (json!({"channel_kind": "dm", "channel_id": ""}), MASKED),
        (json!({"channel_id": DM, "room_member_count": 3}), MASKED),
        (json!({"channel_id": DM}), SECRET),
        (json!({"channel_kind": "dm"}), SECRET),
        (json!({"room_member_count": 2}), SECRET),
    ] {
        assert_eq!(
            results_out(&answered(fields.clone(), SECRET)),
            [expected],
            "{fields}"
        );
    }
}

#[test]
fn a_redirected_answer_and_a_message_are_judged_by_where_they_go() {
    for (room, expected) in [(OTHER_ROOM, MASKED), (DM, SECRET)] {
        let text = format!("[channel: {room}]\n{SECRET}");
        let rig = answered(json!({"channel_kind": "dm"}), &text);
        assert_eq!(results_out(&rig), [text.replace(SECRET, expected)]);
        let mut rig = Rig::running();
        rig.pass(seconds(5));
        rig.write("proactive-1.txt", &text);
        rig.pass(millis(1));
        assert_eq!(messages_out(&rig, room), [expected]);
    }
}

#[test]
fn the_dm_is_looked_at_again_before_a_secret_goes_there() {
    let three = [AGENT, OWNER, "@third:example.org"].map(str::to_owned);
    for (fields, found) in [
        (
            json!({"channel_id": DM, "channel_kind": "dm"}),
            Ok(Says::Members(three.into())),
        ),
        (json!({"channel_id": DM}), Err(Failure::Timeout)),
    ] {
        let mut rig = Rig::running();
        rig.queue(task("task-1", fields));
        rig.pass(seconds(5));
        rig.holds = |it| is_work_request(it) || matches!(it, Action::Send(_, it) if is_members(it));
        rig.write("task-1.txt", SECRET);
        rig.pass(millis(1));
        assert!(results_out(&rig).is_empty());
        rig.reply(is_members, found);
        assert_eq!(results_out(&rig), [MASKED]);
    }
}

#[test]
fn an_answer_that_goes_as_a_file_is_masked_too() {
    let mut rig = answered(json!({}), SECRET);
    let too_large = crate::wire::reply::Refusal {
        status: 413,
        name: None,
    };
    rig.reply(|_| true, Ok(Says::Refused(too_large)));
    assert!(matches!(rig.out()[..], [Request::UploadText { text, .. }] if text == MASKED));
}

#[test]
fn escape_codes_hide_no_marker_and_nothing_from_the_guard() {
    for (written, sent) in [
        ("\x1b[32mfine\x1b[0m\n", "fine"),
        ("\x1b[1m[no-send]\x1b[0m why", "[no-send]"),
        ("use AKIAIOSF\x1b[31mODNN7EXAMPLE\x1b[m now", MASKED),
    ] {
        assert_eq!(results_out(&answered(json!({}), written)), [sent]);
    }
    let mut rig = answered(
        json!({"access_tier": "guest"}),
        "in \x1b[34m/home/me\x1b[0m",
    );
    rig.pass(seconds(2));
    assert_eq!(rig.task("task-1").phase().state(), "held_for_owner");
    assert!(messages_out(&rig, DM)[0].contains("in /home/me"));
    rig.write(
        "proactive-1.txt",
        &format!("\x1b[0m[channel: {OTHER_ROOM}]\n\x1b[1mnews"),
    );
    assert_eq!(messages_out(&rig, OTHER_ROOM), ["news"]);
}
