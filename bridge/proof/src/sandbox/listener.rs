//! Listening sockets, plain and TLS, that send small replies without delay.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::serve::Listener;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;

/// Serves `routes` in the background until `closed`.
pub fn serve(
    listener: impl Listener<Addr = SocketAddr>,
    routes: Router,
    closed: &CancellationToken,
) {
    tokio::spawn(
        axum::serve(listener, routes)
            .with_graceful_shutdown(closed.clone().cancelled_owned())
            .into_future(),
    );
}

pub struct Plain(pub TcpListener);

impl Listener for Plain {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        let (stream, peer) = Listener::accept(&mut self.0).await;
        // It fails only for a peer that has already gone.
        let _ = stream.set_nodelay(true);
        (stream, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

pub struct Tls {
    socket: Plain,
    acceptor: TlsAcceptor,
    /// Side by side, so that one silent client holds up no other.
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Tls {
    /// Also returns the CA's certificate as PEM. Its key is dropped, so it can vouch for nothing else.
    pub fn under_new_ca(socket: TcpListener) -> anyhow::Result<(Self, String)> {
        let mut ca = params("remote-gateway-bridge sandbox CA", &[])?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut server = params("remote-gateway-bridge sandbox", &["127.0.0.1", "localhost"])?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 verifies strictly, and wants it.
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![server.signed_by(&key, &ca)?.into()];

        let config = ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok((
            Self {
                socket: Plain(socket),
                acceptor: Arc::new(config).into(),
                handshakes: JoinSet::new(),
            },
            ca.pem(),
        ))
    }
}

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = self.socket.accept() => {
                    let handshake = self.acceptor.accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
                }
                Some(finished) = self.handshakes.join_next() => {
                    if let Ok(Ok(connection)) = finished {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

/// Valid for a year: macOS refuses a server's certificate that lasts much longer.
fn params(name: &str, hosts: &[&str]) -> anyhow::Result<CertificateParams> {
    let in_days = |days: i64| {
        let date =
            TimeZone::UTC.to_datetime(Timestamp::now() + SignedDuration::from_hours(24 * days));
        rcgen::date_time_ymd(
            date.year().into(),
            date.month().unsigned_abs(),
            date.day().unsigned_abs(),
        )
    };
    let mut params = CertificateParams::new(
        hosts
            .iter()
            .map(|&host| host.to_owned())
            .collect::<Vec<_>>(),
    )?;
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (in_days(-1), in_days(365));
    Ok(params)
}
