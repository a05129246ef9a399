//! `prune`, judged by searching every byte of the workspace.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bridge_tests::site::until;
use serde_json::{Value, json};

use super::gateway::{Route, task};
use super::rig::Rig;

/// In everything that is to go, and in nothing else.
const MARKER: &str = "xyzzy";
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let below = |path: PathBuf| {
        if path.is_dir() {
            files_under(&path)
        } else {
            vec![path]
        }
    };
    entries.flat_map(|entry| below(entry.path())).collect()
}

/// The files with the marker in their name or their bytes.
fn marked(rig: &Rig) -> Vec<String> {
    let has_marker = |path: &PathBuf| {
        let bytes = fs::read(path).unwrap_or_default();
        path.to_string_lossy().contains(MARKER)
            || bytes
                .windows(MARKER.len())
                .any(|part| part == MARKER.as_bytes())
    };
    let found = files_under(rig.root()).into_iter().filter(has_marker);
    let mut found: Vec<_> = found.map(|path| path.display().to_string()).collect();
    found.sort();
    found
}

fn write_old(rig: &Rig, path: &str, text: &str) {
    rig.write(path, text);
    File::open(rig.path(path))
        .and_then(|file| file.set_modified(SystemTime::now() - YEAR))
        .expect("a time");
}

async fn ask(rig: &Rig, args: &[&str]) -> Value {
    let mut command = rig.command(crate::BRIDGE);
    command.args(args).arg("--json");
    let output = tokio::task::spawn_blocking(move || command.output())
        .await
        .expect("no panic")
        .expect("it runs");
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).expect("JSON")
}

fn marked_task(id: &str, text: &str) -> Value {
    let mut entry = task(id, &format!("{text} {MARKER}"));
    entry["sender_name"] = MARKER.into();
    entry["channel_id"] = format!("!{MARKER}:example.org").into();
    entry
}

fn task_file(id: &str, headers: &str, text: &str) -> String {
    format!(
        "id: {id}\ntask_layout: mid\nsender_name: {text}\n{headers}task: {text}\naccess_tier: owner\n"
    )
}

/// Serves a task again, and sees it closed without being run.
async fn assert_known(rig: &Rig, id: &str) {
    let closes = || {
        rig.gateway
            .bodies(Route::Result)
            .iter()
            .filter(|body| body["id"] == id)
            .count()
    };
    let before = closes();
    rig.gateway.serve(task(id, "again"));
    until("the replay to be closed", || closes() > before).await;
    assert!(!rig.path(&format!("tasks/{id}.txt")).exists());
}

#[tokio::test]
async fn beside_a_running_bridge_it_leaves_no_byte_of_a_task_but_its_id() {
    let mut rig = Rig::new().await;
    rig.set("REMOTE_TASK_ON_TASK", "sh -c 'cat >&2'");
    rig.start();
    let media = |name| {
        format!(
            "[remote-media: {}/v1/media/ok name={name}.png]",
            rig.gateway.url()
        )
    };
    rig.queue(&task("task-open", &media("kept"))).await;
    rig.until_task("task-open").await;
    // Enough for the ledger's pages to split, and one that waits there with its text.
    let mut ids: Vec<_> = (0..30).map(|number| format!("task-{number}")).collect();
    ids.iter()
        .for_each(|id| rig.gateway.serve(marked_task(id, "hello")));
    rig.queue(&marked_task("task-photo", &media(MARKER))).await;
    let mut mention = marked_task("task-mention", "look");
    mention["owner_mentioned"] = "true".into();
    rig.queue(&mention).await;
    ids.extend(["task-photo", "task-mention"].map(str::to_owned));
    for id in &ids {
        until("the hook", || {
            rig.read(&format!("state/task-stderr/{id}.txt"))
                .is_some_and(|said| said.contains(MARKER))
        })
        .await;
    }
    // A worker may delete a task, and then only the ledger knows of its attachment.
    fs::remove_file(rig.path("tasks/task-photo.txt")).unwrap();
    ids.iter()
        .for_each(|id| rig.write(&format!("results/{id}.txt"), MARKER));
    rig.write("results/proactive-news.txt", MARKER);
    until("every answer, the note and the message", || {
        rig.tree("results/archive").len() == ids.len() + 2
    })
    .await;
    rig.write("results/task-0.txt", MARKER);
    until("the second answer", || {
        rig.list("results/undelivered/.reasons").len() == 1
    })
    .await;
    until("the lists", || {
        rig.json("state/remote-task-inflight.json") == json!(["task-open"])
    })
    .await;
    fs::create_dir_all(rig.path("tasks/archive/2020/01/02")).unwrap();
    fs::rename(
        rig.path("tasks/archive/task-1.txt"),
        rig.path("tasks/archive/2020/01/02/task-1.txt"),
    )
    .unwrap();
    for path in [
        "gateway-ledger.damaged",
        "gateway-ledger.damaged-wal",
        "remote-task-uploads/task-2",
        "remote-task-held/task-3",
        "task-stderr/task-4.exec",
        "hitl/requirements-archive/hitl_1.json",
    ] {
        rig.write(&format!("state/{path}"), MARKER);
    }
    rig.write("results/task-5.md", MARKER);

    let before = marked(&rig);
    assert!(
        before
            .iter()
            .any(|path| path.contains("gateway-ledger.sqlite3"))
    );
    assert_eq!(
        ask(&rig, &["prune", "--older-than", "1h"]).await["files"],
        json!([])
    );
    let planned = ask(&rig, &["prune", "--older-than", "0s", "--dry-run"]).await;
    let lasting = |paths: Vec<String>| {
        paths
            .into_iter()
            .filter(|path| !path.contains("sqlite3"))
            .collect::<Vec<_>>()
    };
    assert_eq!(lasting(marked(&rig)), lasting(before));

    let done = ask(&rig, &["prune", "--older-than", "0s"]).await;
    // Other programs choose a channel by the owner's last room, so that stays.
    let activity = rig.json("state/last-owner-activity.json");
    assert!(activity["summary"] == "" && activity["channel_id"].is_string());
    fs::remove_file(rig.path("state/last-owner-activity.json")).unwrap();
    assert_eq!(marked(&rig), [""; 0]);
    assert_eq!(done, planned);
    assert_eq!(
        (done["tasks"].as_array().unwrap().len(), &done["unfinished"]),
        (ids.len(), &json!(1))
    );
    assert_eq!(rig.tree("results"), [""; 0]);
    assert!(rig.list("results/undelivered/.reasons").is_empty());
    assert_eq!(
        (rig.tree("tasks"), rig.list("state/remote-media").len()),
        (vec!["task-open.txt".to_owned()], 1)
    );

    assert_eq!(
        ask(&rig, &["tasks", "task-5"]).await["tasks"][0]["state"],
        "answered"
    );
    assert_known(&rig, "task-5").await;
    rig.write("results/task-open.txt", "late");
    assert_eq!(
        rig.request(Route::Result, "task-open").await["body"],
        "late"
    );
}

/// Old files, of which it gives those that must stay.
fn leave_history(rig: &Rig) -> Vec<&'static str> {
    let photo = rig.path("state/remote-media/photo-1.png");
    let listing = format!(
        "attachments: {}\n",
        json!([{"locator": photo}, {"locator": rig.path("precious")}])
    );
    write_old(
        rig,
        "tasks/archive/2020-01/task-old.txt",
        &task_file("task-old", &listing, MARKER),
    );
    for path in [
        "results/archive/2020/01/task-old-1600000000.txt",
        "results/archive/proactive-news-1600000000.txt",
        "results/undelivered/proactive-lost-1600000000000000000.txt",
        "results/undelivered/.reasons/proactive-lost-1600000000000000000.txt",
        "state/remote-media/photo-1.png",
        "state/remote-media/orphan-1.png",
    ] {
        write_old(rig, path, MARKER);
    }
    let waiting = format!(
        "[File attached: {}]",
        rig.path("state/remote-media/wanted-1.png").display()
    );
    let kept = [
        ("precious", String::new()),
        (
            "tasks/task-waits.txt",
            task_file("task-waits", "", &waiting),
        ),
        ("state/remote-media/wanted-1.png", String::new()),
        (
            "tasks/archive/task-slow.txt",
            task_file("task-slow", "", "hello"),
        ),
        (
            "state/remote-task-inflight.json",
            r#"["task-slow"]"#.to_owned(),
        ),
        (
            "tasks/archive/task-cron.txt",
            task_file("task-cron", "source: cron\n", "hello"),
        ),
        (
            "results/archive/task-cron-1600000000.txt",
            "theirs".to_owned(),
        ),
        (
            "results/archive/proactive-x.to-slack-1600000000.txt",
            "theirs".to_owned(),
        ),
        ("results/archive/notes.md", "theirs".to_owned()),
        (
            "tasks/archive/task-dev~task-1.txt",
            task_file("task-dev~task-1", "", "hello"),
        ),
    ];
    kept.iter()
        .for_each(|(path, text)| write_old(rig, path, text));
    rig.write(
        "tasks/archive/task-new.txt",
        task_file("task-new", "", "hello"),
    );
    kept.iter()
        .map(|(path, _)| *path)
        .chain(["tasks/archive/task-new.txt"])
        .collect()
}

#[tokio::test]
async fn it_needs_no_import_and_leaves_what_is_unfinished_new_or_anothers() {
    let mut rig = Rig::new().await;
    rig.start();
    rig.queue(&task("task-first", "hello")).await;
    rig.kill();
    let kept = leave_history(&rig);
    assert_eq!(
        ask(&rig, &["prune", "--older-than", "30d"]).await["tasks"],
        json!(["task-old"])
    );
    assert_eq!(marked(&rig), [""; 0]);
    kept.iter()
        .for_each(|path| assert!(rig.path(path).exists(), "{path}"));
    rig.start();
    assert_known(&rig, "task-old").await;
}

#[tokio::test]
async fn many_tasks_go_in_rounds_and_a_name_that_a_new_task_could_own_stays() {
    let mut rig = Rig::new().await;
    let ids: Vec<_> = (0..1100).map(|number| format!("task-{number}")).collect();
    for id in &ids {
        write_old(
            &rig,
            &format!("tasks/archive/{id}.txt"),
            &task_file(id, "", MARKER),
        );
        write_old(
            &rig,
            &format!("results/archive/{id}-1600000000.txt"),
            MARKER,
        );
    }
    let new = "task-7-1600000000";
    rig.write(
        &format!("tasks/archive/{new}.txt"),
        task_file(new, "", "hello"),
    );
    rig.start();
    until("the import", || rig.log().contains("the ledger has the")).await;
    let planned = ask(&rig, &["prune", "--older-than", "30d", "--dry-run"]).await;
    let done = ask(&rig, &["prune", "--older-than", "30d"]).await;
    assert!(done == planned && done["tasks"].as_array().unwrap().len() == ids.len());
    let left = [rig.tree("tasks/archive"), rig.tree("results/archive")];
    assert_eq!(left, [[format!("{new}.txt")], [format!("{new}.txt")]]);
    assert_known(&rig, "task-1099").await;
}

#[tokio::test]
async fn the_setting_has_the_bridge_do_it_while_it_imports() {
    let mut rig = Rig::new().await;
    let kept = leave_history(&rig);
    rig.set("REMOTE_BRIDGE_PRUNE_AFTER", "30d");
    rig.start();
    until("the prune", || rig.log().contains("pruned 1 old tasks")).await;
    assert_known(&rig, "task-old").await;
    assert_eq!(marked(&rig), [""; 0]);
    kept.iter()
        .for_each(|path| assert!(rig.path(path).exists(), "{path}"));
}
