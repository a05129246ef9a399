//! The top-level modules of `bridge/src` import one another in no circle.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

#[test]
fn the_bridges_modules_import_in_no_circle() {
    let mut imports = BTreeMap::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../bridge/src")).unwrap()
    {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let mut used = modules_used_in(&path, 1);
        used.remove(&module);
        imports.insert(module, used);
    }
    assert!(imports["daemon"].contains("ledger"), "{imports:?}");

    // Whatever imports nothing that is left cannot be in a circle.
    while let Some(leaf) = imports
        .iter()
        .find(|(_, used)| used.iter().all(|name| !imports.contains_key(name)))
        .map(|(module, _)| module.clone())
    {
        imports.remove(&leaf);
    }
    assert!(
        imports.is_empty(),
        "these are in a circle, or import one: {imports:#?}"
    );
}

/// The names at the crate's root that the code at or below `path` uses. `depth` is that of its module.
fn modules_used_in(path: &Path, depth: usize) -> BTreeSet<String> {
    if let Ok(entries) = fs::read_dir(path) {
        let paths = entries.map(|entry| entry.unwrap().path());
        return paths
            .flat_map(|path| modules_used_in(&path, depth + usize::from(!path.ends_with("mod.rs"))))
            .collect();
    }
    let source = fs::read_to_string(path).unwrap();
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new("(?m)^ *//.*").unwrap().replace_all(code, "");
    let root = format!("(?:crate::|(?:super::){{{depth}}})");
    let alone = Regex::new(&format!(r"\b{root}(\w+)")).unwrap();
    let group = Regex::new(&format!(r"\b{root}\{{([^;]*);")).unwrap();
    let words = |list: &str| {
        Vec::from_iter(
            list.split(|next: char| !next.is_alphanumeric() && next != '_')
                .map(str::to_owned),
        )
    };
    let found = alone.captures_iter(&code).chain(group.captures_iter(&code));
    found.flat_map(|found| words(&found[1])).collect()
}
