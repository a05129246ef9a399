//! The check that sends a person a message, and so is made only when asked for.

use std::process::Stdio;

use gateway_bridge_core::health::episodes::Alert;

use super::{Check, Findings, Outcome};
use crate::config::{self, Env};
use crate::gateway::Secrets;
use crate::hook;

impl Findings {
    /// Runs the notify command as the bridge would, but lets its errors through to the terminal.
    pub fn try_notifying(&mut self, mut env: Env) {
        const SET_IT: &str =
            "Set REMOTE_BRIDGE_NOTIFY to a command that reads one line of JSON and exits 0.";
        let instance = config::workspace(&mut env)
            .map(|workspace| workspace.instance)
            .unwrap_or_default();
        let sent = match config::notify(&mut env) {
            Ok(Some(command)) => hook::notify(
                &command,
                &Alert::test(),
                &instance,
                &Secrets::from_iter(config::secrets_in_reach(&env)),
                Stdio::inherit(),
            ),
            Ok(None) => Err("there is no command, so nobody is told of trouble".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        let check = match sent {
            Ok(()) => Check::pass(
                "notify",
                "the command took a test message: see that it reached you",
            ),
            Err(why) => Check::fail("notify", why, SET_IT),
        };
        self.ok &= check.outcome == Outcome::Pass;
        self.checks.push(check);
    }
}
