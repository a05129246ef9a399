//! Messages that are for the bridge itself: a click on a card, the owner's yes or no, or a command such as `/stop`.
//!
//! Such a message is consumed. It gets no task file and no ack, only a result.

use super::intake::Intake;
use crate::disk::Findings;
use crate::log_events::LogEvent;
use crate::owner::cards::{self, Click, Pressed};
use crate::owner::reviews::Reviews;
use crate::tasks::{Decision, End, Notice, Phase, ReviewStage, Task};
use crate::text::said::{YesOrNo, review_named_by};
use crate::text::tier::Tier;
use crate::text::trust::{Origin, Trust};
use crate::turns::{Heard, Turns};
use crate::wire::ids::LocalId;
use crate::wire::served::Served;

/// Whom a new message is for.
pub(super) enum Addressee {
    Agent,
    /// The agent, after a click that its card has recorded.
    AgentAfterClick,
    /// The bridge, which answers with this or with nothing.
    Bridge(Option<Notice>),
    /// The message may answer a question that is being posted, so it must wait a moment.
    NotKnownYet,
}

impl Intake<'_> {
    /// Finds out whom a new message is for, and acts on it if that is the bridge.
    pub(super) fn addressee(
        &mut self,
        id: &LocalId,
        served: &Served,
        origin: &Origin,
        findings: &Findings,
    ) -> Addressee {
        let trust = &origin.trust;
        if served.is_too_large {
            self.monitor.log(LogEvent::TooLarge(id.clone()));
            return Addressee::Bridge(Some(Notice::TooLarge));
        }
        let addressee = match self.hear_click(id, served, trust) {
            Addressee::Agent if trust.tier == Tier::Owner => {
                self.hear_decision(served, trust, findings)
            }
            addressee => addressee,
        };
        let (Addressee::Agent, Some(worker)) = (&addressee, &self.context.settings.worker) else {
            return addressee;
        };
        let mut turns = Turns {
            state: self.turns,
            worker,
            owner: self.owner,
            journal: self.journal,
            sends: self.sends,
            monitor: self.monitor,
            context: self.context,
            now: self.now,
        };
        match turns.hear(served, origin, findings) {
            None => Addressee::Agent,
            Some(Heard::Done(notice)) => Addressee::Bridge(notice),
            Some(Heard::NotKnownYet) => Addressee::NotKnownYet,
        }
    }

    fn hear_click(&mut self, id: &LocalId, served: &Served, trust: &Trust) -> Addressee {
        let button = Click::of_button(served);
        // Another program's button may well have the label of one of ours.
        let may_be_typed = trust.tier == Tier::Owner
            && served.value("reply_to_event").is_some()
            && served.object("hitl_action").is_none();
        if !cards::State::are_shown_by(self.context) || button.is_none() && !may_be_typed {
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
        let approver = self.context.settings.approver.as_deref();
        if approver.is_none()
            && self
                .owner
                .wait_for_name(self.context, self.sends, self.now)
                .is_some()
        {
            return Addressee::NotKnownYet;
        }
        let approver = approver.or(self.owner.id());
        // An outage is no reason to throw away a click on a card that may be there.
        let may_be_there = (click.card.as_ref()).is_some_and(|card| self.cards.may_have(card));
        if approver.is_none() && may_be_there && !self.owner.has_answers() {
            return Addressee::NotKnownYet;
        }
        let is_owner = trust.tier == Tier::Owner && trust.sender.as_deref() == approver;
        match (approver, click.card.clone()) {
            (Some(_), Some(card)) if is_owner => {
                self.cards.press(id, card, click, self.now.steady);
                Addressee::NotKnownYet
            }
            _ if !is_button => Addressee::Agent,
            (Some(_), _) if !is_owner => Addressee::Bridge(None),
            _ => Addressee::Bridge(Some(Notice::NotApplied)),
        }
    }

    fn hear_decision(&mut self, served: &Served, trust: &Trust, findings: &Findings) -> Addressee {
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
        let Some(task) = self
            .journal
            .tasks
            .iter()
            .chain(&findings.reviewed)
            .find(is_meant)
        else {
            return match self.reviews.has_question_out() {
                true => Addressee::NotKnownYet,
                false => Addressee::Agent,
            };
        };
        // A decision that is parked came earlier, and must count first.
        if self.arrivals.has_parked_decision() {
            return Addressee::NotKnownYet;
        }
        Addressee::Bridge(Some(match task.phase() {
            Phase::HeldForOwner(ReviewStage::Undecided) => {
                let decision = match reply.is_sensitive {
                    true => Decision::KeepPrivate,
                    false => Decision::Release(None),
                };
                let id = task.id.clone();
                self.reviews().decide(&id, decision);
                return Addressee::Bridge(None);
            }
            Phase::Closed(End::KeptPrivate) => Notice::AlreadyKeptPrivate,
            Phase::Closed(_) => Notice::AlreadyPosted,
            Phase::HeldForOwner(_) => Notice::AlreadyReleased,
            _ => Notice::ReleaseFailed,
        }))
    }

    fn reviews(&mut self) -> Reviews<'_> {
        Reviews {
            state: self.reviews,
            owner: self.owner,
            journal: self.journal,
            sends: self.sends,
            monitor: self.monitor,
            context: self.context,
            now: self.now,
        }
    }
}
