//! Gives the gRPC client our [`socket`] in place of tokio's.
//!
//! Tokio's needs the runtime's epoll and eventfd, and it panics if the program closes those. So the
//! runtime has only a timer, by which a socket that was not ready is tried again. It runs only while
//! a request is under way.

use std::future::{Ready, ready};
use std::io::{self, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until};
use tower_service::Service;

use super::socket::{self, Stream};
use crate::descriptors::ready::is_not_ready;

/// The pause before the next try is an eighth of the time since the last progress, within these bounds.
const PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));

#[derive(Debug, Clone, Copy)]
pub(super) struct Connector {
    pub(super) patience: Duration,
}

impl Connector {
    /// It blocks, since the runtime has nothing else to do meanwhile.
    fn connect(self, url: &Uri) -> io::Result<Connection> {
        let began = Instant::now();
        let addresses = socket::resolve(url, self.patience)?;
        let stream = socket::connect(&addresses, self.patience.saturating_sub(began.elapsed()))?;
        let now = Instant::now();
        Ok(Connection { stream, progressed: now, next_try: Box::pin(sleep_until(now)) })
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Connection>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        ready(self.connect(&url).map(TokioIo::new))
    }
}

pub(super) struct Connection {
    stream: Stream,
    progressed: Instant,
    /// One task both reads and writes, so they share it.
    next_try: Pin<Box<Sleep>>,
}

impl Connection {
    fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        step: impl FnOnce(&mut Stream) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        let (result, now) = (step(&mut self.stream), Instant::now());
        let is_pending = result.as_ref().is_err_and(is_not_ready);
        if !is_pending {
            self.progressed = now;
        }
        // After a write too, so that a read which has long been waiting gets the answer soon.
        self.next_try.as_mut().reset(now + ((now - self.progressed) / 8).clamp(PAUSE.0, PAUSE.1));
        if self.next_try.as_mut().poll(context).is_ready() {
            context.waker().wake_by_ref();
        }
        if is_pending { Poll::Pending } else { Poll::Ready(result) }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        to: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = |stream: &mut Stream| {
            stream.read(to.initialize_unfilled()).map(|count| to.advance(count))
        };
        self.get_mut().poll(context, read)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().poll(context, |stream| stream.write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The drop that follows closes it.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
