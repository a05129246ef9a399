//! Links that `tc` slows down, each in a network namespace of its own.

use std::process::Command;
use std::time::Duration;

use bridge_tests::site::until;
use remote_gateway_bridge::sandbox;

use super::{KIB, MIB, Rig, within};
use crate::BRIDGE;

/// The shortest lease that a gateway is known to give.
const ACK_DUE: Duration = Duration::from_secs(10);

fn run(line: &str) -> String {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap())
        .args(words)
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Moves this thread, and all that it starts, to a new namespace of this kind.
#[expect(unsafe_code, reason = "no safe wrapper is at hand")]
fn leave(namespace: libc::c_int) {
    // SAFETY: it touches no memory, and no other thread.
    assert_eq!(unsafe { libc::unshare(namespace) }, 0, "needs root");
}

/// A rig in a network of its own, with these bytes a second to and from the gateway.
async fn on_link(up: usize, down: usize) -> Rig {
    leave(libc::CLONE_NEWNET);
    run("ip link set lo up mtu 1500 gso_max_segs 1");
    let rig = Rig::new().await;
    let url = reqwest::Url::parse(rig.sandbox.url()).unwrap();
    let port = url.port().unwrap();
    run("tc qdisc add dev lo root handle 1: htb");
    for (class, end, rate) in [(1, "dport", up), (2, "sport", down)] {
        run(&format!(
            "tc class add dev lo parent 1: classid 1:{class} htb rate 1gbit quantum 1514"
        ));
        // As deep a queue as a bad home router's.
        run(&format!(
            "tc qdisc add dev lo parent 1:{class} tbf rate {rate}bps burst {} latency 10s",
            3100 + rate / 50
        ));
        run(&format!(
            "tc filter add dev lo parent 1: protocol ip u32 match ip {end} {port} 0xffff flowid 1:{class}"
        ));
    }
    rig
}

/// Does `work` while a task comes every few seconds, each of which must be acknowledged in time.
async fn staying_responsive(rig: &Rig, work: impl Future<Output = ()>) {
    let mut slowest = Duration::ZERO;
    let ask = async {
        loop {
            tokio::time::sleep(Duration::from_secs(4)).await;
            let id = rig.sandbox.send("are you there?");
            let record = || rig.sandbox.record(&id).unwrap();
            until("an ack", || !record().acks.is_empty()).await;
            slowest = slowest.max(record().acks[0].at - record().queued_at);
        }
    };
    tokio::select! {
        () = work => {}
        () = ask => {}
    }
    println!("slowest ack: {slowest:.1?}");
    let log = rig.bridge.log();
    assert!(
        slowest < ACK_DUE && !log.contains("trying again"),
        "{slowest:?}"
    );
}

/// Gives the times at which they arrived, in the order written.
async fn send_long_answers(rooms: usize) -> Vec<Duration> {
    let rig = on_link(32 * KIB, MIB).await;
    let ids = rig.send(27, rooms, "hello");
    rig.site.until_task(&ids[26]).await;
    for id in &ids {
        rig.site
            .write(&format!("results/{id}.txt"), "word ".repeat(20 * KIB));
        // The order is that of the files' times, which are coarse.
        tokio::time::sleep(Duration::from_millis(12)).await;
    }
    let confirmed = || rig.site.list("results/archive").len() == 27;
    staying_responsive(&rig, within(105, "27 answers", confirmed)).await;
    let arrival = |id: &String| rig.sandbox.record(id).unwrap().answer().unwrap().at;
    ids.iter().map(arrival).collect()
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn long_answers_for_one_room_fill_a_slow_uplink_in_order() {
    assert!(send_long_answers(1).await.is_sorted());
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn long_answers_for_many_rooms_share_a_slow_uplink() {
    send_long_answers(27).await;
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn ten_attachments_share_a_slow_downlink() {
    let rig = on_link(MIB, MIB).await;
    let ids = rig.send(10, 10, &rig.attachment(5 * MIB));
    staying_responsive(&rig, rig.until_fetched(&ids, 5 * MIB, 65)).await;
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn a_download_goes_on_for_as_long_as_it_moves() {
    let rig = on_link(MIB, 64 * KIB).await;
    let ids = rig.send(1, 1, &rig.attachment(4 * MIB));
    staying_responsive(&rig, rig.until_fetched(&ids, 4 * MIB, 100)).await;
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn an_upload_goes_on_for_as_long_as_it_moves() {
    let rig = on_link(16 * KIB, MIB).await;
    let content = rig.answer_with_file(800 * KIB).await;
    staying_responsive(&rig, rig.until_uploaded(&content, 100)).await;
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn a_poll_reply_goes_on_for_as_long_as_it_moves() {
    let rig = on_link(MIB, 32 * KIB).await;
    let ids = rig.send(30, 1, &"word ".repeat(10 * KIB));
    within(70, "30 long tasks", || rig.site.list("tasks").len() == 30).await;
    assert_eq!(rig.sandbox.record(&ids[0]).unwrap().serves.len(), 1);
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn no_stop_loses_or_repeats_an_upload_that_the_kernel_could_have_swallowed() {
    let mut rig = on_link(32 * KIB, MIB).await;
    let content = rig.answer_with_file(150 * KIB).await;
    // It takes seven seconds, so the stops meet each part of it.
    for seconds in 1..=7 {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        assert_eq!(rig.bridge.stop().await, Some(0));
        rig.bridge = rig.site.start(BRIDGE);
        // Until then, a signal ends it with no code.
        until("its start", || rig.site.status()["pid"] == rig.bridge.pid()).await;
    }
    rig.until_uploaded(&content, 30).await;
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_file_that_always_fails_is_given_up_in_words_before_its_room_moves_on() {
    let rig = Rig::new().await;
    let text = format!("[remote-media: {}/v1/media/gone]", rig.sandbox.url());
    rig.sandbox.send_batch([
        sandbox::task("task-1", &text),
        sandbox::task("task-2", "well?"),
    ]);
    within(90, "the second task", || {
        rig.site.read("tasks/task-2.txt").is_some()
    })
    .await;
    let file = rig.site.read("tasks/task-1.txt").unwrap();
    assert!(file.contains("could not be fetched (HTTP 502)"), "{file}");
}

#[tokio::test]
#[ignore = "needs root and tc"]
async fn a_link_that_goes_dead_in_the_middle_of_files_loses_neither() {
    let rig = on_link(64 * KIB, 64 * KIB).await;
    let content = rig.answer_with_file(400 * KIB).await;
    rig.sandbox
        .send_batch([sandbox::task("task-in", &rig.attachment(500 * KIB))]);
    until("the download", || {
        !rig.sandbox.traffic().downloads.is_empty()
    })
    .await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    run("ip link set lo down");
    tokio::time::sleep(Duration::from_secs(40)).await;
    run("ip link set lo up");
    rig.until_uploaded(&content, 90).await;
    rig.until_fetched(&["task-in".to_owned()], 500 * KIB, 90)
        .await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_holds_up_no_message_and_files_come_again_once_it_has_space() {
    leave(libc::CLONE_NEWNS);
    run("mount --make-rprivate /");
    let rig = Rig::new().await;
    let media = rig.site.path("state/remote-media");
    std::fs::create_dir(&media).unwrap();
    run(&format!(
        "mount -t tmpfs -o size=1m tmpfs {}",
        media.display()
    ));
    let ids = rig.send(1, 1, &rig.attachment(2 * MIB));
    let file = rig.site.until_task(&ids[0]).await;
    assert!(file.contains("too little free space"), "{file}");
    assert_eq!(media.read_dir().unwrap().count(), 0);

    run(&format!("mount -o remount,size=200m {}", media.display()));
    let later = rig.sandbox.send(&rig.attachment(2 * MIB));
    rig.until_fetched(&[later], 2 * MIB, 60).await;
    run(&format!("umount {}", media.display()));
}
