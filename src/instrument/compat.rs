//! Asks tracing-subscriber for our spans, and vetoes or enables nothing for any other layer.
//!
//! A per-layer filter is the only way to do that. But some stacks panic on one and some hide it,
//! and there we must act as a layer with no opinion.
//!
//! Each `with` looks for the mark of such a filter in the layers below. Once it is found, a layer
//! with no level hint makes the stack drop a global filter's. So when we are switched off, we show
//! the mark only where the stack would change without it. Switched on we must show it, or our own
//! hint could become the level of such a layer.

#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use tracing_core::dispatcher::{WeakDispatch, get_default};
use tracing_core::{Dispatch, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter, Layer};
use tracing_subscriber::registry::{LookupSpan, Registry};

use super::hidden::address;
use super::neighbours::{has_filters, is_added_alone, take_filters_answer};
use crate::track::{Rulebook, is_failure};

/// What we ask the stack for.
pub(super) enum Asks {
    /// We are switched off.
    Nothing,
    /// Under `PASSIVE`: ERROR events, which fail a call, and those of `EVENTS`.
    Events(Arc<Rulebook>),
    Spans(Arc<Rulebook>),
}

/// Its flags are relaxed: they are set while the stack is built, before any thread uses it.
pub(super) struct OwnFilter<S> {
    /// It only does the asking. Its state for each span is slow to reach, and goes stale.
    filtered: Filtered<Nothing, Wanted, S>,
    /// Whether the subscriber has given the filter an id.
    registered: bool,
    /// Whether we are switched off and no filter came before us, so that ours must not show.
    hides: bool,
    /// How often the stack has looked for the mark since we registered. A `reload` wrapper hides it.
    looks: AtomicU32,
    /// Whether we are in an `and_then`.
    in_pair: AtomicBool,
    /// The stack once it is whole, and whether we are known to have a `with` to ourselves.
    stack: OnceLock<(WeakDispatch, bool)>,
    /// The address of its registry.
    registry: OnceLock<usize>,
}

/// After this many looks, a `Vec` that holds only us has hidden the mark from the layer above it.
const LOOKS_THROUGH_VEC: u32 = 4;

struct Nothing;

impl<S: Subscriber> Layer<S> for Nothing {}

struct Wanted {
    asks: Asks,
    /// False if we can give no level hint, so that the global level goes past ours.
    sets_the_level: bool,
}

impl Wanted {
    fn wants(&self, site: &Metadata<'_>) -> bool {
        match &self.asks {
            Asks::Nothing => false,
            Asks::Events(rules) => is_failure(site) || rules.current().notes(site),
            Asks::Spans(rules) => rules.current().wants(site),
        }
    }

    fn level(&self) -> LevelFilter {
        match &self.asks {
            Asks::Nothing => LevelFilter::OFF,
            Asks::Events(rules) => rules.current().most_verbose_event().max(LevelFilter::ERROR),
            Asks::Spans(rules) => rules.current().most_verbose(),
        }
    }
}

impl<S> Filter<S> for Wanted {
    fn enabled(&self, site: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        self.wants(site)
    }

    /// By raising the global level we let bare `enabled!` and `log_enabled!` checks reach a
    /// stricter neighbour's filter, where they leave a stale refusal. A call site that every filter
    /// wants "always" never clears it, so the neighbour would lose its next line. Only spans at
    /// our most verbose level are safe from that: a neighbour that wants them is not stricter. Once
    /// our level has fallen none is, since an idle thread may still hold a refusal from before.
    fn callsite_enabled(&self, site: &'static Metadata<'static>) -> Interest {
        let is_safe = self.sets_the_level && site.is_span() && *site.level() == self.level();
        let has_fallen = matches!(&self.asks, Asks::Spans(rules) if rules.has_been_more_verbose());
        match self.wants(site) {
            false => Interest::never(),
            true if is_safe && !has_fallen => Interest::always(),
            true => Interest::sometimes(),
        }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level())
    }
}

/// Only a registry, bare or under layers, can register a per-layer filter; `fmt().finish()` panics
/// instead. Nothing but the type's name tells them apart.
fn takes_filters<S>() -> bool {
    let name = type_name::<S>();
    name.trim_end_matches('>').ends_with(type_name::<Registry>())
        && !name.contains("fmt::Subscriber")
}

fn is_registry<S: 'static>() -> bool {
    TypeId::of::<S>() == TypeId::of::<Registry>()
}

impl<S> OwnFilter<S> {
    pub(super) fn new(asks: Asks) -> Self {
        let filtered = Filtered::new(Nothing, Wanted { asks, sets_the_level: true });
        let (registered, hides, looks, in_pair, stack, registry) = Default::default();
        Self { filtered, registered, hides, looks, in_pair, stack, registry }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> OwnFilter<S> {
    /// The filter, if the stack treats it as one. It must be told of each new span and event.
    #[inline(always)]
    pub(super) fn active(&self) -> Option<&impl Layer<S>> {
        (self.looks.load(Relaxed) > 0).then_some(&self.filtered)
    }

    /// The whole stack, if it treats us as a filter.
    pub(super) fn stack(&self) -> Option<Dispatch> {
        self.active().and(self.stack.get())?.0.upgrade()
    }

    /// Whether a stack treats us as a filter, and we do not know which.
    pub(super) fn lacks_stack(&self) -> bool {
        self.active().is_some() && self.stack.get().is_none()
    }

    /// The registry at the bottom of the stack, if that treats us as a filter.
    pub(super) fn with_registry<R>(&self, work: impl FnOnce(&Registry) -> R) -> Option<R> {
        let ours = self.registry_address()?;
        // The stack is nearly always the thread's subscriber. If that is the global one, then getting
        // it this way changes no count that all threads share.
        let current = get_default(Dispatch::clone);
        match current.downcast_ref().filter(|registry| address(registry) == ours) {
            Some(registry) => Some(work(registry)),
            None => self.stack()?.downcast_ref().map(work),
        }
    }

    pub(super) fn registry_address(&self) -> Option<usize> {
        self.registry.get().copied()
    }

    /// Whether `S` is all the rest of the stack.
    pub(super) fn is_last(&self) -> bool {
        self.looks.load(Relaxed) == 1 && self.is_alone()
    }

    pub(super) fn on_layer(&mut self, subscriber: &mut S) {
        // A hint of OFF from below would be taken for an absent layer's, and dropped.
        self.hides = matches!(self.filtered.filter().asks, Asks::Nothing)
            && !self.in_pair.load(Relaxed)
            && !has_filters(subscriber)
            && subscriber.max_level_hint() != Some(LevelFilter::OFF);
        // Above other layers we can hide by being no filter. Right on the registry, a layer that is
        // none would turn each "never" of the filters above it into "sometimes".
        self.registered = takes_filters::<S>() && (is_registry::<S>() || !self.hides);
        self.filtered.filter_mut().sets_the_level = !self.would_cap_its_pair();
        if self.registered {
            self.filtered.on_layer(subscriber);
        }
    }

    /// `L` is our layer's type.
    pub(super) fn on_register_dispatch<L: 'static>(&self, dispatch: &Dispatch) {
        let is_alone = || !self.in_pair.load(Relaxed) && is_added_alone::<L, S>(dispatch);
        if let Some(registry) = self.active().and_then(|_| dispatch.downcast_ref()) {
            self.registry.get_or_init(|| address(registry));
        }
        self.stack.get_or_init(|| (dispatch.downgrade(), is_alone()));
    }

    pub(super) fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        if self.may_be_unmarked() && !self.is_refused_right_above(site) {
            // With our refusal this comes to "sometimes", which a layer above would have made of it.
            Filtered::<_, _, S>::new(Nothing, LevelFilter::TRACE).register_callsite(site);
        }
        match self.active() {
            Some(filter) => filter.register_callsite(site),
            // This has a filtered neighbour asked anew each time, which clears its stale refusals.
            None if takes_filters::<S>() && !self.hides => Interest::sometimes(),
            None => Interest::always(),
        }
    }

    pub(super) fn max_level_hint(&self) -> Option<LevelFilter> {
        match self.active() {
            _ if self.would_cap_its_pair() => None,
            Some(filter) => filter.max_level_hint(),
            None => (!self.asks_for_spans()).then_some(LevelFilter::OFF),
        }
    }

    /// The stack learns what kind of layer we are by downcasts. `other` answers the rest.
    pub(super) fn downcast(
        &self,
        id: TypeId,
        other: impl FnOnce() -> Option<*const ()>,
    ) -> Option<*const ()> {
        // SAFETY: `filtered` lives as long as we do, and keeps this method's contract itself. Its
        // own types are private, so what a caller can find in it is the mark of a per-layer filter.
        if let Some(mark) = unsafe { self.filtered.downcast_raw(id) } {
            return self.show(mark);
        }
        if self.asks_for_spans() || self.active().is_some() && !self.may_be_unmarked() {
            return other();
        }
        // Asking for no span and not seen as a filter, we pass for an absent `Option` layer, whose
        // hint of OFF neither raises nor caps the level of other layers.
        let absent: &'static Option<Nothing> = &None;
        // SAFETY: the pointer is into a static, and comes from an implementation of this method.
        other().or_else(|| unsafe { Layer::<S>::downcast_raw(absent, id) })
    }

    /// Hiding on the registry, we show the mark to our own `with`, which then passes all through,
    /// and to the next, whose layer then acts as if it were on the registry. Later ones must miss it.
    ///
    /// But a `Vec` with us first looks twice for each `with`: whether all its layers have a mark,
    /// and then for the first one. A null pointer is a mark to the former and none to a `with`, and
    /// no answer leaves the latter to the other layers in the `Vec`.
    ///
    /// `downcast_raw` should never give a null pointer, but no other answer serves both. The third look
    /// is the same whether it comes from a `Vec` or from a `with`. A mark would cost a global filter its
    /// level, and none would let a log in the `Vec` cap an unfiltered log above it. The pointer is never
    /// read: it answers only for a private type, and `downcast_ref` checks for null. `.ci/subscribers`
    /// tests that with the newest tracing-subscriber.
    fn show(&self, mark: *const ()) -> Option<*const ()> {
        if !self.registered {
            // Before `on_layer` this is `and_then` asking, which the stack may never see through.
            self.in_pair.fetch_or(!self.hides, Relaxed);
            return (takes_filters::<S>() && !self.hides).then_some(mark);
        }
        match self.looks.fetch_add(1, Relaxed) + 1 {
            look if look <= 2 || !self.hides => Some(mark),
            look => (look % 2 == 1).then(std::ptr::null),
        }
    }

    /// Whether the layer above may have missed the mark. If that has no filter, it would then lose
    /// the call sites that all filters refuse, and take our hint for the whole stack's.
    fn may_be_unmarked(&self) -> bool {
        self.hides && self.looks.load(Relaxed) >= LOOKS_THROUGH_VEC && !self.is_alone()
    }

    /// Whether the layer above has a filter, at which later looks ended, and all filters so far have
    /// refused this call site. It takes their answers, which the caller must make up for.
    fn is_refused_right_above(&self, site: &'static Metadata<'static>) -> bool {
        self.looks.load(Relaxed) == LOOKS_THROUGH_VEC && take_filters_answer(site).is_never()
    }

    /// A pair right on the registry passes on its second layer's level hint alone.
    fn would_cap_its_pair(&self) -> bool {
        is_registry::<S>() && self.in_pair.load(Relaxed)
    }

    fn is_alone(&self) -> bool {
        self.stack.get().is_some_and(|&(_, is_alone)| is_alone)
    }

    fn asks_for_spans(&self) -> bool {
        matches!(self.filtered.filter().asks, Asks::Spans(_))
    }
}
