//! The end of a file of JSON lines, which can be hundreds of megabytes long.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::json::Object;

/// A turn's last entries are small, but notes about it may follow them.
const END_BYTES: u64 = 512 << 10;

pub struct Log {
    end: Vec<u8>,
    /// The whole file's length.
    pub bytes: u64,
}

impl Log {
    pub fn read(path: &Path) -> Option<Self> {
        // Opening a pipe would block, so look first.
        let bytes = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
        let mut file = File::open(path).ok()?;
        file.seek(SeekFrom::Start(bytes.saturating_sub(END_BYTES)))
            .ok()?;
        let mut end = Vec::with_capacity(bytes.min(END_BYTES) as usize);
        file.take(END_BYTES).read_to_end(&mut end).ok()?;
        Some(Self { end, bytes })
    }

    /// The entries, newest first. A line that is cut off is passed over.
    pub fn entries(&self) -> impl Iterator<Item = Object<'_>> {
        self.end
            .rsplit(|byte| *byte == b'\n')
            .filter_map(Object::parse)
    }
}

/// Those of `paths` that exist, the last written first.
pub fn newest_first(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let dated = |path| Some((fs::metadata(&path).ok()?.modified().ok()?, path));
    let mut found: Vec<_> = paths.into_iter().filter_map(dated).collect();
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}

/// Whether `entry` was written at `time`, in Unix seconds, or later. A resumed conversation holds older ones.
pub fn is_since(entry: &Object, time: f64) -> bool {
    let written = || {
        entry
            .get::<String>("timestamp")?
            .parse::<jiff::Timestamp>()
            .ok()
    };
    written().is_some_and(|at| at.as_duration().as_secs_f64() >= time)
}
