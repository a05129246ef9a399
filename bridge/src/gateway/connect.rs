//! Makes a connection to the gateway: the name lookup, TCP, any proxy, and TLS. Each step has its own kind of failure.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use hyper::header::{HeaderMap, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower::{ServiceExt, service_fn};

use gateway_bridge_core::wire::failure::Failure;
use gateway_bridge_core::wire::token::BaseUrl;

use super::dns::Resolver;
use super::failure::{connect_failure, tunnel_failure};
use super::stream::Stream;
use crate::config::{HttpSettings, Proxy};
use crate::os::sockets::Socket;

/// Beyond the name lookup. It ends before a poll's, result's or message's deadline, so that the cause is named.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Often enough to keep a NAT's entry for a poll that is held, and to find a dead peer within a minute.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(15);
const KEEP_ALIVE_TRIES: u32 = 3;
#[cfg(target_os = "linux")]
const LONGEST_UNACKNOWLEDGED: Duration = Duration::from_secs(30);

/// How connections are made.
pub struct Connector {
    resolver: Resolver,
    /// `None` if nothing speaks TLS, since plain HTTP must work on a machine with no certificates at all.
    tls: Option<TlsConnector>,
    /// Asked for each connection, because a local proxy that quits takes the system's setting with it.
    pub(super) proxies: Box<dyn Fn() -> Matcher + Send + Sync>,
    /// For a proxy that is handed plain HTTP requests, each of which must carry its password.
    forwarding_login: Option<HeaderValue>,
    user_agent: HeaderValue,
    limit: Option<Duration>,
}

/// How long a connection may take, with its name lookup.
pub fn connect_limit(settings: &HttpSettings) -> Option<Duration> {
    Some(settings.dns_timeout? + CONNECT_TIMEOUT)
}

impl Connector {
    /// Reads the certificates, and fails if there are none to trust.
    pub fn new(
        base: &BaseUrl,
        settings: &HttpSettings,
        resolver: Resolver,
    ) -> anyhow::Result<Self> {
        let is_https = base.url().scheme() == "https";
        let uses_tls = is_https || matches!(settings.proxy, Proxy::Via { uses_tls: true, .. });
        let tls = uses_tls.then(|| super::tls::config(settings.extra_roots.as_deref()));
        let proxy = settings.proxy.clone();
        let proxies = move || match &proxy {
            Proxy::Direct => Matcher::builder().build(),
            Proxy::System => Matcher::from_system(),
            Proxy::Via { url, .. } => Matcher::builder().all(url.expose_secret()).build(),
        };
        let forwarding_login = match settings.proxy {
            Proxy::Via { .. } if !is_https => (proxies().intercept(&base.to_string().parse()?))
                .filter(|proxy| !is_socks(proxy))
                .and_then(|proxy| proxy.basic_auth().cloned()),
            _ => None,
        };
        Ok(Self {
            resolver,
            tls: tls.transpose()?.map(|config| Arc::new(config).into()),
            proxies: Box::new(proxies),
            forwarding_login,
            user_agent: settings.user_agent.clone(),
            limit: connect_limit(settings),
        })
    }

    /// Adds what every request on these connections needs.
    pub fn add_headers(&self, headers: &mut HeaderMap) {
        headers.insert(USER_AGENT, self.user_agent.clone());
        headers.extend((self.forwarding_login.clone()).map(|login| (PROXY_AUTHORIZATION, login)));
    }

    /// A stream that is ready for requests to `target`, and the socket below it.
    pub async fn connect(&self, target: &Uri) -> Result<(Stream, Option<Socket>), Failure> {
        // Boxed, so that each request's future need not have space for a TLS handshake.
        let steps = Box::pin(self.take_steps(target));
        match self.limit {
            Some(limit) => (tokio::time::timeout(limit, steps).await)
                .unwrap_or_else(|_| Err(Failure::Connect("operation timed out".to_owned()))),
            None => steps.await,
        }
    }

    async fn take_steps(&self, target: &Uri) -> Result<(Stream, Option<Socket>), Failure> {
        let proxy = (self.proxies)().intercept(target);
        let first_hop = proxy.as_ref().map_or(target, Intercept::uri);
        let tcp = self.open(first_hop).await?;
        let socket = Socket::of(&tcp).ok();
        let stream = self.secure(Stream::new(tcp), first_hop).await?;
        let stream = match &proxy {
            None => stream,
            Some(proxy) if is_socks(proxy) => {
                let tunnel = self.open_by_socks(stream, proxy, target).await?;
                self.secure(tunnel, target).await?
            }
            Some(proxy) if is_https(target) => {
                let tunnel = self.open_by_connect(stream, proxy, target).await?;
                self.secure(tunnel, target).await?
            }
            Some(_) => stream.into_forwarding(),
        };
        Ok((stream, socket))
    }

    async fn open(&self, peer: &Uri) -> Result<TcpStream, Failure> {
        let addresses = self.resolver.look_up(host(peer)).await?;
        let found = service_fn(move |_| ready(io::Result::Ok(addresses.clone().into_iter())));
        let mut tcp = HttpConnector::new_with_resolver(found);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It is shared among the addresses, so that one which never answers leaves time for the next.
        tcp.set_connect_timeout(self.limit);
        tcp.set_keepalive(Some(KEEP_ALIVE_EVERY));
        tcp.set_keepalive_interval(Some(KEEP_ALIVE_EVERY));
        tcp.set_keepalive_retries(Some(KEEP_ALIVE_TRIES));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(LONGEST_UNACKNOWLEDGED));
        let opened = tcp.oneshot(peer.clone()).await;
        opened
            .map(TokioIo::into_inner)
            .map_err(|error| connect_failure(&error))
    }

    /// Adds TLS, if `peer`'s scheme asks for it.
    async fn secure(&self, stream: Stream, peer: &Uri) -> Result<Stream, Failure> {
        if !is_https(peer) {
            return Ok(stream);
        }
        let fault = |why: &str| Failure::Tls(why.to_owned());
        let tls = (self.tls.as_ref()).ok_or_else(|| fault("no certificates were loaded"))?;
        let name = ServerName::try_from(host(peer).to_owned());
        let name = name.map_err(|_| fault("no certificate can have the host's name"))?;
        let secured = tls.connect(name, TokioIo::new(stream)).await;
        secured
            .map(Stream::new)
            .map_err(|error| connect_failure(&error))
    }

    async fn open_by_connect(
        &self,
        stream: Stream,
        proxy: &Intercept,
        target: &Uri,
    ) -> Result<Stream, Failure> {
        let mut headers = HeaderMap::from_iter([(USER_AGENT, self.user_agent.clone())]);
        headers.extend((proxy.basic_auth().cloned()).map(|login| (PROXY_AUTHORIZATION, login)));
        let tunnel =
            Tunnel::new(proxy.uri().clone(), stream.into_connector()).with_headers(headers);
        tunnel
            .oneshot(target.clone())
            .await
            .map_err(|error| tunnel_failure(&error))
    }

    async fn open_by_socks(
        &self,
        stream: Stream,
        proxy: &Intercept,
        target: &Uri,
    ) -> Result<Stream, Failure> {
        let scheme = proxy.uri().scheme_str().unwrap_or_default();
        let target = match scheme {
            "socks4" | "socks5" => self.by_address(target, scheme == "socks4").await?,
            _ => target.clone(),
        };
        let (address, connector) = (proxy.uri().clone(), stream.into_connector());
        let asked = if scheme.starts_with("socks4") {
            SocksV4::new(address, connector).oneshot(target).await
        } else {
            let mut socks = SocksV5::new(address, connector);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks.oneshot(target).await
        };
        asked.map_err(|error| tunnel_failure(&error))
    }

    /// `target` with an address in place of its name, for a proxy that does not look names up.
    async fn by_address(&self, target: &Uri, needs_ipv4: bool) -> Result<Uri, Failure> {
        let found = self.resolver.look_up(host(target)).await?;
        let address = found
            .into_iter()
            .find(|address| address.is_ipv4() || !needs_ipv4);
        let mut address =
            address.ok_or_else(|| Failure::Dns("no address suits the proxy".to_owned()))?;
        address.set_port(
            target
                .port_u16()
                .unwrap_or(if is_https(target) { 443 } else { 80 }),
        );
        (address.to_string().parse())
            .map_err(|error| connect_failure(&error as &hyper::http::uri::InvalidUri))
    }
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn is_socks(proxy: &Intercept) -> bool {
    (proxy.uri().scheme_str()).is_some_and(|scheme| scheme.starts_with("socks"))
}

/// A name, or an address without its brackets.
fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}
