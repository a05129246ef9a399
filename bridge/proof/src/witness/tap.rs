//! A loopback relay between the bridge and the gateway. It passes requests on as they are, notes
//! what the gateway really answered, and can be cut to make a transport blip.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::{Host, Url};

use super::ledger::Ledger;
use super::{Clock, Notes, probe};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// What the gateway has answered.
#[derive(Clone, Default)]
pub struct Heard {
    /// When a poll last completed.
    pub polled_s: Option<f64>,
    /// The first rejection since this was last taken.
    pub rejection: Option<Rejected>,
    /// The gateway's reply to the latest re-link claim: an approval code, or an HTTP status.
    pub claim: Option<Result<String, u16>>,
    /// Every approval code that it gave.
    pub codes: BTreeSet<String>,
    /// Why the latest request failed, if that was not the bridge's fault.
    pub trouble: Option<String>,
    /// The version that the bridge's heartbeat gave.
    pub version: Option<String>,
    /// Requests that are on their way.
    pub open: usize,
}

#[derive(Clone, Copy)]
pub struct Rejected {
    pub status: u16,
    pub at_s: f64,
    pub unix_s: f64,
}

pub struct Tap {
    /// The base URL to give the bridge.
    pub url: String,
    pub heard: Notes<Heard>,
    cut: watch::Sender<bool>,
    _closer: DropGuard,
}

impl Tap {
    pub async fn open(gateway: &Url, clock: Clock, ledger: Notes<Ledger>) -> anyhow::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .context("cannot listen on loopback")?;
        let url = format!(
            "http://{}{}",
            socket.local_addr()?,
            gateway.path().trim_end_matches('/')
        );
        let (heard, (cut, is_cut), closed) = (
            Notes::default(),
            watch::channel(false),
            CancellationToken::new(),
        );
        let origin = gateway.origin().ascii_serialization();
        let relay = Relay {
            client: client(gateway)?,
            origin,
            clock,
            ledger,
            heard: heard.clone(),
            is_cut,
        };
        let routes = Router::new()
            .fallback(handle)
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::new(relay));
        let server = axum::serve(socket.tap_io(|stream| _ = stream.set_nodelay(true)), routes);
        tokio::spawn(
            server
                .with_graceful_shutdown(closed.clone().cancelled_owned())
                .into_future(),
        );
        Ok(Self {
            url,
            heard,
            cut,
            _closer: closed.drop_guard(),
        })
    }

    /// While it is cut every request gets 503, a held poll included.
    pub fn set_cut(&self, cut: bool) {
        self.cut.send_replace(cut);
    }
}

fn client(gateway: &Url) -> anyhow::Result<reqwest::Client> {
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if gateway.scheme() == "http" {
        // Plain HTTP must work on a machine that has no CA bundle.
        client = client.tls_certs_only([]);
    }
    if matches!(
        gateway.host(),
        Some(Host::Domain("localhost") | Host::Ipv4(Ipv4Addr::LOCALHOST))
    ) {
        client = client.no_proxy();
    }
    client
        .connect_timeout(CONNECT_TIMEOUT)
        .build()
        .context("cannot set up TLS; install the system's CA certificates")
}

struct Relay {
    client: reqwest::Client,
    origin: String,
    clock: Clock,
    ledger: Notes<Ledger>,
    heard: Notes<Heard>,
    is_cut: watch::Receiver<bool>,
}

/// Counts a request as open until it is answered or its client hangs up.
struct Open<'a>(&'a Notes<Heard>);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.lock().open -= 1;
    }
}

async fn handle(
    State(relay): State<Arc<Relay>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    relay.heard.lock().open += 1;
    let _open = Open(&relay.heard);
    let mut is_cut = relay.is_cut.clone();
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|cut| *cut) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        passed = relay.pass_on(method, &uri, headers, body) => passed.unwrap_or_else(|error| {
            relay.heard.lock().trouble = Some(format!("{:#}", anyhow::Error::new(error.without_url())));
            StatusCode::BAD_GATEWAY.into_response()
        }),
    }
}

impl Relay {
    async fn pass_on(
        &self,
        method: Method,
        uri: &Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> reqwest::Result<Response> {
        let target = format!(
            "{}{}",
            self.origin,
            uri.path_and_query().map_or("/", |target| target.as_str())
        );
        let response = self
            .client
            .request(method, target)
            .headers(end_to_end(headers))
            .body(body.clone())
            .send()
            .await?;
        let (status, headers) = (response.status(), end_to_end(response.headers().clone()));
        let reply = response.bytes().await?;
        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap_or_default();
        self.note(uri.path(), &json(&body), status, &json(&reply));
        Ok((status, headers, reply).into_response())
    }

    fn note(&self, path: &str, request: &Value, status: StatusCode, reply: &Value) {
        let (mut heard, mut ledger, now) =
            (self.heard.lock(), self.ledger.lock(), self.clock.now());
        let (code, is_poll) = (status.as_u16(), path.ends_with("/v1/tasks"));
        if let Some(version) = request["package_version"]
            .as_str()
            .filter(|_| path.ends_with("/heartbeat"))
        {
            heard.version = Some(version.to_owned());
        }
        if path.ends_with("/connect/reenroll") {
            let parked = reply["approval_code"]
                .as_str()
                .filter(|_| status.is_success() && reply["pending"] == true);
            heard.codes.extend(parked.map(str::to_owned));
            heard.claim = Some(parked.map(str::to_owned).ok_or(code));
        } else if matches!(code, 401 | 403) {
            heard.rejection.get_or_insert(Rejected {
                status: code,
                at_s: now,
                unix_s: probe::unix_now(),
            });
        } else if let Some(tasks) = reply["tasks"]
            .as_array()
            .filter(|_| is_poll && status.is_success())
        {
            (heard.polled_s, heard.trouble) = (Some(now), None);
            for served in tasks {
                if let Some(task) = ledger.mentioned_in(served["task"].as_str().unwrap_or_default())
                {
                    task.serves += 1;
                }
            }
        } else if is_poll {
            heard.trouble = Some(format!("a poll got HTTP {code} and no list of tasks"));
        } else if path.ends_with("/v1/results")
            && status.is_success()
            && is_accepted(reply)
            && let Some(task) = ledger.mentioned_in(request["body"].as_str().unwrap_or_default())
            // The gateway does not post a duplicate, but it does show that the answer was recorded.
            && (reply["duplicate"] != true || task.answers == 0)
        {
            task.answers += 1;
            task.answered_s.get_or_insert(now);
        }
    }
}

fn is_accepted(reply: &Value) -> bool {
    reply["ok"] != false
        && ["error", "errcode"]
            .iter()
            .all(|key| reply[key].is_null() || reply[key] == "")
}

/// Drops the headers that describe one hop, and asks for a body that the tap can read.
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in [
        header::HOST,
        header::CONNECTION,
        header::TRANSFER_ENCODING,
        header::ACCEPT_ENCODING,
    ] {
        headers.remove(name);
    }
    headers
}
