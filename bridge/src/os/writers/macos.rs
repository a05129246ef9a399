//! macOS lists the processes that have a path open, as `lsof` shows them, but only this user's on this machine.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libproc::bsd_info::BSDInfo;
use libproc::file_info::{ListFDs, PIDFDInfo, PIDFDInfoFlavor, pidfdinfo};
use libproc::proc_pid::{listpidinfo, pidinfo};
use libproc::processes::{ProcFilter, pids_by_type_and_path};

/// From `sys/fcntl.h`.
const FWRITE: u32 = 2;

pub fn is_open_for_writing(file: &File, path: &Path) -> Option<bool> {
    let (found, uid) = (file.metadata().ok()?, rustix::process::geteuid().as_raw());
    let is_local = rustix::fs::fstatfs(file).ok()?.f_flags & libc::MNT_LOCAL as u32 != 0;
    if !is_local || found.uid() != uid {
        return None;
    }
    let mut holders = pids_by_type_and_path(ProcFilter::ByUID { uid }, path, false, true).ok()?;
    // This process has it open too, so a list that lacks it is not to be believed.
    holders.swap_remove(holders.iter().position(|pid| *pid == std::process::id())?);
    for pid in holders {
        if writes(pid.try_into().ok()?, found.ino())? {
            return Some(true);
        }
    }
    Some(false)
}

/// A pager or an indexer may hold the file too, and must not delay it.
fn writes(pid: i32, inode: u64) -> Option<bool> {
    let most = pidinfo::<BSDInfo>(pid, 0).ok()?.pbi_nfiles as usize;
    let descriptors = listpidinfo::<ListFDs>(pid, most).ok()?;
    let mut its_own = descriptors
        .iter()
        .filter(|open| open.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32)
        .filter_map(|open| pidfdinfo::<OpenFile>(pid, open.proc_fd).ok())
        .filter(|open| open.node.vi_stat.vst_ino == inode)
        .peekable();
    its_own.peek()?;
    Some(its_own.any(|open| open.flags & FWRITE != 0))
}

/// `vnode_fdinfo` in `sys/proc_info.h`, which neither crate exports.
#[repr(C)]
struct OpenFile {
    flags: u32,
    _status: u32,
    _offset: i64,
    _type: i32,
    _guard_flags: u32,
    node: libc::vnode_info,
}

impl Default for OpenFile {
    #[expect(unsafe_code, reason = "libc's structures have no constructor")]
    fn default() -> Self {
        // SAFETY: it holds only integers.
        unsafe { std::mem::zeroed() }
    }
}

impl PIDFDInfo for OpenFile {
    fn flavor() -> PIDFDInfoFlavor {
        PIDFDInfoFlavor::VNodeInfo
    }
}
