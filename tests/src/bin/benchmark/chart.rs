//! The report's ratios as an SVG bar chart on a log scale.

use crate::figures::Figure;
use crate::report::{Cell, Report, Row, Unit};
use crate::targets::{Outcome, Target};

const WIDTH: f64 = 880.0;
const MARGIN: f64 = 24.0;
const PYTHON_COLUMN: f64 = 330.0;
const OURS_COLUMN: f64 = 416.0;
const PLOT_LEFT: f64 = 440.0;
const PLOT_WIDTH: f64 = 380.0;
const PLOT_TOP: f64 = 92.0;
const ROW_HEIGHT: f64 = 26.0;

/// It brings its own background, so it stays legible where a page's theme is not the system's.
const STYLE: &str = "
text { font: 13px system-ui, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 17px } .title, .strong { font-weight: 600 } .small { font-size: 11px } .quiet { fill: #59636e }
.card { fill: #ffffff; stroke: #d1d9e0 } .grid { stroke: #e3e8ed } .target { stroke: #1f2328; stroke-width: 2 }
.bar { fill: #4c9be8 } .missed { fill: #e8913a }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .quiet { fill: #9198a1 } .card { fill: #0d1117; stroke: #3d444d }
  .grid { stroke: #262c36 } .target { stroke: #e6edf3 } .bar { fill: #2f78c4 } .missed { fill: #c9751f }
}";

pub fn svg(report: &Report) -> String {
    let rows: Vec<(&Row, Figure)> = report
        .rows
        .iter()
        .filter_map(|row| Some((row, row.ratio?)))
        .collect();
    let scale = Scale::spanning(
        rows.iter()
            .flat_map(|(row, ratio)| target_of(row).into_iter().chain([ratio.value])),
    );
    let bottom = PLOT_TOP + ROW_HEIGHT * rows.len() as f64;
    let height = bottom + 66.0;
    let title = if rows.is_empty() {
        "The Python bridge was not measured"
    } else {
        "Times better than the Python programs"
    };

    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">"#
        ),
        format!("<title>{title}</title>\n<style>{STYLE}\n</style>"),
        format!(
            r#"<rect class="card" x="0.5" y="0.5" width="{}" height="{}" rx="8"/>"#,
            WIDTH - 1.0,
            height - 1.0
        ),
        text(MARGIN, 32.0, "start", "title", title),
        text(
            MARGIN,
            height - 22.0,
            "start",
            "small quiet",
            &report.conditions(),
        ),
        text(PYTHON_COLUMN, PLOT_TOP - 14.0, "end", "quiet", "Python"),
        text(OURS_COLUMN, PLOT_TOP - 14.0, "end", "quiet", "This bridge"),
        legend(),
    ];
    for decade in 0..=scale.decades {
        let ratio = 10_f64.powi(decade);
        parts.push(upright(
            "grid",
            scale.x(ratio),
            PLOT_TOP - 4.0,
            bottom + 4.0,
        ));
        parts.push(text(
            scale.x(ratio),
            PLOT_TOP - 14.0,
            "middle",
            "small quiet",
            &Unit::Times.show(ratio.into()),
        ));
    }
    for (index, &(row, ratio)) in rows.iter().enumerate() {
        parts.extend(draw_row(
            row,
            ratio,
            &scale,
            PLOT_TOP + ROW_HEIGHT * (index as f64 + 0.5),
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}

/// From 1× to a power of ten.
struct Scale {
    decades: i32,
}

impl Scale {
    fn spanning(ratios: impl Iterator<Item = f64>) -> Self {
        Self {
            decades: ratios.fold(10.0, f64::max).log10().ceil() as i32,
        }
    }

    fn x(&self, ratio: f64) -> f64 {
        PLOT_LEFT + PLOT_WIDTH * ratio.max(1.0).log10() / f64::from(self.decades)
    }
}

fn draw_row(row: &Row, ratio: Figure, scale: &Scale, y: f64) -> Vec<String> {
    let show = |cell: &Option<Cell>| {
        cell.as_ref()
            .map(|cell| row.unit.show(cell.figure))
            .unwrap_or_default()
    };
    let missed = row
        .targets
        .iter()
        .any(|judged| judged.outcome == Outcome::Missed);
    let (end, target) = (
        scale.x(ratio.value),
        target_of(row).map(|target| scale.x(target)),
    );
    let mut parts = vec![
        text(MARGIN, y, "start", "", &row.label),
        text(PYTHON_COLUMN, y, "end", "quiet", &show(&row.python)),
        text(OURS_COLUMN, y, "end", "", &show(&row.ours)),
        bar(
            if missed { "missed" } else { "bar" },
            PLOT_LEFT,
            y,
            (end - PLOT_LEFT).max(2.0),
        ),
        text(
            end.max(target.unwrap_or(end)) + 7.0,
            y,
            "start",
            "strong",
            &Unit::Times.show(ratio),
        ),
    ];
    parts.extend(target.map(|x| upright("target", x, y - 10.0, y + 10.0)));
    parts
}

fn target_of(row: &Row) -> Option<f64> {
    row.targets.iter().find_map(|judged| match judged.target {
        Target::TimesBetter(times) => Some(times),
        _ => None,
    })
}

fn legend() -> String {
    let (x, y) = (PLOT_LEFT + 60.0, 32.0);
    let parts = [
        bar("bar", x, y, 14.0),
        text(x + 20.0, y, "start", "small quiet", "ratio, log scale"),
        upright("target", x + 128.0, y - 10.0, y + 10.0),
        text(x + 136.0, y, "start", "small quiet", "target"),
        bar("missed", x + 194.0, y, 14.0),
        text(
            x + 214.0,
            y,
            "start",
            "small quiet",
            "one of its targets missed",
        ),
    ];
    parts.join("\n")
}

fn bar(class: &str, x: f64, middle: f64, width: f64) -> String {
    format!(
        r#"<rect class="{class}" x="{x}" y="{}" width="{width:.1}" height="14" rx="2"/>"#,
        middle - 7.0
    )
}

fn upright(class: &str, x: f64, top: f64, bottom: f64) -> String {
    format!(r#"<line class="{class}" x1="{x:.1}" y1="{top}" x2="{x:.1}" y2="{bottom}"/>"#)
}

fn text(x: f64, middle: f64, anchor: &str, class: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(
        r#"<text class="{class}" x="{x:.1}" y="{}" text-anchor="{anchor}">{words}</text>"#,
        middle + 4.5
    )
}
