//! The HTTP client: one method a route, with replies turned into typed outcomes.

mod certificate;
mod client;
mod connect;
mod dns;
mod failure;
mod meter;
mod payload;
mod poll;
mod pool;
mod reply;
mod secrets;
mod stream;
mod tls;
mod upload;

use std::io::{self, Read};

pub use client::Gateway;
pub(crate) use client::Incoming;
pub use gateway_bridge_core::wire::failure::Failure;
use gateway_bridge_core::wire::heartbeat::VOICE;
use gateway_bridge_core::wire::reply::{
    self as core_reply, AckReply, EditReply, PostReply, ResultReply, Uploaded,
};
use gateway_bridge_core::wire::reply::{AskState, Refusal};
pub use gateway_bridge_core::wire::reply::{Batch, RelinkReply};
pub use gateway_bridge_core::wire::request::Outcome;
use gateway_bridge_core::wire::request::RoomMessage;
pub(crate) use meter::{Watcher, interrupted};
pub use reply::Reply;
use secrecy::ExposeSecret;
pub(crate) use secrets::Secrets;
use serde_json::{Value, json};

use self::client::{Delivery, Request};
use self::upload::Alarm;
use crate::os::threads::blocking;
use gateway_bridge_core::wire::ids::GatewayId;

/// The gateway may be silent while it passes a whole file to or from its homeserver.
const MEDIA_PATIENCE_S: u64 = 60;
/// Matrix allows no longer id for a room or an event.
const LONGEST_ID: usize = 255;

/// The link's own requests.
impl Gateway {
    /// Asks whether the credential works, without leasing anything.
    pub async fn probe(&self) -> Result<(), Failure> {
        self.probe_with_date().await.0
    }

    /// The same, with the reply's date in Unix seconds.
    pub async fn probe_with_date(&self) -> (Result<(), Failure>, Option<i64>) {
        // It outlasts the connection's own limit, so that an address that never answers is named as the cause.
        let connecting = self.pool.connect_limit().unwrap_or_default();
        let patience_s = (connecting.as_secs() + 4).max(15);
        match self
            .send(Request::get(
                "probe",
                self.base.route(&["v1", "agents"]),
                patience_s,
            ))
            .await
        {
            Ok(reply) => (self.json(&reply).map(drop), reply.date()),
            Err(failure) => (Err(failure), None),
        }
    }

    /// Asks for the rejected bearer to be linked to the agent again.
    pub async fn request_relink(&self, agent_id: &str) -> RelinkReply {
        let body = json!({"agent_id": agent_id, "bearer": self.secret().expose_secret()});
        let request = Request {
            signed: false,
            ..Request::post("claim", self.base.reenroll(), 20, &body)
        };
        let Ok(reply) = self.send(request).await else {
            return RelinkReply::NotParked;
        };
        if reply.status >= 400 {
            return RelinkReply::Refused(reply.status, self.name_in(&reply, "error"));
        }
        let pending = self.json(&reply).is_ok_and(|body| body["pending"] == true);
        self.name_in(&reply, "approval_code")
            .filter(|_| pending)
            .map_or(RelinkReply::NotParked, RelinkReply::Parked)
    }
}

/// The requests that carry work. An error is a failure that may pass.
impl Gateway {
    /// Says that a task is stored.
    pub async fn ack(&self, id: &GatewayId, lease: Option<&str>) -> Result<AckReply, Failure> {
        let body = match lease {
            Some(lease) => json!({"id": id.as_str(), "lease_id": lease, "durable": true}),
            None => json!({"id": id.as_str(), "durable": true}),
        };
        let url = self.base.route(&["v1", "tasks", id.as_str(), "ack"]);
        let reply = self.send(Request::post("ack", url, 10, &body)).await?;
        match self.json(&reply) {
            Ok(_) => Ok(AckReply::Accepted),
            Err(_) if reply.is_404_with("stale lease generation") => Ok(AckReply::StaleLease),
            Err(_) if reply.is_404_with("not leased") => Ok(AckReply::NotLeased),
            Err(failure) if failure.is_missing_route() => Ok(AckReply::NoRoute),
            Err(failure) => Err(failure),
        }
    }

    /// Asks how a voice ask stands.
    pub(crate) async fn ask_state(&self, id: &GatewayId) -> Result<AskState, Failure> {
        let url = self.base.route(&["v1", "tasks", id.as_str(), "status"]);
        let reply = self.json(&self.send(Request::get("status", url, 10)).await?)?;
        let word = reply["state"].as_str().unwrap_or_default();
        Ok(AskState::named(word))
    }

    /// Ends a lease. Repeating it is safe.
    pub async fn post_result(
        &self,
        id: &str,
        outcome: Outcome,
        dm_only: bool,
    ) -> Result<ResultReply, Failure> {
        let mut result = json!({"id": id, "body": "", "capabilities": [VOICE], "dm_only": dm_only});
        match outcome {
            Outcome::Answer { body, new_thread } => {
                result["body"] = body.into();
                if new_thread {
                    result["thread"] = "ask".into();
                }
            }
            Outcome::Silence(marker) => {
                (result["body"], result["no_send"]) = (marker.into(), true.into())
            }
            Outcome::Failed => result["status"] = "failed".into(),
            Outcome::Consolidated(into) => result["consolidated_into"] = into.as_str().into(),
            Outcome::Unusable => {
                result =
                    json!({"id": id, "status": "rejected", "error_code": "INVALID_TASK_SCHEMA"})
            }
        }
        let request = Request::post(
            "result",
            self.base.route(&["v1", "results"]),
            35,
            &self.without_secrets(result).await,
        );
        let reply = self.send(request).await?;
        if let Some(conflict) = reply.conflict() {
            return Ok(conflict);
        }
        match self.json(&reply) {
            Ok(body) if Reply::declines(&body) => Ok(ResultReply::Refused(self.refusal(&reply))),
            Ok(body) => Ok(ResultReply::Accepted {
                is_duplicate: body["duplicate"] == true,
                is_readable: body["delivery_readable"] == true,
            }),
            Err(failure) => self.unless_final(failure, &reply).map(ResultReply::Refused),
        }
    }

    /// Asks whether an accepted answer has reached its room.
    pub(crate) async fn delivery(&self, id: &GatewayId) -> Result<core_reply::Delivery, Failure> {
        let url = self.base.route(&["v1", "results", id.as_str(), "delivery"]);
        let mut reply = self.json(&self.send(Request::get("delivery", url, 10)).await?)?;
        // Its reason is kept, and shown to people.
        self.secrets().await.hide_in(&mut reply["reason"]);
        Ok(core_reply::Delivery::of(&reply))
    }

    /// Says that the bridge is here, and what it can do.
    pub async fn heartbeat(&self, body: &Value) -> Result<(), Failure> {
        let request = Request::post("heartbeat", self.base.route(&["v1", "heartbeat"]), 10, body);
        self.check(&self.send(request).await?)
    }

    /// The agents that the owner has.
    pub async fn agents(&self) -> Result<Value, Failure> {
        self.json(
            &self
                .send(Request::get(
                    "agents",
                    self.base.route(&["v1", "agents"]),
                    35,
                ))
                .await?,
        )
    }

    /// Who is in a room.
    pub async fn members(&self, room: &str) -> Result<Vec<String>, Failure> {
        let body = json!({"op": "members", "room_id": room});
        let request = Request::post("members", self.base.route(&["v1", "room"]), 10, &body);
        let reply = self.json(&self.send(request).await?)?;
        // A list that comes with an error may be old, or only a part.
        let is_sound = reply["error"].is_null() || reply["error"] == false || reply["error"] == "";
        let members = reply["members"].as_array().filter(|_| is_sound);
        let members = members.ok_or(Failure::BadReply)?;
        Ok(members
            .iter()
            .map(|member| member["user_id"].as_str().unwrap_or_default().to_owned())
            .collect())
    }

    /// Posts in a room. Repeating it is not safe, and only an event id confirms it.
    pub async fn post_message(&self, message: RoomMessage) -> Result<PostReply<String>, Failure> {
        let request = self.room_request(json!({"op": "message"}), message).await;
        let reply = match self.send_once(request).await? {
            Delivery::Replied(reply) => reply,
            Delivery::CutShort(failure) => return Err(failure),
            Delivery::Unsent(failure) => return Ok(PostReply::Unsent(failure)),
        };
        match self.json(&reply) {
            Ok(body) => match body["event_id"].as_str() {
                Some(id) if id.starts_with('$') && id.len() <= LONGEST_ID => {
                    Ok(PostReply::Done(id.to_owned()))
                }
                _ => Err(Failure::BadReply),
            },
            Err(failure) => self.unless_final_in_room(failure, &reply),
        }
    }

    /// Rewrites a message. Repeating it is safe.
    pub(crate) async fn edit_message(
        &self,
        event_id: &str,
        message: RoomMessage,
    ) -> Result<EditReply, Failure> {
        let edit = json!({"op": "edit", "event_id": event_id});
        let reply = self.send(self.room_request(edit, message).await).await?;
        match self.json(&reply) {
            Ok(body) if Reply::declines(&body) => Err(Failure::BadReply),
            Ok(_) => Ok(EditReply::Accepted),
            Err(failure) => self.unless_final(failure, &reply).map(EditReply::Refused),
        }
    }

    async fn room_request(&self, mut body: Value, message: RoomMessage) -> Request {
        (body["room_id"], body["body"]) = (message.room.into(), message.body.into());
        let dedupe_key = Some(message.dedupe_key).filter(|key| !key.is_empty());
        for (key, value) in [
            ("dedupe_key", dedupe_key.map(Value::from)),
            ("thread_root", message.thread_root.map(Value::from)),
            ("mentions", message.mentions.map(Value::from)),
            ("extra_content", message.extra_content),
        ] {
            if let Some(value) = value {
                body[key] = value;
            }
        }
        let body = self.without_secrets(body).await;
        Request::post("message", self.base.route(&["v1", "room"]), 35, &body)
    }

    /// Posts a file in a room, unless it holds the bridge's secret. Repeating it is not safe.
    pub async fn upload(
        &self,
        room: &str,
        name: &str,
        bytes: &[u8],
    ) -> Result<PostReply<Uploaded>, Failure> {
        let content = io::Cursor::new(bytes.to_vec());
        self.upload_from(room, name, content, bytes.len() as u64)
            .await
    }

    /// The same, for `size` bytes that are read as they go.
    pub(crate) async fn upload_from(
        &self,
        room: &str,
        name: &str,
        content: impl Read + Send + 'static,
        size: u64,
    ) -> Result<PostReply<Uploaded>, Failure> {
        let has_secret = Ok(PostReply::Done(Uploaded::BadFile(
            "it holds the bridge's own secret".to_owned(),
        )));
        let (secrets, alarm) = (self.secrets().await, Alarm::default());
        if secrets.are_in(name.as_bytes()) {
            return has_secret;
        }
        let (name, same_alarm) = (name.to_owned(), alarm.clone());
        let payload = blocking(move || upload::payload(&name, content, size, secrets, same_alarm));
        let delivery = match payload.await {
            Ok(payload) => {
                let url = self.base.route(&["v1", "rooms", room, "media"]);
                let request = Request {
                    body: Some(payload),
                    ..Request::get("upload", url, MEDIA_PATIENCE_S)
                };
                self.send_once(request).await?
            }
            Err(error) => Delivery::Unsent(payload::unreadable(&error)),
        };
        match delivery {
            _ if alarm.has_rung() => has_secret,
            Delivery::Replied(reply) => self.check(&reply).map_or_else(
                |failure| self.unless_final_in_room(failure, &reply),
                |()| Ok(PostReply::Done(Uploaded::Sent)),
            ),
            Delivery::CutShort(_) => Ok(PostReply::Done(Uploaded::Sent)),
            Delivery::Unsent(failure) => Ok(PostReply::Unsent(failure)),
        }
    }

    /// Fetches an attachment, if its URL is one that may be given the bearer. It is read as it comes.
    pub(crate) async fn open_download(
        &self,
        url: &str,
        limit: u64,
    ) -> Result<Incoming<'_>, Failure> {
        // It was allowed when the task came, but the bridge may have been moved to another gateway since.
        let url = self.base.media(url).ok_or(Failure::Http {
            status: 404,
            retry_after: None,
        })?;
        let request = Request {
            limit,
            ..Request::get("download", url, MEDIA_PATIENCE_S)
        };
        let incoming = self.open(request).await?;
        if incoming.is_success() {
            return Ok(incoming);
        }
        let failure = self.check(&incoming.into_reply().await?).err();
        Err(failure.unwrap_or(Failure::BadReply))
    }

    /// Applied last, to the fields that a worker's text fills, so that no marker or notice can go round it.
    async fn without_secrets(&self, mut message: Value) -> Value {
        let secrets = self.secrets().await;
        for field in ["body", "thread_root", "dedupe_key", "extra_content"] {
            if let Some(value) = message.get_mut(field) {
                secrets.hide_in(value);
            }
        }
        message
    }

    fn json(&self, reply: &Reply) -> Result<Value, Failure> {
        self.check(reply)?;
        reply.json()
    }

    fn unless_final(&self, failure: Failure, reply: &Reply) -> Result<Refusal, Failure> {
        if failure.is_final() {
            Ok(self.refusal(reply))
        } else {
            Err(failure)
        }
    }

    fn unless_final_in_room<T>(
        &self,
        failure: Failure,
        reply: &Reply,
    ) -> Result<PostReply<T>, Failure> {
        let body = reply.json().unwrap_or_default();
        let refusal = self.unless_final(failure, reply)?;
        if body["reason"] != "room_upgraded" {
            return Ok(PostReply::Refused(refusal));
        }
        let replacement = body["replacement_room"]
            .as_str()
            .filter(|id| id.len() <= LONGEST_ID);
        Ok(PostReply::Upgraded(refusal, replacement.map(str::to_owned)))
    }

    fn refusal(&self, reply: &Reply) -> Refusal {
        let name = ["error_code", "error", "errcode", "reason"]
            .iter()
            .find_map(|key| self.name_in(reply, key));
        Refusal {
            status: reply.status,
            name,
        }
    }
}
