//! Settings of the Python bridge that ask for a feature which this one lacks.

use super::Env;

/// What a variable's name starts with, and what happens instead.
const MISSING: [(&str, &str); 8] = [
    (
        "REMOTE_MEDIA_HS_",
        "homeserver media is not fetched, so its markers stay in the task's text",
    ),
    (
        "SPARROW_HA_A2UI",
        "approval cards have one form, which is shown in the owner's DM",
    ),
    (
        "SPARROW_HA_ROOM",
        "approval cards go to the owner's DM or nowhere",
    ),
    (
        "SPARROW_EVENTS",
        "there is no event channel; tasks arrive by poll",
    ),
    (
        "SPARROW_OBSERVE_REACT",
        "there is no event channel, so nothing is reacted to",
    ),
    (
        "REMOTE_GATEWAY_DNS_FALLBACK_TTL",
        "names are looked up by the system alone",
    ),
    (
        "REMOTE_GATEWAY_ALLOW_IPV6",
        "both address families are always tried",
    ),
    (
        "REMOTE_PROACTIVE_ROOM",
        "a proactive message goes to the owner's DM or to the room that it names",
    ),
];

/// Warns of each such setting.
pub(super) fn check(env: &mut Env) {
    let warnings: Vec<_> = env
        .names()
        .filter_map(|name| {
            let (_, instead) = MISSING.iter().find(|(start, _)| name.starts_with(start))?;
            env.peek(name).filter(|value| value != "0")?;
            Some(format!("{name} has no effect: {instead}"))
        })
        .collect();
    env.warnings.extend(warnings);
}

/// Whether [`check`] speaks for this name.
pub(super) fn is_known(name: &str) -> bool {
    MISSING.iter().any(|(start, _)| name.starts_with(start))
}
