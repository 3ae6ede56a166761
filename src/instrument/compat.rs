//! Asks tracing-subscriber for our spans without changing what any other layer gets.
//!
//! A per-layer filter is the only way to ask without vetoing or enabling anything for others. But
//! some stacks panic on one and some hide it, and there we must act as a layer with no opinion.

#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::{Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter, Layer};
use tracing_subscriber::registry::{LookupSpan, Registry};

use crate::track::Rules;

/// Its flags are relaxed: they are set while the stack is built, before any thread uses it.
pub(super) struct OwnFilter<S> {
    /// It only does the asking. Its state for each span is slow to reach, and goes stale.
    filtered: Filtered<Nothing, Wanted, S>,
    is_off: bool,
    /// Whether the subscriber has given the filter an id.
    registered: bool,
    /// Whether the stack has since found out that we filter, which a `reload` wrapper hides.
    recognised: AtomicBool,
    /// Whether we are in an `and_then` that sits right on the registry. Such a pair passes on its
    /// second layer's level hint alone, so ours would cap the first.
    paired: AtomicBool,
}

struct Nothing;

impl<S: Subscriber> Layer<S> for Nothing {}

struct Wanted {
    /// `None` when switched off.
    rules: Option<Rules>,
    /// False if we can give no level hint, so that the global level goes past ours.
    sets_the_level: bool,
}

impl Wanted {
    fn wants(&self, site: &Metadata<'_>) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.wants(site))
    }

    fn level(&self) -> LevelFilter {
        self.rules.as_ref().map_or(LevelFilter::OFF, Rules::most_verbose)
    }
}

impl<S> Filter<S> for Wanted {
    fn enabled(&self, site: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        self.wants(site)
    }

    /// By raising the global level we let bare `enabled!` and `log_enabled!` checks reach a
    /// stricter neighbour's filter, where they leave a stale refusal. A call site that every filter
    /// wants "always" never clears it, so the neighbour would lose its next line. Only spans at
    /// our most verbose level are safe from that: a neighbour that wants them is not stricter.
    fn callsite_enabled(&self, site: &'static Metadata<'static>) -> Interest {
        let is_safe = self.sets_the_level && site.is_span() && *site.level() == self.level();
        match self.wants(site) {
            false => Interest::never(),
            true if is_safe => Interest::always(),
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

impl<S> OwnFilter<S> {
    pub(super) fn new(rules: Option<Rules>) -> Self {
        let (is_off, (registered, recognised, paired)) = (rules.is_none(), Default::default());
        let filtered = Filtered::new(Nothing, Wanted { rules, sets_the_level: true });
        Self { filtered, is_off, registered, recognised, paired }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> OwnFilter<S> {
    /// The filter, if the stack treats it as one. It must be told of each new span and event.
    #[inline(always)]
    pub(super) fn active(&self) -> Option<&impl Layer<S>> {
        self.recognised.load(Relaxed).then_some(&self.filtered)
    }

    pub(super) fn on_layer(&mut self, subscriber: &mut S) {
        self.registered = takes_filters::<S>();
        self.filtered.filter_mut().sets_the_level = !self.paired.load(Relaxed);
        if self.registered {
            self.filtered.on_layer(subscriber);
        }
    }

    pub(super) fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        match self.active() {
            Some(filter) => filter.register_callsite(site),
            // This has a filtered neighbour asked anew each time, which clears its stale refusals.
            None if takes_filters::<S>() => Interest::sometimes(),
            None => Interest::always(),
        }
    }

    pub(super) fn max_level_hint(&self) -> Option<LevelFilter> {
        match self.active() {
            _ if self.paired.load(Relaxed) => None,
            Some(filter) => filter.max_level_hint(),
            None => self.is_off.then_some(LevelFilter::OFF),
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
        let mark = unsafe { self.filtered.downcast_raw(id) };
        if mark.is_some() {
            // Before `on_layer` this is `and_then` asking, which the stack may never see through.
            if self.registered {
                self.recognised.store(true, Relaxed);
            } else if TypeId::of::<S>() == TypeId::of::<Registry>() {
                self.paired.store(true, Relaxed);
            }
            return mark.filter(|_| takes_filters::<S>());
        }
        if !self.is_off || self.active().is_some() {
            return other();
        }
        // Off and not seen as a filter, we pass for an absent `Option` layer, whose hint of OFF
        // neither raises nor caps the level of other layers.
        let absent: &'static Option<Nothing> = &None;
        // SAFETY: the pointer is into a static, and comes from an implementation of this method.
        unsafe { Layer::<S>::downcast_raw(absent, id) }
    }
}
