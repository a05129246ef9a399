//! Any line from an ACP agent is read or skipped, its words arrive unchanged, and no other session's are taken.
#![no_main]

use remote_gateway_bridge::agent::{Message, Update, parse_line};
use serde_json::json;

fn update_in(line: &str, session: &'static str) -> Option<Update> {
    match parse_line(line)? {
        Message::Notification(method, parameters) => {
            Update::parse(&method, &parameters, &session.into())
        }
        Message::Reply(..) | Message::Request(..) => None,
    }
}

fn notification(method: &str, key: &str, value: &str) -> String {
    format!(r#"{{"method": "{method}", "params": {{"sessionId": "ours", "{key}": {value}}}}}"#)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for line in [
        text.to_owned(),
        notification("session/update", "update", text),
        notification("_claude/sdkMessage", "message", text),
    ] {
        assert!(update_in(&line, "ours").is_none() || update_in(&line, "another").is_none());
    }
    let chunk =
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}});
    let heard = update_in(
        &notification("session/update", "update", &chunk.to_string()),
        "ours",
    );
    assert!(matches!(heard, Some(Update::Text(words, None)) if words == text));
});
