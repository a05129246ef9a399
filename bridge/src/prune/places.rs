//! Every place that can hold a file of a task, and whose each file there is.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use gateway_bridge_core::text::{names, proactive};

use crate::os::files;
use crate::workspace::task_files::{self, Found};
use crate::workspace::{Workspace, stops, undelivered};

/// A kind of place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Queue,
    TaskArchive,
    Results,
    ResultArchive,
    Undelivered,
    Reasons,
    /// A directory in which the bridge alone keeps a file for each task, named by its id.
    Records,
    /// The first release's tasks that waited for an attachment.
    Held,
    Stderr,
}

/// In the order in which files move, so that one that moves meanwhile is still met.
fn all(workspace: &Workspace) -> Vec<(PathBuf, Place)> {
    vec![
        (workspace.state_file("remote-task-held", ""), Place::Held),
        (workspace.tasks.clone(), Place::Queue),
        (workspace.tasks.join("processed"), Place::TaskArchive),
        (workspace.task_archive(), Place::TaskArchive),
        (workspace.results.clone(), Place::Results),
        (workspace.result_archive(), Place::ResultArchive),
        (workspace.undelivered(), Place::Undelivered),
        (
            workspace.undelivered().join(undelivered::REASONS),
            Place::Reasons,
        ),
        (
            workspace.state_file("remote-task-uploads", ""),
            Place::Records,
        ),
        (undelivered::resend_requests(workspace), Place::Records),
        (stops::directory(workspace), Place::Records),
        (
            workspace.undelivered().join(undelivered::INSTANCES),
            Place::Reasons,
        ),
        (workspace.stderr_directory(), Place::Stderr),
    ]
}

/// A path. Those in one directory share it, and so does each copy.
#[derive(Clone)]
pub struct Location {
    directory: Arc<PathBuf>,
    name: Arc<OsStr>,
}

/// A name that was listed, and where.
#[derive(Clone)]
pub struct Named {
    pub location: Location,
    pub place: Place,
}

/// A file, or a link, which is never followed.
#[derive(Clone)]
pub struct File {
    pub location: Location,
    pub bytes: u64,
    /// Unix seconds.
    pub written_at: f64,
}

/// Whose a file is, by its name.
pub enum Owner<'a> {
    /// One of these tasks'. A name can be read in more than one way.
    Task(Vec<&'a str>),
    /// It is the bridge's note to the owner about this task.
    Note(&'a str),
    /// It is a proactive message that is done with, or a record of one.
    Message,
}

impl Location {
    pub fn path(&self) -> PathBuf {
        self.directory.join(&*self.name)
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Empty if it is not text.
    pub fn name(&self) -> &str {
        self.name.to_str().unwrap_or_default()
    }

    /// `None` if there is none, or it is a directory.
    pub fn file(&self) -> Option<File> {
        let found = self.path().symlink_metadata().ok();
        let found = found.filter(|found| !found.is_dir())?;
        let written_at = found.modified().ok()?.duration_since(UNIX_EPOCH);
        Some(File {
            location: self.clone(),
            bytes: found.len(),
            written_at: written_at.unwrap_or_default().as_secs_f64(),
        })
    }
}

impl File {
    /// `None` if there is none, or it is a directory.
    pub fn at(path: PathBuf) -> Option<Self> {
        let location = Location {
            directory: Arc::new(path.parent()?.to_owned()),
            name: path.file_name()?.into(),
        };
        location.file()
    }
}

/// Shows `visit` every name in every place.
pub fn visit(workspace: &Workspace, visit: impl FnMut(Named)) -> io::Result<()> {
    visit_in(&all(workspace), visit)
}

fn visit_in(places: &[(PathBuf, Place)], mut visit: impl FnMut(Named)) -> io::Result<()> {
    places.iter().try_for_each(|&(ref directory, place)| {
        let is_deep = matches!(place, Place::TaskArchive | Place::ResultArchive);
        walk(directory.clone(), is_deep, |location| {
            visit(Named { location, place })
        })
    })
}

/// The wanted names in every place, in the order of the places.
pub fn list(
    workspace: &Workspace,
    is_wanted: impl Fn(&Named) -> bool + Sync,
) -> io::Result<Vec<Named>> {
    let list_in = |places: &[(PathBuf, Place)]| {
        let mut names = Vec::new();
        visit_in(places, |named| names.extend(Some(named).filter(&is_wanted)))?;
        io::Result::Ok(names)
    };
    // Listing the two archives is most of an idle run, and no file moves from the tasks' places to the others.
    let places = all(workspace);
    let (of_tasks, others) = places.split_at(places.partition_point(|(_, place)| {
        matches!(place, Place::Held | Place::Queue | Place::TaskArchive)
    }));
    std::thread::scope(|scope| {
        let more = std::thread::Builder::new().spawn_scoped(scope, || list_in(others))?;
        let mut names = list_in(of_tasks)?;
        names.extend(more.join().expect("a listing does not panic")?);
        Ok(names)
    })
}

/// The files in a directory that were written by this time.
pub fn old_files_in(directory: &Path, time: f64) -> io::Result<Vec<File>> {
    let mut found = Vec::new();
    walk(directory.to_owned(), false, |location| {
        found.extend(location.file().filter(|file| file.written_at <= time))
    })?;
    Ok(found)
}

fn walk(directory: PathBuf, is_deep: bool, mut visit: impl FnMut(Location)) -> io::Result<()> {
    let mut ahead = vec![directory];
    while let Some(directory) = ahead.pop().map(Arc::new) {
        let entries = match fs::read_dir(&*directory) {
            Err(error) if files::is_absence(&error) => continue,
            entries => entries.map_err(files::at(&directory))?,
        };
        for entry in entries {
            let entry = entry.map_err(files::at(&directory))?;
            if is_deep && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                ahead.push(entry.path());
            } else {
                let (directory, name) = (directory.clone(), entry.file_name().into());
                visit(Location { directory, name });
            }
        }
    }
    Ok(())
}

impl Named {
    /// The ids of the tasks that it may belong to.
    pub fn stems(&self) -> Vec<&str> {
        match self.owner() {
            Owner::Task(names) => names,
            Owner::Note(name) => vec![name],
            Owner::Message => Vec::new(),
        }
    }

    pub fn owner(&self) -> Owner<'_> {
        let name = self.location.name();
        let stem = name.strip_suffix(".txt");
        let stems: Vec<_> = match self.place {
            Place::Queue | Place::TaskArchive => names::live_task_ids(name)
                .chain(names::staged_id(name))
                .collect(),
            Place::Results => stem
                .or(proactive::parse_claim(name).map(|(stem, _)| stem))
                .or(names::meant_result_id(name))
                .into_iter()
                .collect(),
            Place::ResultArchive => names::archived_result_ids(name).collect(),
            Place::Undelivered | Place::Reasons => vec![undelivered::parse_name(name).0],
            Place::Records | Place::Held => vec![name],
            Place::Stderr => stem.or(name.strip_suffix(".exec")).into_iter().collect(),
        };
        // The bridge puts a time on the name of each message that it archives. Other programs may not.
        let is_done_with = match self.place {
            Place::ResultArchive => stems.len() > 1,
            Place::Undelivered | Place::Reasons | Place::Records => true,
            _ => false,
        };
        match stems
            .first()
            .map(|stem| (stem, proactive::task_of_note(stem)))
        {
            Some((_, Some(id))) => Owner::Note(id),
            Some((stem, None)) if is_done_with && proactive::is_message(&format!("{stem}.txt")) => {
                Owner::Message
            }
            _ => Owner::Task(stems),
        }
    }

    /// Whether it is the task's own file.
    pub fn is_task_file(&self) -> bool {
        matches!(self.place, Place::Queue | Place::TaskArchive)
            && !self.location.name().starts_with('.')
    }

    /// The file as an import would meet it, if it says how its task stands.
    pub fn as_evidence(&self) -> Option<Found> {
        let place = match (self.place, self.owner()) {
            (_, Owner::Note(_) | Owner::Message) => return None,
            (Place::Queue, _) if self.is_task_file() => task_files::Place::Queue,
            (Place::TaskArchive, _) => task_files::Place::TaskArchive,
            (Place::ResultArchive, _) => task_files::Place::ResultArchive,
            (Place::Undelivered, _) => task_files::Place::Undelivered,
            _ => return None,
        };
        Some(Found {
            place,
            name: self.location.name().to_owned(),
            path: self.location.path(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How the names in the state directory start that hold nothing of a finished task, or are pruned elsewhere.
    const NOT_LISTED: &[&str] = &[
        "allowed-senders",
        "auth/",
        "core-status",
        "gateway-history",
        "gateway-ledger",
        "gateway-status",
        "hitl",
        "last-owner-activity",
        "owner-",
        "remote-media",
        "remote-task-settle-pending",
        "voice-room-checks",
        "withheld-",
    ];

    #[test]
    fn no_code_names_a_place_in_the_state_directory_that_prune_has_not_heard_of() {
        let workspace = Workspace {
            tasks: "tasks".into(),
            results: "results".into(),
            state: "state".into(),
            instance: Default::default(),
        };
        let places = all(&workspace);
        let (root, mut sources) = (
            Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
            Vec::new(),
        );
        walk(root, true, |location| sources.push(location.path())).unwrap();
        for path in sources {
            let code = fs::read_to_string(&path).unwrap();
            let code: String = code
                .split("#[cfg(test)]")
                .take(1)
                .flat_map(str::split_whitespace)
                .collect();
            for call in ["state_file(\"", "state.join(\""] {
                for name in code
                    .split(call)
                    .skip(1)
                    .filter_map(|rest| rest.split('"').next())
                {
                    assert!(
                        places
                            .iter()
                            .any(|(path, _)| *path == workspace.state.join(name))
                            || NOT_LISTED.iter().any(|start| name.starts_with(start)),
                        "{:?} names state/{name}: add it to `all` if it holds anything of a task, or else to NOT_LISTED",
                        path
                    );
                }
            }
        }
    }
}
