//! What macOS's kernel tells of a process. Only [`sysctl`] needs a Mac, and elsewhere it tells nothing.

/// From `sys/sysctl.h`: `CTL_KERN`, then `KERN_BOOTTIME`, or `KERN_PROC` and `KERN_PROC_PID`.
const BOOT_TIME: [i32; 2] = [1, 21];
const PROCESS: [i32; 3] = [1, 14, 1];
/// Where `p_stat` is in a `kinfo_proc`, and its value `SZOMB`. From `sys/proc.h`.
const STATE_AT: usize = 36;
const ZOMBIE: u8 = 5;

pub fn start_mark(pid: u32) -> Option<String> {
    mark(&sysctl(&BOOT_TIME)?, &process(pid)?)
}

pub fn is_zombie(pid: u32) -> bool {
    process(pid).is_some_and(|found| found.get(STATE_AT) == Some(&ZOMBIE))
}

/// Its `kinfo_proc`, which is empty if there is no such process.
fn process(pid: u32) -> Option<Vec<u8>> {
    sysctl(&[&PROCESS[..], &[pid.try_into().ok()?]].concat())
}

/// Both records start with a `timeval`.
fn mark(boot: &[u8], process: &[u8]) -> Option<String> {
    let time = |record: &[u8]| {
        let (seconds, rest) = record.split_first_chunk()?;
        let micros = i32::from_ne_bytes(*rest.first_chunk()?);
        Some((i64::from_ne_bytes(*seconds), micros))
    };
    let ((boot_s, boot_us), (start_s, start_us)) = (time(boot)?, time(process)?);
    (start_s > 0).then(|| format!("darwin-{boot_s}.{boot_us:06}:{start_s}.{start_us:06}"))
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "no dependency wraps sysctl")]
fn sysctl(name: &[i32]) -> Option<Vec<u8>> {
    // A `kinfo_proc` has 648 bytes.
    let (mut name, mut value) = (name.to_vec(), vec![0_u8; 2048]);
    let mut size = value.len();
    // SAFETY: each pointer comes with the length of its buffer, and no new value is given.
    let outcome = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            name.len().try_into().ok()?,
            value.as_mut_ptr().cast(),
            &raw mut size,
            std::ptr::null_mut(),
            0,
        )
    };
    value.truncate(size);
    (outcome == 0).then_some(value)
}

#[cfg(not(target_os = "macos"))]
fn sysctl(_: &[i32]) -> Option<Vec<u8>> {
    None
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Has the Python bridge's lock module believe that it is on a Mac whose kernel gives these answers.
    const AS_ON_A_MAC: &str = "import json, pathlib, sys
from ag2_sparrow import workspace_lock as lock
answers = {tuple(name): bytes(value) for name, value in json.loads(sys.argv[1])}
sys.platform, lock._darwin_sysctl = 'darwin', lambda name: answers[tuple(name)] or None
print(json.dumps(lock.proc_start(7, pathlib.Path('/no/proc'))))";

    /// With the padding of a `timeval`, which need not be zero.
    fn record(seconds: i64, micros: i32) -> Vec<u8> {
        [&seconds.to_ne_bytes()[..], &micros.to_ne_bytes(), &[9; 4]].concat()
    }

    #[test]
    #[ignore = "needs .ci/peers"]
    fn the_mark_is_the_one_that_the_python_bridge_makes_on_a_mac() {
        let python = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../target/peers/0.6.1/bin/python"
        );
        let boot = record(1_800_000_000, 42);
        for (process, has_mark) in [
            (record(1_800_000_500, 999_999), true),
            (record(5_000_000_000, 0), true),
            (record(0, 0), false),
            (Vec::new(), false),
        ] {
            let name = [&PROCESS[..], &[7]].concat();
            let answers = serde_json::json!([[BOOT_TIME, boot], [name, process]]).to_string();
            let said = Command::new(python)
                .args(["-c", AS_ON_A_MAC, &answers])
                .output();
            let theirs: Option<String> = serde_json::from_slice(&said.unwrap().stdout).unwrap();
            assert_eq!(theirs.is_some(), has_mark);
            assert_eq!(mark(&boot, &process), theirs);
        }
    }
}
