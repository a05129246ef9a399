//! Makes the link's own calls: the poll, and those of an auth wait.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::link::{self, Action, Call, Link};
use secrecy::ExposeSecret;
use tokio::sync::mpsc;

use super::Counters;
use super::poller_locks::PollerLocks;
use crate::config::Settings;
use crate::gateway::{Batch, Gateway, RelinkReply};
use crate::os::threads::{Shared, blocking};

/// A call's end, or the name of a process that has taken this one's place.
pub type Ending = Result<Event, String>;
type Pending = Pin<Box<dyn Future<Output = Ending> + Send>>;

pub struct Calls {
    settings: Arc<Settings>,
    gateway: Arc<Gateway>,
    locks: Arc<PollerLocks>,
    counters: Arc<Counters>,
    /// What was last logged of the token file, so that a lasting fault is logged once.
    token_file_fault: Arc<Shared<Option<String>>>,
    out: Vec<(Call, Pending)>,
    /// The parts of a poll's reply that is still coming.
    parts: mpsc::Receiver<Batch>,
}

impl Calls {
    pub fn new(
        settings: Arc<Settings>,
        gateway: Arc<Gateway>,
        locks: Arc<PollerLocks>,
        counters: Arc<Counters>,
    ) -> Self {
        Self {
            settings,
            gateway,
            locks,
            counters,
            token_file_fault: Arc::default(),
            out: Vec::new(),
            parts: mpsc::channel(1).1,
        }
    }

    /// Starts the call that an action asks for, if it asks for one.
    pub fn start(&mut self, action: Action) {
        let (settings, gateway, counters) = (
            self.settings.clone(),
            self.gateway.clone(),
            self.counters.clone(),
        );
        let (call, pending): (Call, Pending) = match action {
            Action::Poll { wait, deadline } => {
                // A part left from an abandoned poll must not vouch for this one. Its tasks are served again.
                let parts;
                (parts, self.parts) = mpsc::channel(1);
                let poll = async move {
                    let outcome = gateway.poll(wait, deadline, &parts).await;
                    match outcome {
                        Ok(_) => counters.polls_completed.bump(),
                        Err(_) => counters.polls_failed.bump(),
                    }
                    Ok(Event::Polled(outcome))
                };
                (Call::Poll, Box::pin(poll))
            }
            Action::RecheckToken => (Call::RecheckToken, self.recheck_token()),
            Action::Probe => (
                Call::Probe,
                Box::pin(
                    async move { Ok(Event::Link(link::Event::Probed(gateway.probe().await))) },
                ),
            ),
            Action::Relink => {
                let claim = async move {
                    let claim = match blocking(move || settings.identity.agent_id()).await {
                        Some(agent_id) => gateway.request_relink(&agent_id).await,
                        None => RelinkReply::NoIdentity,
                    };
                    Ok(Event::Link(link::Event::RelinkEnded(claim)))
                };
                (Call::Relink, Box::pin(claim))
            }
            Action::Reconnect | Action::ExitStalled => return,
        };
        // One that is still out was given up when the machine slept.
        self.out.retain(|(other, _)| *other != call);
        self.out.push((call, pending));
    }

    /// Abandons each call that the link no longer wants.
    pub fn keep_awaited(&mut self, link: &Link) {
        self.out.retain(|(call, _)| link.awaits(*call));
    }

    /// The next end of a call, or the next part of a poll's reply if there is room for one.
    pub async fn next_ending(&mut self, can_take_batch: bool) -> Ending {
        std::future::poll_fn(|waker| {
            if can_take_batch && let Poll::Ready(Some(part)) = self.parts.poll_recv(waker) {
                return Poll::Ready(Ok(Event::PollPart(part)));
            }
            for index in 0..self.out.len() {
                if let Poll::Ready(ending) = self.out[index].1.as_mut().poll(waker) {
                    drop(self.out.remove(index));
                    return Poll::Ready(ending);
                }
            }
            Poll::Pending
        })
        .await
    }

    fn recheck_token(&self) -> Pending {
        let (settings, gateway, locks) = (
            self.settings.clone(),
            self.gateway.clone(),
            self.locks.clone(),
        );
        let last_fault = self.token_file_fault.clone();
        Box::pin(blocking(move || {
            let rechecked = |changed| Ok(Event::Link(link::Event::TokenRechecked { changed }));
            let Some(file) = &settings.credential.file else {
                return rechecked(false);
            };
            let found = file.read();
            let fault = found.as_ref().err().cloned();
            if std::mem::replace(&mut *last_fault.lock(), fault.clone()) != fault
                && let Some(fault) = fault
            {
                tracing::warn!("ignoring {}: {fault}", file.path.display());
            }
            match found {
                Ok(Some(secret)) if secret.expose_secret() != gateway.secret().expose_secret() => {
                    locks.move_to(&settings, &secret)?;
                    gateway.set_secret(secret);
                    tracing::info!("trying the new token in {}", file.path.display());
                    rechecked(true)
                }
                _ => rechecked(false),
            }
        }))
    }
}
