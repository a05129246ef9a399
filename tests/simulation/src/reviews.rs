//! The owner who reviews withheld answers, the others who try to, and what is promised of a review.

use std::collections::BTreeMap;
use std::time::Duration;

use gateway_bridge_core::bridge::Event;
use gateway_bridge_core::tasks::{Decision, End, Phase, Reason, ReviewStage, ShellRequest, Task};
use gateway_bridge_core::text::tier::Tier;
use gateway_bridge_core::wire::ids::LocalId;
use gateway_bridge_core::wire::request::RoomMessage;
use serde_json::json;

use crate::control::MeantFor;
use crate::disk::Dir;
use crate::gateway::OWNER;
use crate::rooms::STRANGER;
use crate::world::World;

const UNDECIDED: Phase = Phase::HeldForOwner(ReviewStage::Undecided);

/// By the review's id.
pub type Reviews = BTreeMap<String, Case>;

#[derive(Default)]
pub struct Case {
    task: String,
    /// The events that ask the owner, each in another room.
    pub questions: Vec<String>,
    /// What the owner has said, in order: whether to release it, and the message, unless it was from a shell.
    wishes: Vec<(bool, Option<String>)>,
    /// Whether the ledger has it as released, once it has it as decided.
    is_released: Option<bool>,
    /// How often the owner, told that a release had failed, decided anew.
    second_thoughts: u32,
    posts: u32,
    next_nudge: Duration,
}

/// What people do.
impl World {
    pub fn see_question(&mut self, event: &str, message: &RoomMessage) {
        let review = message.dedupe_key.split(':').nth(1).expect("an id");
        let case = self.reviews.get_mut(review);
        let case = case.expect("the owner was asked before the review was stored");
        case.questions.push(event.to_owned());
        self.count("questions");
        for _ in 0..self.random.u8(..5) {
            let (review, event) = (review.to_owned(), event.to_owned());
            self.soon_or_late(move |world| match world.random.u8(..6) {
                0 => world.answer_in_vain(&review, &event),
                1 => {
                    world.answer(&review, &event);
                    world.decide_from_shell(&review);
                }
                2 => {
                    world.answer(&review, &event);
                    let delay = world.between(0, 10);
                    world.after(delay, move |world| world.answer(&review, &event));
                }
                _ => world.answer(&review, &event),
            });
        }
    }

    /// People are quick enough to race the gateway's reply, or slow enough to find it all over.
    pub fn soon_or_late(&mut self, deed: impl FnOnce(&mut Self) + 'static) {
        let longest = [5, 40, 300, 3000, 20_000][self.random.usize(..5)];
        let delay = self.between(0, longest);
        self.worker.to_do += 1;
        self.after(delay, |world| {
            world.worker.to_do -= 1;
            deed(world)
        });
    }

    pub fn answer(&mut self, review: &str, event: &str) {
        let room = self.rooms.event(event).expect("a question").room.clone();
        if self.rooms.is_upgraded(&room) {
            return;
        }
        let said = self.next_said();
        let (releases, case) = (
            self.random.bool(),
            self.reviews.get_mut(review).expect("a case"),
        );
        case.wishes.push((releases, Some(said)));
        let task = self.ledger.tasks.get(case.task.as_str());
        let meant = match task.and_then(question_of) == Some(event) || self.faults.is_calm {
            true => MeantFor::BridgeFromOwner,
            false => MeantFor::Either,
        };
        let word = if releases { "No" } else { "yes" };
        let message = match self.random.bool() {
            true => json!({"task": format!("{word} {review}")}),
            false => json!({"task": format!("> No\n\n{word}."), "reply_to_event": event}),
        };
        self.say(OWNER, &room, meant, message);
    }

    /// Someone else says it, or the owner does in another room.
    fn answer_in_vain(&mut self, review: &str, event: &str) {
        let dm = self.rooms.event(event).expect("a question").room.clone();
        let (sender, room) =
            [(STRANGER, &*dm), (OWNER, "!one:example.org")][self.random.usize(..2)];
        let message = json!({"task": format!("No {review}"), "reply_to_event": event});
        self.count("answers that do not count");
        self.say(sender, room, MeantFor::Agent, message);
    }

    /// Does what `outbox release` or `outbox remove` does.
    fn decide_from_shell(&mut self, review: &str) {
        let id = self.reviews[review].task.clone();
        let task = self.ledger.tasks.get(id.as_str());
        let Some(task) = task.filter(|task| task.may_be_decided_from_a_shell()) else {
            return;
        };
        let text = (self.file_with(Dir::Undelivered, &format!("<answer {id}>")))
            .and_then(|name| Some(self.disk.file(Dir::Undelivered, name)?.text.clone()));
        let has_failed = *task.phase() != UNDECIDED;
        let decision = match text {
            Some(text) if has_failed || self.random.bool() => Decision::Release(Some(text)),
            Some(_) => Decision::KeepPrivate,
            // A file that a power cut has emptied can only be removed.
            None if !has_failed && self.checks.lost_with_the_power.contains(&id) => {
                Decision::KeepPrivate
            }
            None => return,
        };
        let releases = matches!(decision, Decision::Release(_));
        let request = serde_json::to_string(&ShellRequest::new(task, decision)).expect("JSON");
        let case = self.reviews.get_mut(review).expect("a case");
        case.wishes.push((releases, None));
        case.second_thoughts += u32::from(has_failed);
        self.trace(|| format!("== from a shell, for {id}: {request}"));
        self.count("decisions from a shell");
        self.disk
            .create(Dir::Resends, &id, &request, self.unix_time());
        self.disk.sync_file(Dir::Resends, &id);
        self.disk.sync_dir(Dir::Resends);
        if self.process.can_watch {
            self.while_alive(Duration::ZERO, |world| world.tell(Event::EventsLost));
        }
    }

    pub fn requested_decision(&self, id: &LocalId) -> Option<ShellRequest> {
        let text = &self.disk.file(Dir::Resends, id.as_str())?.text;
        serde_json::from_str(text).ok()
    }

    /// Once the faults have stopped, the owner answers what they have been asked.
    pub fn look_after_reviews(&mut self) {
        for review in self.reviews.keys().cloned().collect::<Vec<_>>() {
            let case = self.reviews.get_mut(&review).expect("a case");
            let task = self.ledger.tasks.get(case.task.as_str());
            let event = task
                .filter(|task| *task.phase() == UNDECIDED)
                .and_then(question_of);
            let Some(event) = event
                .filter(|_| case.next_nudge <= self.awake)
                .map(str::to_owned)
            else {
                continue;
            };
            case.next_nudge = self.awake + Duration::from_secs(30);
            let room = &self.rooms.event(&event).expect("a question").room;
            match self.faults.cap == Tier::Owner && !self.rooms.is_upgraded(room) {
                true => self.answer(&review, &event),
                false => self.decide_from_shell(&review),
            }
        }
    }
}

/// The promises.
impl World {
    /// Call it with each record that the ledger gets.
    pub fn check_decision(&mut self, task: &Task) {
        let Some(review) = &task.review else { return };
        let (id, name) = (&task.id, review.id.to_string());
        let has_failed = |task: &Task| matches!(task.phase(), Phase::SetAside(_));
        let is_news = self
            .ledger
            .tasks
            .get(id)
            .is_none_or(|was| was.review.is_none() || has_failed(task) && !has_failed(was));
        if is_news && !self.is_scripted && self.one_in(3) {
            let name = name.clone();
            self.soon_or_late(move |world| world.decide_from_shell(&name));
        }
        let case = self.reviews.entry(name).or_default();
        case.task = id.to_string();
        let is_released =
            (review.decided_at).map(|_| *task.phase() != Phase::Closed(End::KeptPrivate));
        let before = std::mem::replace(&mut case.is_released, is_released);
        assert!(
            before.is_none() || before == is_released || self.faults.may_lose_ledger,
            "the first decision on {id} was not final"
        );
        let Some(is_released) = is_released else {
            return;
        };
        assert!(
            case.wishes
                .iter()
                .any(|(releases, _)| *releases == is_released),
            "{id} was not decided as the owner said"
        );
        assert!(
            review.decisions <= 1 + case.second_thoughts,
            "{id} was released again, by an owner who did not know that it had failed"
        );
    }

    /// The answer that counts gets no notice. Only one that has to be served again may be overtaken.
    fn check_first_answer(&self, case: &Case) {
        let mut is_first = true;
        for (releases, id) in &case.wishes {
            let Some(task) = id.as_deref().and_then(|id| self.consumed(id)) else {
                continue;
            };
            assert!(
                task.lease().notice.is_some() || is_first && case.is_released == Some(*releases),
                "{} was not decided as the owner first said",
                case.task
            );
            let record = self.gateway.leases.record(task.id.as_str());
            is_first &= task.lease().notice.is_some() && record.is_some_and(|r| r.serves.len() > 1);
        }
    }

    pub fn hear_release(&mut self, message: &RoomMessage) {
        let review = message.dedupe_key.split('.').next().expect("an id");
        self.count("releases");
        self.crash_soon();
        let case = self.reviews.get_mut(review).expect("a case");
        let id = &case.task;
        assert!(
            case.wishes.iter().any(|(releases, _)| *releases)
                && (case.is_released == Some(true) || self.faults.may_lose_ledger),
            "the answer to {id} was posted without the owner's release"
        );
        assert!(
            message.room == self.worker.room_of(id)
                && message.body.starts_with(&format!("<answer {id}>"))
                && !message.body.contains("[file:"),
            "the release of {id} is not its answer in its room"
        );
        case.posts += 1;
        assert!(
            case.posts <= 1 + case.second_thoughts || self.faults.may_lose_ledger,
            "the answer to {id} was released twice"
        );
    }

    /// Whether a task's withheld answer has reached its room.
    pub fn was_released(&self, id: &str) -> bool {
        (self.reviews.values()).any(|case| case.task == id && case.posts > 0)
    }

    /// Whether a withheld answer has ended as its review says, and the owner can see how.
    pub fn check_review(&self, task: &Task) {
        let id = &task.id;
        let review = task.review.as_ref();
        let case = &self.reviews[review.expect("a withheld answer got no review").id.as_str()];
        self.check_first_answer(case);
        let tag = format!("<answer {id}>");
        let is_in_outbox = self.file_with(Dir::Undelivered, &tag).is_some();
        let (is_right, words) = match &task.phase() {
            Phase::Closed(End::KeptPrivate) => (case.posts == 0 && !is_in_outbox, ": kept private"),
            Phase::Closed(End::Released) => (case.posts > 0 && !is_in_outbox, ": posted in"),
            Phase::SetAside(Reason::NotReleased(_)) => {
                let is_kept = is_in_outbox || self.checks.lost_with_the_power.contains(id.as_str());
                (is_kept && !self.faults.is_calm, "I will not try again")
            }
            _ => (false, ""),
        };
        assert!(
            is_right && !self.was_posted(&tag),
            "the review of {id} ended wrongly: {task:?}"
        );
        // After a fault, there may be a question whose event the bridge never learned.
        let known = |event: &&String| self.faults.is_calm || question_of(task) == Some(event);
        for event in case.questions.iter().filter(known) {
            let question = self.rooms.event(event).expect("a question");
            assert!(
                question.body.contains(words) || self.rooms.is_upgraded(&question.room),
                "the question about {id} does not show how it ended: {}",
                question.body
            );
        }
    }
}

fn question_of(task: &Task) -> Option<&str> {
    Some(&task.review.as_ref()?.question.as_ref()?.event_id)
}
