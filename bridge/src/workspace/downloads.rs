//! Stores what senders attach. A file has its name only once it is whole. All of it blocks.
//!
//! The name of a file from a sender below the owner's tier has a tag for that sender. So the directory itself says how
//! much each has stored, after a restart, a prune or a deletion by hand.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gateway_bridge_core::limits::{LEAST_ATTACHMENT, Quota};
use gateway_bridge_core::party::Party;
use gateway_bridge_core::wire::ids::Instance;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::os::{files, syncs};

const PARTIAL: &str = ".part";
/// What a sender's tag starts with. Nothing that a sender names has an `@` left in it.
const TAG: char = '@';

/// Held while the files are counted or renamed, so that two downloads are not given the same space.
static COUNTING: Mutex<()> = Mutex::new(());

/// Where an attachment goes. Each try at the same `key` has the same name, so a crash leaves no second copy.
pub fn path_for(
    directory: &Path,
    stem: &str,
    extension: &str,
    key: &str,
    party: &Party,
) -> PathBuf {
    let (mark, tag) = (hex::encode(&Sha256::digest(key)[..4]), tag_of(party));
    directory.join(format!("{stem}-{mark}{tag}{extension}"))
}

/// How much may be stored.
pub struct Allowance {
    pub party: Party,
    pub quota: Quota,
    /// The free space that must be left.
    pub reserve: u64,
    /// The largest file.
    pub most_bytes: u64,
}

/// Why a file is not stored.
#[derive(Debug, thiserror::Error)]
pub enum Unstored {
    #[error("it is past its sender's quota")]
    PastQuota,
    #[error("it would leave too little free space")]
    PastReserve,
    #[error(transparent)]
    Disk(#[from] io::Error),
}

/// A download under way. Dropping it removes it.
pub struct Partial {
    file: NamedTempFile<File>,
    path: PathBuf,
    written: u64,
    /// The length that the quota has granted it.
    granted: u64,
    reserve: u64,
}

impl Partial {
    /// Fails at once if `size` bytes are not allowed.
    pub fn create(
        path: PathBuf,
        instance: &Instance,
        size: Option<u64>,
        allowance: &Allowance,
    ) -> Result<Self, Unstored> {
        let (directory, tag) = (files::parent(&path), tag_of(&allowance.party));
        files::make_directory(directory)?;
        keep_reserve(directory, size.unwrap_or(0), allowance.reserve)?;
        // The file is made under the lock too, so that a download which is refused never counts against another.
        let counting = (!allowance.party.is_owner()).then(|| COUNTING.lock());
        let mut granted = u64::MAX;
        if counting.is_some() {
            let (own, all) = stored_by(&tag, directory)?;
            let left = allowance.quota.left(own, all);
            if size.unwrap_or(0).max(LEAST_ATTACHMENT) > left {
                return Err(Unstored::PastQuota);
            }
            granted = size.unwrap_or(allowance.most_bytes).min(left);
        }
        let mut private = OpenOptions::new();
        private.write(true).create_new(true).mode(0o600);
        let file = tempfile::Builder::new()
            .prefix(&prefix(instance))
            .suffix(&format!("{tag}{PARTIAL}"))
            .make_in(directory, |name| private.open(name))?;
        if counting.is_some() {
            // The length takes no space yet, and counts from now.
            file.as_file().set_len(granted)?;
        }
        Ok(Self {
            file,
            path,
            written: 0,
            granted,
            reserve: allowance.reserve,
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Unstored> {
        self.written += bytes.len() as u64;
        if self.written > self.granted {
            return Err(Unstored::PastQuota);
        }
        keep_reserve(files::parent(&self.path), bytes.len() as u64, self.reserve)?;
        Ok(self.file.as_file_mut().write_all(bytes)?)
    }

    /// Names it durably, since the task's file will name it.
    pub fn finish(self) -> Result<(), Unstored> {
        self.file.as_file().set_len(self.written)?;
        syncs::hand_over(self.file.as_file())?;
        let counting = (self.granted < u64::MAX).then(|| COUNTING.lock());
        self.file.persist(&self.path).map_err(io::Error::from)?;
        drop(counting);
        let synced = files::sync(files::parent(&self.path));
        Ok(synced.inspect_err(|_| _ = files::remove_if_present(&self.path))?)
    }
}

/// Removes what a process of this instance was fetching when it was killed.
pub fn remove_partial(directory: &Path, instance: &Instance) -> io::Result<()> {
    let prefix = prefix(instance);
    files::names_in(directory)?
        .iter()
        .filter(|name| name.starts_with(&prefix) && name.ends_with(PARTIAL))
        .try_for_each(|name| files::remove_if_present(&directory.join(name)))
}

/// A full disk would stop the tasks too.
fn keep_reserve(directory: &Path, bytes: u64, reserve: u64) -> Result<(), Unstored> {
    match files::free_bytes(directory) {
        Some(free) if free < bytes.saturating_add(reserve) => Err(Unstored::PastReserve),
        _ => Ok(()),
    }
}

/// The bytes that the sender with this tag has stored, and that all senders with a tag have.
fn stored_by(tag: &str, directory: &Path) -> io::Result<(u64, u64)> {
    let (mut own, mut all) = (0, 0);
    for name in files::names_in(directory)? {
        let path = directory.join(&name);
        if has_tag(&name)
            && let Ok(found) = path.symlink_metadata()
        {
            let bytes = found.len().max(LEAST_ATTACHMENT);
            all += bytes;
            own += if name.contains(tag) { bytes } else { 0 };
        }
    }
    Ok((own, all))
}

fn tag_of(party: &Party) -> String {
    match party {
        Party::Owner => String::new(),
        Party::Other(id) => format!("{TAG}{}", hex::encode(&Sha256::digest(id.as_bytes())[..6])),
    }
}

/// A directory that the user chose may hold other files, such as `logo@2x.png`.
fn has_tag(name: &str) -> bool {
    let digits = name.rsplit_once(TAG).and_then(|(_, rest)| rest.get(..12));
    digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Instances share the directory, and no instance's name has a `~`.
fn prefix(instance: &Instance) -> String {
    format!(".download{}~", instance.suffix())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Each sender may have 1 MiB, and all of them 4.
    fn begin(directory: &Path, sender: &str, size: Option<u64>) -> Result<Partial, Unstored> {
        let party = Party::Other(sender.into());
        let path = path_for(
            directory,
            "a",
            ".bin",
            &files::names_in(directory)?.len().to_string(),
            &party,
        );
        let allowance = Allowance {
            party,
            quota: Quota::of_attachments(4 * MIB),
            reserve: 0,
            most_bytes: 25 * MIB,
        };
        Partial::create(path, &Instance::default(), size, &allowance)
    }

    fn is_past<T>(outcome: Result<T, Unstored>) -> bool {
        matches!(outcome, Err(Unstored::PastQuota))
    }

    #[test]
    fn downloads_under_way_count_for_their_sender_and_for_all() {
        let directory = tempfile::tempdir().unwrap();
        let begin = |sender| begin(directory.path(), sender, Some(MIB));
        let first = begin("a").unwrap();
        assert!(is_past(begin("a")));
        let _others = ["b", "c", "d"].map(|sender| begin(sender).unwrap());
        assert!(is_past(begin("e")));
        drop(first);
        assert!(begin("e").is_ok());
    }

    #[test]
    fn a_file_of_unknown_length_stops_at_the_quota_and_keeps_only_what_it_used() {
        let directory = tempfile::tempdir().unwrap();
        let mut file = begin(directory.path(), "a", None).unwrap();
        file.write(b"short").unwrap();
        let path = file.path.clone();
        file.finish().unwrap();
        assert_eq!(std::fs::read(path).unwrap(), b"short");
        let mut file = begin(directory.path(), "a", None).unwrap();
        file.write(&vec![0; 900 << 10]).unwrap();
        assert!(is_past(file.write(&vec![0; 100 << 10])));
    }

    #[test]
    fn empty_files_use_up_the_quota_too() {
        let directory = tempfile::tempdir().unwrap();
        let store = || begin(directory.path(), "a", Some(0))?.finish();
        assert_eq!((0..100).take_while(|_| store().is_ok()).count(), 16);
    }
}
