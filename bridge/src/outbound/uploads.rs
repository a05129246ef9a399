//! Sends an answer's attachments. An upload is not safe to repeat, so what was tried is remembered, on disk too.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use super::Outbound;
use crate::context::Context;
use crate::gateway::{Failure, Posted, Rejections};
use crate::message::attachment;
use crate::sync::{acquire, blocking};
use crate::workspace::files;

/// Each path that was tried, and why it was not sent if it was not.
type Tried = BTreeMap<String, Option<String>>;

/// The uploads for one result or message.
pub struct Uploads {
    record: PathBuf,
    /// `None` until an attachment calls for the record.
    tried: Option<Tried>,
}

impl Uploads {
    pub fn new(context: &Context, stem: &str) -> Self {
        Self {
            record: context
                .workspace()
                .state_file("remote-task-uploads", "")
                .join(stem),
            tried: None,
        }
    }

    /// Removes the record, once the text has gone too. Blocks.
    pub fn forget(&self) -> io::Result<()> {
        if self.tried.is_some() {
            files::if_present(std::fs::remove_file(&self.record))?;
        }
        Ok(())
    }

    async fn tried(&mut self) -> &mut Tried {
        if self.tried.is_none() {
            let record = self.record.clone();
            self.tried = blocking(move || {
                files::read_json(&record, super::RESULT_LIMIT)
                    .ok()
                    .flatten()
            })
            .await;
        }
        self.tried.get_or_insert_default()
    }

    /// Notes how a try ended, or with `None`, that it did not count.
    async fn record(&mut self, path: &str, ending: Option<Option<String>>) {
        let (record, tried) = (self.record.clone(), self.tried().await);
        match ending {
            Some(fault) => tried.insert(path.to_owned(), fault),
            None => tried.remove(path),
        };
        let tried = tried.clone();
        if let Err(error) = blocking(move || files::replace_json(&record, &tried)).await {
            tracing::warn!("cannot record an upload, so a restart could repeat it: {error}");
        }
    }
}

/// Gives a line for each file that was not sent. An error is a failure after which the upload is safe to try again.
pub(super) async fn send_all(
    outbound: &Outbound,
    uploads: &mut Uploads,
    room: Option<&str>,
    paths: &[String],
    rejections: Rejections,
) -> Result<Vec<String>, Failure> {
    let mut not_sent = Vec::new();
    for path in paths {
        let fault = match (uploads.tried().await.get(path), room) {
            (Some(fault), _) => fault.clone(),
            (None, Some(room)) => send(outbound, uploads, room, path, rejections).await?,
            (None, None) => Some("the task names no room".to_owned()),
        };
        not_sent.extend(fault.map(|why| attachment::not_sent_line(path, &why)));
    }
    Ok(not_sent)
}

/// Gives the reason why the file was not sent, if it was not.
async fn send(
    outbound: &Outbound,
    uploads: &mut Uploads,
    room: &str,
    path: &str,
    rejections: Rejections,
) -> Result<Option<String>, Failure> {
    let context = &outbound.context;
    let _turn = acquire(&outbound.uploading).await;
    context.gateway.access.serving().await;
    let written = path.to_owned();
    let load = move |context: &Context| {
        let settings = &context.settings;
        attachment::load(
            &written,
            &settings.workspace.results,
            settings.home.as_deref(),
            settings.media.max_bytes,
        )
    };
    let file = match context.on_disk(load).await {
        Ok(file) => file,
        Err(why) => return Ok(Some(why)),
    };
    // Recorded first, or a crash during the request would repeat it.
    uploads
        .record(path, Some(Some("the upload was interrupted".to_owned())))
        .await;
    let outcome = match context
        .gateway
        .upload(room, &file.file_name, &file.bytes, rejections)
        .await
    {
        Ok(Posted::Accepted) => Ok(None),
        Ok(Posted::Refused(why)) => Ok(Some(why)),
        // These are about the file or the room, and would hold the text back for ever.
        Err(Failure::Rejected(status)) if rejections == Rejections::Ignore => {
            Ok(Some(format!("HTTP {status}")))
        }
        Err(Failure::Intermediary(status)) => Ok(Some(format!("HTTP {status}"))),
        Err(failure) if failure.was_surely_not_acted_on() => Err(failure),
        Err(failure) => Ok(Some(failure.to_string())),
    };
    uploads.record(path, outcome.clone().ok()).await;
    outcome
}
