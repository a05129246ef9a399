//! A connection of any kind, in the form that the HTTP client takes.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{Service, service_fn};

use crate::os::threads::Shared;

trait Io: Read + Write + Send {}
impl<T: Read + Write + Send> Io for T {}

pub struct Stream {
    io: Pin<Box<dyn Io>>,
    is_to_forwarding_proxy: bool,
}

impl Stream {
    pub fn new(io: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        Self {
            io: Box::pin(TokioIo::new(io)),
            is_to_forwarding_proxy: false,
        }
    }

    /// Its requests then name their whole URL.
    pub fn into_forwarding(mut self) -> Self {
        self.is_to_forwarding_proxy = true;
        self
    }

    /// For a library that makes its own connection: this gives it the stream, once.
    pub fn into_connector(
        self,
    ) -> impl Service<Uri, Response = Self, Error = io::Error, Future = Ready<io::Result<Self>>> + Clone
    {
        let stream = Arc::new(Shared::new(Some(self)));
        service_fn(move |_| {
            ready(
                stream
                    .lock()
                    .take()
                    .ok_or(io::ErrorKind::NotConnected.into()),
            )
        })
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_to_forwarding_proxy)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        into: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_read(context, into)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(context)
    }
}
