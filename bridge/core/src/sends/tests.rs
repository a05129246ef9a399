use super::*;
use crate::party::Party;
use crate::wire::ids::FileId;

fn at(seconds: u64) -> Instant {
    Instant::ORIGIN + Duration::from_secs(seconds)
}

fn file(number: u64) -> Subject {
    Subject::File(FileId(number))
}

/// Each send is given as its time of writing, which is also its id, its lane and its room.
fn serving(sends: &[(u64, Lane, &str)]) -> Sends {
    let mut scheduler = Sends::new(31, at(0));
    scheduler.handle_link(LinkState::Serving, at(0));
    for &(written, lane, room) in sends {
        scheduler.queue(
            &file(written),
            Outgoing::for_file(lane, 0, written).in_room(Some(room)),
        );
    }
    scheduler
}

fn starts(sends: &mut Sends, second: u64) -> Vec<Subject> {
    std::iter::from_fn(|| sends.next_start(&Lane::ALL, None, at(second))).collect()
}

#[test]
fn a_room_goes_in_the_order_written_and_waits_for_no_other() {
    let mut sends = serving(&[
        (3, Lane::Result, "a"),
        (1, Lane::Message, "a"),
        (2, Lane::Result, "a"),
        (4, Lane::Result, "b"),
    ]);
    assert_eq!(starts(&mut sends, 0), [file(4), file(1)]);
    for number in 1..3 {
        sends.remove(&file(number));
        assert_eq!(starts(&mut sends, 0), [file(number + 1)]);
    }
}

#[test]
fn a_send_keeps_its_turn_from_one_request_to_the_next() {
    let mut sends = serving(&[(1, Lane::Upload, "a"), (2, Lane::Result, "a")]);
    assert_eq!(starts(&mut sends, 0), [file(1)]);
    sends.queue(
        &file(1),
        Outgoing::for_file(Lane::Result, 0, 1).in_room(Some("a")),
    );
    assert_eq!(starts(&mut sends, 0), [file(1)]);
}

#[test]
fn only_a_send_that_fails_or_stalls_is_overtaken() {
    let mut sends = serving(&[
        (1, Lane::Result, "a"),
        (2, Lane::Result, "a"),
        (3, Lane::Result, "a"),
    ]);
    assert_eq!(starts(&mut sends, 0), [file(1)]);
    sends.handle_progress(&file(1), at(1));
    assert_eq!(
        (starts(&mut sends, 2), sends.next_deadline(at(2))),
        (vec![], Some(at(3)))
    );
    assert_eq!(starts(&mut sends, 3), [file(2)]);
    sends.back_off(&file(2), Ladder::RESULT, &Failure::Timeout, at(3));
    assert_eq!(starts(&mut sends, 3), [file(3)]);
    assert_eq!(starts(&mut sends, 5), [file(2)]);
}

#[test]
fn sends_that_failed_in_an_outage_take_their_turns_again_after_it() {
    let mut sends = serving(&[
        (1, Lane::Result, "a"),
        (2, Lane::Message, "a"),
        (3, Lane::Result, "a"),
    ]);
    sends.handle_link(LinkState::Unproven, at(0));
    for (second, number) in [(9, 1), (9, 3)] {
        assert_eq!(starts(&mut sends, second), [file(number)]);
        sends.back_off(&file(number), Ladder::RESULT, &Failure::Timeout, at(second));
    }
    assert!(sends.handle_link(LinkState::Serving, at(10)) && sends.is_failing());
    for number in 1..=3 {
        assert_eq!(starts(&mut sends, 10), [file(number)]);
        sends.remove(&file(number));
    }
    assert!(!sends.is_failing());
}

#[test]
fn after_an_unknown_outcome_messages_back_off_and_answers_go_on() {
    let mut sends = serving(&[
        (1, Lane::Message, "a"),
        (2, Lane::Message, "a"),
        (3, Lane::Result, "a"),
    ]);
    sends.note_fate(&Fate::<()>::Unknown(Failure::Timeout), at(0));
    assert_eq!(starts(&mut sends, 0), [file(3)]);
    sends.remove(&file(3));
    assert_eq!(
        (starts(&mut sends, 1), starts(&mut sends, 2)),
        (vec![], vec![file(1)])
    );
    sends.remove(&file(1));
    sends.note_fate(&Fate::<()>::Unknown(Failure::Timeout), at(2));
    assert_eq!(
        (starts(&mut sends, 5), starts(&mut sends, 6)),
        (vec![], vec![file(2)])
    );
}

#[test]
fn nothing_written_after_a_file_that_is_on_its_way_goes_before_it() {
    let mut sends = serving(&[(5, Lane::Result, "a")]);
    assert_eq!(sends.next_start(&Lane::ALL, Some(5), at(0)), None);
    assert_eq!(sends.next_start(&Lane::ALL, Some(6), at(0)), Some(file(5)));
}

#[test]
fn a_rejection_speaks_for_the_credential_only_once() {
    let mut sends = serving(&[(1, Lane::Result, "a"), (2, Lane::Result, "b")]);
    starts(&mut sends, 0);
    assert_eq!(sends.on_auth_error(&file(1)), OnAuthError::EnterAuthWait);
    sends.back_off(&file(1), Ladder::RESULT, &Failure::Rejected(401), at(0));
    sends.handle_link(LinkState::Rejected, at(0));
    assert_eq!(starts(&mut sends, 60), []);
    sends.handle_link(LinkState::Serving, at(60));
    assert_eq!(starts(&mut sends, 60), [file(1)]);
    assert_eq!(
        [1, 2].map(|number| sends.on_auth_error(&file(number))),
        [OnAuthError::FailRequest, OnAuthError::AlreadyKnown]
    );
}

#[test]
fn files_of_one_tick_go_in_the_order_noticed_whichever_is_read_first() {
    let mut sends = serving(&[]);
    for number in [2, 1] {
        let (lane, room) = (Lane::Result, Some("a".to_owned()));
        sends.queue(
            &file(number),
            Outgoing::for_file(lane, 0, 7).in_room(room.as_deref()),
        );
    }
    assert_eq!(starts(&mut sends, 0), [file(1)]);
}

#[test]
fn in_an_outage_a_rooms_answers_are_tried_again_together_and_in_order() {
    let mut sends = serving(&[(1, Lane::Result, "a"), (2, Lane::Result, "a")]);
    sends.handle_link(LinkState::Unproven, at(0));
    let fail = |sends: &mut Sends, number, second| {
        assert_eq!(starts(sends, second), [file(number)]);
        sends.back_off(&file(number), Ladder::RESULT, &Failure::Timeout, at(second));
    };
    for (number, second) in [(1, 0), (2, 1), (1, 2), (2, 2)] {
        fail(&mut sends, number, second);
    }
    // The network is back, and no poll has shown that yet.
    assert_eq!(starts(&mut sends, 6), [file(1)]);
}

#[test]
fn after_an_auth_wait_an_answer_stays_behind_a_message_until_the_first_poll() {
    let mut sends = serving(&[(1, Lane::Message, "a"), (2, Lane::Result, "a")]);
    sends.handle_link(LinkState::Rejected, at(0));
    assert_eq!(starts(&mut sends, 60), []);
    sends.handle_link(LinkState::Unproven, at(61));
    assert_eq!(starts(&mut sends, 61), []);
    sends.handle_link(LinkState::Serving, at(62));
    assert_eq!(starts(&mut sends, 62), [file(1)]);
}

fn answer_in(room: &str, written: u64) -> Outgoing {
    Outgoing::for_file(Lane::Result, 0, written).in_room(Some(room))
}

#[test]
fn a_send_that_moves_to_another_room_frees_the_first() {
    let mut sends = serving(&[(1, Lane::Result, "a"), (2, Lane::Result, "a")]);
    sends.queue(&file(1), answer_in("b", 1));
    let is_in = |room: &str| sends.is_in_room(&file(1), Some(room));
    assert_eq!(["a", "b"].map(is_in), [false, true]);
    assert_eq!(starts(&mut sends, 0), [file(1), file(2)]);
}

#[test]
fn requests_of_one_tick_go_in_the_order_added() {
    let mut sends = serving(&[]);
    let subjects = ["b", "a"].map(|room| Subject::Members(room.to_owned()));
    let now = Moment {
        steady: at(0),
        wall: 1.0,
    };
    for subject in &subjects {
        sends.queue(subject, Outgoing::now(Lane::Other, now));
    }
    assert_eq!(starts(&mut sends, 0), subjects);
}

#[test]
fn the_link_serves_only_while_polls_complete() {
    let mut sends = Sends::new(31, at(0));
    for (link, expected) in [
        (LinkState::Unproven, false),
        (LinkState::Serving, true),
        (LinkState::Rejected, false),
    ] {
        sends.handle_link(link, at(0));
        assert_eq!(sends.is_serving(), expected, "{link:?}");
    }
}

#[test]
fn a_retry_after_is_kept_to_although_the_room_is_tried_again_sooner() {
    let mut sends = serving(&[(1, Lane::Result, "a"), (2, Lane::Result, "a")]);
    sends.handle_link(LinkState::Unproven, at(0));
    let busy = Failure::Http {
        status: 503,
        retry_after: Some(Duration::from_secs(20)),
    };
    for (number, failure) in [(1, Failure::Timeout), (2, busy)] {
        assert_eq!(starts(&mut sends, 0), [file(number)]);
        sends.back_off(&file(number), Ladder::RESULT, &failure, at(0));
    }
    assert_eq!(starts(&mut sends, 2), [file(1)]);
    sends.remove(&file(1));
    assert_eq!(
        (starts(&mut sends, 19), starts(&mut sends, 20)),
        (vec![], vec![file(2)])
    );
}

#[test]
fn a_download_that_could_not_be_stored_waits_before_it_goes_again() {
    let mut sends = serving(&[(1, Lane::Download, "a")]);
    assert_eq!(starts(&mut sends, 10), [file(1)]);
    sends.retry_later(&file(1), Ladder::DOWNLOAD, at(10));
    assert_eq!(
        (starts(&mut sends, 10), starts(&mut sends, 11)),
        (vec![], vec![file(1)])
    );
}

/// Queues a send for each number, each for a room of its own.
fn queue_apart(sends: &mut Sends, lane: Lane, numbers: std::ops::Range<u64>) {
    for number in numbers {
        let send = answer_in(&number.to_string(), number);
        sends.queue(&file(number), Outgoing { lane, ..send });
    }
}

fn count_in(lane: Lane, started: &[Subject], sends: &Sends) -> usize {
    let is_its = |subject: &&Subject| sends.place_of(subject) == Some(lane);
    started.iter().filter(is_its).count()
}

#[test]
fn busy_lanes_share_the_places_so_that_a_flood_of_acks_starves_none() {
    for (waiting, out) in [
        ([50, 50, 0], [16, 15, 0]),
        ([50, 50, 50], [12, 11, 8]),
        ([50, 1, 2], [27, 1, 2]),
    ] {
        let (mut sends, lanes) = (serving(&[]), [Lane::Ack, Lane::Result, Lane::Message]);
        for ((lane, count), first) in lanes.into_iter().zip(waiting).zip([0, 100, 200]) {
            queue_apart(&mut sends, lane, first..first + count);
        }
        let started = starts(&mut sends, 0);
        assert_eq!(lanes.map(|lane| count_in(lane, &started, &sends)), out);
    }
}

#[test]
fn lanes_take_turns_at_a_single_place() {
    let (mut sends, lanes) = (
        Sends::new(1, at(0)),
        [Lane::Result, Lane::Message, Lane::Download],
    );
    sends.handle_link(LinkState::Serving, at(0));
    for (lane, first) in lanes.into_iter().zip([0, 100, 200]) {
        queue_apart(&mut sends, lane, first..first + 50);
    }
    for number in [0, 100, 200, 1, 101, 201] {
        assert_eq!(starts(&mut sends, 0), [file(number)]);
        sends.remove(&file(number));
    }
}

#[test]
fn late_acks_leave_every_other_turn_at_a_single_place() {
    let mut sends = Sends::new(1, at(0));
    sends.handle_link(LinkState::Serving, at(0));
    for (lane, first) in [(Lane::Ack, 0), (Lane::Result, 100), (Lane::Download, 200)] {
        queue_apart(&mut sends, lane, first..first + 50);
    }
    for (second, number) in [(0, 0), (5, 100), (5, 1), (5, 200), (5, 2)] {
        assert_eq!(starts(&mut sends, second), [file(number)]);
        sends.remove(&file(number));
    }
}

#[test]
fn checks_go_before_the_lanes_that_take_turns_and_readings_after_them() {
    let mut sends = Sends::new(1, at(0));
    sends.handle_link(LinkState::Serving, at(0));
    queue_apart(&mut sends, Lane::Other, 0..2);
    queue_apart(&mut sends, Lane::Result, 100..102);
    queue_apart(&mut sends, Lane::ReadBack, 200..201);
    for number in [0, 1, 100, 101, 200] {
        assert_eq!(starts(&mut sends, 0), [file(number)]);
        sends.remove(&file(number));
    }
}

fn guests(name: &str, written: u64) -> Outgoing {
    answer_in("a", written).for_party(Party::Other(name.into()))
}

#[test]
fn a_guests_send_gives_way_to_the_owners_between_two_requests() {
    let mut sends = serving(&[]);
    sends.queue(&file(1), guests("sam", 1));
    assert_eq!(starts(&mut sends, 0), [file(1)]);
    sends.queue(&file(2), answer_in("a", 2));
    sends.go_on(&file(1));
    for number in [2, 1] {
        assert_eq!(starts(&mut sends, 0), [file(number)]);
        sends.remove(&file(number));
    }
}

#[test]
fn a_send_that_is_found_late_passes_none_of_its_own_senders_earlier_ones() {
    let mut sends = serving(&[]);
    for (name, written) in [("sam", 1), ("sam", 2), ("sam", 3), ("kim", 5)] {
        sends.queue(&file(written), guests(name, written));
    }
    for number in [1, 2] {
        assert_eq!(starts(&mut sends, 0), [file(number)]);
        sends.remove(&file(number));
    }
    sends.queue(&file(4), guests("sam", 4));
    for number in [5, 3, 4] {
        assert_eq!(starts(&mut sends, 0), [file(number)]);
        sends.remove(&file(number));
    }
}

#[test]
fn acks_that_have_queued_for_two_seconds_go_first_until_they_have_caught_up() {
    let mut sends = serving(&[]);
    queue_apart(&mut sends, Lane::Result, 100..300);
    for (second, new_acks, acks_out) in [
        (0, 0..70, 16),
        (1, 0..0, 16),
        (2, 0..0, 27),
        (3, 0..0, 11),
        (4, 70..99, 16),
    ] {
        queue_apart(&mut sends, Lane::Ack, new_acks);
        let started = starts(&mut sends, second);
        assert_eq!(count_in(Lane::Ack, &started, &sends), acks_out, "{second}");
        started.iter().for_each(|subject| sends.remove(subject));
    }
}

#[test]
fn only_a_429_halves_the_requests_that_go_at_once() {
    for (status, at_once) in [(503, 20), (429, 15)] {
        let mut sends = serving(&[]);
        queue_apart(&mut sends, Lane::Result, 0..20);
        sends.observe(
            Some(&Failure::Http {
                status,
                retry_after: None,
            }),
            at(0),
        );
        assert_eq!(starts(&mut sends, 0).len(), at_once, "{status}");
    }
}

#[test]
fn a_known_outcome_starts_the_back_off_of_messages_afresh() {
    let mut sends = serving(&[]);
    sends.note_fate(&Fate::<()>::Unknown(Failure::Timeout), at(0));
    sends.note_fate(&Fate::Done(()), at(0));
    sends.note_fate(&Fate::<()>::Unknown(Failure::Timeout), at(10));
    assert_eq!(sends.next_deadline(at(10)), Some(at(12)));
}

#[test]
fn a_message_holds_its_turn_from_the_instant_that_the_back_off_ends() {
    for (second, expected) in [(1, Some(file(2))), (2, None)] {
        let mut sends = serving(&[(1, Lane::Message, "a"), (2, Lane::Result, "a")]);
        sends.note_fate(&Fate::<()>::Unknown(Failure::Timeout), at(0));
        assert_eq!(
            sends.next_start(&[Lane::Result], None, at(second)),
            expected
        );
    }
}

#[test]
fn an_outage_does_not_excuse_the_rejection_of_a_request_that_was_out() {
    let mut sends = serving(&[(1, Lane::Result, "a")]);
    assert_eq!(starts(&mut sends, 0), [file(1)]);
    sends.handle_link(LinkState::Unproven, at(1));
    assert_eq!(sends.on_auth_error(&file(1)), OnAuthError::EnterAuthWait);
}

#[test]
fn on_a_working_link_a_retry_does_not_wait_for_the_send_that_overtook_it() {
    let mut sends = serving(&[(1, Lane::Result, "a"), (2, Lane::Result, "a")]);
    assert_eq!(starts(&mut sends, 0), [file(1)]);
    sends.back_off(&file(1), Ladder::RESULT, &Failure::Timeout, at(0));
    assert_eq!(starts(&mut sends, 1), [file(2)]);
    assert_eq!(starts(&mut sends, 2), [file(1)]);
}

#[test]
fn a_send_that_waits_for_a_full_lane_is_overtaken_once_that_lane_makes_no_progress() {
    let mut sends = serving(&[
        (1, Lane::Upload, "a"),
        (2, Lane::Upload, "b"),
        (3, Lane::Upload, "c"),
        (4, Lane::Result, "c"),
        (5, Lane::Result, "d"),
    ]);
    assert_eq!(starts(&mut sends, 0), [file(5), file(1), file(2)]);
    sends.handle_progress(&file(1), at(1));
    sends.handle_progress(&file(5), at(2));
    assert_eq!(starts(&mut sends, 2), []);
    assert_eq!(starts(&mut sends, 3), [file(4)]);
}
