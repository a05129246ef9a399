//! Sends an answer's attachments. An upload is not safe to repeat, so what was tried is remembered, on disk too.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use super::Outbound;
use crate::context::Context;
use crate::gateway::{Failure, Rejections};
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
        Self { record: context.workspace().state_file("remote-task-uploads", "").join(stem), tried: None }
    }

    /// Removes the record, once the text has gone too. Blocks.
    pub fn forget(&self) -> io::Result<()> {
        if self.tried.is_some() {
            files::if_present(std::fs::remove_file(&self.record))?;
        }
        Ok(())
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
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let record = &uploads.record;
    if uploads.tried.is_none() {
        let record = record.clone();
        uploads.tried = blocking(move || files::read_json(&record, super::RESULT_LIMIT).ok().flatten()).await;
    }
    let tried = uploads.tried.get_or_insert_default();
    let mut not_sent = Vec::new();
    for path in paths {
        let fault = match tried.get(path) {
            Some(fault) => fault.clone(),
            None => match send(outbound, room, path, rejections).await? {
                Sent::No(why) => Some(why),
                Sent::Tried(fault) => {
                    tried.insert(path.clone(), fault.clone());
                    let (record, tried) = (record.clone(), tried.clone());
                    if let Err(error) = blocking(move || files::replace_json(&record, &tried)).await {
                        tracing::warn!("cannot record an upload, so a restart could repeat it: {error}");
                    }
                    fault
                }
            },
        };
        not_sent.extend(fault.map(|why| attachment::not_sent_line(path, &why)));
    }
    Ok(not_sent)
}

enum Sent {
    /// No request was made, for this reason.
    No(String),
    /// One was, and this is what went wrong with it.
    Tried(Option<String>),
}

async fn send(outbound: &Outbound, room: Option<&str>, path: &str, rejections: Rejections) -> Result<Sent, Failure> {
    let context = &outbound.context;
    let Some(room) = room else { return Ok(Sent::No("the task names no room".to_owned())) };
    let _turn = acquire(&outbound.uploading).await;
    let path = path.to_owned();
    let load = move |context: &Context| {
        let settings = &context.settings;
        attachment::load(&path, &settings.workspace.results, settings.home.as_deref(), settings.media.max_bytes)
    };
    let file = match context.on_disk(load).await {
        Ok(file) => file,
        Err(why) => return Ok(Sent::No(why)),
    };
    match context.gateway.upload(room, &file.file_name, &file.bytes, rejections).await {
        Ok(()) => Ok(Sent::Tried(None)),
        // These are about the file or the room, and would hold the text back for ever.
        Err(Failure::Rejected(403)) if rejections != Rejections::All => Ok(Sent::Tried(Some("HTTP 403".to_owned()))),
        Err(Failure::Intermediary(status)) => Ok(Sent::Tried(Some(format!("HTTP {status}")))),
        Err(failure) if failure.was_surely_not_acted_on() => Err(failure),
        Err(failure) => Ok(Sent::Tried(Some(failure.to_string()))),
    }
}
