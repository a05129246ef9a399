//! Reads lines, from a person or a pipe, and prints above the one that is being typed.

use std::io::{self, BufRead, IsTerminal};
use std::sync::mpsc;
use std::thread;

use anyhow::Context;
use rustyline::error::ReadlineError;
use rustyline::{DefaultEditor, ExternalPrinter};
use tokio::sync::mpsc::{Receiver, channel};

use crate::cli::sandbox::printable;
use crate::operate::terminal;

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
    is_invited: bool,
    is_person: bool,
    /// `None` where there is no line editing, as in a pipe or a dumb terminal.
    printer: Option<Box<dyn ExternalPrinter>>,
}

impl Keyboard {
    pub fn open() -> anyhow::Result<Self> {
        let is_person = io::stdin().is_terminal();
        let mut editor = is_person.then(DefaultEditor::new).transpose()?;
        let printer = (editor.as_mut()).and_then(|editor| editor.create_external_printer().ok());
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
            is_invited: false,
            is_person,
            printer: printer.map(|printer| Box::new(printer) as _),
        })
    }

    pub fn is_person(&self) -> bool {
        self.is_person
    }

    /// Has the next line read, unless one is being read already.
    pub fn invite(&mut self, prompt: String) {
        if !std::mem::replace(&mut self.is_invited, true) {
            let _ = self.prompts.send(prompt);
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Typed> {
        let typed = self.typed.recv().await.unwrap_or(Ok(Typed::End));
        self.is_invited = false;
        typed.context("cannot read what is typed")
    }

    pub fn show(&mut self, text: &str) -> anyhow::Result<()> {
        let line = printable(text) + "\n";
        match &mut self.printer {
            Some(printer) if self.is_invited => printer.print(line)?,
            _ => terminal::print(line)?,
        }
        Ok(())
    }
}

fn edit_line(editor: &mut DefaultEditor, prompt: &str) -> io::Result<Typed> {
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
