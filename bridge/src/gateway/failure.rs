//! Names what went wrong with a request.

use std::error::Error;
use std::io;

use super::Failure;

pub fn failure_of(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let causes: Vec<_> =
        std::iter::successors(Some(&error as &dyn Error), |error| cause_of(*error)).collect();
    let root = causes.last().map(ToString::to_string).unwrap_or_default();
    if error.is_dns() {
        Failure::Dns(root)
    } else if !error.is_connect() {
        if error.is_timeout() {
            Failure::Timeout
        } else {
            Failure::Network(root)
        }
    } else if causes.iter().any(|cause| cause.is::<rustls::Error>()) {
        Failure::Tls(root)
    } else {
        Failure::Connect(root)
    }
}

/// `io::Error::source` skips the error that it wraps, which is where rustls puts its own.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    }
}
