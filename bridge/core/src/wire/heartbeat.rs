//! What the heartbeat says. The health row and both files come from other programs, so none is taken on trust.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};

/// The most bytes that the health command may print.
pub const ROW_LIMIT: usize = 4096;

/// The capability for voice asks. The gateway wants it on each poll, heartbeat and result.
pub const VOICE: &str = "voice-outcome-v1";
/// What the bridge can do. Each is a promise to the gateway, so none is listed that the bridge does not keep.
const CAPABILITIES: &[&str] = &[
    "task-ack",
    "heartbeat",
    "result-skip-markers",
    "core-status",
    "team-collaborator",
    VOICE,
];
/// Listed only beside a row.
const WORKER_HEALTH: &str = "worker_health.v1";
const LONGEST_STATUS: usize = 500;
const LONGEST_REASON: usize = 40;
/// The host checks every 30 minutes. One that has stopped checking has no opinion.
const REPORT_STANDS_S: f64 = 35.0 * 60.0;
/// sutando's core beats every 30 s, and its own readers give it up at the third missed beat.
const BEAT_STANDS_S: f64 = 90.0;
/// A beat may be written just after its reader took the time. One that is further ahead proves nothing.
const BEAT_AHEAD_S: f64 = 5.0;
/// How long sutando believes a core's status while no beat vouches for it.
const STATUS_STANDS_S: f64 = 60.0 * 60.0;

/// How the agent is, in a form that the gateway takes. It refuses a whole heartbeat for any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HealthRow {
    alive: Option<bool>,
    motion: Motion,
    condition: Condition,
    reason: Option<String>,
    since: Option<Number>,
    /// sutando's own reading of its core. A task in flight does not show that such a core is at work.
    #[serde(skip)]
    is_hosts: bool,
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
            is_hosts: row["role"] == "core",
        }))
    }

    /// The row to send. Where the command cannot tell whether the agent is at work, the bridge can.
    pub(crate) fn with_motion(&self, is_busy: impl FnOnce() -> bool) -> Self {
        let motion = match self.motion {
            Motion::Unknown if self.is_hosts => Motion::Unknown,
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

/// When each file that tells of sutando's core last changed, in Unix seconds. `None` if there is no such file.
#[derive(Clone, Copy, Debug, Default)]
pub struct CoreSigns {
    /// `core-status.json`, which a core leaves as it was when it stops or dies.
    pub status: Option<f64>,
    /// `cores/<host>.alive`, which a clean stop removes.
    pub beat: Option<f64>,
    /// `cores/<host>.stopped`.
    pub stop: Option<f64>,
}

/// A status and its step.
type StatusAndStep = (Option<String>, Option<String>);

fn presence(status: &str, step: Option<&str>) -> StatusAndStep {
    (Some(status.to_owned()), step.map(str::to_owned))
}

impl CoreSigns {
    /// What to say in place of the core's own status, if that is not to be believed. Saying nothing would leave the
    /// gateway with the last one.
    fn overrule(self, has_status: bool, now: f64) -> Option<StatusAndStep> {
        let written = self.status.filter(|_| has_status);
        let is_fresh = |beat: f64| (-BEAT_AHEAD_S..=BEAT_STANDS_S).contains(&(now - beat));
        if self.beat.is_some_and(is_fresh) {
            return written.is_none().then(|| presence("idle", None));
        }
        // A status from after the end is a new core's, whose beat starts up to two minutes later.
        let ends = [self.stop, self.beat.map(|beat| beat + BEAT_STANDS_S)];
        let has_ended = (ends.iter().flatten()).any(|end| written.is_none_or(|at| at < *end));
        let is_recent = written.is_some_and(|at| now - at <= STATUS_STANDS_S);
        match (has_ended, is_recent, self.beat) {
            (false, true, _) => None,
            (false, false, None) => Some(presence("unknown", Some("The core shows no heartbeat"))),
            _ => Some(presence("offline", None)),
        }
    }
}

/// What the built-in worker's agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Nothing.
    Idle,
    /// The agent has a turn. A long turn has a fixed phrase for its step.
    Working(Option<&'static str>),
    /// The agent cannot work.
    Unable,
}

/// All that one heartbeat is made from.
#[derive(Debug)]
pub struct Heartbeat<'a> {
    /// The bridge's version.
    pub version: &'a str,
    /// Its `provider` setting.
    pub provider: &'a str,
    /// The local cap on trust.
    pub tier: &'a str,
    /// How many tasks wait for an answer.
    pub in_flight: usize,
    /// What the health command last said.
    pub health: Option<HealthRow>,
    /// Given if the bridge runs the agent itself, and so knows better than any file.
    pub presence: Option<Presence>,
    /// `core-status.json`, or null.
    pub core: Value,
    /// Given only inside sutando, since no other host's core keeps a beat.
    pub signs: Option<CoreSigns>,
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
            "tier": self.tier,
            "inflight": self.in_flight,
            "package_version": self.version,
            "capabilities": CAPABILITIES.iter().chain(health).collect::<Vec<_>>(),
        });
        if let Some(row) = &self.health {
            body["health"] = json!(row);
        }
        let (status, step) = match self.presence {
            None => self.status_and_step(now),
            Some(Presence::Idle) => presence("idle", None),
            Some(Presence::Working(step)) => presence("running", step),
            Some(Presence::Unable) => presence("error", Some("The agent cannot work just now")),
        };
        for (key, text) in [("status", status), ("step", step)] {
            if let Some(text) = text {
                body[key] = text.into();
            }
        }
        body
    }

    fn status_and_step(&self, now: f64) -> StatusAndStep {
        let text = |key: &str| {
            let text = self.core[key].as_str()?.trim();
            (!text.is_empty()).then(|| text.chars().take(LONGEST_STATUS).collect::<String>())
        };
        let status = text("status");
        let step = text("step").filter(|_| status.as_deref() != Some("idle"));
        let (status, step) = (self.signs)
            .and_then(|signs| signs.overrule(status.is_some(), now))
            .unwrap_or((status, step));
        let report = (self.report.as_ref())
            .filter(|_| !matches!(status.as_deref(), Some("offline" | "error")));
        let instead = |status: &str, step: &str| presence(status, Some(step));
        match report.map(|report| failures_in(report, now)) {
            Some(None) => instead("unknown", "The health check is unavailable"),
            // Which checks fail is the host's own business.
            Some(Some(count @ 1..)) => instead("error", &format!("Health checks failing: {count}")),
            None | Some(Some(0)) => (status, step),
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
    fn a_task_in_flight_gives_no_motion_to_the_hosts_own_row() {
        for (role, motion) in [("core", "unknown"), ("other", "moving")] {
            let row = json!({"role": role, "motion": "unknown", "condition": "abnormal"});
            let row = HealthRow::parse(&row.to_string()).unwrap().unwrap();
            assert_eq!(json!(row.with_motion(|| true))["motion"], motion);
        }
    }

    #[test]
    fn a_core_that_has_stopped_or_died_is_not_called_running() {
        const NOW: f64 = 100_000.0;
        // The ages of the status, the beat and the stop.
        for (ages, expected) in [
            ([Some(9000), Some(90), Some(5)], "running"),
            ([None, Some(0), None], "idle"),
            ([Some(20), None, Some(10)], "offline"),
            ([None, None, Some(10)], "offline"),
            ([Some(10), None, Some(20)], "running"),
            ([Some(80), Some(91), None], "offline"),
            ([Some(80), Some(-6), None], "offline"),
            ([Some(10), Some(500), None], "running"),
            ([Some(3601), Some(9000), None], "offline"),
            ([Some(3600), None, None], "running"),
            ([Some(3601), None, None], "unknown"),
            ([None, None, None], "unknown"),
        ] {
            let [status, beat, stop] = ages.map(|age| age.map(|age| NOW - f64::from(age)));
            let heartbeat = Heartbeat {
                version: "1",
                provider: "remote",
                tier: "owner",
                in_flight: 0,
                health: None,
                core: json!(status.map(|_| json!({"status": "running", "step": "a build"}))),
                signs: Some(CoreSigns { status, beat, stop }),
                presence: None,
                report: None,
            };
            let body = heartbeat.body(NOW);
            assert_eq!(body["status"], expected, "{ages:?}");
            assert_eq!(body["step"] == "a build", expected == "running", "{ages:?}");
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
