//! The owner's caps on trust for single senders, from `access.json`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tracing::warn;

use super::tier::Tier;

const MAX_BYTES: u64 = 1 << 20;

type Entries = BTreeMap<String, Tier>;

/// The local cap for each sender. While the file is unreadable, its last restrictions stay in force.
#[derive(Clone, Debug)]
pub struct TierMap {
    access_json: Option<PathBuf>,
    backup: PathBuf,
    default_cap: Tier,
    entries: Entries,
    last_good: Option<Entries>,
    backed_up: Option<Entries>,
    reported: Vec<String>,
}

impl TierMap {
    /// Reads nothing until [`TierMap::refresh`].
    pub fn new(access_json: Option<PathBuf>, backup: PathBuf, default_cap: Tier) -> Self {
        let (entries, reported) = (Entries::new(), Vec::new());
        Self {
            access_json,
            backup,
            default_cap,
            entries,
            last_good: None,
            backed_up: None,
            reported,
        }
    }

    /// Reads the file again. Blocks.
    pub fn refresh(&mut self) {
        let mut faults = Vec::new();
        if self.last_good.is_none() {
            self.backed_up = read_json(&self.backup)
                .and_then(|map| entries(&map, &mut Vec::new()))
                .ok();
            self.last_good = Some(self.backed_up.clone().unwrap_or_default());
        }
        let path = self
            .access_json
            .as_deref()
            .ok_or_else(|| io::ErrorKind::NotFound.into());
        match path.and_then(|path| read_access(path, &mut faults)) {
            Ok(entries) => self.adopt(entries, &mut faults),
            Err(error) => self.fall_back(&error, &mut faults),
        }
        for fault in faults.iter().filter(|fault| !self.reported.contains(fault)) {
            warn!(
                "tier map {}: {fault}",
                self.access_json
                    .as_deref()
                    .unwrap_or("access.json".as_ref())
                    .display()
            );
        }
        self.reported = faults;
    }

    /// The highest tier that this sender's tasks may have.
    pub fn cap(&self, user_id: Option<&str>) -> Tier {
        user_id
            .and_then(|user| self.entries.get(user.trim()))
            .copied()
            .unwrap_or(self.default_cap)
    }

    fn adopt(&mut self, entries: Entries, faults: &mut Vec<String>) {
        if self.backed_up.as_ref() != Some(&entries) {
            match write_backup(&self.backup, &entries) {
                Ok(()) => self.backed_up = Some(entries.clone()),
                // The whole error names a temporary file, so it would read as a new fault each time.
                Err(error) => faults.push(format!(
                    "cannot copy it to {}: {}",
                    self.backup.display(),
                    error.kind()
                )),
            }
        }
        self.last_good = Some(entries.clone());
        self.entries = entries;
    }

    /// Grants are dropped, since deleting the file may be how the owner meant to revoke them.
    fn fall_back(&mut self, error: &io::Error, faults: &mut Vec<String>) {
        self.entries = self.last_good.clone().unwrap_or_default();
        if !self.entries.is_empty() {
            faults.push(format!(
                "{error}; keeping the restrictions in {}",
                self.backup.display()
            ));
        } else if error.kind() != io::ErrorKind::NotFound {
            faults.push(format!(
                "{error}; every sender is capped at {} until it is fixed",
                self.default_cap.as_str()
            ));
        }
        self.entries.retain(|_, tier| *tier <= self.default_cap);
    }
}

fn read_access(path: &Path, faults: &mut Vec<String>) -> io::Result<Entries> {
    match read_json(path)?
        .as_object()
        .ok_or_else(|| io::Error::other("not a JSON object"))?
        .get("tierMap")
    {
        None | Some(Value::Null) => Ok(Entries::new()),
        Some(map) => entries(map, faults),
    }
}

fn entries(map: &Value, faults: &mut Vec<String>) -> io::Result<Entries> {
    let map = map
        .as_object()
        .ok_or_else(|| io::Error::other("tierMap is not an object"))?;
    let known = |word: &Value| word.as_str().and_then(Tier::known);
    if let Some((user, _)) = map.iter().find(|(_, word)| known(word).is_none()) {
        faults.push(format!(
            "the tier of {user:?} is not owner, team or guest; any such entry counts as guest"
        ));
    }
    Ok(map
        .iter()
        .map(|(user, word)| (user.trim().to_owned(), known(word).unwrap_or(Tier::Guest)))
        .collect())
}

fn read_json(path: &Path) -> io::Result<Value> {
    // Opening a pipe would otherwise wait for a writer.
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("larger than 1 MiB"));
    }
    serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|error| io::Error::other(format!("not JSON: {error}")))
}

fn write_backup(path: &Path, entries: &Entries) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new()
        .prefix(".")
        .suffix(".tmp")
        .tempfile_in(directory)?;
    file.write_all(&serde_json::to_vec(entries)?)?;
    // Without this, a power cut could leave an empty backup in place of the last good one.
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    const MAP: &str = r#"{"tierMap": {"@low": "guest", "@high": " Owner ", "@typo": "geust"}}"#;

    fn caps(directory: &Path) -> [Tier; 4] {
        let mut map = TierMap::new(
            Some(directory.join("access.json")),
            directory.join("auth/backup"),
            Tier::Team,
        );
        map.refresh();
        ["@low", "@high", "@typo", "@unlisted"].map(|user| map.cap(Some(user)))
    }

    #[test]
    fn a_map_reads_the_same_however_an_editor_saved_it() {
        let utf16 = format!("\u{feff}{MAP}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [MAP.into(), format!("\u{feff}{MAP}\r\n").into_bytes(), utf16] {
            let directory = tempfile::tempdir().unwrap();
            fs::write(directory.path().join("access.json"), bytes).unwrap();
            assert_eq!(
                caps(directory.path()),
                [Tier::Guest, Tier::Owner, Tier::Guest, Tier::Team]
            );
        }
    }

    #[test]
    fn a_broken_map_keeps_its_restrictions_and_loses_its_grants() {
        let directory = tempfile::tempdir().unwrap();
        let access = directory.path().join("access.json");
        fs::write(&access, MAP).unwrap();
        caps(directory.path());
        let restricted = [Tier::Guest, Tier::Team, Tier::Guest, Tier::Team];
        for broken in [
            "",
            "{",
            "[]",
            r#"{"tierMap": []}"#,
            &format!("{{}}{}", " ".repeat(1 << 20)),
        ] {
            fs::write(&access, broken).unwrap();
            assert_eq!(caps(directory.path()), restricted);
        }
        fs::remove_file(&access).unwrap();
        assert_eq!(caps(directory.path()), restricted);
        assert!(
            std::process::Command::new("mkfifo")
                .arg(&access)
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(caps(directory.path()), restricted);
    }

    #[test]
    fn the_backup_is_private_and_written_only_on_a_change() {
        let directory = tempfile::tempdir().unwrap();
        let backup_after = |map: &str| {
            fs::write(directory.path().join("access.json"), map).unwrap();
            caps(directory.path());
            fs::metadata(directory.path().join("auth/backup")).unwrap()
        };
        let first = backup_after(MAP);
        assert_eq!(first.mode() & 0o777, 0o600);
        assert_eq!(backup_after(MAP).ino(), first.ino());
        backup_after(r#"{"tierMap": {"@low": "team"}}"#);
        assert_eq!(
            fs::read_to_string(directory.path().join("auth/backup")).unwrap(),
            r#"{"@low":"team"}"#
        );
    }
}
