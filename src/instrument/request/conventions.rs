//! Describes a request as OpenTelemetry's conventions for HTTP and gRPC servers ask.
//!
//! None of this goes through the span's fields, which the program's log would print.

use std::cell::Cell;

use http::uri::Authority;
use http::{Request, Response, StatusCode, Uri, Version, header};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry::{KeyValue, Value};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::caller::Caller;
use super::content::Content;
use super::details::Details;
use super::grpc::GrpcStatus;
use crate::instrument::polled::Polled;
use crate::record::{Protocol, RequestKind};
use crate::snapshot::OTHER_METHOD;
use crate::text::cut;

/// A request whose span has reached a tracing-opentelemetry layer, ours or the program's.
#[derive(Debug)]
pub(super) struct Traced {
    caller: Option<Caller>,
}

impl Traced {
    /// For a span that has not been entered yet.
    #[inline]
    pub(super) fn begin<B>(
        span: &Span,
        request: &Request<B>,
        method: &str,
        details: &Details,
    ) -> Option<Box<Self>> {
        // tracing-opentelemetry converts a value only once it has found its layer. It offers no
        // other way to look for that layer without starting the span, which would fix its parent.
        let has_layer = Cell::new(false);
        span.set_attribute("url.scheme", SchemeIfWanted { request, is_wanted: &has_layer });
        has_layer.get().then(|| Self::describe(span, request, method, details))
    }

    #[inline(never)]
    fn describe<B>(
        span: &Span,
        request: &Request<B>,
        method: &str,
        details: &Details,
    ) -> Box<Self> {
        let caller = Caller::find(request.headers());
        caller.iter().for_each(|caller| caller.adopt(span));
        if method == OTHER_METHOD {
            let original = cut(request.method().as_str()).to_owned();
            span.set_attribute("http.request.method_original", original);
        }
        if let Some(server) = server(request) {
            span.set_attribute(
                "server.address",
                cut(server.host().trim_matches(['[', ']'])).to_owned(),
            );
            server.port_u16().inspect(|&port| span.set_attribute("server.port", i64::from(port)));
        }
        details.of(request).for_each(|detail| span.set_attribute(detail.key, detail.value));
        Box::new(Self { caller })
    }
}

struct SchemeIfWanted<'a, B> {
    request: &'a Request<B>,
    is_wanted: &'a Cell<bool>,
}

impl<B> From<SchemeIfWanted<'_, B>> for Value {
    fn from(it: SchemeIfWanted<'_, B>) -> Self {
        it.is_wanted.set(true);
        scheme(it.request).into()
    }
}

/// The one that the client used, as far as the request shows. HTTP/1 does not name it.
fn scheme<B>(request: &Request<B>) -> &'static str {
    let forwarded = request.headers().get("x-forwarded-proto").and_then(|it| it.to_str().ok());
    let named = forwarded.and_then(|all| all.split(',').next()).or(request.uri().scheme_str());
    if named.is_some_and(|it| it.trim().eq_ignore_ascii_case("https")) { "https" } else { "http" }
}

fn server<B>(request: &Request<B>) -> Option<Authority> {
    let host = || request.headers().get(header::HOST)?.as_bytes().try_into().ok();
    request.uri().authority().cloned().or_else(host)
}

/// A request's route, and whether that is only its path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Route<'a> {
    pub(super) text: Option<&'a str>,
    pub(super) is_path: bool,
}

/// A request and its response so far.
#[derive(Debug)]
pub(super) struct Exchange {
    traced: Option<Box<Traced>>,
    method: &'static str,
    route: Option<Value>,
    route_is_path: bool,
    scheme: &'static str,
    version: Version,
    /// `None` unless it is a gRPC call.
    grpc_uri: Option<Uri>,
    status: Option<StatusCode>,
    grpc_status: Option<GrpcStatus>,
    answers_in_grpc: bool,
    pub(super) has_failed: bool,
}

/// Where an event stream belongs: beside its request, and linked to it.
#[derive(Debug)]
pub(super) struct Sequel {
    caller: Option<Caller>,
    request: SpanContext,
}

impl Sequel {
    pub(super) fn apply_to(&self, stream: &Span) {
        self.caller.iter().for_each(|caller| caller.adopt(stream));
        stream.add_link(self.request.clone());
    }
}

impl Exchange {
    #[inline(never)]
    pub(super) fn begin<B>(
        traced: Option<Box<Traced>>,
        request: &Request<B>,
        method: &'static str,
        route: Route<'_>,
    ) -> Box<Self> {
        let is_grpc = Content::of(request.headers()) == Content::Grpc;
        Box::new(Self {
            traced,
            method,
            route: route.text.map(|text| text.to_owned().into()),
            route_is_path: route.is_path,
            scheme: scheme(request),
            version: request.version(),
            grpc_uri: is_grpc.then(|| request.uri().clone()),
            status: None,
            grpc_status: None,
            answers_in_grpc: false,
            has_failed: false,
        })
    }

    pub(super) fn see_response<B>(&mut self, response: &Response<B>) {
        self.status = Some(response.status());
        self.answers_in_grpc = Content::of(response.headers()) == Content::Grpc;
    }

    pub(super) fn see_grpc_status(&mut self, status: GrpcStatus) {
        (self.grpc_status, self.answers_in_grpc) = (Some(status), true);
    }

    pub(super) fn sequel(&self, request: &Span) -> Option<Sequel> {
        let caller = self.traced.as_ref()?.caller.clone();
        Some(Sequel { caller, request: request.context().span().span_context().clone() })
    }

    /// For a call that has had its last exit, and is about to end.
    pub(super) fn end(&mut self, call: &Polled) {
        // An ERROR event or a panic fails it too.
        self.has_failed |= call.calls().any(|(tracker, call)| tracker.has_failed(call));
        let span = self.traced.take().map(|_| call.span());
        // Any client can claim to speak gRPC, so the server's answer decides, if there is one.
        let grpc_uri =
            self.grpc_uri.take().filter(|_| self.answers_in_grpc || self.status.is_none());
        let kind = match &grpc_uri {
            Some(uri) => self.as_grpc(uri, span),
            None => self.as_http(),
        };
        if let Some(span) = span {
            let is_new = |it: &&KeyValue| it.key.as_str() != "url.scheme";
            for KeyValue { key, value, .. } in kind.attributes.iter().filter(is_new) {
                span.set_attribute(key.clone(), value.clone());
            }
        }
        call.calls().for_each(|(tracker, call)| _ = tracker.count_request(call, &kind));
    }

    fn as_http(&mut self) -> RequestKind {
        // A path that leads nowhere is no route, and a client can make up any number of them.
        let is_made_up = self.route_is_path && self.status == Some(StatusCode::NOT_FOUND);
        let version = match self.version {
            Version::HTTP_09 => Some("0.9"),
            Version::HTTP_10 => Some("1.0"),
            Version::HTTP_11 => Some("1.1"),
            Version::HTTP_2 => Some("2"),
            Version::HTTP_3 => Some("3"),
            _ => None,
        };
        let attributes = [
            ("http.request.method", Some(self.method.into())),
            ("http.route", self.route.take().filter(|_| !is_made_up)),
            ("http.response.status_code", self.status.map(|it| i64::from(it.as_u16()).into())),
            ("url.scheme", Some(self.scheme.into())),
            ("network.protocol.version", version.map(Value::from)),
            ("error.type", self.error_type()),
        ];
        RequestKind::new(Protocol::Http, attributes)
    }

    fn as_grpc(&self, uri: &Uri, span: Option<&Span>) -> RequestKind {
        let named = cut(uri.path().trim_start_matches('/')).to_owned();
        // Only the server's answer shows that the path is a method's name, and no secret or invention.
        let is_unknown = |it: GrpcStatus| matches!(it.name, "UNIMPLEMENTED" | "UNAUTHENTICATED");
        let method = if self.answers_in_grpc && !self.grpc_status.is_some_and(is_unknown) {
            named.into()
        } else {
            let span = span.filter(|_| self.answers_in_grpc);
            span.inspect(|span| span.set_attribute("rpc.method_original", named));
            OTHER_METHOD.into()
        };
        let attributes = [
            ("rpc.system.name", Some("grpc".into())),
            ("rpc.method", Some(method)),
            ("rpc.response.status_code", self.grpc_status.map(|it| it.name.into())),
            ("error.type", self.error_type()),
        ];
        RequestKind::new(Protocol::Grpc, attributes)
    }

    fn error_type(&self) -> Option<Value> {
        self.has_failed.then(|| match (self.grpc_status, self.status) {
            (Some(status), _) if status.is_server_error => status.name.into(),
            (_, Some(status)) if status.is_server_error() => status.as_str().to_owned().into(),
            _ => "_OTHER".into(),
        })
    }
}
