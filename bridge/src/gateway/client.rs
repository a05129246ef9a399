//! What every request has in common: the bearer, a limit on silence and a limit on size.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Uri};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::failure::request_failure;
use super::meter::{Extent, Meter};
use super::payload::Payload;
use super::pool::{Client, Pool, send_alone};
use super::{Failure, Reply, Secrets};
use crate::clock::Clock;
use crate::config::{Credential, HttpSettings, TokenFile};
use crate::os::threads::{Shared, blocking};
use gateway_bridge_core::wire::token::BaseUrl;

/// Ample for any reply but a poll's or a download's.
const SMALL_REPLY: u64 = 1 << 20;
/// Enough of an error page to tell whose it is.
const ERROR_PAGE: u64 = 64 << 10;

type Response = hyper::Response<hyper::body::Incoming>;

/// The way to the gateway.
pub struct Gateway {
    pub(super) base: BaseUrl,
    secret: Shared<SecretString>,
    used: Shared<Secrets>,
    token_file: Option<TokenFile>,
    pub(super) pool: Pool,
    pub(super) clock: Arc<dyn Clock>,
}

pub(super) struct Request {
    pub route: &'static str,
    pub url: Url,
    /// With one, the request is a POST.
    pub body: Option<Payload>,
    /// How long it may go without progress.
    pub patience: Duration,
    pub limit: u64,
    pub signed: bool,
    pub is_safe_to_repeat: bool,
}

impl Request {
    pub fn get(route: &'static str, url: Url, patience_s: u64) -> Self {
        Self {
            route,
            url,
            body: None,
            patience: Duration::from_secs(patience_s),
            limit: SMALL_REPLY,
            signed: true,
            is_safe_to_repeat: true,
        }
    }

    pub fn post(route: &'static str, url: Url, patience_s: u64, body: &Value) -> Self {
        Self {
            body: Some(body.to_string().into_bytes().into()),
            ..Self::get(route, url, patience_s)
        }
    }
}

/// What came of a request that is not safe to repeat.
pub(super) enum Delivery {
    Replied(Reply),
    /// The reply began as a success, and broke off.
    CutShort(Failure),
    /// The gateway surely does not have it.
    Unsent(Failure),
}

/// A request from its start to the end of its reply.
struct Exchange<'a> {
    gateway: &'a Gateway,
    client: Arc<Client>,
    meter: Meter,
    _hold: Option<Box<dyn Send + Sync>>,
}

/// A reply whose body is still to come.
pub(crate) struct Incoming<'a> {
    exchange: Exchange<'a>,
    response: Response,
    limit: u64,
    size: u64,
}

impl Gateway {
    /// Makes no request.
    pub fn new(
        credential: &Credential,
        settings: &HttpSettings,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Self> {
        let mut used = Secrets::default();
        used.add(&credential.secret);
        Ok(Self {
            used: Shared::new(used),
            token_file: credential.file.clone(),
            base: credential.url.clone(),
            secret: Shared::new(credential.secret.clone()),
            pool: Pool::new(&credential.url, settings)?,
            clock,
        })
    }

    /// The bearer in use.
    pub fn secret(&self) -> SecretString {
        self.secret.lock().clone()
    }

    /// Uses another bearer from now on.
    pub fn set_secret(&self, secret: SecretString) {
        self.used.lock().add(&secret);
        *self.secret.lock() = secret;
    }

    /// Every bearer used since the start.
    pub(crate) fn secrets_used(&self) -> Secrets {
        self.used.lock().clone()
    }

    /// Those, and the one in the token file, which may be waiting for the present one to be revoked.
    pub(super) async fn secrets(&self) -> Secrets {
        let mut secrets = self.secrets_used();
        if let Some(file) = self.token_file.clone()
            && let Ok(Some(next)) = blocking(move || file.read()).await
        {
            secrets.add(&next);
        }
        secrets
    }

    /// Makes the next request on a new connection.
    pub fn reconnect(&self) {
        self.pool.renew(&self.pool.client());
    }

    pub(super) async fn send(&self, request: Request) -> Result<Reply, Failure> {
        self.open(request).await?.into_reply().await
    }

    /// Makes a request, and waits for the start of its reply.
    pub(super) async fn open(&self, request: Request) -> Result<Incoming<'_>, Failure> {
        let (exchange, limit) = (Exchange::new(self, &request), request.limit);
        let response = exchange.guard(exchange.ask(request)).await?;
        Ok(exchange.receive(response, limit))
    }

    /// Makes a request that is not safe to repeat. An error means what its failure does.
    pub(super) async fn send_once(&self, mut request: Request) -> Result<Delivery, Failure> {
        request.is_safe_to_repeat = false;
        let (exchange, limit) = (Exchange::new(self, &request), request.limit);
        let outcome = exchange.guard(exchange.ask(request)).await;
        let was_whole = exchange.meter.extent() == Extent::Whole;
        let reply = match outcome {
            Ok(response) => exchange.receive(response, limit).into_reply().await,
            Err(failure) if was_whole || failure.was_surely_not_acted_on() => return Err(failure),
            Err(failure) => Err(failure),
        };
        Ok(match reply {
            Ok(reply) => match self.check(&reply).err() {
                Some(failure) if failure.is_final() || failure.was_surely_not_acted_on() => {
                    Delivery::Replied(reply)
                }
                failure if !was_whole || reply.shows_gateway_was_not_reached() => {
                    Delivery::Unsent(failure.unwrap_or(Failure::BadReply))
                }
                _ => Delivery::Replied(reply),
            },
            Err(failure) if was_whole => Delivery::CutShort(failure),
            Err(failure) => Delivery::Unsent(failure),
        })
    }

    pub(super) fn check(&self, reply: &Reply) -> Result<(), Failure> {
        reply.failure(self.clock.unix_now()).map_or(Ok(()), Err)
    }

    /// A name from the reply, if it is fit to be shown.
    pub(super) fn name_in(&self, reply: &Reply, key: &str) -> Option<String> {
        let secret = self.secret();
        reply.name(
            key,
            &format!("{}|{}", self.base, secret.expose_secret()),
            secret.expose_secret(),
        )
    }
}

impl<'a> Exchange<'a> {
    fn new(gateway: &'a Gateway, request: &Request) -> Self {
        Self {
            _hold: gateway.clock.hold(request.route),
            client: gateway.pool.client(),
            meter: Meter::new(request.patience),
            gateway,
        }
    }

    async fn guard<T>(&self, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let outcome = self.meter.guard(step).await;
        if matches!(
            outcome,
            Err(Failure::Timeout | Failure::Tls(_) | Failure::Certificate(..))
        ) {
            self.gateway.pool.renew(&self.client);
        }
        outcome
    }

    async fn ask(&self, request: Request) -> Result<Response, Failure> {
        let head = self.head(&request)?;
        let Some(payload) = request.body else {
            return self.client.send(head.map(|()| Full::default())).await;
        };
        if let Some(body) = payload.if_small().filter(|_| request.is_safe_to_repeat) {
            return self.client.send(head.map(|()| Full::new(body))).await;
        }
        // A kept connection may have died unnoticed, which looks just like a gateway that took a request and gave no
        // reply. A new one also has a socket whose queue holds only this body.
        let (stream, socket) = self.client.connector.connect(head.uri()).await?;
        self.meter.note_progress();
        let (pieces, body) = payload.channel();
        let feed = async {
            payload
                .send(pieces, socket, request.is_safe_to_repeat, &self.meter)
                .await?;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = send_alone(stream, head.map(|()| body)) => outcome,
            outcome = feed => outcome,
        }
    }

    fn head(&self, request: &Request) -> Result<hyper::Request<()>, Failure> {
        const JSON: HeaderValue = HeaderValue::from_static("application/json");
        let mut head = hyper::Request::new(());
        *head.uri_mut() =
            Uri::try_from(request.url.as_str()).map_err(|error| request_failure(&error))?;
        if request.body.is_some() {
            *head.method_mut() = Method::POST;
            head.headers_mut().insert(CONTENT_TYPE, JSON);
        }
        if request.signed {
            let bearer = format!("Bearer {}", self.gateway.secret().expose_secret());
            let mut bearer =
                HeaderValue::try_from(bearer).map_err(|error| request_failure(&error))?;
            bearer.set_sensitive(true);
            head.headers_mut().insert(AUTHORIZATION, bearer);
        }
        head.headers_mut().insert(ACCEPT, JSON);
        self.client.connector.add_headers(head.headers_mut());
        Ok(head)
    }

    fn receive(self, response: Response, limit: u64) -> Incoming<'a> {
        Incoming {
            exchange: self,
            response,
            limit,
            size: 0,
        }
    }
}

impl Incoming<'_> {
    /// The length that the reply announces, unless that is past its limit.
    pub fn length(&self) -> Result<Option<u64>, Failure> {
        match self.response.size_hint().exact() {
            Some(left) if self.size + left > self.limit => Err(Failure::TooLarge(self.limit)),
            left => Ok(left.map(|left| self.size + left)),
        }
    }

    /// The next part of the body, or `None` at its end.
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        let next = async {
            // Only trailers hold no data, and they come last.
            let frame = self.response.frame().await.transpose();
            let frame = frame.map_err(|error| request_failure(&error))?;
            Ok(frame.and_then(|frame| frame.into_data().ok()))
        };
        let chunk = self.exchange.guard(next).await?;
        let size = chunk.as_ref().map_or(0, Bytes::len) as u64;
        self.exchange.meter.count(size);
        self.size += size;
        if self.size > self.limit {
            return Err(Failure::TooLarge(self.limit));
        }
        Ok(chunk)
    }

    /// Waits for something on this machine. That time is not counted as the gateway's silence.
    pub(super) async fn pause_for<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let start = tokio::time::Instant::now();
        let outcome = wait.await;
        self.exchange.meter.excuse(start.elapsed());
        outcome
    }

    pub(super) fn is_success(&self) -> bool {
        self.response.status().is_success()
    }

    pub(super) async fn into_reply(mut self) -> Result<Reply, Failure> {
        let mut body = Vec::new();
        if self.is_success() {
            self.length()?;
            while let Some(chunk) = self.next_chunk().await? {
                body.extend_from_slice(&chunk);
            }
        } else {
            self.limit = u64::MAX;
            // An error's status stands even if its page is cut off.
            while self.size <= ERROR_PAGE
                && let Ok(Some(chunk)) = self.next_chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        }
        Ok(Reply {
            status: self.response.status().as_u16(),
            headers: std::mem::take(self.response.headers_mut()),
            body,
        })
    }
}
