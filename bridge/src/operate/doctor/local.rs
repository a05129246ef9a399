//! The checks of this machine.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use gateway_classifier::gateway::{self, Reason, Writer};

use super::Check;
use crate::clock::{Clock, SystemClock};
use crate::config::Settings;
use crate::operate::advice;
use crate::operate::standing::Standing;
use crate::workspace::envelope;
use crate::workspace::tier_file::TierFile;
use crate::workspace::{Workspace, lease, locks};
use gateway_bridge_core::text::tier_map::Reading;

/// More than a file system keeps inside an inode, so that a full disk refuses it.
const TRIAL_BYTES: usize = 16 << 10;

pub fn directories(workspace: &Workspace) -> Check {
    for (name, directory) in [
        ("AGENT_CONNECT_TASK_DIR", &workspace.tasks),
        ("AGENT_CONNECT_RESULT_DIR", &workspace.results),
        ("AGENT_CONNECT_STATE_DIR", &workspace.state),
    ] {
        if let Err(error) = try_writing(directory) {
            let fix = format!("{} Or set {name} to another one.", advice::FREE_SPACE);
            return Check::fail(
                "directories",
                format!("cannot write in {}: {error}", directory.display()),
                fix,
            );
        }
    }
    Check::pass("directories", "all three can be written")
}

/// The workspace's own bridge may hold the locks. One in another workspace may not.
pub fn lock(settings: &Settings) -> Check {
    if !settings.exclusive {
        return Check::pass("lock", "SUTANDO_BRIDGE_LOCK turns it off");
    }
    let own = lease::living_holder(&settings.workspace, SystemClock.unix_now());
    match (
        locks::credential_holder(&settings.credential.url, &settings.credential.secret),
        own,
    ) {
        (Err(error), _) => Check::fail(
            "lock",
            error,
            "Remove that path, or make it this user's own with mode 0700.",
        ),
        (Ok(Some(other)), own)
            if own
                .as_ref()
                .is_none_or(|own| other.pid.is_some_and(|pid| pid != own.pid)) =>
        {
            Check::fail(
                "lock",
                format!(
                    "another bridge is running: {} polls with the same token",
                    other.name
                ),
                "Stop that bridge, or give this one a token of its own. Until then this one exits with code 75.",
            )
        }
        (_, Some(own)) => Check::pass(
            "lock",
            format!(
                "held by this workspace's bridge, {own}; a second one exits with code 75 until that is stopped"
            ),
        ),
        (_, None) => Check::pass("lock", "free"),
    }
}

/// `None` unless the host has a key for it.
pub fn stamp(workspace: &Workspace) -> Option<Check> {
    let path = envelope::key_file(workspace);
    Some(match envelope::read_key(workspace).transpose()? {
        Ok(_) => Check::pass(
            "stamp",
            format!("tasks are stamped with {}", path.display()),
        ),
        Err(why) => Check::fail(
            "stamp",
            format!(
                "{} cannot be used ({why}), so sutando will not know its owner's tasks",
                path.display()
            ),
            "Restore that file. Or remove it: under the shim, the next task makes another.",
        ),
    })
}

/// `None` if there is no place for a map, and no copy of an earlier one.
pub fn tier_map(settings: &Settings) -> Option<Check> {
    let file = TierFile::open(
        settings.tier_map.clone(),
        &settings.workspace,
        settings.tier,
    );
    let caps = file.look();
    if let Some(fault) = file.fault(&caps) {
        let fix = r#"Write it as {"tierMap": {"<user id>": "guest"}}, or with an empty map to list nobody. It applies to the next task."#;
        return Some(Check::fail("tier_map", fault, fix));
    }
    let listed = match &caps.reading {
        Reading::Good { entries, .. } => entries.len(),
        _ => 0,
    };
    let detail = format!(
        "{listed} listed in {}; anyone else is at most {}",
        settings.tier_map.as_ref()?.display(),
        settings.tier.as_str()
    );
    Some(Check::pass("tier_map", detail))
}

/// A warning for a bridge that answers tasks, but cannot write to its owner.
pub fn unknown_agent(settings: &Settings) -> Option<String> {
    const WARNING: &str = "the agent's id is not known, so nothing reaches the owner's DM and no re-link can be asked \
                           for: set AGENT_MXID=@name:server";
    (settings.identity.agent_id().is_none()).then(|| WARNING.to_owned())
}

/// A warning for a map that lies beside the token, where it is not looked for.
pub fn unread_tier_map(settings: &Settings) -> Option<String> {
    let beside = settings
        .credential
        .file
        .as_ref()?
        .path
        .with_file_name("access.json");
    (beside.exists() && settings.tier_map.as_ref() != Some(&beside)).then(|| {
        let instead = match &settings.tier_map {
            Some(path) => format!("the tier map is {}", path.display()),
            None => {
                "set AG2_DEVICE_ENV to a file in that directory to make it the tier map".to_owned()
            }
        };
        format!("{} is not read: {instead}", beside.display())
    })
}

pub fn listener(address: SocketAddr, standing: &Standing) -> Check {
    match TcpListener::bind(address) {
        Ok(_) => Check::pass("listener", format!("{address} is free")),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse && standing.is_running() => {
            Check::pass(
                "listener",
                format!("{address} is in use, as it is while the bridge runs"),
            )
        }
        Err(error) => Check::fail(
            "listener",
            format!("cannot listen on {address}: {error}"),
            "Set REMOTE_BRIDGE_LISTEN to a free port on an address of this machine.",
        ),
    }
}

/// A running bridge may have other settings than this shell. One that was never started, or was stopped, is no fault.
pub fn bridge(standing: &Standing, settings: Option<&Settings>) -> Check {
    let (reason, path) = (standing.assessment.reason, &standing.status_file);
    let has_writer = gateway::read(path)
        .is_ok_and(|record| gateway::probe_writer(path, &record) == Writer::Living);
    let next_step = standing.next_step.as_deref().unwrap_or_default();
    let wanted = settings.map(|settings| settings.credential.url.to_string());
    if reason == Reason::WriterDead {
        Check::fail(
            "bridge",
            "not running, and it did not stop cleanly",
            next_step,
        )
    } else if !standing.is_running() && !has_writer {
        Check::pass(
            "bridge",
            "not running, so no task reaches the agent until it is started",
        )
    } else if let Some((used, wanted)) = standing
        .gateway
        .as_ref()
        .zip(wanted)
        .filter(|(used, wanted)| *used != wanted)
    {
        let detail = format!("running with {used}, but these settings say {wanted}");
        Check::fail(
            "bridge",
            detail,
            "Restart the bridge with these settings. It reads its URL only at start.",
        )
    } else if let Some(trouble) = standing.conditions.iter().find(stops_the_agent) {
        let detail = format!("running, but its agent cannot work: {}", trouble.message);
        Check::fail("bridge", detail, &trouble.fix)
    } else if matches!(reason, Reason::Serving | Reason::Starting) {
        Check::pass("bridge", format!("running ({reason})"))
    } else {
        let error = standing
            .error
            .as_ref()
            .map(|error| format!(": {error}"))
            .unwrap_or_default();
        let detail = format!("running, but not serving ({reason}){error}");
        Check::fail("bridge", detail, next_step)
    }
}

fn stops_the_agent(condition: &&gateway_status::Condition) -> bool {
    use gateway_bridge_core::conditions::Code;
    matches!(
        Code::named(&condition.code),
        Some(Code::AgentSignedOut | Code::AgentLimited | Code::AgentNotStarted)
    )
}

/// Where the directory is yet to be made, its nearest ancestor is tried. The file has no name for a worker to see.
fn try_writing(directory: &Path) -> io::Result<()> {
    let nearest = directory
        .ancestors()
        .find(|path| path.symlink_metadata().is_ok())
        .unwrap_or(directory);
    let mut file = tempfile::tempfile_in(nearest)?;
    file.write_all(&[1; TRIAL_BYTES])?;
    crate::os::syncs::flush(&file)
}
