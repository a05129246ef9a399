//! Putting files away, wherever a user has moved or linked the directories for them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use bridge_tests::hop::Act;
use bridge_tests::site::until;

use super::{Rig, temporary_files, until_landed};

const DIRECTORIES: [&str; 3] = ["tasks/archive", "results/archive", "results/undelivered"];

/// Links each directory to a name of its own in `place`.
fn link_to(rig: &Rig, place: &Path, targets_exist: bool) {
    for (number, directory) in DIRECTORIES.iter().enumerate() {
        let (link, target) = (rig.site.path(directory), place.join(number.to_string()));
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        if targets_exist {
            fs::create_dir(&target).unwrap();
        }
        symlink(target, link).unwrap();
    }
}

/// Has one answer accepted and one refused.
async fn end_two_tasks(rig: &Rig) {
    rig.carry("task-1").await;
    rig.serve("task-2").await;
    rig.hop
        .once("results", Act::reply(422, "", r#"{"error": "no"}"#));
    rig.write_result("task-2", "refused");
    until("the refusal", || rig.hop.requests("results").len() >= 2).await;
}

async fn check_put_away(rig: &Rig) {
    assert_eq!(rig.set_aside("task-2").await, "refused");
    until("the queues to empty", || {
        ["tasks", "results"]
            .iter()
            .all(|queue| rig.site.list(queue).is_empty())
    })
    .await;
    until_landed(&rig.site).await;
    let of_tasks = |directory| {
        rig.site
            .list(directory)
            .iter()
            .filter(|name| name.starts_with("task-"))
            .count()
    };
    assert_eq!(DIRECTORIES.map(of_tasks), [2, 1, 1]);
    let archived = format!(
        "results/archive/{}",
        rig.site.list("results/archive").pop().unwrap()
    );
    assert_eq!(rig.site.read(&archived).unwrap(), "answer");
    assert_eq!(rig.posted("task-1"), ["answer"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn files_are_put_away_on_another_file_system_and_can_be_resent_from_there() {
    use std::os::unix::fs::MetadataExt;

    let rig = Rig::new().await;
    let device = |path: &Path| path.metadata().unwrap().dev();
    let mut places = ["/dev/shm", env!("CARGO_TARGET_TMPDIR")]
        .map(Path::new)
        .into_iter();
    let other = places.find(|place| device(place) != device(rig.site.root()));
    let other = tempfile::tempdir_in(other.expect("a second file system")).unwrap();
    link_to(&rig, other.path(), true);
    let _bridge = rig.start().await;
    end_two_tasks(&rig).await;
    check_put_away(&rig).await;
    // Once the notice has used up the lease, a resend goes as a message.
    rig.answer("task-2").await;

    assert_eq!(rig.run(&["outbox", "resend", "task-2"]).await.0, Some(0));
    until("the resend", || {
        rig.messages().iter().any(|(_, text)| text == "refused")
    })
    .await;
}

#[tokio::test]
async fn a_link_whose_target_was_deleted_gets_it_back() {
    let rig = Rig::new().await;
    link_to(&rig, rig.site.root(), false);
    let _bridge = rig.start().await;
    end_two_tasks(&rig).await;
    check_put_away(&rig).await;
}

#[tokio::test]
async fn while_the_linked_disk_is_away_answers_flow_and_none_is_sent_twice() {
    let rig = Rig::new().await;
    let disk = rig.site.path("disk");
    link_to(&rig, &disk, false);
    let mut bridge = rig.start().await;
    end_two_tasks(&rig).await;
    rig.until_task_is("task-2", "set_aside").await;
    until("the fault in the log", || {
        bridge.log().contains("cannot put away")
    })
    .await;
    bridge.kill();
    let bridge = rig.start().await;
    until("the fault in the log", || {
        bridge.log().contains("cannot put away")
    })
    .await;

    fs::create_dir(disk).unwrap();
    check_put_away(&rig).await;
    let tries = rig.hop.requests("results").into_iter();
    assert_eq!(
        tries
            .filter(|request| request.json["body"] == "refused")
            .count(),
        1
    );
}

#[tokio::test]
async fn a_message_that_ends_while_the_linked_disk_is_away_is_put_away_when_it_returns() {
    for (status, directory) in [(200, "results/archive"), (400, "results/undelivered")] {
        let rig = Rig::new().await;
        let disk = rig.site.path("disk");
        link_to(&rig, &disk, false);
        rig.hop
            .rule(move |request| match request.json["body"] == "news" {
                true => Act::reply(status, "", r#"{"event_id": "$1"}"#),
                false => Act::Pass,
            });
        let bridge = rig.start().await;
        rig.write_result("proactive-1", "news");
        bridge.until_logged("cannot put away").await;

        fs::create_dir(disk).unwrap();
        until(directory, || {
            rig.site
                .list(directory)
                .iter()
                .any(|name| name.starts_with("proactive-1"))
        })
        .await;
    }
}

#[tokio::test]
async fn a_copy_that_a_kill_cut_short_is_removed_at_the_next_start() {
    let rig = Rig::new().await;
    for directory in DIRECTORIES {
        rig.site.write(
            &format!("{directory}/.staging/.gateway-bridge-{}-x.tmp", i32::MAX),
            "half",
        );
    }
    let _bridge = rig.start().await;
    rig.serve("task-1").await;
    for directory in DIRECTORIES {
        assert!(
            temporary_files(&rig.site.path(directory)).is_empty(),
            "{directory}"
        );
    }
}
