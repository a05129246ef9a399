//! Directories that other programs may have filled, and that are therefore seldom listed.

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

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_workers_later_claims_are_archived_without_a_listing_of_the_queue() {
    use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};

    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    rig.carry("task-0").await;
    let watch = inotify::init(CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watch, rig.site.path("tasks"), WatchFlags::ACCESS).unwrap();
    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut reads = Reader::new(&watch, &mut buffer);
    // A read that names no file is of the directory itself.
    let mut was_listed = || {
        std::iter::from_fn(|| reads.next().ok().map(|read| read.file_name().is_none()))
            .fold(false, |any, is_listing| any | is_listing)
    };

    for (id, ending, is_new_ending) in [
        ("task-1", "claimed-core-1.txt", true),
        ("task-2", "assigned-core-2", true),
        ("task-3", "claimed-core-1.txt", false),
        ("task-4", "assigned-core-2", false),
    ] {
        rig.serve(id).await;
        let path = |ending| rig.site.path(&format!("tasks/{id}.{ending}"));
        fs::rename(path("txt"), path(ending)).unwrap();
        was_listed();
        rig.write_result(id, "answer");
        let archived = rig.site.path(&format!("tasks/archive/{id}.txt"));
        until("the archive", || archived.exists()).await;
        assert_eq!(was_listed(), is_new_ending, "{id}");
    }
}
