//! A sample of the simulation, and the proof that it can fail. `.ci/simulation` runs more seeds.

use bridge_simulation::{Defect, Options, run, run_all};

#[test]
fn every_promise_holds_under_every_kind_of_fault() {
    let tally = run_all(0..500, Options::default()).unwrap();
    let faults = [
        "kills",
        "floods",
        "owner's waits in a flood",
        "rows",
        "missing rows",
        "power cuts",
        "stops",
        "full disks",
        "lost replies",
        "replays",
        "revocations",
        "sleeps",
        "resends",
        "dead answers",
        "withdrawals",
        "tasks asked again",
        "lost ledgers",
        "releases",
        "decisions from a shell",
        "answers that do not count",
        "strangers in the DM",
        "missing DMs",
        "upgraded DMs",
        "clicks that applied",
        "recoveries",
        "messages left",
        "left messages sent",
        "voice results held",
        "voice results sent",
        "rooms confirmed",
        "rooms refused",
        "secrets masked",
        "secrets for the owner",
        "parts that followed",
        "turns",
        "turns stopped",
        "turns that hung",
        "turns that could not work",
        "sessions resumed",
        "requests allowed",
        "requests denied",
        "impostors' clicks",
    ];
    assert!(
        faults.iter().all(|fault| tally.get(fault) > Some(&10)),
        "{tally:#?}"
    );
}

#[test]
fn a_seed_replays_its_run() {
    for seed in 0..20 {
        assert_eq!(run(seed, Options::default()), run(seed, Options::default()));
    }
}

#[test]
fn each_fault_that_is_put_back_is_found() {
    for (defect, words) in [
        (Defect::AnswersNotSynced, "a power cut took it"),
        (Defect::ArchivesNotSynced, "queue"),
        (Defect::MessagesNotRecorded, "posted twice"),
        (Defect::FinishedTasksForgotten, "given to the agent twice"),
        (Defect::TrustReadFromFiles, "trust does not allow"),
        (Defect::DeadAnswersArchived, "known to be dead"),
        (Defect::AsksDroppedWithTheirLease, "never reached the agent"),
        (Defect::HostIgnored, "another bridge's"),
        (Defect::MembersAssumed, "the owner was not seen"),
        (Defect::MembersAssumed, "confirmed without"),
        (Defect::FloodNotToldApart, "waited behind a flood"),
        (Defect::VerdictsDropped, "never answered"),
    ] {
        let options = Options {
            defect: Some(defect),
            ..Options::default()
        };
        assert!(
            (0..3000).any(|seed| run(seed, options).is_err_and(|broken| broken.contains(words))),
            "{defect:?}"
        );
    }
}
