//! The history as spells with durations. Time of which no record speaks is shown as unknown.

use gateway_classifier::gateway::Reason;
use gateway_status::State;
use serde::Serialize;

use super::standing::Standing;
use super::terminal::{Palette, Tone, inert, local_time, span};
use crate::workspace::history::Change;

/// One bridge's recent past, oldest first.
#[derive(Serialize)]
pub struct Timeline {
    instance: Option<String>,
    spells: Vec<Spell>,
}

#[derive(Debug, PartialEq, Serialize)]
struct Spell {
    /// Unix seconds.
    at: u64,
    duration_s: u64,
    /// A link's state, or `unknown`.
    state: &'static str,
    cause: Option<String>,
}

const UNKNOWN: &str = "unknown";

impl Timeline {
    pub fn new(mut changes: Vec<Change>, standing: &Standing, now: u64) -> Self {
        // On a full disk the status file is still kept true, but the history waits.
        if let (Some(state), Some(at), Some(last)) =
            (standing.state, standing.since, changes.last())
            && last.state != state
        {
            changes.push(Change {
                at,
                state,
                cause: standing.cause.clone(),
                gap_from: None,
            });
        }
        let gap_from = match (standing.state, standing.assessment.reason) {
            (None, _) => Some(0),
            (Some(State::Stopped), _) => None,
            (_, Reason::WriterDead | Reason::Stale | Reason::Frozen) => standing.ts,
            _ => None,
        };
        Self {
            instance: standing.instance.clone(),
            spells: spells(&changes, gap_from, now),
        }
    }

    pub fn render(&self, palette: Palette) -> String {
        let name = self.instance.as_deref().unwrap_or("bridge");
        let Some(first) = self.spells.first() else {
            return format!(
                "{name}: no history. It begins when this program runs; the Python bridge keeps none.\n"
            );
        };
        let total = |wanted: &dyn Fn(&str) -> bool| {
            span(
                self.spells
                    .iter()
                    .filter(|spell| wanted(spell.state))
                    .map(|spell| spell.duration_s)
                    .sum(),
            )
        };
        let serving = State::Serving.as_str();
        let mut text = format!(
            "{name}, since {}: serving {}, not serving {}, unknown {}\n",
            local_time(first.at),
            total(&|state| state == serving),
            total(&|state| state != serving && state != UNKNOWN),
            total(&|state| state == UNKNOWN),
        );
        for Spell {
            at,
            duration_s,
            state,
            cause,
        } in &self.spells
        {
            let (tone, cause) = match *state {
                UNKNOWN => (
                    Tone::Unsure,
                    "no record: killed, frozen or asleep, or another program ran",
                ),
                state => (
                    if state == serving {
                        Tone::Good
                    } else {
                        Tone::Bad
                    },
                    cause.as_deref().unwrap_or_default(),
                ),
            };
            let (when, state) = (local_time(*at), palette.paint(tone, state));
            text += format!(
                "  {when}  {:>9}  {state}  {}",
                span(*duration_s),
                inert(cause)
            )
            .trim_end();
            text.push('\n');
        }
        text
    }
}

/// `last_gap_from` is to the present what [`Change::gap_from`] is to a change.
fn spells(changes: &[Change], last_gap_from: Option<u64>, now: u64) -> Vec<Spell> {
    let ends = changes
        .iter()
        .skip(1)
        .map(|next| (next.gap_from, next.at))
        .chain([(last_gap_from, now)]);
    let mut spells = Vec::new();
    for (
        Change {
            at, state, cause, ..
        },
        (gap_from, end),
    ) in changes.iter().zip(ends)
    {
        // The clock may have been set back.
        let end = end.max(*at);
        let known_until = gap_from.map_or(end, |from| from.clamp(*at, end));
        spells.push(Spell {
            at: *at,
            duration_s: known_until - at,
            state: state.as_str(),
            cause: cause.clone(),
        });
        if gap_from.is_some() {
            spells.push(Spell {
                at: known_until,
                duration_s: end - known_until,
                state: UNKNOWN,
                cause: None,
            });
        }
    }
    spells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spell_ends_where_the_records_do() {
        let change = |at, state, gap_from| Change {
            at,
            state,
            cause: None,
            gap_from,
        };
        let changes = [
            change(100, State::Serving, None),
            change(900, State::AuthWait, Some(160)),
            change(950, State::Serving, None),
            change(940, State::Starting, None),
        ];
        let found: Vec<_> = spells(&changes, Some(0), 1000)
            .iter()
            .map(|spell| (spell.state, spell.duration_s))
            .collect();
        assert_eq!(
            found,
            [
                ("serving", 60),
                (UNKNOWN, 740),
                ("auth_wait", 50),
                ("serving", 0),
                ("starting", 0),
                (UNKNOWN, 60)
            ]
        );
    }
}
