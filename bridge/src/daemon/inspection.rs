//! Looks the workspace over for what would lose the next answer. All of it blocks.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Instant;

use gateway_bridge_core::health::Inspection;
use rustix::fs::Access;

use super::publisher::Desk;
use crate::config::Settings;
use crate::ledger::Ledger;
use crate::os::files;
use crate::workspace::tier_file::TierFile;
use crate::workspace::{host, undelivered};

pub fn inspect(settings: &Settings, desk: &Desk, tally: &mut undelivered::Tally) -> Inspection {
    let workspace = &settings.workspace;
    let (tasks, results, state) = (&workspace.tasks, &workspace.results, &workspace.state);
    let tier_file = TierFile::open(settings.tier_map.clone(), workspace, settings.tier);
    desk.identify(settings);
    let (set_aside, under_review) = tally.count(workspace, Instant::now()).ok().unzip();
    let may_write = |path| Ok(rustix::fs::access(path, Access::WRITE_OK)?);
    let trials = [
        (
            tasks,
            files::check_directory(tasks).and_then(|()| may_write(tasks)),
        ),
        (results, files::check_directory(results)),
        (state, try_writing(state)),
    ];
    Inspection {
        agent_fault: (settings.exec.as_ref())
            .and_then(|exec| Some(exec.check().err()?.to_string())),
        // A directory that is missing is made when it is needed.
        unusable: trials.into_iter().find_map(|(path, trial)| {
            let error = trial
                .err()
                .filter(|error| error.kind() != ErrorKind::NotFound)?;
            Some(files::at(path)(error).to_string())
        }),
        least_free: [tasks, results, state]
            .into_iter()
            .filter_map(|path| Some((path.clone(), files::free_bytes(path)?)))
            .min_by_key(|(_, bytes)| *bytes),
        // This waits for a write that is under way, so one that hangs shows as an inspection that does.
        status_fault: desk.fault.lock().clone(),
        damaged_ledger: Some(Ledger::damaged_path(workspace)).filter(|path| path.exists()),
        tier_map_fault: tier_file.fault(&tier_file.look()),
        set_aside,
        under_review: under_review.unwrap_or(0),
        host: host::read(workspace, settings.channels.as_deref()),
        has_room_checks: settings.entrypoint.is_some(),
    }
}

/// Workers watch the other two directories, so only this one is given a file. It has no name.
fn try_writing(directory: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(directory)?;
    // Root may still have room on a disk that has none for others, so only a write can tell.
    if files::free_bytes(directory) == Some(0) {
        file.write_all(&[1; 4096])?;
    }
    Ok(())
}
