//! Readiness, a status line and the watchdog, for a unit of `Type=notify`.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use sd_notify::NotifyState;

use super::Health;
use crate::daemon::Observer;
use crate::os::threads::apart;

/// Recovery waits for a full disk. Staying unready for that long would only have systemd restart the bridge in a loop.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(10);
const RECOVERY_CHECK: Duration = Duration::from_millis(10);

/// Says "ready" once the workspace is recovered, connected or not. Then feeds the watchdog while the loop turns.
pub async fn notify(observer: Observer) {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return;
    }
    let recovered = async {
        while observer.in_flight().is_none() {
            tokio::time::sleep(RECOVERY_CHECK).await;
        }
    };
    let _ = tokio::time::timeout(RECOVERY_PATIENCE, recovered).await;
    if let Err(error) = apart(|| send(&[NotifyState::Ready])).await {
        return tracing::warn!("cannot notify systemd through NOTIFY_SOCKET: {error}");
    }

    let mut limit = 0;
    // A third, so that one feed may be missed, as it is when the machine wakes.
    let feed_every = if sd_notify::watchdog_enabled(false, &mut limit) {
        Duration::from_micros(limit / 3)
    } else {
        Duration::MAX
    };
    let mut status = observer.status();
    loop {
        if let Some(Health { assessment, .. }) = Health::of(&observer).filter(Health::is_turning) {
            let line = format!("{} ({})", assessment.verdict, assessment.reason);
            let _ = apart(move || send(&[NotifyState::Watchdog, NotifyState::Status(&line)])).await;
        }
        let _ = tokio::time::timeout(feed_every, status.changed()).await;
    }
}

/// `sd_notify::notify` takes every address for a path, but one that starts with `@` is abstract.
fn send(states: &[NotifyState]) -> io::Result<()> {
    let socket = std::env::var_os("NOTIFY_SOCKET").unwrap_or_default();
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(&socket)?,
    };
    let message: String = states.iter().map(|state| format!("{state}\n")).collect();
    UnixDatagram::unbound()?
        .send_to_addr(message.as_bytes(), &address)
        .map(drop)
}
