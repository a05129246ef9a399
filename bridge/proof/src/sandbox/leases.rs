//! The gateway's one queue and its leases, as a pure function of events and time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use serde_json::Value;

use super::observed::{Ack, Counts, Effect, Outcome, Posted, Serve, TaskRecord};

/// An un-acked lease lasts its own window and two extensions.
const UNACKED_WINDOWS: u32 = 3;

/// Every task ever sent. Call [`Self::handle_timeout`] before any other event, with a time that never goes back.
pub struct Leases {
    window: Duration,
    attempt_limit: u32,
    /// In the order of sending. The other fields hold indices into it.
    entries: Vec<Entry>,
    by_id: HashMap<String, usize>,
    queued: BTreeSet<usize>,
    /// When each standing lease runs out for want of an ack. `None` once it is acked.
    leased: BTreeMap<usize, Option<Duration>>,
    ack_deadlines: BTreeSet<(Duration, usize)>,
    open_polls: usize,
    last_poll: Duration,
    answered: usize,
    dead: usize,
}

/// What the gateway says to an ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckReply {
    Accepted,
    Duplicate,
    NotLeased,
    StaleLease,
}

struct Entry {
    json: Value,
    /// `None` for a value that cannot be leased, which is served once.
    record: Option<TaskRecord>,
    /// Serves since it was last sent or replayed.
    attempts: u32,
    is_withdrawn: bool,
}

impl Entry {
    fn is_ask(&self) -> bool {
        self.json["ack_first"] == true
    }

    fn was_acknowledged(&self) -> bool {
        (self.record.iter()).any(|record| record.acks.iter().any(|ack| ack.accepted))
    }
}

impl Leases {
    pub fn new(window: Duration, attempt_limit: u32) -> Self {
        Self {
            window,
            attempt_limit,
            entries: Vec::new(),
            by_id: HashMap::new(),
            queued: BTreeSet::new(),
            leased: BTreeMap::new(),
            ack_deadlines: BTreeSet::new(),
            open_polls: 0,
            last_poll: Duration::ZERO,
            answered: 0,
            dead: 0,
        }
    }

    pub fn handle_send(&mut self, json: Value, now: Duration) {
        let id = json["id"].as_str();
        let known = id.and_then(|id| self.by_id.get(id).copied());
        if let Some(index) = known.filter(|index| !self.queued.contains(index)) {
            self.entries[index].json = json;
            return self.queue_afresh(index);
        }
        let index = self.entries.len();
        let record = id.filter(|_| known.is_none()).map(|id| {
            self.by_id.insert(id.to_owned(), index);
            TaskRecord {
                id: id.to_owned(),
                queued_at: now,
                ..TaskRecord::default()
            }
        });
        self.entries.push(Entry {
            json,
            record,
            attempts: 0,
            is_withdrawn: false,
        });
        self.queued.insert(index);
    }

    /// A task as it was sent.
    pub fn sent(&self, id: &str) -> Option<&Value> {
        Some(&self.entries[*self.by_id.get(id)?].json)
    }

    /// Queues every answered task again, and returns how many.
    pub fn handle_replay(&mut self) -> usize {
        for index in 0..self.entries.len() {
            if self.entries[index]
                .record
                .as_ref()
                .is_some_and(|record| record.outcome == Some(Outcome::Answered))
            {
                self.queue_afresh(index);
            }
        }
        self.answered
    }

    /// A poll shows that the client lives for as long as it is held.
    pub fn handle_poll_opened(&mut self) {
        self.open_polls += 1;
    }

    pub fn handle_poll_closed(&mut self, now: Duration) {
        self.open_polls -= 1;
        self.last_poll = now;
    }

    /// Leases up to `limit` queued tasks to an open poll, oldest first.
    pub fn next_batch(&mut self, limit: usize, now: Duration) -> Vec<Value> {
        self.next_batch_for(true, limit, now)
    }

    /// The same, for a poll that may not have said that it takes voice asks.
    pub fn next_batch_for(&mut self, takes_asks: bool, limit: usize, now: Duration) -> Vec<Value> {
        let batch: Vec<_> = self.queued_for(takes_asks).take(limit).collect();
        let serve = |index| {
            self.queued.remove(&index);
            self.serve(index, now)
        };
        batch.into_iter().map(serve).collect()
    }

    pub fn has_batch_for(&self, takes_asks: bool) -> bool {
        self.queued_for(takes_asks).next().is_some()
    }

    fn queued_for(&self, takes_asks: bool) -> impl Iterator<Item = usize> {
        let queued = self.queued.iter().copied();
        queued.filter(move |index| takes_asks || !self.entries[*index].is_ask())
    }

    /// Takes back a voice ask. False if it is too late, or there is no such ask.
    pub fn handle_withdrawal(&mut self, id: &str) -> bool {
        let Some(&index) = self.by_id.get(id) else {
            return false;
        };
        let entry = &mut self.entries[index];
        let may_go = entry.is_ask() && !entry.was_acknowledged();
        let Some(record) =
            (entry.record.as_mut()).filter(|record| may_go && record.outcome.is_none())
        else {
            return false;
        };
        (record.outcome, entry.is_withdrawn) = (Some(Outcome::DeadLettered), true);
        self.dead += 1;
        self.end_lease(index);
        self.queued.remove(&index);
        true
    }

    /// The word for how a task stands.
    pub fn state_of(&self, id: &str) -> Option<&'static str> {
        let entry = &self.entries[*self.by_id.get(id)?];
        Some(match entry.record.as_ref()?.outcome {
            _ if entry.is_withdrawn => "withdrawn",
            Some(Outcome::Answered) => "result_ready",
            Some(Outcome::Rejected | Outcome::DeadLettered) => "dead",
            None if entry.was_acknowledged() => "acknowledged",
            None => "queued",
        })
    }

    pub fn handle_ack(&mut self, id: &str, json: Value, now: Duration) -> AckReply {
        let Some((index, record)) = find(&self.by_id, &mut self.entries, id) else {
            return AckReply::NotLeased;
        };
        let current = record.serves.last().map(|serve| serve.lease_id.as_str());
        let stale = json["lease_id"]
            .as_str()
            .is_some_and(|named| Some(named) != current);
        let reply = match self.leased.get_mut(&index) {
            None => AckReply::NotLeased,
            Some(_) if stale => AckReply::StaleLease,
            Some(deadline) => match deadline.take() {
                Some(deadline) => {
                    self.ack_deadlines.remove(&(deadline, index));
                    AckReply::Accepted
                }
                None => AckReply::Duplicate,
            },
        };
        record.acks.push(Ack {
            at: now,
            accepted: matches!(reply, AckReply::Accepted | AckReply::Duplicate),
            json,
        });
        reply
    }

    /// Ends the task's lease. `None` if no such task was ever sent.
    pub fn handle_result(&mut self, id: &str, json: &Value, now: Duration) -> Option<Effect> {
        let (index, record) = find(&self.by_id, &mut self.entries, id)?;
        let effect = match record.outcome {
            Some(Outcome::Answered) => Effect::Duplicate,
            Some(Outcome::Rejected | Outcome::DeadLettered) => Effect::TooLate,
            None if json["status"] == "rejected" => {
                record.outcome = Some(Outcome::Rejected);
                self.dead += 1;
                Effect::Rejected
            }
            None => {
                record.outcome = Some(Outcome::Answered);
                self.answered += 1;
                Effect::Recorded
            }
        };
        record.results.push(Posted {
            at: now,
            effect,
            json: json.clone(),
        });
        self.end_lease(index);
        self.queued.remove(&index);
        Some(effect)
    }

    /// Ends the leases that have run out.
    pub fn handle_timeout(&mut self, now: Duration) {
        if self
            .silence_deadline()
            .is_some_and(|deadline| deadline <= now)
        {
            while let Some((&index, _)) = self.leased.first_key_value() {
                self.expire(index);
            }
        }
        while let Some(&(deadline, index)) = self.ack_deadlines.first()
            && deadline <= now
        {
            self.expire(index);
        }
    }

    /// When [`Self::handle_timeout`] next has work.
    pub fn next_timeout(&self) -> Option<Duration> {
        self.ack_deadlines
            .first()
            .map(|&(deadline, _)| deadline)
            .into_iter()
            .chain(self.silence_deadline())
            .min()
    }

    pub fn record(&self, id: &str) -> Option<&TaskRecord> {
        self.entries[*self.by_id.get(id)?].record.as_ref()
    }

    pub fn records(&self) -> impl Iterator<Item = &TaskRecord> {
        self.entries
            .iter()
            .filter_map(|entry| entry.record.as_ref())
    }

    pub fn counts(&self) -> Counts {
        Counts {
            queued: self.queued.len(),
            leased: self.leased.len(),
            answered: self.answered,
            dead: self.dead,
        }
    }

    fn silence_deadline(&self) -> Option<Duration> {
        (self.open_polls == 0 && !self.leased.is_empty())
            .then(|| self.last_poll.saturating_add(self.window))
    }

    fn serve(&mut self, index: usize, now: Duration) -> Value {
        let entry = &mut self.entries[index];
        let Some(record) = &mut entry.record else {
            return entry.json.take();
        };
        entry.attempts += 1;
        let attempt = record.serves.len() + 1;
        let lease_id = format!("lease-{index}-{attempt}");
        let mut json = entry.json.clone();
        json["lease_id"] = lease_id.as_str().into();
        json["attempt"] = attempt.into();
        record.serves.push(Serve { at: now, lease_id });

        let deadline = now.saturating_add(self.window.saturating_mul(UNACKED_WINDOWS));
        self.leased.insert(index, Some(deadline));
        self.ack_deadlines.insert((deadline, index));
        json
    }

    fn expire(&mut self, index: usize) {
        self.end_lease(index);
        let entry = &mut self.entries[index];
        // An ask that is acknowledged is never served again.
        if entry.is_ask() && entry.was_acknowledged() {
            return;
        }
        if entry.attempts < self.attempt_limit {
            self.queued.insert(index);
        } else if let Some(record) = entry
            .record
            .as_mut()
            .filter(|record| record.outcome.is_none())
        {
            record.outcome = Some(Outcome::DeadLettered);
            self.dead += 1;
        }
    }

    fn queue_afresh(&mut self, index: usize) {
        self.end_lease(index);
        self.entries[index].attempts = 0;
        self.queued.insert(index);
    }

    fn end_lease(&mut self, index: usize) {
        if let Some(Some(deadline)) = self.leased.remove(&index) {
            self.ack_deadlines.remove(&(deadline, index));
        }
    }
}

fn find<'a>(
    by_id: &HashMap<String, usize>,
    entries: &'a mut [Entry],
    id: &str,
) -> Option<(usize, &'a mut TaskRecord)> {
    let index = *by_id.get(id)?;
    Some((index, entries[index].record.as_mut()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn with_one_task() -> Leases {
        let mut leases = Leases::new(at(60), 5);
        leases.handle_send(json!({"id": "a"}), at(0));
        leases
    }

    fn poll(leases: &mut Leases, second: u64) -> Vec<Value> {
        leases.handle_timeout(at(second));
        leases.handle_poll_opened();
        let batch = leases.next_batch(usize::MAX, at(second));
        leases.handle_poll_closed(at(second));
        batch
    }

    fn ack(leases: &mut Leases, served: &Value) -> AckReply {
        leases.handle_ack("a", json!({"lease_id": served["lease_id"]}), at(0))
    }

    fn answer(leases: &mut Leases) -> Option<Effect> {
        leases.handle_result("a", &json!({"body": "done"}), at(0))
    }

    #[test]
    fn a_window_of_silence_requeues_an_acked_task_under_a_new_unacked_lease() {
        let mut leases = with_one_task();
        let first = poll(&mut leases, 0).remove(0);
        assert_eq!(ack(&mut leases, &first), AckReply::Accepted);
        assert_eq!(ack(&mut leases, &first), AckReply::Duplicate);
        assert!(poll(&mut leases, 59).is_empty());
        assert_eq!(leases.next_timeout(), Some(at(119)));

        let second = poll(&mut leases, 119).remove(0);
        assert_eq!(
            (&first["attempt"], &second["attempt"]),
            (&json!(1), &json!(2))
        );
        assert_eq!(ack(&mut leases, &first), AckReply::StaleLease);
        assert_eq!(ack(&mut leases, &second), AckReply::Accepted);
    }

    #[test]
    fn while_polls_go_on_an_unacked_lease_lasts_three_windows() {
        let mut leases = with_one_task();
        let serves: Vec<u64> = (0..400)
            .filter(|&second| !poll(&mut leases, second).is_empty())
            .collect();
        assert_eq!(serves, [0, 180, 360]);
    }

    #[test]
    fn a_held_poll_keeps_an_acked_lease_for_ever() {
        let mut leases = with_one_task();
        let served = poll(&mut leases, 0).remove(0);
        ack(&mut leases, &served);
        leases.handle_poll_opened();
        assert_eq!(leases.next_timeout(), None);
        assert!(poll(&mut leases, 86_400).is_empty());
        assert_eq!(leases.counts().leased, 1);
    }

    #[test]
    fn the_fifth_lost_lease_dead_letters_and_a_later_result_reaches_nobody() {
        let mut leases = with_one_task();
        let served: usize = (0..8)
            .map(|round| poll(&mut leases, round * 60).len())
            .sum();
        assert_eq!(served, 5);
        assert_eq!(answer(&mut leases), Some(Effect::TooLate));
        assert_eq!(
            leases.record("a").unwrap().outcome,
            Some(Outcome::DeadLettered)
        );
        assert_eq!(
            leases.counts(),
            Counts {
                dead: 1,
                ..Counts::default()
            }
        );
    }

    #[test]
    fn a_result_ends_the_lease_and_a_replay_keeps_the_first_answer() {
        let mut leases = with_one_task();
        let served = poll(&mut leases, 0).remove(0);
        assert_eq!(answer(&mut leases), Some(Effect::Recorded));
        assert_eq!(ack(&mut leases, &served), AckReply::NotLeased);
        assert!(poll(&mut leases, 1000).is_empty());

        assert_eq!(leases.handle_replay(), 1);
        assert_eq!(poll(&mut leases, 1001).len(), 1);
        assert_eq!(
            leases.handle_result("a", &json!({"body": "[no-send]"}), at(1002)),
            Some(Effect::Duplicate)
        );
        assert_eq!(leases.record("a").unwrap().answer().unwrap().body(), "done");
        assert_eq!(
            leases.counts(),
            Counts {
                answered: 1,
                ..Counts::default()
            }
        );
    }

    #[test]
    fn a_result_takes_a_requeued_task_off_the_queue() {
        let mut leases = with_one_task();
        poll(&mut leases, 0);
        leases.handle_timeout(at(60));
        assert_eq!(leases.counts().queued, 1);
        assert_eq!(answer(&mut leases), Some(Effect::Recorded));
        assert!(poll(&mut leases, 61).is_empty());
    }

    #[test]
    fn a_rejection_dead_letters_at_once() {
        let mut leases = with_one_task();
        poll(&mut leases, 0);
        assert_eq!(
            leases.handle_result("a", &json!({"status": "rejected"}), at(1)),
            Some(Effect::Rejected)
        );
        assert_eq!(
            leases.counts(),
            Counts {
                dead: 1,
                ..Counts::default()
            }
        );
    }

    #[test]
    fn what_cannot_be_leased_is_served_once_as_it_is() {
        let mut leases = with_one_task();
        let odd = [json!(7), json!({"id": 7}), json!({"id": "a", "copy": true})];
        odd.iter()
            .for_each(|json| leases.handle_send(json.clone(), at(0)));
        assert_eq!(poll(&mut leases, 0)[1..], odd);
        assert_eq!(poll(&mut leases, 60).len(), 1);
    }

    #[test]
    fn two_pollers_split_one_queue() {
        let mut leases = with_one_task();
        leases.handle_send(json!({"id": "b"}), at(0));
        assert_eq!(leases.next_batch(1, at(0))[0]["id"], "a");
        assert_eq!(leases.next_batch(1, at(0))[0]["id"], "b");
    }
}
