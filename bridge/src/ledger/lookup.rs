//! What is known of an id. The ledger answers, and the directories only where it cannot.

use gateway_bridge_core::disk::Known;
use gateway_bridge_core::tasks::{End, Phase, SourceFile, Task};
use gateway_bridge_core::wire::ids::LocalId;

use super::{Error, Ledger};
use crate::workspace::aliases::Aliases;
use crate::workspace::task_files::{self, Reach};
use crate::workspace::{Workspace, asks, results, undelivered};

/// One for each id, in order. Until the ledger has the history, a new id is checked against the archives.
pub fn look_up(
    ledger: Option<&Ledger>,
    has_history: bool,
    workspace: &Workspace,
    ids: &[LocalId],
) -> Result<Vec<Known>, Error> {
    let (mut known, mut unsure, mut reach) = (Vec::new(), Vec::new(), Reach::Names);
    for id in ids {
        let task = ledger.map_or(Ok(None), |ledger| ledger.task(id))?;
        let phase = task.as_ref().map(Task::phase);
        if matches!(phase, None | Some(Phase::Closed(End::Unknown))) {
            unsure.push(id);
            reach = reach.max(if phase.is_some() {
                Reach::Queue
            } else {
                Reach::Names
            });
        }
        let text = ledger
            .filter(|_| task.as_ref().is_some_and(Task::needs_text))
            .map_or(Ok(None), |ledger| ledger.text(id))?;
        let source = match task.as_ref().and_then(Task::source_file) {
            Some(SourceFile::OfTask(first)) => task_files::text_of(workspace, first)?,
            Some(SourceFile::OfAsk(name)) => asks::read(workspace, name),
            None => None,
        };
        known.push(Known {
            task,
            text,
            source,
            ..Known::default()
        });
    }
    let found = task_files::find(
        workspace,
        unsure,
        if has_history {
            reach
        } else {
            Reach::Everywhere
        },
    )?;
    let aliases = Aliases::new(workspace);
    for (id, known) in ids.iter().zip(&mut known) {
        let is_own = || known.task.is_some() || aliases.parse_own(id.as_str()).is_some();
        let files = found.get(id).filter(|_| is_own());
        known.files = files.cloned().unwrap_or_default();
        known.files.result = results::stamp_and_age(&workspace.result_file(id));
        // Each look costs a new task a system call, and only a task that has ended can have one.
        if known.task.is_some() || known.files.set_aside.is_some() {
            known.decision = undelivered::requested_decision(workspace, id);
        }
        known.is_resend_wanted =
            known.files.result.is_some() && undelivered::is_resend_wanted(workspace, id);
    }
    Ok(known)
}
