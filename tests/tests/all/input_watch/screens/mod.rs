//! The rules that read the core's screen. The screens that are written out here are model-written.

mod properties;
mod real;
mod rules;
mod saved;
mod signs;
mod ticks;
mod vectors;

use gateway_classifier::supervisor::{CoreStatus, Finding, Observation};
use gateway_classifier::tmux::Presence;

pub const ANSWERED: &str = "❯ count the trays\n⏺ Nine trays.\n✻ Baked for 12s · done 9:14 AM\n";
pub const BANNER: &str =
    "  ⚠ Usage limit reached\n    Continuing automatically at 5pm · esc to cancel\n";

/// A core with no status. `[composer]` or `[composer DRAFT]` stands for the composer and the footer.
pub fn showing(screen: &str) -> Observation {
    let screen = match screen.rsplit_once("[composer") {
        Some((above, rest)) => {
            let (draft, below) = rest.split_once(']').expect("a closing bracket");
            format!("{above}────\n❯{draft}\n────{below}\n  ⏵⏵ auto mode on\n")
        }
        None => screen.to_owned(),
    };
    Observation::new(Presence::Present, Some(screen), CoreStatus::default())
}

/// The rule, and the kind of a dialog, like `dialog login`.
fn outcome(finding: &Finding) -> String {
    let rule = finding.explanation.rule.to_string();
    match finding.report.kind {
        Some(kind) if rule == "dialog" => format!("dialog {kind}"),
        _ => rule,
    }
}
