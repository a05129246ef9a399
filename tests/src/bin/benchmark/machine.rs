//! What the figures were taken on.

use std::fs;
use std::path::Path;

use serde::Serialize;

const UNKNOWN: &str = "unknown";

#[derive(Serialize)]
pub struct Machine {
    pub cpu: String,
    pub cores: usize,
    pub kernel: String,
    pub file_system: String,
    /// The one-minute load average before the run.
    pub load: Option<f64>,
}

impl Machine {
    /// This machine, with the file system that holds `directory`.
    pub fn holding(directory: &Path) -> anyhow::Result<Self> {
        let proc = |name| fs::read_to_string(Path::new("/proc").join(name)).unwrap_or_default();
        let system = rustix::system::uname();
        let cpus = proc("cpuinfo");
        let model = cpus
            .lines()
            .find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
        Ok(Self {
            cpu: model.map_or_else(
                || system.machine().to_string_lossy().into_owned(),
                str::to_owned,
            ),
            cores: std::thread::available_parallelism()?.get(),
            kernel: format!(
                "{} {}",
                system.sysname().to_string_lossy(),
                system.release().to_string_lossy()
            ),
            file_system: file_system(&proc("self/mounts"), &directory.canonicalize()?)
                .unwrap_or(UNKNOWN)
                .to_owned(),
            load: proc("loadavg")
                .split(' ')
                .next()
                .and_then(|load| load.parse().ok()),
        })
    }

    pub fn keeps_files_in_memory(&self) -> bool {
        matches!(self.file_system.as_str(), "tmpfs" | "ramfs" | "devtmpfs")
    }
}

/// The type of the deepest mount above `directory`, and of the latest if there are several.
fn file_system<'a>(mounts: &'a str, directory: &Path) -> Option<&'a str> {
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace("\\040", " "), fields.next()?))
    });
    mounts
        .filter(|(point, _)| directory.starts_with(point))
        .max_by_key(|(point, _)| point.len())
        .map(|(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_and_latest_mount_counts() {
        let mounts =
            "rootfs / rootfs rw 0 0\n/dev/a / ext4 rw 0 0\ntmpfs /my\\040ram tmpfs rw 0 0\n";
        assert_eq!(file_system(mounts, Path::new("/my ram/x")), Some("tmpfs"));
        assert_eq!(file_system(mounts, Path::new("/my ramp")), Some("ext4"));
    }
}
