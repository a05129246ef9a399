//! Has the linker follow `layout.ld` in the builds for Linux that are optimised for size.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let setting = |name| env::var(name).unwrap_or_default();
    // Some linkers cannot read such a script, so a user who has chosen one gets none.
    let has_link_flags = setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("CARGO_CFG_TARGET_OS") == "linux" && setting("OPT_LEVEL") == "z" && !has_link_flags {
        let directory = setting("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{directory}/layout.ld");
    }
}
