//! Decides what a result's text asks for, and what its task allows.

use std::path::Path;

use super::flatten::printable;
use super::guard;
use super::markers::{Answer, Skip, Text, is_marked_dm_only};
use super::redact::mask;
use super::tier::Tier;
use super::trust::{Company, Origin};
use crate::wire::request::Outcome;

/// What the asker reads when the claim that another answer covers theirs does not hold.
pub const NOT_COVERED: &str = "This message was taken for a repeat of another, but no answer to that one reached you \
                               here. It still needs a reply: please send it again.";

/// What the owner reads in its place, if the message mentioned them.
pub const MENTION_NOT_COVERED: &str = "A message that mentions you was taken for a repeat of another, so I have no summary \
                                       of it. It still needs a look: `remote-gateway-bridge tasks` shows its room.";

/// What an answer is called when it goes as a file.
pub const FILE_NAME: &str = "answer.txt";
/// How much of such an answer is shown as text, in bytes: about a screen.
const START: usize = 2000;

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

pub fn plan(result: &str, origin: &Origin) -> Plan {
    let trust = &origin.trust;
    // For a voice ask, which has no room, the gateway itself honours the marker.
    let is_in_public = trust.room.is_some() && origin.company == Some(Company::Others);
    match Answer::parse(result) {
        Answer::Skip(Skip::Deduped(holder)) => Plan::CheckDedup(holder),
        Answer::Skip(skip) => Plan::Silence(skip),
        Answer::Text(text) if trust.owner_mentioned => Plan::TellOwner(text.body),
        Answer::Text(text) if is_in_public && is_marked_dm_only(result, &text) => {
            Plan::Withhold("it is marked as for a DM only, and others are in its room")
        }
        Answer::Text(mut text) => {
            // Nobody else may be sent a file, so for them such a marker is only words.
            text.mentions.retain(|_| trust.tier == Tier::Owner);
            guard::withhold(&text, trust).map_or(Plan::Post(text), Plan::Withhold)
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

/// What is posted for an answer that has gone as a file.
pub fn shortened(text: &Text, with_start: bool) -> Text {
    let mut body = String::new();
    if with_start {
        let start = &text.body[..text.body.floor_char_boundary(START)];
        let last_break = start.rfind('\n').filter(|at| *at > START / 2);
        body = start[..last_break.unwrap_or(start.len())].to_owned();
        // The last line must not be shown as code.
        let fences = body.lines().filter(|line| line.starts_with("```")).count();
        body += if fences % 2 == 1 { "\n```\n\n" } else { "\n\n" };
    }
    body +=
        &format!("(This answer is too long to post. All of it is in the attached {FILE_NAME}.)");
    Text {
        body,
        ..text.clone()
    }
}

/// The result to post. The gateway takes a first line that names a room as a redirect.
pub fn outcome(text: &Text, not_sent: &[String], is_recovered: bool) -> Outcome {
    let redirect = text
        .redirect
        .as_ref()
        .map(|room| format!("[channel: {room}]\n"))
        .unwrap_or_default();
    let note = if is_recovered {
        "(This answer was recovered after a delay.)\n"
    } else {
        ""
    };
    Outcome::Answer {
        body: format!("{redirect}{note}{}", body(text, not_sent)),
        new_thread: text.new_thread && text.redirect.is_none(),
    }
}

/// The line that tells the room of a failure. It gives the file's name, and keeps its directories private.
pub fn not_sent_line(written_path: &str, reason: &str) -> String {
    let name = Path::new(written_path)
        .file_name()
        .map_or("file".into(), |name| name.to_string_lossy());
    format!(
        "[attachment not sent: {} ({reason})]",
        printable(&mask(&name, false), 255)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_ends_at_a_whole_character_or_line_and_outside_code() {
        let start = |body: String| {
            let text = Text {
                body,
                ..Text::default()
            };
            shortened(&text, true)
                .body
                .split_once("\n\n(This")
                .unwrap()
                .0
                .to_owned()
        };
        assert_eq!(start("€".repeat(START)), "€".repeat(START / 3));
        let code = start(format!("```\n{}", "a line\n".repeat(START)));
        assert!(code.ends_with("\na line\n```"), "{code}");
    }

    #[test]
    fn the_room_is_told_the_name_alone() {
        assert_eq!(
            not_sent_line("/home/me/a\x1b.txt", "HTTP 503"),
            "[attachment not sent: a .txt (HTTP 503)]"
        );
    }

    #[test]
    fn a_start_is_not_cut_back_to_a_short_first_line() {
        for (first_line, shown) in [(10, 2000), (900, 2000), (1100, 1100)] {
            let text = Text {
                body: format!("{}\n{}", "a".repeat(first_line), "b".repeat(5000)),
                ..Text::default()
            };
            assert_eq!(shortened(&text, true).body.find("\n\n(This"), Some(shown));
        }
    }
}
