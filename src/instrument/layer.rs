use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use tracing_core::dispatcher::get_default;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::census::{Census, Position};
use super::compat::{Asks, OwnFilter};
use super::neighbours::{Asking, hear_question};
use super::shadowing::{Parts, Shadowing};
use super::timing::Timing;

/// The [`Layer`] that times spans. Get one from [`layer()`](crate::layer) or
/// [`Recorder::layer`](crate::Recorder::layer).
///
/// It brings its own filter, which neither widens nor narrows that of any other layer. Set it with
/// `TRACING_LATENCY_FILTER` or [`Builder::filter`](crate::Builder::filter), and not with
/// `with_filter`. A span that only this layer asks for leaves `Span::current()` to another layer's span
/// around it. A [passive](crate::Builder::passive) layer asks for no span at all.
pub struct LatencyLayer<S> {
    /// `None` when switched off, as is `census`.
    timing: Option<Timing<S>>,
    census: Option<Arc<Census>>,
    /// `None` unless we ask for spans.
    shadowing: Option<Shadowing>,
    filter: OwnFilter<S>,
}

impl<S> LatencyLayer<S> {
    pub(crate) fn off() -> Self {
        Self { timing: None, census: None, shadowing: None, filter: OwnFilter::new(Asks::Nothing) }
    }

    pub(crate) fn passive(timing: Timing<S>, census: Arc<Census>) -> Self {
        let filter = OwnFilter::new(Asks::Events(timing.tracker.rulebook.clone()));
        Self { timing: Some(timing), census: Some(census), shadowing: None, filter }
    }

    pub(crate) fn asking(timing: Timing<S>, census: Arc<Census>, shadowing: Shadowing) -> Self {
        let filter = OwnFilter::new(Asks::Spans(timing.tracker.rulebook.clone()));
        Self { timing: Some(timing), census: Some(census), shadowing: Some(shadowing), filter }
    }

    #[inline(always)]
    fn if_on(&self, tell: impl FnOnce(&Timing<S>)) {
        if let Some(timing) = self.timing.as_ref().filter(|_| !crate::COMPILED_OUT) {
            tell(timing);
        }
    }

    fn parts<'a>(&'a self, timing: &'a Timing<S>, context: &'a Context<'a, S>) -> Parts<'a, S> {
        Parts { context, filter: &self.filter, timing }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> LatencyLayer<S> {
    #[inline(always)]
    fn shadowing_if_needed(&self) -> Option<&Shadowing> {
        self.shadowing.as_ref().filter(|shadowing| shadowing.is_needed() && self.find_stack())
    }

    fn position(&self) -> Position {
        match self.filter.active() {
            None => Position::Hidden,
            Some(_) if self.filter.is_last() => Position::Last,
            Some(_) => Position::Below,
        }
    }

    /// Before tracing-subscriber 0.3.24, an `Option` or a `Vec` does not tell its layers which stack they
    /// are in. Ours then looks for itself in the thread's subscriber. False until that has worked.
    #[inline(never)]
    fn find_stack(&self) -> bool {
        if self.filter.lacks_stack() {
            get_default(|stack| {
                if stack.downcast_ref::<Self>().is_some_and(|found| std::ptr::eq(found, self)) {
                    self.filter.on_register_dispatch::<Self>(stack);
                }
            });
        }
        !self.filter.lacks_stack()
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LatencyLayer<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.filter.on_layer(subscriber);
    }

    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.filter.on_register_dispatch::<Self>(dispatch);
        self.if_on(|timing| {
            timing.on_register_dispatch(dispatch);
            if let Some(census) = self.census.as_ref().filter(|_| timing.tracker.is_recording()) {
                census.join(dispatch, self.position());
            }
        });
    }

    fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        match hear_question() {
            Some(Asking::WithoutUs) => return Interest::always(),
            Some(Asking::WithUs) => {
                self.census.as_ref().inspect(|census| census.hear_question(self.position()));
            }
            None => {
                self.census.as_ref().inspect(|census| census.note(site));
                self.shadowing.as_ref().inspect(|shadowing| shadowing.note(site));
            }
        }
        self.filter.register_callsite(site)
    }

    fn enabled(&self, site: &Metadata<'_>, context: Context<'_, S>) -> bool {
        self.filter.active().is_none_or(|filter| filter.enabled(site, context))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.filter.max_level_hint()
    }

    #[inline]
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        self.filter.active().inspect(|filter| filter.on_new_span(span, id, context.clone()));
        self.if_on(|timing| {
            // First, so that it is not in the span's own time.
            if let Some(shadowing) = self.shadowing_if_needed() {
                shadowing.on_new_span(span, id, &self.parts(timing, &context));
            }
            let if_it_panics = Unfinished { id, filter: &self.filter };
            timing.on_new_span(span, id, context);
            std::mem::forget(if_it_panics);
        });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        self.if_on(|timing| timing.on_record(id, values, context));
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, context: Context<'_, S>) {
        self.if_on(|timing| timing.on_follows_from(id, follows, context));
    }

    /// All layers are asked this before any gets the event, and those that were added before ours get
    /// it first. So the time from here to `on_event` is that of the log.
    fn event_enabled(&self, _: &Event<'_>, _: Context<'_, S>) -> bool {
        self.if_on(|timing| timing.tracker.begin_log_line());
        true
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        self.filter.active().inspect(|filter| filter.on_event(event, context.clone()));
        self.if_on(|timing| timing.on_event(event, context));
    }

    #[inline]
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.if_on(|timing| {
            if let Some(shadowing) = self.shadowing_if_needed() {
                shadowing.on_enter(id, &self.parts(timing, &context));
            }
            timing.on_enter(id, context);
        });
    }

    #[inline]
    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        self.if_on(|timing| {
            if let Some(shadowing) = self.shadowing.as_ref().filter(|it| it.has_hidden()) {
                shadowing.on_exit(id, &self.parts(timing, &context));
            }
            timing.on_exit(id, context);
        });
    }

    #[inline]
    fn on_close(&self, id: Id, context: Context<'_, S>) {
        self.if_on(|timing| timing.on_close(id, context));
    }

    #[doc(hidden)]
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Self>() {
            return Some(std::ptr::from_ref(self).cast());
        }
        // SAFETY: `timing` lives as long as we do, and keeps this method's contract itself.
        self.filter.downcast(id, || unsafe { self.timing.as_ref()?.downcast_raw(id) })
    }
}

/// Closes a span whose field has panicked while we formatted it. The program never gets that span, so
/// it would stay open for good, and keep all those above it open.
struct Unfinished<'a, S: Subscriber + for<'b> LookupSpan<'b>> {
    id: &'a Id,
    filter: &'a OwnFilter<S>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Drop for Unfinished<'_, S> {
    #[cold]
    fn drop(&mut self) {
        // A layer after ours has not heard of it, and might panic at its close, which would abort.
        if let Some(stack) = self.filter.stack().filter(|_| self.filter.is_last()) {
            stack.try_close(self.id.clone());
        }
    }
}

impl<S> fmt::Debug for LatencyLayer<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LatencyLayer").field("on", &self.timing.is_some()).finish_non_exhaustive()
    }
}
