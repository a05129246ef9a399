//! What the Python bridge does by default, judged from outside.
//!
//! Where the two bridges should agree, one body runs on both: see [`on_both`]. `.ci/changeover` installs the Python
//! bridge and runs its half.
#![cfg(test)]

use std::ops::{Deref, DerefMut};

use bridge_tests::site::{Process, Site, soon, until, until_hung_up};
use remote_gateway_bridge::sandbox::{self, Options, Sandbox};
use serde_json::{Value, json};

/// Makes two tests of each `async fn name(bridge: Bridge)`: `name::ours`, and `name::python`, which is ignored.
macro_rules! on_both {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn ours() {
                super::$name($crate::parity::Bridge::Ours).await;
            }

            #[tokio::test]
            #[ignore = "needs ag2-sparrow 0.6.1"]
            async fn python() {
                super::$name($crate::parity::Bridge::Python).await;
            }
        }
    )+};
}

// Below the macro, so that they can use it.
mod again;
mod cards;
mod changeover;
mod conflicts;
mod deciding;
mod health;
mod host;
mod owner;
mod read_back;
mod review;
mod room_checks;
mod rooms;
mod seats;
mod voice;

/// Where the Python bridge keeps its key, and so where ours must for a change-over.
const BINDING_KEY: &str = ".config/ag2-sparrow/binding.key";

/// Which bridge a test runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bridge {
    Ours,
    Python,
}

/// A sandbox, and a site on it. It stands for the site.
struct Rig {
    sandbox: Sandbox,
    site: Site,
}

impl Rig {
    async fn new() -> Self {
        let sandbox = Sandbox::start(Options::default()).await.unwrap();
        let mut site = Site::on(&sandbox);
        // The Python bridge does some of its work only between polls.
        site.set("REMOTE_TASK_POLL_WAIT", "1");
        site.set("REMOTE_BRIDGE_BINDING_KEY", site.path(BINDING_KEY));
        Self { sandbox, site }
    }

    fn run(&self, bridge: Bridge) -> Process {
        match bridge {
            Bridge::Ours => self.start(crate::BRIDGE),
            Bridge::Python => self.start_python(),
        }
    }

    /// Kills a bridge, and waits until no task can be leased to its poll.
    async fn kill(&self, bridge: &mut Process) {
        bridge.kill();
        until_hung_up(&self.sandbox).await;
    }

    /// The same with SIGTERM.
    async fn stop(&self, bridge: &mut Process) {
        bridge.stop().await;
        until_hung_up(&self.sandbox).await;
    }

    /// Serves a message from the owner in their DM, with `fields` laid over it.
    fn serve(&self, id: &str, text: &str, fields: Value) {
        self.sandbox
            .send_batch([with(sandbox::task(id, text), fields)]);
    }

    /// Serves one, waits for its ack, and gives its file's text.
    async fn queue(&self, id: &str, text: &str, fields: Value) -> String {
        self.serve(id, text, fields);
        until(&format!("the ack of {id}"), || {
            !self.sandbox.record(id).unwrap().acks.is_empty()
        })
        .await;
        self.until_task(id).await
    }

    /// Answers as the agent does.
    fn answer(&self, id: &str, text: &str) {
        self.write(&format!("results/{id}.txt"), text);
    }

    /// Waits for the result that closes a task, and gives the request's body.
    async fn result(&self, id: &str) -> Value {
        soon(self.sandbox.answer(id)).await.unwrap().json
    }
}

impl Deref for Rig {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}

/// An object with the keys of `fields` replaced.
fn with(mut object: Value, fields: Value) -> Value {
    for (key, value) in fields.as_object().unwrap() {
        object[key] = value.clone();
    }
    object
}

on_both!(a_task_is_filed_and_answered);

async fn a_task_is_filed_and_answered(bridge: Bridge) {
    let rig = Rig::new().await;
    let _bridge = rig.run(bridge);
    let file = rig.queue("task-1", "hello", json!({})).await;
    assert!(file.contains("\ntask: hello\n"), "{file}");
    rig.answer("task-1", "hi");
    assert_eq!(rig.result("task-1").await["body"], "hi");
}
