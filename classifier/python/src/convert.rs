//! Python values in, and dicts out.

use std::fmt::Display;
use std::time::Duration;

use gateway_classifier::heartbeat::Socket;
use gateway_classifier::tmux::{Probe, SessionName};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// The mtime of a file that cannot be looked at.
pub const UNREADABLE: &str = "unreadable";

pub type Answer<'py> = PyResult<Bound<'py, PyAny>>;

/// A finite number of seconds.
pub struct Time(pub f64);
/// Seconds, zero or more.
pub struct Seconds(pub Duration);
/// A time, `None` or [`UNREADABLE`].
pub struct Mtime(pub gateway_classifier::Mtime);
/// `str` or `bytes`.
#[derive(Default)]
pub struct Text(pub Vec<u8>);
/// Strings, lists and dicts in the shape of `T`'s JSON.
pub struct Plain<T>(pub T);

pub fn answer<'py>(py: Python<'py>, value: &impl Serialize) -> Answer<'py> {
    Ok(pythonize::pythonize(py, value)?)
}

pub fn probe_answer<'py>(py: Python<'py>, verdict: impl Serialize, probe: &Probe) -> Answer<'py> {
    answer(
        py,
        &json!({"verdict": verdict, "reason": probe.reason, "stderr": probe.stderr}),
    )
}

pub fn socket_answer<'py>(py: Python<'py>, socket: &Socket) -> Answer<'py> {
    // Not by way of JSON, which cannot hold every path.
    let dict = PyDict::new(py);
    dict.set_item("socket", socket.path.as_os_str())?;
    dict.set_item("source", socket.source.to_string())?;
    Ok(dict.into_any())
}

pub fn value_error(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub fn session_name(name: &str) -> PyResult<SessionName> {
    name.parse().map_err(value_error)
}

impl Time {
    pub fn or_clock(time: Option<Self>) -> f64 {
        time.map_or_else(gateway_classifier::now, |time| time.0)
    }
}

impl Seconds {
    pub fn or(seconds: Option<Self>, default: Duration) -> Duration {
        seconds.map_or(default, |seconds| seconds.0)
    }
}

impl FromPyObject<'_, '_> for Time {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let time: f64 = value.extract()?;
        time.is_finite()
            .then_some(Self(time))
            .ok_or_else(|| value_error("a time must be a finite number"))
    }
}

impl FromPyObject<'_, '_> for Seconds {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Duration::try_from_secs_f64(value.extract()?)
            .map(Self)
            .map_err(value_error)
    }
}

impl FromPyObject<'_, '_> for Mtime {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        use gateway_classifier::Mtime::{Absent, At, Unreadable};
        if value.eq(UNREADABLE)? {
            return Ok(Self(Unreadable));
        }
        Ok(Self(
            value
                .extract::<Option<Time>>()?
                .map_or(Absent, |time| At(time.0)),
        ))
    }
}

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(text) = value.cast::<PyString>() {
            return Ok(Self(text.to_string_lossy().into_owned().into_bytes()));
        }
        let bytes = value
            .cast::<PyBytes>()
            .map_err(|_| PyTypeError::new_err("expected text, as str or bytes"))?;
        Ok(Self(bytes.as_bytes().to_vec()))
    }
}

impl<T: DeserializeOwned> FromPyObject<'_, '_> for Plain<T> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        pythonize::depythonize(&value)
            .map(Self)
            .map_err(value_error)
    }
}
