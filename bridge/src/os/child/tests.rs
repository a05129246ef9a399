use std::future::pending;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

/// Each of these prints the id of a process outside the child's group. Perl's `setsid` is on macOS too.
const IN_OWN_GROUP: &str = "perl -e 'setpgrp; $|=1; print qq($$\\n); sleep 600' &";
const DETACH: &str = "perl -MPOSIX -e 'fork and exit; setsid; fork and exit; $SIG{TERM}=q(IGNORE); \
                      $|=1; print qq($$\\n); close STDOUT; sleep 600'";

fn shell(script: &str) -> Command {
    let mut shell = command("/bin/sh");
    shell.args(["-c", script]);
    shell.stdin(Stdio::piped()).stdout(Stdio::piped());
    shell
}

/// Starts a script that then waits for its input to end, and gives the id that it printed.
async fn start(script: &str) -> (Child, i32) {
    let mut child = Child::start(shell(&format!("{script}\nread -r _"))).unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    let id = lines.next_line().await.unwrap().unwrap().parse().unwrap();
    (child, id)
}

async fn until_gone(id: i32) {
    let gone = async {
        while table::process(id).is_some() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(30), gone).await.unwrap();
}

#[tokio::test]
async fn an_end_reaches_every_descendant_and_no_other_childs() {
    let (_other, others) = start(DETACH).await;
    let mut scripts = vec![
        IN_OWN_GROUP.to_owned(),
        DETACH.to_owned(),
        format!("(env -i {IN_OWN_GROUP})"),
    ];
    if cfg!(target_os = "linux") {
        // Each mark alone. On macOS the variable is the only one.
        scripts.push(format!("env -i {DETACH}"));
        scripts.push(format!("prlimit --locks=unlimited {DETACH}"));
    }
    for script in scripts {
        let (mut child, id) = start(&script).await;
        child.end().await;
        until_gone(id).await;
    }
    assert!(table::process(others).is_some());
}

#[tokio::test]
async fn what_a_child_detached_stays_after_an_exit_or_a_close() {
    for exits in [true, false] {
        let (mut child, detached) = start(DETACH).await;
        let (id, mut family) = (child.id.as_raw_pid(), child.family());
        if exits {
            child.stdin = None;
            child.wait().await.unwrap();
        }
        child.close().await;
        until_gone(id).await;
        sleep(TO_TIDY_UP).await;
        assert!(table::process(detached).is_some());
        family.kill();
    }
}

#[tokio::test]
async fn a_child_that_is_dropped_or_killed_takes_its_descendants_along() {
    let (child, id) = start(DETACH).await;
    drop(child);
    until_gone(id).await;

    let (mut child, id) = start(&format!("{DETACH}; kill -KILL $$")).await;
    child.wait().await.unwrap();
    child.close().await;
    until_gone(id).await;
}

#[tokio::test]
async fn a_run_that_is_stopped_keeps_its_output_so_far() {
    let directory = tempfile::tempdir().unwrap();
    let mut script = shell("cat; echo $WORD; touch printed; sleep 600");
    script.current_dir(&directory).env("WORD", "two");
    let printed = async {
        while !directory.path().join("printed").exists() {
            sleep(Duration::from_millis(10)).await;
        }
        sleep(Duration::from_millis(10)).await;
    };
    let limits = Limits {
        time: Duration::from_secs(30),
        output_bytes: 8,
    };
    let mut child = Child::start(script).unwrap();
    let (outcome, output) = child.run(b"one ", limits, printed).await;
    assert!(matches!(outcome, Err(CutShort::Stopped)), "{outcome:?}");
    assert_eq!(output, b"one two\n");

    let mut child = Child::start(shell("cat")).unwrap();
    let (outcome, _) = child.run(b"nine long", limits, pending()).await;
    assert!(matches!(outcome, Err(CutShort::TooMuchOutput)));
}

#[tokio::test]
async fn a_helper_gives_both_its_outputs_and_one_that_hangs_is_ended() {
    let run = async |script, seconds| {
        let mut shell = command("sh");
        shell.args(["-c", script]);
        let time = Duration::from_secs(seconds);
        super::output_within(
            shell,
            Limits {
                time,
                ..super::OF_A_HELPER
            },
        )
        .await
    };
    let output = run("echo out; echo why >&2; exit 3", 60).await.unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(3), &b"out\n"[..], &b"why\n"[..])
    );
    let error = run("sleep 600", 1).await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
}
