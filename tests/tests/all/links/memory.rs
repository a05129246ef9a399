//! The most memory that the bridge ever holds under large loads.

use super::{KIB, MIB, Rig, within};

/// These wait for the machine, which may be very busy.
const LONG_S: u64 = 600;

fn assert_small(rig: &Rig) {
    let peak = rig.vital("status", "VmHWM:") * KIB;
    println!("peak: {} MiB", peak / MIB);
    assert!(peak < 64 * MIB);
}

/// Writes files in an outage, waits until the bridge has read them, and lets the first of them through.
async fn write_in_outage(rig: &Rig, names: Vec<String>, text: String) {
    rig.sandbox.begin_outage(503);
    rig.site.until_state("backing_off").await;
    let all_read = rig.vital("io", "rchar:") + names.len() * text.len();
    for name in names {
        rig.site.write(&format!("results/{name}.txt"), &text);
        tokio::task::yield_now().await;
    }
    within(LONG_S, "all to be read", || {
        rig.vital("io", "rchar:") >= all_read
    })
    .await;
    rig.sandbox.end_outage();
    within(LONG_S, "deliveries", || {
        rig.site.list("results/archive").len() >= 20
    })
    .await;
}

#[tokio::test]
#[ignore = "writes 750 MiB"]
async fn thirty_of_the_largest_attachments() {
    let rig = Rig::new().await;
    let ids = rig.send(30, 30, &rig.attachment(25 * MIB));
    rig.until_fetched(&ids, 25 * MIB, LONG_S).await;
    assert_small(&rig);
}

#[tokio::test]
#[ignore = "keeps a debug build busy"]
async fn the_largest_upload() {
    let rig = Rig::new().await;
    let content = rig.answer_with_file(25 * MIB).await;
    rig.until_uploaded(&content, LONG_S).await;
    assert_small(&rig);
}

#[tokio::test]
#[ignore = "writes 500 MiB"]
async fn five_hundred_long_results_with_files_in_an_outage() {
    let rig = Rig::new().await;
    let ids = rig.send(500, 50, "hello");
    within(LONG_S, "every task", || rig.site.list("tasks").len() == 500).await;
    rig.site.write("results/out/a.bin", vec![7; MIB]);
    let text = "[file: ~/results/out/a.bin]\n".to_owned() + &"a".repeat(MIB);
    write_in_outage(&rig, ids, text).await;
    assert_small(&rig);
}

#[tokio::test]
#[ignore = "writes 400 MiB"]
async fn ten_thousand_messages_in_an_outage() {
    let rig = Rig::new().await;
    let names = (0..10_000).map(|number| format!("proactive-{number}"));
    let text = "[channel: !room:sandbox.invalid]\n".to_owned() + &"a".repeat(40 * KIB);
    write_in_outage(&rig, names.collect(), text).await;
    assert_small(&rig);
}
