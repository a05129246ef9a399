//! The user's commands: health, notify, and the wake hook, which is run for each new task, a bounded number at a time.

mod command;
mod health;
mod notify;
mod places;
mod stderr;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Weak};
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tracing::warn;

use self::command::Wake;
pub(crate) use self::health::check_health;
pub use self::notify::notify;
use self::places::{Places, hold_during};
pub use self::stderr::Keeper;
use crate::config::{Hook, MOST_HOOKS, Settings};
use crate::gateway::Gateway;
use crate::os::files;
use crate::os::threads::blocking;
use crate::workspace::task_files::{TASK_FILE_LIMIT, is_queued_as};
use crate::workspace::{self, Workspace};
use gateway_bridge_core::health::HookStart;
use gateway_bridge_core::party::Party;
use gateway_bridge_core::tasks::Exit;
use gateway_bridge_core::wire::ids::LocalId;

/// A hook that has run this long is the agent at work, and must not keep later tasks from waking it.
const COUNTS_FOR: Duration = Duration::from_secs(60);
/// A shortage of processes, descriptors or memory passes as other hooks end. So a start is tried for a minute.
const SHORTAGES: [i32; 4] = [libc::EAGAIN, libc::EMFILE, libc::ENFILE, libc::ENOMEM];
const TRIES: usize = 60;
const BETWEEN_TRIES: Duration = Duration::from_secs(1);

/// Runs the hook.
pub struct Hooks {
    hook: Hook,
    settings: Arc<Settings>,
    gateway: Arc<Gateway>,
    /// Fair, and held until a hook has started, so that hooks start in order.
    queue: Mutex<()>,
    /// Held on the way to `queue` by all but the owner, who so waits behind at most one of them.
    others: Mutex<()>,
    /// Each is held on the way to `others` by one sender, so that the senders take turns.
    senders: Mutex<BTreeMap<Party, Weak<Mutex<()>>>>,
    places: Places,
    /// Fewer than `places`. All but the owner need one of these too, and so leave some of those for the owner.
    others_places: Places,
}

/// A hook's process, which is never killed. Await it for its end, or drop it: a failure is logged anyway.
pub type Running = JoinHandle<Exit>;

impl Hooks {
    /// `None` if no hook is set.
    pub fn new(settings: Arc<Settings>, gateway: Arc<Gateway>) -> Option<Self> {
        Some(Self {
            hook: settings.hook.clone()?,
            places: Places::new(settings.max_hooks, MOST_HOOKS),
            others_places: Places::new((settings.max_hooks - 1).max(1), MOST_HOOKS * 3 / 4),
            queue: Mutex::default(),
            others: Mutex::default(),
            senders: Mutex::default(),
            settings,
            gateway,
        })
    }

    /// Returns once the hook of a published task has started. A party's calls are served in the order in which they
    /// are first polled, and one that is dropped starts nothing.
    pub async fn start(&self, id: &LocalId, party: &Party) -> (HookStart, Option<Running>) {
        let (_turns, mut places) = match party {
            Party::Owner => (None, Vec::new()),
            Party::Other(_) => {
                let own_turn = self.line_of(party).await.lock_owned().await;
                let turns = (own_turn, self.others.lock().await);
                (Some(turns), vec![self.others_places.take().await])
            }
        };
        let _first_in_line = self.queue.lock().await;
        places.push(self.places.take().await);
        // Boxed, so that the thousands of calls that may wait stay small.
        let (mut child, keeper) = match Box::pin(self.spawn(id)).await {
            Ok(Some(processes)) => processes,
            Ok(None) => {
                tracing::debug!("no wake hook for {id}: its file is gone");
                return (HookStart::TaskGone, None);
            }
            Err(error) => {
                warn!("cannot start the wake hook (REMOTE_TASK_ON_TASK) for {id}: {error}");
                return (HookStart::Failed(error.to_string()), None);
            }
        };
        let (id, file) = (id.clone(), self.settings.workspace.stderr_file(id));
        let running = tokio::spawn(hold_during(places, COUNTS_FOR, async move {
            let exit = report(&id, child.wait().await);
            let is_whole = match keeper {
                Some(keeper) => keeper.finish().await,
                None => true,
            };
            if is_whole {
                blocking(move || remove_if_empty(&file)).await;
            }
            exit
        }));
        (HookStart::Started, Some(running))
    }

    async fn line_of(&self, party: &Party) -> Arc<Mutex<()>> {
        let mut senders = self.senders.lock().await;
        senders.retain(|_, line| line.strong_count() > 0);
        let line = senders
            .get(party)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        senders.insert(party.clone(), Arc::downgrade(&line));
        line
    }

    async fn spawn(&self, id: &LocalId) -> io::Result<Option<(Child, Option<Keeper>)>> {
        let is_shortage = |error: &io::Error| {
            error
                .raw_os_error()
                .is_some_and(|code| SHORTAGES.contains(&code))
        };
        for _ in 1..TRIES {
            match self.try_spawn(id).await {
                Err(error) if is_shortage(&error) => tokio::time::sleep(BETWEEN_TRIES).await,
                outcome => return outcome,
            }
        }
        self.try_spawn(id).await
    }

    async fn try_spawn(&self, id: &LocalId) -> io::Result<Option<(Child, Option<Keeper>)>> {
        let (hook, id) = (self.hook.clone(), id.clone());
        let (settings, gateway) = (self.settings.clone(), self.gateway.clone());
        blocking(move || {
            let Some(mut command) = prepare(&hook, &id, &settings, &gateway)? else {
                return Ok(None);
            };
            let file = settings.workspace.stderr_file(&id);
            let keeper = Keeper::attach(&file, &mut command);
            let child = command.spawn().inspect_err(|_| remove_if_empty(&file))?;
            Ok(Some((child, keeper)))
        })
        .await
    }
}

fn report(id: &LocalId, outcome: io::Result<ExitStatus>) -> Exit {
    match outcome {
        Ok(status) => {
            if !status.success() {
                warn!("the wake hook failed for {id}: {status}");
            }
            let signal = status.signal().map(Exit::Signal);
            status
                .code()
                .map(Exit::Code)
                .or(signal)
                .unwrap_or(Exit::Unknown)
        }
        Err(error) => {
            warn!("lost track of the wake hook for {id}: {error}");
            Exit::Unknown
        }
    }
}

/// Blocks. Most hooks say nothing, and leave no file.
fn remove_if_empty(file: &std::path::Path) {
    if workspace::stderr::read(file).is_ok_and(|said| said.0.is_empty()) {
        let _ = files::remove_if_present(file);
    }
}

/// Blocks. The file itself is the hook's input, so one that reads none of it costs no memory here.
fn prepare(
    hook: &Hook,
    id: &LocalId,
    settings: &Settings,
    gateway: &Gateway,
) -> io::Result<Option<Command>> {
    let Some(mut file) = open_task(&settings.workspace, id)? else {
        return Ok(None);
    };
    let content = files::read_within(&file, TASK_FILE_LIMIT)?;
    file.rewind()?;
    let (path, content) = (
        settings.workspace.task_file(id),
        String::from_utf8_lossy(&content),
    );
    let mut command = command_for_task(hook, (id, &path, &content), gateway);
    if settings.credentials_injected {
        command
            .env("REMOTE_TASK_TOKEN", gateway.secret().expose_secret())
            .env("REMOTE_TASK_URL", settings.credential.url.to_string());
    }
    command.arg(path).stdin(file);
    Ok(Some(command))
}

/// A command in a session of its own, whose environment describes a task: its id, its file, and that file's text.
pub fn command_for_task(
    hook: &Hook,
    (id, path, content): (&LocalId, &std::path::Path, &str),
    gateway: &Gateway,
) -> Command {
    hook.command(&Wake {
        id,
        path,
        content,
        secrets: &gateway.secrets_used(),
    })
}

/// Looks in the order in which a worker moves the file: queued, claimed, archived.
fn open_task(workspace: &Workspace, id: &LocalId) -> io::Result<Option<File>> {
    let open = |path: std::path::PathBuf| files::if_present(files::open_regular(&path));
    if let Some(file) = open(workspace.task_file(id))? {
        return Ok(Some(file));
    }
    for name in files::names_in(&workspace.tasks)? {
        if is_queued_as(workspace, id, &name)
            && let Some(file) = open(workspace.tasks.join(&name))?
        {
            return Ok(Some(file));
        }
    }
    open(workspace.archived_task_file(id))
}
