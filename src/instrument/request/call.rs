//! The call of one request, or of the event stream that follows it.

use std::sync::Arc;

use http::{HeaderMap, Response};
use tracing::field::Empty;
use tracing::{Span, info_span};

#[cfg(feature = "otlp")]
use super::conventions::Exchange;
use super::grpc::GrpcStatus;
use crate::instrument::polled::Polled;
use crate::snapshot::{EVENT_STREAM, REQUEST_TARGET};
use crate::track::{Tracker, while_cancelling};

/// What few calls need is boxed, since each request moves this several times.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) polled: Polled,
    event_stream: Option<Box<EventStream>>,
    /// `None` unless it is a request that OpenTelemetry will hear of.
    #[cfg(feature = "otlp")]
    pub(super) exchange: Option<Box<Exchange>>,
}

#[derive(Debug)]
struct EventStream {
    /// When its request arrived, by each recorder's clock. Empty once it has sent something.
    arrivals: Vec<(Arc<Tracker>, u64)>,
}

impl Call {
    #[inline]
    pub(super) fn new(span: Span) -> Self {
        Self {
            polled: Polled::private(span),
            event_stream: None,
            #[cfg(feature = "otlp")]
            exchange: None,
        }
    }

    pub(super) fn see_response<B>(&mut self, response: &Response<B>) {
        self.polled.span().record("status", response.status().as_u16());
        #[cfg(feature = "otlp")]
        if let Some(exchange) = &mut self.exchange {
            exchange.see_response(response);
        }
        if response.status().is_server_error() {
            self.fail();
        }
        self.see_grpc_status(response.headers());
    }

    #[inline]
    pub(super) fn see_grpc_status(&mut self, headers: &HeaderMap) {
        let Some(status) = GrpcStatus::find(headers) else { return };
        #[cfg(feature = "otlp")]
        if let Some(exchange) = &mut self.exchange {
            exchange.see_grpc_status(status);
        }
        if status.is_server_error {
            self.fail();
        }
    }

    /// For a poll that has given the server some of the body.
    #[inline]
    pub(super) fn see_data(&mut self) {
        let Some(stream) = &mut self.event_stream else { return };
        for (tracker, arrived) in std::mem::take(&mut stream.arrivals) {
            if let Some((_, call)) = self.polled.calls().find(|it| Arc::ptr_eq(it.0, &tracker)) {
                tracker.record_first_byte(call, arrived);
            }
        }
    }

    pub(super) fn fail(&mut self) {
        self.polled.span().record("otel.status_code", "error");
        #[cfg(feature = "otlp")]
        if let Some(exchange) = &mut self.exchange {
            exchange.has_failed = true;
        }
    }

    /// Ends the request, and goes on as the call of its stream. That has the request's fields, so
    /// that what it logs keeps them.
    pub(super) fn become_event_stream(&mut self, method: &str, route: Option<&str>, status: u16) {
        let arrival = |(it, call): (&Arc<Tracker>, _)| Some((it.clone(), it.opened_at(call)?));
        let arrivals = self.polled.calls().filter_map(arrival).collect();
        #[cfg(feature = "otlp")]
        let sequel = self.exchange.as_ref().and_then(|it| it.sequel(self.polled.span()));
        self.finish();
        let span = info_span!(
            target: REQUEST_TARGET,
            EVENT_STREAM,
            method,
            route,
            status,
            otel.status_code = Empty,
        );
        #[cfg(feature = "otlp")]
        sequel.inspect(|sequel| sequel.apply_to(&span));
        *self = Self { event_stream: Some(Box::new(EventStream { arrivals })), ..Self::new(span) };
    }

    #[inline]
    pub(super) fn finish(&mut self) {
        self.end(false);
    }

    /// Runs `drop`, which drops what the client no longer waits for. That cancels a request, but it
    /// is how an event stream usually ends.
    pub(super) fn hang_up(&mut self, drop: impl FnOnce()) {
        match self.event_stream.is_some() {
            true => self.polled.inside(|_| drop()),
            false => while_cancelling(|| self.polled.inside(|_| drop())),
        }
        self.end(self.event_stream.is_none());
    }

    #[inline]
    fn end(&mut self, cancelled: bool) {
        #[cfg(feature = "otlp")]
        if let Some(mut exchange) = self.exchange.take() {
            exchange.end(&self.polled);
        }
        self.polled.end(cancelled);
    }
}
