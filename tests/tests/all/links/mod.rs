//! Large loads on slow or broken links. `.ci/links` runs the ignored tests.
#![cfg(target_os = "linux")]
#![expect(
    clippy::unwrap_used,
    reason = "in a helper, as in a test, a panic is the report"
)]

mod broken;
mod memory;
mod slow;

use std::time::{Duration, Instant};

use bridge_tests::site::{Process, Site};
use remote_gateway_bridge::sandbox::{self, Options, Sandbox};

use crate::BRIDGE;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A sandbox, and a bridge that talks to it.
struct Rig {
    bridge: Process,
    site: Site,
    sandbox: Sandbox,
}

impl Rig {
    async fn new() -> Self {
        let sandbox = Sandbox::start(Options {
            tls: true,
            ..Options::default()
        })
        .await
        .unwrap();
        Self::start(Site::on(&sandbox), sandbox).await
    }

    async fn start(site: Site, sandbox: Sandbox) -> Self {
        let bridge = site.start(BRIDGE);
        site.until_state("serving").await;
        Self {
            bridge,
            site,
            sandbox,
        }
    }

    /// Serves tasks in one reply, spread over this many rooms, and gives their ids.
    fn send(&self, count: usize, rooms: usize, text: &str) -> Vec<String> {
        let ids = Vec::from_iter((0..count).map(|number| format!("task-{number:03}")));
        self.sandbox
            .send_batch(ids.iter().zip(0..).map(|(id, number)| {
                let mut task = sandbox::task(id, text);
                task["channel_id"] = format!("!room-{}:example.org", number % rooms).into();
                task
            }));
        ids
    }

    /// A marker for a new file of this size.
    fn attachment(&self, size: usize) -> String {
        let url = self.sandbox.add_media(vec![7; size]);
        format!("[remote-media: {url} name=a.bin]")
    }

    /// Waits for the tasks, and checks that each has a file of this size.
    async fn until_fetched(&self, ids: &[String], size: usize, seconds: u64) {
        within(seconds, "every task", || {
            ids.iter()
                .all(|id| self.site.path(&format!("tasks/{id}.txt")).exists())
        })
        .await;
        let files = self.site.path("state/remote-media").read_dir().unwrap();
        let sizes = files.map(|file| file.unwrap().metadata().unwrap().len() as usize);
        assert_eq!(Vec::from_iter(sizes), vec![size; ids.len()]);
    }

    /// Answers a new task with a file of this size, and gives the file's content.
    async fn answer_with_file(&self, size: usize) -> Vec<u8> {
        self.site.until_task(&self.send(1, 1, "hello")[0]).await;
        let content = Vec::from_iter((0..size).map(|at| (at % 251) as u8));
        self.site.write("results/out/a.bin", &content);
        self.site
            .write("results/task-000.txt", "here [file: ~/results/out/a.bin]");
        content
    }

    /// Waits for that answer, and checks that its file came once and whole.
    async fn until_uploaded(&self, content: &[u8], seconds: u64) {
        within(seconds, "the answer", || {
            self.sandbox.counts().answered == 1
        })
        .await;
        assert_eq!(
            self.sandbox.answer("task-000").await.unwrap().body(),
            "here"
        );
        let uploads = self.sandbox.traffic().uploads;
        assert!(uploads.len() == 1 && uploads[0].content == content);
    }

    /// A number from one of the bridge's files in `/proc`.
    fn vital(&self, file: &str, key: &str) -> usize {
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", self.bridge.pid())).unwrap();
        let (_, rest) = text.split_once(key).unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }
}

/// Waits for what the link's rate decides, rather than the machine's speed.
async fn within(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < seconds, "no sign of {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    println!("{what}: {:.1?}", start.elapsed());
}
