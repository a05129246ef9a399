//! Finds the files that bear a task's id, for what the ledger does not know. All of it blocks.

use std::collections::{HashMap, HashSet};
use std::fs::{self, ReadDir};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use gateway_bridge_core::tasks::{End, TaskFiles};
use gateway_bridge_core::text::markers::{Answer, Skip};
use gateway_bridge_core::text::names;
use gateway_bridge_core::text::trust::Origin;
use gateway_bridge_core::wire::ids::LocalId;
use gateway_bridge_core::wire::poll::TASK_LIMIT;

use super::{Workspace, undelivered};
use crate::os::files;

/// A task file holds its text perhaps twice, and some prose.
pub const TASK_FILE_LIMIT: u64 = 4 * TASK_LIMIT as u64;
/// Enough for a task's id, or for the markers that lead a result.
const FILE_START: u64 = 1024;

/// How far to look. Each costs more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Only at the task's own names in the queue and its archive.
    Names,
    /// Through the queue too, where a worker may have renamed it.
    Queue,
    /// Through every archive too.
    Everywhere,
}

/// What the files say of each id. One with no file is left out.
pub fn find<'a>(
    workspace: &Workspace,
    ids: impl IntoIterator<Item = &'a LocalId>,
    reach: Reach,
) -> io::Result<HashMap<LocalId, TaskFiles>> {
    let wanted: HashSet<&LocalId> = ids.into_iter().collect();
    let mut found = HashMap::<LocalId, TaskFiles>::new();
    if wanted.is_empty() {
        return Ok(found);
    }
    for file in Walk::new(workspace, reach) {
        let file = file?;
        for id in file
            .ids()
            .filter_map(|id| workspace.instance.parse_possible(id))
            .filter(|id| wanted.contains(id))
        {
            file.add_to(found.entry(id).or_default());
        }
    }
    for id in wanted {
        for (place, path) in [
            (Place::Queue, workspace.task_file(id)),
            (Place::TaskArchive, workspace.archived_task_file(id)),
        ] {
            if path.exists() {
                Found {
                    place,
                    name: id.file_name(),
                    path,
                }
                .add_to(found.entry(id.clone()).or_default());
            }
        }
    }
    Ok(found)
}

/// The text of a task's file while that is in the queue. One in an archive has had its turn.
pub fn queued_text_of(workspace: &Workspace, id: &LocalId) -> io::Result<Option<String>> {
    let is_queued = workspace.task_file(id).exists()
        || (find(workspace, [id], Reach::Queue)?.values()).any(|files| files.is_queued);
    match is_queued {
        true => text_of(workspace, id),
        false => Ok(None),
    }
}

/// The text of a task's file, in the queue under whichever name a worker gave it, or in an archive.
pub fn text_of(workspace: &Workspace, id: &LocalId) -> io::Result<Option<String>> {
    let read = |path: &Path| {
        files::read_text_no_follow(path, TASK_FILE_LIMIT)
            .ok()
            .flatten()
    };
    let at_own_name = read(&workspace.task_file(id));
    if let Some(text) = at_own_name.or_else(|| read(&workspace.archived_task_file(id))) {
        return Ok(Some(text));
    }
    for file in Walk::new(workspace, Reach::Everywhere) {
        let file = file?;
        if !matches!(file.place, Place::Queue | Place::TaskArchive) {
            break;
        }
        if file.ids().any(|found| found == id.as_str()) {
            return Ok(read(&file.path));
        }
    }
    Ok(None)
}

/// Every file within reach, in the order in which files move, so that one that moves meanwhile is still met.
pub struct Walk {
    /// The last is next. The number is how many levels below it count too.
    ahead: Vec<(PathBuf, Place, u8)>,
    current: Option<(ReadDir, Place, u8)>,
}

/// One file.
pub struct Found {
    pub place: Place,
    pub name: String,
    pub path: PathBuf,
}

#[derive(Clone, Copy)]
pub enum Place {
    Queue,
    TaskArchive,
    ResultArchive,
    Undelivered,
}

/// Each directory that files are found in, in the order in which they move, and how many levels below it count too.
pub fn directories(workspace: &Workspace) -> Vec<(PathBuf, Place, u8)> {
    vec![
        (workspace.tasks.clone(), Place::Queue, 0),
        (workspace.tasks.join("processed"), Place::TaskArchive, 0),
        (workspace.task_archive(), Place::TaskArchive, 1),
        (workspace.result_archive(), Place::ResultArchive, 1),
        (workspace.undelivered(), Place::Undelivered, 0),
    ]
}

impl Walk {
    pub fn new(workspace: &Workspace, reach: Reach) -> Self {
        let mut ahead = directories(workspace);
        ahead.truncate(match reach {
            Reach::Names => 0,
            Reach::Queue => 1,
            Reach::Everywhere => ahead.len(),
        });
        ahead.reverse();
        Self {
            ahead,
            current: None,
        }
    }
}

impl Iterator for Walk {
    type Item = io::Result<Found>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some((entries, place, depth)) = &mut self.current else {
                let (directory, place, depth) = self.ahead.pop()?;
                match fs::read_dir(&directory) {
                    Ok(entries) => self.current = Some((entries, place, depth)),
                    Err(error) if files::is_absence(&error) => {}
                    Err(error) => return Some(Err(files::at(&directory)(error))),
                }
                continue;
            };
            match entries.next() {
                None => self.current = None,
                Some(Err(error)) => return Some(Err(error)),
                Some(Ok(entry)) if entry.file_type().is_ok_and(|kind| kind.is_dir()) => {
                    self.ahead.extend(
                        depth
                            .checked_sub(1)
                            .map(|depth| (entry.path(), *place, depth)),
                    );
                }
                Some(Ok(entry)) => {
                    if let Ok(name) = entry.file_name().into_string() {
                        return Some(Ok(Found {
                            place: *place,
                            name,
                            path: entry.path(),
                        }));
                    }
                }
            }
        }
    }
}

impl Found {
    /// The ids that its name can stand for.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let ids: Vec<_> = match self.place {
            Place::Queue | Place::TaskArchive => ids_of(&self.path, &self.name),
            _ if self.name.starts_with("proactive-") => Vec::new(),
            Place::ResultArchive => names::archived_result_ids(&self.name).collect(),
            Place::Undelivered => vec![undelivered::parse_name(&self.name).0],
        };
        ids.into_iter()
    }

    /// Reads it, and adds what it shows.
    pub fn add_to(&self, files: &mut TaskFiles) {
        match self.place {
            Place::Queue => files.is_queued = true,
            Place::TaskArchive => files.is_archived = true,
            Place::ResultArchive => files.archived_result = Some(what_it_did(&self.path)),
            Place::Undelivered => files.set_aside = Some(undelivered::imported_reason(&self.path)),
        }
        if matches!(self.place, Place::Queue | Place::TaskArchive) && files.origin.is_none() {
            files.origin = files::read_text(&self.path, TASK_FILE_LIMIT)
                .ok()
                .flatten()
                .and_then(|text| Origin::read(&text));
        }
        let written_at = || {
            Some(
                self.path
                    .symlink_metadata()
                    .ok()?
                    .modified()
                    .ok()?
                    .duration_since(UNIX_EPOCH)
                    .ok()?
                    .as_secs_f64(),
            )
        };
        files.written_at = files.written_at.or_else(written_at);
    }
}

/// The ids that the task file of this name can stand for.
///
/// `a.claimed-b.txt` is the task `a` once it is claimed, or the task `a.claimed-b`. Its first line says which, unless a
/// worker has written over that.
pub fn ids_of<'a>(path: &Path, name: &'a str) -> Vec<&'a str> {
    let ids: Vec<_> = names::live_task_ids(name).collect();
    if ids.len() < 2 {
        return ids;
    }
    let start = start_of(path);
    let stated = start
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("id: "));
    match ids.iter().find(|id| Some(**id) == stated) {
        Some(id) => vec![id],
        None => ids,
    }
}

/// Whether the file of this name in the queue can be this task's.
pub fn is_queued_as(workspace: &Workspace, id: &LocalId, name: &str) -> bool {
    name.starts_with(id.as_str())
        && ids_of(&workspace.tasks.join(name), name).contains(&id.as_str())
}

/// Empty if it cannot be read.
fn start_of(path: &Path) -> String {
    let mut start = Vec::new();
    let _ =
        files::open_no_follow(path).and_then(|file| file.take(FILE_START).read_to_end(&mut start));
    encoding_rs::UTF_8.decode(&start).0.into_owned()
}

fn what_it_did(archived_result: &Path) -> End {
    match Answer::parse(&start_of(archived_result)) {
        Answer::Text(_) => End::Answered,
        Answer::Skip(Skip::Replied) => End::Replied,
        Answer::Skip(_) => End::Silenced,
    }
}
