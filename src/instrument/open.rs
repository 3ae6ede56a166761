//! The start of a span: its parent, its path and its slot.

use tracing_core::span::Attributes;

use super::Engine;
use super::fields::Fields;
use super::lease::Lease;
use super::routes::Route;
use super::slot::{Handle, Slot, flag};
use crate::Loss;
use crate::hint::rarely;
use crate::record::Under;

/// The parent that a span or an event names.
#[derive(Debug, Clone, Copy)]
pub(super) enum Parent {
    /// Whatever its thread is inside of.
    Current,
    /// This span, or none.
    Given(Option<Handle>),
}

/// The nearest timed ancestor.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ancestor {
    pub(super) handle: Option<Handle>,
    pub(super) under: Under,
}

/// What the short cut had found out about a span by the time that it refused it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Seen {
    /// Those of its route.
    pub(super) flags: u32,
    /// The tick that it read, or 0. That serves as the start unless the user's code runs after it.
    pub(super) now: u64,
}

#[inline(always)]
pub(super) fn address(span: &Attributes<'_>) -> usize {
    std::ptr::from_ref(span.metadata()).addr()
}

impl Engine {
    /// Opens a span. `COUNTED` is for our own subscriber, which keeps the parent open for it.
    /// `given` finds the parent that the span names, if it names one.
    #[inline(always)]
    pub(super) fn open_span<const COUNTED: bool>(
        &self,
        span: &Attributes<'_>,
        given: impl FnOnce() -> Option<Handle>,
    ) -> Option<Handle> {
        let mut seen = Seen::default();
        let warm = span.is_contextual().then(|| {
            self.with_warm_lease(
                #[inline(always)]
                |lease| {
                    let now = self.store.clock.now_inline()?;
                    self.open_warm::<COUNTED>(lease, now, address(span), |flags| {
                        seen = Seen { flags, now };
                        flags == flag::TIMED
                    })
                },
            )
        });
        if let Some(Some((handle, _))) = warm {
            return Some(handle);
        }
        rarely();
        match seen.flags & (flag::WORK | flag::FIELDS) {
            0 if span.is_contextual() => self.open_any_span::<COUNTED>(span, Parent::Current),
            0 => self.open_any_span::<COUNTED>(span, Parent::Given(given())),
            flag::FIELDS => self.open_with_fields::<COUNTED>(span, Parent::Current, seen.now),
            _ => self.open_with_work::<COUNTED>(span, Parent::Current, seen),
        }
    }

    #[inline(never)]
    fn open_any_span<const COUNTED: bool>(
        &self,
        span: &Attributes<'_>,
        parent: Parent,
    ) -> Option<Handle> {
        let mut unusual = 0;
        let opened = self.with_lease(
            #[inline(always)]
            |lease| {
                let ancestor = self.ancestor(lease, parent);
                let route = self.route(lease, ancestor.under, span.metadata());
                match route.flags {
                    flag::TIMED => self.open::<COUNTED>(lease, ancestor, route, |_| ()),
                    0 if COUNTED => None,
                    0 => self.follow(lease, ancestor),
                    flags => {
                        unusual = flags;
                        None
                    }
                }
            },
        );
        match unusual {
            0 => opened,
            _ if unusual & flag::WORK != 0 => {
                self.open_with_work::<COUNTED>(span, parent, Seen { flags: unusual, now: 0 })
            }
            _ => self.open_with_fields::<COUNTED>(span, parent, 0),
        }
    }

    #[inline(never)]
    pub(super) fn open_with_fields<const COUNTED: bool>(
        &self,
        span: &Attributes<'_>,
        parent: Parent,
        now: u64,
    ) -> Option<Handle> {
        let fields = Fields::read(&self.store, |visitor| span.record(visitor));
        let warm = (matches!(parent, Parent::Current) && !fields.renames()).then(|| {
            self.with_warm_lease(
                #[inline(always)]
                |lease| {
                    let now = self.start_tick(now, fields.formatted)?;
                    let (handle, slot) =
                        self.open_warm::<COUNTED>(lease, now, address(span), |_| true)?;
                    self.apply_at_start(lease, &fields, handle, slot);
                    Some(handle)
                },
            )
        });
        warm.flatten().or_else(|| self.open_any_with_fields::<COUNTED>(span, parent, &fields))
    }

    #[inline(never)]
    fn open_any_with_fields<const COUNTED: bool>(
        &self,
        span: &Attributes<'_>,
        parent: Parent,
        fields: &Fields,
    ) -> Option<Handle> {
        self.with_lease(|lease| {
            let ancestor = self.ancestor(lease, parent);
            let mut route = self.route(lease, ancestor.under, span.metadata());
            if let Some(filed) = self.renamed(lease, fields, route.site, ancestor.under) {
                route.filed = filed;
            }
            let handle = self.open::<COUNTED>(lease, ancestor, route, |_| ())?;
            self.apply_at_start(lease, fields, handle, self.slab.get(handle)?);
            Some(handle)
        })
    }

    /// When a span starts, given [`Seen::now`] and whether any of its values was formatted since.
    #[inline(always)]
    pub(super) fn start_tick(&self, seen: u64, formatted: bool) -> Option<u64> {
        if seen == 0 || formatted { self.store.clock.now_inline() } else { Some(seen) }
    }

    /// Takes a slot for a timed call. `opened` gets the tick at which it starts.
    #[inline(always)]
    pub(super) fn open<const COUNTED: bool>(
        &self,
        lease: &mut Lease,
        ancestor: Ancestor,
        route: Route,
        opened: impl FnOnce(u64),
    ) -> Option<Handle> {
        let node = route.filed.node;
        let Lease { free, shard, frames, number, .. } = lease;
        let handle = self.slab.occupy(
            free,
            #[inline(always)]
            |slot| {
                self.store.count_overflow(route.filed);
                shard.write(&self.store, node, |pen| pen.opened());
                let held = ancestor
                    .handle
                    .filter(|_| COUNTED)
                    .and_then(|parent| self.counted(parent).or_else(|| self.counted_frame(frames)));
                slot.begin::<COUNTED>(*number, ancestor, route, held);
                let now = self.store.clock.now();
                slot.created.set(now);
                opened(now);
            },
        );
        if handle.is_none() {
            self.store.lose(Loss::TableFull);
        }
        handle
    }

    /// Takes a slot for a span that another layer wants, so that calls under it find `ancestor`.
    #[inline(never)]
    fn follow(&self, lease: &mut Lease, ancestor: Ancestor) -> Option<Handle> {
        let parent = ancestor.handle?;
        self.slab.occupy(&mut lease.free, |slot| {
            slot.flags.set(0);
            slot.owner.set_outside(lease.number);
            slot.node.set(ancestor.under.0);
            slot.parent.set(parent.0.get());
        })
    }

    #[inline(always)]
    pub(super) fn ancestor(&self, lease: &mut Lease, parent: Parent) -> Ancestor {
        let nearest = match parent {
            Parent::Current => self.top_frame(&mut lease.frames),
            Parent::Given(handle) => handle.and_then(|given| Some((given, self.slab.get(given)?))),
        };
        let Some((handle, slot)) = nearest else {
            return Ancestor { handle: None, under: Under::ROOT };
        };
        let timed = slot.has(flag::TIMED);
        let handle = if timed { Some(handle) } else { Handle::from_bits(slot.parent.get()) };
        Ancestor { handle, under: Under(slot.node.get()) }
    }

    /// Marks as failed the call that an ERROR event fell in.
    pub(super) fn fail(&self, parent: Parent) {
        self.with_lease(|lease| {
            self.slab.get(self.ancestor(lease, parent).handle?)?.raise(flag::FAILED);
            Some(())
        });
    }

    /// The slot of an open span of our own subscriber.
    #[inline(always)]
    pub(super) fn counted(&self, handle: Handle) -> Option<(Handle, &Slot)> {
        self.slab.get(handle).filter(|slot| slot.has(flag::COUNTED)).map(|slot| (handle, slot))
    }
}
