//! The daemon's hold on the ledger: it is made when first needed, and made again if it is lost. All of it blocks.

use std::collections::BTreeMap;
use std::sync::Arc;

use gateway_bridge_core::disk::{Changes, Fault, Known, Survey};
use gateway_bridge_core::tasks::{Predecessor, Task, TaskFiles};
use gateway_bridge_core::wire::ids::LocalId;

use crate::config::Settings;
use crate::ledger::{self, Bookmark, Error, Ledger};
use crate::workspace::status_file::Writer;

pub struct Records {
    settings: Arc<Settings>,
    /// `None` until it can be opened or made. Answers go out meanwhile, as on a disk that has no room for it.
    ledger: Option<Ledger>,
    last_writer: Option<Writer>,
    /// What the ledger is to say of itself.
    bookmark: Bookmark,
    is_bookmark_saved: bool,
    /// How many ledgers have been lost. An import of the history is good for only one.
    losses: u32,
}

impl Records {
    /// `writer` names this process, and `last_writer` is the one that last wrote the status file.
    pub fn new(settings: Arc<Settings>, writer: String, last_writer: Option<Writer>) -> Self {
        Self {
            settings,
            ledger: None,
            last_writer,
            bookmark: Bookmark {
                writer,
                has_history: false,
            },
            is_bookmark_saved: false,
            losses: 0,
        }
    }

    pub fn survey(&mut self) -> Result<Survey, Fault> {
        let (settings, last, is_first_try) = (
            self.settings.clone(),
            self.last_writer.clone(),
            self.losses == 0,
        );
        let (survey, has_history) = self.read(|ledger| {
            let workspace = &settings.workspace;
            if ledger.is_none() && is_first_try && last.as_ref().is_some_and(Writer::had_ledger) {
                tracing::warn!(
                    "{} is missing or empty; rebuilding it from the workspace's files",
                    Ledger::path(workspace).display()
                );
            }
            // Every bridge writes the status file as it starts, so that shows whether another has run in between.
            let found = ledger.map(Ledger::bookmark).transpose()?;
            let mut unbroken =
                found.filter(|found| last.as_ref().is_some_and(|last| last.name == found.writer));
            if let (Some(ledger), Some(_)) = (ledger, &unbroken)
                && ledger::has_lost_tasks(ledger, workspace)?
            {
                tracing::warn!(
                    "{} has lost its latest writes; rebuilding them from the workspace's files",
                    Ledger::path(workspace).display()
                );
                unbroken = None;
            }
            let predecessor = match &last {
                Some(last) if last.is_first_release() => Predecessor::FirstRelease,
                _ => Predecessor::Other,
            };
            let agent = settings.identity.agent_id();
            let survey = ledger::survey(
                ledger,
                workspace,
                agent.as_deref(),
                unbroken.is_none().then_some(predecessor),
            )?;
            Ok((survey, unbroken.is_some_and(|found| found.has_history)))
        })?;
        self.bookmark.has_history = has_history;
        Ok(survey)
    }

    pub fn look_up(&mut self, ids: &[LocalId]) -> Result<Vec<Known>, Fault> {
        let (settings, has_history) = (self.settings.clone(), self.bookmark.has_history);
        self.read(|ledger| {
            ledger::look_up(
                ledger,
                has_history && ledger.is_some(),
                &settings.workspace,
                ids,
            )
        })
    }

    /// The tasks of the reviews that have these names.
    pub fn reviewed(&mut self, names: &[String]) -> Result<Vec<Task>, Fault> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        self.read(|ledger| {
            let found = ledger
                .into_iter()
                .flat_map(|ledger| names.iter().map(|name| ledger.reviewed(name)));
            found.filter_map(Result::transpose).collect()
        })
    }

    /// The answer that is under review for a task.
    pub fn withheld(&self, id: &LocalId) -> Result<Option<String>, Fault> {
        let text = self
            .ledger
            .as_ref()
            .map_or(Ok(None), |ledger| ledger.text(id));
        text.map_err(|error| self.fault(&error))
    }

    fn read<T>(
        &mut self,
        read: impl FnOnce(Option<&Ledger>) -> Result<T, Error>,
    ) -> Result<T, Fault> {
        self.check_place()?;
        let outcome = match self.open() {
            Ok(()) => read(self.ledger.as_ref()),
            // A full disk can still be read.
            Err(Error::Io(_)) => {
                Ledger::read(&self.settings.workspace).and_then(|ledger| read(ledger.as_ref()))
            }
            Err(error) => Err(error),
        };
        self.check(outcome)
    }

    fn open(&mut self) -> Result<(), Error> {
        if self.ledger.is_none() {
            self.ledger = Ledger::take_over(&self.settings.workspace)?;
        }
        Ok(())
    }

    pub fn commit(&mut self, changes: &Changes) -> Result<(), Fault> {
        self.check_place()?;
        let committed = self.try_commit(changes);
        self.check(committed)
    }

    fn try_commit(&mut self, changes: &Changes) -> Result<(), Error> {
        self.open()?;
        let workspace = &self.settings.workspace;
        let ledger = match &mut self.ledger {
            Some(ledger) => ledger,
            None => {
                (self.bookmark.has_history, self.is_bookmark_saved) = (false, false);
                self.ledger.insert(Ledger::create(workspace)?)
            }
        };
        ledger.commit(
            changes,
            Some(&self.bookmark).filter(|_| !self.is_bookmark_saved),
        )?;
        self.is_bookmark_saved = true;
        Ok(())
    }

    /// The number of the ledger whose history is to be imported now, if there is one.
    ///
    /// Not before the first commit, which has the tasks in flight: their files must not be taken for history.
    pub fn wants_history(&self) -> Option<u32> {
        (self.is_bookmark_saved && !self.bookmark.has_history).then_some(self.losses)
    }

    /// Adds a piece of the history to the ledger of this number, or with `None`, says that it has it all.
    pub fn add_history(
        &mut self,
        number: u32,
        piece: Option<&BTreeMap<LocalId, TaskFiles>>,
        now: f64,
    ) -> Result<(), Fault> {
        let (Some(ledger), true) = (&self.ledger, self.wants_history() == Some(number)) else {
            return Err(Fault::LedgerLost);
        };
        let changes = match piece {
            Some(piece) => ledger.changes_for(
                piece,
                &self.settings.workspace,
                self.settings.identity.agent_id().as_deref(),
                now,
            ),
            None => ledger::forget_imported(ledger, &self.settings.workspace)
                .map(|()| Changes::default()),
        };
        let whole = Bookmark {
            has_history: true,
            ..self.bookmark.clone()
        };
        let (bookmark, ledger) = (piece.is_none().then_some(&whole), self.ledger.as_mut());
        // Damage is left for the core's own work to meet, since the core must hear of it.
        let committed = changes
            .and_then(|changes| ledger.map_or(Ok(()), |ledger| ledger.commit(&changes, bookmark)));
        committed.map_err(|error| self.fault(&error))?;
        self.bookmark.has_history = piece.is_none();
        Ok(())
    }

    pub fn close(&mut self) {
        if let Some(Err(error)) = self.ledger.take().as_ref().map(Ledger::checkpoint) {
            tracing::debug!("cannot checkpoint the ledger: {error}");
        }
    }

    fn check_place(&mut self) -> Result<(), Fault> {
        if self.ledger.as_ref().is_none_or(Ledger::is_in_place) {
            return Ok(());
        }
        tracing::warn!(
            "{} was removed; rebuilding it from the workspace's files",
            Ledger::path(&self.settings.workspace).display()
        );
        Err(self.lose())
    }

    fn check<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Fault> {
        outcome.map_err(|error| {
            let Error::Damaged(_) = error else {
                return self.fault(&error);
            };
            self.ledger = None;
            match Ledger::discard(&self.settings.workspace) {
                Ok(kept) => {
                    tracing::warn!(
                        "{}; rebuilding it from the workspace's files, and keeping it as {}",
                        self.fault(&error),
                        kept.display()
                    );
                    self.lose()
                }
                Err(error) => self.fault(&error.into()),
            }
        })
    }

    fn lose(&mut self) -> Fault {
        (
            self.ledger,
            self.bookmark.has_history,
            self.is_bookmark_saved,
        ) = (None, false, false);
        self.losses += 1;
        Fault::LedgerLost
    }

    fn fault(&self, error: &Error) -> Fault {
        Fault::Io(format!(
            "the ledger {}: {error}",
            Ledger::path(&self.settings.workspace).display()
        ))
    }
}
