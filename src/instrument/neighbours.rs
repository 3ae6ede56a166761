//! Questions to the stack that our layer is in: about its shape, and what it does with a span.

use std::cell::Cell;

use tracing_core::callsite::DefaultCallsite;
use tracing_core::field::FieldSet;
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, Interest, Kind, Level, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Identity, Layer, Layered, SubscriberExt};

use super::sites::Site;

/// Whether our layer has a say in a question that we ask ourselves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Asking {
    WithUs,
    WithoutUs,
}

thread_local!(static ASKING: Cell<Option<Asking>> = const { Cell::new(None) });

/// `None` if it is tracing that registers a call site.
pub(super) fn asking() -> Option<Asking> {
    ASKING.get()
}

/// What the stack would tell tracing about a call site. Nothing is cached.
pub(super) fn interest(stack: &Dispatch, site: Site, how: Asking) -> Interest {
    let before = ASKING.replace(Some(how));
    let interest = stack.register_callsite(site);
    ASKING.set(before);
    interest
}

/// Whether a global filter stops such a span now. `enabled` is the method of a stack or its part.
pub(super) fn is_stopped(site: &Metadata<'_>, enabled: impl FnOnce(&Metadata<'_>) -> bool) -> bool {
    let stopped = !enabled(site);
    veto().enabled(site);
    stopped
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

/// What per-layer filters have answered stays on the thread until a veto, in any stack, clears it.
fn veto() -> impl Subscriber {
    NoSubscriber::new().with(LevelFilter::OFF)
}

static MADE_UP_SITE: DefaultCallsite = DefaultCallsite::new(&MADE_UP);
static MADE_UP: Metadata<'static> = made_up_span("", Level::TRACE);

/// A span to ask about, for a target whose own call sites we do not get to see.
pub(super) const fn made_up_span(target: &str, level: Level) -> Metadata<'_> {
    let fields = FieldSet::new(&[], tracing_core::identify_callsite!(&MADE_UP_SITE));
    Metadata::new("probe", target, level, None, None, None, fields, Kind::SPAN)
}
