//! An agent that answers each task at once, with the task's own text.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::Path;

use notify::RecommendedWatcher;

use crate::arrivals;

/// How a result reaches its name.
#[derive(Clone, Copy)]
pub enum Publishing {
    ByRename,
    InPlace,
}

/// Works in `workspace` until it is dropped.
pub fn start(workspace: &Path, publishing: Publishing) -> anyhow::Result<RecommendedWatcher> {
    let (tasks, results) = (workspace.join("tasks"), workspace.join("results"));
    fs::create_dir_all(&results)?;
    let mut answered = HashSet::new();
    arrivals::watch(&tasks.clone(), move |name| {
        if name.ends_with(".txt") && answered.insert(name.to_owned()) {
            answer(&tasks.join(name), &results, name, publishing)
                .unwrap_or_else(|error| eprintln!("cannot answer {name}: {error}"));
        }
    })
}

fn answer(task: &Path, results: &Path, name: &str, publishing: Publishing) -> io::Result<()> {
    let task = fs::read_to_string(task)?;
    let text = task
        .lines()
        .find_map(|line| line.strip_prefix("task: "))
        .unwrap_or("the task file has no task line");
    match publishing {
        Publishing::InPlace => fs::write(results.join(name), text),
        Publishing::ByRename => {
            let staged = results.join(format!(".{name}.tmp"));
            fs::write(&staged, text)?;
            fs::rename(staged, results.join(name))
        }
    }
}
