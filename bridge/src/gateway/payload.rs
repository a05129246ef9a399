//! Sends a request's body no faster than the link carries it.
//!
//! The kernel takes megabytes at once. Left to it, a body would seem sent minutes before it had arrived, would go on
//! arriving after it was given up, and would fill the queue in which polls and acks must stand too.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame, SizeHint};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Failure;
use super::meter::{Extent, LAST_STRETCH, Meter};
use crate::os::sockets::Socket;
use crate::os::threads::blocking;

/// A body up to this size crosses even a slow link in a moment, so it goes in one piece.
const SMALL: u64 = 16 << 10;
/// What is on its way is kept to what has crossed in this long, which is then the most that it delays an ack.
const HORIZON: Duration = Duration::from_secs(1);
const LEAST_WINDOW: u64 = 8 << 10;
const LARGEST_PIECE: u64 = 64 << 10;
const PIECES_AHEAD: usize = 8;
/// The system announces no acknowledgement, so it is asked: often while the link keeps up, and seldom otherwise.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// A proxy on this side of the slow link hides this much of a body's progress, which is allowed for at this rate.
const PROXY_BUFFER: u64 = 4 << 20;
const SLOW_BYTES_A_SECOND: u64 = 32 << 10;

/// The blocks of a body, in order. Asking for one blocks.
pub type Blocks = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>;

/// A body that is still to be sent.
pub struct Payload {
    length: u64,
    block: Bytes,
    rest: Option<Blocks>,
}

/// The HTTP client's end of a [`Payload`].
pub struct Pieces {
    receiver: mpsc::Receiver<Bytes>,
    left: u64,
}

impl From<Vec<u8>> for Payload {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes.len() as u64, bytes, None)
    }
}

impl Payload {
    pub fn new(length: u64, start: Vec<u8>, rest: Option<Blocks>) -> Self {
        Self {
            length,
            block: start.into(),
            rest,
        }
    }

    /// All of it, if it is small and in memory.
    pub fn if_small(&self) -> Option<Bytes> {
        (self.length <= SMALL && self.rest.is_none()).then(|| self.block.clone())
    }

    pub fn channel(&self) -> (mpsc::Sender<Bytes>, Pieces) {
        let (sender, receiver) = mpsc::channel(PIECES_AHEAD);
        let left = self.length;
        (sender, Pieces { receiver, left })
    }

    /// Feeds a connection that has just been made, until its peer has everything or it is closed.
    pub async fn send(
        mut self,
        pieces: mpsc::Sender<Bytes>,
        socket: Option<Socket>,
        is_safe_to_repeat: bool,
        meter: &Meter,
    ) -> Result<(), Failure> {
        let set_extent = |extent| {
            if !is_safe_to_repeat {
                meter.set_extent(extent);
            }
        };
        if let Some(whole) = self.if_small() {
            if pieces.try_send(whole).is_ok() {
                set_extent(Extent::Whole);
            }
            return Ok(());
        }
        let (mut pace, mut pause) = (Pace::default(), SHORTEST_PAUSE);
        let (mut left, mut on_its_way) = (self.length, 0_u64);
        loop {
            let unacknowledged = socket.as_ref().and_then(Socket::unacknowledged);
            let before = std::mem::replace(&mut on_its_way, unacknowledged.unwrap_or(0));
            let crossed = before.saturating_sub(on_its_way);
            meter.count(crossed);
            if left == 0 && on_its_way == 0 {
                return Ok(());
            }
            let window = pace.add(crossed, Instant::now()).max(LEAST_WINDOW);
            if left > 0 {
                let is_near = left + on_its_way <= window * LAST_STRETCH.as_secs();
                set_extent(if is_near {
                    Extent::NearlyWhole
                } else {
                    Extent::Partial
                });
            }
            // Without its last byte no gateway acts on a body, so that waits until the rest has surely arrived.
            let kept_back = u64::from(!is_safe_to_repeat && (left > 1 || on_its_way > 0));
            pause = match on_its_way {
                0 if !pieces.is_closed() && pieces.capacity() > 0 => SHORTEST_PAUSE,
                _ => LONGEST_PAUSE.min(pause * 2),
            };
            while left > kept_back
                && on_its_way + LEAST_WINDOW / 2 <= window
                && let Ok(place) = pieces.try_reserve()
            {
                let most = LARGEST_PIECE.min(left - kept_back);
                let piece = self.next_piece(most.min(window - on_its_way)).await?;
                left -= piece.len() as u64;
                on_its_way += piece.len() as u64;
                if left == 0 {
                    set_extent(Extent::Whole);
                    let hidden_s = self.length.min(PROXY_BUFFER) / SLOW_BYTES_A_SECOND;
                    meter.add_patience(Duration::from_secs(hidden_s));
                }
                place.send(piece);
            }
            sleep(pause).await;
        }
    }

    async fn next_piece(&mut self, most: u64) -> Result<Bytes, Failure> {
        while self.block.is_empty() {
            let mut rest = self.rest.take();
            let block;
            (block, self.rest) = blocking(|| (rest.as_mut().and_then(Iterator::next), rest)).await;
            self.block = block
                .unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
                .map_err(|error| unreadable(&error))?
                .into();
        }
        Ok(self.block.split_to(self.block.len().min(most as usize)))
    }
}

/// How a request ends whose body cannot be had just now.
pub fn unreadable(error: &io::Error) -> Failure {
    Failure::Network(format!("cannot read the file: {error}"))
}

/// What has crossed the link lately.
#[derive(Default)]
struct Pace(VecDeque<(Instant, u64)>);

impl Pace {
    /// Gives the bytes within the [`HORIZON`], with these.
    fn add(&mut self, bytes: u64, now: Instant) -> u64 {
        self.0.retain(|(at, _)| now - *at < HORIZON);
        self.0.push_back((now, bytes));
        self.0.iter().map(|(_, bytes)| bytes).sum()
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        self.receiver.poll_recv(context).map(|piece| {
            self.left -= piece.as_ref().map_or(0, Bytes::len) as u64;
            // The error closes the connection.
            let withdrawn = || io::ErrorKind::ConnectionAborted.into();
            Some(piece.map(Frame::data).ok_or_else(withdrawn))
        })
    }

    fn is_end_stream(&self) -> bool {
        self.left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
