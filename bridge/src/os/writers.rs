//! Whether anyone has a file open for writing.

use std::fs::File;

/// Linux grants a read lease only on a file that nobody has open for writing. Unlike a close event, that can be
/// asked after a restart. It is refused for another user's file, and on some file systems.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe wrapper has file leases")]
pub fn is_open_for_writing(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;
    /// From `asm-generic/fcntl.h`; libc lacks it for glibc.
    const F_SETSIG: libc::c_int = 10;
    /// These answer "busy" whenever the server has not delegated the file: NFS, SMB2 and CIFS.
    const REMOTE: [u32; 3] = [0x6969, 0xFE53_4D42, 0xFF53_4D42];

    // SAFETY: the descriptor is open, and each command takes one integer and touches no memory.
    let control = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == 0;
    // A writer that opens the file during the lease raises a signal here. The default one would kill us.
    if control(F_SETSIG, libc::SIGURG) && control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    let busy = std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock;
    (busy && !REMOTE.contains(&(rustix::fs::fstatfs(file).ok()?.f_type as u32))).then_some(true)
}

#[cfg(not(target_os = "linux"))]
pub fn is_open_for_writing(_: &File) -> Option<bool> {
    None
}
