//! A stand-in for the agent, which answers every task and notes each way in which the promise was broken.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use remote_gateway_bridge::sandbox::{self, Sandbox};
use serde_json::Value;

use crate::site::Site;

/// A thread that works on a site's queue. By its number, a task is left in place, claimed, archived or deleted.
pub struct Agent {
    done: Arc<AtomicBool>,
    thread: Option<JoinHandle<Runs>>,
}

/// Each distinct file that was seen for a task, and whether it was whole.
type Runs = HashMap<String, Vec<(Stamp, bool)>>;
/// An inode and its time of writing.
type Stamp = (u64, i64, i64);

/// The task with this number. Some span several disk blocks.
pub fn task(number: usize) -> Value {
    let id = format!("task-{number}");
    sandbox::task(&id, &text(number))
}

fn text(number: usize) -> String {
    format!(
        "{number}:{}.",
        "word ".repeat(if number % 10 == 1 { 2000 } else { 4 })
    )
}

impl Agent {
    /// Starts it.
    pub fn start(site: &Site) -> Self {
        let (root, done) = (site.root().to_owned(), Arc::new(AtomicBool::new(false)));
        let is_done = done.clone();
        let work = move || {
            let mut runs = Runs::new();
            loop {
                let last_round = is_done.load(Ordering::SeqCst);
                for entry in fs::read_dir(root.join("tasks"))
                    .into_iter()
                    .flatten()
                    .flatten()
                {
                    let name = entry.file_name().into_string().expect("a plain name");
                    let number = name
                        .strip_prefix("task-")
                        .and_then(|rest| rest.strip_suffix(".txt")?.parse().ok());
                    number.and_then(|number| take(&root, number, &mut runs));
                }
                if last_round {
                    return runs;
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        };
        Self {
            done,
            thread: Some(std::thread::spawn(work)),
        }
    }

    /// Ends it, and checks that each of the sandbox's tasks was seen once and whole, answered in full and archived.
    pub fn check(mut self, sandbox: &Sandbox, site: &Site) {
        self.done.store(true, Ordering::SeqCst);
        let runs = self
            .thread
            .take()
            .expect("a thread")
            .join()
            .expect("the agent");
        let records = sandbox.records();
        for record in &records {
            let (id, seen) = (
                &record.id,
                runs.get(&record.id).map_or(&[][..], Vec::as_slice),
            );
            assert_eq!(seen.len(), 1, "times that {id} was published");
            assert!(seen[0].1, "{id} was half written");
            let answer = text(id["task-".len()..].parse().expect("a number"));
            assert_eq!(
                record.answer().map(|answer| answer.body()),
                Some(answer.as_str()),
                "the answer to {id}"
            );
            assert!(
                record
                    .results
                    .iter()
                    .all(|result| [&answer, "[no-send]"].contains(&result.body())),
                "{id}"
            );
        }
        assert_eq!(site.list("results/archive").len(), records.len());
        for directory in ["tasks", "results", "results/undelivered"] {
            assert_eq!(site.list(directory), [""; 0], "left in {directory}");
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.done.store(true, Ordering::SeqCst);
    }
}

/// `None` if the file is gone, or is one that was taken before.
fn take(root: &Path, number: usize, runs: &mut Runs) -> Option<()> {
    let id = format!("task-{number}");
    let (path, mut content) = (root.join(format!("tasks/{id}.txt")), String::new());
    let mut file = File::open(&path).ok()?;
    let stamp = file
        .metadata()
        .map(|found| (found.ino(), found.mtime(), found.mtime_nsec()))
        .ok()?;
    let seen = runs.entry(id.clone()).or_default();
    if seen.iter().any(|(old, _)| *old == stamp) {
        return None;
    }
    file.read_to_string(&mut content).ok()?;
    let (text, place) = (text(number), format!("results/{id}.txt"));
    // The place for the answer is named in the last lines.
    seen.push((
        stamp,
        content.contains(&format!("\ntask: {text}\n")) && content.contains(&place),
    ));

    fs::create_dir_all(root.join("tasks/archive")).ok()?;
    match number % 4 {
        0 => Ok(()),
        1 => fs::rename(&path, root.join(format!("tasks/{id}.claimed-worker.txt"))),
        2 => fs::rename(&path, root.join(format!("tasks/archive/{id}.txt"))),
        _ => fs::remove_file(&path),
    }
    .ok()?;
    let mut result = File::create(root.join(place)).ok()?;
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    result
        .write_all(first)
        .and_then(|()| result.write_all(second))
        .ok()
}
