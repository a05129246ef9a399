//! Finds the token and the gateway's URL, and looks for a new token during an auth wait.

use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::agent::ConfigFile;
use super::env_file::{EnvFile, TOKEN_NAMES, Wrap, unquote};
use super::token::{self, BaseUrl};
use super::{ConfigError, Env, seat};

/// What the bridge signs in with.
#[derive(Clone, Debug)]
pub struct Credential {
    /// The gateway.
    pub url: BaseUrl,
    /// The bearer at start.
    pub secret: SecretString,
    /// Where a new token may appear.
    pub file: Option<TokenFile>,
}

/// The file to read again in an auth wait.
#[derive(Clone, Debug)]
pub struct TokenFile {
    /// Its path as configured, so that a swapped link is followed afresh.
    pub path: PathBuf,
    /// The gateway in use, and the one that the token named at start if the environment overruled it.
    same_gateway: Vec<BaseUrl>,
    /// It is a seat's, and so must be private at each read.
    is_seats: bool,
}

/// The files in which a channel keeps its settings, in order.
#[derive(Clone, Debug, Default)]
pub struct ChannelFiles {
    device: Option<PathBuf>,
    channel: Option<PathBuf>,
}

impl ChannelFiles {
    pub(super) fn from_env(env: &mut Env) -> Self {
        let device = env.path("AG2_DEVICE_ENV");
        if seat::is_on(env) {
            return Self {
                device,
                channel: None,
            };
        }
        let directory = env.text_or("REMOTE_TASK_CHANNEL_DIR", "ag2space");
        Self {
            device,
            channel: env
                .path("CLAUDE_CONFIG_DIR")
                .map(|root| root.join("channels").join(directory).join(".env")),
        }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.device.iter().chain(&self.channel)
    }
}

/// A token, and the file that gave it unless the environment did.
struct Found {
    token: String,
    file: Option<(PathBuf, EnvFile)>,
}

impl Credential {
    /// Also gives the contents of the file that held the token, for the settings that travel with it.
    pub(super) fn from_env(
        env: &mut Env,
        channels: &ChannelFiles,
    ) -> Result<(Self, EnvFile), ConfigError> {
        let is_seat = seat::is_on(env);
        refuse_misplaced_token(env, is_seat)?;
        if let (
            Some(agent),
            Some(ConfigFile {
                is_retired: true, ..
            }),
        ) = (&env.agent, &env.file)
        {
            return Err(ConfigError(format!(
                "{agent} is retired: `remote-gateway-bridge setup --agent {agent}` brings it back"
            )));
        }
        let token_file = env.path("REMOTE_TASK_TOKEN_FILE");
        let Found { token, file } = if is_seat {
            let (token, path, contents) = seat::token(env, token_file.clone())?;
            Found {
                token,
                file: Some((path, contents)),
            }
        } else {
            find_token(env, token_file.as_deref(), channels)?
        };
        let (source, contents) = file
            .map(|(path, contents)| (Some(path), contents))
            .unwrap_or_default();
        let origin = source
            .as_ref()
            .map_or("environment".to_owned(), |path| path.display().to_string());

        if let Some(wrap) = contents.wrapped_token() {
            let fault = format!("REMOTE_TASK_TOKEN (from {origin}) {}", goes_on(wrap));
            if !wrap.is_doubtful {
                return Err(ConfigError(fault));
            }
            env.warnings.push(fault);
        }
        let (url_in_token, secret) = token::split(&token);
        let secret = token::secret(secret).map_err(|why| {
            ConfigError(format!(
                "REMOTE_TASK_TOKEN (from {origin}) {why}: copy the token again"
            ))
        })?;
        env.note("REMOTE_TASK_TOKEN", "(hidden)", &origin);

        let named = url_in_token.or(contents.url());
        if url_in_token.is_none() && named.is_some_and(is_whole_token) {
            return Err(misplaced("REMOTE_TASK_URL"));
        }
        let given = (!is_seat)
            .then(|| env.peek_renamed("REMOTE_TASK_URL", "AG2_REMOTE_URL"))
            .flatten();
        let (text, url_origin) = match (&given, named) {
            (Some(given), _) => (unquote(given), env.origin("REMOTE_TASK_URL")),
            (None, Some(named)) => (named, origin.clone()),
            (None, None) if is_seat => {
                return Err(ConfigError(format!(
                    "REMOTE_TASK_TOKEN_FILE names {origin}, which has no gateway URL, and a seat takes none from \
                     elsewhere: write https://<gateway>|<secret> there"
                )));
            }
            (None, None) => {
                return Err(ConfigError(
                    "no gateway URL: set REMOTE_TASK_URL, or use a token of the form https://<gateway>|<secret>. \
                     The path of a token file goes in REMOTE_TASK_TOKEN_FILE"
                        .to_owned(),
                ));
            }
        };
        let url = BaseUrl::parse(text)
            .map_err(|why| ConfigError(format!("REMOTE_TASK_URL (from {url_origin}) {why}")))?;
        env.note("REMOTE_TASK_URL", &url, url_origin);

        let overruled = named
            .and_then(|named| BaseUrl::parse(named).ok())
            .filter(|named| *named != url);
        if let Some(named) = &overruled {
            env.warnings.push(format!(
                "the token is for {named}, but REMOTE_TASK_URL sends it to {url}"
            ));
        }
        let same_gateway = overruled.into_iter().chain([url.clone()]).collect();
        let file = token_file.or(source).map(|path| TokenFile {
            path,
            same_gateway,
            is_seats: is_seat,
        });
        Ok((Self { url, secret, file }, contents))
    }
}

/// Whether the variables give a token or say where it must be. A source that is broken counts, so that its agent's
/// bridge never starts as another agent.
pub(super) fn is_given(env: &mut Env) -> bool {
    let may_have_token = |path: &PathBuf| {
        EnvFile::read(path).map_or(true, |file| {
            file.is_some_and(|file| file.assigned_token().is_some())
        })
    };
    TOKEN_NAMES
        .iter()
        .chain(&["REMOTE_TASK_TOKEN_FILE", "GATEWAY_CREDENTIALS_INJECTED"])
        .any(|name| {
            env.peek(name)
                .is_some_and(|value| !unquote(&value).is_empty())
        })
        || seat::is_on(env)
        || ChannelFiles::from_env(env).paths().any(may_have_token)
}

/// These values are printed, so a token pasted into one must stop the start before it is.
fn refuse_misplaced_token(env: &Env, is_seat: bool) -> Result<(), ConfigError> {
    if env
        .peek("REMOTE_TASK_TOKEN_FILE")
        .is_some_and(|name| token::starts_with_scheme(unquote(&name)))
    {
        return Err(ConfigError(
            "REMOTE_TASK_TOKEN_FILE holds a token, not a file's name: put that in REMOTE_TASK_TOKEN".to_owned(),
        ));
    }
    ["REMOTE_TASK_URL", "AG2_REMOTE_URL"]
        .into_iter()
        .filter(|_| !is_seat)
        .find(|name| {
            env.peek(name)
                .is_some_and(|value| is_whole_token(unquote(&value)))
        })
        .map_or(Ok(()), |name| Err(misplaced(name)))
}

fn goes_on(wrap: Wrap) -> String {
    format!(
        "seems to be wrapped onto line {}: put it on one line, or start that line with #",
        wrap.line
    )
}

fn is_whole_token(text: &str) -> bool {
    token::split(text).0.is_some()
}

fn misplaced(name: &str) -> ConfigError {
    ConfigError(format!(
        "{name} holds a whole token, with its secret: that belongs in REMOTE_TASK_TOKEN"
    ))
}

fn find_token(
    env: &mut Env,
    token_file: Option<&Path>,
    channels: &ChannelFiles,
) -> Result<Found, ConfigError> {
    let read = |name: &str, path: &Path| match EnvFile::read(path) {
        Ok(contents) => Ok(contents.map(|contents| (path.to_owned(), contents))),
        Err(error) => Err(ConfigError(format!(
            "{name} names {}, which cannot be used ({error}): give it a readable text file",
            path.display()
        ))),
    };
    let named = token_file
        .map(|path| read("REMOTE_TASK_TOKEN_FILE", path))
        .transpose()?
        .flatten();
    let device = channels
        .device
        .as_deref()
        .map(|path| read("AG2_DEVICE_ENV", path))
        .transpose()?
        .flatten();

    if let Some(token) = named.as_ref().and_then(|(_, contents)| contents.token()) {
        return Ok(Found {
            token: token.to_owned(),
            file: named,
        });
    }
    if let Some(token) = env.peek_renamed("REMOTE_TASK_TOKEN", "AG2_REMOTE_TOKEN")
        && !unquote(&token).is_empty()
    {
        return Ok(Found {
            token: unquote(&token).to_owned(),
            file: None,
        });
    }
    let with_token = |file: Option<(PathBuf, EnvFile)>| {
        Some(Found {
            token: file.as_ref()?.1.assigned_token()?.to_owned(),
            file,
        })
    };
    if let Some(found) = with_token(env.file.clone().map(|file| (file.path, file.contents))) {
        return Ok(found);
    }
    if let Some(path) = token_file {
        env.lacks_token_file = named.is_none();
        let fault = if named.is_some() {
            "has no token in it"
        } else {
            "does not exist"
        };
        return Err(ConfigError(format!(
            "REMOTE_TASK_TOKEN_FILE names {}, which {fault}: write the line REMOTE_TASK_TOKEN=<token> there",
            path.display()
        )));
    }
    let lacks_device_file = channels.device.is_some() && device.is_none();
    if let Some(found) = with_token(device) {
        return Ok(found);
    }
    let channel = channels
        .channel
        .as_deref()
        .map(|path| read("CLAUDE_CONFIG_DIR", path))
        .transpose()?
        .flatten();
    with_token(channel).ok_or_else(|| {
        env.lacks_token_file = lacks_device_file;
        let paths = channels.paths().chain(env.file.as_ref().map(|file| &file.path));
        let looked_in: String = paths.map(|path| format!(", nor in {}", path.display())).collect();
        ConfigError(format!(
            "no token in the environment{looked_in}: run `remote-gateway-bridge setup`, set REMOTE_TASK_TOKEN_FILE \
             to a file that holds it, or set REMOTE_TASK_TOKEN. To try the bridge without one, run `remote-gateway-bridge sandbox`"
        ))
    })
}

impl TokenFile {
    /// The secret that the file holds now. `None` if it is missing or empty, as it may be in mid-swap.
    pub fn read(&self) -> Result<Option<SecretString>, String> {
        let read = if self.is_seats {
            EnvFile::read_private
        } else {
            EnvFile::read
        };
        let contents = read(&self.path)
            .map_err(|error| error.to_string())?
            .unwrap_or_default();
        let Some(token) = contents.token() else {
            return Ok(None);
        };
        if let Some(wrap) = contents.wrapped_token().filter(|wrap| !wrap.is_doubtful) {
            return Err(format!("its token {}", goes_on(wrap)));
        }
        let (url, secret) = token::split(token);
        if let Some(url) = url.or(contents.url())
            && !BaseUrl::parse(url).is_ok_and(|url| self.same_gateway.contains(&url))
        {
            return Err("it names another gateway, and moving to one needs a restart".to_owned());
        }
        token::secret(secret)
            .map(Some)
            .map_err(|why| format!("its token {why}"))
    }
}
