//! The wait of a seat that cannot start. Its supervisor starts it again whatever its exit code, and would spin.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::time::Duration;

const PAUSE: Duration = Duration::from_secs(60);

/// Has a byte to read once the process is told to stop.
pub struct Pause(UnixStream);

impl Pause {
    /// Call it before the start is tried, so that no signal is missed in between.
    pub fn prepare() -> io::Result<Self> {
        let (stopped, stop) = UnixStream::pair()?;
        stopped.set_read_timeout(Some(PAUSE))?;
        for signal in [libc::SIGTERM, libc::SIGINT] {
            signal_hook::low_level::pipe::register(signal, stop.try_clone()?)?;
        }
        Ok(Self(stopped))
    }

    pub fn wait(mut self) {
        tracing::info!("this is a seat, so it exits in {} s", PAUSE.as_secs());
        let _ = self.0.read_exact(&mut [0]);
    }
}
