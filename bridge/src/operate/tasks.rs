//! What became of each task, from the ledger. It only reads, so it is safe beside a running daemon.

use anyhow::{Context, bail};
use gateway_bridge_core::tasks::{End, Happening, Phase, ReviewStage, Task};
use gateway_bridge_core::text::display;
use gateway_bridge_core::text::redact::redact;
use gateway_bridge_core::wire::ids::GatewayId;
use serde::Serialize;

use super::terminal::{inert, local_time, span};
use crate::ledger::Ledger;
use crate::workspace::Workspace;
use crate::workspace::stderr::Stderr;

/// Enough for a stack trace, without pushing the steps off the screen.
const STDERR_LINES: usize = 30;

/// Which tasks to show.
pub struct Filter {
    /// Part of the sender's id or name, or of the room's id, in lower case.
    pub from: Option<String>,
    pub state: Option<String>,
}

/// One task. Times are Unix seconds.
#[derive(Serialize)]
pub struct Entry {
    id: String,
    state: &'static str,
    /// How it ended, or what last happened to it, in words.
    outcome: String,
    sender: Option<String>,
    sender_name: Option<String>,
    room: Option<String>,
    tier: Option<&'static str>,
    received_at: f64,
    ended_at: Option<f64>,
    /// The id of the owner's review, if its answer was withheld.
    review: Option<String>,
    steps: Vec<Step>,
    /// The end of what its hook or its worker's command said. Only for a task that is shown in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr: Option<String>,
    #[serde(skip)]
    phase: Phase,
}

#[derive(Serialize)]
struct Step {
    at: f64,
    step: String,
    detail: String,
    times: u32,
}

/// A person may give the workspace's id, the gateway's, a review's, or the name of the task's file.
pub fn find(ledger: &Ledger, workspace: &Workspace, wanted: &str) -> anyhow::Result<Task> {
    let instance = &workspace.instance;
    for name in [Some(wanted), wanted.strip_suffix(".txt")]
        .into_iter()
        .flatten()
    {
        let served = GatewayId::parse(name).map(|id| instance.local_id(&id));
        let ids = instance.parse_possible(name).into_iter().chain(served);
        let by_id = ids.map(|id| ledger.task(&id));
        let mut found = by_id
            .chain([ledger.reviewed(name)])
            .filter_map(Result::transpose);
        if let Some(task) = found.next() {
            return task
                .with_context(|| format!("cannot read {}", Ledger::path(workspace).display()));
        }
    }
    bail!("no task called {wanted} has come to this bridge")
}

impl Filter {
    pub fn admits(&self, task: &Task) -> bool {
        let names = (task.origin.iter()).flat_map(|origin| {
            [
                &origin.trust.sender,
                &origin.sender_name,
                &origin.trust.room,
            ]
        });
        let is_from = |from| {
            names
                .flatten()
                .any(|name| name.to_lowercase().contains(from))
        };
        (self.state.as_ref()).is_none_or(|state| state == task.phase().state())
            && self.from.as_ref().is_none_or(is_from)
    }
}

impl From<Task> for Entry {
    fn from(task: Task) -> Self {
        let steps = task.story.steps();
        let outcome = match task.phase() {
            Phase::Closed(End::Unknown) if task.is_stand_in() => Happening::Unreadable.to_string(),
            Phase::Closed(End::AskedAgain) => Happening::PassedTo(task.id.reasked()).to_string(),
            Phase::Closed(end) => Happening::Closed(*end).to_string(),
            Phase::SetAside(reason) => Happening::SetAside(reason.clone()).to_string(),
            Phase::HeldForOwner(ReviewStage::Undecided) => {
                match task.review.iter().any(|review| review.question.is_some()) {
                    true => "its answer is withheld, and the owner has been asked".to_owned(),
                    false => {
                        "its answer is withheld, and the owner could not be asked yet".to_owned()
                    }
                }
            }
            Phase::HeldForOwner(_) => Happening::ReleaseAsked.to_string(),
            Phase::Fetching(hold) if hold.awaits_consent => {
                "it is a voice ask, and the gateway has not accepted its ack".to_owned()
            }
            Phase::Fetching(hold) if hold.awaits_trust => Happening::TrustLowered.to_string(),
            Phase::Fetching(_) => {
                "it waits for an attachment, or for an earlier message in its room".to_owned()
            }
            Phase::Queued {
                missing_since: Some(_),
            } => "its file is gone, and no answer has come".to_owned(),
            Phase::Publishing(_) | Phase::Queued { .. } => {
                "the agent has not answered yet".to_owned()
            }
            Phase::Running => "the agent is working on it".to_owned(),
            Phase::Sending(_) => steps
                .last()
                .map(|step| step.what.to_string())
                .unwrap_or_default(),
        };
        let origin = task.origin.as_ref();
        Self {
            id: task.id.to_string(),
            state: task.phase().state(),
            outcome,
            sender: origin.and_then(|origin| origin.trust.sender.clone()),
            sender_name: origin.and_then(|origin| origin.sender_name.clone()),
            room: task.room().map(str::to_owned),
            tier: origin.map(|origin| origin.trust.tier.as_str()),
            received_at: task.story.began(),
            ended_at: ended_at(&task),
            review: task.review.as_ref().map(|review| review.id.to_string()),
            steps: steps
                .iter()
                .map(|step| Step {
                    at: step.at,
                    step: step.what.code().to_owned(),
                    detail: step.what.to_string(),
                    times: step.repeats.saturating_add(1),
                })
                .collect(),
            stderr: None,
            phase: task.phase().clone(),
        }
    }
}

/// The heading of a table of [`cells`].
pub const HEADING: [&str; 7] = ["ID", "CAME", "FROM", "ROOM", "TIER", "STATE", "TOOK"];

/// A task's line in a table.
pub fn cells(task: &Task, now: f64) -> [String; 7] {
    /// A sender chooses some of these, and must not push the other columns off the screen.
    const WIDEST: usize = 48;
    let cell = |value: Option<&str>| inert(value.unwrap_or("-")).chars().take(WIDEST).collect();
    let (came, trust) = (
        task.story.began(),
        task.origin.as_ref().map(|origin| &origin.trust),
    );
    let took = |until: f64| span((until - came) as u64);
    let took = match ended_at(task) {
        Some(at) => took(at),
        None if !task.phase().has_ended() => format!("{} so far", took(now)),
        None => "-".to_owned(),
    };
    [
        task.id.to_string(),
        local_time(came as u64),
        cell(trust.and_then(|trust| trust.sender.as_deref())),
        cell(task.room()),
        cell(trust.map(|trust| trust.tier.as_str())),
        task.phase().state().to_owned(),
        took,
    ]
}

fn ended_at(task: &Task) -> Option<f64> {
    let mut steps = task.story.steps().iter();
    let ending =
        steps.rfind(|step| matches!(step.what, Happening::Closed(_) | Happening::SetAside(_)));
    Some(ending.filter(|_| task.phase().has_ended())?.at)
}

impl Entry {
    /// With its command's standard error, less whatever looks like a credential.
    pub fn with_stderr(self, Stderr(said): &Stderr) -> Self {
        let stderr = (!said.trim().is_empty()).then(|| redact(said).0.into_owned());
        Self { stderr, ..self }
    }

    /// All that is known, with each step.
    pub fn render(&self) -> String {
        let mut text = format!("{}: {}, {}\n", self.id, self.state, inert(&self.outcome));
        let name = self
            .sender_name
            .as_ref()
            .map(|name| format!(", self-named \"{}\"", display::name(name).replace('"', "'")))
            .unwrap_or_default();
        let sender = self.sender.as_deref().map(|id| display::id(id) + &name);
        let room = self.room.as_deref().map(display::id);
        for (label, value) in [
            ("from", sender.as_deref()),
            ("room", room.as_deref()),
            ("tier", self.tier),
            ("review", self.review.as_deref()),
        ] {
            text.extend(value.map(|value| format!("  {label}  {}\n", inert(value))));
        }
        for Step {
            at, detail, times, ..
        } in &self.steps
        {
            let again = if *times > 1 {
                format!(" ({times} times)")
            } else {
                String::new()
            };
            text += &format!("  {}  {}{again}\n", local_time(*at as u64), inert(detail));
        }
        if let Some(stderr) = &self.stderr {
            let lines: Vec<_> = stderr.trim_end().lines().collect();
            text += "The end of its command's standard error:\n";
            for line in &lines[lines.len().saturating_sub(STDERR_LINES)..] {
                text += &format!("  | {}\n", inert(line));
            }
        }
        if matches!(self.phase, Phase::SetAside(_)) {
            text += &format!(
                "To read the result, run `remote-gateway-bridge outbox show {}`.\n",
                self.id
            );
        }
        if self.phase == Phase::HeldForOwner(ReviewStage::Undecided) {
            text += &format!(
                "To read the answer, run `remote-gateway-bridge outbox show {0}`. To post it, run `remote-gateway-bridge outbox release {0}`.\n",
                self.id
            );
        }
        text
    }
}
