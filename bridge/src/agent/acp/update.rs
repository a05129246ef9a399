//! What an agent's notifications mean to the bridge.

use agent_client_protocol_schema::v1::{
    ContentBlock, SessionId, SessionNotification, SessionUpdate, ToolCallUpdate,
};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::connection::read;

pub const UPDATE: &str = "session/update";
/// Claude's adapter sends it for each retry of a request to its model, if it is asked to.
const CLAUDE_MESSAGE: &str = "_claude/sdkMessage";

#[doc(hidden)]
pub enum Update {
    /// A piece of what the agent says, and the message that it belongs to.
    Text(String, Option<String>),
    /// A tool call begins. It is `None` if it cannot be read.
    ToolBegun(Option<Box<ToolCallUpdate>>),
    ToolChanged(Box<ToolCallUpdate>),
    /// It is `None` if a setting has changed, which may be the mode.
    Mode(Option<String>),
    /// The names of the agent's own slash commands.
    Commands(Vec<String>),
    /// A request to the model failed with this HTTP status, if it got one, and the agent will try again.
    Retrying(Option<u64>),
    /// Codex's turn has failed. Its reason follows as ordinary text, and the turn ends as if it had answered.
    Broken,
}

impl Update {
    /// `None` for another session's, and for any kind that the bridge has no use for.
    pub fn parse(method: &str, parameters: &RawValue, session: &SessionId) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Outline {
            session_id: SessionId,
            update: Option<Kind>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Kind {
            session_update: String,
        }
        let outline: Outline = serde_json::from_str(parameters.get()).ok()?;
        if outline.session_id != *session {
            return None;
        }
        if method == CLAUDE_MESSAGE {
            let message = &read::<Value>(parameters)?["message"];
            let status = message["error_status"].as_u64();
            return (message["subtype"] == "api_retry").then_some(Self::Retrying(status));
        }
        let kind = outline.update.filter(|_| method == UPDATE)?.session_update;
        let Some(SessionNotification { update, .. }) = read(parameters) else {
            return (kind == "tool_call").then_some(Self::ToolBegun(None));
        };
        Some(match update {
            SessionUpdate::AgentMessageChunk(chunk) => match chunk.content {
                ContentBlock::Text(content) => {
                    Self::Text(content.text, chunk.message_id.map(|id| id.to_string()))
                }
                _ => return None,
            },
            SessionUpdate::ToolCall(call) => Self::ToolBegun(Some(Box::new(call.into()))),
            SessionUpdate::ToolCallUpdate(call) => Self::ToolChanged(Box::new(call)),
            SessionUpdate::CurrentModeUpdate(mode) => {
                Self::Mode(Some(mode.current_mode_id.to_string()))
            }
            SessionUpdate::ConfigOptionUpdate(_) => Self::Mode(None),
            SessionUpdate::AvailableCommandsUpdate(list) => {
                let commands = list.available_commands.into_iter();
                Self::Commands(commands.map(|command| command.name).collect())
            }
            SessionUpdate::SessionInfoUpdate(info) => Self::of_codex(info.meta?.get("codex")?)?,
            _ => return None,
        })
    }

    fn of_codex(news: &Value) -> Option<Self> {
        if news["threadStatus"]["type"] == "systemError" {
            return Some(Self::Broken);
        }
        let mut details = news["error"]["codexErrorInfo"]
            .as_object()
            .into_iter()
            .flatten();
        let status = details.find_map(|(_, detail)| detail["httpStatusCode"].as_u64());
        (news["error"]["willRetry"] == true).then_some(Self::Retrying(status))
    }
}
