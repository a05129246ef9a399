//! The files in the results directory that are on their way out. Their text stays on disk.

use std::collections::{BTreeMap, BTreeSet};

use super::referral::Referral;
use super::tries::{Purpose, Try};
use crate::disk::{Activity, Look, MessageRecord, Stamp};
use crate::sends::Outgoing;
use crate::tasks::Parts;
use crate::time::Instant;
use crate::wire::ids::{FileId, LocalId};

/// The most files in one look.
const LOOKS_AT_ONCE: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Files {
    by_id: BTreeMap<FileId, Box<File>>,
    by_name: BTreeMap<String, FileId>,
    looks: BTreeSet<(Instant, FileId)>,
    /// The files that are being looked at.
    looking: Option<Vec<FileId>>,
    /// The files that are about to be sent, by when they may have been written. Later files wait for them.
    barriers: BTreeSet<(u64, FileId)>,
    loaded: Vec<FileId>,
    pub unreadable: BTreeSet<FileId>,
    /// The bytes of text that are kept for the files that are being read back.
    pub read_back_bytes: usize,
    last_id: FileId,
}

#[derive(Debug)]
pub(super) struct File {
    pub name: String,
    pub kind: Kind,
    pub stage: Stage,
    pub activity: Activity,
    /// Something has happened to it since the last look began.
    pub is_touched: bool,
    /// How it was at the last look, and since when.
    pub unchanged: Option<(Stamp, Instant)>,
    /// How it was when it was last found whole.
    pub finished: Option<Stamp>,
    /// Its text, while the disk will not take it.
    pub unwritten: Option<(Stamp, String)>,
    /// The file was renamed into place, and has not been written to since.
    pub was_renamed: bool,
    /// What will have been sent of an answer once its last reading has.
    pub reading: Option<Box<Parts>>,
    look_at: Option<Instant>,
    barrier: Option<u64>,
}

#[derive(Debug)]
pub(super) enum Kind {
    /// With its referral to another task's answer, while that is undecided.
    Answer(LocalId, Option<Box<Referral>>),
    /// A result for a task that has ended. Sending it would reach nobody.
    Second(LocalId),
    /// A message, which has a record from when it is about to be claimed.
    Message {
        stem: String,
        record: Option<Box<MessageRecord>>,
    },
}

#[derive(Debug, Default)]
pub(super) enum Stage {
    /// The file waits for a look, for a place, or for something to be found out.
    #[default]
    Waiting,
    /// The file has just been read. Unless it can go at once, it is read again when it can.
    Loaded(Box<Try>),
    /// The send has a place, and waits for the ledger to know that it is about to go.
    Recording(Box<(Purpose, Outgoing)>),
    /// Its request is out.
    Posting(Box<Purpose>),
    /// The gateway has it, and is read back to see whether the room does.
    ReadingBack(ReadBack),
}

/// An answer that is being read back.
#[derive(Debug)]
pub(super) struct ReadBack {
    pub since: Instant,
    pub readings: usize,
    /// How often its task had been served when it was planned.
    pub serves: u32,
    /// Its text, for the archive, should the file be replaced meanwhile.
    pub sent: Option<String>,
}

impl Files {
    pub(super) fn set_stage(&mut self, id: FileId, stage: Stage) {
        if let Some(file) = self.get_mut(id) {
            file.stage = stage;
        }
    }

    /// Gives a file's stage, and leaves it waiting.
    pub(super) fn take_stage(&mut self, id: FileId) -> Option<Stage> {
        Some(std::mem::take(&mut self.get_mut(id)?.stage))
    }

    /// What the request was for that a file had out.
    pub(super) fn take_purpose(&mut self, id: FileId) -> Option<Purpose> {
        match self.take_stage(id)? {
            Stage::Posting(purpose) => Some(*purpose),
            _ => None,
        }
    }

    pub(super) fn add(&mut self, name: String, kind: Kind, activity: Activity) -> FileId {
        self.last_id.0 += 1;
        self.by_name.insert(name.clone(), self.last_id);
        let file = File {
            name,
            kind,
            stage: Stage::Waiting,
            activity,
            is_touched: false,
            unchanged: None,
            finished: None,
            was_renamed: activity == Activity::Renamed,
            reading: None,
            unwritten: None,
            look_at: None,
            barrier: None,
        };
        self.by_id.insert(self.last_id, Box::new(file));
        self.last_id
    }

    pub(super) fn remove(&mut self, id: FileId) -> Option<File> {
        self.look_at(id, None);
        self.set_barrier(id, None);
        self.unreadable.remove(&id);
        let file = self.by_id.remove(&id)?;
        self.by_name.remove(&file.name);
        Some(*file)
    }

    pub(super) fn get(&self, id: FileId) -> Option<&File> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, id: FileId) -> Option<&mut File> {
        self.by_id.get_mut(&id).map(Box::as_mut)
    }

    pub(super) fn find(&self, name: &str) -> Option<FileId> {
        self.by_name.get(name).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (FileId, &File)> {
        self.by_id.iter().map(|(id, file)| (*id, file.as_ref()))
    }

    pub fn records(&self) -> impl Iterator<Item = &MessageRecord> {
        self.by_id.values().filter_map(|file| file.record())
    }

    pub(super) fn rename(&mut self, id: FileId, name: String) {
        if let Some(file) = self.by_id.get_mut(&id) {
            self.by_name
                .remove(&std::mem::replace(&mut file.name, name.clone()));
            self.by_name.insert(name, id);
        }
    }

    /// Sets the time of a file's next look.
    pub(super) fn look_at(&mut self, id: FileId, time: Option<Instant>) {
        if let Some(file) = self.by_id.get_mut(&id) {
            reindex(&mut self.looks, id, &mut file.look_at, time);
        }
    }

    /// A file that was unfinished may have been finished before those that a scan has just found.
    pub(super) fn look_again_if_unfinished(&mut self, id: FileId, now: Instant) {
        if self
            .get(id)
            .is_some_and(|file| file.finished.is_none() && file.unchanged.is_some())
        {
            self.look_at(id, Some(now));
            self.set_barrier(id, Some(0));
        }
    }

    /// Has all that was written from this time on wait for a file.
    pub(super) fn set_barrier(&mut self, id: FileId, from: Option<u64>) {
        if let Some(file) = self.by_id.get_mut(&id) {
            reindex(&mut self.barriers, id, &mut file.barrier, from);
        }
    }

    pub fn barrier(&self) -> Option<u64> {
        self.barriers.first().map(|(from, _)| *from)
    }

    pub(super) fn load(&mut self, id: FileId, next: Try) {
        if let Some(file) = self.by_id.get_mut(&id) {
            file.stage = Stage::Loaded(Box::new(next));
            self.loaded.push(id);
        }
    }

    /// Drops the text of each file that was read and could not go.
    pub fn unload(&mut self) {
        for id in std::mem::take(&mut self.loaded) {
            if let Some(
                file @ File {
                    stage: Stage::Loaded(_),
                    ..
                },
            ) = self.by_id.get_mut(&id).map(Box::as_mut)
            {
                file.stage = Stage::Waiting;
            }
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.looks
            .first()
            .filter(|_| self.looking.is_none())
            .map(|(at, _)| *at)
    }

    /// The looks that are due. Their end is reported to [`Self::end_looks`].
    pub(super) fn begin_looks(&mut self, now: Instant) -> Vec<Look> {
        let due = self
            .looks
            .iter()
            .take_while(|(at, _)| *at <= now)
            .take(LOOKS_AT_ONCE);
        let ids: Vec<_> = due.map(|(_, id)| *id).collect();
        let mut looks = Vec::new();
        for id in &ids {
            self.look_at(*id, None);
            looks.extend(self.by_id.get_mut(id).map(|file| file.begin_look(now)));
        }
        self.looking = Some(ids);
        looks
    }

    pub(super) fn end_looks(&mut self) -> Vec<FileId> {
        self.looking.take().unwrap_or_default()
    }
}

impl File {
    pub(super) fn record(&self) -> Option<&MessageRecord> {
        match &self.kind {
            Kind::Message { record, .. } => record.as_deref(),
            _ => None,
        }
    }

    /// The gateway has a result already, from a try whose reply was lost. What was appended since is still to be sent.
    pub(super) fn fall_back_on(&mut self, first_try: &Parts) {
        if self.finished.is_some_and(|now| first_try.has_grown_to(now)) {
            (self.finished, self.is_touched) = (Some(first_try.stamp), true);
            self.reading = Some(Box::new(first_try.clone()));
        }
    }

    fn begin_look(&mut self, now: Instant) -> Look {
        self.is_touched = false;
        Look {
            name: self.name.clone(),
            activity: self.activity,
            unchanged: self.unchanged.map(|(stamp, since)| (stamp, now - since)),
            finished: self.finished,
        }
    }
}

/// Changes a file's key in an index.
fn reindex<K: Copy + Ord>(
    index: &mut BTreeSet<(K, FileId)>,
    id: FileId,
    key: &mut Option<K>,
    new: Option<K>,
) {
    if let Some(old) = std::mem::replace(key, new) {
        index.remove(&(old, id));
    }
    index.extend(new.map(|new| (new, id)));
}
