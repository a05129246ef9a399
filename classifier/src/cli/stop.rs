//! SIGTERM and SIGINT, as a flag and as a sleep that they cut short.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

pub struct Stop {
    pub flag: Arc<AtomicBool>,
    wake: UnixStream,
}

impl Stop {
    pub fn on_signals() -> io::Result<Self> {
        let (flag, (wake, waker)) = (Arc::default(), UnixStream::pair()?);
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, Arc::clone(&flag))?;
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(Self { flag, wake })
    }

    pub fn is_requested(&self) -> bool {
        self.flag.load(Ordering::SeqCst)
    }

    pub fn sleep(&self, duration: Duration) -> io::Result<()> {
        let started = Instant::now();
        loop {
            let left = duration.saturating_sub(started.elapsed());
            if left.is_zero() || self.is_requested() {
                return Ok(());
            }
            self.wake.set_read_timeout(Some(left))?;
            // However the read ends, the clock and the flag decide.
            let _ = (&self.wake).read(&mut [0]);
        }
    }
}
