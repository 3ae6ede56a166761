use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};

use super::Engine;
use super::interest::is_failure;
use super::log_bridge::LogBridge;
use super::open::Parent;
use super::slot::{Handle, Slot, flag};

/// The subscriber that `init()` sets. It needs no registry: a span's id is its handle.
#[derive(Debug)]
pub(crate) struct Standalone {
    pub(super) engine: Arc<Engine>,
    pub(super) log: LogBridge,
}

impl Standalone {
    /// Call this before any subscriber is set, while it still shows whether events go to `log`.
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, log: LogBridge::detect() }
    }

    /// Drops a reference to a span. True if that closed it, which releases its parent in turn.
    #[inline(never)]
    fn release(&self, span: Handle) -> bool {
        let (mut next, mut closed) = (Some(span), false);
        while let Some((handle, slot)) = next.and_then(|handle| self.engine.counted(handle))
            && was_last_reference(slot)
        {
            (next, closed) = (Handle::from_bits(slot.holds.get()), true);
            self.engine.close(handle);
        }
        closed
    }
}

#[inline(always)]
fn handle(id: &Id) -> Handle {
    Handle(id.into_non_zero_u64())
}

#[inline(always)]
fn parent(contextual: bool, given: Option<&Id>) -> Parent {
    if contextual { Parent::Current } else { Parent::Given(given.map(handle)) }
}

/// Its holder needs no atomic write to drop it: nobody else can make another.
#[inline(always)]
fn is_only_reference(slot: &Slot) -> bool {
    // Acquire: as in `Arc`, the last reference to go sees what all the others wrote.
    slot.refs.0.load(Acquire) == 1
}

/// Drops a reference.
#[inline(always)]
fn was_last_reference(slot: &Slot) -> bool {
    // AcqRel: as above, and this may be one of those others.
    is_only_reference(slot) || slot.refs.0.fetch_sub(1, AcqRel) == 1
}

impl Subscriber for Standalone {
    fn register_callsite(&self, site: &'static Metadata<'static>) -> Interest {
        if self.engine.wanted.wants(site) {
            Interest::always()
        } else if self.log.may_take(site) {
            Interest::sometimes()
        } else {
            Interest::never()
        }
    }

    fn enabled(&self, site: &Metadata<'_>) -> bool {
        self.engine.wanted.wants(site) || self.log.takes(site)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.engine.wanted.most_verbose.max(self.log.most_verbose()))
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let opened = self.engine.open_span::<true>(span, || span.parent().map(handle));
        Id::from_non_zero_u64(opened.unwrap_or(Handle::NONE).0)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        self.engine.record(handle(id), values);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event<'_>) {
        if is_failure(event.metadata()) {
            self.engine.fail(parent(event.is_contextual(), event.parent()));
        }
        self.log.pass_on(event);
    }

    fn enter(&self, id: &Id) {
        self.engine.enter(handle(id));
    }

    fn exit(&self, id: &Id) {
        self.engine.exit(handle(id));
    }

    fn clone_span(&self, id: &Id) -> Id {
        if let Some((_, slot)) = self.engine.counted(handle(id)) {
            // Relaxed: as in `Arc`, the reference that is cloned keeps the span open.
            slot.refs.0.fetch_add(1, Relaxed);
        }
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let mut held = None;
        let closed = self.engine.close_if(handle(&id), |slot| {
            held = Handle::from_bits(slot.holds.get());
            slot.has(flag::COUNTED) && is_only_reference(slot)
        });
        if closed.is_none() {
            return self.release(handle(&id));
        }
        if let Some(parent) = held {
            self.release(parent);
        }
        true
    }

    fn current_span(&self) -> Current {
        let current = self.engine.with_lease(|lease| {
            let (handle, slot) = self.engine.counted_frame(&lease.frames)?;
            let site = self.engine.site(lease, slot.site.get())?;
            Some(Current::new(Id::from_non_zero_u64(handle.0), site))
        });
        current.unwrap_or_else(Current::none)
    }
}
