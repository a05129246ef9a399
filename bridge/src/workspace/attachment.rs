//! Which files a result may attach.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use gateway_bridge_core::text::escapes;
use gateway_bridge_core::text::redact::{file_has_secret, has_secret};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// Where agents' own tools put files that are meant to be sent. On macOS `/tmp` is a link into `/private`.
const SCRATCH_PREFIXES: [&str; 4] = [
    "/tmp/sutando-",
    "/tmp/echo-",
    "/private/tmp/sutando-",
    "/private/tmp/echo-",
];

/// A file to upload, as long as it was when it was opened. Reading it blocks.
pub(crate) struct Opened {
    pub file_name: String,
    file: io::Take<File>,
    found: Metadata,
}

/// Why a file cannot be uploaded, in words fit for the room.
pub(crate) enum Unfit {
    ForGood(String),
    ForNow(String),
}

impl Opened {
    pub fn size(&self) -> u64 {
        self.found.len()
    }

    /// Refuses a file with a secret in its name or its text. A picture or an archive is not searched. Blocks.
    pub fn unless_secret(self) -> Result<Self, Unfit> {
        const BLOCK: u64 = 256 << 10;
        /// Enough to hold any token that the end of a block cuts in two.
        const OVERLAP: u64 = 8 << 10;
        let (mut has_secret, mut at) = (has_secret(&self.file_name), 0);
        while !has_secret && at < self.size() {
            let mut block = vec![0; (BLOCK + OVERLAP).min(self.size() - at) as usize];
            (self.file.get_ref().read_exact_at(&mut block, at))
                .map_err(|_| Unfit::ForNow("it could not be read to its end".to_owned()))?;
            let text = encoding_rs::UTF_8.decode(&block).0;
            if at == 0 && text.contains('\0') {
                break;
            }
            has_secret = file_has_secret(&escapes::strip(&text));
            at += BLOCK;
        }
        match has_secret {
            true => Err(Unfit::ForGood(
                "it holds what looks like a secret, and this room is not private".to_owned(),
            )),
            false => Ok(self),
        }
    }
}

impl Read for Opened {
    /// Fails if the file has been written over, since half of each version would be neither. A log may grow.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, now) = (self.file.read(buffer)?, self.file.get_ref().metadata()?);
        if now.len() <= self.size() && now.modified().ok() != self.found.modified().ok() {
            return Err(io::Error::other("it changed while it was being sent"));
        }
        Ok(count)
    }
}

/// Opens a file that a marker names, if it may be sent. The files in `secrets` may not, under any name. Blocks.
pub(crate) fn open(
    written_path: &str,
    roots: &[PathBuf],
    work_dir: Option<&Path>,
    secrets: &[PathBuf],
    home: Option<&Path>,
    max_bytes: u64,
) -> Result<Opened, Unfit> {
    // A relative path is the agent's, which need not work where the bridge does.
    let path = (work_dir
        .unwrap_or("".as_ref())
        .join(expand_home(written_path, home)))
    .canonicalize()
    .map_err(reason)?;
    let is_allowed = roots
        .iter()
        .any(|root| root.canonicalize().is_ok_and(|root| path.starts_with(root)))
        || SCRATCH_PREFIXES
            .iter()
            .any(|prefix| path.as_os_str().as_bytes().starts_with(prefix.as_bytes()));
    if !is_allowed {
        return Err(Unfit::ForGood("path not allowlisted".to_owned()));
    }
    let file = open_without_links(&path).map_err(reason)?;
    let found = file.metadata().map_err(reason)?;
    let mut secrets = secrets.iter().filter_map(|secret| secret.metadata().ok());
    if secrets.any(|secret| (secret.dev(), secret.ino()) == (found.dev(), found.ino())) {
        return Err(Unfit::ForGood("path not allowlisted".to_owned()));
    }
    if !found.is_file() {
        return Err(Unfit::ForGood("not a regular file".to_owned()));
    }
    if found.len() > max_bytes {
        return Err(Unfit::ForGood(format!("larger than {max_bytes} bytes")));
    }
    Ok(Opened {
        file_name: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        file: file.take(found.len()),
        found,
    })
}

fn expand_home(path: &str, home: Option<&Path>) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// Opens a resolved path one name at a time, so that a link put in since it was judged is an error.
fn open_without_links(path: &Path) -> io::Result<File> {
    // Passing through a directory should not need the right to list it.
    #[cfg(target_os = "linux")]
    const PASS_THROUGH: OFlags = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    const PASS_THROUGH: OFlags = OFlags::RDONLY;

    let always = OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut opened = rustix::fs::open("/", always | PASS_THROUGH, Mode::empty())?;
    let mut names = path.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        let flags = match names.peek() {
            Some(_) => PASS_THROUGH | OFlags::DIRECTORY,
            None => OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY,
        };
        opened = rustix::fs::openat(&opened, name, always | flags, Mode::empty())?;
    }
    Ok(opened.into())
}

fn reason(error: io::Error) -> Unfit {
    let why = match error.kind() {
        io::ErrorKind::NotFound => "no such file",
        io::ErrorKind::PermissionDenied => "permission denied",
        _ => "cannot be read",
    };
    match Errno::from_io_error(&error) {
        Some(
            Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::AGAIN | Errno::IO | Errno::STALE,
        ) => Unfit::ForNow(why.to_owned()),
        _ => Unfit::ForGood(why.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn home() -> tempfile::TempDir {
        let home = tempfile::tempdir().unwrap();
        for (directory, file) in [("results", "a.txt"), ("results-old", "b.txt")] {
            fs::create_dir(home.path().join(directory)).unwrap();
            fs::write(home.path().join(directory).join(file), "AAA").unwrap();
        }
        symlink("../results-old", home.path().join("results/out")).unwrap();
        symlink("results", home.path().join("alias")).unwrap();
        home
    }

    /// The name and content of the file, or why it may not be sent.
    fn load(
        path: &str,
        root: &Path,
        home: Option<&Path>,
        limit: u64,
    ) -> Result<(String, String), String> {
        match open(path, &[root.to_owned()], None, &[], home, limit) {
            Ok(file) => Ok((file.file_name.clone(), io::read_to_string(file).unwrap())),
            Err(Unfit::ForGood(why) | Unfit::ForNow(why)) => Err(why),
        }
    }

    #[test]
    fn only_a_small_regular_file_that_is_really_under_results_is_read() {
        let home = home();
        let pipe = home.path().join("results/pipe");
        assert!(
            std::process::Command::new("mkfifo")
                .arg(pipe)
                .status()
                .unwrap()
                .success()
        );
        let load = |path, limit| load(path, &home.path().join("alias"), Some(home.path()), limit);
        assert_eq!(
            load("~/results/a.txt", 3),
            Ok(("a.txt".into(), "AAA".into()))
        );
        for (path, reason) in [
            ("~/results/a.txt", "larger than 2 bytes"),
            ("~/results-old/b.txt", "path not allowlisted"),
            ("~/results/../results-old/b.txt", "path not allowlisted"),
            ("~/results/out/b.txt", "path not allowlisted"),
            ("~/results/missing", "no such file"),
            ("~/results/pipe", "not a regular file"),
            ("~/results", "not a regular file"),
        ] {
            assert_eq!(load(path, 2).unwrap_err(), reason, "{path}");
        }
    }

    #[test]
    fn a_scratch_file_is_allowed_by_its_prefix() {
        for (prefix, allowed) in [("sutando-", true), ("echo-", true), ("other-", false)] {
            let file = tempfile::Builder::new()
                .prefix(prefix)
                .tempfile_in("/tmp")
                .unwrap();
            assert_eq!(
                load(
                    file.path().to_str().unwrap(),
                    Path::new("/nowhere"),
                    None,
                    1
                )
                .is_ok(),
                allowed
            );
        }
    }

    #[test]
    fn a_link_that_appears_after_the_check_is_not_followed() {
        let home = home();
        let real = home.path().canonicalize().unwrap();
        assert!(open_without_links(&real.join("results-old/b.txt")).is_ok());
        assert!(open_without_links(&real.join("results/out/b.txt")).is_err());
        assert!(open_without_links(&real.join("results/out")).is_err());
    }
}
