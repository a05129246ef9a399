//! Runs each `console` block of the tutorial in a shell, and compares what it prints. There, `…` stands for any text.

use std::os::unix::fs::symlink;

use bridge_tests::site::{Process, until};
use rustix::process::Signal;

use super::config_file::bare_site;
use crate::BRIDGE;

const TUTORIAL: &str = include_str!("../../../../docs/run/tutorial.md");

fn fits(output: &str, shown: &str) -> bool {
    let mut rest = output;
    let mut parts = shown.split('…').map(str::trim);
    output
        .trim_start()
        .starts_with(parts.clone().next().unwrap())
        && parts.all(|part| {
            rest.split_once(part)
                .map(|(_, after)| rest = after)
                .is_some()
        })
}

#[tokio::test]
async fn its_commands_print_what_it_shows() {
    let mut site = bare_site();
    symlink(BRIDGE, site.path("remote-gateway-bridge")).unwrap();
    site.set("PATH", format!("{}:/usr/bin:/bin", site.root().display()));
    let (mut left_running, mut count): (Vec<Process>, _) = (Vec::new(), 0);
    let mut rest = TUTORIAL;
    while let Some((prose, block)) = rest.split_once("```console\n$ ") {
        let (block, after) = block.split_once("```").unwrap();
        let (line, shown) = block.split_once('\n').unwrap();
        (rest, count) = (after, count + 1);
        let prose = prose.to_lowercase();
        while let Some(mut process) = left_running.pop_if(|_| prose.contains("press ctrl-c")) {
            process.signal(Signal::INT);
            assert_eq!(process.exit_code().await, Some(0));
        }
        let mut shell = site.command("sh");
        shell.args(["-c", &format!("exec {line}")]);
        let mut process = site.spawn(shell);
        if prose.contains("leave it running") {
            until(shown, || fits(&process.log(), shown)).await;
            // The log can say that the link serves before the status file does.
            if shown.contains("the link is serving") {
                let status = ".ag2-sparrow/agents/demo/state/gateway-status.json";
                until("the status", || site.json(status)["state"] == "serving").await;
            }
            left_running.push(process);
        } else {
            assert_eq!(process.exit_code().await, Some(0), "{line}");
            assert!(fits(&process.log(), shown), "{line}");
        }
    }
    assert!(count == TUTORIAL.matches("\n$ ").count() && left_running.is_empty());
}
