//! Token, channel, tier-map and result files, as editors and shells save them.

use serde_json::json;

use super::Rig;
use crate::BRIDGE;

/// The same text, saved in each way that must make no difference.
fn savings(text: &str) -> [Vec<u8>; 4] {
    let windows = text.replace('\n', "\r\n");
    [
        format!("\u{feff}{windows}").into(),
        format!("\u{feff}{windows}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        text.trim_end().into(),
        format!("\n\n{text} \t\n\n").into(),
    ]
}

#[tokio::test]
async fn a_result_is_the_same_however_it_was_saved() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    for (number, saved) in savings("[thread]\nThe café opens at nine.\nSee you there.\n")
        .iter()
        .enumerate()
    {
        let id = &format!("task-{number}");
        rig.serve(id).await;
        rig.write_result(id, saved);
        // Line endings within the text are the writer's, and go out as they are.
        assert_eq!(
            rig.answer(id).await.replace("\r\n", "\n"),
            "The café opens at nine.\nSee you there.",
            "{id}"
        );
        assert_eq!(
            rig.sandbox.record(id).unwrap().results[0].json["thread"],
            "ask"
        );
    }
    rig.serve("stray").await;
    rig.write_result("stray", b"caf\xe9 au lait");
    assert_eq!(rig.answer("stray").await, "caf\u{fffd} au lait");
}

#[tokio::test]
async fn token_channel_and_tier_map_files_are_the_same_however_they_were_saved() {
    for variable in ["REMOTE_TASK_TOKEN_FILE", "AG2_DEVICE_ENV"] {
        for way in 0..savings("").len() {
            let mut rig = Rig::new().await;
            rig.site.env.remove("REMOTE_TASK_TOKEN_FILE");
            rig.site
                .set("AG2_DEVICE_ENV", "absent.env")
                .set(variable, "saved.env");
            let settings = format!(
                "# Café\nexport REMOTE_TASK_TOKEN = \"{}\"\n",
                rig.sandbox.secret()
            );
            let tiers = format!(
                "{:#}\n",
                json!({"tierMap": {remote_gateway_bridge::sandbox::OWNER_ID: " Team "}})
            );
            rig.site.write("saved.env", &savings(&settings)[way]);
            rig.site.write("access.json", &savings(&tiers)[way]);
            let _bridge = rig.start().await;
            let task = rig.site.until_task(&rig.sandbox.send("hello")).await;
            assert!(
                task.contains("\naccess_tier: team\n"),
                "{variable}, way {way}"
            );
        }
    }
}

#[tokio::test]
async fn a_channel_file_that_gives_no_token_is_named_with_the_cause() {
    let mut rig = Rig::new().await;
    rig.site
        .set("AG2_DEVICE_ENV", "saved.env")
        .env
        .remove("REMOTE_TASK_TOKEN_FILE");
    for (content, cause) in [
        (&b"REMOTE_TASK_TOKEN=\n"[..], "no token"),
        (
            b"REMOTE_TASK_TOKEN=made-up # old\n",
            "a comment needs its own line",
        ),
        (
            b"A=b\nREMOTE_TASK_TOKEN=made\xa0up\n",
            "line 2 is not UTF-8",
        ),
    ] {
        rig.site.write("saved.env", content);
        let mut bridge = rig.site.start(BRIDGE);
        assert_eq!(bridge.exit_code().await, Some(1));
        assert!(
            bridge.log().contains("saved.env") && bridge.log().contains(cause),
            "{cause}"
        );
    }
}
