//! Decides what a result's text asks for, and what its task allows.

use crate::gateway::Outcome;
use crate::message::facts::Facts;
use crate::message::guard;
use crate::message::markers::{Answer, Skip, Text};

/// What to do with a result.
pub enum Plan {
    /// Close the task without a word.
    Silence(Skip),
    /// Another task's answer is said to cover this one.
    CheckDedup(String),
    /// Close the task without a word, and send this to the owner, who was the one addressed.
    TellOwner(String),
    /// Close the task without a word, and keep the text, for this reason.
    Withhold(&'static str),
    /// Post it.
    Post(Text),
}

pub fn plan(result: &str, facts: &Facts) -> Plan {
    match Answer::parse(result) {
        Answer::Skip(Skip::Deduped(_)) if facts.owner_mentioned => Plan::Silence(Skip::NoSend),
        Answer::Skip(Skip::Deduped(holder)) => Plan::CheckDedup(holder),
        Answer::Skip(skip) => Plan::Silence(skip),
        Answer::Text(text) if facts.owner_mentioned => Plan::TellOwner(text.body),
        Answer::Text(text) => {
            guard::withhold(&text, facts).map_or(Plan::Post(text), Plan::Withhold)
        }
    }
}

/// The text for a room, with a line for each attachment that was not sent.
pub fn body(text: &Text, not_sent: &[String]) -> String {
    let lines: Vec<_> = [&text.body]
        .into_iter()
        .chain(not_sent)
        .map(String::as_str)
        .filter(|line| !line.is_empty())
        .collect();
    if lines.is_empty() {
        "(file attached)".to_owned()
    } else {
        lines.join("\n")
    }
}

/// The result to post. The gateway takes a first line that names a room as a redirect.
pub fn outcome(text: &Text, not_sent: &[String], recovered: bool) -> Outcome {
    let redirect = text
        .redirect
        .as_ref()
        .map(|room| format!("[channel: {room}]\n"))
        .unwrap_or_default();
    let note = if recovered {
        "(This answer was recovered after a delay.)\n"
    } else {
        ""
    };
    Outcome::Answer {
        body: format!("{redirect}{note}{}", body(text, not_sent)),
        new_thread: text.new_thread && text.redirect.is_none(),
    }
}
