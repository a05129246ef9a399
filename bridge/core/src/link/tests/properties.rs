//! What must hold after any order of events, as the real classifier reads it.

use gateway_classifier::gateway::{self as classifier, Record, Verdict};
use gateway_status::Status;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Event(Event),
    Wait(u64),
    Sleep(u32),
    Restart { clean: bool },
}

fn failure() -> impl Strategy<Value = Failure> {
    prop_oneof![
        Just(Failure::Timeout),
        Just(Failure::Rejected(401)),
        Just(Failure::Rejected(403)),
        Just(Failure::Intermediary(403)),
        Just(Failure::Http {
            status: 404,
            retry_after: None
        }),
        (0..200u64).prop_map(|asked| Failure::Http {
            status: 429,
            retry_after: Some(secs(asked))
        }),
        Just(outage()),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let relink = prop_oneof![
        Just(RelinkReply::Parked("a1".to_owned())),
        Just(RelinkReply::Refused(409, None)),
        Just(RelinkReply::NotParked)
    ];
    let event = prop_oneof![
        3 => prop_oneof![Just(PollYield::New), Just(PollYield::Nothing)].prop_map(|brought| Event::Polled(Ok(brought))),
        5 => failure().prop_map(|failure| Event::Polled(Err(failure))),
        1 => Just(Event::PollAdvanced(PollYield::New)),
        1 => Just(Event::Rejected(401)),
        1 => any::<bool>().prop_map(|changed| Event::TokenRechecked { changed }),
        2 => prop::result::maybe_ok(Just(()), failure()).prop_map(Event::Probed),
        1 => relink.prop_map(Event::RelinkEnded),
        1 => prop::option::weighted(0.3, Just("full".to_owned())).prop_map(Event::Storage),
    ];
    prop_oneof![
        14 => event.prop_map(Step::Event),
        6 => prop_oneof![1..8u64, 1..120u64].prop_map(Step::Wait),
        1 => prop_oneof![1..30u32, 1..100_000u32].prop_map(Step::Sleep),
        1 => any::<bool>().prop_map(|clean| Step::Restart { clean }),
    ]
}

/// What really happened, kept apart from the link.
#[derive(Default)]
struct Truth {
    completed_at: Option<f64>,
    rejected_since: bool,
}

fn check(rig: &mut Rig, truth: &Truth) {
    let status = rig.link.report().into_status(Status::default(), rig.now);
    let read = classifier::classify(&Record::from(&status), rig.now.wall);
    match rig.state() {
        Published::BackingOff => assert!((1..=60).contains(&status.backoff_s), "{status:?}"),
        _ => assert_eq!(status.backoff_s, 0, "{status:?}"),
    }
    assert_eq!(rig.state() == Published::Serving, status.connected);
    assert_eq!(
        rig.state() == Published::AuthWait,
        rig.link.is_in_auth_wait()
    );
    if rig.link.is_in_auth_wait() {
        assert_eq!(
            (read.verdict, read.action),
            (Verdict::Down, classifier::Action::Human)
        );
    }
    assert_eq!(status.last_ok_ts, truth.completed_at.map(|at| at as u64));
    if read.verdict == Verdict::Alive {
        assert!(
            truth
                .completed_at
                .is_some_and(|at| rig.now.wall - at <= 90.0),
            "{status:?}"
        );
        assert!(!truth.rejected_since, "{status:?}");
    }
    rig.actions();
    let polls = rig.link.poll != Slot::Idle;
    assert!(
        polls || rig.link.is_in_auth_wait() || rig.link.storage_fault.is_some(),
        "it would never poll again"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(90), ..ProptestConfig::default() })]

    #[test]
    fn the_status_never_lies(has_token_file: bool, steps in prop::collection::vec(step(), 0..60)) {
        let policy = Policy { has_token_file, relink_retry: Some(secs(600)), ..policy() };
        let (mut rig, mut truth) = (Rig::new(policy.clone(), Memory::default()), Truth::default());
        check(&mut rig, &truth);
        for step in steps {
            match step {
                Step::Event(event) => {
                    match event {
                        Event::Polled(_) | Event::PollAdvanced(_) if !rig.link.awaits(Call::Poll) => {}
                        Event::Polled(Ok(_)) | Event::PollAdvanced(_) => truth = Truth { completed_at: Some(rig.now.wall), rejected_since: false },
                        Event::Polled(Err(Failure::Rejected(_))) | Event::Rejected(_) => truth.rejected_since = true,
                        _ => {}
                    }
                    rig.handle(event);
                }
                Step::Wait(seconds) => {
                    let end = rig.now.steady + secs(seconds);
                    while rig.now.steady < end {
                        rig.tick(end);
                        check(&mut rig, &truth);
                    }
                }
                Step::Sleep(seconds) => rig.jump(seconds.into()),
                Step::Restart { clean } => {
                    if clean {
                        rig.handle(Event::Stop);
                    }
                    let Report { last_ok_ts, rejected_status, .. } = rig.link.report();
                    rig.link = Link::new(policy.clone(), Memory { last_ok_ts, rejected_status }, rig.now);
                }
            }
            check(&mut rig, &truth);
        }
    }
}
