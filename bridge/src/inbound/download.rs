//! Fetches a task's attachment.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use url::Url;

use super::store::{Arrival, Attachment};
use crate::context::Context;
use crate::message::media::{Download, MediaMarker};
use crate::workspace::files;

/// Makes one try. After any failure the task is queued all the same.
pub async fn fetch(
    context: Arc<Context>,
    mut arrival: Arrival,
    marker: MediaMarker,
    url: Url,
) -> Arrival {
    let saved = match context
        .gateway
        .download(url, context.settings.media.max_bytes)
        .await
    {
        Ok(bytes) => {
            let save = move |context: &Context| {
                Ok(Download {
                    path: save(context, &marker, &bytes)?,
                    size: bytes.len() as u64,
                    marker,
                })
            };
            context
                .on_disk(save)
                .await
                .map_err(|error: io::Error| error.to_string())
        }
        Err(failure) => Err(failure.to_string()),
    };
    arrival.attachment = saved.map_or_else(
        |why| {
            tracing::warn!("queueing {} without its attachment: {why}", arrival.id);
            Attachment::Failed
        },
        Attachment::Fetched,
    );
    arrival
}

/// Private, and synced, since the ack will promise that the whole task is stored.
fn save(context: &Context, marker: &MediaMarker, bytes: &[u8]) -> io::Result<PathBuf> {
    let directory = &context.settings.media.directory;
    files::make_directory(directory)?;
    let (stem, extension) = marker.file_name_parts();
    let mut file = tempfile::Builder::new()
        .prefix(&format!("{stem}-"))
        .rand_bytes(8)
        .suffix(&extension)
        .tempfile_in(directory)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    files::sync(directory)?;
    Ok(file.keep()?.1)
}
