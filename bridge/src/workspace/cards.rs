//! The directory of approval cards, which their authors write too. All of it blocks.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gateway_bridge_core::disk::Fault;
use gateway_bridge_core::owner::cards::{
    CARD_LIMIT, CARDS_MEMORY, Card, CardReport, Change, MOST_CARDS, Pressed,
};
use gateway_bridge_core::wire::ids::CardId;
use gateway_bridge_core::wire::json;
use tokio::sync::mpsc::Sender;

use super::Workspace;
use super::watch::Watcher;
use crate::os::{files, private};

const ARCHIVE: &str = "requirements-archive";

/// Where the cards go that are done with.
pub fn archive(workspace: &Workspace) -> PathBuf {
    workspace.state.join("hitl").join(ARCHIVE)
}

pub struct Store {
    /// `state/hitl`.
    root: PathBuf,
    /// Rung when something happens in the directory.
    bell: Sender<()>,
    watcher: Option<Watcher>,
    /// The names that the log has called broken.
    broken: BTreeSet<String>,
}

impl Store {
    pub fn new(workspace: &Workspace, bell: Sender<()>) -> Self {
        Self {
            root: workspace.state.join("hitl"),
            bell,
            watcher: None,
            broken: BTreeSet::new(),
        }
    }

    pub fn change_and_read(&mut self, changes: &[(CardId, Change)], now: f64) -> CardReport {
        let (directory, fault) = (self.root.join("requirements"), |error: &io::Error| {
            Fault::Io(error.to_string())
        });
        let mut outcomes = Vec::new();
        if !changes.is_empty() {
            let lock = private::lock(&directory.join(".lock"));
            outcomes.extend(changes.iter().map(|(id, change)| {
                lock.as_ref().map_err(fault)?;
                let changed = self.change(&directory, id, change, now);
                changed.map_err(|error| fault(&error))
            }));
        }
        let cards = self.read_all(&directory).map_err(files::at(&directory));
        CardReport {
            outcomes,
            unread: cards.as_ref().map_or(0, |(_, unread)| *unread),
            cards: cards.map(|(cards, _)| cards).map_err(|error| fault(&error)),
            is_watched: self.watcher.is_some(),
        }
    }

    fn change(
        &self,
        directory: &Path,
        id: &CardId,
        change: &Change,
        now: f64,
    ) -> io::Result<Option<Pressed>> {
        let name = format!("{id}.json");
        let path = directory.join(&name);
        let Some((before, _)) = read(&path, id.clone()).map_err(files::at(&path))? else {
            return Ok(None);
        };
        let mut card = before.clone();
        let effect = card.apply(change, now);
        if let Some(keys) = effect.keys_to_press {
            let path = self.root.join("actions").join(&name);
            private::replace(&path, keys.to_string().as_bytes())?;
        }
        if card != before {
            private::replace(&path, card.file().to_string().as_bytes())?;
        }
        if effect.archives {
            let archived = self.root.join(ARCHIVE).join(&name);
            files::move_if_present(&path, &archived).map_err(files::at(&archived))?;
        }
        Ok(effect.pressed)
    }

    /// Gives the cards, oldest first, and how many files are past the limit. The watch comes first, so that nothing falls between the two.
    fn read_all(&mut self, directory: &Path) -> io::Result<(Vec<Card>, usize)> {
        if !self
            .watcher
            .as_ref()
            .is_some_and(|w| w.is_watching(directory))
        {
            let bell = self.bell.clone();
            let ring = move |_| _ = bell.try_send(());
            // A directory that cannot be made or watched is read each second instead.
            let _ = files::make_directory(directory);
            self.watcher = Watcher::of_files(directory, ".json", ring).ok();
        }
        let mut names = files::names_in(directory)?;
        names.retain(|name| !name.starts_with('.') && name.ends_with(".json"));
        // Past the limit, the newest are the ones that someone waits on.
        names.sort_by_cached_key(|name| files::age(&directory.join(name)).ok());
        let (mut cards, mut broken) = (Vec::new(), BTreeSet::new());
        let (mut names, mut memory) = (names.into_iter(), 0);
        while cards.len() < MOST_CARDS
            && memory < CARDS_MEMORY
            && let Some(name) = names.next()
        {
            let path = directory.join(&name);
            let id = name.strip_suffix(".json").and_then(CardId::parse);
            match id.and_then(|id| read(&path, id).ok()?) {
                Some((card, size)) => {
                    cards.push(card);
                    memory += size;
                }
                None if !path.exists() => {}
                None => _ = broken.insert(name),
            }
        }
        for name in broken.difference(&self.broken) {
            tracing::warn!(
                "skipping {:?}: it is not an approval card of that id, within {} KiB",
                directory.join(name),
                CARD_LIMIT >> 10
            );
        }
        self.broken = broken;
        cards.reverse();
        Ok((cards, names.len()))
    }
}

/// A card, and the memory that it takes. `None` if it has gone or is no card. An error is the system's, and may pass.
fn read(path: &Path, id: CardId) -> io::Result<Option<(Card, usize)>> {
    match files::read_text_no_follow(path, CARD_LIMIT) {
        Ok(text) => Ok(text.and_then(|text| {
            let card = Card::parse(id, serde_json::from_str(&text).ok()?)?;
            Some((card, text.len() + json::tree_size(&text)))
        })),
        Err(error) if error.raw_os_error().is_none_or(|code| code == libc::ELOOP) => Ok(None),
        Err(error) => Err(error),
    }
}
