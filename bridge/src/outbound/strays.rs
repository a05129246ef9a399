//! Tasks in flight that have lost their files, and results whose task is not in flight.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::{Outbound, deliver};
use crate::context::Context;
use crate::ids::LocalId;
use crate::message::facts::Facts;
use crate::workspace::flight::NewTask;
use crate::workspace::seen;
use crate::workspace::{files, names, undelivered};

const TEND_EVERY: Duration = Duration::from_secs(60);
/// An agent may archive a task and answer it minutes later.
const ARCHIVED_GRACE: Duration = Duration::from_secs(30 * 60);
/// By now the bridge that a result belongs to would have taken it.
const STRAY_AFTER: Duration = Duration::from_secs(10 * 60);
/// An answer this late would only puzzle the room.
const TOO_OLD: Duration = Duration::from_secs(24 * 3600);

/// Looks for both at start, and then from time to time.
pub(super) async fn tend(outbound: Arc<Outbound>) {
    let context = &outbound.context;
    let sweep_every = STRAY_AFTER.as_secs() / TEND_EVERY.as_secs();
    for round in 0.. {
        let shared = outbound.clone();
        let work = move |context: &Context| {
            note_presence(context)?;
            // A clean-up may have removed it.
            context.flight.save()?;
            if round % sweep_every == 0 {
                sweep(&shared)
            } else {
                Ok(())
            }
        };
        if let Err(error) = context.on_disk(work).await {
            tracing::debug!("cannot look for strays: {error}");
        }
        tokio::time::sleep(TEND_EVERY).await;
    }
}

/// Takes back into flight each task whose result a person has asked to be sent again. Blocks.
pub(super) fn take_back_resends(context: &Context) -> io::Result<()> {
    let workspace = context.workspace();
    let ids = undelivered::requested_resends(workspace)?;
    let found = seen::find(workspace, &ids)?;
    for id in &ids {
        take_back(
            context,
            id,
            found
                .get(id)
                .and_then(|traces| traces.facts(workspace, id))
                .unwrap_or_default(),
        )?;
        undelivered::clear_resend(workspace, id)?;
    }
    Ok(())
}

fn note_presence(context: &Context) -> io::Result<()> {
    let (workspace, ids) = (context.workspace(), context.flight.ids());
    if ids.is_empty() {
        return Ok(());
    }
    let queue = files::names_in(&workspace.tasks)?;
    let live: HashSet<_> = queue
        .iter()
        .flat_map(|name| names::live_task_ids(name))
        .collect();
    for id in &ids {
        let present = live.contains(id.as_str())
            || workspace.result_file(id).exists()
            || files::age(&workspace.archived_task_file(id)).is_ok_and(|age| age < ARCHIVED_GRACE);
        context
            .flight
            .note_presence(id, present, context.clock.now().seconds());
    }
    Ok(())
}

fn sweep(outbound: &Outbound) -> io::Result<()> {
    let context = &outbound.context;
    let workspace = context.workspace();
    take_back_resends(context)?;
    let strays: Vec<_> = files::names_in(&workspace.results)?
        .iter()
        .filter_map(|name| workspace.instance.parse_local(name.strip_suffix(".txt")?))
        .filter(|id| !context.flight.contains(id))
        .filter_map(|id| Some((files::age(&workspace.result_file(&id)).ok()?, id)))
        .collect();
    let found = seen::find(workspace, strays.iter().map(|(_, id)| id))?;
    let agent = context.settings.identity.agent_id();
    for (age, id) in &strays {
        let Some(traces) = found.get(id) else {
            continue;
        };
        let Some(facts) = traces
            .facts(workspace, id)
            .filter(|facts| is_ours(facts, agent.as_deref()))
        else {
            continue;
        };
        if context.flight.contains(id) {
            continue;
        } else if traces.archived_result.is_some() {
            deliver::set_aside(context, id, deliver::SECOND_RESULT)?;
        } else if *age > TOO_OLD {
            deliver::set_aside(
                context,
                id,
                "it was found more than a day after it was written",
            )?;
        } else if *age >= STRAY_AFTER {
            outbound.recovered.lock().insert(id.clone());
            take_back(context, id, facts)?;
        }
    }
    Ok(())
}

/// Other bridges and local jobs use the same directories, and their answers must not go to this gateway.
fn is_ours(facts: &Facts, agent: Option<&str>) -> bool {
    let for_another_agent = facts
        .receiving_instance
        .as_deref()
        .zip(agent)
        .is_some_and(|(named, agent)| named != agent);
    let from_elsewhere = matches!(
        facts.source.as_deref(),
        Some("cron" | "discord" | "slack" | "telegram")
    );
    facts.from_gateway && !for_another_agent && !from_elsewhere
}

fn take_back(context: &Context, id: &LocalId, facts: Facts) -> io::Result<()> {
    if !context.flight.contains(id) {
        context.flight.publish(
            &[NewTask {
                id,
                facts: Arc::new(facts),
                content: None,
            }],
            |_| {},
        )?;
    }
    context.look_for_result(id);
    Ok(())
}
