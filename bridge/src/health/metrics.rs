//! The metrics, in Prometheus's text format 0.0.4.
//!
//! Every scraper reads that format. `promtool check metrics` finds fault with the OpenMetrics that client crates
//! write. Label values are the program's own fixed codes, so none needs escaping.

use std::collections::BTreeMap;

use gateway_bridge_core::conditions::Code;
use gateway_classifier::gateway::{Action, Verdict};
use gateway_status::{Agent, AgentState};

use super::Health;
use crate::daemon::Observer;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(Health { status, assessment }: &Health, observer: &Observer) -> String {
    let mut page = Page::default();
    page.family(
        "build_info",
        "The bridge's version.",
        [(format!("{{version=\"{}\"}}", env!("CARGO_PKG_VERSION")), 1)],
    );
    page.single(
        "alive",
        "1 if the verdict is alive.",
        Some((assessment.verdict == Verdict::Alive).into()),
    );
    page.family(
        "action",
        "1 for what should be done now.",
        [Action::None, Action::Wait, Action::Human, Action::Restart].map(|action| {
            (
                format!("{{action=\"{action}\"}}"),
                (action == assessment.action).into(),
            )
        }),
    );
    let (reason, cause) = (assessment.reason, status.cause.as_deref().unwrap_or("none"));
    page.family(
        "condition",
        "Why the verdict is as it is.",
        [(format!("{{reason=\"{reason}\",cause=\"{cause}\"}}"), 1)],
    );
    let actions = BTreeMap::from(Code::ALL.map(|code| (code.kind().word, code.kind().action)));
    page.family(
        "condition_active",
        "1 while this keeps messages from their answers.",
        actions.into_iter().map(|(code, action)| {
            (
                format!("{{code=\"{code}\",action=\"{action}\"}}"),
                assessment.conditions.contains(code).into(),
            )
        }),
    );
    page.family(
        "condition_since_timestamp_seconds",
        "When it began.",
        status
            .conditions
            .iter()
            .map(|one| (format!("{{code=\"{}\"}}", one.code), one.since)),
    );
    page.single(
        "state_since_timestamp_seconds",
        "When the link's state began.",
        status.since,
    );
    page.single(
        "last_poll_timestamp_seconds",
        "When the last poll completed.",
        status.last_ok_ts,
    );
    page.single(
        "backoff_seconds",
        "The delay after the last failed poll.",
        Some(status.backoff_s),
    );
    page.single(
        "tasks_in_flight",
        "Tasks that wait for an answer.",
        observer.in_flight().map(|count| count as u64),
    );
    page.single(
        "outbox_files",
        "Results that lie set aside.",
        observer.set_aside().map(|count| count as u64),
    );
    if let Some(agent) = &status.agent {
        page.agent(agent);
    }

    let counters = &observer.counters;
    for (name, help, counter) in [
        (
            "polls_completed_total",
            "Polls that completed.",
            &counters.polls_completed,
        ),
        (
            "polls_failed_total",
            "Polls that failed or were rejected.",
            &counters.polls_failed,
        ),
        (
            "tasks_published_total",
            "Task files published.",
            &counters.tasks_published,
        ),
        (
            "tasks_repeated_total",
            "Tasks that the gateway served again.",
            &counters.tasks_repeated,
        ),
        (
            "results_accepted_total",
            "Results that the gateway accepted.",
            &counters.results_accepted,
        ),
        (
            "results_set_aside_total",
            "Results and messages that were set aside.",
            &counters.results_set_aside,
        ),
        (
            "retries_total",
            "Acks, results and messages that failed and were to be tried again.",
            &counters.retries,
        ),
        (
            "notify_failures_total",
            "Runs of the notify command that failed.",
            &counters.notify_failures,
        ),
    ] {
        page.single(name, help, Some(counter.get()));
    }
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn agent(&mut self, agent: &Agent) {
        self.family(
            "agent_state",
            "1 for what the built-in worker's agent is doing.",
            AgentState::WRITTEN.iter().map(|state| {
                (
                    format!("{{state=\"{}\"}}", state.as_str()),
                    (*state == agent.state).into(),
                )
            }),
        );
        self.single("agent_running", "Jobs that run.", Some(agent.running));
        self.single(
            "agent_waiting",
            "Tasks that wait for their turn.",
            Some(agent.waiting),
        );
    }

    /// A value that is not known has no sample.
    fn single(&mut self, name: &str, help: &str, value: Option<u64>) {
        self.family(name, help, value.map(|value| (String::new(), value)));
    }

    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let name = format!("gateway_bridge_{name}");
        self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self.0.extend(
            samples
                .into_iter()
                .map(|(labels, value)| format!("{name}{labels} {value}\n")),
        );
    }
}
