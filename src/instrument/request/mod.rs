//! Times an HTTP request from its arrival to the end of its response's body.

mod call;
#[cfg(feature = "otlp")]
mod caller;
mod content;
#[cfg(feature = "otlp")]
mod conventions;
#[cfg(feature = "otlp")]
mod details;
mod grpc;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use http::{Extensions, Method, Request, Response, StatusCode, header};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tracing::field::Empty;
use tracing::info_span;

use self::call::Call;
use self::content::Content;
#[cfg(feature = "otlp")]
use self::conventions::{Exchange, Route, Traced};
use super::future::poll_and_drop;
use crate::snapshot::{OTHER_METHOD, REQUEST, REQUEST_TARGET};
use crate::text::cut;

/// Gives each request a span named `request`, with the fields `method`, `route` and `status`.
///
/// The call lasts until the last of the response's body has been handed to the server. It is
/// cancelled, with all that it was waiting for, if the client goes away before that. It fails on a
/// status of 500 or more, on a gRPC status that is the server's fault, and on an error from the
/// service or the body.
///
/// If the response is a `text/event-stream`, the request ends as that begins. The rest is a call of
/// `event_stream`, which has a [time to first byte](crate::Series::first_byte) and is never cancelled.
///
/// Where spans are shipped, a request joins the trace that its `traceparent` header names, and its
/// span follows OpenTelemetry's conventions for HTTP and gRPC servers.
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
    /// `None` if the path stands for the route.
    route: Option<Arc<FindRoute>>,
    #[cfg(feature = "otlp")]
    details: details::Details,
}

type FindRoute = dyn Fn(&Extensions) -> Option<&str> + Send + Sync;

impl RequestLayer {
    /// Takes the route from the request's extension of type `T`, such as axum's `MatchedPath`. A
    /// request without one has no route.
    pub fn with_route<T: Send + Sync + 'static>(as_str: fn(&T) -> &str) -> Self {
        Self::new(Some(Arc::new(move |extensions| extensions.get().map(as_str))))
    }

    /// Takes the request's path for its route, which suits services whose paths hold no values.
    pub fn with_path() -> Self {
        Self::new(None)
    }

    fn new(route: Option<Arc<FindRoute>>) -> Self {
        Self {
            route,
            #[cfg(feature = "otlp")]
            details: details::Details::default(),
        }
    }

    fn route<'a, B>(&self, request: &'a Request<B>) -> Option<&'a str> {
        match &self.route {
            Some(find) => find(request.extensions()),
            None => Some(request.uri().path()),
        }
    }
}

/// What may be personal or secret is shipped only on request, and never reaches the log or a metric.
/// These need the `otlp` feature.
#[cfg(feature = "otlp")]
impl RequestLayer {
    /// Ships the request's path, as `url.path`.
    #[must_use]
    pub fn ship_path(mut self) -> Self {
        self.details.path = true;
        self
    }

    /// Ships the request's query, as `url.query`. Only the signatures and credentials of signed
    /// URLs for AWS, Azure and Google Cloud are taken out.
    #[must_use]
    pub fn ship_query(mut self) -> Self {
        self.details.query = true;
        self
    }

    /// Ships the `User-Agent` header, as `user_agent.original`.
    #[must_use]
    pub fn ship_user_agent(mut self) -> Self {
        self.details.user_agent = true;
        self
    }

    /// Ships what `find` gives as `client.address`. Only the program knows whether that is the
    /// connection's peer, or in a header from a proxy that it trusts.
    ///
    /// ```
    /// use axum::extract::{ConnectInfo, MatchedPath};
    /// use std::net::SocketAddr;
    /// use tracing_latency::tower::RequestLayer;
    ///
    /// let layer = RequestLayer::with_route(MatchedPath::as_str).ship_client_address(
    ///     |_headers, extensions| Some(extensions.get::<ConnectInfo<SocketAddr>>()?.ip()),
    /// );
    /// ```
    #[must_use]
    pub fn ship_client_address(
        mut self,
        find: fn(&http::HeaderMap, &Extensions) -> Option<std::net::IpAddr>,
    ) -> Self {
        self.details.client = Some(find);
        self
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
        let (method, route) = (known_method(request.method()), self.layer.route(&request));
        let span = info_span!(
            target: REQUEST_TARGET,
            REQUEST,
            method,
            route,
            status = Empty,
            otel.status_code = Empty,
        );
        #[cfg(feature = "otlp")]
        let traced = Traced::begin(&span, &request, method, &self.layer.details);
        let route = route.filter(|_| !span.is_none()).map(|route| Box::from(cut(route)));
        let mut call = Call::new(span);
        let future = Some(call.polled.inside(|_polled| {
            #[cfg(feature = "otlp")]
            if traced.is_some() || _polled.calls().any(|(it, _)| it.requests.is_some()) {
                let route = Route { text: route.as_deref(), is_path: self.layer.route.is_none() };
                call.exchange = Some(Exchange::begin(traced, &request, method, route));
            }
            self.inner.call(request)
        }));
        RequestFuture { future, call: Some(call), method, route }
    }
}

/// A client can make up any number of methods, and each would be a series.
#[inline]
fn known_method(method: &Method) -> &'static str {
    match *method {
        Method::GET => "GET",
        Method::HEAD => "HEAD",
        Method::POST => "POST",
        Method::PUT => "PUT",
        Method::PATCH => "PATCH",
        Method::DELETE => "DELETE",
        Method::OPTIONS => "OPTIONS",
        Method::CONNECT => "CONNECT",
        Method::TRACE => "TRACE",
        _ if method == "QUERY" => "QUERY",
        _ => OTHER_METHOD,
    }
}

pin_project! {
    /// The future of a [`RequestService`].
    #[derive(Debug)]
    #[must_use = "a future does nothing unless it is polled"]
    pub struct RequestFuture<F> {
        #[pin]
        future: Option<F>,
        call: Option<Call>,
        method: &'static str,
        // Kept for an event stream.
        route: Option<Box<str>>,
    }

    impl<F> PinnedDrop for RequestFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(call) = this.call {
                call.hang_up(|| this.future.set(None));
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
        let result =
            ready!(call.polled.poll(context, |context| poll_and_drop(&mut this.future, context)));
        let mut rest = None;
        match &result {
            Ok(response) => {
                call.see_response(response);
                let content = Content::of(response.headers());
                rest = Rest::of(this.method, response, content);
                if rest.is_none() {
                    call.finish();
                } else if content == Content::EventStream {
                    let route = this.route.as_deref();
                    call.become_event_stream(this.method, route, response.status().as_u16());
                } else {
                    call.polled.begin_sending();
                }
            }
            Err(_) => {
                call.fail();
                call.finish();
            }
        }
        if rest.is_none() {
            *this.call = None;
        }
        let (call, rest) = (this.call.take(), rest.unwrap_or_default());
        let wrap = |body| ResponseBody { body: Some(body), call, rest };
        Poll::Ready(result.map(|response| response.map(wrap)))
    }
}

/// What the server has yet to read of a body. It does not poll for the end of a body that has no more
/// to give, so dropping such a body is no cancellation.
#[derive(Debug, Clone, Copy, Default)]
struct Rest {
    /// `None` if that is not known.
    bytes: Option<u64>,
    /// Whether a gRPC status may follow the last byte.
    has_trailers: bool,
}

impl Rest {
    /// `None` if there is nothing to read.
    fn of(method: &str, response: &Response<impl Body>, content: Content) -> Option<Self> {
        let (status, body) = (response.status(), response.body());
        let has_no_body = method == "HEAD"
            || method == "CONNECT" && status.is_success()
            || status.is_informational()
            || [StatusCode::NO_CONTENT, StatusCode::NOT_MODIFIED].contains(&status);
        if has_no_body || body.is_end_stream() {
            return None;
        }
        let declared = response.headers().get(header::CONTENT_LENGTH);
        let declared = declared.and_then(|length| length.to_str().ok()?.parse().ok());
        let bytes = declared.or(body.size_hint().exact());
        Some(Self { bytes, has_trailers: content == Content::Grpc }).filter(|it| !it.is_empty())
    }

    fn is_empty(self) -> bool {
        self.bytes == Some(0) && !self.has_trailers
    }
}

pin_project! {
    /// The body of a [`RequestService`]'s response.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        // `None` only while it is dropped.
        #[pin]
        body: Option<B>,
        // `None` once the call has ended.
        call: Option<Call>,
        rest: Rest,
    }

    impl<B> PinnedDrop for ResponseBody<B> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            match this.call {
                // HTTP/1 sends no trailers after a body of known length.
                Some(call) if this.rest.bytes == Some(0) => call.finish(),
                Some(call) => call.hang_up(|| this.body.set(None)),
                None => {}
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
        let frame = ready!(call.polled.poll(context, |context| body.as_mut().poll_frame(context)));
        // Trailers, an error and `None` each end a body.
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let bytes = data.map_or(0, |data| data.remaining() as u64);
        this.rest.bytes = this.rest.bytes.map(|left| left.saturating_sub(bytes));
        match &frame {
            Some(Ok(_)) if bytes > 0 => call.see_data(),
            Some(Ok(frame)) => {
                frame.trailers_ref().into_iter().for_each(|it| call.see_grpc_status(it))
            }
            Some(Err(_)) => call.fail(),
            None => {}
        }
        if data.is_none() || this.rest.is_empty() || body.is_end_stream() {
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
        Self { body: Some(B::default()), call: None, rest: Rest::default() }
    }
}
