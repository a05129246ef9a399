//! Markers inside a result's text. One that is shown as code is only being talked about.

use std::collections::{HashMap, HashSet};

use super::{DM_ONLY, Mention, strip_any_case};

/// The files that a text names, each once.
#[derive(Default)]
pub struct Named {
    pub files: Vec<String>,
    pub mentions: Vec<Mention>,
}

/// The text without its markers, and the files that they named.
pub fn remove_markers(text: &str) -> (String, Named) {
    let mut kept = String::with_capacity(text.len());
    let mut named = Named::default();
    let mut open_fence = None;
    for line in text.split_inclusive('\n') {
        let line = match strip_any_case(line.trim_start_matches([' ', '\t']), DM_ONLY) {
            Some(rest) if open_fence.is_none() => rest.trim_start(),
            _ => line,
        };
        let fence = Fence::on(line);
        if open_fence.is_some()
            || fence.is_some()
            || line.starts_with("    ")
            || line.starts_with('\t')
        {
            kept.push_str(line);
        } else {
            remove_file_markers(line, &mut kept, &mut named);
        }
        open_fence = match (open_fence, fence) {
            (Some(open), Some(fence)) if fence.closes(open) => None,
            _ => open_fence.or(fence),
        };
    }
    let mut seen = HashSet::new();
    named.files.retain(|path| seen.insert(path.clone()));
    named.mentions.retain(|it| seen.insert(it.path.clone()));
    (kept, named)
}

#[derive(Clone, Copy)]
struct Fence {
    mark: char,
    length: usize,
    is_bare: bool,
}

impl Fence {
    fn on(line: &str) -> Option<Self> {
        let line = line.trim();
        let mark = line
            .chars()
            .next()
            .filter(|mark| matches!(mark, '`' | '~'))?;
        let language = line.trim_start_matches(mark);
        let length = line.len() - language.len();
        (length >= 3 && !language.contains('`')).then_some(Self {
            mark,
            length,
            is_bare: language.is_empty(),
        })
    }

    fn closes(self, open: Self) -> bool {
        self.is_bare && self.mark == open.mark && self.length >= open.length
    }
}

fn remove_file_markers(line: &str, kept: &mut String, named: &mut Named) {
    let markers = file_markers(line);
    let printing = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
    let in_markers = markers.iter().map(|(at, _)| printing(&line[at.clone()]));
    let stand_alone = !markers.is_empty() && in_markers.sum::<usize>() == printing(line);
    let mut copied = 0;
    for (at, path) in markers {
        if !is_placeholder(path) && (stand_alone || path.starts_with(['/', '~'])) {
            kept.push_str(&line[copied..at.start]);
            copied = at.end;
            named.files.push(path.to_owned());
        } else {
            named.mentions.push(Mention {
                marker: line[at].to_owned(),
                path: path.to_owned(),
            });
        }
    }
    kept.push_str(&line[copied..]);
}

/// Whether it is written as people write an example of a path.
fn is_placeholder(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    path.contains(['<', '{', '$', '*', '…'])
        || ["...", "/path/", "path/to/"]
            .iter()
            .any(|it| path.contains(it))
        || path == "path"
        || path.ends_with("/path")
}

/// Where each file marker outside code is, and its path.
fn file_markers(line: &str) -> Vec<(std::ops::Range<usize>, &str)> {
    // No marker starts after the last `]`, so no search for one is in vain.
    let end_of_markers = line.rfind(']').unwrap_or(0);
    let mut spans = code_spans(line).peekable();
    let (mut markers, mut end) = (Vec::new(), 0);
    for (at, _) in line[..end_of_markers].match_indices('[') {
        while spans.next_if(|span| span.end <= at).is_some() {}
        if at < end || spans.peek().is_some_and(|span| span.contains(&at)) {
            continue;
        }
        let value = ["[file:", "[send:", "[attach:"]
            .iter()
            .find_map(|name| line[at..].strip_prefix(name));
        let Some((path, after)) = value.and_then(|value| value.split_once(']')) else {
            continue;
        };
        if !path.trim().is_empty() {
            end = line.len() - after.len();
            markers.push((at..end, path.trim()));
        }
    }
    markers
}

/// A run of backticks opens a span only if a run of the same length comes later on its line.
fn code_spans(line: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let last_of_length: HashMap<usize, usize> = backtick_runs(line)
        .map(|run| (run.len(), run.start))
        .collect();
    let mut runs = backtick_runs(line);
    std::iter::from_fn(move || {
        let open = runs.find(|run| last_of_length[&run.len()] > run.start)?;
        Some(open.start..runs.find(|run| run.len() == open.len())?.end)
    })
}

fn backtick_runs(line: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + line[end..].find('`')?;
        end = line.len() - line[start..].trim_start_matches('`').len();
        Some(start..end)
    })
}
