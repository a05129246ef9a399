//! The real Claude Code and Codex, on `tests/agents/scripted_model.py`. `.ci/conversations` runs these.

use std::fs;

use bridge_tests::site::{Process, eventually, is_running, until};
use remote_gateway_bridge::sandbox::{File, Message, OWNER_ROOM};

use super::{Chat, SAM, assert_has, guest, owner};
use crate::operations::sandbox;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/agents/scripted_model.py");
/// One red dot.
const PICTURE: &str = "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c4890000\
     000d4944415478da63fccfc0500f000485018084a98c210000000049454e44ae426082";
const CODEX_CONFIG: &str = r#"model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.mock]
name = "mock"
base_url = "URL/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"#;

struct Real {
    chat: Chat,
    name: &'static str,
    _model: Process,
}

impl Real {
    async fn start(name: &'static str) -> Self {
        let routes = fs::read_to_string("/proc/net/route").unwrap();
        assert!(
            routes.lines().count() <= 1,
            "run .ci/conversations, which leaves the agents only loopback"
        );
        let (sandbox, mut site) = sandbox().await;
        let mut model = site.command(MODEL);
        model.arg(site.path("model"));
        let model = site.spawn(model);
        let port = eventually("the model", || {
            site.read("model/port").filter(|port| port.ends_with('\n'))
        });
        let url = format!("http://127.0.0.1:{}", port.await.trim());
        site.write(".codex/config.toml", CODEX_CONFIG.replace("URL", &url));
        site.set("ANTHROPIC_BASE_URL", url)
            .set("ANTHROPIC_API_KEY", "a-key-for-no-model")
            .set("MOCK_KEY", "a-key-for-no-model")
            .set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        site.set("CLAUDE_CODE_TMPDIR", site.path("tmp"));
        let chat = Chat::on(sandbox, site, &["--acp", name]).await;
        Self {
            chat,
            name,
            _model: model,
        }
    }

    /// A message that has the agent ask to run a command, and then say `done`.
    fn wish(&self, command: &str) -> Message {
        let step = if self.name == "claude" {
            "bash"
        } else {
            "escalate"
        };
        owner(&format!("{{{{{step} {command}}}}}{{{{say done}}}}"))
    }

    /// Sends such a message, and presses a button on its card.
    async fn decide(&self, command: &str, button: &str) -> String {
        let id = self.chat.send(self.wish(command));
        let card = self.chat.card(command).await;
        assert!(card.is_owner_dm);
        self.chat.press(&card, button).await;
        id
    }

    /// Whether this text was in the conversation's latest request to the model. One for a title has no briefing.
    fn model_saw(&self, text: &str) -> bool {
        let site = &self.chat.site;
        let names = site.list("model").into_iter().rev();
        let mut requests = names.filter_map(|name| site.read(&format!("model/{name}")));
        let request = requests.find(|request| request.contains("You are in a chat"));
        request.expect("a request with the briefing").contains(text)
    }
}

async fn remembers_across_a_restart_until_new(name: &'static str) {
    let mut real = Real::start(name).await;
    assert_eq!(
        real.chat
            .ask(owner("The word is quince. {{say noted}}"))
            .await,
        "noted"
    );
    assert_has(
        &real.chat.ask(owner("And now?")).await,
        &["earlier_turns=1"],
    );
    real.chat.restart().await;
    assert_has(
        &real.chat.ask(owner("And now?")).await,
        &["earlier_turns=2"],
    );
    assert!(real.model_saw("quince"));

    // A resumed session asks too.
    let id = real.decide("touch resumed", "Allow").await;
    assert_eq!(real.chat.answer(&id).await, "done");
    if name == "claude" {
        assert_has(&real.chat.ask(owner("/context")).await, &["Context Usage"]);
    }

    real.chat.ask(owner("/new")).await;
    assert_has(
        &real.chat.ask(owner("And now?")).await,
        &["earlier_turns=0"],
    );
    assert!(!real.model_saw("quince"));
}

async fn acts_only_with_the_owners_allow(name: &'static str) {
    let real = Real::start(name).await;
    let chat = &real.chat;
    if name == "codex" {
        // In a project that Codex trusts, a conversation's first message could also reach a thread that may write.
        let (config, project) = (".codex/config.toml", chat.site.path("project"));
        let trust = format!("[projects.{project:?}]\ntrust_level = \"trusted\"\n");
        (chat.site).write(config, chat.site.read(config).unwrap() + &trust);
        chat.ask(owner("{{bash touch unasked}}{{say done}}")).await;
    }
    chat.answer(&real.decide("touch denied", "Deny").await)
        .await;
    assert_eq!(
        chat.answer(&real.decide("touch allowed", "Allow").await)
            .await,
        "done"
    );
    assert!(chat.has("allowed") && !chat.has("denied") && !chat.has("unasked"));

    let id = real.decide("env > variables", "Allow").await;
    chat.answer(&id).await;
    let variables = chat.site.read("project/variables").unwrap();
    assert!(
        variables.contains("PATH=")
            && !variables.contains(&chat.sandbox.secret())
            && !variables.contains("REMOTE_TASK_TOKEN")
    );

    if name == "claude" {
        let path = chat.site.path("project/notes.txt");
        let id = chat.send(owner(&format!(
            "{{{{read {0}}}}}{{{{write {0}}}}}{{{{say done}}}}",
            path.display()
        )));
        let card = chat.card("notes.txt").await;
        assert_has(
            &chat.shown_in(OWNER_ROOM).concat(),
            &["the whole file", "+written by the mock"],
        );
        chat.press(&card, "Allow").await;
        chat.answer(&id).await;
        assert_eq!(
            chat.site.read("project/notes.txt").unwrap(),
            "written by the mock\n"
        );
    }
}

async fn a_teammate_gives_no_command_and_opens_no_file_by_naming_it(name: &'static str) {
    let real = Real::start(name).await;
    real.chat.shell(&["allow", SAM]).await.is(0, &[]);
    real.chat.site.write("private.txt", "a private matter");
    let text = format!(
        "/context @{} {{{{say plain}}}}",
        real.chat.site.path("private.txt").display()
    );
    assert_eq!(real.chat.ask(guest(SAM, &text)).await, "plain");
    assert!(real.model_saw("/context") && !real.model_saw("a private matter"));
}

async fn a_stop_or_a_kill_ends_its_command_and_the_conversation_goes_on(name: &'static str) {
    let mut real = Real::start(name).await;
    real.chat.ask(owner("The word is quince.")).await;
    for how in ["stopped", "killed"] {
        let id = real
            .decide(
                &format!("echo $$ > {how}; echo run >> runs; sleep 600"),
                "Allow",
            )
            .await;
        let command = real.chat.pid_in(how).await;
        match how {
            "stopped" => drop(real.chat.ask(owner("/stop")).await),
            _ => real.chat.bridge.kill(),
        }
        until("its command to end", || !is_running(command)).await;
        if how == "killed" {
            real.chat.restart().await;
        }
        let wanted = if how == "killed" {
            "interrupted"
        } else {
            "stopped"
        };
        assert_has(&real.chat.answer(&id).await.to_lowercase(), &[wanted]);
        assert_eq!(
            real.chat.ask(owner("{{say still here}}")).await,
            "still here"
        );
        assert!(real.model_saw("quince"));
    }
    assert_eq!(real.chat.site.read("project/runs").unwrap(), "run\nrun\n");
}

async fn sees_a_picture_and_a_document_and_sends_a_file(name: &'static str) {
    let real = Real::start(name).await;
    let file = |name: &str, content| File {
        name: name.to_owned(),
        content,
    };
    let mut message = owner("What is in these?");
    message.files = vec![
        file("dot.png", hex::decode(PICTURE).unwrap()),
        file("list.txt", b"eggs and flour".to_vec()),
    ];
    assert_has(&real.chat.ask(message).await, &["image'"]);
    assert!(real.model_saw("eggs and flour"));

    real.chat
        .ask(owner("{{say Here it is.\n[file: notes.txt]}}"))
        .await;
    let uploads = real.chat.sandbox.traffic().uploads;
    assert_eq!(uploads.len(), 1);
    assert_eq!(uploads[0].content, "the notes");
}

async fn a_message_waits_out_a_lost_login_and_a_spent_quota(name: &'static str) {
    let Real { chat, _model, .. } = Real::start(name).await;
    for (fault, code) in [("expired", "agent_signed_out"), ("quota", "agent_limited")] {
        let told = chat.shown_in(OWNER_ROOM).len();
        chat.site.write("model/fault", fault);
        let id = chat.send(owner("{{say back}}"));
        until(code, || chat.has_condition(code)).await;
        until("the owner to be told", || {
            chat.shown_in(OWNER_ROOM).len() > told
        })
        .await;
        assert!(!chat.is_answered(&id));
        fs::remove_file(chat.site.path("model/fault")).unwrap();
        assert_eq!(chat.answer(&id).await, "back");
        until("the condition to end", || !chat.has_condition(code)).await;
    }
}

macro_rules! for_each_agent {
    ($($journey:ident),* $(,)?) => {$(
        mod $journey {
            #[tokio::test]
            #[ignore = "needs the real agent: run .ci/conversations"]
            async fn claude() {
                super::$journey("claude").await;
            }

            #[tokio::test]
            #[ignore = "needs the real agent: run .ci/conversations"]
            async fn codex() {
                super::$journey("codex").await;
            }
        }
    )*};
}

for_each_agent!(
    remembers_across_a_restart_until_new,
    acts_only_with_the_owners_allow,
    a_teammate_gives_no_command_and_opens_no_file_by_naming_it,
    a_stop_or_a_kill_ends_its_command_and_the_conversation_goes_on,
    sees_a_picture_and_a_document_and_sends_a_file,
    a_message_waits_out_a_lost_login_and_a_spent_quota,
);
