//! The files that `--out` writes.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Context;

use crate::report::Report;
use crate::{chart, table};

const BEGIN: &str = "<!-- results: written by `benchmark --out` -->";
const END: &str = "<!-- end of results -->";

pub fn write(report: &Report, directory: &Path) -> anyhow::Result<()> {
    let write = |name: &str, content: String| {
        let path = directory.join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))
    };
    write("benchmark.json", serde_json::to_string(report)? + "\n")?;
    write("benchmark.svg", chart::svg(report))?;
    let page = match fs::read_to_string(directory.join("benchmark.md")) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        page => page.context("cannot read benchmark.md")?,
    };
    write("benchmark.md", with_results(&page, report))
}

/// Replaces a page's results, or adds them at its end. The rest of it stays.
fn with_results(page: &str, report: &Report) -> String {
    let marked = page
        .split_once(BEGIN)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = marked.unwrap_or((page, "\n"));
    let chart = "![The table's ratios as bars](benchmark.svg)";
    format!(
        "{before}{BEGIN}\n\n{chart}\n\n{}\n{END}{after}",
        table::markdown(report)
    )
}
