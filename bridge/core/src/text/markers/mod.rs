//! The bracketed markers by which a result says how it is to be sent.

mod body;

use super::escapes;

/// What a result asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// End the lease and post nothing.
    Skip(Skip),
    /// Post this.
    Text(Text),
}

/// Why nothing is to be posted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// There is nothing to say.
    NoSend,
    /// The agent has answered by other means.
    Replied,
    /// The answer to the task with this id, which has not been checked, covers this one.
    Deduped(String),
}

/// A message, and where it should go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    /// Trimmed, and without markers. It is empty only if there are files.
    pub body: String,
    /// Another room to post in. Never set with `dm_only`.
    pub redirect: Option<String>,
    /// Answer in a new thread on the asking message. Never set with `redirect`.
    pub new_thread: bool,
    /// The thread for a proactive message.
    pub thread_root: Option<String>,
    /// The text has `[dm-only]` somewhere.
    pub dm_only: bool,
    /// Paths to upload, as written, each once.
    pub files: Vec<String>,
    /// File markers that may be only talked about, and so are still in the body.
    pub mentions: Vec<Mention>,
}

/// A file marker with a placeholder for its path, or with a relative path in mid-line. Only a file makes it count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    /// As written, with its brackets.
    pub marker: String,
    /// What it has for a path.
    pub path: String,
}

impl Answer {
    /// Reads a result. One with nothing but markers is [`Skip::NoSend`].
    pub fn parse(result: &str) -> Self {
        match Text::parse(result) {
            Ok(text) if text.is_empty() => Self::Skip(Skip::NoSend),
            Ok(text) => Self::Text(text),
            Err(skip) => Self::Skip(skip),
        }
    }
}

impl Text {
    /// Whether there is nothing to post.
    pub(crate) fn is_empty(&self) -> bool {
        self.body.is_empty() && self.files.is_empty()
    }

    /// Reads a result, unless a marker asks for silence.
    pub(crate) fn parse(result: &str) -> Result<Self, Skip> {
        let result = &*escapes::strip(result);
        let (label, mut rest) = split_core_label(result.trim_start_matches('\u{feff}').trim());
        let mut text = Self::default();
        let mut names_two_rooms = false;
        while let Some((marker, after)) = Leading::parse(rest.trim_start()) {
            match marker {
                Leading::Skip(skip) => return Err(skip),
                Leading::Channel(room) => {
                    names_two_rooms |= text.redirect.get_or_insert_with(|| room.into()) != room
                }
                Leading::NewThread => text.new_thread = true,
                Leading::Thread(root) => {
                    text.thread_root = text.thread_root.or_else(|| Some(root.into()))
                }
                Leading::Other => {}
            }
            rest = after.trim_start();
        }
        text.dm_only = is_dm_only(result);
        text.redirect.take_if(|_| text.dm_only);
        text.thread_root
            .take_if(|_| text.dm_only || names_two_rooms);
        text.new_thread &= text.redirect.is_none();
        let (body, named) = body::remove_markers(rest);
        let body = if text.dm_only {
            without_channels(&body)
        } else {
            &body
        };
        text.body = [label, body].concat().trim().to_owned();
        (text.files, text.mentions) = (named.files, named.mentions);
        Ok(text)
    }
}

impl Skip {
    /// The body that the gateway is sent.
    pub fn marker(&self) -> String {
        match self {
            Self::NoSend => "[no-send]".to_owned(),
            Self::Replied => "[REPLIED]".to_owned(),
            Self::Deduped(id) => format!("[deduped: {id}]"),
        }
    }
}

impl Text {
    /// Whether the gateway may post this in another room. It obeys a channel marker at the start of the
    /// body, where the removal of other markers can leave one.
    pub(crate) fn leaves_the_room(&self) -> bool {
        let visible = self
            .body
            .trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
        self.redirect.is_some() || strip_any_case(visible, "[channel:").is_some()
    }
}

const DM_ONLY: &str = "[dm-only]";

/// Whether a result has `[dm-only]` anywhere.
pub(crate) fn is_dm_only(result: &str) -> bool {
    count_dm_only(result) > 0
}

/// Whether a result has `[dm-only]` as a marker, which its text has lost, and not only as a word that it talks about.
pub(crate) fn is_marked_dm_only(result: &str, text: &Text) -> bool {
    text.dm_only && count_dm_only(&text.body) < count_dm_only(result)
}

fn count_dm_only(result: &str) -> usize {
    let result = escapes::strip(result);
    result
        .match_indices('[')
        .filter(|(at, _)| strip_any_case(&result[*at..], DM_ONLY).is_some())
        .count()
}

/// A marker that may come before the text.
enum Leading<'a> {
    Skip(Skip),
    Channel(&'a str),
    NewThread,
    Thread(&'a str),
    /// Removed, with no effect that depends on its place.
    Other,
}

impl<'a> Leading<'a> {
    /// The marker at the very start, and what follows it.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let (inside, after) = text
            .strip_prefix('[')?
            .split_once(']')
            .filter(|(inside, _)| !inside.contains('\n'))?;
        let (name, value) = inside
            .split_once(':')
            .map_or((inside, None), |(name, value)| (name, Some(value.trim())));
        let is = |word: &str| name.eq_ignore_ascii_case(word);
        let ends_line = || {
            after
                .trim_start_matches([' ', '\t', '\r'])
                .chars()
                .next()
                .is_none_or(|next| next == '\n')
        };
        let marker = match value {
            None if is("no-send") => Self::Skip(Skip::NoSend),
            None if name == "REPLIED" => Self::Skip(Skip::Replied),
            None if is("dm-only") => Self::Other,
            None if is("thread") && ends_line() => Self::NewThread,
            Some(id) if is("deduped") => Self::Skip(Skip::Deduped(id.to_owned())),
            Some(room) if name == "channel" && !room.is_empty() => Self::Channel(room),
            Some(root) if is("thread") && is_event_id(root) => Self::Thread(root),
            Some(_) if is("thread") || name == "channel" => Self::Other,
            Some(id) if name == "reply" && (17..=20).contains(&id.len()) && is_number(id) => {
                Self::Other
            }
            _ => return None,
        };
        Some((marker, after))
    }
}

/// Taking a file marker out can leave a channel marker in front, where the gateway would obey it.
fn without_channels(mut body: &str) -> &str {
    while let Some((Leading::Channel(_), rest)) = Leading::parse(body.trim_start()) {
        body = rest;
    }
    body
}

/// Splits off the `**[core: N]**` line with which a pool's worker signs, and an italic line under it.
fn split_core_label(text: &str) -> (&str, &str) {
    let is_label = |line: &&str| {
        line.trim()
            .strip_prefix("**[core:")
            .and_then(|rest| rest.strip_suffix("]**"))
            .is_some_and(|n| !n.contains(']'))
    };
    let is_italic = |line: &&str| {
        line.trim()
            .strip_prefix('_')
            .is_some_and(|rest| rest.ends_with('_'))
    };
    let mut lines = text.split_inclusive('\n');
    match lines.next().filter(is_label) {
        Some(label) => {
            text.split_at(label.len() + lines.next().filter(is_italic).map_or(0, str::len))
        }
        None => ("", text),
    }
}

fn is_event_id(text: &str) -> bool {
    text.len() > 1 && text.starts_with('$') && !text.contains(char::is_whitespace)
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn strip_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn text(result: &str) -> Text {
        match Answer::parse(result) {
            Answer::Text(text) => text,
            Answer::Skip(skip) => panic!("{result:?} is {skip:?}"),
        }
    }

    #[test]
    fn a_skip_counts_only_ahead_of_the_text() {
        for (result, skip) in [
            ("\u{feff} [No-Send] why", Skip::NoSend),
            ("[dm-only]\r\n[channel: !a:x] [REPLIED]", Skip::Replied),
            (
                "**[core: 2]**\n_busy_\n\n[Deduped:  task-0 ]",
                Skip::Deduped("task-0".into()),
            ),
            ("[thread]\n[dm-only]", Skip::NoSend),
        ] {
            assert_eq!(Answer::parse(result), Answer::Skip(skip));
        }
        for result in [
            "[replied]",
            "so [no-send]",
            "[thread] inline",
            "[reply: 123] x",
            "[Channel: !a:x] x",
        ] {
            assert_eq!(
                text(result),
                Text {
                    body: result.into(),
                    ..Text::default()
                }
            );
        }
    }

    #[test]
    fn the_core_label_stays_in_the_text() {
        let text = text("**[core: 2]**\n_busy_\n[channel: !a:x]\nmoved");
        assert_eq!(
            (text.body.as_str(), text.redirect.as_deref()),
            ("**[core: 2]**\n_busy_\nmoved", Some("!a:x"))
        );
    }

    #[test]
    fn a_thread_root_is_dropped_when_its_room_is_in_doubt() {
        let root = |result| text(result).thread_root;
        assert_eq!(
            root("[channel: !a:x][thread: $r][channel: !a:x] hi").as_deref(),
            Some("$r")
        );
        assert_eq!(root("[channel: !a:x][thread: $r][channel: !b:x] hi"), None);
        assert_eq!(root("[thread: $r] hi [DM-only]"), None);
    }

    #[test]
    fn dm_only_cancels_a_redirect_that_follows_a_file() {
        assert_eq!(
            text("[file: a]\n[channel: !a:x]\nprivate\n[dm-only]").body,
            "private"
        );
    }

    #[test]
    fn a_file_marker_in_code_is_text() {
        for code in [
            "`[file: a]`",
            "`` ` [file: a] ``",
            "x\n\t[file: a]",
            "~~~\n```\n[file: a]",
            "````\n```\n[file: a]\n````",
            "- item\n  ```sh\n  [file: a]\n  ```",
        ] {
            assert_eq!(
                text(code),
                Text {
                    body: code.into(),
                    ..Text::default()
                }
            );
        }
        for prose in [
            "` [file: /a]",
            "`x` [send:/a] `y`",
            "```x```\n[file: /a]",
            "```\r\nx\r\n```\r\n[attach: /a ]",
        ] {
            assert_eq!(text(prose).files, ["/a"], "{prose}");
        }
    }

    #[test]
    fn a_marker_that_names_no_thread_or_room_is_removed_and_not_obeyed() {
        let plain = Text {
            body: "hi".into(),
            ..Text::default()
        };
        for marker in [
            "[thread: root]",
            "[thread: $]",
            "[thread: $a b]",
            "[thread:]",
            "[channel: ]",
        ] {
            assert_eq!(text(&format!("{marker} hi")), plain, "{marker}");
        }
    }

    #[test]
    fn words_as_long_as_a_message_id_are_no_reply_marker() {
        let result = "[reply: by Friday at noon] please";
        assert_eq!(text(result).body, result);
    }

    #[test]
    fn a_stray_backtick_does_not_expose_a_marker_in_later_code() {
        let result = "a ` and ``[file: a]``";
        assert_eq!(
            text(result),
            Text {
                body: result.into(),
                ..Text::default()
            }
        );
    }

    proptest! {
        #[test]
        fn leading_markers_mean_the_same_in_any_order(
            markers in Just(vec!["[channel: !a:x]", "[thread]", "[thread: $r]", "[reply: 12345678901234567]"]).prop_shuffle(),
            gap in "[ \t]?\r?\n{1,2}",
            body in "[a-z][a-z `\n]{0,20}[a-z]",
        ) {
            let result = format!("{}{gap}{body}", markers.join(&gap));
            let expected = Text { body, redirect: Some("!a:x".into()), thread_root: Some("$r".into()), ..Text::default() };
            prop_assert_eq!(text(&result), expected);
        }

        #[test]
        fn parsing_only_removes_text(
            result in r"(\[(file:|channel:|thread|dm-only|deduped:)?|\]|`{1,3}|~~~|\*\*\[core: 1\]\*\*|[ \n\r\téa_]){0,24}",
        ) {
            let Answer::Text(text) = Answer::parse(&result) else { return Ok(()) };
            let mut original = result.chars();
            prop_assert!(text.body.chars().all(|kept| original.any(|character| character == kept)));
            prop_assert!(text.files.iter().all(|file| !file.is_empty() && result.contains(file)));
            prop_assert_eq!(text.dm_only, result.contains("[dm-only]"));
            prop_assert!(!(text.dm_only && text.redirect.is_some()));
        }
    }
}
