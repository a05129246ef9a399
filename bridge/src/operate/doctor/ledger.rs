//! The check of the ledger.

use gateway_bridge_core::conditions::Code;

use super::Check;
use crate::ledger::{Error, First, Ledger, Mark};
use crate::workspace::Workspace;

const NAME: &str = "ledger";

/// `None` if there is no ledger yet.
pub fn check(workspace: &Workspace) -> Option<Check> {
    let (path, damaged) = (Ledger::path(workspace), Ledger::damaged_path(workspace));
    let mark = Mark::read(workspace);
    let read = |ledger: Ledger| {
        ledger.check()?;
        let mut unreadable = 0;
        for task in ledger.tasks_since(f64::MIN, First::Earliest) {
            unreadable += usize::from(task?.is_stand_in());
        }
        Ok((ledger.bookmark()?, unreadable))
    };
    let fail = |what: String, fix| Check::fail(NAME, format!("{}: {what}", path.display()), fix);
    Some(match Ledger::read(workspace).transpose()?.and_then(read) {
        Err(error @ Error::Damaged(_)) => {
            // Without the request, a running bridge finds it at its daily check.
            let _ = Ledger::request_check(workspace);
            fail(
                error.to_string(),
                "Start the bridge if it is not running. It salvages every sound row within seconds.",
            )
        }
        Err(error @ Error::Newer(_)) => fail(
            error.to_string(),
            "This release does not start with that ledger.",
        ),
        Err(error) => fail(
            error.to_string(),
            "Make it a file that the bridge's user can read and write.",
        ),
        Ok(_) if damaged.exists() => fail(
            format!(
                "it was damaged and has been salvaged; the damaged copy is {}",
                damaged.display()
            ),
            Code::LedgerDamaged.kind().fix,
        ),
        Ok((bookmark, _)) if mark.is_some_and(|mark| mark.is_ahead_of(&bookmark)) => fail(
            "it is an older copy".to_owned(),
            "Start or restart the bridge, which corrects it from the workspace's files.",
        ),
        Ok((_, 0)) => Check::pass(NAME, "every page is sound"),
        Ok((_, count)) => Check::pass(
            NAME,
            format!(
                "every page is sound; records that cannot be read, and whose ids are kept: {count}"
            ),
        ),
    })
}
