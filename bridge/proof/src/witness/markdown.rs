//! The report as Markdown. Text from outside goes only into indented code, where nothing in it is markup.

use std::fmt::{self, Display, Formatter};

use super::Report;

impl Report {
    /// The report as Markdown, to paste into a pull request.
    pub fn to_markdown(&self) -> String {
        Markdown(self).to_string()
    }
}

struct Markdown<'a>(&'a Report);

impl Display for Markdown<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        writeln!(out, "## Witness report\n\n**{}**\n", report.summary())?;
        for line in report.particulars() {
            writeln!(out, "    {line}")?;
        }
        writeln!(out)?;

        writeln!(out, "| Step | Shows | Outcome |\n|--:|---|---|")?;
        for step in &report.steps {
            writeln!(
                out,
                "| {} | {} | {} |",
                step.number, step.title, step.outcome
            )?;
        }

        let seconds = |time: Option<f64>| {
            time.map_or("not observed".to_owned(), |time| format!("{time:.2} s"))
        };
        if !report.interruptions.is_empty() {
            writeln!(
                out,
                "\n| Interruption | Not serving for | Serving again, once mended, after |\n|---|--:|--:|"
            )?;
        }
        for gap in &report.interruptions {
            writeln!(
                out,
                "| {} | {} | {} |",
                gap.name,
                seconds(gap.downtime_s),
                seconds(gap.recovery_s)
            )?;
        }

        if !report.tasks.is_empty() {
            writeln!(
                out,
                "\n| Task sent | Served | Run | Answered | Fate |\n|---|--:|--:|--:|---|"
            )?;
        }
        for task in &report.tasks {
            writeln!(
                out,
                "| {} | {} | {} | {} | {} |",
                task.when, task.serves, task.runs, task.answers, task.fate
            )?;
        }

        writeln!(
            out,
            "\n<details{}><summary>What was read</summary>",
            if report.passed { "" } else { " open" }
        )?;
        for step in &report.steps {
            writeln!(out, "\n    {}. {}", step.number, step.title)?;
            for check in &step.checks {
                check
                    .to_string()
                    .lines()
                    .try_for_each(|line| writeln!(out, "    {line}"))?;
            }
        }
        if !report.bridge_output.is_empty() {
            writeln!(out, "\nThe bridge's last output:\n")?;
        }
        report
            .bridge_output
            .iter()
            .try_for_each(|line| writeln!(out, "    {line}"))?;
        writeln!(out, "\n</details>")
    }
}
