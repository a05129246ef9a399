//! Who may enter a directory that the bridge makes. One that exists keeps its mode.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The default workspace, in the home directory.
pub const DEFAULT_ROOT: &str = ".ag2-sparrow";
/// The directory in it that holds the workspaces of named agents.
pub const AGENTS: &str = "agents";
const DEFAULTS: [&str; 5] = ["task_dir", "result_dir", "state", "logs", AGENTS];

/// The mode before the umask. A directory that the user chose or opened up may serve a worker that is another user.
///
/// It goes by the path, since a service's definition spells the defaults out.
pub fn for_directory(directory: &Path) -> u32 {
    let is_default = |path: &Path| {
        DEFAULTS
            .iter()
            .any(|name| path.ends_with(Path::new(DEFAULT_ROOT).join(name)))
    };
    let has_private_parent = || {
        let parent = directory.parent().and_then(|parent| parent.metadata().ok());
        parent.is_some_and(|parent| parent.mode() & 0o077 == 0)
    };
    let is_private = directory.ends_with(DEFAULT_ROOT)
        || is_default(directory)
        || directory.ancestors().any(is_default) && has_private_parent();
    if is_private { 0o700 } else { 0o777 }
}
