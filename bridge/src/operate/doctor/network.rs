//! The checks of the way to the gateway.
//!
//! They all come from one request by the daemon's own client, so they cannot pass where the daemon would fail.
//! How far that request got says which step is at fault.

use std::sync::Arc;

use gateway_classifier::gateway::Reason;
use url::Host;

use super::Check;
use crate::clock::{Clock, SystemClock};
use crate::config::Settings;
use crate::gateway::{Failure, Gateway};
use crate::operate::advice;
use crate::operate::standing::Standing;
use crate::operate::terminal::span;
use gateway_bridge_core::wire::token::BaseUrl;

/// The steps of a request, in order, and then the clock.
pub const NAMES: [&str; 7] = [
    "dns",
    "connection",
    "proxy",
    "tls",
    "gateway",
    "credential",
    "clock",
];

/// The `Date` header has whole seconds and a slow reply adds some. A minute is neither, and is most of the alive window.
const SKEW_LIMIT_S: u64 = 60;

pub async fn checks(settings: &Settings, standing: &Standing) -> Vec<Check> {
    let url = &settings.credential.url;
    let gateway = match Gateway::new(&settings.credential, &settings.http, Arc::new(SystemClock)) {
        Ok(gateway) => gateway,
        Err(error) => {
            let fail = || {
                Check::fail(
                    "tls",
                    format!("{error:#}"),
                    "The bridge does not start until that is mended.",
                )
            };
            return NAMES
                .map(|name| {
                    if name == "tls" {
                        fail()
                    } else {
                        Check::skipped(name)
                    }
                })
                .into();
        }
    };
    let (outcome, date) = gateway.probe_with_date().await;
    // A gateway need not have the probe's route. Then only a bridge's own polls can vouch for it.
    let polls_vouch =
        standing.assessment.reason == Reason::Serving && standing.gateway == Some(url.to_string());
    let failure = outcome
        .err()
        .filter(|failure| !(failure.is_missing_route() && polls_vouch));

    let mut checks = steps(
        url,
        settings.http.proxy.address(url).as_deref(),
        failure.as_ref(),
    );
    checks.push(match date {
        Some(date) => clock(SystemClock.unix_now() as i64 - date),
        None if failure.is_none() => {
            Check::pass("clock", "not compared: the gateway sends no date")
        }
        None => Check::skipped("clock"),
    });
    checks
}

fn steps(url: &BaseUrl, proxy: Option<&str>, failure: Option<&Failure>) -> Vec<Check> {
    let host = url.url().host_str().unwrap_or_default();
    let first_hop = match proxy {
        Some(proxy) => format!("the proxy {proxy}"),
        None => format!(
            "{host}:{}",
            url.url().port_or_known_default().unwrap_or_default()
        ),
    };
    let is_https = url.url().scheme() == "https";
    let passed = [
        match (proxy, url.url().host()) {
            (Some(_), _) => format!("found {first_hop}"),
            (None, Some(Host::Domain(_))) => format!("found {host}"),
            (None, _) => format!("{host} needs no lookup"),
        },
        format!("reached {first_hop}"),
        proxy.map_or("none is used".to_owned(), |proxy| {
            format!("{proxy} lets the request through")
        }),
        if is_https {
            "the certificate is trusted"
        } else {
            "not used: the URL is plain http"
        }
        .to_owned(),
        format!("{url} answers"),
        "accepted".to_owned(),
    ];
    let mut checks: Vec<_> = NAMES
        .into_iter()
        .zip(passed)
        .map(|(name, detail)| Check::pass(name, detail))
        .collect();
    let Some(failure) = failure else {
        return checks;
    };

    let step = match failure {
        Failure::Dns(_) => "dns",
        Failure::Tunnel(_) => "proxy",
        Failure::Connect(_) | Failure::Timeout | Failure::Network(_) => "connection",
        Failure::Intermediary(407) => "proxy",
        Failure::Tls(_) | Failure::Certificate(..) => "tls",
        Failure::Rejected(_) => "credential",
        _ => "gateway",
    };
    let at_first_hop = ["dns", "connection", "proxy"].contains(&step);
    let fix = if at_first_hop && proxy.is_some() {
        advice::CHECK_PROXY.to_owned()
    } else {
        advice::for_failure(&failure.cause(), failure.cause_detail())
    };
    let mut rest = checks.iter_mut().skip_while(|check| check.name != step);
    if let Some(check) = rest.next() {
        *check = Check::fail(
            step,
            format!(
                "{}: {failure}",
                if at_first_hop {
                    first_hop
                } else {
                    url.to_string()
                }
            ),
            fix,
        );
    }
    rest.for_each(|check| *check = Check::skipped(check.name));
    checks
}

fn clock(ahead_s: i64) -> Check {
    let (skew, side) = (
        ahead_s.unsigned_abs(),
        if ahead_s > 0 { "ahead of" } else { "behind" },
    );
    if skew <= SKEW_LIMIT_S {
        return Check::pass(
            "clock",
            format!("within {} of the gateway's", span(skew + 1)),
        );
    }
    let detail = format!("this machine is {} {side} the gateway", span(skew));
    Check::fail(
        "clock",
        detail,
        "Set this machine's clock, and turn on its time synchronisation.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operate::doctor::Outcome;

    #[test]
    fn a_failed_lookup_is_the_first_failure_and_no_later_step_passes() {
        let url = BaseUrl::parse("https://gateway.example/relay").unwrap();
        let failure = Failure::Dns("no such host".to_owned());
        for (proxy, named, fix) in [
            (None, "gateway.example", "REMOTE_TASK_URL"),
            (Some("p:1"), "p:1", "HTTPS_PROXY"),
        ] {
            let checks = steps(&url, proxy, Some(&failure));
            assert_eq!((checks[0].name, checks[0].outcome), ("dns", Outcome::Fail));
            assert!(
                checks[0].detail.contains(named) && checks[0].fix.as_ref().unwrap().contains(fix)
            );
            assert!(
                checks[1..]
                    .iter()
                    .all(|check| check.outcome == Outcome::Skipped)
            );
        }
    }
}
