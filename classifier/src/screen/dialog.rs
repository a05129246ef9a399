//! The dialog that waits for input, if there is one.

use std::cmp::Reverse;

use super::kind::Kind;
use super::layout::{Screen, shown};
use super::row::{Row, Shape};
use super::steady::Steady;

/// The title, and a body that may wrap, come between the Fable text and its switch.
const MAX_ROWS_TO_FABLE_SWITCH: usize = 3;

/// Where a kind's words start: the row, and the offset in it.
type Place = (usize, usize);

impl Screen {
    /// The live dialog's kind, and the row that names it, or else its hint.
    pub fn dialog(&self) -> Option<(Kind, &Row)> {
        if let Some(row) = self.viewer() {
            let hides_one = self.phrases.hidden_dialog.is_match(&row.text);
            return hides_one.then_some((Kind::Unknown, row));
        }
        let live = self.live();
        let is_hint = |row: &Row| {
            row.is_caret
                || self.phrases.hint.is_match(&row.text)
                || (self.composer.is_none() && self.phrases.keys.is_match(&row.text))
        };
        let (_, hint) = live.iter().rfind(|(_, row)| is_hint(row))?;
        // Older dialogs scroll up, so the lowest wins. The menu comes last among equals, which makes
        // "Select login method" a sign-in.
        let lowest = self
            .named_kinds(&live)
            .chain(self.menu_start(&live).map(|place| (place, Kind::Selection)))
            .min_by_key(|(place, _)| Reverse(*place));
        Some(lowest.map_or((Kind::Unknown, hint), |((at, _), kind)| {
            (kind, &self.rows[at])
        }))
    }

    /// What tells this dialog from the next.
    pub fn dialog_identity(&self) -> Steady {
        Steady::of(self.live().into_iter().map(|(_, row)| row))
    }

    /// The dialog, for a person to read.
    pub fn dialog_text(&self) -> String {
        let live = self.live().into_iter().map(|(_, row)| row);
        shown(live.filter(|row| !matches!(row.shape, Shape::Rule | Shape::Spinner | Shape::Footer)))
    }

    /// Each kind whose words are in the live rows, where they last start.
    fn named_kinds(&self, live: &[(usize, &Row)]) -> impl Iterator<Item = (Place, Kind)> {
        self.phrases.dialogs.iter().filter_map(|(kind, words)| {
            let last_in =
                |&(at, row): &(usize, &Row)| Some((at, words.find_iter(&row.text).last()?.start()));
            let place = live.iter().rev().find_map(last_in)?;
            match kind {
                // Beside a menu, Enter would choose something.
                Kind::PressEnter if live.iter().any(|(_, row)| row.is_caret) => None,
                Kind::FableLimit if !self.has_fable_text_above(place.0, live) => {
                    Some((place, Kind::Unknown))
                }
                _ => Some((place, *kind)),
            }
        })
    }

    /// An answered Fable dialog further up must not vouch for some other "Switch to" row.
    fn has_fable_text_above(&self, switch: usize, live: &[(usize, &Row)]) -> bool {
        let near = switch.saturating_sub(MAX_ROWS_TO_FABLE_SWITCH)..switch;
        live.iter().any(|(at, row)| {
            near.contains(at) && self.phrases.names(&row.text, Kind::FableLimitUnfocused)
        })
    }

    /// The rows of the tail that may be asking something now. The rest is history.
    pub(super) fn live(&self) -> Vec<(usize, &Row)> {
        let below_draft = self.composer.as_ref().map_or(0, |composer| composer.end);
        let history_end = below_draft
            .max(self.below_last_done())
            .max(self.panel().unwrap_or(0));
        let all_live = self.banner().is_some();
        self.tail()
            .filter(|at| !self.outdated.contains(at))
            .map(|at| (at, &self.rows[at]))
            .filter(|(at, row)| all_live || (*at >= history_end && row.shape != Shape::Footer))
            .collect()
    }

    /// A menu counts from its top, so that words inside it can name a more exact kind.
    fn menu_start(&self, live: &[(usize, &Row)]) -> Option<Place> {
        live.iter().find_map(|&(at, row)| {
            let word = || Some(self.phrases.menu.find(&row.text)?.start());
            Some((at, row.is_caret.then_some(0).or_else(word)?))
        })
    }
}
