//! Connections that break in the middle of a file, or while they are idle.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bridge_tests::site::{Site, until};
use remote_gateway_bridge::sandbox::{Options, Sandbox};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{KIB, MIB, Rig};

/// Whether to close a connection rather than pass on these bytes, after so many in the same direction.
type Rule = Arc<dyn Fn(usize, &[u8]) -> bool + Send + Sync>;

/// Gives the URL under which the bridge knows the gateway too.
async fn behind_relay(rule: Rule) -> (Rig, String) {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let gateway = sandbox.url().split('/').nth(2).unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/relay", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, rule) = (TcpStream::connect(&gateway).await.unwrap(), rule.clone());
            tokio::spawn(async move {
                let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
                tokio::select! {
                    () = pass(from_near, to_far, &rule) => {}
                    () = pass(from_far, to_near, &rule) => {}
                }
            });
        }
    });
    let mut site = Site::on(&sandbox);
    site.set("REMOTE_TASK_URL", &url);
    (Rig::start(site, sandbox).await, url)
}

async fn pass(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, rule: &Rule) {
    let (mut buffer, mut passed) = (vec![0; 64 * KIB], 0);
    while let Ok(count @ 1..) = from.read(&mut buffer).await
        && !rule(passed, &buffer[..count])
        && to.write_all(&buffer[..count]).await.is_ok()
    {
        passed += count;
    }
}

fn cut_once_in_a_file() -> Rule {
    let was_cut = AtomicBool::new(false);
    Arc::new(move |passed, _| passed > 200 * KIB && !was_cut.swap(true, Ordering::Relaxed))
}

#[tokio::test]
async fn an_upload_that_is_cut_off_is_tried_again() {
    let (rig, _) = behind_relay(cut_once_in_a_file()).await;
    let content = rig.answer_with_file(4 * MIB).await;
    rig.until_uploaded(&content, 60).await;
    rig.bridge.until_logged("trying again").await;
}

#[tokio::test]
async fn a_download_that_is_cut_off_is_tried_again_and_leaves_no_part() {
    let (rig, url) = behind_relay(cut_once_in_a_file()).await;
    let ids = rig.send(1, 1, &rig.attachment(MIB).replace(rig.sandbox.url(), &url));
    rig.until_fetched(&ids, MIB, 60).await;
    rig.bridge.until_logged("trying again").await;
}

#[tokio::test]
async fn no_upload_or_message_is_trusted_to_a_connection_that_may_have_died() {
    let on_a_used_one = |passed, bytes: &[u8]| {
        passed > 0
            && bytes.starts_with(b"POST /relay/v1/room")
            && !String::from_utf8_lossy(bytes).contains("members")
    };
    let (rig, _) = behind_relay(Arc::new(on_a_used_one)).await;
    let content = rig.answer_with_file(KIB).await;
    rig.until_uploaded(&content, 60).await;
    rig.site.write("results/proactive-1.txt", "hello");
    until("the message", || {
        rig.sandbox.traffic().room_messages.len() == 1
    })
    .await;
}
