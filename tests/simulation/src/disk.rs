//! A file system that promises only what POSIX does: a power cut may undo whatever was not synced.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::disk::Stamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dir {
    Tasks,
    TaskArchive,
    Results,
    ResultArchive,
    Undelivered,
    State,
    Resends,
}

pub type Path = (Dir, String);
pub type Inode = usize;

#[derive(Default)]
pub struct Disk {
    files: Vec<File>,
    names: BTreeMap<Path, Inode>,
    durable_names: BTreeMap<Path, Inode>,
    /// Changes to names that no sync has covered. Each happens whole or not at all.
    journal: Vec<Vec<(Path, Option<Inode>)>>,
}

pub struct File {
    pub text: String,
    pub modified: Duration,
    /// How many have it open for writing. An agent that is woken twice may write its answer twice.
    pub writers: usize,
    durable_text: String,
}

impl Disk {
    pub fn inode(&self, dir: Dir, name: &str) -> Option<Inode> {
        self.names.get(&(dir, name.to_owned())).copied()
    }

    pub fn file(&self, dir: Dir, name: &str) -> Option<&File> {
        Some(&self.files[self.inode(dir, name)?])
    }

    pub fn stamp(&self, dir: Dir, name: &str) -> Option<Stamp> {
        let (inode, file) = (self.inode(dir, name)?, self.file(dir, name)?);
        Some(Stamp {
            inode: inode as u64,
            size: file.text.len() as u64,
            modified: file.modified.as_nanos() as u64,
        })
    }

    pub fn names(&self, dir: Dir) -> impl Iterator<Item = &str> {
        self.names
            .range((dir, String::new())..)
            .take_while(move |((found, _), _)| *found == dir)
            .map(|((_, name), _)| name.as_str())
    }

    /// Whether no power cut can take any of its text.
    pub fn is_durable(&self, inode: Inode) -> bool {
        self.files[inode].text == self.files[inode].durable_text
    }

    /// Whether a power cut could leave this name in place.
    pub fn may_return(&self, dir: Dir, name: &str) -> bool {
        let path = (dir, name.to_owned());
        self.durable_names.contains_key(&path)
            || self
                .journal
                .iter()
                .flatten()
                .any(|(changed, _)| *changed == path)
    }

    /// Writes a file in place, making it if need be.
    pub fn write(&mut self, dir: Dir, name: &str, text: &str, now: Duration) -> &mut File {
        let inode = self
            .inode(dir, name)
            .unwrap_or_else(|| self.create(dir, name, "", now));
        let file = &mut self.files[inode];
        (file.text, file.modified) = (text.to_owned(), now);
        file
    }

    /// Like `write`, but the file stays open until `close`.
    pub fn open(&mut self, dir: Dir, name: &str, text: &str, now: Duration) -> Inode {
        self.write(dir, name, text, now).writers += 1;
        self.inode(dir, name).expect("just written")
    }

    pub fn close(&mut self, inode: Inode) {
        self.files[inode].writers -= 1;
    }

    /// Puts a new file at a name, as by a rename from a temporary one.
    pub fn create(&mut self, dir: Dir, name: &str, text: &str, now: Duration) -> Inode {
        self.files.push(File {
            text: text.to_owned(),
            modified: now,
            writers: 0,
            durable_text: String::new(),
        });
        self.change(vec![((dir, name.to_owned()), Some(self.files.len() - 1))]);
        self.files.len() - 1
    }

    /// False if there is no such file.
    pub fn rename(&mut self, from: (Dir, &str), to: (Dir, &str)) -> bool {
        let Some(inode) = self.inode(from.0, from.1) else {
            return false;
        };
        self.change(vec![
            ((from.0, from.1.to_owned()), None),
            ((to.0, to.1.to_owned()), Some(inode)),
        ]);
        true
    }

    pub fn remove(&mut self, dir: Dir, name: &str) {
        if self.inode(dir, name).is_some() {
            self.change(vec![((dir, name.to_owned()), None)]);
        }
    }

    pub fn sync_file(&mut self, dir: Dir, name: &str) {
        if let Some(inode) = self.inode(dir, name) {
            self.files[inode].durable_text = self.files[inode].text.clone();
        }
    }

    /// Covers each change in the directory, and each earlier change to a name that one of those touches.
    pub fn sync_dir(&mut self, dir: Dir) {
        let (mut covered, mut left): (Vec<Vec<(Path, _)>>, _) = (Vec::new(), Vec::new());
        while let Some(change) = self.journal.pop() {
            let is_covered = |path: &Path| {
                path.0 == dir || covered.iter().flatten().any(|(later, _)| later == path)
            };
            if change.iter().any(|(path, _)| is_covered(path)) {
                covered.push(change)
            } else {
                left.push(change)
            }
        }
        covered
            .iter()
            .rev()
            .for_each(|change| apply(&mut self.durable_names, change));
        self.journal = left.into_iter().rev().collect();
    }

    /// Keeps some first few of the changes that were not synced, and some of the text.
    pub fn cut_power(&mut self, random: &mut Rng) {
        let kept = if random.bool() {
            0
        } else {
            random.usize(..=self.journal.len())
        };
        std::mem::take(&mut self.journal)
            .iter()
            .take(kept)
            .for_each(|change| apply(&mut self.durable_names, change));
        self.names = self.durable_names.clone();
        for file in &mut self.files {
            if random.u8(..4) > 0 {
                file.text = file.durable_text.clone();
            }
            (file.durable_text, file.writers) = (file.text.clone(), 0);
        }
    }

    fn change(&mut self, change: Vec<(Path, Option<Inode>)>) {
        apply(&mut self.names, &change);
        self.journal.push(change);
    }
}

fn apply(names: &mut BTreeMap<Path, Inode>, change: &[(Path, Option<Inode>)]) {
    for (path, inode) in change {
        match inode {
            Some(inode) => names.insert(path.clone(), *inode),
            None => names.remove(path),
        };
    }
}

#[test]
fn a_file_stays_open_if_a_second_writer_opens_it_before_the_first_has_closed_it() {
    let mut disk = Disk::default();
    let (first, second) = (
        disk.open(Dir::Results, "a", "whole", Duration::ZERO),
        disk.open(Dir::Results, "a", "ha", Duration::ZERO),
    );
    let is_open = |disk: &Disk| disk.file(Dir::Results, "a").unwrap().writers > 0;
    disk.close(first);
    assert!(is_open(&disk));
    disk.close(second);
    assert!(!is_open(&disk));
}
