//! The built-in worker's drivers, given orders by hand.
#![cfg(test)]

mod acp;
mod both;

use std::sync::Arc;

use bridge_tests::site::{Site, eventually, soon};
use gateway_bridge_core::turns::driver::{Job, Order, Outcome, Report};
use gateway_bridge_core::wire::ids::{ConversationId, Instance, LocalId};
use remote_gateway_bridge::agent::Driver;
use remote_gateway_bridge::clock::SystemClock;
use remote_gateway_bridge::config::{Env, Settings};
use remote_gateway_bridge::gateway::Gateway;

const SCRIPTED: &str = env!("CARGO_BIN_EXE_scripted-agent");

/// A driver, with the little of the core that remembers a session.
struct Rig {
    driver: Driver,
    session: Option<String>,
    /// The latest turn's reports, but for its end.
    reports: Vec<Report>,
    site: Site,
}

impl Rig {
    fn exec(command: &str) -> Self {
        Self::with(|site| _ = site.set("REMOTE_BRIDGE_EXEC", command))
    }

    fn acp(flags: &str) -> Self {
        Self::with(|site| Self::use_scripted(site, flags))
    }

    fn use_scripted(site: &mut Site, flags: &str) {
        let home = site.path("agent");
        site.set(
            "REMOTE_BRIDGE_ACP",
            format!("'{SCRIPTED}' --in '{}' {flags}", home.display()),
        );
    }

    fn with(set_up: impl FnOnce(&mut Site)) -> Self {
        // No request is made.
        let mut site = Site::at("http://127.0.0.1:1/relay");
        site.write("work/.keep", "");
        site.set("REMOTE_BRIDGE_WORK_DIR", site.path("work"));
        set_up(&mut site);
        let settings = Settings::from_env(&mut Env::new(site.env.clone())).unwrap();
        let gateway = Gateway::new(&settings.credential, &settings.http, Arc::new(SystemClock));
        Self {
            driver: Driver::new(Arc::new(settings), Arc::new(gateway.unwrap())).unwrap(),
            session: None,
            reports: Vec::new(),
            site,
        }
    }

    /// The owner's job, whose task has a file.
    fn job(&self, text: &str) -> Job {
        let id = format!("task-{}", fastrand::u64(..));
        self.site
            .write(&format!("tasks/{id}.txt"), format!("id: {id}\n"));
        Job {
            id: Instance::default().parse_possible(&id).unwrap(),
            conversation: ConversationId::of(&[]),
            session: self.session.clone(),
            briefing: String::new(),
            preface: String::new(),
            text: text.to_owned(),
            files: Vec::new(),
            is_owners: true,
        }
    }

    fn start(&mut self, job: Job) -> LocalId {
        let id = job.id.clone();
        self.reports.clear();
        self.driver.obey(Order::Start(Box::new(job)));
        id
    }

    async fn until<T>(&mut self, pick: impl Fn(&Report) -> Option<T>) -> T {
        soon(async {
            loop {
                let (_, report) = self.driver.next_report().await;
                if let Some(found) = pick(&report) {
                    return found;
                }
                match &report {
                    Report::Opened(session) => self.session = Some(session.clone()),
                    Report::Ended(outcome) => panic!("it ended too soon: {outcome:?}"),
                    _ => {}
                }
                self.reports.push(report);
            }
        })
        .await
    }

    async fn end(&mut self) -> Outcome {
        self.until(|report| match report {
            Report::Ended(outcome) => Some(outcome.clone()),
            _ => None,
        })
        .await
    }

    async fn run(&mut self, job: Job) -> Outcome {
        self.start(job);
        self.end().await
    }

    async fn send(&mut self, text: &str) -> Outcome {
        self.run(self.job(text)).await
    }

    async fn answer_to(&mut self, job: Job) -> String {
        match self.run(job).await {
            Outcome::Answered(text) => text.trim().to_owned(),
            other => panic!("no answer: {other:?}"),
        }
    }

    async fn answer(&mut self, text: &str) -> String {
        self.answer_to(self.job(text)).await
    }

    fn close(&mut self) {
        self.driver.obey(Order::Close(ConversationId::of(&[])));
    }

    /// The process whose id a job writes to this file.
    async fn pid_in(&self, name: &str) -> u32 {
        eventually(name, || {
            self.site.read(&format!("work/{name}"))?.trim().parse().ok()
        })
        .await
    }

    fn transcript(&self, id: &LocalId) -> String {
        (self.site.read(&format!("state/task-stderr/{id}.txt"))).unwrap_or_default()
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    assert!(
        phrases.iter().all(|phrase| text.contains(phrase)),
        "wanted {phrases:?} in {text}"
    );
}
