//! The calls that look at files and tmux. Other Python threads run while tmux is asked.

use std::path::PathBuf;

use gateway_classifier::agents::{self, Row};
use gateway_classifier::{Mtime, gateway, heartbeat, spawn, supervisor, tmux};
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{
    Answer, Plain, Seconds, Time, UNREADABLE, answer, probe_answer, session_name, socket_answer,
    value_error,
};

/// Judge a gateway-status.json, as `input-watch gateway` does. A missing or damaged file is "unknown".
#[pyfunction]
#[pyo3(signature = (path, now = None))]
pub fn check_gateway(py: Python<'_>, path: PathBuf, now: Option<Time>) -> Answer<'_> {
    answer(
        py,
        &py.detach(|| gateway::check(&path, Time::or_clock(now))),
    )
}

/// The status file, in a workspace's state directory, of the bridge that serves the core.
#[pyfunction]
pub fn gateway_status_file(py: Python<'_>, state_dir: PathBuf) -> PathBuf {
    py.detach(|| gateway::status_file(&state_dir))
}

/// A file's mtime as the rules take it: a time, None if there is no file, or "unreadable".
#[pyfunction]
pub fn read_mtime(py: Python<'_>, path: PathBuf) -> Answer<'_> {
    match py.detach(|| Mtime::of(&path)) {
        Mtime::At(time) => answer(py, &time),
        Mtime::Absent => answer(py, &()),
        Mtime::Unreadable => answer(py, &UNREADABLE),
    }
}

/// The path of the core's heartbeat file. `host` defaults to this machine's label.
#[pyfunction]
#[pyo3(signature = (workspace, host = None))]
pub fn heartbeat_file(workspace: PathBuf, host: Option<String>) -> PathBuf {
    heartbeat::file(&workspace, &host.unwrap_or_else(heartbeat::host_label))
}

/// Resolve the core's socket from the environment and its heartbeat file.
#[pyfunction]
#[pyo3(signature = (file, now = None))]
pub fn find_socket(py: Python<'_>, file: PathBuf, now: Option<Time>) -> Answer<'_> {
    socket_answer(py, &heartbeat::find_socket(&file, Time::or_clock(now)))
}

/// The tmux server on one socket. Each question may take `timeout` seconds (default 8).
#[pyclass(frozen, module = "gateway_classifier")]
pub struct Tmux(tmux::Tmux);

#[pymethods]
impl Tmux {
    #[new]
    #[pyo3(signature = (socket, *, binary = None, timeout = None))]
    fn new(socket: PathBuf, binary: Option<PathBuf>, timeout: Option<Seconds>) -> Self {
        let tmux =
            tmux::Tmux::new(socket).with_timeout(Seconds::or(timeout, tmux::Tmux::DEFAULT_TIMEOUT));
        Self(match binary {
            Some(binary) => tmux.with_binary(binary),
            None => tmux,
        })
    }

    /// Whether the session with exactly this name exists.
    fn session<'py>(&self, py: Python<'py>, name: &str) -> Answer<'py> {
        let name = session_name(name)?;
        let probe = py.detach(|| self.0.session(&name));
        probe_answer(py, probe.presence(), &probe)
    }

    /// Whether the pane with this id, such as "%3", is there with its command running.
    fn pane<'py>(&self, py: Python<'py>, id: &str) -> Answer<'py> {
        if !tmux::is_pane_id(id) {
            return Err(value_error(
                "a pane id is % and digits; agents() judges agents outside tmux",
            ));
        }
        let probe = py.detach(|| self.0.panes().find(id));
        probe_answer(py, probe.presence(), &probe)
    }

    /// Look at the pane that the session's agent runs in. The keys are arguments of Supervisor.tick.
    fn observe<'py>(&self, py: Python<'py>, name: &str) -> Answer<'py> {
        let name = session_name(name)?;
        let seen = py.detach(|| supervisor::observe_session(&self.0, &name));
        let keys = json!({
            "session": seen.session,
            "pane": seen.pane,
            "runtime": seen.runtime,
            "pane_dead": seen.pane_dead,
            "signs": seen.signs,
        });
        answer(py, &keys)
    }

    /// The text in the active pane of the session's first window, or None if it cannot be read.
    fn capture(&self, py: Python<'_>, name: &str) -> PyResult<Option<String>> {
        let name = session_name(name)?;
        Ok(py.detach(|| self.0.capture(&name)))
    }

    /// Wait `delay` seconds (default 0.15), then judge a session that was just spawned.
    #[pyo3(signature = (name, delay = None))]
    fn spawned<'py>(&self, py: Python<'py>, name: &str, delay: Option<Seconds>) -> Answer<'py> {
        let name = session_name(name)?;
        let (outcome, probe) =
            py.detach(|| spawn::check(&self.0, &name, Seconds::or(delay, spawn::DEFAULT_DELAY)));
        probe_answer(py, outcome, &probe)
    }

    /// As classify_agents, after one call to tmux for the rows that lack `pane`.
    fn agents<'py>(&self, py: Python<'py>, mut rows: Plain<Vec<Row>>) -> Answer<'py> {
        py.detach(|| agents::probe_panes(&mut rows.0, &self.0));
        answer(py, &agents::classify(&rows.0))
    }
}
