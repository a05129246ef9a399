//! Messages that are for the bridge itself: a click on a card, or the owner's yes or no.
//!
//! Such a message is consumed. It gets no task file and no ack, only a result.

use super::Bridge;
use crate::cards::{Click, Pressed};
use crate::disk::Findings;
use crate::tasks::{Decision, End, Happening, Held, Notice, Phase, Task};
use crate::text::said::YesOrNo;
use crate::text::tier::Tier;
use crate::text::trust::{Origin, Trust};
use crate::time::Moment;
use crate::wire::ids::{GatewayId, LocalId};
use crate::wire::served::Served;

/// Whom a new message is for.
pub(super) enum Addressee {
    Agent,
    /// The agent, after a click that its card has recorded.
    AgentAfterClick,
    /// The bridge, which answers with this or with nothing.
    Bridge(Option<Notice>),
    /// That will be known in a moment.
    NotKnownYet,
}

/// What a message names a review by, if it could decide one.
pub(super) fn review_named_by(served: &Served) -> Option<String> {
    match YesOrNo::parse(served.text())?.review {
        Some(id) => Some(id.to_string()),
        None => served.value("reply_to_event").map(str::to_owned),
    }
}

impl Bridge {
    /// Finds out whom a new message is for, and acts on it if that is the bridge.
    pub(super) fn judge(
        &mut self,
        id: &LocalId,
        served: &Served,
        trust: &Trust,
        findings: &Findings,
        now: Moment,
    ) -> Addressee {
        match self.judge_click(id, served, trust, now) {
            Addressee::Agent if trust.tier == Tier::Owner => {
                self.judge_decision(served, trust, findings, now)
            }
            addressee => addressee,
        }
    }

    fn judge_click(
        &mut self,
        id: &LocalId,
        served: &Served,
        trust: &Trust,
        now: Moment,
    ) -> Addressee {
        let button = Click::of_button(served);
        // Another program's button may well have the label of one of ours.
        let may_be_typed = trust.tier == Tier::Owner
            && served.value("reply_to_event").is_some()
            && served.object("hitl_action").is_none();
        if !self.shows_cards() || button.is_none() && !may_be_typed {
            return Addressee::Agent;
        }
        if let Some(pressed) = self.cards.take_outcome(id) {
            return match pressed {
                Pressed::Recorded => Addressee::Bridge(None),
                Pressed::ForAgent => Addressee::AgentAfterClick,
                Pressed::Stale => Addressee::Bridge(Some(Notice::NotApplied)),
            };
        }
        if !self.cards.was_tried() {
            return Addressee::NotKnownYet;
        }
        let is_button = button.is_some();
        let Some(click) = button.or_else(|| self.cards.typed_click(served)) else {
            return Addressee::Agent;
        };
        if self.settings.approver.is_none() && self.wait_for_owner(now).is_some() {
            return Addressee::NotKnownYet;
        }
        let approver = self.settings.approver.as_deref().or(self.owner.id());
        // An outage is no reason to throw away a click on a card that may be there.
        let may_be_there = (click.card.as_ref()).is_some_and(|card| self.cards.may_have(card));
        if approver.is_none() && may_be_there && !self.owner.has_answers() {
            return Addressee::NotKnownYet;
        }
        let is_owner = trust.tier == Tier::Owner && trust.sender.as_deref() == approver;
        match (approver, click.card.clone()) {
            (Some(_), Some(card)) if is_owner => {
                self.cards.press(id, card, click, now.steady);
                Addressee::NotKnownYet
            }
            _ if !is_button => Addressee::Agent,
            (Some(_), _) if !is_owner => Addressee::Bridge(None),
            _ => Addressee::Bridge(Some(Notice::NotApplied)),
        }
    }

    fn judge_decision(
        &mut self,
        served: &Served,
        trust: &Trust,
        findings: &Findings,
        now: Moment,
    ) -> Addressee {
        let (Some(reply), Some(name)) = (YesOrNo::parse(served.text()), review_named_by(served))
        else {
            return Addressee::Agent;
        };
        let is_meant = |task: &&Task| {
            task.review.as_ref().is_some_and(|review| {
                let is_its_owner = review.question.as_ref().is_some_and(|question| {
                    trust.sender.as_ref() == Some(&question.owner)
                        && trust.room.as_ref() == Some(&question.room)
                });
                is_its_owner && review.names().any(|known| known == name)
            })
        };
        let Some(task) = self.tasks.iter().chain(&findings.reviewed).find(is_meant) else {
            return match self.reviews.is_asking() {
                true => Addressee::NotKnownYet,
                false => Addressee::Agent,
            };
        };
        // The owner's first answer may be the one that waits.
        if self.intake.has_parked_decision() {
            return Addressee::NotKnownYet;
        }
        Addressee::Bridge(Some(match &task.phase {
            Phase::HeldForOwner(Held::Undecided) => {
                let decision = match reply.is_sensitive {
                    true => Decision::KeepPrivate,
                    false => Decision::Release(None),
                };
                self.decide(&task.id.clone(), decision, now);
                return Addressee::Bridge(None);
            }
            Phase::Closed(End::KeptPrivate) => Notice::AlreadyKeptPrivate,
            Phase::Closed(_) => Notice::AlreadyPosted,
            Phase::HeldForOwner(_) => Notice::AlreadyReleased,
            _ => Notice::ReleaseFailed,
        }))
    }

    /// Records a message for the bridge, and owes the gateway its result.
    pub(super) fn consume(
        &mut self,
        wire_id: &GatewayId,
        origin: Origin,
        notice: Option<Notice>,
        now: Moment,
    ) {
        let (id, end) = (self.settings.instance.local_id(wire_id), End::Consumed);
        let (phase, first) = (Phase::Closed(end), Happening::Served);
        let mut task = Task::new(id.clone(), wire_id.clone(), phase, first, now.wall);
        task.story.add(Happening::Closed(end), now.wall);
        task.handle_serve(None);
        (task.origin, task.lease.notice) = (Some(origin), notice);
        self.tasks.insert(task);
        self.share_task(&id);
    }

    /// The file with the result that is owed goes once nothing is.
    pub(super) fn share_if_consumed(&mut self, id: &LocalId) {
        let task = self.tasks.get(id.as_str());
        if task.is_some_and(|task| task.phase == Phase::Closed(End::Consumed)) {
            self.share_task(id);
        }
    }
}
