//! Waits until a file's writer has finished. Workers write in place, so a file can exist before it is whole.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tokio::sync::{SemaphorePermit, watch};
use tokio::time::Instant;

use super::Outbound;
use crate::retry::Streak;
use crate::sync::{acquire, blocking};
use crate::workspace::files;
use crate::workspace::watch::Activity;

/// The largest result, in bytes.
pub const RESULT_LIMIT: u64 = 8 << 20;

/// The reason for which [`Content::NotAFile`] is set aside.
pub const NOT_A_FILE: &str = "it is a link or something else that is not a regular file";

/// A script may append in several steps, closing the file between them.
const SETTLE: Duration = Duration::from_millis(50);
/// A closed file this old has settled, unobserved.
const SETTLED_AGE: Duration = Duration::from_secs(1);
/// Where the system cannot say whether a file is open, a pause this long is taken for the end.
const QUIET: Duration = Duration::from_secs(5);
/// An agent can leave a server running that inherited its output, and so never closes it.
const ABANDONED: Duration = Duration::from_secs(3600);
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// A file whose writer has finished.
pub struct Finished<'a> {
    pub content: Content,
    pub stamp: Stamp,
    /// To be held for as long as the content is.
    pub turn: SemaphorePermit<'a>,
}

pub enum Content {
    /// Not blank.
    Text(String),
    TooLarge,
    /// A link, a pipe or the like, which is never opened.
    NotAFile,
}

/// What changes when a file is written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    /// The stamp of the file at `path`, if there is one.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(files::if_present(path.symlink_metadata())?
            .as_ref()
            .map(Self::of))
    }

    fn of(found: &Metadata) -> Self {
        Self {
            inode: found.ino(),
            size: found.len(),
            modified: found.modified().ok(),
        }
    }
}

/// `None` if the file is gone or blank, or the daemon stops first.
pub async fn wait<'a>(
    outbound: &'a Outbound,
    path: &Path,
    activity: &mut watch::Receiver<Activity>,
) -> Option<Finished<'a>> {
    let mut unchanged: Option<(Stamp, Instant)> = None;
    let mut failures = Streak::default();
    loop {
        let turn = acquire(&outbound.reading).await;
        let (file, seen) = (path.to_owned(), *activity.borrow_and_update());
        let before = unchanged.map(|(stamp, since)| (stamp, since.elapsed()));
        let pause = match blocking(move || look(&file, seen, before)).await {
            Ok(Look::Nothing) => return None,
            Ok(Look::Finished(content, stamp)) => {
                return Some(Finished {
                    content,
                    stamp,
                    turn,
                });
            }
            Ok(Look::Unfinished(stamp, pause)) => {
                unchanged = unchanged
                    .filter(|(old, _)| *old == stamp)
                    .or(Some((stamp, Instant::now())));
                pause.min(LOOK_AGAIN)
            }
            Err(error) => {
                if let Some(count) = failures.extend() {
                    tracing::error!("cannot read {path:?}: {error} (try {count}); trying again");
                }
                LOOK_AGAIN
            }
        };
        drop(turn);
        if let Ok(Err(_dispatcher_gone)) = outbound
            .context
            .jobs
            .unless_stopping(tokio::time::timeout(pause, activity.changed()))
            .await?
        {
            return None;
        }
    }
}

enum Look {
    Nothing,
    Unfinished(Stamp, Duration),
    Finished(Content, Stamp),
}

fn look(path: &Path, activity: Activity, before: Option<(Stamp, Duration)>) -> io::Result<Look> {
    if let Some(found) = files::if_present(path.symlink_metadata())?
        .filter(|found| !found.is_file() && !found.is_dir())
    {
        return Ok(Look::Finished(Content::NotAFile, Stamp::of(&found)));
    }
    let Some(file) = files::if_present(files::open_no_follow(path))? else {
        return Ok(Look::Nothing);
    };
    let open = is_open_for_writing(&file);
    let stamp = Stamp::of(&file.metadata()?);
    let signs = Signs {
        open,
        activity,
        age: stamp
            .modified
            .and_then(|at| at.elapsed().ok())
            .unwrap_or_default(),
        seen_unchanged_for: before
            .filter(|(old, _)| *old == stamp)
            .map_or(Duration::ZERO, |(_, time)| time),
    };
    if !signs.time_to_wait().is_zero() {
        return Ok(Look::Unfinished(stamp, signs.time_to_wait()));
    }
    if stamp.size > RESULT_LIMIT {
        return Ok(Look::Finished(Content::TooLarge, stamp));
    }
    let bytes = files::read_within(&file, RESULT_LIMIT)?;
    if Stamp::of(&file.metadata()?) != stamp {
        return Ok(Look::Unfinished(stamp, SETTLE));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
    Ok(if text.trim().is_empty() {
        Look::Nothing
    } else {
        Look::Finished(Content::Text(text), stamp)
    })
}

/// What is known of a file's writer.
struct Signs {
    /// Whether any process has it open for writing, where the system can say.
    open: Option<bool>,
    activity: Activity,
    age: Duration,
    seen_unchanged_for: Duration,
}

impl Signs {
    /// How much longer the file must stay unchanged.
    fn time_to_wait(&self) -> Duration {
        let needed = match (self.open, self.activity) {
            (Some(true), _) | (None, Activity::Writing) => ABANDONED,
            (_, Activity::Renamed) => Duration::ZERO,
            (None, Activity::Present) => QUIET,
            _ if self.age >= SETTLED_AGE => Duration::ZERO,
            _ => SETTLE,
        };
        needed.saturating_sub(self.seen_unchanged_for)
    }
}

/// Linux grants a read lease only on a file that nobody has open for writing. Unlike a close event, that can be
/// asked after a restart. It is refused for another user's file, and on some file systems.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe wrapper has file leases")]
fn is_open_for_writing(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;
    /// From `asm-generic/fcntl.h`; libc lacks it for glibc.
    const F_SETSIG: libc::c_int = 10;
    /// These answer "busy" whenever the server has not delegated the file: NFS, SMB2 and CIFS.
    const REMOTE: [u32; 3] = [0x6969, 0xFE53_4D42, 0xFF53_4D42];

    // SAFETY: the descriptor is open, and each command takes one integer and touches no memory.
    let control = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == 0;
    // A writer that opens the file during the lease raises a signal here. The default one would kill us.
    if control(F_SETSIG, libc::SIGURG) && control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    let busy = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
    (busy && !REMOTE.contains(&(rustix::fs::fstatfs(file).ok()?.f_type as u32))).then_some(true)
}

#[cfg(not(target_os = "linux"))]
fn is_open_for_writing(_: &File) -> Option<bool> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_for(open: Option<bool>, activity: Activity, age_s: u64) -> Duration {
        Signs {
            open,
            activity,
            age: Duration::from_secs(age_s),
            seen_unchanged_for: Duration::ZERO,
        }
        .time_to_wait()
    }

    #[test]
    fn an_open_file_is_unfinished_however_it_came_and_however_old() {
        assert_eq!(wait_for(Some(true), Activity::Renamed, 600), ABANDONED);
        assert_eq!(wait_for(Some(true), Activity::Closed, 600), ABANDONED);
        assert_eq!(wait_for(None, Activity::Writing, 600), ABANDONED);
    }

    #[test]
    fn a_closed_file_settles_unless_it_was_renamed_or_is_old() {
        assert_eq!(wait_for(Some(false), Activity::Closed, 0), SETTLE);
        assert_eq!(wait_for(Some(false), Activity::Present, 1), Duration::ZERO);
        assert_eq!(wait_for(Some(false), Activity::Renamed, 0), Duration::ZERO);
    }

    #[test]
    fn where_the_system_cannot_say_a_quiet_spell_stands_in() {
        assert_eq!(wait_for(None, Activity::Present, 600), QUIET);
        assert_eq!(wait_for(None, Activity::Renamed, 0), Duration::ZERO);
        let watched = Signs {
            open: None,
            activity: Activity::Present,
            age: QUIET,
            seen_unchanged_for: QUIET,
        };
        assert_eq!(watched.time_to_wait(), Duration::ZERO);
    }
}
