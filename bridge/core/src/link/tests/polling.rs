use super::*;

#[test]
fn backoff_s_is_the_delay_slept_and_a_good_poll_resets_it() {
    let mut rig = Rig::serving(policy());
    for expected in [1, 2, 4, 8, 16, 32, 60, 60] {
        rig.fail(outage());
        let report = rig.link.report();
        assert_eq!(
            (report.backoff_s, report.since, report.cause.as_deref()),
            (expected, EPOCH, Some("http_503"))
        );
        assert_eq!(rig.next(), (expected as f64, vec![poll(0, 35)]));
    }
    rig.handle(Event::Polled(Ok(PollYield::Nothing)));
    assert_eq!(
        (rig.link.report().since, rig.link.report().last_ok_ts),
        (EPOCH + 183, Some(EPOCH + 183))
    );
    assert_eq!(rig.next(), (0.0, vec![poll(25, 35)]));
    rig.fail(outage());
    assert_eq!(rig.link.report().backoff_s, 1);
}

#[test]
fn polls_that_bring_nothing_stay_a_second_apart() {
    for wait in [0, 25] {
        let mut rig = Rig::serving(Policy {
            poll_wait: secs(wait),
            ..policy()
        });
        rig.handle(Event::Polled(Ok(PollYield::Nothing)));
        assert_eq!(rig.next().0, 1.0);
        rig.handle(Event::Polled(Ok(PollYield::New)));
        assert_eq!(rig.next().0, 0.0);
    }
    let mut rig = Rig::new(
        Policy {
            poll_wait: secs(0),
            ..policy()
        },
        Memory::default(),
    );
    rig.actions();
    rig.handle(Event::Polled(Ok(PollYield::Nothing)));
    assert_eq!(rig.next().0, 1.0);
}

#[test]
fn one_timeout_is_forgiven_and_the_second_is_an_outage() {
    let mut rig = Rig::serving(policy());
    rig.idle(35);
    rig.fail(Failure::Timeout);
    assert_eq!(
        (rig.state(), rig.link.report().last_ok_ts),
        (Published::Serving, Some(EPOCH))
    );
    assert_eq!(rig.next(), (0.0, vec![poll(0, 45)]));
    rig.idle(45);
    rig.fail(Failure::Timeout);
    assert_eq!(
        (rig.state(), rig.link.report().backoff_s),
        (Published::BackingOff, 1)
    );
    assert_eq!(rig.next(), (1.0, vec![poll(0, 45)]));

    rig.handle(Event::Polled(Ok(PollYield::New)));
    assert_eq!(rig.actions(), [poll(25, 45)]);
    rig.idle(45);
    rig.fail(Failure::Timeout);
    assert_eq!(rig.actions(), [poll(0, 41)]);
}

#[test]
fn connected_does_not_stand_without_polls() {
    let mut rig = Rig::serving(policy());
    rig.idle(86);
    assert_eq!(rig.state(), Published::Serving);
    rig.tick(rig.now.steady + secs(10));
    assert_eq!(
        (rig.state(), rig.link.report().since),
        (Published::Stalled, EPOCH + 87)
    );
    rig.handle(Event::Polled(Ok(PollYield::New)));
    assert_eq!(rig.state(), Published::Serving);
}

#[test]
fn a_stall_ends_the_process_only_if_someone_will_restart_it() {
    for exit_when_stalled in [false, true] {
        let mut rig = Rig::serving(Policy {
            stall_limit: Some(secs(9)),
            exit_when_stalled,
            ..policy()
        });
        rig.idle(20);
        rig.handle(Event::Polled(Ok(PollYield::New)));
        rig.actions();
        rig.fail(outage());
        rig.next();
        rig.idle(5);
        assert_eq!(rig.error(), "HTTP 503");
        rig.idle(3);
        assert!(
            rig.error()
                .starts_with("stalled: no completed poll for 9 s")
        );
        let expected = if exit_when_stalled {
            (Published::Stalled, 0)
        } else {
            (Published::BackingOff, 1)
        };
        assert_eq!((rig.state(), rig.link.report().backoff_s), expected);
        assert_eq!(rig.actions() == [Action::ExitStalled], exit_when_stalled);
        rig.handle(Event::Stop);
        assert_eq!(
            rig.state(),
            if exit_when_stalled {
                Published::Stalled
            } else {
                Published::Stopped
            }
        );
    }
}

#[test]
fn sleep_is_no_stall_and_polling_resumes_on_a_new_connection() {
    for jump in [8.0 * 3600.0, 21.0, -6.0] {
        let mut rig = Rig::serving(Policy {
            exit_when_stalled: true,
            ..policy()
        });
        rig.jump(jump);
        assert!(!rig.link.awaits(Call::Poll));
        assert_eq!(
            (rig.state(), rig.actions()),
            (Published::Starting, vec![Action::Reconnect, poll(0, 35)])
        );
    }
    for nudge in [20.0, -5.0] {
        let mut rig = Rig::serving(policy());
        rig.jump(nudge);
        assert_eq!((rig.state(), rig.actions()), (Published::Serving, vec![]));
    }
}

#[test]
fn short_sleeps_cannot_add_up_to_a_stale_connected() {
    let mut rig = Rig::serving(policy());
    [20.0, 20.0, 20.0, 20.0, 8.0]
        .into_iter()
        .for_each(|nap| rig.jump(nap));
    assert_eq!(rig.state(), Published::Serving);
    rig.jump(1.0);
    assert_eq!(rig.state(), Published::Starting);
}

#[test]
fn a_poll_that_is_held_across_a_storage_stall_is_kept_and_none_joins_it() {
    let mut rig = Rig::serving(policy());
    rig.handle(Event::Storage(Some("disk full".to_owned())));
    rig.idle(5);
    assert_eq!(rig.state(), Published::Stalled);
    rig.handle(Event::Storage(None));
    rig.idle(5);
    assert!(rig.link.awaits(Call::Poll));
    assert_eq!(rig.state(), Published::Serving);
    rig.handle(Event::Polled(Ok(PollYield::New)));
    assert_eq!(rig.actions(), [poll(25, 35)]);
}

#[test]
fn backing_off_is_overdue_from_the_stall_limit_until_a_poll_completes() {
    let mut rig = Rig::serving(policy());
    while rig.now.steady - Instant::ORIGIN < secs(600) {
        rig.fail(outage());
        assert!(!rig.link.report().is_overdue);
        rig.next();
    }
    assert!(rig.link.report().is_overdue);
    rig.handle(Event::Polled(Ok(PollYield::New)));
    assert!(!rig.link.report().is_overdue);
}

#[test]
fn nothing_is_leased_while_nothing_can_be_stored() {
    let mut rig = Rig::serving(Policy {
        exit_when_stalled: true,
        ..policy()
    });
    rig.handle(Event::Storage(Some("disk full".to_owned())));
    assert!(rig.link.awaits(Call::Poll));
    rig.handle(Event::Polled(Ok(PollYield::New)));
    rig.idle(700);
    let since = rig.link.report().since;
    rig.jump(3600.0);
    assert_eq!(
        (rig.actions(), rig.link.report().since),
        (vec![Action::Reconnect], since)
    );
    assert_eq!(rig.error(), "stalled: cannot store tasks: disk full");
    rig.idle(700);
    rig.now.wall += 3600.0;
    rig.handle(Event::Storage(None));
    assert_eq!(
        (rig.state(), rig.actions()),
        (Published::Starting, vec![Action::Reconnect, poll(0, 35)])
    );
}

#[test]
fn connected_stands_for_87_seconds_without_a_poll() {
    let mut rig = Rig::serving(policy());
    rig.idle(86);
    assert_eq!(rig.state(), Published::Serving);
    rig.idle(1);
    assert_eq!(rig.state(), Published::Stalled);
    assert_eq!(rig.error(), "stalled: no completed poll for 87 s");
}

#[test]
fn the_end_of_a_storage_stall_restores_connected_only_while_that_would_have_stood() {
    for (seconds, state) in [(86, Published::Serving), (87, Published::Starting)] {
        let mut rig = Rig::serving(policy());
        rig.handle(Event::Storage(Some("the disk is full".to_owned())));
        rig.idle(seconds);
        rig.handle(Event::Storage(None));
        assert_eq!(rig.state(), state);
    }
}

#[test]
fn backing_off_reports_its_delay_its_finer_cause_and_whether_it_is_overdue() {
    for (seconds, is_overdue) in [(599, false), (600, true)] {
        let mut rig = Rig::serving(policy());
        rig.idle(seconds);
        rig.fail(Failure::Tls("no shared cipher".to_owned()));
        let report = rig.link.report();
        assert_eq!((report.backoff_s, report.is_overdue), (1, is_overdue));
        assert_eq!(
            report.cause_detail,
            Some(gateway_status::cause_detail::HANDSHAKE)
        );
    }
}
