//! Does what the link asks, and tells it what happened.

use std::collections::HashSet;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use gateway_status::State;
use secrecy::ExposeSecret;
use tokio::sync::{mpsc, watch};

use super::Exit;
use super::publisher::Publisher;
use super::role::Role;
use crate::clock::Clock;
use crate::config::Settings;
use crate::context::Counters;
use crate::gateway::{Batch, Claim, Gateway, Standing};
use crate::link::{Action, Call, Event, Haul, Link};
use crate::retry::Streak;
use crate::sync::{Shared, blocking};
use crate::workspace::lease;
use crate::workspace::locks::LockError;

/// Ids remembered in order to notice a gateway that serves the same tasks over and over.
const RECENT_IDS: usize = 1024;

pub struct Driver {
    pub link: Link,
    pub settings: Arc<Settings>,
    pub clock: Arc<dyn Clock>,
    pub gateway: Arc<Gateway>,
    pub role: Arc<Role>,
    pub publisher: Publisher,
    pub counters: Arc<Counters>,
    pub batches: mpsc::Sender<Batch>,
    pub storage: watch::Receiver<Option<String>>,
}

/// A call's end, or the name of a process that has taken this one's place.
type Ending = Result<Event, String>;
type Pending = Pin<Box<dyn Future<Output = Ending> + Send>>;

/// What the calls remember from one to the next.
#[derive(Default)]
struct Notes {
    recent_ids: Shared<HashSet<String>>,
    token_file_fault: Shared<Option<String>>,
}

impl Driver {
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Exit {
        let mut stop = pin!(stop);
        let mut displaced = pin!(keep_role(
            self.role.clone(),
            self.clock.clone(),
            lease::RENEW_EVERY
        ));
        let mut calls: Vec<(Call, Pending)> = Vec::new();
        let notes = Arc::new(Notes::default());

        let exit = 'running: loop {
            let now = self.clock.now();
            calls.retain(|(call, _)| self.link.awaits(*call));
            let report = self.link.report();
            self.gateway.access.set(match report.state {
                State::Serving => Standing::Serving,
                State::AuthWait => Standing::Rejected,
                _ => Standing::Unproven,
            });
            self.publisher.publish(report, now);
            while let Some(action) = self.link.next_action(now.steady) {
                match action {
                    Action::ExitStalled => break 'running Exit::Stalled,
                    Action::Reconnect => {
                        self.gateway.reconnect();
                        // The lease may have run out while the machine slept.
                        displaced.set(keep_role(
                            self.role.clone(),
                            self.clock.clone(),
                            Duration::ZERO,
                        ));
                    }
                    Action::Poll { wait, deadline } => {
                        calls.push((Call::Poll, self.poll(wait, deadline, notes.clone())))
                    }
                    Action::RecheckToken => {
                        calls.push((Call::RecheckToken, self.recheck_token(notes.clone())))
                    }
                    Action::Probe => calls.push((Call::Probe, self.probe())),
                    Action::Claim => calls.push((Call::Claim, self.claim())),
                }
            }

            // A rejection comes before a poll's end, so that it is never undone by a poll that it overtook.
            let ending = tokio::select! {
                biased;
                () = &mut stop => break Exit::Stopped,
                holder = &mut displaced => Err(holder),
                status = self.gateway.access.next_rejection(), if !self.link.is_in_auth_wait() => Ok(Event::Rejected(status)),
                Ok(()) = self.storage.changed() => Ok(Event::Storage(self.storage.borrow().clone())),
                ending = first_to_end(&mut calls) => ending,
                () = tokio::time::sleep_until(self.link.next_deadline()) => Ok(Event::Tick),
            };
            match ending {
                Ok(event) => self.link.handle(event, self.clock.now()),
                Err(holder) => break Exit::Displaced(holder),
            }
        };

        drop(calls);
        drop(self.batches);
        let now = self.clock.now();
        let role = self.role.clone();
        // After losing only its credential, the process still owns the status file and must say that it has gone.
        if matches!(exit, Exit::Displaced(_))
            && matches!(
                blocking(move || role.renew(now.wall)).await,
                Err(LockError::Held(_))
            )
        {
            self.publisher.abandon();
        } else {
            self.link.handle(Event::Stop, now);
            self.publisher.publish(self.link.report(), now);
            self.publisher.finish().await;
        }
        exit
    }

    fn poll(&self, wait: Duration, deadline: Duration, notes: Arc<Notes>) -> Pending {
        let (gateway, batches, counters) = (
            self.gateway.clone(),
            self.batches.clone(),
            self.counters.clone(),
        );
        Box::pin(async move {
            // Taken first: there is no point in leasing tasks that have nowhere to go.
            let place = batches.reserve().await;
            let outcome = gateway.poll(wait, deadline).await.map(|batch| {
                let haul = notes.haul(&batch);
                if let Ok(place) = place
                    && (!batch.tasks.is_empty() || !batch.unusable.is_empty() || batch.skipped > 0)
                {
                    place.send(batch);
                }
                haul
            });
            if outcome.is_ok() {
                &counters.polls_completed
            } else {
                &counters.polls_failed
            }
            .bump();
            Ok(Event::Polled(outcome))
        })
    }

    fn recheck_token(&self, notes: Arc<Notes>) -> Pending {
        let (settings, gateway, role) = (
            self.settings.clone(),
            self.gateway.clone(),
            self.role.clone(),
        );
        Box::pin(blocking(move || {
            let unchanged = Ok(Event::TokenRechecked { changed: false });
            let Some(file) = &settings.credential.file else {
                return unchanged;
            };
            let found = file.read();
            let fault = found.as_ref().err().cloned();
            if std::mem::replace(&mut *notes.token_file_fault.lock(), fault.clone()) != fault
                && let Some(fault) = fault
            {
                tracing::warn!("ignoring {}: {fault}", file.path.display());
            }
            match found {
                Ok(Some(secret)) if secret.expose_secret() != gateway.secret().expose_secret() => {
                    role.move_to(&settings, &secret)?;
                    gateway.set_secret(secret);
                    tracing::info!("trying the new token in {}", file.path.display());
                    Ok(Event::TokenRechecked { changed: true })
                }
                _ => unchanged,
            }
        }))
    }

    fn probe(&self) -> Pending {
        let gateway = self.gateway.clone();
        Box::pin(async move { Ok(Event::Probed(gateway.probe().await)) })
    }

    fn claim(&self) -> Pending {
        let (settings, gateway) = (self.settings.clone(), self.gateway.clone());
        Box::pin(async move {
            Ok(Event::Claimed(
                match blocking(move || settings.identity.agent_id()).await {
                    Some(agent_id) => gateway.claim(&agent_id).await,
                    None => Claim::NoIdentity,
                },
            ))
        })
    }
}

impl Notes {
    fn haul(&self, batch: &Batch) -> Haul {
        let mut recent = self.recent_ids.lock();
        let ids = || batch.tasks.iter().map(|task| task.id.as_str());
        if ids().all(|id| recent.contains(id)) {
            return Haul::Nothing;
        }
        if recent.len() > RECENT_IDS {
            *recent = HashSet::new();
        }
        recent.extend(ids().map(str::to_owned));
        Haul::New
    }
}

async fn first_to_end(calls: &mut Vec<(Call, Pending)>) -> Ending {
    std::future::poll_fn(|waker| {
        for index in 0..calls.len() {
            if let Poll::Ready(ending) = calls[index].1.as_mut().poll(waker) {
                drop(calls.remove(index));
                return Poll::Ready(ending);
            }
        }
        Poll::Pending
    })
    .await
}

/// Renews the lease until another process has it, and names that process.
async fn keep_role(role: Arc<Role>, clock: Arc<dyn Clock>, mut pause: Duration) -> String {
    let mut failures = Streak::default();
    loop {
        tokio::time::sleep(std::mem::replace(&mut pause, lease::RENEW_EVERY)).await;
        let (role, now) = (role.clone(), clock.unix_now());
        match blocking(move || role.renew(now)).await {
            Ok(()) => failures = Streak::default(),
            Err(LockError::Held(holder)) => return holder,
            Err(LockError::Io(error)) => {
                if let Some(count) = failures.extend() {
                    tracing::warn!("cannot renew the lock record: {error} (time {count})");
                }
            }
        }
    }
}
