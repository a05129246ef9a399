//! sutando's requests to confirm a voice session's room. Its loader answers them, not the Python package.

use std::fs;
use std::os::unix::fs::symlink;

use bridge_tests::hop::Act;
use bridge_tests::site::{eventually, until};
use remote_gateway_bridge::clock::{Clock, SystemClock};
use remote_gateway_bridge::sandbox::{AGENT_ID, OWNER_ID};
use serde_json::{Value, json};

use super::rooms::{GUEST, SHARED, pick};
use super::{Bridge, Rig};

const CHECKS: &str = "state/voice-room-checks";

fn request(key: &str) -> String {
    format!("{CHECKS}/{key}.request.json")
}

fn verdict(key: &str) -> String {
    format!("{CHECKS}/{key}.verdict.json")
}

fn naming(room: &str) -> String {
    json!({"room_id": room, "requested_at": 1}).to_string()
}

impl Rig {
    /// Waits until a request has been removed, and gives its verdict.
    async fn until_verdict(&self, key: &str) -> Value {
        let text = eventually("the verdict", || self.read(&verdict(key))).await;
        until("the request's end", || !self.path(&request(key)).exists()).await;
        serde_json::from_str(&text).unwrap()
    }

    async fn check_room(&self, key: &str) -> Value {
        self.write(&request(key), naming(SHARED));
        self.until_verdict(key).await
    }

    fn make_checks_directory(&self) {
        fs::create_dir_all(self.path(CHECKS)).unwrap();
    }
}

#[tokio::test]
async fn every_lane_confirms_a_room_only_while_both_are_in_it() {
    for instance in [None, Some("dev")] {
        let mut rig = Rig::new().await;
        if let Some(name) = instance {
            rig.set("GATEWAY_INSTANCE", name);
        }
        rig.make_checks_directory();
        let _process = rig.run_as_shim();
        for (key, members, agent, owner) in [
            ("a", &[AGENT_ID, OWNER_ID, GUEST][..], true, true),
            ("b", &[AGENT_ID, GUEST], true, false),
            ("c", &[OWNER_ID], false, true),
        ] {
            rig.sandbox.set_members(SHARED, members);
            let before = SystemClock.unix_now();
            let found = rig.check_room(key).await;
            let keys = [
                "room_id",
                "verified",
                "agent_joined",
                "owner_joined",
                "ttl_s",
            ];
            assert_eq!(
                pick(&found, keys),
                json!([SHARED, agent && owner, agent, owner, 60])
            );
            let checked_at = found["checked_at"].as_f64().unwrap();
            assert!((before.floor()..SystemClock.unix_now().ceil()).contains(&checked_at));
        }
    }
}

#[tokio::test]
async fn a_bad_answer_confirms_no_room_and_costs_no_link() {
    let (mut rig, hop) = Rig::behind_hop().await;
    rig.make_checks_directory();
    let process = rig.run_as_shim();
    let both = json!([{"user_id": AGENT_ID}, {"user_id": OWNER_ID}]);
    for (key, status, body) in [
        ("a", 403, json!({"members": both})),
        ("b", 200, json!({"members": both, "error": "stale"})),
        ("c", 200, json!({"members": [AGENT_ID, OWNER_ID]})),
        ("good", 200, json!({"members": both, "error": null})),
    ] {
        hop.rule(move |request| match request.json["room_id"] == SHARED {
            true => Act::reply(
                status,
                "content-type: application/json\r\n",
                &body.to_string(),
            ),
            false => Act::Pass,
        });
        let found = rig.check_room(key).await;
        assert_eq!(found["verified"], key == "good", "{key}: {found}");
    }
    assert!(!process.log().contains("auth_wait"));
}

#[tokio::test]
async fn a_burst_is_answered_and_no_malformed_or_old_request_is() {
    let (mut rig, hop) = Rig::behind_hop().await;
    rig.sandbox.set_members(SHARED, &[AGENT_ID, OWNER_ID]);
    let large = json!({"room_id": "!bad:x", "more": " ".repeat(4096)});
    let bad = [
        ("half", r#"{"room_id": "#.to_owned()),
        ("alias", naming("#bad:x")),
        ("spaced", naming("!bad:x\n")),
        ("long", naming(&format!("!bad:{}", "x".repeat(251)))),
        ("large", large.to_string()),
        ("bad key", naming("!bad:x")),
    ];
    for (key, text) in &bad {
        rig.write(&request(key), text);
    }
    rig.write("elsewhere.json", naming("!bad:x"));
    symlink(rig.path("elsewhere.json"), rig.path(&request("link"))).unwrap();
    let old = [request("old"), verdict("older")];
    for path in &old {
        rig.write_aged(path, &naming("!bad:x"), 61);
    }
    let keys = Vec::from_iter((0..10).map(|number| number.to_string()));
    for key in &keys {
        rig.write(&request(key), naming(SHARED));
    }
    let _process = rig.run_as_shim();
    for key in &keys {
        assert_eq!(rig.until_verdict(key).await["verified"], true);
    }
    until("the old files' end", || {
        old.iter().all(|path| !rig.path(path).exists())
    })
    .await;
    let mut verdicts = rig.list(CHECKS);
    verdicts.retain(|name| name.ends_with(".verdict.json"));
    assert_eq!(verdicts.len(), keys.len(), "{verdicts:?}");
    let asked = hop.requests("room");
    assert!(
        asked
            .iter()
            .all(|one| !one.json.to_string().contains("bad:"))
    );

    // Its writer was only slow.
    fs::write(rig.path(&request("half")), naming(SHARED)).unwrap();
    assert_eq!(rig.until_verdict("half").await["verified"], true);
}

#[tokio::test]
async fn a_request_shares_its_check_with_a_voice_result_that_is_held() {
    let (mut rig, hop) = Rig::behind_hop().await;
    rig.sandbox.set_members(SHARED, &[AGENT_ID, OWNER_ID]);
    hop.rule(|request| match request.json["room_id"] == SHARED {
        true => Act::reply(503, "retry-after: 600\r\n", ""),
        false => Act::Pass,
    });
    rig.make_checks_directory();
    rig.write_voice_result();
    let process = rig.run_as_shim();
    process.until_logged("members cannot be seen").await;
    hop.mend();
    assert_eq!(rig.check_room("a").await["verified"], true);
    assert_eq!(rig.until_said("spoken").await, SHARED);
}

#[tokio::test]
async fn a_refusal_does_not_replace_another_lanes_answer() {
    const OTHERS: &str = "another lane's";
    let (mut rig, hop) = Rig::behind_hop().await;
    rig.sandbox.set_members(SHARED, &[OWNER_ID]);
    let (asked, answered) = (rig.path(&request("a")), rig.path(&verdict("a")));
    hop.rule(move |request| {
        if request.json["room_id"] == SHARED && fs::remove_file(&asked).is_ok() {
            fs::write(&answered, OTHERS).unwrap();
        }
        Act::Pass
    });
    rig.write(&request("a"), naming(SHARED));
    let _process = rig.run_as_shim();
    until("the other lane", || rig.path(&verdict("a")).exists()).await;
    // Verdicts are written in order.
    assert_eq!(rig.check_room("b").await["verified"], false);
    assert_eq!(rig.read(&verdict("a")).unwrap(), OTHERS);
}

#[tokio::test]
async fn a_verdict_that_cannot_be_written_is_reported_and_tried_again() {
    let mut rig = Rig::new().await;
    rig.sandbox.set_members(SHARED, &[AGENT_ID, OWNER_ID]);
    fs::create_dir_all(rig.path(&verdict("a"))).unwrap();
    rig.write(&request("a"), naming(SHARED));
    let process = rig.run_as_shim();
    process.until_logged("room_checks_failing").await;
    fs::remove_dir(rig.path(&verdict("a"))).unwrap();
    assert_eq!(rig.until_verdict("a").await["verified"], true);
    process.until_logged("can be confirmed again").await;
}

#[tokio::test]
async fn the_directory_is_made_inside_sutando_and_is_left_alone_outside() {
    let mut rig = Rig::new().await;
    // The first reading would remove it.
    rig.write_aged(&request("a"), &naming(SHARED), 61);
    let mut process = rig.run(Bridge::Ours);
    rig.carry_a_guests_task("task-1").await;
    rig.stop(&mut process).await;
    assert_eq!(rig.list(CHECKS), ["a.request.json"]);

    fs::remove_dir_all(rig.path(CHECKS)).unwrap();
    let mut process = rig.run_as_shim();
    until("the directory", || rig.path(CHECKS).is_dir()).await;
    rig.stop(&mut process).await;
}
