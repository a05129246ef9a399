//! The check of a certificate that is trusted as it stands, with no issuer. RFC 5280 section 4.1 has the layout.

use der::asn1::{AnyRef, GeneralizedTime, UtcTime};
use der::{Decode, ErrorKind, Reader, SliceReader, Tag, Tagged};
use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};

// Object identifiers, as they are encoded.
const COMMON_NAME: &[u8] = &[85, 4, 3];
const ALTERNATIVE_NAMES: &[u8] = &[85, 29, 17];
const PURPOSES: &[u8] = &[85, 29, 37];
const SERVER_PURPOSE: &[u8] = &[43, 6, 1, 5, 5, 7, 3, 1];

/// Everything but the issuer: the dates, the purpose and the name.
pub fn check(der: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    let parsed = ParsedCertificate::try_from(der)?;
    let terms = Terms::read(der).map_err(|_| CertificateError::BadEncoding)?;
    let host = name.to_str();
    let is_host = |common: &&[u8]| common.eq_ignore_ascii_case(host.as_bytes());
    if now.as_secs() < terms.not_before {
        Err(CertificateError::NotValidYet.into())
    } else if now.as_secs() > terms.not_after {
        Err(CertificateError::Expired.into())
    } else if terms.is_for_other_purposes {
        Err(CertificateError::InvalidPurpose.into())
    } else if terms.has_alternative_names {
        verify_server_name(&parsed, name)
    } else if terms.common_names.iter().any(is_host) {
        Ok(())
    } else {
        Err(CertificateError::NotValidForName.into())
    }
}

/// What rustls reads but does not show.
struct Terms<'a> {
    not_before: u64,
    not_after: u64,
    /// Without `-addext`, these are the only names that `openssl req` writes.
    common_names: Vec<&'a [u8]>,
    has_alternative_names: bool,
    is_for_other_purposes: bool,
}

impl<'a> Terms<'a> {
    /// Takes only what rustls does: version 3, with no unique ids.
    fn read(der: &'a [u8]) -> der::Result<Self> {
        let [signed, _algorithm, _signature] = first(&parts(AnyRef::from_der(der)?)?)?;
        let fields = parts(signed)?;
        let [_version, _serial, _algorithm, _issuer, dates, subject] = first(&fields)?;
        let [not_before, not_after] = first(&parts(dates)?)?;
        let extensions = match fields.get(7) {
            Some(wrapped) => parts(AnyRef::from_der(wrapped.value())?)?,
            None => Vec::new(),
        };
        let mut common_names = Vec::new();
        for group in parts(subject)? {
            common_names.extend(values_of(COMMON_NAME, &parts(group)?)?);
        }
        let mut is_for_other_purposes = false;
        for list in values_of(PURPOSES, &extensions)? {
            let purposes = parts(AnyRef::from_der(list)?)?;
            is_for_other_purposes |= purposes.iter().all(|one| one.value() != SERVER_PURPOSE);
        }
        Ok(Self {
            not_before: seconds(not_before)?,
            not_after: seconds(not_after)?,
            common_names,
            has_alternative_names: !values_of(ALTERNATIVE_NAMES, &extensions)?.is_empty(),
            is_for_other_purposes,
        })
    }
}

/// The members of a sequence or a set.
fn parts(whole: AnyRef<'_>) -> der::Result<Vec<AnyRef<'_>>> {
    let (mut reader, mut parts) = (SliceReader::new(whole.value())?, Vec::new());
    while !reader.is_finished() {
        parts.push(reader.decode()?);
    }
    Ok(parts)
}

fn first<'a, const COUNT: usize>(parts: &[AnyRef<'a>]) -> der::Result<[AnyRef<'a>; COUNT]> {
    Ok(*parts.first_chunk().ok_or(ErrorKind::Failed)?)
}

/// A name or an extension begins with its kind and ends with its value.
fn values_of<'a>(wanted: &[u8], entries: &[AnyRef<'a>]) -> der::Result<Vec<&'a [u8]>> {
    let mut values = Vec::new();
    for entry in entries {
        let [kind, .., value] = parts(*entry)?[..] else {
            return Err(ErrorKind::Failed.into());
        };
        values.extend((kind.value() == wanted).then(|| value.value()));
    }
    Ok(values)
}

/// Dates from 2050 on have a form of their own.
fn seconds(date: AnyRef) -> der::Result<u64> {
    let since_1970 = match date.tag() {
        Tag::UtcTime => date.decode_as::<UtcTime>()?.to_unix_duration(),
        _ => date.decode_as::<GeneralizedTime>()?.to_unix_duration(),
    };
    Ok(since_1970.as_secs())
}
