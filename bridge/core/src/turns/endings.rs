//! How a turn ends, and what its sender and the owner hear.
//!
//! How it ended reaches the ledger before its result is written, so no restart takes a notice for an answer.

use std::time::Duration;

use super::driver::{Order, Outcome};
use super::line::Seat;
use super::{Run, Stage, Turns, in_words};
use crate::conditions::Code;
use crate::disk::{Known, RESULT_LIMIT, Step};
use crate::journal::Need;
use crate::tasks::{End, Happening, Notice, Phase, Save};
use crate::text::display;
use crate::text::markers::{Answer, Skip};
use crate::text::proactive::NoteKind;
use crate::text::redact::redact;
use crate::text::tier::Tier;
use crate::wire::ids::LocalId;

/// How long an agent has to obey a cancel. The kill then fits in the ten seconds that a stop may take.
const TO_OBEY: Duration = Duration::from_secs(7);
/// The most of an agent's own words that go in a story, a condition or a note, in characters.
const LONGEST_REASON: usize = 400;

/// Why the bridge is stopping a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    /// A person said so.
    Stop,
    Timeout,
    /// The bridge is about to exit.
    Exit,
}

impl Turns<'_> {
    /// Kills every turn, since the bridge is about to exit. Those that have not started run after the next start.
    pub fn close_down(&mut self) {
        self.state.is_closing = true;
        for id in Vec::from_iter(self.state.runs.keys().cloned()) {
            match self.state.running_mut(&id) {
                Some(running) => {
                    let why = running.halt.map_or(Halt::Exit, |(why, _)| why);
                    running.halt = Some((why, None));
                    self.withdraw_approvals(&id);
                    self.state.orders.push_back(Order::Kill(id));
                }
                None => {
                    if let Some(run) = self.state.runs.remove(&id) {
                        self.put_back(&id, run.seat);
                    }
                }
            }
        }
    }

    /// Takes up a task that was running when the last process ended.
    pub fn resume_running(&mut self, id: &LocalId) {
        self.close_posts_from_before(id);
        self.journal.lookups.add(id.clone(), Need::Unanswered);
    }

    /// Takes up a task that has neither an answer nor a turn under way. One that has had its turn never runs again.
    pub fn handle_unanswered(&mut self, id: &LocalId, known: &Known) {
        if known.files.result.is_some() || self.state.runs.contains_key(id) {
            return;
        }
        let is_in_line = self.state.line.contains(id);
        match self.task(id).map(|task| task.phase()) {
            Some(Phase::Running) => self.handle_halt(id, Halt::Exit, ""),
            Some(Phase::Queued { .. }) if !is_in_line => self.handle_published(id),
            _ => {}
        }
    }

    /// Stops a task's turn, or sees that it never starts. `notice` is what the sender of one that has not started reads.
    pub(super) fn stop(&mut self, id: &LocalId, notice: Option<Notice>) {
        match self.state.running_mut(id) {
            Some(_) => self.halt(id, Halt::Stop),
            None => self.cancel_unstarted(id, End::Stopped, notice),
        }
    }

    pub(super) fn cancel_unstarted(&mut self, id: &LocalId, end: End, notice: Option<Notice>) {
        let has_place = self.state.runs.remove(id).is_some();
        match self.task(id).map(|task| task.phase()) {
            Some(Phase::Queued { .. }) => self.close(id, end, notice),
            Some(Phase::Running) if has_place => self.close(id, end, notice),
            // Its file is still to be published, and it is closed then.
            Some(Phase::Fetching(_) | Phase::Publishing(_)) => {
                if let Some(turn) = self.turn_mut(id, Save::Now) {
                    (turn.end, turn.notice) = (Some(end), notice);
                }
            }
            _ => {}
        }
    }

    fn halt(&mut self, id: &LocalId, why: Halt) {
        let kill_at = self.now.steady + TO_OBEY;
        if let Some(running) = self.state.running_mut(id).filter(|it| it.halt.is_none()) {
            running.halt = Some((why, Some(kill_at)));
            self.state.orders.push_back(Order::Cancel(id.clone()));
            self.withdraw_approvals(id);
        }
    }

    pub(super) fn enforce_limits(&mut self, id: &LocalId) {
        let now = self.now.steady;
        // The gateway has taken a result from someone else, or the task was given up.
        let is_over = self.task(id).is_none_or(|task| task.phase().has_ended());
        let Some(running) = self.state.running_mut(id) else {
            return;
        };
        match &mut running.halt {
            Some((_, kill_at)) if kill_at.is_some_and(|at| at <= now) => {
                *kill_at = None;
                self.state.orders.push_back(Order::Kill(id.clone()));
            }
            Some(_) => {}
            // A turn may write its own result and work on, but the owner is not asked about a task that has ended.
            None if running.approvals.are_open() && is_over => self.halt(id, Halt::Stop),
            None if running.limit <= now && !running.approvals.are_open() => {
                self.halt(id, Halt::Timeout)
            }
            None => {}
        }
    }

    pub(super) fn handle_outcome(&mut self, id: &LocalId, outcome: Outcome) {
        self.withdraw_approvals(id);
        let Some(Run {
            seat,
            stage: Stage::Running(running),
        }) = self.state.runs.remove(id)
        else {
            return;
        };
        let halt = running.halt.map(|(why, _)| why);
        let took = in_words(self.now.steady - running.since);
        let last_words = match (&outcome, halt) {
            (Outcome::Answered(_), _) => format!("Finished after {took}."),
            _ => format!("Stopped after {took}."),
        };
        self.end_progress(&running.progress, last_words);
        if self.worker.remembers {
            self.state
                .warm
                .insert(seat.conversation.clone(), self.now.steady);
        }
        match (outcome, halt) {
            (Outcome::Answered(text), _) if !is_blank(&text) => {
                self.end_outage();
                self.monitor.clear(Code::CommandFailing);
                self.answer(id, text);
            }
            (Outcome::Taken, _) => self.leave_to_another_worker(id),
            (Outcome::RunBefore, _) => self.handle_halt(id, Halt::Exit, ""),
            (
                Outcome::Unable {
                    has_acted: false, ..
                },
                Some(Halt::Exit),
            ) => self.put_back(id, seat),
            (Outcome::Answered(said) | Outcome::Cancelled(said), Some(why)) => {
                self.handle_halt(id, why, &said)
            }
            (_, Some(why)) => self.handle_halt(id, why, ""),
            (Outcome::Answered(_), None) => {
                self.end_outage();
                self.fail(id, "gave no answer", Notice::GaveNoAnswer, "");
            }
            // Codex ends its turn so when it is denied.
            (Outcome::Cancelled(said), None) => {
                self.end_early(id, End::Stopped, Notice::StoppedByAgent, &said)
            }
            (Outcome::TooLong, None) => {
                let how = format!("was stopped after saying {} MiB", RESULT_LIMIT >> 20);
                self.fail(id, &how, Notice::SaidTooMuch, "");
            }
            (Outcome::Failed(how), None) => {
                self.end_outage();
                self.fail(id, &how, Notice::AgentFailed, "");
            }
            (
                Outcome::Unable {
                    why,
                    words,
                    has_acted,
                },
                None,
            ) => {
                let words = reason(&words);
                self.note(
                    id,
                    Happening::CommandFailed(format!("could not work: {words}")),
                );
                self.begin_outage(id, why, words);
                match has_acted {
                    true => self.end_early(id, End::Failed, Notice::Interrupted, ""),
                    false => self.put_back(id, seat),
                }
            }
        }
    }

    fn handle_halt(&mut self, id: &LocalId, why: Halt, said: &str) {
        match why {
            Halt::Stop => self.end_early(id, End::Stopped, Notice::Stopped, said),
            Halt::Timeout => {
                let seconds = self.worker.timeout.as_secs();
                let how = format!("was stopped after {seconds} s, the limit of --exec-timeout");
                self.fail(id, &how, Notice::TookTooLong, said);
            }
            // The agent is not to blame, so there is no condition.
            Halt::Exit => {
                let how = "was cut short because the bridge stopped".to_owned();
                self.note(id, Happening::CommandFailed(how));
                self.end_early(id, End::Failed, Notice::Interrupted, said);
            }
        }
    }

    /// `how` completes "the agent". It may quote the sender, so only the owner's DM and the task's story have it.
    fn fail(&mut self, id: &LocalId, how: &str, notice: Notice, said: &str) {
        let how = reason(how);
        if !self.monitor.holds(Code::CommandFailing) {
            let block = display::code_block(&how);
            self.tell_owner(id, &format!("I could not answer {id}. The agent:\n{block}\nI will not report more failures until it has answered again."));
        }
        let detail = format!("the agent failed to answer {id}");
        self.monitor
            .find(Code::CommandFailing, Some(detail), self.now);
        self.note(id, Happening::CommandFailed(how));
        self.end_early(id, End::Failed, notice, said);
    }

    /// Ends a turn that did not finish. What the agent had said goes before the notice, under the same guard.
    fn end_early(&mut self, id: &LocalId, end: End, notice: Notice, said: &str) {
        if !self.is_running(id) {
            return;
        }
        if !matches!(Answer::parse(said), Answer::Text(_)) {
            return self.close(id, end, Some(notice));
        }
        if let Some(turn) = self.turn_mut(id, Save::Now) {
            turn.end = Some(end);
        }
        let most = RESULT_LIMIT as usize - notice.words().len() - 16;
        let said = said[..said.floor_char_boundary(most)].trim_end();
        let fences = said.lines().filter(|line| line.starts_with("```")).count();
        let fence = if fences % 2 == 1 { "\n```" } else { "" };
        self.answer(id, format!("{said}{fence}\n\n({})", notice.words()));
    }

    /// Has the text written as the task's result, unless another has come meanwhile.
    fn answer(&mut self, id: &LocalId, mut text: String) {
        if !self.is_running(id) {
            return;
        }
        // The guard withholds an answer that shows where the owner keeps their files.
        if self.task(id).is_some_and(|task| task.tier() < Tier::Owner) {
            text = relative_to(&self.worker.directory, &text);
        }
        self.journal
            .backlog
            .add(Step::LeaveResult(id.clone(), text));
    }

    /// Ends a task with no result file. The notice, if there is one, closes its lease.
    pub(super) fn close(&mut self, id: &LocalId, end: End, notice: Option<Notice>) {
        self.state.line.remove(id);
        if self.task(id).is_some_and(|task| !task.phase().has_ended()) {
            (self.journal).close_task(id, end, notice, self.monitor, self.now);
        }
    }

    /// Has a task wait again whose turn did nothing.
    fn put_back(&mut self, id: &LocalId, seat: Seat) {
        if let Some(task) = self.journal.tasks.change(id, Save::Now) {
            task.undo_turn();
        }
        self.join_line(id, seat);
    }

    pub(super) fn leave_to_another_worker(&mut self, id: &LocalId) {
        if let Some(task) = self.journal.tasks.change(id, Save::Now) {
            task.undo_turn();
            task.turn = None;
        }
    }

    /// Leaves a message for the owner's DM. It waits on disk until there is one.
    pub(super) fn tell_owner(&mut self, id: &LocalId, words: &str) {
        let first = self.task(id).map_or(id, |task| task.first_id());
        let note = NoteKind::Agent.note(first, words);
        self.journal.backlog.add(Step::LeaveNote(id.clone(), note));
    }

    pub(super) fn is_running(&self, id: &LocalId) -> bool {
        self.task(id)
            .is_some_and(|task| *task.phase() == Phase::Running)
    }

    fn note(&mut self, id: &LocalId, what: Happening) {
        self.journal.tasks.note(id, what, self.now.wall);
    }
}

/// A result that has only markers is taken for silence. Only silence that the agent asked for is an answer.
fn is_blank(text: &str) -> bool {
    Answer::parse(text) == Answer::Skip(Skip::NoSend)
        && !text.to_ascii_lowercase().contains(&Skip::NoSend.marker())
}

/// The start of an agent's words, on one line and with no secret.
fn reason(words: &str) -> String {
    let words = Vec::from_iter(words.split_whitespace().take(LONGEST_REASON)).join(" ");
    crate::text::flatten::printable(&redact(&words).0, LONGEST_REASON)
}

/// The text with each path in a directory made relative to it. `names` are that directory's absolute paths.
fn relative_to(names: &[String], text: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "-_~".contains(c);
    let names = names.iter().map(|name| name.trim_end_matches('/'));
    names
        .filter(|name| !name.is_empty())
        .fold(text.to_owned(), |text, name| {
            let (mut relative, mut from) = (String::with_capacity(text.len()), 0);
            for (at, _) in text.match_indices(name) {
                let after = &text[at + name.len()..];
                let goes_on = after.trim_start_matches('.').starts_with(is_in_name);
                // A path that leads out of the directory, or only starts like it, is still for the guard to find.
                if text[..at].ends_with(is_in_name) || goes_on || after.starts_with("/..") {
                    continue;
                }
                let is_inside = after
                    .strip_prefix('/')
                    .is_some_and(|rest| rest.starts_with(|c: char| !c.is_whitespace() && c != '/'));
                relative.extend([&text[from..at], if is_inside { "" } else { "." }]);
                from = at + name.len() + usize::from(is_inside);
            }
            relative + &text[from..]
        })
}
