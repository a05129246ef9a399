//! What every request has in common: the bearer, a deadline and a size limit.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::failure::failure_of;
use super::pool::Pool;
use super::{Failure, Reply, Secrets};
use crate::clock::Clock;
use crate::config::{Credential, HttpSettings, TokenFile};
use crate::os::threads::{Shared, blocking};
use gateway_bridge_core::wire::token::BaseUrl;

/// Ample for any reply but a poll's or a download's.
const SMALL_REPLY: u64 = 1 << 20;
/// Enough of an error page to tell whose it is.
const ERROR_PAGE: u64 = 64 << 10;
/// Bytes a second. With a fixed deadline, a long answer on such a link would be cut off at every try.
const SLOW_UPLINK: u64 = 32 << 10;

/// The way to the gateway.
pub struct Gateway {
    pub(super) base: BaseUrl,
    secret: Shared<SecretString>,
    used: Shared<Secrets>,
    token_file: Option<TokenFile>,
    pool: Pool,
    pub(super) clock: Arc<dyn Clock>,
}

pub(super) struct Request {
    pub route: &'static str,
    pub url: Url,
    /// With one, the request is a POST.
    pub body: Option<Vec<u8>>,
    pub deadline: Duration,
    pub limit: u64,
    pub signed: bool,
}

impl Request {
    pub fn get(route: &'static str, url: Url, deadline_s: u64) -> Self {
        Self {
            route,
            url,
            body: None,
            deadline: Duration::from_secs(deadline_s),
            limit: SMALL_REPLY,
            signed: true,
        }
    }

    pub fn post(route: &'static str, url: Url, deadline_s: u64, body: &Value) -> Self {
        let body = body.to_string().into_bytes();
        let sending_s = body.len() as u64 / SLOW_UPLINK;
        Self {
            body: Some(body),
            ..Self::get(route, url, deadline_s + sending_s)
        }
    }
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
        let _hold = self.clock.hold(request.route);
        let client = self.pool.client();
        let outcome = self.exchange(&client, request).await;
        if matches!(
            outcome,
            Err(Failure::Timeout | Failure::Tls(_) | Failure::Certificate(..))
        ) {
            self.pool.renew(&client);
        }
        outcome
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

    async fn exchange(&self, client: &reqwest::Client, request: Request) -> Result<Reply, Failure> {
        let mut builder = match request.body {
            Some(body) => client
                .post(request.url)
                .header(CONTENT_TYPE, "application/json")
                .body(body),
            None => client.get(request.url),
        };
        if request.signed {
            builder = builder.bearer_auth(self.secret().expose_secret());
        }
        let mut response = builder
            .timeout(request.deadline)
            .send()
            .await
            .map_err(failure_of)?;

        let succeeded = response.status().is_success();
        let limit = if succeeded { request.limit } else { ERROR_PAGE };
        if succeeded
            && response
                .content_length()
                .is_some_and(|length| length > limit)
        {
            return Err(Failure::TooLarge(limit));
        }
        let mut body = Vec::new();
        while body.len() as u64 <= limit {
            match response.chunk().await {
                Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                Err(error) if succeeded => return Err(failure_of(error)),
                // An error's status stands even if its page is cut off.
                Ok(None) | Err(_) => break,
            }
        }
        if succeeded && body.len() as u64 > limit {
            return Err(Failure::TooLarge(limit));
        }
        Ok(Reply {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_body_has_time_to_cross_a_slow_link() {
        let url = Url::parse("https://gateway.example").unwrap();
        let deadline = |size| {
            Request::post("result", url.clone(), 35, &"a".repeat(size).into())
                .deadline
                .as_secs()
        };
        assert_eq!([deadline(1000), deadline(1 << 20)], [35, 35 + 32]);
    }
}
