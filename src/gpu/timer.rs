//! The timer that users hold, and its scopes.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::contexts::Timed;
use super::driver::{Fault, Stream};
use super::pool::{Miss, Pair};
use super::{GpuBinding, Sample};
use crate::instrument::Engine;
use crate::{Recorder, Scope, Work};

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
    /// For copies, which are made even if the recorder is off. Dropped before `lane`, so that the
    /// last drop of the stream is the one that restores the current context.
    pub(super) stream: Option<Arc<CudaStream>>,
    /// `None` if the recorder is off.
    lane: Option<Arc<Lane>>,
}

/// A stream, and the recorder that its samples go to.
#[derive(Debug)]
pub(super) struct Lane {
    recorder: Recorder,
    /// Or why there is no GPU timing.
    attached: Result<(Stream, Arc<Timed>), Fault>,
}

impl GpuTimer {
    /// A timer for the [global](Recorder::global) recorder.
    pub fn new(stream: &Arc<CudaStream>) -> Self {
        Self::with_recorder(Recorder::global(), stream)
    }

    /// A timer for any recorder.
    pub fn with_recorder(recorder: &Recorder, stream: &Arc<CudaStream>) -> Self {
        Self { stream: Some(Arc::clone(stream)), lane: Lane::new(recorder, || Stream::new(stream)) }
    }

    /// A timer for a `CUstream` or `cudaStream_t` from another library, or another cudarc version.
    ///
    /// The null, legacy and per-thread handles mean those of the context that is current now.
    /// Samples that are still pending when the context's last raw timer goes are counted as
    /// dropped, so synchronize the stream first.
    ///
    /// # Safety
    ///
    /// The stream and its context must stay valid until this timer, its clones and their bindings
    /// are dropped. On Linux, a process that has no working driver may pass null: it gets host
    /// time only.
    #[allow(unsafe_code)]
    pub unsafe fn from_raw(recorder: &Recorder, stream: *mut c_void) -> Self {
        // SAFETY: the caller's promise covers the lane, which the timer and its bindings share.
        Self { stream: None, lane: Lane::new(recorder, || unsafe { Stream::from_raw(stream) }) }
    }

    /// Times what is queued on the stream until the guard is dropped. It is a
    /// [`scope!`](crate::scope) too: it sits in the call tree, and has its host time beside it.
    pub fn scope(&self, name: &str) -> GpuScope<'_> {
        GpuScope(self.lane.as_deref().and_then(|lane| {
            let host = lane.engine()?.named_scope(name)?;
            Some(Open { lane, pair: lane.begin(), host, pinned: None })
        }))
    }

    /// Makes this the thread's timer until the guard is dropped, or while no newer one is bound.
    ///
    /// Meanwhile each outermost entry of a span with `gpu = true`, or of one that matches
    /// `TRACING_LATENCY_GPU`, is timed on this stream.
    pub fn bind(&self) -> GpuBinding {
        GpuBinding::new(self.lane.clone())
    }
}

impl Lane {
    fn new(recorder: &Recorder, open: impl FnOnce() -> Result<Stream, Fault>) -> Option<Arc<Self>> {
        let engine = recorder.engine().filter(|engine| engine.is_recording())?;
        let attached = open().and_then(|stream| {
            let context = engine.gpus.attach(&stream)?;
            Ok((stream, context))
        });
        if attached.is_ok() {
            recorder.report_before_driver_teardown();
        }
        Some(Arc::new(Self { recorder: recorder.clone(), attached }))
    }

    /// `None` in a forked child, where our locks may be held for ever and the driver is unusable.
    fn engine(&self) -> Option<&Engine> {
        self.recorder.engine().filter(|engine| !engine.is_inherited())
    }

    pub(super) fn records_into(&self, engine: &Engine) -> bool {
        self.recorder.engine().is_some_and(|own| std::ptr::eq(own, engine))
    }

    /// Marks a start on the stream, or counts why not.
    pub(super) fn begin(&self) -> Option<Pair> {
        let engine = self.engine()?;
        let pair = match &self.attached {
            Ok((stream, context)) => context.begin(engine, stream),
            Err(fault) => Err(Miss::Driver(*fault)),
        };
        pair.map_err(|miss| miss.count(engine)).ok()
    }

    pub(super) fn end(&self, pair: Pair, sample: Option<Sample>) {
        match (self.engine().filter(|engine| engine.is_recording()), &self.attached, sample) {
            (Some(engine), Ok((stream, context)), Some(sample)) => {
                context.end(engine, stream, pair, sample)
            }
            _ => self.abandon(pair),
        }
    }

    pub(super) fn is_pinned(&self, address: usize) -> Option<bool> {
        self.engine().and(self.attached.as_ref().ok())?.1.is_pinned(address)
    }

    /// Counts a start whose end will never be marked.
    pub(super) fn abandon(&self, pair: Pair) {
        if let (Some(engine), Ok((_, context))) = (self.engine(), &self.attached) {
            context.give_back(pair);
            Miss::Dropped.count(engine);
        }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let attached = std::mem::replace(&mut self.attached, Err(Fault::NotLoaded));
        match (self.engine(), attached) {
            (Some(engine), Ok((_stream, context))) => engine.gpus.detach(engine, context),
            (_, inherited) => std::mem::forget(inherited),
        }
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
    lane: &'a Lane,
    host: Scope<'a>,
    pair: Option<Pair>,
    pinned: Option<bool>,
}

impl GpuScope<'_> {
    /// Counts this call as failed.
    pub fn fail(&self) {
        self.0.iter().for_each(|open| open.host.fail());
    }

    /// Declares what this call gets done. Its throughput is taken over its stream time.
    pub fn work(&self, work: Work<'_>) {
        self.0.iter().for_each(|open| open.host.work(work));
    }

    /// Asks only if the scope is being timed on the stream.
    pub(super) fn set_pinned(&mut self, ask: impl FnOnce(&Lane) -> Option<bool>) {
        if let Some(open @ Open { pair: Some(_), .. }) = &mut self.0 {
            open.pinned = ask(open.lane);
        }
    }
}

impl Drop for GpuScope<'_> {
    fn drop(&mut self) {
        let Some(Open { lane, host, pair, pinned }) = self.0.take() else { return };
        let sample = lane.engine().and_then(|_| host.gpu_sample());
        if let Some(work) = sample.as_ref().and_then(|sample| sample.work.as_ref()) {
            work.set_pinned(pinned);
        }
        // Host time ends first, as a span's does, so that it leaves out our reading of others.
        drop(host);
        if let Some(pair) = pair {
            lane.end(pair, sample);
        }
    }
}
