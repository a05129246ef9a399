//! The ways in which the bridge stops following a file.

use std::time::Duration;

use super::Outbound;
use super::files::{File, Kind};
use super::scans::ROLL_CALL_EVERY;
use crate::disk::{FileMove, MessageRecord};
use crate::host::Host;
use crate::log_events::LogEvent;
use crate::tasks::{Ending, Save};
use crate::text::proactive;
use crate::wire::ids::FileId;
use crate::wire::subject::Subject;

/// Without a watch, only reading a file that was left shows that another message has come under its name.
const READ_AGAIN: Duration = Duration::from_secs(3600);

impl Outbound<'_> {
    /// Ends a file, and has those told who wait for it in vain.
    pub(super) fn end_file(&mut self, id: FileId, ending: Ending, sent: Option<String>) {
        if let (Some(task), Ending::SetAside(reason)) = (self.task_id_of(id), &ending) {
            self.journal.report_answer(&task, reason);
        }
        self.retire_file(id, ending, sent);
    }

    /// Ends a file, and its task if it has one.
    pub(super) fn retire_file(&mut self, id: FileId, mut ending: Ending, sent: Option<String>) {
        let Some(file) = self.drop_file(id) else {
            return;
        };
        if matches!(ending, Ending::SetAside(_)) {
            self.monitor.log(LogEvent::SettingAside);
        }
        let stem = match file.kind {
            Kind::Answer(task, _) => {
                if let (Some(task), Ending::Closed(end)) =
                    (self.journal.tasks.change(&task, Save::Now), &mut ending)
                {
                    if let Some(parts) = task.earlier_parts().and(file.reading.as_ref()) {
                        *end = parts.end;
                    }
                    task.parts = file.reading.map(|mut parts| {
                        (parts.sent_at, parts.was_renamed) = (self.now.wall, file.was_renamed);
                        parts
                    });
                }
                let sent = sent.or(file.unwritten.map(|(_, text)| text));
                let result = file.finished.map(|stamp| (stamp, sent));
                self.journal
                    .end_task(&task, ending, result, self.monitor, self.now);
                // What was written since the file was read is looked at once it has moved.
                self.journal.backlog.is_moving(&file.name, file.is_touched);
                return;
            }
            Kind::Second(task) => task.to_string(),
            Kind::Message { stem, record } => {
                if let Some(record) = record {
                    self.journal.backlog.forget_message(record.claimed.clone());
                    if proactive::parse_claim(&file.name).is_some() {
                        self.journal.backlog.save_message(&MessageRecord {
                            claimed: file.name.clone(),
                            ending: Some(ending.clone()),
                            ..*record
                        });
                    }
                }
                stem
            }
        };
        let file = FileMove {
            name: file.name,
            stem,
            stamp: file.finished,
            ending,
            sent: None,
        };
        self.journal.put_away(file, &self.context.settings.instance);
    }

    pub(super) fn drop_file(&mut self, id: FileId) -> Option<File> {
        self.sends.cancel(&Subject::File(id));
        self.state.files.remove(id)
    }

    /// Whether a file is a message that another bridge is to take if it names no room.
    pub(super) fn is_anothers(&self, file: &File, written: u64) -> bool {
        // A message that is claimed is out of the others' sight, so it stays ours.
        matches!(file.kind, Kind::Message { record: None, .. })
            && !(self.state.other_channels).is_ours(
                &file.name,
                written,
                &self.context.settings.instance,
                self.now,
            )
    }

    pub(super) fn leave_for_now(&mut self, id: FileId, written: u64) {
        if let Some(file) = self.drop_file(id) {
            self.state.other_channels.leave(file.name.clone(), written);
            self.state
                .scans
                .pass_over(file.name, self.now.steady + READ_AGAIN);
        }
    }

    pub(super) fn leave_to_another(&mut self, id: FileId) {
        if let Some(file) = self.drop_file(id) {
            self.state
                .scans
                .pass_over(file.name, self.now.steady + ROLL_CALL_EVERY);
        }
    }

    /// Looks again at each message that was left, and that has become ours.
    pub fn take_up_left_messages(&mut self, host: &Host) {
        for name in
            (self.state.other_channels).take_up(host, &self.context.settings.instance, self.now)
        {
            self.state.scans.pass_over(name, self.now.steady);
            self.state.scans.hasten(self.now.steady);
        }
    }
}
