//! The keyed digest by which a reader knows that `owner-routing.json` is about the bridge that is connected now.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aws_lc_rs::hmac;

use crate::os::{files, private};

/// A key is this many hex digits, which are used as text.
const KEY_LENGTH: usize = 64;

/// Makes bindings, once it has the key.
#[derive(Default)]
pub struct Binder {
    key: Option<hmac::Key>,
    has_warned: bool,
}

/// Where readers look for the key: under the account's own home, whatever `HOME` says.
pub fn default_key_file() -> Option<PathBuf> {
    use uzers::os::unix::UserExt;

    let account = uzers::get_user_by_uid(uzers::get_current_uid())?;
    Some(account.home_dir().join(".config/ag2-sparrow/binding.key"))
}

impl Binder {
    /// `None` while there is no key, which stops nothing else. Blocks.
    pub fn bind(&mut self, key_file: Option<&Path>, agent: &str, gateway: &str) -> Option<String> {
        if self.key.is_none() {
            let key_file = key_file.map_or_else(default_key_file, |path| Some(path.to_owned()));
            let key_file = key_file.ok_or(io::Error::other("this account has no home"));
            match key_file.and_then(|path| read_or_make(&path).map_err(files::at(&path))) {
                Ok(key) => self.key = Some(hmac::Key::new(hmac::HMAC_SHA256, &key)),
                Err(_) if self.has_warned => {}
                Err(error) => {
                    self.has_warned = true;
                    tracing::warn!(
                        "there is no binding key ({error}), so Hatch will not believe owner-routing.json: \
                         mend it, or set REMOTE_BRIDGE_BINDING_KEY"
                    );
                }
            }
        }
        let tag = hmac::sign(self.key.as_ref()?, format!("{agent}\n{gateway}").as_bytes());
        Some(hex::encode(tag))
    }
}

fn read_or_make(path: &Path) -> io::Result<Vec<u8>> {
    if let Some(key) = files::if_present(read(path))? {
        return Ok(key);
    }
    let _lock = private::lock(&path.with_added_extension("lock"))?;
    if path.symlink_metadata().is_err() {
        let mut random = [0; KEY_LENGTH / 2];
        // Not aws-lc's generator, which takes tens of milliseconds to seed.
        getrandom::fill(&mut random).map_err(|_| io::Error::other("no random bytes"))?;
        private::replace(path, hex::encode(random).as_bytes())?;
    }
    read(path)
}

/// Whoever can read or replace the key can forge a binding.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = files::open_no_follow(path)?;
    let directory = files::parent(path).symlink_metadata()?;
    for (found, mode) in [(file.metadata()?, 0o600), (directory, 0o700)] {
        if found.is_symlink()
            || found.uid() != uzers::get_effective_uid()
            || found.mode() & 0o777 != mode
        {
            return Err(io::Error::other(
                "it must be this user's, with mode 600, in a directory of theirs with mode 700",
            ));
        }
    }
    let key = files::read_within(&file, 2 * KEY_LENGTH as u64)?;
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    if key.len() != KEY_LENGTH || !key.iter().all(is_digit) {
        return Err(io::Error::other("it is not 64 lower-case hex digits alone"));
    }
    Ok(key)
}
