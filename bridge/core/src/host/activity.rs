//! Where the owner last spoke. The host sends its own messages there.

use serde_json::{Value, json};

use crate::text::redact::redact;
use crate::text::said::{said, without_label, without_room_metadata};
use crate::text::tier::Tier;
use crate::text::trust::Trust;
use crate::time::Moment;
use crate::wire::served::Served;

const SUMMARY: usize = 80;
/// How many are kept while it is not known which senders are agents.
const MOST_SENDERS: usize = 8;
/// Sources that are parts of the gateway. Readers of the activity file would take either name for Discord.
const GATEWAY_SOURCES: [&str; 2] = ["worker-picker", "matrixrtc-voice"];

/// The latest message at owner tier from each sender, oldest first, until it is written.
#[derive(Debug, Default)]
pub(crate) struct OwnerActivity(Vec<(Trust, String, u64)>);

impl OwnerActivity {
    pub fn note(&mut self, served: &Served, trust: &Trust, now: Moment) {
        if trust.tier != Tier::Owner {
            return;
        }
        self.0
            .retain(|(earlier, ..)| earlier.sender != trust.sender);
        self.0
            .push((trust.clone(), served.text().to_owned(), now.seconds()));
        self.0.drain(..self.0.len().saturating_sub(MOST_SENDERS));
    }

    pub fn is_unwritten(&self) -> bool {
        !self.0.is_empty()
    }

    /// The file's new content, if someone other than an agent has spoken.
    pub fn take(&mut self, is_agent: impl Fn(Option<&str>) -> bool) -> Option<Value> {
        let mut latest = std::mem::take(&mut self.0).into_iter().rev();
        let (trust, text, at) = latest.find(|(trust, ..)| !is_agent(trust.sender.as_deref()))?;
        let (words, _) = redact(said(without_room_metadata(&text)));
        let summary: String = without_label(&words, "").chars().take(SUMMARY).collect();
        let channel = (trust.source.as_deref()).filter(|source| !GATEWAY_SOURCES.contains(source));
        let mut file =
            json!({"ts": at, "channel": channel.unwrap_or("ag2space"), "summary": summary});
        if let Some(room) = trust.room {
            file["channel_id"] = room.into();
        }
        Some(file)
    }
}
