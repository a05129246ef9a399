//! An agent for the tests that speaks ACP, and takes its script from the message.
//!
//! Each `{{step argument}}` in a message is done in order, and then the turn ends. A message with no step is answered
//! with `turn N: TEXT`, where N counts the turns of its session, in whichever process.
//!
//! | Step | What it does |
//! |---|---|
//! | `say TEXT` | Says that |
//! | `echo` | Says the whole prompt as it came |
//! | `recall` | Says the session's earlier messages, one a line |
//! | `briefing`, `mode`, `pid`, `cwd`, `directories` | Says its system prompt, mode, process id, directory or extra ones |
//! | `files` | Says a line for each file: `image TYPE BASE64`, `embedded TEXT` or `link NAME TEXT`, which it reads |
//! | `run COMMAND` | Runs it unasked with `sh`, in a process group of its own, and says its output. A cancel leaves it running |
//! | `ask COMMAND` | Asks permission first, unless its mode is `auto`. Says `denied` if it may not |
//! | `insist COMMAND` | The same, but a refusal ends the turn as `cancelled`, as in Codex |
//! | `write PATH TEXT` | Asks permission with a diff, writes the file, and says `written` or `denied` |
//! | `switch MODE` | Changes its own mode |
//! | `forget` | Loses its open session, as Claude's adapter does when Claude is killed |
//! | `wait PATH` | Waits until that file exists, or for a cancel |
//! | `hang` | Waits for a cancel |
//! | `deaf` | Ignores a cancel from here on |
//! | `die WORDS` | Writes them to standard error, and exits with 3 |
//! | `fail WORDS` | Ends the turn with that error |
//! | `cue CUE` | Ends the turn as that cue does |
//! | `flood KIND` | Sends `text`, `tools`, `requests`, `stderr` or one `line`, without end |
//! | `stray` | Sends lines that are not JSON or UTF-8, an unknown update and an unknown request |
//! | `trail TEXT` | Says that just after the turn's end |
//! | `end REASON` | Ends the turn with that stop reason |
//!
//! Every process starts in the mode `auto`, which asks nothing. Its other modes are `default` and `careful`.
//!
//! It keeps its files in `$HOME/.scripted-agent`, or in the directory after `--in`:
//!
//! | File | Holds |
//! |---|---|
//! | `sessions/ID` | A session's messages. Remove it, and the session cannot be resumed |
//! | `heard` | Each message that any of its processes got, one a line |
//! | `cue` | Written by the test. Each prompt fails while it says `signed-out`, `limited` or `overloaded`. With `signed-out-early` no session opens, with `broken` the process exits at its start, and with `stubborn` no mode can be set |
//!
//! With `--load-only` it has `session/load` but no `session/resume`. With `--bare` it advertises nothing at all. With
//! `--name NAME` it gives that as its own. With `--terse` it lists its modes only for a new session.

mod peer;
mod steps;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use self::peer::Peer;

const MODES: [&str; 3] = ["auto", "default", "careful"];

/// A JSON-RPC result or error.
type Reply = Result<Value, Value>;

struct Agent {
    peer: Peer,
    home: PathBuf,
    session: String,
    mode: String,
    /// The parameters that opened the session.
    opening: Value,
    /// What to say once the turn has ended.
    trailing: Option<String>,
}

fn main() {
    let default = || PathBuf::from(std::env::var_os("HOME").expect("HOME")).join(".scripted-agent");
    let home = option("--in").map_or_else(default, PathBuf::from);
    fs::create_dir_all(home.join("sessions")).expect("its directory");
    let mut agent = Agent {
        peer: Peer::listen(home.join("heard")),
        home,
        session: String::new(),
        mode: MODES[0].to_owned(),
        opening: Value::Null,
        trailing: None,
    };
    if agent.cue() == "broken" {
        steps::die("cannot find module 'agent'");
    }
    loop {
        let message = agent.peer.next();
        let (Some(method), Some(id)) = (message["method"].as_str(), message.get("id")) else {
            continue;
        };
        peer::send(match agent.serve(method, &message["params"]) {
            Ok(result) => json!({"id": id, "result": result}),
            Err(error) => json!({"id": id, "error": error}),
        });
        if let Some(text) = agent.trailing.take() {
            std::thread::sleep(std::time::Duration::from_millis(20));
            agent.say(&text);
        }
    }
}

impl Agent {
    fn serve(&mut self, method: &str, parameters: &Value) -> Reply {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "agentInfo": {"name": option("--name").unwrap_or("scripted".into()), "version": "1"},
                "agentCapabilities": capabilities(),
            })),
            "session/new" | "session/resume" | "session/load" => self.open(method, parameters),
            "session/set_mode" => match parameters["modeId"].as_str() {
                Some(mode) if MODES.contains(&mode) && self.cue() != "stubborn" => {
                    self.mode = mode.to_owned();
                    Ok(json!({}))
                }
                _ => Err(error(-32602, "Invalid mode")),
            },
            "session/prompt" if parameters["sessionId"] == self.session => {
                failure(&self.cue())?;
                self.turn(parameters["prompt"].as_array().expect("a prompt"))
            }
            "session/prompt" => Err(error(-32002, "Resource not found")),
            _ => Err(error(-32601, "Method not found")),
        }
    }

    fn open(&mut self, method: &str, parameters: &Value) -> Reply {
        if self.cue() == "signed-out-early" {
            failure("signed-out")?;
        }
        let known = parameters["sessionId"].as_str().map(str::to_owned);
        self.session = known.unwrap_or_else(|| format!("s{:x}", fastrand::u64(..)));
        if method != "session/new" && !self.session_file().exists() {
            return Err(error(-32002, "Resource not found"));
        }
        if method == "session/load" {
            self.earlier().iter().for_each(|text| self.say(text));
        }
        self.opening = parameters.clone();
        let modes = MODES.map(|id| json!({"id": id, "name": id}));
        let modes = json!({"currentModeId": self.mode, "availableModes": modes});
        let lists_modes = !has("--bare") && (method == "session/new" || !has("--terse"));
        Ok(json!({"sessionId": self.session, "modes": lists_modes.then_some(modes)}))
    }

    fn cue(&self) -> String {
        let cue = fs::read_to_string(self.home.join("cue")).unwrap_or_default();
        cue.trim().to_owned()
    }

    /// As with the real agents, it exists only once the session has had a turn.
    fn session_file(&self) -> PathBuf {
        self.home.join("sessions").join(&self.session)
    }

    fn earlier(&self) -> Vec<String> {
        let saved = fs::read(self.session_file()).unwrap_or_default();
        serde_json::from_slice(&saved).unwrap_or_default()
    }

    fn update(&self, update: Value) {
        let parameters = json!({"sessionId": self.session, "update": update});
        peer::send(json!({"method": "session/update", "params": parameters}));
    }

    fn say(&self, text: &str) {
        let content = json!({"type": "text", "text": text});
        self.update(json!({"sessionUpdate": "agent_message_chunk", "content": content}));
    }
}

fn capabilities() -> Value {
    if has("--bare") {
        return json!({});
    }
    let resume = (!has("--load-only")).then(|| json!({}));
    json!({
        "loadSession": true,
        "promptCapabilities": {"image": true, "embeddedContext": true},
        "sessionCapabilities": {"resume": resume, "additionalDirectories": {}, "systemPrompt": {}},
    })
}

/// The errors are shaped as Claude's adapter shapes them.
fn failure(cue: &str) -> Result<(), Value> {
    let of_kind =
        |kind, words| json!({"code": -32603, "message": words, "data": {"errorKind": kind}});
    match cue {
        "signed-out" => Err(error(-32000, "Authentication required")),
        "limited" => Err(of_kind("billing_error", "Credit balance is too low")),
        "overloaded" => Err(of_kind("overloaded", "API Error: 529 Overloaded")),
        _ => Ok(()),
    }
}

fn error(code: i32, message: &str) -> Value {
    json!({"code": code, "message": message})
}

fn has(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

fn option(flag: &str) -> Option<String> {
    let mut from_flag = std::env::args().skip_while(|argument| argument != flag);
    from_flag.nth(1)
}
