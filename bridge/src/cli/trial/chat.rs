//! The person's side of the chat: who they are, where they write, and what they do to the sandbox.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use gateway_bridge_proof::sandbox::{
    AGENT_ID, File, Message, OWNER_ID, OWNER_ROOM, Rejection, RoomMessage, SHARED_ROOM, Sandbox,
};
use gateway_status::{Agent, AgentState, State};

use super::intent::{HELP, Intent};
use crate::cli::sandbox::room;
use crate::operate::standing::Standing;
use crate::os::files;
use crate::workspace::stderr::{self, Stderr};
use crate::workspace::{Workspace, stops};

const GUEST_ID: &str = "@guest:sandbox.invalid";
const OF_GUESTS: &str =
    "A stranger is refused, and told so once an hour, unless you start with --exec-tier guest.
`allow` in another shell would change your real agent's list, and not this one's.";
/// The sandbox keeps every file in memory.
const LARGEST_FILE: u64 = 100 << 20;

pub struct Chat<'a> {
    pub sandbox: &'a Sandbox,
    workspace: &'a Workspace,
    is_guest: bool,
    /// `None` is the owner's DM for the owner, and `shared` for a guest.
    room: Option<String>,
    is_offline: bool,
    is_revoked: bool,
    /// Each task that was sent, with its room.
    pub sent: Vec<(String, String)>,
    /// The cards on which a button was pressed, by event.
    pressed: BTreeSet<String>,
}

impl<'a> Chat<'a> {
    pub fn new(sandbox: &'a Sandbox, workspace: &'a Workspace) -> Self {
        Self {
            sandbox,
            workspace,
            is_guest: false,
            room: None,
            is_offline: false,
            is_revoked: false,
            sent: Vec::new(),
            pressed: BTreeSet::new(),
        }
    }

    pub fn prompt(&self) -> String {
        let who = if self.is_guest { "guest" } else { "you" };
        format!("{who}{}> ", place(&self.room()))
    }

    /// Does what a line asks for, and gives what there is to say about that.
    pub fn carry_out(&mut self, intent: Intent) -> anyhow::Result<Option<String>> {
        let sandbox = self.sandbox;
        match intent {
            Intent::Nothing | Intent::Leave => {}
            Intent::Help => return Ok(Some(HELP.to_owned())),
            Intent::Usage(usage) => return Ok(Some(format!("Write {usage}."))),
            Intent::Say(text) if self.press(&text)? => {}
            Intent::Say(text) => return Ok(self.say(&text, Vec::new())),
            Intent::Attach(path, text) => return Ok(self.say(&text, vec![read(&path)?])),
            Intent::Interrupt if self.unanswered() > 0 => {
                self.stop_all()?;
                return Ok(Some("Stopping what the bridge has been given.".to_owned()));
            }
            Intent::Interrupt => return Ok(Some("Nothing runs. Ctrl-D leaves.".to_owned())),
            Intent::BeGuest(is_guest) => {
                self.is_guest = is_guest;
                return Ok(is_guest.then(|| OF_GUESTS.to_owned()));
            }
            Intent::Room(name) => {
                let name = name.map(|name| room(name.trim_start_matches('#')));
                self.room = name.transpose().map_err(|why| anyhow!(why))?;
            }
            Intent::Offline => {
                self.is_offline = true;
                sandbox.begin_outage(503);
            }
            Intent::Online => {
                self.is_offline = false;
                sandbox.end_outage();
            }
            Intent::Revoke => {
                self.is_revoked = true;
                sandbox.revoke(Rejection::Unauthorized);
            }
            Intent::Renew => {
                self.is_revoked = false;
                sandbox.rotate()?;
            }
        }
        Ok(None)
    }

    /// Whether all has come of the last line that will come without another. A script's next line waits for this.
    pub fn is_settled(&self, standing: &Standing) -> bool {
        let is_stuck = |agent: &Agent| agent.state == AgentState::Error && agent.waiting > 0;
        match standing.state {
            _ if !standing.is_running() => true,
            Some(State::AuthWait) => self.is_revoked || self.is_offline,
            Some(State::Serving) if self.is_offline || self.is_revoked => false,
            Some(State::Serving) => {
                self.unanswered() == 0
                    || self.open_card().is_some()
                    || standing.worker.as_ref().is_some_and(is_stuck)
            }
            _ => self.is_offline,
        }
    }

    /// How many messages have had no answer yet.
    pub fn unanswered(&self) -> usize {
        let counts = self.sandbox.counts();
        counts.queued + counts.leased
    }

    /// What the agent printed on its standard error, for the newest message at which it printed anything.
    pub fn last_errors(&self) -> Option<String> {
        let ids = self.sent.iter().rev();
        let ids = ids.filter_map(|(id, _)| self.workspace.instance.parse_local(id));
        let mut printed = ids.filter_map(|id| stderr::read(&self.workspace.stderr_file(&id)).ok());
        printed.find_map(|Stderr(text)| (!text.is_empty()).then_some(text))
    }

    /// As the `stop` command does, since a `/stop` needs the network and the right sender.
    fn stop_all(&self) -> std::io::Result<()> {
        let is_open = |id: &&String| {
            self.sandbox
                .record(id)
                .is_some_and(|task| task.outcome.is_none())
        };
        let open = self.sent.iter().map(|(id, _)| id).filter(is_open);
        let open = open.filter_map(|id| self.workspace.instance.parse_local(id));
        stops::request(self.workspace, &Vec::from_iter(open))
    }

    fn room(&self) -> String {
        let usual = match self.is_guest {
            true => SHARED_ROOM,
            false => OWNER_ROOM,
        };
        self.room.as_deref().unwrap_or(usual).to_owned()
    }

    /// Gives what keeps the message from the bridge, if anything does.
    fn say(&mut self, text: &str, files: Vec<File>) -> Option<String> {
        let mut message = Message::new(text, if self.is_guest { "guest" } else { "owner" });
        message.sender = self.is_guest.then(|| GUEST_ID.to_owned());
        let room = self.room();
        if room != OWNER_ROOM {
            (self.sandbox).set_members(&room, &[AGENT_ID, OWNER_ID, GUEST_ID]);
        }
        (message.room, message.files) = (Some(room.clone()), files);
        self.sent.push((self.sandbox.say(message), room));
        let mend =
            (self.is_offline.then_some("/online")).or(self.is_revoked.then_some("/renew"))?;
        Some(format!("The message waits at the gateway until {mend}."))
    }

    /// False unless the text is a number, or the label of a button, while a card is open.
    fn press(&mut self, text: &str) -> anyhow::Result<bool> {
        let Some(card) = self.open_card() else {
            return Ok(false);
        };
        let words = text.to_lowercase() + " ";
        let is_named = |label: &&str| (label.to_lowercase() + " ").starts_with(&words);
        let index = match (
            text.parse::<usize>(),
            card.buttons().iter().position(is_named),
        ) {
            (Ok(number), _) => number.wrapping_sub(1),
            (_, Some(index)) if !self.is_guest => index,
            // As a message it would reach the agent after the card was decided, perhaps the other way.
            _ if !self.is_guest && ["yes ", "y ", "no ", "n "].contains(&&*words) => {
                bail!("Type the number of a button, or its label.")
            }
            _ => return Ok(false),
        };
        let Some(task) = self.sandbox.press(&card, index) else {
            bail!("The card has no button {text}.");
        };
        self.sent.push((task, card.room));
        Ok(self.pressed.insert(card.event_id))
    }

    fn open_card(&self) -> Option<RoomMessage> {
        let is_open = |message: &RoomMessage| {
            !message.buttons().is_empty() && !self.pressed.contains(&message.event_id)
        };
        self.sandbox.messages().into_iter().rfind(is_open)
    }
}

/// Nothing for the owner's DM.
pub fn place(room: &str) -> String {
    let name = room.trim_start_matches('!').split(':').next();
    (name.filter(|_| room != OWNER_ROOM)).map_or_else(String::new, |name| format!(" in #{name}"))
}

fn read(path: &Path) -> anyhow::Result<File> {
    let path = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    };
    ensure!(
        path.exists(),
        "There is no file {}. Put quotes around a path that has spaces.",
        path.display()
    );
    let content = files::read_if_present(&path, LARGEST_FILE)
        .with_context(|| format!("Cannot read {}", path.display()))?;
    Ok(File {
        name: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        content: content.unwrap_or_default(),
    })
}
