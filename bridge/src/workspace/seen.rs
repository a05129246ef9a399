//! What the directories say of a task: is it queued, archived or answered?

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use super::{Workspace, files, names};
use crate::ids::LocalId;
use crate::message::facts::Facts;

/// A task file holds what a poll reply did, and some prose.
const TASK_FILE_LIMIT: u64 = 4 * crate::gateway::POLL_LIMIT;

/// The files that bear one task's id.
#[derive(Debug, Default)]
pub struct Traces {
    /// Its task file, queued or claimed.
    pub live_task: Option<PathBuf>,
    /// Its task file, put away.
    pub archived_task: Option<PathBuf>,
    /// A result that the gateway accepted.
    pub archived_result: Option<PathBuf>,
    /// Whether a result was set aside.
    pub set_aside: bool,
}

impl Traces {
    /// What its task file says, if it has one that can be read.
    pub fn facts(&self, workspace: &Workspace, id: &LocalId) -> Option<Facts> {
        self.task_file()?;
        // A consumer may have claimed or archived it since it was found.
        self.read_task_file()
            .or_else(|| find(workspace, [id]).ok()?.get(id)?.read_task_file())
    }

    fn task_file(&self) -> Option<&PathBuf> {
        self.live_task.as_ref().or(self.archived_task.as_ref())
    }

    fn read_task_file(&self) -> Option<Facts> {
        Some(Facts::read(
            &files::read_text(self.task_file()?, TASK_FILE_LIMIT).ok()??,
        ))
    }
}

/// Looks for all of `ids` in one pass over the directories. An id with no trace is left out.
pub fn find<'a>(
    workspace: &Workspace,
    ids: impl IntoIterator<Item = &'a LocalId>,
) -> io::Result<HashMap<LocalId, Traces>> {
    let wanted: std::collections::HashSet<&str> = ids.into_iter().map(LocalId::as_str).collect();
    let mut found = HashMap::<LocalId, Traces>::new();
    if wanted.is_empty() {
        return Ok(found);
    }
    walk(workspace, |id, place, directory, name| {
        if wanted.contains(id)
            && let Some(id) = workspace.instance.parse_local(id)
        {
            let (traces, path) = (found.entry(id).or_default(), Some(directory.join(name)));
            match place {
                Place::Queue => traces.live_task = path,
                Place::TaskArchive => traces.archived_task = path,
                Place::ResultArchive => traces.archived_result = path,
                Place::Undelivered => traces.set_aside = true,
            }
        }
    })?;
    Ok(found)
}

/// Every id that has ever been seen, in fixed space: a Bloom filter.
///
/// "No" is certain, so a new task costs no pass over the archives, however large. "Perhaps" is settled by [`find`].
pub struct Seen {
    bits: Vec<u64>,
    hasher: RandomState,
}

impl Seen {
    /// 256 KiB, which is wrong about one new id in 400 after 50,000 tasks.
    const WORDS: usize = 1 << 15;

    /// Knows every id in the workspace.
    pub fn scan(workspace: &Workspace) -> io::Result<Self> {
        let mut seen = Self {
            bits: vec![0; Self::WORDS],
            hasher: RandomState::new(),
        };
        walk(workspace, |id, _, _, _| seen.insert(id))?;
        Ok(seen)
    }

    /// Notes an id.
    pub fn insert(&mut self, id: &str) {
        for (word, bit) in self.positions(id) {
            self.bits[word] |= bit;
        }
    }

    /// False only for an id that is surely new.
    pub fn may_contain(&self, id: &str) -> bool {
        self.positions(id)
            .iter()
            .all(|(word, bit)| self.bits[*word] & bit != 0)
    }

    fn positions(&self, id: &str) -> [(usize, u64); 3] {
        let hash = self.hasher.hash_one(id);
        [0, 21, 42].map(|shift| {
            (
                (hash >> shift >> 6) as usize % Self::WORDS,
                1 << ((hash >> shift) & 63),
            )
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Queue,
    TaskArchive,
    ResultArchive,
    Undelivered,
}

/// Goes in the order in which files move, so that one that moves meanwhile is still met.
fn walk(workspace: &Workspace, mut visit: impl FnMut(&str, Place, &Path, &str)) -> io::Result<()> {
    let roots = [
        (workspace.tasks.clone(), Place::Queue, 0),
        (workspace.tasks.join("processed"), Place::TaskArchive, 0),
        (workspace.tasks.join("archive"), Place::TaskArchive, 1),
        (workspace.result_archive(), Place::ResultArchive, 1),
        (workspace.undelivered(), Place::Undelivered, 0),
    ];
    roots.iter().try_for_each(|(directory, place, depth)| {
        walk_directory(directory, *place, *depth, &mut visit)
    })
}

fn walk_directory(
    directory: &Path,
    place: Place,
    depth: u8,
    visit: &mut impl FnMut(&str, Place, &Path, &str),
) -> io::Result<()> {
    let entries = match fs::read_dir(directory) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            return Ok(());
        }
        entries => entries.map_err(files::at(directory))?,
    };
    for entry in entries {
        let entry = entry.map_err(files::at(directory))?;
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        let mut visit_id = |id| visit(id, place, directory, &name);
        match place {
            Place::Queue | Place::TaskArchive => {
                names::live_task_ids(&name).for_each(&mut visit_id)
            }
            Place::ResultArchive | Place::Undelivered => {
                names::archived_result_ids(&name).for_each(&mut visit_id)
            }
        }
        if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk_directory(&entry.path(), place, depth - 1, visit)?;
        }
    }
    Ok(())
}
