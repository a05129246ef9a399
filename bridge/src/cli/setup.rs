//! `setup`: keeps a token in the config file, checks it, and says what to do next.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::{exec, remark};
use crate::clock::SystemClock;
use crate::config::agent::Agent;
use crate::config::env_file::EnvFile;
use crate::config::exec::{ACP, COMMAND, MODE, TIER};
use crate::config::{Env, Settings, editing, token};
use crate::gateway::Gateway;
use crate::operate::doctor;
use crate::operate::terminal::{Palette, command_for, inert, json_line};
use crate::os::files::{self, SETTINGS_LIMIT};

const WHERE_FROM: &str = "A token comes from whoever runs your gateway: for AG2 Space, from its Agent Portal. It looks \
                          like https://<gateway>/relay|<secret>. With no account, `remote-gateway-bridge sandbox` \
                          runs a gateway on this machine.";

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge setup                         asks for the token, and does not show it
  remote-gateway-bridge setup --agent work < token    a second agent, with the token on standard input
  remote-gateway-bridge setup --acp claude            keep the choice of agent too

A token comes from whoever runs your gateway: for AG2 Space, from its Agent Portal.
It is kept in ~/.config/remote-gateway-bridge/<agent>.env. Run setup again to change it: other settings there stay.
Exit codes: 0 saved and checked, 1 not saved or a check failed, 2 bad usage.";

/// Keep a token in the config file, and check that it works
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The gateway, for a token that does not name it [default: REMOTE_TASK_URL]
    #[arg(long)]
    url: Option<String>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    exec: exec::Flags,
}

pub fn run(args: Args, env: Env) -> ExitCode {
    super::conclude(set_up(args, env), 1)
}

fn set_up(args: Args, env: Env) -> anyhow::Result<(String, u8)> {
    let agent = env.agent.clone().unwrap_or_default();
    let path = agent.file(&env)?;
    let save = |changes: &[_]| {
        editing::save(&path, changes).with_context(|| format!("cannot write {}", path.display()))
    };
    let known_url = (args.url)
        .or_else(|| env.for_agent(None).variable_text("REMOTE_TASK_URL"))
        .or_else(|| url_in(&path));
    let mut changes = vec![
        (
            "REMOTE_TASK_TOKEN",
            Some(whole_token(&read_token()?, known_url)?),
        ),
        // Each would send the new token to an old gateway, or stand in for it.
        ("AG2_REMOTE_TOKEN", None),
        ("REMOTE_TASK_TOKEN_FILE", None),
        ("REMOTE_TASK_URL", None),
        ("AG2_REMOTE_URL", None),
    ];
    for (name, value) in args.exec.settings() {
        if [COMMAND, ACP].contains(&name) {
            // A lowered tier or a bolder mode was for the agent that is being replaced.
            let replaced = [COMMAND, ACP, TIER, MODE]
                .into_iter()
                .filter(|old| *old != name);
            changes.extend(replaced.map(|old| (old, None)));
        }
        changes.push((name, Some(value)));
    }
    // The checks would pass with it, and the next shell would fail without.
    if let Some(roots) = env.variable_text("SSL_CERT_FILE") {
        let roots = Path::new(&roots)
            .canonicalize()
            .map_or(roots, |path| path.display().to_string());
        changes.push(("SSL_CERT_FILE", Some(roots)));
    }
    let before = files::read_text(&path, SETTINGS_LIMIT)
        .with_context(|| format!("cannot read {}", path.display()))?;
    save(&changes)?;

    let runtime = super::runtime()?;
    let saved = || env.for_agent(Some(&agent));
    // A bridge that waits for this very token has not seen it yet.
    let findings = runtime.block_on(doctor::examine(saved(), doctor::Scope::Settings));
    let mut what_was_done = "Saved the token in";
    if let Some(before) = before.filter(|_| findings.rejects_token()) {
        editing::replace(&path, &before)
            .with_context(|| format!("cannot restore {}", path.display()))?;
        what_was_done = "The gateway refused the token, so nothing has changed in";
    } else if findings.accepts_token() {
        match runtime.block_on(only_agent(saved())) {
            Some(id) => save(&[("AGENT_MXID", Some(id))])?,
            None if saved().is_from_file("AGENT_MXID") => remark(
                "note: AGENT_MXID stays in the config file. Change it if this token is another agent's",
            ),
            None => {}
        }
    }

    let steps = next_steps(&env, &agent, findings.ok);
    let output = if args.json {
        let steps: Vec<_> = steps.iter().map(|(command, _)| command).collect();
        json_line(&json!({
            "agent": agent.to_string(), "config_file": path.to_string_lossy(), "doctor": findings, "next": steps,
        }))
    } else {
        let steps = steps
            .iter()
            .map(|(command, why)| format!("  {command}\n      {why}\n"));
        format!(
            "{what_was_done} {}.\n{}\nNext\n{}",
            inert(&path.to_string_lossy()),
            findings.render_checks(Palette::of_stdout()),
            steps.collect::<String>()
        )
    };
    Ok((output, u8::from(!findings.ok)))
}

/// In any form that a token file may have.
fn read_token() -> anyhow::Result<EnvFile> {
    let text = if io::stdin().is_terminal() {
        remark(WHERE_FROM);
        rpassword::prompt_password("Paste the token (it is not shown): ")
    } else {
        let mut bytes = Vec::new();
        let read = io::stdin().take(SETTINGS_LIMIT).read_to_end(&mut bytes);
        read.map(|_| encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    let text = text.context("cannot read the token")?;
    let file = EnvFile::parse(&text);
    Ok(match file.token() {
        // A bare secret that ends in `=` reads as a setting.
        None if text.split_whitespace().count() == 1 && !text.contains("_TOKEN=") => {
            EnvFile::parse(&format!("REMOTE_TASK_TOKEN={}", text.trim()))
        }
        _ => file,
    })
}

/// `<URL>|<secret>`, if both can be used. No error quotes either.
fn whole_token(given: &EnvFile, known_url: Option<String>) -> anyhow::Result<String> {
    let Some(text) = given.token() else {
        bail!("no token was given. {WHERE_FROM}");
    };
    ensure!(
        !given.has_wrapped_token(),
        "the token seems to be wrapped: put it on one line"
    );
    let (url, secret) = token::split(text);
    if let Err(why) = token::secret(secret) {
        bail!("the token {why}: copy it again");
    }
    let url = (url.or(given.url()).map(str::to_owned).or(known_url)).context(
        "this token does not name its gateway: give that with --url https://<gateway>/relay",
    )?;
    ensure!(
        token::split(&url).0.is_none(),
        "the gateway's URL holds a whole token: give only its part before `|`"
    );
    match token::BaseUrl::parse(&url) {
        Ok(url) => Ok(format!("{url}|{secret}")),
        Err(why) => bail!("the gateway's URL {why}"),
    }
}

/// The gateway of the token that is being replaced.
fn url_in(path: &Path) -> Option<String> {
    let file = EnvFile::read(path).ok()??;
    let in_token = file.assigned_token().and_then(|text| token::split(text).0);
    file.url().or(in_token).map(str::to_owned)
}

/// Re-linking, the owner's DM and `addressed_to` need the agent's id. The gateway lists its peers too, and does not say
/// which row is its own, so only a list of one tells.
async fn only_agent(mut env: Env) -> Option<String> {
    let settings = Settings::from_env(&mut env).ok()?;
    let gateway = Gateway::new(&settings.credential, &settings.http, Arc::new(SystemClock)).ok()?;
    match gateway.agents().await.ok()?["agents"]
        .as_array()?
        .as_slice()
    {
        [only] => only["id"].as_str().map(str::to_owned),
        _ => None,
    }
}

/// Each is a command, and what it is for.
fn next_steps(env: &Env, agent: &Agent, is_well: bool) -> Vec<(String, &'static str)> {
    let bare = env.for_agent(env.agent.as_ref());
    let mut env = env.for_agent(Some(agent));
    if bare.file.is_none() {
        remark(
            "note: a variable in this shell gives another token, so commands here need --agent default",
        );
    } else {
        env.agent = bare.agent;
    }
    let command = |words: &str| command_for(&env, words);
    if !is_well {
        return vec![
            (
                command("doctor"),
                "Check again, once you have mended what failed.",
            ),
            (command("setup"), "Give another token."),
        ];
    }
    if Settings::from_env(&mut env.clone())
        .is_ok_and(|settings| settings.identity.agent_id().is_none())
    {
        remark(
            "note: add the agent's own id to the config file, as AGENT_MXID=@name:server. Without it the bridge \
             cannot re-link or reach your DM, and leaves a message that is addressed to the agent by name",
        );
    }
    let exec = match Settings::from_env(&mut env.clone()) {
        Ok(Settings { exec: Some(_), .. }) => "",
        _ => " --acp claude",
    };
    vec![
        (
            format!("{}{exec}", command("run")),
            "Answer your messages with an agent: claude, codex or gemini. --exec takes any command instead.",
        ),
        (
            format!("{}{exec}", command("service install")),
            "Do the same in the background, from now on.",
        ),
    ]
}
