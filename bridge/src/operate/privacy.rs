//! What macOS lets a program in Terminal reach, but keeps from a LaunchAgent until a person allows it.

use std::path::Path;

use url::{Host, Url};

/// In the home directory. The last two hold iCloud Drive and the other cloud drives.
const FOLDERS: [&str; 5] = [
    "Documents",
    "Desktop",
    "Downloads",
    "Library/Mobile Documents",
    "Library/CloudStorage",
];
/// Where removable and network disks are mounted.
const VOLUMES: &str = "/Volumes";
/// `EPERM`, as Rust prints it. A file's mode gives `EACCES`, so this one points at macOS's own refusal.
const NOT_PERMITTED: &str = "(os error 1)";
const LOCAL_ENDINGS: [&str; 4] = [".local", ".lan", ".internal", ".home.arpa"];

pub const ALLOW_FOLDER: &str = "Move it elsewhere, or give remote-gateway-bridge Full Disk Access in System Settings > \
                                Privacy & Security.";
pub const ALLOW_NETWORK: &str =
    "Allow remote-gateway-bridge in System Settings > Privacy & Security > Local Network.";

/// What to say of a path, if macOS guards it. Links are followed, as macOS follows them.
pub fn of_path(path: &Path, home: &Path) -> Option<String> {
    let real = |path: &Path| {
        let exists = |above: &Path| {
            Some(
                above
                    .canonicalize()
                    .ok()?
                    .join(path.strip_prefix(above).ok()?),
            )
        };
        path.ancestors().find_map(exists).unwrap_or(path.to_owned())
    };
    let (found, home) = (real(path), real(home));
    let guarded = FOLDERS.iter().map(|folder| home.join(folder));
    let folder = (guarded.chain([VOLUMES.into()])).find(|folder| found.starts_with(folder))?;
    Some(format!(
        "macOS keeps a service out of {} until you allow it, and this one uses {}. {ALLOW_FOLDER}",
        folder.display(),
        path.display()
    ))
}

/// What to say of a gateway, if it seems to be on the local network. This machine's own loopback is not.
pub fn of_gateway(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let is_local = match url.host()? {
        Host::Ipv4(address) => address.is_private() || address.is_link_local(),
        Host::Ipv6(address) => address.is_unique_local() || address.is_unicast_link_local(),
        Host::Domain("localhost") => false,
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            !name.contains('.') || LOCAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
        }
    };
    is_local.then(|| {
        format!("macOS keeps a service off the local network, where this gateway is, until you allow it. {ALLOW_NETWORK}")
    })
}

/// For a bridge on a Mac: the advice, if privacy is the likely cause of its trouble. `errors` are its messages.
pub fn likely_cause<'a>(
    cause: Option<&str>,
    gateway: Option<&str>,
    mut errors: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let is_refused_folder = |error: &str| {
        let mut folders = FOLDERS.iter().chain(&[VOLUMES]);
        error.contains(NOT_PERMITTED) && folders.any(|folder| error.contains(folder))
    };
    if errors.any(is_refused_folder) {
        return Some(format!(
            "macOS is likely keeping the bridge out of that folder. {ALLOW_FOLDER}"
        ));
    }
    of_gateway(gateway.filter(|_| matches!(cause, Some("connect" | "dns")))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_guarded_by_where_it_really_is() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join("Documents")).unwrap();
        std::os::unix::fs::symlink("Documents", home.path().join("link")).unwrap();
        for (path, is_guarded) in [
            ("Documents", true),
            ("Downloads/not/yet/made", true),
            ("link/project", true),
            ("/Volumes/stick/project", true),
            ("Documents-old", false),
            ("code/Documents", false),
        ] {
            let said = of_path(&home.path().join(path), home.path());
            assert_eq!(said.is_some(), is_guarded, "{path}");
        }
    }

    #[test]
    fn privacy_is_blamed_only_for_a_local_gateway_or_a_guarded_folder() {
        let blamed = |cause, host: &str, error| {
            let gateway = format!("https://{host}/relay");
            likely_cause(Some(cause), Some(&gateway), [error].into_iter())
        };
        for host in ["192.168.1.5", "[fd00::1]", "nas.local", "nas:8443"] {
            assert!(
                blamed("connect", host, "")
                    .unwrap()
                    .contains("Local Network")
            );
            assert_eq!(blamed("auth_401", host, ""), None);
        }
        for host in [
            "127.0.0.1",
            "localhost",
            "[::1]",
            "192.0.2.1",
            "gateway.example",
        ] {
            assert_eq!(blamed("connect", host, ""), None, "{host}");
        }
        for (error, is_blamed) in [
            (
                "/Users/a/Desktop/tasks: Operation not permitted (os error 1)",
                true,
            ),
            (
                "/Users/a/Desktop/tasks: Permission denied (os error 13)",
                false,
            ),
            (
                "/Users/a/tasks: Operation not permitted (os error 1)",
                false,
            ),
        ] {
            let said = blamed("storage", "gateway.example", error);
            assert_eq!(
                said.is_some_and(|said| said.contains("Full Disk")),
                is_blamed
            );
        }
    }
}
