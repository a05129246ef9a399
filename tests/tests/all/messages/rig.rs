//! A scratch workspace, a gateway, and the bridge between them.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use bridge_tests::site::{PATIENCE, Process, Site, eventually, until};
use serde_json::Value;

use super::gateway::{AGENT, Gateway, Route, task};

pub const SECRET: &str = "made-up-secret-for-tests";
/// See [`Rig::pass_barrier`].
pub const BARRIER: &str = "task-barrier";

pub struct Rig {
    // First, so that it is gone before its directory and its gateway's port are.
    bridge: Option<Process>,
    site: Site,
    pub gateway: Gateway,
}

impl Rig {
    pub async fn new() -> Self {
        let (mut site, gateway) = (Site::default(), Gateway::start().await);
        site.set("AGENT_MXID", AGENT)
            .set("REMOTE_TASK_URL", gateway.url())
            .set("REMOTE_TASK_TOKEN", SECRET);
        Self {
            bridge: None,
            site,
            gateway,
        }
    }

    pub fn start(&mut self) {
        self.bridge = Some(self.site.start(crate::BRIDGE));
    }

    pub fn kill(&mut self) {
        self.bridge = None;
    }

    pub fn log(&self) -> String {
        self.bridge.as_ref().expect("a bridge").log()
    }

    pub async fn until_logged(&self, text: &str) -> String {
        self.bridge
            .as_ref()
            .expect("a bridge")
            .until_logged(text)
            .await
    }

    /// Serves a task, and waits until it is stored.
    pub async fn queue(&self, task: &Value) {
        self.gateway.serve(task);
        self.request(Route::Ack, task["id"].as_str().expect("an id"))
            .await;
    }

    /// Waits for the first request on this route about a task.
    pub async fn request(&self, route: Route, id: &str) -> Value {
        eventually(&format!("{route:?} for {id}"), || {
            self.gateway.about(route, id)
        })
        .await
    }

    /// Waits for this many requests on a route, and returns their bodies.
    pub async fn requests(&self, route: Route, count: usize) -> Vec<Value> {
        until(&format!("{count} of {route:?}"), || {
            self.gateway.seen(&[route]).len() >= count
        })
        .await;
        self.gateway.bodies(route)
    }

    pub fn serve_barrier(&self) {
        self.gateway.serve(task(BARRIER, "hello"));
    }

    /// Sends a later answer and a later proactive message through the bridge. Whatever it meant to do
    /// about earlier files has then had its turn, so a test can go on to assert that nothing happened.
    pub async fn pass_barrier(&self) {
        self.request(Route::Ack, BARRIER).await;
        let prefix = self
            .env
            .get("GATEWAY_INSTANCE")
            .map(|name| format!("task-{}~", name.display()))
            .unwrap_or_default();
        self.write(&format!("results/{prefix}{BARRIER}.txt"), "done");
        self.request(Route::Result, BARRIER).await;
        self.write(
            &format!("results/proactive-{BARRIER}.txt"),
            "[channel: !barrier:example.org]\ndone",
        );
        let is_sent = || {
            self.gateway
                .bodies(Route::Message)
                .iter()
                .any(|body| body.to_string().contains(BARRIER))
        };
        until("the barrier's message", is_sent).await;
    }

    /// Waits until `check` passes, and asks again after the barrier, in case the bridge went on to do more.
    pub async fn settles(&self, check: impl Fn() -> Result<(), String>) {
        let start = Instant::now();
        while let Err(difference) = check() {
            assert!(start.elapsed() < PATIENCE, "{difference}");
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        self.pass_barrier().await;
        assert_eq!(check(), Ok(()));
    }

    /// The files at any depth under a directory, sorted, without hidden ones and the barrier's.
    pub fn tree(&self, directory: &str) -> Vec<String> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.path(directory))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') || name.contains(BARRIER) {
                continue;
            } else if entry.path().is_dir() {
                files.extend(
                    self.tree(&format!("{directory}/{name}"))
                        .iter()
                        .map(|file| format!("{name}/{file}")),
                );
            } else {
                files.push(name);
            }
        }
        files.sort();
        files
    }
}

impl Deref for Rig {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}
