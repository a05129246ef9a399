//! What the machine is told, and what it asks for.

use crate::disk::{
    Activity, Fault, Findings, Listing, Look, Lookup, Scan, Sight, Step, StepResult, Survey,
};
use crate::health::episodes::Alert;
use crate::health::{DiskWork, HookStart, Inspection};
use crate::host::{Host, RoomCheckReport, Verdict};
use crate::link;
use crate::log_events::LogEvent;
use crate::owner::cards::{CardReport, Change};
use crate::party::Party;
use crate::tasks::Exit;
use crate::turns::driver::{Order, Report};
use crate::wire::failure::Failure;
use crate::wire::ids::{CardId, LocalId};
use crate::wire::reply::{Batch, Reply};
use crate::wire::request::Request;
use crate::wire::subject::Subject;

/// Something that happened.
#[derive(Debug)]
pub enum Event {
    /// One of the link's calls other than a poll ended.
    Link(link::Event),
    /// The poll has brought these entries, and goes on. Report it only while [`super::Bridge::can_take_batch`].
    PollPart(Batch),
    /// The poll ended.
    Polled(Result<Batch, Failure>),
    /// [`Action::Load`] ended.
    Loaded(Result<Survey, Fault>),
    /// [`Action::LookUp`] ended.
    LookedUp(Result<Findings, Fault>),
    /// [`Action::Write`] ended.
    Wrote(Vec<(Step, StepResult)>),
    /// Something happened to the file of this name in the results directory.
    FileSeen(String, Activity),
    /// The watch on the results lost some events, or a command has asked for a scan.
    EventsLost,
    /// The results directory was removed or renamed, so no more will come until it is scanned.
    WatchEnded,
    /// [`Action::Scan`] ended.
    Scanned(Result<Listing, Fault>),
    /// [`Action::Look`] ended.
    Looked {
        /// What was seen of each file, in the order asked.
        sights: Vec<Sight>,
        /// The agent's id.
        agent_id: Option<String>,
        /// What the host's files say, if one of the files is a message.
        host: Option<Host>,
    },
    /// Something happened in the directory of approval cards.
    CardsTouched,
    /// [`Action::Cards`] ended.
    Cards(CardReport),
    /// Something happened in the directory in which the host asks about rooms.
    RoomChecksTouched,
    /// [`Action::RoomChecks`] ended.
    RoomChecks(RoomCheckReport),
    /// The ledger may be damaged or replaced, which the next write will show.
    LedgerDoubted,
    /// [`Action::Prune`] ended, having pruned this many tasks.
    Pruned(Result<usize, Fault>),
    /// More of a request's body has gone out, or of its reply has come.
    Progress(Subject),
    /// [`Action::Send`] ended.
    Replied(Subject, Reply),
    /// [`Action::Wake`] ended.
    Woke(LocalId, HookStart),
    /// A hook that this process started has ended.
    HookEnded(LocalId, Exit),
    /// Something happened in this task's turn.
    Turn(LocalId, Report),
    /// [`Action::CheckHealth`] ended, with what the command printed or how it failed.
    HealthChecked(Result<String, String>),
    /// [`Action::Inspect`] ended.
    Inspected(Inspection),
    /// [`Action::Notify`] ended. The error says how the command failed.
    Notified(Result<(), String>),
    /// Time passed.
    Tick,
    /// The process is to exit, once it has ended the agent's turns and had a moment to tell their senders. Go on
    /// driving it until [`super::Bridge::next_deadline`] gives `None`.
    StopWanted,
    /// The process is to exit now.
    Stop,
    /// The process is to exit, and to leave the workspace to another that has taken it.
    Displaced,
}

/// Something for the driver to do. All but [`Action::Link`], [`Action::Turn`] and [`Action::Log`] end in exactly one event.
#[derive(Debug)]
pub enum Action {
    /// Do as the link asks, and abandon each call for which [`link::Link::awaits`] turns false.
    Link(link::Action),
    /// Find out what the last process left.
    Load,
    /// Find out what is known of some tasks.
    LookUp(Lookup),
    /// Do these with [`crate::disk::perform`].
    Write(Vec<Step>),
    /// List the results directory, with a watch on it first so that nothing falls between the two.
    Scan(Scan),
    /// Look at these files, and read those that are whole.
    Look(Vec<Look>),
    /// Make these changes to approval cards, under their lock, and then read all of them.
    Cards(Vec<(CardId, Change)>),
    /// Write these verdicts for the host, and then read the requests that wait.
    RoomChecks(Vec<Verdict>),
    /// Remove the text and files of the tasks that ended at least this long ago.
    Prune(std::time::Duration),
    /// Make a request.
    Send(Subject, Request),
    /// Start the wake hook for a task.
    Wake(LocalId, Party),
    /// Have the agent's driver do this.
    Turn(Order),
    /// Run the health command, and end it after this long.
    CheckHealth(std::time::Duration),
    /// Look the whole workspace over.
    Inspect,
    /// Run the notify command.
    Notify(Alert),
    /// Log and count this.
    Log(LogEvent),
}

impl Event {
    /// The disk work that it ends.
    pub(super) fn disk_work(&self) -> Option<DiskWork> {
        Some(match self {
            Self::Loaded(_) | Self::LookedUp(_) | Self::Wrote(_) => DiskWork::Job,
            Self::Scanned(_) => DiskWork::Scan,
            Self::Looked { .. } => DiskWork::Look,
            Self::Cards(_) => DiskWork::Cards,
            Self::RoomChecks(_) => DiskWork::RoomChecks,
            Self::Inspected(_) => DiskWork::Inspection,
            _ => return None,
        })
    }
}

impl Action {
    /// The disk work that it begins.
    pub(super) fn disk_work(&self) -> Option<DiskWork> {
        Some(match self {
            Self::Load | Self::LookUp(_) | Self::Write(_) => DiskWork::Job,
            Self::Scan(_) => DiskWork::Scan,
            Self::Look(_) => DiskWork::Look,
            Self::Cards(_) => DiskWork::Cards,
            Self::RoomChecks(_) => DiskWork::RoomChecks,
            Self::Inspect => DiskWork::Inspection,
            _ => return None,
        })
    }
}
