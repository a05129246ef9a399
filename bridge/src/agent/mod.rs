//! The built-in worker's drivers. They run the agent as the core's `turns` orders, and decide nothing.
//!
//! `exec` runs a command for each turn, and `acp` keeps one process for each conversation.

mod acp;
mod claim;
mod exec;
mod launch;
mod transcript;
mod turn;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::turns::driver::{Job, Order, Report};
use gateway_bridge_core::wire::ids::LocalId;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::acp::Conversations;
// For the fuzz target.
pub use self::acp::{Message, Update, parse_line};
use self::launch::Launcher;
use self::turn::{Handle, Turn};
use crate::config::Settings;
use crate::config::exec::Protocol;
use crate::gateway::Gateway;

/// Beyond this many unread reports, turns wait.
const MOST_REPORTS: usize = 64;
/// A share of the two seconds that the bridge's stop may take.
const TO_FINISH: Duration = Duration::from_millis(300);

/// Runs the agent. Dropping it ends every turn, with all that the turn started.
pub struct Driver {
    launcher: Arc<Launcher>,
    turns: HashMap<LocalId, Handle>,
    /// The tasks that run `--exec`'s turns.
    commands: HashMap<LocalId, AbortOnDropHandle<()>>,
    conversations: Conversations,
    reporter: mpsc::Sender<(LocalId, Report)>,
    reports: mpsc::Receiver<(LocalId, Report)>,
}

impl Driver {
    /// `None` if no agent is set. It starts no process until the first turn.
    pub fn new(settings: Arc<Settings>, gateway: Arc<Gateway>) -> Option<Self> {
        let (reporter, reports) = mpsc::channel(MOST_REPORTS);
        Some(Self {
            launcher: Arc::new(Launcher {
                exec: settings.exec.clone()?,
                settings,
                gateway,
            }),
            turns: HashMap::new(),
            commands: HashMap::new(),
            conversations: Conversations::default(),
            reporter,
            reports,
        })
    }

    /// It never waits. An order for a turn that has ended does nothing.
    pub fn obey(&mut self, order: Order) {
        let tell = |id, act: &dyn Fn(&Handle)| self.turns.get(id).into_iter().for_each(act);
        match order {
            Order::Start(job) => self.start(*job),
            Order::Cancel(ref id) => tell(id, &Handle::cancel),
            Order::Kill(ref id) => tell(id, &Handle::kill),
            Order::Decide(ref id, number, permission) => {
                tell(id, &|turn| turn.decide(number, permission));
            }
            Order::Close(conversation) => self.conversations.close(&conversation),
        }
    }

    /// It is safe to cancel.
    pub async fn next_report(&mut self) -> (LocalId, Report) {
        let (id, report) = (self.reports.recv().await).expect("the driver holds a sender");
        if matches!(report, Report::Ended(_)) {
            self.turns.remove(&id);
            self.commands.remove(&id);
        }
        (id, report)
    }

    /// Like a drop, but an agent that is between turns has a moment to save its session and exit.
    pub async fn finish(self) {
        self.turns.values().for_each(Handle::kill);
        let _ = tokio::time::timeout(TO_FINISH, self.conversations.close_all()).await;
    }

    fn start(&mut self, job: Job) {
        let id = job.id.clone();
        let (turn, handle) = Turn::new(job, self.launcher.clone(), self.reporter.clone());
        self.turns.insert(id.clone(), handle);
        match self.launcher.exec.protocol {
            Protocol::Plain => {
                let task = tokio::spawn(turn.take(exec::run));
                self.commands.insert(id, AbortOnDropHandle::new(task));
            }
            Protocol::Acp { .. } => self.conversations.start(turn),
        }
    }
}
