//! `status`: is the bridge serving, and if not, what is to be done?

use std::process::ExitCode;
use std::time::Duration;

use gateway_classifier::gateway::Verdict;
use serde_json::json;

use crate::clock::{Clock, SystemClock};
use crate::config::{self, Env};
use crate::operate::roster::Roster;
use crate::operate::standing::{self, Standing};
use crate::operate::terminal::{self, Palette, json_line, local_time};
use crate::operate::timeline::Timeline;
use crate::workspace::history;

const CANNOT_TELL: u8 = 3;
const WATCH_EVERY: Duration = Duration::from_millis(500);

const EXAMPLES: &str = "\
Examples:
  remote-gateway-bridge status                        every bridge in the workspace
  GATEWAY_INSTANCE=dev remote-gateway-bridge status   one of them
  remote-gateway-bridge status --history              what happened last night
  remote-gateway-bridge status --strict               fail on a condition too, such as an overdue task
  remote-gateway-bridge status --all                  every agent on this host

It needs no token, only the bridge's AGENT_CONNECT_*_DIR settings.
Exit codes: 0 all are alive, 1 one is down (or has a condition, with --strict), 2 bad usage, 3 cannot tell.";

/// Say whether the bridge is serving, and if not, why and what to do
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Keep running, and print again at each change
    #[arg(long)]
    watch: bool,
    /// Show the recent changes of state, with their durations
    #[arg(long)]
    history: bool,
    /// Exit 1 if there is any condition, even while the link is alive
    #[arg(long)]
    strict: bool,
    /// Show every agent on this host, a line each
    #[arg(long, conflicts_with_all = ["history", "agent"])]
    all: bool,
}

/// One look at the workspace.
struct Look {
    output: String,
    gist: Vec<String>,
    code: u8,
}

pub fn run(args: Args, env: Env) -> ExitCode {
    let outcome = if args.watch {
        watch(&args, &env)
    } else {
        look(&args, &env)
    };
    super::conclude(outcome.map(|look| (look.output, look.code)), CANNOT_TELL)
}

/// Ends when nobody reads any more.
fn watch(args: &Args, env: &Env) -> anyhow::Result<Look> {
    let mut shown = Vec::new();
    loop {
        let look = look(args, env)?;
        if look.gist != shown {
            let heading = || format!("\n{}\n", local_time(SystemClock.unix_now() as u64));
            if terminal::print(if args.json { String::new() } else { heading() } + &look.output)
                .is_err()
            {
                return Ok(look);
            }
            shown = look.gist;
        }
        std::thread::sleep(WATCH_EVERY);
    }
}

fn look(args: &Args, env: &Env) -> anyhow::Result<Look> {
    if args.all {
        return look_at_all(args, env);
    }
    let workspaces = standing::instances(&config::workspace(&mut env.clone())?);
    let (now, palette) = (SystemClock.unix_now(), Palette::of_stdout());
    let standings: Vec<_> = workspaces
        .iter()
        .map(|workspace| Standing::read(workspace, now))
        .collect();
    let (instances, texts): (_, Vec<_>) = if args.history {
        let read = |(workspace, standing)| {
            Ok(Timeline::new(
                history::read(workspace)?,
                standing,
                now as u64,
            ))
        };
        let timelines = workspaces
            .iter()
            .zip(&standings)
            .map(read)
            .collect::<anyhow::Result<Vec<_>>>()?;
        (
            serde_json::to_value(&timelines)?,
            timelines
                .iter()
                .map(|timeline| timeline.render(palette))
                .collect(),
        )
    } else {
        (
            serde_json::to_value(&standings)?,
            standings
                .iter()
                .map(|one| one.render(palette, now as u64))
                .collect(),
        )
    };
    let verdict = standing::overall(&standings);
    Ok(Look {
        output: if args.json {
            json_line(&json!({"verdict": verdict, "instances": instances}))
        } else {
            texts.join("\n")
        },
        gist: standings.iter().map(Standing::gist).collect(),
        code: exit_code(args, verdict, &standings),
    })
}

fn look_at_all(args: &Args, env: &Env) -> anyhow::Result<Look> {
    let roster = Roster::read(env, SystemClock.unix_now())?;
    let gist = roster.standings.iter().map(Standing::gist);
    Ok(Look {
        output: if args.json {
            json_line(&roster.json())
        } else {
            roster.render()
        },
        gist: gist.chain([format!("{:?}", roster.unknown)]).collect(),
        code: exit_code(args, roster.verdict(), &roster.standings),
    })
}

fn exit_code(args: &Args, verdict: Verdict, standings: &[Standing]) -> u8 {
    let has_condition = |one: &Standing| !one.assessment.conditions.is_empty();
    match verdict {
        _ if args.strict && standings.iter().any(has_condition) => 1,
        Verdict::Alive => 0,
        Verdict::Down => 1,
        Verdict::Unknown => CANNOT_TELL,
    }
}
