//! A queue in front of a writer that may hang or fail.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

/// Room for a line about each task of a large batch, in 32 KiB.
const QUEUE: usize = 1024;

/// Writes lines on a thread of its own. When the queue is full a line is dropped, and a later one says so.
pub struct Sink {
    queue: SyncSender<String>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    unwritten: AtomicUsize,
    dropped: AtomicU64,
}

impl Sink {
    pub fn start(output: impl Write + Send + 'static, json: bool) -> Self {
        let (queue, lines) = mpsc::sync_channel(QUEUE);
        let sink = Self {
            queue,
            counts: Arc::default(),
        };
        let counts = sink.counts.clone();
        // With no thread to be had, every line is dropped and the bridge runs on.
        let _ = std::thread::Builder::new()
            .name("log".to_owned())
            .spawn(move || copy(lines, output, &counts, json));
        sink
    }

    pub fn push(&self, line: String) {
        self.counts.unwritten.fetch_add(1, Ordering::SeqCst);
        if self.queue.try_send(line).is_err() {
            self.counts.dropped.fetch_add(1, Ordering::SeqCst);
            self.counts.unwritten.fetch_sub(1, Ordering::SeqCst);
        }
    }

    pub fn drain(&self, deadline: Instant) {
        while self.counts.unwritten.load(Ordering::SeqCst) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn copy(lines: Receiver<String>, mut output: impl Write, counts: &Counts, json: bool) {
    for line in lines {
        // There is nowhere to report a failure to.
        let _ = output.write_all(line.as_bytes());
        let dropped = counts.dropped.swap(0, Ordering::SeqCst);
        if dropped > 0 {
            let _ = output.write_all(notice(dropped, json).as_bytes());
        }
        counts.unwritten.fetch_sub(1, Ordering::SeqCst);
    }
}

fn notice(dropped: u64, json: bool) -> String {
    let now = format!("{:.6}", jiff::Timestamp::now());
    let message = format!("{dropped} log lines were dropped, because the log was not being read");
    if json {
        format!(
            "{}\n",
            serde_json::json!({"timestamp": now, "level": "WARN", "message": message})
        )
    } else {
        format!("{now}  WARN {message}\n")
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_reader_that_falls_behind_is_told_how_many_lines_it_missed() {
        const LINES: usize = 3 * QUEUE;
        let (mut reader, writer) = std::io::pipe().unwrap();
        let sink = Sink::start(writer, false);
        (0..LINES).for_each(|_| sink.push(format!("{}\n", "x".repeat(1000))));
        drop(sink);

        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        let kept = text.lines().filter(|line| line.starts_with('x')).count();
        let told = text
            .lines()
            .filter_map(|line| line.split_whitespace().nth(2)?.parse::<usize>().ok())
            .sum::<usize>();
        assert!(told > 0);
        assert_eq!(kept + told, LINES);
    }
}
