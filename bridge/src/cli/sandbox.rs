//! `sandbox`: runs a local gateway, or steers the one that is running.

mod message;

use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use serde_json::{Map, Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::operate::terminal::{self, inert};
use crate::os::files;
use gateway_bridge_core::text::display::steers;
use gateway_bridge_proof::sandbox::{
    self, Command, Delivery, Options, Outcome, Overview, Rejection, Remote, RoomMessage, Sandbox,
};

use message::Message;

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge sandbox               start it, and print the line that starts a bridge
  remote-gateway-bridge sandbox send hello    from another shell: send a task, show its answer
  remote-gateway-bridge sandbox send - <a.py  the same, with the text from stdin
  remote-gateway-bridge sandbox messages      the owner's DMs; `uploads` lists the files
  remote-gateway-bridge sandbox press 2 1     as the owner, press the first button of message 2
  remote-gateway-bridge sandbox revoke        then `rotate`, or `approve` the bridge's claim

Exit codes: 0 done, 1 refused or not answered, 2 bad usage, 3 no sandbox to start or reach.";

/// Run a local gateway with a throwaway credential, or steer the one that is running
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    control: Option<Control>,
    /// The sandbox's directory [default: ~/.local/state/remote-gateway-bridge/sandbox]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// The loopback port; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Serve HTTPS under a new CA
    #[arg(long)]
    tls: bool,
    /// How long a lease outlives the last poll
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    lease_window: Duration,
    /// How often a task is served before it is dead-lettered
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    attempts: u32,
    /// How long each request waits before it is handled
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    delay: Duration,
    /// Answer 413 to a result with more text than this
    #[arg(long, value_name = "BYTES")]
    result_limit: Option<usize>,
}

#[derive(clap::Subcommand)]
enum Control {
    /// Show the credential's standing, the polls and the tasks
    Status,
    /// Send a task and show its answer
    Send(Message),
    /// Edit a message that was sent, and show the answer to the second task that comes of it
    Edit {
        /// Its task's id, as `send --no-wait` or `send --json` printed it
        id: String,
        /// Its new text
        text: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// Send a voice ask from the owner and show its answer
    Ask {
        /// What the owner says
        text: String,
        #[command(flatten)]
        wait: Wait,
    },
    /// Take back a voice ask that the bridge has not acknowledged
    Withdraw {
        /// What `ask --no-wait` printed
        id: String,
    },
    /// Show the owner's DMs, and every other message that is not a task's answer
    Messages,
    /// Press a message's button as the owner, and show what the bridge answers
    Press {
        /// The message's number in `messages`
        message: NonZeroUsize,
        /// The button's number there
        button: NonZeroUsize,
        #[command(flatten)]
        wait: Wait,
    },
    /// Say who is in a room besides the agent
    Members {
        /// A word such as `owner`, which is the owner's first DM, or a whole id
        #[arg(value_parser = room)]
        room: String,
        /// Words such as `owner` and `guest`, or whole ids
        #[arg(value_parser = user)]
        users: Vec<String>,
    },
    /// Name another room as the owner's DM, or none
    Dm {
        /// A word, or a whole id
        #[arg(value_parser = room, required_unless_present = "none")]
        room: Option<String>,
        /// Name no room
        #[arg(long, conflicts_with = "room")]
        none: bool,
    },
    /// Refuse messages to a room, because another has replaced it
    Upgrade {
        /// A word, or a whole id
        #[arg(value_parser = room)]
        room: String,
        /// The room that the refusal names
        #[arg(value_parser = room)]
        replacement: String,
    },
    /// List the files that were uploaded
    Uploads {
        /// Also write them to this directory
        #[arg(long, value_name = "DIR")]
        save: Option<PathBuf>,
    },
    /// Answer 413 to a result with more text than this, until `limit --end`
    Limit {
        /// The most bytes of text
        #[arg(required_unless_present = "end")]
        bytes: Option<usize>,
        /// Lift the limit
        #[arg(long, conflicts_with = "bytes")]
        end: bool,
    },
    /// Let the bridge ask whether answers reach their rooms, and say what it is told
    Delivery {
        /// What becomes of pending answers and those to come
        #[arg(value_parser = ["delivered", "pending", "failed", "off"])]
        fate: String,
    },
    /// Fail every request, until `outage --end`
    Outage {
        /// The HTTP status to fail with
        #[arg(long, default_value_t = 503, value_parser = value_parser!(u16).range(400..600))]
        status: u16,
        /// End the outage
        #[arg(long, conflicts_with = "status")]
        end: bool,
    },
    /// Reject the credential, until `rotate`, `approve` or `restore`
    Revoke {
        /// The HTTP status to reject it with
        #[arg(long, default_value = "401", value_parser = PossibleValuesParser::new(["401", "403"]).map(rejection))]
        status: Rejection,
    },
    /// Put a new credential in the token file
    Rotate,
    /// Approve the parked re-link claim
    Approve {
        /// Approve it only if it has this code
        code: Option<String>,
    },
    /// Drop the parked claim and refuse others, until `rotate` or `restore`
    Refuse,
    /// Accept a revoked credential again
    Restore,
    /// Serve every answered task again
    Replay,
}

#[derive(clap::Args)]
struct Wait {
    /// How long to wait for the answer
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Print the task's id and do not wait
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
}

pub fn run(args: Args) -> ExitCode {
    let printer = Printer { json: args.json };
    let runtime = super::runtime();
    let done = runtime
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(dispatch(args, printer)));
    done.unwrap_or_else(|error| printer.fail(3, &format!("{error:#}"), json!({})))
}

async fn dispatch(args: Args, printer: Printer) -> anyhow::Result<ExitCode> {
    let dir = args.dir.map_or_else(sandbox::default_dir, Ok)?;
    let command = match args.control {
        None => {
            let Args {
                port,
                tls,
                lease_window,
                attempts: attempt_limit,
                delay,
                ..
            } = args;
            let dir = Some(dir);
            return serve(
                Options {
                    dir,
                    port,
                    tls,
                    lease_window,
                    attempt_limit,
                    delay,
                    ..Options::default()
                },
                args.result_limit,
                printer,
            )
            .await;
        }
        Some(Control::Send(message)) => return send(&Remote::find(&dir)?, message, printer).await,
        Some(Control::Edit { id, text, wait }) => {
            let remote = Remote::find(&dir)?;
            return match remote.edit(&id, &text).await? {
                Some(id) => show_answer(&remote, id, wait, printer).await,
                None => Ok(printer.fail(2, &format!("no task called {id} was sent"), json!({}))),
            };
        }
        Some(Control::Ask { text, wait }) => {
            let remote = Remote::find(&dir)?;
            return show_answer(&remote, remote.ask(&text).await?, wait, printer).await;
        }
        Some(Control::Withdraw { id }) => Command::Withdraw(id),
        Some(Control::Messages) => return show_messages(&Remote::find(&dir)?, printer).await,
        Some(Control::Press {
            message,
            button,
            wait,
        }) => {
            return press(&Remote::find(&dir)?, message, button, wait, printer).await;
        }
        Some(Control::Members { room, mut users }) => {
            users.insert(0, sandbox::AGENT_ID.to_owned());
            Command::SetMembers(room, users)
        }
        Some(Control::Dm { room, .. }) => Command::SetOwnerDm(room),
        Some(Control::Upgrade { room, replacement }) => Command::UpgradeRoom(room, replacement),
        Some(Control::Uploads { save }) => {
            return show_uploads(&Remote::find(&dir)?, save.as_deref(), printer).await;
        }
        Some(Control::Limit { bytes, .. }) => Command::LimitResults(bytes),
        Some(Control::Delivery { fate }) => Command::SetDelivery(match fate.as_str() {
            "delivered" => Some(Delivery::Delivered),
            "pending" => Some(Delivery::Pending),
            "failed" => Some(Delivery::Failed),
            _ => None,
        }),
        Some(Control::Status) => Command::Look,
        Some(Control::Outage { end: true, .. }) => Command::EndOutage,
        Some(Control::Outage { status, .. }) => Command::BeginOutage(status),
        Some(Control::Revoke { status }) => Command::Revoke(status),
        Some(Control::Rotate) => Command::Rotate,
        Some(Control::Approve { code }) => Command::Approve(code),
        Some(Control::Refuse) => Command::Refuse,
        Some(Control::Restore) => Command::Restore,
        Some(Control::Replay) => Command::Replay,
    };
    Ok(match Remote::find(&dir)?.apply(command).await? {
        Ok(overview) => printer.show(&describe(&overview), json!(overview)),
        Err(reason) => printer.fail(1, &reason, json!({})),
    })
}

async fn serve(
    options: Options,
    result_limit: Option<usize>,
    printer: Printer,
) -> anyhow::Result<ExitCode> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let sandbox = Sandbox::start(options).await?;
    sandbox.set_result_limit(result_limit);
    let (url, dir, workspace) = (sandbox.url(), sandbox.dir(), sandbox.workspace());
    // A worker may be started before the bridge.
    for path in ["tasks", "results"].map(|name| workspace.join(name)) {
        fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
    }

    let program = shell_words::quote(&std::env::current_exe()?.to_string_lossy()).into_owned();
    let (mut start, mut env) = (String::new(), Map::new());
    for (name, value) in sandbox.bridge_env(&workspace) {
        let value = value.to_string_lossy();
        start += &format!("{name}={} ", shell_words::quote(&value));
        env.insert(name.to_owned(), value.into());
    }
    start += &format!("{program} run");
    let mut steer = format!("{program} sandbox");
    if !sandbox::default_dir().is_ok_and(|default| default == dir) {
        steer += &format!(" --dir {}", shell_words::quote(&dir.to_string_lossy()));
    }
    printer.show(
        &format!(
            "The sandbox is listening on {url}. Ctrl-C stops it.\n\n\
             Start a bridge on it:\n  {start}\n\n\
             The same line with `status` or `doctor` in place of `run` looks at that bridge.\n\n\
             Send it a task:\n  {steer} send hello\n\n\
             Tasks appear in {0}/tasks, and answers go in {0}/results.",
            workspace.display()
        ),
        json!({
            "url": url, "dir": dir, "token_file": sandbox.token_file(), "ca_file": sandbox.ca_file(),
            "workspace": workspace, "env": env, "start": start,
        }),
    );
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn send(remote: &Remote, message: Message, printer: Printer) -> anyhow::Result<ExitCode> {
    let posted = match message.reply_to {
        Some(_) => remote.messages().await?,
        None => Vec::new(),
    };
    match message.compose(&posted) {
        Ok(whole) => {
            let id = remote.send_message(whole).await?;
            show_answer(remote, id, message.wait, printer).await
        }
        Err(error) => Ok(printer.fail(2, &format!("{error:#}"), json!({}))),
    }
}

async fn press(
    remote: &Remote,
    message: NonZeroUsize,
    button: NonZeroUsize,
    wait: Wait,
    printer: Printer,
) -> anyhow::Result<ExitCode> {
    let posted = match numbered(&remote.messages().await?, message) {
        Ok(posted) => posted,
        Err(error) => return Ok(printer.fail(2, &error.to_string(), json!({}))),
    };
    match remote.press(posted, button.get() - 1).await? {
        Some(id) => show_answer(remote, id, wait, printer).await,
        None => Ok(printer.fail(
            2,
            &format!("message {message} has no button {button}"),
            json!({}),
        )),
    }
}

fn numbered(posted: &[RoomMessage], number: NonZeroUsize) -> anyhow::Result<RoomMessage> {
    let message = posted.get(number.get() - 1).cloned();
    message.with_context(|| format!("there is no message {number}; `sandbox messages` lists them"))
}

async fn show_answer(
    remote: &Remote,
    id: String,
    wait: Wait,
    printer: Printer,
) -> anyhow::Result<ExitCode> {
    if wait.no_wait {
        return Ok(printer.show(&id, json!({"id": id})));
    }
    let (outcome, answer) = remote.ended(&id, wait.timeout).await?.unzip();
    let answer = answer.flatten();
    let json = json!({"id": id, "outcome": outcome, "answer": answer});
    Ok(match (answer, outcome) {
        (Some(answer), _) => printer.show(&answer, json),
        (None, Some(Outcome::Rejected)) => {
            printer.fail(1, &format!("the bridge rejected {id}"), json)
        }
        (None, Some(_)) => printer.fail(
            1,
            &format!("{id} was dead-lettered: its last lease ran out, or it was withdrawn"),
            json,
        ),
        (None, None) => printer.fail(
            1,
            &format!("{id} has no answer yet; are a bridge and a worker running?"),
            json,
        ),
    })
}

async fn show_messages(remote: &Remote, printer: Printer) -> anyhow::Result<ExitCode> {
    let messages = remote.messages().await?;
    let lines = Vec::from_iter(
        messages
            .iter()
            .zip(1..)
            .flat_map(|(message, number)| describe_message(message, number)),
    );
    Ok(printer.list(
        &lines,
        "No message has been posted.",
        json!({"messages": messages}),
    ))
}

fn describe_message(message: &RoomMessage, number: usize) -> Vec<String> {
    let mut notes = Vec::from_iter(message.is_owner_dm.then(|| "the owner's DM".to_owned()));
    notes.extend(
        message
            .thread_root
            .iter()
            .map(|root| format!("in the thread {root}")),
    );
    notes.extend(
        message
            .mentions
            .iter()
            .map(|user| format!("mentions {user}")),
    );
    notes.extend(
        message
            .card_status()
            .map(|status| format!("a card, {status}")),
    );
    notes.extend((!message.earlier_bodies.is_empty()).then(|| "edited".to_owned()));
    let mut heading = format!("{number}. {}", message.room);
    if !notes.is_empty() {
        heading += &format!(" ({})", notes.join("; "));
    }
    let text = message.prompt().unwrap_or(&message.body).lines();
    let buttons = message.buttons().into_iter().zip(1..);
    let mut lines = vec![inert(&heading)];
    lines.extend(text.map(|line| format!("  {line}")));
    lines.extend(buttons.map(|(label, number)| format!("  [{number}] {}", inert(label))));
    lines
}

async fn show_uploads(
    remote: &Remote,
    save: Option<&Path>,
    printer: Printer,
) -> anyhow::Result<ExitCode> {
    let (mut lines, mut rows) = (Vec::new(), Vec::new());
    for (upload, number) in remote.uploads().await?.into_iter().zip(1..) {
        let (room, sandbox::File { name, content }) = (upload.room, upload.file);
        let path = match save
            .map(|directory| save_upload(directory, number, &name, &content))
            .transpose()
        {
            Ok(path) => path.map(|path| path.to_string_lossy().into_owned()),
            Err(error) => return Ok(printer.fail(1, &error.to_string(), json!({}))),
        };
        let shown = path.as_ref().unwrap_or(&name);
        lines.push(inert(&format!("{room}  {shown}  {} bytes", content.len())));
        rows.push(json!({"room": room, "name": name, "bytes": content.len(), "path": path}));
    }
    Ok(printer.list(
        &lines,
        "No file has been uploaded.",
        json!({"uploads": rows}),
    ))
}

/// The number keeps apart uploads of one name. A bridge chose that name, so it is never a path.
pub fn save_upload(
    directory: &Path,
    number: usize,
    name: &str,
    content: &[u8],
) -> io::Result<PathBuf> {
    let name: String = name.replace(['/', '\0'], "_");
    let path = directory.join(format!(
        "{number}-{}",
        &name[..name.floor_char_boundary(200)]
    ));
    files::replace(&path, content).map_err(files::at(&path))?;
    Ok(path)
}

fn describe(overview: &Overview) -> String {
    let Overview {
        url, tasks, polls, ..
    } = overview;
    let gateway = overview.outage.map_or("serving".to_owned(), |status| {
        format!("in an outage (HTTP {status})")
    });
    let limit = overview
        .result_limit
        .map(|bytes| format!(", taking results of up to {bytes} bytes"))
        .unwrap_or_default();
    let delivery = match overview.delivery {
        Some(Delivery::Pending) => ", keeping answers pending",
        Some(Delivery::Failed) => ", failing to post answers",
        Some(_) => ", confirming answers",
        None => "",
    };
    let credential = overview.revoked.map_or("accepted".to_owned(), |status| {
        format!("revoked (HTTP {status})")
    });
    let claim = overview
        .approval_code
        .as_ref()
        .map_or("none".to_owned(), |code| format!("parked with code {code}"));
    let dm = overview.owner_dm.as_deref().unwrap_or("none");
    let last = overview
        .last_poll_age_s
        .map(|age| format!(", the last {age:.0} s ago"))
        .unwrap_or_default();
    let presence = [&overview.agent_status, &overview.agent_step];
    let presence = match Vec::from_iter(presence.into_iter().flatten().map(|text| inert(text))) {
        parts if parts.is_empty() => "not reported".to_owned(),
        parts => parts.join(": "),
    };
    format!(
        "gateway     {gateway} at {url}{limit}{delivery}\n\
         credential  {credential}, in {}\n\
         claim       {claim}\n\
         owner's DM  {dm}\n\
         agent       {presence}\n\
         polls       {polls}{last}\n\
         tasks       {} queued, {} leased, {} answered, {} dead",
        overview.token_file.display(),
        tasks.queued,
        tasks.leased,
        tasks.answered,
        tasks.dead
    )
}

/// A closed pipe is no reason to stop a gateway, so failures to print are ignored.
#[derive(Clone, Copy)]
struct Printer {
    json: bool,
}

impl Printer {
    fn show(self, text: &str, json: Value) -> ExitCode {
        let _ = terminal::print(match self.json {
            true => terminal::json_line(&json),
            false => printable(text) + "\n",
        });
        ExitCode::SUCCESS
    }

    fn list(self, lines: &[String], if_none: &str, json: Value) -> ExitCode {
        let text = lines.join("\n");
        self.show(if lines.is_empty() { if_none } else { &text }, json)
    }

    fn fail(self, code: u8, reason: &str, mut json: Value) -> ExitCode {
        if self.json {
            json["error"] = reason.into();
            self.show(reason, json);
        } else {
            let _ = writeln!(io::stderr(), "sandbox: {}", printable(reason));
        }
        ExitCode::from(code)
    }
}

/// An answer may hold escape sequences, which a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.replace("\r\n", "\n").chars() {
        if steers(character) && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    number.ok_or("expected seconds, such as 2 or 0.5")
}

pub fn room(text: &str) -> Result<String, &'static str> {
    whole_id('!', text)
}

fn user(text: &str) -> Result<String, &'static str> {
    whole_id('@', text)
}

fn whole_id(sigil: char, text: &str) -> Result<String, &'static str> {
    match text {
        _ if text.is_empty() || text.contains(char::is_whitespace) => {
            Err("expected one word, such as ops")
        }
        _ if text.contains(':') => Ok(text.to_owned()),
        _ => Ok(format!(
            "{sigil}{}:sandbox.invalid",
            text.trim_start_matches(sigil)
        )),
    }
}

fn rejection(status: String) -> Rejection {
    if status == "403" {
        Rejection::Forbidden
    } else {
        Rejection::Unauthorized
    }
}
