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
pub struct Notice {
    /// Which way things have turned.
    pub event: Turn,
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
pub enum Turn {
    /// Something has gone wrong.
    NeedsPerson,
    /// It is over.
    Recovered,
}

/// The episodes that are not over, or whose end has not been told.
#[derive(Debug, Default)]
pub struct Episodes {
    open: BTreeMap<String, Episode>,
    /// The notice that the command is running for.
    out: Option<(String, Turn)>,
    failures: u32,
    not_before: Duration,
}

#[derive(Debug)]
struct Episode {
    began: Duration,
    is_notified: bool,
    /// What is to be said next, and from when. `None` while it is not known whether the trouble lasts.
    next: Option<(Duration, Notice)>,
}

/// A trouble that holds now.
struct Trouble {
    news_after: Duration,
    notice: Notice,
}

impl Notice {
    fn needs_person(reason: &str, words: String) -> Self {
        Self {
            event: Turn::NeedsPerson,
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
            event: Turn::Recovered,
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
        let turn = match self.event {
            Turn::NeedsPerson => "needs you",
            Turn::Recovered => "has recovered",
        };
        let mut line = serde_json::json!({
            "event": self.event,
            "instance": instance,
            "reason": self.reason,
            "text": format!("The gateway bridge{name} on {host} {turn}: {}", self.words),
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
                let notice = Notice::needs_person(&condition.code, words);
                troubles.insert(
                    condition.code,
                    Trouble {
                        news_after: BLIP,
                        notice,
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
                .take_if(|(_, notice)| notice.event == Turn::NeedsPerson);
            if episode.is_notified {
                episode
                    .next
                    .get_or_insert_with(|| (now + BLIP, Notice::recovered(name)));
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
            episode.next = (!episode.is_notified)
                .then(|| (episode.began + trouble.news_after, trouble.notice));
        }
    }

    /// When [`Self::next_notice`] will have one, if nothing changes.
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

    /// The notice to give now. Its end is reported to [`Self::handle_end`].
    pub fn next_notice(&mut self, now: Duration) -> Option<Notice> {
        self.next_deadline().filter(|due| *due <= now)?;
        let waiting = self
            .open
            .iter()
            .filter_map(|(name, episode)| Some((name, episode.next.as_ref()?)));
        let (name, (_, notice)) = waiting.min_by_key(|(_, (due, _))| *due)?;
        self.out = Some((name.clone(), notice.event));
        Some(notice.clone())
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
            Some((name, Turn::NeedsPerson)) => {
                if let Some(episode) = self.open.get_mut(&name) {
                    (episode.is_notified, episode.next) = (true, None);
                }
            }
            Some((name, Turn::Recovered)) => drop(self.open.remove(&name)),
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
                notice: Notice::needs_person(name, words),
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
            let notice = Notice { approval_code: Some(code), ..Notice::needs_person("relink_pending", words) };
            Some((REJECTED, Trouble { news_after: Duration::ZERO, notice }))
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
