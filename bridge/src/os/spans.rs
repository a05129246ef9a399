//! Spans of time as people write them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Reads one, such as `90m`, `2d` or `1 week`.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    let span = text
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    // The parser ignores case, and whoever writes `6M` may mean months.
    span.ok()
        .filter(|_| !text.trim_end().ends_with('M'))
        .map(SignedDuration::unsigned_abs)
        .ok_or_else(|| "give a number and a unit up to weeks, such as 90m, 12h or 30d".to_owned())
}
