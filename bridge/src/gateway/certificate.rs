//! The check of a certificate that is trusted as it stands, with no issuer.

use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use x509_parser::prelude::{FromDer, X509Certificate, X509Error};

/// Everything but the issuer: the dates, the purpose and the name.
pub fn check(der: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    let parsed = ParsedCertificate::try_from(der)?;
    let (_, terms) = X509Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    let malformed = |_: X509Error| CertificateError::BadEncoding;
    let purposes = terms.extended_key_usage().map_err(malformed)?;
    let alternative_names = terms.subject_alternative_name().map_err(malformed)?;
    // Without `-addext`, these are the only names that `openssl req` writes.
    let mut common_names = terms.subject().iter_common_name();
    let (now, host) = (now.as_secs().cast_signed(), name.to_str());
    if now < terms.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > terms.validity().not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else if purposes.is_some_and(|purposes| !purposes.value.server_auth) {
        Err(CertificateError::InvalidPurpose.into())
    } else if alternative_names.is_some() {
        verify_server_name(&parsed, name)
    } else if common_names.any(|common| common.as_slice().eq_ignore_ascii_case(host.as_bytes())) {
        Ok(())
    } else {
        Err(CertificateError::NotValidForName.into())
    }
}
