//! The loop: does what the core asks, and tells it what happened.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::bridge::{Action, Bridge, Event};
use gateway_bridge_core::link;
use gateway_bridge_core::retry::Streak;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::calls::Calls;
use super::poller_locks::PollerLocks;
use super::publisher::Publisher;
use super::work::Work;
use super::{Exit, Observer};
use crate::clock::{Clock, Timeline};
use crate::gateway::Gateway;
use crate::os::threads::blocking;
use crate::workspace::lease;
use crate::workspace::locks::LockError;

/// How long requests under way may take to finish at a stop, which then fits in two seconds.
const GRACE: Duration = Duration::from_secs(1);
/// The same for an upload or a message that the gateway may have, which is lost without its reply. A supervisor that
/// kills sooner costs no more than giving up would.
const LAST_REPLY: Duration = Duration::from_secs(15);
/// For recording that reply, within the 20 s that launchd allows.
const LAST_RECORD: Duration = Duration::from_secs(2);
/// The next start does without the last writes, so a disk that hangs need not hold up the exit.
const LONGEST_STOP: Duration = Duration::from_secs(6);

pub struct Driver {
    pub bridge: Bridge,
    pub timeline: Timeline,
    pub clock: Arc<dyn Clock>,
    pub gateway: Arc<Gateway>,
    pub locks: Arc<PollerLocks>,
    pub calls: Calls,
    pub work: Work,
    pub publisher: Publisher,
    pub observer: Observer,
}

impl Driver {
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Exit {
        let exit = self.serve(stop).await;
        let (locks, now) = (self.locks.clone(), self.clock.unix_now());
        // After losing only its credential, the process still owns the workspace and must say that it has gone.
        if matches!(exit, Exit::Displaced(_))
            && matches!(
                blocking(move || locks.renew(now)).await,
                Err(LockError::Held(_))
            )
        {
            self.publisher.abandon();
            // No reply could be recorded.
            self.work.give_up_requests();
            self.handle(Event::Displaced);
        } else {
            self.handle(Event::Stop);
        }
        let (locks, deadline) = (self.locks.clone(), self.wind_down().await);
        self.publisher.finish(deadline).await;
        let last_writes = async {
            self.work.finish().await;
            blocking(move || locks.release()).await;
        };
        let _ = timeout_at(deadline, last_writes).await;
        exit
    }

    async fn serve(&mut self, stop: impl Future<Output = ()>) -> Exit {
        let (mut stop, mut is_stop_wanted) = (pin!(stop), false);
        let mut displaced = pin!(keep_locks(
            self.locks.clone(),
            self.clock.clone(),
            lease::RENEW_EVERY
        ));
        loop {
            for action in self.act() {
                match action {
                    link::Action::ExitStalled => return Exit::Stalled,
                    link::Action::Reconnect => {
                        self.gateway.reconnect();
                        // The lease may have run out while the machine slept.
                        displaced.set(keep_locks(
                            self.locks.clone(),
                            self.clock.clone(),
                            Duration::ZERO,
                        ));
                    }
                    call => self.calls.start(call),
                }
            }
            let now = self.timeline.moment(self.clock.now()).steady;
            let Some(deadline) = self.bridge.next_deadline(now) else {
                return Exit::Stopped;
            };
            // A rejection comes before a poll's end, so that it is never undone by a poll that it overtook.
            let ending = tokio::select! {
                biased;
                () = &mut stop, if !is_stop_wanted => {
                    is_stop_wanted = true;
                    Ok(Event::StopWanted)
                }
                holder = &mut displaced => Err(holder),
                event = self.work.next_event() => Ok(event),
                ending = self.calls.next_ending(self.bridge.can_take_batch()) => ending,
                () = sleep_until(self.timeline.deadline(deadline)) => Ok(Event::Tick),
            };
            match ending {
                Ok(event) => self.handle(event),
                Err(holder) => return Exit::Displaced(holder),
            }
        }
    }

    /// Stores what has been received, and lets the requests that are out finish. Gives the time for the exit.
    async fn wind_down(&mut self) -> Instant {
        let start = Instant::now();
        let (mut deadline, mut is_grace_over, mut is_time_up) =
            (start + LONGEST_STOP, false, false);
        loop {
            self.act();
            if let Some(event) = self.work.ready_event() {
                self.handle(event);
                continue;
            }
            if self.bridge.has_stopped() {
                return deadline;
            }
            let awaits_replies = self.bridge.awaits_replies();
            tokio::select! {
                event = self.work.next_event() => self.handle(event),
                () = sleep_until(start + GRACE), if !is_grace_over => {
                    is_grace_over = true;
                    self.work.interrupt_requests();
                }
                () = sleep_until(start + LAST_REPLY), if !is_time_up => {
                    is_time_up = true;
                    self.work.give_up_requests();
                }
                () = sleep_until(deadline), if !awaits_replies => return deadline,
            }
            if awaits_replies {
                deadline = deadline.max(Instant::now() + LAST_RECORD);
            }
        }
    }

    fn handle(&mut self, event: Event) {
        let may_change_count = matches!(event, Event::Loaded(_) | Event::Wrote(_));
        self.bridge
            .handle(event, self.timeline.moment(self.clock.now()));
        if may_change_count {
            *self.observer.in_flight.lock() = self.bridge.in_flight();
        }
    }

    /// Starts what is due, and publishes the status. Gives what the link asks for.
    fn act(&mut self) -> Vec<link::Action> {
        let (now, mut asked) = (self.clock.now(), Vec::new());
        while let Some(action) = self.bridge.next_action(self.timeline.moment(now)) {
            match action {
                Action::Link(action) => asked.push(action),
                Action::Log(news) => self.observer.counters.take_in(&news),
                action => self.work.start(action),
            }
            if asked.last() == Some(&link::Action::ExitStalled) {
                break;
            }
        }
        let link = self.bridge.link();
        self.calls.keep_awaited(link);
        let outlook = self.bridge.outlook(self.timeline.instant(now.steady));
        self.publisher.publish(link.report(), outlook, link.as_of());
        *self.observer.set_aside.lock() = self.bridge.set_aside();
        asked
    }
}

/// Renews the lease until another process has it, and names that process.
async fn keep_locks(locks: Arc<PollerLocks>, clock: Arc<dyn Clock>, mut pause: Duration) -> String {
    let mut failures = Streak::default();
    loop {
        sleep(std::mem::replace(&mut pause, lease::RENEW_EVERY)).await;
        let (locks, now) = (locks.clone(), clock.unix_now());
        match blocking(move || locks.renew(now)).await {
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
