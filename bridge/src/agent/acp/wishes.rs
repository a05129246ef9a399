//! A turn's tool calls, and its requests for permission to make them.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

use agent_client_protocol_schema::v1::{
    Diff, PermissionOptionId, PermissionOptionKind, RequestId, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome,
    ToolCallContent, ToolCallId, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use gateway_bridge_core::text::flatten::printable;
use gateway_bridge_core::turns::driver::{Permission, Wish, Work};
use serde_json::Value;
use serde_json::value::RawValue;

use super::connection::{Connection, read};
use crate::agent::turn::MOST_WISHES;

pub const REQUEST: &str = "session/request_permission";
/// A request is for one of the latest calls.
const MOST_CALLS: usize = 32;
const LONGEST_TITLE: usize = 200;
/// Far more than a card can show. The rest is counted.
const LONGEST_DETAIL: usize = 64 << 10;
const WHOLE_FILE: &str = " (the whole file, in place of any that is there)";

#[derive(Default)]
pub struct Wishes {
    /// A request need not repeat what the agent has already said of its call.
    calls: VecDeque<Call>,
    open: BTreeMap<u32, Open>,
    last_number: u32,
}

struct Call {
    id: ToolCallId,
    work: Work,
    title: String,
    input: Option<String>,
    changes: Option<String>,
}

/// A request, with the options that cover it alone.
struct Open {
    id: RequestId,
    allow: PermissionOptionId,
    deny: Option<PermissionOptionId>,
}

impl Wishes {
    /// Gives the call's kind and title, if either is news.
    pub fn note(&mut self, update: ToolCallUpdate) -> Option<(Work, String)> {
        let known = self
            .calls
            .iter()
            .position(|call| call.id == update.tool_call_id);
        let known = known.and_then(|at| self.calls.remove(at));
        let before = known.as_ref().map(|call| (call.work, call.title.clone()));
        let mut call = known.unwrap_or(Call {
            id: update.tool_call_id,
            work: Work::Other,
            title: String::new(),
            input: None,
            changes: None,
        });
        call.add(update.fields);
        let now = (call.work, call.title.clone());
        self.calls.push_front(call);
        self.calls.truncate(MOST_CALLS);
        (before.as_ref() != Some(&now)).then(|| (now.0, printable(&now.1, LONGEST_TITLE)))
    }

    /// `None` if it has been turned down, because it cannot be read, or cannot be allowed just once.
    pub fn open(
        &mut self,
        connection: &Connection,
        id: RequestId,
        parameters: &RawValue,
    ) -> Option<Wish> {
        let request = read::<RequestPermissionRequest>(parameters);
        let option = |kind| {
            let found = request
                .as_ref()?
                .options
                .iter()
                .find(|option| option.kind == kind);
            found.map(|option| option.option_id.clone())
        };
        let (allow, deny) = (
            option(PermissionOptionKind::AllowOnce),
            option(PermissionOptionKind::RejectOnce),
        );
        let Some((request, allow)) = request.zip(allow).filter(|_| self.open.len() < MOST_WISHES)
        else {
            tracing::warn!(
                "denied a request of the agent's without asking: it is unreadable, cannot be allowed just once, or is one too many"
            );
            answer(connection, id, deny);
            return None;
        };
        self.note(request.tool_call);
        self.last_number += 1;
        self.open.insert(self.last_number, Open { id, allow, deny });
        let call = self.calls.front()?;
        Some(Wish {
            number: self.last_number,
            work: call.work,
            detail: call.detail(),
        })
    }

    pub fn decide(&mut self, connection: &Connection, number: u32, permission: Permission) {
        if let Some(Open { id, allow, deny }) = self.open.remove(&number) {
            answer(
                connection,
                id,
                if permission == Permission::Allow {
                    Some(allow)
                } else {
                    deny
                },
            );
        }
    }

    pub fn dismiss_all(&mut self, connection: &Connection) {
        for open in std::mem::take(&mut self.open).into_values() {
            dismiss(connection, open.id);
        }
    }
}

pub fn dismiss(connection: &Connection, id: RequestId) {
    answer(connection, id, None);
}

fn answer(connection: &Connection, id: RequestId, option: Option<PermissionOptionId>) {
    let selected =
        |option| RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option));
    let outcome = option.map_or(RequestPermissionOutcome::Cancelled, selected);
    connection.reply(id, RequestPermissionResponse::new(outcome));
}

impl Call {
    fn add(&mut self, fields: ToolCallUpdateFields) {
        self.work = fields.kind.map_or(self.work, |kind| match kind {
            ToolKind::Read | ToolKind::Search => Work::Reading,
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => Work::Editing,
            ToolKind::Execute => Work::Running,
            ToolKind::Fetch => Work::Fetching,
            _ => Work::Other,
        });
        if let Some(title) = fields.title {
            self.title = bounded(title);
        }
        if let Some(input) = fields
            .raw_input
            .filter(|input| input.as_object().is_none_or(|all| !all.is_empty()))
        {
            let command = command(&input).filter(|_| self.work == Work::Running);
            self.input = Some(bounded(
                command.unwrap_or_else(|| format!("{}\n{input:#}", self.title)),
            ));
        }
        let changes = fields
            .content
            .iter()
            .flatten()
            .filter_map(|content| match content {
                ToolCallContent::Diff(diff) => Some(change(diff)),
                _ => None,
            });
        let changes: String = changes.collect();
        if !changes.is_empty() {
            self.changes = Some(bounded(changes));
        }
    }

    /// A title is the last resort, since the model may have written it.
    fn detail(&self) -> String {
        let (first, second) = match self.work {
            Work::Running => (&self.input, &self.changes),
            _ => (&self.changes, &self.input),
        };
        first
            .as_ref()
            .or(second.as_ref())
            .unwrap_or(&self.title)
            .trim_end()
            .to_owned()
    }
}

fn command(input: &Value) -> Option<String> {
    let command = match &input["command"] {
        Value::Array(words) => shell_words::join(
            words
                .iter()
                .map(Value::as_str)
                .collect::<Option<Vec<_>>>()?,
        ),
        command => command.as_str()?.to_owned(),
    };
    Some(match input["cwd"].as_str() {
        Some(directory) => format!("{command}\n# in {directory}"),
        None => command,
    })
}

/// The path, and the lines from the first that differs to the last.
fn change(diff: &Diff) -> String {
    let (mut old, mut new) = (
        diff.old_text.as_deref().unwrap_or_default(),
        diff.new_text.as_str(),
    );
    fn lines(text: &str) -> impl DoubleEndedIterator<Item = &str> {
        text.split_inclusive('\n')
    }
    let same = |(old, new): (&str, &str)| (old == new).then_some(old.len());
    let head: usize = lines(old).zip(lines(new)).map_while(same).sum();
    (old, new) = (&old[head..], &new[head..]);
    let tail: usize = lines(old).rev().zip(lines(new).rev()).map_while(same).sum();
    // Claude gives no old text when it writes over a file.
    let scope = if diff.old_text.is_none() {
        WHOLE_FILE
    } else {
        ""
    };
    let mut text = format!("{}{scope}\n", diff.path.display());
    for (sign, changed) in [('-', old), ('+', new)] {
        for line in changed[..changed.len() - tail].lines() {
            let _ = writeln!(text, "{sign}{line}");
        }
    }
    text
}

fn bounded(text: String) -> String {
    match text.split_at(text.floor_char_boundary(LONGEST_DETAIL)) {
        (_, "") => text,
        (shown, rest) => format!("{shown}\n(and {} more bytes)", rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_detail_is_what_would_be_done_and_not_the_title() {
        let diff =
            |old| json!([{"type": "diff", "path": "/a", "oldText": old, "newText": "1\ntwo\n3\n"}]);
        for (call, wanted) in [
            (
                json!({"kind": "execute", "rawInput": {"command": "rm x"}}),
                "rm x",
            ),
            (
                json!({"kind": "execute", "rawInput": {"command": ["sh", "-c", "a; b"], "cwd": "/"}}),
                "sh -c 'a; b'\n# in /",
            ),
            (
                json!({"kind": "edit", "content": diff(json!("1\n2\n3\n")), "rawInput": {"a": 1}}),
                "/a\n-2\n+two",
            ),
            (
                json!({"kind": "edit", "content": diff(Value::Null)}),
                &format!("/a{WHOLE_FILE}\n+1\n+two\n+3"),
            ),
            (
                json!({"rawInput": {"command": "ls", "host": "h"}}),
                "Tidy up\n{\n  \"command\": \"ls\",\n  \"host\": \"h\"\n}",
            ),
            (json!({"rawInput": {}}), "Tidy up"),
        ] {
            let mut wishes = Wishes::default();
            for mut update in [json!({"title": "Tidy up"}), call] {
                update["toolCallId"] = "t".into();
                wishes.note(serde_json::from_value(update).unwrap());
            }
            assert_eq!(wishes.calls[0].detail(), wanted);
        }
    }
}
