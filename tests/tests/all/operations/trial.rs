//! `try`, from a pipe and through a real terminal.

use std::fs::File;
use std::process::Command;

use bridge_tests::site::{Site, eventually, is_running, until};

use super::config_file::bare_site;
use super::{Said, command};
use crate::BRIDGE;

const AGENT: &str = env!("CARGO_BIN_EXE_scripted-agent");

/// A home with a project, and a temporary directory of its own.
fn site() -> Site {
    let mut site = bare_site();
    site.write("project/notes.txt", "the notes");
    std::fs::create_dir(site.path("tmp")).unwrap();
    site.set("TMPDIR", site.path("tmp"));
    site
}

async fn piped(site: &Site, flags: &[&str], lines: &str) -> Said {
    site.write("lines", lines);
    let mut trial = command(site, &[&["try"], flags].concat());
    trial.current_dir(site.path("project"));
    trial.stdin(File::open(site.path("lines")).unwrap());
    Said::by(trial).await
}

fn left_in_tmp(site: &Site) -> Vec<String> {
    let entries = std::fs::read_dir(site.path("tmp")).unwrap();
    Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
}

fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        let found = rest.split_once(part);
        found
            .unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}"))
            .1
    });
}

#[tokio::test]
async fn a_pipe_gets_each_answer_before_its_next_line_is_sent() {
    let lines = "hello\r\n\n/guest\nhello\n/owner\n/room ops\ntwo\x1b[2J words";
    let said = piped(&site(), &["--exec", "tr a-z A-Z"], lines).await;
    assert_in_order(
        &said.is(0, &[]).lacks("\x1b").out,
        &[
            "Verdict: alive",
            "you> hello\nagent: HELLO\n",
            "guest in #shared> hello\n",
            "agent in #shared: Sorry",
            "agent in #ops: TWO",
        ],
    );
}

#[tokio::test]
async fn with_no_flag_a_pipe_talks_to_an_echo() {
    let said = piped(&site(), &[], "rm -rf x\n").await;
    said.is(0, &["is an echo", "agent: rm -rf x"]);
}

#[tokio::test]
async fn a_blip_says_wait_and_a_revoked_token_calls_a_person() {
    let lines = "/offline\n/online\n/revoke\nmeanwhile\n/renew\n";
    let said = piped(&site(), &["--exec", "cat"], lines).await;
    assert_in_order(
        &said.is(0, &[]).out,
        &[
            "/offline\n* Verdict: alive",
            "Action: wait",
            "/online\n* Verdict: alive (serving)",
            "/revoke\n* Verdict: down",
            "Action: human",
            "until /renew",
            "/renew\n",
            "agent: meanwhile",
        ],
    );
}

#[tokio::test]
async fn a_card_is_answered_by_number_and_files_go_both_ways() {
    let site = site();
    site.write("my list.txt", "eggs");
    let lines = "{{ask touch denied}}\n4\nyes\ndeny\n{{ask touch allowed}}\n1\n\
                 /attach '../my list.txt' {{files}}\n/attach absent\n{{say [file: notes.txt]}}\n";
    let said = piped(&site, &["--acp", AGENT], lines).await;
    assert_in_order(
        &said.is(0, &[]).out,
        &[
            "touch denied",
            "[1] Allow",
            "no button 4",
            "you> yes\n* Type the number",
            "you> deny\n",
            "agent: denied",
            "you> 1\n",
            "eggs",
            "There is no file absent",
            "agent: [file] notes.txt, 9 bytes",
        ],
    );
    assert_eq!(site.list("project"), ["allowed", "notes.txt"]);
}

#[tokio::test]
async fn what_an_agent_writes_is_kept_when_it_was_started_in_the_home_directory() {
    let site = site();
    site.write("lines", "{{run echo hi >made}}{{say done}}\n");
    let mut trial = command(&site, &["try", "--acp", AGENT]);
    trial.stdin(File::open(site.path("lines")).unwrap());
    let said = Said::by(trial).await;
    let kept = format!("tmp/{}/work", left_in_tmp(&site).concat());
    said.is(0, &[&kept]);
    assert_eq!(site.read(&format!("{kept}/made")).unwrap(), "hi\n");
}

#[tokio::test]
async fn an_agent_that_cannot_start_or_work_is_explained() {
    let mut site = site();
    site.write(".scripted-agent/cue", "signed-out");
    let said = piped(&site, &["--acp", AGENT], "hello\n").await;
    said.is(
        1,
        &[
            "Condition: agent_signed_out. Action: human.",
            "1 message had no answer",
        ],
    );
    let said = piped(&site, &["--exec", "ls absent"], "hello\n").await;
    said.is(0, &["exec_failing", "absent"]).lacks("tasks ID");
    site.set("PATH", "/nowhere");
    let said = piped(&site, &["--acp", "claude"], "hello\n").await;
    said.is(1, &["npm install -g"]);
}

#[tokio::test]
async fn a_real_agents_settings_and_files_are_left_alone() {
    let mut site = site();
    let config = "REMOTE_TASK_TOKEN='http://127.0.0.1:9/relay|made-up'\nREMOTE_BRIDGE_EXEC=false\n";
    site.write(".config/remote-gateway-bridge/default.env", config);
    site.set("REMOTE_TASK_TOKEN", "http://127.0.0.1:9/relay|made-up");
    site.set("AGENT_CONNECT_STATE_DIR", site.path("real/state"));
    site.set("GATEWAY_INSTANCE", "real");
    site.write("lines", "");
    let files = || {
        let found = Command::new("find").arg(site.root()).output();
        let mut names = Vec::from_iter(
            String::from_utf8(found.unwrap().stdout)
                .unwrap()
                .lines()
                .map(str::to_owned),
        );
        names.sort();
        names
    };
    let before = files();
    let said = piped(&site, &["--exec", "cat"], "hello\n").await;
    said.is(0, &["agent: hello"]);
    assert_eq!(files(), before);
}

/// A tmux server of the test's own, with one pane.
struct Terminal<'a>(&'a Site);

impl Terminal<'_> {
    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.args(["-f", "/dev/null", "-S"])
            .arg(self.0.path("socket"));
        String::from_utf8(tmux.args(arguments).output().unwrap().stdout).unwrap()
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    /// Waits until the screen has this text, and ends with that.
    async fn until(&self, text: &str, end: &str) {
        until(&format!("{text:?} above {end:?}"), || {
            let screen = self.tmux(&["capture-pane", "-p", "-J"]);
            screen.contains(text) && screen.trim_end().ends_with(end)
        })
        .await;
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_person_chooses_an_agent_edits_a_line_stops_a_job_and_leaves_nothing_running() {
    let mut site = site();
    std::fs::create_dir(site.path("bin")).unwrap();
    std::os::unix::fs::symlink(AGENT, site.path("bin/claude-agent-acp")).unwrap();
    site.set(
        "PATH",
        format!("{}:/usr/bin:/bin", site.path("bin").display()),
    );
    let terminal = Terminal(&site);
    let script =
        r#"cd project; "$0" try; echo "left with $?"; stty -a | grep -o -e '-*icanon'; sleep 60"#;
    terminal.tmux(&[
        "new-session",
        "-d",
        "-x",
        "120",
        "-y",
        "60",
        "sh",
        "-c",
        script,
        BRIDGE,
    ]);
    terminal.until("Which agent? [1] claude", "[2] echo").await;
    terminal.press(&["1", "Enter"]);
    terminal.until("Verdict: alive", "you>").await;
    terminal.press(&["llo", "Home", "he", "Enter"]);
    terminal.until("agent: turn 1: hello", "you>").await;

    // As a terminal pastes that does not mark a paste.
    terminal.press(&["one", "Enter", "two", "Enter"]);
    terminal.until("agent: turn 3: two", "you>").await;

    // News does not disturb a line that is half typed.
    terminal.press(&["{{wait go}}{{say went}}", "Enter"]);
    terminal.until("{{say went}}", "you>").await;
    terminal.press(&["half"]);
    terminal.until("", "you> half").await;
    site.write("project/go", "");
    terminal.until("agent: went", "you> half").await;

    let start_job = async |name: &str| {
        terminal.press(&[
            "C-u",
            &format!("{{{{run echo $$ >{name}; exec sleep 600}}}}"),
            "Enter",
        ]);
        let read = || {
            site.read(&format!("project/{name}"))?
                .trim()
                .parse::<u32>()
                .ok()
        };
        eventually("the job's id", read).await
    };
    let stopped = start_job("first").await;
    terminal.press(&["/guest", "Enter"]);
    terminal.until("", "guest in #shared>").await;
    terminal.press(&["C-c"]);
    until("the job to end", || !is_running(stopped)).await;
    terminal.until("topped", "guest in #shared>").await;
    terminal.press(&["/owner", "Enter"]);
    terminal.until("/owner", "you>").await;

    let left = start_job("second").await;
    terminal.press(&["C-d"]);
    terminal.until("left with 0", "\nicanon").await;
    assert!(!is_running(left));
    assert_eq!(left_in_tmp(&site), [""; 0]);
}
