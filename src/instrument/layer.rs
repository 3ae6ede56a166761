#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Dispatch, Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{LookupSpan, Registry};

use super::Engine;
use super::index::Index;
use super::interest::{Wanted, is_failure};
use super::open::Parent;
#[cfg(feature = "otlp")]
use super::shipping::{Dock, Shipping};
use crate::Loss;
use crate::snapshot::Attached;

/// The [`Layer`] that times spans. Get one from [`layer()`](crate::layer) or
/// [`Recorder::layer`](crate::Recorder::layer).
///
/// It brings its own filter, which affects no other layer. Set that with `TRACING_LATENCY_FILTER`
/// or [`Builder::filter`](crate::Builder::filter), and not with `with_filter`.
pub struct LatencyLayer<S> {
    /// `None` when switched off, or when `shipping` has it.
    timing: Option<Timing>,
    #[cfg(feature = "otlp")]
    shipping: Option<Box<Shipping<S>>>,
    /// A per-layer filter is the only way to ask for spans without vetoing or enabling any for
    /// other layers. It only does the asking: its per-span state is slow to reach and goes stale.
    asking: Filtered<Nothing, Wanted, S>,
    /// Whether the subscriber has given `asking` a filter id.
    registered: bool,
    /// Whether the stack has since found out that we filter, which a `reload` wrapper hides.
    /// Relaxed: it is set while the stack is built, before any thread uses it.
    recognised: AtomicBool,
    /// Whether we are in an `and_then` that sits right on the registry. Such a pair passes on its
    /// second layer's level hint alone, so ours would cap the first. Relaxed, as above.
    paired: AtomicBool,
}

struct Timing {
    engine: Arc<Engine>,
    index: Index,
}

struct Nothing;

impl<S: Subscriber> Layer<S> for Nothing {}

impl<S> LatencyLayer<S> {
    pub(crate) fn new(engine: Option<Arc<Engine>>) -> Self {
        let wanted = engine.as_ref().map(|engine| engine.wanted.clone()).unwrap_or_default();
        engine.iter().for_each(|engine| engine.attach(Attached::Layer));
        Self {
            timing: engine.map(|engine| Timing { engine, index: Index::new() }),
            #[cfg(feature = "otlp")]
            shipping: None,
            asking: Filtered::new(Nothing, wanted),
            registered: false,
            recognised: AtomicBool::new(false),
            paired: AtomicBool::new(false),
        }
    }

    #[cfg(feature = "otlp")]
    pub(crate) fn with_shipping(engine: Arc<Engine>, dock: Arc<Dock>) -> Self {
        let asking = Filtered::new(Nothing, engine.wanted.clone());
        let shipping = Shipping::new(Self::new(Some(engine.clone())), engine, dock);
        Self { shipping: Some(Box::new(shipping)), asking, ..Self::new(None) }
    }

    #[inline(always)]
    fn timing(&self) -> Option<&Timing> {
        self.timing.as_ref().filter(|_| !cfg!(tracing_latency_off))
    }

    /// Our filter, if the stack treats it as one. Otherwise we must act as a plain layer that has
    /// no opinion, since any opinion of ours would then bind every layer.
    #[inline(always)]
    fn filter(&self) -> Option<&Filtered<Nothing, Wanted, S>> {
        self.recognised.load(Relaxed).then_some(&self.asking)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> LatencyLayer<S> {
    /// Looked at only where there is no timing to do.
    #[inline(always)]
    fn shipping(&self) -> Option<&dyn Layer<S>> {
        #[cfg(feature = "otlp")]
        if let Some(shipping) = &self.shipping {
            return Some(&**shipping);
        }
        None
    }

    fn is_off(&self) -> bool {
        self.timing().is_none() && self.shipping().is_none()
    }
}

/// Only a registry, bare or under layers, can register a per-layer filter; `fmt().finish()` panics
/// instead. Nothing but the type's name tells them apart.
fn takes_filters<S>() -> bool {
    let name = type_name::<S>();
    name.trim_end_matches('>').ends_with(type_name::<Registry>())
        && !name.contains("fmt::Subscriber")
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LatencyLayer<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.registered = takes_filters::<S>();
        self.asking.filter_mut().sets_the_level = !self.paired.load(Relaxed);
        if self.registered {
            self.asking.on_layer(subscriber);
        }
    }

    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.shipping().inspect(|shipping| shipping.on_register_dispatch(dispatch));
    }

    fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        match self.filter() {
            Some(filter) => filter.register_callsite(site),
            // Has a filtered neighbour asked anew each time, which clears its stale refusals.
            None if takes_filters::<S>() => Interest::sometimes(),
            None => Interest::always(),
        }
    }

    fn enabled(&self, site: &Metadata<'_>, context: Context<'_, S>) -> bool {
        self.filter().is_none_or(|filter| filter.enabled(site, context))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        match self.filter() {
            _ if self.paired.load(Relaxed) => None,
            Some(filter) => filter.max_level_hint(),
            None => self.is_off().then_some(LevelFilter::OFF),
        }
    }

    #[inline]
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if let Some(filter) = self.filter() {
            filter.on_new_span(span, id, context.clone());
        }
        let Some(Timing { engine, index }) = self.timing() else {
            self.shipping().inspect(|shipping| shipping.on_new_span(span, id, context));
            return;
        };
        if let Some(handle) = engine.open_span::<false>(span, || index.get(span.parent()?))
            && !index.insert(id, handle)
        {
            engine.abandon(handle, Loss::TableFull);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(Timing { engine, index }) = self.timing()
            && let Some(handle) = index.get(id)
        {
            engine.record(handle, values);
        } else if let Some(shipping) = self.shipping() {
            shipping.on_record(id, values, context);
        }
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, context: Context<'_, S>) {
        self.shipping().inspect(|shipping| shipping.on_follows_from(id, follows, context));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if let Some(filter) = self.filter() {
            filter.on_event(event, context.clone());
        }
        if let Some(timing) = self.timing().filter(|_| is_failure(event.metadata())) {
            timing.engine.fail(timing.parent(event.is_contextual(), event.parent()));
        } else if let Some(shipping) = self.shipping() {
            shipping.on_event(event, context);
        }
    }

    #[inline]
    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if let Some(Timing { engine, index }) = self.timing()
            && let Some(handle) = index.get(id)
        {
            engine.enter(handle);
        } else if let Some(shipping) = self.shipping() {
            shipping.on_enter(id, context);
        }
    }

    #[inline]
    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        if let Some(Timing { engine, index }) = self.timing()
            && let Some(handle) = index.get(id)
        {
            engine.exit(handle);
        } else if let Some(shipping) = self.shipping() {
            shipping.on_exit(id, context);
        }
    }

    #[inline]
    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(Timing { engine, index }) = self.timing()
            && let Some(handle) = index.entry(&id).and_then(|entry| entry.remove())
        {
            engine.close(handle);
        } else if let Some(shipping) = self.shipping() {
            shipping.on_close(id, context);
        }
    }

    #[doc(hidden)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Self>() {
            return Some(std::ptr::from_ref(self).cast());
        }
        // SAFETY: `asking` lives as long as we do, and keeps this method's contract itself. Its own
        // types are private, so what a caller can find in it is the mark of a per-layer filter.
        let mark = unsafe { self.asking.downcast_raw(id) };
        if mark.is_some() {
            // Before `on_layer` this is `and_then` asking, which the stack may never see through.
            if self.registered {
                self.recognised.store(true, Relaxed);
            } else if TypeId::of::<S>() == TypeId::of::<Registry>() {
                self.paired.store(true, Relaxed);
            }
            return mark.filter(|_| takes_filters::<S>());
        }
        if let Some(shipping) = self.shipping() {
            // SAFETY: it lives as long as we do, and keeps this method's contract itself.
            return unsafe { shipping.downcast_raw(id) };
        }
        // Off and not seen as a filter, we pass for an absent `Option` layer, whose hint of OFF
        // neither raises nor caps the level of other layers.
        let absent: &'static Option<Nothing> = &None;
        let as_absent = self.is_off() && self.filter().is_none();
        // SAFETY: the pointer is into a static, and comes from an implementation of this method.
        as_absent.then(|| unsafe { Layer::<S>::downcast_raw(absent, id) })?
    }
}

impl Timing {
    #[inline(always)]
    fn parent(&self, contextual: bool, given: Option<&Id>) -> Parent {
        match contextual {
            true => Parent::Current,
            false => Parent::Given(given.and_then(|id| self.index.get(id))),
        }
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        for handle in self.index.drain() {
            self.engine.abandon(handle, Loss::Abandoned);
        }
    }
}

impl<S> fmt::Debug for LatencyLayer<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = self.timing.is_some();
        #[cfg(feature = "otlp")]
        let on = on || self.shipping.is_some();
        f.debug_struct("LatencyLayer").field("on", &on).finish_non_exhaustive()
    }
}
