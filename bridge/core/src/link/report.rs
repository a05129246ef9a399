//! The one place where the link's state becomes the fields of the status file.

use gateway_status::{Reenroll, State as Published, Status, cause};

use super::{Link, QUIET_LIMIT, Stall, State};
use crate::wire::failure::Failure;

/// What the status file says of the link. See [`gateway_status::Status`] for each field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the status record documents the same fields")]
pub struct Report {
    pub state: Published,
    pub since: u64,
    pub last_ok_ts: Option<u64>,
    pub backoff_s: u64,
    pub cause: Option<String>,
    pub cause_detail: Option<&'static str>,
    pub error: Option<String>,
    pub rejected_status: Option<u16>,
    pub reenroll: Option<Reenroll>,
    /// The link is still backing off after the stall limit, with nobody to restart the bridge.
    pub is_overdue: bool,
}

impl Report {
    /// Whether polls stand behind the link.
    pub fn connected(&self) -> bool {
        self.state == Published::Serving
    }

    /// Completes a record that has the writer's own fields, as written `now`.
    pub fn into_status(self, mut status: Status, now: impl Into<f64>) -> Status {
        let now = now.into();
        status.ts = now as u64;
        status.written_at = Some(now);
        status.connected = self.connected();
        status.state = Some(self.state);
        status.since = Some(self.since);
        status.last_ok_ts = self.last_ok_ts;
        status.backoff_s = self.backoff_s;
        status.cause = self.cause;
        status.cause_detail = self.cause_detail.map(str::to_owned);
        status.error = self.error.map(|error| {
            let line = error.replace(char::is_control, " ");
            if self.state == Published::AuthWait {
                line
            } else {
                unlike_a_rejection(&line)
            }
        });
        status.rejected_status = self.rejected_status;
        status.reenroll = self.reenroll;
        status
    }
}

/// Rewords an error so that it does not match `\b(401|403)\b|auth`, which one reader of the status file takes for a
/// rejected token. A path or a CDN's status could match.
fn unlike_a_rejection(error: &str) -> String {
    let mut line = error.to_owned();
    // In any case, should the reader ignore that.
    for (at, _) in error.to_ascii_lowercase().match_indices("auth") {
        line.replace_range(at + 1..at + 2, "*");
    }
    for status in ["401", "403"] {
        let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let found: Vec<_> = line.rmatch_indices(status).map(|(at, _)| at).collect();
        for at in found {
            if !line[..at].ends_with(is_word) && !line[at + status.len()..].starts_with(is_word) {
                line.replace_range(at - usize::from(line[..at].ends_with(' '))..at, "_");
            }
        }
    }
    line
}

impl Link {
    /// What the status file should say.
    pub fn report(&self) -> Report {
        let report = |state, cause: Option<&str>, error: Option<String>| Report {
            state,
            since: self.since,
            last_ok_ts: self.last_ok_ts,
            backoff_s: 0,
            cause: cause.map(str::to_owned),
            cause_detail: None,
            error,
            rejected_status: None,
            reenroll: self.relinked_at.map(Reenroll::recovered),
            is_overdue: false,
        };
        let no_poll_for = |seconds: f64| format!("stalled: no completed poll for {seconds} s");
        let past_limit = || no_poll_for(self.policy.stall_limit.unwrap_or_default().as_secs_f64());
        match &self.state {
            State::Starting => report(Published::Starting, None, Some("starting".to_owned())),
            State::Serving { .. } => report(Published::Serving, None, None),
            State::BackingOff { delay, failure } => {
                // With nobody to restart it, a stalled link goes on retrying, and `backoff_s` stays true.
                let error = if self.is_past_stall_limit() {
                    format!("{}; {failure}", past_limit())
                } else {
                    failure.to_string()
                };
                Report {
                    backoff_s: delay.as_secs(),
                    cause_detail: failure.cause_detail(),
                    is_overdue: self.is_past_stall_limit(),
                    ..report(Published::BackingOff, Some(&failure.cause()), Some(error))
                }
            }
            State::AuthWait(wait) => {
                let rejection = Failure::Rejected(wait.status);
                let error = format!("{rejection}: {}", wait.advice(&self.policy));
                Report {
                    rejected_status: Some(wait.status),
                    reenroll: wait.reenroll(),
                    ..report(Published::AuthWait, Some(&rejection.cause()), Some(error))
                }
            }
            State::Stalled(stall) => {
                let (cause, error) = match stall {
                    Stall::Silent => ("no_poll", no_poll_for(QUIET_LIMIT.as_secs_f64())),
                    Stall::Overdue => (
                        "no_poll",
                        format!("{}; exiting to be restarted", past_limit()),
                    ),
                    Stall::Storage(fault) => (
                        cause::STORAGE,
                        format!("stalled: cannot store tasks: {fault}"),
                    ),
                };
                report(Published::Stalled, Some(cause), Some(error))
            }
            State::Stopped { rejected_status } => Report {
                rejected_status: *rejected_status,
                ..report(Published::Stopped, None, Some("stopped".to_owned()))
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_reader_would_take_for_a_rejection_is_disguised() {
        for (error, shown) in [
            ("/home/Author/oauth", "/home/A*thor/oa*th"),
            ("HTTP 403 from a CDN", "HTTP_403 from a CDN"),
            ("/srv/401/tasks", "/srv/_401/tasks"),
            ("8401 4031 a_401 403_b", "8401 4031 a_401 403_b"),
        ] {
            assert_eq!(unlike_a_rejection(error), shown);
        }
    }
}
