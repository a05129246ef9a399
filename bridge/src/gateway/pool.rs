//! The connections, and the policy that every one of them follows.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::http::Extensions;
use hyper_util::client::legacy::connect::{Connection, HttpInfo};
use hyper_util::client::proxy::matcher::Matcher;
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

    /// How long a connection may take, with its name lookup.
    pub fn connect_limit(&self) -> Option<Duration> {
        connect_limit(&self.settings)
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
    /// siblings would each cost a whole deadline too. Certificates are read afresh.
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

/// Reads the system's settings for each connection. A local proxy that quits takes its setting with it, and the client
/// itself would read them only once.
fn following(settings: impl Fn() -> Matcher + Send + Sync + 'static) -> reqwest::Proxy {
    reqwest::Proxy::custom(move |url| {
        let proxy = settings().intercept(&url.as_str().parse().ok()?)?;
        Some(proxy.uri().to_string())
    })
}

fn connect_limit(settings: &HttpSettings) -> Option<Duration> {
    Some(settings.dns_timeout? + CONNECT_TIMEOUT)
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
    if let Some(limit) = connect_limit(settings) {
        builder = builder.connect_timeout(limit);
    }
    builder = match &settings.proxy {
        Proxy::Direct => builder.no_proxy(),
        Proxy::System => builder.proxy(following(Matcher::from_system)),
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// Answers one request with `name`, and then no longer listens.
    async fn answering_once(name: &'static str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{name}");
            stream.write_all(reply.as_bytes()).await.unwrap();
        });
        url
    }

    #[tokio::test]
    async fn one_client_follows_the_systems_proxy_as_it_changes_and_quits() {
        let setting = Arc::new(Shared::new(String::new()));
        let read = setting.clone();
        let proxy = following(move || Matcher::builder().http(read.lock().clone()).build());
        let client = Client::builder()
            .tls_certs_only([])
            .proxy(proxy)
            .build()
            .unwrap();
        let gateway = answering_once("the gateway").await;
        for (proxy, expected) in [
            (answering_once("a proxy").await, "a proxy"),
            (answering_once("another").await, "another"),
            (String::new(), "the gateway"),
        ] {
            *setting.lock() = proxy;
            let reply = client.get(&gateway).send().await.unwrap();
            assert_eq!(reply.text().await.unwrap(), expected);
        }
    }
}
