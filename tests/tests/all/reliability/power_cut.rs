//! Real power cuts: the workspace is an ext4 image that is shut down without flushing its journal, and mounted again.
//!
//! `.ci/power-cut` runs these as root.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use bridge_tests::hop::Act;
use bridge_tests::site::{Process, until};
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use tempfile::NamedTempFile;

use super::{Rig, until_landed};

const EXT4_IOC_SHUTDOWN: Opcode = opcode::read::<u32>(b'X', 125);
const EXT4_GOING_FLAGS_NOLOGFLUSH: u32 = 2;
const LOOP_MAJOR: u32 = 7;

/// An image that is mounted over a rig's site.
struct Disk {
    image: NamedTempFile,
    place: PathBuf,
}

impl Disk {
    fn under(rig: &Rig) -> Self {
        let disk = Self {
            image: NamedTempFile::new().unwrap(),
            place: rig.site.root().to_owned(),
        };
        run(Command::new("mkfs.ext4")
            .args(["-q", "-b", "4096"])
            .arg(disk.image.path())
            .arg("64M"));
        disk.mount();
        disk
    }

    /// The journal's own timer must not save what the bridge does not.
    fn mount(&self) {
        run(Command::new("mount")
            .args(["-o", "loop,commit=600"])
            .arg(self.image.path())
            .arg(&self.place));
    }

    /// Loses all that was not synced, and the bridge with it.
    #[expect(unsafe_code, reason = "no safe wrapper has this ioctl")]
    fn cut_power(&self, bridge: Process) {
        drop(bridge);
        let root = File::open(&self.place).unwrap();
        let (device, above) = (
            root.metadata().unwrap().dev(),
            self.place.parent().unwrap().metadata().unwrap().dev(),
        );
        assert!(
            rustix::fs::major(device) == LOOP_MAJOR && device != above,
            "only the test's own image may be shut down"
        );
        // SAFETY: the opcode reads one `u32` through its argument, and that is what it is given.
        unsafe {
            ioctl(
                root,
                Setter::<EXT4_IOC_SHUTDOWN, u32>::new(EXT4_GOING_FLAGS_NOLOGFLUSH),
            )
        }
        .unwrap();
        // A child that another test is just starting has this process's files open for a moment.
        let mut unmounts =
            std::iter::repeat_with(|| Command::new("umount").arg(&self.place).status().unwrap())
                .take(100);
        assert!(unmounts.any(|status| status.success()));
        self.mount();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount")
            .arg("--lazy")
            .arg(&self.place)
            .status();
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

#[tokio::test]
#[ignore = "needs root and a loop device"]
async fn an_acknowledged_task_survives_and_what_nobody_synced_does_not() {
    let rig = Rig::new().await;
    let disk = Disk::under(&rig);
    let bridge = rig.start().await;
    rig.serve("task-1").await;
    let task = rig.site.read("tasks/task-1.txt");
    rig.site.write("control", "never synced");
    disk.cut_power(bridge);
    assert_eq!(rig.site.read("control").unwrap_or_default(), "");
    assert_eq!(rig.site.read("tasks/task-1.txt"), task);

    let _bridge = rig.start().await;
    rig.write_result("task-1", "answer");
    assert_eq!(rig.answer("task-1").await, "answer");
}

#[tokio::test]
#[ignore = "needs root and a loop device"]
async fn an_answer_that_waits_to_be_tried_again_survives() {
    let rig = Rig::new().await;
    let disk = Disk::under(&rig);
    let bridge = rig.start().await;
    rig.serve("task-1").await;
    rig.hop.rule(|request| match request.is("results") {
        true => Act::reply(503, "", "{}"),
        false => Act::Pass,
    });
    rig.write_result("task-1", "answer");
    until("the third try", || rig.hop.requests("results").len() >= 3).await;
    disk.cut_power(bridge);
    assert_eq!(
        rig.site.read("results/task-1.txt").as_deref(),
        Some("answer")
    );

    rig.hop.mend();
    let _bridge = rig.start().await;
    assert_eq!(rig.answer("task-1").await, "answer");
}

#[tokio::test]
#[ignore = "needs root and a loop device"]
async fn a_task_that_was_just_delivered_does_not_come_back() {
    // Cut as soon as its file has moved, a restart finishes the move. Once it has left flight, none is needed.
    for has_left_flight in [false, true] {
        let rig = Rig::new().await;
        let disk = Disk::under(&rig);
        let bridge = rig.start().await;
        rig.carry("task-1").await;
        until("the move", || rig.site.list("tasks").is_empty()).await;
        if has_left_flight {
            until_landed(&rig.site).await;
        }
        disk.cut_power(bridge);
        assert!(!has_left_flight || rig.site.list("tasks").is_empty());

        let _bridge = rig.start().await;
        until("the queue to be empty", || {
            rig.site.list("tasks").is_empty()
        })
        .await;
        rig.replay("task-1").await;
        assert_eq!(rig.posted("task-1"), ["answer", "[no-send]"]);
    }
}

#[tokio::test]
#[ignore = "needs root and a loop device"]
async fn messages_that_were_just_posted_are_not_posted_again() {
    let rig = Rig::new().await;
    let disk = Disk::under(&rig);
    let mut texts = Vec::from_iter((0..20).map(|number| format!("message {number:02}")));
    for (number, text) in texts.iter().enumerate() {
        rig.write_result(&format!("proactive-{number}"), text);
    }
    // Were the files lost too, there would be nothing to post again.
    rustix::fs::syncfs(File::open(rig.site.root()).unwrap()).unwrap();
    let bridge = rig.start().await;
    let until_all_are_put_away = || {
        until("every message to be put away", || {
            rig.site.list("results").is_empty()
        })
    };
    until_all_are_put_away().await;
    disk.cut_power(bridge);

    let _bridge = rig.start().await;
    texts.push("the last".to_owned());
    rig.write_result("proactive-last", "the last");
    until("the last message", || rig.messages().len() >= texts.len()).await;
    until_all_are_put_away().await;
    let mut posted = Vec::from_iter(rig.messages().into_iter().map(|(_, text)| text));
    posted.sort();
    assert_eq!(posted, texts);
    assert_eq!(rig.site.list("results/undelivered"), [""; 0]);
}
