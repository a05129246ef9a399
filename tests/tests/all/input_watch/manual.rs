//! Runs the shell example in the manual.

use std::process::Command;

use super::BINARY;
use super::rig::Scratch;

fn block(language: &str) -> &'static str {
    let manual = include_str!("../../../../docs/input-watch.md");
    let (_, rest) = manual
        .split_once(&format!("```{language}\n"))
        .expect("such a block");
    rest.split_once("```").expect("its end").0
}

#[test]
fn the_shell_example_prints_what_the_manual_says() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(BINARY, scratch.path("input-watch")).unwrap();
    let mut shell = Command::new("/bin/sh");
    let output = shell
        .args(["-c", block("sh")])
        .current_dir(scratch.root())
        .env("PATH", scratch.root())
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        block("text"),
        "{output:?}"
    );
}
