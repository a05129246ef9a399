//! Changing bridges with a review pending and a card open.

use bridge_tests::hop::Act;
use bridge_tests::site::until;
use remote_gateway_bridge::sandbox::OWNER_ROOM;
use serde_json::json;

use super::review::{self, NO, WITHHELD, YES, is_release, releases};
use super::rooms::pick;
use super::{Bridge, Rig};

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn ours_finishes_what_python_asked() {
    second_finishes_what_the_first_asked(Bridge::Python, Bridge::Ours).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn python_finishes_what_ours_asked() {
    second_finishes_what_the_first_asked(Bridge::Ours, Bridge::Python).await;
}

#[tokio::test]
async fn ours_finishes_what_it_asked_before_a_crash() {
    second_finishes_what_the_first_asked(Bridge::Ours, Bridge::Ours).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn ours_does_not_repeat_pythons_interrupted_release() {
    an_interrupted_release_is_not_repeated(Bridge::Python, Bridge::Ours).await;
}

#[tokio::test]
#[ignore = "needs ag2-sparrow 0.6.1"]
async fn python_does_not_repeat_our_interrupted_release() {
    an_interrupted_release_is_not_repeated(Bridge::Ours, Bridge::Python).await;
}

/// The first bridge then comes back, and must undo or repeat nothing.
async fn second_finishes_what_the_first_asked(first: Bridge, second: Bridge) {
    let mut rig = Rig::new().await;
    rig.require("hitl_1", json!({"kind": "core-blocked"}));
    let mut process = rig.run_for_clicks(first);
    let card = rig.until_card("hitl_1", 1).await;
    let released = rig.withhold("task-1", WITHHELD, json!({})).await;
    let private = rig.withhold("task-2", WITHHELD, json!({})).await;
    let routing = rig.until_dm_is(OWNER_ROOM).await;
    until("the answers to be put away", || {
        rig.list("tasks").is_empty() && rig.list("results").is_empty()
    })
    .await;
    rig.kill(&mut process).await;

    let mut process = rig.run_for_clicks(second);
    rig.consumed(released.question.reply("task-no", "no")).await;
    rig.consumed(private.press("task-yes", YES)).await;
    assert_eq!(
        rig.consumed(card.press("task-click", 0).unwrap()).await["body"],
        "[no-send]"
    );
    assert_eq!(rig.until_archived(&released).await["status"], "published");
    assert_eq!(rig.until_archived(&private).await["status"], "kept_private");
    assert_eq!(rig.until_card("hitl_1", 2).await.event_id, card.event_id);
    until("the same binding", || {
        rig.status()["gateway_binding"] == routing["binding"]
    })
    .await;
    rig.stop(&mut process).await;

    let _process = rig.run_for_clicks(first);
    for (task, review) in [("task-late1", &released), ("task-late2", &private)] {
        assert_ne!(
            rig.consumed(review.press(task, NO)).await["body"],
            "[no-send]"
        );
    }
    rig.revise(
        &["hitl_1"],
        "requirement",
        json!({"status": "resolved", "revision": 3}),
    );
    assert_eq!(
        rig.until_card_archived("hitl_1").await["requirement"]["chosen_action"],
        "allow"
    );
    assert_eq!(rig.keys_of("hitl_1"), ["1", "2", "3", "recovered"]);
    let published = Vec::from_iter(
        rig.published()
            .iter()
            .map(|post| pick(post, ["op", "body"])),
    );
    assert_eq!(published, [json!(["message", WITHHELD])]);
    assert_eq!(rig.until_dm_is(OWNER_ROOM).await, routing);
    if first == Bridge::Ours {
        rig.until_listed("task-1", "released").await;
        rig.until_listed("task-2", "kept_private").await;
    }
}

async fn an_interrupted_release_is_not_repeated(first: Bridge, second: Bridge) {
    let (rig, hop) = Rig::behind_hop().await;
    hop.rule(|request| {
        if is_release(&request.json) {
            Act::SILENCE
        } else {
            Act::Pass
        }
    });
    let mut process = rig.run(first);
    let interrupted = rig.withhold("task-1", WITHHELD, json!({})).await;
    rig.sandbox.send_batch([interrupted.press("task-no", NO)]);
    until("the release", || releases(&hop).len() == 1).await;
    rig.kill(&mut process).await;
    assert_eq!(
        rig.json(&review::record_path(&interrupted.id))["status"],
        "publish_pending"
    );

    hop.mend();
    let _process = rig.run(second);
    let later = rig.withhold("task-2", WITHHELD, json!({})).await;
    rig.consumed(later.press("task-later", NO)).await;
    rig.until_archived(&later).await;
    if second == Bridge::Ours {
        assert_eq!(
            rig.until_archived(&interrupted).await["status"],
            "publish_failed"
        );
    }
    assert_eq!(releases(&hop).len(), 2);
}
