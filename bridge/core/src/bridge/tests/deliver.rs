//! An answer's requests, and what their replies mean.

use super::says::Says;
use serde_json::json;

use super::result_helpers::{
    OTHER_ROOM, end_lookup, is_look, is_lookup, is_result, messages_out, refusal, refuse_result,
    results_out, with_tasks,
};
use super::rig::{ROOM, Rig, is_work_request, seconds, task};
use crate::bridge::Event;
use crate::disk::Survey;
use crate::link;
use crate::tasks::{Happening, Phase, Reason};
use crate::wire::failure::Failure;
use crate::wire::request::Request;

const WITH_FILE: &str = "[file: /tmp/a.png]\nanswer";

fn is_upload(request: &Request) -> bool {
    matches!(request, Request::Upload { .. })
}

/// A person resends the answer to a task from this room. The gateway refused the first, and gave this to the close.
fn resend(room: &str, to_close: Says, text: &str) -> Rig {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({"channel_id": room})));
    rig.write("task-1.txt", "refused");
    refuse_result(&mut rig);
    rig.reply(is_result, Ok(to_close));
    rig.pass(seconds(2));
    rig.holds = |action| is_work_request(action) || is_lookup(action);
    rig.write("task-1.txt", text);
    end_lookup(&mut rig, |known| known.is_resend_wanted = true);
    rig
}

#[test]
fn an_answer_that_can_go_at_once_is_read_only_once() {
    let mut rig = with_tasks(&["task-1"]);
    rig.holds = |action| is_work_request(action) || is_look(action);
    rig.write("task-1.txt", "answer");
    rig.release(is_look);
    assert_eq!(results_out(&rig), ["answer"]);
}

#[test]
fn an_answer_that_had_to_wait_is_read_afresh_in_its_turn() {
    let mut rig = with_tasks(&["task-1", "task-2"]);
    rig.write("task-1.txt", "first");
    rig.write("task-2.txt", "draft");
    rig.write("task-2.txt", "corrected");
    rig.reply(is_result, Ok(Says::Accepted));
    assert_eq!(results_out(&rig), ["corrected"]);
}

#[test]
fn a_text_waits_for_a_place_of_its_own_after_its_upload() {
    // That leaves one place for large results.
    let mut rig = Rig::with(|settings| settings.max_requests = 5).start(Survey::default());
    rig.queue(task("task-1", json!({"channel_id": OTHER_ROOM})));
    rig.queue(task("task-2", json!({})));
    let large = "x".repeat(20_000);
    rig.write("task-1.txt", &large);
    rig.write("task-2.txt", &format!("{WITH_FILE}{large}"));
    rig.reply(is_upload, Ok(Says::Accepted));
    assert_eq!(results_out(&rig).len(), 1);
    rig.reply(is_result, Ok(Says::Accepted));
    assert!(results_out(&rig)[0].starts_with("answer"));
}

/// An upload has been rejected, and the credential has worked since.
fn after_a_revocation(status: u16) -> Rig {
    let mut rig = with_tasks(&["task-1"]);
    rig.write("task-1.txt", WITH_FILE);
    rig.reply(is_upload, Err(Failure::Rejected(status)));
    rig.pass(seconds(6));
    rig.tell(Event::Link(link::Event::Probed(Ok(()))));
    rig.serve([]);
    rig
}

#[test]
fn an_upload_that_meets_a_second_revocation_is_still_sent() {
    for status in [401, 403] {
        let mut rig = after_a_revocation(status);
        rig.reply(is_upload, Err(Failure::Rejected(status)));
        rig.pass(seconds(30));
        rig.reply(is_upload, Ok(Says::Accepted));
        assert_eq!(results_out(&rig), ["answer"]);
    }
}

#[test]
fn an_upload_is_given_up_if_it_is_rejected_six_more_times_while_polls_succeed() {
    let mut rig = after_a_revocation(403);
    for _ in 0..6 {
        rig.pass(seconds(30));
        rig.reply(is_upload, Err(Failure::Rejected(403)));
    }
    assert_eq!(
        results_out(&rig),
        ["answer\n[attachment not sent: a.png (HTTP 403)]"]
    );
}

#[test]
fn an_upload_that_a_proxy_turns_away_six_times_is_given_up_and_the_text_goes() {
    let mut rig = with_tasks(&["task-1"]);
    rig.write("task-1.txt", WITH_FILE);
    for _ in 0..6 {
        rig.pass(seconds(30));
        rig.serve([]);
        rig.reply(is_upload, Err(Failure::Intermediary(403)));
    }
    assert!(results_out(&rig)[0].starts_with("answer\n[attachment not sent: a.png (HTTP 403"));
}

#[test]
fn the_story_tells_of_an_upload_only_if_it_was_sent() {
    for (response, is_told) in [(Says::Accepted, true), (Says::Refused(refusal()), false)] {
        let mut rig = with_tasks(&["task-1"]);
        rig.write("task-1.txt", WITH_FILE);
        rig.reply(is_upload, Ok(response));
        let mut steps = rig.task("task-1").story.steps().iter();
        assert_eq!(steps.any(|step| step.what == Happening::Uploaded), is_told);
    }
}

#[test]
fn a_resend_goes_as_a_message_if_the_gateway_already_has_a_result() {
    for duplicate in [Says::Duplicate, Says::Readable { is_duplicate: true }] {
        let mut rig = resend(ROOM, Says::Refused(refusal()), "answer");
        rig.reply(is_result, Ok(duplicate));
        assert_eq!(messages_out(&rig, ROOM), ["answer"]);
    }
}

#[test]
fn a_duplicate_resend_is_set_aside_if_its_task_names_no_room() {
    let mut rig = resend("", Says::Accepted, "answer");
    rig.reply(is_result, Ok(Says::Duplicate));
    let set_aside = Phase::SetAside(Reason::NowhereToPost);
    assert_eq!(*rig.task("task-1").phase(), set_aside);
}

#[test]
fn a_resend_of_up_to_48_kib_goes_as_text_and_a_longer_one_as_a_file() {
    for (length, is_file) in [(49_152, false), (49_153, true)] {
        let rig = resend(ROOM, Says::Accepted, &"x".repeat(length));
        let is_text_upload = |request| matches!(request, &Request::UploadText { .. });
        assert_eq!(rig.out().into_iter().any(is_text_upload), is_file);
        assert_eq!(messages_out(&rig, ROOM).is_empty(), is_file);
    }
}

#[test]
fn a_withheld_answer_stays_withheld_if_its_close_is_refused() {
    let mut rig = Rig::running();
    rig.queue(task(
        "task-1",
        json!({"channel_id": "", "access_tier": "guest"}),
    ));
    rig.write("task-1.txt", WITH_FILE);
    refuse_result(&mut rig);
    let phase = &rig.task("task-1").phase();
    assert!(matches!(phase, Phase::SetAside(Reason::Withheld(_))));
}

#[test]
fn nobody_is_told_of_a_silence_that_is_refused() {
    for silence in ["[no-send]", "[REPLIED]"] {
        let mut rig = with_tasks(&["task-1"]);
        rig.write("task-1.txt", silence);
        refuse_result(&mut rig);
        rig.pass(seconds(5));
        assert_eq!(rig.task("task-1").phase().state(), "set_aside");
        assert!(rig.out().is_empty());
    }
}
