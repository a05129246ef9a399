//! Tells the gateway that tasks are stored, and closes those that need no answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use crate::context::{Context, Tries};
use crate::gateway::{Ack, Outcome};
use crate::ids::LocalId;
use crate::message::markers::Skip;
use crate::retry::Ladder;
use crate::sync::Shared;

pub struct Acks {
    context: Arc<Context>,
    /// Tasks with a job under way, so that a gateway that serves one over and over piles up nothing.
    sending: Shared<HashMap<LocalId, Serve>>,
    /// The same, for entries that can never be tasks.
    rejecting: Shared<HashSet<String>>,
    /// Until when the gateway is taken to have no ack route.
    paused_until: Shared<Option<Instant>>,
}

/// The latest serve of a task.
#[derive(Clone, PartialEq)]
struct Serve {
    lease: Option<String>,
    /// A task served again is acknowledged even during a pause, since that may be why it was.
    repeat: bool,
    already_answered: bool,
}

impl Acks {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context,
            sending: Shared::default(),
            rejecting: Shared::default(),
            paused_until: Shared::default(),
        })
    }

    /// Acknowledges a task that was just published.
    pub fn send_first(self: &Arc<Self>, id: LocalId, lease: Option<String>) {
        self.start(
            id,
            Serve {
                lease,
                repeat: false,
                already_answered: false,
            },
        );
    }

    /// Acknowledges a task that was stored earlier.
    pub fn send(self: &Arc<Self>, id: LocalId, lease: Option<String>) {
        self.start(
            id,
            Serve {
                lease,
                repeat: true,
                already_answered: false,
            },
        );
    }

    /// Acknowledges a task that was answered long ago, and ends its new lease.
    pub fn send_and_close(self: &Arc<Self>, id: LocalId, lease: Option<String>) {
        self.start(
            id,
            Serve {
                lease,
                repeat: true,
                already_answered: true,
            },
        );
    }

    /// Dead-letters an entry that can never be a task.
    pub fn reject(self: &Arc<Self>, id: String) {
        if self.rejecting.lock().insert(id.clone()) {
            tracing::warn!(
                "rejecting task {id:?}: its id cannot be a file's name, or it is nested too deeply"
            );
            let acks = self.clone();
            self.context.jobs.spawn(async move {
                acks.context.close(&id, &Outcome::Unusable).await;
                acks.rejecting.lock().remove(&id);
            });
        }
    }

    fn start(self: &Arc<Self>, id: LocalId, serve: Serve) {
        if self.sending.lock().insert(id.clone(), serve).is_none() {
            let acks = self.clone();
            self.context
                .jobs
                .spawn(async move { _ = acks.run(id).await });
        }
    }

    async fn run(&self, id: LocalId) -> Option<()> {
        let context = &self.context;
        let wire_id = context.workspace().instance.gateway_id(&id);
        let mut tries = Tries::default();
        loop {
            let serve = self.sending.lock().get(&id)?.clone();
            let paused = self
                .paused_until
                .lock()
                .is_some_and(|until| Instant::now() < until);
            if serve.repeat || !paused {
                match context
                    .gateway
                    .ack(&wire_id, serve.lease.as_deref(), tries.rejections)
                    .await
                {
                    Ok(Ack::Confirmed) => *self.paused_until.lock() = None,
                    Ok(Ack::NotLeased) => tracing::debug!("{id} is no longer leased; it is kept"),
                    Ok(Ack::NoRoute) => self.pause(),
                    Err(failure) if context.flight.owe_ack(&id, serve.lease.as_deref()) => {
                        context
                            .back_off(
                                &format!("acknowledge {id}"),
                                Ladder::ACK,
                                &mut tries,
                                &failure,
                            )
                            .await?;
                        if context.flight.contains(&id) {
                            continue;
                        }
                    }
                    Err(_) => {}
                }
            }
            context.flight.settle_ack(&id);
            if serve.already_answered {
                Box::pin(context.close(wire_id.as_str(), &Outcome::Silence(Skip::NoSend.marker())))
                    .await;
            }
            let mut sending = self.sending.lock();
            if sending.get(&id) == Some(&serve) {
                sending.remove(&id);
                return Some(());
            }
        }
    }

    fn pause(&self) {
        let cooldown = self.context.settings.ack_cooldown;
        if self
            .paused_until
            .lock()
            .replace(Instant::now() + cooldown)
            .is_none()
        {
            tracing::warn!(
                "the gateway has no ack route; acks of new tasks pause for {} s",
                cooldown.as_secs()
            );
        }
    }
}
