//! The run as a picture: what was done to the link, above what a supervisor read.

use std::fmt::{self, Display, Formatter};

use gateway_classifier::gateway::{Action, Verdict};

use super::{Outcome, Reading, Report, TaskOutcome};

const WIDTH: f64 = 920.0;
const HEIGHT: f64 = 384.0;
const MARGIN: f64 = 24.0;
const LEFT: f64 = 108.0;
const RIGHT: f64 = WIDTH - MARGIN;

// The top of each lane.
const STEPS: f64 = 76.0;
const LINK: f64 = 114.0;
const VERDICT: f64 = 150.0;
const ACTION: f64 = 182.0;
const BACKOFF: f64 = 226.0;
const TASKS: f64 = 296.0;
const AXIS: f64 = 326.0;
const BAND: f64 = 26.0;
const BACKOFF_HEIGHT: f64 = 54.0;

/// Wide enough for the usual sans-serif faces at 12 px.
const CHARACTER: f64 = 7.0;

/// It paints its own ground, because a page's theme need not match the reader's colour scheme.
const STYLE: &str = "\
text{font-size:12px;font-family:-apple-system,'Segoe UI',Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-size:16px;font-weight:600}.mid{text-anchor:middle}.end{text-anchor:end}
.ground{fill:#fff;stroke:#d1d9e0}.rule{stroke:#d1d9e0}.faint{fill:#59636e}.quiet{fill:#eff2f5}
.good{fill:#1a7f64}.bad{fill:#cf3a22}.unsure{fill:#6e7781}.strong{fill:#fff;font-weight:600}
.fault{fill:#fbdf9d}.person{fill:#fbd3cb}.line{fill:none;stroke:#0969da;stroke-width:2;stroke-linejoin:round}
.area{fill:#0969da;opacity:.14}.wait{stroke:#59636e;stroke-width:1.5}
@media (prefers-color-scheme:dark){
text{fill:#e6edf3}.ground{fill:#0d1117;stroke:#3d444d}.rule{stroke:#3d444d}.faint{fill:#9198a1}.quiet{fill:#212830}
.fault{fill:#674a0c}.person{fill:#67261c}.line{stroke:#58a6ff}.area{fill:#58a6ff;opacity:.2}.wait{stroke:#9198a1}
}";

struct Timeline<'a>(&'a Report);

impl Report {
    /// The timeline as a picture.
    pub fn to_svg(&self) -> String {
        Timeline(self).to_string()
    }
}

impl Display for Timeline<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let summary = self.0.summary();
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" role="img">
<title>Verdict and backoff_s over one run of the witness. {summary}</title>
<style>{STYLE}</style>
<rect class="ground" x=".5" y=".5" width="{}" height="{}" rx="8"/>"#,
            WIDTH - 1.0,
            HEIGHT - 1.0
        )?;
        text(out, "title", MARGIN, 34.0, &summary)?;
        let report = self.0;
        let commit = report.subject.commit.as_ref().map(|commit| {
            let mark = if report.subject.dirty == Some(true) {
                "-dirty"
            } else {
                ""
            };
            format!("at {commit:.8}{mark}")
        });
        let words = [
            report
                .label
                .as_ref()
                .map(|label| format!("{}:", shorten(label, 24))),
            Some(shorten(&report.bridge, 36).to_string()),
            report
                .subject
                .version
                .as_ref()
                .map(|version| shorten(version, 16).to_string()),
            commit,
        ];
        let words: Vec<_> = words.into_iter().flatten().collect();
        let subject = format!(
            "{}, against {}",
            words.join(" "),
            shorten(&report.gateway, 32)
        );
        text(out, "faint", MARGIN, 54.0, &subject)?;
        self.steps(out)?;
        self.link(out)?;
        self.judgements(out)?;
        self.backoff(out)?;
        self.tasks(out)?;
        self.axis(out)?;
        writeln!(out, "</svg>")
    }
}

impl Timeline<'_> {
    fn x(&self, at_s: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * at_s / self.0.duration_s.max(0.001)
    }

    /// A box from one time to another, with the longest of `labels` that fits.
    fn span(
        &self,
        out: &mut Formatter<'_>,
        top: f64,
        times: (f64, f64),
        class: &str,
        labels: &[&str],
    ) -> fmt::Result {
        let left = self.x(times.0);
        let width = (self.x(times.1) - left - 1.0).max(1.5);
        writeln!(
            out,
            r#"<rect class="{class}" x="{left:.1}" y="{top}" width="{width:.1}" height="{BAND}" rx="3"/>"#
        )?;
        let ink = if matches!(class, "good" | "bad" | "unsure") {
            "mid strong"
        } else {
            "mid"
        };
        let label = labels
            .iter()
            .find(|label| label.chars().count() as f64 * CHARACTER + 4.0 <= width);
        label.map_or(Ok(()), |label| {
            text(out, ink, left + width / 2.0, top + 17.0, label)
        })
    }

    /// The stretches of time over which `key` held still.
    fn stretches<K: PartialEq>(&self, key: impl Fn(&Reading) -> K) -> Vec<(K, (f64, f64))> {
        let runs = self.0.timeline.chunk_by(|one, next| key(one) == key(next));
        let firsts: Vec<&Reading> = runs.map(|run| &run[0]).collect();
        let ends = firsts
            .iter()
            .skip(1)
            .map(|first| first.at_s)
            .chain([self.0.duration_s]);
        firsts
            .iter()
            .zip(ends)
            .map(|(first, end)| (key(first), (first.at_s, end)))
            .collect()
    }

    fn steps(&self, out: &mut Formatter<'_>) -> fmt::Result {
        text(out, "faint", MARGIN, STEPS + 17.0, "step")?;
        for step in self
            .0
            .steps
            .iter()
            .filter(|step| self.x(step.ended_s) - self.x(step.began_s) >= 2.0)
        {
            let (left, number, name) = (self.x(step.began_s), step.number, step.name);
            let (class, remark) = match step.outcome {
                Outcome::Passed => ("quiet", ""),
                Outcome::NotObserved => ("unsure", ": not observed"),
                Outcome::Failed => ("bad", ": failed"),
            };
            let (long, short) = (
                format!("{number} {name}{remark}"),
                format!("{number}{remark}"),
            );
            writeln!(
                out,
                r#"<path class="rule" stroke-dasharray="2 3" d="M{left:.1} {}V{AXIS}"/>"#,
                STEPS + BAND
            )?;
            self.span(
                out,
                STEPS,
                (step.began_s, step.ended_s),
                class,
                &[&long, &short, &number.to_string()],
            )?;
        }
        Ok(())
    }

    fn link(&self, out: &mut Formatter<'_>) -> fmt::Result {
        text(out, "faint", MARGIN, LINK + 17.0, "fault")?;
        for gap in &self.0.interruptions {
            let times = (gap.began_s, gap.mended_s.unwrap_or(self.0.duration_s));
            let long = match gap.name {
                "restart" => "stopped".to_owned(),
                "blip" => "link cut".to_owned(),
                status => format!("token revoked: {status}"),
            };
            self.span(out, LINK, times, "fault", &[&long, gap.name])?;
            if self.x(times.1) - self.x(times.0) < gap.name.len() as f64 * CHARACTER + 5.0 {
                text(out, "", self.x(times.1) + 4.0, LINK + 17.0, &long)?;
            }
        }
        Ok(())
    }

    fn judgements(&self, out: &mut Formatter<'_>) -> fmt::Result {
        text(out, "", MARGIN, VERDICT + 17.0, "verdict")?;
        for (verdict, times) in self.stretches(|reading| reading.verdict) {
            let class = match verdict {
                Verdict::Alive => "good",
                Verdict::Down => "bad",
                Verdict::Unknown => "unsure",
            };
            self.span(out, VERDICT, times, class, &[&verdict.to_string()])?;
        }
        text(out, "", MARGIN, ACTION + 17.0, "action")?;
        for (action, times) in self.stretches(|reading| reading.action) {
            match action {
                Action::None => {}
                Action::Wait => self.span(out, ACTION, times, "quiet", &["wait"])?,
                Action::Human | Action::Restart => {
                    self.span(out, ACTION, times, "person", &[&action.to_string()])?
                }
            }
        }
        Ok(())
    }

    fn backoff(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let stretches = self.stretches(|reading| reading.backoff_s.unwrap_or_default());
        let highest = stretches
            .iter()
            .map(|(delay, _)| *delay)
            .fold(2.0, f64::max);
        let y = |delay: f64| BACKOFF + BACKOFF_HEIGHT * (1.0 - delay / highest);
        text(out, "", MARGIN, y(highest / 2.0) + 4.0, "backoff_s")?;
        text(out, "faint end", LEFT - 6.0, y(0.0) + 4.0, "0")?;

        let mut path = format!("M{LEFT} {}", y(0.0));
        for &(delay, (from, to)) in &stretches {
            path += &format!("H{:.1}V{:.1}H{:.1}", self.x(from), y(delay), self.x(to));
            if delay > 0.0 {
                text(
                    out,
                    "mid",
                    self.x(from.midpoint(to)),
                    y(delay) - 5.0,
                    &delay.to_string(),
                )?;
            }
        }
        writeln!(
            out,
            r#"<path class="area" d="{path}V{}Z"/><path class="line" d="{path}"/>"#,
            y(0.0)
        )
    }

    fn tasks(&self, out: &mut Formatter<'_>) -> fmt::Result {
        text(out, "", MARGIN, TASKS + 14.0, "tasks")?;
        // Two rows, because a task sent after a recovery follows hard on the one that waited for it.
        for (task, y) in self
            .0
            .tasks
            .iter()
            .zip([TASKS + 4.0, TASKS + 16.0].into_iter().cycle())
        {
            let (sent, ended) = (
                self.x(task.sent_s),
                self.x(task.answered_s.unwrap_or(self.0.duration_s)),
            );
            let class = match task.fate {
                TaskOutcome::Once | TaskOutcome::Replayed => "good",
                TaskOutcome::Doubled | TaskOutcome::Lost => "bad",
                TaskOutcome::NotServed => "unsure",
            };
            writeln!(
                out,
                r#"<path class="wait" d="M{sent:.1} {}v8m0 -4H{ended:.1}"/>"#,
                y - 4.0
            )?;
            writeln!(
                out,
                r#"<circle class="{class}" cx="{ended:.1}" cy="{y}" r="4.5"/>"#
            )?;
        }
        Ok(())
    }

    fn axis(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, r#"<path class="rule" d="M{LEFT} {AXIS}H{RIGHT}"/>"#)?;
        let seconds = self.0.duration_s as usize;
        let every = [1, 2, 5, 10, 30, 60, 120, 300]
            .into_iter()
            .find(|every| seconds / every <= 12);
        for second in (0..=seconds).step_by(every.unwrap_or(seconds / 10)) {
            let x = self.x(second as f64);
            writeln!(out, r#"<path class="rule" d="M{x:.1} {AXIS}v5"/>"#)?;
            text(out, "faint mid", x, AXIS + 19.0, &format!("{second} s"))?;
        }
        let key = "Verdict, action and backoff_s as read from the status file. A task runs from its tick (sent) to its dot (answered).";
        text(out, "faint", LEFT, AXIS + 42.0, key)
    }
}

fn text(out: &mut Formatter<'_>, class: &str, x: f64, y: f64, words: &str) -> fmt::Result {
    let words = words
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    writeln!(
        out,
        r#"<text class="{class}" x="{x:.1}" y="{y:.1}">{words}</text>"#
    )
}

fn shorten(words: &str, longest: usize) -> String {
    words
        .char_indices()
        .nth(longest)
        .map_or(words.to_owned(), |(end, _)| format!("{}…", &words[..end]))
}
