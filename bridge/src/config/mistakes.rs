//! Mistakes that stop nothing: a name that is no setting's, and a token that others can read.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use super::agent::ConfigFile;
use super::agent_variables::AgentVariables;
use super::env_file::FAMILIES;
use super::secrets::token_files;
use super::{Env, LogSettings, Settings, unsupported};

/// No other program uses these, so a name in them that is not known is a mistake.
const RESERVED: [&str; 2] = ["REMOTE_BRIDGE_", "REMOTE_TASK_"];

/// Adds a warning for each mistake. Call it once the settings have been read, or refused.
pub(crate) fn warn_of_mistakes(env: &mut Env) {
    let known = known_names(env);
    let mut warnings = BTreeSet::new();
    for name in env.names().filter(|name| !known.contains(*name)) {
        warnings.extend(misspelling(name, &env.origin(name), &known));
    }
    warnings.extend(env.file.iter().flat_map(|file| unused_in(file, &known)));
    for (path, file) in token_files(env) {
        for name in file.names().filter(|name| !known.contains(*name)) {
            warnings.extend(misspelling(name, &path.display().to_string(), &known));
        }
        let mode = path.metadata().map_or(0, |found| found.mode());
        let is_in_use = env.readings.iter().any(|reading| {
            reading.name == "REMOTE_TASK_TOKEN" && reading.origin == path.display().to_string()
        });
        if mode & 0o066 != 0 && (is_in_use || file.assigned_token().is_some()) {
            let path = path.to_string_lossy();
            warnings.insert(format!(
                "{path} holds a token, and is open to other users (mode {:o}): run `chmod 600 {}`",
                mode & 0o777,
                shell_words::quote(&path)
            ));
        }
    }
    env.warnings.extend(warnings);
}

/// Every name that reading the settings asks for, so that no list of them has to be kept.
fn known_names(env: &Env) -> BTreeSet<String> {
    // A refusal cuts the user's own reading short, so one that is sure to reach the end is added. It opens no file.
    let mut trial = Env::new([
        ("REMOTE_TASK_TOKEN", "https://gateway.invalid|trial"),
        ("HOME", "/"),
    ]);
    let _ = (
        Settings::from_env(&mut trial),
        LogSettings::from_env(&mut trial),
    );
    let mut names = trial.asked();
    names.extend(env.asked());
    names.insert(super::agent_files::DIRECTORY_VARIABLE.to_owned());
    names
}

/// No other program reads the config file, so a name there that the bridge does not read is a mistake.
fn unused_in(file: &ConfigFile, known: &BTreeSet<String>) -> Vec<String> {
    let origin = file.path.display().to_string();
    let agents = AgentVariables::beside(&file.path);
    // The end of a wrapped secret, such as `abc==`, reads as a name with no value.
    let has_value = |name: &str| (file.contents.get(&[name])).is_some_and(|value| value != "=");
    (file.contents.names())
        .filter(|name| has_value(name) && !known.contains(*name) && !unsupported::is_known(name))
        .filter(|name| misspelling(name, &origin, known).is_none())
        .map(|name| format!("{name} (from {origin}) has no effect: it is no setting. If it is for the agent, move it to {}", agents.display()))
        .collect()
}

fn misspelling(name: &str, origin: &str, known: &BTreeSet<String>) -> Option<String> {
    let is_a_name = name.len() <= 64
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_a_name || unsupported::is_known(name) {
        return None;
    }
    let advice = match nearest(name, known) {
        Some(meant) => format!("did you mean {meant}?"),
        None if RESERVED.iter().any(|start| name.starts_with(start)) => {
            "this release has no such setting".to_owned()
        }
        None => return None,
    };
    Some(format!("{name} (from {origin}) has no effect: {advice}"))
}

fn nearest<'a>(name: &str, known: &'a BTreeSet<String>) -> Option<&'a str> {
    let name = name.to_ascii_uppercase().replace('-', "_");
    let ours = known
        .iter()
        .filter(|known| FAMILIES.iter().any(|start| known.starts_with(start)));
    let near = ours.filter_map(|known| {
        // A short name is one slip from too many that mean something else.
        let most = (known.len() / 5).saturating_sub(1).min(2);
        let slips = strsim::osa_distance(&name, known);
        let has_wrong_start = ending(&name).is_some() && ending(&name) == ending(known);
        (slips <= most || has_wrong_start).then_some((slips, known.as_str()))
    });
    near.min().map(|(_, known)| known)
}

/// What is left of a name without its family, which is easy to mix up, and its unit, which is easy to forget.
fn ending(name: &str) -> Option<&str> {
    let starts = RESERVED
        .iter()
        .chain(&["REMOTE_GATEWAY_", "AGENT_CONNECT_", "REMOTE_"]);
    let ending = starts.filter_map(|start| name.strip_prefix(start)).next()?;
    Some(ending.strip_suffix("_S").unwrap_or(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(name: &str) -> Option<String> {
        let mut env = Env::new([(name, "1")]);
        warn_of_mistakes(&mut env);
        env.warnings.pop()
    }

    #[test]
    fn a_slip_is_named_with_what_was_meant_and_other_programs_names_are_not() {
        for (name, meant) in [
            ("REMOTE_TASK_TEIR", "REMOTE_TASK_TIER"),
            ("remote_task_tier", "REMOTE_TASK_TIER"),
            ("REMOTE_BRIDGE_TIER", "REMOTE_TASK_TIER"),
            ("REMOTE_TASK_TOKENFILE", "REMOTE_TASK_TOKEN_FILE"),
            ("REMOTE_LISTEN", "REMOTE_BRIDGE_LISTEN"),
            ("AGENT_CONNECT_RESULTS_DIR", "AGENT_CONNECT_RESULT_DIR"),
            ("AGENT_MXDI", "AGENT_MXID"),
            ("REMOTE_BRIDGE_TELEPORT", "no such setting"),
        ] {
            assert!(
                warning(name).is_some_and(|text| text.contains(meant)),
                "{name}"
            );
        }
        for name in [
            "REMOTE_HOST",
            "REMOTE_CONTAINERS",
            "AGENT_PID",
            "SOME",
            "SSL_CERT_DIR",
            "REMOTE_MEDIA_HS_TOKEN",
        ] {
            assert_eq!(warning(name), None);
        }
    }
}
