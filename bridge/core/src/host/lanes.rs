//! Which of a host's bridges takes a message that names no room. sutando runs one for each chat service, and perhaps
//! several for gateways, all on one results directory.

use std::time::Duration;

use serde_json::Value;

use crate::wire::ids::Instance;

/// The chat services that have a bridge of their own.
pub const CHANNELS: [&str; 3] = ["discord", "slack", "telegram"];
/// The host's choice when the owner was last active nowhere that a message can go.
const DEFAULT_CHANNEL: &str = CHANNELS[0];
const GATEWAY: &str = "ag2space";
/// A bridge that has been silent for this long is gone, and not merely restarting or asleep.
const GONE_AFTER: Duration = Duration::from_secs(6 * 3600);
/// How long other bridges have to take a message that is for none that lives.
const FIRST_REFUSAL: Duration = Duration::from_secs(180);

/// What the host's files say. The default is a machine with no other bridge.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The instance that speaks to the owner unasked.
    pub primary_lane: Instance,
    /// The channel on which the owner last spoke.
    pub last_active: Option<String>,
    /// Each of [`CHANNELS`] that is installed, and its bridge's last sign of life in Unix nanoseconds.
    pub installed: Vec<(&'static str, Option<u64>)>,
}

impl Host {
    /// Whether a message that names no channel is to be left for another channel's bridge. Times are Unix nanoseconds.
    pub(crate) fn leaves_to_another_channel(&self, written: u64, now: u64) -> bool {
        let last_active = self.last_active.as_deref();
        if last_active == Some(GATEWAY) || self.installed.is_empty() {
            return false;
        }
        let meant = last_active
            .filter(|channel| CHANNELS.contains(channel))
            .unwrap_or(DEFAULT_CHANNEL);
        let age = |time: u64| Duration::from_nanos(now.saturating_sub(time));
        let lives = |(channel, life): &(&str, Option<u64>)| {
            *channel == meant && age(life.unwrap_or(written)) < GONE_AFTER
        };
        self.installed.iter().any(lives) || age(written) < FIRST_REFUSAL
    }
}

/// The instance that `connections.json` marks as primary, or else the unnamed one.
pub fn primary_lane(connections: &Value) -> Instance {
    let mut rows = connections["connections"].as_array().into_iter().flatten();
    rows.find(|row| row["primary"] == true)
        .filter(|_| connections["schema_version"] == 1)
        .and_then(|row| Instance::named(row["instance"].as_str()?))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOURS_6: u64 = 6 * 3600;

    /// Ages are in seconds.
    fn is_left(active: Option<&str>, installed: &[(&'static str, Option<u64>)], age: u64) -> bool {
        let ago = |seconds: u64| (1_800_000_000 - seconds) * 1_000_000_000;
        let host = Host {
            last_active: active.map(str::to_owned),
            installed: Vec::from_iter(installed.iter().map(|(name, life)| (*name, life.map(ago)))),
            ..Host::default()
        };
        host.leaves_to_another_channel(ago(age), ago(0))
    }

    #[test]
    fn a_message_follows_the_owner_and_else_goes_to_discord() {
        for (active, meant) in [
            (Some("ag2space"), None),
            (Some("telegram"), Some("telegram")),
            (Some("slack"), Some("slack")),
            (Some("discord"), Some("discord")),
            (Some("voice"), Some("discord")),
            (None, Some("discord")),
        ] {
            for channel in CHANNELS {
                let is_left = is_left(active, &[(channel, Some(0))], 180);
                assert_eq!(is_left, meant == Some(channel), "{active:?}, {channel}");
            }
        }
    }

    #[test]
    fn a_bridge_keeps_its_messages_until_it_has_been_silent_for_six_hours() {
        let with_life = |life, age| is_left(Some("slack"), &[("slack", life)], age);
        assert!(with_life(Some(HOURS_6 - 1), 10 * HOURS_6));
        assert!(!with_life(Some(HOURS_6), 180));
        assert!(with_life(None, HOURS_6 - 1) && !with_life(None, HOURS_6));
    }

    #[test]
    fn others_get_three_minutes_unless_there_are_none_or_the_owner_is_here() {
        assert!(is_left(Some("slack"), &[("slack", Some(HOURS_6))], 179));
        assert!(is_left(None, &[("slack", Some(0))], 179));
        assert!(!is_left(Some("slack"), &[], 0));
        assert!(!is_left(Some("ag2space"), &[("discord", Some(0))], 0));
    }

    #[test]
    fn only_a_sound_row_of_a_known_version_names_the_primary_lane() {
        let lane = |version, row| {
            let rows = json!([{"instance": "other"}, row]);
            let lane = primary_lane(&json!({"schema_version": version, "connections": rows}));
            lane.name().map(str::to_owned)
        };
        let row = |name| json!({"instance": name, "primary": true});
        assert_eq!(lane(1, row("dev")).as_deref(), Some("dev"));
        assert_eq!(lane(2, row("dev")), None);
        assert_eq!(lane(1, row("")), None);
        assert_eq!(lane(1, row("a/b")), None);
        assert_eq!(lane(1, json!({"instance": "dev", "primary": "true"})), None);
    }
}
