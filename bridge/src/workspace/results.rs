//! Looks at the files that workers write. No link is ever followed. All of it blocks.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use gateway_bridge_core::disk::{Fault, Look, RESULT_LIMIT, Sight, Stamp};

use crate::os::files;
use crate::os::writers;

/// Looks at each file, and stops once it has read as much as one result may hold.
pub fn look_at(directory: &Path, looks: &[Look]) -> Vec<Sight> {
    let mut bytes_read = 0;
    let look_at_one = |look: &Look| {
        if bytes_read >= RESULT_LIMIT {
            return Sight::Skipped;
        }
        let path = directory.join(&look.name);
        let sight = sight(&path, look)
            .unwrap_or_else(|error| Sight::Unreadable(Fault::Io(format!("{path:?}: {error}"))));
        if let Sight::Text(stamp, _) = &sight {
            bytes_read += stamp.size;
        }
        sight
    };
    looks.iter().map(look_at_one).collect()
}

/// The stamp of the file at `path`, if there is one.
pub fn stamp_at(path: &Path) -> io::Result<Option<Stamp>> {
    Ok(files::if_present(path.symlink_metadata())?
        .as_ref()
        .map(stamp))
}

/// The same, with how long ago it was written.
pub fn stamp_and_age(path: &Path) -> Option<(Stamp, Duration)> {
    path.symlink_metadata()
        .ok()
        .map(|found| (stamp(&found), age(&found)))
}

fn sight(path: &Path, look: &Look) -> io::Result<Sight> {
    if let Some(found) = files::if_present(path.symlink_metadata())?
        .filter(|found| !found.is_file() && !found.is_dir())
    {
        return Ok(Sight::NotAFile(stamp(&found)));
    }
    let Some(file) = files::if_present(files::open_no_follow(path))? else {
        return Ok(Sight::Absent);
    };
    let is_worth_checking =
        writers::IS_QUICK_TO_ASK || !look.is_known_whole(stamp(&file.metadata()?));
    let is_open = is_worth_checking
        .then(|| writers::is_open_for_writing(&file, path))
        .flatten();
    let found = file.metadata()?;
    let wait = look.time_to_wait(stamp(&found), age(&found), is_open);
    if !wait.is_zero() {
        return Ok(Sight::Unfinished(stamp(&found), wait));
    }
    if found.len() > RESULT_LIMIT {
        return Ok(Sight::TooLarge(stamp(&found)));
    }
    let bytes = files::read_within(&file, RESULT_LIMIT)?;
    if stamp(&file.metadata()?) != stamp(&found) {
        return Ok(Sight::Unfinished(stamp(&found), Duration::ZERO));
    }
    Ok(Sight::Text(
        stamp(&found),
        encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
    ))
}

pub(super) fn stamp(found: &Metadata) -> Stamp {
    let modified = found
        .modified()
        .ok()
        .and_then(|at| at.duration_since(UNIX_EPOCH).ok())
        .unwrap_or_default();
    Stamp {
        inode: found.ino(),
        size: found.len(),
        modified: modified.as_nanos().try_into().unwrap_or(u64::MAX),
    }
}

fn age(found: &Metadata) -> Duration {
    found
        .modified()
        .ok()
        .and_then(|at| at.elapsed().ok())
        .unwrap_or_default()
}
