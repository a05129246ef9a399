//! Inbound attachments.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use bridge_tests::site::until;
use wiremock::ResponseTemplate;

use super::gateway::{Gateway, Route, task};
use super::rig::{Rig, SECRET};

fn marker(url: &str) -> String {
    format!("[remote-media: {url} name=a.txt]")
}

fn keeps_marker(rig: &Rig, id: &str, url: &str) -> bool {
    rig.read(&format!("tasks/{id}.txt"))
        .is_some_and(|file| file.contains(&format!("task: {}\n", marker(url))))
}

#[tokio::test]
async fn a_download_is_private_and_whole_before_the_agent_sees_its_task() {
    let mut rig = Rig::new().await;
    rig.start();
    rig.queue(&task(
        "task-1",
        &marker(&format!("{}/v1/media/ok", rig.gateway.url())),
    ))
    .await;
    rig.until_task("task-1").await;
    let saved = rig.path(&format!(
        "state/remote-media/{}",
        rig.tree("state/remote-media")[0]
    ));
    assert_eq!(fs::read(&saved).unwrap(), b"DATA");
    assert_eq!(
        fs::metadata(&saved).unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[tokio::test]
async fn the_bearer_goes_only_to_the_gateways_own_origin_and_path() {
    let (mut rig, elsewhere) = (Rig::new().await, Gateway::start().await);
    rig.set("REMOTE_MEDIA_HS_ORIGIN", elsewhere.origin());
    rig.set("REMOTE_MEDIA_HS_TOKEN", "made-up-homeserver-token");
    let (origin, base) = (rig.gateway.origin(), rig.gateway.url());
    let urls = [
        format!("{}/v1/media/ok", elsewhere.url()),
        format!("{}/_matrix/media/v3/download/media/ok", elsewhere.origin()),
        format!(
            "{origin}@{}/relay/v1/media/ok",
            elsewhere.origin().trim_start_matches("http://")
        ),
        format!("{origin}/relay-other/media/ok"),
        format!("{base}/../media/ok"),
        format!("{base}/%2e%2e/media/ok"),
        format!("{base}/..%2Fmedia/ok"),
        format!("{base}/v1/tasks?wait=0"),
        format!("{base}/v1/agents"),
    ];
    let ids = Vec::from_iter((0..urls.len()).map(|number| format!("task-{number}")));
    ids.iter()
        .zip(&urls)
        .for_each(|(id, url)| rig.gateway.serve(task(id, &marker(url))));
    rig.start();
    for (id, url) in ids.iter().zip(&urls) {
        until(url, || keeps_marker(&rig, id, url)).await;
    }
    assert!(rig.gateway.seen(&[Route::Download]).is_empty());

    let (redirecting, target) = (
        format!("{base}/v1/media/moved"),
        format!("{}/v1/media/ok", elsewhere.url()),
    );
    rig.gateway.reply_once(
        Route::Download,
        ResponseTemplate::new(302).insert_header("location", target),
    );
    rig.gateway.serve(task("task-moved", &marker(&redirecting)));
    until("the task", || {
        keeps_marker(&rig, "task-moved", &redirecting)
    })
    .await;
    assert_eq!(
        rig.gateway.seen(&[Route::Download])[0].authorization,
        Some(format!("Bearer {SECRET}"))
    );
    assert!(elsewhere.seen(&[Route::Download]).is_empty());
    rig.until_logged("REMOTE_MEDIA_HS_ORIGIN has no effect")
        .await;
}

#[tokio::test]
async fn slow_downloads_delay_no_poll_task_or_answer_of_another_room() {
    let elsewhere = |id| {
        let mut task = task(id, "hello");
        task["channel_id"] = "!other:example.org".into();
        task
    };
    let mut rig = Rig::new().await;
    rig.gateway.reply_always(
        Route::Download,
        ResponseTemplate::new(200).set_delay(Duration::from_secs(600)),
    );
    let text = marker(&format!("{}/v1/media/slow", rig.gateway.url()));
    // More of them than the bridge makes requests at once.
    let slow: Vec<_> = (0..40)
        .map(|number| task(&format!("task-slow-{number}"), &text).to_string())
        .collect();
    rig.gateway.serve(format!(
        "{},{}",
        slow.join(","),
        elsewhere("task-same-poll")
    ));
    rig.start();
    rig.requests(Route::Download, 1).await;
    rig.request(Route::Ack, "task-same-poll").await;
    rig.queue(&elsewhere("task-next-poll")).await;
    rig.write("results/task-next-poll.txt", "answer");
    rig.request(Route::Result, "task-next-poll").await;

    // Had anything waited for a download to time out, that download's task would be here.
    assert!(
        rig.tree("tasks").iter().all(|file| !file.contains("slow")),
        "{:?}",
        rig.tree("tasks")
    );
}
