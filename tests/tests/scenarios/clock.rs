//! A wall clock that follows tokio's paused one, and stands still while a request is on the wire.

use std::sync::{Arc, Mutex, Weak, mpsc};

use remote_gateway_bridge::clock::Clock;
use tokio::time::Instant;

pub const EPOCH: f64 = 1_800_000_000.0;

/// tokio does not advance a paused clock while a blocking task runs. This one runs until its sender is dropped.
type Hold = Mutex<Option<mpsc::Sender<()>>>;

pub struct PausedClock {
    origin: Instant,
    slept: Mutex<f64>,
    requests: Mutex<Vec<(&'static str, f64, Weak<Hold>)>>,
}

impl PausedClock {
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            slept: Mutex::default(),
            requests: Mutex::default(),
        }
    }

    pub fn origin(&self) -> Instant {
        self.origin
    }

    /// Moves the wall clock alone, as a laptop's sleep does.
    pub fn sleep_machine(&self, seconds: f64) {
        *self.slept.lock().unwrap() += seconds;
    }

    /// Lets time pass although the latest request to `route` is still out.
    pub fn let_hang(&self, route: &str) {
        let requests = self.requests.lock().unwrap();
        if let Some(hold) = requests
            .iter()
            .rfind(|(name, ..)| *name == route)
            .and_then(|(.., hold)| hold.upgrade())
        {
            hold.lock().unwrap().take();
        }
    }

    /// How many requests to `route` have ended.
    #[cfg(target_os = "linux")]
    pub fn ended(&self, route: &str) -> usize {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .filter(|(name, _, hold)| *name == route && hold.strong_count() == 0)
            .count()
    }

    /// When requests to `route` went out, in seconds from the start.
    pub fn times(&self, route: &str) -> Vec<f64> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|(name, ..)| *name == route)
            .map(|(_, at, _)| *at)
            .collect()
    }
}

impl Clock for PausedClock {
    fn unix_now(&self) -> f64 {
        EPOCH + self.origin.elapsed().as_secs_f64() + *self.slept.lock().unwrap()
    }

    fn hold(&self, route: &'static str) -> Option<Box<dyn Send + Sync>> {
        let (sender, released) = mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv());
        let hold = Arc::new(Mutex::new(Some(sender)));
        self.requests
            .lock()
            .unwrap()
            .push((route, self.unix_now() - EPOCH, Arc::downgrade(&hold)));
        Some(Box::new(hold))
    }
}

/// The whole seconds between each time and the next.
pub fn gaps(times: &[f64]) -> Vec<u64> {
    times
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).round() as u64)
        .collect()
}
