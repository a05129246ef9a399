//! The core's state from tick to tick, and the cards that follow from it.

use std::path::PathBuf;

use gateway_classifier::cards;
use gateway_classifier::supervisor::{self, CoreStatus, Finding, Observation, Runtime, Signs};
use gateway_classifier::tmux::Presence;
use pyo3::prelude::*;

use crate::convert::{Answer, Plain, Text, Time, answer, session_name};

/// The core's state, tick by tick. A dialog is reported once `stable` ticks in a row have shown it (default 2).
#[pyclass(module = "gateway_classifier")]
pub struct Supervisor {
    rules: supervisor::Supervisor,
    last: Option<Finding>,
}

#[pymethods]
impl Supervisor {
    #[new]
    #[pyo3(signature = (stable = supervisor::Supervisor::DEFAULT_STABLE))]
    fn new(stable: u32) -> Self {
        Self {
            rules: supervisor::Supervisor::new(stable),
            last: None,
        }
    }

    /// Judge one tick. `pane` is the screen and `status` the text of core-status.json, or None if unread.
    ///
    /// Tmux.observe gives `session`, `pane`, `runtime`, `pane_dead` and `signs`. A `runtime` of None keeps the last one.
    #[pyo3(signature = (*, session, pane, status, gateway_up, now, runtime = None, pane_dead = false, signs = None))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn tick<'py>(
        &mut self,
        py: Python<'py>,
        session: Plain<Presence>,
        pane: Option<Text>,
        status: Option<Text>,
        gateway_up: bool,
        now: Time,
        runtime: Option<Plain<Runtime>>,
        pane_dead: bool,
        signs: Option<Plain<Signs>>,
    ) -> Answer<'py> {
        let pane = pane.map(|pane| String::from_utf8_lossy(&pane.0).into_owned());
        let status = CoreStatus::parse(&status.unwrap_or_default().0);
        let mut seen = Observation::new(session.0, pane, status);
        seen.runtime = runtime.map(|runtime| runtime.0);
        seen.pane_dead = pane_dead;
        seen.signs = signs.map(|signs| signs.0).unwrap_or_default();
        let finding = self.last.insert(self.rules.tick(&seen, gateway_up, now.0));
        answer(py, &finding.report)
    }

    /// The rule and the row that decided the last tick, or None before the first.
    fn explain<'py>(&self, py: Python<'py>) -> Answer<'py> {
        answer(py, &self.last.as_ref().map(|last| &last.explanation))
    }
}

/// The cards that tell a session's owner that it waits for them. `seat` names a worker.
#[pyclass(module = "gateway_classifier")]
pub struct Cards(cards::Cards);

#[pymethods]
impl Cards {
    #[new]
    #[pyo3(signature = (state_dir, session, seat = None))]
    fn new(state_dir: PathBuf, session: &str, seat: Option<&str>) -> PyResult<Self> {
        Ok(Self(cards::Cards::new(
            &state_dir,
            &session_name(session)?,
            seat,
        )))
    }

    /// File or resolve cards as the supervisor's last tick asks. After an OSError, the next call tries again.
    #[pyo3(signature = (supervisor, now = None))]
    fn update(
        &mut self,
        py: Python<'_>,
        supervisor: &Supervisor,
        now: Option<Time>,
    ) -> PyResult<()> {
        if let Some(finding) = &supervisor.last {
            py.detach(|| self.0.update(finding, Time::or_clock(now)))?;
        }
        Ok(())
    }
}
