//! Decides what each served task is, and publishes the new ones.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use url::Url;

use super::held;
use crate::context::Context;
use crate::ids::LocalId;
use crate::message::facts::Facts;
use crate::message::media::{Download, MediaMarker};
use crate::message::served::Served;
use crate::message::task_file;
use crate::message::tier_map::Caps;
use crate::workspace::flight::NewTask;
use crate::workspace::seen::{self, Traces};

/// A served task on its way to the queue.
pub struct Arrival {
    pub id: LocalId,
    pub task: Served,
    pub attachment: Attachment,
    pub consent: Consent,
}

pub enum Attachment {
    NotLookedFor,
    Fetched(Download),
    /// The marker stays as it was.
    Failed,
}

/// Whether the gateway lets the agent see a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Given,
    /// It may yet be withdrawn, until its ack is accepted.
    Awaited,
    /// That ack was accepted, under the lease that it still has.
    GivenByAck,
    Withdrawn,
}

/// What became of an arrival.
pub enum Fate {
    Published,
    /// It was served before, and its answer is still to come.
    Pending,
    /// It was answered before.
    Handled,
    Withdrawn,
    NeedsDownload(MediaMarker, Url),
    NeedsAckFirst,
}

impl Arrival {
    pub fn new(context: &Context, task: Served) -> Self {
        Self {
            id: context.workspace().instance.local_id(&task.id),
            attachment: Attachment::NotLookedFor,
            consent: if task.ack_first {
                Consent::Awaited
            } else {
                Consent::Given
            },
            task,
        }
    }
}

pub struct Store {
    pub caps: Caps,
}

impl Store {
    /// Gives each arrival's fate, once all of it is durable. After an error, call it again with the same ones.
    pub fn store(&self, context: &Context, arrivals: &[Arrival]) -> io::Result<Vec<Fate>> {
        let (workspace, flight) = (context.workspace(), &context.flight);
        // Taken before the directories are read: a task leaves flight only once the archive has it.
        let in_flight: Vec<_> = arrivals
            .iter()
            .map(|arrival| flight.facts(arrival.id.as_str()))
            .collect();
        let suspects = arrivals
            .iter()
            .zip(&in_flight)
            .filter(|(arrival, facts)| facts.is_none() && may_be_known(context, arrival));
        let traces = seen::find(workspace, suspects.map(|(arrival, _)| &arrival.id))?;

        let agent_id = context.settings.identity.agent_id();
        let local_time =
            task_file::local_time(UNIX_EPOCH + Duration::from_secs_f64(context.clock.unix_now()));
        let mut taken = HashSet::new();
        let mut entering: Vec<(&LocalId, Arc<Facts>, Option<String>)> = Vec::new();
        let mut fates = Vec::with_capacity(arrivals.len());
        for (arrival, in_flight) in arrivals.iter().zip(in_flight) {
            let id = &arrival.id;
            let fate = match traces.get(id) {
                _ if in_flight.is_some() || taken.contains(id) => Fate::Pending,
                Some(found) if is_unanswered(found) || workspace.result_file(id).exists() => {
                    entering.push((
                        id,
                        Arc::new(found.facts(workspace, id).unwrap_or_default()),
                        None,
                    ));
                    Fate::Pending
                }
                Some(_) => Fate::Handled,
                None => fate_of_new(context, arrival),
            };
            match fate {
                Fate::Published => {
                    let content = self.render(context, arrival, agent_id.as_deref(), &local_time);
                    entering.push((id, Arc::new(Facts::read(&content)), Some(content)));
                    taken.insert(id);
                }
                Fate::NeedsAckFirst => held::keep(context, arrival)?,
                _ => {}
            }
            fates.push(fate);
        }

        let tasks: Vec<_> = entering
            .iter()
            .map(|(id, facts, content)| NewTask {
                id,
                facts: facts.clone(),
                content: content.as_deref(),
            })
            .collect();
        // With nothing new this still syncs, which the ack after a failed try relies on.
        flight.publish(&tasks, |task| announce(context, task))?;
        for (arrival, fate) in arrivals.iter().zip(&fates) {
            if arrival.task.ack_first
                && !matches!(fate, Fate::NeedsAckFirst | Fate::NeedsDownload(..))
            {
                held::release(context, &arrival.id)?;
            }
        }
        Ok(fates)
    }

    fn render(
        &self,
        context: &Context,
        arrival: &Arrival,
        agent_id: Option<&str>,
        local_time: &str,
    ) -> String {
        let download = match &arrival.attachment {
            Attachment::Fetched(download) => Some(download),
            Attachment::NotLookedFor | Attachment::Failed => None,
        };
        let surroundings = task_file::Context {
            id: &arrival.id,
            agent_id,
            local_time,
            provider: &context.settings.provider,
            cap: self.caps.cap(arrival.task.user_id()),
            results_dir: &context.workspace().results,
            download,
        };
        task_file::render(&arrival.task, &surroundings)
    }
}

/// The filter knows what was here at start and what came through since. The rest covers other programs' files.
fn may_be_known(context: &Context, arrival: &Arrival) -> bool {
    let (workspace, id) = (context.workspace(), &arrival.id);
    context.flight.may_have_seen(id)
        || arrival.task.attempt > 1
        || workspace.task_file(id).exists()
        || workspace.archived_task_file(id).exists()
}

fn is_unanswered(found: &Traces) -> bool {
    found.live_task.is_some() && found.archived_result.is_none()
}

fn fate_of_new(context: &Context, arrival: &Arrival) -> Fate {
    let settings = &context.settings;
    match (arrival.consent, &arrival.attachment) {
        (Consent::Withdrawn, _) => Fate::Withdrawn,
        (Consent::Awaited, _) => Fate::NeedsAckFirst,
        (_, Attachment::NotLookedFor) => {
            MediaMarker::find(arrival.task.text(), &settings.media.marker)
                .and_then(|marker| Some((settings.credential.url.media(&marker.url)?, marker)))
                .map_or(Fate::Published, |(url, marker)| {
                    Fate::NeedsDownload(marker, url)
                })
        }
        _ => Fate::Published,
    }
}

fn announce(context: &Context, task: &NewTask) {
    context.counters.tasks_published.bump();
    tracing::debug!("queued {} for tier {}", task.id, task.facts.tier.as_str());
    if let Some(hooks) = context.hooks.clone() {
        let id = task.id.clone();
        context
            .jobs
            .spawn(async move { drop(hooks.start(&id).await) });
    }
}
