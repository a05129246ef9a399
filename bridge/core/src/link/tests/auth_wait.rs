use gateway_status::Reenroll;

use super::*;

const REJECTED: Failure = Failure::Rejected(401);

fn relinking() -> Policy {
    Policy {
        relink_retry: Some(secs(600)),
        ..policy()
    }
}

fn rejected(policy: Policy) -> Rig {
    let mut rig = Rig::serving(policy);
    rig.fail(REJECTED);
    rig
}

fn with_code_pending(policy: Policy) -> Rig {
    let mut rig = rejected(policy);
    assert_eq!(rig.actions(), [Action::Relink]);
    rig.handle(Event::RelinkEnded(RelinkReply::Parked("a1b2".to_owned())));
    rig
}

/// Rejects the next `count` probes, and gives the seconds before each.
fn probe_gaps(rig: &mut Rig, count: usize) -> Vec<f64> {
    let mut gap = || {
        let (gap, actions) = rig.next();
        assert_eq!(actions, [Action::Probe]);
        rig.handle(Event::Probed(Err(REJECTED)));
        gap
    };
    (0..count).map(|_| gap()).collect()
}

/// Rejects every probe, and gives the seconds until the next re-link request.
fn time_to_relink(rig: &mut Rig) -> f64 {
    let mut total = 0.0;
    for _ in 0..100 {
        let (gap, actions) = rig.next();
        total += gap;
        rig.handle(Event::Probed(Err(REJECTED)));
        if actions.contains(&Action::Relink) {
            break;
        }
    }
    total
}

#[test]
fn probes_are_eager_only_at_first_and_while_a_code_is_new() {
    let mut rig = rejected(policy());
    assert_eq!(probe_gaps(&mut rig, 3), [5.0, 60.0, 60.0]);
    assert_eq!(
        rig.error(),
        "auth rejected HTTP 401: restart with a new token"
    );

    let mut rig = with_code_pending(relinking());
    assert_eq!(probe_gaps(&mut rig, 120), [5.0; 120]);
    assert_eq!(probe_gaps(&mut rig, 2), [60.0; 2]);

    let mut rig = with_code_pending(Policy {
        probe_every: Some(secs(7)),
        ..relinking()
    });
    assert_eq!(probe_gaps(&mut rig, 2), [7.0; 2]);
}

#[test]
fn a_code_that_comes_late_brings_the_probe_forward_but_disturbs_none_that_is_out() {
    let mut rig = rejected(relinking());
    rig.actions();
    probe_gaps(&mut rig, 1);
    rig.handle(Event::RelinkEnded(RelinkReply::Parked("a1b2".to_owned())));
    assert_eq!(probe_gaps(&mut rig, 1), [5.0]);

    let mut rig = rejected(relinking());
    rig.actions();
    rig.next();
    rig.handle(Event::RelinkEnded(RelinkReply::Parked("a1b2".to_owned())));
    assert!(rig.link.awaits(Call::Probe));
}

#[test]
fn an_approval_removes_the_code_and_says_when() {
    let mut rig = with_code_pending(relinking());
    assert!(rig.error().contains("`relink approve a1b2`"));
    rig.next();
    rig.handle(Event::Probed(Ok(())));
    assert_eq!(
        (rig.state(), rig.link.report().reenroll),
        (Published::AuthWait, Some(Reenroll::recovered(EPOCH + 5)))
    );
    assert!(rig.error().ends_with("accepted again, waiting for a poll"));
    assert_eq!(rig.actions(), [poll(0, 35)]);
    rig.idle(2);
    rig.handle(Event::Polled(Ok(PollYield::New)));
    assert_eq!(
        (rig.state(), rig.link.report().reenroll),
        (Published::Serving, Some(Reenroll::recovered(EPOCH + 5)))
    );
    rig.handle(Event::Rejected(403));
    assert_eq!(rig.link.report().reenroll, None);
}

#[test]
fn a_probe_that_passes_while_polls_are_rejected_starts_no_hot_loop() {
    let mut rig = with_code_pending(relinking());
    rig.next();
    rig.handle(Event::Probed(Ok(())));
    rig.actions();
    rig.fail(Failure::Rejected(403));
    assert_eq!(
        (
            rig.link.report().reenroll,
            rig.link.report().rejected_status
        ),
        (None, Some(403))
    );
    assert_eq!(probe_gaps(&mut rig, 1), [60.0]);
    assert_eq!(time_to_relink(&mut rig), 540.0);
}

#[test]
fn a_relink_request_is_repeated_at_the_pace_that_its_answer_calls_for() {
    let refused = RelinkReply::Refused(409, Some("not_revoked".to_owned()));
    for (answer, expected) in [
        (refused, 600.0),
        (RelinkReply::NotParked, 600.0),
        (RelinkReply::NoIdentity, 30.0),
    ] {
        let mut rig = rejected(relinking());
        rig.actions();
        rig.handle(Event::RelinkEnded(answer.clone()));
        assert_eq!(
            rig.error().contains("refused (HTTP 409, not_revoked)"),
            matches!(answer, RelinkReply::Refused(..))
        );
        assert_eq!(time_to_relink(&mut rig), expected);
    }
}

#[test]
fn a_relink_request_that_a_good_probe_overtook_shows_no_code() {
    let mut rig = rejected(relinking());
    rig.actions();
    rig.next();
    rig.handle(Event::Probed(Ok(())));
    rig.handle(Event::RelinkEnded(RelinkReply::Parked("a1b2".to_owned())));
    assert_eq!(rig.link.report().reenroll, None);
}

#[test]
fn the_token_file_is_read_before_any_relink_request_and_twice_a_second() {
    let mut rig = rejected(Policy {
        has_token_file: true,
        ..relinking()
    });
    assert_eq!(rig.actions(), [Action::RecheckToken]);
    rig.idle(1);
    rig.handle(Event::TokenRechecked { changed: false });
    assert_eq!(rig.actions(), [Action::Relink]);
    rig.handle(Event::RelinkEnded(RelinkReply::Parked("a1b2".to_owned())));
    rig.handle(Event::TokenRechecked { changed: true });
    assert_eq!(rig.next(), (0.5, vec![Action::RecheckToken]));

    rig.handle(Event::TokenRechecked { changed: true });
    assert_eq!(
        (rig.actions(), rig.link.report().reenroll),
        (vec![poll(0, 35)], None)
    );
    assert_eq!(rig.error(), "auth rejected HTTP 401: trying the token");
    rig.fail(REJECTED);
    assert_eq!(rig.actions(), [Action::Relink]);
}

#[test]
fn an_outage_after_a_rejection_is_an_outage_only_once_the_token_works_and_the_window_has_passed() {
    let memory = Memory {
        last_ok_ts: Some(EPOCH - 3600),
        rejected_status: Some(401),
    };
    let mut rig = Rig::new(policy(), memory);
    rig.actions();
    rig.fail(outage());
    assert_eq!(
        rig.error(),
        "auth rejected HTTP 401: no poll has completed since (HTTP 503)"
    );
    assert_eq!(rig.next(), (1.0, vec![poll(0, 35)]));

    let mut rig = rejected(Policy {
        stall_limit: Some(secs(50)),
        exit_when_stalled: true,
        ..policy()
    });
    rig.next();
    rig.handle(Event::Probed(Ok(())));
    rig.actions();
    rig.idle(85);
    rig.fail(outage());
    assert_eq!(rig.state(), Published::AuthWait);
    rig.next();
    rig.fail(outage());
    assert_eq!(rig.state(), Published::BackingOff);
}

#[test]
fn a_gateway_without_the_probes_route_is_asked_by_a_poll() {
    let mut rig = with_code_pending(relinking());
    rig.next();
    rig.handle(Event::Probed(Err(Failure::Http {
        status: 404,
        retry_after: None,
    })));
    assert_eq!(rig.actions(), [poll(0, 35)]);
    rig.handle(Event::Polled(Ok(PollYield::New)));
    assert_eq!(
        rig.link.report().reenroll,
        Some(Reenroll::recovered(EPOCH + 5))
    );
}

#[test]
fn answers_that_nobody_awaits_change_nothing_and_a_stop_keeps_the_rejection() {
    let mut rig = rejected(policy());
    let before = rig.link.report();
    for stale in [
        Event::Polled(Ok(PollYield::New)),
        Event::Probed(Ok(())),
        Event::Rejected(403),
    ] {
        rig.handle(stale);
        assert_eq!((rig.link.report(), rig.actions()), (before.clone(), vec![]));
    }
    rig.jump(3600.0);
    assert_eq!(rig.actions(), [Action::Reconnect, Action::Probe]);
    rig.handle(Event::Stop);
    assert_eq!(
        (rig.state(), rig.link.report().rejected_status),
        (Published::Stopped, Some(401))
    );
    assert!(!rig.link.awaits(Call::Probe));
}

#[test]
fn an_auth_wait_reports_the_rejection_and_the_code_to_approve() {
    let report = with_code_pending(relinking()).link.report();
    assert_eq!(report.rejected_status, Some(401));
    assert!(report.reenroll.unwrap().approval_code.is_some());
}
