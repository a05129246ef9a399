//! Keeps credentials out of what the witness prints.

use super::Notes;

/// Every secret that the run has used.
#[derive(Clone, Default)]
pub struct Secrets(Notes<Vec<String>>);

impl Secrets {
    pub fn add(&self, secret: &str) {
        self.0
            .lock()
            .extend((!secret.is_empty()).then(|| secret.to_owned()));
    }

    /// Makes text from outside fit to print: one line, with no secret and no escape sequence.
    pub fn clean(&self, text: &str) -> String {
        let hidden = self.0.lock().iter().fold(text.to_owned(), |text, secret| {
            text.replace(secret, "[hidden]")
        });
        hidden.replace(char::is_control, " ")
    }
}
