//! Conversations with the scripted ACP agent, through the real program. Each checks only what a user sees.

mod approval;
mod files;
mod hardships;
mod memory;
mod order;
#[cfg(target_os = "linux")]
mod real_agents;
mod stop;
mod teammates;
mod trouble;

use bridge_tests::site::{Process, Site, eventually, soon, until, until_hung_up};
use remote_gateway_bridge::sandbox::{Message, RoomMessage, Sandbox};
use serde_json::Value;

use super::{Said, ask, command, sandbox};

const AGENT: &str = env!("CARGO_BIN_EXE_scripted-agent");
const SAM: &str = "@sam:sandbox.invalid";
const KIM: &str = "@kim:sandbox.invalid";
const OPS: &str = "!ops:sandbox.invalid";

/// A bridge whose agent works in the site's `project`.
struct Chat {
    bridge: Process,
    sandbox: Sandbox,
    site: Site,
    arguments: Vec<String>,
}

impl Chat {
    async fn start() -> Self {
        Self::with(&["--acp", AGENT]).await
    }

    async fn with(flags: &[&str]) -> Self {
        let (sandbox, site) = sandbox().await;
        Self::on(sandbox, site, flags).await
    }

    async fn on(sandbox: Sandbox, site: Site, flags: &[&str]) -> Self {
        site.write("project/notes.txt", "the notes");
        let arguments = [&["run", "--work-dir", "project"], flags].concat();
        let chat = Self {
            bridge: site.spawn(command(&site, &arguments)),
            arguments: arguments.into_iter().map(str::to_owned).collect(),
            sandbox,
            site,
        };
        chat.site.until_state("serving").await;
        chat
    }

    async fn restart(&mut self) {
        self.bridge.stop().await;
        until_hung_up(&self.sandbox).await;
        let arguments = Vec::from_iter(self.arguments.iter().map(String::as_str));
        self.bridge = self.site.spawn(command(&self.site, &arguments));
        self.site.until_state("serving").await;
    }

    /// Sends a message, and gives its task's id.
    fn send(&self, message: Message) -> String {
        self.sandbox.say(message)
    }

    async fn answer(&self, id: &str) -> String {
        let answer = soon(self.sandbox.answer(id)).await.unwrap();
        answer.body().to_owned()
    }

    async fn ask(&self, message: Message) -> String {
        self.answer(&self.send(message)).await
    }

    fn is_answered(&self, id: &str) -> bool {
        self.sandbox.record(id).unwrap().outcome.is_some()
    }

    /// Sends a script, and waits until the agent has it.
    async fn begin(&self, mut message: Message) -> String {
        let mark = format!(" job {}", fastrand::u32(..));
        message.text += &mark;
        let id = self.send(message);
        until("the job to begin", || self.heard().contains(&mark)).await;
        id
    }

    /// All that the agent has been sent.
    fn heard(&self) -> String {
        self.site.read(".scripted-agent/heard").unwrap_or_default()
    }

    /// Sends a message, and waits until it is in the queue.
    async fn queue(&self, message: Message) -> String {
        let id = self.send(message);
        self.until_task_is(&id, "waiting").await;
        id
    }

    /// Whether the agent's directory has this file.
    fn has(&self, name: &str) -> bool {
        self.site.path("project").join(name).exists()
    }

    async fn shell(&self, arguments: &[&str]) -> Said {
        ask(&self.site, arguments).await
    }

    async fn until_task_is(&self, id: &str, state: &str) {
        until(&format!("{id} to be {state}"), || {
            let said = command(&self.site, &["tasks", id, "--json"]).output();
            let said: Value = serde_json::from_slice(&said.unwrap().stdout).unwrap_or_default();
            said["tasks"][0]["state"] == state
        })
        .await;
    }

    /// Waits until the status file says this of the agent.
    async fn until_agent_is(&self, state: &str, running: u64, waiting: u64) {
        let what = format!("the agent to be {state}, with {running} running and {waiting} waiting");
        until(&what, || {
            let agent = &self.site.status()["agent"];
            agent["state"] == state && agent["running"] == running && agent["waiting"] == waiting
        })
        .await;
    }

    /// The messages, other than answers, that now show this text.
    fn posted(&self, text: &str) -> Vec<RoomMessage> {
        let mut messages = self.sandbox.messages();
        messages.retain(|message| message.body.contains(text));
        messages
    }

    async fn until_posted(&self, text: &str) -> RoomMessage {
        eventually(&format!("a message with {text:?}"), || {
            self.posted(text).pop()
        })
        .await
    }

    /// All that a room has been shown, apart from answers.
    fn shown_in(&self, room: &str) -> Vec<String> {
        let messages = self.sandbox.messages().into_iter();
        let there = messages.filter(|message| message.room == room);
        there
            .flat_map(|message| message.earlier_bodies.into_iter().chain([message.body]))
            .collect()
    }
}

/// From the owner, in their DM.
fn owner(text: &str) -> Message {
    Message::new(text, "owner")
}

fn owner_in(room: &str, text: &str) -> Message {
    let mut message = owner(text);
    message.room = Some(room.to_owned());
    message
}

/// From someone whom the gateway calls a guest, in [`OPS`].
fn guest(sender: &str, text: &str) -> Message {
    let mut message = owner_in(OPS, text);
    (message.sender, message.tier) = (Some(sender.to_owned()), "guest".to_owned());
    message
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    let has = |phrase: &&str| text.contains(phrase);
    assert!(phrases.iter().all(has), "wanted {phrases:?} in {text:?}");
}
