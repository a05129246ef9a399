//! Outages, upgrades, kills and awkward messages. Each is met with `--exec`, and again with `--acp`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use bridge_tests::hop::{Act, Hop};
use bridge_tests::site::{Site, eventually, is_running, until};
use remote_gateway_bridge::sandbox::{self, OWNER_ROOM};
use rustix::process::{Pid, Signal, kill_process};

use super::{AGENT, Chat, KIM, OPS, SAM, assert_has, guest, owner, owner_in};
use crate::operations::sandbox;

const DRIVERS: [&str; 2] = ["--exec", "--acp"];
/// As much of the scripted agent as these tests use, for `--exec`.
const COMMAND: &str = r#"input=$(head -c 100000)
case $input in
*'{{echo}}'*) printf %s "$input" ;;
*'{{fail '*) rest=${input#*'{{fail '}; echo "${rest%%'}}'*}"; exit 1 ;;
*'{{run '*) rest=${input#*'{{run '}; sh -c "${rest%%'}}'*}" ;;
*) echo heard ;;
esac"#;
const UNTIL_GO: &str =
    "{{run echo run >> runs; until [ -e go ]; do sleep 0.02; done; touch ended; echo finished}}";

/// The agent is the site's file `agent`.
async fn start(driver: &str, flags: &[&str], set_up: impl FnOnce(&mut Site)) -> Chat {
    let (sandbox, mut site) = sandbox().await;
    install(driver, &site);
    set_up(&mut site);
    Chat::on(sandbox, site, &[&[driver, "./agent"], flags].concat()).await
}

fn install(driver: &str, site: &Site) {
    let script = match driver {
        "--exec" => COMMAND.to_owned(),
        _ => format!("exec '{AGENT}'"),
    };
    site.write("agent", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(site.path("agent"), PermissionsExt::from_mode(0o755)).unwrap();
}

fn as_an_impatient_service(site: &mut Site) {
    site.set("SUTANDO_BRIDGE_RESTART_OWNER", "systemd");
    site.set("REMOTE_TASK_POLL_STALL_EXIT_S", "2");
    site.set("REMOTE_TASK_POLL_WAIT", "1");
}

/// Leaves a process in a session of its own, whose id is then in this file.
fn detach(file: &str) -> String {
    format!(
        "perl -MPOSIX -e 'fork and exit; setsid; close STDOUT; close STDERR; open F, q(>{file}); print F $$; close F; \
         sleep 600'; until [ -s {file} ]; do sleep 0.01; done"
    )
}

impl Chat {
    /// The process whose id a job writes to this file.
    pub(super) async fn pid_in(&self, name: &str) -> u32 {
        let path = format!("project/{name}");
        eventually(name, || self.site.read(&path)?.trim().parse().ok()).await
    }

    pub(super) fn has_condition(&self, code: &str) -> bool {
        self.site.verdict().conditions.contains(code)
    }

    async fn hold(&self) -> String {
        let id = self.send(owner(UNTIL_GO));
        until("the job to begin", || self.has("runs")).await;
        id
    }

    fn let_go(&self) {
        self.site.write("project/go", "");
    }
}

#[tokio::test]
async fn the_reason_for_a_failure_reaches_the_owner_wherever_it_was_printed() {
    for driver in DRIVERS {
        let chat = start(driver, &[], |_| {}).await;
        let id = chat.send(owner_in(OPS, "{{fail Not logged in}}"));
        assert!(!chat.answer(&id).await.contains("logged in"));
        assert!(chat.until_posted("Not logged in").await.is_owner_dm);
        chat.until_task_is(&id, "failed").await;
        let shown = chat.shell(&["tasks", &id]).await;
        // Once is in the message itself.
        assert!(
            shown
                .out
                .replace("{{fail Not logged in}}", "")
                .contains("Not logged in"),
            "{shown:?}"
        );
    }
}

#[tokio::test]
async fn under_a_service_a_job_outlasts_the_stall_limit() {
    for driver in DRIVERS {
        let mut chat = start(driver, &[], as_an_impatient_service).await;
        let id = chat.hold().await;
        chat.sandbox.begin_outage(502);
        until("the stall", || {
            chat.site.status()["error"]
                .to_string()
                .contains("stalled: ")
        })
        .await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(chat.bridge.is_running());
        chat.let_go();
        assert_eq!(chat.bridge.exit_code().await, Some(69));
        chat.sandbox.end_outage();
        chat.restart().await;
        assert_eq!(chat.answer(&id).await, "finished");
        assert_eq!(chat.site.read("project/runs").unwrap(), "run\n");
    }
}

#[tokio::test]
async fn a_download_that_an_exit_for_a_stall_cuts_short_is_made_after_the_restart() {
    for driver in DRIVERS {
        let (sandbox, _) = sandbox().await;
        let hop = Hop::before(&sandbox).await;
        let mut site = hop.site(&sandbox);
        install(driver, &site);
        as_an_impatient_service(&mut site);
        let base = site.env["REMOTE_TASK_URL"].display().to_string();
        let url = sandbox.add_media("its bytes").replace(sandbox.url(), &base);
        let name = url.rsplit('/').next().unwrap().to_owned();
        let hangs = name.clone();
        hop.rule(move |request| {
            if request.is(&hangs) {
                Act::SILENCE
            } else {
                Act::Pass
            }
        });
        let mut chat = Chat::on(sandbox, site, &[driver, "./agent"]).await;
        let text =
            format!("{{{{run cat ../state/remote-media/*}}}} [ag2space-media: {url} name=a.txt]");
        let id = chat.sandbox.send(&text);
        until("the download", || !hop.requests(&name).is_empty()).await;
        chat.sandbox.begin_outage(502);
        assert_eq!(chat.bridge.exit_code().await, Some(69));
        hop.mend();
        chat.sandbox.end_outage();
        chat.restart().await;
        assert_eq!(chat.answer(&id).await, "its bytes");
    }
}

#[tokio::test]
async fn tasks_wait_while_the_program_is_away() {
    for driver in DRIVERS {
        let chat = start(driver, &[], |_| {}).await;
        fs::rename(chat.site.path("agent"), chat.site.path("away")).unwrap();
        let ids = Vec::from_iter(
            (0..30).map(|n| chat.send(owner(&format!("{{{{run echo {n} | tee -a runs}}}}")))),
        );
        until("the condition", || chat.has_condition("agent_not_started")).await;
        fs::rename(chat.site.path("away"), chat.site.path("agent")).unwrap();
        for (n, id) in ids.iter().enumerate() {
            assert_eq!(chat.answer(id).await, n.to_string());
        }
        let runs: String = (0..30).map(|n| format!("{n}\n")).collect();
        assert_eq!(chat.site.read("project/runs").unwrap(), runs);
        until("it to end", || !chat.has_condition("agent_not_started")).await;
    }
}

#[tokio::test]
async fn a_service_whose_program_has_gone_stays_up_says_so_and_recovers() {
    for driver in DRIVERS {
        let chat = start(driver, &[], |site| {
            site.set("SUTANDO_BRIDGE_RESTART_OWNER", "systemd");
            fs::rename(site.path("agent"), site.path("away")).unwrap();
        })
        .await;
        until("the condition", || chat.has_condition("agent_not_started")).await;
        chat.shell(&["status"])
            .await
            .is(0, &["/agent does not exist"]);
        fs::rename(chat.site.path("away"), chat.site.path("agent")).unwrap();
        until("it to end", || !chat.has_condition("agent_not_started")).await;
        assert_eq!(chat.ask(owner("{{run echo back}}")).await, "back");
    }
}

#[tokio::test]
async fn a_timeout_or_a_killed_bridge_ends_all_that_the_job_started_but_not_what_an_earlier_one_detached()
 {
    for (driver, is_killed) in DRIVERS
        .into_iter()
        .flat_map(|driver| [(driver, false), (driver, true)])
    {
        let limit = if is_killed { "30m" } else { "3s" };
        let mut chat = start(driver, &["--exec-timeout", limit], |_| {}).await;
        chat.ask(owner(&format!(
            "{{{{run {}; echo ok}}}}",
            detach("earlier")
        )))
        .await;
        let id = chat.send(owner(&format!(
            "{{{{run {}; echo $$ > busy; sleep 600}}}}",
            detach("detached")
        )));
        let its_own = [chat.pid_in("detached").await, chat.pid_in("busy").await];
        if is_killed {
            chat.bridge.kill();
        } else {
            assert_has(&chat.answer(&id).await, &["too long"]);
        }
        until("its processes to end", || {
            !its_own.into_iter().any(is_running)
        })
        .await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let earlier = chat.pid_in("earlier").await;
        assert!(is_running(earlier), "{driver} {is_killed}");
        kill_process(Pid::from_raw(earlier.cast_signed()).unwrap(), Signal::KILL).unwrap();
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_answer_that_is_ready_while_the_disk_is_full_survives_a_clean_restart() {
    use bridge_tests::faults;

    for driver in DRIVERS {
        let mut chat = start(driver, &[], faults::preload).await;
        let id = chat.hold().await;
        chat.site.write(faults::DISK_FULL, "");
        chat.let_go();
        until("the job to end", || chat.has("ended")).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(chat.bridge.stop().await, Some(0));
        fs::remove_file(chat.site.path(faults::DISK_FULL)).unwrap();
        chat.restart().await;
        assert_eq!(chat.answer(&id).await, "finished");
        assert_eq!(chat.site.read("project/runs").unwrap(), "run\n");
    }
}

#[tokio::test]
async fn two_agents_do_not_answer_each_other_for_ever() {
    const PEER: &str = "@peer:sandbox.invalid";
    for driver in DRIVERS {
        let mut chat = start(driver, &[], |_| {}).await;
        let result_of = async |chat: &Chat, message| {
            let id = chat.send(message);
            eventually("a result", || {
                Some(chat.sandbox.record(&id)?.results.first()?.body().to_owned())
            })
            .await
        };
        assert_has(
            &result_of(&chat, guest(SAM, "hello")).await,
            &["not set up"],
        );
        for _ in 0..3 {
            assert_eq!(
                result_of(&chat, guest(SAM, "Sorry, not set up")).await,
                "[no-send]"
            );
        }
        chat.until_posted(SAM).await;
        assert_eq!(chat.shown_in(OWNER_ROOM).len(), 1);

        chat.sandbox.add_peer(PEER);
        chat.restart().await;
        let mut turns = 0;
        loop {
            let mut message = owner_in(OPS, "{{run echo and you}}");
            message.sender = Some(PEER.to_owned());
            if result_of(&chat, message).await != "and you" {
                break;
            }
            turns += 1;
            assert!(turns < 100);
        }
        assert!(turns > 2);
        assert_eq!(chat.ask(owner_in(OPS, "{{run echo mine}}")).await, "mine");
    }
}

#[tokio::test]
async fn a_demoted_senders_queue_does_not_run_as_the_owners() {
    for driver in DRIVERS {
        let map = "claude/channels/ag2space/access.json";
        let mut chat = start(driver, &["--exec-jobs", "1"], |site| {
            site.set("CLAUDE_CONFIG_DIR", site.path("claude"));
            site.write(map, r#"{"tierMap": {}}"#);
        })
        .await;
        chat.hold().await;
        let mut message = owner("{{run touch kims; echo ran}}");
        message.sender = Some(KIM.to_owned());
        let id = chat.queue(message).await;
        chat.bridge.stop().await;
        chat.site
            .write(map, format!(r#"{{"tierMap": {{"{KIM}": "guest"}}}}"#));
        chat.restart().await;
        assert_has(&chat.answer(&id).await, &["not set up"]);
        assert!(!chat.has("kims"));
    }
}

#[tokio::test]
async fn a_task_from_any_source_is_answered_and_an_old_one_comes_with_its_age() {
    for driver in DRIVERS {
        let chat = start(driver, &[], |_| {}).await;
        let [mut slack, mut old] = ["task-1", "task-2"].map(|id| sandbox::task(id, "{{echo}}"));
        slack["source"] = "slack".into();
        old["timestamp"] = "2020-01-01T00:00:00Z".into();
        chat.sandbox.send_batch([slack, old]);
        let fresh = chat.answer("task-1").await;
        assert!(
            fresh.ends_with("{{echo}}") && !fresh.contains("days"),
            "{fresh}"
        );
        assert_has(&chat.answer("task-2").await, &[" days ago"]);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "keeps a debug build busy"]
async fn eighteen_mebibytes_of_short_lines_are_answered_under_a_cap_on_memory() {
    use rustix::process::{Resource, Rlimit, prlimit};
    use tokio::time::timeout;

    let cap = |chat: &Chat| {
        let limit = Rlimit {
            current: Some(256 << 20),
            maximum: None,
        };
        prlimit(
            Pid::from_raw(chat.bridge.pid().cast_signed()),
            Resource::As,
            limit,
        )
        .unwrap();
    };
    let patience = Duration::from_secs(300);
    for driver in DRIVERS {
        let mut chat = start(driver, &[], |_| {}).await;
        cap(&chat);
        chat.hold().await;
        let id = chat.send(owner(&format!(
            "{{{{run echo read}}}}{}",
            "\n:".repeat(9 << 20)
        )));
        let is_acked = |sandbox: &sandbox::Sandbox| !sandbox.record(&id).unwrap().acks.is_empty();
        timeout(patience, chat.sandbox.until(is_acked))
            .await
            .unwrap();
        chat.restart().await;
        cap(&chat);
        let answer = timeout(patience, chat.sandbox.answer(&id)).await.unwrap();
        assert_eq!(answer.unwrap().body(), "read");
    }
}
