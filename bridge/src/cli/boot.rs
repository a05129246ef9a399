//! Faults that pass by themselves, as many do while a machine starts.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;

use crate::config::{ConfigError, Env};

/// A disk that is not mounted yet, or is full, failing or still read-only; a port that is yet to be let go; a shortage.
const PASSING_KINDS: [ErrorKind; 11] = [
    ErrorKind::NotFound,
    ErrorKind::StorageFull,
    ErrorKind::QuotaExceeded,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::StaleNetworkFileHandle,
    ErrorKind::NotConnected,
    ErrorKind::TimedOut,
    ErrorKind::AddrInUse,
    ErrorKind::OutOfMemory,
    ErrorKind::WouldBlock,
    ErrorKind::ResourceBusy,
];
const PASSING_CODES: [i32; 4] = [libc::EIO, libc::ENODEV, libc::EMFILE, libc::ENFILE];
const BIND_AGAIN: Duration = Duration::from_secs(1);

/// A refusal of the settings, in the form in which [`may_pass`] can judge it.
pub fn refusal(error: ConfigError, env: &Env) -> anyhow::Error {
    match env.lacks_token_file {
        true => io::Error::new(ErrorKind::NotFound, error).into(),
        false => error.into(),
    }
}

/// Whether a later start may succeed with nothing mended.
pub fn may_pass(refusal: &anyhow::Error) -> bool {
    let is_passing = |error: &io::Error| {
        PASSING_KINDS.contains(&error.kind())
            || error
                .raw_os_error()
                .is_some_and(|code| PASSING_CODES.contains(&code))
    };
    refusal
        .chain()
        .filter_map(|cause| cause.downcast_ref())
        .any(is_passing)
}

/// The listener, to be awaited. An address that is not up yet, such as a VPN's, must not keep tasks waiting.
pub async fn listen(address: SocketAddr) -> anyhow::Result<impl Future<Output = TcpListener>> {
    let bound = match TcpListener::bind(address).await {
        Err(error) if error.kind() == ErrorKind::AddrNotAvailable => {
            tracing::warn!(
                "this machine does not have the address {} (REMOTE_BRIDGE_LISTEN): listening starts once it does",
                address.ip()
            );
            None
        }
        outcome => Some(outcome.with_context(|| {
            format!("cannot listen on {address} (set REMOTE_BRIDGE_LISTEN to a free port here)")
        })?),
    };
    let announce = move |listener: &TcpListener| {
        let address = listener.local_addr().unwrap_or(address);
        tracing::info!("serving health and metrics at http://{address}");
    };
    let mut bound = bound.inspect(announce);
    Ok(async move {
        loop {
            if let Some(listener) = bound {
                return listener;
            }
            tokio::time::sleep(BIND_AGAIN).await;
            bound = TcpListener::bind(address).await.ok().inspect(announce);
        }
    })
}
