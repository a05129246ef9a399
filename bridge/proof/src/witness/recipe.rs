//! The six steps. A claim that does not hold fails its step and the run goes on, so that the
//! report shows the rest. Only when the next move makes no sense does it halt.

use std::time::Duration;

use gateway_classifier::gateway::{Action, Verdict};

use super::bench::{Bench, Halt};
use super::owner::Deed;
use super::{Outcome, Reading, Report, Task, TaskOutcome};
use crate::sandbox::Rejection;

const STEPS: [(&str, &str); 6] = [
    ("restart", "start, restart, and read alive"),
    ("blip", "a transport blip still reads alive"),
    ("revocation", "a revoked token reads down"),
    ("rotation", "a new token resumes, and tasks go through once"),
    ("relink", "a 403, a re-link claim and its approval"),
    ("accounting", "downtime, and what became of each task"),
];

/// Long enough for a second failure, so that `backoff_s` is seen to climb.
const BLIP: Duration = Duration::from_millis(1500);
/// How soon a rejection must show in the status file. It is far below the 90 s that a blip is forgiven.
const NOTICE: Duration = Duration::from_secs(10);
/// Each round may write the file anew. The fraction keeps the remedy from landing just before a
/// recheck, which would flatter the recovery time.
const AUTH_WAIT_ROUNDS: f64 = 2.6;
/// How long a task waits in an outage, and a recovery is watched for a relapse or a second copy.
const SETTLE: Duration = Duration::from_secs(1);
/// For a gateway to notice that a poll's client has gone, so that it leases nothing to it.
const HANG_UP: Duration = Duration::from_millis(100);

pub async fn follow(mut bench: Bench<'_>) -> Report {
    let mut steps = Vec::new();
    let mut halted = None;
    for (number, (name, title)) in (1..).zip(STEPS) {
        let body = async |bench: &mut Bench<'_>| {
            let went = match (number, halted) {
                (6, _) => return accounting(bench, halted.is_none()),
                (_, Some(at)) => {
                    return bench.record(
                        Outcome::NotObserved,
                        format_args!("not run after step {at}"),
                        "",
                    );
                }
                (1, _) => restart(bench).await,
                (2, _) => blip(bench).await,
                (3, _) => revocation(bench, Rejection::Unauthorized).await,
                (4, _) => rotation(bench).await,
                _ => relink(bench).await,
            };
            halted = went.err().map(|Halt| number);
        };
        steps.push(bench.step((number, name, title), body).await);
    }
    bench.into_report(steps)
}

async fn restart(bench: &mut Bench<'_>) -> Result<(), Halt> {
    const STARTS: &str = "it starts and reads alive";
    let first = bench.expect(STARTS, |bench| {
        let (heard, reading) = (bench.heard(), bench.read());
        match (heard.polled_s, heard.rejection, heard.trouble) {
            (Some(_), ..) => reading.is_serving().then_some(Ok(reading)),
            (_, Some(rejected), _) => Some(Err(format!(
                "the gateway rejected the credential with {}",
                rejected.status
            ))),
            (_, _, trouble) => trouble.map(|trouble| Err(format!("the gateway failed: {trouble}"))),
        }
    });
    let first = first
        .await?
        .map_err(|why| bench.halt(bench.gateways_fault(), STARTS, why))?;
    bench.check(true, STARTS, &first);
    let task = send(bench, "after the start").await?;
    goes_through(bench, task).await?;
    stays_alive(bench, &first).await?;

    const STOPS: &str = "it stops on SIGTERM";
    bench.interrupted("restart", bench.clock.now());
    let Some(status) = bench.bridge.stop(bench.patience).await else {
        return Err(bench.halt(Outcome::Failed, STOPS, "it had to be killed"));
    };
    bench
        .expect(STOPS, |bench| (bench.heard().open == 0).then_some(()))
        .await?;
    bench.check(true, STOPS, format_args!("{status}; {}", bench.read()));
    tokio::time::sleep(HANG_UP).await;
    let task = send(bench, "during the restart").await?;

    const RESTARTS: &str = "it starts again and reads alive";
    // The Python bridge leaves `connected: true` behind, which says nothing of the new process.
    let left_behind = bench.probe.written();
    let started_s = bench.clock.now();
    bench
        .bridge
        .start()
        .map_err(|error| bench.halt(Outcome::NotObserved, RESTARTS, error))?;
    bench
        .expect(RESTARTS, |bench| {
            (bench.probe.written() != left_behind).then_some(())
        })
        .await?;
    let serving = recovers(bench, RESTARTS, started_s, started_s).await?;
    goes_through(bench, task).await?;
    stays_alive(bench, &serving).await
}

async fn blip(bench: &mut Bench<'_>) -> Result<(), Halt> {
    const BACKS_OFF: &str = "with the link cut, backoff_s is above 0 and it reads alive";
    let before = bench.read();
    bench.interrupted("blip", before.at_s);
    bench.tap.set_cut(true);
    let during = bench
        .expect(BACKS_OFF, |bench| {
            Some(bench.read()).filter(|now| !now.is_serving())
        })
        .await?;
    bench.check(
        during.is_backing_off() && during.is_alive(),
        BACKS_OFF,
        during,
    );
    bench.hold(BACKS_OFF, BLIP).await?;

    bench.tap.set_cut(false);
    let mended_s = bench.clock.now();
    recovers(bench, "it reconnects by itself", mended_s, mended_s).await?;
    always(
        bench,
        &before,
        "no reading in between was anything but alive",
        Reading::is_alive,
    );
    bench.hold("it stays up", SETTLE).await
}

async fn revocation(bench: &mut Bench<'_>, rejection: Rejection) -> Result<(), Halt> {
    let status = rejection.status();
    let before = bench.read();
    bench.check(
        before.is_alive(),
        "before the revocation it reads alive",
        &before,
    );

    let rejects = format!("the gateway answers {status}");
    {
        let mut heard = bench.tap.heard.lock();
        (heard.rejection, heard.claim) = (None, None);
    }
    bench.have_owner(&rejects, Deed::Revoke(rejection)).await?;
    let Some(rejected) = bench
        .watch(&rejects, bench.patience, |bench| bench.heard().rejection)
        .await?
    else {
        return Err(bench.halt(bench.gateways_fault(), rejects, "it rejected no request"));
    };
    bench.interrupted(
        if rejected.status == 401 { "401" } else { "403" },
        rejected.at_s,
    );
    if rejected.status == status {
        bench.check(true, rejects, "");
    } else {
        bench.record(
            bench.gateways_fault(),
            rejects,
            format_args!("it answered {}", rejected.status),
        );
    }

    const DOWN: &str = "the same probe turns to down, with backoff_s 0";
    let is_down =
        |reading: &Reading| reading.verdict == Verdict::Down && reading.backoff_s == Some(0.0);
    let noticed = |reading: &Reading| !reading.is_alive() || reading.action == Action::Human;
    bench
        .watch(DOWN, NOTICE, |bench| Some(bench.read()).filter(noticed))
        .await?;
    let first = bench.read();
    bench.check(is_down(&first), DOWN, &first);

    const STAYS: &str = "it stays down while the wait goes on, and never asks for a restart";
    bench
        .hold(STAYS, bench.pace.mul_f64(AUTH_WAIT_ROUNDS))
        .await?;
    always(bench, &first, STAYS, |reading| {
        is_down(reading) && reading.action != Action::Restart
    });
    // A poll that completed just before the rejection may be written down just after it.
    let of_the_last_poll = before.last_ok_ts.unwrap_or_default()..=rejected.unix_s + 1.0;
    let is_kept = first
        .last_ok_ts
        .is_some_and(|ts| of_the_last_poll.contains(&ts));
    always(bench, &first, "last_ok_ts is kept", |reading| {
        is_kept && reading.last_ok_ts == first.last_ok_ts
    });
    Ok(())
}

async fn rotation(bench: &mut Bench<'_>) -> Result<(), Halt> {
    const RESUMES: &str = "with a new token in its file, the same process reads alive";
    let during = send(bench, "during the 401").await?;
    bench.hold(RESUMES, SETTLE).await?;
    bench.have_owner(RESUMES, Deed::Rotate).await?;
    bench
        .adopt_new_credential()
        .map_err(|why| bench.halt(Outcome::NotObserved, RESUMES, format_args!("{why:#}")))?;
    let mended_s = bench.clock.now();
    let serving = recovers(bench, RESUMES, mended_s, mended_s).await?;
    goes_through(bench, during).await?;
    let after = send(bench, "after the rotation").await?;
    goes_through(bench, after).await?;
    stays_alive(bench, &serving).await
}

async fn relink(bench: &mut Bench<'_>) -> Result<(), Halt> {
    revocation(bench, Rejection::Forbidden).await?;

    const CLAIMS: &str = "it makes a re-link claim, and its status shows the approval code";
    if !bench.bridge.knows_its_agent() {
        return Err(bench.halt(
            Outcome::NotObserved,
            CLAIMS,
            "a claim needs the agent's id; give --agent-id",
        ));
    }
    let claim = bench.expect(CLAIMS, |bench| bench.heard().claim).await?;
    let code = claim.map_err(|status| {
        bench.halt(
            bench.gateways_fault(),
            CLAIMS,
            format_args!("the gateway did not park the claim (HTTP {status})"),
        )
    })?;
    bench
        .expect(CLAIMS, |bench| {
            bench.probe.approval_code().filter(|shown| *shown == code)
        })
        .await?;
    bench.check(true, CLAIMS, bench.read());

    const RESUMES: &str = "once the claim is approved, the same token reads alive";
    let during = send(bench, "during the 403").await?;
    bench.hold(RESUMES, SETTLE).await?;
    let asked_s = bench.clock.now();
    bench.have_owner(RESUMES, Deed::Approve(&code)).await?;
    let serving = recovers(bench, RESUMES, asked_s, bench.clock.now()).await?;
    goes_through(bench, during).await?;
    let after = send(bench, "after the approval").await?;
    goes_through(bench, after).await?;
    stays_alive(bench, &serving).await
}

fn accounting(bench: &mut Bench<'_>, complete: bool) {
    for interruption in bench.interruptions.clone() {
        let outcome = if interruption.downtime_s.is_some() {
            Outcome::Passed
        } else {
            Outcome::NotObserved
        };
        bench.record(
            outcome,
            format_args!("{}: {interruption}", interruption.name),
            "",
        );
    }
    let tasks = bench.ledger.lock().tasks();
    let count = |fate| tasks.iter().filter(|task| task.fate == fate).count();
    let (replayed, lost, doubled) = (
        count(TaskOutcome::Replayed),
        count(TaskOutcome::Lost),
        count(TaskOutcome::Doubled),
    );
    let outcome = match (doubled, complete) {
        (0, true) if lost == 0 => Outcome::Passed,
        // An unanswered task has already been judged, by the step that halted on it.
        (0, false) => Outcome::NotObserved,
        _ => Outcome::Failed,
    };
    let counts = format!(
        "{} sent, {replayed} replayed, {lost} lost, {doubled} doubled",
        tasks.len()
    );
    bench.record(
        outcome,
        "no task was lost or doubled",
        counts + if complete { "" } else { ", in a run cut short" },
    );
}

/// Has the owner send a task, and returns its place in the ledger.
async fn send(bench: &mut Bench<'_>, when: &'static str) -> Result<usize, Halt> {
    let (index, text) = bench.ledger.lock().open(when, bench.clock.now());
    let sent = bench
        .have_owner(&format!("a task is sent {when}"), Deed::Send(&text))
        .await;
    sent.map(|()| index)
        .inspect_err(|Halt| bench.ledger.lock().withdraw())
}

async fn goes_through(bench: &mut Bench<'_>, index: usize) -> Result<(), Halt> {
    let task = |bench: &Bench<'_>| -> Task { bench.ledger.lock().task(index) };
    let claim = format!("a task sent {} goes through exactly once", task(bench).when);
    if bench
        .watch(&claim, bench.patience, |bench| {
            (task(bench).serves > 0).then_some(())
        })
        .await?
        .is_none()
    {
        return Err(bench.halt(bench.gateways_fault(), claim, "the gateway never served it"));
    }
    bench.expect(&claim, |bench| task(bench).answered_s).await?;
    let task = task(bench);
    bench.check(
        matches!(task.fate, TaskOutcome::Once | TaskOutcome::Replayed),
        claim,
        task,
    );
    Ok(())
}

/// Waits until the bridge serves again, by the gateway's account and its own. The mending began at
/// `mending_s` and was confirmed at `mended_s`, between which a person may be slow.
async fn recovers(
    bench: &mut Bench<'_>,
    claim: &str,
    mending_s: f64,
    mended_s: f64,
) -> Result<Reading, Halt> {
    let early = bench
        .readings_since(mending_s)
        .into_iter()
        .find(|then| then.is_serving() && then.at_s < mended_s);
    bench.mended(mended_s, None);
    let polled = |bench: &Bench<'_>| bench.heard().polled_s.is_some_and(|at| at >= mending_s);
    let serving = bench
        .expect(claim, |bench| {
            Some(bench.read()).filter(|now| now.is_serving() && polled(bench))
        })
        .await?;
    bench.mended(mended_s, Some(early.map_or(serving.at_s, |then| then.at_s)));
    bench.check(true, claim, &serving);
    Ok(serving)
}

async fn stays_alive(bench: &mut Bench<'_>, since: &Reading) -> Result<(), Halt> {
    const STAYS: &str = "it stays alive";
    bench.hold(STAYS, SETTLE).await?;
    always(bench, since, STAYS, Reading::is_alive);
    Ok(())
}

/// Checks `first` and every reading since, and shows the first that breaks the rule.
fn always(bench: &mut Bench<'_>, first: &Reading, claim: &str, rule: impl Fn(&Reading) -> bool) {
    let later = bench.readings_since(first.at_s);
    match [first]
        .into_iter()
        .chain(&later)
        .find(|reading| !rule(reading))
    {
        Some(breach) => bench.check(
            false,
            claim,
            format_args!("at {:.1} s: {breach}", breach.at_s),
        ),
        None => bench.check(
            true,
            format_args!(
                "{claim} (watched for {:.1} s)",
                bench.clock.now() - first.at_s
            ),
            "",
        ),
    }
}
