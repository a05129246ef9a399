//! The connections, and the policy that every one of them follows.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use reqwest::Client;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use secrecy::ExposeSecret;

use super::dns::Resolver;
use crate::config::{HttpSettings, Proxy};
use crate::os::threads::Shared;
use gateway_bridge_core::wire::token::BaseUrl;

/// Beyond the name lookup. It ends before a poll's, result's or message's deadline, so that the cause is named.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Under the minute after which load balancers commonly drop an idle connection unannounced.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// Kept-alive connections to the gateway, which can be abandoned all at once.
pub struct Pool {
    base: BaseUrl,
    settings: HttpSettings,
    resolver: Resolver,
    client: Shared<Arc<Client>>,
}

impl Pool {
    /// Fails if there are no certificates to trust.
    pub fn new(base: &BaseUrl, settings: &HttpSettings) -> anyhow::Result<Self> {
        let resolver = Resolver::new(settings.dns_timeout);
        let client = Shared::new(Arc::new(build(base, settings, &resolver)?));
        Ok(Self {
            base: base.clone(),
            settings: settings.clone(),
            resolver,
            client,
        })
    }

    /// The client in use.
    pub fn client(&self) -> Arc<Client> {
        self.client.lock().clone()
    }

    /// Abandons the connections of `suspect`, unless that has been done. After one has gone silent, its idle
    /// siblings would each cost a whole deadline too. Certificates and the system's proxy are read afresh.
    pub fn renew(&self, suspect: &Arc<Client>) {
        let mut current = self.client.lock();
        if Arc::ptr_eq(&current, suspect) {
            match build(&self.base, &self.settings, &self.resolver) {
                Ok(client) => *current = Arc::new(client),
                Err(error) => tracing::debug!("keeping the old connections: {error:#}"),
            }
        }
    }
}

fn build(base: &BaseUrl, settings: &HttpSettings, resolver: &Resolver) -> anyhow::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(settings.user_agent.clone())
        .default_headers(HeaderMap::from_iter([(
            ACCEPT,
            HeaderValue::from_static("application/json"),
        )]))
        // A redirect would take the bearer along, and turn a posted result into an empty GET.
        .redirect(reqwest::redirect::Policy::none())
        .dns_resolver(resolver.clone())
        .pool_idle_timeout(IDLE_TIMEOUT);
    if let Some(lookup) = settings.dns_timeout {
        builder = builder.connect_timeout(lookup + CONNECT_TIMEOUT);
    }
    builder = match &settings.proxy {
        Proxy::Direct => builder.no_proxy(),
        Proxy::System => builder,
        Proxy::Via { url, .. } => builder
            .proxy(reqwest::Proxy::all(url.expose_secret()).map_err(reqwest::Error::without_url)?),
    };
    let uses_tls = base.url().scheme() == "https"
        || matches!(settings.proxy, Proxy::Via { uses_tls: true, .. });
    builder = match &settings.extra_roots {
        // Plain HTTP must work on a machine with no certificates at all.
        _ if !uses_tls => builder.tls_certs_only([]),
        Some(file) => builder.tls_backend_preconfigured(super::tls::config(file)?),
        None => builder,
    };
    builder.build().context(
        "no certificates to trust: install the ca-certificates package, or set SSL_CERT_FILE",
    )
}
