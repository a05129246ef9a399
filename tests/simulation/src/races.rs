//! Races that random runs found once in many thousands. Each is set up here, and the seed decides only the timing.

use std::time::Duration;

use gateway_bridge_core::text::tier::Tier;
use serde_json::json;

use crate::Options;
use crate::worker::{Job, Kind};
use crate::world::World;

const TASK: &str = "task-0";
const ROOM: &str = "!one:example.org";
const RACED: &str = "races";

/// Runs one guest's task with this script and no other fault, under all the usual checks.
///
/// A script that never reached its race would pass those checks. So each run must count every one of `expected`.
fn race(kind: Kind, answer: &str, expected: &[&str], script: fn(&mut World)) {
    for seed in 0..60 {
        let mut world = World::new(seed, Options::default());
        world.is_scripted = true;
        let faults = &mut world.faults;
        (faults.are_on, faults.is_calm, faults.may_lose_ledger) = (false, false, false);
        let answer = format!("<answer {TASK}> {answer} end");
        let job = Job::new(ROOM.to_owned(), Tier::Guest, kind, answer);
        world.worker.tasks.insert(TASK.to_owned(), job);
        world.queue_task(
            json!({"id": TASK, "task": "question", "channel_id": ROOM, "access_tier": "guest"}),
        );
        script(&mut world);
        let tally = world.play(Duration::from_secs(15));
        for what in [RACED].iter().chain(expected) {
            assert!(
                tally.contains_key(what),
                "seed {seed} had no {what}: {tally:#?}"
            );
        }
    }
}

impl World {
    fn when(&mut self, is_time: fn(&Self) -> bool, deed: impl FnOnce(&mut Self) + 'static) {
        match is_time(self) {
            true => deed(self),
            false => self.after(Duration::from_millis(1), move |world| {
                world.when(is_time, deed)
            }),
        }
    }

    /// Like `when`, for the deed that makes the race.
    fn race_when(&mut self, is_time: fn(&Self) -> bool, deed: fn(&mut Self)) {
        self.when(is_time, move |world| {
            world.count(RACED);
            deed(world);
        });
    }

    fn question(&self) -> Option<(String, String)> {
        let (review, case) = self.reviews.first_key_value()?;
        Some((review.clone(), case.questions.first()?.clone()))
    }

    fn answer_after(&mut self, milliseconds: u64) {
        let (review, event) = self.question().expect("a question");
        self.after(Duration::from_millis(milliseconds), move |world| {
            world.answer(&review, &event)
        });
    }
}

#[test]
fn a_reply_that_waits_for_the_cards_to_be_read_is_not_overtaken() {
    race(
        Kind::Leaking,
        "/home/owner",
        &["consumed messages"],
        |world| {
            let is_stored = |world: &World| {
                let review = world
                    .ledger
                    .tasks
                    .get(TASK)
                    .and_then(|task| task.review.as_ref());
                review.is_some_and(|review| review.question.is_some())
            };
            world.race_when(is_stored, |world| {
                world.end_bridge();
                (0..2).for_each(|_| world.answer_after(0));
            });
        },
    );
}

#[test]
fn an_answer_that_waits_for_the_questions_event_is_not_overtaken() {
    race(
        Kind::Leaking,
        "/home/owner",
        &["consumed messages"],
        |world| {
            world.race_when(
                |world| world.question().is_some(),
                |world| (0..20).for_each(|count| world.answer_after(2 * count)),
            );
        },
    );
}

#[test]
fn an_answer_that_beats_the_word_of_its_tasks_publication_is_not_overtaken() {
    race(Kind::Plain, "", &[], |world| {
        world.faults.is_calm = true;
        world.race_when(
            |world| !world.worker.written.is_empty(),
            |world| {
                let text = format!("[channel: {ROOM}]\n<message proactive-0.txt> end");
                world.worker.to_do += 1;
                world.write_result("proactive-0.txt".to_owned(), text);
            },
        );
    });
}

#[test]
fn a_task_that_is_served_again_while_its_resend_is_in_doubt_is_closed() {
    race(Kind::Refused, "", &["resends"], |world| {
        let is_over = |world: &World| {
            world
                .ledger
                .tasks
                .get(TASK)
                .is_some_and(|task| task.is_settled())
        };
        world.when(is_over, |world| {
            world.look_after_outbox();
            let has_started = |world: &World| world.ledger.tasks[TASK].attempts.message_started;
            world.race_when(has_started, |world| {
                world.end_bridge();
                world.replay();
            });
        });
    });
}
