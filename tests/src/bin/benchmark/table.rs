//! The report as a Markdown table.

use crate::report::{Cell, Judged, Report, Row, Unit};
use crate::targets::Outcome;

const HEAD: &str =
    "| Measure | Python | This bridge | Floor | Ratio | Target |\n|---|--:|--:|--:|--:|---|\n";

pub fn markdown(report: &Report) -> String {
    let lines: String = report.rows.iter().map(line).collect();
    format!("{HEAD}{lines}\n{}\n", report.conditions())
}

fn line(row: &Row) -> String {
    let show = |cell: &Option<Cell>| {
        cell.as_ref()
            .map(|cell| row.unit.show(cell.figure))
            .unwrap_or_default()
    };
    let ratio = row
        .ratio
        .map(|ratio| Unit::Times.show(ratio))
        .unwrap_or_default();
    let targets = row
        .targets
        .iter()
        .map(verdict)
        .collect::<Vec<_>>()
        .join("; ");
    let cells = [
        row.label.clone(),
        show(&row.python),
        show(&row.ours),
        show(&row.floor),
        ratio,
        targets,
    ];
    format!("| {} |\n", cells.join(" | "))
}

fn verdict(judged: &Judged) -> String {
    let outcome = match judged.outcome {
        Outcome::Met => "met",
        Outcome::Missed => "**missed**",
        Outcome::NotJudged => "not judged",
    };
    format!("{}: {outcome}", judged.wording)
}
