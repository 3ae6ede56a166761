//! Times an HTTP request from its arrival to the end of its response's body.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use http::{Extensions, Method, Request, Response, StatusCode, Uri, header};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tracing::field::Empty;
use tracing::{Span, info_span};

use super::future::poll_and_drop;
use super::polled::Polled;

/// Gives each request a span named `request`, with the fields `method`, `route` and `status`.
///
/// The call lasts until the last of the response's body has been handed to the server. It is
/// cancelled, with all that it was waiting for, if the client goes away before that. It fails on a
/// status of 500 or more, and on an error from the service or the body.
///
/// ```
/// use axum::extract::MatchedPath;
/// use axum::{Router, routing::get};
/// use tracing_latency::tower::RequestLayer;
///
/// let app: Router = Router::new()
///     .route("/users/{id}", get(async || "hello"))
///     .layer(RequestLayer::with_route(MatchedPath::as_str));
/// ```
#[derive(Clone)]
pub struct RequestLayer {
    route: Arc<FindRoute>,
}

type FindRoute = dyn for<'a> Fn(&'a Uri, &'a Extensions) -> Option<&'a str> + Send + Sync;

impl RequestLayer {
    /// Takes the route from the request's extension of type `T`, such as axum's `MatchedPath`. A
    /// request without one has no route.
    pub fn with_route<T: Send + Sync + 'static>(as_str: fn(&T) -> &str) -> Self {
        Self { route: Arc::new(move |_, extensions| extensions.get().map(as_str)) }
    }

    /// Takes the request's path for its route, which suits services whose paths hold no values.
    pub fn with_path() -> Self {
        Self { route: Arc::new(|uri, _| Some(uri.path())) }
    }
}

impl fmt::Debug for RequestLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestLayer").finish_non_exhaustive()
    }
}

impl<S> tower_layer::Layer<S> for RequestLayer {
    type Service = RequestService<S>;

    fn layer(&self, inner: S) -> RequestService<S> {
        RequestService { inner, layer: self.clone() }
    }
}

/// The service that a [`RequestLayer`] makes.
#[derive(Debug, Clone)]
pub struct RequestService<S> {
    inner: S,
    layer: RequestLayer,
}

impl<S, In, Out> tower_service::Service<Request<In>> for RequestService<S>
where
    S: tower_service::Service<Request<In>, Response = Response<Out>>,
    Out: Body,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = RequestFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let span = info_span!(
            target: super::shadowing::REQUEST_TARGET,
            "request",
            method = known_method(request.method()),
            route = (self.layer.route)(request.uri(), request.extensions()),
            status = Empty,
            otel.status_code = Empty,
        );
        let method = request.method().clone();
        let future = Some(span.in_scope(|| self.inner.call(request)));
        RequestFuture { future, call: Some(Polled::private(span)), method }
    }
}

/// A client can make up any number of methods, and each would be a series.
fn known_method(method: &Method) -> &str {
    match method.as_str() {
        known @ ("GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS" | "CONNECT"
        | "TRACE" | "QUERY") => known,
        _ => "_OTHER",
    }
}

fn fail(span: &Span) {
    span.record("otel.status_code", "error");
}

pin_project! {
    /// The future of a [`RequestService`].
    #[derive(Debug)]
    #[must_use = "a future does nothing unless it is polled"]
    pub struct RequestFuture<F> {
        #[pin]
        future: Option<F>,
        call: Option<Polled>,
        method: Method,
    }

    impl<F> PinnedDrop for RequestFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(call) = this.call {
                call.cancel(|| this.future.set(None));
            }
        }
    }
}

impl<F, B, E> Future for RequestFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Some(call) = this.call else { return Poll::Pending };
        let result = ready!(call.poll(context, |context| poll_and_drop(&mut this.future, context)));
        let status = result.as_ref().ok().map(Response::status);
        call.span().record("status", status.map(|status| status.as_u16()));
        if status.is_none_or(|status| status.is_server_error()) {
            fail(call.span());
        }
        let bytes_left = result.as_ref().map_or(Some(0), |it| bytes_to_send(this.method, it));
        match bytes_left {
            Some(0) => call.finish(),
            _ => call.begin_sending(),
        }
        let call = this.call.take().filter(|_| bytes_left != Some(0));
        let wrap = |body| ResponseBody { body: Some(body), call, bytes_left };
        Poll::Ready(result.map(|response| response.map(wrap)))
    }
}

/// How much of a body the server will read, if that is known. It does not poll for the end of a body
/// that has no more to give, so that dropping such a body is no cancellation.
fn bytes_to_send(method: &Method, response: &Response<impl Body>) -> Option<u64> {
    let (status, body) = (response.status(), response.body());
    let has_no_body = *method == Method::HEAD
        || *method == Method::CONNECT && status.is_success()
        || status.is_informational()
        || [StatusCode::NO_CONTENT, StatusCode::NOT_MODIFIED].contains(&status);
    if has_no_body || body.is_end_stream() {
        return Some(0);
    }
    let declared = response.headers().get(header::CONTENT_LENGTH);
    declared.and_then(|length| length.to_str().ok()?.parse().ok()).or(body.size_hint().exact())
}

pin_project! {
    /// The body of a [`RequestService`]'s response.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        // `None` only while it is dropped.
        #[pin]
        body: Option<B>,
        // `None` once the call has ended.
        call: Option<Polled>,
        bytes_left: Option<u64>,
    }

    impl<B> PinnedDrop for ResponseBody<B> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(call) = this.call {
                call.cancel(|| this.body.set(None));
            }
        }
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(mut body) = this.body.as_pin_mut() else { return Poll::Ready(None) };
        let Some(call) = this.call else { return body.poll_frame(context) };
        let frame = ready!(call.poll(context, |context| body.as_mut().poll_frame(context)));
        // Trailers, an error and `None` each end a body.
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let bytes = data.map_or(0, |data| data.remaining() as u64);
        *this.bytes_left = this.bytes_left.map(|left| left.saturating_sub(bytes));
        if let Some(Err(_)) = frame {
            fail(call.span());
        }
        if data.is_none() || *this.bytes_left == Some(0) || body.is_end_stream() {
            call.finish();
            *this.call = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

/// Some layers answer a request themselves, with a default body.
impl<B: Default> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { body: Some(B::default()), call: None, bytes_left: None }
    }
}
