//! The ways in which a request comes to nothing.

use std::time::Duration;

use gateway_status::cause_detail;

/// Why a request failed. The text holds no URL, no secret and nothing that the peer wrote.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The gateway rejected the credential, with 401 or 403.
    #[error("auth rejected HTTP {0}")]
    Rejected(u16),
    /// Any other unwelcome status.
    #[error("HTTP {status}")]
    Http {
        /// The status.
        status: u16,
        /// How long the gateway asked to be left alone.
        retry_after: Option<Duration>,
    },
    /// Something between here and the gateway answered in its place.
    #[error("HTTP {0} from a CDN, proxy or firewall, not from the gateway")]
    Intermediary(u16),
    /// The name could not be looked up.
    #[error("network: DNS lookup failed: {0}")]
    Dns(String),
    /// No connection was made.
    #[error("network: cannot connect: {0}")]
    Connect(String),
    /// A proxy was reached, and made no tunnel to the gateway.
    #[error("network: cannot connect: {0}")]
    Tunnel(String),
    /// The handshake failed.
    #[error("network: TLS failed: {0}")]
    Tls(String),
    /// The certificate was refused.
    #[error("network: TLS failed: {1}")]
    Certificate(CertificateFault, String),
    /// The deadline passed.
    #[error("network: timed out")]
    Timeout,
    /// The connection broke.
    #[error("network: {0}")]
    Network(String),
    /// A 2xx that is not the gateway's, as a captive portal gives.
    #[error("unexpected: the reply is not the gateway's JSON")]
    BadReply,
    /// The reply is past its limit.
    #[error("unexpected: the reply is larger than the limit of {0} bytes")]
    TooLarge(u64),
}

/// What is wrong with a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateFault {
    /// The certificate has expired, or is not valid yet.
    Dates,
    /// The certificate is for another host.
    Name,
    /// No trusted CA signed it, or the verifier has no code for its fault.
    Untrusted,
}

impl Failure {
    /// The fixed code for the status file.
    pub fn cause(&self) -> String {
        match self {
            Self::Rejected(status) => {
                return format!("{}{status}", gateway_status::cause::AUTH_PREFIX);
            }
            Self::Http { status, .. } => return format!("http_{status}"),
            Self::Intermediary(status) => return format!("intermediary_{status}"),
            Self::Dns(_) => "dns",
            Self::Connect(_) | Self::Tunnel(_) => "connect",
            Self::Tls(_) | Self::Certificate(..) => "tls",
            Self::Timeout => "timeout",
            Self::Network(_) => "network",
            Self::BadReply => "bad_reply",
            Self::TooLarge(_) => "too_large",
        }
        .to_owned()
    }

    /// A finer code, where failures with the same cause have different fixes.
    pub fn cause_detail(&self) -> Option<&'static str> {
        Some(match self {
            Self::Tunnel(_) => cause_detail::PROXY_TUNNEL,
            Self::Tls(_) => cause_detail::HANDSHAKE,
            Self::Certificate(CertificateFault::Dates, _) => cause_detail::CERTIFICATE_DATES,
            Self::Certificate(CertificateFault::Name, _) => cause_detail::CERTIFICATE_NAME,
            Self::Certificate(CertificateFault::Untrusted, _) => {
                cause_detail::CERTIFICATE_UNTRUSTED
            }
            _ => return None,
        })
    }

    /// How long the gateway asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Http { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Whether the gateway has no such route.
    pub fn is_missing_route(&self) -> bool {
        matches!(
            self,
            Self::Http {
                status: 404 | 405,
                ..
            } | Self::Intermediary(404 | 405)
        )
    }

    /// Whether the gateway refused the request itself, so that no retry can succeed.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Http {
                status: 400..500,
                ..
            }
        ) && !self.was_surely_not_acted_on()
    }

    /// Whether even a request that is unsafe to repeat can be made again.
    pub fn was_surely_not_acted_on(&self) -> bool {
        matches!(
            self,
            Self::Rejected(_)
                | Self::Http {
                    status: 408 | 425 | 429,
                    ..
                }
                | Self::Intermediary(_)
                | Self::Dns(_)
                | Self::Connect(_)
                | Self::Tunnel(_)
                | Self::Tls(_)
                | Self::Certificate(..)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_that_makes_no_tunnel_is_told_from_a_failure_to_connect() {
        for (failure, detail) in [
            (Failure::Connect(String::new()), None),
            (Failure::Tunnel(String::new()), Some("proxy_tunnel")),
        ] {
            assert_eq!(failure.cause(), "connect");
            assert_eq!(failure.cause_detail(), detail);
        }
    }
}
