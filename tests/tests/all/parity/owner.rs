//! The files that tell other programs where the owner is.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use bridge_tests::site::until;
use remote_gateway_bridge::sandbox::{AGENT_ID, OWNER_ID, OWNER_ROOM};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::rooms::{GUEST, PEER, SHARED, from_guest, pick, text};
use super::{BINDING_KEY, Bridge, Rig};

pub const ROUTING: &str = "state/owner-routing.json";
const ACTIVITY: &str = "state/last-owner-activity.json";
const UPGRADED: &str = "state/owner-dm-upgraded.json";

on_both!(
    the_dm_is_written_unasked_and_withdrawn_when_a_stranger_joins,
    a_room_that_was_never_private_is_never_written,
    a_named_instance_writes_a_dm_that_the_owner_has_yet_to_join,
    an_upgraded_dm_holds_messages_until_the_gateway_names_another,
    a_key_that_others_could_have_read_or_swapped_is_not_used,
    only_the_owner_in_person_counts_as_active,
);

/// HMAC-SHA256, for a key of exactly one block.
fn hmac(key: &str, message: &str) -> String {
    let round = |pad: u8, data: &[u8]| {
        let padded = Vec::from_iter(key.bytes().map(|byte| byte ^ pad));
        Sha256::digest([&padded, data].concat())
    };
    hex::encode(round(0x5c, &round(0x36, message.as_bytes())))
}

impl Rig {
    pub async fn until_dm_is(&self, room: &str) -> Value {
        self.until_json(ROUTING, |routing| routing["owner_dm"] == room)
            .await
    }

    /// Takes a guest's task there and back, by when the bridge has dealt with all that was served before.
    pub async fn carry_a_guests_task(&self, id: &str) {
        self.queue(id, "hello", from_guest()).await;
        self.answer(id, "hi");
        assert_eq!(self.result(id).await["body"], "hi");
    }
}

async fn the_dm_is_written_unasked_and_withdrawn_when_a_stranger_joins(bridge: Bridge) {
    let rig = Rig::new().await;
    let mut process = rig.run(bridge);
    let routing = rig.until_dm_is(OWNER_ROOM).await;
    let (key, url) = (rig.read(BINDING_KEY).unwrap(), rig.sandbox.url());
    assert!(regex::Regex::new("^[0-9a-f]{64}$").unwrap().is_match(&key));
    assert_eq!(
        [BINDING_KEY, ".config/ag2-sparrow"].map(|path| rig.mode(path)),
        [0o600, 0o700]
    );
    let binding = hmac(&key, &format!("{AGENT_ID}\n{url}"));
    assert_eq!(
        routing,
        json!({"identity": AGENT_ID, "gateway": url, "binding": binding, "owner_dm": OWNER_ROOM, "private": true})
    );
    until("the binding in the status", || {
        rig.status()["gateway_binding"] == binding
    })
    .await;
    rig.kill(&mut process).await;
    assert!(!process.log().contains(&key));

    // A start looks at once, where a running bridge may take five minutes.
    rig.sandbox
        .set_members(OWNER_ROOM, &[AGENT_ID, OWNER_ID, GUEST]);
    let _process = rig.run(bridge);
    assert_eq!(rig.until_dm_is("").await["binding"], binding);
}

async fn a_room_that_was_never_private_is_never_written(bridge: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    rig.sandbox
        .set_members(OWNER_ROOM, &[AGENT_ID, OWNER_ID, GUEST]);
    let _process = rig.run(bridge);
    until("a look at the members", || !hop.requests("room").is_empty()).await;
    rig.carry_a_guests_task("task-1").await;
    assert_eq!(
        rig.json(ROUTING)["owner_dm"].as_str().unwrap_or_default(),
        ""
    );
}

async fn a_named_instance_writes_a_dm_that_the_owner_has_yet_to_join(bridge: Bridge) {
    let mut rig = Rig::new().await;
    rig.set("GATEWAY_INSTANCE", "dev");
    rig.sandbox.set_members(OWNER_ROOM, &[AGENT_ID]);
    let _process = rig.run(bridge);
    let routing = rig
        .until_json("state/owner-routing.dev.json", |_| true)
        .await;
    assert_eq!(routing["owner_dm"], OWNER_ROOM);
    assert_eq!(rig.read(ROUTING), None);
}

async fn an_upgraded_dm_holds_messages_until_the_gateway_names_another(bridge: Bridge) {
    const REPLACEMENT: &str = "!replacement:sandbox.invalid";
    const NEW_DM: &str = "!new:sandbox.invalid";
    let (rig, hop) = Rig::behind_hop().await;
    let tries = || {
        Vec::from_iter(
            hop.requests("room")
                .into_iter()
                .filter(|request| request.json["op"] == "message"),
        )
        .len()
    };
    rig.sandbox.upgrade_room(OWNER_ROOM, REPLACEMENT);
    rig.write("results/proactive-1.txt", "first");
    let mut process = rig.run(bridge);
    let hold = rig.until_json(UPGRADED, |_| true).await;
    assert_eq!(
        pick(&hold, ["room", "replacement"]),
        json!([OWNER_ROOM, REPLACEMENT])
    );
    assert!(hold["at"].is_number());
    rig.write("results/proactive-2.txt", "second");
    rig.carry_a_guests_task("task-1").await;
    rig.stop(&mut process).await;

    let mut process = rig.run(bridge);
    rig.carry_a_guests_task("task-2").await;
    rig.stop(&mut process).await;
    assert_eq!(tries(), 1);

    rig.sandbox.set_owner_dm(Some(NEW_DM));
    let _process = rig.run(bridge);
    until("both messages", || rig.sandbox.messages().len() == 2).await;
    let messages = rig.sandbox.messages().into_iter();
    let mut messages = Vec::from_iter(messages.map(|message| [message.room, message.body]));
    messages.sort();
    assert_eq!(messages, [[NEW_DM, "first"], [NEW_DM, "second"]]);
    rig.until_dm_is(NEW_DM).await;
    until("the hold to end", || rig.json(UPGRADED)["room"].is_null()).await;
}

async fn a_key_that_others_could_have_read_or_swapped_is_not_used(bridge: Bridge) {
    for (file, mode) in [(BINDING_KEY, 0o644), (".config/ag2-sparrow/linked", 0o600)] {
        let (rig, key) = (Rig::new().await, "ab".repeat(32));
        rig.write(file, &key);
        for (path, mode) in [(file, mode), (".config/ag2-sparrow", 0o700)] {
            fs::set_permissions(rig.path(path), Permissions::from_mode(mode)).unwrap();
        }
        if file != BINDING_KEY {
            symlink(rig.path(file), rig.path(BINDING_KEY)).unwrap();
        }
        rig.write("results/proactive-1.txt", "news");
        let _process = rig.run(bridge);
        rig.until_message("the news", |message| message.is_owner_dm)
            .await;
        rig.carry_a_guests_task("task-1").await;
        until("it to connect", || rig.status()["connected"] == true).await;
        // The Python bridge goes on to make a new key, so there may be a binding.
        let tainted = hmac(&key, &format!("{AGENT_ID}\n{}", rig.sandbox.url()));
        assert_ne!(rig.status()["gateway_binding"], tainted, "{file}");
        assert_ne!(rig.json(ROUTING)["binding"], tainted, "{file}");
    }
}

async fn only_the_owner_in_person_counts_as_active(bridge: Bridge) {
    let rig = Rig::new().await;
    rig.sandbox.add_peer(PEER);
    let _process = rig.run(bridge);
    let said = format!(
        "[AG2Space @owner] use AKIAIOSFODNN7EXAMPLE {}",
        "é".repeat(100)
    );
    rig.queue(
        "task-1",
        &said,
        json!({"source": "ag2space", "channel_id": SHARED}),
    )
    .await;
    let activity = rig.until_json(ACTIVITY, |_| true).await;
    assert_eq!(
        pick(&activity, ["channel", "channel_id"]),
        json!(["ag2space", SHARED])
    );
    assert!(activity["ts"].is_u64(), "{activity}");
    let summary = text(&activity["summary"]);
    assert!(
        summary.starts_with("use [REDACTED") && summary.chars().count() == 80,
        "{summary}"
    );

    rig.queue("task-2", "from a peer", json!({"user_id": PEER}))
        .await;
    rig.carry_a_guests_task("task-3").await;
    assert_eq!(rig.json(ACTIVITY), activity);

    rig.queue("task-4", "from nowhere", json!({"channel_id": ""}))
        .await;
    let activity = rig
        .until_json(ACTIVITY, |now| now["summary"] == "from nowhere")
        .await;
    assert_eq!(activity.get("channel_id"), None);
}

#[tokio::test]
async fn activity_has_the_owners_own_words_and_a_channel_that_readers_know() {
    let rig = Rig::new().await;
    rig.write("results/proactive-1.txt", "Tea?");
    let _process = rig.run(Bridge::Ours);
    let offer = rig.until_message("the offer", |_| true).await;
    let reply = offer.reply("task-1", "> Tea?\nlater");
    rig.filed(super::with(reply, json!({"source": "worker-picker"})))
        .await;
    let activity = rig.until_json(ACTIVITY, |_| true).await;
    assert_eq!(
        pick(&activity, ["summary", "channel"]),
        json!(["later", "ag2space"])
    );
}

#[tokio::test]
async fn activity_that_cannot_be_written_delays_no_task() {
    let rig = Rig::new().await;
    rig.write(&format!("{ACTIVITY}/in-the-way"), "");
    let _process = rig.run(Bridge::Ours);
    rig.queue("task-1", "hello", json!({})).await;
    rig.answer("task-1", "hi");
    assert_eq!(rig.result("task-1").await["body"], "hi");
}
