//! Whose an id is. A task that is asked again has no instance's prefix, so only the lists of aliases can say.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use gateway_bridge_core::wire::ids::LocalId;

use super::{Workspace, lists};
use crate::os::files;

const STEM: &str = "remote-dedup-alias";

/// The aliases of every instance in a workspace. They are read when first needed, which blocks.
pub struct Aliases<'a> {
    workspace: &'a Workspace,
    /// Whether each is this instance's.
    listed: OnceCell<BTreeMap<String, bool>>,
}

impl<'a> Aliases<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            listed: OnceCell::new(),
        }
    }

    /// Reads an id back from a file's name. `None` if it is not this instance's.
    pub fn parse_own(&self, text: &str) -> Option<LocalId> {
        let instance = &self.workspace.instance;
        let is_own = |id: &LocalId| {
            !id.may_be_reasked() || {
                let listed = self.listed.get_or_init(|| self.read()).get(text);
                listed.copied().unwrap_or(instance.name().is_none())
            }
        };
        instance.parse_possible(text).filter(is_own)
    }

    fn read(&self) -> BTreeMap<String, bool> {
        let (state, [own, ..]) = (&self.workspace.state, lists::paths(self.workspace));
        let mut listed = BTreeMap::new();
        for name in files::names_in(state).unwrap_or_default() {
            let path = state.join(&name);
            if name.starts_with(STEM)
                && let Ok(Some(aliases)) =
                    files::read_json::<BTreeMap<String, String>>(&path, lists::LIMIT)
            {
                listed.extend(aliases.into_keys().map(|id| (id, path == own)));
            }
        }
        listed
    }
}
