//! The health command, and what the gateway is told of it.

use std::time::Duration;

use fastrand::Rng;
use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::wire::request::Request;
use serde_json::{Value, json};

use crate::world::World;

pub struct Health {
    pub has_command: bool,
    /// The life of the process that last ran it, and when.
    started: Option<(u32, Duration)>,
    /// The life of the process that last heard from it, and the `since` of the row, which is new in each.
    last_row: Option<(u32, u64)>,
    /// The row that the gateway last got.
    heard: Value,
    rows: u64,
}

impl Health {
    pub fn new(random: &mut Rng) -> Self {
        Self {
            has_command: random.bool(),
            started: None,
            last_row: None,
            heard: Value::Null,
            rows: 0,
        }
    }
}

impl World {
    pub fn run_health_command(&mut self, patience: Duration) {
        let life = self.process.life;
        let last = self.health.started.replace((life, self.awake));
        assert!(
            last.is_none_or(|(by, at)| by != life || self.awake - at >= Duration::from_secs(60)),
            "the health command ran twice in a minute"
        );
        let delay = self.between(0, 3000);
        let (delay, outcome) = match self.random.u8(..6) {
            0 if self.faults.are_on => (patience, Err("was ended".to_owned())),
            1 if self.faults.are_on => (delay, Ok(r#"{"motion": "lost"}"#.to_owned())),
            2 => (delay, Ok(String::new())),
            _ => {
                self.health.rows += 1;
                let row =
                    json!({"motion": "unknown", "condition": "healthy", "since": self.health.rows});
                (delay, Ok(row.to_string()))
            }
        };
        self.while_alive(delay, move |world| {
            let is_row = outcome.as_ref().is_ok_and(|text| text.contains("since"));
            world.count(if is_row { "rows" } else { "missing rows" });
            world.health.last_row = is_row.then_some((life, world.health.rows));
            world.tell(Event::HealthChecked(outcome));
        });
    }

    pub fn check_heartbeat(&self, request: &Request) {
        if let Request::Heartbeat {
            in_flight, health, ..
        } = request
        {
            assert_eq!(
                json!(health),
                self.true_row(*in_flight),
                "a heartbeat's row is not what the command last said"
            );
        }
    }

    pub fn hear_heartbeat(&mut self, row: Value) {
        self.health.heard = row;
    }

    /// What the gateway has yet to learn, if anything.
    pub fn unheard_health(&self) -> Option<String> {
        (self.health.heard != self.true_row(0))
            .then(|| format!("the gateway kept the row {}", self.health.heard))
    }

    fn true_row(&self, in_flight: usize) -> Value {
        let motion = if in_flight > 0 { "moving" } else { "idle" };
        match self.health.last_row {
            Some((life, since)) if life == self.process.life => {
                json!({"alive": null, "motion": motion, "condition": "healthy", "reason": null, "since": since})
            }
            _ => Value::Null,
        }
    }
}
