//! How the daemon lets itself be watched: its log, and its health listener.

use std::net::{Ipv4Addr, SocketAddr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use super::{ConfigError, Env};

/// What is logged, and in which form.
#[derive(Clone, Debug)]
pub struct LogSettings {
    /// The level for each module.
    pub levels: Targets,
    /// Whether each line is a JSON object.
    pub json: bool,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self {
            levels: Targets::new().with_default(LevelFilter::INFO),
            json: false,
        }
    }
}

impl LogSettings {
    /// Needs no other setting, so that a fault in one of those can be logged.
    pub fn from_env(env: &mut Env) -> Result<Self, ConfigError> {
        let format = env.text_or("REMOTE_BRIDGE_LOG_FORMAT", "text");
        let json = match format.to_lowercase().as_str() {
            "text" => false,
            "json" => true,
            _ => {
                return Err(ConfigError(format!(
                    "REMOTE_BRIDGE_LOG_FORMAT is {format:?}: set it to text or json, or unset it"
                )));
            }
        };
        // Other programs read this variable too. A value meant for one of them must not stop or silence this one.
        let wanted = env.text_or("RUST_LOG", "info");
        let directives: Vec<_> = wanted
            .split(',')
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .collect();
        let levels = directives.join(",").parse().unwrap_or_else(|_| {
            env.warnings.push(format!(
                "RUST_LOG is {wanted:?}, not a level or a list of module=level: info applies"
            ));
            Targets::new()
        });
        let default = levels.default_level().unwrap_or(LevelFilter::INFO);
        Ok(Self {
            levels: levels.with_default(default),
            json,
        })
    }
}

pub(super) fn listen(env: &mut Env) -> Result<Option<SocketAddr>, ConfigError> {
    env.note("REMOTE_BRIDGE_LISTEN", "off", "default");
    let Some(text) = env.text("REMOTE_BRIDGE_LISTEN") else {
        return Ok(None);
    };
    let local = || {
        Some(
            (
                Ipv4Addr::LOCALHOST,
                text.strip_prefix("localhost:")?.parse().ok()?,
            )
                .into(),
        )
    };
    text.parse().ok().or_else(local).map(Some).ok_or_else(|| {
        ConfigError(format!(
            "REMOTE_BRIDGE_LISTEN is {text:?}: set it to an IP address and a port, such as 127.0.0.1:9464, or unset it"
        ))
    })
}
