//! How each bridge in a workspace stands, from its files alone.

use std::path::PathBuf;

use gateway_classifier::gateway::{self, Action, Assessment, Reason, Record, Verdict, Writer};
use gateway_status::{Agent, AgentState, Condition, State, cause};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::advice::{self, Particulars};
use super::privacy;
use super::terminal::{Palette, Tone, inert, span};
use crate::ledger::Mark;
use crate::os::files;
use crate::workspace::{Workspace, lists, undelivered};
use gateway_bridge_core::wire::ids::Instance;

/// A healthy link with a task this old in the queue points at the worker.
const SLOW_WORKER_S: u64 = 60;

/// One bridge. Times are Unix seconds.
#[derive(Serialize)]
pub struct Standing {
    pub instance: Option<String>,
    #[serde(flatten, serialize_with = "without_conditions")]
    pub assessment: Assessment,
    /// In full, where the assessment has only their codes.
    pub conditions: Vec<Condition>,
    /// The Python bridge names none.
    pub state: Option<State>,
    /// When the reason began to hold, if that is known.
    pub since: Option<u64>,
    pub for_s: Option<u64>,
    pub cause: Option<String>,
    pub error: Option<String>,
    pub next_step: Option<String>,
    pub approval_code: Option<String>,
    pub last_ok_ts: Option<u64>,
    pub gateway: Option<String>,
    pub pid: Option<u64>,
    /// The status file's `agent`, while its bridge runs. `status --all` has that word for the agent's name.
    pub worker: Option<Agent>,
    pub in_flight: usize,
    /// How long the oldest of them has been in the queue unclaimed.
    pub oldest_queued_s: Option<u64>,
    /// `None` if the directory cannot be read.
    pub set_aside: Option<usize>,
    /// How many files an unfinished import of the archives has read.
    pub importing: Option<u64>,
    pub status_file: PathBuf,
    /// When the record was written.
    #[serde(skip)]
    pub ts: Option<u64>,
    #[serde(skip)]
    writer: Writer,
}

fn without_conditions<S: serde::Serializer>(
    assessment: &Assessment,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut keys = serde_json::json!(assessment);
    keys.as_object_mut().map(|keys| keys.remove("conditions"));
    keys.serialize(serializer)
}

/// The named instance, or else each that has a status file, or else the default one.
pub fn instances(workspace: &Workspace) -> Vec<Workspace> {
    let names = files::names_in(&workspace.state).unwrap_or_default();
    let parse = |name: &String| match name.strip_prefix("gateway-status")?.strip_suffix(".json")? {
        "" => Some(Instance::default()),
        suffix => Instance::named(suffix.strip_prefix('.')?),
    };
    let mut found: Vec<_> = names.iter().filter_map(parse).collect();
    found.sort();
    if found.is_empty() || workspace.instance.name().is_some() {
        return vec![workspace.clone()];
    }
    found
        .into_iter()
        .map(|instance| Workspace {
            instance,
            ..workspace.clone()
        })
        .collect()
}

/// Down if any is down, and alive only if all are.
pub fn overall(standings: &[Standing]) -> Verdict {
    let any = |verdict| {
        standings
            .iter()
            .any(|standing| standing.assessment.verdict == verdict)
    };
    [Verdict::Down, Verdict::Unknown]
        .into_iter()
        .find(|verdict| any(*verdict))
        .unwrap_or(Verdict::Alive)
}

impl Standing {
    pub fn read(workspace: &Workspace, now: f64) -> Self {
        let path = workspace.status_file();
        // Read once, so that the verdict and the words around it come from the same record.
        let json = files::read_if_present(&path, files::SETTINGS_LIMIT)
            .ok()
            .flatten()
            .unwrap_or_default();
        let (assessment, record, writer) = match Record::parse(&json) {
            Some(record) => {
                let evidence = gateway::probe(&path, &record);
                (
                    gateway::classify_with_evidence(&record, evidence, now),
                    record,
                    evidence.writer,
                )
            }
            None => (
                gateway::check(&path, now),
                Record::default(),
                Writer::Unknown,
            ),
        };
        let rest: Value = serde_json::from_slice(&json).unwrap_or_default();
        let text = |value: &Value| value.as_str().map(str::to_owned);

        // The reader found that out, and the record knows nothing of it.
        let is_unwritable = assessment.reason == Reason::Storage
            && (writer == Writer::Dead || record.cause.as_deref() != Some(cause::STORAGE));
        let is_current = !is_unwritable
            && !matches!(
                assessment.reason,
                Reason::WriterDead | Reason::Stale | Reason::Frozen
            );
        let conditions: Vec<Condition> = Vec::deserialize(&rest["conditions"]).unwrap_or_default();
        let since = rest["since"].as_u64().filter(|_| is_current);
        let approval_code =
            text(&rest["reenroll"]["approval_code"]).filter(|_| record.relink_pending);
        let particulars = Particulars {
            cause: record.cause.as_deref(),
            cause_detail: rest["cause_detail"].as_str(),
            approval_code: approval_code.as_deref(),
        };
        let mut next_step = advice::for_reason(assessment.reason, &particulars);
        if (assessment.reason, assessment.action) == (Reason::Stale, Action::Human) {
            // What needed a person when it was written still does.
            let then = gateway::classify(&record, record.ts.unwrap_or(now)).reason;
            next_step = advice::for_reason(then, &particulars).map(|step| {
                format!("{step} The bridge has since stopped reporting, so see that it still runs.")
            });
        }
        if is_unwritable {
            next_step = Some(format!(
                "{} is full or read-only. {} Then see that the bridge runs.",
                workspace.state.display(),
                advice::FREE_SPACE
            ));
        } else if let (Reason::Storage, Some(storage)) = (
            assessment.reason,
            conditions.iter().find(|one| one.code == cause::STORAGE),
        ) {
            next_step = Some(format!(
                "{} The bridge then resumes by itself.",
                storage.fix
            ));
        }
        let errors = (record.error.iter()).chain(conditions.iter().map(|one| &one.message));
        let (cause, url) = (record.cause.as_deref(), rest["gateway"].as_str());
        if cfg!(target_os = "macos")
            && let Some(likely) = privacy::likely_cause(cause, url, errors.map(String::as_str))
        {
            next_step = Some(Vec::from_iter([likely].into_iter().chain(next_step)).join(" "));
        }
        let in_flight = lists::in_flight(workspace);
        let queued = in_flight
            .iter()
            .filter_map(|id| workspace.instance.parse_possible(id));
        let mut standing = Self {
            worker: None,
            oldest_queued_s: queued
                .filter_map(|id| Some(files::age(&workspace.task_file(&id)).ok()?.as_secs()))
                .max(),
            instance: workspace.instance.name().map(str::to_owned),
            assessment,
            conditions,
            writer,
            state: record.state,
            since,
            for_s: since.map(|since| (now as u64).saturating_sub(since)),
            next_step,
            approval_code,
            last_ok_ts: record.last_ok_ts.map(|ts| ts as u64),
            ts: record.ts.map(|ts| ts as u64),
            cause: record.cause,
            error: record.error,
            gateway: text(&rest["gateway"]),
            pid: rest["pid"].as_u64(),
            in_flight: in_flight.len(),
            set_aside: undelivered::count(workspace).ok().map(|(all, _)| all),
            importing: Mark::read(workspace)
                .map(|mark| mark.imported)
                .filter(|files| *files > 0),
            status_file: path,
        };
        // The last record of a bridge that was killed or has frozen may still say that a job runs.
        if is_current && standing.is_running() {
            standing.worker = Agent::deserialize(&rest["agent"]).ok();
        }
        standing
    }

    /// Whether its process is known or believed to run.
    pub fn is_running(&self) -> bool {
        self.assessment.verdict != Verdict::Unknown
            && self.writer != Writer::Dead
            && !matches!(
                self.assessment.reason,
                Reason::Stopped | Reason::WriterDead | Reason::Misconfigured
            )
    }

    /// Whether the Python bridge runs here.
    pub fn is_running_python(&self) -> bool {
        self.is_running() && self.state.is_none()
    }

    /// All that is worth showing again when it changes. Times that merely advance are not.
    pub fn gist(&self) -> String {
        let Self {
            instance,
            assessment,
            error,
            next_step,
            pid,
            worker,
            in_flight,
            set_aside,
            ..
        } = self;
        format!(
            "{:?}",
            (
                instance,
                assessment.reason,
                assessment.conditions,
                error,
                next_step,
                pid,
                worker,
                in_flight,
                set_aside,
                self.importing.is_some()
            )
        )
    }

    pub fn render(&self, palette: Palette, now: u64) -> String {
        let verdict = match self.assessment.verdict {
            Verdict::Alive => palette.paint(Tone::Good, "alive"),
            Verdict::Down => palette.paint(Tone::Bad, "down"),
            Verdict::Unknown => palette.paint(Tone::Unsure, "cannot tell"),
        };
        let ago = |time: u64| format!("{} ago", span(now.saturating_sub(time)));
        let how_long = match (self.for_s, self.ts) {
            (Some(seconds), _) => format!(" for {}", span(seconds)),
            (None, Some(ts)) if ts > now + 1 => format!(", dated {} ahead", span(ts - now)),
            (None, Some(ts)) => format!(", last heard from {}", ago(ts)),
            (None, None) => String::new(),
        };
        let name = self.instance.as_deref().unwrap_or("bridge");
        let mut text = format!("{name}: {verdict} ({}){how_long}\n", self.assessment.reason);

        let says_more = !matches!(self.assessment.reason, Reason::Starting | Reason::Stopped);
        let set_aside = match self.set_aside {
            None => "cannot be read".to_owned(),
            Some(0) => "0".to_owned(),
            Some(count) => format!("{count} (see `remote-gateway-bridge outbox`)"),
        };
        let is_slow = |age: &u64| *age >= SLOW_WORKER_S && self.worker.is_none();
        let worker = self.worker.as_ref();
        let in_flight = match self.oldest_queued_s.filter(is_slow) {
            Some(age) => format!(
                "{}, the oldest queued {} ago: see that the worker runs",
                self.in_flight,
                span(age)
            ),
            None => self.in_flight.to_string(),
        };
        for (label, value) in [
            ("cause", self.error.clone().filter(|_| says_more)),
            ("next step", self.next_step.clone()),
            (
                "last good poll",
                self.ts
                    .map(|_| self.last_ok_ts.map_or("never".to_owned(), ago)),
            ),
            ("gateway", self.gateway.clone()),
            (
                "process",
                self.pid
                    .filter(|_| self.is_running())
                    .map(|pid| pid.to_string()),
            ),
            ("agent", worker.map(describe_agent)),
            ("works in", worker.and_then(|agent| agent.directory.clone())),
            ("tasks in flight", Some(in_flight)),
            ("set aside", Some(set_aside)),
            (
                "importing",
                (self.importing).map(|files| format!("the archives, {files} files so far")),
            ),
            ("status file", Some(self.status_file.display().to_string())),
        ] {
            text.extend(value.map(|value| format!("  {label:<16} {}\n", inert(&value))));
        }
        // The cause and the next step have said it.
        let is_said = |one: &Condition| {
            one.code == cause::STORAGE && self.assessment.reason == Reason::Storage
        };
        for one in self.conditions.iter().filter(|one| !is_said(one)) {
            text += &format!(
                "  {} for {}: {}\n    fix: {}\n",
                palette.paint(Tone::Unsure, &inert(&one.code)),
                span(now.saturating_sub(one.since)),
                inert(&one.message),
                inert(&one.fix)
            );
        }
        text
    }
}

fn describe_agent(agent: &Agent) -> String {
    let doing = match agent.state {
        AgentState::Idle => "is idle",
        AgentState::Working => "is working",
        AgentState::Permission => "waits for the owner's approval",
        AgentState::Error => "cannot work",
        AgentState::Terminated => "has stopped",
        _ => "is in a state that this version does not know",
    };
    let name = agent.command.as_deref().unwrap_or("it");
    match (agent.running, agent.waiting) {
        (0, 0) => format!("{name} {doing}"),
        (running, waiting) => format!("{name} {doing}: {running} running, {waiting} waiting"),
    }
}
