//! The files that other programs read, and the promise that they end up as the ledger has it.

use std::collections::BTreeMap;

use gateway_bridge_core::disk::{Fault, Shared, Upgrade};
use gateway_bridge_core::tasks::{End, FoundReview, Import, Phase, ReviewRecord};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::ids::{GatewayId, ReviewId};
use serde_json::{Value, json};

use crate::disk::Dir;
use crate::world::World;

/// Each write is whole and durable.
#[derive(Default)]
pub struct SharedFiles {
    dm: Option<String>,
    pub upgrade: Option<Upgrade>,
    activity: Option<Value>,
    /// Each review's record, and whether it is in the archive.
    reviews: BTreeMap<String, (Value, bool)>,
    owed: BTreeMap<String, String>,
}

impl World {
    pub fn share(&mut self, content: &Shared) -> Result<(), Fault> {
        self.faults.use_space()?;
        match content {
            Shared::Routing(_, dm) => {
                assert!(
                    dm.iter().all(|dm| self.rooms.was_ever_private(dm)),
                    "the owner's file names a room whose members were not checked"
                );
                self.shared.dm = dm.clone();
            }
            Shared::Upgrade(upgrade) => self.shared.upgrade = upgrade.clone(),
            Shared::Activity(activity) => self.shared.activity = Some(activity.clone()),
            Shared::OwedResult(id, Some(body)) => {
                _ = self.shared.owed.insert(id.to_string(), body.clone())
            }
            Shared::OwedResult(id, None) => _ = self.shared.owed.remove(id.as_str()),
            Shared::Review(record) => self.write_review(record)?,
        }
        Ok(())
    }

    fn write_review(&mut self, record: &ReviewRecord) -> Result<(), Fault> {
        let file = self.shared.reviews.entry(record.id.to_string());
        let (file, is_archived) = file.or_insert_with(|| (record.first_keys.clone(), false));
        for (key, value) in record.keys.as_object().expect("keys") {
            file[key] = value.clone();
        }
        if let Some(text) = self.ledger.texts.get(&record.task) {
            file["withheld_body"] = json!(text);
        }
        *is_archived = record.is_over;
        let answer = self.file_with(Dir::Undelivered, &format!("<answer {}>", record.task));
        if let Some(name) = answer.filter(|_| record.is_dealt_with).map(str::to_owned) {
            self.faults.use_archives()?;
            self.disk
                .rename((Dir::Undelivered, &name), (Dir::ResultArchive, &name));
            self.disk.sync_dir(Dir::Undelivered);
        }
        Ok(())
    }

    /// What a new ledger learns from them.
    pub fn import_shared(&self) -> Import {
        let review = |(id, (file, _)): (&String, &(Value, bool))| {
            let id = ReviewId::try_from(id.clone()).expect("an id");
            let mut found = FoundReview::parse(id, file).expect("a record that can be read back");
            found.result = self.disk.stamp(Dir::Results, &found.task.file_name());
            found
        };
        let owed = |(id, body): (&String, &String)| {
            (GatewayId::parse(id).expect("an id"), body != "[no-send]")
        };
        Import {
            reviews: self.shared.reviews.iter().map(review).collect(),
            consumed: self.shared.owed.iter().map(owed).collect(),
            ..Import::default()
        }
    }

    /// The first file that does not yet say what is so.
    pub fn stale_file(&self) -> Option<String> {
        let shared = &self.shared;
        if shared.dm.as_ref() != Some(&self.rooms.dm) || shared.upgrade.is_some() {
            return Some(format!(
                "the owner's files kept {:?} and {:?}",
                shared.dm, shared.upgrade
            ));
        }
        if let Some(id) = shared.owed.keys().next() {
            return Some(format!("the result for {id} stayed owed"));
        }
        let mut tiers = self.checks.published.values().map(|(_, tier)| *tier);
        if self.faults.is_calm && tiers.any(|tier| tier == Tier::Owner) != shared.activity.is_some()
        {
            return Some(format!("the owner's activity is {:?}", shared.activity));
        }
        self.ledger.tasks.values().find_map(|task| {
            let review = task.review.as_ref()?;
            let status = match task.phase() {
                Phase::Closed(End::KeptPrivate) => "kept_private",
                Phase::Closed(End::Released) => "published",
                _ => "publish_failed",
            };
            let event = json!(review.question.as_ref().map(|question| &question.event_id));
            let found = shared.reviews.get(review.id.as_str());
            let agrees = found.is_some_and(|(file, is_archived)| {
                *is_archived
                    && file["status"] == status
                    && file["card_resolution_pending"] != true
                    && (file["dm_event_id"] == event || self.faults.may_lose_ledger)
            });
            (!agrees).then(|| format!("the record of {} stayed {found:?}", task.id))
        })
    }
}
