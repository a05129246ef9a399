//! What each row should reach, and whether it did.

use serde::Serialize;

use crate::figures::{Figure, Figures, Metric, Side};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The Python bridge's figure is at least this many times ours.
    TimesBetter(f64),
    BelowPython,
    /// Ours is at most this many times the floor's.
    NearFloor(f64),
    /// Ours is at most this much more than the floor's.
    AboveFloor(f64),
    /// Ours is at most this many times our figure in another row, which the words name.
    NearOwn(f64, Metric, &'static str),
    Under(f64),
    AtMost(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Met,
    Missed,
    /// A figure that it needs was not taken, or is only a bound that settles nothing.
    NotJudged,
}

pub fn of(metric: Metric) -> &'static [Target] {
    use Target::*;
    match metric {
        Metric::FirstRequest | Metric::OneTaskP95 => &[TimesBetter(10.0)],
        Metric::Alive => &[TimesBetter(500.0)],
        Metric::IdleMemory => &[TimesBetter(2.0)],
        Metric::IdleCpu | Metric::InputWatch => &[TimesBetter(5.0)],
        Metric::IdleWakeUps => &[BelowPython],
        Metric::OneTaskP50 => &[TimesBetter(30.0), NearFloor(1.5)],
        Metric::BurstTime => &[NearFloor(1.5)],
        Metric::OneTaskTls => &[NearOwn(1.3, Metric::OneTaskP50, "plain HTTP")],
        Metric::BurstTls => &[NearOwn(1.3, Metric::BurstTime, "plain HTTP")],
        Metric::AgedRestart | Metric::OldRestart => {
            &[NearOwn(1.5, Metric::Restart, "a new workspace")]
        }
        Metric::AgedBurst | Metric::OldBurst => {
            &[NearOwn(1.5, Metric::SmallBurst, "a new workspace")]
        }
        Metric::CrowdTask => &[NearOwn(1.5, Metric::OneTaskP50, "a new workspace")],
        Metric::CrowdIdleCpu => &[NearOwn(1.5, Metric::IdleCpu, "a new workspace")],
        Metric::BurstCpu => &[TimesBetter(10.0), NearFloor(2.0)],
        Metric::BurstRequests => &[AtMost(32.0)],
        Metric::FloodTime => &[NearOwn(12.0, Metric::BurstTime, "the smaller burst")],
        Metric::FloodMemory => &[Under(25e6)],
        Metric::Token | Metric::FirstAgedStart | Metric::OwnerWait => &[Under(1.0)],
        Metric::FollowUp => &[TimesBetter(10.0), AboveFloor(0.015)],
        Metric::Approval => &[Under(6.0)],
        Metric::InPlace
        | Metric::UsedMemory
        | Metric::BurstMemory
        | Metric::OneRoom
        | Metric::Restart
        | Metric::SmallBurst
        | Metric::Archive => &[],
    }
}

impl Target {
    /// The figure that ours is held against, if it was taken.
    pub fn reference(self, metric: Metric, figures: &Figures) -> Option<Figure> {
        match self {
            Self::TimesBetter(_) | Self::BelowPython => figures.summary(metric, Side::Python),
            Self::NearFloor(_) | Self::AboveFloor(_) => figures.summary(metric, Side::Floor),
            Self::NearOwn(_, other, _) => figures.summary(other, Side::Ours),
            Self::Under(limit) | Self::AtMost(limit) => Some(limit.into()),
        }
    }

    pub fn judge(self, ours: Option<Figure>, reference: Option<Figure>) -> Outcome {
        let (Some(ours), Some(reference)) = (ours, reference) else {
            return Outcome::NotJudged;
        };
        let holds = match self {
            Self::TimesBetter(times) => ours.value * times <= reference.value,
            Self::NearFloor(times) | Self::NearOwn(times, ..) => {
                ours.value <= reference.value * times
            }
            Self::AboveFloor(more) => ours.value <= reference.value + more,
            Self::BelowPython | Self::Under(_) => ours.value < reference.value,
            Self::AtMost(_) => ours.value <= reference.value,
        };
        match holds {
            true if !ours.lower_bound => Outcome::Met,
            false if !reference.lower_bound => Outcome::Missed,
            _ => Outcome::NotJudged,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_up_to_its_limit_and_no_further() {
        for (target, reference, met, missed) in [
            (Target::TimesBetter(10.0), 100.0, 10.0, 10.1),
            (Target::BelowPython, 2.0, 1.9, 2.0),
            (Target::NearFloor(2.0), 3.0, 6.0, 6.1),
            (Target::AboveFloor(15.0), 20.0, 35.0, 35.1),
            (Target::AtMost(32.0), 32.0, 32.0, 33.0),
        ] {
            let judge = |ours: f64| target.judge(Some(ours.into()), Some(Figure::from(reference)));
            assert_eq!(
                (judge(met), judge(missed)),
                (Outcome::Met, Outcome::Missed),
                "{target:?}"
            );
        }
    }

    #[test]
    fn an_unfinished_run_settles_only_what_its_bound_proves() {
        let (exact, over) = (
            |value: f64| Some(value.into()),
            |value| {
                Some(Figure {
                    value,
                    lower_bound: true,
                })
            },
        );
        let target = Target::TimesBetter(20.0);
        assert_eq!(target.judge(exact(2.0), over(60.0)), Outcome::Met);
        assert_eq!(target.judge(exact(4.0), over(60.0)), Outcome::NotJudged);
        assert_eq!(target.judge(over(60.0), exact(30.0)), Outcome::Missed);
        assert_eq!(
            Target::Under(40.0).judge(over(30.0), exact(40.0)),
            Outcome::NotJudged
        );
        assert_eq!(target.judge(exact(2.0), None), Outcome::NotJudged);
    }
}
