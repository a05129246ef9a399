//! `--exec`: runs a command for a turn, with the message as its input and its output as the answer.

use std::process::ExitStatus;
use std::time::Duration;

use gateway_bridge_core::disk::RESULT_LIMIT;
use gateway_bridge_core::turns::driver::{Job, Outcome};

use super::launch::Launcher;
use super::turn::{TEXT_FOLLOWS, Turn, below_preface, not_started};
use super::{claim, transcript};
use crate::hook::{self, Keeper};
use crate::os::child::{Child, CutShort, Limits};
use crate::os::files;
use crate::workspace::stderr::{self, Stderr};
use crate::workspace::task_files::TASK_FILE_LIMIT;

/// The core keeps the time.
const LIMITS: Limits = Limits {
    time: Duration::MAX,
    output_bytes: RESULT_LIMIT,
};

const HALF_A_REASON: usize = 170;

pub async fn run(turn: &mut Turn) -> Outcome {
    let (mut child, keeper) = match turn.on_disk(start).await {
        Ok(started) => started,
        Err(words) => {
            turn.keep_transcript(String::new()).await;
            return not_started(words);
        }
    };
    let input = input(&turn.job);
    let (ending, output) = (child.run(input.as_bytes(), LIMITS, turn.cancel.cancelled())).await;
    child.close().await;
    if let Some(keeper) = keeper {
        keeper.finish().await;
    }
    let mut said = encoding_rs::UTF_8.decode(&output).0.into_owned();
    drop(output);
    let outcome = match ending {
        Ok(status) if !status.success() => return failure(turn, status, said).await,
        // Each byte that is not UTF-8 has become three.
        Ok(_) if said.len() as u64 > RESULT_LIMIT => Outcome::TooLong,
        Ok(_) => Outcome::Answered(said),
        Err(CutShort::TooMuchOutput) => Outcome::TooLong,
        Err(CutShort::Stopped | CutShort::TimedOut) => {
            said.truncate(said.floor_char_boundary(RESULT_LIMIT as usize));
            Outcome::Cancelled(said)
        }
        Err(CutShort::Lost(error)) => Outcome::Failed(format!("could not be followed: {error}")),
    };
    turn.keep_transcript(String::new()).await;
    outcome
}

/// Blocks.
fn start(launcher: &Launcher, job: &Job) -> Result<(Child, Option<Keeper>), String> {
    launcher.find_directory()?;
    let workspace = &launcher.settings.workspace;
    let path = claim::file(workspace, &job.id);
    let file =
        files::open_no_follow(&path).and_then(|file| files::read_within(&file, TASK_FILE_LIMIT));
    let file =
        file.map_err(|error| format!("its task cannot be read: {}: {error}", path.display()))?;
    let task = (&job.id, path.as_path(), &*String::from_utf8_lossy(&file));
    let mut command = hook::command_for_task(&launcher.exec.command, task, &launcher.gateway);
    let paths = job.files.iter().map(|file| file.path.as_os_str());
    command.env(
        "SPARROW_ATTACHMENTS",
        Vec::from_iter(paths).join("\n".as_ref()),
    );
    let keeper = Keeper::attach(&workspace.running_stderr_file(&job.id), &mut command);
    Ok((launcher.start(command)?, keeper))
}

fn input(job: &Job) -> String {
    let text = job.text.strip_suffix('\n').unwrap_or(&job.text);
    match job.preface.trim_end() {
        "" => format!("{text}\n"),
        preface => format!("{preface}\n\n{TEXT_FOLLOWS}\n\n{}\n", below_preface(text)),
    }
}

/// Some agents, such as `claude -p`, print their reason on standard output.
async fn failure(turn: &Turn, status: ExitStatus, stdout: String) -> Outcome {
    let read = |launcher: &Launcher, job: &Job| {
        stderr::read(&launcher.settings.workspace.running_stderr_file(&job.id))
    };
    let stderr = turn.on_disk(read).await.unwrap_or_default().0;
    let reasons = [&stdout, &stderr].map(|said| turn.launcher.reason(said));
    // The core keeps only the start of the words.
    let share = if reasons.contains(&String::new()) {
        usize::MAX
    } else {
        HALF_A_REASON
    };
    let reasons = reasons
        .each_ref()
        .map(|reason| transcript::end_of(reason, share));
    let words = match reasons.join("\n").trim() {
        "" => format!("failed ({status})"),
        reasons => format!("failed ({status}): {reasons}"),
    };
    let end = transcript::end_of(stdout.trim(), Stderr::LIMIT as usize / 2);
    let more = (!end.is_empty()).then(|| format!("(on standard output:)\n{end}"));
    turn.keep_transcript(more.unwrap_or_default()).await;
    Outcome::Failed(words)
}
