//! The record in `state/gateway-status.json`, version 1.
//!
//! The Python bridge writes the same file, so keys are only ever added. A reader that wants a
//! verdict should use `gateway-classifier`, which also copes with damaged and partial records.

use serde::{Deserialize, Serialize};

/// The value of [`Status::schema_version`].
pub const SCHEMA_VERSION: u32 = 1;

/// The largest status file that a reader should accept, in bytes.
pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// How long one completed poll vouches for a bridge, in seconds.
///
/// A healthy bridge completes a poll at least every 35 s, so this forgives one missed poll.
pub const ALIVE_WINDOW_S: u64 = 90;

/// How long a bridge that holds its lock may write nothing, while the machine is awake, before it counts as frozen.
///
/// That is six missed records, and longer than systemd's watchdog waits.
pub const FROZEN_AFTER_S: u64 = 180;

/// What a bridge last said about its link to the gateway. Times are Unix seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Status {
    /// True only while completed polls stand behind it.
    pub connected: bool,
    /// When the record was written, in whole seconds.
    pub ts: u64,
    /// When a poll last completed, or brought part of a long reply. It survives failures, auth waits and restarts.
    pub last_ok_ts: Option<u64>,
    /// The delay being slept after a transport failure. 0 in every other state.
    pub backoff_s: u64,
    /// One line for people, or null while serving.
    pub error: Option<String>,
    /// What the link is doing. The Python bridge leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// When `state` began. The Python bridge leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
    /// Why the link is not serving, as a fixed code such as `dns`, `http_503` or `auth_401`.
    pub cause: Option<String>,
    /// A finer code for some causes, such as `certificate_dates` for `tls`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause_detail: Option<String>,
    /// The HTTP status of a rejection that no completed poll has followed. It survives restarts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected_status: Option<u16>,
    /// The re-link claim, if one was answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reenroll: Option<Reenroll>,
    /// What keeps messages from their answers, whatever the link does. The Python bridge leaves it out.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// What the built-in worker's agent is doing. Absent if the bridge runs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// Up to 20 voice asks that have been kept from the agent for ten minutes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ack_first_unresolved: Vec<String>,
    /// The results for voice asks that the gateway has not accepted in ten minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay_results_retrying: Option<Retrying>,
    /// When the record was written, on a clock that stops during sleep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awake: Option<Awake>,
    /// For the next bridge: the seconds that the machine has been awake since one first ran here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watched_s: Option<f64>,
    /// For the next bridge: the troubles that a person has been told of, or may have to be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub episodes: Vec<Episode>,
    /// A lock that the writer holds for as long as it lives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writer_lock: Option<WriterLock>,
    /// The format of the ledger that the writer keeps, if it keeps one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ledger_version: Option<u32>,
    /// When the record was written, with fractions.
    pub written_at: Option<f64>,
    /// The writer's process id. Ids are reused, so alone it proves nothing.
    pub pid: Option<u32>,
    /// When the writer started, like `2026-01-01T00:00:00Z`.
    pub start: Option<String>,
    /// The kernel's mark for the writer's start, which tells it from a later process with its id.
    pub proc_start: Option<String>,
    /// The base URL, without user, query or fragment.
    pub gateway: Option<String>,
    /// The agent's id. Null unless connected and known.
    pub agent_id: Option<String>,
    /// A keyed digest of the agent's id and the gateway, as in `owner-routing.json`. Null unless connected and known.
    pub gateway_binding: Option<String>,
    /// `supervised` or `bare`.
    pub launched_via: Option<String>,
    /// The real path of the tasks directory.
    pub tasks_dir: Option<String>,
    /// The real path of the results directory.
    pub results_dir: Option<String>,
    /// Diagnostics.
    pub runtime: Option<Runtime>,
    /// Always 1.
    pub schema_version: u32,
}

/// What the link is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// No poll has finished since the process started or the machine woke.
    Starting,
    /// Polls are completing.
    Serving,
    /// The last poll failed in a way that waiting can mend.
    BackingOff,
    /// The gateway rejected the credential. Only a person can mend that.
    AuthWait,
    /// The process lives but makes no progress.
    Stalled,
    /// The process has exited.
    Stopped,
}

impl State {
    /// The word that stands in the file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Serving => "serving",
            Self::BackingOff => "backing_off",
            Self::AuthWait => "auth_wait",
            Self::Stalled => "stalled",
            Self::Stopped => "stopped",
        }
    }
}

/// The codes in [`Status::cause`] that readers branch on.
pub mod cause {
    /// What `auth_401` and `auth_403` start with.
    pub const AUTH_PREFIX: &str = "auth_";
    /// A setting was refused or another bridge has the token, and the process exited.
    pub const CONFIG: &str = "config";
    /// A directory cannot be used, or the disk hangs.
    pub const STORAGE: &str = "storage";
}

/// Something that keeps messages from their answers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Condition {
    /// A fixed code, such as `task_overdue`. Later versions may add codes.
    pub code: String,
    /// When it began.
    pub since: u64,
    /// `human`, or `wait` if it may pass by itself.
    pub action: String,
    /// One line for people. It holds nothing that a sender wrote.
    pub message: String,
    /// What a person can do about it.
    pub fix: String,
}

impl Condition {
    /// A condition.
    pub fn new(code: &str, since: u64, action: &str, message: &str, fix: &str) -> Self {
        Self {
            code: code.to_owned(),
            since,
            action: action.to_owned(),
            message: message.to_owned(),
            fix: fix.to_owned(),
        }
    }
}

/// The agent that the bridge runs itself, with `--acp` or `--exec`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Agent {
    /// What it is doing.
    pub state: AgentState,
    /// How many jobs run.
    pub running: u64,
    /// How many tasks wait for their turn.
    pub waiting: u64,
    /// The name of its program, without a directory. Its arguments are left out, since they may hold a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The directory that it works in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
}

impl Agent {
    /// One whose command and directory are not given.
    pub fn new(state: AgentState, running: u64, waiting: u64) -> Self {
        Self {
            state,
            running,
            waiting,
            command: None,
            directory: None,
        }
    }
}

/// What an agent is doing. Each word but `unknown` is an `executor` state of `input-watch agents`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentState {
    /// No job runs.
    Idle,
    /// A job runs.
    Working,
    /// A job waits for the owner's approval.
    Permission,
    /// It cannot work. A condition says why.
    Error,
    /// The bridge has stopped, and the agent with it.
    Terminated,
    /// How a word from a later version is read. It is never written.
    #[serde(other)]
    Unknown,
}

impl AgentState {
    /// The states that this version writes.
    pub const WRITTEN: &[Self] = &[
        Self::Idle,
        Self::Working,
        Self::Permission,
        Self::Error,
        Self::Terminated,
    ];

    /// The word that stands in the file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Working => "working",
            Self::Permission => "permission",
            Self::Error => "error",
            Self::Terminated => "terminated",
            Self::Unknown => "unknown",
        }
    }
}

/// Results that are still being tried.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Retrying {
    /// How many.
    pub count: u64,
    /// How long the oldest has waited.
    pub oldest_age_s: u64,
}

impl Retrying {
    /// So many, of which the oldest has waited so long.
    pub fn new(count: u64, oldest_age_s: u64) -> Self {
        Self {
            count,
            oldest_age_s,
        }
    }
}

/// A reading of a clock that stops while the machine sleeps: `CLOCK_MONOTONIC`, or on macOS `CLOCK_UPTIME_RAW`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Awake {
    /// The kernel's id for this boot. Readings with different ids cannot be compared.
    pub boot_id: String,
    /// The reading.
    pub seconds: f64,
}

impl Awake {
    /// A reading.
    pub fn new(boot_id: String, seconds: f64) -> Self {
        Self { boot_id, seconds }
    }

    /// The seconds awake since `earlier`. `None` if that is from another boot or another machine.
    pub fn since(&self, earlier: &Self) -> Option<f64> {
        (self.boot_id == earlier.boot_id).then_some(self.seconds - earlier.seconds)
    }
}

/// One spell of one trouble.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Episode {
    /// A verdict's reason, or a condition's code.
    pub reason: String,
    /// When it began, on the clock of `watched_s`.
    pub began_s: u64,
    /// Whether the notify command has told a person.
    pub notified: bool,
}

impl Episode {
    /// An episode.
    pub fn new(reason: &str, began_s: u64, notified: bool) -> Self {
        Self {
            reason: reason.to_owned(),
            began_s,
            notified,
        }
    }
}

/// The codes in [`Status::cause_detail`].
pub mod cause_detail {
    /// With `connect`: a proxy was reached, and made no tunnel to the gateway.
    pub const PROXY_TUNNEL: &str = "proxy_tunnel";
    /// With `tls`: the handshake failed for a reason other than the certificate.
    pub const HANDSHAKE: &str = "handshake";
    /// With `tls`: the certificate has expired, or is not valid yet.
    pub const CERTIFICATE_DATES: &str = "certificate_dates";
    /// With `tls`: the certificate is for another host.
    pub const CERTIFICATE_NAME: &str = "certificate_name";
    /// With `tls`: the certificate was refused for any other reason.
    pub const CERTIFICATE_UNTRUSTED: &str = "certificate_untrusted";
}

/// Where a re-link claim stands: pending, recovered or refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Reenroll {
    /// The claim waits for the owner's approval.
    pub pending: bool,
    /// What the owner sends to the concierge after `relink approve`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_code: Option<String>,
    /// When the gateway parked the claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<u64>,
    /// True if the credential worked again while a code was pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovered: Option<bool>,
    /// When it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovered_at: Option<u64>,
    /// True if the gateway refused the claim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<bool>,
    /// The HTTP status of the refusal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_status: Option<u16>,
    /// The gateway's name for the refusal, if it gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_error: Option<String>,
    /// When it refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_at: Option<u64>,
}

impl Reenroll {
    /// A parked claim.
    pub fn pending(approval_code: String, at: u64) -> Self {
        Self {
            pending: true,
            approval_code: Some(approval_code),
            claimed_at: Some(at),
            ..Self::default()
        }
    }

    /// An approved claim.
    pub fn recovered(at: u64) -> Self {
        Self {
            recovered: Some(true),
            recovered_at: Some(at),
            ..Self::default()
        }
    }

    /// A refused claim.
    pub fn refused(status: u16, error: Option<String>, at: u64) -> Self {
        Self {
            refused: Some(true),
            refused_status: Some(status),
            refused_error: error,
            refused_at: Some(at),
            ..Self::default()
        }
    }
}

/// A file beside the status file, on which the writer holds an exclusive `flock`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WriterLock {
    /// The file's name, without a directory.
    pub file: String,
    /// The file's inode. A copy or a replacement has another, and says nothing about the writer.
    pub inode: u64,
}

impl WriterLock {
    /// Names a lock.
    pub fn new(file: String, inode: u64) -> Self {
        Self { file, inode }
    }
}

/// Diagnostics. Nothing should branch on them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Runtime {
    /// The writer's name and version.
    pub engine: String,
    /// Results that the gateway has accepted since the writer started.
    pub core_confirmed: u64,
    /// Always 0.
    pub legacy_sends: u64,
    /// The script through which a host started the writer, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<String>,
}

/// The JSON Schema of [`Status`], as checked in at `schema/gateway-status.schema.json`.
#[cfg(feature = "json-schema")]
pub fn json_schema() -> schemars::Schema {
    schemars::generate::SchemaSettings::draft2020_12()
        .into_generator()
        .into_root_schema_for::<Status>()
}
