//! Reading approval cards, and the owner's clicks on them.

use super::says::Says;
use std::time::Duration;

use serde_json::{Value, json};

use super::owner::{INSTANT, is_agents, is_lookup, is_message, naming, pass_without_dm, survey};
use super::rig::{DM, Rig, is_work_request, seconds, task};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::context::Settings;
use crate::disk::Fault;
use crate::owner::cards::{Card, CardReport, Change};
use crate::tasks::Notice;
use crate::wire::failure::Failure;
use crate::wire::ids::CardId;
use crate::wire::ids::Instance;

fn is_reading(action: &Action) -> bool {
    matches!(action, Action::Cards(_))
}

/// A bridge whose first reading of the cards and first lookup of the owner are under way.
fn reading(change: impl FnOnce(&mut Settings)) -> Rig {
    let mut rig = Rig::with(change);
    rig.holds = |action| is_work_request(action) || is_lookup(action) || is_reading(action);
    rig.start(survey())
}

/// A card that the owner has not seen.
fn new_card(id: &str) -> Card {
    let file = json!({"requirement": {
        "id": id, "kind": "permission", "message": "May I?", "actions": [{"id": "allow", "label": "Allow"}],
    }});
    Card::parse(CardId::parse(id).unwrap(), file).unwrap()
}

/// One that is in the DM, as the event `$<id>`.
fn shown_card(id: &str) -> Card {
    let mut card = new_card(id);
    let shown = Change::Shown {
        revision: 1,
        event_id: Some(format!("${id}")),
        room: DM.to_owned(),
        was_final: false,
        at: 0.0,
    };
    card.apply(&shown, 0.0);
    card
}

fn click(id: &str, card: &str) -> Value {
    let action = json!({"hitl_id": card, "expected_revision": 1, "action_id": "allow"});
    task(id, json!({"channel_id": DM, "hitl_action": action}))
}

/// Ends the reading that is under way, in a watched directory with these cards. Gives those that were clicked.
#[track_caller]
fn read(rig: &mut Rig, cards: &mut [Card]) -> Vec<String> {
    let Action::Cards(changes) = rig.take(is_reading) else {
        unreachable!()
    };
    let apply = |(id, change): &(CardId, Change)| {
        let card = cards.iter_mut().find(|card| card.id() == id);
        Ok(card.and_then(|card| card.apply(change, rig.now.wall).pressed))
    };
    let outcomes = changes.iter().map(apply).collect();
    rig.tell(Event::Cards(CardReport {
        outcomes,
        cards: Ok(cards.to_vec()),
        unread: 0,
        is_watched: true,
    }));
    let clicks = (changes.iter()).filter(|(_, change)| matches!(change, Change::Click(_)));
    clicks.map(|(id, _)| id.to_string()).collect()
}

#[test]
fn only_the_bridge_without_a_name_reads_cards() {
    let named = reading(|settings| settings.instance = Instance::named("dev").unwrap());
    assert!(!named.held.iter().any(is_reading));
    assert!(reading(|_| {}).held.iter().any(is_reading));
}

#[test]
fn cards_are_read_again_soon_after_a_touch_and_often_only_without_a_watch() {
    for (is_watched, is_touched, pause) in [
        (true, false, seconds(30)),
        (false, false, seconds(1)),
        (true, true, Duration::from_millis(100)),
    ] {
        let mut rig = reading(|_| {});
        rig.take(is_reading);
        rig.tell(Event::Cards(CardReport {
            unread: 0,
            outcomes: Vec::new(),
            cards: Ok(Vec::new()),
            is_watched,
        }));
        if is_touched {
            rig.tell(Event::CardsTouched);
        }
        rig.pass(pause - INSTANT);
        assert!(!rig.held.iter().any(is_reading), "{pause:?}");
        rig.pass(INSTANT);
        assert!(rig.held.iter().any(is_reading), "{pause:?}");
    }
}

#[test]
fn of_the_owners_messages_only_a_reply_waits_for_the_first_reading_of_the_cards() {
    let (mut rig, mut cards) = (reading(|_| {}), [shown_card("hitl_a")]);
    rig.reply(is_agents, naming(None));
    let reply = json!({"task": "Allow", "channel_id": DM, "reply_to_event": "$hitl_a"});
    rig.serve([task("task-1", reply), task("task-2", json!({}))]);
    assert!(!rig.ledger.contains_key("task-1"));
    assert_eq!(rig.task("task-2").phase().state(), "waiting");

    read(&mut rig, &mut cards);
    assert_eq!(read(&mut rig, &mut cards), ["hitl_a"]);
    assert_eq!(rig.task("task-1").phase().state(), "consumed");
}

#[test]
fn a_click_that_is_served_again_while_it_is_being_written_is_written_once() {
    let mut rig = reading(|_| {});
    let mut cards = [shown_card("hitl_a"), shown_card("hitl_b")];
    rig.reply(is_agents, naming(None));
    read(&mut rig, &mut cards);
    rig.serve([click("task-1", "hitl_a")]);
    rig.serve([click("task-1", "hitl_a"), click("task-2", "hitl_b")]);
    assert_eq!(read(&mut rig, &mut cards), ["hitl_a"]);
    assert_eq!(read(&mut rig, &mut cards), ["hitl_b"]);
}

#[test]
fn while_the_owner_cannot_be_looked_up_a_click_is_kept_only_if_its_card_is_there() {
    let (mut rig, mut cards) = (reading(|_| {}), [shown_card("hitl_a")]);
    read(&mut rig, &mut cards);
    rig.reply(is_agents, Err(Failure::Timeout));
    rig.serve([click("task-1", "hitl_a"), click("task-2", "hitl_gone")]);
    assert!(!rig.ledger.contains_key("task-1"));
    assert_eq!(rig.task("task-2").notice(), Some(Notice::NotApplied));

    rig.pass(seconds(30));
    read(&mut rig, &mut cards);
    rig.reply(is_agents, naming(None));
    assert_eq!(read(&mut rig, &mut cards), ["hitl_a"]);
}

#[test]
fn cards_that_were_never_read_keep_a_click_through_an_outage_and_hold_up_no_reply() {
    let (mut rig, mut cards) = (reading(|_| {}), [shown_card("hitl_a")]);
    rig.take(is_reading);
    rig.tell(Event::Cards(CardReport {
        outcomes: Vec::new(),
        cards: Err(Fault::Changed),
        unread: 0,
        is_watched: true,
    }));
    rig.reply(is_agents, Err(Failure::Timeout));
    let reply = json!({"channel_id": DM, "reply_to_event": "$other"});
    rig.serve([task("task-2", reply), click("task-1", "hitl_a")]);
    assert!(rig.ledger.contains_key("task-2") && !rig.ledger.contains_key("task-1"));

    rig.pass(seconds(30));
    read(&mut rig, &mut cards);
    rig.reply(is_agents, naming(None));
    // LogEvent of the owner brings a reading of its own, before the click's.
    read(&mut rig, &mut cards);
    assert_eq!(read(&mut rig, &mut cards), ["hitl_a"]);
}

#[test]
fn a_card_waits_for_a_dm_without_a_lookup_at_each_reading_and_only_while_it_is_there() {
    let (mut rig, mut cards) = (reading(|_| {}), [new_card("hitl_a")]);
    rig.reply(is_agents, naming(None));
    read(&mut rig, &mut cards);
    let lookups = pass_without_dm(&mut rig, 20, |rig| {
        rig.tell(Event::CardsTouched);
        read(rig, &mut cards);
    });
    assert_eq!(lookups, 1);
    assert!(rig.condition(Code::NoOwnerRoom).is_some());

    rig.pass(seconds(1));
    rig.tell(Event::CardsTouched);
    read(&mut rig, &mut []);
    pass_without_dm(&mut rig, 30, |_| {});
    assert_eq!(rig.condition(Code::NoOwnerRoom), None);
}

/// A bridge that knows the DM, and whose first reading of the cards is under way.
fn reading_with_dm() -> Rig {
    let mut rig = Rig::with(|_| {});
    rig.holds = |action| is_work_request(action) || is_reading(action);
    rig.start(survey())
}

#[test]
fn a_stop_waits_for_work_on_the_cards() {
    let mut rig = reading_with_dm();
    rig.tell(Event::Stop);
    assert!(!rig.bridge.has_stopped());
    read(&mut rig, &mut []);
    assert!(rig.bridge.has_stopped());
}

#[test]
fn cards_go_to_the_dm_one_at_a_time() {
    let mut rig = reading_with_dm();
    read(&mut rig, &mut [new_card("hitl_a"), new_card("hitl_b")]);
    for _ in 0..2 {
        assert_eq!(rig.out().len(), 1);
        rig.reply(is_message, Ok(Says::Posted("$card".to_owned())));
    }
}

#[test]
fn every_change_that_comes_during_a_reading_is_written_by_the_next() {
    let mut rig = reading_with_dm();
    let mut cards = [new_card("hitl_a"), new_card("hitl_b")];
    read(&mut rig, &mut cards);
    rig.tell(Event::CardsTouched);
    rig.pass(Duration::from_millis(100));
    rig.serve([click("task-1", "hitl_a")]);
    for _ in 0..2 {
        rig.reply(is_message, Ok(Says::Posted("$card".to_owned())));
    }
    read(&mut rig, &mut cards);
    assert_eq!(read(&mut rig, &mut cards), ["hitl_a"]);
    assert!(!cards[1].owes_showing_in(Some(DM)));
    assert!(!rig.out().into_iter().any(is_message));
}

#[test]
fn many_cards_are_not_all_read_again_after_each_post_and_a_stop_records_those_shown() {
    let mut rig = reading_with_dm();
    let mut cards = Vec::from_iter((0..300).map(|number| new_card(&format!("hitl_{number}"))));
    let post_five = |rig: &mut Rig| {
        (0..5).for_each(|_| _ = rig.reply(is_message, Ok(Says::Posted("$card".to_owned()))));
        assert!(!rig.held.iter().any(is_reading));
    };
    let shown = |cards: &[Card]| {
        cards
            .iter()
            .filter(|card| !card.owes_showing_in(Some(DM)))
            .count()
    };
    read(&mut rig, &mut cards);
    post_five(&mut rig);
    rig.pass(Duration::from_millis(300));
    read(&mut rig, &mut cards);
    assert_eq!(shown(&cards), 5);

    post_five(&mut rig);
    rig.tell(Event::Stop);
    read(&mut rig, &mut cards);
    assert_eq!(shown(&cards), 10);
}
