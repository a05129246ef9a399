//! This kernel's boot, and a clock that stops while the machine sleeps.

use gateway_status::Awake;

/// How long the machine has been awake. `None` where the system does not say.
pub fn awake() -> Option<Awake> {
    Some(Awake::new(system::boot_id()?, system::seconds()?))
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
#[expect(unsafe_code, reason = "the standard library hides this clock's value")]
fn read_clock(clock: libc::clockid_t) -> Option<f64> {
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes one `timespec`, and all zeros is one too.
    let (code, time) = unsafe {
        (
            libc::clock_gettime(clock, time.as_mut_ptr()),
            time.assume_init(),
        )
    };
    (code == 0).then_some(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs;

    pub fn boot_id() -> Option<String> {
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        Some(id.trim().to_owned())
    }

    /// A container may shift its clock, and its reader may be outside.
    pub fn seconds() -> Option<f64> {
        let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let shift = offsets.lines().find_map(|line| {
            let mut numbers = line.strip_prefix("monotonic")?.split_whitespace();
            numbers.next()?.parse::<f64>().ok()
        });
        Some(super::read_clock(libc::CLOCK_MONOTONIC)? - shift.unwrap_or(0.0))
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::ffi::CStr;

    #[expect(unsafe_code, reason = "only sysctl has the boot's id")]
    pub fn boot_id() -> Option<String> {
        let mut id = [0_u8; 64];
        let mut size = id.len();
        // SAFETY: the name ends in a zero, and the call writes at most `size` bytes.
        let code = unsafe {
            libc::sysctlbyname(
                c"kern.bootsessionuuid".as_ptr(),
                id.as_mut_ptr().cast(),
                &raw mut size,
                std::ptr::null_mut(),
                0,
            )
        };
        let id = CStr::from_bytes_until_nul(&id).ok()?.to_str().ok()?;
        (code == 0 && !id.is_empty()).then(|| id.to_owned())
    }

    /// Here `CLOCK_MONOTONIC` goes on during sleep.
    pub fn seconds() -> Option<f64> {
        super::read_clock(libc::CLOCK_UPTIME_RAW)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod system {
    pub fn boot_id() -> Option<String> {
        None
    }

    pub fn seconds() -> Option<f64> {
        None
    }
}
