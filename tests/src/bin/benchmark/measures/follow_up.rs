//! The next message in a conversation with an ACP agent: through this bridge, through agent-connect, and through nothing.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use bridge_tests::site::Site;
use remote_gateway_bridge::sandbox::{Message, Sandbox};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::{Subjects, flush_disk, label};
use crate::figures::{Figures, Metric, Side};
use crate::plan::{Measure, Plan};
use crate::rig::{PATIENCE, Program, Rig, Stage};

/// Time for one side to archive its files or end its process, before the next is timed.
const PAUSE: Duration = Duration::from_millis(200);
const WORK_DIR: &str = "project";

enum Client {
    Chat(Box<Rig>),
    Direct(Box<Direct>),
}

/// The sides take turns, a message each. A conversation's first message is not counted.
pub async fn in_turns(
    subjects: &Subjects,
    plan: &Plan,
    figures: &mut Figures,
) -> anyhow::Result<()> {
    let mut clients = Vec::new();
    for side in [Side::Ours, Side::Floor, Side::Python] {
        let client = Client::start(side, subjects).await;
        let client = client.with_context(|| label(Measure::FollowUp, side))?;
        clients.extend(client.map(|client| (side, client)));
    }
    flush_disk(plan);
    for turn in 0..=plan.follow_ups {
        for (side, client) in &mut clients {
            let took = client.ask(&format!("answer-{turn}-end")).await;
            let took = took.with_context(|| label(Measure::FollowUp, *side))?;
            if turn > 0 {
                figures.add(*side, vec![(Metric::FollowUp, took.as_secs_f64().into())]);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
    Ok(())
}

impl Client {
    async fn start(side: Side, subjects: &Subjects) -> anyhow::Result<Option<Self>> {
        let adapter = subjects.adapter.as_ref().context("give --adapter")?;
        let mut stage = Stage::new().await?;
        let directory = stage.site.path(WORK_DIR);
        std::fs::create_dir(&directory)?;
        let program = match (side, &subjects.agent_connect) {
            (Side::Floor, _) => {
                let direct = Direct::start(adapter, &stage.site).await?;
                return Ok(Some(Self::Direct(direct.into())));
            }
            (Side::Ours, _) => {
                let flags = ["run", "--acp", &adapter.line(), "--work-dir", WORK_DIR];
                subjects.ours.clone().with(flags)
            }
            (Side::Python, None) => return Ok(None),
            (Side::Python, Some(agent_connect)) => {
                let token = format!("{}|{}", stage.sandbox.url(), stage.sandbox.secret());
                stage.site.env.retain(|name, _| name == "HOME");
                (stage.site.set("AGENT_CONNECT_TOKEN", token))
                    .set("AGENT_CONNECT_ADAPTER", "acp")
                    .set("AGENT_CONNECT_ACP_COMMAND", adapter.line())
                    .set("AGENT_CONNECT_REPO", directory)
                    // By default it would begin a new conversation after 20 turns.
                    .set("AGENT_CONNECT_SESSION_TURNS", "0");
                agent_connect.clone()
            }
        };
        let mut rig = stage.launch(&program);
        rig.until_polling().await?;
        Ok(Some(Self::Chat(rig.into())))
    }

    /// How long it takes until the model's answer, which is `word`, can be read.
    async fn ask(&mut self, word: &str) -> anyhow::Result<Duration> {
        let text = format!("{{{{say {word}}}}}");
        match self {
            Self::Chat(rig) => {
                let id = rig.sandbox.say(Message::new(&text, "owner"));
                let is_closed = |sandbox: &Sandbox| {
                    (sandbox.record(&id)).is_some_and(|record| record.outcome.is_some())
                };
                rig.until("an answer", is_closed).await?;
                time_to_answer(&rig.sandbox, &id, word)
            }
            Self::Direct(direct) => {
                let prompt = json!([{"type": "text", "text": text}]);
                let turn = json!({"sessionId": direct.session, "prompt": prompt});
                let began = Instant::now();
                let (_, said) = direct.call("session/prompt", turn).await?;
                ensure!(said.contains(word), "the agent said {said:?}");
                Ok(began.elapsed())
            }
        }
    }
}

/// agent-connect edits its answer into a message of its own, before it posts a result.
fn time_to_answer(sandbox: &Sandbox, id: &str, word: &str) -> anyhow::Result<Duration> {
    let (record, traffic) = (sandbox.record(id).context("no task")?, sandbox.traffic());
    let results = record.results.iter().map(|one| (one.at, &one.json));
    let messages = traffic.room_messages.iter().map(|one| (one.at, &one.json));
    let shown = results
        .chain(messages)
        .filter(|(_, json)| (json["body"].as_str()).is_some_and(|body| body.contains(word)));
    let first = shown.map(|(at, _)| at).min();
    let first = first.with_context(|| format!("the answer was {:?}", record.answer()))?;
    Ok(first - record.queued_at)
}

/// An agent with one open session, and nothing in front of it.
struct Direct {
    _process: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    calls: u64,
    session: Value,
}

impl Direct {
    async fn start(adapter: &Program, site: &Site) -> anyhow::Result<Self> {
        let mut process = tokio::process::Command::from(adapter.command(site))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let mut direct = Self {
            input: process.stdin.take().context("no pipe")?,
            output: BufReader::new(process.stdout.take().context("no pipe")?).lines(),
            _process: process,
            calls: 0,
            session: Value::Null,
        };
        let greeting = json!({"protocolVersion": 1, "clientCapabilities": {}});
        direct.call("initialize", greeting).await?;
        let place = json!({"cwd": site.path(WORK_DIR), "mcpServers": []});
        direct.session = direct.call("session/new", place).await?.0["sessionId"].take();
        Ok(direct)
    }

    /// Gives the result, and what the agent said meanwhile.
    async fn call(&mut self, method: &str, parameters: Value) -> anyhow::Result<(Value, String)> {
        self.calls += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": parameters});
        let request = format!("{request}\n");
        self.input.write_all(request.as_bytes()).await?;
        let mut said = String::new();
        while let Some(line) = tokio::time::timeout(PATIENCE, self.output.next_line()).await?? {
            let mut message: Value = serde_json::from_str(&line).unwrap_or_default();
            if message["id"] == self.calls && message["method"].is_null() {
                ensure!(message["error"].is_null(), "{method} failed: {message}");
                return Ok((message["result"].take(), said));
            }
            said.extend(message["params"]["update"]["content"]["text"].as_str());
        }
        bail!("the agent exited during {method}")
    }
}
