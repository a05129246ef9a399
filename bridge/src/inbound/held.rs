//! Tasks marked `ack_first`, which the agent must not see until their ack is accepted.
//!
//! This bridge does not ask for them. One that comes anyway is kept out of sight, so that its ack is true.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::store::{Arrival, Consent};
use crate::context::{Context, Tries};
use crate::gateway::{Ack, POLL_LIMIT};
use crate::ids::LocalId;
use crate::message::served::Served;
use crate::retry::Ladder;
use crate::workspace::files;

pub fn keep(context: &Context, arrival: &Arrival) -> io::Result<()> {
    files::replace_durably(
        &directory(context).join(arrival.id.as_str()),
        arrival.task.raw().as_bytes(),
    )
}

pub fn release(context: &Context, id: &LocalId) -> io::Result<()> {
    files::if_present(fs::remove_file(directory(context).join(id.as_str()))).map(drop)
}

/// Those that an earlier process kept and did not settle.
pub fn left_over(context: &Context) -> Vec<Arrival> {
    let directory = directory(context);
    let names = files::names_in(&directory).unwrap_or_default();
    let texts = names
        .iter()
        .filter_map(|name| files::read_text(&directory.join(name), 4 * POLL_LIMIT).ok()?);
    texts
        .filter_map(|text| Served::parse(&text).ok())
        .map(|task| Arrival::new(context, task))
        .collect()
}

/// Asks the gateway whether the task stands.
pub async fn ack_first(context: Arc<Context>, mut arrival: Arrival) -> Arrival {
    let mut tries = Tries::default();
    while arrival.consent == Consent::Awaited {
        match context
            .gateway
            .ack(
                &arrival.task.id,
                arrival.task.lease_id.as_deref(),
                tries.rejections,
            )
            .await
        {
            Ok(Ack::Confirmed) => arrival.consent = Consent::GivenByAck,
            Ok(Ack::NotLeased | Ack::NoRoute) => {
                tracing::warn!(
                    "dropping {}: the gateway did not accept the ack that it asked for first",
                    arrival.id
                );
                arrival.consent = Consent::Withdrawn;
            }
            Err(failure) => {
                let what = format!("acknowledge {}", arrival.id);
                if context
                    .back_off(&what, Ladder::ACK, &mut tries, &failure)
                    .await
                    .is_none()
                {
                    break;
                }
            }
        }
    }
    arrival
}

fn directory(context: &Context) -> PathBuf {
    context.workspace().state_file("remote-task-held", "")
}
