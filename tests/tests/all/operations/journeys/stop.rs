//! Stopping a job, and asking what runs.

use bridge_tests::site::{eventually, is_running, until};
use serde_json::json;

use super::super::health;
use super::{AGENT, Chat, KIM, OPS, SAM, assert_has, command, guest, owner, owner_in, sandbox};

#[tokio::test]
async fn a_stop_ends_the_job_and_its_queue_and_the_conversation_goes_on() {
    let chat = Chat::start().await;
    for (word, turn) in [("/stop", 2), ("!stop", 4), ("Stop", 6)] {
        let job = chat.begin(owner("{{say half of it}}{{hang}}")).await;
        let queued = chat.queue(owner("{{run touch queued}}")).await;
        chat.ask(owner(word)).await;
        assert_has(&chat.answer(&job).await, &["half of it", "Stopped"]);
        for id in [job, queued] {
            chat.until_task_is(&id, "stopped").await;
        }
        // With no job running, the bare word is for the agent.
        assert_eq!(chat.ask(owner("stop")).await, format!("turn {turn}: stop"));
    }
    assert!(!chat.has("queued"));
}

#[tokio::test]
async fn an_agent_that_ignores_the_cancel_is_killed_with_all_that_it_started() {
    let chat = Chat::start().await;
    let job = chat.send(owner("{{deaf}}{{run echo $$ > child; exec sleep 600}}"));
    let child = eventually("its child", || {
        chat.site.read("project/child")?.trim().parse().ok()
    })
    .await;
    chat.ask(owner("/stop")).await;
    chat.until_task_is(&job, "stopped").await;
    until("the child to end", || !is_running(child)).await;
    assert_eq!(chat.ask(owner("again")).await, "turn 2: again");
}

#[tokio::test]
async fn only_its_sender_and_the_owner_stop_a_job() {
    let chat = Chat::start().await;
    for sender in [SAM, KIM] {
        chat.shell(&["allow", sender]).await.is(0, &[]);
    }
    for stop in [
        guest(SAM, "/stop"),
        owner_in(OPS, "/stop"),
        owner("/stop all"),
    ] {
        let job = chat.begin(guest(SAM, "{{hang}}")).await;
        for others in [
            guest(KIM, "/stop"),
            guest(KIM, "/stop all"),
            guest("@stranger:sandbox.invalid", "/stop"),
        ] {
            chat.ask(others).await;
        }
        assert_eq!(chat.ask(owner("{{say still}}")).await, "still");
        chat.until_task_is(&job, "running").await;
        chat.ask(stop).await;
        chat.until_task_is(&job, "stopped").await;
    }
}

#[tokio::test]
async fn status_says_what_runs_and_waits_in_the_chat_and_in_the_shell() {
    let mut chat = Chat::start().await;
    chat.site.set("REMOTE_BRIDGE_LISTEN", "localhost:0");
    chat.restart().await;
    chat.until_agent_is("idle", 0, 0).await;
    chat.begin(owner("{{hang}}")).await;
    chat.queue(owner("next")).await;
    assert_has(
        &chat.ask(owner("/status")).await,
        &["running here", "Waiting here: 1"],
    );

    chat.until_agent_is("working", 1, 1).await;
    let directory = chat.site.path("project").display().to_string();
    let agent = json!({
        "state": "working", "running": 1, "waiting": 1,
        "command": "scripted-agent", "directory": directory,
    });
    assert_eq!(chat.site.status()["agent"], agent);
    let said = chat.shell(&["status", "--json"]).await.json();
    assert_eq!(said["instances"][0]["worker"], agent);
    let line = "scripted-agent is working: 1 running, 1 waiting";
    chat.shell(&["status"]).await.is(0, &[line, &directory]);
    let samples = [
        r#"agent_state{state="working"} 1"#,
        r#"agent_state{state="idle"} 0"#,
        "agent_running 1",
        "agent_waiting 1",
    ];
    let address = health::address_of(&chat.bridge).await;
    health::assert_samples(&health::get(&address, "/metrics").await.1, &samples);

    // A killed bridge's last record still says that a job runs.
    chat.bridge.kill();
    chat.shell(&["status"]).await.is(1, &[]).lacks("is working");
    chat.shell(&["stop"]).await.is(1, &["no bridge"]);
}

#[tokio::test]
async fn the_shell_stops_one_task_or_every_job() {
    let chat = Chat::start().await;
    chat.shell(&["stop"]).await.is(0, &["No job is running"]);
    let first = chat.begin(owner("{{hang}}")).await;
    let second = chat.begin(owner_in(OPS, "{{hang}}")).await;
    let third = chat
        .begin(owner_in("!dev:sandbox.invalid", "{{hang}}"))
        .await;
    let waiting = chat.queue(owner("{{run touch queued}}")).await;

    for (id, words) in [(&waiting, "stopped before"), (&first, "Stopped")] {
        let said = chat.shell(&["stop", id]).await;
        said.is(0, &[&format!("Stopped {id} from @owner")]);
        assert_has(&chat.answer(id).await, &[words]);
    }
    assert!(!chat.is_answered(&second) && !chat.has("queued"));
    chat.shell(&["stop", &first])
        .await
        .is(1, &["neither running"]);
    chat.shell(&["stop", "task-none"])
        .await
        .is(1, &["no task called"]);

    let said = chat.shell(&["stop", "--json"]).await.is(0, &[]).json();
    assert_eq!(said["tasks"].as_array().unwrap().len(), 2);
    for id in [second, third] {
        chat.until_task_is(&id, "stopped").await;
    }
    until("the requests to be cleared", || {
        chat.site.list("state/remote-task-stop").is_empty()
    })
    .await;
    assert_eq!(chat.ask(owner("on")).await, "turn 2: on");
}

#[tokio::test]
async fn an_exec_command_is_stopped_too_and_its_arguments_stay_out_of_the_status() {
    let chat = Chat::with(&["--exec", "/bin/sh -s made-up-key"]).await;
    let job = chat.send(owner("echo half of it; touch begun; sleep 600"));
    until("the job to begin", || chat.has("begun")).await;
    chat.until_agent_is("working", 1, 0).await;
    assert_eq!(chat.site.status()["agent"]["command"], "sh");
    assert!(!chat.site.status().to_string().contains("made-up-key"));
    chat.ask(owner("/stop")).await;
    assert_has(&chat.answer(&job).await, &["half of it", "Stopped"]);
}

#[tokio::test]
async fn a_timeout_keeps_the_partial_text() {
    let chat = Chat::with(&["--acp", AGENT, "--exec-timeout", "3"]).await;
    let answer = chat.ask(owner("{{say half of it}}{{hang}}")).await;
    assert_has(&answer, &["half of it", "too long"]);
}

#[tokio::test]
async fn a_variable_that_was_mistaken_for_the_program_stays_out_of_the_status() {
    let (_sandbox, mut site) = sandbox().await;
    // A service stays up although there is no such program.
    site.set("SUTANDO_BRIDGE_RESTART_OWNER", "systemd");
    let _bridge = site.spawn(command(&site, &["run", "--exec", "KEY=made-up-key sh"]));
    let status = site.until_state("serving").await;
    assert!(status["agent"].is_object() && !status.to_string().contains("made-up-key"));
}
