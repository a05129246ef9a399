//! Trust in the system's certificates, and in those of `SSL_CERT_FILE`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::certificate;

const NO_CERTIFICATES: &str =
    "no certificates to trust: install the ca-certificates package, or set SSL_CERT_FILE";

/// `named` is the file of further certificates, if there is one.
pub fn config(named: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = match named {
        Some(file) => trusting_also(file, provider.clone())?,
        None => Verifier {
            usual: rustls_platform_verifier::Verifier::new(provider.clone())
                .context(NO_CERTIFICATES)?,
            named: Vec::new(),
        },
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// Left to itself, the platform's verifier reads only that file on Linux and ignores it on macOS.
fn trusting_also(file: &Path, provider: Arc<CryptoProvider>) -> anyhow::Result<Verifier> {
    let named = rustls_native_certs::load_certs_from_paths(Some(file), None).certs;
    ensure!(
        !named.is_empty(),
        "SSL_CERT_FILE names {}, from which no PEM certificate can be read: correct or unset it",
        file.display()
    );
    let mut roots = named.clone();
    for directory in openssl_probe::candidate_cert_dirs() {
        roots.extend(rustls_native_certs::load_certs_from_paths(None, Some(directory)).certs);
    }
    // One certificate that rustls cannot parse would fail the whole client.
    let mut store = rustls::RootCertStore::empty();
    roots.retain(|root| store.add(root.clone()).is_ok());

    let usual = rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider)?;
    Ok(Verifier { usual, named })
}

/// `openssl req -x509` marks its certificate as a CA, and the usual rules refuse a CA as a server's own. Such a
/// certificate passes here only if it is, byte for byte, one that the user named. The server must still hold its key.
#[derive(Debug)]
struct Verifier {
    usual: rustls_platform_verifier::Verifier,
    named: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self
            .usual
            .verify_server_cert(presented, intermediates, name, ocsp, now)
        {
            Err(_) if self.named.iter().any(|named| named == presented) => {
                certificate::check(presented, name, now).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
