//! A host with other bridges and a voice agent. For a while, its messages are not this bridge's to send.

use std::collections::BTreeSet;
use std::time::Duration;

use gateway_bridge_core::disk::Look;
use gateway_bridge_core::host;
use gateway_bridge_core::wire::ids::Instance;
use gateway_bridge_core::wire::reply::Reply;
use gateway_bridge_core::wire::request::Request;

use crate::Defect;
use crate::disk::Dir;
use crate::gateway::{AGENT, OWNER};
use crate::world::World;

pub const VOICE_ROOM: &str = "!voice:example.org";
const NUDGE: &str = "proactive-nudge.txt";
const VOICE_RESULT: &str = "proactive-result-1.to-ag2space.txt";

#[derive(Default)]
pub struct Host {
    pub files: host::Host,
    /// Whether they give the messages that name no room to another bridge.
    is_anothers_turn: bool,
    is_owner_away: bool,
    /// When the gateway last listed the owner in the voice room.
    pub owner_seen_at: Option<Duration>,
    written: BTreeSet<&'static str>,
}

/// Tags of their own keep these out of the check on order: what is held is rightly overtaken.
fn tag(name: &str) -> String {
    format!("<host {name}>")
}

impl World {
    pub fn plan_host(&mut self, span: Duration) {
        // A calm run checks the order in each room, which a message that is left for a while does not keep.
        if self.faults.is_calm || !self.one_in(3) {
            return;
        }
        let span = span.as_millis() as u64;
        self.host.is_anothers_turn = true;
        if self.random.bool() {
            self.host.files.primary_lane = Instance::named("other").expect("a name");
        } else {
            self.host.files.last_active = Some("telegram".to_owned());
            // Its bridge lives, however long the machine sleeps.
            self.host.files.installed = vec![("telegram", Some(u64::MAX))];
        }
        self.host.is_owner_away = self.random.bool();
        for (name, first_line) in [
            (NUDGE, String::new()),
            (VOICE_RESULT, format!("[channel: {VOICE_ROOM}]\n")),
        ] {
            let at = self.between(0, span);
            self.after(at, move |world| {
                world.put_result(name, &format!("{first_line}{} end", tag(name)));
                world.disk.sync_file(Dir::Results, name);
                world.disk.sync_dir(Dir::Results);
                world.host.written.insert(name);
            });
        }
        self.plan_room_checks(span);
        let (owner_returns, owner_joins) = (self.between(0, 2 * span), self.between(0, 2 * span));
        self.after(owner_joins, |world| world.host.is_owner_away = false);
        self.after(owner_returns, |world| {
            world.host.is_anothers_turn = false;
            world.host.files.primary_lane = Instance::default();
            world.host.files.last_active = Some("ag2space".to_owned());
        });
    }

    pub fn show_host_with(&mut self, looks: &[Look]) -> Option<host::Host> {
        if self.host.is_anothers_turn && looks.iter().any(|look| look.name == NUDGE) {
            self.count("messages left");
        }
        let is_read = self.options.defect != Some(Defect::HostIgnored);
        (is_read && looks.iter().any(Look::is_at_message)).then(|| self.host.files.clone())
    }

    pub fn voice_room_members(&mut self) -> Reply {
        let mut members = vec![AGENT.to_owned(), "@guest:example.org".to_owned()];
        if self.host.is_owner_away {
            self.count("voice results held");
        } else {
            self.host.owner_seen_at = Some(self.awake);
        }
        if !self.host.is_owner_away || self.options.defect == Some(Defect::MembersAssumed) {
            members.push(OWNER.to_owned());
        }
        Reply::Members(Ok(members))
    }

    pub fn check_host_message(&mut self, request: &Request) {
        let Request::Message(message) = request else {
            return;
        };
        if message.body.starts_with(&tag(NUDGE)) {
            assert!(
                !self.host.is_anothers_turn,
                "another bridge's message was taken"
            );
            self.count("left messages sent");
        } else if message.body.starts_with(&tag(VOICE_RESULT)) {
            assert_eq!(message.room, VOICE_ROOM, "a voice result went elsewhere");
            let is_recent = |at: Duration| self.awake - at < Duration::from_secs(10);
            assert!(
                self.host.owner_seen_at.is_some_and(is_recent),
                "a voice result went where the owner was not seen"
            );
            self.count("voice results sent");
        }
    }

    pub fn check_host_messages(&self) {
        for name in &self.host.written {
            let tag = tag(name);
            assert!(
                self.was_posted(&tag) || self.file_with(Dir::Undelivered, &tag).is_some(),
                "{name} was lost"
            );
        }
    }
}
