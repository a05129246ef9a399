//! What the machine is told, and what it asks for.

use super::{HookStart, News};
use crate::cards::{CardId, CardReport, Change};
use crate::disk::{
    Activity, Fault, Findings, Inspection, Listing, Look, Lookup, Scan, Sight, Step, StepResult,
    Survey,
};
use crate::episodes::Notice;
use crate::host::Host;
use crate::link;
use crate::room_checks::{RoomCheckReport, Verdict};
use crate::sends::Subject;
use crate::tasks::Exit;
use crate::wire::failure::Failure;
use crate::wire::ids::LocalId;
use crate::wire::request::{Batch, Request, Response};

/// Something that happened.
#[derive(Debug)]
pub enum Event {
    /// One of the link's calls other than a poll ended.
    Link(link::Event),
    /// The poll ended.
    Polled(Result<Batch, Failure>),
    /// [`Action::Load`] ended.
    Loaded(Result<Survey, Fault>),
    /// [`Action::LookUp`] ended.
    LookedUp(Result<Findings, Fault>),
    /// [`Action::Write`] ended.
    Wrote(Vec<(Step, StepResult)>),
    /// Something happened to the file of this name in the results directory.
    Noticed(String, Activity),
    /// Some such events were lost, or a command has asked for a scan.
    EventsLost,
    /// The results directory was removed or renamed, so no more will come until it is scanned.
    WatchEnded,
    /// [`Action::Scan`] ended.
    Scanned(Result<Listing, Fault>),
    /// [`Action::Look`] ended.
    Looked {
        /// One for each look, in order.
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
    Replied(Subject, Result<Response, Failure>),
    /// [`Action::Wake`] ended.
    Woke(LocalId, HookStart),
    /// A hook that this process started has ended.
    HookEnded(LocalId, Exit),
    /// The command that answers tasks has ended by itself. The error says how it failed.
    CommandEnded(LocalId, Result<(), String>),
    /// A stop or a crash has ended that command, as these words say. It is not to blame.
    CommandCutShort(LocalId, String),
    /// [`Action::CheckHealth`] ended, with what the command printed or how it failed.
    HealthChecked(Result<String, String>),
    /// [`Action::Inspect`] ended.
    Inspected(Inspection),
    /// [`Action::Notify`] ended. The error says how the command failed.
    Notified(Result<(), String>),
    /// Time passed.
    Tick,
    /// The process is to exit.
    Stop,
    /// The process is to exit, and to leave the workspace to another that has taken it.
    Displaced,
}

/// Something for the driver to do. All but [`Action::Link`] and [`Action::Tell`] end in exactly one event.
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
    Wake(LocalId),
    /// Run the health command, and end it after this long.
    CheckHealth(std::time::Duration),
    /// Look the whole workspace over.
    Inspect,
    /// Run the notify command.
    Notify(Notice),
    /// Log and count this.
    Tell(News),
}
