//! The gateway's HTTP routes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{self, DefaultBodyLimit, Path, Query, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::leases::AckReply;
use super::shared::{Shared, State};
use super::{AGENT_ID, Effect, Poll, Received, TurnedAway, Upload, random_hex};

const CLAIM_PATH: &str = "/api/connect/reenroll";
const POLL_PATH: &str = "/relay/v1/tasks";
const LONGEST_WAIT_S: u64 = 30;
const MAX_REQUEST_BYTES: usize = 35_000_000;
const MAX_FILE_BYTES: usize = 25 << 20;
const MAX_EDIT_CHARS: usize = 4000;

type Gateway = extract::State<Arc<Shared>>;
type Reply = Result<Json<Value>, Refusal>;

pub fn router(shared: &Arc<Shared>) -> Router {
    Router::new()
        .route(POLL_PATH, get(poll))
        .route("/relay/v1/tasks/{id}/ack", post(ack))
        .route("/relay/v1/tasks/{id}/status", get(task_status))
        .route("/relay/v1/results", post(result))
        .route("/relay/v1/results/{id}/delivery", get(delivery))
        .route("/relay/v1/heartbeat", post(heartbeat))
        .route("/relay/v1/agents", get(agents))
        .route("/relay/v1/room", post(room))
        .route("/relay/v1/rooms/{room}/media", post(upload))
        .route("/relay/v1/media/{name}", get(download))
        .route("/relay/v1/healthz", get(async || ok()))
        .route(CLAIM_PATH, post(claim))
        .fallback(async || Refusal(404, "no such route"))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(
            Arc::clone(shared),
            front_door,
        ))
        .with_state(Arc::clone(shared))
}

pub fn bearer(headers: &HeaderMap) -> &str {
    let value = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    value
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default()
}

/// An HTTP status and the `error` that goes with it.
#[derive(Clone, Copy)]
struct Refusal(u16, &'static str);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
        (status, Json(json!({"error": self.1}))).into_response()
    }
}

/// Applies an event when a request ends, even if its client hangs up.
struct OnEnd<'a, F: FnMut(&mut State, Duration)>(&'a Shared, F);

impl<F: FnMut(&mut State, Duration)> Drop for OnEnd<'_, F> {
    fn drop(&mut self) {
        self.0.change(&mut self.1);
    }
}

/// Counts and delays every request, and lets in only those that meet no outage or rejection.
async fn front_door(shared: Gateway, request: Request, next: Next) -> Response {
    let delay = shared.change(|State { traffic, delay, .. }, now| {
        traffic.first_request.get_or_insert(now);
        traffic.requests += 1;
        traffic.concurrent += 1;
        traffic.peak_concurrent = traffic.peak_concurrent.max(traffic.concurrent);
        *delay
    });
    let _counted = OnEnd(&shared, |state, _| state.traffic.concurrent -= 1);
    let handle = async {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        match shared.change(|state, now| admit(state, request.uri().path(), request.headers(), now))
        {
            Ok(()) => next.run(request).await,
            Err(refusal) => {
                // Closing on an unread body resets the connection, and the client would never see the status.
                let _ = axum::body::to_bytes(request.into_body(), MAX_REQUEST_BYTES).await;
                refusal.into_response()
            }
        }
    };
    let response = shared.closed.run_until_cancelled(handle).await;
    response.unwrap_or_else(|| Refusal(503, "the sandbox is closing").into_response())
}

fn obstacle(state: &State, path: &str, headers: &HeaderMap) -> Option<Refusal> {
    if let Some(status) = state.outage {
        return Some(Refusal(status, "outage"));
    }
    let rejection = state
        .access
        .rejection_of(bearer(headers))
        .filter(|_| path != CLAIM_PATH)?;
    Some(Refusal(rejection.status(), "credential rejected"))
}

fn admit(state: &mut State, path: &str, headers: &HeaderMap, now: Duration) -> Result<(), Refusal> {
    let Some(refusal) = obstacle(state, path, headers) else {
        return Ok(());
    };
    state.traffic.turned_away.push(TurnedAway {
        at: now,
        path: path.to_owned(),
        status: refusal.0,
    });
    Err(refusal)
}

#[derive(Deserialize)]
struct PollQuery {
    #[serde(default)]
    wait: u64,
    #[serde(default)]
    capabilities: String,
}

async fn poll(shared: Gateway, Query(query): Query<PollQuery>, headers: HeaderMap) -> Reply {
    let wait = Duration::from_secs(query.wait.min(LONGEST_WAIT_S));
    let takes_asks = query
        .capabilities
        .split(',')
        .any(|name| name == "voice-outcome-v1");
    let (index, deadline) = shared.change(|state, now| {
        state.leases.handle_poll_opened();
        state.traffic.polls.push(Poll {
            at: now,
            wait,
            ended: None,
            tasks: 0,
        });
        (state.traffic.polls.len() - 1, now + wait)
    });
    let _held = OnEnd(&shared, |state, now| {
        state.leases.handle_poll_closed(now);
        state.traffic.polls[index].ended = Some(now);
    });
    let has_news = |state: &State| {
        state.leases.has_batch_for(takes_asks) || obstacle(state, POLL_PATH, &headers).is_some()
    };
    loop {
        let (tasks, now) = shared.change(|state, now| {
            admit(state, POLL_PATH, &headers, now)?;
            let tasks = state
                .leases
                .next_batch_for(takes_asks, shared.batch_limit, now);
            state.traffic.polls[index].tasks = tasks.len();
            Ok((tasks, now))
        })?;
        if !tasks.is_empty() || now >= deadline {
            return Ok(Json(Value::from_iter([("tasks", tasks)])));
        }
        let _ = tokio::time::timeout(
            deadline - now,
            shared.wait_for(|| shared.read(has_news).then_some(())),
        )
        .await;
    }
}

async fn ack(
    shared: Gateway,
    Path(id): Path<String>,
    Json(json): Json<Value>,
) -> (StatusCode, Json<Value>) {
    const GONE: &str = "not leased to you";
    let (status, reply) = match shared.change(|state, now| state.leases.handle_ack(&id, json, now))
    {
        AckReply::Accepted => (StatusCode::OK, json!({"ok": true})),
        AckReply::Duplicate => (StatusCode::OK, json!({"ok": true, "duplicate": true})),
        AckReply::NotLeased => (StatusCode::NOT_FOUND, json!({"error": GONE})),
        AckReply::StaleLease => (
            StatusCode::NOT_FOUND,
            json!({"error": GONE, "reason": "stale lease generation"}),
        ),
    };
    (status, Json(reply))
}

async fn task_status(shared: Gateway, Path(id): Path<String>) -> Reply {
    let state = shared.change(|state, _| state.leases.state_of(&id));
    let state = state.ok_or(Refusal(404, "no such task"))?;
    Ok(Json(json!({"state": state})))
}

async fn result(shared: Gateway, Json(json): Json<Value>) -> Reply {
    let id = json["id"]
        .as_str()
        .ok_or(Refusal(400, "id must be a string"))?;
    if !json["body"].is_string() && json["status"] != "rejected" {
        return Err(Refusal(400, "body must be a string"));
    }
    let bytes = json["body"].as_str().map_or(0, str::len);
    if shared.read(|state| state.result_limit.is_some_and(|limit| bytes > limit)) {
        return Err(Refusal(413, "too_large"));
    }
    let thread = &json["thread"];
    if !(thread.is_null() || *thread == false || *thread == "ask") {
        return Err(Refusal(400, "thread must be \"ask\", false or null"));
    }
    let mut reply = json!({"ok": true});
    shared.change(|state, now| {
        let effect = state.leases.handle_result(id, &json, now);
        if effect == Some(Effect::Duplicate) {
            reply["duplicate"] = true.into();
        }
        match effect {
            Some(Effect::Recorded | Effect::Duplicate) if state.deliveries.handle_result(id) => {
                reply["delivery_readable"] = true.into();
            }
            Some(_) => {}
            None => state.traffic.stray_results.push(Received {
                at: now,
                json: json.clone(),
            }),
        }
    });
    Ok(Json(reply))
}

async fn delivery(shared: Gateway, Path(id): Path<String>) -> Reply {
    shared.change(|state, _| {
        let reading = state.deliveries.reading(&id);
        state.traffic.delivery_readings.push(id);
        reading.map(Json).ok_or(Refusal(404, "no such result"))
    })
}

async fn heartbeat(shared: Gateway, Json(json): Json<Value>) -> Reply {
    if ["status", "step"]
        .iter()
        .any(|key| json.get(key).is_some_and(|value| !value.is_string()))
    {
        return Err(Refusal(400, "status and step must be strings"));
    }
    shared.change(|state, at| state.traffic.heartbeats.push(Received { at, json }));
    ok()
}

async fn agents(shared: Gateway) -> Json<Value> {
    Json(shared.read(|state| state.rooms.agents()))
}

async fn room(shared: Gateway, Json(json): Json<Value>) -> Response {
    let text = |key: &str| json[key].as_str();
    shared.change(|state, at| {
        let reply = match (text("op"), text("room_id"), text("body")) {
            (Some("members"), Some(room), _) => {
                return Json(state.rooms.members_of(room)).into_response();
            }
            (Some("edit"), _, Some(body)) if body.chars().count() > MAX_EDIT_CHARS => {
                return Refusal(413, "too long").into_response();
            }
            (Some("message" | "edit"), Some(room), Some(body)) => {
                if let Some(replacement) = state.rooms.replacements.get(room) {
                    let reply = json!({"reason": "room_upgraded", "replacement_room": replacement});
                    return (StatusCode::BAD_REQUEST, Json(reply)).into_response();
                }
                json!({"ok": true, "event_id": state.rooms.handle_post(room, body, &json)})
            }
            (Some("create"), ..) => {
                json!({"room_id": format!("!{}:sandbox.invalid", random_hex::<8>())})
            }
            _ => return Refusal(400, "unknown op, or no room_id or body").into_response(),
        };
        let json = json.clone();
        state.traffic.room_messages.push(Received { at, json });
        Json(reply).into_response()
    })
}

#[derive(Deserialize)]
struct File {
    filename: String,
    content_b64: String,
}

async fn upload(shared: Gateway, Path(room): Path<String>, Json(file): Json<File>) -> Reply {
    let content = BASE64_STANDARD
        .decode(file.content_b64)
        .map_err(|_| Refusal(400, "content_b64 is not base64"))?;
    if content.len() > MAX_FILE_BYTES {
        return Err(Refusal(413, "the file is over 25 MiB"));
    }
    let (filename, content) = (file.filename, content.into());
    shared.change(|state, at| {
        state.traffic.uploads.push(Upload {
            at,
            room,
            filename,
            content,
        })
    });
    ok()
}

async fn download(shared: Gateway, Path(name): Path<String>) -> Result<Response, Refusal> {
    shared.change(|state, now| {
        let (media_type, content) = state
            .media
            .get(&name)
            .ok_or(Refusal(502, "no such media"))?;
        state.traffic.downloads.push(now);
        Ok(([(header::CONTENT_TYPE, *media_type)], content.clone()).into_response())
    })
}

#[derive(Deserialize)]
struct Claim {
    agent_id: String,
    bearer: String,
}

async fn claim(shared: Gateway, Json(claim): Json<Claim>) -> Reply {
    shared.change(|state, at| {
        state.traffic.claims.push(Received {
            at,
            json: json!({"agent_id": claim.agent_id}),
        });
        if claim.agent_id != AGENT_ID {
            return Err(Refusal(404, "unknown_agent"));
        }
        let code = state
            .access
            .claim(&claim.bearer, random_hex::<4>())
            .map_err(|(status, name)| Refusal(status, name))?;
        Ok(Json(json!({"pending": true, "approval_code": code})))
    })
}

fn ok() -> Reply {
    Ok(Json(json!({"ok": true})))
}
