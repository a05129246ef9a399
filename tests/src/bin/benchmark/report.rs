//! A run's figures as named rows with judged targets. This is also the JSON.

use serde::Serialize;

use crate::figures::{Figure, Figures, Metric, Side};
use crate::machine::Machine;
use crate::plan::Plan;
use crate::targets::{self, Outcome, Target};

#[derive(Serialize)]
pub struct Report {
    pub machine: Machine,
    pub tiny: bool,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub metric: Metric,
    pub label: String,
    pub unit: Unit,
    pub python: Option<Cell>,
    pub ours: Option<Cell>,
    pub floor: Option<Cell>,
    /// The Python bridge's figure over ours.
    pub ratio: Option<Figure>,
    pub targets: Vec<Judged>,
}

#[derive(Serialize)]
pub struct Cell {
    #[serde(flatten)]
    pub figure: Figure,
    pub samples: Vec<f64>,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(skip)]
    pub target: Target,
    pub wording: String,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Bytes,
    SecondsPerSecond,
    PerSecond,
    Count,
    Times,
}

impl Report {
    pub fn new(machine: Machine, plan: &Plan, figures: &Figures) -> Self {
        let rows = figures
            .metrics()
            .into_iter()
            .map(|metric| Row::new(metric, plan, figures))
            .collect();
        Self {
            machine,
            tiny: plan.tiny,
            rows,
        }
    }

    /// The machine, in a line.
    pub fn conditions(&self) -> String {
        let Machine {
            cpu,
            cores,
            kernel,
            file_system,
            load,
        } = &self.machine;
        let load = load
            .map(|load| format!(", load {load:.1} at the start"))
            .unwrap_or_default();
        let warning = if self.tiny {
            " A tiny run: its figures mean nothing."
        } else {
            ""
        };
        format!("{cpu}, {cores} cores, {kernel}, {file_system}{load}.{warning}")
    }
}

impl Row {
    fn new(metric: Metric, plan: &Plan, figures: &Figures) -> Self {
        let (label, unit) = describe(metric, plan);
        let (ours, python) = (
            figures.summary(metric, Side::Ours),
            figures.summary(metric, Side::Python),
        );
        let cell = |side| {
            let samples = figures
                .samples(metric, side)
                .iter()
                .map(|sample| sample.value)
                .collect();
            Some(Cell {
                figure: figures.summary(metric, side)?,
                samples,
            })
        };
        let judge = |&target: &Target| {
            let reference = target.reference(metric, figures);
            let wording = wording(target, unit, ratio(ours, reference));
            Judged {
                target,
                wording,
                outcome: target.judge(ours, reference),
            }
        };
        Self {
            metric,
            label,
            unit,
            python: cell(Side::Python),
            ours: cell(Side::Ours),
            floor: cell(Side::Floor),
            // Fewer requests at once is not better, only within the limit or not.
            ratio: ratio(python, ours).filter(|_| metric != Metric::BurstRequests),
            targets: targets::of(metric).iter().map(judge).collect(),
        }
    }
}

impl Unit {
    /// To about three figures.
    pub fn show(self, Figure { value, lower_bound }: Figure) -> String {
        let (value, suffix) = match self {
            Self::Seconds if value < 1.0 => (value * 1e3, " ms"),
            Self::Seconds => (value, " s"),
            Self::Bytes => (value / 1e6, " MB"),
            Self::SecondsPerSecond => (value * 1e3, " ms/s"),
            Self::PerSecond => (value, "/s"),
            Self::Count => (value, ""),
            Self::Times => (value, "×"),
        };
        let number = match value {
            100.0.. => grouped(value.round() as usize),
            10.0.. => ((value * 10.0).round() / 10.0).to_string(),
            0.1.. => ((value * 100.0).round() / 100.0).to_string(),
            _ => ((value * 1000.0).round() / 1000.0).to_string(),
        };
        format!("{}{number}{suffix}", if lower_bound { "over " } else { "" })
    }
}

fn describe(metric: Metric, plan: &Plan) -> (String, Unit) {
    let (burst, flood) = (grouped(plan.burst), grouped(plan.flood));
    let [few, aged, old] = [plan.small_burst, plan.archived, plan.most_archived].map(grouped);
    let time = |label| (label, Unit::Seconds);
    match metric {
        Metric::FirstRequest => ("Start to first request".into(), Unit::Seconds),
        Metric::Alive => ("Start to verdict alive".into(), Unit::Seconds),
        Metric::IdleMemory => ("Idle memory".into(), Unit::Bytes),
        Metric::IdleCpu => ("Idle CPU".into(), Unit::SecondsPerSecond),
        Metric::IdleWakeUps => ("Idle wake-ups".into(), Unit::PerSecond),
        Metric::OneTaskP50 => ("One task, p50".into(), Unit::Seconds),
        Metric::OneTaskP95 => ("One task, p95".into(), Unit::Seconds),
        Metric::CrowdTask => time("One task, in a crowded workspace".into()),
        Metric::CrowdIdleCpu => (
            "Idle CPU there, between listings".into(),
            Unit::SecondsPerSecond,
        ),
        Metric::UsedMemory => ("Memory, after those tasks over TLS".into(), Unit::Bytes),
        Metric::InPlace => ("One task, written in place".into(), Unit::Seconds),
        Metric::OneTaskTls => time("One task, over TLS".into()),
        Metric::BurstTls => time(format!("{burst} tasks, over TLS")),
        Metric::OneRoom => time(format!("{burst} tasks, in one room")),
        Metric::OwnerWait => time(format!("The owner, behind a guest's {burst}")),
        Metric::Restart => time("Restart to first answer".into()),
        Metric::AgedRestart => time(format!("Restart, after {aged} tasks")),
        Metric::OldRestart => time(format!("Restart, after {old} tasks")),
        Metric::SmallBurst => time(format!("{few} tasks, all answered")),
        Metric::AgedBurst => time(format!("{few} tasks, after {aged}")),
        Metric::OldBurst => time(format!("{few} tasks, after {old}")),
        Metric::FirstAgedStart => time(format!("First start, on {aged} tasks")),
        Metric::Archive => time("One task, just after that start".into()),
        Metric::BurstTime => (format!("{burst} tasks, all answered"), Unit::Seconds),
        Metric::BurstCpu => (format!("{burst} tasks, CPU"), Unit::Seconds),
        Metric::BurstMemory => (format!("{burst} tasks, peak memory"), Unit::Bytes),
        Metric::BurstRequests => (format!("{burst} tasks, requests at once"), Unit::Count),
        Metric::FloodTime => (format!("{flood} tasks, all answered"), Unit::Seconds),
        Metric::FloodMemory => (format!("{flood} tasks, peak memory"), Unit::Bytes),
        Metric::Token => ("New token to next poll".into(), Unit::Seconds),
        Metric::Approval => ("Approval to next poll".into(), Unit::Seconds),
        Metric::FollowUp => time("A follow-up, beside agent-connect".into()),
        Metric::InputWatch => ("input-watch against bare python3".into(), Unit::Seconds),
    }
}

/// `reached` is ours over the target's reference, shown where no column has it.
fn wording(target: Target, unit: Unit, reached: Option<Figure>) -> String {
    let reached = reached
        .map(|ratio| format!(" ({})", Unit::Times.show(ratio)))
        .unwrap_or_default();
    match target {
        Target::TimesBetter(times) => format!("{times}×"),
        Target::BelowPython => "fewer".to_owned(),
        Target::NearFloor(times) => format!("within {times}× of the floor{reached}"),
        Target::AboveFloor(more) => format!("within {} of the floor", unit.show(more.into())),
        Target::NearOwn(times, _, other) => format!("within {times}× of {other}{reached}"),
        Target::Under(limit) => format!("under {}", unit.show(limit.into())),
        Target::AtMost(limit) => format!("at most {}", unit.show(limit.into())),
    }
}

fn ratio(above: Option<Figure>, below: Option<Figure>) -> Option<Figure> {
    let (above, below) = (
        above?,
        below.filter(|below| !below.lower_bound && below.value > 0.0)?,
    );
    Some(Figure {
        value: above.value / below.value,
        ..above
    })
}

fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
