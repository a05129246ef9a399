//! The settings, and what else every part may read.

use std::path::PathBuf;
use std::time::Duration;

use crate::link::Policy;
use crate::text::tier::Tier;
use crate::time::Instant;
use crate::wire::ids::Instance;
use crate::wire::token::BaseUrl;

/// What the machine is told at start.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The link's timing.
    pub link: Policy,
    /// The gateway.
    pub url: BaseUrl,
    /// Which of the workspace's bridges this is.
    pub instance: Instance,
    /// Where the agent is told to answer.
    pub results_dir: PathBuf,
    /// The source of a task that names none.
    pub provider: String,
    /// The tag of an attachment's marker.
    pub media_marker: String,
    /// The most requests at once, the poll included.
    pub max_requests: usize,
    /// How long acks pause when the gateway has no route for them.
    pub ack_cooldown: Duration,
    /// The time between scans of the results directory, if the user chose one.
    pub scan_every: Option<Duration>,
    /// Whether there is a wake hook.
    pub has_hook: bool,
    /// The built-in worker, if the bridge runs the agent itself.
    pub worker: Option<Worker>,
    /// Whether there is a notify command.
    pub has_notify: bool,
    /// Whether a command says how the agent is.
    pub has_health_command: bool,
    /// How long a task may go unanswered before that is a condition. `None` is for ever.
    pub overdue_after: Option<Duration>,
    /// The free space below which that is a condition.
    pub least_free_bytes: u64,
    /// The age at which tasks are pruned, if they are.
    pub prune_after: Option<Duration>,
    /// Whose clicks on approval cards count, if not those of the owner whom the gateway names.
    pub approver: Option<String>,
    /// This process's id, for the names of the messages that it claims.
    pub pid: u32,
}

/// How the bridge runs the agent itself.
#[derive(Clone, Debug)]
pub struct Worker {
    /// Whether the agent keeps a conversation from one turn to the next, as under `--acp`.
    pub remembers: bool,
    /// The lowest tier whose tasks run without their sender being allowed by name.
    pub least_tier: Tier,
    /// The most turns at once.
    pub jobs: usize,
    /// How long a turn may take, apart from its waits for the owner.
    pub timeout: Duration,
    /// The absolute paths by which the agent may know its working directory, longest first. None for a directory
    /// whose contents are private as a whole, such as the home directory.
    pub directory: Vec<String>,
}

/// What every part may read, and only the bridge changes.
#[derive(Debug)]
pub(crate) struct Context {
    pub settings: Settings,
    pub life: Life,
    /// The agent's id, as last read.
    pub agent_id: Option<String>,
    pub clock: WorkspaceClock,
    /// The bridge is stopping only to be started again, so it will itself take up what the ledger has.
    pub is_restarting: bool,
}

/// Where the process stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Life {
    /// What the last process left is not known yet. The link does not wait for that.
    Loading {
        not_before: Instant,
    },
    Running,
    /// What has been received is stored and acknowledged. Nothing else starts.
    Stopping,
    /// Nothing is to be written: it was never loaded, or the workspace is another process's now.
    Leaving,
}

/// How long the machine has been awake since a bridge first ran in this workspace.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WorkspaceClock {
    /// An instant of this process, and what the clock read then.
    pub reading: (Instant, Duration),
}

impl Context {
    pub fn is_running(&self) -> bool {
        self.life == Life::Running
    }

    pub fn agent(&self) -> Option<&str> {
        self.agent_id.as_deref()
    }
}

impl WorkspaceClock {
    pub fn at(self, now: Instant) -> Duration {
        self.reading.1 + (now - self.reading.0)
    }

    /// The reading in milliseconds, as a task's record has it.
    pub fn ms_at(self, now: Instant) -> u64 {
        self.at(now).as_millis() as u64
    }

    /// The time since a reading that a task's record may have.
    pub fn since(self, from_ms: Option<u64>, now: Instant) -> Duration {
        let since = |from| self.at(now).saturating_sub(Duration::from_millis(from));
        from_ms.map_or(Duration::ZERO, since)
    }
}
