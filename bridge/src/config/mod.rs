//! Settings and credentials, each with its origin. `docs/run/configuration.md` lists them.

pub(crate) mod adapters;
pub(crate) mod agent;
pub(crate) mod agent_files;
pub(crate) mod agent_variables;
mod credential;
mod default_tier;
pub(crate) mod editing;
mod env;
pub mod env_file;
pub(crate) mod exec;
mod hook;
pub(crate) mod host;
mod identity;
mod lines;
mod mistakes;
pub(crate) mod program;
mod proxy;
pub(crate) mod seat;
mod secrets;
mod storage;
mod unsupported;
mod watching;
pub(crate) mod work_dir;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub use credential::{Credential, TokenFile};
pub use env::{ConfigError, Env, Reading};
pub(crate) use gateway_bridge_core::wire::token;
pub use hook::Hook;
pub(crate) use hook::MOST_HOOKS;
use hyper::header::HeaderValue;
pub use identity::Identity;
pub(crate) use mistakes::warn_of_mistakes;
pub(crate) use proxy::Proxy;
pub(crate) use secrets::secrets_in_reach;
pub(crate) use storage::Storage;
pub use watching::LogSettings;

use self::agent_variables::AgentVariables;
use self::credential::ChannelFiles;
use self::exec::Exec;
use crate::os::files;
use crate::workspace::Workspace;
use gateway_bridge_core::limits::{ATTACHMENTS_MIB, Quota};
use gateway_bridge_core::link::Policy;
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::ids::Instance;

/// The gateway's CDN is known to admit the first name, and to refuse some others.
const USER_AGENT: &str = concat!(
    "sutando-gateway-client/1.0 remote-gateway-bridge/",
    env!("CARGO_PKG_VERSION")
);
/// The gateway holds a poll no longer, and two such polls must fit in the alive window.
const LONGEST_POLL_WAIT_S: u32 = 30;
/// No setting may turn a periodic job into a hot loop.
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

/// Everything that the daemon is told at start.
pub struct Settings {
    /// The directories and the instance.
    pub workspace: Workspace,
    /// The gateway and its token.
    pub credential: Credential,
    /// The agent's id.
    pub identity: Identity,
    /// The link's timing.
    pub link: Policy,
    /// Timeouts, trust roots and concurrency.
    pub http: HttpSettings,
    /// The local cap on trust.
    pub tier: Tier,
    /// The file with each sender's cap.
    pub tier_map: Option<PathBuf>,
    /// `provider` in the heartbeat, and `source` for a task without one.
    pub provider: String,
    /// How long acks pause when the gateway has no route for them.
    pub ack_cooldown: Duration,
    /// Whether to watch the results directory.
    pub watch_results: bool,
    /// The time between scans of it, if the user chose one.
    pub scan_every: Option<Duration>,
    /// The agent that the bridge itself runs.
    pub(crate) exec: Option<Exec>,
    /// The files that hold the token or the agent's own variables.
    pub(crate) secret_files: Vec<PathBuf>,
    /// What to run for each new task.
    pub hook: Option<Hook>,
    /// The most hooks at once, apart from those that have run for long.
    pub max_hooks: usize,
    /// Whether the hook is given the credential.
    pub credentials_injected: bool,
    /// The age at which tasks are pruned each day, if they are.
    pub prune_after: Option<Duration>,
    /// Attachments.
    pub media: MediaSettings,
    /// Directories besides the results' whose files may be attached.
    pub attach_roots: Vec<PathBuf>,
    /// The script through which a host started the bridge.
    pub entrypoint: Option<PathBuf>,
    /// This machine's name in the lock record, if it is not the host name.
    pub host_label: Option<String>,
    /// Where the host's other chat channels keep their settings.
    pub channels: Option<PathBuf>,
    /// Where the key for `gateway_binding` is, if not under the account's home.
    pub binding_key: Option<PathBuf>,
    /// Whose clicks on approval cards count, if not those of the owner whom the gateway names.
    pub approver: Option<String>,
    /// What `~` stands for in an attachment's path.
    pub home: Option<PathBuf>,
    /// Whether to refuse to run beside another poller.
    pub exclusive: bool,
    /// Whether a supervisor keeps the log.
    pub supervised: bool,
    /// Where to serve health and metrics.
    pub listen: Option<SocketAddr>,
    /// What to run to fetch a person.
    pub notify: Option<Hook>,
    /// What to run for the heartbeat's `health`.
    pub health_command: Option<Hook>,
    /// How long a task may go unanswered before that is a condition. `None` is for ever.
    pub overdue_after: Option<Duration>,
    /// The room on a disk below which that is a condition.
    pub least_free_bytes: u64,
}

/// How requests are made.
#[derive(Clone, Debug)]
pub struct HttpSettings {
    /// The whole User-Agent.
    pub user_agent: HeaderValue,
    /// The limit on a name lookup.
    pub dns_timeout: Option<Duration>,
    /// Certificates to trust besides the system's.
    pub extra_roots: Option<PathBuf>,
    /// The first hop.
    pub(crate) proxy: Proxy,
    /// The most requests at once, the poll included.
    pub max_requests: usize,
}

/// Attachments, in both directions.
#[derive(Clone, Debug)]
pub struct MediaSettings {
    /// The inbound marker's tag.
    pub marker: String,
    /// Where downloads go.
    pub directory: PathBuf,
    /// The largest file.
    pub max_bytes: u64,
    /// How much of it senders below the owner may have stored.
    pub quota: Quota,
}

impl Settings {
    /// Reads the environment and the files that it names. Origins and warnings are left in `env`.
    pub fn from_env(env: &mut Env) -> Result<Self, ConfigError> {
        let workspace = workspace(env)?;
        unsupported::check(env);
        let channels = ChannelFiles::from_env(env);
        let tier_map = (channels.paths().next())
            .or(env.file.as_ref().map(|file| &file.path))
            .map(|file| file.with_file_name("access.json"));
        let mut tier_sources: Vec<_> = channels.paths().cloned().collect();
        let credentials_injected = env.text("GATEWAY_CREDENTIALS_INJECTED").is_some();
        let channels = if credentials_injected {
            ChannelFiles::default()
        } else {
            channels
        };
        let (credential, token_file) = Credential::from_env(env, &channels)?;
        tier_sources.extend(credential.file.iter().map(|file| file.path.clone()));
        tier_sources.extend(env.file.iter().map(|file| file.path.clone()));
        tier_sources.sort();
        tier_sources.dedup();
        let mut secret_files = tier_sources.clone();
        secret_files.extend(AgentVariables::file(env));

        Ok(Self {
            identity: Identity::from_env(env, &channels, &workspace),
            link: link_policy(env, credential.file.is_some())?,
            http: http_settings(env, &credential.url)?,
            tier: default_tier::from_env(env, tier_sources.iter()),
            tier_map,
            provider: env.text_or("REMOTE_TASK_PROVIDER", "remote"),
            ack_cooldown: env.seconds_or("REMOTE_ACK_RETRY_COOLDOWN", 300)?,
            watch_results: !env.is_off("REMOTE_OUTBOUND_WATCHER"),
            scan_every: env
                .seconds("REMOTE_OUTBOUND_SCAN_S")?
                .map(|period| period.max(SHORTEST_PERIOD)),
            hook: command(env, "REMOTE_TASK_ON_TASK")?,
            exec: Exec::from_env(env, &workspace, &secret_files)?,
            secret_files,
            max_hooks: max_hooks(env)?,
            credentials_injected,
            prune_after: storage::prune_after(env)?,
            media: MediaSettings {
                marker: env.text_or(
                    "REMOTE_MEDIA_MARKER",
                    token_file
                        .get(&["REMOTE_MEDIA_MARKER"])
                        .map_or("remote-media", env_file::plain),
                ),
                directory: storage::media_directory(env, &workspace),
                max_bytes: env.whole_or("REMOTE_MEDIA_MAX_BYTES", 0, 25 << 20)?.into(),
                quota: Quota::of_attachments(
                    u64::from(env.whole_or("REMOTE_BRIDGE_MEDIA_QUOTA_MB", 0, ATTACHMENTS_MIB)?)
                        << 20,
                ),
            },
            attach_roots: host::attach_roots(env, &workspace),
            entrypoint: host::entrypoint(env),
            host_label: host::label(env),
            channels: host::channels(env),
            binding_key: env.path("REMOTE_BRIDGE_BINDING_KEY"),
            approver: env.text("SPARROW_HA_OWNER"),
            home: env.home(),
            exclusive: !env.is_off("SUTANDO_BRIDGE_LOCK"),
            supervised: env.text("SUTANDO_SUPERVISED").is_some(),
            listen: watching::listen(env)?,
            notify: notify(env)?,
            health_command: health_command(env),
            overdue_after: Some(env.seconds_or("REMOTE_BRIDGE_OVERDUE_S", 1800)?)
                .filter(|limit| !limit.is_zero()),
            least_free_bytes: u64::from(env.whole_or("REMOTE_BRIDGE_MIN_FREE_MB", 0, 100)?) << 20,
            workspace,
            credential,
        })
    }
}

/// The directories and the instance alone, which need no credential.
pub fn workspace(env: &mut Env) -> Result<Workspace, ConfigError> {
    env.fault.clone().map_or(Ok(()), Err)?;
    let workspace = workspace_as_set(env)?;
    if workspace.tasks == workspace.results {
        return Err(ConfigError(
            "AGENT_CONNECT_TASK_DIR and AGENT_CONNECT_RESULT_DIR are the same, so each task would be sent back as \
             its own answer: give each its own directory"
                .to_owned(),
        ));
    }
    Ok(workspace)
}

/// The workspace whose status file is to say that the settings are refused, if they show one.
pub(crate) fn refused_workspace(env: &mut Env) -> Option<Workspace> {
    // A config file that cannot be read may name other directories, so none is made on a guess.
    workspace_as_set(env)
        .ok()
        .filter(|workspace| env.fault.is_none() || workspace.status_file().exists())
}

fn workspace_as_set(env: &mut Env) -> Result<Workspace, ConfigError> {
    let root = env.agent.clone().unwrap_or_default().default_root();
    let instance = match env.text("GATEWAY_INSTANCE") {
        None => Instance::default(),
        Some(name) => Instance::named(&name).ok_or_else(|| {
            ConfigError(format!(
                "GATEWAY_INSTANCE is {name:?}: use 1 to 32 letters, digits, `_` and `-`"
            ))
        })?,
    };
    let mut directory = |name, default| {
        if let Some(path) = env.path(name) {
            return Ok(path);
        }
        let home = env.home().ok_or_else(|| {
            ConfigError(format!("there is no home directory: set HOME or {name}"))
        })?;
        let path = home.join(&root).join(default);
        env.note(name, path.display(), "default");
        Ok(path)
    };
    let workspace = Workspace {
        tasks: directory("AGENT_CONNECT_TASK_DIR", "task_dir")?,
        results: directory("AGENT_CONNECT_RESULT_DIR", "result_dir")?,
        state: directory("AGENT_CONNECT_STATE_DIR", "state")?,
        instance,
    };
    if let Some(name) = workspace.instance.name() {
        let files = files::names_in(&workspace.state).unwrap_or_default();
        let instances = (files.iter())
            .filter_map(|file| file.strip_prefix("gateway-status.")?.strip_suffix(".json"));
        if let Some(twin) = agent::twin(name, instances) {
            return Err(ConfigError(format!(
                "GATEWAY_INSTANCE is {name}, which differs only in case from the instance {twin}, and on a Mac the two \
                 would share their files: write {twin}, or choose another name"
            )));
        }
    }
    Ok(workspace)
}

fn link_policy(env: &mut Env, has_token_file: bool) -> Result<Policy, ConfigError> {
    let wait = env.whole_or("REMOTE_TASK_POLL_WAIT", 0, 25)?;
    if wait > LONGEST_POLL_WAIT_S {
        env.warnings.push(format!(
            "REMOTE_TASK_POLL_WAIT is {wait}; the gateway's limit of {LONGEST_POLL_WAIT_S} applies"
        ));
    }
    let probe_every = match (
        env.seconds("REMOTE_AUTH_RECHECK_INTERVAL")?,
        env.whole("REMOTE_REENROLL_PROBE_EVERY", 0)?,
    ) {
        (None, None) => None,
        (round, rounds) => {
            let round = round
                .unwrap_or(Duration::from_secs(30))
                .max(SHORTEST_PERIOD);
            Some(round * rounds.unwrap_or(2).max(1))
        }
    };
    let relink_retry = env
        .seconds_or("REMOTE_REENROLL_CLAIM_RETRY_S", 600)?
        .max(Duration::from_secs(1));
    Ok(Policy {
        poll_wait: Duration::from_secs(wait.min(LONGEST_POLL_WAIT_S).into()),
        stall_limit: Some(env.seconds_or("REMOTE_TASK_POLL_STALL_EXIT_S", 600)?)
            .filter(|limit| !limit.is_zero()),
        exit_when_stalled: env.text("SUTANDO_BRIDGE_RESTART_OWNER").is_some(),
        probe_every,
        relink_retry: (!env.is_off("REMOTE_REENROLL")).then_some(relink_retry),
        has_token_file,
    })
}

fn http_settings(env: &mut Env, gateway: &token::BaseUrl) -> Result<HttpSettings, ConfigError> {
    let user_agent = HeaderValue::try_from(env.text_or("REMOTE_BRIDGE_USER_AGENT", USER_AGENT))
        .map_err(|_| {
            ConfigError(
                "REMOTE_BRIDGE_USER_AGENT must be one line of text: change or unset it".to_owned(),
            )
        })?;
    Ok(HttpSettings {
        user_agent,
        dns_timeout: Some(env.seconds_or("REMOTE_GATEWAY_DNS_TIMEOUT", 8)?)
            .filter(|limit| !limit.is_zero()),
        extra_roots: env.path("SSL_CERT_FILE"),
        proxy: Proxy::from_env(env, gateway)?,
        // One for the poll, and one for the rest.
        max_requests: env.whole_or("REMOTE_BRIDGE_MAX_REQUESTS", 2, 32)? as usize,
    })
}

fn max_hooks(env: &mut Env) -> Result<usize, ConfigError> {
    let most = env.whole_or("REMOTE_BRIDGE_MAX_HOOKS", 1, 16)? as usize;
    if most > MOST_HOOKS {
        env.warnings.push(format!(
            "REMOTE_BRIDGE_MAX_HOOKS is {most}; the ceiling of {} applies",
            MOST_HOOKS
        ));
    }
    Ok(most.min(MOST_HOOKS))
}

/// The notify command alone, which is wanted most when another setting is refused.
pub(crate) fn notify(env: &mut Env) -> Result<Option<Hook>, ConfigError> {
    command(env, "REMOTE_BRIDGE_NOTIFY")
}

/// Tasks do not depend on it, so one that cannot be used stops nothing.
fn health_command(env: &mut Env) -> Option<Hook> {
    command(env, "REMOTE_HEALTH_COMMAND").unwrap_or_else(|error| {
        env.warnings.push(format!("{error}; no health is reported"));
        None
    })
}

fn command(env: &mut Env, name: &'static str) -> Result<Option<Hook>, ConfigError> {
    let Some(command) = env.peek(name) else {
        return Ok(None);
    };
    // Its arguments may hold a secret.
    env.note(name, "(a command)", env.origin(name));
    Hook::parse(&command)
        .map(Some)
        .map_err(|why| ConfigError(format!("{name} is not a command: {why}")))
}
