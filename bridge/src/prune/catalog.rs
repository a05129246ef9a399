//! The names of the files that may have to go, found by their tasks' ids. It is small, since there can be millions.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Range;

use gateway_bridge_core::wire::ids::LocalId;

use super::places::{self, Named, Place};
use crate::workspace::Workspace;

/// A set that keeps only hashes. A collision, of which there is no real chance, leaves a file for the next run.
#[derive(Default)]
pub struct Seen(HashSet<u64>);

impl Seen {
    /// False if it was there already.
    pub fn insert(&mut self, value: &(impl Hash + ?Sized)) -> bool {
        self.0.insert(hash(value))
    }

    pub fn contains(&self, value: &(impl Hash + ?Sized)) -> bool {
        self.0.contains(&hash(value))
    }
}

fn hash(value: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub struct Catalog {
    names: Vec<Named>,
    /// The hash of each id that a name can stand for, with the name's number. Sorted.
    by_id: Vec<(u32, u32)>,
}

impl Catalog {
    /// Leaves out the archived files of the `recent` tasks, and looks at no file.
    pub fn list(workspace: &Workspace, recent: &Seen) -> io::Result<Self> {
        let names = places::list(workspace, |named| {
            let is_archived = matches!(named.place, Place::TaskArchive | Place::ResultArchive);
            !(is_archived && named.stems().iter().any(|stem| recent.contains(*stem)))
        })?;
        let mut by_id = Vec::new();
        for (named, number) in names.iter().zip(0..) {
            by_id.extend(
                named
                    .stems()
                    .into_iter()
                    .map(|stem| (hash(stem) as u32, number)),
            );
        }
        by_id.sort_unstable();
        by_id.dedup();
        Ok(Self { names, by_id })
    }

    pub fn numbers(&self) -> Range<usize> {
        0..self.names.len()
    }

    pub fn get(&self, number: usize) -> &Named {
        &self.names[number]
    }

    /// Those that may be this task's, in the order in which files move.
    pub fn of(&self, id: &LocalId) -> impl Iterator<Item = &Named> {
        let key = hash(id.as_str()) as u32;
        let from = self.by_id.partition_point(|(other, _)| *other < key);
        let found = self.by_id[from..]
            .iter()
            .take_while(move |(other, _)| *other == key);
        found
            .map(|(_, number)| self.get(*number as usize))
            .filter(|named| named.stems().contains(&id.as_str()))
    }
}
