//! The state that the routes and the controls share, with its clock and its one signal of change.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::deliveries::Deliveries;
use super::directory::write_private;
use super::leases::Leases;
use super::rooms::Rooms;
use super::{Options, TaskRecord, Traffic, random_hex};

pub struct Shared {
    pub url: String,
    pub token_file: PathBuf,
    pub started: Instant,
    pub batch_limit: usize,
    pub closed: CancellationToken,
    state: Mutex<State>,
    changed: Notify,
}

pub struct State {
    pub leases: Leases,
    pub access: Access,
    pub outage: Option<u16>,
    pub delay: Duration,
    pub result_limit: Option<usize>,
    pub deliveries: Deliveries,
    pub rooms: Rooms,
    /// Each file that is offered, with its media type.
    pub media: HashMap<String, (&'static str, Bytes)>,
    pub traffic: Traffic,
}

impl Shared {
    /// It has no credential until the first [`Self::rotate`].
    pub fn new(options: &Options, url: String, token_file: PathBuf) -> Self {
        Self {
            url,
            token_file,
            started: Instant::now(),
            batch_limit: options.batch_limit,
            closed: CancellationToken::new(),
            state: Mutex::new(State {
                leases: Leases::new(options.lease_window, options.attempt_limit),
                access: Access::default(),
                outage: None,
                delay: options.delay,
                result_limit: None,
                deliveries: Deliveries::default(),
                rooms: Rooms::default(),
                media: HashMap::new(),
                traffic: Traffic::default(),
            }),
            changed: Notify::new(),
        }
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Applies an event at the present time, and wakes all who wait.
    pub fn change<T>(&self, event: impl FnOnce(&mut State, Duration) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.started.elapsed();
        state.leases.handle_timeout(now);
        let output = event(&mut state, now);
        drop(state);
        self.changed.notify_waiters();
        output
    }

    /// Asks `look` now and after each change, until it finds something.
    pub async fn wait_for<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            // Made before looking, so that a change in between is not missed.
            let changed = self.changed.notified();
            if let Some(found) = look() {
                return found;
            }
            changed.await;
        }
    }

    /// Waits until a task has an outcome. `None` if it was never sent.
    pub async fn ended(&self, id: &str) -> Option<TaskRecord> {
        let look = |state: &State| match state.leases.record(id) {
            Some(TaskRecord { outcome: None, .. }) => None,
            ended => Some(ended.cloned()),
        };
        self.wait_for(|| self.read(look)).await
    }

    /// Offers a file for download, and gives its URL.
    pub fn add_media(&self, media_type: &'static str, content: Vec<u8>) -> String {
        let name = random_hex::<8>();
        let url = format!("{}/v1/media/{name}", self.url);
        self.change(|state, _| state.media.insert(name, (media_type, content.into())));
        url
    }

    pub fn rotate(&self) -> anyhow::Result<()> {
        let secret = format!("sandbox-{}", random_hex::<20>());
        // Under the lock, so that no request finds the file and the gateway in disagreement.
        self.change(|state, _| {
            write_private(
                &self.token_file,
                &format!("REMOTE_TASK_TOKEN={}|{secret}\n", self.url),
            )?;
            state.access = Access::new(secret);
            Ok(())
        })
    }

    /// Ends leases on time even when no request comes, until the sandbox closes.
    pub async fn expire_leases(self: Arc<Self>) {
        let next_timeout = || self.read(|state| state.leases.next_timeout());
        let timer = async {
            loop {
                let due = self.wait_for(next_timeout).await;
                let sooner = self.wait_for(|| next_timeout().filter(|next| *next < due));
                if tokio::time::timeout(due.saturating_sub(self.started.elapsed()), sooner)
                    .await
                    .is_err()
                {
                    self.change(|_, _| ());
                }
            }
        };
        self.closed.run_until_cancelled(timer).await;
    }
}
