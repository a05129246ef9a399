//! What a phone would show, and the verdict, each as it is new.

use std::collections::BTreeSet;

use gateway_bridge_core::conditions::Code;
use gateway_bridge_proof::sandbox::{RoomMessage, Upload};
use gateway_classifier::gateway::Assessment;
use gateway_status::Condition;

use super::chat::{Chat, place};
use crate::cli::sandbox::save_upload;
use crate::operate::standing::Standing;

/// What has been shown so far.
#[derive(Default)]
pub struct View {
    verdict: String,
    conditions: Vec<String>,
    /// Each message as it was last shown.
    messages: Vec<String>,
    uploads: usize,
    answered: BTreeSet<String>,
}

impl View {
    pub fn news(&mut self, chat: &Chat, standing: &Standing) -> Vec<String> {
        let (sandbox, mut news) = (chat.sandbox, Vec::new());
        let Assessment {
            verdict,
            reason,
            action,
            ..
        } = &standing.assessment;
        let verdict = format!("Verdict: {verdict} ({reason}). Action: {action}.");
        if verdict != self.verdict {
            news.push(aside(&verdict));
            self.verdict = verdict;
        }
        let conditions = standing.conditions.iter();
        for new in conditions
            .clone()
            .filter(|one| !self.conditions.contains(&one.code))
        {
            let Condition {
                code,
                action,
                message,
                fix,
                ..
            } = new;
            // Its advice is to run `tasks`, which does not see this bridge.
            let fix = match Code::named(code) {
                Some(Code::CommandFailing) => &chat.last_errors().unwrap_or_default(),
                _ => fix,
            };
            news.push(aside(&format!(
                "Condition: {code}. Action: {action}.\n{message}\n{fix}"
            )));
        }
        self.conditions = conditions.map(|one| one.code.clone()).collect();
        for (index, message) in sandbox.messages().iter().enumerate() {
            let text = text_of(message);
            match self.messages.get_mut(index) {
                Some(shown) if *shown == text => continue,
                Some(shown) => shown.clone_from(&text),
                None => self.messages.push(text.clone()),
            }
            let note = if message.earlier_bodies.is_empty() {
                ""
            } else {
                " (edited)"
            };
            news.push(said(&(place(&message.room) + note), &text));
        }
        for upload in sandbox.traffic().uploads.iter().skip(self.uploads) {
            self.uploads += 1;
            news.push(said(&place(&upload.room), &self.keep(upload, chat)));
        }
        for (id, room) in &chat.sent {
            let record = (!self.answered.contains(id)).then(|| sandbox.record(id));
            let Some(record) = record.flatten().filter(|record| record.outcome.is_some()) else {
                continue;
            };
            self.answered.insert(id.clone());
            match record.answer() {
                Some(answer) if answer.json["no_send"] == true => {}
                Some(answer) => news.push(said(&place(room), answer.body())),
                None => news.push(aside("The gateway gave up on a message.")),
            }
        }
        news
    }

    /// Saves an upload where the person can open it.
    fn keep(&self, upload: &Upload, chat: &Chat) -> String {
        let (name, bytes) = (&upload.filename, upload.content.len());
        match save_upload(chat.sandbox.dir(), self.uploads, name, &upload.content) {
            Ok(path) => format!(
                "[file] {name}, {bytes} bytes. Until you leave, it is at {}",
                path.display()
            ),
            Err(error) => format!("[file] {name}, {bytes} bytes. It could not be saved: {error}"),
        }
    }
}

pub fn greeting(standing: &Standing) -> String {
    let agent = standing.worker.as_ref();
    let program = agent.and_then(|agent| agent.command.as_deref());
    let directory = agent.and_then(|agent| agent.directory.as_deref());
    aside(&format!(
        "You are chatting with {}, which works in {}. /help lists what you can do, and Ctrl-D leaves.",
        program.unwrap_or("your agent"),
        directory.unwrap_or("this directory"),
    ))
}

/// Words that are not from the chat.
pub fn aside(text: &str) -> String {
    format!("* {}", text.trim_end().replace('\n', "\n  "))
}

/// Later lines are indented, so that no answer can pass for the prompt or for a verdict.
fn said(label: &str, text: &str) -> String {
    format!("agent{label}: {}", text.trim_end().replace('\n', "\n  "))
}

/// Choices that can be made by number.
pub fn numbered(labels: &[&str]) -> String {
    let numbered = labels.iter().zip(1..);
    Vec::from_iter(numbered.map(|(label, number)| format!("[{number}] {label}"))).join("   ")
}

fn text_of(message: &RoomMessage) -> String {
    let text = message.prompt().unwrap_or(&message.body);
    format!("{text}\n{}", numbered(&message.buttons()))
}
