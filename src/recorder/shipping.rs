//! What `init()` sets when spans are shipped: tracing-opentelemetry needs a registry.

use std::sync::Arc;

use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::Loss;
use crate::export::otlp::{SharedTracer, is_thread_ending};
use crate::instrument::{Standalone, Timing};

pub(super) fn shipping_dispatch(own: Standalone, tracer: Arc<SharedTracer>) -> Dispatch {
    let timing = Timing::new(own.tracker.clone()).shipping_to(Some(tracer));
    Dispatch::new(Registry::default().with(timing).with(own))
}

/// On top of that registry our own subscriber times nothing. It still chooses the call sites and
/// passes events to a `log` logger.
impl<S: Subscriber> Layer<S> for Standalone {
    fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        let interest = Subscriber::register_callsite(self, site);
        if site.is_span() && interest.is_always() { Interest::sometimes() } else { interest }
    }

    fn enabled(&self, site: &Metadata<'_>, _: Context<'_, S>) -> bool {
        let wanted = Subscriber::enabled(self, site);
        // The program did not choose this registry, so a span that would panic in it is not made.
        if wanted && site.is_span() && is_thread_ending() {
            self.tracker.store.lose(Loss::ThreadEnding);
            return false;
        }
        wanted
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Subscriber::max_level_hint(self)
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.log.pass_on(event);
    }
}
