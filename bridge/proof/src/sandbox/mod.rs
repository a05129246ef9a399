//! A local gateway with a throwaway credential, for tests and for people who write workers.
//!
//! [`Sandbox`] runs one on the caller's Tokio runtime. [`Remote`] steers one from another process.
//! Every time that they report is a [`Duration`] since [`Sandbox::started`].

mod access;
mod chat;
mod control;
mod deliveries;
mod directory;
#[expect(missing_docs, reason = "only the simulation uses it from outside")]
pub(crate) mod leases;
mod listener;
mod media;
mod observed;
mod posts;
mod rooms;
mod routes;
mod shared;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use access::{ApprovalError, Rejection};
pub use chat::{File, Message, RoomFile};
pub use control::{Command, Overview, Remote};
pub use deliveries::Delivery;
pub use directory::default_dir;
pub use observed::{
    Ack, Counts, Effect, Outcome, Poll, Posted, Received, Serve, TaskRecord, Traffic, TurnedAway,
    Upload,
};
pub use posts::RoomMessage;

use directory::Directory;
use shared::Shared;

/// The agent that the credential belongs to.
pub const AGENT_ID: &str = "@agent:sandbox.invalid";
/// The agent's owner.
pub const OWNER_ID: &str = "@owner:sandbox.invalid";
/// The owner's direct room with the agent, where tasks come from unless they say otherwise.
pub const OWNER_ROOM: &str = "!owner:sandbox.invalid";
/// Where everyone else writes, unless they name a room.
pub const SHARED_ROOM: &str = "!shared:sandbox.invalid";

/// How a sandbox starts.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where it keeps its files. `None` is a temporary directory that goes when the sandbox does.
    pub dir: Option<PathBuf>,
    /// The loopback port. 0 takes a free one.
    pub port: u16,
    /// Serve HTTPS under a new CA: see [`Sandbox::ca_file`].
    pub tls: bool,
    /// How long a lease outlives the last poll.
    pub lease_window: Duration,
    /// How often a task is served before it is dead-lettered.
    pub attempt_limit: u32,
    /// The most tasks in one poll reply.
    pub batch_limit: usize,
    /// How long each request waits before it is handled.
    pub delay: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dir: None,
            port: 0,
            tls: false,
            lease_window: Duration::from_secs(60),
            attempt_limit: 5,
            batch_limit: usize::MAX,
            delay: Duration::ZERO,
        }
    }
}

/// A running gateway. Dropping it closes its ports.
///
/// The waiting methods have no deadline of their own: wrap them in [`tokio::time::timeout`].
pub struct Sandbox {
    shared: Arc<Shared>,
    directory: Directory,
    ca_file: Option<PathBuf>,
}

impl Sandbox {
    /// Mints a credential, writes the token file and starts to listen.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let directory = Directory::claim(options.dir.as_deref())?;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port))
            .await
            .with_context(|| format!("cannot listen on port {}", options.port))?;
        let scheme = if options.tls { "https" } else { "http" };
        let url = format!("{scheme}://{}/relay", socket.local_addr()?);
        let shared = Arc::new(Shared::new(&options, url, directory.token_file()));
        let mut sandbox = Self {
            shared: Arc::clone(&shared),
            directory,
            ca_file: None,
        };
        shared.rotate()?;

        let gateway = routes::router(&shared);
        if options.tls {
            let (socket, ca_pem) = listener::Tls::under_new_ca(socket)?;
            sandbox.ca_file = Some(sandbox.directory.write_ca(&ca_pem)?);
            listener::serve(socket, gateway, &shared.closed);
        } else {
            listener::serve(listener::Plain(socket), gateway, &shared.closed);
        }
        sandbox
            .directory
            .announce(&control::listen(&shared).await?)?;
        tokio::spawn(shared.expire_leases());
        Ok(sandbox)
    }

    /// The base URL, which ends in `/relay`.
    pub fn url(&self) -> &str {
        &self.shared.url
    }

    /// The current bearer secret.
    pub fn secret(&self) -> String {
        self.shared.read(|state| state.access.secret().to_owned())
    }

    /// The file that holds the URL and the current secret.
    pub fn token_file(&self) -> &Path {
        &self.shared.token_file
    }

    /// The CA's certificate, for `SSL_CERT_FILE`. `None` without TLS.
    pub fn ca_file(&self) -> Option<&Path> {
        self.ca_file.as_deref()
    }

    /// The directory by which a [`Remote`] finds this sandbox.
    pub fn dir(&self) -> &Path {
        self.directory.path()
    }

    /// A scratch workspace for a bridge.
    pub fn workspace(&self) -> PathBuf {
        self.dir().join("workspace")
    }

    /// The settings that put a bridge on this sandbox, with `tasks`, `results` and `state` in
    /// `workspace`. None of them is secret.
    pub fn bridge_env(&self, workspace: &Path) -> Vec<(&'static str, OsString)> {
        let mut settings = vec![
            // The token names the URL too, but one left in the user's shell would beat it.
            ("REMOTE_TASK_URL", self.url().into()),
            ("REMOTE_TASK_TOKEN_FILE", self.token_file().into()),
            ("AGENT_MXID", AGENT_ID.into()),
            ("AGENT_CONNECT_TASK_DIR", workspace.join("tasks").into()),
            ("AGENT_CONNECT_RESULT_DIR", workspace.join("results").into()),
            ("AGENT_CONNECT_STATE_DIR", workspace.join("state").into()),
            // A trial leaves the account's home alone.
            (
                "REMOTE_BRIDGE_BINDING_KEY",
                self.dir().join("keys/binding.key").into(),
            ),
        ];
        settings.extend(self.ca_file().map(|path| ("SSL_CERT_FILE", path.into())));
        settings
    }

    /// Queues a message from the owner, and returns the task's id.
    pub fn send(&self, text: &str) -> String {
        let id = new_task_id();
        self.send_batch([task(&id, text)]);
        id
    }

    /// Queues a message as a chat client sends it: from anyone, in any room or thread, with files. Returns the task's id.
    pub fn say(&self, message: Message) -> String {
        chat::send(&self.shared, message)
    }

    /// Has the sender of the task `id` edit their message, and returns the id of the second task that comes of it.
    /// `None` if there is no such task.
    pub fn edit(&self, id: &str, text: &str) -> Option<String> {
        chat::edit(&self.shared, id, text)
    }

    /// Presses one of [`RoomMessage::buttons`] as the owner, and returns the task's id. `None` if it has no such button.
    pub fn press(&self, message: &RoomMessage, index: usize) -> Option<String> {
        chat::press(&self.shared, message, index)
    }

    /// Queues any JSON values at once, so that they come in one reply. [`task`] makes a usual one.
    ///
    /// An object with a string `id` is leased, and gains `lease_id` and `attempt`. A known id is
    /// served again. Anything else, and a second copy of a queued id, is served once as it is.
    pub fn send_batch(&self, tasks: impl IntoIterator<Item = Value>) {
        let tasks: Vec<Value> = tasks.into_iter().collect();
        self.shared.change(|state, now| {
            tasks
                .into_iter()
                .for_each(|task| state.leases.handle_send(task, now))
        });
    }

    /// Takes back a voice ask that is not yet acknowledged. False if it is too late. [`ask`] makes one.
    pub fn withdraw(&self, id: &str) -> bool {
        self.shared
            .change(|state, _| state.leases.handle_withdrawal(id))
    }

    /// Serves every answered task again, as a gateway may after a reconnect. Returns how many.
    pub fn replay_answered(&self) -> usize {
        self.shared.change(|state, _| state.leases.handle_replay())
    }

    /// Answers every request with `status`, held polls included, until [`Self::end_outage`].
    pub fn begin_outage(&self, status: u16) {
        self.shared.change(|state, _| state.outage = Some(status));
    }

    /// Serves again.
    pub fn end_outage(&self) {
        self.shared.change(|state, _| state.outage = None);
    }

    /// Rejects the credential, in held polls too, until it is rotated, approved or restored.
    pub fn revoke(&self, rejection: Rejection) {
        self.shared
            .change(|state, _| state.access.revoke(rejection));
    }

    /// Accepts a revoked credential again, with no claim.
    pub fn restore(&self) {
        self.shared.change(|state, _| state.access.restore());
    }

    /// Mints a new secret and replaces the token file. The old secret gets 401.
    pub fn rotate(&self) -> anyhow::Result<()> {
        self.shared.rotate()
    }

    /// The approval code of the parked re-link claim.
    pub fn pending_code(&self) -> Option<String> {
        self.shared
            .read(|state| state.access.pending_code().map(str::to_owned))
    }

    /// Approves the parked claim, if it has this code. The same secret then works again.
    pub fn approve(&self, code: &str) -> Result<(), ApprovalError> {
        self.shared
            .change(|state, _| state.access.approve(Some(code)))
    }

    /// Drops the parked claim, and refuses claims until the credential is rotated or restored.
    pub fn refuse(&self) {
        self.shared.change(|state, _| state.access.refuse());
    }

    /// Changes how long each request waits before it is handled.
    pub fn set_delay(&self, delay: Duration) {
        self.shared.change(|state, _| state.delay = delay);
    }

    /// Answers 413 to a result whose text has more bytes than this.
    pub fn set_result_limit(&self, bytes: Option<usize>) {
        self.shared.change(|state, _| state.result_limit = bytes);
    }

    /// Offers read-back, with this fate for pending answers and those to come. Until then, and with `None`, it offers none.
    pub fn set_delivery(&self, delivery: Option<Delivery>) {
        self.shared
            .change(|state, _| state.deliveries.set(delivery));
    }

    /// Says who is in a room. Until then it is the agent and the owner.
    pub fn set_members(&self, room: &str, members: &[&str]) {
        let members = members.iter().map(|&member| member.to_owned()).collect();
        self.shared
            .change(|state, _| state.rooms.members.insert(room.to_owned(), members));
    }

    /// Names another room as the owner's DM, or none. Until then it is [`OWNER_ROOM`].
    pub fn set_owner_dm(&self, room: Option<&str>) {
        self.shared
            .change(|state, _| state.rooms.owner_dm = room.map(str::to_owned));
    }

    /// Lists another of the owner's agents.
    pub fn add_peer(&self, id: &str) {
        self.shared
            .change(|state, _| state.rooms.peers.push(id.to_owned()));
    }

    /// Refuses messages and edits in `room` from now on, and names `replacement` in the refusal.
    pub fn upgrade_room(&self, room: &str, replacement: &str) {
        let (room, replacement) = (room.to_owned(), replacement.to_owned());
        self.shared
            .change(|state, _| state.rooms.replacements.insert(room, replacement));
    }

    /// What the rooms show besides results, oldest first. [`Traffic::room_messages`] has the requests behind it.
    pub fn messages(&self) -> Vec<RoomMessage> {
        self.shared.read(|state| state.rooms.messages())
    }

    /// Offers a file for download, and returns the URL for a media marker.
    pub fn add_media(&self, content: impl Into<Vec<u8>>) -> String {
        self.shared.add_media(media::UNKNOWN_TYPE, content.into())
    }

    /// The moment from which all reported times count.
    pub fn started(&self) -> Instant {
        self.shared.started
    }

    /// All that happened to one task.
    pub fn record(&self, id: &str) -> Option<TaskRecord> {
        self.shared.read(|state| state.leases.record(id).cloned())
    }

    /// All that happened to every task, in the order of sending.
    pub fn records(&self) -> Vec<TaskRecord> {
        self.shared
            .read(|state| state.leases.records().cloned().collect())
    }

    /// How many tasks stand where. Cheap at any size.
    pub fn counts(&self) -> Counts {
        self.shared.read(|state| state.leases.counts())
    }

    /// A copy of all else that was seen.
    pub fn traffic(&self) -> Traffic {
        self.shared.read(|state| state.traffic.clone())
    }

    /// Waits until `holds`, which is asked again after each change in the sandbox.
    pub async fn until(&self, mut holds: impl FnMut(&Self) -> bool) {
        self.shared.wait_for(|| holds(self).then_some(())).await;
    }

    /// Waits for a task's answer. `None` if it was dead-lettered or rejected, or never sent.
    pub async fn answer(&self, id: &str) -> Option<Posted> {
        self.shared.ended(id).await?.answer().cloned()
    }

    /// Waits until no task is queued or leased.
    pub async fn drained(&self) {
        self.until(|sandbox| {
            matches!(
                sandbox.counts(),
                Counts {
                    queued: 0,
                    leased: 0,
                    ..
                }
            )
        })
        .await;
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.shared.closed.cancel();
    }
}

/// A message from the owner in their direct room, as the gateway serves it.
pub fn task(id: &str, text: &str) -> Value {
    json!({
        "id": id,
        "timestamp": format!("{:.0}", jiff::Timestamp::now()),
        "task": text,
        "source": "sandbox",
        "channel_id": OWNER_ROOM,
        "user_id": OWNER_ID,
        "access_tier": "owner",
        "priority": "normal",
    })
}

/// What the owner asks on a call, as the gateway serves it. Only a poll that takes voice asks gets it.
pub fn ask(id: &str, text: &str) -> Value {
    json!({
        "id": id,
        "timestamp": format!("{:.0}", jiff::Timestamp::now()),
        "task": text,
        "ack_first": true,
        "source": "matrixrtc-voice",
        "source_room_id": OWNER_ROOM,
        "user_id": OWNER_ID,
        "asked_by": OWNER_ID,
        "access_tier": "owner",
    })
}

/// Random, because a workspace outlives a sandbox and takes a known id for a repeat.
fn new_task_id() -> String {
    format!("task-{}", random_hex::<8>())
}

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
