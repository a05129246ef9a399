//! Tells the gateway, about once a minute, that the bridge is here and what it can do.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::context::Context;
use crate::gateway::Rejections;
use crate::retry::{Ladder, Streak};
use crate::workspace::files;

const EVERY: Duration = Duration::from_secs(60);
/// Each is a promise, so none is listed that the bridge does not keep.
const CAPABILITIES: [&str; 5] = [
    "task-ack",
    "heartbeat",
    "result-skip-markers",
    "core-status",
    "team-collaborator",
];
const LONGEST_TEXT: usize = 500;

pub async fn run(context: Arc<Context>) {
    let (mut failures, mut rejections) = (Streak::default(), Rejections::Count);
    loop {
        context.gateway.access.open().await;
        let body = context.on_disk(body).await;
        let Err(failure) = context.gateway.heartbeat(&body, rejections).await else {
            (failures, rejections) = (Streak::default(), Rejections::Count);
            tokio::time::sleep(EVERY).await;
            continue;
        };
        rejections = Rejections::after(&failure);
        if let Some(count) = failures.extend() {
            tracing::info!("the heartbeat failed: {failure} (time {count})");
        }
        if failure.is_missing_route() {
            tokio::time::sleep(Ladder::MISSING_HEARTBEAT.delay(failures.count(), None)).await;
        } else if failures.count() == 1 {
            context.gateway.access.rest(EVERY).await;
        } else {
            tokio::time::sleep(EVERY).await;
        }
    }
}

fn body(context: &Context) -> Value {
    let settings = &context.settings;
    let mut body = json!({
        "client": "sutando-gateway-client",
        "protocol_version": 1,
        "provider": settings.provider,
        "tier": settings.tier.as_str(),
        "inflight": context.flight.count(),
        "package_version": env!("CARGO_PKG_VERSION"),
        "capabilities": CAPABILITIES,
    });
    let core = files::read_json(
        &settings.workspace.state.join("core-status.json"),
        files::SETTINGS_LIMIT,
    );
    let core: Value = core.ok().flatten().unwrap_or_default();
    let text = |key: &str| {
        Some(
            core[key]
                .as_str()?
                .trim()
                .chars()
                .take(LONGEST_TEXT)
                .collect::<String>(),
        )
        .filter(|text| !text.is_empty())
    };
    let status = text("status");
    if let Some(step) = text("step").filter(|_| status.as_deref() != Some("idle")) {
        body["step"] = step.into();
    }
    if let Some(status) = status {
        body["status"] = status.into();
    }
    body
}
