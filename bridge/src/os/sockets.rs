//! How much of what was written to a connection has not reached its other end.

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{FromRawFd, RawFd};

/// A new descriptor takes the lowest free number, and the bridge holds a few hundred at most.
const HIGHEST_DESCRIPTOR: RawFd = 4096;

/// A connection of this process. The HTTP client owns it, and shows only its addresses.
pub struct Socket {
    descriptor: RawFd,
    ends: Ends,
}

/// A connection's local and remote addresses.
pub type Ends = (SocketAddr, SocketAddr);

impl Socket {
    pub fn find(ends: Ends) -> Option<Self> {
        let descriptor = (0..HIGHEST_DESCRIPTOR).find(|number| ends_of(*number) == Some(ends))?;
        Some(Self { descriptor, ends })
    }

    /// The bytes that the peer has not acknowledged. `None` once it is closed, or if the system will not say.
    pub fn unacknowledged(&self) -> Option<u64> {
        let count = send_queue(self.descriptor)?;
        (ends_of(self.descriptor) == Some(self.ends)).then_some(count)
    }
}

#[expect(unsafe_code, reason = "the descriptor is known only by its number")]
fn ends_of(descriptor: RawFd) -> Option<Ends> {
    // SAFETY: it is never closed, read or written here. Asking for the addresses of a number that is free, or no
    // socket's, only gives an error.
    let stream = std::mem::ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(descriptor) });
    Some((stream.local_addr().ok()?, stream.peer_addr().ok()?))
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe wrapper has this request")]
fn send_queue(descriptor: RawFd) -> Option<u64> {
    let mut count: libc::c_int = 0;
    // SAFETY: the request writes one integer, and changes nothing.
    let status = unsafe { libc::ioctl(descriptor, libc::TIOCOUTQ, &raw mut count) };
    count.try_into().ok().filter(|_| status == 0)
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "no safe wrapper has this option")]
fn send_queue(descriptor: RawFd) -> Option<u64> {
    let mut count: libc::c_int = 0;
    let mut size = size_of_val(&count) as libc::socklen_t;
    // SAFETY: the call writes at most `size` bytes, and changes nothing.
    let status = unsafe {
        libc::getsockopt(
            descriptor,
            libc::SOL_SOCKET,
            libc::SO_NWRITE,
            (&raw mut count).cast(),
            &raw mut size,
        )
    };
    count.try_into().ok().filter(|_| status == 0)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn send_queue(_: RawFd) -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn what_a_peer_has_not_taken_is_counted_until_the_connection_closes() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let ends = (stream.local_addr().unwrap(), stream.peer_addr().unwrap());
        let socket = Socket::find(ends).unwrap();
        assert_eq!(socket.unacknowledged(), Some(0));
        stream.set_nonblocking(true).unwrap();
        while stream.write(&[0; 1 << 16]).is_ok() {}
        assert!(socket.unacknowledged() > Some(0));
        drop(stream);
        assert_eq!(socket.unacknowledged(), None);
    }
}
