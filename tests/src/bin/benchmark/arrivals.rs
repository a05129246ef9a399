//! Reports files as they are renamed into a directory.

use std::fs;
use std::path::Path;

use notify::event::{ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// Makes `directory`, and calls `arrived` on another thread with each name that is not hidden, until the watcher is
/// dropped. A name can come twice.
pub fn watch(
    directory: &Path,
    mut arrived: impl FnMut(&str) + Send + 'static,
) -> anyhow::Result<RecommendedWatcher> {
    fs::create_dir_all(directory)?;
    let watched = directory.to_owned();
    let handler = move |event: notify::Result<Event>| {
        let paths = match event {
            Ok(Event {
                kind: EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both)),
                ..
            }) => return,
            Ok(event) if !event.need_rescan() => event.paths,
            _ => fs::read_dir(&watched)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .collect(),
        };
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        names
            .filter(|name| !name.starts_with('.'))
            .for_each(&mut arrived);
    };
    let mut watcher = RecommendedWatcher::new(
        handler,
        Config::default().with_event_kinds(EventKindMask::MODIFY_NAME),
    )?;
    watcher.watch(directory, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}
