//! Which task a file's name speaks of.

/// What the name of a task ends with until it is published.
pub const STAGED: &str = ".staged.tmp";

/// Unix seconds have this many digits. A shorter number is part of some other program's id.
const STAMP_DIGITS: usize = 10;

/// The ids that a name in the tasks directory can stand for. Consumers rename a task to claim it, and an id
/// may itself hold the mark of a claim.
pub fn live_task_ids(name: &str) -> impl Iterator<Item = &str> {
    let claimed = [".assigned-", ".claimed-"]
        .into_iter()
        .flat_map(|mark| name.match_indices(mark).map(|(at, _)| &name[..at]));
    name.strip_suffix(".txt").into_iter().chain(claimed)
}

/// The id in the name of a task that is not yet published.
pub fn staged_id(name: &str) -> Option<&str> {
    name.strip_prefix('.')?.strip_suffix(STAGED)
}

/// The ids that a name in the result archive can stand for: `<id>[-<stamp>[-late-duplicate][.<digits>]].txt`.
pub fn archived_result_ids(name: &str) -> impl Iterator<Item = &str> {
    let stem = name.strip_suffix(".txt");
    let stamped = stem.and_then(|stem| {
        let stem = without_number(stem, '.', 1).unwrap_or(stem);
        without_number(
            stem.strip_suffix("-late-duplicate").unwrap_or(stem),
            '-',
            STAMP_DIGITS,
        )
    });
    stamped.into_iter().chain(stem)
}

/// The id that a worker would have meant by a name in the results directory, were the file an answer.
///
/// Attachments and half-written files lie there too, so only the endings of plain text count.
pub fn meant_result_id(name: &str) -> Option<&str> {
    const ENDINGS: [&str; 5] = ["txt", "md", "markdown", "text", "result"];
    let mut stem = name.strip_prefix("result-").unwrap_or(name).trim();
    while let Some((rest, ending)) = stem.rsplit_once('.')
        && ENDINGS
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
    {
        stem = rest;
    }
    Some(stem).filter(|stem| !stem.is_empty())
}

fn without_number(text: &str, separator: char, least_digits: usize) -> Option<&str> {
    let (rest, number) = text.rsplit_once(separator)?;
    (number.len() >= least_digits && number.bytes().all(|byte| byte.is_ascii_digit()))
        .then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archived_result_speaks_for_its_own_id_alone() {
        let speaks = |name| archived_result_ids(name).any(|id| id == "task-1");
        for name in [
            "task-1.txt",
            "task-1-1700000000.txt",
            "task-1-1700000000-late-duplicate.2.txt",
        ] {
            assert!(speaks(name), "{name}");
        }
        for name in [
            "task-1-2.txt",
            "task-1-2-1700000000.txt",
            "task-10-1700000000.txt",
            "task-1-1700000000",
        ] {
            assert!(!speaks(name), "{name}");
        }
    }

    #[test]
    fn a_claimed_task_is_still_live() {
        let speaks = |name| live_task_ids(name).any(|id| id == "task-1");
        assert!(
            speaks("task-1.txt")
                && speaks("task-1.claimed-core-2.txt")
                && speaks("task-1.assigned-w")
        );
        assert!(!speaks("task-10.txt") && !speaks(".task-1.staged.tmp"));
        assert!(live_task_ids("a.claimed-b.claimed-core.txt").any(|id| id == "a.claimed-b"));
    }

    #[test]
    fn only_a_hidden_name_with_the_staged_ending_is_a_staged_task() {
        assert_eq!(
            [".task-1.staged.tmp", "task-1.staged.tmp", ".task-1.tmp"].map(staged_id),
            [Some("task-1"), None, None]
        );
    }

    #[test]
    fn a_misnamed_answer_is_traced_to_its_task_but_an_attachment_is_not() {
        for name in ["task-1", "task-1.md", "task-1.txt.TXT", "result-task-1.txt"] {
            assert_eq!(meant_result_id(name), Some("task-1"), "{name}");
        }
        for name in ["task-1.png", "task-1.txt.tmp"] {
            assert_eq!(meant_result_id(name), Some(name));
        }
        assert_eq!(meant_result_id("result-.txt"), None);
    }
}
