//! Timing without `tracing`: scopes, timers and durations measured elsewhere.

use std::marker::PhantomData;
use std::thread::panicking;
use std::time::Duration;

use super::Engine;
use super::frames::Frame;
use super::lease::Lease;
use super::open::Parent;
use super::routes::{Route, Text};
use super::slot::{Handle, flag};
use super::warm::refused;
use crate::record::{Declared, MAX_TEXT, NameKey, NodeId, Under, cut};
use crate::{Loss, Recorder, Work};

/// Where a `scope!` or `timer!` stands. Only the macros use this.
#[doc(hidden)]
#[derive(Debug)]
pub struct Site {
    name: &'static str,
    file: &'static str,
    line: u32,
}

impl Site {
    #[doc(hidden)]
    pub const fn new(name: &'static str, file: &'static str, line: u32) -> Self {
        Self { name, file, line }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn scope<'a>(&'static self, recorder: &'a Recorder) -> Scope<'a> {
        Scope::new(recorder.engine().and_then(|engine| Some((engine, engine.open_scope_at(self)?))))
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn timer<'a>(&'static self, recorder: &'a Recorder) -> Timer<'a> {
        Timer(recorder.engine().and_then(|engine| engine.start_timer(self)))
    }
}

/// The guard of a [`scope!`](crate::scope), which records when it is dropped.
#[derive(Debug)]
#[must_use = "the scope ends when this is dropped"]
pub struct Scope<'a> {
    pub(super) open: Option<(&'a Engine, Handle)>,
    on_one_thread: PhantomData<*const ()>,
}

impl<'a> Scope<'a> {
    #[inline(always)]
    pub(super) fn new(open: Option<(&'a Engine, Handle)>) -> Self {
        Self { open, on_one_thread: PhantomData }
    }

    /// Counts this call as failed.
    #[inline]
    pub fn fail(&self) {
        if let Some(slot) = self.open.and_then(|(engine, handle)| engine.slab.get(handle)) {
            slot.raise(flag::FAILED);
        }
    }

    /// Declares what this call gets done. Of each part that is declared again, the last counts.
    #[inline]
    pub fn work(&self, work: Work<'_>) {
        if let Some((engine, handle)) = self.open {
            engine.declare_for_scope(handle, work);
        }
    }
}

impl Drop for Scope<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((engine, handle)) = self.open.filter(|_| !cfg!(tracing_latency_off)) {
            engine.close_scope(handle);
        }
    }
}

/// The guard of a [`timer!`](crate::timer), which records when it is dropped, on any thread.
#[derive(Debug)]
#[must_use = "the timer stops when this is dropped"]
pub struct Timer<'a>(Option<Running<'a>>);

#[derive(Debug, Clone, Copy)]
struct Running<'a> {
    engine: &'a Engine,
    start: u64,
    node: NodeId,
    unwinding: bool,
    failed: bool,
    work: Option<Declared>,
}

impl Timer<'_> {
    /// Counts this call as failed.
    #[inline]
    pub fn fail(&mut self) {
        if let Some(running) = &mut self.0 {
            running.failed = true;
        }
    }

    /// Declares what this call gets done. Of each part that is declared again, the last counts.
    #[inline]
    pub fn work(&mut self, work: Work<'_>) {
        if let Some(running) = &mut self.0 {
            let later = work.declare(&running.engine.store);
            running.work = Some(running.work.unwrap_or_default().updated(later));
        }
    }
}

impl Drop for Timer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(timer) = self.0.as_ref().filter(|_| !cfg!(tracing_latency_off)) {
            let failed = timer.failed || (panicking() && !timer.unwinding);
            let wall_ns = timer.engine.stop_timer(timer.node, timer.start, failed);
            if let Some(work) = timer.work {
                timer.engine.record_detached_work(timer.node, work.failed_if(failed), wall_ns);
            }
        }
    }
}

/// A duration measured elsewhere, on its way to a recorder. See [`Recorder::sample`].
#[derive(Debug)]
#[must_use = "nothing is recorded until `record` is called"]
pub struct Sample<'a> {
    engine: Option<&'a Engine>,
    name: &'a str,
    duration: Duration,
    failed: bool,
    work: Option<Declared>,
}

impl<'a> Sample<'a> {
    #[inline]
    pub(crate) fn new(engine: Option<&'a Engine>, name: &'a str, duration: Duration) -> Self {
        Self { engine, name, duration, failed: false, work: None }
    }

    /// Counts this call as failed.
    #[inline]
    pub fn failed(self) -> Self {
        Self { failed: true, ..self }
    }

    /// Declares what this call got done. Of each part that is declared again, the last counts.
    #[inline]
    pub fn work(self, work: Work<'_>) -> Self {
        let later = self.engine.map(|engine| work.declare(&engine.store));
        Self { work: later.map(|later| self.work.unwrap_or_default().updated(later)), ..self }
    }

    /// Records it.
    #[inline]
    pub fn record(self) {
        if let Some(engine) = self.engine {
            engine.record_sample(&self);
        }
    }
}

impl Engine {
    #[inline(always)]
    fn route_guard(&self, lease: &mut Lease, under: Under, site: &'static Site) -> Route {
        let address = std::ptr::from_ref(site).addr();
        lease
            .routes
            .get(address, under)
            .unwrap_or_else(|| self.find_guard_route(lease, under, site))
    }

    #[cold]
    fn find_guard_route(&self, lease: &mut Lease, under: Under, site: &'static Site) -> Route {
        let Site { name, file, line } = *site;
        let key = NameKey { target: "", name, site: Some((file, line)), made_at_run_time: false };
        let route = Route { filed: self.store.file(under, key), flags: flag::TIMED, site: 0 };
        lease.routes.insert(std::ptr::from_ref(site).addr(), under, route);
        route
    }

    #[inline(never)]
    fn open_scope_at(&self, site: &'static Site) -> Option<Handle> {
        self.open_scope_warm(std::ptr::from_ref(site).addr())
            .or_else(|| refused(move || self.open_any_scope(site)))
    }

    #[inline(never)]
    fn open_any_scope(&self, site: &'static Site) -> Option<Handle> {
        self.open_scope(
            #[inline(always)]
            move |lease, under| self.route_guard(lease, under, site),
        )
    }

    /// A scope is a span that is created and entered at one tick, and exits and closes at another.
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
    fn close_scope(&self, handle: Handle) {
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

    #[inline(always)]
    fn start_timer(&self, site: &'static Site) -> Option<Running<'_>> {
        let (node, unwinding) = (self.open_timer(site)?, panicking());
        Some(Running {
            engine: self,
            start: self.store.clock.now(),
            node,
            unwinding,
            failed: false,
            work: None,
        })
    }

    #[inline(never)]
    fn open_timer(&self, site: &'static Site) -> Option<NodeId> {
        self.open_timer_warm(std::ptr::from_ref(site).addr())
            .or_else(|| refused(move || self.open_any_timer(site)))
    }

    #[inline(never)]
    fn open_any_timer(&self, site: &'static Site) -> Option<NodeId> {
        self.with_lease(
            #[inline(always)]
            move |lease| {
                let node = self.route_guard(lease, Under::DETACHED, site).filed.node;
                lease.shard.write(&self.store, node, |pen| pen.opened());
                Some(node)
            },
        )
    }

    #[inline(never)]
    fn stop_timer(&self, node: NodeId, start: u64, failed: bool) -> u64 {
        let warm = if failed { None } else { self.stop_timer_warm(node, start) };
        warm.unwrap_or_else(|| refused(move || self.stop_any_timer(node, start, failed)))
    }

    #[inline(never)]
    fn stop_any_timer(&self, node: NodeId, start: u64, failed: bool) -> u64 {
        let end = self.store.clock.now();
        let ticks = end.checked_sub(start).unwrap_or_else(|| {
            self.store.lose(Loss::ClockFault);
            0
        });
        let wall_ns = self.store.clock.ns(ticks);
        self.with_lease(
            #[inline(always)]
            move |lease| {
                lease.shard.write(
                    &self.store,
                    node,
                    #[inline(always)]
                    move |pen| pen.completed(wall_ns, end, failed),
                );
                Some(())
            },
        );
        wall_ns
    }

    fn record_sample(&self, sample: &Sample<'_>) {
        let store = &self.store;
        let recorded = self.with_lease(|lease| {
            let name = cut(sample.name, MAX_TEXT);
            if name.len() < sample.name.len() {
                store.lose(Loss::TextCut);
            }
            let wall_ns = u64::try_from(sample.duration.as_nanos()).unwrap_or_else(|_| {
                store.lose(Loss::Clamped);
                u64::MAX
            });
            let key = NameKey { target: "", name, site: None, made_at_run_time: true };
            let file = || store.file(Under::DETACHED, key);
            let filed = lease.texts.get_or(Text::RecordedName, name.as_bytes(), file);
            store.count_overflow(filed);
            let end = store.clock.now();
            lease.shard.write(store, filed.node, |pen| {
                pen.opened();
                pen.completed(wall_ns, end, sample.failed);
            });
            Some((filed.node, wall_ns))
        });
        if let Some(((node, wall_ns), work)) = recorded.zip(sample.work) {
            self.record_detached_work(node, work.failed_if(sample.failed), wall_ns);
        }
    }
}
