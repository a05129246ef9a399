//! How soon a new process is of use.

use std::time::Instant;

use anyhow::Context;
use gateway_classifier::gateway::{self, Verdict};
use remote_gateway_bridge::clock::{Clock, SystemClock};
use tokio::sync::mpsc;

use crate::arrivals;
use crate::figures::{Figure, Metric, Samples};
use crate::rig::{Program, Rig, Stage};

pub const STATUS_FILE: &str = "state/gateway-status.json";

pub async fn first_request(bridge: &Program) -> anyhow::Result<Samples> {
    let rig = Rig::polling(bridge).await?;
    Ok(vec![(Metric::FirstRequest, to_first_request(&rig)?)])
}

pub fn to_first_request(rig: &Rig) -> anyhow::Result<Figure> {
    let first = rig.sandbox.traffic().first_request;
    let first = rig.sandbox.started() + first.context("no request came")?;
    Ok((first - rig.launched).as_secs_f64().into())
}

pub async fn alive(bridge: &Program) -> anyhow::Result<Samples> {
    let (rig, at) = launch_until_alive(bridge).await?;
    Ok(vec![(
        Metric::Alive,
        (at - rig.launched).as_secs_f64().into(),
    )])
}

/// Starts a bridge, and gives the moment at which its status file first read alive.
pub async fn launch_until_alive(bridge: &Program) -> anyhow::Result<(Rig, Instant)> {
    let stage = Stage::new().await?;
    let status = stage.site.path(STATUS_FILE);
    let (tell, mut told) = mpsc::unbounded_channel();
    let _watch = arrivals::watch(&stage.site.path("state"), move |name| {
        if status.ends_with(name)
            && gateway::check(&status, SystemClock.unix_now()).verdict == Verdict::Alive
        {
            let _ = tell.send(Instant::now());
        }
    })?;
    let mut rig = stage.launch(bridge);
    let at = rig
        .wait_for("the verdict alive", told.recv())
        .await?
        .context("the watch ended")?;
    Ok((rig, at))
}
