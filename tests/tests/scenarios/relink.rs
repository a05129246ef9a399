//! The re-link claim.

use serde_json::{Value, json};

use crate::clock::EPOCH;
use crate::gateway::Answer;
use crate::scenario::{AGENT, NEEDS_A_PERSON, SERVING, Scenario};

async fn revoked(claim: Answer) -> Scenario {
    let mut scenario = Scenario::new().await;
    scenario.site.set("AGENT_MXID", AGENT);
    scenario.start_with_a_blip().await;
    scenario.step("the token gets 403", |gateway| {
        (gateway.credential, gateway.claim) = (Answer::Status(403), claim)
    });
    scenario.stays(1, NEEDS_A_PERSON).await;
    scenario
}

#[tokio::test(start_paused = true)]
async fn a_pending_code_is_shown_and_probed_for_until_a_new_token_removes_it() {
    let mut scenario = revoked(Answer::Usual).await;
    let pending =
        json!({"pending": true, "approval_code": "a1b2c3d4", "claimed_at": EPOCH as u64 + 3});
    assert_eq!(scenario.site.status()["reenroll"], pending);
    scenario.stays(900, NEEDS_A_PERSON).await;
    assert_eq!(scenario.clock.times("probe").len(), 600 / 5 + 300 / 60);
    {
        let script = scenario.script.lock().unwrap();
        let [claim] = &script.claims[..] else {
            panic!("one claim")
        };
        assert_eq!(
            claim.body_json::<Value>().unwrap(),
            json!({"agent_id": AGENT, "bearer": script.secret})
        );
        assert!(!claim.headers.contains_key("authorization"));
    }
    scenario.rotate();
    let rotated = scenario.pass(1).await;
    assert_eq!(
        (rotated.key, rotated.status.get("reenroll")),
        (SERVING, None)
    );
    scenario.finish("relink_pending");
}

#[tokio::test(start_paused = true)]
async fn an_approval_takes_effect_within_six_seconds_and_a_5xx_is_none() {
    let mut scenario = revoked(Answer::Usual).await;
    scenario.step("probes get 500", |gateway| {
        gateway.credential = Answer::Status(500)
    });
    scenario.stays(20, NEEDS_A_PERSON).await;
    scenario.step("the owner approves", |gateway| {
        gateway.credential = Answer::Usual
    });
    let approved = scenario.pass(5).await;
    assert_eq!(approved.key, SERVING);
    assert_eq!(
        approved.status["reenroll"],
        json!({"pending": false, "recovered": true, "recovered_at": EPOCH as u64 + 28})
    );
    assert!(!approved.status.to_string().contains("a1b2c3d4"));
    scenario.finish("relink_approved");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_shown_and_the_claim_repeated_after_ten_minutes() {
    let mut scenario = revoked(Answer::Status(409)).await;
    assert_eq!(
        scenario.site.status()["reenroll"],
        json!({"pending": false, "refused": true, "refused_status": 409, "refused_error": "not_allowed", "refused_at": EPOCH as u64 + 3})
    );
    scenario.step("claims would now be parked", |gateway| {
        gateway.claim = Answer::Usual
    });
    scenario.stays(599, NEEDS_A_PERSON).await;
    assert_eq!(scenario.clock.times("claim").len(), 1);
    assert_eq!(scenario.pass(1).await.status["reenroll"]["pending"], true);
    scenario.finish("relink_refused");
}

#[tokio::test(start_paused = true)]
async fn settings_that_a_user_gave_rule() {
    let mut scenario = Scenario::new().await;
    scenario
        .site
        .set("AGENT_MXID", AGENT)
        .set("REMOTE_REENROLL", "no");
    scenario
        .site
        .set("REMOTE_AUTH_RECHECK_INTERVAL", "4")
        .set("REMOTE_REENROLL_PROBE_EVERY", "3");
    scenario.step("revoked", |gateway| {
        gateway.credential = Answer::Status(401)
    });
    scenario.start().await;
    scenario.stays(40, NEEDS_A_PERSON).await;
    assert_eq!(
        (scenario.clock.times("probe"), scenario.clock.times("claim")),
        (vec![12.0, 24.0, 36.0], vec![])
    );
}
