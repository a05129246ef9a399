//! What the heartbeat says. The health row and both files come from other programs, so none is taken on trust.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};

use crate::text::tier::Tier;

/// The most bytes that the health command may print.
pub const ROW_LIMIT: usize = 4096;

/// Each is a promise, so none is listed that the bridge does not keep.
const CAPABILITIES: &[&str] = &[
    "task-ack",
    "heartbeat",
    "result-skip-markers",
    "core-status",
    "team-collaborator",
    super::request::VOICE,
];
/// Listed only beside a row.
const WORKER_HEALTH: &str = "worker_health.v1";
const LONGEST_STATUS: usize = 500;
const LONGEST_REASON: usize = 40;
/// The host checks every 30 minutes. One that has stopped checking has no opinion.
const REPORT_STANDS_S: f64 = 35.0 * 60.0;

/// How the agent is, in a form that the gateway takes. It refuses a whole heartbeat for any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HealthRow {
    alive: Option<bool>,
    motion: Motion,
    condition: Condition,
    reason: Option<String>,
    since: Option<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Motion {
    Idle,
    Moving,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Condition {
    Healthy,
    Abnormal,
    Unknown,
}

impl HealthRow {
    /// `None` for a command that had nothing to say. The error quotes none of the output, which may hold a secret.
    pub(crate) fn parse(output: &str) -> Result<Option<Self>, &'static str> {
        if output.trim().is_empty() {
            return Ok(None);
        }
        let row = serde_json::from_str(output)
            .ok()
            .filter(Value::is_object)
            .ok_or("it is not one JSON object")?;
        let is_reason = |word: &String| {
            let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
            (1..=LONGEST_REASON).contains(&word.len()) && word.bytes().all(is_allowed)
        };
        Ok(Some(Self {
            alive: field(&row, "alive").ok_or("`alive` must be true, false or null")?,
            motion: field(&row, "motion").ok_or("`motion` must be idle, moving or unknown")?,
            condition: field(&row, "condition")
                .ok_or("`condition` must be healthy, abnormal or unknown")?,
            reason: field(&row, "reason")
                .filter(|reason: &Option<_>| reason.iter().all(is_reason))
                .ok_or("`reason` must be null, or 1 to 40 of a-z, 0-9 and -")?,
            since: field(&row, "since").ok_or("`since` must be a number or null")?,
        }))
    }

    /// The row to send. Where the command cannot tell whether the agent is at work, the bridge can.
    pub(crate) fn with_motion(&self, is_busy: impl FnOnce() -> bool) -> Self {
        let motion = match self.motion {
            Motion::Unknown if is_busy() => Motion::Moving,
            Motion::Unknown => Motion::Idle,
            known => known,
        };
        Self {
            motion,
            ..self.clone()
        }
    }
}

fn field<'a, T: Deserialize<'a>>(row: &'a Value, key: &str) -> Option<T> {
    T::deserialize(&row[key]).ok()
}

/// All that one heartbeat is made from.
#[derive(Debug)]
pub struct Heartbeat<'a> {
    /// The bridge's version.
    pub version: &'a str,
    /// Its `provider` setting.
    pub provider: &'a str,
    /// The local cap on trust.
    pub tier: Tier,
    /// How many tasks wait for an answer.
    pub in_flight: usize,
    /// What the health command last said.
    pub health: Option<HealthRow>,
    /// `core-status.json`, or null.
    pub core: Value,
    /// `agent-health.json` if there is one, and null if it cannot be read.
    pub report: Option<Value>,
}

impl Heartbeat<'_> {
    /// The request's body. `now` is in Unix seconds, and was read after the report was.
    pub fn body(&self, now: f64) -> Value {
        let health = self.health.as_ref().map(|_| &WORKER_HEALTH);
        let mut body = json!({
            "client": "sutando-gateway-client",
            "protocol_version": 1,
            "provider": self.provider,
            "tier": self.tier.as_str(),
            "inflight": self.in_flight,
            "package_version": self.version,
            "capabilities": CAPABILITIES.iter().chain(health).collect::<Vec<_>>(),
        });
        if let Some(row) = &self.health {
            body["health"] = json!(row);
        }
        let (status, step) = self.status_and_step(now);
        for (key, text) in [("status", status), ("step", step)] {
            if let Some(text) = text {
                body[key] = text.into();
            }
        }
        body
    }

    fn status_and_step(&self, now: f64) -> (Option<String>, Option<String>) {
        let text = |key: &str| {
            let text = self.core[key].as_str()?.trim();
            (!text.is_empty()).then(|| text.chars().take(LONGEST_STATUS).collect::<String>())
        };
        let status = text("status");
        let report = (self.report.as_ref())
            .filter(|_| !matches!(status.as_deref(), Some("offline" | "error")));
        let instead = |status: &str, step: &str| (Some(status.to_owned()), Some(step.to_owned()));
        match report.map(|report| failures_in(report, now)) {
            Some(None) => instead("unknown", "The health check is unavailable"),
            // Which checks fail is the host's own business.
            Some(Some(count @ 1..)) => instead("error", &format!("Health checks failing: {count}")),
            None | Some(Some(0)) => {
                let step = text("step").filter(|_| status.as_deref() != Some("idle"));
                (status, step)
            }
        }
    }
}

/// How many failures still count. `None` if the report is not valid.
fn failures_in(report: &Value, now: f64) -> Option<u64> {
    let age = now - report["checked_at"].as_f64()?;
    let (total, failures) = (report["total"].as_u64()?, report["failures"].as_u64()?);
    let is_valid = report["version"] == 1.0 && age >= 0.0 && total > 0 && failures <= total;
    is_valid.then_some(if age > REPORT_STANDS_S { 0 } else { failures })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_refused_for_any_one_bad_key() {
        let parse = |key: &str, value: &Value| {
            let mut row = json!({"motion": "idle", "condition": "healthy"});
            row[key] = value.clone();
            HealthRow::parse(&row.to_string())
        };
        for (key, good, bad) in [
            ("alive", json!([null, false]), json!([1, "true"])),
            ("motion", json!(["moving"]), json!([null, "Idle", 0])),
            ("condition", json!(["unknown"]), json!([null, "fine"])),
            ("since", json!([null, -1, 1.5]), json!([true, "1"])),
            (
                "reason",
                json!([null, "a-1", "a".repeat(40)]),
                json!(["", "A", "a b", "é", "a\n", "a".repeat(41), 1]),
            ),
        ] {
            for value in good.as_array().unwrap() {
                assert_eq!(json!(parse(key, value).unwrap())[key], *value);
            }
            for value in bad.as_array().unwrap() {
                assert!(parse(key, value).unwrap_err().contains(key), "{value}");
            }
        }
        for output in ["[]", "{}{}", "ok", r#"{"since": NaN}"#] {
            assert!(HealthRow::parse(output).is_err(), "{output}");
        }
    }

    #[test]
    fn a_report_is_valid_only_whole_and_counts_for_35_minutes() {
        for (key, value, failures) in [
            ("checked_at", json!(7900), Some(2)),
            ("checked_at", json!(7899.5), Some(0)),
            ("checked_at", json!(10_000.5), None),
            ("checked_at", json!("10000"), None),
            ("version", json!(2), None),
            ("total", json!(2), Some(2)),
            ("total", json!(1), None),
            ("total", json!(2.5), None),
            ("failures", json!(-1), None),
            ("failures", json!(true), None),
        ] {
            let mut report = json!({"version": 1, "checked_at": 10_000, "total": 3, "failures": 2});
            report[key] = value;
            assert_eq!(failures_in(&report, 10_000.0), failures, "{report}");
        }
    }
}
