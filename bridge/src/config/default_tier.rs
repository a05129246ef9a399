//! The cap for a sender whom the tier map does not list: the lowest that any source asks for.

use std::path::PathBuf;

use super::Env;
use super::env_file::{EnvFile, TIER_NAMES, plain};
use gateway_bridge_core::text::tier::Tier;

const NAME: &str = TIER_NAMES[0];

/// `files` count whether or not they gave the token, so that moving the token raises nobody.
pub(super) fn from_env<'a>(env: &mut Env, files: impl Iterator<Item = &'a PathBuf>) -> Tier {
    // Only for its warning about the old name: both names count.
    env.peek_renamed(NAME, TIER_NAMES[1]);
    let mut asked = Vec::new();
    for name in TIER_NAMES {
        if let Some(word) = env.peek(name) {
            asked.push((Tier::known(plain(&word)), env.origin(name)));
        }
    }
    for path in files {
        let origin = path.display().to_string();
        match EnvFile::read(path) {
            Ok(file) => {
                let tiers = file.unwrap_or_default().tiers;
                asked.extend(tiers.into_iter().map(|tier| (tier, origin.clone())));
            }
            Err(error) => {
                env.warnings.push(format!(
                    "{origin} cannot be read ({error}) and may set {NAME}: every sender is a guest"
                ));
                asked.push((Some(Tier::Guest), origin));
            }
        }
    }
    for (_, origin) in asked.iter().filter(|(tier, _)| tier.is_none()) {
        env.warnings.push(format!(
            "{NAME} (from {origin}) is not owner, team or guest: every sender is a guest"
        ));
    }
    let (tier, origin) = asked
        .into_iter()
        .map(|(tier, origin)| (tier.unwrap_or(Tier::Guest), origin))
        .min_by_key(|(tier, _)| *tier)
        .unwrap_or((Tier::Owner, "default".to_owned()));
    env.note(NAME, tier.as_str(), origin);
    tier
}
