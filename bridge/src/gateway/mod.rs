//! The HTTP client: one method a route, with replies turned into typed outcomes.

mod access;
mod client;
mod dns;
mod failure;
mod pool;
mod reply;
mod secrets;
mod throttle;
mod tls;

use std::time::Duration;

pub use access::{Access, Rejections, Standing};
use base64::Engine;
pub use client::Gateway;
pub use failure::Failure;
pub use reply::{Ack, Batch, Claim, Posted, Reply};
use secrecy::ExposeSecret;
pub(crate) use secrets::Secrets;
use serde_json::{Value, json};
use url::Url;

use self::client::Request;
use self::throttle::Lane;
use crate::ids::GatewayId;

/// The largest poll reply, in bytes.
pub const POLL_LIMIT: u64 = 32 << 20;

/// What ends a lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Text for the room.
    Answer {
        /// The text.
        body: String,
        /// Whether to start a thread on the asking message.
        new_thread: bool,
    },
    /// Nothing is posted. The marker says why.
    Silence(String),
    /// The entry can never be a task.
    Unusable,
}

/// The link's own requests. They go out at once, in an auth wait too.
impl Gateway {
    /// Leases tasks.
    pub async fn poll(&self, wait: Duration, deadline: Duration) -> Result<Batch, Failure> {
        let mut url = self.base.route(&["v1", "tasks"]);
        url.set_query(Some(&format!("wait={}", wait.as_secs())));
        let request = Request {
            limit: POLL_LIMIT,
            ..Request::get("poll", url, deadline.as_secs())
        };
        let reply = self.send_now(request).await?;
        self.check(&reply)?;
        reply.batch()
    }

    /// Asks whether the credential works, without leasing anything.
    pub async fn probe(&self) -> Result<(), Failure> {
        self.probe_with_date().await.0
    }

    /// The same, with the reply's date in Unix seconds.
    pub async fn probe_with_date(&self) -> (Result<(), Failure>, Option<i64>) {
        match self
            .send_now(Request::get(
                "probe",
                self.base.route(&["v1", "agents"]),
                15,
            ))
            .await
        {
            Ok(reply) => (self.json(&reply).map(drop), reply.date()),
            Err(failure) => (Err(failure), None),
        }
    }

    /// Asks for the rejected bearer to be linked to the agent again.
    pub async fn claim(&self, agent_id: &str) -> Claim {
        let body = json!({"agent_id": agent_id, "bearer": self.secret().expose_secret()});
        let request = Request {
            signed: false,
            ..Request::post("claim", self.base.reenroll(), 20, &body)
        };
        let Ok(reply) = self.send_now(request).await else {
            return Claim::NotParked;
        };
        if reply.status >= 400 {
            return Claim::Refused(reply.status, self.name_in(&reply, "error"));
        }
        let pending = self.json(&reply).is_ok_and(|body| body["pending"] == true);
        self.name_in(&reply, "approval_code")
            .filter(|_| pending)
            .map_or(Claim::NotParked, Claim::Parked)
    }
}

/// The requests that carry work. They wait while an auth wait is on.
impl Gateway {
    /// Says that a task is stored.
    pub async fn ack(
        &self,
        id: &GatewayId,
        lease: Option<&str>,
        rejections: Rejections,
    ) -> Result<Ack, Failure> {
        let body = match lease {
            Some(lease) => json!({"id": id.as_str(), "lease_id": lease, "durable": true}),
            None => json!({"id": id.as_str(), "durable": true}),
        };
        let request = Request::post(
            "ack",
            self.base.route(&["v1", "tasks", id.as_str(), "ack"]),
            10,
            &body,
        );
        drop(body);
        let reply = self.send(Lane::Ack, rejections, request).await?;
        match self.json(&reply) {
            Ok(_) => Ok(Ack::Confirmed),
            Err(_) if reply.is_not_leased() => Ok(Ack::NotLeased),
            Err(failure) if failure.is_missing_route() => Ok(Ack::NoRoute),
            Err(failure) => Err(failure),
        }
    }

    /// Ends a lease. An error is one that can pass, and repeating the request is safe.
    pub async fn post_result(
        &self,
        id: &str,
        outcome: &Outcome,
        rejections: Rejections,
    ) -> Result<Posted, Failure> {
        let body = match outcome {
            Outcome::Answer {
                body,
                new_thread: false,
            } => json!({"id": id, "body": body}),
            Outcome::Answer {
                body,
                new_thread: true,
            } => json!({"id": id, "body": body, "thread": "ask"}),
            Outcome::Silence(marker) => json!({"id": id, "body": marker, "no_send": true}),
            Outcome::Unusable => {
                json!({"id": id, "status": "rejected", "error_code": "INVALID_TASK_SCHEMA"})
            }
        };
        let body = self.without_secrets(body).await;
        let request = Request::post("result", self.base.route(&["v1", "results"]), 35, &body);
        drop(body);
        let reply = self.send(Lane::Result, rejections, request).await?;
        match self.json(&reply) {
            Ok(body) if !Reply::declines(&body) => Ok(Posted::Accepted),
            Err(failure) if !failure.is_final() => Err(failure),
            _ => Ok(Posted::Refused(self.refusal(&reply))),
        }
    }

    /// Says that the bridge is here, and what it can do.
    pub async fn heartbeat(&self, body: &Value, rejections: Rejections) -> Result<(), Failure> {
        let request = Request::post("heartbeat", self.base.route(&["v1", "heartbeat"]), 10, body);
        self.check(&self.send(Lane::Other, rejections, request).await?)
    }

    /// The agents that the owner has.
    pub async fn agents(&self, rejections: Rejections) -> Result<Value, Failure> {
        let request = Request::get("agents", self.base.route(&["v1", "agents"]), 35);
        self.json(&self.send(Lane::Other, rejections, request).await?)
    }

    /// Who is in a room.
    pub async fn members(
        &self,
        room: &str,
        rejections: Rejections,
    ) -> Result<Vec<String>, Failure> {
        let body = json!({"op": "members", "room_id": room});
        let request = Request::post("members", self.base.route(&["v1", "room"]), 10, &body);
        let reply = self.json(&self.send(Lane::Other, rejections, request).await?)?;
        let members = reply["members"].as_array().ok_or(Failure::BadReply)?;
        Ok(members
            .iter()
            .map(|member| member["user_id"].as_str().unwrap_or_default().to_owned())
            .collect())
    }

    /// Posts in a room. Repeating it is not safe, and only an event id confirms it.
    pub async fn post_message(
        &self,
        message: &Value,
        rejections: Rejections,
    ) -> Result<Posted, Failure> {
        let message = self.without_secrets(message.clone()).await;
        // Well past the time allowed for connecting, so that a message that never left is known not to have.
        let request = Request::post("message", self.base.route(&["v1", "room"]), 35, &message);
        let reply = self.send(Lane::Other, rejections, request).await?;
        match self.json(&reply) {
            Ok(body)
                if body["event_id"]
                    .as_str()
                    .is_some_and(|id| id.starts_with('$')) =>
            {
                Ok(Posted::Accepted)
            }
            Ok(_) => Err(Failure::BadReply),
            Err(failure) if failure.is_final() => Ok(Posted::Refused(self.refusal(&reply))),
            Err(failure) => Err(failure),
        }
    }

    /// Posts a file in a room, unless it holds the bridge's secret. Repeating it is not safe.
    pub async fn upload(
        &self,
        room: &str,
        name: &str,
        bytes: &[u8],
        rejections: Rejections,
    ) -> Result<Posted, Failure> {
        let secrets = self.secrets().await;
        if secrets.are_in(name.as_bytes()) || secrets.are_in(bytes) {
            return Ok(Posted::Refused(
                "it holds the bridge's own secret".to_owned(),
            ));
        }
        let body = json!({"filename": name, "content_b64": base64::prelude::BASE64_STANDARD.encode(bytes)});
        let request = Request::post(
            "upload",
            self.base.route(&["v1", "rooms", room, "media"]),
            60,
            &body,
        );
        drop(body);
        self.check(&self.send(Lane::Upload, rejections, request).await?)?;
        Ok(Posted::Accepted)
    }

    /// Fetches an attachment from a URL that [`crate::config::token::BaseUrl::media`] allowed.
    pub async fn download(&self, url: Url, limit: u64) -> Result<Vec<u8>, Failure> {
        let request = Request {
            limit,
            ..Request::get("download", url, 30)
        };
        let reply = self
            .send(Lane::Download, Rejections::Ignore, request)
            .await?;
        self.check(&reply).map(|()| reply.body)
    }

    /// Applied last, to the fields that a worker's text fills, so that no marker or notice can go round it.
    async fn without_secrets(&self, mut message: Value) -> Value {
        let secrets = self.secrets().await;
        for field in ["body", "thread_root", "dedupe_key"] {
            if let Some(Value::String(text)) = message.get_mut(field) {
                *text = secrets.hide(std::mem::take(text));
            }
        }
        message
    }

    fn json(&self, reply: &Reply) -> Result<Value, Failure> {
        self.check(reply)?;
        reply.json()
    }

    fn refusal(&self, reply: &Reply) -> String {
        match ["error", "errcode", "reason"]
            .iter()
            .find_map(|key| self.name_in(reply, key))
        {
            Some(name) => format!("HTTP {}, {name}", reply.status),
            None => format!("HTTP {}", reply.status),
        }
    }
}
