//! Approval cards: posting, clicks and reminders.

use std::fs::File;

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use remote_gateway_bridge::clock::{Clock, SystemClock};
use remote_gateway_bridge::sandbox::{AGENT_ID, OWNER_ID, OWNER_ROOM, RoomMessage};
use serde_json::{Value, json};

use super::rooms::{GUEST, PEER, SHARED, pick, text};
use super::{Bridge, Rig, with};

const RECORDS: &str = "state/hitl/requirements";
const CARD: &str = "space.ag2.hitl";
const NOTICE: &str = "space.ag2.hitl_notice";
const HOUR: f64 = 3600.0;

on_both!(
    a_card_is_posted_clicked_resolved_and_archived,
    some_records_get_no_card_and_some_only_one,
    a_failed_post_is_tried_again_with_the_same_key,
    a_click_that_is_stale_or_not_the_owners_changes_nothing,
    a_typed_label_is_a_click,
    a_click_can_press_keys_or_start_a_turn,
    a_blocked_core_gets_reminders_and_one_recovery,
    a_dm_that_a_stranger_is_in_gets_no_card,
    a_dialog_that_input_watch_sees_reaches_the_owner,
);

pub fn record_path(id: &str) -> String {
    format!("{RECORDS}/{id}.json")
}

impl Rig {
    /// Starts a bridge that takes clicks. Ours finds the owner by itself.
    pub fn run_for_clicks(&mut self, bridge: Bridge) -> bridge_tests::site::Process {
        if bridge == Bridge::Python {
            self.set("SPARROW_HA_OWNER", OWNER_ID);
        }
        self.run(bridge)
    }

    /// Files a requirement with two actions, and `fields` laid over it.
    pub fn require(&self, id: &str, fields: Value) {
        let requirement = json!({
            "id": id, "kind": "permission", "runtime": "claude", "status": "pending", "revision": 1, "guard": "g1",
            "message": "May I deploy?",
            "actions": [
                {"id": "allow", "kind": "approve", "label": "Go"},
                {"id": "later", "kind": "deny", "label": "Go - slowly"},
            ],
        });
        let record = json!({"requirement": with(requirement, fields), "projection": {"revision": 0, "event_id": null}});
        self.write(&record_path(id), record.to_string());
    }

    /// Waits until a revision is shown and its record says so, and gives the card.
    pub async fn until_card(&self, id: &str, revision: u64) -> RoomMessage {
        let record = self
            .until_json(&record_path(id), |record| {
                record["projection"]["revision"] == revision
            })
            .await;
        self.until_message("the card", |message| {
            record["projection"]["event_id"] == message.event_id
        })
        .await
    }

    pub fn requirement(&self, id: &str) -> Value {
        self.json(&record_path(id))["requirement"].take()
    }

    /// Changes records under the lock, as their authors do.
    pub fn revise(&self, ids: &[&str], part: &str, fields: Value) {
        let lock = File::options()
            .create(true)
            .append(true)
            .open(self.path(&format!("{RECORDS}/.lock")))
            .unwrap();
        lock.lock().unwrap();
        for id in ids {
            let mut record = self.json(&record_path(id));
            record[part] = with(record[part].take(), fields.clone());
            self.write(&record_path(id), record.to_string());
        }
    }

    /// Waits until a record is put away, and gives it.
    pub async fn until_card_archived(&self, id: &str) -> Value {
        let record = self
            .until_json(&format!("{RECORDS}-archive/{id}.json"), |_| true)
            .await;
        until("the live record to go", || {
            self.read(&record_path(id)).is_none()
        })
        .await;
        record
    }

    /// Has a new card posted and then edited, by when the bridge has dealt with every earlier record.
    pub async fn pass_over_the_cards(&self) {
        let id = format!("hitl_pass{}", fastrand::u64(..));
        self.require(&id, json!({}));
        self.until_card(&id, 1).await;
        self.revise(&[&id], "requirement", json!({"revision": 2}));
        self.until_card(&id, 2).await;
    }

    /// The `dedupe_key` of all that was posted for a record, without the start that they share.
    pub fn keys_of(&self, id: &str) -> Vec<String> {
        let (posts, start) = (self.posts(|_| true), format!("hitl:{id}:"));
        let keys = posts
            .iter()
            .filter_map(|post| post["dedupe_key"].as_str()?.strip_prefix(&start));
        keys.map(str::to_owned).collect()
    }
}

async fn a_card_is_posted_clicked_resolved_and_archived(bridge: Bridge) {
    let mut rig = Rig::new().await;
    let _process = rig.run_for_clicks(bridge);
    let shown = json!({
        "title": "Deploy", "subject": {"tool": "Bash"}, "expires_at": 4_000_000_000.5,
        "device": {"id": "core", "name": "Core", "host": "laptop"},
    });
    let hidden =
        json!({"blocked_task_ids": ["task-0"], "created_at": 1.5, "turn_on_action": false});
    rig.require("hitl_1", with(shown.clone(), hidden));
    let card = rig.until_card("hitl_1", 1).await;
    let always = json!({
        "id": "hitl_1", "kind": "permission", "runtime": "claude", "status": "pending", "revision": 1, "guard": "g1",
        "message": "May I deploy?", "actions": rig.requirement("hitl_1")["actions"],
    });
    assert_eq!(card.extra_content, json!({CARD: with(always, shown)}));
    assert!(
        card.is_owner_dm && card.body.contains("May I deploy?"),
        "{card:?}"
    );
    let projection = rig.json(&record_path("hitl_1"))["projection"].take();
    assert!(
        projection["notified_at"].is_number() && projection["reminders"] == 0,
        "{projection}"
    );
    assert_eq!(rig.mode(&record_path("hitl_1")), 0o600);

    let mut click = card.press("task-click", 0).unwrap();
    click["hitl_action"]["answer"] = json!(["staging", "live"]);
    assert_eq!(rig.consumed(click).await["body"], "[no-send]");
    assert_eq!(
        rig.until_card("hitl_1", 2).await.card_status(),
        Some("in_progress")
    );
    assert_eq!(
        pick(
            &rig.requirement("hitl_1"),
            ["status", "revision", "chosen_action", "answer"]
        ),
        json!(["in_progress", 2, "allow", ["staging", "live"]])
    );
    assert!(rig.requirement("hitl_1")["updated_at"].is_number());
    assert!(rig.list("state/hitl/actions").is_empty());
    if bridge == Bridge::Ours {
        rig.until_listed("task-click", "consumed").await;
    }

    rig.revise(
        &["hitl_1"],
        "requirement",
        json!({"status": "resolved", "revision": 3}),
    );
    assert_eq!(
        rig.until_card_archived("hitl_1").await["projection"]["revision"],
        3
    );
    let [last] = &rig.sandbox.messages()[..] else {
        panic!("{:#?}", rig.sandbox.messages())
    };
    assert!(
        last.card_status() == Some("resolved") && last.body != card.body,
        "{last:?}"
    );
    assert_eq!(rig.keys_of("hitl_1"), ["1", "2", "3"]);
}

async fn some_records_get_no_card_and_some_only_one(bridge: Bridge) {
    let rig = Rig::new().await;
    rig.require("hitl_policy", json!({"decided_by": "policy"}));
    rig.require("hitl_over", json!({"kind": "auth", "status": "resolved"}));
    rig.write(&record_path("hitl_broken"), "{");
    let least =
        json!({"id": "hitl_least", "kind": "choice", "runtime": "codex", "message": "Which?"});
    rig.write(
        &record_path("hitl_least"),
        json!({"requirement": least}).to_string(),
    );
    let _process = rig.run(bridge);
    assert_eq!(
        rig.until_card("hitl_least", 1).await.extra_content[CARD],
        with(
            least,
            json!({"status": "pending", "revision": 1, "guard": ""})
        )
    );
    assert_eq!(
        rig.requirement("hitl_least")["room"]
            .as_str()
            .unwrap_or_default(),
        ""
    );
    assert_eq!(
        rig.until_card_archived("hitl_over").await["projection"]["recovered"],
        true
    );
    rig.pass_over_the_cards().await;
    assert_eq!(rig.keys_of("hitl_over"), ["1"]);
    assert_eq!(rig.sandbox.messages().len(), 3);
    assert_eq!(rig.read(&record_path("hitl_broken")).unwrap(), "{");
}

async fn a_failed_post_is_tried_again_with_the_same_key(bridge: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    let mut failure = Some(Act::reply(503, "", "{}"));
    hop.rule(move |request| {
        failure
            .take_if(|_| request.json["op"] == "message")
            .unwrap_or(Act::Pass)
    });
    rig.require("hitl_1", json!({}));
    let _process = rig.run(bridge);
    rig.until_card("hitl_1", 1).await;
    let tries = hop
        .requests("room")
        .into_iter()
        .filter(|request| request.json["dedupe_key"] == "hitl:hitl_1:1");
    assert_eq!(tries.count(), 2);
}

async fn a_click_that_is_stale_or_not_the_owners_changes_nothing(bridge: Bridge) {
    let mut rig = Rig::new().await;
    rig.sandbox.add_peer(PEER);
    rig.require("hitl_1", json!({}));
    let _process = rig.run_for_clicks(bridge);
    let card = rig.until_card("hitl_1", 1).await;
    let before = rig.requirement("hitl_1");
    let click = |id: &str, fields| with(card.press(id, 0).unwrap(), fields);

    let by_peer = click("task-peer", json!({"user_id": PEER}));
    assert_eq!(rig.consumed(by_peer).await["body"], "[no-send]");
    let stale = [
        json!({"hitl_id": "hitl_unknown"}),
        json!({"hitl_id": "../requirements/hitl_1"}),
        json!({"action_id": "unknown"}),
        json!({"expected_revision": 2}),
        json!({"guard": "g0"}),
    ];
    for (number, fields) in stale.into_iter().enumerate() {
        let mut click = click(&format!("task-stale{number}"), json!({}));
        click["hitl_action"] = with(click["hitl_action"].take(), fields);
        assert_ne!(rig.consumed(click).await["body"], "[no-send]", "{number}");
    }
    assert_eq!(rig.requirement("hitl_1"), before);

    assert_eq!(
        rig.consumed(click("task-good", json!({}))).await["body"],
        "[no-send]"
    );
    let second = rig
        .until_card("hitl_1", 2)
        .await
        .press("task-second", 1)
        .unwrap();
    assert_ne!(rig.consumed(second).await["body"], "[no-send]");
    assert_eq!(
        pick(&rig.requirement("hitl_1"), ["chosen_action", "revision"]),
        json!(["allow", 2])
    );
}

async fn a_typed_label_is_a_click(bridge: Bridge) {
    let mut rig = Rig::new().await;
    let cases = [
        ("gO", json!(["allow", null])),
        ("LATER", json!(["later", null])),
        ("go - slowly", json!(["later", null])),
        ("Go: but only staging", json!(["allow", "but only staging"])),
        ("go - now", json!(["allow", "now"])),
        ("Go - slowly — É", json!(["later", "É"])),
    ];
    for number in 0..cases.len() {
        rig.require(&format!("hitl_{number}"), json!({}));
    }
    let _process = rig.run_for_clicks(bridge);
    let card = rig.until_card("hitl_0", 1).await;
    rig.filed(card.reply("task-prose", "go away")).await;
    rig.filed(card.reply("task-word", "go-between")).await;
    rig.filed(with(
        card.reply("task-peer", "go"),
        json!({"user_id": PEER}),
    ))
    .await;
    rig.queue("task-no-reply", "go", json!({})).await;

    for (number, (said, expected)) in cases.into_iter().enumerate() {
        let id = format!("hitl_{number}");
        let reply = rig
            .until_card(&id, 1)
            .await
            .reply(&format!("task-{number}"), said);
        assert_eq!(rig.consumed(reply).await["body"], "[no-send]");
        let record = rig
            .until_json(&record_path(&id), |record| {
                record["requirement"]["revision"] == 2
            })
            .await;
        assert_eq!(
            pick(&record["requirement"], ["chosen_action", "answer"]),
            expected,
            "{said}"
        );
    }
}

async fn a_click_can_press_keys_or_start_a_turn(bridge: Bridge) {
    const KEYS: &str = "state/hitl/actions/hitl_keys.json";
    let mut rig = Rig::new().await;
    let select = json!({
        "device": {"id": "core", "socket": "tmux.sock"},
        "actions": [{"id": "option_2", "kind": "tui_select", "label": "Two"}],
    });
    rig.require("hitl_keys", select);
    rig.require("hitl_turn", json!({"turn_on_action": true}));
    let _process = rig.run_for_clicks(bridge);
    let card = rig.until_card("hitl_keys", 1).await;
    rig.consumed(card.press("task-keys", 0).unwrap()).await;
    assert_eq!(
        rig.until_json(KEYS, |_| true).await,
        json!({"session": "core", "socket": "tmux.sock", "guard": "g1", "action_id": "option_2", "hitl_id": "hitl_keys"})
    );
    assert_eq!(rig.mode(KEYS), 0o600);

    let card = rig.until_card("hitl_turn", 1).await;
    assert_eq!(card.extra_content[CARD]["turn_on_action"], true);
    // The Python bridge runs the action again for a second tap.
    let taps = ["task-turn", "task-second-tap"];
    let (filed, refused) = taps.split_at(if bridge == Bridge::Ours { 1 } else { 2 });
    for task in filed {
        let file = rig.filed(card.press(task, 0).unwrap()).await;
        let (headers, _) = file.split_once("\ntask: ").unwrap();
        assert!(
            headers.lines().any(|line| line == "hitl_click: true"),
            "{file}"
        );
        assert_eq!(
            pick(&rig.requirement("hitl_turn"), ["chosen_action", "revision"]),
            json!(["allow", 2])
        );
    }
    for task in refused {
        assert_ne!(
            rig.consumed(card.press(task, 0).unwrap()).await["body"],
            "[no-send]"
        );
    }
    assert_ne!(
        rig.consumed(card.press("task-other-click", 1).unwrap())
            .await["body"],
        "[no-send]"
    );
}

async fn a_blocked_core_gets_reminders_and_one_recovery(bridge: Bridge) {
    const PAIR: [&str; 2] = ["hitl_old", "hitl_new"];
    const QUIET: [&str; 2] = ["hitl_muted", "hitl_decision"];
    let rig = Rig::new().await;
    let blocked = |device, created_at| json!({"kind": "core-blocked", "device": {"id": device, "host": "laptop"}, "created_at": created_at});
    rig.require("hitl_old", blocked("core", 1.0));
    rig.require(
        "hitl_new",
        with(blocked("core", 2.0), json!({"kind": "auth"})),
    );
    rig.require(
        "hitl_muted",
        with(blocked("other", 1.0), json!({"subject": {"remind": false}})),
    );
    rig.require("hitl_decision", json!({}));
    let _process = rig.run(bridge);
    for id in [PAIR, QUIET].concat() {
        rig.until_card(id, 1).await;
    }
    let notified = |ids: &[&str], hours_ago: f64| {
        rig.revise(
            ids,
            "projection",
            json!({"notified_at": SystemClock.unix_now() - hours_ago * HOUR}),
        );
    };
    let notices = || rig.posts(|post| post["extra_content"][NOTICE].is_object());
    let assert_is = |mut post: Value, notice: &str| {
        let content = &mut post["extra_content"][NOTICE];
        content["ids"]
            .as_array_mut()
            .unwrap()
            .sort_by_key(Value::to_string);
        assert_eq!(
            *content,
            json!({"notice": notice, "ids": ["hitl_new", "hitl_old"], "runtime": "claude", "device": "core", "host": "laptop"})
        );
        assert_eq!(
            pick(&post, ["op", "room_id"]),
            json!(["message", OWNER_ROOM])
        );
    };

    notified(&QUIET, 24.0);
    for (count, hours) in [(1, 0.5), (2, 2.0), (3, 6.0)] {
        notified(&PAIR, hours - 0.2);
        rig.pass_over_the_cards().await;
        assert_eq!(notices().len(), count - 1);
        notified(&PAIR, hours + 0.01);
        assert_is(
            rig.until_post(&format!("hitl:hitl_new:remind:{count}"))
                .await,
            "reminder",
        );
        for id in PAIR {
            let record = rig
                .until_json(&record_path(id), |record| {
                    record["projection"]["reminders"] == count
                })
                .await;
            assert!(
                record["projection"]["notified_at"].as_f64().unwrap()
                    > SystemClock.unix_now() - HOUR / 4.0
            );
        }
    }

    let resolved = json!({"status": "resolved", "revision": 2});
    rig.revise(&["hitl_old"], "requirement", resolved.clone());
    rig.until_card("hitl_old", 2).await;
    rig.pass_over_the_cards().await;
    assert_eq!(notices().len(), 3, "one of the pair is still open");
    rig.revise(&["hitl_new"], "requirement", resolved);
    assert_is(rig.until_post("hitl:hitl_new:recovered").await, "recovery");
    for id in PAIR {
        assert_eq!(
            rig.until_card_archived(id).await["projection"]["recovered"],
            true
        );
    }
    assert_eq!(
        rig.keys_of("hitl_new"),
        ["1", "remind:1", "remind:2", "remind:3", "2", "recovered"]
    );
    assert_eq!(notices().len(), 4);
}

async fn a_dm_that_a_stranger_is_in_gets_no_card(bridge: Bridge) {
    let rig = Rig::new().await;
    let mut process = rig.run(bridge);
    rig.until_dm_is(OWNER_ROOM).await;
    rig.kill(&mut process).await;

    rig.sandbox
        .set_members(OWNER_ROOM, &[AGENT_ID, OWNER_ID, GUEST]);
    rig.require("hitl_1", json!({}));
    let mut process = rig.run(bridge);
    rig.until_dm_is("").await;
    rig.carry_a_guests_task("task-1").await;
    rig.kill(&mut process).await;
    assert!(rig.sandbox.messages().is_empty());

    rig.sandbox.set_members(OWNER_ROOM, &[AGENT_ID, OWNER_ID]);
    let _process = rig.run(bridge);
    rig.until_card("hitl_1", 1).await;
}

async fn a_dialog_that_input_watch_sees_reaches_the_owner(bridge: Bridge) {
    const MENU: &str = "Do you want to proceed?\n  1. Yes\n❯ 2. No\nEsc to cancel";
    const IDLE: &str = "❯ go on\n⏺ Done.\n✻ Baked for 1s\n────\n❯\n────\n  ⏵⏵ auto mode on\n";
    let mut rig = Rig::new().await;
    let _process = rig.run_for_clicks(bridge);
    for (name, script) in [
        ("has-session", "exit 0"),
        ("list-panes", "echo '%0 0 0 '"),
        ("show-environment", "echo 'unknown variable' >&2; exit 1"),
        ("capture-pane", "cat \"$3/screen\""),
    ] {
        rig.write(&format!("tmux/{name}.sh"), script);
    }
    rig.write("tmux/screen", MENU);
    let mut watch = rig.command(env!("CARGO_BIN_EXE_input-watch-under-test"));
    watch
        .args(["watch", "--no-gateway", "--interval", "0.1", "--tmux"])
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/all/input_watch/scripted-tmux"
        ))
        .arg("--socket")
        .arg(rig.path("tmux"))
        .arg("--out")
        .arg(rig.path("state/core-supervisor.json"));
    let _watch = rig.spawn(watch);

    let card = rig
        .until_message("a card", |message| message.is_owner_dm)
        .await;
    let id = text(&card.extra_content[CARD]["id"]);
    assert!(
        card.body.contains(MENU) && card.buttons().len() == 1,
        "{card:?}"
    );
    assert_eq!(
        rig.consumed(card.press("task-click", 0).unwrap()).await["body"],
        "[no-send]"
    );
    assert_eq!(
        rig.until_card(id, 2).await.card_status(),
        Some("in_progress")
    );

    rig.write("tmux/screen", IDLE);
    let record = rig.until_card_archived(id).await;
    assert_eq!(
        pick(&record["requirement"], ["status", "chosen_action"]),
        json!(["resolved", "open_terminal"])
    );
    assert_eq!(rig.keys_of(id), ["1", "2", "3", "recovered"]);
    assert_eq!(rig.sandbox.messages()[0].card_status(), Some("resolved"));
}

#[tokio::test]
async fn keys_that_the_bridge_does_not_know_are_kept_and_not_shown() {
    let rig = Rig::new().await;
    rig.require("hitl_1", json!({"novel": [1]}));
    rig.revise(&["hitl_1"], "projection", json!({"novel": 2}));
    rig.revise(&["hitl_1"], "novel", json!({"part": 3}));
    let _process = rig.run(Bridge::Ours);
    let card = rig.until_card("hitl_1", 1).await;
    assert_eq!(card.extra_content[CARD].get("novel"), None);
    rig.consumed(card.press("task-click", 0).unwrap()).await;
    rig.until_card("hitl_1", 2).await;
    let record = rig.json(&record_path("hitl_1"));
    assert_eq!(
        json!([
            record["requirement"]["novel"],
            record["projection"]["novel"],
            record["novel"]
        ]),
        json!([[1], 2, {"part": 3}])
    );
}

#[tokio::test]
async fn a_click_at_guest_tier_too_late_or_for_another_program_is_not_applied() {
    let rig = Rig::new().await;
    rig.require("hitl_1", json!({}));
    rig.require("hitl_late", json!({"expires_at": 1000}));
    let _process = rig.run(Bridge::Ours);
    let card = rig.until_card("hitl_1", 1).await;
    let as_guest = json!({"access_tier": "guest"});
    let click = with(card.press("task-guest", 0).unwrap(), as_guest.clone());
    assert_eq!(
        pick(&rig.consumed(click).await, ["body", "no_send"]),
        json!(["[no-send]", true])
    );
    rig.filed(with(card.reply("task-typed", "go"), as_guest))
        .await;
    let late = rig
        .until_card("hitl_late", 1)
        .await
        .press("task-late", 0)
        .unwrap();
    assert_ne!(rig.consumed(late).await["body"], "[no-send]");

    for (key, value) in [
        ("scope", "room"),
        ("question_id", "q1"),
        ("hitl_id", "hitl_cl_1"),
    ] {
        let mut click = card.press(&format!("task-{key}"), 0).unwrap();
        click["hitl_action"][key] = value.into();
        assert!(!rig.filed(click).await.contains("hitl_click"));
    }
    for id in ["hitl_1", "hitl_late"] {
        assert_eq!(
            pick(&rig.requirement(id), ["status", "revision"]),
            json!(["pending", 1])
        );
    }
}

/// The Python bridge looks for the room in the click itself, and so refuses both.
#[tokio::test]
async fn a_card_that_names_a_room_takes_clicks_only_from_there() {
    let rig = Rig::new().await;
    rig.require("hitl_1", json!({"room": OWNER_ROOM}));
    let _process = rig.run(Bridge::Ours);
    let card = rig.until_card("hitl_1", 1).await;
    assert_eq!(card.extra_content[CARD].get("room"), None);
    let elsewhere = with(
        card.press("task-elsewhere", 1).unwrap(),
        json!({"channel_id": SHARED}),
    );
    assert_ne!(rig.consumed(elsewhere).await["body"], "[no-send]");
    rig.consumed(card.press("task-here", 0).unwrap()).await;
    rig.until_card("hitl_1", 2).await;
    assert_eq!(rig.requirement("hitl_1")["chosen_action"], "allow");
}

#[tokio::test]
async fn a_named_instance_posts_no_card() {
    let mut rig = Rig::new().await;
    rig.set("GATEWAY_INSTANCE", "dev");
    rig.require("hitl_1", json!({}));
    let _process = rig.run(Bridge::Ours);
    // A review goes to the same room, and comes later.
    rig.serve("task-1", "where is it?", super::rooms::from_guest());
    rig.until_task("task-dev~task-1").await;
    rig.answer("task-dev~task-1", super::review::WITHHELD);
    rig.until_asked("task-dev~task-1").await;
    assert!(rig.keys_of("hitl_1").is_empty());
}

#[tokio::test]
async fn an_open_card_follows_the_owner_to_a_new_dm() {
    const NEW_DM: &str = "!new:sandbox.invalid";
    let rig = Rig::new().await;
    rig.require("hitl_1", json!({}));
    let mut process = rig.run(Bridge::Ours);
    rig.until_card("hitl_1", 1).await;
    rig.stop(&mut process).await;

    rig.sandbox.set_owner_dm(Some(NEW_DM));
    let _process = rig.run(Bridge::Ours);
    rig.until_json(&record_path("hitl_1"), |record| {
        record["projection"]["room_id"] == NEW_DM
    })
    .await;
    let card = rig.until_card("hitl_1", 1).await;
    assert_eq!(card.room, NEW_DM);
    assert_eq!(
        rig.consumed(card.press("task-click", 0).unwrap()).await["body"],
        "[no-send]"
    );
}

#[tokio::test]
async fn with_no_dm_a_card_that_ended_long_ago_is_put_away_unseen() {
    let rig = Rig::new().await;
    rig.sandbox.set_owner_dm(None);
    for (id, hours) in [("hitl_old", 25.0), ("hitl_recent", 23.0)] {
        let ended_at = SystemClock.unix_now() - hours * HOUR;
        rig.require(id, json!({"status": "resolved", "updated_at": ended_at}));
    }
    let _process = rig.run(Bridge::Ours);
    rig.until_card_archived("hitl_old").await;
    assert_eq!(rig.requirement("hitl_recent")["status"], "resolved");
}

#[tokio::test]
async fn the_oldest_of_2000_cards_is_shown() {
    let rig = Rig::new().await;
    rig.require("hitl_oldest", json!({}));
    let oldest = File::options()
        .write(true)
        .open(rig.path(&record_path("hitl_oldest")));
    oldest.unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    (1..2000).for_each(|number| rig.require(&format!("hitl_{number}"), json!({})));
    let _process = rig.run(Bridge::Ours);
    rig.until_card("hitl_oldest", 1).await;
    assert!(!rig.status().to_string().contains("cards_unread"));
}

#[tokio::test]
async fn cards_past_the_limit_are_a_condition_until_there_is_room() {
    let rig = Rig::new().await;
    let ids = Vec::from_iter((0..10).map(|number| format!("hitl_{number}")));
    for id in &ids {
        rig.require(id, json!({"extra": vec![json!({"": 0}); 9000]}));
    }
    let _process = rig.run(Bridge::Ours);
    let says = |words: &str| rig.status().to_string().contains(words);
    until("the condition", || {
        says("cards_unread") && says("4 more wait unseen")
    })
    .await;
    rig.revise(
        &Vec::from_iter(ids.iter().map(String::as_str)),
        "requirement",
        json!({"extra": null}),
    );
    until("its end", || !says("4 more wait unseen")).await;
    for id in &ids {
        rig.until_card(id, 1).await;
    }
}
