//! A service's definition, read back from where its manager finds it.

use std::io;
use std::path::{Path, PathBuf};

use gateway_bridge_core::wire::ids::Instance;

use super::{Installed, Manager, launchd, systemd};
use crate::config::Env;
use crate::os::files;

impl Installed {
    /// The manager and the definition of this agent's service, if it has one.
    pub fn find(env: &Env, instance: &Instance) -> Option<(Manager, PathBuf)> {
        let name = super::name(env, instance);
        [Manager::NATIVE, Manager::Systemd, Manager::Launchd]
            .into_iter()
            .filter_map(|manager| Some((manager, manager.file(env, &name).ok()?)))
            .find(|(_, file)| file.is_file())
    }

    pub fn read(manager: Manager, file: &Path, home: &Path) -> io::Result<Self> {
        let text =
            |file: &Path| Ok(files::read_text(file, files::SETTINGS_LIMIT)?.unwrap_or_default());
        if manager == Manager::Launchd {
            return text(file).map(|text| launchd::read(&text));
        }
        // `systemctl edit` puts its changes there. Later names win.
        let drop_ins = file.with_added_extension("d");
        let mut names = files::names_in(&drop_ins)?;
        names.retain(|name| name.ends_with(".conf"));
        names.sort();
        let paths = [file.to_owned()].into_iter();
        let texts: io::Result<Vec<_>> = (paths.chain(names.iter().map(|name| drop_ins.join(name))))
            .map(|path| text(&path))
            .collect();
        Ok(systemd::read(&texts?.join("\n"), home))
    }
}

#[cfg(test)]
mod tests {
    use super::super::Service;
    use super::*;

    #[test]
    fn a_definition_is_read_back_as_it_was_meant() {
        const AWKWARD: &str = r#"/a b%h%%$X"q'\n<&amp;>é\"#;
        let service = Service {
            name: "bridge".to_owned(),
            program: "/my %h/bridge".to_owned(),
            agent: Some("work".parse().unwrap()),
            error_log: Some("/log".to_owned()),
            is_shared: false,
            directory: Some(AWKWARD.to_owned()),
            variables: [("PATH", AWKWARD.to_owned()), ("https_proxy", String::new())].into(),
            notes: Vec::new(),
            launchd_notes: Vec::new(),
            obstacles: Vec::new(),
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        for manager in [Manager::Systemd, Manager::Launchd] {
            std::fs::write(&file, manager.definition(&service).unwrap()).unwrap();
            let read = Installed::read(manager, file.path(), "/home".as_ref()).unwrap();
            assert_eq!(
                read.command[..4],
                ["/my %h/bridge", "run", "--agent", "work"]
            );
            assert_eq!(read.directory, Path::new(AWKWARD));
            assert_eq!(read.variables["PATH"], AWKWARD);
            assert_eq!(read.variables["https_proxy"], "");
            assert!(!read.variables.contains_key("WorkingDirectory"));
        }
    }
}
