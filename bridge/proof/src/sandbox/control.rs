//! Steering a sandbox from another process. The controls have a port of their own, so they work
//! through an outage and never count as traffic.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::chat::{self, Message, RoomFile};
use super::directory::{self, Address};
use super::shared::Shared;
use super::{
    Counts, Delivery, Outcome, Posted, Rejection, RoomMessage, listener, random_hex, routes,
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// Room for several files past a bridge's own limit.
const MAX_CALL_BYTES: usize = 256 << 20;

/// A change to a running sandbox. [`Sandbox`](super::Sandbox) has a method for each but `Look`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Command {
    /// Change nothing.
    Look,
    /// Answer every request with this HTTP status.
    BeginOutage(u16),
    /// Serve again.
    EndOutage,
    /// Reject the credential.
    Revoke(Rejection),
    /// Accept it again.
    Restore,
    /// Replace it.
    Rotate,
    /// Approve the parked claim, if it has this code or none is given.
    Approve(Option<String>),
    /// Refuse claims.
    Refuse,
    /// Serve the answered tasks again.
    Replay,
    /// Answer 413 to a result with more bytes of text than this.
    LimitResults(Option<usize>),
    /// Say who is in this room.
    SetMembers(String, Vec<String>),
    /// Name this room as the owner's DM, or none.
    SetOwnerDm(Option<String>),
    /// Replace the first room by the second.
    UpgradeRoom(String, String),
    /// Offer read-back, with this fate for answers, or offer none.
    SetDelivery(Option<Delivery>),
    /// Take back the voice ask with this id.
    Withdraw(String),
}

/// Where a sandbox stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overview {
    /// The base URL.
    pub url: String,
    /// The file that holds the credential.
    pub token_file: PathBuf,
    /// The HTTP status of the outage, if there is one.
    pub outage: Option<u16>,
    /// The HTTP status that the credential gets, if it is revoked.
    pub revoked: Option<u16>,
    /// The code of the parked re-link claim.
    pub approval_code: Option<String>,
    /// How many tasks stand where.
    pub tasks: Counts,
    /// How many polls were let in.
    pub polls: usize,
    /// Seconds since a poll was last open.
    pub last_poll_age_s: Option<f64>,
    /// The most bytes of text in a result, if there is a limit.
    #[serde(default)]
    pub result_limit: Option<usize>,
    /// The room that is named as the owner's DM.
    #[serde(default)]
    pub owner_dm: Option<String>,
    /// What becomes of answers, if read-back is offered.
    #[serde(default)]
    pub delivery: Option<Delivery>,
    /// The `status` in the last heartbeat.
    #[serde(default)]
    pub agent_status: Option<String>,
    /// The `step` in the last heartbeat.
    #[serde(default)]
    pub agent_step: Option<String>,
}

/// A sandbox in another process.
pub struct Remote {
    client: reqwest::Client,
    address: Address,
}

impl Remote {
    /// Finds the sandbox that is running in `dir`.
    pub fn find(dir: &Path) -> anyhow::Result<Self> {
        let address = directory::find(dir)?;
        Ok(Self {
            client: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()?,
            address,
        })
    }

    /// Makes a change. The inner error is the sandbox's reason for not making it.
    pub async fn apply(&self, command: Command) -> anyhow::Result<Result<Overview, String>> {
        self.call(Call::Apply(command), Duration::ZERO).await
    }

    /// Queues a message from a sender of this tier, and returns the task's id.
    pub async fn send(&self, text: &str, tier: &str) -> anyhow::Result<String> {
        self.send_message(Message::new(text, tier)).await
    }

    /// The same, with files or in another room.
    pub async fn send_message(&self, message: Message) -> anyhow::Result<String> {
        self.call(Call::Send(message.into()), Duration::ZERO).await
    }

    /// Has the sender of the task `id` edit their message, and returns the second task's id. `None` if there is no such task.
    pub async fn edit(&self, id: &str, text: &str) -> anyhow::Result<Option<String>> {
        let (id, text) = (id.to_owned(), text.to_owned());
        self.call(Call::Edit { id, text }, Duration::ZERO).await
    }

    /// Queues a voice ask from the owner, and returns its id.
    pub async fn ask(&self, text: &str) -> anyhow::Result<String> {
        self.call(Call::Ask(text.to_owned()), Duration::ZERO).await
    }

    /// Presses one of [`RoomMessage::buttons`] as the owner, and returns the task's id. `None` if it has no such button.
    pub async fn press(
        &self,
        message: RoomMessage,
        index: usize,
    ) -> anyhow::Result<Option<String>> {
        self.call(Call::Press(message, index), Duration::ZERO).await
    }

    /// What bridges have posted besides results, oldest first.
    pub async fn messages(&self) -> anyhow::Result<Vec<RoomMessage>> {
        self.call(Call::Messages, Duration::ZERO).await
    }

    /// What they have uploaded, oldest first.
    pub async fn uploads(&self) -> anyhow::Result<Vec<RoomFile>> {
        self.call(Call::Uploads, Duration::ZERO).await
    }

    /// Waits for a task to end, and gives its answer if it has one. `None` if `patience` ran out.
    pub async fn ended(
        &self,
        id: &str,
        patience: Duration,
    ) -> anyhow::Result<Option<(Outcome, Option<String>)>> {
        self.call(
            Call::Ended {
                id: id.to_owned(),
                patience,
            },
            patience,
        )
        .await
    }

    async fn call<T: DeserializeOwned>(&self, call: Call, patience: Duration) -> anyhow::Result<T> {
        let request = self
            .client
            .post(format!("http://127.0.0.1:{}/control", self.address.port));
        let request = request
            .bearer_auth(&self.address.key)
            .json(&call)
            .timeout(patience.saturating_add(REPLY_TIMEOUT));
        let reply = async { request.send().await?.error_for_status()?.json().await };
        reply.await.context("the sandbox did not answer")
    }
}

#[derive(Serialize, Deserialize)]
enum Call {
    Apply(Command),
    Send(Box<Message>),
    Edit { id: String, text: String },
    Ask(String),
    Press(RoomMessage, usize),
    Messages,
    Uploads,
    Ended { id: String, patience: Duration },
}

pub(super) async fn listen(shared: &Arc<Shared>) -> anyhow::Result<Address> {
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .context("cannot open the control port")?;
    let address = Address {
        port: socket.local_addr()?.port(),
        key: random_hex::<20>(),
    };
    let (key, sandbox) = (address.key.clone(), Arc::clone(shared));
    let handler = move |headers: HeaderMap, Json(call): Json<Call>| async move {
        if routes::bearer(&headers) != key {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let reply = sandbox
            .closed
            .run_until_cancelled(answer(&sandbox, call))
            .await;
        reply.map(Json).ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    listener::serve(
        listener::Plain(socket),
        Router::new()
            .route("/control", post(handler))
            .layer(DefaultBodyLimit::max(MAX_CALL_BYTES)),
        &shared.closed,
    );
    Ok(address)
}

async fn answer(shared: &Shared, call: Call) -> Value {
    match call {
        Call::Apply(command) => {
            json!(
                apply(shared, command)
                    .map(|()| overview(shared))
                    .map_err(|error| format!("{error:#}"))
            )
        }
        Call::Send(message) => chat::send(shared, *message).into(),
        Call::Edit { id, text } => chat::edit(shared, &id, &text).into(),
        Call::Ask(text) => chat::speak(shared, &text).into(),
        Call::Press(message, index) => chat::press(shared, &message, index).into(),
        Call::Messages => json!(shared.read(|state| state.rooms.messages())),
        Call::Uploads => json!(shared.read(|state| chat::uploads(&state.traffic))),
        Call::Ended { id, patience } => {
            match tokio::time::timeout(patience, shared.ended(&id)).await {
                Ok(Some(record)) => {
                    json!([record.outcome, record.answer().map(shown)])
                }
                Ok(None) | Err(_) => Value::Null,
            }
        }
    }
}

/// Two results for a voice ask have no text of their own.
fn shown(answer: &Posted) -> String {
    match answer.json["consolidated_into"].as_str() {
        Some(id) => format!("[consolidated into {id}]"),
        None if answer.json["status"] == "failed" => "[failed]".to_owned(),
        None => answer.body().to_owned(),
    }
}

fn apply(shared: &Shared, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Look => {}
        Command::BeginOutage(status) => shared.change(|state, _| state.outage = Some(status)),
        Command::EndOutage => shared.change(|state, _| state.outage = None),
        Command::Revoke(rejection) => shared.change(|state, _| state.access.revoke(rejection)),
        Command::Restore => shared.change(|state, _| state.access.restore()),
        Command::Rotate => shared.rotate()?,
        Command::Approve(code) => {
            shared.change(|state, _| state.access.approve(code.as_deref()))?
        }
        Command::Refuse => shared.change(|state, _| state.access.refuse()),
        Command::LimitResults(bytes) => shared.change(|state, _| state.result_limit = bytes),
        Command::SetMembers(room, members) => {
            shared.change(|state, _| state.rooms.members.insert(room, members));
        }
        Command::SetOwnerDm(room) => shared.change(|state, _| state.rooms.owner_dm = room),
        Command::UpgradeRoom(room, replacement) => {
            shared.change(|state, _| state.rooms.replacements.insert(room, replacement));
        }
        Command::SetDelivery(delivery) => shared.change(|state, _| state.deliveries.set(delivery)),
        Command::Withdraw(id) => anyhow::ensure!(
            shared.change(|state, _| state.leases.handle_withdrawal(&id)),
            "{id} is not a voice ask that still waits for its ack"
        ),
        Command::Replay => _ = shared.change(|state, _| state.leases.handle_replay()),
    }
    Ok(())
}

fn overview(shared: &Shared) -> Overview {
    shared.read(|state| {
        let now = shared.started.elapsed();
        let last_poll = state
            .traffic
            .polls
            .iter()
            .map(|poll| poll.ended.unwrap_or(now))
            .max();
        let heartbeat = state.traffic.heartbeats.last();
        let presence = |key: &str| Some(heartbeat?.json[key].as_str()?.to_owned());
        Overview {
            agent_status: presence("status"),
            agent_step: presence("step"),
            url: shared.url.clone(),
            token_file: shared.token_file.clone(),
            outage: state.outage,
            revoked: state.access.revoked().map(Rejection::status),
            approval_code: state.access.pending_code().map(str::to_owned),
            tasks: state.leases.counts(),
            polls: state.traffic.polls.len(),
            result_limit: state.result_limit,
            owner_dm: state.rooms.owner_dm.clone(),
            delivery: state.deliveries.next(),
            last_poll_age_s: last_poll.map(|at| (now - at).as_secs_f64()),
        }
    })
}
