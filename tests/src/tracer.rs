//! Runs a bridge under `ptrace`, to list its file and socket steps and to kill it just before a chosen one.
#![expect(unsafe_code, reason = "no safe wrapper has ptrace")]

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};

/// A traced process. Dropping it kills it.
pub struct Tracer {
    pid: Pid,
    steps: Arc<Mutex<Vec<Step>>>,
    thread: Option<JoinHandle<()>>,
}

/// One system call.
#[derive(Clone, Debug)]
pub struct Step {
    /// `create`, `write`, `sync`, `rename`, `remove`, `mkdir`, `send` or `receive`.
    pub kind: &'static str,
    /// The file, or for a rename the old name.
    pub path: String,
    /// The new name, or the start of the bytes.
    pub detail: String,
    /// How many steps had begun when it returned with success.
    pub ended: Option<usize>,
}

impl Tracer {
    /// Starts `command`. As each step begins, `kill` sees all so far and says whether the process dies instead.
    pub fn start(mut command: Command, kill: impl FnMut(&[Step]) -> bool + Send + 'static) -> Self {
        let trace_me = || {
            if ptrace(libc::PTRACE_TRACEME as _, 0, 0, 0) {
                Ok(())
            } else {
                Err(io::Error::last_os_error())
            }
        };
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(trace_me) }
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let (steps, (started, pid)) = (Arc::<Mutex<Vec<Step>>>::default(), mpsc::channel());
        let shared = steps.clone();
        // Only the thread that starts a process may trace it.
        let thread = std::thread::spawn(move || {
            let pid = Pid::from_child(&command.spawn().expect("a process that may be traced"));
            started.send(pid).expect("a receiver");
            follow(pid, &shared, kill);
        });
        Self {
            pid: pid.recv().expect("a process"),
            steps,
            thread: Some(thread),
        }
    }

    /// Whether it has died.
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Its steps so far, in the order in which they began.
    pub fn steps(&self) -> Vec<Step> {
        self.steps.lock().expect("no panic").clone()
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = kill_process(self.pid, Signal::KILL);
        }
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The kernel's `ptrace_syscall_info`.
#[derive(Default)]
#[repr(C)]
struct Stop {
    op: u8,
    _context: [u64; 2],
    /// On exit, this is the return value.
    number: i64,
    arguments: [u64; 6],
}

fn follow(pid: Pid, steps: &Mutex<Vec<Step>>, mut kill: impl FnMut(&[Step]) -> bool) {
    const GET_SYSCALL_INFO: u32 = 0x420e;
    const ENTRY: u8 = 1;
    let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
    let (mut under_way, mut killed) = (HashMap::<i32, usize>::new(), false);
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. The last flag leaves other threads' children alone.
        let thread =
            unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
        if thread < 0 {
            return;
        } else if killed || !libc::WIFSTOPPED(status) {
            continue;
        }
        let (signal, mut stop) = (libc::WSTOPSIG(status), Stop::default());
        if signal == libc::SIGTRAP {
            ptrace(libc::PTRACE_SETOPTIONS as _, thread, 0, options as usize);
        } else if signal == libc::SIGTRAP | 0x80
            && ptrace(
                GET_SYSCALL_INFO,
                thread,
                size_of::<Stop>(),
                &raw mut stop as usize,
            )
        {
            let mut steps = steps.lock().expect("no panic");
            if stop.op != ENTRY {
                if let Some(index) = under_way.remove(&thread).filter(|_| stop.number >= 0) {
                    steps[index].ended = Some(steps.len());
                }
            } else if let Some(step) = describe(thread, &stop) {
                under_way.insert(thread, steps.len());
                steps.push(step);
                killed = kill(&steps) && kill_process(pid, Signal::KILL).is_ok();
            }
        }
        // The bridge is sent no signal that it needs, so none is passed on.
        if !killed {
            ptrace(libc::PTRACE_SYSCALL as _, thread, 0, 0);
        }
    }
}

fn describe(thread: i32, stop: &Stop) -> Option<Step> {
    let [a, b, c, d, ..] = stop.arguments;
    let bytes = |address, most: u64| {
        let mut bytes = vec![0; most.min(1024) as usize];
        let count = File::open(format!("/proc/{thread}/mem"))
            .ok()?
            .read_at(&mut bytes, address)
            .ok()?;
        bytes.truncate(count);
        Some(bytes)
    };
    let text = |address, most| Some(String::from_utf8_lossy(&bytes(address, most)?).into_owned());
    let name = |address| Some(text(address, u64::MAX)?.split('\0').next()?.to_owned());
    let word = |address| Some(u64::from_ne_bytes(bytes(address, 8)?.try_into().ok()?));
    let open = |fd| {
        Some(
            fs::read_link(format!("/proc/{thread}/fd/{fd}"))
                .ok()?
                .to_string_lossy()
                .into_owned(),
        )
    };
    let (kind, path, detail) = match stop.number {
        libc::SYS_openat if c as i32 & libc::O_CREAT != 0 => ("create", name(b)?, None),
        libc::SYS_write | libc::SYS_sendto => ("write", open(a)?, text(b, c)),
        libc::SYS_writev => ("write", open(a)?, text(word(b)?, word(b + 8)?)),
        libc::SYS_recvfrom => ("receive", open(a)?, None),
        libc::SYS_fsync | libc::SYS_fdatasync => ("sync", open(a)?, None),
        libc::SYS_renameat | libc::SYS_renameat2 => ("rename", name(b)?, name(d)),
        libc::SYS_unlinkat => ("remove", name(b)?, None),
        libc::SYS_mkdirat => ("mkdir", name(b)?, None),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => ("rename", name(a)?, name(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => ("remove", name(a)?, None),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir => ("mkdir", name(a)?, None),
        _ => return None,
    };
    let is_socket = path.starts_with("socket:");
    let kind = if is_socket && kind == "write" {
        "send"
    } else {
        kind
    };
    let is_file = path.starts_with('/') && path != "/dev/null";
    (is_socket || is_file).then(|| Step {
        kind,
        path,
        detail: detail.unwrap_or_default(),
        ended: None,
    })
}

fn ptrace(request: u32, thread: i32, address: usize, data: usize) -> bool {
    // SAFETY: the one request that writes to our memory is given the size of its buffer.
    unsafe { libc::ptrace(request as _, thread, address, data) >= 0 }
}
