//! Carries one task's result to the gateway, and puts its files away.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{SemaphorePermit, watch};

use super::answer::{self, Plan};
use super::dedup::{self, Cover};
use super::ready::{self, Content, RESULT_LIMIT, Stamp};
use super::uploads::{self, Uploads};
use super::{Ending, Outbound, proactive};
use crate::context::{Context, Tries};
use crate::gateway::{Failure, Outcome, Posted};
use crate::ids::LocalId;
use crate::message::markers::Skip;
use crate::retry::Ladder;
use crate::workspace::watch::Activity;
use crate::workspace::{files, undelivered};

/// The reason for which a second result is set aside.
pub const SECOND_RESULT: &str = "its task had already been answered";
/// What the reason for a result that the guard withheld starts with.
pub const WITHHELD_RESULT: &str = "withheld";
const DEDUP_RECHECK: Duration = Duration::from_millis(250);

/// Tries until the gateway accepts or refuses the result. Each try reads the file afresh.
pub(super) async fn deliver(
    outbound: &Outbound,
    id: &LocalId,
    activity: &mut watch::Receiver<Activity>,
) -> Option<Ending> {
    let context = &outbound.context;
    let path = context.workspace().result_file(id);
    let mut tries = Tries::default();
    let mut uploads = Uploads::new(context, id.as_str());
    let (disposal, stamp) = loop {
        let file = ready::wait(outbound, &path, activity).await?;
        if matches!(file.content, Content::NotAFile) {
            break (Disposal::aside(ready::NOT_A_FILE.to_owned()), file.stamp);
        }
        let Content::Text(text) = file.content else {
            break (
                Disposal::aside(format!(
                    "it is larger than the limit of {} MiB",
                    RESULT_LIMIT >> 20
                )),
                file.stamp,
            );
        };
        let attempt = Box::pin(try_once(
            outbound,
            id,
            text,
            file.turn,
            &tries,
            &mut uploads,
        ))
        .await?;
        match attempt {
            Attempt::Done(disposal) => break (disposal, file.stamp),
            Attempt::Failed(failure) => {
                Box::pin(context.back_off(
                    &format!("send the result of {id}"),
                    Ladder::RESULT,
                    &mut tries,
                    &failure,
                ))
                .await?;
            }
            Attempt::Later => {
                context
                    .jobs
                    .unless_stopping(tokio::time::sleep(DEDUP_RECHECK))
                    .await?
            }
        }
    };
    // A step of its own: were it repeated with those below, the owner would get the message at each try.
    if let Some((kind, text)) = disposal.for_owner {
        let task = id.clone();
        let queue =
            move |context: &Context| proactive::queue_for_owner(context, kind, &task, &text);
        Box::pin(context.on_disk_until_done("leave a message for the owner", queue)).await?;
    }
    let (task, what) = (id.clone(), format!("put away the files of {id}"));
    Box::pin(context.on_disk_until_done(&what, move |context| {
        put_away(context, &task, &disposal.destination, stamp)?;
        uploads.forget()
    }))
    .await?;
    outbound.recovered.lock().remove(id);
    if context.flight.finish(id) {
        let (context, wire_id) = (context.clone(), context.flight.gateway_id(id));
        let close = async move {
            context
                .close(wire_id.as_str(), &Outcome::Silence(Skip::NoSend.marker()))
                .await
        };
        outbound.context.jobs.spawn(close);
    }
    Some(Ending::Finished)
}

/// Keeps a result that came after its task was answered. Sending it would reach nobody.
pub(super) async fn set_aside_second(
    outbound: &Outbound,
    id: &LocalId,
    activity: &mut watch::Receiver<Activity>,
) -> Option<Ending> {
    drop(
        ready::wait(
            outbound,
            &outbound.context.workspace().result_file(id),
            activity,
        )
        .await?,
    );
    let id = id.clone();
    let work = move |context: &Context| {
        // It may be back because a person asked for it to be sent again.
        super::strays::take_back_resends(context)?;
        if context.flight.contains(&id) {
            Ok(())
        } else {
            set_aside(context, &id, SECOND_RESULT)
        }
    };
    outbound
        .context
        .on_disk_until_done("set aside a second result", work)
        .await?;
    Some(Ending::Other)
}

enum Attempt {
    Done(Disposal),
    Failed(Failure),
    /// It depends on an answer that is still being sent.
    Later,
}

struct Disposal {
    destination: Destination,
    for_owner: Option<(&'static str, String)>,
}

enum Destination {
    /// With the text that was accepted.
    Archive(String),
    /// With the reason.
    Aside(String),
}

impl Disposal {
    fn aside(reason: String) -> Self {
        Self {
            destination: Destination::Aside(reason),
            for_owner: None,
        }
    }
}

async fn try_once(
    outbound: &Outbound,
    id: &LocalId,
    text: String,
    turn: SemaphorePermit<'_>,
    tries: &Tries,
    uploads: &mut Uploads,
) -> Option<Attempt> {
    let context: &Arc<Context> = &outbound.context;
    let facts = context.flight.facts(id.as_str())?;
    let silence = |skip: Skip| Outcome::Silence(skip.marker());
    let (mut withheld, mut for_owner) = (None, None);
    let outcome = match answer::plan(&text, &facts) {
        Plan::Silence(skip) => silence(skip),
        Plan::TellOwner(summary) => {
            for_owner =
                Some((proactive::MENTION, summary)).filter(|(_, summary)| !summary.is_empty());
            silence(Skip::NoSend)
        }
        Plan::Withhold(why) => {
            let tier = facts.tier.as_str();
            let notice = format!(
                "I did not post my answer to {id}, from a {tier} sender: {why}. To read it, run \
                 `remote-gateway-bridge outbox` on my machine."
            );
            for_owner = Some((proactive::WITHHELD, notice));
            withheld = Some(format!("{WITHHELD_RESULT} from a {tier} sender: {why}"));
            silence(Skip::NoSend)
        }
        Plan::CheckDedup(holder) => {
            let (named, facts) = (holder.clone(), facts.clone());
            match context
                .on_disk(move |context| dedup::cover(context, &facts, &named))
                .await
            {
                Cover::Covered => silence(Skip::Deduped(holder)),
                Cover::BeingSent => return Some(Attempt::Later),
                Cover::Uncovered => Outcome::Answer {
                    body: dedup::NOTICE.to_owned(),
                    new_thread: false,
                },
            }
        }
        Plan::Post(answer) => {
            if !answer.files.is_empty() {
                // Answers that wait for slow uploads must not keep plain ones from being read.
                drop(turn);
            }
            let room = answer.redirect.as_ref().or(facts.room.as_ref());
            match uploads::send_all(
                outbound,
                uploads,
                room.map(String::as_str),
                &answer.files,
                tries.rejections,
            )
            .await
            {
                Ok(not_sent) => {
                    answer::outcome(&answer, &not_sent, outbound.recovered.lock().contains(id))
                }
                Err(failure) => return Some(Attempt::Failed(failure)),
            }
        }
    };

    context.flight.note_sending(id);
    let destination = match context
        .gateway
        .post_result(
            context.flight.gateway_id(id).as_str(),
            &outcome,
            tries.rejections,
        )
        .await
    {
        Err(failure) => return Some(Attempt::Failed(failure)),
        Ok(Posted::Refused(why)) => {
            Destination::Aside(withheld.unwrap_or(format!("the gateway refused it ({why})")))
        }
        Ok(Posted::Accepted) => {
            context.counters.results_accepted.bump();
            tracing::debug!("the gateway accepted the result of {id}");
            withheld.map_or(Destination::Archive(text), Destination::Aside)
        }
    };
    Some(Attempt::Done(Disposal {
        destination,
        for_owner,
    }))
}

/// The result moves last. Until it does, a crash only means that it is posted again, which is safe; and a
/// worker never sees the task queued without it.
fn put_away(
    context: &Context,
    id: &LocalId,
    destination: &Destination,
    read: Stamp,
) -> io::Result<()> {
    let workspace = context.workspace();
    workspace.archive_task(id)?;
    let (result, now) = (workspace.result_file(id), context.clock.now().seconds());
    match destination {
        Destination::Aside(reason) => set_aside(context, id, reason),
        // The archive holds what was sent. Anything else at the name is a second result.
        Destination::Archive(sent) => workspace.archive_result(id.as_str(), now, |archived| {
            if Stamp::at(&result)? == Some(read) {
                files::move_new(&result, archived)?;
                // A worker can replace the file between the look and the move.
                if Stamp::at(archived)? == Some(read) {
                    return Ok(());
                }
                undelivered::set_aside(workspace, archived, id.as_str(), SECOND_RESULT)?;
                context.counters.results_set_aside.bump();
            }
            files::create(archived, sent.as_bytes())
        }),
    }
}

pub(super) fn set_aside(context: &Context, id: &LocalId, reason: &str) -> io::Result<()> {
    let workspace = context.workspace();
    if files::if_present(undelivered::set_aside(
        workspace,
        &workspace.result_file(id),
        id.as_str(),
        reason,
    ))?
    .is_some()
    {
        context.counters.results_set_aside.bump();
    }
    Ok(())
}
