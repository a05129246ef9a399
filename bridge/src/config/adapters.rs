//! The agents that `--acp` knows by a short name.

use super::{Hook, program};

/// A program that speaks ACP for an agent.
#[derive(Debug, PartialEq)]
pub struct Adapter {
    name: &'static str,
    command: &'static str,
    package: &'static str,
    /// The oldest Node.js that its current release runs on. With an older one, npm may quietly install an old release.
    node: u32,
    /// Its mode in which it asks before it acts.
    pub asking_mode: Option<&'static str>,
    /// It is known to send all of a turn's text before the reply that ends the turn.
    pub ends_with_its_reply: bool,
}

pub const CLAUDE: Adapter = Adapter {
    name: "claude",
    command: "claude-agent-acp",
    package: "@agentclientprotocol/claude-agent-acp",
    node: 22,
    asking_mode: Some("default"),
    ends_with_its_reply: true,
};
pub const CODEX: Adapter = Adapter {
    name: "codex",
    command: "codex-acp",
    package: "@agentclientprotocol/codex-acp",
    node: 20,
    asking_mode: Some("read-only"),
    ends_with_its_reply: true,
};
const GEMINI: Adapter = Adapter {
    name: "gemini",
    command: "gemini --acp",
    package: "@google/gemini-cli",
    node: 20,
    asking_mode: None,
    ends_with_its_reply: false,
};
const ALL: [&Adapter; 3] = [&CLAUDE, &CODEX, &GEMINI];

/// The command for a short name. Anything else is a command already.
pub fn command_for(agent: &str) -> &str {
    let known = ALL
        .into_iter()
        .find(|one| one.name.eq_ignore_ascii_case(agent));
    known.map_or(agent, |adapter| adapter.command)
}

impl Adapter {
    /// The short names of those that are on `PATH`.
    pub fn installed() -> impl Iterator<Item = &'static str> {
        let search = program::search_path(None);
        let is_there = move |one: &&Self| {
            (one.command.split(' ').next())
                .is_some_and(|name| program::locate(name, &search).is_ok())
        };
        ALL.into_iter().filter(is_there).map(|one| one.name)
    }

    pub fn run_by(command: &Hook) -> Option<&'static Self> {
        let program = command.program.rsplit('/').next();
        (ALL.into_iter()).find(|one| one.command.split(' ').next() == program)
    }

    /// The one that gives this name when it is initialized.
    pub fn calling_itself(name: &str) -> Option<&'static Self> {
        ALL.into_iter().find(|one| one.package == name)
    }

    pub fn how_to_install(&self) -> String {
        let Self { package, node, .. } = self;
        format!("Install it, with Node.js {node} or later: npm install -g {package}")
    }
}
