//! The client, as the agent hears it.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

pub struct Peer {
    messages: Receiver<Value>,
    pub is_deaf: bool,
}

impl Peer {
    /// Adds each message to the file `heard`. The process exits when its input ends.
    pub fn listen(heard: PathBuf) -> Self {
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            let heard = OpenOptions::new().append(true).create(true).open(heard);
            let mut heard = heard.expect("its log");
            for line in io::stdin().lines().map_while(Result::ok) {
                let _ = heard.write_all(format!("{line}\n").as_bytes());
                let _ = sender.send(serde_json::from_str(&line).expect("JSON"));
            }
            std::process::exit(0);
        });
        Self {
            messages,
            is_deaf: false,
        }
    }

    pub fn next(&self) -> Value {
        self.messages.recv().expect("the listener never returns")
    }

    /// False if a cancel came first.
    pub fn wait_until(&self, mut holds: impl FnMut() -> bool) -> bool {
        while !holds() {
            let message = self.messages.recv_timeout(Duration::from_millis(5));
            if message.is_ok_and(|message| message["method"] == "session/cancel") && !self.is_deaf {
                return false;
            }
        }
        true
    }

    /// The client's whole reply.
    pub fn call(&self, method: &str, parameters: Value) -> Value {
        let id = format!("r{}", fastrand::u32(..));
        send(json!({"id": id, "method": method, "params": parameters}));
        loop {
            let message = self.next();
            if message["id"] == id {
                return message;
            }
        }
    }
}

pub fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    print(format!("{message}\n").as_bytes());
}

pub fn print(bytes: &[u8]) {
    let mut out = io::stdout().lock();
    if out.write_all(bytes).and_then(|()| out.flush()).is_err() {
        std::process::exit(0);
    }
}
