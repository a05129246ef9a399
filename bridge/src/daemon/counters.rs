//! Counts for metrics, and the log's view of the core's news.

use std::sync::atomic::{AtomicU64, Ordering};

use gateway_bridge_core::log_events::{Level, LogEvent};

/// What has happened since the process started.
#[derive(Debug, Default)]
pub struct Counters {
    /// Polls that completed.
    pub polls_completed: Counter,
    /// Polls that failed or were rejected.
    pub polls_failed: Counter,
    /// Task files published.
    pub tasks_published: Counter,
    /// Tasks served again.
    pub tasks_repeated: Counter,
    /// Results that the gateway accepted.
    pub results_accepted: Counter,
    /// Results and messages moved to `undelivered/`.
    pub results_set_aside: Counter,
    /// Acks, results and messages that failed and were to be tried again.
    pub retries: Counter,
    /// Runs of the notify command that failed.
    pub notify_failures: Counter,
}

/// A count that only grows.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds one.
    pub fn bump(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    /// The count.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Counters {
    /// Logs and counts.
    pub(super) fn take_in(&self, news: &LogEvent) {
        match news {
            LogEvent::Published(_) => self.tasks_published.bump(),
            LogEvent::Repeated(_) => self.tasks_repeated.bump(),
            LogEvent::ResultAccepted(_) => self.results_accepted.bump(),
            LogEvent::SettingAside => self.results_set_aside.bump(),
            LogEvent::Retrying => self.retries.bump(),
            LogEvent::NotifyFailed(..) => self.notify_failures.bump(),
            _ => {}
        }
        match news.level() {
            Level::Error => tracing::error!("{news}"),
            Level::Warn => tracing::warn!("{news}"),
            Level::Info => tracing::info!("{news}"),
            Level::Debug => tracing::debug!("{news}"),
        }
    }
}
