//! The directory of cards, which other programs write too.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::card::Card;
use crate::file::{cannot, read_small};
use crate::{atomic, lock};

/// Writers hold the lock for a moment. One that is frozen must not freeze the watcher too.
const LOCK_TRIES: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct Store(PathBuf);

/// The store, while no other writer can change it.
pub struct Locked<'a> {
    directory: &'a Path,
    _lock: File,
}

impl Store {
    pub fn new(directory: PathBuf) -> Self {
        Self(directory)
    }

    pub fn exists(&self) -> bool {
        self.0.is_dir()
    }

    pub fn lock(&self) -> io::Result<Locked<'_>> {
        let path = self.0.join(".lock");
        for _ in 0..LOCK_TRIES {
            if let Some(lock) = lock::try_take(&path)? {
                return Ok(Locked {
                    directory: &self.0,
                    _lock: lock,
                });
            }
            thread::sleep(LOCK_PAUSE);
        }
        let held = io::Error::new(ErrorKind::TimedOut, "another program holds it");
        Err(cannot("lock", &path, &held))
    }
}

impl Locked<'_> {
    /// Each card with its file, read one at a time. A broken file is skipped.
    pub fn cards(&self) -> io::Result<impl Iterator<Item = (PathBuf, Card)>> {
        let entries =
            fs::read_dir(self.directory).map_err(|error| cannot("list", self.directory, &error))?;
        Ok(entries.filter_map(|entry| {
            let path = entry.ok()?.path();
            path.extension().filter(|extension| *extension == "json")?;
            let card = Card::parse(&read_small(&path).ok()?)?;
            Some((path, card))
        }))
    }

    pub fn add(&self, card: &Card) -> io::Result<()> {
        self.save(&self.directory.join(format!("{}.json", card.id())), card)
    }

    /// A card can quote a command line, so only its owner may read it.
    pub fn save(&self, path: &Path, card: &Card) -> io::Result<()> {
        atomic::replace(path, &card.to_json(), atomic::PRIVATE)
    }
}
