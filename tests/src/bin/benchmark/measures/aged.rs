//! What a workspace's past costs.

use std::fs;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use bridge_tests::site::Site;
use remote_gateway_bridge::sandbox::{AGENT_ID, OWNER_ROOM};

use super::tasks::{self, ROOMS};
use super::{flush_disk, start};
use crate::figures::{Metric, Samples};
use crate::plan::Plan;
use crate::rig::{Program, Rig, Stage};
use crate::worker::{self, Publishing};

/// A bridge whose state files have not changed for this long has finished whatever import it makes.
const QUIET: Duration = Duration::from_secs(3);

/// How many tasks a workspace has finished.
#[derive(Clone, Copy)]
pub enum Age {
    New,
    Year,
    Years,
}

/// The first start on such a workspace, then restarts, then bursts.
pub async fn all(age: Age, bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let (archived, restart, burst) = match age {
        Age::New => (0, Metric::Restart, Metric::SmallBurst),
        Age::Year => (plan.archived, Metric::AgedRestart, Metric::AgedBurst),
        Age::Years => (plan.most_archived, Metric::OldRestart, Metric::OldBurst),
    };
    let stage = Stage::new().await?;
    fill_archive(&stage.site, archived)?;
    let _worker = worker::start(stage.site.root(), Publishing::ByRename)?;
    flush_disk(plan);
    let (mut rig, mut samples) = (stage.launch(bridge), Samples::new());
    rig.until_polling().await?;
    if let Age::Year = age {
        samples.push((Metric::FirstAgedStart, start::to_first_request(&rig)?));
        tasks::one_by_one(&mut rig, plan.tasks_in_import).await?;
        samples.extend(tasks::samples(Metric::Archive, &tasks::times(&rig)?));
    }
    until_quiet(&rig.site, plan).await?;

    let mut budget = super::Budget::of(plan.starts);
    while budget.allows_another() {
        let stage = rig.stop().await;
        count_as_served(&stage.site)?;
        flush_disk(plan);
        let id = tasks::queue(&stage.sandbox, 1, 1).remove(0);
        rig = stage.launch(bridge);
        samples.push((
            restart,
            to_answer(&mut rig, &id).await?.as_secs_f64().into(),
        ));
    }
    let mut budget = super::Budget::of(plan.burst_repeats);
    while budget.allows_another() {
        flush_disk(plan);
        let took = tasks::all_at_once(&mut rig, plan.small_burst, ROOMS).await?;
        samples.push((burst, took.time));
    }
    Ok(samples)
}

pub async fn until_quiet(site: &Site, plan: &Plan) -> anyhow::Result<()> {
    let mut is_quiet = plan.tiny;
    while !is_quiet {
        tokio::time::sleep(QUIET).await;
        is_quiet = last_change(site)?.elapsed().unwrap_or_default() >= QUIET;
    }
    Ok(())
}

/// An import keeps only ids, and leaves them out of the indexes that every task served by this bridge is in.
fn count_as_served(site: &Site) -> anyhow::Result<()> {
    let ledger = site.path("state/gateway-ledger.sqlite3");
    if ledger.exists() {
        rusqlite::Connection::open(ledger)?
            .execute("UPDATE tasks SET is_ours = TRUE WHERE NOT is_ours", [])?;
    }
    Ok(())
}

/// From the start of the process.
async fn to_answer(rig: &mut Rig, id: &str) -> anyhow::Result<Duration> {
    let is_answered = |sandbox: &remote_gateway_bridge::sandbox::Sandbox| {
        sandbox
            .record(id)
            .is_some_and(|task| task.answer().is_some())
    };
    rig.until("an answer", is_answered).await?;
    let record = rig.sandbox.record(id).context("the task has gone")?;
    let answered = rig.sandbox.started() + record.queued_at + tasks::time_to_answer(&record)?;
    Ok(answered - rig.launched)
}

/// The status file and a lock's record change with no work done.
fn last_change(site: &Site) -> anyhow::Result<SystemTime> {
    let entries = fs::read_dir(site.path("state"))?.flatten();
    let times = entries
        .filter(|entry| !entry.file_name().to_string_lossy().contains("status"))
        .filter_map(|entry| entry.metadata().ok().filter(fs::Metadata::is_file))
        .filter_map(|found| found.modified().ok());
    Ok(times.max().unwrap_or(SystemTime::UNIX_EPOCH))
}

/// Most are hard links: on a disk that discards each freed block, as many files take minutes to delete.
fn fill_archive(site: &Site, count: usize) -> anyhow::Result<()> {
    const NAMES_PER_FILE: usize = 1000;
    let ids: Vec<_> = (0..count).map(|_| tasks::new_id()).collect();
    for group in ids.chunks(NAMES_PER_FILE) {
        let (id, text) = (&group[0], tasks::text_of(&group[0]));
        let task = format!(
            "id: {id}\nreceiving_instance: {AGENT_ID}\nsource: sandbox\nchannel_id: {OWNER_ROOM}\n\
             task: {text}\nuser_id: @owner:sandbox.invalid\naccess_tier: owner\n"
        );
        for (archive, ending, content) in [
            ("tasks/archive", ".txt", &task),
            ("results/archive", "-1700000000.txt", &text),
        ] {
            let name = |id| format!("{archive}/{id}{ending}");
            site.write(&name(id), content);
            let link = |other| fs::hard_link(site.path(&name(id)), site.path(&name(other)));
            group[1..].iter().try_for_each(link)?;
        }
    }
    Ok(())
}
