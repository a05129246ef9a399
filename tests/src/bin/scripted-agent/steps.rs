//! One turn: the steps of its script.

use std::fs;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{Agent, Reply, error, failure, peer};

const TEXT_FOLLOWS: &str = "All that follows is the sender's message.\n\n";

/// `Err` holds the reply that ends the turn early.
type Step<T = ()> = Result<T, Reply>;

impl Agent {
    pub fn turn(&mut self, blocks: &[Value]) -> Reply {
        let texts = blocks.iter().filter_map(|block| block["text"].as_str());
        let prompt = texts.collect::<Vec<_>>().join("\n");
        let text = prompt.split_once(TEXT_FOLLOWS);
        let text = text.map_or(prompt.as_str(), |(_, text)| text).trim_end();
        let earlier = self.earlier();
        let all = json!([&earlier[..], &[text.to_owned()]].concat());
        fs::write(self.session_file(), all.to_string()).expect("its session");

        self.peer.is_deaf = false;
        if !text.contains("{{") {
            self.say(&format!("turn {}: {text}", earlier.len() + 1));
        }
        for step in text.split("{{").skip(1) {
            let step = step.split_once("}}").map_or(step, |(step, _)| step);
            let (name, argument) = step.split_once(' ').unwrap_or((step, ""));
            match name {
                "echo" => self.say(&prompt),
                "recall" => self.say(&earlier.join("\n")),
                "files" => self.say(&blocks.iter().filter_map(describe).collect::<String>()),
                _ => {
                    if let Err(reply) = self.step(name, argument) {
                        return reply;
                    }
                }
            }
        }
        ended("end_turn")
    }

    fn step(&mut self, name: &str, argument: &str) -> Step {
        let opened_with = |pointer| self.opening.pointer(pointer).and_then(Value::as_str);
        match name {
            "say" => self.say(argument),
            "briefing" => self.say(opened_with("/systemPrompt/content/0/text").unwrap_or("none")),
            "mode" => self.say(&self.mode),
            "pid" => self.say(&std::process::id().to_string()),
            "cwd" => self.say(opened_with("/cwd").unwrap_or_default()),
            "directories" => self.say(&self.opening["additionalDirectories"].to_string()),
            "run" | "ask" | "insist" => {
                let call = json!({"kind": "execute", "title": argument, "rawInput": {"command": argument}});
                match self.use_tool(call, name != "run")? {
                    true => self.run(argument)?,
                    false if name == "insist" => return Err(ended("cancelled")),
                    false => self.say("denied"),
                }
            }
            "write" => self.write(argument)?,
            "switch" => {
                self.mode = argument.to_owned();
                self.update(
                    json!({"sessionUpdate": "current_mode_update", "currentModeId": argument}),
                );
            }
            "forget" => self.session.clear(),
            "wait" => self.wait_until(|| Path::new(argument).exists())?,
            "hang" => self.wait_until(|| false)?,
            "deaf" => self.peer.is_deaf = true,
            "die" => die(argument),
            "fail" => return Err(Err(error(-32603, argument))),
            "cue" => failure(argument).map_err(Err)?,
            "flood" => self.flood(argument),
            "stray" => self.stray(),
            "trail" => self.trailing = Some(argument.to_owned()),
            "end" => return Err(ended(argument)),
            _ => die(&format!("no such step: {name}")),
        }
        Ok(())
    }

    fn wait_until(&self, holds: impl FnMut() -> bool) -> Step {
        let is_so = self.peer.wait_until(holds);
        is_so.then_some(()).ok_or(ended("cancelled"))
    }

    /// Announces a tool call, and says whether it may go ahead. The request names the call, and repeats none of it.
    fn use_tool(&self, mut call: Value, asks: bool) -> Step<bool> {
        let id = format!("t{}", fastrand::u32(..));
        call["toolCallId"] = id.as_str().into();
        call["sessionUpdate"] = "tool_call".into();
        self.update(call);
        if !asks || self.mode == "auto" {
            return Ok(true);
        }
        let reply = (self.peer).call("session/request_permission", self.request_for(&id));
        match reply["result"]["outcome"]["optionId"].as_str() {
            Some("o2") => Ok(true),
            Some("o3") => Ok(false),
            Some(_) => die("a lasting choice was made for the owner"),
            None => Err(ended("cancelled")),
        }
    }

    fn request_for(&self, call: &str) -> Value {
        let kinds = ["allow_always", "reject_always", "allow_once", "reject_once"];
        let option = |(n, kind)| json!({"optionId": format!("o{n}"), "name": "Yes", "kind": kind});
        let options: Vec<_> = kinds.into_iter().enumerate().map(option).collect();
        json!({"sessionId": self.session, "toolCall": {"toolCallId": call}, "options": options})
    }

    fn run(&self, command: &str) -> Step {
        let mut output = tempfile::tempfile().expect("a file");
        let mut child = Command::new("sh")
            .args(["-c", command])
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("a second handle"))
            .stderr(Stdio::null())
            .spawn()
            .map_err(|why| Err(error(-32603, &why.to_string())))?;
        self.wait_until(|| child.try_wait().is_ok_and(|status| status.is_some()))?;
        let mut said = String::new();
        let _ = (output.rewind()).and_then(|()| output.read_to_string(&mut said));
        self.say(&said);
        Ok(())
    }

    fn write(&self, argument: &str) -> Step {
        let (path, text) = argument.split_once(' ').unwrap_or((argument, ""));
        let path = std::path::absolute(path).expect("a path");
        let old = fs::read_to_string(&path).ok();
        let diff = json!({"type": "diff", "path": path, "oldText": old, "newText": text});
        let call = json!({"kind": "edit", "title": "Write a file", "content": [diff]});
        if self.use_tool(call, true)? {
            fs::write(path, text).expect("a file");
            self.say("written");
        } else {
            self.say("denied");
        }
        Ok(())
    }

    fn flood(&self, kind: &str) {
        let block = "flood ".repeat(10_000);
        for n in 0_u64.. {
            match kind {
                "text" => self.say(&block),
                "line" => peer::print(block.as_bytes()),
                "stderr" => eprintln!("{block}"),
                "tools" => self.update(
                    json!({"sessionUpdate": "tool_call", "toolCallId": n.to_string(), "title": format!("{n} {block}")}),
                ),
                _ => peer::send(
                    json!({"id": n, "method": "session/request_permission", "params": self.request_for("t")}),
                ),
            }
        }
    }

    fn stray(&self) {
        peer::print(
            b"Loaded cached credentials.\n\n\xff\xfe\r\n[1, 2]\n{\"id\": 999, \"result\": {}}\n",
        );
        self.update(json!({"sessionUpdate": "weather_update", "sky": "clear"}));
        let content = json!({"type": "text", "text": "not for the room"});
        self.update(json!({"sessionUpdate": "agent_thought_chunk", "content": content}));
        let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
        peer::send(
            json!({"method": "session/update", "params": {"sessionId": "another", "update": update}}),
        );
        let reply = self.peer.call("fs/read_text_file", json!({"path": "a"}));
        if reply["error"]["code"] != -32601 {
            die("an unknown request was not refused");
        }
    }
}

pub fn die(words: &str) -> ! {
    eprintln!("{words}");
    std::process::exit(3)
}

fn ended(reason: &str) -> Reply {
    Ok(json!({"stopReason": reason}))
}

fn describe(block: &Value) -> Option<String> {
    let text = |pointer| block.pointer(pointer).and_then(Value::as_str);
    Some(match text("/type")? {
        "image" => format!("image {} {}\n", text("/mimeType")?, text("/data")?),
        "resource" => format!(
            "embedded {}\n",
            text("/resource/text").or(text("/resource/blob"))?
        ),
        "resource_link" => {
            let path = reqwest::Url::parse(text("/uri")?)
                .ok()?
                .to_file_path()
                .ok()?;
            let bytes = fs::read(path).unwrap_or_default();
            let start = String::from_utf8_lossy(&bytes[..bytes.len().min(100)]);
            format!("link {} {start}\n", text("/name")?)
        }
        _ => return None,
    })
}
