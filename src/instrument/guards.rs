//! What users hold to time without `tracing`: scopes, timers and durations measured elsewhere.

use std::marker::PhantomData;
use std::thread::panicking;
use std::time::Duration;

use super::Engine;
use super::slot::{Handle, flag};
use crate::record::{Declared, NameKey, NodeId};
use crate::{Recorder, Work};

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
        Timer(recorder.engine().and_then(|engine| {
            let ((node, start), unwinding) = (engine.open_timer(self)?, panicking());
            Some(Running { engine, start: start.get(), node, unwinding, failed: false, work: None })
        }))
    }

    #[inline(always)]
    pub(super) fn address(&'static self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(super) fn key(&self) -> NameKey<'static> {
        let Self { name, file, line } = *self;
        NameKey { target: "", name, site: Some((file, line)), made_at_run_time: false }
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
            engine.record_sample(self.name, self.duration, self.failed, self.work);
        }
    }
}
