//! Putting a withheld answer to the owner, and what they decide.

use super::says::Says;
use serde_json::{Value, json};

use super::owner::{
    is_agents, is_lookup, is_message, messages_out, naming, survey, unreachable_gateway, with_dm,
};
use super::rig::{DM, OWNER, ROOM, Rig, id, is_work_request, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Fault, Listing, Shared, Step, Survey};
use crate::tasks::{
    Decision, End, FoundReview, Happening, Import, Notice, Phase, Reason, ReviewStage,
    ShellRequest, Task,
};
use crate::wire::failure::Failure;
use crate::wire::ids::ReviewId;
use crate::wire::reply::Refusal;
use crate::wire::request::Request;

const WITHHELD: &str = "see /home/me/notes";

fn posted(event: &str) -> Result<Says, Failure> {
    Ok(Says::Posted(event.to_owned()))
}

fn refused() -> Result<Says, Failure> {
    Ok(Says::Refused(Refusal {
        status: 400,
        name: None,
    }))
}

fn is_result(request: &Request) -> bool {
    matches!(request, Request::Result { .. })
}

fn is_edit(request: &Request) -> bool {
    matches!(request, Request::Edit(..))
}

fn is_ledger_lookup(action: &Action) -> bool {
    matches!(action, Action::LookUp(_))
}

fn has_step(action: &Action, is_wanted: impl Fn(&Step) -> bool) -> bool {
    matches!(action, Action::Write(steps) if steps.iter().any(is_wanted))
}

fn is_started(task: &Task) -> bool {
    matches!(task.phase(), Phase::HeldForOwner(ReviewStage::Releasing { is_started, .. }) if *is_started)
}

/// Whether it is the write which says that a release is about to go.
fn records_release(action: &Action) -> bool {
    has_step(
        action,
        |step| matches!(step, Step::Commit(changes) if changes.tasks.iter().any(is_started)),
    )
}

fn withhold(rig: &mut Rig, id: &str) {
    let guest = json!({"user_id": "@guest:example.org", "access_tier": "guest"});
    rig.queue(task(id, guest));
    rig.write(&format!("{id}.txt"), WITHHELD);
}

/// A bridge that is showing the owner the answer to `task-1`. The question is to follow.
fn showing() -> Rig {
    let mut rig = with_dm();
    withhold(&mut rig, "task-1");
    rig
}

/// One that has asked, in the event `$question`, and closed the lease.
fn asked() -> Rig {
    let mut rig = showing();
    rig.reply(is_message, posted("$answer"));
    rig.reply(is_message, posted("$question"));
    rig.reply(is_result, Ok(Says::Accepted));
    rig
}

fn say(rig: &mut Rig, id: &str, word: &str) {
    let reply = json!({"task": word, "channel_id": DM, "reply_to_event": "$question"});
    rig.serve([task(id, reply)]);
}

/// Has a scan find a shell's request about `task-1`. The lookup that reads it waits for [`read_request`].
fn find_request(rig: &mut Rig) {
    rig.holds = |action| is_work_request(action) || is_ledger_lookup(action);
    rig.tell(Event::Scanned(Ok(Listing {
        decisions: vec![id("task-1")],
        is_watched: true,
        ..Listing::default()
    })));
    rig.holds = is_work_request;
}

fn read_request(rig: &mut Rig, request: &ShellRequest) {
    let Action::LookUp(lookup) = rig.take(is_ledger_lookup) else {
        unreachable!()
    };
    let mut findings = rig.look_up(&lookup);
    findings.known[0].decision = Some(request.clone());
    rig.tell(Event::LookedUp(Ok(findings)));
}

fn release_request(rig: &Rig) -> ShellRequest {
    let decision = Decision::Release(Some("edited".to_owned()));
    ShellRequest::new(rig.task("task-1"), decision)
}

fn last_step(task: &Task) -> &Happening {
    &task.story.steps().last().unwrap().what
}

/// The record of a review of `task-1`, as the Python bridge leaves it.
fn record(status: &str) -> Value {
    json!({
        "task_id": "task-1", "status": status, "withheld_body": WITHHELD, "context": {"channel_id": ROOM},
        "owner": OWNER, "dm_room_id": DM, "dm_event_id": "$question",
    })
}

/// A bridge that finds this record beside this ledger.
fn importing(review: ReviewId, record: &Value, recorded: Option<&Task>) -> Rig {
    let mut found = FoundReview::parse(review, record).unwrap();
    found.recorded = recorded.cloned();
    Rig::with(|_| {}).start(Survey {
        tasks: recorded.into_iter().cloned().collect(),
        import: Some(Import {
            reviews: vec![found],
            ..Import::default()
        }),
        ..survey()
    })
}

#[test]
fn the_owner_is_asked_once_and_the_lease_closed_once() {
    let mut rig = asked();
    rig.pass(seconds(5));
    assert!(rig.out().is_empty());
    say(&mut rig, "task-2", "yes");
    let is_close = |it: &&Request| matches!(it, Request::Result { id, .. } if id == "task-1");
    assert_eq!(rig.requests.iter().filter(is_close).count(), 1);
    let kept = Happening::Closed(End::KeptPrivate);
    assert_eq!(*last_step(rig.task("task-1")), kept);
}

#[test]
fn a_second_decision_is_told_how_the_first_stands() {
    for (first, release, notice) in [
        ("yes", None, Notice::AlreadyKeptPrivate),
        ("no", None, Notice::AlreadyReleased),
        ("no", Some(posted("$released")), Notice::AlreadyPosted),
        ("no", Some(refused()), Notice::ReleaseFailed),
    ] {
        let mut rig = asked();
        say(&mut rig, "task-2", first);
        if let Some(outcome) = release {
            rig.reply(is_message, outcome);
        }
        say(&mut rig, "task-3", "no");
        assert_eq!(rig.task("task-3").notice(), Some(notice));
    }
}

#[test]
fn past_a_thousand_open_reviews_an_answer_is_only_set_aside() {
    let open = asked().task("task-1").clone();
    let copy = |number| {
        let mut task = open.clone();
        task.id = id(&format!("task-old-{number}"));
        task.origin.as_mut().unwrap().trust.sender = Some(format!("@{number}:example.org"));
        task
    };
    let mut rig = Rig::with(|_| {}).start(Survey {
        tasks: (0..999).map(copy).collect(),
        ..survey()
    });
    withhold(&mut rig, "task-1");
    assert_eq!(rig.task("task-1").phase().state(), "held_for_owner");
    withhold(&mut rig, "task-2");
    rig.reply(is_result, Ok(Says::Accepted));
    assert_eq!(rig.task("task-2").phase().state(), "set_aside");
}

#[test]
fn the_answer_is_shown_again_if_the_dm_changes_before_the_question() {
    const NEW_DM: &str = "!new:example.org";
    let mut rig = showing();
    rig.holds = |action| is_work_request(action) || is_lookup(action);
    rig.pass(seconds(5));
    rig.reply(is_message, posted("$answer"));
    rig.reply(is_agents, naming(Some(NEW_DM)));
    rig.release(is_lookup);
    let out = messages_out(&rig);
    assert!(
        matches!(out[..], [(NEW_DM, body)] if body.contains(WITHHELD) && !body.contains("Reply")),
        "{out:?}"
    );
}

#[test]
fn a_decision_reaches_the_reviews_record_before_the_question_is_edited() {
    fn writes_record(action: &Action) -> bool {
        has_step(action, |it| matches!(it, Step::Share(_, Shared::Review(_))))
    }
    let mut rig = asked();
    rig.holds = |action| is_work_request(action) || writes_record(action);
    say(&mut rig, "task-2", "yes");
    assert!(!rig.out().into_iter().any(is_edit));
    rig.release(writes_record);
    assert!(rig.out().into_iter().any(is_edit));
}

#[test]
fn a_release_waits_until_a_ledger_that_was_lost_knows_of_it_again() {
    let mut rig = asked();
    rig.holds = |action| is_work_request(action) || records_release(action);
    say(&mut rig, "task-2", "no");
    rig.fails = |step| matches!(step, Step::Share(..)).then_some(Fault::LedgerLost);
    rig.release(records_release);
    assert_eq!(messages_out(&rig), []);
    rig.fails = |_| None;
    rig.release(records_release);
    assert_eq!(messages_out(&rig), [(ROOM, WITHHELD)]);
}

#[test]
fn a_release_is_not_spent_on_a_stop_or_an_outage_that_began_while_it_was_recorded() {
    for event in [Event::Stop, Event::Polled(Err(unreachable_gateway()))] {
        let mut rig = asked();
        rig.holds = |action| is_work_request(action) || records_release(action);
        say(&mut rig, "task-2", "no");
        rig.tell(event);
        rig.release(records_release);
        assert_eq!(messages_out(&rig), []);
        rig.holds = is_work_request;
        assert_eq!(messages_out(&rig.restart()), [(ROOM, WITHHELD)]);
    }
}

#[test]
fn a_release_from_a_shell_does_not_wait_for_another_try_at_asking() {
    let mut rig = showing();
    let request = release_request(&rig);
    find_request(&mut rig);
    read_request(&mut rig, &request);
    rig.reply(is_message, Err(unreachable_gateway()));
    assert_eq!(messages_out(&rig), [(ROOM, "edited")]);
    assert_eq!(rig.condition(Code::SendsFailing), None);
}

#[test]
fn a_release_that_is_decided_as_the_owner_is_about_to_be_asked_takes_its_turn_in_its_room() {
    let mut rig = showing();
    rig.queue(task("task-2", json!({})));
    rig.reply(is_message, Err(unreachable_gateway()));
    rig.reply(is_result, Ok(Says::Accepted));
    let request = release_request(&rig);
    find_request(&mut rig);
    rig.pass(seconds(2));
    rig.write("task-2.txt", "answer");
    read_request(&mut rig, &request);
    assert_eq!(messages_out(&rig), []);
    rig.reply(is_result, Ok(Says::Accepted));
    assert_eq!(messages_out(&rig), [(ROOM, "edited")]);
}

#[test]
fn a_shells_request_is_void_once_it_has_been_tried() {
    let mut rig = asked();
    let request = release_request(&rig);
    find_request(&mut rig);
    read_request(&mut rig, &request);
    rig.reply(is_message, refused());
    find_request(&mut rig);
    read_request(&mut rig, &request);
    assert_eq!(messages_out(&rig), []);
    assert_eq!(rig.task("task-1").phase().state(), "set_aside");
}

#[test]
fn a_review_whose_text_is_lost_is_set_aside_and_the_owner_told() {
    let mut rig = showing();
    rig.texts.clear();
    let mut rig = rig.restart();
    rig.pass(seconds(2));
    let why = "the review's text went with a ledger that was lost";
    let (task, reason) = (rig.task("task-1"), Reason::NotReleased(why.to_owned()));
    assert_eq!(*task.phase(), Phase::SetAside(reason.clone()));
    assert_eq!(*last_step(task), Happening::SetAside(reason));
    assert!(rig.out().into_iter().any(is_result));
    let out = messages_out(&rig);
    assert!(
        matches!(out[..], [(DM, body)] if body.contains(why)),
        "{out:?}"
    );
}

#[test]
fn a_reviews_record_is_taken_over_only_if_it_is_ahead_of_the_ledger() {
    let known = asked().task("task-1").clone();
    for (status, state, is_taken) in [
        ("kept_private", "kept_private", true),
        ("awaiting_owner", "held_for_owner", false),
    ] {
        let rig = importing(ReviewId::of(&known.id), &record(status), Some(&known));
        let task = rig.task("task-1");
        assert_eq!(task.phase().state(), state);
        assert_eq!(*last_step(task) == Happening::ReviewImported, is_taken);
        assert_eq!(rig.ledger.len(), 1);
    }
}

#[test]
fn a_further_review_of_one_task_stands_in_for_a_task_that_has_no_lease_to_close() {
    const FURTHER: &str = "wr_0123456789abcdef";
    let known = asked().task("task-1").clone();
    let mut further = record("awaiting_owner");
    further["dm_event_id"] = json!("$further");
    let review = FURTHER.to_owned().try_into().unwrap();
    let mut rig = importing(review, &further, Some(&known));
    say(&mut rig, "task-2", &format!("yes {FURTHER}"));
    assert_eq!(rig.task(FURTHER).phase().state(), "kept_private");
    assert_eq!(rig.task("task-1").phase().state(), "held_for_owner");
    let is_close = |it: &Request| matches!(it, Request::Result { id, .. } if id == FURTHER);
    assert!(!rig.requests.iter().any(is_close));
}

/// Accepts every close, and answers each message with what `reply` makes of its key. Gives the keys of those posted.
fn run_dm(rig: &mut Rig, mut reply: impl FnMut(&str) -> Result<Says, Failure>) -> Vec<String> {
    let mut keys = Vec::new();
    for _ in 0..120 {
        while let Some(request) = rig.out().first().copied().cloned() {
            let outcome = match &request {
                Request::Message(message) => reply(&message.dedupe_key),
                _ => Ok(Says::Accepted),
            };
            if let Ok(Says::Posted(key)) = &outcome
                && !keys.contains(key)
            {
                keys.push(key.clone());
            }
            rig.reply(|out| *out == request, outcome);
        }
        rig.pass(seconds(1));
    }
    keys
}

fn key(task: &str, number: u32) -> String {
    format!("withheld-review:{}:{number}", ReviewId::of(&id(task)))
}

fn status(status: u16) -> Result<Says, Failure> {
    Err(Failure::Http {
        status,
        retry_after: None,
    })
}

#[test]
fn each_question_follows_its_own_answer_whichever_message_fails() {
    let in_order = [("task-1", 1), ("task-1", 2), ("task-2", 1), ("task-2", 2)];
    let in_order = in_order.map(|(task, number)| key(task, number));
    for failing in &in_order {
        let mut rig = showing();
        withhold(&mut rig, "task-2");
        let mut failures = [429, 503].into_iter();
        let keys = run_dm(&mut rig, |key| {
            let failure = (key == failing).then(|| failures.next()).flatten();
            failure.map_or(posted(key), status)
        });
        assert_eq!(keys, in_order, "{failing}");
    }
}

#[test]
fn a_review_that_cannot_be_posted_does_not_keep_the_next_from_the_owner() {
    for failure in [refused(), status(500)] {
        let mut rig = showing();
        withhold(&mut rig, "task-2");
        let keys = run_dm(&mut rig, |sent| match sent == key("task-1", 1) {
            true => failure.clone(),
            false => posted(sent),
        });
        assert_eq!(keys, [key("task-2", 1), key("task-2", 2)]);
    }
}

#[test]
fn a_text_that_a_shell_has_deleted_is_not_reported_as_lost() {
    let mut rig = showing();
    let request = ShellRequest::new(rig.task("task-1"), Decision::KeepPrivate);
    rig.texts.clear();
    rig.holds = |action| is_work_request(action) || is_ledger_lookup(action);
    rig.reply(is_message, posted("$answer"));
    rig.holds = is_work_request;
    read_request(&mut rig, &request);
    rig.pass(seconds(5));
    assert_eq!(rig.task("task-1").phase().state(), "kept_private");
    assert_eq!(messages_out(&rig), []);
}
