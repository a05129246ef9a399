//! A full or hung disk and made-up host names for a bridge, by a preloaded library. See `faults.c`.

use std::process::Command;

use crate::site::Site;

/// While a file of this name is in the site, its disk is full.
pub const DISK_FULL: &str = "disk-full";

/// While a file of this name is in the site, SQLite can grow no file past the number of bytes in it.
pub const ROOM: &str = "room";

/// While a file of this name is in the site, the directory that it names hangs.
pub const HANG: &str = "hang";

/// Has the bridges that start at `site` from now on load the library.
pub fn preload(site: &mut Site) {
    site.write("faults.c", include_str!("faults.c"));
    let mut compile = Command::new("cc");
    compile.current_dir(site.root()).args([
        "-shared",
        "-fPIC",
        "faults.c",
        "-o",
        "faults.so",
        "-ldl",
    ]);
    assert!(compile.status().expect("a C compiler").success());
    site.set("LD_PRELOAD", site.path("faults.so"));
}
