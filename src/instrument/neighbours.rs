//! Questions to the stack that our layer is in: about its shape, and what it does with a span.

use std::cell::Cell;
use std::sync::LazyLock;

use tracing_core::callsite::DefaultCallsite;
use tracing_core::field::FieldSet;
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, Interest, Kind, Level, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Identity, Layer, Layered, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::sites::Site;

/// Whether our layer has a say in a question that we ask ourselves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Asking {
    WithUs,
    WithoutUs,
}

thread_local! {
    static ASKING: Cell<Option<Asking>> = const { Cell::new(None) };
    /// Whether the latest question got as far as our layer.
    static HEARD: Cell<bool> = const { Cell::new(false) };
}

/// For our layer, when it is asked about a call site. `None` if it is tracing that registers one.
pub(super) fn hear_question() -> Option<Asking> {
    HEARD.set(true);
    ASKING.get()
}

/// What the stack would tell tracing about a call site. Nothing is cached.
///
/// Filters expect this question at any time, so it changes no log, whatever its thread is in the
/// middle of.
pub(super) fn interest(stack: &Dispatch, site: Site, how: Asking) -> Interest {
    /// A filter may panic, and leave the answers of the others behind.
    struct Tidy(Option<Asking>);
    impl Drop for Tidy {
        fn drop(&mut self) {
            ASKING.set(self.0);
            veto().register_callsite(&MADE_UP);
        }
    }
    let _tidy = Tidy(ASKING.replace(Some(how)));
    stack.register_callsite(site)
}

/// `None` if a filter above our layer keeps the question from it.
pub(super) fn interest_if_heard(stack: &Dispatch, site: Site) -> Option<Interest> {
    HEARD.set(false);
    let interest = interest(stack, site, Asking::WithUs);
    HEARD.get().then_some(interest)
}

/// Whether a global filter stops such a span now.
///
/// Only for a thread of ours: this overwrites what per-layer filters have said of a log statement
/// that is under way. A filter that counts or samples takes it for a real span.
pub(super) fn is_stopped(stack: &Dispatch, site: Site) -> bool {
    struct Tidy;
    impl Drop for Tidy {
        fn drop(&mut self) {
            veto().enabled(&MADE_UP);
        }
    }
    let _tidy = Tidy;
    !stack.enabled(site)
}

/// The part of a stack that has the type `S`.
pub(super) fn part<S: Subscriber>(stack: &Dispatch) -> Option<&dyn Subscriber> {
    Some(stack.downcast_ref::<S>()?)
}

/// Whether the layer `L` is known to be all that one `with` added to `S`, but for a `Box` and an
/// `Option`. A boxed `and_then` passes for that too.
pub(super) fn is_added_alone<L: 'static, S: Subscriber>(stack: &Dispatch) -> bool {
    fn is_added<L: 'static, S: 'static>(stack: &Dispatch) -> bool {
        stack.is::<Layered<L, S>>() || stack.is::<Layered<Option<L>, S>>()
    }

    fn is_in_vec<L: 'static>(stack: &Dispatch) -> bool {
        stack.is::<Vec<L>>() || stack.is::<Vec<Option<L>>>()
    }

    type Boxed<S> = Box<dyn Layer<S> + Send + Sync>;
    (is_added::<L, S>(stack) || is_added::<Boxed<S>, S>(stack))
        && !(is_in_vec::<L>(stack) || is_in_vec::<Boxed<S>>(stack))
}

/// Whether a per-layer filter has registered so far. Only then does a registry heed one's refusal.
pub(super) fn has_filters(stack: &dyn Subscriber) -> bool {
    Layer::<Registry>::with_filter(Identity::new(), LevelFilter::OFF).register_callsite(&MADE_UP);
    let registry = stack.downcast_ref::<Registry>();
    let heeded = registry.is_some_and(|registry| registry.register_callsite(&MADE_UP).is_never());
    veto().register_callsite(&MADE_UP);
    heeded
}

/// What the per-layer filters that tracing has asked so far have said of a call site. They leave that on
/// the thread, so any registry that has a filter can take it.
pub(super) fn take_filters_answer(site: Site) -> Interest {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let mut registry = Registry::default();
        registry.register_filter();
        registry
    });
    REGISTRY.register_callsite(site)
}

/// What per-layer filters have answered stays on the thread until a veto, in any stack, clears it.
fn veto() -> impl Subscriber {
    NoSubscriber::new().with(LevelFilter::OFF)
}

static MADE_UP_SITE: DefaultCallsite = DefaultCallsite::new(&MADE_UP);
static MADE_UP: Metadata<'static> = made_up_span("", Level::TRACE);

/// It has all that a real span has, since filters take that for granted.
pub(super) const fn made_up_span(target: &str, level: Level) -> Metadata<'_> {
    let fields = FieldSet::new(&[], tracing_core::identify_callsite!(&MADE_UP_SITE));
    let (file, line, module) = (Some(file!()), Some(line!()), Some(target));
    Metadata::new("probe", target, level, file, line, module, fields, Kind::SPAN)
}

/// A call site to ask about, for a target whose own we do not get to see. A layer may keep it for
/// ever, so all recorders share them.
pub(super) fn made_up_site(target: &str, level: Level) -> Site {
    static MADE: boxcar::Vec<Metadata<'static>> = boxcar::Vec::new();
    let known = MADE.iter().find(|(_, site)| site.target() == target && *site.level() == level);
    let make = || &MADE[MADE.push(made_up_span(target.to_owned().leak(), level))];
    known.map_or_else(make, |(_, site)| site)
}
