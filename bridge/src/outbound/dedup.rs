//! Checks a result's claim that another task's answer covers it. A wrong claim would leave a question unanswered.

use super::answer::{self, Plan};
use super::ready::RESULT_LIMIT;
use crate::context::Context;
use crate::message::facts::Facts;
use crate::message::markers::Skip;
use crate::workspace::{files, seen};

/// What the asker reads when the claim does not hold.
pub const NOTICE: &str = "This message was taken for a repeat of another, but no answer to that one reached you here. \
                          It still needs a reply: please send it again.";

pub enum Cover {
    Covered,
    BeingSent,
    Uncovered,
}

/// Whether the task called `holder` gave the same sender a real answer in the same room. Blocks.
pub fn cover(context: &Context, asker: &Facts, holder: &str) -> Cover {
    let workspace = context.workspace();
    let Some(holder) = workspace.instance.parse_local(holder) else {
        return Cover::Uncovered;
    };
    let answers_asker = |facts: &Facts, result: &std::path::Path| {
        let same_place = (&facts.source, &facts.room, &facts.sender)
            == (&asker.source, &asker.room, &asker.sender);
        let text = files::read_text_no_follow(result, RESULT_LIMIT)
            .ok()
            .flatten()
            .unwrap_or_default();
        same_place
            && matches!(
                answer::plan(&text, facts),
                Plan::Post(_) | Plan::Silence(Skip::Replied)
            )
    };
    if context
        .flight
        .facts(holder.as_str())
        .is_some_and(|facts| answers_asker(&facts, &workspace.result_file(&holder)))
    {
        return Cover::BeingSent;
    }
    let found = seen::find(workspace, [&holder])
        .ok()
        .and_then(|mut found| found.remove(&holder))
        .unwrap_or_default();
    match found.facts(workspace, &holder).zip(found.archived_result) {
        Some((facts, result)) if answers_asker(&facts, &result) => Cover::Covered,
        _ => Cover::Uncovered,
    }
}
