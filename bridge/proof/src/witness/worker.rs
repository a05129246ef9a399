//! The agent's stand-in. It echoes the witness's own tasks, and leaves any other alone.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Notes;
use super::ledger::Ledger;

pub struct Worker {
    tasks: PathBuf,
    results: PathBuf,
    ledger: Notes<Ledger>,
    /// By inode and time of writing, so that a task published again is run, and counted, again.
    seen: HashSet<(u64, SystemTime)>,
}

impl Worker {
    pub fn new(tasks: PathBuf, results: PathBuf, ledger: Notes<Ledger>) -> Self {
        Self {
            tasks,
            results,
            ledger,
            seen: HashSet::new(),
        }
    }

    pub fn answer_new_tasks(&mut self) {
        for entry in fs::read_dir(&self.tasks).into_iter().flatten().flatten() {
            if entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "txt")
            {
                // The bridge may archive a file at any moment. One that is still there is tried again.
                let _ = self.answer(&entry.path());
            }
        }
    }

    fn answer(&mut self, path: &Path) -> io::Result<()> {
        let mut file = File::open(path)?;
        let found = file.metadata()?;
        let identity = (found.ino(), found.modified()?);
        if self.seen.contains(&identity) {
            return Ok(());
        }
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        if let (Some(task), Some(name)) = (self.ledger.lock().mentioned_in(&text), path.file_name())
        {
            let temporary = self.results.join(".witness.tmp");
            fs::write(&temporary, format!("echo {}\n", task.phrase))?;
            fs::rename(temporary, self.results.join(name))?;
            task.runs += 1;
        }
        self.seen.insert(identity);
        Ok(())
    }
}
