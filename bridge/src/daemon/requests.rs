//! Makes the core's requests, with the files that they carry.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use gateway_bridge_core::limits;
use gateway_bridge_core::wire::heartbeat::{HealthRow, Heartbeat, Presence};
use gateway_bridge_core::wire::reply::{DownloadReply, PostReply, Reply, Uploaded};
use gateway_bridge_core::wire::request::Request;
use gateway_bridge_core::wire::subject::Subject;
use serde_json::Value;

use crate::clock::{Clock, SystemClock};
use crate::config::Settings;
use crate::gateway::{Failure, Gateway, Incoming};
use crate::os::files;
use crate::os::threads::blocking;
use crate::workspace::attachment::{self, Unfit};
use crate::workspace::downloads::{self, Allowance, Partial, Unstored};
use crate::workspace::{envelope, host};

/// How much of a download is gathered for one write.
const WRITE_SIZE: usize = 128 << 10;

pub async fn make(
    subject: &Subject,
    request: Request,
    gateway: &Gateway,
    settings: Arc<Settings>,
) -> Reply {
    match request {
        Request::Ack { id, lease } => Reply::Ack(gateway.ack(&id, lease.as_deref()).await),
        Request::AskState(id) => Reply::AskState(gateway.ask_state(&id).await),
        Request::Result {
            id,
            outcome,
            dm_only,
        } => Reply::Result(gateway.post_result(&id, outcome, dm_only).await),
        Request::Delivery(id) => Reply::Delivery(gateway.delivery(&id).await),
        Request::Message(message) => Reply::Message(gateway.post_message(message).await),
        Request::Edit(event_id, message) => {
            Reply::Edit(gateway.edit_message(&event_id, message).await)
        }
        Request::Agents => Reply::Agents(gateway.agents().await),
        Request::Members(room) => Reply::Members(gateway.members(&room).await),
        Request::Heartbeat {
            in_flight,
            health,
            presence,
        } => {
            let body = blocking(move || heartbeat(&settings, in_flight, health, presence)).await;
            Reply::Heartbeat(gateway.heartbeat(&body).await)
        }
        Request::UploadText { room, name, text } => {
            Reply::Upload(gateway.upload(&room, &name, text.as_bytes()).await)
        }
        Request::Upload {
            room,
            path,
            is_shared,
        } => {
            let open = move || {
                let directory = settings.exec.as_ref().map(|exec| &exec.directory);
                let mut roots = vec![settings.workspace.results.clone()];
                roots.extend_from_slice(&settings.attach_roots);
                let attachable =
                    directory.and_then(|it| it.unless_private(settings.home.as_deref()));
                roots.extend(attachable.map(Into::into));
                let key = envelope::key_file(&settings.workspace);
                let file = attachment::open(
                    &path,
                    &roots,
                    directory.map(|it| it.path.as_path()),
                    &[&settings.secret_files[..], &[key]].concat(),
                    settings.home.as_deref(),
                    settings.media.max_bytes,
                )?;
                match is_shared {
                    true => file.unless_secret(),
                    false => Ok(file),
                }
            };
            Reply::Upload(match blocking(open).await {
                Ok(file) => {
                    let (name, size) = (file.file_name.clone(), file.size());
                    gateway.upload_from(&room, &name, file, size).await
                }
                Err(Unfit::ForGood(why)) => Ok(PostReply::Done(Uploaded::BadFile(why))),
                Err(Unfit::ForNow(why)) => Ok(PostReply::Unsent(Failure::Network(why))),
            })
        }
        Request::Download {
            url,
            stem,
            extension,
            party,
        } => {
            let key = match subject {
                Subject::Attachment(id, index) => format!("{id} {index} {url}"),
                _ => url.clone(),
            };
            let path =
                downloads::path_for(&settings.media.directory, &stem, &extension, &key, &party);
            let allowance = Allowance {
                quota: settings.media.quota,
                reserve: limits::reserve(&party, settings.least_free_bytes),
                most_bytes: settings.media.max_bytes,
                party,
            };
            Reply::Download(download(&url, path, allowance, gateway, settings).await)
        }
    }
}

async fn download(
    url: &str,
    path: PathBuf,
    allowance: Allowance,
    gateway: &Gateway,
    settings: Arc<Settings>,
) -> Result<DownloadReply, Failure> {
    let earlier = path.clone();
    // The last process may have been killed before it could record that it had the file.
    let saved = match blocking(move || earlier.symlink_metadata()).await {
        Ok(found) if found.is_file() => Ok(found.len()),
        _ => {
            let incoming = gateway.open_download(url, settings.media.max_bytes).await?;
            save(incoming, path.clone(), allowance, settings).await
        }
    };
    match saved {
        Ok(size) => Ok(DownloadReply::Saved { path, size }),
        Err(Unsaved::Link(failure)) => Err(failure),
        Err(Unsaved::Here(Unstored::PastQuota)) => Ok(DownloadReply::PastQuota),
        Err(Unsaved::Here(Unstored::PastReserve)) => Ok(DownloadReply::PastReserve),
        Err(Unsaved::Here(Unstored::Disk(error))) => Ok(match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => DownloadReply::DiskFull,
            kind => DownloadReply::BadFile(format!("it cannot be saved: {kind}")),
        }),
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Unsaved {
    Link(#[from] Failure),
    Here(#[from] Unstored),
}

/// Gives the file's size.
async fn save(
    mut incoming: Incoming<'_>,
    path: PathBuf,
    allowance: Allowance,
    settings: Arc<Settings>,
) -> Result<u64, Unsaved> {
    let length = incoming.length()?;
    let mut file =
        blocking(move || Partial::create(path, &settings.workspace.instance, length, &allowance))
            .await?;
    let (mut gathered, mut size) = (Vec::new(), 0);
    while let Some(chunk) = incoming.next_chunk().await? {
        size += chunk.len() as u64;
        gathered.extend_from_slice(&chunk);
        if gathered.len() >= WRITE_SIZE {
            (file, gathered) =
                blocking(move || file.write(&gathered).map(|()| (file, gathered))).await?;
            gathered.clear();
        }
    }
    blocking(move || file.write(&gathered).and_then(|()| file.finish())).await?;
    Ok(size)
}

fn heartbeat(
    settings: &Settings,
    in_flight: usize,
    health: Option<HealthRow>,
    presence: Option<Presence>,
) -> Value {
    let read = |name| {
        files::read_json(&settings.workspace.state.join(name), files::SETTINGS_LIMIT)
            .unwrap_or(Some(Value::Null))
    };
    let heartbeat = Heartbeat {
        version: env!("CARGO_PKG_VERSION"),
        provider: &settings.provider,
        tier: settings.tier.as_str(),
        in_flight,
        health,
        presence,
        core: read("core-status.json").unwrap_or_default(),
        signs: (settings.entrypoint.as_ref())
            .and(settings.host_label.as_ref())
            .map(|label| host::core_signs(&settings.workspace, label)),
        report: read("agent-health.json"),
    };
    heartbeat.body(SystemClock.unix_now())
}
