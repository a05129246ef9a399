//! Where the owner last spoke. The host sends its own messages there.

use serde_json::{Value, json};

use super::Bridge;
use crate::text::redact::redact;
use crate::text::said::{said, without_label, without_room_metadata};
use crate::text::tier::Tier;
use crate::text::trust::Trust;
use crate::time::Moment;
use crate::wire::served::Served;

const SUMMARY: usize = 80;
/// How many are kept while it is not known which senders are agents.
const MOST_SENDERS: usize = 8;
/// These are parts of the gateway. Readers would take either name for Discord.
const GATEWAY_SOURCES: [&str; 2] = ["worker-picker", "matrixrtc-voice"];

/// The latest message at owner tier from each sender, oldest first, until it is written.
#[derive(Debug, Default)]
pub(super) struct Activity(Vec<(Trust, String, u64)>);

impl Bridge {
    pub(super) fn note_activity(&mut self, served: &Served, trust: &Trust, now: Moment) {
        if trust.tier != Tier::Owner {
            return;
        }
        let latest = &mut self.activity.0;
        latest.retain(|(earlier, ..)| earlier.sender != trust.sender);
        latest.push((trust.clone(), served.text().to_owned(), now.seconds()));
        latest.drain(..latest.len().saturating_sub(MOST_SENDERS));
    }

    pub(super) fn has_activity(&self) -> bool {
        !self.activity.0.is_empty()
    }

    /// The file's new content, if someone other than an agent has spoken.
    pub(super) fn take_activity(&mut self) -> Option<Value> {
        let latest = std::mem::take(&mut self.activity.0).into_iter();
        let (trust, text, at) = latest
            .rev()
            .find(|(trust, ..)| !self.owner.is_agent(trust.sender.as_deref()))?;
        let (words, _) = redact(said(without_room_metadata(&text)));
        let summary: String = without_label(&words, "").chars().take(SUMMARY).collect();
        let source = trust.source.as_deref();
        let channel = source.filter(|source| !GATEWAY_SOURCES.contains(source));
        let mut file =
            json!({"ts": at, "channel": channel.unwrap_or("ag2space"), "summary": summary});
        if let Some(room) = trust.room {
            file["channel_id"] = room.into();
        }
        Some(file)
    }
}
