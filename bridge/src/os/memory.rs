//! The allocator's settings.

/// By default glibc gives each thread a heap, and keeps large blocks once it has freed one. After a burst, that is
/// megabytes which nothing uses. Call it before any thread starts.
#[allow(unsafe_code)]
pub(crate) fn keep_heap_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes no pointer, and ignores a value that it cannot use.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
