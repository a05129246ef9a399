//! Rows without what changes unaided, so that a ticking clock is not taken for a change.

use std::sync::LazyLock;

use regex::Regex;

use super::phrases::any;
use super::row::{Row, Shape};

static TICKING: LazyLock<Regex> = LazyLock::new(|| {
    const START: &str = r"(?-u:\b)";
    const NUMBER: &str = "[0-9]+([.,][0-9]+)*";
    const UNIT: &str = "(ms|[dhms]|(sec|second|min|minute|hr|hour)s?)";
    let patterns = [
        r"[0-9]{1,2}(:[0-9]{2}){1,2}(\s?[ap]m)?(?-u:\b)".to_owned(),
        r"[0-9]{1,2}\s?[ap]m(?-u:\b)".to_owned(),
        format!(r"{NUMBER}[km]?\s*tokens?(?-u:\b)"),
        format!(r"{NUMBER}\s?{UNIT}(\s?{NUMBER}\s?{UNIT})*(?-u:\b)"),
        format!(r"{NUMBER}\s?%"),
        r"[0-9]+/[0-9]+(?-u:\b)".to_owned(),
        r"attempt\s+[0-9]+(/[0-9]+)?".to_owned(),
    ];
    any(&[&format!("{START}({})", patterns.join("|"))])
});

/// Text to compare between ticks. Spacing is ignored, since a longer number moves its neighbours.
#[derive(Clone, Debug, Default, Eq)]
pub struct Steady(String);

impl Steady {
    pub(super) fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let lines: Vec<_> = rows
            .into_iter()
            .filter_map(|row| match row.shape {
                Shape::Spinner | Shape::Tip | Shape::Aside => None,
                // The glyph blinks while a tool runs.
                Shape::Agent => Some(format!("  {}", row.body())),
                _ => Some(row.shown.replace('’', "'")),
            })
            .map(|line| TICKING.replace_all(&line, "").into_owned())
            .collect();
        Self(lines.join("\n"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl PartialEq for Steady {
    fn eq(&self, other: &Self) -> bool {
        self.0.split_whitespace().eq(other.0.split_whitespace())
    }
}
