//! How long the owner waits for an answer in a room that a guest has just flooded.

use remote_gateway_bridge::sandbox;

use super::tasks::{BURST_LIMIT, REQUEST_DELAY, new_id, text_of, time_to_answer};
use crate::figures::{Figure, Metric, Samples};
use crate::plan::Plan;
use crate::rig::{Program, Stage};
use crate::worker::{self, Publishing};

pub async fn owners_wait(bridge: &Program, plan: &Plan) -> anyhow::Result<Samples> {
    let stage = Stage::new().await?;
    let _worker = worker::start(stage.site.root(), Publishing::ByRename)?;
    let mut rig = stage.launch(bridge);
    rig.until_polling().await?;
    rig.sandbox.set_delay(REQUEST_DELAY);
    let in_room = |id: &str| {
        let mut task = sandbox::task(id, &text_of(id));
        task["channel_id"] = "!shared:sandbox.invalid".into();
        task
    };
    let flood = (0..plan.burst).map(|_| {
        let mut task = in_room(&new_id());
        task["user_id"] = "@guest:sandbox.invalid".into();
        task["access_tier"] = "guest".into();
        task
    });
    let id = new_id();
    rig.sandbox.send_batch(flood.chain([in_room(&id)]));
    let answered =
        |sandbox: &sandbox::Sandbox| sandbox.record(&id).filter(|it| it.answer().is_some());
    rig.within(BURST_LIMIT, |sandbox| answered(sandbox).is_some())
        .await?;
    let wait = match answered(&rig.sandbox) {
        Some(record) => time_to_answer(&record)?.as_secs_f64().into(),
        None => Figure {
            value: BURST_LIMIT.as_secs_f64(),
            lower_bound: true,
        },
    };
    Ok(vec![(Metric::OwnerWait, wait)])
}
