//! Results that were set aside, each with a note of why.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use gateway_bridge_core::disk::Stamp;
use gateway_bridge_core::tasks::{Decision, Reason, ShellRequest, Task, WITHHELD_RESULT};

use super::{Workspace, results, reviews, watch};
use crate::os::files;
use crate::os::private;
use gateway_bridge_core::wire::ids::{Instance, LocalId};

/// The directory in `undelivered/` that holds the notes.
pub(crate) const REASONS: &str = ".reasons";
/// The one that says which named instance set a file aside, where its name does not.
pub(crate) const INSTANCES: &str = ".instances";

/// Moves a file to `undelivered/<stem>-<nanoseconds>.txt`, intact, and says so in the log.
pub fn set_aside(
    workspace: &Workspace,
    file: &Path,
    stem: &str,
    reason: &str,
) -> io::Result<PathBuf> {
    let directory = workspace.undelivered();
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos();
    let name = |step| directory.join(format!("{stem}-{}.txt", now + u128::from(step)));
    let path = files::under_free_name(name, |path| files::move_new(file, path))?;
    // The text is what matters, and it is safe. The log has the reason too.
    let _ = files::replace(&reason_file(&path), reason.as_bytes());
    if let Some(name) = workspace
        .instance
        .name()
        .filter(|_| workspace.instance.parse_local(stem).is_none())
    {
        let _ = files::replace(&instance_file(&path), name.as_bytes());
    }
    tracing::warn!("set aside {path:?}: {reason}. See `remote-gateway-bridge outbox`");
    Ok(path)
}

/// The names of the files that lie set aside, of every instance.
pub(crate) fn names(workspace: &Workspace) -> io::Result<Vec<String>> {
    let mut names = files::names_in(&workspace.undelivered())?;
    names.retain(|name| !name.starts_with('.') && name.ends_with(".txt"));
    Ok(names)
}

/// How many are this instance's, and how many of those are under review.
pub(crate) fn count(workspace: &Workspace) -> io::Result<(usize, usize)> {
    Ok(count_among(workspace, names(workspace)?))
}

fn count_among(workspace: &Workspace, mut names: Vec<String>) -> (usize, usize) {
    names.retain(|name| is_ours(workspace, name));
    let tasks = names
        .iter()
        .filter_map(|name| LocalId::try_from(parse_name(name).0.to_owned()).ok());
    let reviewed: BTreeSet<_> = tasks.filter(|id| reviews::is_open(workspace, id)).collect();
    (names.len(), reviewed.len())
}

/// Keeps that [`count`] while neither of its directories changes.
#[derive(Default)]
pub(crate) struct Tally {
    /// The directories as they were last found, and since when.
    unchanged: Option<([Option<Stamp>; 2], Instant)>,
    kept: Option<(usize, usize)>,
}

impl Tally {
    /// The coarsest that a file system keeps times. Two changes closer than this can leave the same stamp.
    const TIME_STEP: Duration = Duration::from_secs(2);
    /// Some mounts never update a directory's time, so fewer files than this are always counted, and more in the end.
    const WORTH_KEEPING: usize = 100;
    const LONGEST_KEPT: Duration = Duration::from_secs(10 * 60);

    pub fn count(&mut self, workspace: &Workspace, now: Instant) -> io::Result<(usize, usize)> {
        let [reviews, _] = reviews::directories(workspace);
        let stamps = [workspace.undelivered(), reviews]
            .map(|directory| directory.metadata().ok().as_ref().map(results::stamp));
        if (self.unchanged)
            .is_some_and(|(old, since)| old != stamps || now >= since + Self::LONGEST_KEPT)
        {
            *self = Self::default();
        }
        let (_, since) = *self.unchanged.get_or_insert((stamps, now));
        if let Some(kept) = self.kept {
            return Ok(kept);
        }
        let names = names(workspace)?;
        let is_kept = now >= since + Self::TIME_STEP && names.len() >= Self::WORTH_KEEPING;
        let counted = count_among(workspace, names);
        self.kept = is_kept.then_some(counted);
        Ok(counted)
    }
}

/// Moves a task's withheld answer to the archive, once the owner has dealt with it.
pub(crate) fn archive_withheld(workspace: &Workspace, id: &LocalId, now: u64) -> io::Result<()> {
    // The first to be set aside is the one that was withheld. Any other is a second result.
    let own = names(workspace)?
        .into_iter()
        .filter(|name| parse_name(name).0 == id.as_str());
    let path = own.min().map(|name| workspace.undelivered().join(name));
    if let Some(path) = path.filter(|path| matches!(imported_reason(path), Reason::Withheld(_))) {
        workspace.archive_result(id.as_str(), now, |archived| {
            files::move_new(&path, archived)
        })?;
        forget(&path);
        files::sync_together(&[], &[workspace.result_archive(), workspace.undelivered()])?;
    }
    Ok(())
}

/// Whether the file of this name is this instance's.
pub(crate) fn is_ours(workspace: &Workspace, name: &str) -> bool {
    instance_of(&workspace.undelivered().join(name)) == workspace.instance
}

/// Where the reason for a file in `undelivered/` is kept. The Python bridge keeps none.
pub fn reason_file(set_aside: &Path) -> PathBuf {
    set_aside
        .with_file_name(REASONS)
        .join(set_aside.file_name().unwrap_or_default())
}

/// The instance that a file in `undelivered/` belongs to.
pub(crate) fn instance_of(set_aside: &Path) -> Instance {
    let named = || {
        let name = set_aside.file_name()?.to_str()?;
        match name
            .strip_prefix("task-")
            .and_then(|rest| rest.split_once('~'))
        {
            Some((instance, _)) => Instance::named(instance),
            None => Instance::named(
                &files::read_text_no_follow(&instance_file(set_aside), files::SETTINGS_LIMIT)
                    .ok()??,
            ),
        }
    };
    named().unwrap_or_default()
}

/// Removes what was noted of a file that has left `undelivered/`.
pub(crate) fn forget(set_aside: &Path) {
    for note in [reason_file(set_aside), instance_file(set_aside)] {
        let _ = std::fs::remove_file(note);
    }
}

fn instance_file(set_aside: &Path) -> PathBuf {
    set_aside
        .with_file_name(INSTANCES)
        .join(set_aside.file_name().unwrap_or_default())
}

/// The directory in which an empty file, named for a task, asks the daemon to take that task back into flight
/// and send the result that is at its name again. The daemon removes the file.
pub fn resend_requests(workspace: &Workspace) -> PathBuf {
    workspace.state_file("remote-task-resend", "")
}

/// Leaves a person's decision on a withheld answer there, in a file that is not empty.
pub(crate) fn request_decision(
    workspace: &Workspace,
    task: &Task,
    decision: Decision,
) -> io::Result<()> {
    let path = resend_requests(workspace).join(task.id.as_str());
    let request = ShellRequest::new(task, decision);
    private::replace(&path, &serde_json::to_vec(&request)?)?;
    watch::request_scan(&workspace.results)
}

/// The tasks that have such a decision.
pub(crate) fn requested_decisions(workspace: &Workspace) -> io::Result<Vec<LocalId>> {
    let names = files::names_in(&resend_requests(workspace))?.into_iter();
    let ids = names.filter_map(|name| LocalId::try_from(name).ok());
    Ok(ids
        .filter(|id| request(workspace, id).is_some_and(|stamp| stamp.size > 0))
        .collect())
}

/// This task's.
pub(crate) fn requested_decision(workspace: &Workspace, id: &LocalId) -> Option<ShellRequest> {
    let path = resend_requests(workspace).join(id.as_str());
    let text = files::read_text_no_follow(&path, files::SETTINGS_LIMIT).ok()??;
    serde_json::from_str(&text).ok()
}

fn request(workspace: &Workspace, id: &LocalId) -> Option<Stamp> {
    results::stamp_at(&resend_requests(workspace).join(id.as_str())).ok()?
}

/// The tasks that have a request of either kind, and a result at their name.
pub fn requested_resends(workspace: &Workspace) -> io::Result<Vec<LocalId>> {
    let names = files::names_in(&resend_requests(workspace))?;
    let ids = names
        .iter()
        .filter_map(|name| workspace.instance.parse_possible(name));
    Ok(ids
        .filter(|id| workspace.result_file(id).exists())
        .collect())
}

/// Whether a resend is asked for this task.
pub(crate) fn is_resend_wanted(workspace: &Workspace, id: &LocalId) -> bool {
    request(workspace, id).is_some_and(|stamp| stamp.size == 0)
}

/// Removes a request that has been acted on, so that no power cut brings it back.
pub fn clear_resend(workspace: &Workspace, id: &LocalId) -> io::Result<()> {
    let directory = resend_requests(workspace);
    files::remove_if_present(&directory.join(id.as_str()))?;
    files::sync_together(&[], &[directory])
}

/// The reason for a file of which the ledger knows nothing. Words are all that the first release kept of it.
pub(crate) fn imported_reason(set_aside: &Path) -> Reason {
    let words = files::read_text(&reason_file(set_aside), files::SETTINGS_LIMIT)
        .ok()
        .flatten()
        .unwrap_or_default();
    words
        .strip_prefix(WITHHELD_RESULT)
        .map_or(Reason::Imported, |why| {
            Reason::Withheld(why.trim().to_owned())
        })
}

/// Reads `<id>-<nanoseconds or seconds>.txt`, and the Python bridge's `<id>.<why>.<seconds>.txt`.
pub(crate) fn parse_name(name: &str) -> (&str, Option<u64>, Option<&'static str>) {
    const SECONDS_DIGITS: usize = 10;
    let stem = name.strip_suffix(".txt").unwrap_or(name);
    let seconds = |digits: &str| {
        digits
            .get(..SECONDS_DIGITS)?
            .parse()
            .ok()
            .filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let forms = [
        (".no-task.", Some("no task was found for it")),
        (
            ".too-old.",
            Some("it was found more than a day after it was written"),
        ),
        ("-", None),
    ];
    let parse = |(mark, reason)| {
        stem.rsplit_once(mark)
            .and_then(|(id, stamp)| Some((id, Some(seconds(stamp)?), reason)))
    };
    forms
        .into_iter()
        .find_map(parse)
        .unwrap_or((stem, None, None))
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    /// Counts so many files twice, `apart_ms` apart. Then one goes, and `change` decides whether that shows.
    fn is_count_kept(files: usize, [apart_ms, last_ms]: [u64; 2], change: fn(&Workspace)) -> bool {
        let root = tempfile::tempdir().unwrap();
        let workspace = Workspace {
            tasks: root.path().join("tasks"),
            results: root.path().join("results"),
            state: root.path().join("state"),
            instance: Instance::default(),
        };
        let file = |number| (workspace.undelivered()).join(format!("task-{number}-1700000000.txt"));
        fs::create_dir_all(workspace.undelivered()).unwrap();
        (0..files).for_each(|number| fs::write(file(number), "").unwrap());
        hide(&workspace);
        let (mut tally, start) = (Tally::default(), Instant::now());
        let mut count = |ms| {
            let now = start + Duration::from_millis(ms);
            tally.count(&workspace, now).unwrap().0
        };
        assert_eq!([count(0), count(apart_ms)], [files; 2]);
        // A rename leaves the directory's size as it is.
        fs::rename(file(0), file(0).with_extension("old")).unwrap();
        change(&workspace);
        count(last_ms) == files
    }

    fn hide(workspace: &Workspace) {
        let directory = File::open(workspace.undelivered()).unwrap();
        directory.set_modified(UNIX_EPOCH).unwrap();
    }

    #[test]
    fn a_large_count_is_kept_for_ten_minutes_once_a_change_would_show() {
        assert!(is_count_kept(100, [2000, 599_999], hide));
        assert!(!is_count_kept(100, [2000, 600_000], hide));
        assert!(!is_count_kept(100, [1999, 5000], hide));
        assert!(!is_count_kept(99, [2000, 5000], hide));
    }

    #[test]
    fn a_change_to_the_files_or_the_reviews_has_them_counted_again() {
        assert!(!is_count_kept(100, [2000, 5000], |_| {}));
        assert!(!is_count_kept(100, [2000, 5000], |workspace| {
            hide(workspace);
            fs::create_dir_all(&reviews::directories(workspace)[0]).unwrap();
        }));
    }
}
