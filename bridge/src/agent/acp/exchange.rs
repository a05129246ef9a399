//! One prompt, from its sending to its outcome.

use std::time::Duration;

use agent_client_protocol_schema::v1::{
    CancelNotification, ContentBlock, Error, ErrorCode, PromptRequest, PromptResponse, StopReason,
};
use gateway_bridge_core::disk::RESULT_LIMIT;
use gateway_bridge_core::turns::driver::{Inability, Outcome, Report, Work};
use tokio::time::{Instant, timeout};

use super::connection::{Loss, Message, read};
use super::session::Session;
use super::update::Update;
use super::wishes::{self, Wishes};
use super::{prompt, trouble};
use crate::agent::turn::Turn;

/// Text can trail the prompt's reply. This is the silence that ends the wait for it: usually, and where there is
/// reason to expect some.
const QUIET: Duration = Duration::from_millis(2);
const QUIET_IF_EXPECTED: Duration = Duration::from_millis(250);
const LONGEST_TRAIL: Duration = Duration::from_secs(2);
/// Claude would retry for three minutes, while the status said that all is well.
const MOST_RETRIES: u32 = 3;
const AT_ITS_LIMIT: &str = "\n\n(The agent stopped here, at its limit for one turn.)";

/// What a turn has left of the session's process.
#[derive(PartialEq)]
pub enum Aftermath {
    /// It can take another turn.
    Fit,
    Ended,
    /// It has been ended, and never took the prompt. Claude's adapter outlives the process that has its session.
    SessionWasGone,
}

pub async fn run(session: &mut Session, turn: &mut Turn) -> (Outcome, Aftermath) {
    let blocks = prompt::blocks(session, turn).await;
    let mut exchange = Exchange {
        session,
        turn,
        wishes: Wishes::default(),
        speech: Speech::default(),
        has_acted: false,
        is_announced: false,
        is_broken: false,
        retries: 0,
    };
    let ending = exchange.follow(blocks).await;
    exchange.conclude(ending).await
}

struct Exchange<'a> {
    session: &'a mut Session,
    turn: &'a mut Turn,
    wishes: Wishes,
    speech: Speech,
    has_acted: bool,
    is_announced: bool,
    /// See [`Update::Broken`].
    is_broken: bool,
    /// Of requests to the model, since the last that worked.
    retries: u32,
}

enum Ending {
    /// The reason is `None` if it is of a kind that is not known.
    Replied(Result<Option<StopReason>, Error>),
    Cancelled,
    Gone,
    TooLong,
    Retrying(Inability, Option<u64>),
}

/// What the agent has said.
#[derive(Default)]
struct Speech {
    /// Since its last tool call.
    latest: String,
    /// The last that it said before that.
    earlier: String,
    message: Option<String>,
}

impl Exchange<'_> {
    async fn follow(&mut self, blocks: Vec<ContentBlock>) -> Ending {
        if self.turn.cancel.is_cancelled() {
            return Ending::Cancelled;
        }
        let id = self.session.id.clone();
        if self.turn.job.session.as_deref() == Some(&id.0) {
            self.announce().await;
        }
        let asked = (self.session.connection)
            .request("session/prompt", PromptRequest::new(id.clone(), blocks));
        let mut is_cancelled = false;
        let ending = loop {
            let connection = &mut self.session.connection;
            let message = tokio::select! {
                biased;
                () = self.turn.kill.cancelled() => return Ending::Cancelled,
                () = self.turn.cancel.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    connection.notify("session/cancel", CancelNotification::new(id.clone()));
                    self.wishes.dismiss_all(connection);
                    continue;
                }
                Some((number, permission)) = self.turn.decisions.recv() => {
                    self.wishes.decide(connection, number, permission);
                    continue;
                }
                message = connection.next() => message,
            };
            let heard = match message {
                Ok(Message::Reply(id, reply)) if id == asked => {
                    let reason =
                        |json: Box<_>| read::<PromptResponse>(&json).map(|reply| reply.stop_reason);
                    Err(Ending::Replied(reply.map(reason)))
                }
                Ok(Message::Request(id, method, parameters))
                    if method == wishes::REQUEST && !is_cancelled =>
                {
                    if let Some(wish) = self.wishes.open(connection, id, &parameters) {
                        self.begin_tool().await;
                        self.turn.report(Report::Wants(wish)).await;
                    }
                    Ok(())
                }
                Ok(message) => self.hear(message).await,
                Err(Loss::Gone) => Err(Ending::Gone),
                Err(Loss::LineTooLong) => Err(Ending::TooLong),
            };
            if let Err(ending) = heard {
                break ending;
            }
        };
        self.wishes.dismiss_all(&self.session.connection);
        match ending {
            _ if is_cancelled => Ending::Cancelled,
            Ending::Replied(Ok(reason)) if reason != Some(StopReason::Cancelled) => {
                self.trail().await.err().unwrap_or(ending)
            }
            ending => ending,
        }
    }

    async fn trail(&mut self) -> Result<(), Ending> {
        let start = Instant::now();
        while start.elapsed() < LONGEST_TRAIL {
            let is_expected = self.session.trails != Some(false) || self.speech.latest.is_empty();
            let quiet = if is_expected {
                QUIET_IF_EXPECTED
            } else {
                QUIET
            };
            let Ok(Ok(message)) = timeout(quiet, self.session.connection.next()).await else {
                break;
            };
            let before = self.speech.latest.len();
            self.hear(message).await?;
            if self.speech.latest.len() > before {
                self.session.trails = Some(true);
            }
        }
        self.session.trails.get_or_insert(false);
        Ok(())
    }

    async fn hear(&mut self, message: Message) -> Result<(), Ending> {
        let news = match self.session.hear(message) {
            Some(Update::Text(text, message)) => {
                // An agent that cannot work says why in one piece.
                if !self.speech.latest.is_empty() && !self.is_broken {
                    self.announce().await;
                }
                self.retries = 0;
                return self.speech.add(&text, message);
            }
            Some(Update::ToolBegun(call)) => {
                self.begin_tool().await;
                call.map_or(Some((Work::Other, String::new())), |call| {
                    self.wishes.note(*call)
                })
            }
            Some(Update::ToolChanged(call)) => {
                self.has_acted = true;
                self.wishes.note(*call)
            }
            // Once it has acted, the turn cannot be run again, so the agent's own retries are its only chance.
            Some(Update::Retrying(status)) if !self.has_acted => {
                self.retries += 1;
                let why = trouble::of_status(status).filter(|_| self.retries >= MOST_RETRIES);
                return why.map_or(Ok(()), |why| Err(Ending::Retrying(why, status)));
            }
            Some(Update::Broken) => {
                self.is_broken = true;
                self.speech.pause();
                None
            }
            _ => None,
        };
        if let Some((work, title)) = news {
            self.turn.report(Report::Working(work, title)).await;
        }
        Ok(())
    }

    async fn begin_tool(&mut self) {
        self.has_acted = true;
        self.speech.pause();
        self.announce().await;
    }

    /// A new session is named only once it works. One that never had a turn may not be there to resume.
    async fn announce(&mut self) {
        if !std::mem::replace(&mut self.is_announced, true) {
            self.turn
                .report(Report::Opened(self.session.id.to_string()))
                .await;
        }
    }

    async fn conclude(mut self, ending: Ending) -> (Outcome, Aftermath) {
        let aftermath = match &ending {
            Ending::Replied(Ok(_)) if !self.is_broken => Aftermath::Fit,
            Ending::Replied(Err(error))
                if error.code == ErrorCode::ResourceNotFound && !self.has_acted =>
            {
                Aftermath::SessionWasGone
            }
            _ => Aftermath::Ended,
        };
        let gone = match ending {
            Ending::Gone => self.session.connection.how_it_went().await,
            _ => String::new(),
        };
        if aftermath != Aftermath::Fit {
            // Codex's commands run on after a cancel, and a new process reads a mended login.
            self.session.connection.end().await;
        } else if self.has_acted {
            self.session.connection.child.release_detached().await;
        }
        let stderr = self.session.connection.take_stderr();
        let outcome = self.outcome(ending, &gone, &stderr);
        if !matches!(
            outcome,
            Outcome::Unable {
                has_acted: false,
                ..
            }
        ) {
            self.announce().await;
        }
        if !matches!(&outcome, Outcome::Answered(text) if !text.trim().is_empty()) {
            self.turn.keep_transcript(stderr).await;
        }
        (outcome, aftermath)
    }

    fn outcome(&mut self, ending: Ending, gone: &str, stderr: &str) -> Outcome {
        let (launcher, speech) = (&self.turn.launcher, std::mem::take(&mut self.speech));
        let failure = |why, words: &str| match why {
            Some(why) => Outcome::Unable {
                why,
                words: launcher.reason(words),
                has_acted: self.has_acted,
            },
            None => Outcome::Failed(launcher.with_reason("failed", words)),
        };
        match ending {
            Ending::Cancelled | Ending::Replied(Ok(Some(StopReason::Cancelled))) => {
                Outcome::Cancelled(speech.last())
            }
            Ending::TooLong => Outcome::TooLong,
            Ending::Gone => Outcome::Failed(launcher.with_reason(gone, stderr)),
            Ending::Retrying(why, Some(status)) => failure(
                Some(why),
                &format!("Its model keeps answering with HTTP status {status}."),
            ),
            Ending::Retrying(why, None) => failure(Some(why), "Its model cannot be reached."),
            Ending::Replied(Err(error)) => failure(
                trouble::of_error(&error),
                &trouble::words(&error, &speech.latest),
            ),
            Ending::Replied(Ok(_)) if self.is_broken => {
                failure(trouble::of_words(&speech.latest), &speech.latest)
            }
            Ending::Replied(Ok(Some(StopReason::Refusal))) if speech.latest.trim().is_empty() => {
                Outcome::Failed("refused to go on".to_owned())
            }
            // The answer is not whole, and must not pass for one that is.
            Ending::Replied(Ok(Some(StopReason::MaxTokens | StopReason::MaxTurnRequests))) => {
                let mut text = speech.last();
                text.truncate(text.floor_char_boundary(RESULT_LIMIT as usize - AT_ITS_LIMIT.len()));
                Outcome::Answered(text + AT_ITS_LIMIT)
            }
            Ending::Replied(Ok(_)) => Outcome::Answered(speech.last()),
        }
    }
}

impl Speech {
    fn add(&mut self, text: &str, message: Option<String>) -> Result<(), Ending> {
        let is_another = message.is_some() && self.message.is_some() && message != self.message;
        let gap = if is_another && !self.latest.is_empty() {
            "\n\n"
        } else {
            ""
        };
        if (self.latest.len() + gap.len() + text.len()) as u64 > RESULT_LIMIT {
            return Err(Ending::TooLong);
        }
        self.latest.extend([gap, text]);
        self.message = message;
        Ok(())
    }

    /// What was said so far was talk, and no answer.
    fn pause(&mut self) {
        let talk = std::mem::take(&mut self.latest);
        if !talk.trim().is_empty() {
            self.earlier = talk;
        }
    }

    /// An agent may give its answer, make one more call and say no more.
    fn last(self) -> String {
        match self.latest.trim() {
            "" => self.earlier,
            _ => self.latest,
        }
    }
}
