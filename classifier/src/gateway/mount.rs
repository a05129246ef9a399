//! Tells a reader's read-only mount from a file system that nobody can write.

use std::path::Path;

/// Whether `directory` is read-only just as it is mounted here, so that a bridge may still write it.
#[cfg(target_os = "linux")]
pub fn is_read_only_view(directory: &Path) -> bool {
    /// Each client of these has a superblock of its own, which says nothing of the server's.
    const SHARED: [&str; 6] = ["nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs"];

    file_system(directory).is_some_and(|(kind, options)| {
        let is_read_only = |option| matches!(option, "ro" | "emergency_ro");
        SHARED.contains(&kind.as_str()) || !options.split(',').any(is_read_only)
    })
}

/// The type and the options of the file system itself, which are apart from those of its mount.
#[cfg(target_os = "linux")]
fn file_system(directory: &Path) -> Option<(String, String)> {
    use std::fs;
    use std::os::fd::AsRawFd;

    use rustix::fs::{Mode, OFlags};

    let handle = rustix::fs::open(directory, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
    let id = about
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:"))?;
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts
        .lines()
        .find(|line| line.split(' ').next() == Some(id.trim()))?;
    let mut fields = mount.split_once(" - ")?.1.split(' ');
    Some((fields.next()?.to_owned(), fields.nth(1)?.to_owned()))
}

/// macOS has no bind mounts, so only a network volume can be writable elsewhere.
#[cfg(target_os = "macos")]
pub fn is_read_only_view(directory: &Path) -> bool {
    rustix::fs::statfs(directory).is_ok_and(|volume| volume.f_flags & libc::MNT_LOCAL as u32 == 0)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_read_only_view(_: &Path) -> bool {
    false
}
