//! The agent and its driver, which obey the core's orders well or badly.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::turns::driver::{Inability, Job, Order, Outcome, Report, Wish, Work};
use gateway_bridge_core::wire::ids::LocalId;

use super::PRIVATE;
use crate::disk::Dir;
use crate::world::World;

#[derive(Default)]
pub struct Agent {
    /// The turns that the driver has, until it has reported their end.
    pub running: BTreeMap<LocalId, Turn>,
    /// Why it cannot work just now.
    inability: Option<Inability>,
    /// How many turns it has been given.
    turns: u64,
}

pub struct Turn {
    /// Tells it from another try at the same task.
    pub number: u64,
    pub job: Job,
    pub since: Duration,
    /// The requests for permission that wait for a decision.
    pub wishes: BTreeSet<u32>,
    pub ignores_cancel: bool,
    pub is_cancelled: bool,
    has_acted: bool,
    last_wish: u32,
    steps_left: u8,
}

impl Agent {
    pub fn is_busy(&self) -> bool {
        !self.running.is_empty()
    }
}

impl World {
    pub(super) fn plan_inabilities(&mut self, span: Duration) {
        use Inability::*;
        for _ in 0..self.random.u8(..3) {
            let why = match self.turns.settings().remembers {
                true => [SignedOut, Limited, Overloaded, NotStarted][self.random.usize(..4)],
                false => NotStarted,
            };
            let at = self.between(0, span.as_millis() as u64) * self.random.u32(..4).min(1);
            let longest = if self.random.bool() { 2_000 } else { 60_000 };
            let end = span.min(at + self.between(1, longest));
            self.after(at, move |world| world.turns.agent.inability = Some(why));
            self.after(end, |world| world.turns.agent.inability = None);
        }
    }

    pub fn obey(&mut self, order: Order) {
        self.check_order_to_agent(&order);
        match order {
            Order::Start(job) => self.start_turn(*job),
            Order::Cancel(id) => self.cancel_turn(&id, false),
            Order::Kill(id) => self.cancel_turn(&id, true),
            Order::Decide(id, number, _) => {
                let turn = self.turns.agent.running.get_mut(&id);
                if turn.is_some_and(|turn| turn.wishes.remove(&number) && turn.wishes.is_empty()) {
                    self.in_turn(&id, 300, Self::take_step);
                }
            }
            Order::Close(_) => {}
        }
    }

    fn start_turn(&mut self, job: Job) {
        self.turns.agent.turns += 1;
        let id = job.id.clone();
        let turn = Turn {
            number: self.turns.agent.turns,
            since: self.awake,
            wishes: BTreeSet::new(),
            ignores_cancel: self.turns.settings().remembers && self.misbehaves(2),
            is_cancelled: false,
            has_acted: false,
            last_wish: 0,
            steps_left: self.random.u8(..4),
            job,
        };
        self.turns.agent.running.insert(id.clone(), turn);
        self.in_turn(&id, 20, Self::claim);
        self.crash_soon();
    }

    /// Renames the task's file as the driver does, and has the agent begin.
    fn claim(&mut self, id: &LocalId) {
        let (queued, claimed) = (id.file_name(), format!("{id}.claimed-exec"));
        if self.disk.inode(Dir::Results, &queued).is_some() {
            return self.end_turn(id, Outcome::Taken);
        } else if self.disk.inode(Dir::Tasks, &claimed).is_some() {
            return self.end_turn(id, Outcome::RunBefore);
        } else if self.faults.use_queue().is_err() {
            return self.be_unable(id, Inability::NotStarted);
        } else if let Some(why) = self.turns.agent.inability {
            return self.be_unable(id, why);
        }
        if !(self.disk).rename((Dir::Tasks, &queued), (Dir::Tasks, &claimed)) {
            self.disk.create(Dir::Tasks, &claimed, "", self.unix_time());
        }
        self.disk.sync_dir(Dir::Tasks);
        self.check_run(id);
        if self.turns.settings().remembers {
            self.open_session(id);
        }
        self.in_turn(id, 300, Self::take_step);
    }

    fn open_session(&mut self, id: &LocalId) {
        let earlier = self.turns.agent.running[id].job.session.clone();
        let session = match earlier {
            Some(session) if !self.misbehaves(6) => {
                self.count("sessions resumed");
                session
            }
            Some(_) => {
                self.count("sessions lost");
                format!("session of {id}")
            }
            None => format!("session of {id}"),
        };
        self.report(id, Report::Opened(session));
    }

    fn take_step(&mut self, id: &LocalId) {
        let (speaks_acp, way) = (self.turns.settings().remembers, self.random.u8(..16));
        let (is_rough, inability) = (self.misbehaves(1), self.turns.agent.inability);
        let Some(turn) = self.turns.agent.running.get_mut(id) else {
            return;
        };
        if turn.steps_left == 0 || !is_rough {
            return self.end_turn(id, Outcome::Answered(format!("<answer {id}> end")));
        }
        turn.steps_left -= 1;
        match (way, inability) {
            (_, Some(why)) if speaks_acp && turn.has_acted => self.be_unable(id, why),
            (0, _) => self.count("turns that hung"),
            (1, _) => self.end_turn(id, Outcome::Failed(format!("died: {PRIVATE}"))),
            (2, _) => self.end_turn(id, Outcome::Answered(String::new())),
            (3..9, _) if speaks_acp && !turn.is_cancelled => self.ask_permission(id),
            _ => {
                turn.has_acted = true;
                if speaks_acp {
                    self.report(id, Report::Working(Work::Running, PRIVATE.to_owned()));
                }
                let longest = [300, 8_000, 80_000][self.random.usize(..3)];
                self.in_turn(id, longest, Self::take_step);
            }
        }
    }

    fn ask_permission(&mut self, id: &LocalId) {
        for _ in 0..self.random.u8(1..3) {
            let Some(turn) = self.turns.agent.running.get_mut(id) else {
                return;
            };
            (turn.last_wish, turn.has_acted) = (turn.last_wish + 1, true);
            let (number, work) = (turn.last_wish, Work::Running);
            turn.wishes.insert(number);
            let detail = format!("{PRIVATE} <wish {id} {number}>");
            let wish = Wish {
                number,
                work,
                detail,
            };
            self.report(id, Report::Wants(wish));
        }
    }

    fn cancel_turn(&mut self, id: &LocalId, is_kill: bool) {
        let Some(turn) = self.turns.agent.running.get_mut(id) else {
            return;
        };
        turn.is_cancelled = true;
        turn.wishes.clear();
        if turn.ignores_cancel && !is_kill {
            return self.count("cancels ignored");
        }
        let said = match turn.has_acted {
            true => format!("So far: <half {id}>"),
            false => String::new(),
        };
        self.in_turn(id, if is_kill { 100 } else { 1_000 }, |world, id| {
            world.end_turn(id, Outcome::Cancelled(said))
        });
    }

    fn be_unable(&mut self, id: &LocalId, why: Inability) {
        self.count("turns that could not work");
        let (words, has_acted) = (PRIVATE.to_owned(), self.turns.agent.running[id].has_acted);
        let outcome = Outcome::Unable {
            why,
            words,
            has_acted,
        };
        self.end_turn(id, outcome);
    }

    fn end_turn(&mut self, id: &LocalId, outcome: Outcome) {
        self.report(id, Report::Ended(outcome));
    }

    fn report(&mut self, id: &LocalId, report: Report) {
        self.note_report(id, &report);
        if matches!(report, Report::Ended(_)) {
            self.turns.agent.running.remove(id);
        }
        self.tell(Event::Turn(id.clone(), report));
    }

    /// Schedules something, within so many milliseconds, that happens only if this turn is still on.
    fn in_turn(
        &mut self,
        id: &LocalId,
        longest: u64,
        deed: impl FnOnce(&mut Self, &LocalId) + 'static,
    ) {
        let (id, number, delay) = (id.clone(), self.turn_number(id), self.between(0, longest));
        self.while_alive(delay, move |world| {
            if number.is_some() && world.turn_number(&id) == number {
                deed(world, &id);
            }
        });
    }

    pub(super) fn turn_number(&self, id: &LocalId) -> Option<u64> {
        self.turns.agent.running.get(id).map(|turn| turn.number)
    }

    fn misbehaves(&mut self, one_in: u32) -> bool {
        self.awake < self.turns.rough_until && self.one_in(one_in)
    }
}
