//! The start and end of a scope: a span that is created and entered at one tick, and exits and
//! closes at another.

use std::thread::panicking;

use super::frames::Frame;
use super::lease::Lease;
use super::open::Parent;
use super::routes::Route;
use super::slot::{Handle, flag};
use super::{Engine, Site};
use crate::hint::refused;
use crate::record::Under;

impl Engine {
    #[inline(always)]
    pub(super) fn route_guard(
        &self,
        lease: &mut Lease,
        under: Under,
        site: &'static Site,
    ) -> Route {
        let known = lease.routes.get(site.address(), under).copied();
        known.unwrap_or_else(|| self.find_guard_route(lease, under, site))
    }

    #[cold]
    fn find_guard_route(&self, lease: &mut Lease, under: Under, site: &'static Site) -> Route {
        let route =
            Route { filed: self.store.file(under, site.key()), flags: flag::TIMED, site: 0 };
        lease.routes.insert(site.address(), under, route);
        route
    }

    #[inline(never)]
    pub(super) fn open_scope_at(&self, site: &'static Site) -> Option<Handle> {
        self.open_scope_warm(site.address()).or_else(|| refused(move || self.open_any_scope(site)))
    }

    #[inline(never)]
    fn open_any_scope(&self, site: &'static Site) -> Option<Handle> {
        self.open_scope(
            #[inline(always)]
            move |lease, under| self.route_guard(lease, under, site),
        )
    }

    #[inline(always)]
    pub(super) fn open_scope(
        &self,
        route: impl FnOnce(&mut Lease, Under) -> Route,
    ) -> Option<Handle> {
        self.with_lease(
            #[inline(always)]
            |lease| {
                let ancestor = self.ancestor(lease, Parent::Current);
                let route = route(lease, ancestor.under);
                self.make_room(&mut lease.frames);
                let (mut entered, unwinding) = (0, panicking());
                let handle = self.open::<false>(lease, ancestor, route, |now| entered = now)?;
                lease.frames.push(Frame { unwinding, ..Frame::plain(handle, entered) });
                Some(handle)
            },
        )
    }

    #[inline(never)]
    pub(super) fn close_scope(&self, handle: Handle) {
        self.close_scope_warm(handle)
            .unwrap_or_else(|| refused(move || self.close_any_scope(handle)));
    }

    #[inline(never)]
    fn close_any_scope(&self, handle: Handle) {
        let now = self.store.clock.now();
        self.with_lease(
            #[inline(always)]
            move |lease| {
                let slot = self.slab.get(handle)?;
                let frame = self.leave(&mut lease.frames, handle, slot, now)?;
                if panicking() && !frame.unwinding {
                    slot.raise(flag::FAILED);
                }
                if slot.has(flag::WORK) {
                    self.finish_work(lease, slot, now);
                }
                self.complete(lease, handle, slot, [now, frame.own], None);
                Some(())
            },
        );
    }
}
