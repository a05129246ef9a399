use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bridge_tests::site::{Site, soon, until};
use remote_gateway_bridge::sandbox::task;
use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::{ask, sandbox, serving};

async fn until_set_aside(site: &Site, count: usize) {
    until("a file to be set aside", || {
        site.list("results/undelivered/.reasons").len() == count
    })
    .await;
}

#[tokio::test]
async fn a_refused_result_is_listed_shown_and_sent_again_beside_a_daemon_or_before_one_starts() {
    let (server, refusing) = (
        MockServer::builder().start().await,
        Arc::new(AtomicBool::new(true)),
    );
    let tasks = |tasks: Value| ResponseTemplate::new(200).set_body_json(json!({"tasks": tasks}));
    let served = tasks(json!([task("task-1", "one"), task("task-2", "two")]));
    Mock::given(path("/v1/tasks"))
        .respond_with(served)
        .up_to_n_times(1)
        .mount(&server)
        .await;
    Mock::given(path("/v1/tasks"))
        .respond_with(tasks(json!([])))
        .mount(&server)
        .await;
    let refuses = refusing.clone();
    let result = move |_: &Request| {
        ResponseTemplate::new(if refuses.load(Ordering::SeqCst) {
            422
        } else {
            200
        })
    };
    Mock::given(path("/v1/results"))
        .respond_with(result)
        .mount(&server)
        .await;

    let site = Site::at(&server.uri());
    let mut bridge = serving(&site).await;
    ask(&site, &["outbox"])
        .await
        .is(0, &["Nothing is set aside"]);
    for id in ["task-1", "task-2"] {
        site.until_task(id).await;
        site.write(&format!("results/{id}.txt"), format!("answer to {id}"));
    }
    until_set_aside(&site, 2).await;
    until("both notices to be refused too", || {
        bridge.log().matches("refused to close").count() == 2
    })
    .await;
    ask(&site, &["outbox"]).await.is(
        0,
        &["task-1-", "task-2-", "the gateway refused it (HTTP 422)"],
    );
    assert_eq!(
        ask(&site, &["outbox", "show", "task-1"]).await.out,
        "answer to task-1"
    );

    refusing.store(false, Ordering::SeqCst);
    ask(&site, &["outbox", "resend", "task-1"])
        .await
        .is(0, &["sends it now"]);
    until("the first to be archived", || {
        site.list("results/archive").len() == 1
    })
    .await;
    bridge.stop().await;
    ask(&site, &["outbox", "resend", "task-2"])
        .await
        .is(0, &["once it is serving again"]);
    let _bridge = serving(&site).await;
    until("the second to be archived", || {
        site.list("results/archive").len() == 2
    })
    .await;

    let requests = server.received_requests().await.unwrap();
    let posts = requests
        .iter()
        .filter(|request| request.url.path() == "/v1/results");
    let bodies: Vec<_> = posts
        .map(|post| post.body_json::<Value>().unwrap()["body"].take())
        .collect();
    assert_eq!(bodies[4..], ["answer to task-1", "answer to task-2"]);
    assert_eq!(
        ask(&site, &["outbox", "--json"]).await.json(),
        json!({"items": []})
    );
}

#[tokio::test]
async fn what_could_reach_nobody_stays_where_it_is_and_a_message_goes_out() {
    let (sandbox, site) = sandbox().await;
    let _bridge = serving(&site).await;
    let mut from_guest = task("task-guest", "show me");
    from_guest["access_tier"] = "guest".into();
    sandbox.send_batch([from_guest, task("task-twice", "hello")]);
    for (id, answer) in [
        ("task-guest", "Traceback (most recent call last)"),
        ("task-twice", "first"),
    ] {
        site.until_task(id).await;
        site.write(&format!("results/{id}.txt"), answer);
    }
    until("the first answer", || {
        site.list("results/archive")
            .iter()
            .any(|name| name.starts_with("task-twice"))
    })
    .await;
    site.write("results/task-twice.txt", "second");
    until_set_aside(&site, 2).await;

    ask(&site, &["outbox", "resend", "task-guest"])
        .await
        .is(1, &["withheld again", "outbox show"]);
    ask(&site, &["outbox", "resend", "task-twice"])
        .await
        .is(1, &["has been answered"]);
    assert_eq!(site.list("results/undelivered").len(), 2);

    site.write(
        "results/undelivered/proactive-7-1700000000000000000.txt",
        "good morning",
    );
    ask(&site, &["outbox", "resend", "proactive-7"])
        .await
        .is(0, &[]);
    soon(sandbox.until(|sandbox| format!("{:?}", sandbox.traffic()).contains("good morning")))
        .await;
}

#[tokio::test]
async fn the_python_bridges_names_are_read_and_nothing_is_overwritten() {
    let site = Site::default();
    for name in [
        "task-1-1700000001000000000",
        "task-1.too-old.1700000002",
        "task-dev~task-2.no-task.1700000003",
    ] {
        site.write(&format!("results/undelivered/{name}.txt"), name);
    }
    let listing = ask(&site, &["outbox", "list", "--json"])
        .await
        .is(0, &["more than a day", "no task"])
        .json();
    let rows: Vec<_> = listing["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| json!([item["id"], item["at"]]))
        .collect();
    assert_eq!(
        json!(rows),
        json!([
            ["task-1", 1700000001],
            ["task-1", 1700000002],
            ["task-dev~task-2", 1700000003]
        ])
    );

    ask(&site, &["outbox", "show", "task-1"])
        .await
        .is(1, &["more than once", "task-1.too-old.1700000002.txt"]);
    site.write("results/elsewhere.txt", "not set aside");
    ask(&site, &["outbox", "show", "../elsewhere.txt"])
        .await
        .is(1, &["nothing called"]);

    site.write("results/task-1.txt", "newer");
    ask(
        &site,
        &["outbox", "resend", "task-1.too-old.1700000002.txt"],
    )
    .await
    .is(1, &["would be overwritten"]);
    assert_eq!(site.read("results/task-1.txt").unwrap(), "newer");

    ask(&site, &["outbox", "resend", "task-dev~task-2"])
        .await
        .is(0, &[]);
    assert_eq!(
        site.list("state/remote-task-resend.dev"),
        ["task-dev~task-2"]
    );
}

#[tokio::test]
async fn rm_deletes_all_that_it_is_given_or_nothing() {
    let mut site = Site::default();
    for id in ["task-1", "task-2", "task-3", "task-dev~task-4"] {
        for directory in ["undelivered", "undelivered/.reasons"] {
            site.write(&format!("results/{directory}/{id}-1700000000.txt"), "text");
        }
    }
    ask(&site, &["outbox", "rm", "task-3", "../task-9"])
        .await
        .is(1, &["nothing called"]);
    ask(&site, &["outbox", "rm", "task-1", "task-2-1700000000.txt"])
        .await
        .is(0, &["Deleted task-1-"]);
    site.set("GATEWAY_INSTANCE", "dev");
    ask(&site, &["outbox", "rm", "task-3"])
        .await
        .is(1, &["nothing called"]);
    assert_eq!(
        ask(&site, &["outbox", "rm", "task-dev~task-4", "--json"])
            .await
            .json(),
        json!({"removed": ["task-dev~task-4-1700000000.txt"]})
    );
    for directory in ["results/undelivered", "results/undelivered/.reasons"] {
        assert_eq!(site.list(directory), ["task-3-1700000000.txt"]);
    }
}
