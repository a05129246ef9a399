//! The built-in worker's conversations. A record has the agent's name for one, and nothing that was said in it.

use gateway_bridge_core::tasks::Conversation;
use gateway_bridge_core::wire::ids::ConversationId;
use rusqlite::{OptionalExtension, Row, params};

use super::{Error, Ledger, bytes_in, json};

/// The first format that has the table.
const SINCE: u32 = 5;

impl Ledger {
    /// `None` too if its record cannot be read, so that it begins afresh.
    pub fn conversation(&self, id: &ConversationId) -> Result<Option<Conversation>, Error> {
        if self.version < SINCE {
            return Ok(None);
        }
        let sql = "SELECT record FROM conversations WHERE name = ?";
        let read = |row: &Row| Ok(serde_json::from_slice(bytes_in(row, 0)).ok());
        let mut query = self.connection.prepare_cached(sql)?;
        Ok(query.query_row([id.as_str()], read).optional()?.flatten())
    }

    /// With `None`, deletes it.
    pub(super) fn write_conversation(
        &self,
        name: &str,
        conversation: Option<&Conversation>,
    ) -> Result<usize, Error> {
        match conversation {
            Some(conversation) => self.execute(
                "REPLACE INTO conversations VALUES (?, ?, ?)",
                params![name, conversation.used_at, json(conversation)?],
            ),
            None => self.execute("DELETE FROM conversations WHERE name = ?", [name]),
        }
    }

    /// How many have not been used since a time. A refused sender's record has no session, and is not counted.
    pub fn count_conversations_before(&self, time: f64) -> Result<usize, Error> {
        if self.version < SINCE {
            return Ok(0);
        }
        let sql = "SELECT count(*) FROM conversations
            WHERE used_at <= ? AND iif(json_valid(record), record ->> 'session', NULL) IS NOT NULL";
        let count: u32 = self.connection.query_row(sql, [time], |row| row.get(0))?;
        Ok(count as usize)
    }

    /// Deletes those, and the refused senders' records of that age. Gives the same count.
    pub fn forget_conversations_before(&self, time: f64) -> Result<usize, Error> {
        let count = self.count_conversations_before(time)?;
        if self.version >= SINCE {
            self.execute("DELETE FROM conversations WHERE used_at <= ?", [time])?;
        }
        Ok(count)
    }
}
