//! Notices files in a directory. An event is only a cue to look: a periodic scan stands behind it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use notify::event::{AccessKind, ModifyKind, RenameMode};
use notify::{Config, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::mpsc::UnboundedSender;

use crate::os::{files, writers};

use gateway_bridge_core::disk::Activity;

/// A command makes and removes a file of this name, to have the daemon scan at once.
const LOOK_AGAIN: &str = ".gateway-bridge-look-again";

/// Has the daemon that watches `results` scan now. If the cue cannot be made, its next scan does as well.
pub(crate) fn request_scan(results: &Path) -> std::io::Result<()> {
    let cue = results.join(LOOK_AGAIN);
    let _ = std::fs::File::create_new(&cue);
    files::remove_if_present(&cue)
}

/// A reason to look at the directory.
#[derive(Debug)]
pub enum WatchEvent {
    /// Something happened to the file of this name.
    File(String, Activity),
    /// Events were lost, or a command has asked for a scan.
    Rescan,
    /// The directory was removed or renamed, which ends the watch.
    WatchEnded,
}

/// A watch on one directory.
pub struct Watcher {
    _watch: RecommendedWatcher,
    inode: u64,
    /// The inode alone does not tell: a directory made in place of a removed one often gets the same.
    ended: Arc<AtomicBool>,
}

impl Watcher {
    /// Sends events until it is dropped.
    pub fn start(directory: &Path, events: UnboundedSender<WatchEvent>) -> notify::Result<Self> {
        Self::of_files(directory, ".txt", move |event| _ = events.send(event))
    }

    /// Tells of the files whose names end so.
    pub(crate) fn of_files(
        directory: &Path,
        ending: &'static str,
        tell: impl Fn(WatchEvent) + Send + 'static,
    ) -> notify::Result<Self> {
        // Not opens, or our own reads would wake us.
        let kinds = EventKindMask::CREATE
            | EventKindMask::MODIFY_DATA
            | EventKindMask::MODIFY_NAME
            | EventKindMask::REMOVE
            | EventKindMask::ACCESS_CLOSE;
        let ended = Arc::new(AtomicBool::new(false));
        let (watched, has_ended) = (directory.to_owned(), ended.clone());
        let reports_closes = writers::reports_closes(directory);
        let handler = move |event: notify::Result<notify::Event>| {
            if let Some(event) = event.map_or(Some(WatchEvent::Rescan), |event| {
                meaning_of(event, &watched, ending, reports_closes)
            }) {
                has_ended.fetch_or(matches!(event, WatchEvent::WatchEnded), Ordering::Relaxed);
                tell(event);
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

fn meaning_of(
    event: notify::Event,
    directory: &Path,
    ending: &str,
    reports_closes: bool,
) -> Option<WatchEvent> {
    if event.need_rescan() {
        return Some(WatchEvent::Rescan);
    }
    let is_directory = event.paths.iter().any(|path| path == directory);
    let activity = match event.kind {
        EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) if is_directory => {
            return Some(WatchEvent::WatchEnded);
        }
        EventKind::Remove(_) => return None,
        EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both)) => return None,
        EventKind::Modify(ModifyKind::Name(_)) => Activity::Renamed,
        EventKind::Access(AccessKind::Close(_)) => Activity::Closed,
        EventKind::Modify(ModifyKind::Data(_)) if reports_closes => Activity::Writing,
        _ => Activity::Present,
    };
    let name = event.paths.first()?.file_name()?.to_str()?;
    if name == LOOK_AGAIN {
        return Some(WatchEvent::Rescan);
    }
    (name.ends_with(ending) && !name.starts_with('.'))
        .then(|| WatchEvent::File(name.to_owned(), activity))
}
