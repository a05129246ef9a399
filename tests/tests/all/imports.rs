//! No modules of one parent import one another in a circle, at any depth.
//!
//! A module's imports include those of its children. It may use its parent's items, and its parent may use its own.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

const CRATES: [&str; 5] = [
    "schema",
    "classifier",
    "bridge",
    "bridge/core",
    "bridge/proof",
];

/// A module's path below its crate's root.
type Module = Vec<String>;
type Sources = BTreeMap<Module, String>;

#[test]
fn no_modules_import_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut found = Vec::new();
    for name in CRATES {
        let mut sources = Sources::new();
        read(&root.join(name).join("src"), Module::new(), &mut sources);
        assert!(sources.contains_key(&Module::new()), "{name} has no lib.rs");
        found.extend(
            circles(&sources)
                .iter()
                .map(|line| format!("{name}: {line}")),
        );
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    for (back, is_circle) in [
        ("use crate::top::a::A;", true),
        ("use super::{other::{X, Y}, a::{self, A as Z}};", true),
        ("fn f() { super::a::g(); }", true),
        ("use super::Exported;", true),
        ("use super::ParentsOwn;", false),
        ("// super::a::A", false),
    ] {
        let sources = [
            ("top", "pub use self::a::A as Exported;"),
            ("top/a", ""),
            ("top/a/inner", "use super::super::b::B;"),
            ("top/b", back),
        ];
        let module = |path: &str| path.split('/').map(str::to_owned).collect();
        let sources = sources.map(|(path, code)| (module(path), code.to_owned()));
        assert_eq!(!circles(&sources.into()).is_empty(), is_circle, "{back}");
    }
}

fn read(directory: &Path, parent: Module, into: &mut Sources) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let module = match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "main" | "bin" => continue,
            "lib" | "mod" => parent.clone(),
            name => [&parent[..], &[name.to_owned()]].concat(),
        };
        if path.is_dir() {
            read(&path, module, into);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            into.insert(module, fs::read_to_string(path).unwrap());
        }
    }
}

/// Each import that is part of a circle.
fn circles(sources: &Sources) -> Vec<String> {
    let names = Names::of(sources);
    let mut imports = BTreeMap::<(Module, Module), String>::new();
    for (module, paths) in &names.used {
        for (_, path) in paths {
            let target = names.resolve(module, path, 0);
            let shared = module
                .iter()
                .zip(&target)
                .take_while(|(a, b)| a == b)
                .count();
            if let (Some(from), Some(to)) = (module.get(..=shared), target.get(..=shared)) {
                let example = format!("{} uses {path}", module.join("::"));
                imports.insert((from.to_vec(), to.to_vec()), example);
            }
        }
    }
    let leads_to = |start: &Module, goal: &Module| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            if seen.insert(module) {
                next.extend(
                    imports
                        .keys()
                        .filter(|(from, _)| from == module)
                        .map(|(_, to)| to),
                );
            }
        }
        seen.contains(goal)
    };
    let in_circle = imports.iter().filter(|((from, to), _)| leads_to(to, from));
    in_circle.map(|(_, example)| example.clone()).collect()
}

struct Names {
    /// The paths that each module names, each with the name that it gets there if it is in a `use`.
    used: BTreeMap<Module, Vec<(Option<String>, String)>>,
}

impl Names {
    fn of(sources: &Sources) -> Self {
        let comment = Regex::new("(?m)^ *//.*").unwrap();
        let statement = Regex::new(r"(?m)^ *(?:pub\S* )?use ([^;]*);").unwrap();
        let inline = Regex::new(r"\b(?:crate|super)(?:::\w+)+").unwrap();
        let paths_in = |source: &str| {
            let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code = comment.replace_all(code, "");
            let trees = statement.captures_iter(&code);
            let mut paths: Vec<_> = (trees.flat_map(|tree| expand(&tree[1])))
                .map(|leaf| {
                    let name = leaf.rsplit([' ', ':']).next().map(str::to_owned);
                    (name, leaf.split(' ').next().unwrap().to_owned())
                })
                .collect();
            let rest = statement.replace_all(&code, "");
            paths.extend(
                inline
                    .find_iter(&rest)
                    .map(|path| (None, path.as_str().to_owned())),
            );
            paths
        };
        let used = sources
            .iter()
            .map(|(module, source)| (module.clone(), paths_in(source)));
        Self {
            used: used.collect(),
        }
    }

    /// The module that defines what a path names, through any re-exports. Another crate's item counts as `from`'s own.
    fn resolve(&self, from: &Module, path: &str, depth: usize) -> Module {
        let mut module = from.clone();
        for name in path.split("::") {
            let child = [&module[..], &[name.to_owned()]].concat();
            match name {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.used.contains_key(&child) => module = child,
                _ => {
                    let mut uses = self.used.get(&module).into_iter().flatten();
                    return match uses.find(|(known, _)| known.as_deref() == Some(name)) {
                        Some((_, path)) if depth < 8 => self.resolve(&module, path, depth + 1),
                        _ => module,
                    };
                }
            }
        }
        module
    }
}

/// The paths in a `use`: `a::{self, b as c}` gives `a` and `a::b as c`.
fn expand(tree: &str) -> Vec<String> {
    let (mut prefixes, mut word, mut paths) = (Vec::new(), String::new(), Vec::new());
    for letter in tree.chars().chain([',']) {
        if !"{},".contains(letter) {
            word.push(letter);
            continue;
        }
        let part = std::mem::take(&mut word).trim().to_owned();
        if letter == '{' {
            prefixes.push(part);
            continue;
        }
        if !part.is_empty() {
            paths.push((prefixes.concat() + &part).replace("::self", ""));
        }
        if letter == '}' {
            prefixes.pop();
        }
    }
    paths
}
