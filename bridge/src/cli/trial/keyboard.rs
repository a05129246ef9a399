//! Reads lines, from a person or a pipe, and prints above the one that is being typed.

use std::io::{self, BufRead, IsTerminal};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::Context;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{Editor, Helper, completion, highlight, hint, validate};
use tokio::sync::mpsc::{Receiver, channel};

use crate::cli::sandbox::printable;
use crate::operate::terminal;
use crate::os::threads::Shared;

const CLEAR_ROW: &str = "\r\x1b[K";

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Interrupt,
    End,
}

/// A line is read only when invited, so that `/quit` does not leave the terminal in the editor's raw mode.
pub struct Keyboard {
    prompts: mpsc::Sender<String>,
    typed: Receiver<io::Result<Typed>>,
    /// The prompt, while a line is being read.
    invitation: Option<String>,
    is_person: bool,
    draft: Draft,
}

/// What has been typed so far, to be drawn again below any news.
///
/// The editor's own way to print news stalls on keys that come together, until a release that needs Rust 1.95.
#[derive(Clone, Default)]
struct Draft(Arc<Shared<String>>);

impl hint::Hinter for Draft {
    type Hint = String;

    fn hint(&self, line: &str, _: usize, _: &rustyline::Context<'_>) -> Option<String> {
        line.clone_into(&mut self.0.lock());
        None
    }
}

impl completion::Completer for Draft {
    type Candidate = String;
}
impl highlight::Highlighter for Draft {}
impl validate::Validator for Draft {}
impl Helper for Draft {}

impl Keyboard {
    pub fn open() -> anyhow::Result<Self> {
        let is_person = io::stdin().is_terminal();
        let (mut editor, draft) = (is_person.then(Editor::new).transpose()?, Draft::default());
        if let Some(editor) = &mut editor {
            editor.set_helper(Some(draft.clone()));
        }
        let ((prompts, invitations), (sender, typed)) = (mpsc::channel::<String>(), channel(1));
        thread::spawn(move || {
            for prompt in invitations {
                let typed = match &mut editor {
                    Some(editor) => edit_line(editor, &prompt),
                    None => read_line(&prompt),
                };
                if sender.blocking_send(typed).is_err() {
                    break;
                }
            }
        });
        Ok(Self {
            prompts,
            typed,
            invitation: None,
            is_person,
            draft,
        })
    }

    pub fn is_person(&self) -> bool {
        self.is_person
    }

    /// Has the next line read, unless one is being read already.
    pub fn invite(&mut self, prompt: String) {
        if self.invitation.is_none() {
            self.draft.0.lock().clear();
            self.invitation = Some(prompt.clone());
            let _ = self.prompts.send(prompt);
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Typed> {
        let typed = self.typed.recv().await.unwrap_or(Ok(Typed::End));
        self.invitation = None;
        typed.context("cannot read what is typed")
    }

    pub fn show(&self, text: &str) -> io::Result<()> {
        let text = printable(text);
        terminal::print(match &self.invitation {
            Some(prompt) if self.is_person && io::stdout().is_terminal() => {
                let draft = printable(&self.draft.0.lock());
                format!("{CLEAR_ROW}{text}\n{prompt}{draft}")
            }
            _ => text + "\n",
        })
    }
}

fn edit_line(editor: &mut Editor<Draft, DefaultHistory>, prompt: &str) -> io::Result<Typed> {
    match editor.readline(prompt) {
        Ok(line) => {
            let _ = editor.add_history_entry(&line);
            Ok(Typed::Line(line))
        }
        Err(ReadlineError::Interrupted) => Ok(Typed::Interrupt),
        Err(ReadlineError::Eof) => Ok(Typed::End),
        Err(error) => Err(io::Error::other(error)),
    }
}

/// The line is printed too, so that the output reads as a conversation.
fn read_line(prompt: &str) -> io::Result<Typed> {
    let mut bytes = Vec::new();
    if io::stdin().lock().read_until(b'\n', &mut bytes)? == 0 {
        return Ok(Typed::End);
    }
    let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
    terminal::print(format!("{prompt}{}\n", printable(&line)))?;
    Ok(Typed::Line(line))
}
