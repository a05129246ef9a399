//! What the README and `docs/` link to or name exists.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::BRIDGE;

const INPUT_WATCH: &str = env!("CARGO_BIN_EXE_input-watch-under-test");

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|its| its == extension) {
            found.push(path);
        }
    }
    found
}

/// The first group of each match.
fn all<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    let matches = pattern.captures_iter(text);
    matches
        .map(|found| found.get(1).unwrap().as_str())
        .collect()
}

struct Page {
    path: PathBuf,
    prose: String,
    /// What stands between fences.
    blocks: String,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let (mut prose, mut blocks, mut fenced) = (String::new(), String::new(), false);
        for line in fs::read_to_string(&path).unwrap().split_inclusive('\n') {
            if line.trim_start().starts_with("```") {
                fenced = !fenced;
            } else if fenced {
                blocks.push_str(line);
            } else {
                prose.push_str(line);
            }
        }
        Self {
            path,
            prose,
            blocks,
        }
    }

    /// Whether a heading has this anchor, by GitHub's rule.
    fn has_anchor(&self, anchor: &str) -> bool {
        all(r"(?m)^#+ (.*)", &self.prose).iter().any(|heading| {
            let mut its = heading.to_lowercase().replace(' ', "-");
            its.retain(|c| c.is_alphanumeric() || "-_".contains(c));
            its == anchor
        })
    }

    /// The blocks and the spans, with a command on each line.
    fn code(&self) -> String {
        let spans = all("`([^`]+)`", &self.prose).join("\n");
        self.blocks.replace("\\\n", " ") + &spans
    }

    fn fault(&self, what: &str) -> String {
        let name = self.path.strip_prefix(root()).unwrap();
        format!("{}: {what}", name.display())
    }
}

fn pages() -> impl Iterator<Item = Page> {
    let mut paths = files(&root().join("docs"), "md");
    paths.push(root().join("README.md"));
    paths.into_iter().map(Page::read)
}

/// The changelog may name what has been removed.
fn pages_of_today() -> impl Iterator<Item = Page> {
    pages().filter(|page| !page.path.ends_with("changelog.md"))
}

#[test]
fn every_link_resolves_and_every_page_is_linked() {
    let (mut faults, mut linked) = (Vec::new(), BTreeSet::new());
    for page in pages() {
        let links = all(r"\]\(([^)\s]+)\)", &page.prose);
        for link in links.into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.path.clone(),
                file => page.path.parent().unwrap().join(file),
            };
            if !target.exists() {
                faults.push(page.fault(link));
                continue;
            }
            if !file.is_empty() {
                linked.insert(target.canonicalize().unwrap());
            }
            if !anchor.is_empty() && !Page::read(target).has_anchor(anchor) {
                faults.push(page.fault(link));
            }
        }
    }
    linked.insert(root().join("README.md").canonicalize().unwrap());
    let orphans = pages().filter(|page| !linked.contains(&page.path.canonicalize().unwrap()));
    faults.extend(orphans.map(|page| page.fault("no page links here")));
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_setting_is_in_the_programs_source() {
    const SETTING: &str = r"\b((?:REMOTE|AG2|AGENT|GATEWAY|SPARROW|SUTANDO|WITNESS)_[A-Z0-9_]+\*?)";
    let mut source = String::new();
    for directory in ["bridge", "bridge/core", "bridge/proof", "classifier"] {
        let directory = root().join(directory).join("src");
        for path in [files(&directory, "rs"), files(&directory, "py")].concat() {
            // Tests and comments may name a setting that does not exist.
            let inner = path.strip_prefix(&directory).unwrap();
            if inner.to_string_lossy().contains("tests") {
                continue;
            }
            let text = fs::read_to_string(path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            source.extend(code.flat_map(|line| [line, "\n"]));
        }
    }
    let known = BTreeSet::from_iter(all(SETTING, &source));
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in pages_of_today() {
        for name in all(SETTING, &page.code()) {
            count += 1;
            let exists = match name.strip_suffix('*') {
                Some(start) => known.iter().any(|known| known.starts_with(start)),
                None => known.contains(name),
            };
            if !exists {
                faults.push(page.fault(name));
            }
        }
    }
    assert!(count > 0 && faults.is_empty(), "{faults:#?}");
}

/// What one `--help` lists.
struct Help {
    commands: Vec<String>,
    flags: Vec<String>,
    takes_arguments: bool,
}

impl Help {
    fn of(command: &[String]) -> Self {
        let mut asked = Command::new(&command[0]);
        let output = asked.args(&command[1..]).arg("--help").output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let listed = all(r"(?s)\nCommands:\n(.*?)\n\n", &text).concat();
        let owned = |words: Vec<&str>| words.into_iter().map(str::to_owned).collect();
        Self {
            commands: owned(all(r"(?m)^  (\S+)", &listed)),
            flags: owned(all(r"(?m)^  (?:-\w, |    )(--[a-z-]+)", &text)),
            takes_arguments: text.contains("\nArguments:\n"),
        }
    }
}

type Helps = BTreeMap<Vec<String>, Help>;

/// The first subcommand or flag of a line that the program's help does not list.
fn unknown_word<'a>(program: &str, line: &'a str, helps: &mut Helps) -> Option<&'a str> {
    let (mut command, mut after_flag) = (vec![program.to_owned()], false);
    // A word in quotes is one word. What follows `--`, a comment or the shell's punctuation is not the program's.
    let words = all(r#"('[^']*'|"[^"]*"|\S+)"#, line).into_iter();
    let ends = |word: &str| word == "--" || word.starts_with(['#', '|', '&', ';', '<', '>']);
    for word in words.take_while(|word| !ends(word)) {
        let help = helps
            .entry(command.clone())
            .or_insert_with(|| Help::of(&command));
        let is_flag = word.starts_with("--");
        if is_flag {
            let name = word.split(['=', ')']).next().unwrap();
            if !help.flags.iter().any(|flag| flag == name) {
                return Some(word);
            }
        } else if help.commands.iter().any(|listed| listed == word) {
            command.push(word.to_owned());
        } else if !after_flag && !help.takes_arguments && word.starts_with(char::is_lowercase) {
            return Some(word);
        }
        after_flag = is_flag;
    }
    None
}

#[test]
fn every_command_and_flag_is_in_the_help() {
    let (mut faults, mut helps) = (Vec::new(), Helps::new());
    for page in pages_of_today() {
        let code = page.code();
        for (name, program) in [
            ("remote-gateway-bridge", BRIDGE),
            ("input-watch", INPUT_WATCH),
        ] {
            // The name where a command can start: after a prompt, variables, `$(` or a pipe.
            let start = format!(r"(?m)(?:^ *(?:\$ )?(?:\w+=\S+ )*|\$\(|\| ){name} (.*)");
            for line in all(&start, &code) {
                if let Some(word) = unknown_word(program, line, &mut helps) {
                    faults.push(page.fault(&format!("{word}, in: {name} {line}")));
                }
            }
        }
    }
    assert!(helps.len() > 2 && faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_tour_of_the_code_names_functions_in_their_files() {
    let page = Page::read(root().join("docs/develop/development.md"));
    let tour = all(
        r"(?s)## One message through the code(.*?)\n## ",
        &page.prose,
    )[0];
    let places = all(r"(?m)^\| \d+ \|.*\| (.*) \|$", tour);
    let mut faults = Vec::new();
    for place in &places {
        let mut source = String::new();
        for name in all("`([^`]+)`", place) {
            if name.contains(".rs") {
                let outside = name.starts_with("daemon/") || name.starts_with("agent/");
                let package = if outside { "bridge" } else { "bridge/core" };
                let path = root().join(package).join("src").join(name);
                source = fs::read_to_string(path).unwrap_or_default();
            } else if !all(r"\bfn (\w+)", &source).contains(&name) {
                faults.push(page.fault(&format!("{name}, in: {place}")));
            }
        }
    }
    assert!(!places.is_empty() && faults.is_empty(), "{faults:#?}");
}
