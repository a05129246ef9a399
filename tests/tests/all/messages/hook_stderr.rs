//! What a hook says on its standard error.

use bridge_tests::site::{eventually, until};

use super::gateway::{Route, task};
use super::rig::Rig;

/// Waits for the test's word, says two megabytes and its last words, and fails.
const TALKER: &str = r#"
touch "$HOME/started"
until [ -e "$HOME/go" ] || [ ! -d "$HOME" ]; do sleep 0.05; done
seq 300000 >&2 && printf 'last \033[2Jwords\n' >&2
exit 7
"#;

async fn with_talker() -> Rig {
    let mut rig = Rig::new().await;
    rig.write("hook", TALKER);
    let command = format!("sh '{}'", rig.path("hook").display());
    rig.set("REMOTE_TASK_ON_TASK", command);
    rig.start();
    rig.queue(&task("task-1", "hello")).await;
    until("the hook", || rig.path("started").exists()).await;
    rig
}

fn story(rig: &Rig) -> String {
    let output = rig
        .command(crate::BRIDGE)
        .args(["tasks", "task-1"])
        .output();
    String::from_utf8_lossy(&output.expect("it runs").stdout).into_owned()
}

#[tokio::test]
async fn a_hook_that_fails_after_the_answer_is_in_the_story_and_not_the_log() {
    let rig = with_talker().await;
    rig.write("results/task-1.txt", "answer");
    rig.request(Route::Result, "task-1").await;
    until("the task to leave the lists", || {
        rig.read("state/remote-task-inflight.json").as_deref() == Some("[]")
            && rig.tree("results/archive").len() == 1
    })
    .await;
    rig.write("go", "");
    let shown = eventually("the failure", || {
        Some(story(&rig)).filter(|story| story.contains("the wake hook failed: exit code 7"))
    })
    .await;
    assert!(shown.starts_with("task-1: answered"), "{shown}");
    assert!(shown.contains("last  [2Jwords"), "{shown}");
    assert!(!rig.log().contains("words"));
}

#[tokio::test]
async fn a_hook_talks_on_within_bounds_when_the_bridge_has_gone() {
    let mut rig = with_talker().await;
    rig.kill();
    rig.write("go", "");
    let kept = eventually("its last words", || {
        rig.read("state/task-stderr/task-1.txt")
            .filter(|kept| kept.ends_with("words\n"))
    })
    .await;
    assert_eq!(kept.len(), 8192);
}
