//! A proxy in front of a sandbox that misbehaves on cue, as the networks on the way to a real gateway do.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use remote_gateway_bridge::sandbox::Sandbox;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::site::Site;

/// It passes every request on until it is given a rule. Dropping it closes its connections.
pub struct Hop {
    address: SocketAddr,
    state: Arc<State>,
    _serving: JoinSet<()>,
}

/// A request that came.
#[derive(Clone, Debug)]
pub struct Request {
    /// Which connection it came on, counted from 0.
    pub connection: usize,
    /// Its path, without the query.
    pub path: String,
    /// Its body, or null.
    pub json: Value,
}

/// What to do with a request.
pub enum Act {
    /// Let the sandbox answer.
    Pass,
    /// Send these bytes and nothing more, and keep the connection open.
    Send(Vec<u8>),
    /// Answer 200 with this many mebibytes, of a length that is not announced.
    Flood(usize),
}

type Rule = Box<dyn FnMut(&Request) -> Act + Send>;

struct State {
    sandbox: String,
    rule: Mutex<Rule>,
    requests: Mutex<Vec<Request>>,
}

impl Act {
    /// Says nothing.
    pub const SILENCE: Self = Self::Send(Vec::new());

    /// A whole reply. Each of `headers` ends in CRLF.
    pub fn reply(status: u16, headers: &str, body: &str) -> Self {
        Self::Send(
            format!(
                "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}",
                body.len()
            )
            .into(),
        )
    }
}

impl Request {
    /// Whether its path ends in this segment, as `tasks`, `ack` or `results`.
    pub fn is(&self, route: &str) -> bool {
        self.path.rsplit('/').next() == Some(route)
    }
}

impl Hop {
    /// Listens on a free port.
    pub async fn before(sandbox: &Sandbox) -> Self {
        Self::on(
            TcpListener::bind("127.0.0.1:0").await.expect("a port"),
            sandbox,
        )
    }

    /// Serves on this listener.
    pub fn on(listener: TcpListener, sandbox: &Sandbox) -> Self {
        let sandbox = sandbox.url().split('/').nth(2).expect("a host").to_owned();
        let state = Arc::new(State {
            sandbox,
            rule: Mutex::new(Box::new(|_| Act::Pass)),
            requests: Mutex::default(),
        });
        let (address, shared, mut serving) = (
            listener.local_addr().expect("an address"),
            state.clone(),
            JoinSet::new(),
        );
        serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(shared.clone(), connections.len(), client));
            }
        });
        Self {
            address,
            state,
            _serving: serving,
        }
    }

    /// A site whose bridge reaches `sandbox` through this hop.
    pub fn site(&self, sandbox: &Sandbox) -> Site {
        let mut site = Site::on(sandbox);
        site.set("REMOTE_TASK_URL", format!("http://{}/relay", self.address));
        site
    }

    /// Decides what becomes of each request from now on.
    pub fn rule(&self, rule: impl FnMut(&Request) -> Act + Send + 'static) {
        *lock(&self.state.rule) = Box::new(rule);
    }

    /// Treats the next request on a route so, and passes all others.
    pub fn once(&self, route: &'static str, act: Act) {
        let mut act = Some(act);
        self.rule(move |request| act.take_if(|_| request.is(route)).unwrap_or(Act::Pass));
    }

    /// Passes everything again.
    pub fn mend(&self) {
        self.rule(|_| Act::Pass);
    }

    /// The requests so far on a route.
    pub fn requests(&self, route: &str) -> Vec<Request> {
        lock(&self.state.requests)
            .iter()
            .filter(|request| request.is(route))
            .cloned()
            .collect()
    }
}

async fn relay(state: Arc<State>, connection: usize, client: TcpStream) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut sandbox = BufReader::new(TcpStream::connect(&state.sandbox).await?);
    loop {
        let (head, body) = read_message(&mut client).await?;
        let path = head.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
        let request = Request {
            connection,
            path,
            json: serde_json::from_slice(&body).unwrap_or_default(),
        };
        let act = lock(&state.rule)(&request);
        lock(&state.requests).push(request);
        match act {
            Act::Send(bytes) => client.write_all(&bytes).await?,
            Act::Flood(mebibytes) => {
                client
                    .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")
                    .await?;
                let spaces = vec![b' '; 1 << 20];
                for _ in 0..mebibytes {
                    client.write_all(&spaces).await?;
                }
                return Ok(());
            }
            Act::Pass => {
                sandbox
                    .write_all(&[head.as_bytes(), &body].concat())
                    .await?;
                let (head, body) = tokio::select! {
                    reply = read_message(&mut sandbox) => reply?,
                    // The client has hung up, and the sandbox must learn of it.
                    _ = client.fill_buf() => return Ok(()),
                };
                client.write_all(&[head.as_bytes(), &body].concat()).await?;
            }
        }
    }
}

/// Both ends give every body a length.
async fn read_message(stream: &mut BufReader<TcpStream>) -> io::Result<(String, Vec<u8>)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = (head.to_ascii_lowercase())
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).await?;
    Ok((head, body))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no rule panics")
}
