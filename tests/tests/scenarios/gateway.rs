//! A wiremock gateway whose answers a scenario changes as it goes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gateway_bridge_core::wire::poll::FRAME_LIMIT;
use serde_json::{Value, json};
use wiremock::{Request, Respond, ResponseTemplate};

use crate::clock::PausedClock;
use crate::scenario::AGENT;

const OWNER: &str = "@owner:example.org";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Answer {
    #[default]
    Usual,
    Status(u16),
    RetryAfter(u64),
    CdnPage,
    PortalPage,
    Hang,
    TooLarge,
}

#[derive(Default)]
pub struct Script {
    /// The one secret that is accepted.
    pub secret: String,
    /// Overrules each of the others.
    pub everything: Answer,
    /// Every route that needs the credential.
    pub credential: Answer,
    pub poll: Answer,
    pub ack: Answer,
    pub result: Answer,
    pub heartbeat: Answer,
    pub claim: Answer,
    pub upload: Answer,
    /// Whether the owner has a private DM.
    pub has_dm: bool,
    /// For a message that has buttons.
    pub buttons: Answer,
    pub messages_with_buttons: usize,
    /// For the next poll.
    pub tasks: Vec<Value>,
    /// For every poll.
    pub stuck_tasks: Vec<Value>,
    pub claims: Vec<Request>,
    pub accepted: Vec<Value>,
}

pub struct Gateway {
    pub script: Arc<Mutex<Script>>,
    pub clock: Arc<PausedClock>,
}

impl Respond for Gateway {
    fn respond(&self, request: &Request) -> ResponseTemplate {
        let mut script = self.script.lock().unwrap();
        let (route, own) = match request.url.path() {
            "/relay/v1/tasks" => ("poll", script.poll),
            "/relay/v1/results" => ("result", script.result),
            "/relay/v1/heartbeat" => ("heartbeat", script.heartbeat),
            "/relay/v1/agents" => ("probe", Answer::Usual),
            "/api/connect/reenroll" => ("claim", script.claim),
            "/relay/v1/room"
                if request.body_json::<Value>().unwrap()["extra_content"].is_object() =>
            {
                script.messages_with_buttons += 1;
                ("message", script.buttons)
            }
            "/relay/v1/room" => ("message", Answer::Usual),
            path if path.ends_with("/media") => ("upload", script.upload),
            path if path.ends_with("/ack") => ("ack", script.ack),
            _ => return ResponseTemplate::new(404),
        };
        let bearer = request
            .headers
            .get("authorization")
            .map(|value| value.to_str().unwrap());
        let credential = match route {
            "claim" => Answer::Usual,
            _ if bearer == Some(&format!("Bearer {}", script.secret)) => script.credential,
            _ => Answer::Status(401),
        };
        if route == "claim" {
            script.claims.push(request.clone());
        }
        match [script.everything, credential, own]
            .into_iter()
            .find(|answer| *answer != Answer::Usual)
            .unwrap_or_default()
        {
            Answer::Status(status) => ResponseTemplate::new(status).set_body_json(json!({"error": "not_allowed"})),
            Answer::RetryAfter(seconds) => ResponseTemplate::new(429).insert_header("retry-after", seconds),
            Answer::CdnPage => {
                ResponseTemplate::new(403).insert_header("server", "cloudflare").set_body_string("error code: 1010")
            }
            Answer::PortalPage => ResponseTemplate::new(200).set_body_raw("<html>Sign in</html>", "text/html"),
            Answer::TooLarge => ResponseTemplate::new(200).set_body_bytes(vec![b' '; FRAME_LIMIT as usize + 1]),
            Answer::Hang => {
                self.clock.let_hang(route);
                ResponseTemplate::new(200).set_delay(Duration::from_secs(3600))
            }
            Answer::Usual => ResponseTemplate::new(200).set_body_json(match route {
                "poll" => json!({"tasks": ([std::mem::take(&mut script.tasks), script.stuck_tasks.clone()].concat())}),
                "claim" => json!({"pending": true, "approval_code": "a1b2c3d4"}),
                "result" => {
                    script.accepted.push(request.body_json().unwrap());
                    json!({"ok": true})
                }
                "probe" if script.has_dm => json!({"agents": [{"id": AGENT, "owner": OWNER, "owner_dm_room": "!dm:example.org"}]}),
                "message" if script.has_dm => json!({"event_id": "$posted", "members": [{"user_id": AGENT}, {"user_id": OWNER}]}),
                "message" => json!({"event_id": "$posted"}),
                _ => json!({}),
            }),
        }
    }
}
