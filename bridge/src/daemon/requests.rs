//! Makes the core's requests, with the files that they carry.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gateway_bridge_core::wire::request::{Request, Response};
use serde_json::{Value, json};

use crate::config::Settings;
use crate::gateway::{Failure, Gateway};
use crate::os::files;
use crate::os::threads::blocking;
use crate::workspace::attachment;

/// Each is a promise, so none is listed that the bridge does not keep.
const CAPABILITIES: [&str; 5] = [
    "task-ack",
    "heartbeat",
    "result-skip-markers",
    "core-status",
    "team-collaborator",
];
const LONGEST_STATUS: usize = 500;

pub async fn make(
    request: Request,
    gateway: &Gateway,
    settings: Arc<Settings>,
) -> Result<Response, Failure> {
    match request {
        Request::Ack { id, lease } => gateway.ack(&id, lease.as_deref()).await,
        Request::Result { id, outcome } => gateway.post_result(&id, outcome).await,
        Request::Message(message) => gateway.post_message(message).await,
        Request::Agents => gateway.agents().await.map(Response::Agents),
        Request::Members(room) => gateway.members(&room).await.map(Response::Members),
        Request::Heartbeat { in_flight } => {
            let body = blocking(move || heartbeat(&settings, in_flight)).await;
            gateway.heartbeat(&body).await.map(|()| Response::Accepted)
        }
        Request::UploadText { room, name, text } => {
            gateway.upload(&room, &name, text.as_bytes()).await
        }
        Request::Upload { room, path } => {
            let load = move || {
                attachment::load(
                    &path,
                    &settings.workspace.results,
                    settings.home.as_deref(),
                    settings.media.max_bytes,
                )
            };
            match blocking(load).await {
                Ok(file) => gateway.upload(&room, &file.file_name, &file.bytes).await,
                Err(why) => Ok(Response::BadFile(why)),
            }
        }
        Request::Download {
            url,
            stem,
            extension,
        } => {
            let bytes = gateway.download(&url, settings.media.max_bytes).await?;
            let size = bytes.len() as u64;
            Ok(
                match blocking(move || save(&settings.media.directory, &stem, &extension, &bytes))
                    .await
                {
                    Ok(path) => Response::Saved { path, size },
                    Err(error) => Response::BadFile(error.kind().to_string()),
                },
            )
        }
    }
}

/// Private, and synced, since the task's file will name it.
fn save(directory: &Path, stem: &str, extension: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    files::make_directory(directory)?;
    let mut file = tempfile::Builder::new()
        .prefix(&format!("{stem}-"))
        .rand_bytes(8)
        .suffix(extension)
        .tempfile_in(directory)?;
    file.write_all(bytes)?;
    crate::os::syncs::hand_over(file.as_file())?;
    files::sync(directory)?;
    Ok(file.keep()?.1)
}

fn heartbeat(settings: &Settings, in_flight: usize) -> Value {
    let mut body = json!({
        "client": "sutando-gateway-client",
        "protocol_version": 1,
        "provider": settings.provider,
        "tier": settings.tier.as_str(),
        "inflight": in_flight,
        "package_version": env!("CARGO_PKG_VERSION"),
        "capabilities": CAPABILITIES,
    });
    let core = files::read_json(
        &settings.workspace.state.join("core-status.json"),
        files::SETTINGS_LIMIT,
    );
    let core: Value = core.ok().flatten().unwrap_or_default();
    let text = |key: &str| {
        Some(
            core[key]
                .as_str()?
                .trim()
                .chars()
                .take(LONGEST_STATUS)
                .collect::<String>(),
        )
        .filter(|text| !text.is_empty())
    };
    let status = text("status");
    if let Some(step) = text("step").filter(|_| status.as_deref() != Some("idle")) {
        body["step"] = step.into();
    }
    if let Some(status) = status {
        body["status"] = status.into();
    }
    body
}
