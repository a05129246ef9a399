//! `--acp`: speaks the Agent Client Protocol, to one process for each conversation.

mod connection;
mod exchange;
mod prompt;
mod session;
mod trouble;
mod update;
mod wishes;

use std::collections::HashMap;

use gateway_bridge_core::turns::driver::Outcome;
use gateway_bridge_core::wire::ids::ConversationId;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

pub use self::connection::{Message, parse as parse_line};
use self::exchange::Aftermath;
use self::session::Session;
pub use self::update::Update;
use super::turn::{Turn, not_started};

/// The conversations that may have a process.
#[derive(Default)]
pub struct Conversations(HashMap<ConversationId, Conversation>);

struct Conversation {
    /// `None` once it is closing.
    turns: Option<mpsc::Sender<Turn>>,
    task: AbortOnDropHandle<()>,
}

impl Conversations {
    pub fn start(&mut self, mut turn: Turn) {
        self.0.retain(|_, one| !one.task.is_finished());
        let id = turn.job.conversation.clone();
        if let Some(turns) = self.0.get(&id).and_then(|one| one.turns.as_ref()) {
            match turns.try_send(turn) {
                Ok(()) => return,
                Err(refused) => turn = refused.into_inner(),
            }
        }
        let earlier = self.0.remove(&id).map(|one| one.task);
        let (turns, later) = mpsc::channel(1);
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            // Two processes must not have one session open.
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            converse(turn, later).await;
        }));
        let turns = Some(turns);
        self.0.insert(id, Conversation { turns, task });
    }

    pub async fn close_all(self) {
        for task in Vec::from_iter(self.0.into_values().map(|one| one.task)) {
            let _ = task.await;
        }
    }

    pub fn close(&mut self, id: &ConversationId) {
        if let Some(conversation) = self.0.get_mut(id) {
            conversation.turns = None;
        }
    }
}

async fn converse(first: Turn, mut later: mpsc::Receiver<Turn>) {
    let (mut warm, mut next) = (None, Some(first));
    while let Some(turn) = next {
        turn.take(async |turn: &mut Turn| run(&mut warm, turn).await)
            .await;
        if let Some(session) = &mut warm {
            tokio::select! {
                turn = later.recv() => {
                    next = turn;
                    continue;
                }
                () = session.idle() => session.connection.end().await,
            }
        }
        warm = None;
        next = later.recv().await;
    }
    if let Some(session) = warm {
        session.connection.close().await;
    }
}

/// Leaves a session in `warm` only if it is fit for another turn.
async fn run(warm: &mut Option<Session>, turn: &mut Turn) -> Outcome {
    let directory = match turn.on_disk(|launcher, _| launcher.find_directory()).await {
        Ok(directory) => directory,
        Err(words) => return not_started(words),
    };
    if let Some(stale) = warm.take_if(|session| !session.suits(&turn.job, directory)) {
        stale.connection.close().await;
    }
    loop {
        let is_warm = warm.is_some();
        let ready = match warm.take() {
            Some(session) => session.renew(turn).await,
            None => Session::open(turn, directory).await,
        };
        let mut session = match ready {
            Ok(session) => session,
            Err(outcome) => return outcome,
        };
        match exchange::run(&mut session, turn).await {
            (outcome, Aftermath::Fit) => {
                *warm = Some(session);
                return outcome;
            }
            (_, Aftermath::SessionWasGone) if is_warm => {}
            (outcome, _) => return outcome,
        }
    }
}
