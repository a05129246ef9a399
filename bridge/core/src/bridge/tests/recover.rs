//! What a new process makes of what the last one left.

use serde_json::json;

use super::rig::{Rig, id, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::{Fault, Listing, MessageRecord, Presence, PutAway, Step, Survey};
use crate::log_events::LogEvent;
use crate::tasks::{
    Attempts, End, Ending, Import, Listed, Occasion, Phase, Reason, Task, TaskFiles,
};
use crate::wire::request::Request;
use crate::wire::served::Served;

/// The record of `task-1`, which the agent has.
fn queued_task() -> Task {
    let mut rig = Rig::running();
    rig.queue(task("task-1", json!({})));
    rig.task("task-1").clone()
}

fn importing(import: Import) -> Survey {
    Survey {
        import: Some(import),
        ..Survey::default()
    }
}

#[test]
fn a_bridge_that_is_stopped_while_it_loads_writes_nothing() {
    let mut rig = Rig::with(|_| {});
    rig.tell(Event::Tick);
    rig.tell(Event::Stop);
    assert!(!rig.bridge.has_stopped());
    rig.tell(Event::Loaded(Ok(Survey::default())));
    assert!(rig.bridge.has_stopped() && rig.steps.is_empty());
}

#[test]
fn a_listed_task_is_dropped_only_if_nothing_but_a_staged_file_knows_it() {
    for (is_recorded, is_staged, is_queued, in_flight) in [
        (false, true, false, 0),
        (true, true, false, 1),
        (false, false, false, 1),
        (false, true, true, 1),
    ] {
        let files = TaskFiles {
            is_queued,
            ..TaskFiles::default()
        };
        let listed = vec![Listed::new(
            id("task-1"),
            is_recorded.then(queued_task),
            files,
        )];
        let rig = Rig::with(|_| {}).start(Survey {
            staged: Vec::from_iter(is_staged.then(|| id("task-1"))),
            ..importing(Import {
                listed,
                ..Import::default()
            })
        });
        assert_eq!(
            rig.bridge.in_flight(),
            Some(in_flight),
            "recorded {is_recorded}, staged {is_staged}, queued {is_queued}"
        );
    }
}

#[test]
fn an_import_says_how_many_unfinished_tasks_it_took_over_if_any() {
    let answered = Some(End::Answered);
    for (ends, told) in [
        (vec![answered], None),
        (vec![None], Some(1)),
        (vec![None, answered, None], Some(2)),
    ] {
        let listed = ends.iter().enumerate().map(|(number, end)| {
            let files = TaskFiles {
                archived_result: *end,
                ..TaskFiles::default()
            };
            Listed::new(id(&format!("task-{number}")), None, files)
        });
        let rig = Rig::with(|_| {}).start(importing(Import {
            listed: listed.collect(),
            ..Import::default()
        }));
        let count = rig.news.iter().find_map(|news| match news {
            LogEvent::Imported(count) => Some(*count),
            _ => None,
        });
        assert_eq!(count, told, "{ends:?}");
    }
}

#[test]
fn a_task_that_the_first_release_kept_out_of_sight_is_taken_in() {
    let held = vec![Served::parse(&task("task-1", json!({})).to_string()).unwrap()];
    let rig = Rig::with(|_| {}).start(importing(Import {
        held,
        ..Import::default()
    }));
    assert!(rig.news.contains(&LogEvent::Published(id("task-1"))));
}

#[test]
fn a_wake_that_is_owed_is_made_only_if_there_is_still_a_hook() {
    for has_hook in [true, false] {
        let mut owed = queued_task();
        owed.chores.wake = true;
        let mut rig = Rig::with(|settings| settings.has_hook = has_hook);
        rig.holds = |action| matches!(action, Action::Wake(..));
        let rig = rig.start(Survey {
            tasks: vec![owed],
            ..Survey::default()
        });
        assert_eq!(rig.held.len(), usize::from(has_hook));
    }
}

#[test]
fn an_answer_on_its_way_goes_on_and_uses_up_a_request_to_resend_unless_it_was_only_found() {
    for (occasion, is_used_up) in [
        (Occasion::Answer, true),
        (Occasion::Resend, true),
        (Occasion::Recovered, false),
    ] {
        let mut sending = queued_task();
        sending.force(Phase::Sending(occasion));
        let mut rig = Rig::with(|_| {});
        rig.put("task-1.txt", "answer");
        let rig = rig.start(Survey {
            tasks: vec![sending],
            ..Survey::default()
        });
        assert!(matches!(rig.out()[..], [Request::Result { .. }]));
        let is_cleared = (rig.steps.iter()).any(|step| matches!(step, Step::ClearRequest(_)));
        assert_eq!(is_cleared, is_used_up, "{occasion:?}");
    }
}

#[test]
fn an_abandoned_message_is_posted_only_if_its_record_shows_that_it_never_was() {
    const CLAIMED: &str = "proactive-1.sending.7.1";
    let record = |message_started, ending| MessageRecord {
        claimed: CLAIMED.to_owned(),
        attempts: Attempts {
            message_started,
            ..Attempts::default()
        },
        ending,
    };
    let posted = Some(Ending::Closed(End::Answered));
    let why = "its sender ended while posting it".to_owned();
    let in_doubt = Some(Ending::SetAside(Reason::PerhapsPosted(why)));
    for (record, expected) in [
        (Some(record(false, None)), None),
        (Some(record(true, None)), in_doubt.clone()),
        (None, in_doubt),
        (Some(record(true, posted.clone())), posted),
    ] {
        let mut rig = Rig::with(|_| {});
        rig.put(CLAIMED, "[channel: !room:example.org]\nnews");
        let mut rig = rig.start(Survey {
            abandoned: vec![CLAIMED.to_owned()],
            messages: Vec::from_iter(record),
            ..Survey::default()
        });
        rig.pass(seconds(1));
        let ending = rig.steps.iter().find_map(|step| match step {
            Step::PutAway(PutAway {
                file: Some(file), ..
            }) => Some(file.ending.clone()),
            _ => None,
        });
        assert_eq!(ending, expected);
        let is_posted = (rig.requests.iter())
            .any(|request| matches!(request, Request::Message(message) if message.body == "news"));
        assert_eq!(is_posted, expected.is_none());
    }
}

/// A bridge whose ledger has `task-1`, which is served again. Each roll call finds its file so.
fn served_again(presence: Presence) -> Rig {
    let mut rig = Rig::with(|_| {}).start(Survey {
        tasks: vec![queued_task()],
        ..Survey::default()
    });
    rig.holds = |action| matches!(action, Action::Scan(_));
    rig.serve([task("task-1", json!({}))]);
    for _ in 0..4 {
        rig.pass(seconds(1));
        if let Some(Action::Scan(scan)) = rig.held.pop() {
            rig.tell(Event::Scanned(Ok(Listing {
                presence: (scan.roll_call.into_iter().map(|id| (id, presence))).collect(),
                ..Listing::default()
            })));
        }
    }
    rig
}

#[test]
fn a_task_without_its_file_that_is_served_again_is_a_condition_until_it_is_answered() {
    let with_file = served_again(Presence::Queued);
    assert_eq!(with_file.condition(Code::TaskFileMissing), None);
    let mut rig = served_again(Presence::Gone);
    assert!(rig.condition(Code::TaskFileMissing).is_some());
    rig.write("task-1.txt", "answer");
    rig.pass(seconds(10));
    assert_eq!(rig.condition(Code::TaskFileMissing), None);
}

#[test]
fn a_ledger_that_keeps_being_lost_stalls_the_link_until_the_tasks_are_stored() {
    let mut rig = Rig::running();
    rig.fails = |step| matches!(step, Step::Commit(_)).then_some(Fault::LedgerLost);
    rig.serve([task("task-1", json!({}))]);
    rig.pass(seconds(3));
    assert!(rig.condition(Code::Storage).is_some() && !rig.bridge.link().report().connected());
    rig.fails = |_| None;
    rig.pass(seconds(3));
    assert_eq!(rig.condition(Code::Storage), None);
    assert_eq!(*rig.task("task-1").phase(), Phase::QUEUED);
}
