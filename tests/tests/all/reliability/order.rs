//! In one room, tasks arrive in the order served, and answers and messages go out in the order written.

use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use bridge_tests::hop::Act;
use bridge_tests::site::{uninherited, until};
use remote_gateway_bridge::sandbox::{self, Effect, Rejection};
use serde_json::Value;

use super::Rig;

/// In the order of writing, which no sort of the names gives. Every task is in the owner's DM.
const MIXED: [&str; 6] = [
    "task-z",
    "proactive-m",
    "task-b",
    "proactive-x",
    "proactive-a",
    "task-k",
];

impl Rig {
    /// What people have read, in the order in which it came.
    fn transcript(&self) -> Vec<String> {
        let results = self
            .sandbox
            .records()
            .into_iter()
            .flat_map(|task| task.results);
        let answers = results
            .filter(|result| result.effect == Effect::Recorded)
            .map(|result| (result.at, result.json));
        let messages = self.sandbox.traffic().room_messages.into_iter();
        let mut posts: Vec<_> = answers
            .chain(messages.map(|message| (message.at, message.json)))
            .collect();
        posts.sort_by_key(|(at, _)| *at);
        let body = |(_, json): (_, Value)| json["body"].as_str().unwrap().to_owned();
        posts.into_iter().map(body).collect()
    }

    async fn assert_transcript(&self, expected: &[impl AsRef<str>]) {
        until("every post", || self.transcript().len() >= expected.len()).await;
        assert_eq!(
            self.transcript(),
            Vec::from_iter(expected.iter().map(AsRef::as_ref))
        );
    }

    async fn serve_mixed(&self) {
        for id in MIXED.iter().filter(|name| name.starts_with("task-")) {
            self.serve(id).await;
        }
    }

    /// Each file holds its own name, and is dated a moment after the one before.
    fn write_apart(&self, names: &[&str]) {
        let start = SystemTime::now() - Duration::from_secs(1);
        for (name, number) in names.iter().zip(0..) {
            self.write_dated(name, start + Duration::from_millis(10) * number, ".tmp");
        }
    }

    fn write_dated(&self, name: &str, time: SystemTime, ending: &str) {
        let [first, last] =
            [ending, ".txt"].map(|ending| self.site.path(&format!("results/{name}{ending}")));
        uninherited(|| {
            let mut file = File::create(&first).unwrap();
            std::io::Write::write_all(&mut file, name.as_bytes()).unwrap();
            file.set_modified(time).unwrap();
        });
        if first != last {
            fs::rename(first, last).unwrap();
        }
    }
}

#[tokio::test]
async fn answers_and_messages_keep_their_order_by_rename_or_in_place() {
    for is_in_place in [
        [false; 6],
        [true; 6],
        [true, false, true, true, false, false],
    ] {
        let rig = Rig::new().await;
        let _bridge = rig.start().await;
        rig.serve_mixed().await;
        for (name, is_in_place) in MIXED.iter().zip(is_in_place) {
            match is_in_place {
                true => {
                    let path = rig.site.path(&format!("results/{name}.txt"));
                    uninherited(|| fs::write(path, name)).unwrap();
                }
                false => rig.write_result(name, name),
            }
        }
        rig.assert_transcript(&MIXED).await;
    }
}

#[tokio::test]
async fn files_written_within_one_tick_of_the_clock_keep_their_order() {
    for ending in [".tmp", ".txt"] {
        let rig = Rig::new().await;
        let _bridge = rig.start().await;
        rig.serve_mixed().await;
        let tick = SystemTime::now();
        MIXED
            .iter()
            .for_each(|name| rig.write_dated(name, tick, ending));
        rig.assert_transcript(&MIXED).await;
    }
}

#[tokio::test]
async fn what_was_written_while_no_bridge_ran_keeps_its_order() {
    let rig = Rig::new().await;
    let mut bridge = rig.start().await;
    rig.serve_mixed().await;
    bridge.kill();
    rig.write_apart(&MIXED);
    // Only their numbers tell these apart.
    let (numbered, tick) = (
        Vec::from_iter((7..13).map(|n| format!("proactive-{n}"))),
        SystemTime::now(),
    );
    numbered
        .iter()
        .for_each(|name| rig.write_dated(name, tick, ".txt"));
    let _bridge = rig.start().await;
    let all = MIXED.into_iter().chain(numbered.iter().map(String::as_str));
    rig.assert_transcript(&Vec::from_iter(all)).await;
}

#[tokio::test]
async fn what_was_written_in_an_auth_wait_keeps_its_order() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    rig.serve_mixed().await;
    rig.sandbox.revoke(Rejection::Unauthorized);
    rig.site.until_state("auth_wait").await;
    rig.write_apart(&MIXED);
    // Past the time for which one send waits for another.
    tokio::time::sleep(Duration::from_secs(3)).await;
    rig.sandbox.restore();
    rig.assert_transcript(&MIXED).await;
}

#[tokio::test]
async fn what_was_written_in_an_outage_keeps_its_order() {
    let rig = Rig::new().await;
    let _bridge = rig.start().await;
    rig.serve_mixed().await;
    // The owner's room is known from here on.
    rig.write_result("proactive-0", "before");
    until("the first", || rig.site.list("results/archive").len() == 1).await;
    rig.sandbox.begin_outage(503);
    until("the outage", || rig.site.status()["connected"] == false).await;
    // It ends as the last answer fails. In the middle of a round of tries, one that failed would let the next pass.
    let mut is_over = false;
    rig.hop.rule(move |request| {
        if is_over {
            return Act::Pass;
        }
        is_over = request.is("results") && request.json["id"] == "task-k";
        Act::reply(503, "", "{}")
    });
    rig.sandbox.end_outage();
    rig.write_apart(&MIXED);
    until("every post", || rig.transcript().len() == 7).await;
    // An answer does not wait for a message that waits for the link.
    for kind in ["task-", "proactive-"] {
        let mut posts = rig.transcript();
        posts.retain(|post| post.starts_with(kind));
        assert_eq!(
            posts,
            Vec::from_iter(MIXED.into_iter().filter(|name| name.starts_with(kind)))
        );
    }
}

#[tokio::test]
async fn a_send_that_hangs_or_fails_holds_up_no_other() {
    let rig = Rig::new().await;
    rig.hop.rule(|request| match request.json["id"].as_str() {
        Some("task-hung") if request.is("results") => Act::SILENCE,
        Some("task-failing") if request.is("results") => Act::reply(503, "", "{}"),
        _ => Act::Pass,
    });
    let _bridge = rig.start().await;
    let names = ["task-hung", "task-failing", "task-last"];
    for id in names {
        rig.serve(id).await;
    }
    rig.write_apart(&names);
    rig.assert_transcript(&["task-last"]).await;
}

#[tokio::test]
async fn a_task_waits_for_the_file_before_it_and_another_room_does_not() {
    let rig = Rig::new().await;
    let url = rig.sandbox.add_media("DATA");
    let (_, name) = url.rsplit_once('/').unwrap();
    let base = rig.site.env["REMOTE_TASK_URL"].to_str().unwrap();
    let mut elsewhere = sandbox::task("task-elsewhere", "hello");
    elsewhere["channel_id"] = "!other:sandbox.invalid".into();
    let (hung, name) = (Arc::new(AtomicBool::new(true)), name.to_owned());
    let file = format!("[ag2space-media: {base}/v1/media/{name} name=a.txt]");
    let is_hung = hung.clone();
    rig.hop.rule(
        move |request| match request.is(&name) && is_hung.load(Ordering::SeqCst) {
            true => Act::SILENCE,
            false => Act::Pass,
        },
    );
    let mut bridge = rig.start().await;
    rig.sandbox
        .send_batch([sandbox::task("task-with-file", &file)]);
    until("the ack", || rig.acks("task-with-file") > 0).await;
    rig.sandbox
        .send_batch([sandbox::task("task-summary", "summarise that"), elsewhere]);
    rig.site.until_task("task-elsewhere").await;
    until("the ack", || rig.acks("task-summary") > 0).await;
    assert_eq!(rig.site.list("tasks"), ["task-elsewhere.txt"]);

    bridge.kill();
    hung.store(false, Ordering::SeqCst);
    let _bridge = rig.start().await;
    rig.site.until_task("task-summary").await;
    let first = rig.site.read("tasks/task-with-file.txt");
    assert!(
        first
            .expect("the file's task first")
            .contains("[File attached: ")
    );
}

#[tokio::test]
async fn half_a_second_of_503_costs_only_the_messages_that_were_out() {
    for (rooms, most_lost) in [(1, 1), (200, 8)] {
        let rig = Rig::new().await;
        let began = Mutex::new(None);
        rig.hop.rule(move |request| {
            let is_down = || {
                let since = *began.lock().unwrap().get_or_insert_with(Instant::now);
                since.elapsed() < Duration::from_millis(500)
            };
            match request.json["op"] == "message" && is_down() {
                true => Act::reply(503, "", "{}"),
                false => Act::Pass,
            }
        });
        for number in 0..200 {
            let text = format!("[channel: !{}:sandbox.invalid]\n{number}", number % rooms);
            rig.write_result(&format!("proactive-{number}"), text);
        }
        let _bridge = rig.start().await;
        let numbers = || {
            Vec::from_iter(
                rig.transcript()
                    .iter()
                    .filter_map(|post| post.parse::<u32>().ok()),
            )
        };
        let lost = || rig.site.list("results/undelivered").len();
        // A busy disk makes this long, so each step has its own patience.
        for count in (20..=200).step_by(20) {
            until("more messages", || numbers().len() + lost() >= count).await;
        }
        assert!(
            (1..=most_lost).contains(&lost()),
            "{} were set aside",
            lost()
        );
        assert!(rooms > 1 || numbers().is_sorted(), "{:?}", numbers());
    }
}
