//! Results whose task is not in flight. Only the ledger knows whether one is a resend, more of an answer, a second
//! answer, a late one or another program's.

use std::time::Duration;

use super::Outbound;
use super::files::Kind;
use super::scans::SCAN;
use crate::disk::{Activity, Known, Step};
use crate::log_events::LogEvent;
use crate::tasks::{End, Ending, Happening, Phase, Reason, Task};
use crate::wire::ids::LocalId;

/// By now the bridge that a result belongs to would have taken it.
const UNCLAIMED_AFTER: Duration = Duration::from_secs(10 * 60);
/// An answer this late would only puzzle the room.
const TOO_OLD: Duration = Duration::from_secs(24 * 3600);

impl Outbound<'_> {
    pub fn handle_unknown_result(
        &mut self,
        id: LocalId,
        task: Option<Task>,
        known: &Known,
        activity: Option<Activity>,
    ) {
        let (name, now) = (id.file_name(), self.now);
        let Some((stamp, age)) = known.files.result else {
            return;
        };
        if self.state.files.find(&name).is_some() || self.journal.backlog.is_moving(&name, true) {
            return;
        }
        if self
            .journal
            .tasks
            .get(id.as_str())
            .is_some_and(|task| !task.phase().has_ended())
        {
            return self.file_seen(name, activity);
        }
        // If the task were reopened now, the step that puts its files away would still come. A later scan finds it.
        if task
            .as_ref()
            .is_some_and(|task| task.chores.leftovers.is_some())
        {
            return self.state.scans.hasten(now.steady + SCAN);
        }
        if known.is_resend_wanted {
            self.journal.backlog.add(Step::ClearRequest(id.clone()));
            if task.as_ref().is_none_or(Task::may_be_resent) {
                let wire_id = self.context.settings.instance.gateway_id(&id);
                let unknown = || {
                    Task::new(
                        id,
                        wire_id,
                        Phase::Closed(End::Unknown),
                        Happening::Imported,
                        now.wall,
                    )
                };
                let mut task = task.unwrap_or_else(unknown);
                task.resend(now.wall);
                return self.reopen(task, Some(Activity::Renamed));
            }
        }
        // Other bridges and local jobs use the same directories, and their answers must not go to this gateway.
        let Some(mut task) = task.filter(|task| task.origin.is_some()) else {
            // If an old file proved ours after all, it would only be set aside, so it is seldom looked at.
            let pause = if age > TOO_OLD {
                TOO_OLD
            } else {
                UNCLAIMED_AFTER
            };
            return self.state.scans.pass_over(name, now.steady + pause);
        };
        if age <= TOO_OLD && task.goes_on_in(stamp, activity) {
            task.find_more(now.wall);
            self.reopen(task, activity);
        } else if *task.phase() != Phase::Closed(End::Unknown) {
            self.state
                .follow(name, Kind::Second(id), activity, now.steady);
        } else if age > TOO_OLD {
            self.journal.tasks.insert(task);
            self.monitor.log(LogEvent::SettingAside);
            (self.journal).end_task(
                &id,
                Ending::SetAside(Reason::Stale),
                Some((stamp, None)),
                self.monitor,
                now,
            );
        } else if age >= UNCLAIMED_AFTER {
            task.recover_answer(now.wall);
            self.reopen(task, activity);
        } else {
            self.state
                .scans
                .pass_over(name, now.steady + (UNCLAIMED_AFTER - age));
        }
    }

    fn reopen(&mut self, task: Task, activity: Option<Activity>) {
        let name = task.id.file_name();
        self.journal.tasks.insert(task);
        self.file_seen(name, activity);
    }
}
