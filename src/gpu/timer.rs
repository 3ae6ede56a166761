//! The timer that users hold, and its scopes.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::binding::GpuBinding;
use super::contexts::Contexts;
use super::driver::Stream;
use super::pool::Pair;
use super::stream::TimedStream;
use crate::Work;
use crate::track::{Handle, Naming, Parent};

/// Times work on one CUDA stream with pairs of events, and never waits for the GPU.
///
/// A [sample](crate::Series::gpu) is the time that the stream took from one event to the other.
/// That includes any time in which it sat idle, waiting for the host.
///
/// Make a timer for each stream and keep it. Clones share it, and any thread may use it. It keeps
/// its stream and context alive; once a context's last timer is dropped and its samples are read,
/// its events are destroyed and it is let go.
///
/// If the recorder is off, a timer makes no driver call. If the driver fails, host time is still
/// recorded, and the report counts the failed samples and says why.
///
/// ```no_run
/// use tracing_latency::GpuTimer;
/// use tracing_latency::cudarc::driver::CudaContext;
///
/// #[tracing::instrument(fields(gpu = true))]
/// fn infer() { /* launch kernels */ }
///
/// tracing_latency::init();
/// let stream = CudaContext::new(0)?.default_stream();
/// let timer = GpuTimer::new(&stream);
///
/// let _bound = timer.bind();
/// infer();
///
/// let _scope = timer.scope("normalize");
/// // launch more kernels
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct GpuTimer {
    /// For copies, which are made even if the recorder is off. Dropped before `timed`, so that the
    /// last drop of the stream is the one that restores the current context.
    pub(super) stream: Option<Arc<CudaStream>>,
    /// `None` if the recorder is off.
    timed: Option<Arc<TimedStream>>,
}

impl GpuTimer {
    /// `contexts` is `None` if the recorder is off.
    pub(crate) fn of_stream(contexts: Option<&Arc<Contexts>>, stream: &Arc<CudaStream>) -> Self {
        let timed = contexts.map(|contexts| TimedStream::new(contexts, Ok(Stream::new(stream))));
        Self { stream: Some(Arc::clone(stream)), timed }
    }

    /// # Safety
    ///
    /// As for [`Self::from_raw`].
    #[allow(unsafe_code)]
    pub(crate) unsafe fn of_raw_stream(
        contexts: Option<&Arc<Contexts>>,
        stream: *mut c_void,
    ) -> Self {
        // SAFETY: the caller's promise covers the stream, which the timer and its bindings share.
        let open = || unsafe { Stream::from_raw(stream) };
        Self { stream: None, timed: contexts.map(|contexts| TimedStream::new(contexts, open())) }
    }

    /// Whether the driver has started, and takes our events.
    pub(crate) fn has_driver(&self) -> bool {
        self.timed.as_ref().is_some_and(|timed| timed.is_attached())
    }

    /// Times what is queued on the stream until the guard is dropped. It is a
    /// [`scope!`](crate::scope) too: it sits in the call tree, and has its host time beside it.
    pub fn scope(&self, name: &str) -> GpuScope<'_> {
        let timed = self.timed.as_deref().filter(|stream| !stream.tracker().is_on_standby());
        GpuScope(timed.and_then(|stream| {
            let call = stream.tracker().open_scope(Naming::AtRunTime(name))?;
            Some(Open {
                stream,
                pair: stream.begin(call),
                call,
                pinned: None,
                on_one_thread: PhantomData,
            })
        }))
    }

    /// Makes this the thread's timer until the guard is dropped, or while no newer one is bound.
    ///
    /// Meanwhile each outermost entry of a span with `gpu = true`, or of one that matches
    /// `TRACING_LATENCY_GPU`, is timed on this stream.
    pub fn bind(&self) -> GpuBinding {
        GpuBinding::new(self.timed.clone())
    }
}

/// The guard of [`GpuTimer::scope`]. It stays on its thread, since a stream handle such as the
/// per-thread one means another stream elsewhere.
///
/// ```compile_fail
/// fn send(_: impl Send) {}
/// fn misuse(timer: &tracing_latency::GpuTimer) {
///     send(timer.scope("kernel"));
/// }
/// ```
#[derive(Debug)]
#[must_use = "the scope ends when this is dropped"]
pub struct GpuScope<'a>(Option<Open<'a>>);

#[derive(Debug)]
struct Open<'a> {
    stream: &'a TimedStream,
    call: Handle,
    pair: Option<Pair>,
    pinned: Option<bool>,
    on_one_thread: PhantomData<*const ()>,
}

impl GpuScope<'_> {
    /// Counts this call as failed.
    pub fn fail(&self) {
        if let Some(Open { stream, call, .. }) = self.0 {
            stream.tracker().fail(Parent::Given(Some(call)));
        }
    }

    /// Declares what this call gets done. Its throughput is taken over its stream time.
    pub fn work(&self, work: Work<'_>) {
        if let Some(Open { stream, call, .. }) = self.0 {
            stream.tracker().declare_work(call, work.declare(&stream.tracker().store));
        }
    }

    /// Asks only if the scope is being timed on the stream.
    pub(super) fn set_pinned(&mut self, ask: impl FnOnce(&TimedStream) -> Option<bool>) {
        if let Some(open @ Open { pair: Some(_), .. }) = &mut self.0 {
            open.pinned = ask(open.stream);
        }
    }
}

impl Drop for GpuScope<'_> {
    fn drop(&mut self) {
        let Some(Open { stream, call, pair, pinned, .. }) = self.0.take() else { return };
        // Only now has all its work been declared.
        let on_device = stream.tracker().on_device(call);
        on_device.expect_time();
        let sample = pair.as_ref().and_then(|pair| on_device.pending_sample(pair.since));
        if let Some(work) = sample.as_ref().and_then(|sample| sample.work.as_ref()) {
            work.set_pinned(pinned);
        }
        // Host time ends first, as a span's does, so that it leaves out our reading of others.
        stream.tracker().close_scope(call);
        if let Some(pair) = pair {
            stream.end(pair, sample);
        }
    }
}
