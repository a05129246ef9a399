//! Puts what the agent wants to do to the owner, as a card in their DM. Only the owner in person decides.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::commands::Heard;
use super::driver::{Order, Permission, Wish, Work};
use super::posts::Content;
use super::{Turns, in_words};
use crate::tasks::{Happening, Notice, Post};
use crate::text::display;
use crate::text::said::{said, without_label};
use crate::text::tier::Tier;
use crate::text::trust::Trust;
use crate::time::Instant;
use crate::wire::ids::{LocalId, PostId};
use crate::wire::served::Served;

/// How long the owner has to answer.
const PATIENCE: Duration = Duration::from_secs(600);
/// An agent that wants more at once is denied the rest, so that it cannot flood the DM.
const MOST_OPEN: usize = 8;
/// After this many requests that nobody decided, the job's others are denied at once. Waiting for the owner does not
/// count towards a job's time, so an agent that keeps asking would otherwise hold its place for days.
const MOST_UNDECIDED: usize = 3;
/// The most of a request that one card shows, in UTF-16 units. With its heading it fits in a message in any script.
const LONGEST_DETAIL: usize = 12_000;
/// What is kept of it when the card is edited, which may leave only 4,000 characters.
const LONGEST_KEPT: usize = 1200;
const MOST_CLOSED: usize = 256;
/// The buttons' labels, and what each sends before the card's name.
const CHOICES: [(Choice, &str, &str); 3] = [
    (Choice::Allow, "Allow", "Allow"),
    (Choice::AllowAll, "Allow all for this job", "Allow all"),
    (Choice::Deny, "Deny", "Deny"),
];

/// One turn's permission requests.
#[derive(Debug, Default)]
pub(super) struct Approvals {
    open: Vec<Card>,
    /// Since when the turn has waited for the owner.
    waits_since: Option<Instant>,
    allows_all: bool,
    /// How many requests were denied with nobody deciding. The room is told of the first.
    undecided: usize,
}

#[derive(Debug)]
struct Card {
    /// What a button or a typed answer calls it.
    name: String,
    number: u32,
    post: PostId,
    opened: Instant,
    /// What it goes on showing once it is closed.
    summary: String,
}

/// The messages of cards that are closed, so that a late reply to one is not taken for a task.
#[derive(Debug, Default)]
pub(super) struct ClosedCards(VecDeque<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    Allow,
    AllowAll,
    Deny,
}

impl Approvals {
    pub fn are_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.open.first().map(|card| card.opened + PATIENCE)
    }
}

impl ClosedCards {
    pub fn remember(&mut self, post: &Post) {
        self.0.push_back(post.event_id.clone());
        self.0.drain(..self.0.len().saturating_sub(MOST_CLOSED));
    }
}

impl Turns<'_> {
    pub(super) fn handle_wish(&mut self, id: &LocalId, wish: &Wish) {
        let Some(running) = self.state.running_mut(id) else {
            return;
        };
        let approvals = &running.approvals;
        if running.halt.is_some() || approvals.open.len() >= MOST_OPEN {
            return self.decide(id, wish.number, Permission::Deny);
        }
        if approvals.allows_all {
            return self.decide(id, wish.number, Permission::Allow);
        }
        if approvals.undecided >= MOST_UNDECIDED {
            return self.decide(id, wish.number, Permission::Deny);
        }
        let nonce = format!(
            "{id} {} {} {}",
            wish.number, self.context.settings.pid, self.now.wall
        );
        let name = format!("ap_{}", hex::encode(&Sha256::digest(nonce)[..4]));
        let heading = self.heading(id, wish.work);
        let summary = format!("{heading}\n{}", excerpt(&wish.detail, LONGEST_KEPT));
        let card = Card {
            number: wish.number,
            post: self.open_in_dm(id, card(&name, &heading, &summary, &wish.detail)),
            opened: self.now.steady,
            summary,
            name,
        };
        self.journal
            .tasks
            .note(id, Happening::ApprovalWanted, self.now.wall);
        if let Some(running) = self.state.running_mut(id) {
            running.approvals.waits_since.get_or_insert(card.opened);
            running.approvals.open.push(card);
        }
    }

    /// Denies each request that the owner has not answered in time, or cannot be shown.
    pub(super) fn expire_approvals(&mut self, id: &LocalId) {
        let Some((_, running)) = self.state.running().find(|(other, _)| *other == id) else {
            return;
        };
        let posts = &self.state.posts;
        let expired = running.approvals.open.iter().filter_map(|card| {
            let is_unshown = posts.shown(card.post).is_none();
            if !posts.contains(card.post) || is_unshown && self.owner.lacks_dm_since(card.opened) {
                Some((
                    card.number,
                    "I have no private chat in which to ask my owner",
                ))
            } else {
                (card.opened + PATIENCE <= self.now.steady)
                    .then_some((card.number, "my owner did not answer in time"))
            }
        });
        for (number, why) in Vec::from_iter(expired) {
            let outcome = format!(
                "Denied, since there was no answer in {}.",
                in_words(PATIENCE)
            );
            self.close_card(id, number, &outcome);
            self.decide(id, number, Permission::Deny);
            let Some(running) = self.state.running_mut(id) else {
                return;
            };
            running.approvals.undecided += 1;
            if running.approvals.undecided == 1 {
                self.say_in_room(
                    id,
                    &format!(
                        "I needed permission for a step, and {why}. So I did not take that step."
                    ),
                );
            }
        }
    }

    /// Closes the cards of a turn that is ending. The driver denies their requests.
    pub(super) fn withdraw_approvals(&mut self, id: &LocalId) {
        for number in self.open_requests(id) {
            self.close_card(id, number, "Its job has ended, so this was not done.");
        }
    }

    /// Acts on a message if it answers a card.
    pub(super) fn hear_choice(&mut self, served: &Served, trust: &Trust) -> Option<Heard> {
        let reply_to = served.value("reply_to_event");
        let (choice, name, is_label) = parse_choice(served.text())?;
        let mut cards = (self.state.running())
            .flat_map(|(id, running)| running.approvals.open.iter().map(move |card| (id, card)));
        let found = cards.find_map(|(id, card)| {
            let shown = self.state.posts.messages(card.post).find(|shown| {
                (name.as_ref()).map_or(reply_to == Some(&shown.event_id), |it| *it == card.name)
            })?;
            Some((id.clone(), card.number, shown.room.clone()))
        });
        drop(cards);
        let is_owner = trust.tier == Tier::Owner
            && self
                .owner
                .id()
                .is_some_and(|id| Some(id) == trust.sender.as_deref());
        let is_late = name.is_some()
            || self
                .state
                .closed_cards
                .0
                .iter()
                .any(|event| Some(&**event) == reply_to);
        let is_in_dm = trust.room.is_some() && trust.room.as_deref() == self.owner.dm();
        let may_be_for_card = name.is_some() || is_in_dm && reply_to.is_some();
        let has_open = self
            .state
            .running()
            .any(|(_, running)| running.approvals.are_open());
        Some(Heard::Done(match found {
            Some((id, number, room)) if is_owner && trust.room.as_ref() == Some(&room) => {
                self.handle_choice(&id, number, choice);
                None
            }
            Some(_) => Some(Notice::OnlyOwnerDecides),
            // A message that waits is overtaken by later ones, so only one that could decide the card does.
            None if may_be_for_card && self.state.posts.has_card_out() => {
                return Some(Heard::NotKnownYet);
            }
            None if is_late => Some(Notice::CardIsClosed),
            // A word that names no card could be a second tap, and meet a card that its sender has not seen.
            None if is_label && has_open && is_owner && reply_to.is_none() => {
                Some(Notice::NameTheCard)
            }
            None => return None,
        }))
    }

    fn handle_choice(&mut self, id: &LocalId, number: u32, choice: Choice) {
        let (numbers, permission, outcome) = match choice {
            Choice::Allow => (vec![number], Permission::Allow, "You allowed this."),
            Choice::Deny => (vec![number], Permission::Deny, "You denied this."),
            Choice::AllowAll => (
                self.open_requests(id),
                Permission::Allow,
                "You allowed this, and all else in this job.",
            ),
        };
        if let Some(running) = self.state.running_mut(id) {
            running.approvals.allows_all |= choice == Choice::AllowAll;
        }
        for number in numbers {
            self.close_card(id, number, outcome);
            self.decide(id, number, permission);
        }
    }

    fn decide(&mut self, id: &LocalId, number: u32, permission: Permission) {
        let what = match permission {
            Permission::Allow => Happening::Allowed,
            Permission::Deny => Happening::Denied,
        };
        self.journal.tasks.note(id, what, self.now.wall);
        (self.state.orders).push_back(Order::Decide(id.clone(), number, permission));
    }

    fn close_card(&mut self, id: &LocalId, number: u32, outcome: &str) {
        let now = self.now.steady;
        let Some(running) = self.state.running_mut(id) else {
            return;
        };
        let approvals = &mut running.approvals;
        let Some(card) = approvals
            .open
            .extract_if(.., |card| card.number == number)
            .next()
        else {
            return;
        };
        if let Some(since) = approvals.waits_since.take_if(|_| approvals.open.is_empty()) {
            running.limit = running.limit + (now - since);
        }
        for shown in self.state.posts.messages(card.post) {
            self.state.closed_cards.remember(shown);
        }
        self.finish_post(card.post, format!("{}\n{outcome}", card.summary));
    }

    fn open_requests(&mut self, id: &LocalId) -> Vec<u32> {
        let open = self
            .state
            .running_mut(id)
            .map(|running| &running.approvals.open);
        open.into_iter().flatten().map(|card| card.number).collect()
    }

    /// The first line of a card: what the agent wants, and for whom.
    fn heading(&self, id: &LocalId, work: Work) -> String {
        let what = match work {
            Work::Reading => "read this",
            Work::Editing => "make this change",
            Work::Running => "run this command",
            Work::Fetching => "fetch this",
            Work::Other => "do this",
        };
        let task = self.task(id);
        let [sender, room] = [
            task.and_then(|it| it.sender()),
            task.and_then(|it| it.room()),
        ];
        let is_here = sender.is_some() && (sender, room) == (self.owner.id(), self.owner.dm());
        let whose = match (sender.map(display::id), room.map(display::id)) {
            _ if is_here => String::new(),
            (Some(sender), Some(room)) => format!(", for `{sender}` in `{room}`"),
            (Some(sender), None) => format!(", for `{sender}`"),
            (None, _) => ", for a sender whom I do not know".to_owned(),
        };
        format!("May I {what}{whose}?")
    }
}

/// The request in full, and then the buttons. Both have the card's name, since two cards' messages may alternate.
fn card(name: &str, heading: &str, summary: &str, detail: &str) -> Content {
    let options =
        CHOICES.map(|(_, label, word)| json!({"label": label, "action": format!("{word} {name}")}));
    let how = format!("Reply to this with Allow, Allow all or Deny, or write `Allow {name}`.");
    let whole = excerpt(detail, LONGEST_DETAIL);
    let prompt = format!("{heading} It is request {name}, shown above.");
    Content {
        introduction: Some(format!("{heading}\n{whole}\n{how}")),
        buttons: Some(json!({"space.ag2.a2ui": {
            "version": "0.9", "type": "buttons", "prompt": prompt, "options": options,
        }})),
        ..Content::plain(format!("{summary}\n{how}"))
    }
}

/// The request as a code block. If it is cut, the owner is told by how much.
fn excerpt(detail: &str, most: usize) -> String {
    let start = display::start_of(detail, most);
    match detail[start.len()..].chars().count() {
        0 => display::code_block(detail),
        rest => format!(
            "{}\n**{rest} more characters are not shown.**",
            display::code_block(start)
        ),
    }
}

/// A choice, the name of the card if one is given, and whether the words are a button's rather than yes or no.
fn parse_choice(text: &str) -> Option<(Choice, Option<String>, bool)> {
    let text = without_label(said(text), "AG2Space")
        .trim_end_matches(['.', '!'])
        .trim_matches('`');
    let mut words = Vec::from_iter(text.split_whitespace().take(7).map(str::to_ascii_lowercase));
    let name = words.pop_if(|word| word.starts_with("ap_"));
    let words = words.join(" ");
    let labelled = CHOICES.iter().find(|(_, label, word)| {
        [label, word]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(&words))
    });
    match (labelled, words.as_str()) {
        (Some((choice, ..)), _) => Some((*choice, name, true)),
        (None, "yes") => Some((Choice::Allow, name, false)),
        (None, "no") => Some((Choice::Deny, name, false)),
        (None, _) => None,
    }
}
