//! What the tests of the owner's DM share: reading the rooms, and messages that are for the bridge itself.

use std::os::unix::fs::PermissionsExt;

use bridge_tests::hop::Hop;
use bridge_tests::site::{eventually, soon, until};
use remote_gateway_bridge::sandbox::RoomMessage;
use serde_json::{Value, json};

use super::Rig;

pub const SHARED: &str = "!shared:sandbox.invalid";
pub const GUEST: &str = "@guest:sandbox.invalid";
/// Another of the owner's agents.
pub const PEER: &str = "@peer:sandbox.invalid";

/// The fields of a guest's message in a shared room.
pub fn from_guest() -> Value {
    json!({"access_tier": "guest", "user_id": GUEST, "channel_id": SHARED})
}

/// These values of an object, to compare at once.
pub fn pick<const N: usize>(object: &Value, keys: [&str; N]) -> Value {
    Value::from_iter(keys.map(|key| object[key].clone()))
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Rig {
    /// A rig whose bridge reaches the sandbox through a hop.
    pub async fn behind_hop() -> (Self, Hop) {
        let mut rig = Self::new().await;
        let hop = Hop::before(&rig.sandbox).await;
        let url = hop.site(&rig.sandbox).env["REMOTE_TASK_URL"].clone();
        rig.set("REMOTE_TASK_URL", url);
        (rig, hop)
    }

    /// The room operations that the sandbox has accepted and that `is_wanted`, repeats included.
    pub fn posts(&self, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let received = self.sandbox.traffic().room_messages.into_iter();
        received.map(|post| post.json).filter(is_wanted).collect()
    }

    /// Waits for the first operation with this `dedupe_key`.
    pub async fn until_post(&self, key: &str) -> Value {
        let with_key = || self.posts(|post| post["dedupe_key"] == key);
        eventually(key, || with_key().into_iter().next()).await
    }

    /// Waits until a room shows such a message.
    pub async fn until_message(
        &self,
        what: &str,
        is_it: impl Fn(&RoomMessage) -> bool,
    ) -> RoomMessage {
        eventually(what, || self.sandbox.messages().into_iter().find(&is_it)).await
    }

    /// Waits until a JSON file is so, and gives it.
    pub async fn until_json(&self, path: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        eventually(path, || {
            Some(self.json(path)).filter(|json| !json.is_null() && is_so(json))
        })
        .await
    }

    /// Serves a message that the bridge must keep from the agent, and gives the result that closes it.
    pub async fn consumed(&self, task: Value) -> Value {
        let id = text(&task["id"]);
        let is_closed = self.serve_until_taken(&task).await;
        assert!(
            is_closed && self.read(&format!("tasks/{id}.txt")).is_none(),
            "{task}"
        );
        self.result(id).await
    }

    /// Serves a message that must reach the agent, and gives its file's text.
    pub async fn filed(&self, task: Value) -> String {
        assert!(!self.serve_until_taken(&task).await, "{task}");
        self.until_task(text(&task["id"])).await
    }

    /// Whether the task was closed with no ack.
    async fn serve_until_taken(&self, task: &Value) -> bool {
        let record = || self.sandbox.record(text(&task["id"])).unwrap();
        self.sandbox.send_batch([task.clone()]);
        until("an ack or a result", || {
            !record().acks.is_empty() || record().outcome.is_some()
        })
        .await;
        record().acks.is_empty()
    }

    /// Runs one of our commands to its end, and gives its exit code and all that it printed.
    pub async fn operate(&self, arguments: &[&str]) -> (Option<i32>, String) {
        let mut command = self.command(crate::BRIDGE);
        command.args(arguments);
        let mut process = self.spawn(command);
        (process.exit_code().await, process.log())
    }

    /// Waits until `tasks` lists a task in this state.
    pub async fn until_listed(&self, id: &str, state: &str) {
        soon(async {
            loop {
                let (code, output) = self.operate(&["tasks", "--json", "--state", state]).await;
                assert_eq!(code, Some(0), "{output}");
                let listed: Value = serde_json::from_str(&output).unwrap();
                if listed["tasks"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|task| task["id"] == id)
                {
                    return;
                }
            }
        })
        .await;
    }

    pub fn mode(&self, path: &str) -> u32 {
        self.path(path).metadata().unwrap().permissions().mode() & 0o777
    }
}
