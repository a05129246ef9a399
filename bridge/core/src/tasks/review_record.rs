//! A review's record, which the Python bridge reads and writes too, and the decisions that `outbox` leaves.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::chores::Leftovers;
use super::ending::{End, Reason};
use super::phase::{Phase, ReviewStage};
use super::review::{Decision, Question, Review};
use super::story::Happening;
use super::task::Task;
use crate::stamp::Stamp;
use crate::text::flatten::printable;
use crate::text::trust::{Origin, Place, Trust};
use crate::wire::ids::{Instance, LocalId, ReviewId};

/// A decision that `outbox` leaves for the bridge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShellRequest {
    /// What is wanted.
    pub decision: Decision,
    /// How many decisions its maker knew of. It is void after one more, so no release is made twice unawares.
    after: u32,
}

impl ShellRequest {
    /// A request about this task as it now stands.
    pub fn new(task: &Task, decision: Decision) -> Self {
        let after = task.review.as_ref().map_or(0, |review| review.decisions);
        Self { decision, after }
    }

    pub(crate) fn applies_to(&self, task: &Task) -> bool {
        let is_current = |review: &Review| review.decisions <= self.after;
        task.may_be_decided_from_a_shell() && task.review.as_deref().is_none_or(is_current)
    }
}

/// A review's record, as it should now be.
#[derive(Clone, Debug)]
pub struct ReviewRecord {
    /// Its name.
    pub id: ReviewId,
    /// The task whose text in the ledger is its `withheld_body`.
    pub task: LocalId,
    /// The keys that a new record starts with, apart from `withheld_body` and `created_at`.
    pub first_keys: Value,
    /// The keys that say how the review stands.
    pub keys: Value,
    /// Nothing more will happen to it, so it belongs in the archive.
    pub is_over: bool,
    /// The answer is dealt with, and leaves `undelivered/`.
    pub is_dealt_with: bool,
}

/// A record that another bridge may have written or changed.
#[derive(Debug)]
pub struct FoundReview {
    /// The task that it names.
    pub task: LocalId,
    /// The ledger's task with this review, or else with that id.
    pub recorded: Option<Task>,
    /// The result that waits at that task's name.
    pub result: Option<Stamp>,
    pub(crate) review: Review,
    pub(crate) phase: Phase,
    pub(crate) origin: Origin,
    pub(crate) owes_edit: bool,
    /// Only while the owner has not said.
    pub(crate) text: Option<String>,
}

impl FoundReview {
    /// The agent whose answer it is, if the record says.
    pub fn agent(&self) -> Option<&str> {
        self.origin.trust.receiving_instance.as_deref()
    }

    /// `None` if it is not the record of this review.
    pub fn parse(id: ReviewId, record: &Value) -> Option<Self> {
        let text = |value: &Value| {
            let text = value.as_str().filter(|text| !text.is_empty())?;
            Some(printable(text, 255))
        };
        let time = |key: &str| record[key].as_f64().unwrap_or_default();
        let event = text(&record["published_event_id"]).or(text(&record["release_event_id"]));
        let failed = |why| Phase::SetAside(Reason::NotReleased(why));
        let phase = match record["status"].as_str()? {
            "pending_dm" | "awaiting_owner" => Phase::HeldForOwner(ReviewStage::Undecided),
            "kept_private" => Phase::Closed(End::KeptPrivate),
            "publish_pending" if event.is_none() => failed(INTERRUPTED.to_owned()),
            "publish_pending" | "published" => Phase::Closed(End::Released),
            "publish_failed" => failed("it was not posted".to_owned()),
            _ => return None,
        };
        let is_decided = phase != Phase::HeldForOwner(ReviewStage::Undecided);
        let question = || {
            Some(Question {
                owner: text(&record["owner"])?,
                room: text(&record["dm_room_id"])?,
                event_id: text(&record["dm_event_id"])?,
                sent_at: time("dm_sent_at"),
            })
        };
        let context = &record["context"];
        Some(Self {
            task: record["task_id"].as_str()?.to_owned().try_into().ok()?,
            recorded: None,
            result: None,
            owes_edit: question().is_some()
                && is_decided
                && (record["card_resolution_pending"] == true
                    || record["status"] == "publish_pending"),
            text: match is_decided {
                true => None,
                false => Some(record["withheld_body"].as_str()?.to_owned()),
            },
            review: Review {
                question: question(),
                decided_at: is_decided.then(|| time("resolved_at")),
                decisions: is_decided.into(),
                was_deferred: false,
                published: event.map(|event| (event, time("published_at"))),
                ..Review::new(
                    id,
                    "from someone other than you, and may be sensitive".into(),
                )
            },
            origin: Origin {
                trust: Trust {
                    receiving_instance: text(&record["agent_id"]),
                    source: text(&context["source"]),
                    room: text(&context["channel_id"]),
                    sender: text(&context["user_id"]),
                    ..Trust::default()
                },
                place: Some(Box::new(Place {
                    room_name: text(&context["room_name"]),
                    ..Place::default()
                })),
                ..Origin::default()
            },
            phase,
        })
    }

    /// Whether it has got further than the ledger's task. A release that the ledger has begun is the ledger's.
    pub(crate) fn is_ahead_of(&self, task: &Task) -> bool {
        let Some(known) = &task.review else {
            return !task.was_pruned();
        };
        match task.phase() {
            Phase::HeldForOwner(ReviewStage::Undecided) => {
                self.review.decided_at.is_some()
                    || known.question.is_none() && self.review.question.is_some()
            }
            Phase::HeldForOwner(_) => self.phase == Phase::Closed(End::Released),
            // The release failed, and a person has decided again since this copy of the ledger was made.
            Phase::SetAside(_) => matches!(self.phase, Phase::Closed(_)),
            _ => false,
        }
    }
}

/// Why a release is given up that a bridge may have made.
pub(crate) const INTERRUPTED: &str = "it may have been posted (the bridge ended while posting it)";

impl FoundReview {
    /// Its task as the record shows it, with the withheld text. `None` if the ledger's task, `known`, is as far on.
    pub(crate) fn into_task(
        self,
        mut known: Option<Task>,
        instance: &Instance,
        at: f64,
    ) -> Option<(Task, Option<String>)> {
        let has_another = |task: &mut Task| {
            task.review
                .as_ref()
                .is_some_and(|review| review.id != self.review.id)
        };
        // The Python bridge can have several reviews for one task. Each further one stands in for a task of its own.
        let id = match known.take_if(has_another) {
            Some(_) => self.review.id.clone().into(),
            None => self.task.clone(),
        };
        if known.as_ref().is_some_and(|task| !self.is_ahead_of(task)) {
            return None;
        }
        let (wire_id, unknown) = (instance.gateway_id(&id), Phase::Closed(End::Unknown));
        let mut task =
            known.unwrap_or_else(|| Task::new(id, wire_id, unknown, Happening::Imported, at));
        if !task.phase().has_ended() {
            task.owe_close();
            task.chores.leftovers = Some(Leftovers {
                result: self.result,
            });
        } else if task.review.is_none() {
            task.spend_lease();
        }
        task.story.add(Happening::ReviewImported, at);
        task.origin.get_or_insert(self.origin);
        task.import_phase(self.phase);
        task.review = Some(Box::new(self.review));
        (task.chores.edit, task.chores.share) = (self.owes_edit, true);
        Some((task, self.text))
    }
}

impl Task {
    pub(crate) fn review_record(&self) -> Option<ReviewRecord> {
        Some(self.review.as_ref()?.record(self))
    }
}

impl Review {
    fn record(&self, task: &Task) -> ReviewRecord {
        let Origin { trust, place, .. } = task.origin.clone().unwrap_or_default();
        let place = place.unwrap_or_default();
        let first_keys = json!({
            "schema_version": 2,
            "review_id": self.id,
            "task_id": task.id,
            "agent_id": trust.receiving_instance.unwrap_or_default(),
            "reason": self.reason,
            "context": {
                "source": trust.source.unwrap_or_default(),
                "channel_id": trust.room.unwrap_or_default(),
                "room_name": place.room_name.unwrap_or_default(),
                "reply_to_event": place.reply_to_event.unwrap_or_default(),
                "source_message_id": place.message_id.unwrap_or_default(),
                "user_id": trust.sender.unwrap_or_default(),
            },
        });
        let mut keys = json!({});
        if let Some(question) = &self.question {
            keys = json!({
                "owner": question.owner,
                "dm_room_id": question.room,
                "dm_event_id": question.event_id,
                "dm_sent_at": question.sent_at,
            });
        }
        keys["status"] = match task.phase() {
            Phase::HeldForOwner(ReviewStage::Undecided) if self.question.is_none() => "pending_dm",
            Phase::HeldForOwner(ReviewStage::Undecided) => "awaiting_owner",
            Phase::HeldForOwner(ReviewStage::Releasing { .. }) => "publish_pending",
            Phase::Closed(End::Released) => "published",
            Phase::SetAside(Reason::NotReleased(why)) => {
                keys["publish_error"] = json!(why);
                "publish_failed"
            }
            _ => "kept_private",
        }
        .into();
        if let Some(at) = self.decided_at {
            let is_sensitive = *task.phase() == Phase::Closed(End::KeptPrivate);
            keys["decision"] = json!(if is_sensitive {
                "sensitive"
            } else {
                "false_positive"
            });
            keys["resolved_at"] = json!(at);
            keys["card_resolution_pending"] = json!(task.chores.edit);
        }
        if let Some((event_id, at)) = &self.published {
            (keys["published_event_id"], keys["published_at"]) = (json!(event_id), json!(at));
        }
        ReviewRecord {
            id: self.id.clone(),
            task: task.id.clone(),
            first_keys,
            keys,
            is_over: !matches!(task.phase(), Phase::HeldForOwner(_)) && !task.chores.edit,
            is_dealt_with: matches!(task.phase(), Phase::Closed(_)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The review whose record has this status, and these keys besides or instead.
    fn found(status: &str, more: Value) -> FoundReview {
        let mut record = json!({
            "task_id": "task-1", "status": status, "withheld_body": "answer",
            "owner": "@owner", "dm_room_id": "!dm", "dm_event_id": "$question", "dm_sent_at": 1,
        });
        for (key, value) in more.as_object().unwrap() {
            record[key] = value.clone();
        }
        let id = "wr_0123456789abcdef".to_owned().try_into().unwrap();
        FoundReview::parse(id, &record).unwrap()
    }

    #[test]
    fn a_release_that_was_under_way_counts_as_posted_only_if_it_names_its_event() {
        let interrupted = Phase::SetAside(Reason::NotReleased(INTERRUPTED.to_owned()));
        assert_eq!(found("publish_pending", json!({})).phase, interrupted);
        for key in ["published_event_id", "release_event_id"] {
            let posted = found("publish_pending", json!({key: "$answer"}));
            assert_eq!(posted.phase, Phase::Closed(End::Released));
        }
    }

    #[test]
    fn a_decided_question_is_owed_an_edit_if_its_record_says_so_or_its_release_was_cut_short() {
        for (status, is_pending, expected) in [
            ("kept_private", true, true),
            ("kept_private", false, false),
            ("publish_pending", false, true),
            ("awaiting_owner", true, false),
        ] {
            let found = found(status, json!({"card_resolution_pending": is_pending}));
            assert_eq!(found.owes_edit, expected, "{status} {is_pending}");
        }
    }

    #[test]
    fn a_record_gives_its_question_its_decision_and_its_post() {
        let keys = json!({"resolved_at": 2, "published_event_id": "$answer", "published_at": 3});
        let review = found("published", keys).review;
        let question = Question {
            owner: "@owner".to_owned(),
            room: "!dm".to_owned(),
            event_id: "$question".to_owned(),
            sent_at: 1.0,
        };
        assert_eq!(review.question, Some(question));
        assert_eq!((review.decided_at, review.decisions), (Some(2.0), 1));
        assert_eq!(review.published, Some(("$answer".to_owned(), 3.0)));
    }

    #[test]
    fn a_record_is_ahead_of_the_ledger_only_if_it_has_got_further() {
        let records = [
            found("pending_dm", json!({"dm_event_id": null})),
            found("awaiting_owner", json!({})),
            found("kept_private", json!({})),
            found("published", json!({})),
        ];
        let [unasked, asked, kept, _] = &records;
        let task = |found: &FoundReview, phase| {
            let mut task = Task::served_as("task-1", phase);
            task.review = Some(Box::new(found.review.clone()));
            task
        };
        let undecided = || Phase::HeldForOwner(ReviewStage::Undecided);
        let releasing = Phase::HeldForOwner(ReviewStage::Releasing {
            dedupe_key: "key".to_owned(),
            is_started: true,
        });
        let unreviewed = Task::served_as("task-1", Phase::QUEUED);
        for (task, expected) in [
            (unreviewed.pruned(200.0), [false; 4]),
            (unreviewed, [true; 4]),
            (task(unasked, undecided()), [false, true, true, true]),
            (task(asked, undecided()), [false, false, true, true]),
            (task(asked, releasing), [false, false, false, true]),
            (task(kept, Phase::Closed(End::KeptPrivate)), [false; 4]),
        ] {
            let are_ahead = records.each_ref().map(|found| found.is_ahead_of(&task));
            assert_eq!(are_ahead, expected, "{task:?}");
        }
    }

    #[test]
    fn a_record_says_who_sent_its_task_and_where() {
        let context = json!({"source": "chat", "channel_id": "!room", "user_id": "@guest", "room_name": "Lobby"});
        let Origin { trust, place, .. } =
            found("awaiting_owner", json!({"context": context})).origin;
        assert_eq!(
            [
                trust.source,
                trust.room,
                trust.sender,
                place.unwrap().room_name
            ],
            ["chat", "!room", "@guest", "Lobby"].map(|text| Some(text.to_owned()))
        );
    }
}
