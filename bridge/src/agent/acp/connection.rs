//! JSON-RPC with the agent's process, one message a line.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::v1::{Error, RequestId};
use futures_util::{FutureExt, StreamExt};
use gateway_bridge_core::wire::json;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};
use tokio_util::task::AbortOnDropHandle;

use crate::os::child::Child;
use crate::os::threads::Shared;
use crate::workspace::stderr::Stderr;

/// Room for the longest answer with its escapes, or a tool's picture.
const LONGEST_LINE: usize = 24 << 20;
/// Only an agent that asks without reading the answers fills this. Further answers are dropped.
const MOST_UNSENT: usize = 256;
/// Once the process has exited, another that it left behind may hold its pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
/// An agent saves its session and exits when its input ends.
const TO_EXIT: Duration = Duration::from_millis(500);

/// Dropping it kills the process and all that it started, except what has been released.
pub struct Connection {
    pub child: Child,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    unsent: mpsc::Sender<String>,
    writer: AbortOnDropHandle<()>,
    stderr: Arc<Shared<VecDeque<u8>>>,
    stderr_reader: AbortOnDropHandle<()>,
    last_id: i64,
    exit: Option<(ExitStatus, Instant)>,
}

/// Each holds its JSON unparsed, since much of it is never needed.
#[doc(hidden)]
pub enum Message {
    Reply(RequestId, Result<Box<RawValue>, Error>),
    Request(RequestId, String, Box<RawValue>),
    Notification(String, Box<RawValue>),
}

/// Why no more messages will come.
pub enum Loss {
    Gone,
    LineTooLong,
}

impl Connection {
    /// All three of the child's streams must be pipes.
    pub fn new(mut child: Child) -> Self {
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(errors)) = pipes else {
            unreachable!("all were asked for");
        };
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LONGEST_LINE);
        let (unsent, to_send) = mpsc::channel(MOST_UNSENT);
        let stderr = Arc::<Shared<_>>::default();
        Self {
            child,
            lines: FramedRead::new(stdout, codec),
            unsent,
            writer: AbortOnDropHandle::new(tokio::spawn(write(stdin, to_send))),
            stderr_reader: AbortOnDropHandle::new(tokio::spawn(keep_end(errors, stderr.clone()))),
            stderr,
            last_id: 0,
            exit: None,
        }
    }

    pub fn request(&mut self, method: &str, parameters: impl Serialize) -> RequestId {
        self.last_id += 1;
        let id = RequestId::Number(self.last_id);
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": parameters}));
        id
    }

    pub fn notify(&self, method: &str, parameters: impl Serialize) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": parameters}));
    }

    pub fn reply(&self, id: RequestId, result: impl Serialize) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    pub fn refuse(&self, id: RequestId, error: Error) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "error": error}));
    }

    fn send(&self, message: serde_json::Value) {
        let _ = self.unsent.try_send(format!("{message}\n"));
    }

    /// Skips each line that is no message. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Message, Loss> {
        loop {
            // Lines that are already read cost nothing, so a flood would never let the rest of the bridge run.
            tokio::task::consume_budget().await;
            let line = match self.exit {
                Some((_, at)) if at.elapsed() > LAST_OUTPUT => None,
                Some((_, at)) => timeout_at(at + LAST_OUTPUT, self.lines.next())
                    .await
                    .ok()
                    .flatten(),
                None => tokio::select! {
                    biased;
                    line = self.lines.next() => line,
                    status = self.child.wait() => {
                        self.exit = Some((status.map_err(|_| Loss::Gone)?, Instant::now()));
                        continue;
                    }
                },
            };
            match line {
                Some(Ok(line)) => match parse(&String::from_utf8_lossy(&line)) {
                    Some(message) => return Ok(message),
                    None => continue,
                },
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    return Err(Loss::LineTooLong);
                }
                _ => return Err(Loss::Gone),
            }
        }
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.wait().now_or_never().is_none()
    }

    /// Gives the end of its standard error since the last call.
    pub fn take_stderr(&self) -> String {
        let bytes = Vec::from(std::mem::take(&mut *self.stderr.lock()));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// After [`Loss::Gone`]: what the process did, such as "exited (exit status: 3)".
    pub async fn how_it_went(&mut self) -> String {
        let status = timeout(LAST_OUTPUT, self.child.wait()).await;
        if !self.stderr_reader.is_finished() {
            let _ = timeout(LAST_OUTPUT, &mut self.stderr_reader).await;
        }
        match status {
            Ok(Ok(status)) => format!("exited ({status})"),
            _ => "closed its output".to_owned(),
        }
    }

    /// Ends the process and all that it started, except what has been released.
    pub async fn end(&mut self) {
        self.child.end().await;
    }

    /// Lets the process exit by itself. What it has detached stays.
    pub async fn close(mut self) {
        self.writer.abort();
        let _ = timeout(TO_EXIT, self.child.wait()).await;
        self.child.close().await;
    }
}

/// `None` if the line is no message.
pub fn parse(line: &str) -> Option<Message> {
    #[derive(Deserialize)]
    struct Envelope {
        id: Option<RequestId>,
        method: Option<String>,
        params: Option<Box<RawValue>>,
        result: Option<Box<RawValue>>,
        error: Option<Box<RawValue>>,
    }
    let line = line.trim_start_matches('\u{feff}');
    let message: Envelope = serde_json::from_str(line).ok()?;
    let parameters = message.params.unwrap_or_default();
    Some(match (message.id, message.method, message.error) {
        (Some(id), Some(method), _) => Message::Request(id, method, parameters),
        (None, Some(method), _) => Message::Notification(method, parameters),
        (Some(id), None, None) => Message::Reply(id, Ok(message.result.unwrap_or_default())),
        (Some(id), None, Some(error)) => {
            let error = read(&error).unwrap_or_else(Error::internal_error);
            Message::Reply(id, Err(error))
        }
        (None, None, _) => return None,
    })
}

/// Parses a part of a message, unless its values would take many times the memory of its text.
pub fn read<T: serde::de::DeserializeOwned>(part: &RawValue) -> Option<T> {
    // JavaScript cuts a text in the middle of an emoji, and sends half of it.
    json::parse(&json::repair_surrogates(part.get()))
}

/// Apart from the reading, since an agent may not read while it waits to write.
async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all(line.as_bytes()).await.is_ok()
    {}
}

async fn keep_end(mut stderr: ChildStderr, end: Arc<Shared<VecDeque<u8>>>) {
    let mut block = vec![0; Stderr::LIMIT as usize];
    while let Ok(count @ 1..) = stderr.read(&mut block).await {
        let mut end = end.lock();
        end.extend(&block[..count]);
        let excess = end.len().saturating_sub(block.len());
        end.drain(..excess);
    }
}
