//! The poll. A large reply is handed on in parts, and read no faster than they are taken.

use std::time::Duration;

use gateway_bridge_core::wire::heartbeat::VOICE;
use gateway_bridge_core::wire::poll;
use tokio::sync::mpsc;

use super::client::{Incoming, Request};
use super::{Batch, Failure, Gateway};
use crate::os::threads::apart;

/// A reply up to this size, as nearly all are, is not worth a thread.
const READ_IN_PLACE: usize = 256 << 10;

impl Gateway {
    /// Leases tasks, and gives those that have not gone to `parts` by the reply's end.
    pub async fn poll(
        &self,
        wait: Duration,
        deadline: Duration,
        parts: &mpsc::Sender<Batch>,
    ) -> Result<Batch, Failure> {
        let mut url = self.base.route(&["v1", "tasks"]);
        url.set_query(Some(&format!(
            "wait={}&capabilities={VOICE}",
            wait.as_secs()
        )));
        let request = Request {
            limit: u64::MAX,
            ..Request::get("poll", url, deadline.as_secs())
        };
        let mut incoming = self.open(request).await?;
        if !incoming.is_success() {
            self.check(&incoming.into_reply().await?)?;
            return Err(Failure::BadReply);
        }
        let mut start = Vec::new();
        while start.len() <= READ_IN_PLACE {
            match incoming.next_chunk().await? {
                Some(chunk) => start.extend_from_slice(&chunk),
                None => return poll::read_whole(start),
            }
        }
        read_in_parts(start, &mut incoming, parts).await
    }
}

/// The parser waits for its input, so it gets a thread. That ends when this future is dropped, or its part is taken.
async fn read_in_parts(
    start: Vec<u8>,
    incoming: &mut Incoming<'_>,
    parts: &mpsc::Sender<Batch>,
) -> Result<Batch, Failure> {
    let ((blocks, mut to_read), taker) = (mpsc::channel(1), parts.clone());
    let read = apart(move || {
        let rest = std::iter::from_fn(|| to_read.blocking_recv());
        poll::read(&mut std::iter::once(start).chain(rest), &mut |part| {
            taker.blocking_send(part).is_ok()
        })
    });
    let receive = async move {
        while let Ok(place) = incoming.pause_for(blocks.reserve()).await {
            tokio::select! {
                chunk = incoming.next_chunk() => match chunk? {
                    Some(chunk) => place.send(chunk.into()),
                    None => break,
                },
                () = blocks.closed() => break,
            }
        }
        Ok(())
    };
    let ((rest, parsed), received) = tokio::join!(read, receive);
    let outcome = match received.and(parsed) {
        Ok(()) => Ok(rest),
        // A link that never carries the whole reply still gets further with each poll.
        Err(failure) => {
            let _ = parts.send(rest).await;
            Err(failure)
        }
    };
    // The end must not overtake a part.
    let _ = parts.reserve_many(parts.max_capacity()).await;
    outcome
}
