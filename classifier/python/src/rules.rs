//! The pure rules.

use std::ffi::OsString;

use gateway_classifier::agents::{self, Row};
use gateway_classifier::gateway::{self, Record};
use gateway_classifier::heartbeat;
use gateway_classifier::tmux::{Presence, Probe};
use gateway_classifier::watcher::{self, Beat, Evidence};
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{
    Answer, Mtime, Plain, Seconds, Text, Time, answer, probe_answer, socket_answer,
};

/// Judge the text of a gateway-status.json. Unlike check_gateway, this cannot see a dead or frozen writer.
#[pyfunction]
pub fn classify_gateway(py: Python<'_>, record: Text, now: Time) -> Answer<'_> {
    answer(
        py,
        &gateway::classify(&Record::parse(&record.0).unwrap_or_default(), now.0),
    )
}

/// Judge the core's heartbeat by its mtime.
#[pyfunction]
pub fn classify_heartbeat(mtime: Mtime, now: Time) -> String {
    heartbeat::classify(mtime.0, now.0).to_string()
}

/// Pick the core's socket from the value of SUTANDO_TMUX_SOCKET and the heartbeat file's mtime and text.
#[pyfunction]
pub fn resolve_socket(
    py: Python<'_>,
    env: Option<OsString>,
    mtime: Mtime,
    record: Option<Text>,
    now: Time,
) -> Answer<'_> {
    socket_answer(
        py,
        &heartbeat::resolve_socket(
            env.as_deref(),
            mtime.0,
            &record.unwrap_or_default().0,
            now.0,
        ),
    )
}

/// Read how a `tmux has-session` ended. As in subprocess, a negative code is a signal.
#[pyfunction]
pub fn classify_tmux_exit(py: Python<'_>, returncode: i32, stderr: Text) -> Answer<'_> {
    let probe = Probe::from_exit(
        (returncode >= 0).then_some(returncode),
        &String::from_utf8_lossy(&stderr.0),
    );
    probe_answer(py, probe.presence(), &probe)
}

/// Judge agent rows, and give one answer for each role, or each id that has no role.
#[pyfunction]
pub fn classify_agents(py: Python<'_>, rows: Plain<Vec<Row>>) -> Answer<'_> {
    answer(py, &agents::classify(&rows.0))
}

/// Judge an inbox watcher's beat. Read the mtime before `now`, since any time in the future is stale.
#[pyfunction]
pub fn watcher_beat(mtime: Mtime, now: Time) -> String {
    watcher::beat(mtime.0, now.0).to_string()
}

/// Weigh one tick. Pass None as `evidence` at first, then the last answer's. `period` defaults to 300 s.
#[pyfunction]
#[pyo3(signature = (evidence, *, session, beat, held, now, paused = false, period = None))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn watcher_tick(
    py: Python<'_>,
    evidence: Option<Plain<Evidence>>,
    session: Plain<Presence>,
    beat: Plain<Beat>,
    held: Option<bool>,
    now: Time,
    paused: bool,
    period: Option<Seconds>,
) -> Answer<'_> {
    let evidence = evidence.map(|evidence| evidence.0).unwrap_or_default();
    let seen = watcher::Observation::new(session.0, beat.0, held).with_paused(paused);
    let watcher::Step {
        decision,
        reason,
        evidence,
        ..
    } = watcher::tick(
        evidence,
        seen,
        Seconds::or(period, watcher::DEFAULT_PERIOD),
        now.0,
    );
    answer(
        py,
        &json!({"verdict": decision, "reason": reason, "count": evidence.count(), "evidence": evidence}),
    )
}
