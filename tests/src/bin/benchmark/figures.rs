//! What was measured.

use std::collections::BTreeMap;

use serde::Serialize;

/// Whose figure it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Ours,
    Floor,
    Python,
}

/// A row of the table, in its order. Less is better in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    FirstRequest,
    Alive,
    IdleMemory,
    IdleCpu,
    IdleWakeUps,
    OneTaskP50,
    OneTaskP95,
    OneTaskTls,
    UsedMemory,
    InPlace,
    BurstTime,
    BurstCpu,
    BurstMemory,
    BurstRequests,
    BurstTls,
    OneRoom,
    OwnerWait,
    FloodTime,
    FloodMemory,
    Restart,
    AgedRestart,
    OldRestart,
    SmallBurst,
    AgedBurst,
    OldBurst,
    FirstAgedStart,
    Archive,
    CrowdTask,
    CrowdIdleCpu,
    Token,
    Approval,
    InputWatch,
    FollowUp,
}

/// A value in its row's unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Figure {
    pub value: f64,
    /// The true value is higher, as when a run was stopped unfinished.
    pub lower_bound: bool,
}

impl From<f64> for Figure {
    fn from(value: f64) -> Self {
        Self {
            value,
            lower_bound: false,
        }
    }
}

/// What one trial found.
pub type Samples = Vec<(Metric, Figure)>;

/// Every sample of a run.
#[derive(Default)]
pub struct Figures(BTreeMap<(Metric, Side), Vec<Figure>>);

impl Figures {
    pub fn add(&mut self, side: Side, samples: Samples) {
        for (metric, figure) in samples {
            self.0.entry((metric, side)).or_default().push(figure);
        }
    }

    pub fn samples(&self, metric: Metric, side: Side) -> &[Figure] {
        self.0.get(&(metric, side)).map_or(&[], Vec::as_slice)
    }

    /// The sample that stands for the rest, by nearest rank.
    pub fn summary(&self, metric: Metric, side: Side) -> Option<Figure> {
        let percentile = match metric {
            Metric::OneTaskP95 => 95,
            Metric::Token | Metric::Approval | Metric::BurstRequests => 100,
            _ => 50,
        };
        let mut sorted = self.samples(metric, side).to_vec();
        sorted.sort_by(|a, b| a.value.total_cmp(&b.value));
        sorted
            .get((sorted.len() * percentile).div_ceil(100).checked_sub(1)?)
            .copied()
    }

    /// The rows that have a sample, in order.
    pub fn metrics(&self) -> Vec<Metric> {
        let mut metrics: Vec<_> = self.0.keys().map(|&(metric, _)| metric).collect();
        metrics.dedup();
        metrics
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_takes_its_own_percentile() {
        for (metric, expected) in [
            (Metric::OneTaskP50, 50.0),
            (Metric::OneTaskP95, 95.0),
            (Metric::Token, 100.0),
        ] {
            let mut figures = Figures::default();
            figures.add(
                Side::Ours,
                (1..=100)
                    .rev()
                    .map(|value| (metric, f64::from(value).into()))
                    .collect(),
            );
            assert_eq!(figures.summary(metric, Side::Ours), Some(expected.into()));
            assert_eq!(figures.summary(metric, Side::Python), None);
        }
    }
}
