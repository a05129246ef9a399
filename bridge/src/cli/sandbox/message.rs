//! The message that `sandbox send` is given: who writes, where, and with which files.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::Context;
use gateway_bridge_proof::sandbox::{self, OWNER_ID, RoomMessage};

use super::{Wait, numbered, room, user};

#[derive(clap::Args)]
pub struct Message {
    /// What the sender says, or - to read that from stdin
    #[arg(required_unless_present = "files")]
    text: Option<String>,
    /// Attach a file. It can be given several times
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The room: a word such as `ops`, or a whole id [default: the owner's DM, or `shared` for anyone else]
    #[arg(long, value_parser = room)]
    room: Option<String>,
    /// The thread: any word, or the id of the task whose message began it
    #[arg(long, value_parser = event)]
    thread: Option<String>,
    /// The sender: a word such as `sam`, or a whole id [default: the tier's name]
    #[arg(long, value_name = "USER", value_parser = user)]
    from: Option<String>,
    /// The name that the chat shows for the sender [default: the first part of their id]
    #[arg(long)]
    name: Option<String>,
    /// How far the gateway trusts the sender [default: owner, or guest if --from names anyone else]
    #[arg(long, value_parser = ["owner", "team", "guest"])]
    tier: Option<String>,
    /// Reply to the message with this number in `messages`, in its room and thread
    #[arg(long, value_name = "N", conflicts_with_all = ["room", "thread"])]
    pub reply_to: Option<NonZeroUsize>,
    #[command(flatten)]
    pub wait: Wait,
}

impl Message {
    /// Reads its text and its files. `posted` is what `messages` lists.
    pub fn compose(&self, posted: &[RoomMessage]) -> anyhow::Result<sandbox::Message> {
        let usual_tier = match self.from.as_deref() {
            None | Some(OWNER_ID) => "owner",
            Some(_) => "guest",
        };
        let mut whole = sandbox::Message::new(
            &read_text(self.text.as_deref().unwrap_or_default())?,
            self.tier.as_deref().unwrap_or(usual_tier),
        );
        whole.room = self.room.clone();
        whole.thread = self.thread.clone();
        whole.sender = self.from.clone();
        whole.sender_name = self.name.clone();
        whole.reply_to = self
            .reply_to
            .map(|number| numbered(posted, number))
            .transpose()?;
        for path in &self.files {
            whole.files.push(sandbox::File {
                name: path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                content: fs::read(path)
                    .with_context(|| format!("cannot read {}", path.display()))?,
            });
        }
        Ok(whole)
    }
}

fn read_text(argument: &str) -> anyhow::Result<String> {
    match argument {
        "-" => io::read_to_string(io::stdin()).context("cannot read stdin as text"),
        text => Ok(text.to_owned()),
    }
}

fn event(text: &str) -> Result<String, &'static str> {
    match text.trim_start_matches('$') {
        word if word.is_empty() || word.contains(char::is_whitespace) => {
            Err("expected one word, such as release")
        }
        word => Ok(format!("${word}")),
    }
}
