//! The host's questions about a room, and the voice results that wait for the same check.

use super::says::Says;
use std::time::Duration;

use super::owner::{INSTANT, is_agents, is_lookup, looking_up, naming, with_dm};
use super::rig::{AGENT, OWNER, ROOM, Rig, is_work_request, seconds};
use crate::bridge::{Action, Event};
use crate::conditions::Code;
use crate::disk::Fault;
use crate::host::{RoomCheck, RoomCheckReport};
use crate::wire::failure::Failure;
use crate::wire::request::Request;

fn is_reading(action: &Action) -> bool {
    matches!(action, Action::RoomChecks(_))
}

fn is_members(request: &Request) -> bool {
    matches!(request, Request::Members(_))
}

/// Has a reading of the host's requests begin, a second from now.
fn touch(rig: &mut Rig) {
    rig.holds = |action| is_work_request(action) || is_lookup(action) || is_reading(action);
    rig.pass(seconds(1));
    rig.tell(Event::RoomChecksTouched);
}

/// Ends that reading, with a request for each of these rooms. Gives whether each verdict that it wrote confirms.
#[track_caller]
fn read(rig: &mut Rig, rooms: &[&str]) -> Vec<bool> {
    let Action::RoomChecks(verdicts) = rig.take(is_reading) else {
        unreachable!()
    };
    let request = |room: &&str| RoomCheck {
        key: room.replace(['!', ':'], ""),
        room: (*room).to_owned(),
    };
    rig.tell(Event::RoomChecks(RoomCheckReport {
        waiting: rooms.iter().map(request).collect(),
        ..RoomCheckReport::default()
    }));
    verdicts.iter().map(|verdict| verdict.confirms()).collect()
}

fn both() -> Result<Says, Failure> {
    Ok(Says::Members(vec![AGENT.to_owned(), OWNER.to_owned()]))
}

#[test]
fn requests_are_read_again_soon_after_a_touch_and_each_second_after_a_fault_or_without_a_watch() {
    let fault = || Some(Fault::Io("the disk is full".to_owned()));
    for (lacks_watch, fault, is_touched, pause) in [
        (false, None, true, Duration::from_millis(100)),
        (true, None, false, seconds(1)),
        (false, fault(), false, seconds(1)),
        (false, fault(), true, seconds(1)),
    ] {
        let mut rig = with_dm();
        touch(&mut rig);
        rig.take(is_reading);
        rig.tell(Event::RoomChecks(RoomCheckReport {
            waiting: Vec::new(),
            lacks_watch,
            fault,
        }));
        if is_touched {
            rig.tell(Event::RoomChecksTouched);
        }
        rig.pass(pause - INSTANT);
        assert!(!rig.held.iter().any(is_reading));
        rig.pass(INSTANT);
        assert!(rig.held.iter().any(is_reading));
    }
}

#[test]
fn four_rooms_are_checked_at_once() {
    let mut rig = with_dm();
    touch(&mut rig);
    read(&mut rig, &["!a:x", "!b:x", "!c:x"]);
    touch(&mut rig);
    read(&mut rig, &["!d:x", "!e:x"]);
    assert_eq!(rig.out().len(), 4);
}

#[test]
fn a_request_that_is_read_again_before_its_verdict_is_written_is_checked_once() {
    let mut rig = with_dm();
    for _ in 0..2 {
        touch(&mut rig);
        read(&mut rig, &[ROOM]);
    }
    touch(&mut rig);
    rig.reply(is_members, both());
    read(&mut rig, &[ROOM]);
    assert!(rig.out().is_empty());
    rig.pass(seconds(1));
    assert_eq!(read(&mut rig, &[]), [true]);
}

#[test]
fn a_room_is_not_checked_while_an_unknown_owner_is_being_looked_up_again() {
    let mut rig = looking_up();
    rig.reply(is_agents, Err(Failure::Timeout));
    touch(&mut rig);
    read(&mut rig, &[ROOM]);
    assert_eq!(rig.out(), [&Request::Agents]);
    rig.reply(is_agents, naming(None));
    rig.pass(seconds(1));
    rig.reply(is_members, both());
    assert_eq!(read(&mut rig, &[]), [true]);
}

#[test]
fn a_voice_result_that_is_removed_is_held_no_longer() {
    let mut rig = with_dm();
    let text = format!("[channel: {ROOM}]\nhello");
    rig.write("proactive-result-1.to-ag2space.txt", &text);
    rig.reply(is_members, Ok(Says::Members(vec![AGENT.to_owned()])));
    assert!(rig.condition(Code::VoiceResultHeld).is_some());
    rig.results.clear();
    rig.tell(Event::EventsLost);
    rig.pass(seconds(60));
    assert_eq!(rig.condition(Code::VoiceResultHeld), None);
    assert!(rig.out().is_empty());
}
