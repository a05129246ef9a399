//! Decides what a task in a round is: new, served again, or held until now. Makes its record and its file.

use super::control::Addressee;
use super::intake::{Intake, Round};
use crate::conditions::Code;
use crate::disk::{Findings, Known, Step};
use crate::journal::Need;
use crate::limits::{CLOSES, Limit, TASKS};
use crate::log_events::LogEvent;
use crate::party::Party;
use crate::tasks::{
    Ask, Attachment, End, Happening, HeldFile, Hold, Notice, Phase, Save, Task, Turn, attached,
    attachments_of,
};
use crate::text::prompt::Message;
use crate::text::task_file;
use crate::text::tier::Tier;
use crate::text::trust::{Origin, Trust};
use crate::turns::is_for_worker;
use crate::wire::ids::LocalId;
use crate::wire::served::Served;

impl Intake<'_> {
    pub(super) fn admit(
        &mut self,
        id: &LocalId,
        served: &Served,
        known: Known,
        findings: &Findings,
        round: &mut Round,
    ) {
        if self.journal.tasks.get(id.as_str()).is_none() {
            self.recall(id, known);
        }
        let is_unsynced = !self.journal.unsynced.insert(id.clone());
        let task = self.journal.tasks.get(id.as_str());
        match task.filter(|task| *task.phase() != Phase::Closed(End::Withdrawn)) {
            None => {
                self.admit_new(id, served, findings, round);
                round.has_new_task |= self.journal.tasks.get(id.as_str()).is_some();
            }
            // The task's round failed, and is being done again.
            Some(task) if is_unsynced && task.lease().id == served.lease_id => {}
            Some(_) => self.admit_repeat(id, served, findings, round),
        }
        if self
            .journal
            .tasks
            .get(id.as_str())
            .is_some_and(Task::awaits_consent)
        {
            round.texts.retain(|(other, _)| other != id);
            round.texts.push((id.clone(), served.raw().to_owned()));
            round.asks.extend(self.stage_ask(id, served, findings));
        }
    }

    /// Brings a task that was served before back into memory.
    fn recall(&mut self, id: &LocalId, known: Known) {
        let Some(mut task) = self.journal.known_task(id, &known, self.context, self.now) else {
            return;
        };
        if *task.phase() == Phase::Closed(End::Unknown)
            && (known.files.is_queued || known.files.result.is_some())
        {
            task.import_as_queued();
            task.origin = task.origin.or(known.files.origin);
        }
        self.journal.tasks.insert(task);
    }

    fn admit_repeat(
        &mut self,
        id: &LocalId,
        served: &Served,
        findings: &Findings,
        round: &mut Round,
    ) {
        // If the task has no origin, the cap that it first came under is lost, and the lowest stands in.
        let as_guest = self.origin_of(served, Tier::Guest, findings);
        let Some(task) = self.journal.tasks.change(id, Save::Now) else {
            return;
        };
        task.handle_serve(served.lease_id.clone());
        task.story.add(Happening::ServedAgain, self.now.wall);
        task.origin.get_or_insert(as_guest);
        if matches!(task.phase(), Phase::Queued { .. }) {
            round.repeated.push(id.clone());
            // Only its file was left of it, so the built-in worker has not heard of it.
            if task.turn.is_none() && self.context.settings.worker.is_some() {
                self.journal.lookups.add(id.clone(), Need::Unanswered);
            }
        }
        self.monitor.log(LogEvent::Repeated(id.clone()));
    }

    fn admit_new(&mut self, id: &LocalId, served: &Served, findings: &Findings, round: &mut Round) {
        let (cap, settings, now) = (
            findings.caps.cap(served.user_id()),
            &self.context.settings,
            self.now,
        );
        let origin = self.origin_of(served, cap, findings);
        let party = origin.trust.party();
        if !round.closing.allows_another(&party, CLOSES) {
            return;
        }
        let clicked = match self.addressee(id, served, &origin, findings) {
            Addressee::Agent => None,
            Addressee::AgentAfterClick => served.as_click(),
            Addressee::Bridge(notice) => {
                round.closing.add(party, 1);
                let id = settings.instance.local_id(&served.id);
                return self
                    .journal
                    .consume(id, served.id.clone(), origin, notice, now);
            }
            Addressee::NotKnownYet => return self.arrivals.park(id, served),
        };
        if let Some(limit) = self.limit_reached_by(&party, round) {
            round.closing.add(party, 1);
            return self.refuse(id, served, origin, limit);
        }
        let served = clicked.as_ref().unwrap_or(served);
        let mut attachments = attachments_of(served, &settings.url, &settings.media_marker);
        // Anyone can attach files, so none is stored for a task that the built-in worker will not run.
        if (settings.worker.as_ref())
            .is_some_and(|worker| !is_for_worker(worker, &origin, findings))
        {
            attachments.fill(Attachment::Lost(
                "the agent takes no requests from its sender".to_owned(),
            ));
        }
        let hold = Hold {
            awaits_consent: served.ack_first,
            attachments,
            ..Hold::default()
        };
        let room = origin.trust.room.as_deref();
        let phase =
            if hold.is_complete() && !self.holds.has_held_task(room, &party, &self.journal.tasks) {
                round
                    .files
                    .push((id.clone(), self.render(id, served, cap, &hold, findings)));
                self.activity.note(served, &origin.trust, now);
                self.keep_message(id, served, &hold.attachments);
                Phase::Publishing(None)
            } else {
                round.texts.push((id.clone(), served.raw().to_owned()));
                let position = self.holds.join(id, room, now.steady);
                Phase::Fetching(Hold { position, ..hold })
            };
        let mut task = Task::new(
            id.clone(),
            served.id.clone(),
            phase,
            Happening::Served,
            now.wall,
        );
        task.origin = Some(origin);
        task.chores.wake = settings.has_hook;
        let turn = Turn {
            position: round.files.len() + round.texts.len(),
            ..Turn::default()
        };
        task.turn = settings.worker.as_ref().map(|_| Box::new(turn));
        task.waits_from_ms = Some(self.context.clock.ms_at(now.steady));
        round.waiting.add(party, task.weight());
        task.handle_serve(served.lease_id.clone());
        self.journal.tasks.insert(task);
    }

    fn limit_reached_by(&mut self, party: &Party, round: &Round) -> Option<Limit> {
        if !round.waiting.allows_another(party, TASKS) {
            Some(Limit::Tasks)
        } else if !self.arrivals.days_text.allows_more(party, self.now.steady) {
            Some(Limit::Text)
        } else {
            (!party.is_owner() && self.monitor.holds(Code::LowDisk)).then_some(Limit::FreeSpace)
        }
    }

    /// Closes a task whose sender has reached a limit. Nothing of it is stored but its record.
    fn refuse(&mut self, id: &LocalId, served: &Served, origin: Origin, limit: Limit) {
        let (wire_id, now) = (served.id.clone(), self.now);
        let mut task = Task::closed(id.clone(), wire_id, origin, End::Refused, None, now.wall);
        task.handle_serve(served.lease_id.clone());
        if self.monitor.report_limit(limit, &task, "was refused", now) {
            task.set_notice(Some(match limit {
                Limit::Tasks => Notice::TooMany,
                _ => Notice::NoRoom,
            }));
        }
        self.journal.tasks.insert(task);
    }

    pub(super) fn admit_released(
        &mut self,
        id: &LocalId,
        known: Known,
        findings: &Findings,
        round: &mut Round,
    ) {
        if self.holds.keeps_ask(
            id,
            &findings.caps,
            self.journal,
            self.monitor,
            self.context,
            self.now,
        ) {
            return;
        }
        let Some((task, _)) = self.journal.tasks.held(id) else {
            return;
        };
        let source = known.source.as_deref();
        let file = match (task.source_file(), &task.reask) {
            (Some(_), Some(_)) => (self.render_reask(id, source, findings))
                .ok_or("its result wrongly named another's, and its file is gone or changed"),
            (Some(_), None) => {
                imported_ask(task, source).ok_or("the file in which it was held is gone or changed")
            }
            (None, _) => (self.render_held(id, known.text.as_deref(), findings))
                .ok_or("its text went with a ledger that was lost"),
        };
        match (file, self.journal.tasks.change(id, Save::Now)) {
            (Ok(file), Some(task)) => {
                task.stage();
                round.files.push((id.clone(), file));
            }
            (Ok(_), None) => {}
            (Err(why), _) => self.journal.give_up(id, why, self.monitor, self.now),
        }
    }

    /// The file of a held task, from the text that the ledger kept.
    fn render_held(
        &mut self,
        id: &LocalId,
        text: Option<&str>,
        findings: &Findings,
    ) -> Option<String> {
        let (served, (task, hold)) = (Served::parse(text?).ok()?, self.journal.tasks.held(id)?);
        // The tier map may have changed while the task waited, and only a lower cap counts.
        let cap = findings.caps.cap(served.user_id()).min(task.tier());
        let (file, origin) = (
            self.render(id, &served, cap, hold, findings),
            self.origin_of(&served, cap, findings),
        );
        let attachments = hold.attachments.clone();
        self.keep_message(id, &served, &attachments);
        self.activity.note(&served, &origin.trust, self.now);
        self.journal.tasks.change(id, Save::Now)?.origin = Some(origin);
        Some(file)
    }

    /// The file of a task that is reasked, from the text that was found in the first's.
    ///
    /// `None` unless that is the text that was published: a stamp must not vouch for what a worker wrote.
    fn render_reask(
        &mut self,
        id: &LocalId,
        found: Option<&str>,
        findings: &Findings,
    ) -> Option<String> {
        let task = self.journal.tasks.change(id, Save::Now)?;
        let (reask, origin) = (task.reask.as_ref()?, task.origin.as_mut()?);
        let first = task_file::without_stamp(found?);
        if reask.digest != Some(task_file::digest(&first)) {
            return None;
        }
        let cap = findings.caps.cap(origin.trust.sender.as_deref());
        origin.trust.lower_to(cap);
        Some(task_file::reask(
            &first,
            id,
            origin,
            reask.flaw,
            &self.context.settings.results_dir,
        ))
    }

    /// Makes a held task the voice ask that was just served, in place of any earlier serve.
    fn stage_ask(&mut self, id: &LocalId, served: &Served, findings: &Findings) -> Option<Step> {
        let (cap, settings) = (findings.caps.cap(served.user_id()), &self.context.settings);
        let fresh = Hold {
            attachments: attachments_of(served, &settings.url, &settings.media_marker),
            ..Hold::default()
        };
        let (text, origin) = (
            self.render(id, served, cap, &fresh, findings),
            self.origin_of(served, cap, findings),
        );
        let (task, file) = (
            self.journal.tasks.change(id, Save::Now)?,
            HeldFile::new(id, &text),
        );
        let (hold, step) = (task.hold_mut()?, Step::StageAsk(file.name.clone(), text));
        (hold.file, hold.attachments) = (Some(Box::new(file)), fresh.attachments);
        (task.origin, task.ask) = (Some(origin), Some(Box::new(Ask::of(served))));
        Some(step)
    }

    /// Has the ledger keep what the built-in worker's agent is to be given, so that nothing parses the task's file.
    fn keep_message(&mut self, id: &LocalId, served: &Served, attachments: &[Attachment]) {
        let settings = &self.context.settings;
        if settings.worker.is_some() {
            let attached = attached(served, &settings.media_marker, attachments.iter().cloned());
            self.arrivals
                .messages
                .insert(id.clone(), Message::of(served, &attached).to_json());
        }
    }

    fn origin_of(&self, served: &Served, cap: Tier, findings: &Findings) -> Origin {
        Origin::of(
            served,
            cap,
            &self.context.settings.provider,
            findings.agent_id.as_deref(),
        )
    }

    fn render(
        &self,
        id: &LocalId,
        served: &Served,
        cap: Tier,
        hold: &Hold,
        findings: &Findings,
    ) -> String {
        let settings = &self.context.settings;
        let context = task_file::Context {
            id,
            agent_id: findings.agent_id.as_deref(),
            local_time: &findings.local_time,
            provider: &settings.provider,
            cap,
            results_dir: &settings.results_dir,
        };
        let attached = attached(
            served,
            &settings.media_marker,
            hold.attachments.iter().cloned(),
        );
        task_file::render(served, &context, &attached)
    }
}

/// The file of a voice ask that the other bridge held, if what was found is that.
fn imported_ask(task: &Task, found: Option<&str>) -> Option<String> {
    let text = task.held_ask()?.1.verified(found?)?;
    (Trust::read(&text).tier <= task.origin.as_ref()?.trust.tier).then_some(text)
}
