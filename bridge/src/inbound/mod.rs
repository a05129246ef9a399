//! From a poll reply to a durable task file and its ack.

mod acks;
mod download;
mod held;
mod store;

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use self::acks::Acks;
use self::store::{Arrival, Consent, Fate, Store};
use crate::context::{Context, DISK_RETRY};
use crate::gateway::Batch;
use crate::ids::LocalId;
use crate::retry::Streak;
use crate::trust::Trust;
use crate::workspace::watch::Cue;

/// A large batch is stored in rounds, so that its first acks and answers go out while the rest is written. Each
/// round rewrites the in-flight record, so each takes a share of what is left, which keeps the rounds few.
const SMALLEST_ROUND: usize = 128;
const SHARES: usize = 32;

/// Stores what polls bring. While it cannot, `fault` says why.
pub async fn run(
    context: Arc<Context>,
    mut batches: mpsc::Receiver<Batch>,
    fault: watch::Sender<Option<String>>,
) {
    let (prepared, mut from_side_paths) = mpsc::unbounded_channel();
    let mut intake = Intake {
        acks: Acks::new(context.clone()),
        context,
        prepared,
        preparing: HashMap::new(),
        skips: Streak::default(),
    };
    let context = intake.context.clone();
    for (id, lease) in context.flight.owed_acks() {
        intake.acks.send(id, lease);
    }
    let mut trust = Trust::new(context.settings.clone(), context.gateway.clone());
    // So that a broken map is logged at start, and not only when a task comes.
    context.jobs.unless_stopping(trust.caps()).await;
    let mut waiting = context.on_disk(held::left_over).await;
    let mut failures = Streak::default();

    loop {
        if waiting.is_empty() {
            // The link closes the channel at a stop, so what it has received is stored first.
            tokio::select! {
                batch = batches.recv() => match batch {
                    Some(batch) => intake.accept(batch, &mut waiting),
                    None => return,
                },
                Some(arrival) = from_side_paths.recv() => waiting.push(intake.resume(arrival)),
            }
            while let Ok(batch) = batches.try_recv() {
                intake.accept(batch, &mut waiting);
            }
        }

        let round = waiting
            .len()
            .min(SMALLEST_ROUND.max(waiting.len() / SHARES));
        let store = Store {
            caps: trust.caps().await,
        };
        let stored;
        (waiting, stored) = context
            .on_disk(move |context| {
                let stored = store.store(context, &waiting[..round]);
                (waiting, stored)
            })
            .await;
        match stored {
            Ok(fates) => {
                waiting
                    .drain(..round)
                    .zip(fates)
                    .for_each(|(arrival, fate)| intake.follow_up(arrival, fate));
                waiting.shrink_to_fit();
                let _ = context.cues.send(Cue::Expect);
                failures = Streak::default();
                fault.send_if_modified(|fault| fault.take().is_some());
            }
            Err(error) => {
                if let Some(count) = failures.extend() {
                    tracing::error!(
                        "cannot store {} tasks: {error} (try {count}); none is acknowledged",
                        waiting.len()
                    );
                }
                fault.send_replace(Some(error.to_string()));
                if context
                    .jobs
                    .unless_stopping(tokio::time::sleep(DISK_RETRY))
                    .await
                    .is_none()
                {
                    return;
                }
            }
        }
    }
}

struct Intake {
    context: Arc<Context>,
    acks: Arc<Acks>,
    prepared: mpsc::UnboundedSender<Arrival>,
    /// Tasks on a side path, each with the lease under which it was last served.
    preparing: HashMap<LocalId, Option<String>>,
    skips: Streak,
}

impl Intake {
    fn accept(&mut self, batch: Batch, waiting: &mut Vec<Arrival>) {
        if batch.skipped > 0
            && let Some(count) = self.skips.extend()
        {
            tracing::warn!(
                "skipped {} entries of a poll reply that have no id (time {count})",
                batch.skipped
            );
        }
        batch
            .unusable
            .into_iter()
            .for_each(|id| self.acks.reject(id));
        for task in batch.tasks {
            let arrival = Arrival::new(&self.context, task);
            match self.preparing.get_mut(&arrival.id) {
                Some(lease) => *lease = arrival.task.lease_id,
                None => waiting.push(arrival),
            }
        }
    }

    fn resume(&mut self, mut arrival: Arrival) -> Arrival {
        if let Some(lease) = self
            .preparing
            .remove(&arrival.id)
            .filter(|lease| *lease != arrival.task.lease_id)
        {
            arrival.task.lease_id = lease;
            if arrival.consent == Consent::GivenByAck {
                arrival.consent = Consent::Given;
            }
        }
        arrival
    }

    fn follow_up(&mut self, arrival: Arrival, fate: Fate) {
        let context = self.context.clone();
        match fate {
            Fate::Published if arrival.consent == Consent::GivenByAck => {}
            Fate::Published => self.acks.send_first(arrival.id, arrival.task.lease_id),
            Fate::Pending if context.flight.note_repeat(&arrival.id) => {
                context.counters.tasks_repeated.bump();
                context.look_for_result(&arrival.id);
                self.acks.send(arrival.id, arrival.task.lease_id);
            }
            Fate::Handled if context.flight.is_asked_again(&arrival.id) => {
                context.counters.tasks_repeated.bump();
                self.acks.send(arrival.id, arrival.task.lease_id);
            }
            // One that was pending may have been answered while its batch was stored.
            Fate::Pending | Fate::Handled => {
                context.counters.tasks_repeated.bump();
                self.acks.send_and_close(arrival.id, arrival.task.lease_id);
            }
            Fate::Withdrawn => {}
            Fate::NeedsDownload(marker, url) => {
                self.prepare(arrival, move |arrival| {
                    download::fetch(context, arrival, marker, url)
                });
            }
            Fate::NeedsAckFirst => {
                self.prepare(arrival, move |arrival| held::ack_first(context, arrival))
            }
        }
    }

    /// Sends a task down a side path, so that it delays no other, to come back here.
    fn prepare<F>(&mut self, arrival: Arrival, path: impl FnOnce(Arrival) -> F)
    where
        F: Future<Output = Arrival> + Send + 'static,
    {
        if self
            .preparing
            .insert(arrival.id.clone(), arrival.task.lease_id.clone())
            .is_none()
        {
            let (prepared, job) = (self.prepared.clone(), path(arrival));
            self.context
                .jobs
                .spawn_until_stop(async move { _ = prepared.send(job.await) });
        }
    }
}
