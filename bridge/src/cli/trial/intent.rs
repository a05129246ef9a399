//! What a line at the prompt means.

use std::path::PathBuf;

pub const HELP: &str = "\
/attach PATH [TEXT]   send a file
/guest, /owner        write as a stranger, or as yourself again
/room [NAME]          write in a shared room, or with no name in the usual one
/offline, /online     cut the way to the gateway, or mend it
/revoke, /renew       have the gateway reject the token, or give a new one
1, 2, 3               press a button of the newest card
/stop, /status, /new  the bridge's own commands, as in a real chat. Ctrl-C stops all jobs
/quit                 leave, as Ctrl-D does";

#[derive(Debug, PartialEq)]
pub enum Intent {
    Nothing,
    /// Text for the agent, or the number of a button.
    Say(String),
    Attach(PathBuf, String),
    BeGuest(bool),
    Room(Option<String>),
    Offline,
    Online,
    Revoke,
    Renew,
    Interrupt,
    Help,
    /// A command that lacks something, and how to write it.
    Usage(&'static str),
    Leave,
}

impl Intent {
    /// A command that is not the prompt's own goes to the bridge, or on to the agent.
    pub fn parse(line: &str) -> Self {
        let line = line.trim_start_matches('\u{feff}').trim();
        let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (first, rest.trim_start()) {
            ("", _) => Self::Nothing,
            ("/attach", rest) => Self::attach(rest).unwrap_or(Self::Usage(
                "/attach PATH [TEXT], with quotes around a path that has spaces",
            )),
            ("/guest", "") => Self::BeGuest(true),
            ("/owner", "") => Self::BeGuest(false),
            ("/guest" | "/owner", _) => {
                Self::Usage("/guest or /owner alone, and then your message")
            }
            ("/room", name) => Self::Room(Some(name.to_owned()).filter(|name| !name.is_empty())),
            ("/offline", "") => Self::Offline,
            ("/online", "") => Self::Online,
            ("/revoke", "") => Self::Revoke,
            ("/renew", "") => Self::Renew,
            ("/help", "") => Self::Help,
            ("/quit" | "/exit", "") => Self::Leave,
            _ => Self::Say(line.to_owned()),
        }
    }

    /// The path is quoted as for a shell, which is how a terminal writes a file that is dropped on it. The text is not.
    fn attach(rest: &str) -> Option<Self> {
        let ends = rest.match_indices(' ').map(|(at, _)| at);
        ends.chain([rest.len()]).find_map(|end| {
            let (path, text) = rest.split_at(end);
            let [path] = <[String; 1]>::try_from(shell_words::split(path).ok()?).ok()?;
            (!path.ends_with('\\')).then(|| Self::Attach(path.into(), text.trim().to_owned()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_read_as_a_terminal_drops_it_and_the_text_as_it_is_typed() {
        for line in [
            "/attach 'my shot.png' what's this?",
            "/attach \"my shot.png\"  what's this?\r",
            "/attach my\\ shot.png what's this?",
        ] {
            let wanted = Intent::Attach("my shot.png".into(), "what's this?".to_owned());
            assert_eq!(Intent::parse(line), wanted, "{line}");
        }
        for line in ["/attach", "/attach 'open"] {
            assert!(matches!(Intent::parse(line), Intent::Usage(_)), "{line}");
        }
    }
}
