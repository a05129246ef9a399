//! Turns a file into an upload's body, a block at a time, and lets no secret of the bridge through.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Secrets;
use super::payload::Payload;

const BLOCK: u64 = 192 << 10;
const END: &str = "\"}";

/// Whether a secret was found. The body then ends in an error, short of that secret.
#[derive(Clone, Default)]
pub struct Alarm(Arc<AtomicBool>);

impl Alarm {
    pub fn has_rung(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// The body for `size` bytes of `content`. It reads the first block, so it blocks.
pub fn payload(
    name: &str,
    content: impl Read + Send + 'static,
    size: u64,
    secrets: Secrets,
    alarm: Alarm,
) -> io::Result<Payload> {
    let mut start = format!(r#"{{"filename":{},"content_b64":""#, Value::from(name)).into_bytes();
    let length = (start.len() + END.len()) as u64 + size.div_ceil(3) * 4;
    let mut encoder = Encoder {
        content,
        unread: size,
        held: Vec::new(),
        sent: 0,
        secrets,
        alarm,
    };
    start.extend(encoder.next_block()?);
    if encoder.unread == 0 {
        return Ok(start.into());
    }
    let rest = std::iter::from_fn(move || (encoder.unread > 0).then(|| encoder.next_block()));
    Ok(Payload::new(length, start, Some(Box::new(rest))))
}

/// The bytes that it searches are the ones that it sends, whatever happens to the file meanwhile.
struct Encoder<R> {
    content: R,
    unread: u64,
    /// The end of what has been read, where a secret may start that the next block completes.
    held: Vec<u8>,
    /// How many of those have gone, and are kept to show whether a word starts after them.
    sent: usize,
    secrets: Secrets,
    alarm: Alarm,
}

impl<R: Read> Encoder<R> {
    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        let (old, wanted) = (self.held.len(), BLOCK.min(self.unread));
        self.held.resize(old + wanted as usize, 0);
        self.content.read_exact(&mut self.held[old..])?;
        self.unread -= wanted;
        let end = match self.unread {
            0 => self.held.len(),
            // Base64 takes three bytes at a time.
            _ => {
                let clear = (self.held.len() - self.sent).saturating_sub(self.secrets.reach());
                self.sent + clear / 3 * 3
            }
        };
        if self.secrets.start_in(&self.held, self.sent..end) {
            self.alarm.0.store(true, Ordering::Relaxed);
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut block = BASE64_STANDARD.encode(&self.held[self.sent..end]);
        block.extend((self.unread == 0).then_some(END));
        self.sent = end.min(1);
        self.held.drain(..end - self.sent);
        Ok(block.into_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is sent of a file that has `text` this far before the end of its first block.
    fn encoded(secret: &str, text: &[u8], before_edge: usize) -> Option<(Vec<u8>, Vec<u8>)> {
        let mut file = vec![b' '; BLOCK as usize + 100];
        file[BLOCK as usize - before_edge..][..text.len()].copy_from_slice(text);
        let mut encoder = Encoder {
            content: file.as_slice(),
            unread: file.len() as u64,
            held: Vec::new(),
            sent: 0,
            secrets: Secrets::default(),
            alarm: Alarm::default(),
        };
        encoder.secrets.add(&secret.into());
        let sent = [encoder.next_block().ok()?, encoder.next_block().ok()?].concat();
        Some((sent, file))
    }

    #[test]
    fn a_secret_is_found_wherever_a_block_ends_and_a_longer_word_is_none() {
        let wide: Vec<_> = "made-up-1".bytes().flat_map(|byte| [byte, 0]).collect();
        for before_edge in 0..26 {
            assert!(encoded("made-up-1", b"made-up-1", before_edge).is_none());
            assert!(encoded("made-up-1", &wide, before_edge).is_none());
            assert!(encoded("test", b"test", before_edge).is_none());
            let (sent, file) = encoded("test", b"tested attest", before_edge).unwrap();
            assert!(sent == (BASE64_STANDARD.encode(file) + END).into_bytes());
        }
    }
}
