//! The apparatus, and the few moves from which the recipe is made.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use secrecy::ExposeSecret;
use tokio::task::JoinSet;

use super::bridge::Bridge;
use super::ledger::Ledger;
use super::owner::{Credential, Deed, Owner};
use super::probe::Probe;
use super::secrets::Secrets;
use super::tap::{Heard, Tap};
use super::worker::Worker;
use super::{
    Check, Clock, GLANCE, Interruption, Notes, Outcome, Plan, Progress, Reading, Report, Step,
    Subject, milliseconds,
};

/// The recipe cannot go on. The check that says why has been recorded.
pub struct Halt;

pub struct Bench<'a> {
    pub bridge: Bridge,
    pub tap: Tap,
    pub probe: Arc<Probe>,
    pub ledger: Notes<Ledger>,
    pub clock: Clock,
    pub patience: Duration,
    /// The bridge's poll wait, and the length of a round of its auth wait.
    pub pace: Duration,
    pub interruptions: Vec<Interruption>,
    subject: Subject,
    owner: Owner,
    credential: Credential,
    secrets: Secrets,
    timeline: Notes<Vec<Reading>>,
    checks: Vec<Check>,
    progress: &'a mut dyn FnMut(Progress<'_>),
    began: jiff::Timestamp,
    _background: JoinSet<()>,
}

impl<'a> Bench<'a> {
    /// Starts the gateway's side, the bridge, the worker and the probe.
    pub async fn set_up(
        plan: Plan,
        progress: &'a mut dyn FnMut(Progress<'_>),
    ) -> anyhow::Result<Self> {
        let command = plan.command.clone();
        let subject = tokio::task::spawn_blocking(move || Subject::of(&command)).await?;
        let (clock, began) = (Clock(Instant::now()), jiff::Timestamp::now());
        let (secrets, ledger, timeline) = (Secrets::default(), Notes::default(), Notes::default());
        let owner = Owner::of(plan.live).await?;
        let credential = owner.credential()?;
        secrets.add(credential.secret.expose_secret());
        let tap = Tap::open(&credential.url, clock, ledger.clone()).await?;

        // Gentler on a gateway that others share.
        let pace = Duration::from_secs(if owner.is_live() { 2 } else { 1 });
        let mut bridge = Bridge::new(&plan.command, tap.url.clone(), owner.agent_id(), pace)?;
        bridge
            .give_secret(credential.secret.expose_secret())
            .context("cannot write the scratch token file")?;
        bridge
            .start()
            .with_context(|| format!("cannot start `{}`", secrets.clean(&bridge.label())))?;

        let file = bridge.path("state").join("gateway-status.json");
        let probe = Arc::new(Probe {
            file,
            clock,
            secrets: secrets.clone(),
        });
        let mut worker = Worker::new(bridge.path("tasks"), bridge.path("results"), ledger.clone());
        let (sampler, samples) = (probe.clone(), timeline.clone());
        let mut background = JoinSet::new();
        background.spawn(async move {
            loop {
                sampler.read(&mut samples.lock());
                worker.answer_new_tasks();
                tokio::time::sleep(GLANCE).await;
            }
        });

        let bench = Self {
            bridge,
            tap,
            probe,
            ledger,
            clock,
            patience: plan.patience,
            pace,
            interruptions: Vec::new(),
            subject,
            owner,
            credential,
            secrets,
            timeline,
            checks: Vec::new(),
            progress,
            began,
            _background: background,
        };
        let (bridge, gateway) = bench.labels();
        (bench.progress)(Progress::Began {
            bridge: &bridge,
            gateway: &gateway,
        });
        Ok(bench)
    }

    /// Reads the status file now.
    pub fn read(&self) -> Reading {
        self.probe.read(&mut self.timeline.lock())
    }

    /// Every change that was read after `at_s`.
    pub fn readings_since(&self, at_s: f64) -> Vec<Reading> {
        self.timeline
            .lock()
            .iter()
            .filter(|reading| reading.at_s > at_s)
            .cloned()
            .collect()
    }

    pub fn heard(&self) -> Heard {
        self.tap.heard.lock().clone()
    }

    /// What it comes to when the gateway does not play its part. Only a live one may be to blame.
    pub fn gateways_fault(&self) -> Outcome {
        if self.owner.is_live() {
            Outcome::NotObserved
        } else {
            Outcome::Failed
        }
    }

    pub fn record(&mut self, outcome: Outcome, claim: impl Display, seen: impl Display) {
        let (claim, seen) = (claim.to_string(), self.secrets.clean(&seen.to_string()));
        let check = Check {
            at_s: self.clock.now(),
            claim,
            outcome,
            seen,
        };
        (self.progress)(Progress::Check(&check));
        self.checks.push(check);
    }

    pub fn check(&mut self, holds: bool, claim: impl Display, seen: impl Display) {
        self.record(
            if holds {
                Outcome::Passed
            } else {
                Outcome::Failed
            },
            claim,
            seen,
        );
    }

    pub fn halt(&mut self, outcome: Outcome, claim: impl Display, seen: impl Display) -> Halt {
        self.record(outcome, claim, seen);
        Halt
    }

    /// Looks until `look` finds something, or `limit` has passed. A bridge that exits fails `claim`.
    pub async fn watch<T>(
        &mut self,
        claim: &str,
        limit: Duration,
        mut look: impl FnMut(&Self) -> Option<T>,
    ) -> Result<Option<T>, Halt> {
        let began = Instant::now();
        loop {
            if let Some(found) = look(self) {
                return Ok(Some(found));
            } else if let Some(status) = self.bridge.exit() {
                return Err(self.halt(
                    Outcome::Failed,
                    claim,
                    format_args!("the bridge ended ({status})"),
                ));
            } else if began.elapsed() >= limit {
                return Ok(None);
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    /// Waits for something that the bridge owes. It is not blamed while the gateway is out of reach.
    pub async fn expect<T>(
        &mut self,
        claim: &str,
        look: impl FnMut(&Self) -> Option<T>,
    ) -> Result<T, Halt> {
        let patience = self.patience;
        self.watch(claim, patience, look)
            .await?
            .ok_or_else(|| match self.heard().trouble {
                Some(trouble) => self.halt(
                    self.gateways_fault(),
                    claim,
                    format_args!("the gateway failed: {trouble}"),
                ),
                None => {
                    let seen = format!("not within {} s: {}", patience.as_secs(), self.read());
                    self.halt(Outcome::Failed, claim, seen)
                }
            })
    }

    /// Lets time pass while the probe goes on. A bridge that exits fails `claim`.
    pub async fn hold(&mut self, claim: &str, time: Duration) -> Result<(), Halt> {
        self.watch(claim, time, |_| None::<()>).await.map(drop)
    }

    /// Has the gateway's owner act. If they do not, `claim` is not observed.
    pub async fn have_owner(&mut self, claim: &str, deed: Deed<'_>) -> Result<(), Halt> {
        let done = self.owner.perform(deed, self.patience, &self.secrets).await;
        done.map_err(|why| self.halt(Outcome::NotObserved, claim, format_args!("{why:#}")))
    }

    /// Hands the bridge the credential that the owner has just issued.
    pub fn adopt_new_credential(&mut self) -> anyhow::Result<()> {
        let new = self.owner.credential()?;
        let secret = new.secret.expose_secret();
        self.secrets.add(secret);
        ensure!(
            new.url == self.credential.url,
            "the token file now names another gateway"
        );
        ensure!(
            secret != self.credential.secret.expose_secret(),
            "the token file still holds the old credential"
        );
        self.bridge
            .give_secret(secret)
            .context("cannot write the scratch token file")?;
        self.credential = new;
        Ok(())
    }

    pub fn interrupted(&mut self, name: &'static str, began_s: f64) {
        self.interruptions.push(Interruption {
            name,
            began_s,
            mended_s: None,
            downtime_s: None,
            recovery_s: None,
        });
    }

    /// Closes the latest interruption. `serving_s` is when the bridge served again, if it did.
    pub fn mended(&mut self, mended_s: f64, serving_s: Option<f64>) {
        if let Some(latest) = self.interruptions.last_mut() {
            latest.mended_s = Some(serving_s.map_or(mended_s, |at| at.min(mended_s)));
            latest.downtime_s = serving_s.map(|at| milliseconds(at - latest.began_s));
            latest.recovery_s = serving_s
                .map(|at| milliseconds(at - mended_s))
                .filter(|time| *time >= 0.0);
        }
    }

    /// Runs one step, and gathers the checks that it makes.
    pub async fn step(
        &mut self,
        (number, name, title): (usize, &'static str, &'static str),
        body: impl AsyncFnOnce(&mut Self),
    ) -> Step {
        (self.progress)(Progress::Step(number, title));
        let began_s = self.clock.now();
        body(self).await;
        let checks = std::mem::take(&mut self.checks);
        let outcome = checks
            .iter()
            .map(|check| check.outcome)
            .max()
            .unwrap_or(Outcome::NotObserved);
        let (passed, ended_s) = (outcome == Outcome::Passed, self.clock.now());
        Step {
            number,
            name,
            title,
            passed,
            outcome,
            began_s,
            ended_s,
            checks,
        }
    }

    pub fn into_report(self, steps: Vec<Step>) -> Report {
        let outcome = steps
            .iter()
            .map(|step| step.outcome)
            .max()
            .unwrap_or(Outcome::NotObserved);
        let passed = outcome == Outcome::Passed;
        // A bridge logs its approval code, and a report is made to be published.
        self.heard()
            .codes
            .iter()
            .for_each(|code| self.secrets.add(code));
        let output = if passed {
            Vec::new()
        } else {
            self.bridge.log_tail().unwrap_or_default()
        };
        let (bridge, gateway) = self.labels();
        let (tasks, timeline) = (self.ledger.lock().tasks(), self.timeline.lock().clone());
        Report {
            label: None,
            subject: self.subject(),
            witness_version: env!("CARGO_PKG_VERSION"),
            mode: if self.owner.is_live() {
                "live"
            } else {
                "sandbox"
            },
            timers: self.bridge.timers().into(),
            passed,
            outcome,
            bridge,
            gateway,
            began: format!("{:.0}", self.began),
            duration_s: self.clock.now(),
            steps,
            interruptions: self.interruptions,
            tasks,
            timeline,
            bridge_output: output.iter().map(|line| self.secrets.clean(line)).collect(),
        }
    }

    /// What the running bridge says of itself counts for more than what lies beside its file.
    fn subject(&self) -> Subject {
        let mut subject = self.subject.clone();
        if let Some(version) = self.heard().version.filter(|version| !version.is_empty()) {
            (subject.version, subject.version_from) = (Some(version), Some("heartbeat"));
        }
        let texts = [
            &mut subject.version,
            &mut subject.executable,
            &mut subject.commit,
        ];
        for text in texts.into_iter().flatten() {
            *text = self.secrets.clean(text).chars().take(128).collect();
        }
        subject
    }

    fn labels(&self) -> (String, String) {
        let gateway = if self.owner.is_live() {
            self.credential.url.as_str()
        } else {
            "sandbox"
        };
        (
            self.secrets.clean(&self.bridge.label()),
            self.secrets.clean(gateway),
        )
    }
}
