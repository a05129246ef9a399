//! The connections that are kept alive, and those that carry one request. No redirect is ever followed, because it
//! would take the bearer along, and turn a posted result into an empty GET.

use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::wire::failure::Failure;
use gateway_bridge_core::wire::token::BaseUrl;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::util::BoxCloneSyncService;

use super::connect::{Connector, connect_limit};
use super::dns::Resolver;
use super::failure::request_failure;
use super::payload::Pieces;
use super::stream::Stream;
use crate::config::HttpSettings;
use crate::os::threads::Shared;

/// Under the minute after which load balancers commonly drop an idle connection unannounced.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// Kept-alive connections to the gateway, which can be abandoned all at once.
pub struct Pool {
    base: BaseUrl,
    settings: HttpSettings,
    resolver: Resolver,
    client: Shared<Arc<Client>>,
}

/// One generation of connections.
pub struct Client {
    pub connector: Arc<Connector>,
    kept_alive: legacy::Client<BoxCloneSyncService<Uri, Stream, Failure>, Full<Bytes>>,
}

impl Pool {
    /// Fails if there are no certificates to trust.
    pub fn new(base: &BaseUrl, settings: &HttpSettings) -> anyhow::Result<Self> {
        let resolver = Resolver::new(settings.dns_timeout);
        let client = Client::new(Connector::new(base, settings, resolver.clone())?);
        Ok(Self {
            base: base.clone(),
            settings: settings.clone(),
            resolver,
            client: Shared::new(Arc::new(client)),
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

    /// Abandons the connections of `suspect`, unless that has been done. After one has gone silent, its idle
    /// siblings would each cost a whole deadline too. Certificates are read afresh.
    pub fn renew(&self, suspect: &Arc<Client>) {
        let mut current = self.client.lock();
        if Arc::ptr_eq(&current, suspect) {
            match Connector::new(&self.base, &self.settings, self.resolver.clone()) {
                Ok(connector) => *current = Arc::new(Client::new(connector)),
                Err(error) => tracing::debug!("keeping the old connections: {error:#}"),
            }
        }
    }
}

impl Client {
    fn new(connector: Connector) -> Self {
        let connector = Arc::new(connector);
        let shared = connector.clone();
        let connect = tower::service_fn(move |target: Uri| {
            let connector = shared.clone();
            async move { Ok(connector.connect(&target).await?.0) }
        });
        let kept_alive = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(BoxCloneSyncService::new(connect));
        Self {
            connector,
            kept_alive,
        }
    }

    /// Sends a request on a connection that is kept alive.
    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, Failure> {
        (self.kept_alive.request(request).await).map_err(|error| request_failure(&error))
    }
}

/// Sends a request on a new connection, and closes that afterwards.
pub async fn send_alone(
    stream: Stream,
    request: Request<Pieces>,
) -> Result<Response<Incoming>, Failure> {
    let client = legacy::Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(0)
        .build(stream.into_connector());
    client
        .request(request)
        .await
        .map_err(|error| request_failure(&error))
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use hyper::header::HeaderValue;
    use hyper_util::client::proxy::matcher::Matcher;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::config::Proxy;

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
        let gateway = answering_once("the gateway").await;
        let settings = HttpSettings {
            user_agent: HeaderValue::from_static("test"),
            dns_timeout: None,
            extra_roots: None,
            proxy: Proxy::System,
            max_requests: 2,
        };
        let base = BaseUrl::parse(&gateway).unwrap();
        let mut connector = Connector::new(&base, &settings, Resolver::new(None)).unwrap();
        let setting = Arc::new(Shared::new(String::new()));
        let read = setting.clone();
        connector.proxies = Box::new(move || Matcher::builder().http(read.lock().clone()).build());
        let client = Client::new(connector);
        for (proxy, expected) in [
            (answering_once("a proxy").await, "a proxy"),
            (answering_once("another").await, "another"),
            (String::new(), "the gateway"),
        ] {
            *setting.lock() = proxy;
            let request = Request::get(&gateway).body(Full::default()).unwrap();
            let reply = client.send(request).await.unwrap().collect().await;
            assert_eq!(reply.unwrap().to_bytes(), expected);
        }
    }
}
