//! The tests' own dependencies give `regex` Unicode tables that the product is built without. A pattern that needs one
//! would pass every test, and end a user's bridge.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn no_pattern_names_a_unicode_class() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for source in [
        "bridge/src",
        "bridge/core/src",
        "bridge/proof/src",
        "classifier/src",
    ] {
        for path in files_below(&root.join(source)) {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            assert!(
                !code.contains(r"\p") && !code.contains(r"\P"),
                "{}",
                path.display()
            );
        }
    }
}

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| {
        if path.is_dir() {
            files_below(&path)
        } else {
            vec![path]
        }
    };
    let all = paths.flat_map(below);
    all.filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .collect()
}
