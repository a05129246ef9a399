//! The sandbox's routes, as a client sees them.

use std::time::Duration;

use remote_gateway_bridge::sandbox::{
    self, AGENT_ID, ApprovalError, OWNER_ROOM, Options, Outcome, Rejection, Sandbox,
};
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::{Value, json};

struct Caller {
    client: Client,
    url: String,
    secret: String,
}

impl Caller {
    fn of(sandbox: &Sandbox) -> Self {
        let ca = sandbox
            .ca_file()
            .map(|path| std::fs::read(path).expect("the CA file"));
        let roots = ca.map(|pem| Certificate::from_pem(&pem).expect("a certificate"));
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only(roots)
            .build()
            .expect("a client");
        Self {
            client,
            url: sandbox.url().to_owned(),
            secret: sandbox.secret(),
        }
    }

    async fn get(&self, route: &str) -> (u16, Value) {
        reply(
            self.client
                .get(format!("{}{route}", self.url))
                .bearer_auth(&self.secret),
        )
        .await
    }

    async fn post(&self, route: &str, body: Value) -> (u16, Value) {
        reply(
            self.client
                .post(format!("{}{route}", self.url))
                .bearer_auth(&self.secret)
                .json(&body),
        )
        .await
    }

    async fn claim(&self) -> (u16, Value) {
        let url = self.url.replace("/relay", "/api/connect/reenroll");
        reply(
            self.client
                .post(url)
                .json(&json!({"agent_id": AGENT_ID, "bearer": self.secret})),
        )
        .await
    }

    /// Holds a poll, and only then lets `event` happen.
    async fn poll_through(&self, sandbox: &Sandbox, event: impl FnOnce()) -> (u16, Value) {
        let earlier = sandbox.traffic().polls.len();
        let happen = async {
            sandbox
                .until(|sandbox| sandbox.traffic().polls.len() > earlier)
                .await;
            event();
        };
        soon(async { tokio::join!(self.get("/v1/tasks?wait=30"), happen).0 }).await
    }
}

async fn reply(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.expect("a reply");
    (
        response.status().as_u16(),
        response.json().await.expect("a JSON body"),
    )
}

/// Shorter than a held poll, so that one that is not woken fails.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(25), work)
        .await
        .expect("it happened in time")
}

async fn start(options: Options) -> (Sandbox, Caller) {
    let sandbox = Sandbox::start(options).await.expect("a sandbox");
    let caller = Caller::of(&sandbox);
    (sandbox, caller)
}

#[tokio::test]
async fn a_task_wakes_a_held_poll_and_is_acked_and_answered_over_tls() {
    let (sandbox, caller) = start(Options {
        tls: true,
        ..Options::default()
    })
    .await;
    assert!(sandbox.url().starts_with("https://127.0.0.1:") && sandbox.url().ends_with("/relay"));
    let (_, batch) = caller
        .poll_through(&sandbox, || {
            sandbox.send_batch([sandbox::task("t", "hello")])
        })
        .await;
    let served = &batch["tasks"][0];
    assert_eq!(served["task"], "hello");

    let stale = json!({"error": "not leased to you", "reason": "stale lease generation"});
    assert_eq!(
        caller
            .post("/v1/tasks/t/ack", json!({"lease_id": "other"}))
            .await,
        (404, stale)
    );
    assert_eq!(
        caller
            .post("/v1/tasks/t/ack", json!({"lease_id": served["lease_id"]}))
            .await
            .0,
        200
    );
    assert_eq!(
        caller
            .post(
                "/v1/results",
                json!({"id": "t", "body": "no", "thread": true})
            )
            .await
            .0,
        400
    );
    assert_eq!(
        caller
            .post("/v1/results", json!({"id": "t", "body": "hi"}))
            .await,
        (200, json!({"ok": true}))
    );
    assert_eq!(
        caller
            .post("/v1/results", json!({"id": "t", "body": "again"}))
            .await
            .1["duplicate"],
        true
    );

    assert_eq!(soon(sandbox.answer("t")).await.unwrap().body(), "hi");
    let record = sandbox.record("t").unwrap();
    assert_eq!(
        (record.serves.len(), record.acks.len(), record.results.len()),
        (1, 2, 2)
    );
}

#[tokio::test]
async fn ten_thousand_tasks_come_in_one_reply() {
    let (sandbox, caller) = start(Options::default()).await;
    let tasks = (0..10_000).map(|number| sandbox::task(&format!("t{number}"), "work"));
    let (_, batch) = caller
        .poll_through(&sandbox, || sandbox.send_batch(tasks))
        .await;
    assert_eq!(batch["tasks"][9_999]["id"], "t9999");
    assert_eq!(sandbox.counts().leased, 10_000);
}

#[tokio::test]
async fn leases_run_out_with_no_request_to_prompt_it() {
    let options = Options {
        lease_window: Duration::from_millis(50),
        attempt_limit: 2,
        ..Options::default()
    };
    let (sandbox, caller) = start(options).await;
    let id = sandbox.send("hello");
    for attempt in [1, 2] {
        assert_eq!(
            soon(caller.get("/v1/tasks?wait=30")).await.1["tasks"][0]["attempt"],
            attempt
        );
    }
    assert_eq!(soon(sandbox.answer(&id)).await, None);
    assert_eq!(
        sandbox.record(&id).unwrap().outcome,
        Some(Outcome::DeadLettered)
    );
}

#[tokio::test]
async fn a_poll_whose_client_hung_up_takes_no_task() {
    let (sandbox, caller) = start(Options::default()).await;
    tokio::select! {
        _ = caller.get("/v1/tasks?wait=30") => panic!("the poll was not held"),
        () = sandbox.until(|sandbox| !sandbox.traffic().polls.is_empty()) => {}
    }
    soon(sandbox.until(|sandbox| sandbox.traffic().concurrent == 0)).await;
    sandbox.send("hello");
    assert_eq!(caller.get("/v1/tasks").await.1["tasks"][0]["attempt"], 1);
}

#[tokio::test]
async fn an_outage_a_revocation_and_a_rotation_each_end_a_held_poll() {
    let (sandbox, caller) = start(Options::default()).await;
    assert_eq!(
        caller
            .poll_through(&sandbox, || sandbox.begin_outage(502))
            .await
            .0,
        502
    );
    sandbox.end_outage();
    assert_eq!(
        caller
            .poll_through(&sandbox, || sandbox.revoke(Rejection::Forbidden))
            .await
            .0,
        403
    );
    sandbox.restore();
    assert_eq!(
        caller
            .poll_through(&sandbox, || sandbox.rotate().unwrap())
            .await
            .0,
        401
    );

    assert_eq!(Caller::of(&sandbox).get("/v1/healthz").await.0, 200);
    let token = std::fs::read_to_string(sandbox.token_file()).unwrap();
    assert_eq!(
        token,
        format!("REMOTE_TASK_TOKEN={}|{}\n", sandbox.url(), sandbox.secret())
    );
}

#[tokio::test]
async fn claims_are_parked_approved_and_refused() {
    let (sandbox, caller) = start(Options::default()).await;
    assert_eq!(caller.claim().await.0, 409);
    sandbox.revoke(Rejection::Unauthorized);
    let (_, parked) = caller.claim().await;
    assert_eq!(
        parked,
        json!({"pending": true, "approval_code": sandbox.pending_code().unwrap()})
    );
    assert_eq!(sandbox.approve("other"), Err(ApprovalError::WrongCode));
    assert_eq!(caller.get("/v1/agents").await.0, 401);
    sandbox
        .approve(parked["approval_code"].as_str().unwrap())
        .unwrap();
    assert_eq!(
        caller.get("/v1/agents").await.1["agents"][0]["owner_dm_room"],
        OWNER_ROOM
    );

    sandbox.refuse();
    sandbox.revoke(Rejection::Unauthorized);
    assert_eq!(
        caller.claim().await,
        (403, json!({"error": "claim_refused"}))
    );
    assert_eq!(sandbox.approve("any"), Err(ApprovalError::NoClaim));
}

#[tokio::test]
async fn rooms_media_and_heartbeats_are_served_and_observed() {
    let (sandbox, caller) = start(Options::default()).await;
    sandbox.set_members("!r:s", &["@stranger:s"]);
    let (_, members) = caller
        .post("/v1/room", json!({"op": "members", "room_id": "!r:s"}))
        .await;
    assert_eq!(members, json!({"members": [{"user_id": "@stranger:s"}]}));
    let (_, posted) = caller
        .post(
            "/v1/room",
            json!({"op": "message", "room_id": "!r:s", "body": "news"}),
        )
        .await;
    assert!(posted["event_id"].as_str().unwrap().starts_with('$'));
    caller
        .post(
            "/v1/rooms/%21r%3As/media",
            json!({"filename": "a.txt", "content_b64": "aGk="}),
        )
        .await;
    caller.post("/v1/heartbeat", json!({"inflight": 3})).await;
    let media = sandbox.add_media("[1]");
    assert_eq!(
        caller.get(media.strip_prefix(sandbox.url()).unwrap()).await,
        (200, json!([1]))
    );
    assert_eq!(caller.get("/v1/media/missing").await.0, 502);

    let traffic = sandbox.traffic();
    assert_eq!(traffic.room_messages[0].json["body"], "news");
    assert_eq!(
        (
            traffic.uploads[0].room.as_str(),
            &traffic.uploads[0].content[..]
        ),
        ("!r:s", &b"hi"[..])
    );
    assert_eq!(traffic.heartbeats[0].json["inflight"], 3);
    assert_eq!((traffic.requests, traffic.downloads.len()), (6, 1));
}

#[tokio::test]
async fn delayed_requests_overlap() {
    let (sandbox, caller) = start(Options {
        delay: Duration::from_secs(3600),
        ..Options::default()
    })
    .await;
    tokio::select! {
        _ = async { tokio::join!(caller.get("/v1/healthz"), caller.get("/v1/agents")) } => panic!("no delay"),
        () = soon(sandbox.until(|sandbox| sandbox.traffic().peak_concurrent == 2)) => {}
    }
}
