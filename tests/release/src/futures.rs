//! Futures that a program polls, wakes and drops by hand.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tracing::{Instrument, Span};

use crate::program::Wrapper;
use crate::versions::Recorder;

pub type Boxed<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// A future that awaits another, and so on, down to one that the program controls.
pub struct Task<'a> {
    recorder: &'a dyn Recorder,
    future: Boxed<'a>,
    innermost: Arc<Mutex<Innermost>>,
}

#[derive(Default)]
struct Innermost {
    poll_ns: u64,
    finishes: bool,
    waker: Option<Waker>,
}

impl<'a> Task<'a> {
    /// For a recorder with a manual clock.
    pub fn new(recorder: &'a dyn Recorder) -> Self {
        let innermost = Arc::<Mutex<Innermost>>::default();
        let shared = innermost.clone();
        let future = Box::pin(poll_fn(move |context| {
            let mut innermost = shared.lock().unwrap();
            innermost.waker = Some(context.waker().clone());
            recorder.advance(Duration::from_nanos(innermost.poll_ns));
            if innermost.finishes { Poll::Ready(()) } else { Poll::Pending }
        }));
        Self { recorder, future, innermost }
    }

    /// A task that awaits this one, inside a span.
    pub fn inside(self, span: Span, wrapper: Wrapper) -> Self {
        let Self { recorder, future, innermost } = self;
        // An async block drops what it awaits as soon as that has finished.
        #[expect(clippy::redundant_async_block)]
        let future: Boxed<'a> = Box::pin(async move { future.await });
        let future = match wrapper {
            Wrapper::Timed => recorder.timed(span, future),
            Wrapper::Instrument => Box::pin(future.instrument(span)),
            Wrapper::PollsOnly => {
                // A tuple is dropped in order, so the span outlives the future.
                let mut both = (future, span);
                Box::pin(poll_fn(move |context| {
                    let (future, span) = &mut both;
                    span.in_scope(|| future.as_mut().poll(context))
                }))
            }
        };
        Self { recorder, future, innermost }
    }

    pub fn poll(&mut self, poll_ns: u64, finishes: bool) {
        *self.innermost.lock().unwrap() = Innermost { poll_ns, finishes, waker: None };
        let polled = self.future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(polled.is_ready(), finishes);
    }

    pub fn wake(&self) {
        self.innermost.lock().unwrap().waker.iter().for_each(Waker::wake_by_ref);
    }
}
