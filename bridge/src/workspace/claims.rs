//! Finds the files of a task that a worker has claimed by renaming it. All of it blocks.

use std::collections::VecDeque;
use std::io;

use gateway_bridge_core::wire::ids::LocalId;

use super::Workspace;
use super::task_files::is_queued_as;
use crate::os::files;

/// More than a workspace has workers.
const MOST_ENDINGS: usize = 32;

/// A worker gives each task the same ending, so the endings met so far spare a listing of the queue.
#[derive(Default)]
pub struct Claims {
    /// The latest first.
    endings: VecDeque<String>,
}

impl Claims {
    /// The task's files that have a known ending, or else those in `listing`, which is made if there is none yet.
    pub fn names_of(
        &mut self,
        workspace: &Workspace,
        id: &LocalId,
        listing: &mut Option<Vec<String>>,
    ) -> io::Result<Vec<String>> {
        let is_its = |name: &String| is_queued_as(workspace, id, name);
        let likely: Vec<_> = (self.endings.iter())
            .map(|ending| format!("{id}{ending}"))
            .filter(|name| workspace.tasks.join(name).exists() && is_its(name))
            .collect();
        if !likely.is_empty() || workspace.tasks.is_file() {
            return Ok(likely);
        }
        let listed = match listing {
            Some(listed) => listed,
            None => listing.insert(files::names_in(&workspace.tasks)?),
        };
        let names: Vec<_> = listed.iter().filter(|name| is_its(name)).cloned().collect();
        for name in &names {
            let ending = &name[id.as_str().len()..];
            self.endings.retain(|known| known != ending);
            self.endings.push_front(ending.to_owned());
        }
        self.endings.truncate(MOST_ENDINGS);
        Ok(names)
    }
}
