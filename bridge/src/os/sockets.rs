//! How much of what was written to a connection has not reached its other end.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

/// A second descriptor for a connection, which stays open until this is dropped too.
pub struct Socket(OwnedFd);

impl Socket {
    pub fn of(stream: &impl AsFd) -> io::Result<Self> {
        stream.as_fd().try_clone_to_owned().map(Self)
    }

    /// The bytes that the peer has not acknowledged. `None` if the system will not say.
    pub fn unacknowledged(&self) -> Option<u64> {
        send_queue(self.0.as_raw_fd())
    }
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
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn what_a_peer_has_not_taken_is_counted() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let socket = Socket::of(&stream).unwrap();
        assert_eq!(socket.unacknowledged(), Some(0));
        stream.set_nonblocking(true).unwrap();
        while stream.write(&[0; 1 << 16]).is_ok() {}
        assert!(socket.unacknowledged() > Some(0));
    }
}
