//! What a child process has cost so far.

use std::time::Duration;

/// Totals over all its threads, also those that have exited.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu: Duration,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    voluntary_switches: u64,
    threads: u64,
}

impl Usage {
    /// `None` where the system does not tell.
    #[cfg(not(target_os = "linux"))]
    pub fn of(_child: u32) -> anyhow::Result<Option<Self>> {
        Ok(None)
    }

    /// Stops the child for a moment. `/proc` forgets the switches of a thread that has exited, and gives CPU time in
    /// steps of 10 ms. The report to the parent of a stopped process does neither.
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "no safe wrapper has wait4")]
    pub fn of(child: u32) -> anyhow::Result<Option<Self>> {
        use anyhow::{Context, ensure};
        use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

        let pid = Pid::from_raw(child.try_into()?).context("no such process")?;
        kill_process(pid, Signal::STOP)?;
        // Only a look, so that a child that has exited is left for its owner to reap.
        let seen = waitid(
            WaitId::Pid(pid),
            WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        )?;
        ensure!(seen.is_some_and(|status| status.stopped()), "it has exited");
        // SAFETY: zeroes are a valid `rusage`, which outlives the call, and the status may be null.
        let (waited, totals) = unsafe {
            let mut totals: libc::rusage = std::mem::zeroed();
            (
                libc::wait4(
                    pid.as_raw_pid(),
                    std::ptr::null_mut(),
                    libc::WUNTRACED,
                    &raw mut totals,
                ),
                totals,
            )
        };
        ensure!(waited > 0, std::io::Error::last_os_error());
        let status = std::fs::read_to_string(format!("/proc/{child}/status"))?;
        kill_process(pid, Signal::CONT)?;

        let field = |name: &str| {
            let value = status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            value
                .and_then(|value| value.parse::<u64>().ok())
                .with_context(|| format!("/proc has no {name}"))
        };
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Ok(Some(Self {
            cpu: time(totals.ru_utime) + time(totals.ru_stime),
            resident_bytes: field("VmRSS:")? * 1024,
            // Not `ru_maxrss`, which starts from the parent's.
            peak_resident_bytes: field("VmHWM:")? * 1024,
            voluntary_switches: totals.ru_nvcsw as u64,
            threads: field("Threads:")?,
        }))
    }

    /// Voluntary context switches, less those of the two readings: each thread went back to sleep after the earlier
    /// one, and stopped for this one.
    pub fn wake_ups_since(&self, earlier: &Self) -> u64 {
        (self.voluntary_switches - earlier.voluntary_switches)
            .saturating_sub(earlier.threads + self.threads)
    }
}
