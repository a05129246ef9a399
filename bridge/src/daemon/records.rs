//! The daemon's hold on the ledger: it is made when first needed, and made again or salvaged if it is lost. All of it blocks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use gateway_bridge_core::disk::{Changes, Fault, Known, Survey};
use gateway_bridge_core::tasks::{Conversation, Predecessor, Task, TaskFiles};
use gateway_bridge_core::wire::ids::{ConversationId, LocalId};

use crate::config::Settings;
use crate::ledger::{self, Bookmark, Error, Gap, Ledger, Mark, Progress};
use crate::workspace::status_file::Writer;

pub struct Records {
    settings: Arc<Settings>,
    /// `None` until it can be opened or made. Answers go out meanwhile, as on a disk that has no space for it.
    ledger: Option<Ledger>,
    last_writer: Option<Writer>,
    /// What the ledger is to say of itself.
    bookmark: Bookmark,
    is_bookmark_saved: bool,
    /// How many ledgers have been lost. An import of the history is good for only one.
    losses: u32,
    /// The ledger was lost after the core had loaded it, so the next commit has every open task.
    is_lost_under_core: bool,
    has_loaded: bool,
    /// What a check found wrong with it.
    damage: Option<String>,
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
                ..Bookmark::default()
            },
            is_bookmark_saved: false,
            losses: 0,
            is_lost_under_core: false,
            has_loaded: false,
            damage: None,
        }
    }

    pub fn survey(&mut self) -> Result<Survey, Fault> {
        let (settings, last, is_first_try) = (
            self.settings.clone(),
            self.last_writer.clone(),
            self.losses == 0,
        );
        let mark = Mark::read(&settings.workspace);
        let (survey, unbroken, commits) = self.read(|ledger| {
            let workspace = &settings.workspace;
            if ledger.is_none() && is_first_try && last.as_ref().is_some_and(Writer::had_ledger) {
                tracing::warn!(
                    "{} is missing or empty; rebuilding it from the workspace's files",
                    Ledger::path(workspace).display()
                );
            }
            // Every bridge writes the status file as it starts, so that shows whether another has run in between.
            let found = ledger.map(Ledger::bookmark).transpose()?;
            let is_older_copy =
                (mark.zip(found.as_ref())).is_some_and(|(mark, found)| mark.is_ahead_of(found));
            let commits = found.as_ref().map_or(0, |found| found.commits);
            let is_copied = mark.is_some_and(|mark| mark.is_copy);
            if is_older_copy {
                tracing::warn!(
                    "{} is an older copy, or has lost its latest writes; rebuilding them from the workspace's files",
                    Ledger::path(workspace).display()
                );
            } else if is_copied {
                tracing::warn!(
                    "{} may have been copied or restored; checking it against the workspace's files",
                    workspace.state.display()
                );
            }
            let mut unbroken = found
                .filter(|found| last.as_ref().is_some_and(|last| last.name == found.writer))
                .filter(|_| mark.is_some() && !is_older_copy && !is_copied);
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
            let gap = unbroken.is_none().then_some(Gap {
                predecessor,
                is_older_copy,
            });
            let survey = ledger::survey(ledger, workspace, agent.as_deref(), gap)?;
            Ok((survey, unbroken.unwrap_or_default(), commits))
        })?;
        (self.bookmark.has_history, self.has_loaded) = (unbroken.has_history, true);
        self.bookmark.progress = unbroken.progress;
        self.bookmark.commits = commits.max(mark.map_or(0, |mark| mark.commits));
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

    /// Those of the conversations that have a record.
    pub fn conversations(
        &mut self,
        ids: &[ConversationId],
    ) -> Result<BTreeMap<ConversationId, Conversation>, Fault> {
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.read(|ledger| {
            let mut found = BTreeMap::new();
            for id in ids {
                let record = ledger.map_or(Ok(None), |ledger| ledger.conversation(id))?;
                found.extend(record.map(|record| (id.clone(), record)));
            }
            Ok(found)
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
            Err(Error::Io(_) | Error::CannotOpen(_)) => {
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
                self.bookmark.progress = Progress::default();
                self.ledger.insert(Ledger::create(workspace)?)
            }
        };
        let mut whole = Cow::Borrowed(changes);
        if self.is_lost_under_core {
            let endings = ledger.endings_apart_from(&changes.tasks, workspace)?;
            whole.to_mut().tasks.extend(endings);
        }
        self.bookmark.commits += 1;
        ledger.commit(&whole, Some(&self.bookmark))?;
        (self.is_bookmark_saved, self.is_lost_under_core) = (true, false);
        // Without it, the next start only reads the files once more.
        let _ = Mark::write(workspace, &self.bookmark);
        Ok(())
    }

    /// How many ledgers came before the one that is open and written, if one is.
    pub fn number(&self) -> Option<u32> {
        self.is_bookmark_saved.then_some(self.losses)
    }

    /// Has the ledger of this number salvaged by the core's next work, since the core must hear of it.
    pub fn note_damage(&mut self, number: u32, how: String) {
        if self.number() == Some(number) {
            self.damage = Some(how);
        }
    }

    /// Whether the core's next work would find the ledger lost.
    pub fn is_in_trouble(&self) -> bool {
        self.damage.is_some() || (self.ledger.iter()).any(|ledger| !ledger.is_in_place())
    }

    /// The number of the ledger whose history is to be imported now, if there is one.
    ///
    /// Not before the first commit, which has the tasks in flight: their files must not be taken for history.
    pub fn wants_history(&self) -> Option<u32> {
        self.number().filter(|_| !self.bookmark.has_history)
    }

    /// How far the import of the history has got.
    pub fn progress(&self) -> Progress {
        self.bookmark.progress.clone()
    }

    /// Adds a piece of the history to the ledger of this number, or with `None`, says that it has it all.
    pub fn add_history(
        &mut self,
        number: u32,
        piece: Option<&BTreeMap<LocalId, TaskFiles>>,
        progress: &Progress,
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
        let bookmark = Bookmark {
            has_history: piece.is_none(),
            progress: piece.map(|_| progress.clone()).unwrap_or_default(),
            ..self.bookmark.clone()
        };
        let commit = |changes| {
            let ledger = self.ledger.as_mut();
            ledger.map_or(Ok(()), |ledger| ledger.commit(&changes, Some(&bookmark)))
        };
        let committed = changes.and_then(commit);
        if let Err(Error::Damaged(how)) = &committed {
            self.note_damage(number, how.clone());
        }
        committed.map_err(|error| self.fault(&error))?;
        let _ = Mark::write(&self.settings.workspace, &bookmark);
        self.bookmark = bookmark;
        Ok(())
    }

    pub fn close(&mut self) {
        if let Some(Err(error)) = self.ledger.take().as_ref().map(Ledger::checkpoint) {
            tracing::debug!("cannot checkpoint the ledger: {error}");
        }
    }

    fn check_place(&mut self) -> Result<(), Fault> {
        let Some(gone) = self.ledger.take_if(|ledger| !ledger.is_in_place()) else {
            let damage = self.damage.clone();
            return self.check(damage.map_or(Ok(()), |how| Err(Error::Damaged(how))));
        };
        tracing::warn!(
            "{} was removed or replaced; rebuilding it from the workspace's files",
            Ledger::path(&self.settings.workspace).display()
        );
        if let Err(error) = gone.abandon() {
            tracing::warn!("cannot remove the old ledger's log: {error}");
        }
        Err(self.lose())
    }

    fn check<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Fault> {
        outcome.map_err(|error| {
            let Error::Damaged(_) = error else {
                return self.fault(&error);
            };
            self.ledger = None;
            match Ledger::salvage(&self.settings.workspace) {
                Ok(kept) => {
                    tracing::warn!(
                        "{}; salvaged {} records and {} more ids, and rebuilding the rest from the workspace's files",
                        self.fault(&error),
                        kept.records,
                        kept.ids
                    );
                    self.lose()
                }
                Err(why) => {
                    // The next work tries again only if it too meets the damage.
                    self.damage = None;
                    Fault::Io(format!("{}, and cannot be salvaged: {why}", self.fault(&error)))
                }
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
        self.bookmark.progress = Progress::default();
        (self.is_lost_under_core, self.damage) = (self.has_loaded, None);
        Fault::LedgerLost
    }

    fn fault(&self, error: &Error) -> Fault {
        Fault::Io(format!(
            "the ledger {}: {error}",
            Ledger::path(&self.settings.workspace).display()
        ))
    }
}
