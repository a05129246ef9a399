//! A results directory that other programs have filled, and that is therefore seldom listed.

use std::fs;
use std::os::unix::fs::symlink;

use bridge_tests::site::until;

use super::Rig;

/// Enough to put off the next listing for over a minute.
fn crowd(rig: &Rig, directory: &str) {
    rig.site.write(&format!("{directory}/photo.png"), "");
    let path = |name: &str| rig.site.path(directory).join(name);
    for number in 0..5000 {
        fs::hard_link(path("photo.png"), path(&format!("{number}.png"))).unwrap();
    }
}

#[tokio::test]
async fn a_directory_that_takes_the_place_of_a_crowded_one_is_listed_at_the_next_scan() {
    let rig = Rig::new().await;
    crowd(&rig, "old");
    rig.site.write(
        "new/proactive-1.txt",
        "[channel: !shared:sandbox.invalid]\nnews",
    );
    let _ = fs::remove_dir(rig.site.path("results"));
    symlink("old", rig.site.path("results")).unwrap();
    let _bridge = rig.start().await;
    rig.carry("task-1").await;
    rig.serve("task-2").await;

    // The watch is on the link's target, and tells nothing of this.
    symlink("new", rig.site.path("next")).unwrap();
    fs::rename(rig.site.path("next"), rig.site.path("results")).unwrap();
    until("the message", || !rig.messages().is_empty()).await;
    assert_eq!(rig.messages()[0].1, "news");
}

#[tokio::test]
async fn a_request_to_resend_has_a_crowded_directory_listed() {
    const REQUEST: &str = "state/remote-task-resend/task-9";
    let rig = Rig::new().await;
    crowd(&rig, "results");
    rig.write_result("task-9", "passed over so far");
    let _bridge = rig.start().await;
    rig.carry("task-1").await;
    rig.serve("task-2").await;

    // The result is in place already, so the watch tells nothing.
    rig.site.write(REQUEST, "");
    until("it to be acted on", || rig.site.read(REQUEST).is_none()).await;
}
