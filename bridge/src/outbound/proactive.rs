//! Messages that nobody asked for: `results/proactive-*.txt`.
//!
//! Posting one is not safe to repeat. So it is claimed by a rename for the length of one request, and set aside
//! if that request's fate is unknown.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::ready::{self, Content, Stamp};
use super::uploads::{self, Uploads};
use super::{Ending, Outbound, answer, owner};
use crate::context::{Context, Tries};
use crate::gateway::{Failure, Posted};
use crate::ids::{Instance, LocalId};
use crate::message::markers::{Answer, Text};
use crate::retry::Ladder;
use crate::sync::acquire;
use crate::workspace::watch::Activity;
use crate::workspace::{files, process, undelivered};

/// What the name of a summary for a mentioned owner starts with.
pub const MENTION: &str = "proactive-owner-mention-";
/// What the name of a notice of a withheld result starts with.
pub const WITHHELD: &str = "proactive-withheld-";
/// What a stem ends with when the message is for this kind of channel.
const FOR_GATEWAY: &str = ".to-ag2space";
const CLAIM: &str = ".sending.";
const TEXT_LIMIT: usize = 48 << 10;

/// Whether a file of this name may be ours to send. Those about a task need a lock that this bridge does not take.
pub fn is_message(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".txt") else {
        return false;
    };
    let for_another_channel = stem.contains(".to-") && !stem.ends_with(FOR_GATEWAY);
    stem.starts_with("proactive-") && !stem.starts_with("proactive-about-") && !for_another_channel
}

/// Leaves a message for the owner's DM. The marker keeps it there even if the Python bridge sends it.
pub fn queue_for_owner(context: &Context, kind: &str, id: &LocalId, text: &str) -> io::Result<()> {
    let name = format!("{kind}{id}{FOR_GATEWAY}.txt");
    files::replace_durably(
        &context.workspace().results.join(&name),
        format!("[dm-only]\n{text}\n").as_bytes(),
    )?;
    let _ = context
        .cues
        .send(crate::workspace::watch::Cue::File(name, Activity::Renamed));
    Ok(())
}

/// Sets aside each message that this process or a dead one had claimed. It may have been posted. Blocks.
pub fn set_aside_abandoned(context: &Context) {
    let results = &context.workspace().results;
    for name in files::names_in(results).unwrap_or_default() {
        let Some((stem, claim)) = name
            .rsplit_once(CLAIM)
            .filter(|_| name.starts_with("proactive-"))
        else {
            continue;
        };
        let pid = claim.split('.').next().and_then(|pid| pid.parse().ok());
        if pid.is_some_and(|pid| pid == std::process::id() || !process::is_running(pid))
            && let Err(error) = dispose(
                context,
                &results.join(&name),
                stem,
                Some("its sender ended while posting it, so it may have been posted"),
            )
        {
            tracing::warn!("cannot set aside {name:?}: {error}");
        }
    }
}

pub(super) async fn send(
    outbound: &Outbound,
    name: &str,
    activity: &mut watch::Receiver<Activity>,
) -> Option<Ending> {
    let context = &outbound.context;
    let (stem, path) = (
        name.strip_suffix(".txt")?,
        context.workspace().results.join(name),
    );
    let agent = context
        .on_disk(|context| context.settings.identity.agent_id())
        .await;
    let (mut tries, mut uploads, mut said_waiting) =
        (Tries::default(), Uploads::new(context, stem), false);
    let (claimed, fault) = loop {
        let file = ready::wait(outbound, &path, activity).await?;
        drop(file.turn);
        let (address, text) = match route(
            stem,
            file.content,
            &context.workspace().instance,
            agent.as_deref(),
        )? {
            Route::Post(address, text) => (address, text),
            Route::Drop(fault) => break (claim(outbound, &path, file.stamp).await?, fault),
        };
        // Before the room is chosen, so that its members are checked just before the message goes.
        let turn = context
            .jobs
            .unless_stopping(acquire(&outbound.messaging))
            .await?;
        context
            .jobs
            .unless_stopping(context.gateway.access.serving())
            .await?;
        let room = match address {
            Address::Room(room) => Some(room),
            Address::Owner => outbound.owner.room(context).await,
        };
        let Some(room) = room else {
            drop(turn);
            if !std::mem::replace(&mut said_waiting, true) {
                tracing::warn!("{name:?} waits: the gateway names no private room with the owner");
            }
            context
                .jobs
                .unless_stopping(context.gateway.access.rest(owner::RECHECK))
                .await?;
            continue;
        };

        let claimed = claim(outbound, &path, file.stamp).await?;
        let posted = match uploads::send_all(
            outbound,
            &mut uploads,
            Some(&room),
            &text.files,
            tries.rejections,
        )
        .await
        {
            Ok(not_sent) => {
                context
                    .gateway
                    .post_message(&message(stem, &room, &text, &not_sent), tries.rejections)
                    .await
            }
            Err(failure) => Err(failure),
        };
        drop(turn);
        match posted {
            Ok(Posted::Accepted) => break (claimed, None),
            Ok(Posted::Refused(why)) => {
                break (claimed, Some(format!("the gateway refused it ({why})")));
            }
            Err(failure) if failure.was_surely_not_acted_on() => {
                let path = path.clone();
                context
                    .on_disk_until_done("hand back a message", move |context| {
                        hand_back(context, &claimed, &path)
                    })
                    .await?;
                context
                    .back_off(
                        &format!("send {name:?}"),
                        Ladder::RESULT,
                        &mut tries,
                        &failure,
                    )
                    .await?;
            }
            Err(Failure::BadReply) => {
                break (
                    claimed,
                    Some("the gateway did not confirm it, so it may have been posted".to_owned()),
                );
            }
            Err(failure) => {
                break (
                    claimed,
                    Some(format!("it may have been posted ({failure})")),
                );
            }
        }
    };
    let stem = stem.to_owned();
    let put_away = move |context: &Context| {
        dispose(context, &claimed, &stem, fault.as_deref()).and_then(|()| uploads.forget())
    };
    context
        .on_disk_until_done("put away a message", put_away)
        .await?;
    Some(Ending::Other)
}

enum Route {
    Post(Address, Text),
    /// To the archive, or aside for this reason.
    Drop(Option<String>),
}

enum Address {
    Owner,
    Room(String),
}

/// `None` if the message is another bridge's.
fn route(stem: &str, content: Content, instance: &Instance, agent: Option<&str>) -> Option<Route> {
    let about_task = [MENTION, WITHHELD]
        .iter()
        .find_map(|kind| stem.strip_prefix(kind)?.strip_suffix(FOR_GATEWAY));
    let owner_is_ours = about_task.map_or(instance.name().is_none(), |id| {
        instance.parse_local(id).is_some()
    });
    let too_long = || {
        Route::Drop(Some(format!(
            "it is longer than the limit of {} KiB",
            TEXT_LIMIT >> 10
        )))
    };
    if matches!(content, Content::NotAFile) {
        return owner_is_ours.then(|| Route::Drop(Some(ready::NOT_A_FILE.to_owned())));
    }
    let Content::Text(text) = content else {
        return owner_is_ours.then(too_long);
    };
    let Answer::Text(mut text) = Answer::parse(&text) else {
        return owner_is_ours.then_some(Route::Drop(None));
    };
    if about_task.is_some() {
        // A stranger's task shaped this text, so it chooses no room and attaches nothing.
        text = Text {
            redirect: None,
            thread_root: None,
            files: Vec::new(),
            ..text
        };
    }
    let address = match &text.redirect {
        None => owner_is_ours.then_some(Address::Owner)?,
        Some(room) => {
            let server = owner::server(room).filter(|_| room.starts_with('!'))?;
            agent
                .and_then(owner::server)
                .is_none_or(|home| home == server)
                .then(|| Address::Room(room.clone()))?
        }
    };
    Some(if text.body.len() > TEXT_LIMIT {
        too_long()
    } else {
        Route::Post(address, text)
    })
}

fn message(stem: &str, room: &str, text: &Text, not_sent: &[String]) -> Value {
    let body = answer::body(text, not_sent);
    let key = format!("{stem}~{}#0", hex::encode(&Sha256::digest(&body)[..8]));
    let mut message = json!({"op": "message", "room_id": room, "body": body, "dedupe_key": key});
    if let Some(root) = text.thread_root.as_deref().filter(|_| !text.dm_only) {
        message["thread_root"] = root.into();
    }
    message
}

/// `None` if another bridge took the file first, or it is no longer what was read.
async fn claim(outbound: &Outbound, path: &Path, read: Stamp) -> Option<PathBuf> {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos();
    let (path, claimed) = (
        path.to_owned(),
        path.with_extension(format!("{}{}.{now}", &CLAIM[1..], std::process::id())),
    );
    let take = move |context: &Context| {
        if !files::move_if_present(&path, &claimed)? {
            return Ok(None);
        }
        if Stamp::at(&claimed)? == Some(read) {
            Ok(Some(claimed.clone()))
        } else {
            hand_back(context, &claimed, &path).map(|()| None)
        }
    };
    outbound
        .context
        .on_disk_until_done("claim a message", take)
        .await?
}

/// A newer message may have taken the name. This one then gets another.
fn hand_back(context: &Context, claimed: &Path, path: &Path) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, ending) = name.split_once('.').unwrap_or((&name, "txt"));
    let free_name = |step| {
        if step == 0 {
            path.to_owned()
        } else {
            context
                .workspace()
                .results
                .join(format!("{stem}-{step}.{ending}"))
        }
    };
    files::under_free_name(free_name, |path| files::move_new(claimed, path)).map(drop)
}

fn dispose(context: &Context, claimed: &Path, stem: &str, fault: Option<&str>) -> io::Result<()> {
    let workspace = context.workspace();
    let moved = match fault {
        None => workspace.archive_result(stem, context.clock.now().seconds(), |archived| {
            files::move_new(claimed, archived)
        }),
        Some(reason) => undelivered::set_aside(workspace, claimed, stem, reason)
            .map(|_| context.counters.results_set_aside.bump()),
    };
    files::if_present(moved).map(drop)
}
