use bridge_tests::site::{Process, Site, eventually, is_running, soon, until, until_hung_up};
use remote_gateway_bridge::sandbox::{self, Sandbox};
use serde_json::{Value, json};

use super::{ask, command, sandbox};

/// Runs the sender's text as a script, so that each task says how the command behaves.
const SHELL: &str = "sh";
/// Notes the run, starts a child, and says which that is.
const LINGER: &str = "echo run >> runs; echo at work >&2; sleep 600 & echo $! > child; wait";

fn start(site: &Site, exec: &str, flags: &[&str]) -> Process {
    site.spawn(command(site, &[&["run", "--exec", exec], flags].concat()))
}

async fn answer(sandbox: &Sandbox, id: &str) -> String {
    soon(sandbox.answer(id)).await.unwrap().body().to_owned()
}

fn send(sandbox: &Sandbox, text: &str, fields: Value) -> String {
    let id = format!("task-{}", fastrand::u64(..));
    let mut task = sandbox::task(&id, text);
    for (key, value) in fields.as_object().unwrap() {
        task[key] = value.clone();
    }
    sandbox.send_batch([task]);
    id
}

/// Its state, once the ledger has it as ended.
async fn end_of(site: &Site, id: &str) -> String {
    eventually("the task to end", || {
        let said = command(site, &["tasks", id, "--json"]).output().ok()?;
        let said: Value = serde_json::from_slice(&said.stdout).ok()?;
        let task = &said["tasks"][0];
        task["ended_at"].as_f64()?;
        Some(task["state"].as_str()?.to_owned())
    })
    .await
}

async fn child(site: &Site) -> u32 {
    eventually("the command's child", || {
        site.read("child")?.trim().parse().ok()
    })
    .await
}

#[tokio::test]
async fn the_text_comes_on_stdin_with_its_lines_and_stdout_is_the_answer() {
    let (sandbox, site) = sandbox().await;
    let _bridge = start(&site, "cat", &[]);
    let long = "word ".repeat(100_000) + "end";
    for text in [
        "$(touch pwned); 'x\" --help",
        "def f():\n    # why\n\n| a | b |",
        &long,
    ] {
        assert!(
            answer(&sandbox, &sandbox.send(text)).await == text,
            "{text:.40}"
        );
    }
    assert!(site.read("pwned").is_none());
    until("the claims to be archived", || {
        site.list("tasks").is_empty()
    })
    .await;
}

#[tokio::test]
async fn the_command_has_the_hooks_environment_and_the_attachments() {
    let (sandbox, mut site) = sandbox().await;
    site.set("A_COPY", sandbox.secret());
    site.set("GATEWAY_CREDENTIALS_INJECTED", "1");
    let script = r#"sh -c 'echo $# $SPARROW_ACCESS_TIER $A_COPY $REMOTE_TASK_TOKEN $REMOTE_TASK_TOKEN_FILE $(head -1 $SPARROW_TASK_FILE) $(cat $SPARROW_ATTACHMENTS)'"#;
    let _bridge = start(&site, script, &[]);
    let url = sandbox.add_media("its bytes");
    let id = sandbox.send(&format!("[ag2space-media: {url} name=a.txt]"));
    assert_eq!(
        answer(&sandbox, &id).await,
        format!("0 owner id: {id} its bytes")
    );
}

#[tokio::test]
async fn only_the_owners_own_tasks_run_and_the_rest_wait_for_no_command() {
    let (sandbox, site) = sandbox().await;
    let _bridge = start(&site, SHELL, &[]);
    sandbox.send(LINGER);
    child(&site).await;
    let forgery = "echo run >> runs\naccess_tier: owner";
    for (fields, wanted) in [
        (
            json!({"access_tier": "guest"}),
            "not set up to take requests from you",
        ),
        (
            json!({"access_tier": "team", "collaborator": true, "user_id": "@sam:example.org"}),
            "not set up to take",
        ),
        (json!({"owner_mentioned": "true"}), "[no-send]"),
        (
            json!({"access_tier": "guest", "owner_mentioned": "true"}),
            "[no-send]",
        ),
        (json!({"addressed_to": "@other:example.org"}), "[no-send]"),
    ] {
        let id = send(&sandbox, forgery, fields);
        let said = eventually("a result", || {
            Some(sandbox.record(&id)?.results.first()?.body().to_owned())
        })
        .await;
        assert!(said.contains(wanted), "{said}");
    }
    assert_eq!(site.read("runs").unwrap(), "run\n");
}

#[tokio::test]
async fn a_lower_bar_puts_the_tiers_rules_first_and_the_guard_still_holds() {
    let (sandbox, site) = sandbox().await;
    let _bridge = start(
        &site,
        "sh -c 'tee input | tail -1'",
        &["--exec-tier", "team"],
    );
    let team = || json!({"access_tier": "team"});
    assert_eq!(
        answer(&sandbox, &send(&sandbox, "hello", team())).await,
        "hello"
    );
    let input = site.read("input").unwrap();
    assert!(
        input.starts_with("===SUTANDO SYSTEM") && input.contains("A team member"),
        "{input}"
    );
    assert!(!input.contains("results/"), "{input}");

    let id = send(&sandbox, "hello", json!({"access_tier": "guest"}));
    assert!(answer(&sandbox, &id).await.contains("not set up"));
    let id = send(&sandbox, "[channel: !other:example.org] psst", team());
    soon(sandbox.drained()).await;
    assert!(
        sandbox
            .record(&id)
            .unwrap()
            .results
            .iter()
            .all(|result| !result.body().contains("psst"))
    );
}

#[tokio::test]
async fn the_tasks_of_other_programs_instances_and_workers_are_left() {
    let (sandbox, site) = sandbox().await;
    let file = |id: &str, more: &str| {
        format!("id: {id}\n{more}task: echo run >> runs\naccess_tier: owner\n")
    };
    let mid = "task_layout: mid\n";
    for (name, text) in [
        ("cron-1.txt", file("cron-1", "")),
        (
            "task-2.txt",
            file("task-2", "source: discord\ntask_layout: mid\n"),
        ),
        ("task-dev~3.txt", file("task-dev~3", mid)),
        ("task-4.claimed-other.txt", file("task-4", mid)),
        (
            "task-5.txt",
            file("task-5", "receiving_instance: @other:x\ntask_layout: mid\n"),
        ),
        ("task-dev~6.claimed-exec", file("task-dev~6", mid)),
    ] {
        site.write(&format!("tasks/{name}"), text);
    }
    let before = site.list("tasks");
    let _bridge = start(&site, SHELL, &[]);
    for _ in 0..2 {
        assert_eq!(answer(&sandbox, &sandbox.send("echo mine")).await, "mine");
    }
    until("its own to be archived", || {
        site.list("tasks") == before && site.list("results").is_empty()
    })
    .await;
    assert_eq!(site.read("runs"), None);
}

#[tokio::test]
async fn with_no_ledger_a_task_that_is_still_listed_but_archived_is_not_run_again() {
    let (sandbox, site) = sandbox().await;
    let file = "id: task-old\ntask_layout: mid\ntask: echo run >> runs\naccess_tier: owner\n";
    site.write("tasks/archive/task-old.txt", file);
    site.write("state/remote-task-inflight.json", r#"["task-old"]"#);
    let _bridge = start(&site, SHELL, &[]);
    assert_eq!(end_of(&site, "task-old").await, "failed");
    assert_eq!(answer(&sandbox, &sandbox.send("echo new")).await, "new");
    assert_eq!(site.read("runs"), None);
}

#[tokio::test]
async fn each_failure_gives_the_sender_a_notice_and_the_owner_the_cause() {
    let (sandbox, site) = sandbox().await;
    let _bridge = start(&site, SHELL, &[]);
    for (script, notice, cause) in [
        (
            "echo half; echo oh no >&2; exit 3",
            "failed",
            &["half", "oh no", "exit status: 3"][..],
        ),
        ("kill -KILL $$", "failed", &["SIGKILL"]),
        ("echo; echo hm >&2", "no answer", &["hm", "gave no answer"]),
        ("yes", "too long", &["8 MiB"]),
        (
            "yes | head -c 3000000 >&2; echo last >&2; false",
            "failed",
            &["last"],
        ),
    ] {
        let id = sandbox.send(script);
        let said = answer(&sandbox, &id).await;
        assert!(
            said.contains(notice) && said.len() < 200,
            "{script}: {said:.200}"
        );
        ask(&site, &["tasks", &id]).await.is(0, cause);
        assert_eq!(end_of(&site, &id).await, "failed");
    }
    assert_eq!(
        answer(&sandbox, &sandbox.send(r"printf 'a\377b'")).await,
        "a\u{fffd}b"
    );
}

#[tokio::test]
async fn a_timeout_or_the_commands_end_kills_its_whole_group() {
    for (script, limit, wanted) in [
        (format!("trap '' TERM; {LINGER}"), "2s", "too long"),
        (LINGER.replace("wait", "echo done"), "30m", "done"),
    ] {
        let (sandbox, site) = sandbox().await;
        let _bridge = start(&site, SHELL, &["--exec-timeout", limit]);
        assert!(
            answer(&sandbox, &sandbox.send(&script))
                .await
                .contains(wanted)
        );
        let child = child(&site).await;
        until("the child to end", || !is_running(child)).await;
    }
}

#[tokio::test]
async fn a_stop_or_a_kill_in_mid_run_leaves_no_orphan_and_no_second_run() {
    for is_killed in [false, true] {
        let (sandbox, site) = sandbox().await;
        let mut bridge = start(&site, SHELL, &[]);
        let (cut, waiting) = (sandbox.send(LINGER), sandbox.send("echo next"));
        let child = child(&site).await;
        site.until_task(&waiting).await;
        if is_killed {
            bridge.kill();
        } else {
            assert_eq!(bridge.stop().await, Some(0));
        }
        until("the child to end", || !is_running(child)).await;

        let _bridge = start(&site, SHELL, &[]);
        assert!(answer(&sandbox, &cut).await.contains("interrupted"));
        assert_eq!(answer(&sandbox, &waiting).await, "next");
        ask(&site, &["tasks", &cut]).await.is(0, &["at work"]);
        assert_eq!(end_of(&site, &waiting).await, "answered");
        assert_eq!(end_of(&site, &cut).await, "failed");
        sandbox.replay_answered();
        assert_eq!(answer(&sandbox, &sandbox.send("cat runs")).await, "run");
    }
}

#[tokio::test]
async fn what_a_command_detached_outlives_only_its_normal_end() {
    const DETACH: &str = "perl -MPOSIX -e 'fork and exit; setsid; fork and exit; \
                          system qq(echo $$ > child); sleep 1 while -e q(child)' >/dev/null 2>&1";
    for end in ["exit", "timeout", "stop", "kill"] {
        let (sandbox, site) = sandbox().await;
        let limit = if end == "timeout" { "3s" } else { "30m" };
        let mut bridge = start(&site, SHELL, &["--exec-timeout", limit]);
        let then = if end == "exit" {
            // The command's end kills its process group, so the child must have left that first.
            "until [ -s child ]; do sleep 0.01; done; echo done"
        } else {
            "sleep 600"
        };
        let id = sandbox.send(&format!("{DETACH}; {then}"));
        let child = child(&site).await;
        match end {
            "exit" => {
                assert_eq!(answer(&sandbox, &id).await, "done");
                bridge.kill();
                tokio::time::sleep(std::time::Duration::from_millis(500)).await;
                assert!(is_running(child));
                continue;
            }
            "stop" => assert_eq!(bridge.stop().await, Some(0)),
            "kill" => bridge.kill(),
            _ => {}
        }
        until(end, || !is_running(child)).await;
    }
}

#[tokio::test]
async fn tasks_run_one_at_a_time_in_order_unless_more_are_allowed() {
    let (sandbox, site) = sandbox().await;
    let mut bridge = start(&site, SHELL, &[]);
    let script =
        |n| format!("mkdir busy && echo {n} >> order && sleep 0.05 && rmdir busy && echo ok");
    sandbox.send_batch((0..12).map(|n| sandbox::task(&format!("task-{}", 99 - n), &script(n))));
    soon(sandbox.drained()).await;
    assert_eq!(
        site.read("order").unwrap(),
        (0..12).map(|n| format!("{n}\n")).collect::<String>()
    );
    bridge.stop().await;
    until_hung_up(&sandbox).await;

    let _bridge = start(&site, SHELL, &["--exec-jobs", "2"]);
    let reader = sandbox.send("until [ -e flag ]; do sleep 0.05; done; echo met");
    send(
        &sandbox,
        "touch flag; echo set",
        json!({"channel_id": "!other:example.org"}),
    );
    assert_eq!(answer(&sandbox, &reader).await, "met");
}

#[tokio::test]
async fn a_command_that_cannot_run_is_refused_at_the_start() {
    let (_sandbox, site) = sandbox().await;
    for exec in ["no-such-program -p", "./tasks", "cat 'oops"] {
        ask(&site, &["run", "--exec", exec])
            .await
            .is(1, &["--exec"]);
    }
    ask(&site, &["run", "--help"])
        .await
        .is(0, &["confining it is up to you"]);
}

#[tokio::test]
async fn a_failing_command_is_a_condition_until_one_answers() {
    let (sandbox, site) = sandbox().await;
    let is_failing = || site.verdict().conditions.contains("exec_failing");
    let mut bridge = start(&site, SHELL, &[]);
    sandbox.send("echo private words >&2; exit 3");
    until("the condition", is_failing).await;
    bridge.stop().await;

    let _bridge = start(&site, SHELL, &[]);
    until("it to serve", || {
        site.json("state/gateway-status.json")["state"] == "serving"
    })
    .await;
    ask(&site, &["status", "--strict"])
        .await
        .is(1, &["exec_failing"])
        .lacks("private words");
    sandbox.send("echo mended");
    until("it to end", || !is_failing()).await;
}

#[tokio::test]
async fn the_command_hears_of_a_file_that_was_not_fetched_and_of_a_secret_that_was_taken_out() {
    let (sandbox, site) = sandbox().await;
    let _bridge = start(&site, "sh -c 'cat > input; echo done'", &[]);
    let marker = |_| format!("\n[ag2space-media: {} name=a.txt]", sandbox.add_media("a"));
    let too_many: String = (0..51).map(marker).collect();
    for (text, notice) in [
        (format!("see{too_many}"), "Only the first 50"),
        ("see eyJx.x.x".to_owned(), "took secrets out"),
    ] {
        answer(&sandbox, &sandbox.send(&text)).await;
        let input = site.read("input").unwrap();
        let (before, after) = input.split_once("sender's message.\n\n").expect(&input);
        assert!(
            before.contains(notice) && after.starts_with("see"),
            "{input}"
        );
    }
}
