//! Reads `access.json`, and keeps a copy of its last good map. All of it blocks.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Workspace;
use crate::os::files;
use crate::os::syncs;
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::text::tier_map::{Caps, Entries, Reading};

const LIMIT: u64 = 1 << 20;

pub struct TierFile {
    path: Option<PathBuf>,
    backup: PathBuf,
    default: Tier,
    last_good: Entries,
    backed_up: Option<Entries>,
    /// What was last logged, so that a lasting fault is logged once.
    reported: Vec<String>,
}

impl TierFile {
    /// Reads the copy.
    pub fn open(path: Option<PathBuf>, workspace: &Workspace, default: Tier) -> Self {
        let backup = workspace.state.join("auth/ag2space-tiermap-backup.json");
        Self::with_backup(path, backup, default)
    }

    /// The same, with the copy at this path.
    pub fn with_backup(path: Option<PathBuf>, backup: PathBuf, default: Tier) -> Self {
        let backed_up = read_backup(&backup);
        Self {
            last_good: backed_up.clone().unwrap_or_default(),
            reported: Vec::new(),
            path,
            backup,
            default,
            backed_up,
        }
    }

    /// Reads the file, and changes nothing. The owner is left unknown.
    pub fn look(&self) -> Caps {
        Caps {
            reading: self.path.as_deref().map_or(Reading::Missing, read),
            last_good: self.last_good.clone(),
            default: self.default,
            owner: None,
        }
    }

    /// The same, but keeps a good map and logs a new fault.
    pub fn refresh(&mut self) -> Caps {
        let caps = self.look();
        let mut faults = Vec::from_iter(self.fault(&caps));
        match &caps.reading {
            Reading::Good { entries, .. } => faults.extend(self.keep(entries).err()),
            Reading::NoMap => faults.extend(self.keep(&Entries::new()).err()),
            Reading::Missing | Reading::Broken { .. } => {}
        }
        for fault in faults.iter().filter(|fault| !self.reported.contains(fault)) {
            tracing::warn!("tier map: {fault}");
        }
        self.reported = faults;
        caps
    }

    /// What is wrong and what follows from it, for the owner.
    pub fn fault(&self, caps: &Caps) -> Option<String> {
        let kept = || format!("; keeping the restrictions in {}", self.backup.display());
        let fault = match &caps.reading {
            Reading::Missing if !caps.last_good.is_empty() => format!("it is missing{}", kept()),
            Reading::Broken { .. } if caps.trusts_only_owner() => {
                caps.reading.fault()?
                    + "; until it is mended, everyone but the agent's owner is a guest"
            }
            Reading::Broken { .. } => caps.reading.fault()? + &kept(),
            _ => caps.reading.fault()?,
        };
        let path = self.path.as_deref().unwrap_or("access.json".as_ref());
        Some(format!("{}: {fault}", path.display()))
    }

    fn keep(&mut self, entries: &Entries) -> Result<(), String> {
        self.last_good.clone_from(entries);
        if self.backed_up.as_ref() != Some(entries) {
            // The whole error names a temporary file, so it would read as a new fault each time.
            write_backup(&self.backup, entries).map_err(|error| {
                format!(
                    "cannot copy it to {}: {}",
                    self.backup.display(),
                    error.kind()
                )
            })?;
            self.backed_up = Some(entries.clone());
        }
        Ok(())
    }
}

fn read(path: &Path) -> Reading {
    let why = match files::read_text(path, LIMIT) {
        Ok(Some(text)) => return Reading::parse(&text),
        Ok(None) if !path.is_symlink() => return Reading::Missing,
        Ok(None) => "it is a link to nothing".to_owned(),
        Err(error) => error.to_string(),
    };
    Reading::Broken {
        line: None,
        why,
        text: String::new(),
    }
}

fn read_backup(path: &Path) -> Option<Entries> {
    let map: serde_json::Map<_, _> = files::read_json(path, LIMIT).ok()??;
    let tier = |word: &serde_json::Value| Tier::parse(word.as_str().unwrap_or_default());
    Some(Entries::from_iter(map.iter().map(|(sender, word)| {
        (sender.trim().to_owned(), tier(word))
    })))
}

fn write_backup(path: &Path, entries: &Entries) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    files::make_directory(directory)?;
    let mut file = tempfile::Builder::new()
        .prefix(".")
        .suffix(".tmp")
        .tempfile_in(directory)?;
    file.write_all(&serde_json::to_vec(entries)?)?;
    // Or a power cut could leave an empty backup, or an older one that gives more trust.
    syncs::hand_over(file.as_file())?;
    file.persist(path)?;
    syncs::hand_over(&std::fs::File::open(directory)?)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    const MAP: &str = r#"{"tierMap": {"@low": "guest", "@high": " Owner ", "@typo": "geust"}}"#;
    const BACKUP: &str = "auth/ag2space-tiermap-backup.json";

    fn caps(directory: &Path) -> [Tier; 4] {
        let workspace = Workspace {
            tasks: PathBuf::new(),
            results: PathBuf::new(),
            state: directory.to_owned(),
            instance: Default::default(),
        };
        let path = Some(directory.join("access.json"));
        let caps = TierFile::open(path, &workspace, Tier::Team).refresh();
        ["@low", "@high", "@typo", "@unlisted"].map(|user| caps.cap(Some(user)))
    }

    #[test]
    fn a_link_to_nothing_is_a_broken_map_and_not_a_missing_one() {
        let directory = tempfile::tempdir().unwrap();
        assert_eq!(caps(directory.path()), [Tier::Team; 4]);
        std::os::unix::fs::symlink("gone", directory.path().join("access.json")).unwrap();
        assert_eq!(caps(directory.path()), [Tier::Guest; 4]);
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
            fs::metadata(directory.path().join(BACKUP)).unwrap()
        };
        let first = backup_after(MAP);
        assert_eq!(first.mode() & 0o777, 0o600);
        assert_eq!(backup_after(MAP).ino(), first.ino());
        backup_after(r#"{"tierMap": {"@low": "team"}}"#);
        assert_eq!(
            fs::read_to_string(directory.path().join(BACKUP)).unwrap(),
            r#"{"@low":"team"}"#
        );
    }
}
