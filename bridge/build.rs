//! Has the linker follow `layout.ld` in the builds for Linux that are optimised for size.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let setting = |name| env::var(name).unwrap_or_default();
    // Only the packages' profile, since a user's own choice of linker may not read such a script.
    if setting("CARGO_CFG_TARGET_OS") == "linux" && setting("OPT_LEVEL") == "z" {
        let directory = setting("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{directory}/layout.ld");
    }
}
