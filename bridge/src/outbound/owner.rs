//! Finds the owner's DM: a room with only the agent and its owner in it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::context::Context;
use crate::gateway::{Failure, Rejections};

/// How long "there is none" is believed.
pub const RECHECK: Duration = Duration::from_secs(30);
/// How long a room is believed to be private. Long enough to share one check among a burst of messages.
const PRIVATE_FOR: Duration = Duration::from_secs(1);

/// Looked up when there is something to send, so that the members are checked just before each message.
#[derive(Default)]
pub struct OwnerDm(Mutex<Known>);

#[derive(Default)]
struct Known {
    room: Option<String>,
    checked_at: Option<Instant>,
    rejections: Rejections,
}

impl OwnerDm {
    /// The room. While the gateway cannot be asked, the last good one stands.
    pub async fn room(&self, context: &Arc<Context>) -> Option<String> {
        let mut known = self.0.lock().await;
        let believed_for = if known.room.is_some() {
            PRIVATE_FOR
        } else {
            RECHECK
        };
        if known
            .checked_at
            .is_none_or(|at| at.elapsed() >= believed_for)
        {
            match look_up(context, known.rejections).await {
                Ok(room) => (known.room, known.rejections) = (room, Rejections::Count),
                Err(failure) => known.rejections = Rejections::after(&failure),
            }
            known.checked_at = Some(Instant::now());
        }
        known.room.clone()
    }
}

/// The server of a Matrix id.
pub fn server(id: &str) -> Option<&str> {
    Some(id.split_once(':')?.1)
}

async fn look_up(
    context: &Arc<Context>,
    rejections: Rejections,
) -> Result<Option<String>, Failure> {
    let Some(agent) = context
        .on_disk(|context| context.settings.identity.agent_id())
        .await
    else {
        return Ok(None);
    };
    let agents = context.gateway.agents(rejections).await?;
    let Some((owner, room)) = named_dm(&agents, &agent) else {
        return Ok(None);
    };
    let members = context.gateway.members(room, rejections).await?;
    let private = members.iter().any(|member| member == owner)
        && members
            .iter()
            .all(|member| member == owner || *member == agent);
    Ok(private.then(|| room.to_owned()))
}

fn named_dm<'a>(agents: &'a Value, agent: &str) -> Option<(&'a str, &'a str)> {
    let row = agents["agents"]
        .as_array()?
        .iter()
        .find(|row| row["id"] == agent)?;
    let (owner, room, home) = (
        row["owner"].as_str()?,
        row["owner_dm_room"].as_str()?,
        server(agent)?,
    );
    (server(owner)? == home && server(room)? == home).then_some((owner, room))
}
