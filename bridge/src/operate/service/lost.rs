//! Which of this shell's variables an agent would miss as a service.

use std::path::Path;

use crate::config::Env;
use crate::config::agent_variables::AgentVariables;

/// The makers of agents and models, and the clouds that serve them.
const STARTS: [&str; 12] = [
    "ANTHROPIC_",
    "CLAUDE_",
    "OPENAI_",
    "CODEX_",
    "GEMINI_",
    "GOOGLE_",
    "VERTEX_",
    "CLOUD_ML_",
    "AWS_",
    "AZURE_",
    "OLLAMA_",
    "NODE_",
];
/// The words of any other program's credentials and addresses. A shell has dozens of other variables, and a list of
/// them all would hide these.
const WORDS: [&str; 10] = [
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "CREDENTIALS",
    "URL",
    "API",
    "MODEL",
    "PROXY",
];

/// Names them, without their values. `is_given` says whether the agent gets a name in some other way.
pub fn note(env: &Env, is_given: impl Fn(&str) -> bool, file: &Path) -> Option<String> {
    let is_wanted = |name: &str| {
        let name = name.to_ascii_uppercase();
        STARTS.iter().any(|start| name.starts_with(start))
            || name.split('_').any(|word| WORDS.contains(&word))
    };
    let lost = Vec::from_iter(env.names().filter(|name| {
        is_wanted(name)
            && !AgentVariables::is_bridges_own(name)
            && !is_given(name)
            && env.variable_text(name).is_some()
    }));
    let first = lost.first()?;
    Some(format!(
        "as a service the agent will not get this shell's {}. To give it one, add `--keep {first}` to `service \
         install`, which saves it in {}",
        lost.join(", "),
        file.display()
    ))
}
