//! Brings a process to where it can take a prompt: started, with its session open, and in the right mode.

use std::process::Stdio;
use std::time::Duration;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    AgentCapabilities, ClientCapabilities, ClientSessionCapabilities, Error, ErrorCode,
    Implementation, InitializeRequest, InitializeResponse, NewSessionRequest, NoticeCapabilities,
    SessionId, SessionModeState, SetSessionModeRequest, SystemPrompt,
};
use gateway_bridge_core::turns::driver::{Job, Outcome};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::connection::{Connection, Loss, Message, read};
use super::update::Update;
use super::{trouble, wishes};
use crate::agent::launch::{DirectoryId, Launcher};
use crate::agent::turn::{Turn, not_started};
use crate::config::adapters::{self, Adapter};
use crate::config::exec::Protocol;
use crate::os::files;

/// For each request before the prompt. `npx` may first have to fetch the adapter.
const PATIENCE: Duration = Duration::from_secs(120);
/// What agents call their mode that asks, for one whose name for it is not known.
const ASKING_MODES: [&str; 3] = ["default", "ask", "read-only"];
/// Text that comes this soon after a turn's end was a part of its answer.
const TRAILING: Duration = Duration::from_secs(1);

/// An open session, and the process that has it.
pub struct Session {
    pub connection: Connection,
    pub id: SessionId,
    pub can: AgentCapabilities,
    pub adapter: Option<&'static Adapter>,
    /// The briefing that the agent has had.
    pub briefing: String,
    /// Its own slash commands, once it has listed them.
    pub commands: Option<Vec<String>>,
    /// Whether its text has been seen to come after its turn's end. `None` until a turn has shown that.
    pub trails: Option<bool>,
    directory: DirectoryId,
    /// The mode that it must be in for each prompt.
    mode: Option<String>,
    is_in_mode: bool,
}

/// Why a request has no result.
enum Fault {
    Cancelled,
    Refused(Error),
    Lost(Loss),
    /// The words follow the program's name.
    Other(String),
}

/// The reply to `session/new`, `session/resume` or `session/load`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opened {
    session_id: Option<SessionId>,
    modes: Option<SessionModeState>,
}

impl Session {
    /// Resumes the job's session if that can be done, and otherwise opens a new one.
    pub async fn open(turn: &Turn, directory: DirectoryId) -> Result<Self, Outcome> {
        let mut earlier = turn.job.session.clone();
        loop {
            let mut session = Self::start(turn, directory).await?;
            if let Err(fault) = session.initialize(turn).await {
                return Err(session.give_up(turn, fault).await);
            }
            match session.take_up(turn, earlier.as_deref()).await {
                Ok(()) => return session.renew(turn).await,
                // A session that crashes the agent must not keep its conversation from ever going on.
                Err(Fault::Lost(_) | Fault::Other(_)) if earlier.take().is_some() => {
                    session.connection.end().await
                }
                Err(fault) => return Err(session.give_up(turn, fault).await),
            }
        }
    }

    /// Whether this process can take the job's turn.
    pub fn suits(&mut self, job: &Job, directory: DirectoryId) -> bool {
        job.session.as_deref() == Some(&self.id.0)
            && self.directory == directory
            && self.connection.is_alive()
    }

    /// Sets the mode, unless the agent is known to be in it.
    pub async fn renew(mut self, turn: &Turn) -> Result<Self, Outcome> {
        if let Some(mode) = self.mode.clone().filter(|_| !self.is_in_mode) {
            let request = SetSessionModeRequest::new(self.id.clone(), mode.clone());
            if let Err(fault) = self
                .call::<IgnoredAny>(turn, "session/set_mode", request)
                .await
            {
                let fault = match fault {
                    Fault::Refused(error) if trouble::of_error(&error).is_none() => {
                        Fault::Other(format!(
                            "cannot be put in the mode {mode}: {}",
                            trouble::words(&error, "")
                        ))
                    }
                    fault => fault,
                };
                return Err(self.give_up(turn, fault).await);
            }
            self.is_in_mode = true;
        }
        self.connection.take_stderr();
        Ok(self)
    }

    /// Listens between turns. It returns only once the process is lost, and is safe to cancel.
    pub async fn idle(&mut self) {
        let since = Instant::now();
        while let Ok(message) = self.connection.next().await {
            let is_text = matches!(self.hear(message), Some(Update::Text(..)));
            if is_text && since.elapsed() < TRAILING {
                self.trails = Some(true);
            }
        }
    }

    /// Refuses a request, keeps what an update says of the session, and gives any other update.
    pub fn hear(&mut self, message: Message) -> Option<Update> {
        match message {
            Message::Request(id, method, _) if method == wishes::REQUEST => {
                wishes::dismiss(&self.connection, id)
            }
            Message::Request(id, ..) => self.connection.refuse(id, Error::method_not_found()),
            Message::Reply(..) => {}
            Message::Notification(method, parameters) => {
                match Update::parse(&method, &parameters, &self.id)? {
                    Update::Mode(mode) => self.is_in_mode = self.mode == mode,
                    Update::Commands(names) => self.commands = Some(names),
                    update => return Some(update),
                }
            }
        }
        None
    }

    pub fn is_claude(&self) -> bool {
        self.adapter == Some(&adapters::CLAUDE)
    }

    async fn start(turn: &Turn, directory: DirectoryId) -> Result<Self, Outcome> {
        let start = |launcher: &Launcher, _: &Job| {
            // An agent ignores an extra directory that is not there yet.
            let _ = files::make_directory(&launcher.settings.media.directory);
            let mut command =
                (launcher.exec.command).bare_command(&launcher.gateway.secrets_used());
            command.stderr(Stdio::piped());
            launcher.start(command)
        };
        Ok(Self {
            connection: Connection::new(turn.on_disk(start).await.map_err(not_started)?),
            id: SessionId::new(""),
            can: AgentCapabilities::default(),
            adapter: Adapter::run_by(&turn.launcher.exec.command),
            briefing: String::new(),
            commands: None,
            trails: None,
            directory,
            mode: None,
            is_in_mode: false,
        })
    }

    async fn initialize(&mut self, turn: &Turn) -> Result<(), Fault> {
        // Without notices, an agent puts its warnings in its answers.
        let notices = ClientSessionCapabilities::new().notices(NoticeCapabilities::new());
        let request = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(ClientCapabilities::new().session(notices))
            .client_info(Implementation::new(
                env!("CARGO_PKG_NAME"),
                env!("CARGO_PKG_VERSION"),
            ));
        let reply: InitializeResponse = self.call(turn, "initialize", request).await?;
        if reply.protocol_version != ProtocolVersion::V1 {
            let version = reply.protocol_version;
            return Err(Fault::Other(format!(
                "speaks version {version} of ACP, and the bridge only 1"
            )));
        }
        // A wrapper or `npx` hides which adapter it runs.
        self.adapter = (self.adapter).or(reply
            .agent_info
            .and_then(|info| Adapter::calling_itself(&info.name)));
        self.can = reply.agent_capabilities;
        self.trails =
            (self.adapter).and_then(|adapter| adapter.ends_with_its_reply.then_some(false));
        Ok(())
    }

    async fn take_up(&mut self, turn: &Turn, earlier: Option<&str>) -> Result<(), Fault> {
        let parameters = json!(self.parameters(turn));
        let method = match self.can.session_capabilities.resume {
            Some(_) => Some("session/resume"),
            None => self.can.load_session.then_some("session/load"),
        };
        if let Some((earlier, method)) = earlier.zip(method) {
            let mut parameters = parameters.clone();
            parameters["sessionId"] = earlier.into();
            self.id = SessionId::new(earlier);
            match self.call::<Option<Opened>>(turn, method, parameters).await {
                Ok(opened) => {
                    self.choose_mode(turn, opened.unwrap_or_default().modes)?;
                    return self.guess_mode(turn).await;
                }
                Err(Fault::Refused(error)) if trouble::of_error(&error).is_none() => {}
                Err(fault) => return Err(fault),
            }
        }
        let opened: Opened = self.call(turn, "session/new", parameters).await?;
        self.id = (opened.session_id).ok_or(Fault::Other("named no session".to_owned()))?;
        self.choose_mode(turn, opened.modes)?;
        self.forestall_title(turn).await
    }

    /// Codex has a second thread make a title from the first message. That thread may write files without asking, and
    /// any sender's text can steer it. A session that has a title gets no such thread.
    async fn forestall_title(&mut self, turn: &Turn) -> Result<(), Fault> {
        if self.adapter != Some(&adapters::CODEX) {
            return Ok(());
        }
        let title = json!({"sessionId": self.id, "title": "A chat through remote-gateway-bridge"});
        match (self.call::<IgnoredAny>(turn, "session/set_title", title)).await {
            Err(Fault::Refused(error)) if error.code == ErrorCode::MethodNotFound => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// All three ways to open a session take these.
    fn parameters(&mut self, turn: &Turn) -> NewSessionRequest {
        let (launcher, job, can) = (&turn.launcher, &turn.job, &self.can.session_capabilities);
        let mut request = NewSessionRequest::new(&launcher.exec.directory.path);
        // It holds every room's files, and the agent reads such a directory unasked.
        if job.is_owners && can.additional_directories.is_some() {
            request.additional_directories = vec![launcher.settings.media.directory.clone()];
        }
        if can.system_prompt.is_some() && !job.briefing.is_empty() {
            request.system_prompt = Some(SystemPrompt::new(vec![job.briefing.clone().into()]));
            self.briefing.clone_from(&job.briefing);
        }
        if self.is_claude() {
            let retries =
                json!({"emitRawSDKMessages": [{"type": "system", "subtype": "api_retry"}]});
            request.meta = Some([("claudeCode".to_owned(), retries)].into_iter().collect());
        }
        request
    }

    fn choose_mode(&mut self, turn: &Turn, modes: Option<SessionModeState>) -> Result<(), Fault> {
        let offered = modes.into_iter().flat_map(|modes| modes.available_modes);
        let offered: Vec<_> = offered.map(|mode| mode.id.to_string()).collect();
        let is_offered = |mode: &&str| offered.iter().any(|id| id == mode);
        let chosen = match &turn.launcher.exec.protocol {
            Protocol::Acp { mode } => mode.as_deref(),
            Protocol::Plain => None,
        };
        let mode = chosen
            .or(self.adapter.and_then(|adapter| adapter.asking_mode))
            .or(ASKING_MODES.into_iter().find(is_offered));
        let offer = || {
            format!(
                "Choose one of its modes with --acp-mode: {}",
                offered.join(", ")
            )
        };
        match mode {
            _ if offered.is_empty() => {}
            Some(mode) if is_offered(&mode) => {}
            Some(mode) => return Err(Fault::Other(format!("has no mode {mode}. {}", offer()))),
            None => {
                return Err(Fault::Other(format!(
                    "has no mode that is known to ask. {}",
                    offer()
                )));
            }
        }
        (self.mode, self.is_in_mode) = (mode.map(str::to_owned), false);
        Ok(())
    }

    /// An agent need not list its modes again when it resumes, and may be back in one that asks nothing.
    async fn guess_mode(&mut self, turn: &Turn) -> Result<(), Fault> {
        let mut guesses = ASKING_MODES.into_iter();
        while let (None, Some(mode)) = (&self.mode, guesses.next()) {
            let request = SetSessionModeRequest::new(self.id.clone(), mode);
            match (self.call::<IgnoredAny>(turn, "session/set_mode", request)).await {
                Ok(_) => (self.mode, self.is_in_mode) = (Some(mode.to_owned()), true),
                Err(Fault::Refused(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    /// What the agent says meanwhile, such as the history that `session/load` replays, is no part of any turn.
    async fn call<T: DeserializeOwned>(
        &mut self,
        turn: &Turn,
        method: &str,
        parameters: impl Serialize,
    ) -> Result<T, Fault> {
        let asked = self.connection.request(method, parameters);
        let reply = async {
            loop {
                match self.connection.next().await.map_err(Fault::Lost)? {
                    Message::Reply(id, reply) if id == asked => {
                        return reply.map_err(Fault::Refused);
                    }
                    message => drop(self.hear(message)),
                }
            }
        };
        let other = |how| Fault::Other(format!("{how} {method}. Does it speak ACP?"));
        tokio::select! {
            biased;
            () = turn.cancel.cancelled() => Err(Fault::Cancelled),
            () = sleep(PATIENCE) => Err(other("did not answer")),
            reply = reply => read(&reply?).ok_or_else(|| other("gave an unreadable answer to")),
        }
    }

    /// No prompt has been sent, so the turn can be tried again.
    async fn give_up(mut self, turn: &Turn, fault: Fault) -> Outcome {
        let (launcher, program) = (&turn.launcher, &turn.launcher.exec.command.program);
        let gone = match fault {
            Fault::Lost(Loss::Gone) => self.connection.how_it_went().await,
            _ => "sent a line that is too long".to_owned(),
        };
        self.connection.end().await;
        let stderr = self.connection.take_stderr();
        let outcome = match fault {
            Fault::Cancelled => Outcome::Cancelled(String::new()),
            Fault::Refused(error) => {
                let words = trouble::words(&error, "");
                match trouble::of_error(&error) {
                    Some(why) => Outcome::Unable {
                        why,
                        words: launcher.reason(&words),
                        has_acted: false,
                    },
                    None => not_started(
                        launcher.with_reason(&format!("{program} opened no session"), &words),
                    ),
                }
            }
            Fault::Lost(_) => not_started(
                launcher.with_reason(&format!("{program} {gone} as it started"), &stderr),
            ),
            Fault::Other(how) => not_started(format!("{program} {}", launcher.reason(&how))),
        };
        turn.keep_transcript(stderr).await;
        outcome
    }
}
