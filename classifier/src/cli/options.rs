//! Flags that several commands share.

use std::time::{SystemTime, UNIX_EPOCH};

#[derive(clap::Args)]
pub struct Clock {
    /// Judge ages at this Unix time instead of the clock's
    #[arg(long, value_name = "SECONDS", value_parser = unix_time)]
    now: Option<f64>,
}

impl Clock {
    pub fn now(&self) -> f64 {
        self.now.unwrap_or_else(|| SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64())
    }
}

fn unix_time(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|time: &f64| time.is_finite()).ok_or("expected a number of seconds")
}
