//! Results that say that another task's answer covers them.

use super::result_helpers::{is_result, results_out, with_tasks};
use super::rig::{Rig, id, seconds};
use super::says::Says;
use crate::tasks::{End, Phase};
use crate::text::answer::NOT_COVERED;

const CLAIM: &str = "[deduped: task-1]";

/// `task-1` has ended with this result, and only the ledger has it. `task-2` waits.
fn after_first(result: &str) -> Rig {
    let mut rig = with_tasks(&["task-1", "task-2"]);
    rig.write("task-1.txt", result);
    rig.reply(is_result, Ok(Says::Accepted));
    rig.pass(seconds(1));
    rig
}

fn is_reasked(rig: &Rig) -> bool {
    rig.task("task-2").phase() == &Phase::Closed(End::AskedAgain)
}

#[test]
fn a_result_that_names_its_own_task_is_asked_again_at_once() {
    let mut rig = with_tasks(&["task-2"]);
    rig.write("task-2.txt", "[deduped: task-2]");
    assert!(is_reasked(&rig));
}

#[test]
fn a_claim_waits_a_minute_for_an_answer_that_is_not_written() {
    let mut rig = with_tasks(&["task-1", "task-2"]);
    rig.write("task-2.txt", CLAIM);
    rig.pass(seconds(59));
    assert!(!is_reasked(&rig) && rig.out().is_empty());
    rig.pass(seconds(2));
    assert!(is_reasked(&rig));
}

#[test]
fn a_claim_waits_for_as_long_as_the_answer_is_being_sent_even_if_that_began_as_a_claim() {
    for first_text in [" ", "[deduped: task-3]"] {
        let mut rig = with_tasks(&["task-1", "task-2", "task-3"]);
        rig.write("task-1.txt", first_text);
        rig.write("task-1.txt", "answer");
        rig.write("task-2.txt", CLAIM);
        rig.pass(seconds(70));
        assert_eq!(results_out(&rig), ["answer"]);
        rig.reply(is_result, Ok(Says::Accepted));
        rig.pass(seconds(1));
        assert_eq!(results_out(&rig), [CLAIM], "{first_text}");
    }
}

#[test]
fn only_an_answer_that_reached_the_claimants_room_covers_it() {
    for (result, is_redirected, sent) in [
        ("answer", false, CLAIM),
        ("[REPLIED]", false, CLAIM),
        ("[channel: !other:example.org]\nanswer", true, NOT_COVERED),
    ] {
        let mut rig = after_first(result);
        assert_eq!(rig.task("task-1").is_redirected, is_redirected, "{result}");
        rig.write("task-2.txt", CLAIM);
        assert_eq!(results_out(&rig), [sent], "{result}");
    }
}

#[test]
fn an_answer_that_the_owner_kept_private_is_not_asked_for_again() {
    let mut rig = after_first("answer");
    rig.ledger
        .get_mut("task-1")
        .unwrap()
        .force(Phase::Closed(End::KeptPrivate));
    rig.write("task-2.txt", CLAIM);
    assert_eq!(results_out(&rig), [NOT_COVERED]);
}

#[test]
fn a_claim_on_a_task_that_was_asked_again_is_judged_by_the_new_task_alone() {
    for (end, is_covered) in [(End::Answered, true), (End::AskedAgain, false)] {
        let mut rig = after_first("answer");
        let first = rig.ledger.get_mut("task-1").unwrap();
        first.force(Phase::Closed(End::AskedAgain));
        let mut new = first.clone();
        new.id = id("task-1").reasked();
        new.force(Phase::Closed(end));
        rig.ledger.insert(new.id.clone(), new);
        rig.write("task-2.txt", CLAIM);
        assert_eq!(results_out(&rig) == [CLAIM], is_covered);
        assert_eq!(is_reasked(&rig), !is_covered);
    }
}
