//! Each way in which TLS fails has its own code in the status file, and its own fix.
#![expect(clippy::unwrap_used, reason = "a helper that panics fails its test")]

use std::sync::Arc;

use bridge_tests::site::Site;
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::BRIDGE;

#[tokio::test]
async fn each_fault_of_a_certificate_has_its_own_code_and_fix() {
    for (name, years, is_named, code, fix) in [
        (
            "127.0.0.1",
            (2000, 4000),
            false,
            "certificate_untrusted",
            "set SSL_CERT_FILE",
        ),
        (
            "127.0.0.1",
            (2000, 2001),
            true,
            "certificate_dates",
            "clock",
        ),
        (
            "127.0.0.1",
            (3999, 4000),
            true,
            "certificate_dates",
            "clock",
        ),
        (
            "other.invalid",
            (2000, 4000),
            true,
            "certificate_name",
            "another name",
        ),
    ] {
        let (key, mut fields) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new([name.to_owned()]).unwrap(),
        );
        (fields.not_before, fields.not_after) =
            (date_time_ymd(years.0, 1, 1), date_time_ymd(years.1, 1, 1));
        let certificate = fields.self_signed(&key).unwrap();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let (listener, mut site) = listen().await;
        if is_named {
            site.write("named.pem", certificate.pem());
            site.set("SSL_CERT_FILE", site.path("named.pem"));
        }
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = acceptor.accept(stream).await;
            }
        });
        check(&site, code, fix).await;
    }
}

#[tokio::test]
async fn a_port_that_speaks_plain_http_is_no_fault_of_a_certificate() {
    let (listener, site) = listen().await;
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
            open.push(stream);
        }
    });
    check(&site, "handshake", "may not speak HTTPS").await;
}

async fn listen() -> (TcpListener, Site) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Site::at(&format!("https://{}/relay", listener.local_addr().unwrap()));
    (listener, site)
}

async fn check(site: &Site, code: &str, fix: &str) {
    let _bridge = site.start(BRIDGE);
    let status = site.until_state("backing_off").await;
    assert_eq!([&status["cause"], &status["cause_detail"]], ["tls", code]);
    let shown = site.command(BRIDGE).arg("status").output().unwrap().stdout;
    let shown = String::from_utf8(shown).unwrap();
    assert!(shown.contains(fix), "{shown}");
}
