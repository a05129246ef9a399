//! `shim install` and `shim uninstall`, and what importing a shim gives.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use bridge_tests::site::{Site, uninherited};

use super::sutando::python;
use crate::BRIDGE;

const LOADER: &str = "src/remote-gateway-bridge.py";
const WATCHER: &str = "src/core-input-watch.py";
/// Like sutando's, it finds its neighbours by its own path, and starts only as a program.
const OWN_WATCHER: &str = "from __future__ import annotations
import os, sys
sys.path.insert(0, os.path.dirname(__file__))
from neighbour import PROMPT
def _composer_is_empty(pane): return pane == PROMPT
if __name__ == '__main__': sys.exit('the old watcher')
";
const NOTIFIER: &str = "import importlib.util as util
spec = util.spec_from_file_location('watcher', 'src/core-input-watch.py')
watcher = util.module_from_spec(spec)
spec.loader.exec_module(watcher)
assert watcher._composer_is_empty('>') and not watcher._composer_is_empty('> a draft')";

/// A stand-in for sutando's repository, with both programs side by side in `bin`.
fn sutando() -> Site {
    let mut site = Site::default();
    site.write("scripts/sutando-config.sh", "echo \"$HOME\"");
    site.write(LOADER, "print('the old bridge')\n");
    site.write(WATCHER, OWN_WATCHER);
    site.write("src/neighbour.py", "PROMPT = '>'");
    fs::set_permissions(site.path(LOADER), Permissions::from_mode(0o750)).unwrap();
    fs::create_dir(site.path("bin")).unwrap();
    let watcher = env!("CARGO_BIN_EXE_input-watch-under-test");
    std::os::unix::fs::symlink(watcher, site.path("bin/input-watch")).unwrap();
    let copy = site.path("bin/bridge");
    uninherited(|| fs::hard_link(BRIDGE, &copy).or_else(|_| fs::copy(BRIDGE, &copy).map(drop)))
        .unwrap();
    let interpreter = python(&site, &[""]).get_program().to_owned();
    let beside = Path::new(&interpreter).parent().unwrap().display();
    site.set("PATH", format!("{beside}:/usr/bin:/bin"))
        .set("PYTHONDONTWRITEBYTECODE", "1");
    site
}

/// Asserts the exit code, and gives all that was printed.
#[track_caller]
fn run(site: &Site, line: &str, code: i32) -> String {
    let mut shell = site.command("sh");
    let said = shell
        .args(["-c", &format!("{{ {line}; }} 2>&1")])
        .output()
        .unwrap();
    let text = String::from_utf8(said.stdout).unwrap();
    assert_eq!(said.status.code(), Some(code), "{line}: {text}");
    text
}

fn notifier_works(site: &Site) -> bool {
    let said = python(site, &["-c", NOTIFIER]).output();
    said.unwrap().status.success()
}

fn scripts(site: &Site) -> Vec<(Option<String>, u32, String)> {
    let names = site.list("src").into_iter();
    let paths = names.map(|name| format!("src/{name}"));
    let mode = |path: &str| site.path(path).metadata().unwrap().mode();
    paths
        .map(|path| (site.read(&path), mode(&path), path))
        .collect()
}

#[test]
#[ignore = "needs Python"]
fn installing_twice_and_uninstalling_leaves_sutando_as_it_was() {
    let site = sutando();
    let before = scripts(&site);
    for _ in 0..2 {
        run(&site, "bin/bridge shim install", 0);
        assert!(run(&site, &format!("python3 {LOADER} --help"), 0).contains("behind NAT"));
        assert!(run(&site, &format!("python3 {WATCHER} --version"), 0).starts_with("input-watch"));
        assert!(notifier_works(&site));
    }
    run(&site, "cd bin; ./bridge shim uninstall --repository ..", 0);
    assert_eq!(scripts(&site), before);
    assert!(run(&site, "bin/bridge shim uninstall", 0).contains("Nothing to do"));
}

#[test]
#[ignore = "needs Python"]
fn an_update_that_puts_a_script_back_is_noticed_and_the_newer_script_is_kept() {
    for last_steps in ["install && bin/bridge shim uninstall", "uninstall"] {
        let site = sutando();
        run(&site, "bin/bridge shim install", 0);
        site.write(LOADER, "print('updated')\n");
        let findings = run(&site, "bin/bridge doctor", 1);
        for phrase in [
            "FAIL  bridge_shim",
            "own again",
            "install bridge --repository /",
            "pass  watch_shim",
        ] {
            assert!(findings.contains(phrase), "{findings}");
        }
        run(&site, &format!("bin/bridge shim {last_steps}"), 0);
        assert_eq!(site.read(LOADER).unwrap(), "print('updated')\n");
        assert!(!run(&site, "bin/bridge doctor", 1).contains("_shim"));
    }
}

#[test]
#[ignore = "needs Python"]
fn a_shim_that_does_not_work_is_taken_out_again() {
    for (breakage, arguments, cause) in [
        ("rm src/neighbour.py", "", "No module named 'neighbour'"),
        ("rm scripts/*", "", "named no workspace"),
        ("rm bin/input-watch", "", "no program at"),
        (
            "true",
            "bridge --binary bin/input-watch",
            "is not remote-gateway-bridge",
        ),
        ("true", "--binary bin/bridge", "say which"),
        ("true", "--repository bin", "in sutando's repository"),
    ] {
        let site = sutando();
        run(&site, breakage, 0);
        let before = scripts(&site);
        let said = run(&site, &format!("bin/bridge shim install {arguments}"), 1);
        assert!(said.contains(cause), "{said}");
        assert_eq!(scripts(&site), before, "{breakage}");
    }
}

#[test]
#[ignore = "needs Python and Git"]
fn a_shim_that_was_printed_over_the_original_finds_that_in_git() {
    const COMMIT: &str =
        "git add src && git -c user.name=test -c user.email=test@example.org commit -qm scripts";
    let site = sutando();
    let before = scripts(&site);
    run(&site, &format!("git init -q && {COMMIT}"), 0);
    let print = format!("bin/bridge shim watch > {WATCHER}");
    run(&site, &print, 0);
    assert!(notifier_works(&site));
    run(&site, "bin/bridge shim uninstall", 0);
    assert_eq!(scripts(&site), before);

    // A shim that was committed must not be taken for the original.
    run(&site, &format!("{print} && {COMMIT}"), 0);
    let said = python(&site, &["-c", NOTIFIER]).output().unwrap();
    assert!(String::from_utf8_lossy(&said.stderr).contains("restore sutando's own"));
    assert!(run(&site, "bin/bridge shim install", 1).contains("nor in Git"));
}
