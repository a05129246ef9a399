//! The wait for a person: rechecking the token file, requesting a re-link, and probing.

use std::time::Duration;

use crate::time::Instant;
use gateway_status::Reenroll;

use super::{Action, Call, Event, Policy, Slot};
use crate::time::Moment;
use crate::wire::failure::Failure;
use crate::wire::reply::RelinkReply;

/// A new token takes effect within a second.
const RECHECK_EVERY: Duration = Duration::from_millis(500);
/// While the owner is likely to be approving a code, and once at first in case the rejection was a slip.
const EAGER_PROBE: Duration = Duration::from_secs(5);
const EAGER_FOR: Duration = Duration::from_secs(600);
const CALM_PROBE: Duration = Duration::from_secs(60);
/// A re-link request that was never made cost the gateway nothing, so look for the agent's id sooner.
const IDENTITY_RETRY: Duration = Duration::from_secs(30);

/// An auth wait. It ends only when the link sees the credential work.
#[derive(Debug)]
pub(super) struct AuthWait {
    pub status: u16,
    phase: Phase,
    relink: Relink,
    recheck: Slot,
    request: Slot,
}

#[derive(Debug)]
enum Phase {
    /// No polls are made.
    Waiting {
        probe: Slot,
        /// A token that was already replaced needs no re-link, so the file is read first.
        may_request: bool,
    },
    /// The link polls, since the credential may work now.
    Trying {
        /// Whether a probe has shown that it does.
        accepted: bool,
        failure: Option<Failure>,
    },
}

#[derive(Debug)]
enum Relink {
    NotRequested,
    Pending {
        code: String,
        at: Moment,
    },
    Refused {
        status: u16,
        name: Option<String>,
        at: u64,
    },
    Approved {
        at: u64,
    },
}

impl AuthWait {
    pub fn new(status: u16, policy: &Policy, now: Moment) -> Self {
        let probe = Slot::Due(now.steady + policy.probe_every.unwrap_or(EAGER_PROBE));
        Self {
            phase: Phase::Waiting {
                probe,
                may_request: !policy.has_token_file,
            },
            ..Self::resumed(status, policy, now)
        }
    }

    /// The wait that an earlier process was in. The token may have changed since, so it is tried first.
    pub fn resumed(status: u16, policy: &Policy, now: Moment) -> Self {
        let now_if = |wanted| {
            if wanted {
                Slot::Due(now.steady)
            } else {
                Slot::Idle
            }
        };
        Self {
            status,
            phase: Phase::Trying {
                accepted: false,
                failure: None,
            },
            relink: Relink::NotRequested,
            recheck: now_if(policy.has_token_file),
            request: now_if(policy.relink_retry.is_some()),
        }
    }

    /// The poll that tried the credential was rejected too.
    pub fn reject(&mut self, status: u16, policy: &Policy, now: Moment) {
        self.status = status;
        if matches!(self.relink, Relink::Approved { .. }) {
            self.relink = Relink::NotRequested;
            self.request_again(policy.relink_retry, now);
        }
        self.phase = Phase::Waiting {
            probe: self.next_probe(policy, now),
            may_request: true,
        };
    }

    /// Takes in the end of one of the wait's calls. True if the link should now poll.
    pub fn handle(&mut self, event: Event, policy: &Policy, now: Moment) -> bool {
        match event {
            Event::TokenRechecked { changed } if self.awaits(Call::RecheckToken) => {
                if changed {
                    *self = Self::resumed(self.status, policy, now);
                } else if let Phase::Waiting { may_request, .. } = &mut self.phase {
                    *may_request = true;
                }
                self.recheck = Slot::Due(now.steady + RECHECK_EVERY);
                changed
            }
            Event::Probed(outcome) if self.awaits(Call::Probe) => {
                self.handle_probe(outcome, policy, now)
            }
            Event::RelinkEnded(reply) if self.awaits(Call::Relink) => {
                self.handle_relink_reply(reply, policy, now);
                false
            }
            _ => false,
        }
    }

    pub fn next_action(&mut self, now: Instant) -> Option<Action> {
        if self.recheck.start(now) {
            return Some(Action::RecheckToken);
        }
        let Phase::Waiting { probe, may_request } = &mut self.phase else {
            return None;
        };
        if *may_request && self.request.start(now) {
            return Some(Action::Relink);
        }
        probe.start(now).then_some(Action::Probe)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let calls = match self.phase {
            Phase::Waiting { probe, may_request } => {
                [probe.due(), self.request.due().filter(|_| may_request)]
            }
            Phase::Trying { .. } => [None; 2],
        };
        calls.into_iter().flatten().chain(self.recheck.due()).min()
    }

    pub fn awaits(&self, call: Call) -> bool {
        match call {
            Call::RecheckToken => self.recheck == Slot::Out,
            Call::Relink => self.request == Slot::Out,
            Call::Probe => matches!(
                self.phase,
                Phase::Waiting {
                    probe: Slot::Out,
                    ..
                }
            ),
            Call::Poll => false,
        }
    }

    pub fn probe_again(&mut self, now: Moment) {
        if let Phase::Waiting { probe, .. } = &mut self.phase {
            *probe = Slot::Due(now.steady);
        }
    }

    pub fn note_failed_poll(&mut self, new: Failure) {
        if let Phase::Trying { failure, .. } = &mut self.phase {
            *failure = Some(new);
        }
    }

    /// Whether a probe has shown that the credential works.
    pub fn is_accepted(&self) -> bool {
        matches!(self.phase, Phase::Trying { accepted: true, .. })
    }

    /// When the re-link was approved, given that the credential works `now`.
    pub fn relinked_at(&self, now: Moment) -> Option<u64> {
        match self.relink {
            Relink::Pending { .. } => Some(now.seconds()),
            Relink::Approved { at } => Some(at),
            Relink::NotRequested | Relink::Refused { .. } => None,
        }
    }

    pub fn reenroll(&self) -> Option<Reenroll> {
        match &self.relink {
            Relink::NotRequested => None,
            Relink::Pending { code, at } => Some(Reenroll::pending(code.clone(), at.seconds())),
            Relink::Refused { status, name, at } => {
                Some(Reenroll::refused(*status, name.clone(), *at))
            }
            Relink::Approved { at } => Some(Reenroll::recovered(*at)),
        }
    }

    /// What is being waited for, in words for a person.
    pub fn advice(&self, policy: &Policy) -> String {
        let new_token = if policy.has_token_file {
            "put a new token in the token file"
        } else {
            "restart with a new token"
        };
        match (&self.phase, &self.relink) {
            (
                Phase::Trying {
                    accepted: true,
                    failure: None,
                },
                _,
            ) => "accepted again, waiting for a poll".to_owned(),
            (
                Phase::Trying {
                    failure: Some(failure),
                    ..
                },
                _,
            ) => format!("no poll has completed since ({failure})"),
            (_, Relink::Pending { code, .. }) => {
                format!("send `relink approve {code}` to the gateway's concierge, or {new_token}")
            }
            (Phase::Trying { .. }, _) => "trying the token".to_owned(),
            (_, Relink::Refused { status, name, .. }) => {
                let name = name
                    .as_ref()
                    .map(|name| format!(", {name}"))
                    .unwrap_or_default();
                format!("the re-link was refused (HTTP {status}{name}), so {new_token}")
            }
            (_, Relink::NotRequested | Relink::Approved { .. }) => new_token.to_owned(),
        }
    }

    fn handle_probe(&mut self, outcome: Result<(), Failure>, policy: &Policy, now: Moment) -> bool {
        match outcome {
            Ok(()) => {
                self.relink = self
                    .relinked_at(now)
                    .map_or(Relink::NotRequested, |at| Relink::Approved { at });
                self.phase = Phase::Trying {
                    accepted: true,
                    failure: None,
                };
                if self.request == Slot::Out {
                    self.request_again(policy.relink_retry, now);
                }
                true
            }
            // A gateway need not have the probe's route, and then only a poll can tell.
            Err(failure) if failure.is_missing_route() => {
                self.phase = Phase::Trying {
                    accepted: false,
                    failure: None,
                };
                true
            }
            Err(_) => {
                self.schedule_probe(policy, now);
                false
            }
        }
    }

    fn handle_relink_reply(&mut self, reply: RelinkReply, policy: &Policy, now: Moment) {
        self.request_again(policy.relink_retry, now);
        match reply {
            RelinkReply::Parked(code) => {
                self.relink = Relink::Pending { code, at: now };
                self.request = Slot::Idle;
                if !self.awaits(Call::Probe) {
                    self.schedule_probe(policy, now);
                }
            }
            RelinkReply::Refused(status, name) => {
                self.relink = Relink::Refused {
                    status,
                    name,
                    at: now.seconds(),
                }
            }
            RelinkReply::NoIdentity => self.request_again(
                policy.relink_retry.map(|retry| retry.min(IDENTITY_RETRY)),
                now,
            ),
            RelinkReply::NotParked => {}
        }
    }

    fn request_again(&mut self, after: Option<Duration>, now: Moment) {
        self.request = after.map_or(Slot::Idle, |after| Slot::Due(now.steady + after));
    }

    fn schedule_probe(&mut self, policy: &Policy, now: Moment) {
        let next = self.next_probe(policy, now);
        if let Phase::Waiting { probe, .. } = &mut self.phase {
            *probe = next;
        }
    }

    fn next_probe(&self, policy: &Policy, now: Moment) -> Slot {
        let eager =
            matches!(self.relink, Relink::Pending { at, .. } if now.steady - at.steady < EAGER_FOR);
        Slot::Due(
            now.steady
                + policy
                    .probe_every
                    .unwrap_or(if eager { EAGER_PROBE } else { CALM_PROBE }),
        )
    }
}
