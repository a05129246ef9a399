//! The connections, and the policy that every one of them follows.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::http::Extensions;
use hyper_util::client::legacy::connect::{Connection, HttpInfo};
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Client, ClientBuilder};
use secrecy::ExposeSecret;
use tokio::sync::mpsc;
use tower::util::MapResponseLayer;

use super::dns::Resolver;
use crate::config::{HttpSettings, Proxy};
use crate::os::sockets::Ends;
use crate::os::threads::Shared;
use gateway_bridge_core::wire::token::BaseUrl;

/// Beyond the name lookup. It ends before a poll's, result's or message's deadline, so that the cause is named.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Under the minute after which load balancers commonly drop an idle connection unannounced.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

tokio::task_local! {
    /// Hears of the connection that [`Pool::unshared_client`] makes, which it does in its caller's task.
    pub static ON_CONNECT: mpsc::Sender<Option<Ends>>;
}

/// Kept-alive connections to the gateway, which can be abandoned all at once.
pub struct Pool {
    base: BaseUrl,
    settings: HttpSettings,
    resolver: Resolver,
    client: Shared<Arc<Client>>,
    /// Made when it is first needed, since it reads the certificates again.
    unshared: Shared<Option<Client>>,
}

impl Pool {
    /// Fails if there are no certificates to trust.
    pub fn new(base: &BaseUrl, settings: &HttpSettings) -> anyhow::Result<Self> {
        let resolver = Resolver::new(settings.dns_timeout);
        let client = Shared::new(Arc::new(build(base, settings, &resolver, kept_alive())?));
        Ok(Self {
            base: base.clone(),
            settings: settings.clone(),
            resolver,
            client,
            unshared: Shared::default(),
        })
    }

    /// The client in use.
    pub fn client(&self) -> Arc<Client> {
        self.client.lock().clone()
    }

    /// A client that makes a new connection for each request. A kept one may have died unnoticed, and that looks
    /// just like a gateway that took a request and gave no reply.
    pub fn unshared_client(&self) -> anyhow::Result<Client> {
        let mut unshared = self.unshared.lock();
        if let Some(client) = &*unshared {
            return Ok(client.clone());
        }
        let builder = Client::builder()
            .pool_max_idle_per_host(0)
            .connector_layer(MapResponseLayer::new(announce));
        let client = build(&self.base, &self.settings, &self.resolver, builder)?;
        Ok(unshared.insert(client).clone())
    }

    /// Abandons the connections of `suspect`, unless that has been done. After one has gone silent, its idle
    /// siblings would each cost a whole deadline too. Certificates and the system's proxy are read afresh.
    pub fn renew(&self, suspect: &Arc<Client>) {
        let mut current = self.client.lock();
        if Arc::ptr_eq(&current, suspect) {
            *self.unshared.lock() = None;
            match build(&self.base, &self.settings, &self.resolver, kept_alive()) {
                Ok(client) => *current = Arc::new(client),
                Err(error) => tracing::debug!("keeping the old connections: {error:#}"),
            }
        }
    }
}

fn announce<C: Connection>(connection: C) -> C {
    let mut extras = Extensions::new();
    connection.connected().get_extras(&mut extras);
    let ends = extras
        .get::<HttpInfo>()
        .map(|info| (info.local_addr(), info.remote_addr()));
    let _ = ON_CONNECT.try_with(|listener| listener.try_send(ends));
    connection
}

fn kept_alive() -> ClientBuilder {
    Client::builder().pool_idle_timeout(IDLE_TIMEOUT)
}

fn build(
    base: &BaseUrl,
    settings: &HttpSettings,
    resolver: &Resolver,
    builder: ClientBuilder,
) -> anyhow::Result<Client> {
    let mut builder = builder
        .user_agent(settings.user_agent.clone())
        .default_headers(HeaderMap::from_iter([(
            ACCEPT,
            HeaderValue::from_static("application/json"),
        )]))
        // A redirect would take the bearer along, and turn a posted result into an empty GET.
        .redirect(reqwest::redirect::Policy::none())
        .dns_resolver(resolver.clone());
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
