//! Names what went wrong with a request.

use std::error::Error;
use std::io;

use gateway_bridge_core::wire::failure::CertificateFault;
use rustls::CertificateError;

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
    } else if let Some(tls) = causes.iter().find_map(|cause| cause.downcast_ref()) {
        match tls {
            rustls::Error::InvalidCertificate(fault) => Failure::Certificate(fault_of(fault), root),
            _ => Failure::Tls(root),
        }
    } else if error.is_timeout() || causes.iter().any(|cause| cause.is::<io::Error>()) {
        Failure::Connect(root)
    } else {
        // The client does not export its tunnel's error. It is the one way to fail here while every socket works.
        Failure::Tunnel(root)
    }
}

fn fault_of(error: &CertificateError) -> CertificateFault {
    match error {
        CertificateError::Expired
        | CertificateError::ExpiredContext { .. }
        | CertificateError::NotValidYet
        | CertificateError::NotValidYetContext { .. } => CertificateFault::Dates,
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            CertificateFault::Name
        }
        _ => CertificateFault::Untrusted,
    }
}

/// `io::Error::source` skips the error that it wraps, which is where rustls puts its own.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    }
}
