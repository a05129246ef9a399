//! When to fetch a person: once for each episode of a trouble, and once more when it is over.
//!
//! Every time here is on the workspace's own clock, which leaves out sleep and goes on across restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use gateway_status::{State, cause};
use serde::Serialize;

use crate::conditions::{Code, Conditions};
use crate::link::Report;
use crate::retry::Ladder;
use crate::time::Instant;

/// What is over sooner is a blip. It is also how long a rejection waits for its approval code.
const BLIP: Duration = Duration::from_secs(5);
const LONG_OUTAGE: Duration = Duration::from_secs(600);
/// More than there are kinds of trouble, so that only a damaged record is cut short.
const MOST_INHERITED: usize = 64;

const REJECTED: &str = "auth_rejected";
const OUTAGE: &str = "outage";
const MISCONFIGURED: &str = "misconfigured";

/// What the notify command is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alert {
    /// Which way things have turned.
    pub event: AlertKind,
    /// The verdict's reason, or the condition's code.
    pub reason: String,
    /// What happened and what to do, in sentences.
    pub words: String,
    /// What the owner sends to approve a re-link.
    pub approval_code: Option<String>,
}

/// The start or the end of an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// Something has gone wrong.
    NeedsPerson,
    /// The episode is over.
    Recovered,
}

/// The episodes that are not over, or whose end has not been told.
#[derive(Debug, Default)]
pub struct Episodes {
    open: BTreeMap<String, Episode>,
    /// The alert that the command is running for.
    out: Option<(String, AlertKind)>,
    failures: u32,
    not_before: Duration,
}

#[derive(Debug)]
struct Episode {
    began: Duration,
    is_notified: bool,
    /// What is to be said next, and from when. `None` while it is not known whether the trouble lasts.
    next: Option<(Duration, Alert)>,
}

/// A trouble that holds now.
struct Trouble {
    news_after: Duration,
    alert: Alert,
}

impl Alert {
    fn needs_person(reason: &str, words: String) -> Self {
        Self {
            event: AlertKind::NeedsPerson,
            reason: reason.to_owned(),
            words,
            approval_code: None,
        }
    }

    fn recovered(reason: &str) -> Self {
        let over = match Code::named(reason) {
            Some(code) if !code.stalls_link() => code.kind().over,
            _ => "it is serving again",
        };
        Self {
            event: AlertKind::Recovered,
            ..Self::needs_person(reason, format!("{over}."))
        }
    }

    /// What `doctor --notify` sends.
    pub fn test() -> Self {
        Self::needs_person(
            "test",
            "this is only a test, and nothing is wrong.".to_owned(),
        )
    }

    /// The command's input: one line of JSON.
    pub fn line(&self, instance: Option<&str>, host: &str) -> String {
        let name = instance.map(|name| format!(" {name}")).unwrap_or_default();
        let change = match self.event {
            AlertKind::NeedsPerson => "needs you",
            AlertKind::Recovered => "has recovered",
        };
        let mut line = serde_json::json!({
            "event": self.event,
            "instance": instance,
            "reason": self.reason,
            "text": format!("The gateway bridge{name} on {host} {change}: {}", self.words),
        });
        if let Some(code) = &self.approval_code {
            line["approval_code"] = code.as_str().into();
        }
        format!("{line}\n")
    }
}

impl Episodes {
    /// Goes on from what the last process recorded.
    pub fn resume(records: &[gateway_status::Episode], now: Duration) -> Self {
        let resume = |record: &gateway_status::Episode| {
            let began = Duration::from_secs(record.began_s).min(now);
            (
                record.reason.clone(),
                Episode {
                    began,
                    is_notified: record.notified,
                    next: None,
                },
            )
        };
        Self {
            open: records.iter().take(MOST_INHERITED).map(resume).collect(),
            ..Self::default()
        }
    }

    /// What the next process needs to know.
    pub fn records(&self) -> Vec<gateway_status::Episode> {
        let record = |(reason, episode): (&String, &Episode)| {
            gateway_status::Episode::new(reason, episode.began.as_secs(), episode.is_notified)
        };
        self.open.iter().map(record).collect()
    }

    /// Takes in how things stand. `steady` is the clock of the conditions.
    pub fn observe(
        &mut self,
        link: &Report,
        conditions: &Conditions,
        steady: Instant,
        now: Duration,
    ) {
        let mut troubles = BTreeMap::new();
        for condition in conditions.news(steady) {
            if !Code::named(&condition.code).is_some_and(|code| follows_from(link, code)) {
                let words = format!("{}. {}", condition.message, condition.fix);
                let alert = Alert::needs_person(&condition.code, words);
                troubles.insert(
                    condition.code,
                    Trouble {
                        news_after: BLIP,
                        alert,
                    },
                );
            }
        }
        troubles.extend(link_trouble(link).map(|(name, trouble)| (name.to_owned(), trouble)));

        self.open.retain(|name, episode| {
            if troubles.contains_key(name) {
                return true;
            }
            // Neither a restart nor some other fault is a recovery. Only a link that serves shows one.
            if !link.connected() || conditions.iter().any(|(code, _)| code.kind().word == name) {
                episode.next = None;
                return true;
            }
            episode
                .next
                .take_if(|(_, alert)| alert.event == AlertKind::NeedsPerson);
            if episode.is_notified {
                episode
                    .next
                    .get_or_insert_with(|| (now + BLIP, Alert::recovered(name)));
            }
            episode.is_notified || self.out.as_ref().is_some_and(|(out, _)| out == name)
        });
        for (name, trouble) in troubles {
            let new = Episode {
                began: now,
                is_notified: false,
                next: None,
            };
            let episode = self.open.entry(name).or_insert(new);
            episode.next =
                (!episode.is_notified).then(|| (episode.began + trouble.news_after, trouble.alert));
        }
    }

    /// When [`Self::next_alert`] will have one, if nothing changes.
    pub fn next_deadline(&self) -> Option<Duration> {
        let times = self
            .open
            .values()
            .filter_map(|episode| Some(episode.next.as_ref()?.0));
        Some(
            times
                .min()
                .filter(|_| self.out.is_none())?
                .max(self.not_before),
        )
    }

    /// The alert to give now. Its end is reported to [`Self::handle_end`].
    pub fn next_alert(&mut self, now: Duration) -> Option<Alert> {
        self.next_deadline().filter(|due| *due <= now)?;
        let waiting = self
            .open
            .iter()
            .filter_map(|(name, episode)| Some((name, episode.next.as_ref()?)));
        let (name, (_, alert)) = waiting.min_by_key(|(_, (due, _))| *due)?;
        self.out = Some((name.clone(), alert.event));
        Some(alert.clone())
    }

    /// Whether the command is running.
    pub fn is_notifying(&self) -> bool {
        self.out.is_some()
    }

    /// Takes in the command's end. Gives how many times in a row it has failed.
    pub fn handle_end(&mut self, succeeded: bool, now: Duration) -> u32 {
        match self.out.take() {
            _ if !succeeded => {
                self.failures = self.failures.saturating_add(1);
                self.not_before = now + Ladder::NOTIFY.delay(self.failures, None);
                return self.failures;
            }
            Some((name, AlertKind::NeedsPerson)) => {
                if let Some(episode) = self.open.get_mut(&name) {
                    (episode.is_notified, episode.next) = (true, None);
                }
            }
            Some((name, AlertKind::Recovered)) => drop(self.open.remove(&name)),
            None => {}
        }
        self.failures = 0;
        0
    }
}

/// Whether a condition is only what the link's own trouble brings with it. That is told, and one message is enough.
fn follows_from(link: &Report, code: Code) -> bool {
    match code {
        Code::SendsFailing => !link.connected(),
        Code::Record
        | Code::PutAway
        | Code::StatusFile
        | Code::LowDisk
        | Code::UnreadableResult => link.cause.as_deref() == Some(cause::STORAGE),
        _ => false,
    }
}

/// What the link itself has to say, under its episode's name. A storage fault is a condition.
fn link_trouble(link: &Report) -> Option<(&'static str, Trouble)> {
    let error = link.error.as_deref().unwrap_or_default();
    let trouble = |name, news_after, words| {
        Some((
            name,
            Trouble {
                news_after,
                alert: Alert::needs_person(name, words),
            },
        ))
    };
    let code = link
        .reenroll
        .as_ref()
        .and_then(|claim| claim.approval_code.clone());
    match (link.state, link.cause.as_deref(), code) {
        (State::AuthWait, _, Some(code)) => {
            let words = format!(
                "the gateway rejected its token. As the agent's owner, send `relink approve {code}` to the \
                 gateway's concierge, or give the bridge a new token."
            );
            let alert = Alert { approval_code: Some(code), ..Alert::needs_person("relink_pending", words) };
            Some((REJECTED, Trouble { news_after: Duration::ZERO, alert }))
        }
        (State::AuthWait, ..) => trouble(
            REJECTED,
            BLIP,
            "the gateway rejected its token. Give it a new one, or see whether `remote-gateway-bridge status` has a \
             code to approve."
                .to_owned(),
        ),
        (State::Stopped, Some(cause::CONFIG), _) => {
            let why = error.trim_start_matches("FATAL: ");
            trouble(MISCONFIGURED, Duration::ZERO, format!("it cannot run: {why}. Mend that, then start it again."))
        }
        (State::Stalled, Some(cause::STORAGE), _) => None,
        (State::BackingOff | State::Stalled, ..) => trouble(
            OUTAGE,
            LONG_OUTAGE,
            format!("it has not reached the gateway for ten minutes ({error}). It keeps trying: check the network and the gateway."),
        ),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use gateway_status::Reenroll;

    use super::*;
    use crate::time::Moment;

    fn link(state: State) -> Report {
        Report {
            state,
            since: 0,
            last_ok_ts: None,
            backoff_s: 0,
            cause: None,
            cause_detail: None,
            error: None,
            rejected_status: None,
            reenroll: None,
            is_overdue: false,
        }
    }

    /// Shows it this link, and conditions that have held since second 0. Gives the alert that is due.
    fn observe(
        episodes: &mut Episodes,
        link: &Report,
        codes: &[Code],
        second: u64,
    ) -> Option<Alert> {
        let mut conditions = Conditions::default();
        let start = Moment {
            steady: Instant::ORIGIN,
            wall: 0.0,
        };
        for code in codes {
            conditions.raise(*code, "it fails".to_owned().into(), start);
        }
        let now = Duration::from_secs(second);
        episodes.observe(link, &conditions, start.steady + now, now);
        episodes.next_alert(now)
    }

    fn told_of(reason: &str) -> Episodes {
        Episodes::resume(
            &[gateway_status::Episode::new(reason, 0, true)],
            Duration::ZERO,
        )
    }

    #[test]
    fn a_recovery_says_what_is_true_again() {
        for (reason, words) in [
            ("disk_low", "the disk has room again."),
            (cause::STORAGE, "it is serving again."),
            ("outage", "it is serving again."),
        ] {
            let (mut episodes, serving) = (told_of(reason), link(State::Serving));
            assert_eq!(observe(&mut episodes, &serving, &[], 0), None);
            let alert = observe(&mut episodes, &serving, &[], 5).unwrap();
            assert_eq!((alert.event, &*alert.words), (AlertKind::Recovered, words));
        }
    }

    #[test]
    fn nothing_has_recovered_until_the_link_serves_and_the_condition_is_gone() {
        for (reason, state, codes) in [
            ("outage", State::Starting, &[][..]),
            // It is too young to be news.
            ("archive_failing", State::Serving, &[Code::PutAway]),
        ] {
            let mut episodes = told_of(reason);
            for second in [0, 10] {
                assert_eq!(observe(&mut episodes, &link(state), codes, second), None);
            }
        }
    }

    #[test]
    fn a_trouble_that_ends_while_it_is_being_told_gets_its_recovery() {
        let (mut episodes, serving) = (Episodes::default(), link(State::Serving));
        observe(&mut episodes, &serving, &[Code::LowDisk], 0);
        assert!(observe(&mut episodes, &serving, &[Code::LowDisk], 5).is_some());
        observe(&mut episodes, &serving, &[], 6);
        assert!(episodes.is_notifying());
        episodes.handle_end(true, Duration::from_secs(7));
        assert!(!episodes.is_notifying());
        observe(&mut episodes, &serving, &[], 7);
        let alert = observe(&mut episodes, &serving, &[], 12).unwrap();
        assert_eq!(
            (alert.event, &*alert.reason),
            (AlertKind::Recovered, "disk_low")
        );
    }

    #[test]
    fn failing_sends_are_an_episode_of_their_own_only_while_the_link_serves() {
        for (state, reason) in [
            (State::Serving, "sends_failing"),
            (State::BackingOff, "outage"),
        ] {
            let mut episodes = Episodes::default();
            observe(&mut episodes, &link(state), &[Code::SendsFailing], 600);
            let reasons = episodes.records().into_iter().map(|episode| episode.reason);
            assert_eq!(reasons.collect::<Vec<_>>(), [reason]);
        }
    }

    #[test]
    fn an_outage_is_told_after_ten_minutes() {
        for state in [State::BackingOff, State::Stalled] {
            let mut episodes = Episodes::default();
            let mut reason_at =
                |second| Some(observe(&mut episodes, &link(state), &[], second)?.reason);
            assert_eq!([reason_at(0), reason_at(599)], [None, None]);
            assert_eq!(reason_at(600).as_deref(), Some("outage"));
        }
    }

    #[test]
    fn an_approval_code_is_told_at_once_in_a_field_of_its_own() {
        let rejected = Report {
            reenroll: Some(Reenroll::pending("ABCD".to_owned(), 0)),
            ..link(State::AuthWait)
        };
        let alert = observe(&mut Episodes::default(), &rejected, &[], 0).unwrap();
        assert_eq!(alert.reason, "relink_pending");
        assert_eq!(alert.approval_code.as_deref(), Some("ABCD"));
    }
}
