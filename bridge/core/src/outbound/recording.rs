//! What the files on their way out need of the journal's job: syncs, claims, and the record of a request before it goes.

use std::time::Duration;

use super::files::{Kind, Stage};
use super::{Outbound, State};
use crate::disk::{Fault, FileMove, MessageRecord, Step, StepResult};
use crate::journal::FileSteps;
use crate::log_events::LogEvent;
use crate::sends::Rest;
use crate::tasks::{Attempts, Ending, Reason};
use crate::text::proactive;
use crate::time::{Instant, Moment};
use crate::wire::ids::FileId;
use crate::wire::subject::Subject;

/// A worker seldom syncs its answer, and a power cut would empty one that is still here after this long.
const PRESERVE_AFTER: Duration = Duration::from_millis(250);
/// New tasks wait for the job under way, so it syncs no more than this.
const PRESERVED_AT_ONCE: usize = 256;

/// The record of a message that is about to be claimed.
pub(super) fn new_record(stem: &str, pid: u32, id: FileId, now: Moment) -> MessageRecord {
    MessageRecord {
        // The id keeps apart two messages of one name, should the clock stand still.
        claimed: proactive::claimed_name(stem, pid, now.nanoseconds() + id.0),
        attempts: Attempts::default(),
        ending: None,
    }
}

impl State {
    /// When the job is next needed.
    pub fn next_record_deadline(&self) -> Option<Instant> {
        let at_once = (!self.unrecorded.is_empty()).then_some(Instant::ORIGIN);
        at_once.or(self.unpreserved.front().map(|(due, _)| *due))
    }

    /// The names of the results that are due a sync.
    pub fn take_unpreserved(&mut self, now: Instant) -> Vec<String> {
        let due = self.unpreserved.iter().take_while(|(due, _)| *due <= now);
        let count = due.take(PRESERVED_AT_ONCE).count();
        let due = self.unpreserved.drain(..count);
        due.filter_map(|(_, id)| Some(self.files.get(id)?.name.clone()))
            .collect()
    }

    pub fn handle_unpreserved(&mut self, names: &[String], now: Instant) {
        for id in Vec::from_iter(names.iter().filter_map(|name| self.files.find(name))) {
            self.preserve_later(id, now);
        }
    }

    /// What the job that is about to start must do. Its end is reported to [`Outbound::start_recorded`].
    pub fn begin_record(&mut self, now: Instant) -> FileSteps {
        self.recording = std::mem::take(&mut self.unrecorded);
        let records = self
            .recording
            .iter()
            .filter_map(|id| self.files.get(*id)?.record());
        FileSteps {
            claimed: records.map(|record| record.claimed.clone()).collect(),
            claims: self
                .recording
                .iter()
                .filter_map(|id| self.claim_step(*id))
                .collect(),
            preserve: self.take_unpreserved(now),
        }
    }

    /// Drops the syncs of files that have gone, so that they cause no job.
    pub fn forget_gone_files(&mut self) {
        let gone = self
            .unpreserved
            .iter()
            .take_while(|(_, file)| self.files.get(*file).is_none());
        self.unpreserved.drain(..gone.count());
    }

    pub(super) fn preserve_later(&mut self, file: FileId, now: Instant) {
        self.unpreserved.push_back((now + PRESERVE_AFTER, file));
    }

    fn claim_step(&self, id: FileId) -> Option<Step> {
        let file = self.files.get(id)?;
        Some(Step::Claim {
            name: file.name.clone(),
            claimed: file
                .record()
                .filter(|record| record.claimed != file.name)?
                .claimed
                .clone(),
            stamp: file.finished?,
        })
    }
}

impl Outbound<'_> {
    /// Takes in what came of claiming a message. Gives the fault, if it is one of the disk.
    pub fn handle_claim(
        &mut self,
        name: &str,
        claimed: String,
        result: StepResult,
    ) -> Option<Fault> {
        let id = self.state.files.find(name)?;
        let is_touched = self.state.files.get(id)?.is_touched;
        match result {
            StepResult::Done => {
                self.state.files.rename(id, claimed);
                if proactive::parse_claim(name).is_some() {
                    self.journal.backlog.forget_message(name.to_owned());
                }
                if is_touched {
                    self.file_seen(name.to_owned(), None);
                }
            }
            // Another bridge took it, or it has been written again.
            StepResult::Failed(Fault::Changed) => {
                self.drop_file(id);
                self.journal.backlog.forget_message(claimed);
                self.state.scans.hasten(self.now.steady);
            }
            other => return other.into_fault(),
        }
        None
    }

    /// Sends the requests that waited for the job. Those that it failed to record wait until `retry_at`.
    pub fn start_recorded(&mut self, is_synced: bool, retry_at: Instant) {
        for id in std::mem::take(&mut self.state.recording) {
            let is_recorded = is_synced && self.state.claim_step(id).is_none();
            let Some(Stage::Recording(next)) = self.state.files.take_stage(id) else {
                continue;
            };
            let (subject, (purpose, outgoing)) = (Subject::File(id), *next);
            if self.sends.start_recorded(
                &subject,
                is_recorded && self.context.is_running(),
                self.now.steady,
            ) {
                self.await_reply(id, purpose);
                continue;
            }
            self.set_started(id, &purpose, false);
            match is_recorded {
                true => self.sends.queue(&subject, outgoing),
                false => self.sends.rest(&subject, retry_at, Rest::InFull),
            }
        }
    }

    /// At a stop: syncs the results that stay, and undoes the claims of messages of which nothing has gone.
    ///
    /// The Python bridge may be the next to run, and it knows a message only by its own name.
    pub fn wind_down(&mut self) {
        let is_untouched = |record: &MessageRecord| record.attempts == Attempts::default();
        let waiting = (self.state.files.iter()).filter(|(_, file)| {
            matches!(file.stage, Stage::Waiting) && file.record().is_some_and(is_untouched)
        });
        for id in Vec::from_iter(waiting.map(|(id, _)| id)) {
            if let Some(file) = self.drop_file(id)
                && let Some((stem, _)) = proactive::parse_claim(&file.name)
            {
                self.journal.backlog.add(Step::HandBack {
                    name: format!("{stem}.txt"),
                    claimed: file.name,
                });
            }
        }
        self.state
            .unpreserved
            .iter_mut()
            .for_each(|(due, _)| *due = self.now.steady);
    }

    /// Takes up the messages that a process had claimed when it ended.
    pub fn resume_messages(&mut self, abandoned: Vec<String>, mut records: Vec<MessageRecord>) {
        let settings = &self.context.settings;
        for (name, number) in abandoned.into_iter().zip(0..) {
            let Some(stem) = proactive::parse_claim(&name).map(|(stem, _)| stem.to_owned()) else {
                continue;
            };
            let record = (records.iter().position(|record| record.claimed == name))
                .map(|at| records.swap_remove(at));
            let ending = match record {
                Some(MessageRecord {
                    ending: Some(ending),
                    ..
                }) => ending,
                // The message is claimed afresh before its next request, so that no other bridge takes it for
                // abandoned.
                Some(record) if !record.attempts.message_started => {
                    let record = Some(Box::new(MessageRecord {
                        attempts: record.attempts,
                        ..new_record(&stem, settings.pid, FileId(number), self.now)
                    }));
                    self.state
                        .follow(name, Kind::Message { stem, record }, None, self.now.steady);
                    continue;
                }
                _ => {
                    self.monitor.log(LogEvent::SettingAside);
                    Ending::SetAside(Reason::PerhapsPosted(
                        "its sender ended while posting it".to_owned(),
                    ))
                }
            };
            let file = FileMove {
                name,
                stem,
                stamp: None,
                ending,
                sent: None,
            };
            self.journal.put_away(file, &settings.instance);
        }
        records
            .into_iter()
            .for_each(|record| self.journal.backlog.forget_message(record.claimed));
    }
}
