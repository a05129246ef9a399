//! The Python scripts that take the place of sutando's own.

mod switch;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub use self::switch::{install, kept_original, uninstall};

/// Which script.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shim {
    /// For src/remote-gateway-bridge.py
    Bridge,
    /// For src/core-input-watch.py
    Watch,
}

impl Shim {
    pub const ALL: [Self; 2] = [Self::Bridge, Self::Watch];

    /// Its name in sutando's `src` directory.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Bridge => "remote-gateway-bridge.py",
            Self::Watch => "core-input-watch.py",
        }
    }

    /// The name of the program that it runs.
    pub fn program(self) -> &'static str {
        match self {
            Self::Bridge => "remote-gateway-bridge",
            Self::Watch => "input-watch",
        }
    }

    /// Its name on the command line.
    pub fn word(self) -> &'static str {
        match self {
            Self::Bridge => "bridge",
            Self::Watch => "watch",
        }
    }

    /// The script that runs `binary`.
    pub fn text(self, binary: &Path) -> String {
        let template = include_str!("shim.py").replace("@KIND@", self.word());
        // Each of these escapes means the same in a Python bytes literal.
        let escaped = binary.as_os_str().as_bytes().escape_ascii().to_string();
        template.replace("@BINARY@", &escaped)
    }

    /// Whether some release printed this script.
    pub fn is_source_of(self, text: &str) -> bool {
        text.contains(&format!(
            "Made by `remote-gateway-bridge shim {}`",
            self.word()
        ))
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
