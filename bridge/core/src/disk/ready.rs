//! Whether a file's writer has finished. Workers write in place, so a file can exist before it is whole.

use std::time::Duration;

use super::Fault;
use crate::stamp::{Activity, Stamp};

/// A script may append in several steps, closing the file between them.
pub(crate) const SETTLE: Duration = Duration::from_millis(50);
/// Where the system cannot say whether a file is open, a pause this long is taken for the end.
const QUIET: Duration = Duration::from_secs(5);
/// An agent can leave a server running that inherited its output, and so never closes it.
const ABANDONED: Duration = Duration::from_secs(3600);

/// A file in the results directory to look at, and what is known of it so far.
#[derive(Clone, Debug)]
pub struct Look {
    /// Its name.
    pub name: String,
    pub(crate) activity: Activity,
    /// How it was at the last look, and for how long it has been so.
    pub(crate) unchanged: Option<(Stamp, Duration)>,
    /// How it was when its writer was last taken to have finished.
    pub(crate) finished: Option<Stamp>,
}

impl Look {
    /// Whether it is at a message, whose fate may depend on the host's files.
    pub fn is_at_message(&self) -> bool {
        crate::text::proactive::is_message(&self.name)
    }

    /// Whether it is read at once even if the system cannot say who has it open.
    pub fn is_known_whole(&self, stamp: Stamp) -> bool {
        self.finished == Some(stamp) || self.activity == Activity::Renamed
    }

    /// How much longer the file must stay unchanged before it is read.
    ///
    /// `is_open` is whether any process has it open for writing, where the system can say.
    pub fn time_to_wait(&self, stamp: Stamp, age: Duration, is_open: Option<bool>) -> Duration {
        let watched = self
            .unchanged
            .filter(|(old, _)| *old == stamp)
            .map_or(Duration::ZERO, |(_, time)| time);
        let needed = match (is_open, self.activity) {
            _ if self.finished == Some(stamp) => Duration::ZERO,
            // Linux reports a close a moment before it counts the file as closed.
            (Some(true), Activity::Closed | Activity::Renamed) if watched < SETTLE => {
                return SETTLE - watched;
            }
            (Some(true), _) | (None, Activity::Writing) => ABANDONED,
            (_, Activity::Renamed) => Duration::ZERO,
            (None, Activity::Present) => QUIET,
            _ => SETTLE,
        };
        // A writer that is known to be at work may only have slept with the machine, which ages its file.
        let waited = if needed == ABANDONED {
            watched
        } else {
            age.max(watched)
        };
        needed.saturating_sub(waited)
    }
}

/// What a look found.
#[derive(Clone, Debug)]
pub enum Sight {
    /// There is no such file.
    Absent,
    /// The file must stay unchanged for this much longer.
    Unfinished(Stamp, Duration),
    /// The file is whole.
    Text(Stamp, String),
    /// The file is whole, and past [`super::RESULT_LIMIT`].
    TooLarge(Stamp),
    /// The name is a link, a pipe or the like.
    NotAFile(Stamp),
    /// The file cannot be read.
    Unreadable(Fault),
    /// Enough was read for one go, so it was not looked at.
    Skipped,
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp = Stamp {
        inode: 1,
        size: 1,
        modified: 1,
    };

    fn look(activity: Activity) -> Look {
        Look {
            name: String::new(),
            activity,
            unchanged: None,
            finished: None,
        }
    }

    fn wait_for(is_open: Option<bool>, activity: Activity, age_s: u64) -> Duration {
        look(activity).time_to_wait(STAMP, Duration::from_secs(age_s), is_open)
    }

    #[test]
    fn an_open_file_is_unfinished_however_it_came_and_however_old() {
        assert_eq!(wait_for(Some(true), Activity::Present, 86_400), ABANDONED);
        assert_eq!(wait_for(None, Activity::Writing, 86_400), ABANDONED);
        let moment = Duration::from_millis(1);
        for activity in [Activity::Closed, Activity::Renamed] {
            let wait_after = |watched| {
                let unchanged = Some((STAMP, watched));
                let look = Look {
                    unchanged,
                    ..look(activity)
                };
                look.time_to_wait(STAMP, Duration::from_secs(86_400), Some(true))
            };
            // Its writer may be in the midst of closing it.
            assert_eq!(wait_after(SETTLE - moment), moment);
            assert_eq!(wait_after(SETTLE), ABANDONED - SETTLE);
        }
    }

    #[test]
    fn a_closed_file_settles_unless_it_was_renamed_or_is_old() {
        assert_eq!(wait_for(Some(false), Activity::Closed, 0), SETTLE);
        assert_eq!(wait_for(Some(false), Activity::Present, 1), Duration::ZERO);
        assert_eq!(wait_for(Some(false), Activity::Renamed, 0), Duration::ZERO);
    }

    #[test]
    fn where_the_system_cannot_say_a_quiet_spell_stands_in_and_age_counts() {
        assert_eq!(wait_for(None, Activity::Present, 0), QUIET);
        assert_eq!(wait_for(None, Activity::Present, 3), Duration::from_secs(2));
        assert_eq!(wait_for(None, Activity::Renamed, 0), Duration::ZERO);
        let watched = Look {
            unchanged: Some((STAMP, QUIET)),
            ..look(Activity::Present)
        };
        assert_eq!(
            watched.time_to_wait(STAMP, Duration::ZERO, None),
            Duration::ZERO
        );
    }

    #[test]
    fn the_same_content_is_never_waited_for_twice() {
        let again = Look {
            finished: Some(STAMP),
            ..look(Activity::Present)
        };
        assert_eq!(
            again.time_to_wait(STAMP, Duration::ZERO, None),
            Duration::ZERO
        );
        assert_eq!(
            again.time_to_wait(Stamp { size: 2, ..STAMP }, Duration::ZERO, None),
            QUIET
        );
    }

    #[test]
    fn only_a_close_or_a_rename_ends_a_write_and_only_a_write_undoes_a_rename() {
        let mut activity = Activity::Writing;
        assert!(!activity.advance(Activity::Present) && activity == Activity::Writing);
        assert!(activity.advance(Activity::Closed) && activity == Activity::Closed);
        for next in [Activity::Renamed, Activity::Present, Activity::Closed] {
            assert!(activity.advance(next) && activity == Activity::Renamed);
        }
        assert!(activity.advance(Activity::Writing) && activity == Activity::Writing);
    }

    #[test]
    fn a_stamp_describes_its_own_file_as_it_was_or_emptied() {
        for (inode, size, modified, expected) in [
            (1, 1, 1, true),
            (1, 0, 2, true),
            (1, 1, 2, false),
            (1, 2, 1, false),
            (2, 0, 1, false),
        ] {
            let found = Stamp {
                inode,
                size,
                modified,
            };
            assert_eq!(STAMP.describes(found), expected, "{found:?}");
        }
    }

    #[test]
    fn a_file_is_known_whole_if_it_was_renamed_or_is_as_it_was_when_finished() {
        assert!(look(Activity::Renamed).is_known_whole(STAMP));
        let again = Look {
            finished: Some(STAMP),
            ..look(Activity::Closed)
        };
        assert!(again.is_known_whole(STAMP));
        assert!(!again.is_known_whole(Stamp { size: 2, ..STAMP }));
    }

    #[test]
    fn a_look_at_an_answer_is_not_at_a_message() {
        for (name, expected) in [("proactive-1.txt", true), ("task-1.txt", false)] {
            let look = Look {
                name: name.to_owned(),
                ..look(Activity::Renamed)
            };
            assert_eq!(look.is_at_message(), expected, "{name}");
        }
    }
}
