//! Linux grants a read lease only on a file that nobody has open for writing. Unlike a close event, that can be
//! asked after a restart. It is refused for another user's file, and on some file systems.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// From `asm-generic/fcntl.h`; libc lacks it for glibc.
const F_SETSIG: libc::c_int = 10;
/// These answer "busy" whenever the server has not delegated the file: NFS, SMB2 and CIFS.
const DELEGATING: [u32; 3] = [0x6969, 0xFE53_4D42, 0xFF53_4D42];
/// These grant a lease while someone outside this kernel writes: 9p, and FUSE, which virtiofs reports too.
const WRITTEN_FROM_OUTSIDE: [u32; 2] = [0x0102_1997, 0x6573_5546];

pub fn is_open_for_writing(file: &File, _: &Path) -> Option<bool> {
    let file_system = rustix::fs::fstatfs(file).ok()?.f_type as u32;
    let is_busy = is_lease_busy(file)?;
    may_be_believed(is_busy, file_system).then_some(is_busy)
}

/// Whether a watch that reports a write in this directory also reports the close. A virtual machine's host may pass
/// on only the writes.
pub fn reports_closes(directory: &Path) -> bool {
    rustix::fs::statfs(directory)
        .is_ok_and(|found| !WRITTEN_FROM_OUTSIDE.contains(&(found.f_type as u32)))
}

fn may_be_believed(is_busy: bool, file_system: u32) -> bool {
    if is_busy {
        !DELEGATING.contains(&file_system)
    } else {
        !WRITTEN_FROM_OUTSIDE.contains(&file_system)
    }
}

#[expect(unsafe_code, reason = "no safe wrapper has file leases")]
fn is_lease_busy(file: &File) -> Option<bool> {
    // SAFETY: the descriptor is open, and each command takes one integer and touches no memory.
    let control = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == 0;
    // A writer that opens the file during the lease raises a signal here. The default one would kill us.
    if control(F_SETSIG, libc::SIGURG) && control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_speaks_only_for_the_writers_that_this_kernel_sees() {
        let believed =
            |file_system| [true, false].map(|is_busy| may_be_believed(is_busy, file_system));
        assert_eq!(believed(libc::EXT4_SUPER_MAGIC as u32), [true, true]);
        assert_eq!(believed(libc::NFS_SUPER_MAGIC as u32), [false, true]);
        assert_eq!(believed(libc::FUSE_SUPER_MAGIC as u32), [true, false]);
    }
}
