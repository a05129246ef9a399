//! Whose turn it is, and in which conversation.

use serde_json::json;

use super::*;
use crate::disk::{Fault, Step};

fn fails_to_record_a_start(step: &Step) -> Option<Fault> {
    let Step::Commit(changes) = step else {
        return None;
    };
    let mut states = changes.tasks.iter().map(|task| task.phase().state());
    states
        .any(|state| state == "running")
        .then(|| Fault::Io("full".to_owned()))
}

#[test]
fn a_turn_starts_once_the_ledger_knows_and_its_answer_ends_the_task() {
    let mut rig = working();
    rig.fails = fails_to_record_a_start;
    rig.serve([saying("task-1", "two\nlines")]);
    assert_eq!(rig.started(), []);
    rig.fails = |_| None;
    rig.pass(seconds(2));
    assert_eq!(rig.started()[0].text, "two\nlines");
    assert_eq!(
        (rig.state_of("task-1"), rig.agent_state()),
        ("running", "working")
    );
    rig.answer("task-1", "hello");
    assert_eq!(rig.result_of("task-1"), Some("hello"));
    assert_eq!(
        (rig.state_of("task-1"), rig.agent_state()),
        ("answered", "idle")
    );
}

#[test]
fn a_conversation_is_one_room_thread_and_tier_and_below_owner_one_sender() {
    let mut rig = working_with(|worker| (worker.least_tier, worker.jobs) = (Tier::Guest, 16));
    let guest = |id, sender| task(id, json!({"user_id": sender, "access_tier": "guest"}));
    rig.serve([
        task("first", json!({})),
        task("trusted", json!({"user_id": "@trusted:example.org"})),
        task("thread", json!({"thread_root": "$root"})),
        task("elsewhere", json!({"channel_id": "!other:example.org"})),
        guest("sam", SAM),
        guest("sam-again", SAM),
        guest("kim", "@kim:example.org"),
    ]);
    let mut started = rig.started_ids();
    started.sort();
    assert_eq!(started, ["elsewhere", "first", "kim", "sam", "thread"]);
}

#[test]
fn a_command_takes_a_rooms_messages_one_at_a_time_and_the_owners_first() {
    let mut rig =
        working_with(|worker| (worker.remembers, worker.least_tier) = (false, Tier::Guest));
    rig.serve([
        from_sam("task-4", "a"),
        from_sam("task-3", "b"),
        task("task-2", json!({"thread_root": "$root"})),
        task("task-1", json!({})),
    ]);
    for id in ["task-2", "task-1", "task-4", "task-3"] {
        assert_eq!(rig.started_ids(), [id]);
        rig.answer(id, "done");
    }
}

#[test]
fn a_free_place_goes_to_the_owner_first() {
    let mut rig = working_with(|worker| (worker.least_tier, worker.jobs) = (Tier::Guest, 1));
    rig.run(from_sam("task-1", "a"));
    rig.serve([from_sam("task-2", "b")]);
    rig.serve([saying("task-3", "c")]);
    rig.answer("task-1", "done");
    assert_eq!(rig.started_ids(), ["task-3"]);
}

fn in_thread(mut task: Value) -> Value {
    task["thread_root"] = format!("${}", task["id"].as_str().unwrap()).into();
    task
}

#[test]
fn the_last_place_is_kept_for_the_owner() {
    let mut rig = working_with(|worker| worker.least_tier = Tier::Guest);
    rig.serve((1..=5).map(|number| in_thread(from_sam(&format!("task-{number}"), "a"))));
    assert_eq!(rig.started_ids(), ["task-1", "task-2", "task-3"]);
    rig.run(saying("task-owner", "b"));
}

#[test]
fn senders_take_turns_however_many_threads_one_opens_and_within_a_commands_room() {
    for remembers in [true, false] {
        let mut rig = working_with(|worker| {
            (worker.least_tier, worker.jobs, worker.remembers) = (Tier::Guest, 1, remembers)
        });
        rig.serve((1..=4).map(|number| in_thread(from_sam(&format!("task-{number}"), "a"))));
        let kims = json!({"user_id": "@kim:example.org", "access_tier": "guest"});
        rig.serve([task("task-kim", kims)]);
        for id in ["task-1", "task-2", "task-kim", "task-3", "task-4"] {
            assert_eq!(rig.started_ids(), [id]);
            rig.answer(id, "done");
        }
    }
}

#[test]
fn a_session_outlasts_a_restart_and_not_new() {
    let mut rig = working();
    let first = rig.run(saying("task-1", "a"));
    rig.report("task-1", Report::Opened("session".to_owned()));
    rig.answer("task-1", "done");
    let mut rig = rig.restart();
    assert_eq!(
        rig.run(saying("task-2", "b")).session.as_deref(),
        Some("session")
    );
    rig.serve([saying("task-3", "!new"), saying("task-4", "c")]);
    rig.answer("task-2", "done");
    assert!(
        rig.result_of("task-3")
            .unwrap()
            .contains("new conversation")
    );
    assert!(rig.orders.contains(&Order::Close(first.conversation)));
    let last = rig.started().remove(0);
    assert_eq!((last.id.as_str(), last.session), ("task-4", None));
}

#[test]
fn the_room_is_told_if_its_conversation_could_not_be_resumed() {
    let mut rig = working();
    for (task, session, told) in [
        ("task-1", "old", 0),
        ("task-2", "old", 0),
        ("task-3", "new", 1),
    ] {
        rig.run(saying(task, "a"));
        rig.report(task, Report::Opened(session.to_owned()));
        rig.answer(task, "done");
        assert_eq!(rig.messages_in(ROOM).len(), told);
    }
}

#[test]
fn idle_processes_are_closed_after_ten_minutes_or_when_there_are_too_many() {
    let mut rig = working();
    for number in 0..6 {
        let name = format!("task-{number}");
        rig.run(task(&name, json!({"thread_root": format!("${number}")})));
        rig.answer(&name, "done");
    }
    assert_eq!(rig.orders.len(), 2);
    rig.pass(seconds(599));
    assert_eq!(rig.orders.len(), 2);
    rig.pass(seconds(2));
    assert_eq!(rig.orders.len(), 6);
}

#[test]
fn only_the_edit_runs_if_the_first_has_not_started_and_otherwise_the_agent_is_told() {
    let mut rig = working();
    let edit = |id, event| {
        task(
            id,
            json!({"source_message_id": event, "replaces_event_id": event}),
        )
    };
    rig.run(task("task-1", json!({"source_message_id": "$1"})));
    rig.serve([task("task-2", json!({"source_message_id": "$2"}))]);
    rig.serve([edit("task-3", "$2"), edit("task-4", "$1")]);
    for (ended, next, is_told) in [("task-1", "task-3", false), ("task-3", "task-4", true)] {
        rig.answer(ended, "done");
        let job = rig.started().remove(0);
        assert_eq!(
            (job.id.as_str(), job.preface.contains("edited")),
            (next, is_told)
        );
    }
    assert_eq!(
        (rig.state_of("task-2"), rig.result_of("task-2")),
        ("silenced", None)
    );
}

#[test]
fn the_agent_is_told_the_age_of_a_message_that_has_waited() {
    let mut rig = working_with(|worker| worker.remembers = false);
    assert_eq!(
        rig.run(task("task-1", json!({"timestamp": "2027-01-15T08:00:00Z"})))
            .preface,
        ""
    );
    rig.answer("task-1", "done");
    let old = rig.run(task("task-2", json!({"timestamp": "2027-01-09T07:00:00Z"})));
    assert!(old.preface.contains("6 days ago"), "{}", old.preface);
}

#[test]
fn a_long_turn_shows_its_progress_in_one_message_and_its_tools_only_in_the_dm() {
    use crate::turns::driver::Work;
    for (room, shows_tool) in [(ROOM, false), (DM, true)] {
        let mut rig = working();
        rig.run(task("task-1", json!({"channel_id": room})));
        rig.report(
            "task-1",
            Report::Working(Work::Running, "cat notes".to_owned()),
        );
        rig.pass(seconds(59));
        assert_eq!(rig.messages_in(room).len(), 0);
        rig.pass(seconds(3));
        assert_eq!(
            rig.messages_in(room)[0].body.contains("cat notes"),
            shows_tool
        );
        for number in 0..30 {
            rig.report(
                "task-1",
                Report::Working(Work::Editing, format!("step {number}")),
            );
            rig.pass(seconds(1));
        }
        assert_eq!(rig.edits().len(), if shows_tool { 3 } else { 1 });
        rig.answer("task-1", "done");
        assert!(rig.edits().last().unwrap().starts_with("Finished"));
        assert_eq!(
            (rig.messages_in(room).len(), rig.result_of("task-1")),
            (1, Some("done"))
        );
    }
}

#[test]
fn the_messages_of_a_sender_who_is_allowed_by_name_keep_their_order() {
    let mut rig = working_with(|worker| worker.remembers = false);
    rig.allowed.insert(SAM.to_owned());
    rig.serve([
        from_sam("task-3", "a"),
        from_sam("task-2", "b"),
        from_sam("task-1", "c"),
    ]);
    for task in ["task-3", "task-2", "task-1"] {
        assert_eq!(rig.started_ids(), [task]);
        rig.answer(task, "done");
    }
}

#[test]
fn messages_that_came_together_keep_their_order_after_a_restart() {
    let mut rig = working();
    rig.run(saying("first", "a"));
    rig.serve([saying("task-9", "b"), saying("task-10", "c")]);
    rig.pass(seconds(1));
    assert_eq!(rig.restart().started_ids(), ["task-9"]);
}

#[test]
fn a_turn_that_the_disk_keeps_from_starting_counts_as_waiting() {
    let mut rig = working();
    rig.fails = fails_to_record_a_start;
    rig.serve([saying("task-1", "a")]);
    let agent = rig.bridge.outlook(rig.now.steady).agent.unwrap();
    assert_eq!(
        (rig.agent_state(), agent.running, agent.waiting),
        ("idle", 0, 1)
    );
}

#[test]
fn a_process_is_closed_when_idle_although_its_next_turn_was_stopped_just_before_it_started() {
    let mut rig = working();
    let first = rig.run(saying("task-1", "a"));
    rig.answer("task-1", "done");
    rig.fails = fails_to_record_a_start;
    rig.serve([saying("task-2", "b")]);
    rig.serve([saying("stop", "/stop")]);
    rig.pass(seconds(601));
    assert_eq!(rig.orders, [Order::Close(first.conversation)]);
}

#[test]
fn a_task_that_has_a_result_already_is_not_started() {
    let mut rig = working();
    rig.run(saying("task-1", "a"));
    rig.serve([saying("task-2", "b")]);
    rig.put("task-2.txt", "from before");
    rig.answer("task-1", "done");
    rig.pass(seconds(30));
    assert_eq!(
        (rig.started(), rig.result_of("task-2")),
        (vec![], Some("from before"))
    );
}

#[test]
fn a_task_that_is_answered_while_its_start_is_being_recorded_is_not_started() {
    let mut rig = working();
    rig.fails = fails_to_record_a_start;
    rig.serve([saying("task-1", "a")]);
    rig.write("task-1.txt", "by hand");
    rig.pass(seconds(30));
    assert_eq!(
        (rig.started(), rig.result_of("task-1")),
        (vec![], Some("by hand"))
    );
    rig.fails = |_| None;
    assert_eq!(rig.run(saying("task-2", "b")).text, "b");
}
