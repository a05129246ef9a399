//! Runs the shell examples in the manual.

use std::process::Command;

use super::BINARY;
use super::rig::Scratch;

fn blocks(language: &str) -> Vec<&'static str> {
    let manual = include_str!("../../../../docs/integrate/input-watch.md");
    let fence = format!("```{language}\n");
    let starts = manual.split(&fence).skip(1);
    starts
        .map(|rest| rest.split_once("```").expect("its end").0)
        .collect()
}

#[test]
fn the_shell_examples_print_what_the_manual_says() {
    let (scripts, outputs) = (blocks("sh"), blocks("text"));
    assert_eq!((scripts.len(), outputs.len()), (2, 2));
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(BINARY, scratch.path("input-watch")).unwrap();
    for (script, expected) in scripts.into_iter().zip(outputs) {
        let output = Command::new("/bin/sh")
            .args(["-c", script])
            .current_dir(scratch.root())
            .env("PATH", scratch.root())
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            expected,
            "{output:?}"
        );
    }
}
