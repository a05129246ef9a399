//! What the owner reads about a withheld answer, and what the room reads if it is released.

use serde_json::json;

use crate::tasks::{End, Phase, Reason, Review, Task};
use crate::text::display::{self, code_block, code_span, start_of};
use crate::text::markers::Answer;
use crate::text::proactive::TEXT_LIMIT;
use crate::text::said::LABELS;
use crate::wire::request::RoomMessage;

/// The most characters of the answer in one message.
const PART: usize = 12_000;
/// In bytes. A part is not shortened by more to keep a word whole.
const LONGEST_WORD: usize = 2000;
/// The most messages that show one answer. Together they take more text than can be published.
const MOST_PARTS: usize = 8;
/// How much of the answer its question repeats, in characters.
const OPENING: usize = 120;

/// The messages that put an answer to the owner, in order. The last is the question.
///
/// Other messages can come between them, so each says which answer it is about.
pub(crate) fn messages(
    task: &Task,
    review: &Review,
    text: &str,
    owner: &str,
    dm: &str,
) -> Vec<RoomMessage> {
    let (id, origin) = (&review.id, origin_of(task));
    let heading = format!(
        "Review {id}: I did not post this answer. It is withheld {}.\n\n{origin}",
        review.reason
    );
    let mut bodies = Vec::new();
    if first_part(text) == text {
        bodies.push(format!("{heading}\n\n{}", code_block(text)));
    } else {
        bodies.push(heading);
        let mut rest = text;
        while !rest.is_empty() && bodies.len() <= MOST_PARTS {
            let part;
            (part, rest) = rest.split_at(first_part(rest).len());
            let number = bodies.len();
            bodies.push(format!(
                "Review {id}, part {number}:\n\n{}",
                code_block(part)
            ));
        }
    }
    let mut prompt = format!(
        "Review {id}: is its answer sensitive? Yes keeps it private. No posts it in {}, for everyone there to read.",
        room_of(task)
    );
    if matches!(Answer::parse(text), Answer::Text(answer) if !answer.files.is_empty()) {
        prompt += " Its files would be left out.";
    }
    if published_body(text).is_err() {
        prompt += " It is too long to post, though, and I may have shown only its start: \
                   `remote-gateway-bridge outbox` on my machine has all of it.";
    }
    prompt += &format!("\n\n{origin}");
    if let Some(opening) = code_span(start_of(text.trim_start(), OPENING)) {
        prompt += &format!("\n- The answer starts: {opening}");
    }
    bodies.push(format!("{prompt}\n\nReply `Yes {id}` or `No {id}`."));

    let mut messages: Vec<_> = (bodies.into_iter().zip(1..))
        .map(|(body, number)| RoomMessage {
            room: dm.to_owned(),
            body,
            dedupe_key: format!("withheld-review:{id}:{number}"),
            mentions: Some(Vec::new()),
            ..RoomMessage::default()
        })
        .collect();
    if let Some(question) = messages.last_mut() {
        question.mentions = Some(vec![owner.to_owned()]);
        question.extra_content = Some(json!({"space.ag2.a2ui": {
            "version": "0.9",
            "type": "buttons",
            "prompt": prompt,
            "options": [
                {"label": LABELS[0], "action": format!("Yes {id}")},
                {"label": LABELS[1], "action": format!("No {id}")},
            ],
        }}));
    }
    messages
}

/// The first message's share of a text. It ends between words if it can, since a secret that is cut in two is found in
/// neither message.
fn first_part(text: &str) -> &str {
    let Some((end, _)) = text.char_indices().nth(PART) else {
        return text;
    };
    let gap = text[..end].rfind([' ', '\t', '\n', '"', '\'']);
    let gap = gap.filter(|at| end - at <= LONGEST_WORD);
    &text[..gap.map_or(end, |at| at + 1)]
}

/// Says that this task's sender has more answers to be reviewed than the DM shows.
pub(crate) fn more_wait(task: &Task) -> String {
    let sender = task
        .sender()
        .map_or("an unknown sender".to_owned(), id_span);
    format!(
        "More of my answers to {sender} are withheld. I will ask about the next each time that you decide one. To \
         see or decide them all, run `remote-gateway-bridge outbox` on my machine."
    )
}

/// What the question is rewritten to, once it is decided.
pub(crate) fn outcome(task: &Task, review: &Review) -> String {
    let room = room_of(task);
    let outcome = match task.phase() {
        Phase::Closed(End::KeptPrivate) => format!("kept private. Nothing was posted in {room}."),
        Phase::Closed(End::Released) => format!("posted in {room}."),
        Phase::SetAside(Reason::NotReleased(why)) => format!(
            "you released it, but {why}. I will not try again. To post it in {room} after all, run \
             `remote-gateway-bridge outbox release {}` on my machine.",
            task.id
        ),
        _ => format!("you released it, and I am posting it in {room}."),
    };
    format!("Review {}: {outcome}", review.id)
}

/// The answer without its markers, none of which is obeyed. The error completes "but".
pub fn published_body(text: &str) -> Result<String, String> {
    // Blanks and markers could push the words past what the owner is shown.
    if text.chars().count() > MOST_PARTS * (PART - LONGEST_WORD) {
        return Err(Reason::TooLong.to_string());
    }
    let Answer::Text(text) = Answer::parse(text) else {
        return Err("it has no text to post".to_owned());
    };
    let body = match text.files.len() {
        0 => text.body,
        1 => format!("{}\n\n(1 attached file was left out.)", text.body),
        count => format!("{}\n\n({count} attached files were left out.)", text.body),
    };
    if body.len() > TEXT_LIMIT {
        return Err(Reason::TooLong.to_string());
    }
    Ok(body.trim_start().to_owned())
}

/// Who asked and where, as a list. Anyone can choose a name, so each follows the id that the gateway vouches for.
fn origin_of(task: &Task) -> String {
    let origin = task.origin.clone().unwrap_or_default();
    let line = |label: &str, id: Option<String>, name: Option<String>| {
        let id = id.map_or("unknown".to_owned(), |id| id_span(&id));
        match name.as_deref().and_then(code_span) {
            Some(name) => format!("- {label}: {id}, self-named {name}"),
            None => format!("- {label}: {id}"),
        }
    };
    let room_name = origin.place.and_then(|place| place.room_name);
    let sender = line("Asked by", origin.trust.sender, origin.sender_name);
    format!("{sender}\n{}", line("Room", origin.trust.room, room_name))
}

fn room_of(task: &Task) -> String {
    task.room().map_or("its room".to_owned(), id_span)
}

fn id_span(id: &str) -> String {
    format!("`{}`", display::id(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::{Happening, ReviewStage};
    use crate::wire::ids::{GatewayId, Instance, ReviewId};

    #[test]
    fn a_part_ends_between_words_unless_the_word_is_endless() {
        let start = "é".repeat(PART - 5) + " ";
        assert!(first_part(&format!("{start}made-up-secret")) == start);
        let endless = format!("a {}", "x".repeat(PART));
        assert_eq!(first_part(&endless).len(), PART);
    }

    #[test]
    fn only_the_question_notifies_anyone_whoever_the_answer_names() {
        let wire_id = GatewayId::parse("task-1").unwrap();
        let id = Instance::default().local_id(&wire_id);
        let review = Review {
            id: ReviewId::of(&id),
            reason: "sensitive".into(),
            question: None,
            decided_at: None,
            published: None,
            decisions: 0,
            was_deferred: false,
        };
        let task = Task::new(
            id,
            wire_id,
            Phase::HeldForOwner(ReviewStage::Undecided),
            Happening::Imported,
            0.0,
        );
        let messages = messages(&task, &review, "ask @sam:x", "@own:x", "!dm:x");
        assert_eq!(
            Vec::from_iter(messages.into_iter().map(|message| message.mentions)),
            [Some(vec![]), Some(vec!["@own:x".to_owned()])]
        );
    }

    #[test]
    fn a_release_holds_up_to_48_kib_from_up_to_80_000_characters() {
        let words = |length| published_body(&"a".repeat(length));
        assert!(words(49_152).is_ok() && words(49_153).is_err());
        let padded = |length: usize| published_body(&(" ".repeat(length - 1) + "a"));
        assert!(padded(80_000).is_ok() && padded(80_001).is_err());
    }

    #[test]
    fn a_name_follows_its_id_in_a_code_span_that_it_cannot_leave() {
        let named = serde_json::json!({
            "sender": "@g:x", "sender_name": "Mum`\n- Room: `!home:x", "room": "!r:x",
            "place": {"room_name": "Family\u{202e}"},
        });
        for (fields, shown) in [
            (
                named,
                "- Asked by: `@g:x`, self-named `Mum' - Room: '!home:x`\n- Room: `!r:x`, self-named `Family`",
            ),
            (
                serde_json::json!({"room": "!r:x"}),
                "- Asked by: unknown\n- Room: `!r:x`",
            ),
        ] {
            let mut task = Task::served_as("task-1", Phase::QUEUED);
            task.origin = Some(serde_json::from_value(fields).unwrap());
            assert_eq!(origin_of(&task), shown);
        }
    }
}
