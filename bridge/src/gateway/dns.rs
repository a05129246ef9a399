//! Name lookups with a deadline.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use gateway_bridge_core::wire::failure::Failure;
use tokio::sync::{Semaphore, oneshot};

/// The system's lookup cannot be cancelled, so this many stuck ones is all that there will ever be.
const AT_ONCE: usize = 4;

/// Looks names up on threads of its own, where a stuck one delays neither disk work nor exit.
#[derive(Clone)]
pub struct Resolver {
    timeout: Option<Duration>,
    threads: Arc<Semaphore>,
}

impl Resolver {
    /// `timeout` covers the wait for a thread too.
    pub fn new(timeout: Option<Duration>) -> Self {
        Self {
            timeout,
            threads: Arc::new(Semaphore::new(AT_ONCE)),
        }
    }

    /// The addresses of a host, which may itself be one. Their port is 0.
    pub async fn look_up(&self, host: &str) -> Result<Vec<SocketAddr>, Failure> {
        if let Ok(address) = host.parse() {
            return Ok(vec![SocketAddr::new(address, 0)]);
        }
        let name = (host.to_owned(), 0);
        let found = self.clone().run(move || name.to_socket_addrs()).await;
        found
            .map(Vec::from_iter)
            .map_err(|error| Failure::Dns(error.to_string()))
    }

    async fn run<T: Send + 'static>(
        self,
        lookup: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let answer = async {
            let turn = self
                .threads
                .acquire_owned()
                .await
                .map_err(io::Error::other)?;
            let (sender, answer) = oneshot::channel();
            std::thread::Builder::new()
                .name("dns".to_owned())
                .spawn(move || {
                    let _ = sender.send(lookup());
                    drop(turn);
                })?;
            answer.await.map_err(io::Error::other)?
        };
        match self.timeout {
            None => answer.await,
            Some(limit) => tokio::time::timeout(limit, answer)
                .await
                .unwrap_or_else(|_| {
                    Err(io::Error::other(format!(
                        "no answer in {} s",
                        limit.as_secs_f64()
                    )))
                }),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn hung_lookups_time_out_do_not_pile_up_and_heal() {
        static HANG: RwLock<()> = RwLock::new(());
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let lookup = || {
            STARTED.fetch_add(1, Ordering::SeqCst);
            drop(HANG.read());
            Ok(())
        };
        let resolver = Resolver::new(Some(Duration::from_millis(10)));
        let (release, released) = std::sync::mpsc::channel::<()>();
        let (hung, is_hung) = oneshot::channel();
        std::thread::spawn(move || {
            let _hang = HANG.write();
            hung.send(()).unwrap();
            let _ = released.recv();
        });
        is_hung.await.unwrap();
        for _ in 0..3 * AT_ONCE {
            assert_eq!(
                resolver.clone().run(lookup).await.unwrap_err().to_string(),
                "no answer in 0.01 s"
            );
        }
        drop(release);
        drop(resolver.threads.acquire_many(AT_ONCE as u32).await.unwrap());
        assert_eq!(STARTED.load(Ordering::SeqCst), AT_ONCE);
        assert!(
            Resolver {
                timeout: None,
                ..resolver
            }
            .run(lookup)
            .await
            .is_ok()
        );
    }
}
