//! A wiremock gateway that serves exactly what it is given, and otherwise agrees to everything.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

pub const AGENT: &str = "@agent:example.org";
pub const OWNER: &str = "@owner:example.org";
pub const DM: &str = "!dm:example.org";
pub const ROOM: &str = "!room:example.org";

pub struct Gateway {
    server: MockServer,
    script: Arc<Mutex<Script>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Poll,
    Ack,
    Heartbeat,
    Agents,
    Members,
    Result,
    Delivery,
    Upload,
    Message,
    Download,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub route: Route,
    pub method: String,
    pub path: String,
    pub authorization: Option<String>,
    pub body: Value,
}

#[derive(Default)]
struct Script {
    first: HashMap<Route, VecDeque<ResponseTemplate>>,
    always: HashMap<Route, ResponseTemplate>,
    seen: Vec<Seen>,
}

impl Gateway {
    pub async fn start() -> Self {
        // A pooled server could still be sent a request by the last test's bridge.
        let server = MockServer::builder().start().await;
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = Arc::clone(&script);
        let respond = move |request: &Request| shared.lock().expect("no panic").respond(request);
        Mock::given(matchers::any())
            .respond_with(respond)
            .mount(&server)
            .await;
        Self { server, script }
    }

    pub fn origin(&self) -> String {
        self.server.uri()
    }

    pub fn url(&self) -> String {
        format!("{}/relay", self.origin())
    }

    /// Serves one entry, given as JSON, in a poll reply of its own.
    pub fn serve(&self, entry: impl std::fmt::Display) {
        let body = format!(r#"{{"tasks": [{entry}]}}"#);
        self.reply_once(
            Route::Poll,
            ResponseTemplate::new(200).set_body_raw(body, "application/json"),
        );
    }

    pub fn reply_once(&self, route: Route, reply: ResponseTemplate) {
        self.script()
            .first
            .entry(route)
            .or_default()
            .push_back(reply);
    }

    pub fn reply_always(&self, route: Route, reply: ResponseTemplate) {
        self.script().always.insert(route, reply);
    }

    pub fn seen(&self, routes: &[Route]) -> Vec<Seen> {
        self.script()
            .seen
            .iter()
            .filter(|seen| routes.contains(&seen.route))
            .cloned()
            .collect()
    }

    pub fn bodies(&self, route: Route) -> Vec<Value> {
        self.seen(&[route])
            .into_iter()
            .map(|seen| seen.body)
            .collect()
    }

    /// The first request on this route about a task.
    pub fn about(&self, route: Route, id: &str) -> Option<Value> {
        self.bodies(route).into_iter().find(|body| body["id"] == id)
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().expect("no panic")
    }
}

pub fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

pub fn members(users: &[&str]) -> ResponseTemplate {
    ok(json!({"members": users.iter().map(|user| json!({"user_id": user})).collect::<Vec<_>>()}))
}

/// A message from the owner in a shared room.
pub fn task(id: &str, text: &str) -> Value {
    json!({"id": id, "task": text, "source": "ag2space", "channel_id": ROOM, "user_id": OWNER, "access_tier": "owner"})
}

impl Script {
    fn respond(&mut self, request: &Request) -> ResponseTemplate {
        let (method, path) = (request.method.to_string(), request.url.path().to_owned());
        let body: Value = request.body_json().unwrap_or_default();
        let segments: Vec<_> = path
            .strip_prefix("/relay/v1/")
            .unwrap_or_default()
            .split('/')
            .collect();
        let route = match (method.as_str(), segments.as_slice()) {
            ("GET", ["tasks"]) => Route::Poll,
            ("POST", ["tasks", _, "ack"]) => Route::Ack,
            ("POST", ["heartbeat"]) => Route::Heartbeat,
            ("GET", ["agents"]) => Route::Agents,
            ("POST", ["room"]) if body["op"] == "members" => Route::Members,
            ("POST", ["room"]) => Route::Message,
            ("POST", ["results"]) => Route::Result,
            ("GET", ["results", _, "delivery"]) => Route::Delivery,
            ("POST", [_, _, "media"]) => Route::Upload,
            _ => Route::Download,
        };
        let usual = || match route {
            Route::Poll => ok(json!({"tasks": []})).set_delay(Duration::from_millis(50)),
            Route::Agents => {
                ok(json!({"agents": [{"id": AGENT, "owner": OWNER, "owner_dm_room": DM}]}))
            }
            Route::Members => members(&[AGENT, OWNER]),
            Route::Message => ok(json!({"ok": true, "event_id": "$sent"})),
            Route::Download if path.contains("/media/ok") => {
                ResponseTemplate::new(200).set_body_bytes(*b"DATA")
            }
            Route::Download => ResponseTemplate::new(502),
            _ => ok(json!({"ok": true})),
        };
        let scripted = self.first.get_mut(&route).and_then(VecDeque::pop_front);
        let reply = scripted
            .or_else(|| self.always.get(&route).cloned())
            .unwrap_or_else(usual);
        let authorization = request
            .headers
            .get("authorization")
            .and_then(|value| value.to_str().ok());
        self.seen.push(Seen {
            route,
            method,
            path,
            authorization: authorization.map(str::to_owned),
            body,
        });
        reply
    }
}
