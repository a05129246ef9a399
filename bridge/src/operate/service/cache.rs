//! Whether a program lies where it may vanish, as under `uvx`, `pipx run` or `cargo run`.

use std::path::{Path, PathBuf};

use crate::config::Env;

const NAMES: [&str; 2] = [".cache", "Caches"];
const VARIABLES: [&str; 3] = ["XDG_CACHE_HOME", "UV_CACHE_DIR", "TMPDIR"];
const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/var/folders", "/dev/shm"];

/// The cache or temporary directory that holds `program`, which must be a path without links.
pub fn holding<'a>(program: &'a Path, env: &Env) -> Option<&'a Path> {
    let named = VARIABLES.iter().filter_map(|name| env.peek(name));
    let known: Vec<PathBuf> = (named.chain(TEMPORARY.map(str::to_owned)))
        .filter_map(|path| Path::new(&path).canonicalize().ok())
        .collect();
    program.ancestors().skip(1).find(|directory| {
        NAMES.iter().any(|name| directory.ends_with(name))
            || known.iter().any(|path| path == directory)
            // uv tags every virtual environment, the lasting ones of `uv tool install` too.
            || directory.join("CACHEDIR.TAG").exists() && !directory.join("pyvenv.cfg").exists()
    })
}
