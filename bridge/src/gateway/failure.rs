//! Names what went wrong with a request.

use std::error::Error;
use std::io;

use gateway_bridge_core::wire::failure::CertificateFault;
use rustls::CertificateError;

use super::Failure;

type Cause = dyn Error + 'static;

/// For an error of TCP or of the TLS handshake.
pub fn connect_failure(error: &Cause) -> Failure {
    match find(error) {
        Some(rustls::Error::InvalidCertificate(fault)) => {
            Failure::Certificate(fault_of(fault), root(error))
        }
        Some(_) => Failure::Tls(root(error)),
        None => Failure::Connect(root(error)),
    }
}

/// For an error in asking a proxy for a tunnel.
pub fn tunnel_failure(error: &Cause) -> Failure {
    match find::<io::Error>(error) {
        Some(_) => Failure::Connect(root(error)),
        None => Failure::Tunnel(root(error)),
    }
}

/// For an error of the HTTP client, which passes on the failure to connect if there was one.
pub fn request_failure(error: &Cause) -> Failure {
    if let Some(failure) = find::<Failure>(error) {
        failure.clone()
    } else if find::<io::Error>(error).is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
    {
        Failure::Timeout
    } else {
        Failure::Network(root(error))
    }
}

fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |error| cause_of(*error))
}

fn find<T: Error + 'static>(error: &Cause) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn root(error: &Cause) -> String {
    causes(error).last().unwrap_or(error).to_string()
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
fn cause_of(error: &Cause) -> Option<&Cause> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    }
}
