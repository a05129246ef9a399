//! Settings as people write them: each works as its clean form does, or is refused with the cause.
#![cfg(test)]

use std::io;
use std::sync::Arc;

use bridge_tests::site::{Site, eventually, soon};
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use remote_gateway_bridge::sandbox::{Options, Sandbox};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use crate::BRIDGE;

/// Whether a bridge comes to serve. If it fails or exits instead, its log.
async fn serves(site: &Site) -> Result<(), String> {
    let mut bridge = site.start(BRIDGE);
    eventually("the first poll to end", || {
        let status = site.status();
        if status["connected"] == true {
            Some(Ok(()))
        } else if !bridge.is_running() || status["cause"].is_string() {
            Some(Err(format!("{status}\n{}", bridge.log())))
        } else {
            None
        }
    })
    .await
}

async fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[tokio::test]
async fn a_pasted_token_or_url_works_or_is_refused_with_the_cause() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let secret = sandbox.secret();
    let (head, tail) = secret.split_at(secret.len() / 2);
    let fill = |text: &str| {
        text.replace("{url}", sandbox.url())
            .replace("{head}", head)
            .replace("{tail}", tail)
            .replace("{secret}", &secret)
    };
    for (file, variable, refusal) in [
        ("`{url}|{secret}`", "", None),
        ("REMOTE_TASK_TOKEN=<{url}|{secret}> # new", "", None),
        ("<{url}>|<{secret}>", "", None),
        ("```text\n{url}|{secret}\n```\n", "", None),
        (
            "REMOTE_TASK_TOKEN={secret}\nREMOTE_TASK_URL={url}  # the office one",
            "",
            None,
        ),
        ("{secret}", "REMOTE_TASK_URL={url}  # the office one", None),
        ("{secret}", "REMOTE_TASK_URL=<{url}>", None),
        ("", "REMOTE_TASK_TOKEN=`{url}|{secret}`", None),
        (
            "{url}|{secret}\nEMPTY=\n",
            "REMOTE_TASK_POLL_WAIT=5 # s",
            None,
        ),
        ("{secret}", "REMOTE_TASK_URL={url} office", Some("a space")),
        ("{url}|{head}\n{tail}\n", "", Some("wrapped onto line 2")),
        (
            "#\r\nREMOTE_TASK_TOKEN={url}|{head}\r\n  {tail}==",
            "",
            Some("wrapped onto line 3"),
        ),
        (
            "REMOTE_TASK_TOKEN=\"{url}|{head}\n{tail}\"",
            "",
            Some("wrapped"),
        ),
        (
            "",
            "REMOTE_TASK_TOKEN={url}|{head}\n{tail}",
            Some("wrapped"),
        ),
    ] {
        let mut site = Site::default();
        site.set("REMOTE_TASK_TOKEN_FILE", "token")
            .write("token", fill(file));
        if let Some((name, value)) = variable.split_once('=') {
            site.set(name, fill(value));
        }
        match (serves(&site).await, refusal) {
            (Ok(()), None) => {}
            (Err(log), Some(cause)) if log.contains(cause) && !log.contains(tail) => {}
            (outcome, _) => panic!("{file:?} with {variable:?}: {outcome:?}"),
        }
    }
}

/// The proxy is given the gateway's name, so nothing looks that up.
#[tokio::test]
async fn a_socks_proxy_carries_the_poll() {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let gateway = reqwest::Url::parse(sandbox.url()).unwrap();
    let behind = ("127.0.0.1", gateway.port().unwrap());
    let (proxy, port) = listener().await;
    let carry = async move |mut client: TcpStream| {
        let mut said = [0; 512];
        _ = client.read(&mut said).await?;
        client.write_all(&[5, 0]).await?;
        let length = client.read(&mut said).await?;
        assert!(said[..length - 2].ends_with(b"gateway.invalid"));
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        copy_bidirectional(&mut client, &mut TcpStream::connect(behind).await?).await
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = proxy.accept().await {
            tokio::spawn(async move { carry(client).await });
        }
    });
    for (name, scheme) in [("ALL_PROXY", "socks5h"), ("all_proxy", "socks")] {
        let mut site = Site::default();
        site.set("REMOTE_TASK_TOKEN", sandbox.secret())
            .set(
                "REMOTE_TASK_URL",
                format!("http://gateway.invalid{}", gateway.path()),
            )
            .set(name, format!("{scheme}://127.0.0.1:{port}/"));
        assert_eq!(serves(&site).await, Ok(()), "{scheme}");
    }
}

#[tokio::test]
async fn a_proxys_password_needs_no_escaping_and_the_lower_case_name_wins() {
    // Each is `D\me:p@ss/#`.
    for login in [r"D\me:p@ss/#", "D%5Cme:p%40ss%2F%23"] {
        let (proxy, port) = listener().await;
        let mut site = Site::at("https://gateway.invalid/relay");
        site.set("https_proxy", format!("{login}@127.0.0.1:{port}"))
            .set("HTTPS_PROXY", "http://127.0.0.1:1");
        let _bridge = site.start(BRIDGE);
        let (mut client, _) = soon(proxy.accept()).await.unwrap();
        let mut said = Vec::new();
        while !said.ends_with(b"\r\n\r\n") {
            said.push(soon(client.read_u8()).await.unwrap());
        }
        let said = String::from_utf8(said).unwrap();
        assert!(said.starts_with("CONNECT gateway.invalid:443"), "{said}");
        assert!(said.contains("Basic RFxtZTpwQHNzLyM="), "{said}");
    }
}

/// Grants a tunnel to `gateway.invalid`, if it is asked for with the login `me:pw` where the protocol has one.
async fn act_as_proxy(
    scheme: &str,
    client: &mut (impl AsyncReadExt + AsyncWriteExt + Unpin),
) -> io::Result<()> {
    let mut said = [0; 512];
    let mut hear = async |client: &mut _, wanted: &[u8]| {
        let length = AsyncReadExt::read(client, &mut said).await?;
        let is_there = said[..length]
            .windows(wanted.len())
            .any(|part| part == wanted);
        is_there
            .then_some(())
            .ok_or(io::Error::other("not what was expected"))
    };
    match scheme {
        "socks4a" => {
            hear(&mut *client, b"gateway.invalid\0").await?;
            client.write_all(&[0, 90, 0, 0, 0, 0, 0, 0]).await
        }
        "socks5h" => {
            hear(&mut *client, &[5, 1, 2]).await?;
            client.write_all(&[5, 2]).await?;
            hear(&mut *client, b"\x02me\x02pw").await?;
            client.write_all(&[1, 0]).await?;
            hear(&mut *client, b"gateway.invalid\x01\xbb").await?;
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
        }
        _ => {
            hear(&mut *client, b"Basic bWU6cHc=").await?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
        }
    }
}

/// The proxy ends the gateway's TLS itself, and passes the requests to the sandbox.
#[tokio::test]
async fn each_kind_of_proxy_carries_tls_and_a_long_answer() {
    let names = ["gateway.invalid".to_owned(), "127.0.0.1".to_owned()];
    let made = rcgen::generate_simple_self_signed(names).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    for scheme in ["http", "https", "socks4a", "socks5h"] {
        let sandbox = Sandbox::start(Options::default()).await.unwrap();
        let gateway = reqwest::Url::parse(sandbox.url()).unwrap();
        let behind = ("127.0.0.1", gateway.port().unwrap());
        let ((proxy, port), tls) = (listener().await, tls.clone());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = proxy.accept().await {
                let tls = tls.clone();
                tokio::spawn(async move {
                    let mut gateway = TcpStream::connect(behind).await?;
                    if scheme == "https" {
                        let mut client = tls.accept(client).await?;
                        act_as_proxy(scheme, &mut client).await?;
                        copy_bidirectional(&mut tls.accept(client).await?, &mut gateway).await
                    } else {
                        act_as_proxy(scheme, &mut client).await?;
                        copy_bidirectional(&mut tls.accept(client).await?, &mut gateway).await
                    }
                });
            }
        });
        let mut site = Site::default();
        site.set("REMOTE_TASK_TOKEN", sandbox.secret())
            .set(
                "REMOTE_TASK_URL",
                format!("https://gateway.invalid{}", gateway.path()),
            )
            .set("HTTPS_PROXY", format!("{scheme}://me:pw@127.0.0.1:{port}"))
            .set("REMOTE_BRIDGE_EXEC", "cat")
            .set("SSL_CERT_FILE", "named.pem")
            .write("named.pem", made.cert.pem());
        let _bridge = site.start(BRIDGE);
        let long = "word ".repeat(8_000) + scheme;
        let answer = soon(sandbox.answer(&sandbox.send(&long))).await.unwrap();
        assert!(answer.body() == long, "{scheme}");
    }
}

#[tokio::test]
async fn a_proxy_for_plain_http_gets_the_whole_url_and_its_password() {
    let (proxy, port) = listener().await;
    let mut site = Site::at("http://gateway.invalid/relay");
    let _bridge = site
        .set("http_proxy", format!("me:pw@127.0.0.1:{port}"))
        .start(BRIDGE);
    let (mut client, _) = soon(proxy.accept()).await.unwrap();
    let mut said = Vec::new();
    while !said.ends_with(b"\r\n\r\n") {
        said.push(soon(client.read_u8()).await.unwrap());
    }
    let said = String::from_utf8(said).unwrap();
    assert!(said.contains(" http://gateway.invalid/relay/v1/"), "{said}");
    assert!(
        said.contains("proxy-authorization: Basic bWU6cHc="),
        "{said}"
    );
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_if_it_is_the_one_named_and_fits() {
    type Change = fn(&mut CertificateParams);
    let cases: [(Change, bool, Option<&str>); 12] = [
        (|_| {}, true, None),
        (|made| made.subject_alt_names.clear(), true, None),
        (
            |made| {
                // A number with the byte 0x80 inside, which some readers refuse.
                let kind = DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 32800, 1]);
                made.distinguished_name.push(kind, "x");
            },
            true,
            None,
        ),
        (|_| {}, false, Some("certificate")),
        (
            |made| {
                made.subject_alt_names = CertificateParams::new(["other".to_owned()])
                    .unwrap()
                    .subject_alt_names
            },
            true,
            Some("not valid for name"),
        ),
        (
            |made| {
                made.subject_alt_names.clear();
                made.distinguished_name.push(DnType::CommonName, "other");
            },
            true,
            Some("NotValidForName"),
        ),
        (
            |made| made.not_after = rcgen::date_time_ymd(2001, 1, 1),
            true,
            Some("Expired"),
        ),
        (
            |made| made.not_after = rcgen::date_time_ymd(2049, 12, 31),
            true,
            None,
        ),
        (
            |made| made.not_before = rcgen::date_time_ymd(2999, 1, 1),
            true,
            Some("NotValidYet"),
        ),
        (
            |made| {
                made.subject_alt_names.clear();
                made.distinguished_name.push(DnType::CommonName, "other");
                made.distinguished_name
                    .push(DnType::OrganizationName, "localhost");
            },
            true,
            Some("NotValidForName"),
        ),
        (
            |made| {
                use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
                made.extended_key_usages = vec![ClientAuth, ServerAuth];
            },
            true,
            None,
        ),
        (
            |made| made.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
            true,
            Some("InvalidPurpose"),
        ),
    ];
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let gateway = reqwest::Url::parse(sandbox.url()).unwrap();
    let behind = ("127.0.0.1", gateway.port().unwrap());
    for (number, (change, is_named, refusal)) in cases.into_iter().enumerate() {
        // As `openssl req -x509` makes it.
        let mut made = CertificateParams::new(["localhost".to_owned()]).unwrap();
        made.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        made.distinguished_name
            .push(DnType::CommonName, "localhost");
        change(&mut made);
        let key = KeyPair::generate().unwrap();
        let served = made.self_signed(&key).unwrap();
        let twin = made.self_signed(&KeyPair::generate().unwrap()).unwrap();
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![served.der().clone()], key);
        let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
        let (front, port) = listener().await;
        tokio::spawn(async move {
            while let Ok((client, _)) = front.accept().await {
                let handshake = tls.accept(client);
                tokio::spawn(async move {
                    let mut gateway = TcpStream::connect(behind).await?;
                    copy_bidirectional(&mut handshake.await?, &mut gateway).await
                });
            }
        });

        let mut site = Site::default();
        site.set("REMOTE_TASK_TOKEN", sandbox.secret())
            .set(
                "REMOTE_TASK_URL",
                format!("https://localhost:{port}{}", gateway.path()),
            )
            .set("SSL_CERT_FILE", "named.pem")
            .write("named.pem", if is_named { served } else { twin }.pem());
        match (serves(&site).await, refusal) {
            (Ok(()), None) => {}
            (Err(log), Some(cause)) if log.contains(cause) => {}
            (outcome, _) => panic!("case {number}: {outcome:?}"),
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_abstract_notify_socket_is_told_ready() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let name = format!("bridge-test-{}", fastrand::u64(..));
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut site = Site::on(&sandbox);
    let _bridge = site.set("NOTIFY_SOCKET", format!("@{name}")).start(BRIDGE);
    let mut said = [0; 256];
    let length = eventually("a message", || socket.recv(&mut said).ok()).await;
    assert_eq!(&said[..length], b"READY=1\n");
}
