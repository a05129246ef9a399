//! The choices that a dialog offers.

use super::layout::Screen;
use super::row::{Row, Shape};

/// A caret and the space after it.
const CARET_WIDTH: usize = 2;

/// Empty if the dialog has no caret.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Menu {
    pub labels: Vec<String>,
    /// Which label the caret is on.
    pub caret: Option<usize>,
}

impl Screen {
    pub fn menu(&self) -> Menu {
        // Under a banner the live rows take in echoed prompts, which look like carets.
        if self.banner().is_some() {
            return Menu::default();
        }
        let live: Vec<_> = self.live().into_iter().map(|(_, row)| row).collect();
        let has_caret = |row: &&Row| row.shape == Shape::Prompt && !row.body().is_empty();
        if let Some(caret) = live.iter().rposition(|row| row.is_caret) {
            numbered(&live, caret)
        } else if let Some(caret) = live.iter().rposition(has_caret) {
            aligned(&live, caret)
        } else {
            Menu::default()
        }
    }
}

/// The rows whose numbers count away from the caret's. Descriptions may lie between them.
fn numbered(rows: &[&Row], caret: usize) -> Menu {
    let Some((number, label)) = numbered_label(rows[caret]) else {
        return Menu::default();
    };
    let counting = |rows: &mut dyn Iterator<Item = &&Row>| -> Vec<String> {
        rows.filter_map(|row| numbered_label(row))
            .zip(1..)
            .take_while(|((other, _), distance)| other.abs_diff(number) == *distance)
            .map(|((_, label), _)| label)
            .collect()
    };
    let mut above = counting(&mut rows[..caret].iter().rev());
    above.truncate(number.saturating_sub(1));
    Menu::around(above, label, counting(&mut rows[caret + 1..].iter()))
}

fn numbered_label(row: &Row) -> Option<(usize, String)> {
    // Carets and the sides of a box come before the number.
    let text = row.text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let (number, label) = text.split_once('.')?;
    Some((
        number.parse().ok()?,
        label.trim_end_matches('│').trim().to_owned(),
    ))
}

/// The caret's neighbours that start in the same column as its label. With none, it is an echoed prompt.
fn aligned(rows: &[&Row], caret: usize) -> Menu {
    let column = rows[caret].indent + CARET_WIDTH;
    let neighbours = |rows: &mut dyn Iterator<Item = &&Row>| -> Vec<String> {
        rows.take_while(|row| row.shape == Shape::Text && row.indent == column)
            .map(|row| row.text.clone())
            .collect()
    };
    let above = neighbours(&mut rows[..caret].iter().rev());
    let below = neighbours(&mut rows[caret + 1..].iter());
    if above.is_empty() && below.is_empty() {
        return Menu::default();
    }
    Menu::around(above, rows[caret].body().to_owned(), below)
}

impl Menu {
    /// Both `above` and `below` run away from the caret.
    fn around(above: Vec<String>, chosen: String, below: Vec<String>) -> Self {
        Self {
            caret: Some(above.len()),
            labels: above
                .into_iter()
                .rev()
                .chain([chosen])
                .chain(below)
                .collect(),
        }
    }
}
