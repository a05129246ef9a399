//! The directory in which a host asks who is in a room. It is used only inside sutando. All of it blocks.

use std::path::{Path, PathBuf};
use std::{fs, io};

use gateway_bridge_core::disk::Fault;
use gateway_bridge_core::host::{
    LIFETIME, MOST_AT_ONCE, REQUEST_ENDING, REQUEST_LIMIT, RoomCheck, RoomCheckReport,
    VERDICT_ENDING, Verdict,
};
use tokio::sync::mpsc::Sender;

use super::Workspace;
use super::watch::Watcher;
use crate::os::files;

/// How many requests and verdicts one reading looks at. Old ones are removed, so the rest get their turn.
const MOST_FILES: usize = 1024;

pub fn directory(workspace: &Workspace) -> PathBuf {
    workspace.state.join("voice-room-checks")
}

pub struct Store {
    directory: PathBuf,
    /// Rung when a request may have come.
    bell: Sender<()>,
    watcher: Option<Watcher>,
}

impl Store {
    pub fn new(workspace: &Workspace, bell: Sender<()>) -> Self {
        Self {
            directory: directory(workspace),
            bell,
            watcher: None,
        }
    }

    pub fn answer_and_read(&mut self, verdicts: &[Verdict]) -> RoomCheckReport {
        // It is made here, since the host's first request would be over before the next look found it.
        if let Err(error) = files::make_directory(&self.directory) {
            self.watcher = None;
            let fault = files::at(&self.directory)(error).to_string();
            return RoomCheckReport {
                fault: Some(Fault::Io(fault)),
                ..RoomCheckReport::default()
            };
        }
        // The watch comes before the reading, so that nothing falls between the two.
        self.keep_watching();
        let errors = Vec::from_iter(verdicts.iter().filter_map(|one| self.answer(one).err()));
        let (waiting, error) = match self.waiting().map_err(files::at(&self.directory)) {
            Ok(waiting) => (waiting, errors.into_iter().next()),
            Err(error) => (Vec::new(), Some(error)),
        };
        RoomCheckReport {
            waiting,
            lacks_watch: self.watcher.is_none(),
            fault: error.map(|error| Fault::Io(error.to_string())),
        }
    }

    fn keep_watching(&mut self) {
        let directory = &self.directory;
        if !(self.watcher.as_ref()).is_some_and(|watcher| watcher.is_watching(directory)) {
            let bell = self.bell.clone();
            let ring = move |_| _ = bell.try_send(());
            self.watcher = Watcher::of_files(directory, REQUEST_ENDING, ring).ok();
            let _ = files::remove_abandoned(directory);
        }
    }

    fn answer(&self, verdict: &Verdict) -> io::Result<()> {
        let RoomCheck { key, room } = &verdict.check;
        let [request, answer] = [REQUEST_ENDING, VERDICT_ENDING]
            .map(|ending| self.directory.join(format!("{key}{ending}")));
        let is_requested = read(&request, key).as_ref() == Some(&verdict.check);
        // Every lane answers. One whose agent is not in the room must not undo another's confirmation.
        if is_requested || verdict.confirms() {
            let file = verdict.file();
            files::replace(&answer, file.to_string().as_bytes()).map_err(files::at(&answer))?;
            let word = if verdict.confirms() { "is" } else { "is not" };
            tracing::info!("{room:?} {word} confirmed for voice: {}", file["reason"]);
        }
        if is_requested {
            files::remove_if_present(&request).map_err(files::at(&request))?;
        }
        Ok(())
    }

    /// A request that cannot be read may be half written, so it is removed only once it is old.
    fn waiting(&self) -> io::Result<Vec<RoomCheck>> {
        let entries = files::if_present(fs::read_dir(&self.directory))?;
        let names = (entries.into_iter().flatten().map_while(Result::ok))
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| name.ends_with(REQUEST_ENDING) || name.ends_with(VERDICT_ENDING));
        let requests = names.take(MOST_FILES).filter_map(|name| {
            let path = self.directory.join(&name);
            if files::age(&path).ok()? > LIFETIME {
                let _ = fs::remove_file(&path);
                return None;
            }
            read(&path, name.strip_suffix(REQUEST_ENDING)?)
        });
        Ok(requests.take(MOST_AT_ONCE).collect())
    }
}

fn read(path: &Path, key: &str) -> Option<RoomCheck> {
    RoomCheck::parse(key, &files::read_text_no_follow(path, REQUEST_LIMIT).ok()??)
}
