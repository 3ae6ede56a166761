//! A future in a span, which knows whether it finished and how long it waited to be polled.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tracing::Span;

use super::polled::Polled;

/// Runs a future in a span, as `.instrument(span)` does, and tells what span events cannot.
///
/// - The call ends when the future finishes, whoever enters the span later.
/// - If it is dropped first, the call is [cancelled](crate::Series::cancelled), and so are the spans
///   and timers that are dropped with it.
/// - Its waits between a wake and the next poll are [`scheduled`](crate::Series::scheduled).
///
/// It works with any executor, and for whichever recorder times the span.
///
/// ```
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), tracing_latency::Error> {
/// let recorder = tracing_latency::Recorder::builder().build()?;
/// let _default = tracing::dispatcher::set_default(&recorder.dispatch());
///
/// let query = tracing_latency::timed(tracing::info_span!("query"), std::future::pending::<()>());
/// assert!(tokio::time::timeout(Duration::from_millis(5), query).await.is_err());
///
/// assert_eq!(recorder.snapshot().get("query").unwrap().cancelled().count(), 1);
/// # Ok(())
/// # }
/// ```
pub fn timed<F: IntoFuture>(span: Span, future: F) -> Timed<F::IntoFuture> {
    Timed { future: Some(future.into_future()), call: Polled::new(span) }
}

pin_project! {
    /// The future that [`timed`] makes.
    #[derive(Debug)]
    #[must_use = "a future does nothing unless it is polled"]
    pub struct Timed<F> {
        #[pin]
        future: Option<F>,
        call: Polled,
    }

    impl<F> PinnedDrop for Timed<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.future.is_some() {
                this.call.cancel(|| this.future.set(None));
            }
        }
    }
}

impl<F: Future> Future for Timed<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        let output =
            ready!(this.call.poll(context, |context| poll_and_drop(&mut this.future, context)));
        this.call.finish();
        Poll::Ready(output)
    }
}

/// Drops a future as soon as it is ready, so that this happens in its span. It then stays pending.
pub(super) fn poll_and_drop<F: Future>(
    future: &mut Pin<&mut Option<F>>,
    context: &mut Context<'_>,
) -> Poll<F::Output> {
    let output = ready!(future.as_mut().as_pin_mut().map_or(Poll::Pending, |it| it.poll(context)));
    future.set(None);
    Poll::Ready(output)
}
