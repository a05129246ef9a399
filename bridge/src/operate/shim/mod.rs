//! The Python scripts that take the place of sutando's own.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Which script.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shim {
    /// For src/remote-gateway-bridge.py
    Bridge,
    /// For src/core-input-watch.py
    Watch,
}

impl Shim {
    /// Its name in sutando's `src` directory.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Bridge => "remote-gateway-bridge.py",
            Self::Watch => "core-input-watch.py",
        }
    }

    /// The command that prints it.
    pub fn command(self) -> &'static str {
        match self {
            Self::Bridge => "remote-gateway-bridge shim bridge",
            Self::Watch => "remote-gateway-bridge shim watch",
        }
    }

    /// The script that runs `binary`.
    pub fn text(self, binary: &Path) -> String {
        let template = match self {
            Self::Bridge => include_str!("bridge.py"),
            Self::Watch => include_str!("watch.py"),
        };
        // Each of these escapes means the same in a Python bytes literal.
        let escaped = binary.as_os_str().as_bytes().escape_ascii().to_string();
        template.replace("@BINARY@", &escaped)
    }

    /// Whether some release printed this script.
    pub fn is_source_of(self, text: &str) -> bool {
        text.contains(&format!("Made by `{}`", self.command()))
    }
}

/// The program that a shim runs.
pub fn binary_in(text: &str) -> Option<PathBuf> {
    let mut rest =
        (text.lines()).find_map(|line| line.strip_prefix("BINARY = b\"")?.strip_suffix('"'))?;
    let escapes = Vec::from_iter((0..=u8::MAX).map(|byte| (byte, byte.escape_ascii().to_string())));
    let mut path = Vec::new();
    while !rest.is_empty() {
        let (byte, escape) = escapes
            .iter()
            .find(|(_, escape)| rest.starts_with(escape))?;
        path.push(*byte);
        rest = &rest[escape.len()..];
    }
    Some(OsString::from_vec(path).into())
}
