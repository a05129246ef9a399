//! A log file that moves to `<name>.1` at a size.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::os::files;

/// It is opened for each line, so that it may be deleted or moved at any time.
pub struct CappedFile {
    pub path: PathBuf,
    pub cap: u64,
}

impl Write for CappedFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if fs::metadata(&self.path).is_ok_and(|file| file.len() + line.len() as u64 > self.cap) {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        let open = || {
            OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&self.path)
        };
        files::in_directory_of(&self.path, open)?
            .write_all(line)
            .map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
