//! Futures that are polled by hand, so that no runtime's work is in the figure.

use std::convert::Infallible;
use std::future::{Ready, poll_fn, ready};
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use http::{Request, Response, Uri};
use tower_layer::Layer;
use tower_service::Service;
use tracing::{Instrument, info_span};
use tracing_latency::tower::RequestLayer;

use super::threads::{Run, on_one_thread};

#[inline(never)]
pub fn instrumented<const POLLS: u32>() {
    finish(ready_after(POLLS).instrument(info_span!("future")));
}

#[inline(never)]
pub fn timed<const POLLS: u32>() {
    finish(tracing_latency::timed(info_span!("future"), ready_after(POLLS)));
}

/// Requests for each of so many routes in turn, to a service that answers at once with no body.
pub fn requests(routes: u32) -> Run {
    let uri = |route| Uri::try_from(format!("/api/orders/{route}")).unwrap();
    let uris: Vec<_> = (0..routes).map(uri).collect();
    let mut service = RequestLayer::with_path().layer(Answer);
    on_one_thread(move |calls| {
        for uri in uris.iter().cycle().take(calls as usize) {
            finish(service.call(Request::get(uri).body(()).unwrap()));
        }
    })
}

/// A future that wakes itself until it has been polled so often.
fn ready_after(mut polls: u32) -> impl Future<Output = ()> {
    poll_fn(move |context| {
        polls -= 1;
        if polls == 0 {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

fn finish(future: impl Future) {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    while black_box(future.as_mut().poll(&mut context)).is_pending() {}
}

struct Answer;

impl Service<Request<()>> for Answer {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<()>) -> Self::Future {
        ready(Ok(Response::default()))
    }
}
