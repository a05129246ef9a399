//! Runs the daemon, reads its status file once a second as a consumer does, and keeps the trace.

use std::fmt::Write;
use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridge_tests::site::{PATIENCE, Site};
use gateway_classifier::gateway::{self as classifier, Action, Verdict};
use remote_gateway_bridge::clock::Clock;
use remote_gateway_bridge::config::{Env, Settings};
use remote_gateway_bridge::daemon::{Daemon, Exit};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer};

use crate::clock::{EPOCH, PausedClock};
use crate::gateway::{Gateway, Script};

pub const AGENT: &str = "@agent:example.org";

/// `connected`, `backoff_s`, verdict and action.
pub type Key = (bool, u64, Verdict, Action);
pub const SERVING: Key = (true, 0, Verdict::Alive, Action::None);
pub const NEEDS_A_PERSON: Key = (false, 0, Verdict::Down, Action::Human);
pub const NEEDS_A_RESTART: Key = (false, 0, Verdict::Down, Action::Restart);

pub fn reconnecting(backoff_s: u64) -> Key {
    (false, backoff_s, Verdict::Alive, Action::Wait)
}

pub fn in_outage(backoff_s: u64) -> Key {
    (false, backoff_s, Verdict::Down, Action::Wait)
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: Key,
    pub ok_age: Option<f64>,
    pub record_age: f64,
    pub conditions: Vec<String>,
    pub status: Value,
}

pub struct Scenario {
    pub site: Site,
    pub clock: Arc<PausedClock>,
    pub script: Arc<Mutex<Script>>,
    server: MockServer,
    daemon: Option<(oneshot::Sender<()>, JoinHandle<Exit>)>,
    /// From the clock's origin. It slips a millisecond at each step, so that no look coincides with a timer that
    /// the step set off.
    next_look: Duration,
    trace: String,
    last_line: String,
}

impl Scenario {
    /// Re-linking is off, for want of an agent id, until a scenario sets one.
    pub async fn new() -> Self {
        let (server, clock) = (
            MockServer::builder()
                .disable_request_recording()
                .start()
                .await,
            Arc::new(PausedClock::new()),
        );
        let script = Arc::new(Mutex::new(Script::default()));
        Mock::given(any())
            .respond_with(Gateway {
                script: script.clone(),
                clock: clock.clone(),
            })
            .mount(&server)
            .await;
        let mut site = Site::at(&server.uri());
        // The watcher runs on real time.
        site.set("REMOTE_OUTBOUND_WATCHER", "off");
        let trace =
            "    time  connected  backoff_s  last_ok  verdict  action   reason          state\n"
                .to_owned();
        let scenario = Self {
            site,
            clock,
            script,
            server,
            daemon: None,
            next_look: Duration::from_millis(100),
            trace,
            last_line: String::new(),
        };
        scenario.mint_token();
        scenario
    }

    /// A scenario in which a blip has just been seen to read alive: the control for whatever reads down later.
    pub async fn after_a_blip() -> Self {
        let mut scenario = Self::new().await;
        scenario.start_with_a_blip().await;
        scenario
    }

    pub async fn start_with_a_blip(&mut self) {
        assert_eq!(self.start().await.key, SERVING);
        self.blip().await;
    }

    pub async fn blip(&mut self) {
        self.step("a blip: one 503", |gateway| {
            gateway.poll = crate::gateway::Answer::Status(503)
        });
        assert_eq!(self.pass(1).await.key, reconnecting(1));
        self.step("the blip is over", |gateway| {
            gateway.poll = Default::default()
        });
        assert_eq!(self.pass(1).await.key, SERVING);
    }

    /// Changes what the gateway answers.
    pub fn step(&mut self, what: &str, change: impl FnOnce(&mut Script)) {
        change(&mut self.script.lock().unwrap());
        self.note(what);
    }

    pub fn note(&mut self, what: &str) {
        self.next_look += Duration::from_millis(1);
        self.last_line.clear();
        writeln!(self.trace, "-- {what}").unwrap();
    }

    /// Serves a task, and lets it reach the queue.
    pub async fn serve(&mut self, id: &str) {
        self.step("a task is served", |gateway| {
            gateway.tasks = vec![serde_json::json!({"id": id, "task": "private words"})]
        });
        self.pass(2).await;
    }

    /// Looks without letting time pass, after the clock was moved by hand.
    #[cfg(target_os = "linux")]
    pub fn look_now(&mut self) -> Row {
        self.next_look = self.clock.origin().elapsed();
        self.look()
    }

    pub fn rotate(&mut self) {
        self.mint_token();
        self.step("a new token is in the token file", |gateway| {
            gateway.credential = Default::default()
        });
    }

    pub async fn start(&mut self) -> Row {
        let settings = Settings::from_env(&mut Env::new(self.site.env.clone())).unwrap();
        let (stop, stopped) = oneshot::channel();
        let daemon = Daemon::start(settings, self.clock.clone()).unwrap();
        self.daemon = Some((stop, tokio::spawn(daemon.run(async { _ = stopped.await }))));
        self.note("the bridge starts");
        self.pass(0).await
    }

    pub async fn stop(&mut self) -> Row {
        let (stop, daemon) = self.daemon.take().unwrap();
        stop.send(()).unwrap();
        assert_eq!(daemon.await.unwrap(), Exit::Stopped);
        self.wait_for_lock();
        self.note("the bridge is told to stop");
        self.pass(0).await
    }

    pub async fn kill(&mut self) -> Row {
        let (_stop, daemon) = self.daemon.take().unwrap();
        daemon.abort();
        assert!(daemon.await.is_err());
        self.wait_for_lock();
        self.note("the bridge dies");
        self.pass(0).await
    }

    pub async fn exit(&mut self) -> Exit {
        let (_stop, daemon) = self.daemon.take().unwrap();
        assert!(daemon.is_finished());
        daemon.await.unwrap()
    }

    /// Lets time pass, and gives the last look.
    pub async fn pass(&mut self, seconds: u64) -> Row {
        self.watch(seconds.max(1), seconds.min(1))
            .await
            .pop()
            .unwrap()
    }

    /// Looks `count` times, `gap_s` apart.
    pub async fn watch(&mut self, count: u64, gap_s: u64) -> Vec<Row> {
        let mut rows = Vec::new();
        for _ in 0..count {
            self.next_look += Duration::from_secs(gap_s);
            tokio::time::sleep_until(self.clock.origin() + self.next_look).await;
            rows.push(self.look());
        }
        rows
    }

    /// Asserts that every look for this long reads the same.
    pub async fn stays(&mut self, seconds: u64, key: Key) {
        for row in self.watch(seconds, 1).await {
            assert_eq!(row.key, key, "{row:?}\n{}", self.trace);
            assert!(row.record_age <= 30.0, "{row:?}");
        }
    }

    /// Compares the trace with the one checked in.
    pub fn finish(mut self, name: &str) {
        self.note("the end");
        self.look();
        insta::with_settings!({snapshot_path => "../../traces", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, self.trace);
        });
    }

    /// A child that another scenario is just starting has the daemon's lock for a moment after the daemon has gone.
    fn wait_for_lock(&self) {
        let lock = File::open(self.site.path("state/gateway-status.lock")).unwrap();
        let start = std::time::Instant::now();
        while lock.try_lock_shared().is_err() {
            assert!(start.elapsed() < PATIENCE, "the daemon has kept its lock");
            std::thread::sleep(Duration::from_millis(1));
        }
        // Closing it would leave this lock too with such a child.
        lock.unlock().unwrap();
    }

    fn mint_token(&self) {
        let secret = format!("made-up-{:016x}", fastrand::u64(..));
        self.site
            .write("token", format!("{}/relay|{secret}\n", self.server.uri()));
        self.script.lock().unwrap().secret = secret;
    }

    /// The trace gains a line only when something besides the times has changed.
    fn look(&mut self) -> Row {
        let (now, status) = (self.clock.unix_now(), self.site.status());
        let read = classifier::check(&self.site.path("state/gateway-status.json"), now);
        let (connected, backoff_s) = (
            status["connected"].as_bool().unwrap(),
            status["backoff_s"].as_u64().unwrap(),
        );
        let ok_age = status["last_ok_ts"].as_f64().map(|ts| now - ts);
        let relink = ["pending", "recovered", "refused"]
            .into_iter()
            .find(|key| status["reenroll"][key] == true);
        let state: Vec<_> = [status["state"].as_str(), status["cause"].as_str(), relink]
            .into_iter()
            .flatten()
            .collect();
        let before = format!("{connected:<9}  {backoff_s:>9}");
        let after = format!(
            "{:<7}  {:<7}  {:<14}  {}",
            read.verdict,
            read.action,
            read.reason,
            state.join(" ")
        );
        if std::mem::replace(&mut self.last_line, format!("{before}{after}")) != self.last_line {
            let age = ok_age.map_or("never".to_owned(), |age| format!("{age:.1}"));
            writeln!(
                self.trace,
                "{:>8.1}  {before}  {age:>7}  {after}",
                now - EPOCH
            )
            .unwrap();
        }
        Row {
            key: (connected, backoff_s, read.verdict, read.action),
            ok_age,
            conditions: read.conditions.iter().map(str::to_owned).collect(),
            record_age: read.age_s.unwrap(),
            status,
        }
    }
}
