//! Kills what a child started if the bridge dies first.
//!
//! The sentry is a shell that waits on a pipe from the bridge, which closes however the bridge dies. The shell then runs
//! this program again to find the child's descendants. A shell starts faster and holds less memory than a second bridge.

use std::env;
use std::io::{self, PipeWriter, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::OnceLock;

use rustix::process::Pid;
use tokio::process::Child;

use super::family::{Family, Mark};
use super::session::command;

/// After an upgrade, a sentry gives this argument to the new release.
const KILL_FAMILY: &str = "--kill-family-of";
/// The program's path is in a variable, because supervisors look for its name among command lines. If the program is
/// gone, the shell still kills the child's process group.
const SCRIPT: &str = r#"read -r child; while read -r line; do spared=$line; done; "$BRIDGE" "$1" "$2" $child $spared || kill -s KILL -- "-$child""#;

/// It is unset where the library runs inside another program, which would not know [`KILL_FAMILY`].
static THIS_PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Call it first in `main`. True if a sentry started this process, whose work is then done.
pub fn serve_sentry() -> bool {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != KILL_FAMILY) {
        // Once an upgrade has replaced the file, Linux no longer gives its path.
        let _ = env::current_exe().map(|path| THIS_PROGRAM.set(path));
        return false;
    }
    let mut number = || arguments.next()?.to_str()?.parse::<u64>().ok();
    let Some(mark) = number() else { return false };
    let child = number().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let released = Vec::from_iter(std::iter::from_fn(|| number()?.try_into().ok()));
    Family::new(Mark(mark), child, &released).kill();
    true
}

/// Dropping it ends the sentry, and leaves the child alone.
pub struct Sentry {
    /// It is first, so that the shell is killed before its input ends.
    _shell: Child,
    pipe: PipeWriter,
}

impl Sentry {
    /// Start it before the child, so that the child never runs without one.
    pub fn start(mark: Mark) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        let shell = command("/bin/sh")
            .args(["-c", SCRIPT, "sentry", KILL_FAMILY, &mark.0.to_string()])
            .env_clear()
            .envs(THIS_PROGRAM.get().map(|path| ("BRIDGE", path)))
            .current_dir("/")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self {
            _shell: shell,
            pipe,
        })
    }

    /// It replaces any earlier list.
    pub fn spare(&mut self, released: &[i32]) {
        let line: String = released.iter().map(|id| format!("{id} ")).collect();
        let _ = self.pipe.write_all((line + "\n").as_bytes());
    }

    pub fn watch(&mut self, child: Pid) {
        let _ = (self.pipe).write_all(format!("{}\n", child.as_raw_pid()).as_bytes());
    }
}
