//! The check of a certificate that is trusted as it stands, with no issuer. RFC 5280 section 4.1 has the layout.

use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use yasna::tags::TAG_UTCTIME;
use yasna::{ASN1Result, BERReader, Tag, parse_ber};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const OTHER_NAMES: &[u64] = &[2, 5, 29, 17];
const PURPOSES: &[u64] = &[2, 5, 29, 37];
const SERVER_PURPOSE: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];

/// Everything but the issuer: the dates, the purpose and the name.
pub fn check(der: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    let parsed = ParsedCertificate::try_from(der)?;
    let terms = Terms::read(der).map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    let host = name.to_str();
    let is_host = |common: &Vec<u8>| common.eq_ignore_ascii_case(host.as_bytes());
    if now < terms.not_before {
        Err(CertificateError::NotValidYet.into())
    } else if now > terms.not_after {
        Err(CertificateError::Expired.into())
    } else if terms.is_for_other_purposes {
        Err(CertificateError::InvalidPurpose.into())
    } else if terms.has_other_names {
        verify_server_name(&parsed, name)
    } else if terms.common_names.iter().any(is_host) {
        Ok(())
    } else {
        Err(CertificateError::NotValidForName.into())
    }
}

/// What rustls reads but does not show.
#[derive(Default)]
struct Terms {
    not_before: i64,
    not_after: i64,
    /// Without `-addext`, these are the only names that `openssl req` writes.
    common_names: Vec<Vec<u8>>,
    has_other_names: bool,
    is_for_other_purposes: bool,
}

impl Terms {
    fn read(der: &[u8]) -> ASN1Result<Self> {
        let mut terms = Self::default();
        parse_ber(der, |certificate| {
            certificate.read_sequence(|parts| {
                terms.read_signed_part(parts.next())?;
                let _algorithm = parts.next().read_der()?;
                parts.next().read_der().map(drop)
            })
        })?;
        Ok(terms)
    }

    fn read_signed_part(&mut self, part: BERReader) -> ASN1Result<()> {
        part.read_sequence(|fields| {
            for _field in ["version", "serial number", "algorithm", "issuer"] {
                fields.next().read_der()?;
            }
            (self.not_before, self.not_after) = (fields.next())
                .read_sequence(|dates| Ok((seconds(dates.next())?, seconds(dates.next())?)))?;
            (fields.next())
                .read_sequence_of(|group| group.read_set_of(|name| self.read_name(name)))?;
            let _key = fields.next().read_der()?;
            fields.read_optional(|rest| {
                rest.read_tagged(Tag::context(3), |all| {
                    all.read_sequence_of(|one| self.read_extension(one))
                })
            })?;
            Ok(())
        })
    }

    fn read_name(&mut self, name: BERReader) -> ASN1Result<()> {
        name.read_sequence(|fields| {
            let (kind, text) = (fields.next().read_oid()?, fields.next().read_tagged_der()?);
            if kind.components() == COMMON_NAME {
                self.common_names.push(text.value().to_vec());
            }
            Ok(())
        })
    }

    fn read_extension(&mut self, extension: BERReader) -> ASN1Result<()> {
        extension.read_sequence(|fields| {
            let kind = fields.next().read_oid()?;
            let _is_critical = fields.read_optional(|flag| flag.read_bool())?;
            let value = fields.next().read_bytes()?;
            self.has_other_names |= kind.components() == OTHER_NAMES;
            if kind.components() == PURPOSES {
                let all = parse_ber(&value, |all| all.collect_sequence_of(|one| one.read_oid()))?;
                self.is_for_other_purposes |=
                    all.iter().all(|one| one.components() != SERVER_PURPOSE);
            }
            Ok(())
        })
    }
}

/// Dates from 2050 on have a form of their own.
fn seconds(date: BERReader) -> ASN1Result<i64> {
    Ok(if date.lookahead_tag()? == TAG_UTCTIME {
        date.read_utctime()?.datetime().unix_timestamp()
    } else {
        date.read_generalized_time()?.datetime().unix_timestamp()
    })
}
