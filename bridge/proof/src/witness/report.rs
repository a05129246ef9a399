//! What a run found. Times are seconds since it began.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{Reading, Subject};

/// A whole run. It holds no credential.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether every step passed.
    pub passed: bool,
    /// The worst outcome of any step.
    pub outcome: Outcome,
    /// The bridge's command.
    pub bridge: String,
    /// What the user calls this run, such as a pull request's number.
    pub label: Option<String>,
    /// Which build that command ran.
    pub subject: Subject,
    /// The witness's own version.
    pub witness_version: &'static str,
    /// `sandbox` or `live`.
    pub mode: &'static str,
    /// The bridge's settings that were shortened, with their values.
    pub timers: BTreeMap<&'static str, u64>,
    /// `sandbox`, or the live gateway's URL.
    pub gateway: String,
    /// When the run began.
    pub began: String,
    /// How long it took.
    pub duration_s: f64,
    /// The six steps, in order.
    pub steps: Vec<Step>,
    /// Each time that the witness broke the link.
    pub interruptions: Vec<Interruption>,
    /// Each task that was sent.
    pub tasks: Vec<Task>,
    /// Each change in the status file or its verdict.
    pub timeline: Vec<Reading>,
    /// The bridge's last lines of output, unless the run passed.
    pub bridge_output: Vec<String>,
}

impl Report {
    /// What was witnessed and how, a line for each fact that is known.
    pub fn particulars(&self) -> Vec<String> {
        let Subject {
            version,
            version_from,
            executable,
            sha256,
            commit,
            dirty,
        } = &self.subject;
        let version = version
            .as_ref()
            .zip(*version_from)
            .map(|(version, from)| format!("{version} (from its {from})"));
        let state = if *dirty == Some(true) {
            "dirty"
        } else {
            "clean"
        };
        let timers: Vec<_> = self
            .timers
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let facts = [
            ("label", self.label.clone()),
            ("bridge", Some(self.bridge.clone())),
            ("version", version.or(Some("unknown".to_owned()))),
            (
                "sha256",
                sha256
                    .as_ref()
                    .zip(executable.as_ref())
                    .map(|(digest, file)| format!("{digest} ({file})")),
            ),
            (
                "commit",
                commit.as_ref().map(|commit| format!("{commit} ({state})")),
            ),
            (
                "gateway",
                Some(match self.mode {
                    "live" => format!("live, {}", self.gateway),
                    _ => self.gateway.clone(),
                }),
            ),
            ("timers", Some(timers.join(" "))),
            ("witness", Some(self.witness_version.to_owned())),
            ("began", Some(self.began.clone())),
        ];
        let line = |(name, value): (&str, Option<String>)| {
            Some(format!(
                "{name:8} {}",
                value?.replace(char::is_control, " ")
            ))
        };
        facts.into_iter().filter_map(line).collect()
    }

    /// One sentence on how it went.
    pub fn summary(&self) -> String {
        match self
            .steps
            .iter()
            .find(|step| step.outcome == self.outcome && !step.passed)
        {
            None => format!(
                "All {} steps passed in {:.1} s.",
                self.steps.len(),
                self.duration_s
            ),
            Some(step) if step.outcome == Outcome::Failed => {
                format!("Failed at step {} ({}).", step.number, step.name)
            }
            Some(step) => format!(
                "Not proven: step {} ({}) was not observed.",
                step.number, step.name
            ),
        }
    }
}

/// How a check, a step or a run came out, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It was seen to hold.
    Passed,
    /// The witness could not tell.
    NotObserved,
    /// It was seen not to hold.
    Failed,
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Passed => "passed",
            Self::NotObserved => "not observed",
            Self::Failed => "FAILED",
        })
    }
}

/// One step of the recipe.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// From 1.
    pub number: usize,
    /// A fixed name for programs.
    pub name: &'static str,
    /// What it shows.
    pub title: &'static str,
    /// Whether every check passed.
    pub passed: bool,
    /// The worst outcome of any check.
    pub outcome: Outcome,
    /// When it began.
    pub began_s: f64,
    /// When it ended.
    pub ended_s: f64,
    /// What was looked at.
    pub checks: Vec<Check>,
}

/// One claim, and what was seen.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// When it was settled.
    pub at_s: f64,
    /// What should hold.
    pub claim: String,
    /// Whether it did.
    pub outcome: Outcome,
    /// The evidence.
    pub seen: String,
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = match self.outcome {
            Outcome::Passed => "ok",
            Outcome::NotObserved => "??",
            Outcome::Failed => "FAIL",
        };
        write!(out, "{:5.1} s  {mark:4}  {}", self.at_s, self.claim)?;
        if self.seen.is_empty() {
            Ok(())
        } else {
            write!(out, "\n{:15}{}", "", self.seen)
        }
    }
}

/// A time when the witness broke the link.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Interruption {
    /// `restart`, `blip`, `401` or `403`.
    pub name: &'static str,
    /// When the link was broken.
    pub began_s: f64,
    /// When the cause was removed.
    pub mended_s: Option<f64>,
    /// From the break until the bridge served again.
    pub downtime_s: Option<f64>,
    /// The bridge's share of that: from the mending. Null if it served before the owner had confirmed.
    pub recovery_s: Option<f64>,
}

impl fmt::Display for Interruption {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.downtime_s, self.recovery_s) {
            (Some(down), Some(back)) => {
                write!(
                    out,
                    "not serving for {down:.2} s; back {back:.2} s after it was mended"
                )
            }
            (Some(down), None) => write!(out, "not serving for {down:.2} s"),
            (None, _) => write!(out, "not seen to serve again"),
        }
    }
}

/// A task that the witness asked for.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// Where in the recipe it was sent.
    pub when: &'static str,
    /// The text by which it is known.
    #[serde(skip)]
    pub(super) phrase: String,
    /// When it was asked for.
    pub sent_s: f64,
    /// When the gateway accepted its answer.
    pub answered_s: Option<f64>,
    /// How often the gateway served it.
    pub serves: u32,
    /// How often the bridge handed it to the worker.
    pub runs: u32,
    /// How many answers the gateway accepted as new.
    pub answers: u32,
    /// What those counts come to.
    pub fate: TaskOutcome,
}

impl fmt::Display for Task {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}: served {}, run {}, answered {}",
            self.fate, self.serves, self.runs, self.answers
        )
    }
}

/// What became of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskOutcome {
    /// Served, run and answered once.
    Once,
    /// Served more than once, but run and answered once.
    Replayed,
    /// Run or answered more than once.
    Doubled,
    /// Served, and never answered.
    Lost,
    /// The gateway never handed it over.
    #[default]
    NotServed,
}

impl fmt::Display for TaskOutcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Once => "once",
            Self::Replayed => "replayed",
            Self::Doubled => "doubled",
            Self::Lost => "lost",
            Self::NotServed => "not served",
        })
    }
}

/// News of a run, as it happens.
pub enum Progress<'a> {
    /// The bridge has been started.
    Began {
        /// As in [`Report::bridge`].
        bridge: &'a str,
        /// As in [`Report::gateway`].
        gateway: &'a str,
    },
    /// A step begins, with this number and title.
    Step(usize, &'a str),
    /// A check was settled.
    Check(&'a Check),
}
