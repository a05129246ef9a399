//! The system's table of processes. Where it cannot be read, it is empty.

/// A process that has not exited.
pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub session: i32,
}

pub use self::system::*;

#[cfg(not(target_os = "macos"))]
mod system {
    use std::fs;

    use super::Process;
    use crate::os::process::stat_fields;

    pub fn process_ids() -> Vec<i32> {
        let entries = fs::read_dir("/proc").into_iter().flatten();
        entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect()
    }

    pub fn process(id: i32) -> Option<Process> {
        let fields = stat_fields(id.cast_unsigned())?;
        let field = |number: usize| fields.get(number - 3).map(String::as_str);
        // A process also reads as a zombie when only its first thread has exited.
        let has_exited = field(3)? == "Z" && field(20)? == "1";
        (!has_exited).then_some(Process {
            id,
            parent: field(4)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
        })
    }

    /// The variables that a process started with, each ended by a zero byte.
    pub fn environment(id: i32) -> Option<Vec<u8>> {
        fs::read(format!("/proc/{id}/environ")).ok()
    }

    /// Keeps a mark as the limit on file locks, which Linux hands down and does not enforce. Unlike a variable, the
    /// limit outlasts `env -i` and a server that overwrites its environment with a title.
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "std cannot set a child's limits")]
    pub fn mark_by_limit(command: &mut tokio::process::Command, mark: u64) {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let mut limit = getrlimit(Resource::Locks);
        limit.current = Some(mark);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            // Under a hard limit it fails, and the variable is the only mark.
            command.pre_exec(move || setrlimit(Resource::Locks, limit).or(Ok(())));
        }
    }

    #[cfg(target_os = "linux")]
    pub fn is_marked_by_limit(id: i32, mark: u64) -> bool {
        fs::read_to_string(format!("/proc/{id}/limits"))
            .is_ok_and(|limits| limits.contains(&format!(" {mark} ")))
    }
}

#[cfg(target_os = "macos")]
mod system {
    use libproc::bsd_info::BSDInfo;
    use libproc::proc_pid::pidinfo;
    use libproc::processes::{ProcFilter, pids_by_type};
    use rustix::process::{Pid, geteuid, getsid};

    use super::Process;

    pub fn process_ids() -> Vec<i32> {
        let uid = geteuid().as_raw();
        let ids = pids_by_type(ProcFilter::ByUID { uid }).unwrap_or_default();
        ids.into_iter().map(u32::cast_signed).collect()
    }

    pub fn process(id: i32) -> Option<Process> {
        let info = pidinfo::<BSDInfo>(id, 0).ok()?;
        (info.pbi_status != libc::SZOMB).then_some(Process {
            id,
            parent: info.pbi_ppid.cast_signed(),
            session: getsid(Some(Pid::from_raw(id)?)).ok()?.as_raw_pid(),
        })
    }

    /// The arguments and variables that a process started with, each ended by a zero byte.
    #[expect(unsafe_code, reason = "no safe wrapper has this request")]
    pub fn environment(id: i32) -> Option<Vec<u8>> {
        // SAFETY: it takes no pointer. The limit bounds both together, and the kernel refuses a larger buffer.
        let most = unsafe { libc::sysconf(libc::_SC_ARG_MAX) };
        let mut bytes = vec![0u8; most.try_into().ok()?];
        let (mut name, mut size) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, id], bytes.len());
        // SAFETY: the name has three integers, and the call writes at most `size` bytes and changes nothing.
        let status = unsafe {
            let into = bytes.as_mut_ptr().cast();
            libc::sysctl(
                name.as_mut_ptr(),
                3,
                into,
                &raw mut size,
                std::ptr::null_mut(),
                0,
            )
        };
        bytes.truncate(size);
        (status == 0).then_some(bytes)
    }
}
