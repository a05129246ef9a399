//! The workspace in `tests/workspaces/first-release`, which that release wrote, opens whole.

use std::fs;
use std::path::Path;

use bridge_tests::hop::Act;
use bridge_tests::site::{Site, until};
use remote_gateway_bridge::sandbox::{self, OWNER_ROOM};

use super::{Rig, until_landed};

const ROOM: &str = "!shared:sandbox.invalid";
/// The owner may be told this, and a guest may not.
const PRIVATE: &str = "it is in /home/me/notes";

fn copy_into(site: &Site, relative: &Path) {
    let path = Path::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/workspaces/first-release"
    ))
    .join(relative);
    match fs::read_dir(&path) {
        Ok(entries) => {
            entries.for_each(|entry| copy_into(site, &relative.join(entry.unwrap().file_name())))
        }
        Err(_) => {
            let text = fs::read_to_string(path).unwrap();
            site.write(
                relative.to_str().unwrap(),
                text.replace("@WORKSPACE@", site.root().to_str().unwrap()),
            );
        }
    }
}

#[tokio::test]
async fn a_refused_start_is_not_taken_for_a_bridge_that_had_a_ledger() {
    for is_upgrade in [true, false] {
        let mut rig = Rig::new().await;
        if is_upgrade {
            copy_into(&rig.site, Path::new(""));
        }
        rig.site.set("REMOTE_TASK_POLL_WAIT", "soon");
        assert_eq!(rig.run(&[]).await.0, Some(1));
        assert_eq!(rig.site.status()["ledger_version"].is_null(), is_upgrade);

        rig.site.env.remove("REMOTE_TASK_POLL_WAIT");
        let bridge = rig.start().await;
        rig.serve("task-new").await;
        assert!(
            !bridge
                .until_logged("task-new came")
                .await
                .contains("rebuilding")
        );
    }
}

#[tokio::test]
async fn every_task_result_and_record_is_taken_over() {
    let rig = Rig::new().await;
    copy_into(&rig.site, Path::new(""));
    // The sandbox did not serve these tasks, so the hop answers for it.
    rig.hop
        .rule(|request| match request.is("ack") || request.is("results") {
            true => Act::reply(200, "", r#"{"ok": true}"#),
            false => Act::Pass,
        });
    let sent = |route, id: &str, key: &str| -> Vec<String> {
        let requests = rig
            .hop
            .requests(route)
            .into_iter()
            .filter(|request| request.json["id"] == id);
        requests
            .map(|request| request.json[key].as_str().unwrap().to_owned())
            .collect()
    };
    let bridge = rig.start().await;

    for id in ["task-unacked", "task-held"] {
        until("the owed ack", || {
            sent("ack", id, "lease_id") == [format!("lease-of-{id}")]
        })
        .await;
    }
    rig.site.until_task("task-held").await;
    for (id, state) in [
        ("task-answered", "answered"),
        ("task-silenced", "silenced"),
        ("task-refused", "set_aside"),
        ("task-withheld", "set_aside"),
        ("task-claimed", "waiting"),
        ("task-upload", "answered"),
    ] {
        assert_eq!(rig.until_task_is(id, state).await["room"], ROOM);
    }
    assert_eq!(sent("results", "task-upload", "body"), ["see"]);
    assert_eq!(rig.sandbox.traffic().uploads, []);
    assert_eq!(rig.tasks(&[]).await.len(), 11, "no name counts twice");

    for (id, answer) in [
        ("task-waiting", PRIVATE),
        ("task-claimed", PRIVATE),
        ("task-unacked", PRIVATE),
        ("task-held", PRIVATE),
        ("task-guest", "[no-send]"),
        ("task-mention", "[no-send]"),
    ] {
        rig.write_result(id, PRIVATE);
        until(id, || !sent("results", id, "body").is_empty()).await;
        assert_eq!(sent("results", id, "body"), [answer], "{id}");
    }
    assert_eq!(
        rig.run(&["outbox", "resend", "task-withheld"]).await.0,
        Some(1)
    );
    assert_eq!(
        rig.run(&["outbox", "resend", "task-refused"]).await.0,
        Some(0)
    );
    // The owner gets the old note of a withheld answer, a new one's text and question, and a mention.
    until("five messages", || rig.messages().len() == 5).await;
    let mut to_others = rig.messages();
    to_others.retain(|(room, _)| room != OWNER_ROOM);
    assert_eq!(
        to_others,
        [(ROOM.to_owned(), "a refused answer".to_owned())]
    );

    rig.sandbox
        .send_batch([sandbox::task("task-answered", "question")]);
    until("the close", || {
        sent("results", "task-answered", "body") == ["[no-send]"]
    })
    .await;
    until_landed(&rig.site).await;
    until("the queue to empty", || rig.site.list("tasks").is_empty()).await;
    assert_eq!(rig.site.list("state/remote-task-held"), [""; 0]);
    let history = rig.run(&["status", "--history"]).await.1;
    assert!(history.contains("stopped"), "{history}");
    assert!(!bridge.log().contains("rebuilding"));
}
