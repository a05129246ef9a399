//! What is wrong, and since when. Every fault on a message's way takes this one path.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::retry::Streak;
use crate::text::flatten::printable;
use crate::time::{Instant, Moment};

/// The most characters of a condition's line that leave the process.
const LONGEST_MESSAGE: usize = 500;

/// A kind of trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    /// Tasks cannot be stored, so none is acknowledged.
    Storage,
    /// The results directory cannot be listed.
    ResultsDirectory,
    /// An inspection found a directory that cannot be used.
    Directory,
    /// Work on the disk neither ends nor fails.
    DiskHung,
    /// What became of tasks and messages cannot be written down.
    Record,
    /// The ledger was damaged, and what could be read of it was salvaged.
    LedgerDamaged,
    /// Finished files cannot be moved to the archives or aside.
    PutAway,
    /// A state file that other programs read cannot be written.
    SharedFile,
    /// The approval cards cannot be read or changed.
    Cards,
    /// There are more approval cards than are read at once.
    CardsUnread,
    /// The status file cannot be replaced.
    StatusFile,
    /// The disk is nearly full.
    LowDisk,
    /// A poll's reply was past the limit, and no task has come since.
    PollTooLarge,
    /// Between good polls, replies keep coming that hold nothing usable.
    PollUnreadable,
    /// The tier map cannot be trusted.
    TierMap,
    /// The last wake hook to end did not start, or failed.
    HookFailing,
    /// The last run of the command that answers tasks failed.
    CommandFailing,
    /// The built-in worker's agent has no valid login.
    AgentSignedOut,
    /// Its quota or credit is spent.
    AgentLimited,
    /// Its model is overloaded or out of reach.
    AgentOverloaded,
    /// Its program cannot be started.
    AgentNotStarted,
    /// The last run of the health command failed.
    HealthFailing,
    /// The agent has not answered a task in time.
    TaskOverdue,
    /// A task was served again, and no file shows that the agent has it.
    TaskFileMissing,
    /// A voice ask is kept from the agent.
    AskHeld,
    /// A task's result stays blank.
    BlankResult,
    /// What looks like a task's result has another name.
    MisnamedResult,
    /// A result or a message cannot be read.
    UnreadableResult,
    /// Acks, answers or messages wait to be tried again.
    SendsFailing,
    /// A message for the owner waits, since there is no private room with them.
    NoOwnerRoom,
    /// A voice result waits, since the agent and the owner are not both seen in its room.
    VoiceResultHeld,
    /// The host's questions about rooms cannot be read or answered.
    RoomChecksFailing,
    /// Something of a sender's was lately refused, since it was past a limit.
    LimitReached,
    /// Results lie in `undelivered/`.
    SetAside,
}

/// What is said of a kind of trouble.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Its code outside the process. It never changes.
    pub word: &'static str,
    /// `human` or `wait`.
    pub action: &'static str,
    /// How long it must last before it is more than a line in the log.
    pub news_after: Duration,
    /// What a person can do.
    pub fix: &'static str,
    /// What is true once it is over.
    pub over: &'static str,
}

impl Code {
    /// Every code.
    pub const ALL: [Self; 34] = [
        Self::Storage,
        Self::ResultsDirectory,
        Self::Directory,
        Self::DiskHung,
        Self::Record,
        Self::LedgerDamaged,
        Self::PutAway,
        Self::SharedFile,
        Self::Cards,
        Self::CardsUnread,
        Self::StatusFile,
        Self::LowDisk,
        Self::PollTooLarge,
        Self::PollUnreadable,
        Self::TierMap,
        Self::HookFailing,
        Self::CommandFailing,
        Self::AgentSignedOut,
        Self::AgentLimited,
        Self::AgentOverloaded,
        Self::AgentNotStarted,
        Self::HealthFailing,
        Self::TaskOverdue,
        Self::TaskFileMissing,
        Self::AskHeld,
        Self::BlankResult,
        Self::MisnamedResult,
        Self::UnreadableResult,
        Self::SendsFailing,
        Self::NoOwnerRoom,
        Self::VoiceResultHeld,
        Self::RoomChecksFailing,
        Self::LimitReached,
        Self::SetAside,
    ];

    /// What is said of it.
    pub fn kind(self) -> Kind {
        const WRITABLE: &str =
            "Free some space on that disk, or make the path a directory that can be written.";
        let kind = |word, news_after_s, fix, over| Kind {
            word,
            action: "human",
            news_after: Duration::from_secs(news_after_s),
            fix,
            over,
        };
        let storage = |fix, over| kind(gateway_status::cause::STORAGE, 0, fix, over);
        match self {
            Self::Storage => storage(WRITABLE, "tasks can be stored again"),
            Self::ResultsDirectory => {
                storage(WRITABLE, "the results directory can be listed again")
            }
            Self::Directory => storage(WRITABLE, "the directories can be used again"),
            Self::DiskHung => storage(
                "Check the disk or the network mount that holds the workspace.",
                "the disk answers again",
            ),
            Self::Record => kind(
                "records_unwritable",
                10,
                WRITABLE,
                "the records can be written again",
            ),
            Self::LedgerDamaged => kind(
                "ledger_damaged",
                0,
                "Check that disk, and `remote-gateway-bridge tasks` for any in the state `unknown`. Then delete the damaged copy.",
                "the damaged copy of the ledger is gone",
            ),
            Self::PutAway => kind(
                "archive_failing",
                30,
                WRITABLE,
                "finished files can be moved again",
            ),
            Self::SharedFile => kind(
                "state_file_unwritable",
                30,
                WRITABLE,
                "the files that other programs read can be written again",
            ),
            Self::Cards => kind(
                "cards_failing",
                30,
                "Make state/hitl/requirements a directory that can be written, and end any program that keeps its .lock.",
                "the approval cards can be read and changed again",
            ),
            Self::CardsUnread => kind(
                "cards_unread",
                0,
                "Find the program that files so many in state/hitl/requirements, and end or remove those that are not needed.",
                "every approval card is read again",
            ),
            Self::StatusFile => kind(
                "status_unwritable",
                30,
                WRITABLE,
                "the status file can be written again",
            ),
            Self::LowDisk => kind(
                "disk_low",
                0,
                "Free some space on that disk.",
                "the disk has room again",
            ),
            Self::PollTooLarge => kind(
                "poll_too_large",
                0,
                "Tell the gateway's operator, and look for a proxy that changes its replies.",
                "no poll is past the size limit any more",
            ),
            Self::PollUnreadable => kind(
                "poll_unreadable",
                0,
                "Tell the gateway's operator, and look for a proxy that changes its replies.",
                "no poll is unreadable any more",
            ),
            Self::TierMap => kind(
                "tier_map_broken",
                0,
                r#"Write it as {"tierMap": {"<user id>": "guest"}}. It applies to the next task."#,
                "the tier map can be read again",
            ),
            Self::HookFailing => kind(
                "hook_failing",
                0,
                "`remote-gateway-bridge tasks ID` shows what it printed. Mend REMOTE_TASK_ON_TASK: the next hook that succeeds ends this.",
                "the wake hook works again",
            ),
            Self::CommandFailing => kind(
                "exec_failing",
                0,
                "`remote-gateway-bridge tasks ID` shows what it printed. Mend the agent or its command: its next answer ends this.",
                "the agent answers again",
            ),
            Self::AgentSignedOut => kind(
                "agent_signed_out",
                0,
                "Sign the agent in again on its machine, as the user who runs the bridge. Messages that wait are then answered.",
                "the agent is signed in again",
            ),
            Self::AgentLimited => kind(
                "agent_limited",
                0,
                "Add credit or raise the agent's limit, or wait until that resets. Messages that wait are then answered.",
                "the agent is within its limit again",
            ),
            Self::AgentOverloaded => Kind {
                action: "wait",
                ..kind(
                    "agent_overloaded",
                    0,
                    "The bridge keeps trying. Look at the model's status page and this machine's network if it lasts.",
                    "the agent reaches its model again",
                )
            },
            Self::AgentNotStarted => kind(
                "agent_not_started",
                10,
                "Install the agent's program or mend its path, or run `service install` again. Messages that wait are then answered.",
                "the agent can be started again",
            ),
            Self::HealthFailing => kind(
                "health_failing",
                0,
                "Run REMOTE_HEALTH_COMMAND yourself to see what it prints. The bridge tries it again each minute.",
                "the health command works again",
            ),
            Self::TaskOverdue => kind(
                "task_overdue",
                0,
                "See that the worker runs. To give a task up, write `[no-send]` as its result.",
                "no task is overdue any more",
            ),
            Self::TaskFileMissing => kind(
                "task_file_missing",
                0,
                "Unless a worker is busy with it, put its file back, or write a result that asks its sender to send it again.",
                "no task lacks its file any more",
            ),
            Self::AskHeld => kind(
                "ask_held",
                0,
                "If its sender's tier was lowered by mistake, raise it again. If the gateway does not confirm it, tell the gateway's operator.",
                "no voice ask is held any more",
            ),
            Self::BlankResult => kind(
                "result_blank",
                0,
                "Write the answer in that file, or `[no-send]` to close the task without one.",
                "no result is blank any more",
            ),
            Self::MisnamedResult => kind(
                "result_misnamed",
                0,
                "Rename it, and have the worker write results as <id>.txt.",
                "no result is misnamed any more",
            ),
            Self::UnreadableResult => kind(
                "result_unreadable",
                30,
                "Make it a file that the bridge's user can read.",
                "no result is unreadable any more",
            ),
            Self::SendsFailing => Kind {
                action: "wait",
                ..kind(
                    "sends_failing",
                    600,
                    "The bridge keeps trying. Tell the gateway's operator if it lasts.",
                    "nothing waits to be tried again any more",
                )
            },
            Self::NoOwnerRoom => kind(
                "no_owner_room",
                60,
                "As the agent's owner, open a direct chat with it, and let nobody else in. AGENT_MXID must have its id.",
                "no message waits for the owner's room any more",
            ),
            Self::VoiceResultHeld => kind(
                "voice_result_held",
                60,
                "Have the agent and its owner join the room that the file names, or remove the file from the results directory.",
                "no voice result is held any more",
            ),
            Self::RoomChecksFailing => kind(
                "room_checks_failing",
                30,
                WRITABLE,
                "voice sessions' rooms can be confirmed again",
            ),
            Self::LimitReached => kind(
                "limit_reached",
                0,
                "`remote-gateway-bridge tasks ID` shows the sender. `prune` frees the space of attachments, and `outbox` decides reviews.",
                "no sender has reached a limit for half an hour",
            ),
            Self::SetAside => kind(
                "results_set_aside",
                0,
                "`remote-gateway-bridge outbox` says why. Resend each file, or move it out of that directory.",
                "no result lies set aside any more",
            ),
        }
    }

    /// The first code that has this word.
    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|code| code.kind().word == word)
    }

    /// Whether a task taken now could get no answer, so that polling pauses and the link reads down.
    pub fn stalls_link(self) -> bool {
        self.kind().word == gateway_status::cause::STORAGE
    }
}

/// One kind of trouble, while it lasts.
#[derive(Debug)]
pub struct Condition {
    /// When it began, in Unix seconds.
    pub since: u64,
    /// Its latest instance.
    pub detail: Detail,
    began: Instant,
    pub(crate) last_seen: Instant,
    occurrences: Streak,
}

/// An instance of a trouble, in words for a person. It holds nothing that a sender wrote.
#[derive(Clone, Debug, Default)]
pub struct Detail {
    /// What cannot be done, if some work has failed.
    work: Option<String>,
    pub(crate) cause: String,
}

impl Detail {
    /// `work` completes "cannot".
    pub(crate) fn cannot(work: &str, cause: impl fmt::Display) -> Self {
        Self {
            work: Some(work.to_owned()),
            cause: cause.to_string(),
        }
    }
}

impl From<String> for Detail {
    fn from(cause: String) -> Self {
        Self { work: None, cause }
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.work
            .iter()
            .try_for_each(|work| write!(formatter, "cannot {work}: "))?;
        formatter.write_str(&self.cause)
    }
}

/// Every condition that holds.
#[derive(Debug, Default)]
pub struct Conditions(BTreeMap<Code, Condition>);

impl Conditions {
    /// Notes an occurrence. Gives their count when this one is worth a line in the log.
    pub(crate) fn raise(&mut self, code: Code, detail: Detail, now: Moment) -> Option<u32> {
        let new = || Condition {
            since: now.seconds(),
            detail: Detail::default(),
            began: now.steady,
            last_seen: now.steady,
            occurrences: Streak::default(),
        };
        let condition = self.0.entry(code).or_insert_with(new);
        (condition.detail, condition.last_seen) = (detail, now.steady);
        condition.occurrences.extend()
    }

    /// True if it held until now.
    pub(crate) fn clear(&mut self, code: Code) -> bool {
        self.0.remove(&code).is_some()
    }

    /// The condition with this code, if it holds.
    pub fn get(&self, code: Code) -> Option<&Condition> {
        self.0.get(&code)
    }

    /// All that hold.
    pub fn iter(&self) -> impl Iterator<Item = (Code, &Condition)> {
        self.0.iter().map(|(code, condition)| (*code, condition))
    }

    /// The conditions that have lasted long enough to be news, one for each code that the status file shows.
    pub fn news(&self, now: Instant) -> Vec<gateway_status::Condition> {
        let mut news: Vec<_> = self
            .iter()
            .map(|(code, condition)| (code.kind(), condition))
            .filter(|(kind, condition)| now - condition.began >= kind.news_after)
            .map(|(kind, condition)| {
                let message = printable(&condition.detail.to_string(), LONGEST_MESSAGE);
                gateway_status::Condition::new(
                    kind.word,
                    condition.since,
                    kind.action,
                    &message,
                    kind.fix,
                )
            })
            .collect();
        news.dedup_by(|a, b| a.code == b.code);
        news
    }
}
