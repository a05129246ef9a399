//! Gathers what the senders' caps depend on: the tier map and, while that is broken, who the owner is.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::config::Settings;
use crate::gateway::{Gateway, Rejections};
use crate::message::tier_map::Caps;
use crate::sync::{Shared, blocking};
use crate::workspace::tier_file::TierFile;

/// How long tasks wait for the gateway to name the owner. After that everyone is a guest.
const PATIENCE: Duration = Duration::from_secs(3);
/// A lookup that names nobody is repeated only after this many times what it took, so that intake keeps its pace.
const REST_FACTOR: u32 = 10;

pub struct Trust {
    settings: Arc<Settings>,
    gateway: Arc<Gateway>,
    file: Arc<Shared<Option<TierFile>>>,
    owner: Option<String>,
    next_lookup: Instant,
}

impl Trust {
    pub fn new(settings: Arc<Settings>, gateway: Arc<Gateway>) -> Self {
        Self {
            settings,
            gateway,
            file: Arc::default(),
            owner: None,
            next_lookup: Instant::now(),
        }
    }

    /// The caps as they stand. Call it for each batch, so that an edit applies to the next task.
    pub async fn caps(&mut self) -> Caps {
        let (file, settings) = (self.file.clone(), self.settings.clone());
        let open = move || {
            TierFile::open(
                settings.tier_map.clone(),
                &settings.workspace,
                settings.tier,
            )
        };
        let mut caps = blocking(move || file.lock().get_or_insert_with(open).refresh()).await;
        if !caps.trusts_only_owner() {
            self.owner = None;
        } else if self.owner.is_none() && Instant::now() >= self.next_lookup {
            let start = Instant::now();
            let lookup = tokio::time::timeout(PATIENCE, self.look_up_owner());
            self.owner = lookup.await.ok().flatten();
            if self.owner.is_none() {
                self.next_lookup = Instant::now() + start.elapsed().min(PATIENCE) * REST_FACTOR;
            }
        }
        caps.owner.clone_from(&self.owner);
        caps
    }

    async fn look_up_owner(&self) -> Option<String> {
        let settings = self.settings.clone();
        let agent = blocking(move || settings.identity.agent_id()).await;
        let agents = self.gateway.agents(Rejections::Ignore).await.ok()?;
        owner_in(&agents, agent.as_deref()).map(str::to_owned)
    }
}

/// A bridge that does not know its agent's id can still tell, if every agent listed has the same owner.
fn owner_in<'a>(agents: &'a Value, agent: Option<&str>) -> Option<&'a str> {
    let mut owners = agents["agents"]
        .as_array()?
        .iter()
        .filter(|row| agent.is_none_or(|agent| row["id"] == agent))
        .map(|row| row["owner"].as_str());
    let first = owners.next()?.filter(|owner| !owner.is_empty())?;
    owners.all(|owner| owner == Some(first)).then_some(first)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_owner_is_this_agents_or_else_everyones() {
        let agents =
            |other| json!({"agents": [{"id": "a", "owner": "x"}, {"id": "b", "owner": other}]});
        assert_eq!(owner_in(&agents("y"), Some("b")), Some("y"));
        assert_eq!(owner_in(&agents("y"), None), None);
        assert_eq!(owner_in(&agents("x"), None), Some("x"));
        assert_eq!(owner_in(&agents("x"), Some("c")), None);
    }
}
