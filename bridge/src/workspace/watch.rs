//! Notices files in the results directory. An event is only a cue to look: a periodic scan stands behind it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use notify::event::{AccessKind, ModifyKind, RenameMode};
use notify::{Config, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::mpsc::UnboundedSender;

/// What was last seen to happen to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It was renamed into place.
    Renamed,
    /// It was written to, and the system will report when it is closed.
    Writing,
    /// Its writer closed it.
    Closed,
    /// It is there, and that is all that is known.
    Present,
}

impl Activity {
    /// Takes in the next sign of a file. False if it tells nothing new, and so is no reason to look.
    pub fn advance(&mut self, next: Self) -> bool {
        // That it is there does not say that its writer has finished.
        let is_news = *self != Self::Writing || !matches!(next, Self::Writing | Self::Present);
        if is_news {
            *self = next;
        }
        is_news
    }
}

/// A reason to look at the results directory.
#[derive(Debug)]
pub enum Cue {
    /// Something happened to the file of this name.
    File(String, Activity),
    /// Events were lost.
    Rescan,
    /// The directory was removed or renamed, which ends the watch.
    WatchEnded,
    /// Tasks were queued, so results are to come.
    Expect,
}

/// A watch on one directory.
pub struct Watcher {
    _watch: RecommendedWatcher,
    inode: u64,
    /// The inode alone does not tell: a directory made in place of a removed one often gets the same.
    ended: Arc<AtomicBool>,
}

impl Watcher {
    /// Sends cues until it is dropped.
    pub fn start(directory: &Path, cues: UnboundedSender<Cue>) -> notify::Result<Self> {
        // Not opens, or our own reads would wake us.
        let kinds = EventKindMask::CREATE
            | EventKindMask::MODIFY_DATA
            | EventKindMask::MODIFY_NAME
            | EventKindMask::REMOVE
            | EventKindMask::ACCESS_CLOSE;
        let ended = Arc::new(AtomicBool::new(false));
        let (watched, has_ended) = (directory.to_owned(), ended.clone());
        let handler = move |event: notify::Result<notify::Event>| {
            if let Some(cue) = event.map_or(Some(Cue::Rescan), |event| cue_for(event, &watched)) {
                has_ended.fetch_or(matches!(cue, Cue::WatchEnded), Ordering::Relaxed);
                let _ = cues.send(cue);
            }
        };
        let inode = directory.metadata()?.ino();
        let mut watch =
            RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds))?;
        watch.watch(directory, RecursiveMode::NonRecursive)?;
        Ok(Self {
            _watch: watch,
            inode,
            ended,
        })
    }

    /// False once the directory has been removed or replaced, which ends the watch.
    pub fn is_watching(&self, directory: &Path) -> bool {
        !self.ended.load(Ordering::Relaxed)
            && directory
                .metadata()
                .is_ok_and(|found| found.ino() == self.inode)
    }
}

fn cue_for(event: notify::Event, directory: &Path) -> Option<Cue> {
    if event.need_rescan() {
        return Some(Cue::Rescan);
    }
    let is_directory = event.paths.iter().any(|path| path == directory);
    let activity = match event.kind {
        EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) if is_directory => {
            return Some(Cue::WatchEnded);
        }
        EventKind::Remove(_) => return None,
        EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both)) => return None,
        EventKind::Modify(ModifyKind::Name(_)) => Activity::Renamed,
        EventKind::Access(AccessKind::Close(_)) => Activity::Closed,
        EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => Activity::Writing,
        _ => Activity::Present,
    };
    let name = event.paths.first()?.file_name()?.to_str()?;
    (name.ends_with(".txt") && !name.starts_with('.')).then(|| Cue::File(name.to_owned(), activity))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_or_a_rename_ends_a_write() {
        let mut activity = Activity::Writing;
        assert!(!activity.advance(Activity::Present) && activity == Activity::Writing);
        assert!(activity.advance(Activity::Closed) && activity == Activity::Closed);
    }
}
