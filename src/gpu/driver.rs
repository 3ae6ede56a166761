//! Every call into the CUDA driver.
//!
//! These go to `cudarc`'s `sys` layer. Its safe layer would synchronize to read a time, leave our
//! context current, and take errors that are stored for the application. Only symbols that every
//! CUDA version binds are used, because the application chooses the version.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};

use crate::snapshot::{Device, DeviceMemory};

/// Why the driver gave no answer. Unlike a `DriverError`, it is printed without calling the driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Code(CUresult),
    NotLoaded,
    TooOld { driver: i32, needed: i32 },
    NotATime,
}

type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub(super) const NOT_READY: Self = Self::Code(CUresult::CUDA_ERROR_NOT_READY);
    pub(super) const CAPTURING: Self = Self::Code(CUresult::CUDA_ERROR_CAPTURED_EVENT);

    /// Whether the context is of no further use: after a fork, teardown or a sticky error.
    pub(super) fn is_fatal(self) -> bool {
        // By number, since not every CUDA version has a name for each.
        matches!(self, Self::Code(code) if matches!(
            code as u32,
            3 | 4 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911
        ))
    }
}

impl From<DriverError> for Fault {
    fn from(error: DriverError) -> Self {
        Self::Code(error.0)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dotted = |version: i32| format!("{}.{}", version / 1000, version % 1000 / 10);
        match *self {
            Self::Code(code) => write!(f, "the CUDA driver returned {code:?} ({})", code as u32),
            Self::NotLoaded => f.write_str("no CUDA driver is loaded"),
            Self::TooOld { driver, needed } => write!(
                f,
                "the driver has CUDA {} and this build needs {}: update the driver, or build with \
                 CUDARC_CUDA_VERSION={driver}",
                dotted(driver),
                dotted(needed),
            ),
            Self::NotATime => f.write_str("the CUDA driver gave a time that is not a number"),
        }
    }
}

/// Makes a call that answers through a pointer.
fn ask<T>(mut answer: T, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    call(&raw mut answer).result()?;
    Ok(answer)
}

/// Whether the process has loaded the driver. If there is none, cudarc panics at the first call.
fn is_loaded() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the name is a C string. With RTLD_NOLOAD nothing is loaded, so no code of it runs.
    unsafe {
        !libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_null()
    }
    #[cfg(not(target_os = "linux"))]
    true
}

/// Refuses a driver that lacks a symbol that we call, at which cudarc would panic.
fn check_version() -> Result<()> {
    // Bindings for CUDA 13 call cuEventElapsedTime_v2, from 12.8. Memory pools are from 11.2.
    let needed = if sys::CUDA_VERSION >= 13000 { 12080 } else { 11020 };
    // SAFETY: `ask` passes a pointer to a live value, here and below.
    let driver = ask(0, |version| unsafe { sys::cuDriverGetVersion(version) })?;
    if driver < needed { Err(Fault::TooOld { driver, needed }) } else { Ok(()) }
}

/// A stream of the application's, valid for as long as this value lives.
#[derive(Debug)]
pub(super) struct Stream {
    handle: sys::CUstream,
    context: sys::CUcontext,
    /// `None` for a raw handle, whose owner promised to keep it valid.
    owner: Option<Arc<CudaStream>>,
}

/// A context of the application's. One of a raw stream may only be entered while that stream lives.
#[derive(Debug)]
pub(super) struct Context {
    handle: sys::CUcontext,
    owner: Option<Arc<CudaContext>>,
}

/// An event with timing on. It is only ever used within the context that made it.
#[derive(Debug)]
pub(super) struct Event(sys::CUevent);

// SAFETY: the driver's handles may be used from any thread, also at once.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}
// SAFETY: as above.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}
// SAFETY: as above.
unsafe impl Send for Event {}

/// Tells apart the streams of one context. Work with the same key finishes in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StreamKey(usize);

impl Stream {
    pub(super) fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        check_version()?;
        let (handle, context) = (stream.cu_stream(), stream.context().cu_ctx());
        Ok(Self { handle, context, owner: Some(Arc::clone(stream)) })
    }

    /// # Safety
    ///
    /// If a driver is loaded, the stream and its context must outlive the result.
    pub(super) unsafe fn from_raw(handle: *mut c_void) -> Result<Self> {
        if !is_loaded() {
            return Err(Fault::NotLoaded);
        }
        check_version()?;
        let handle = handle.cast();
        // SAFETY: the caller vouches for the handle.
        let context = ask(ptr::null_mut(), |out| unsafe { sys::cuStreamGetCtx(handle, out) })?;
        Ok(Self { handle, context, owner: None })
    }

    pub(super) fn context(&self) -> Context {
        let owner = self.owner.as_ref().map(|stream| Arc::clone(stream.context()));
        Context { handle: self.context, owner }
    }

    pub(super) fn is_in(&self, context: &Context) -> bool {
        self.context == context.handle && self.owner.is_some() == context.owner.is_some()
    }

    /// The key of the stream that this handle means on the calling thread.
    pub(super) fn key(&self) -> StreamKey {
        const PER_THREAD: usize = 2;
        thread_local!(static THREAD: u8 = const { 0 });
        StreamKey(match self.handle.addr() {
            PER_THREAD => THREAD.with(|local| ptr::from_ref(local).addr()),
            handle => handle,
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        release(self.context, self.owner.take());
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        release(self.handle, self.owner.take());
    }
}

/// Lets go of a cudarc value. The last drop of one makes its context current and leaves it so.
fn release<T>(context: sys::CUcontext, owner: Option<Arc<T>>) {
    let Some(last) = owner.and_then(Arc::into_inner) else { return };
    // SAFETY: `last` keeps the context alive.
    let pushed = unsafe { sys::cuCtxPushCurrent_v2(context) }.result().is_ok();
    drop(last);
    // Destroying a context that is not a primary one has popped it already.
    if pushed && current() == Ok(context) {
        pop();
    }
}

fn current() -> Result<sys::CUcontext> {
    // SAFETY: the pointer is to a live value.
    ask(ptr::null_mut(), |context| unsafe { sys::cuCtxGetCurrent(context) })
}

fn pop() {
    // SAFETY: the pointer is to a live value. It fails only if the driver is gone, stack and all.
    let _ = ask(ptr::null_mut(), |context| unsafe { sys::cuCtxPopCurrent_v2(context) });
}

impl Context {
    /// Whether we keep the context alive ourselves.
    pub(super) fn is_held(&self) -> bool {
        self.owner.is_some()
    }

    /// Makes it current until the result is dropped.
    pub(super) fn enter(&self) -> Result<Current<'_>> {
        let pushed = current()? != self.handle;
        if pushed {
            // SAFETY: the context is alive: see `Context`.
            unsafe { sys::cuCtxPushCurrent_v2(self.handle) }.result()?;
        }
        Ok(Current { pushed, on_this_thread: PhantomData })
    }
}

/// Proof that a context is current on this thread.
pub(super) struct Current<'a> {
    pushed: bool,
    on_this_thread: PhantomData<&'a *const ()>,
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if self.pushed {
            pop();
        }
    }
}

impl Current<'_> {
    /// Fails with [`Fault::CAPTURING`] if an event on this stream would become part of a graph, or
    /// break one.
    pub(super) fn check_not_capturing(&self, stream: &Stream) -> Result<()> {
        let none = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive: see `Stream`.
        match ask(none, |status| unsafe { sys::cuStreamIsCapturing(stream.handle, status) }) {
            Ok(status) if status == none => Ok(()),
            // The error is the legacy stream's answer while a stream that it waits for captures.
            Ok(_) | Err(Fault::Code(CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)) => {
                Err(Fault::CAPTURING)
            }
            Err(fault) => Err(fault),
        }
    }

    pub(super) fn record(&self, event: &Event, stream: &Stream) -> Result<()> {
        // SAFETY: both are alive, as is their context.
        Ok(unsafe { sys::cuEventRecord(event.0, stream.handle) }.result()?)
    }

    /// Exempts this thread from the bans of graph capture until the result is dropped. Without it,
    /// to ask about any event breaks a capture in progress on any thread.
    pub(super) fn relax(&self) -> Result<Relaxed<'_>> {
        let previous = exchange_mode(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        Ok(Relaxed { previous, on_this_thread: PhantomData })
    }
}

fn exchange_mode(mode: sys::CUstreamCaptureMode) -> Result<sys::CUstreamCaptureMode> {
    // SAFETY: the pointer is to a live value.
    ask(mode, |mode| unsafe { sys::cuThreadExchangeStreamCaptureMode(mode) })
}

/// Proof that a context is current, and that calls on this thread cannot break a capture.
pub(super) struct Relaxed<'a> {
    previous: sys::CUstreamCaptureMode,
    on_this_thread: PhantomData<&'a *const ()>,
}

impl Drop for Relaxed<'_> {
    fn drop(&mut self) {
        // It fails only if the driver is gone, and then there is no mode to restore.
        let _ = exchange_mode(self.previous);
    }
}

impl Relaxed<'_> {
    pub(super) fn create_event(&self) -> Result<Event> {
        Ok(Event(result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)?))
    }

    /// Does not wait, even if the event is pending.
    pub(super) fn destroy(&self, event: Event) -> Result<()> {
        // SAFETY: the event is alive, and this is its last use.
        Ok(unsafe { sys::cuEventDestroy_v2(event.0) }.result()?)
    }

    /// Fails with [`Fault::NOT_READY`] until the stream has reached the event.
    pub(super) fn check_reached(&self, event: &Event) -> Result<()> {
        // SAFETY: the event is alive.
        Ok(unsafe { sys::cuEventQuery(event.0) }.result()?)
    }

    pub(super) fn elapsed_ms(&self, start: &Event, end: &Event) -> Result<f32> {
        // SAFETY: both events are alive.
        Ok(unsafe { result::event::elapsed(start.0, end.0) }?)
    }

    /// Whether the driver knows this host address as page-locked.
    pub(super) fn is_pinned(&self, address: usize) -> Result<bool> {
        let mut asked = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        let kind = ask(0u32, |kind| {
            // SAFETY: one attribute is asked for, of this size. The address is only looked up.
            unsafe { sys::cuPointerGetAttributes(1, &mut asked, &mut kind.cast(), address as u64) }
        })?;
        Ok(kind == sys::CUmemorytype::CU_MEMORYTYPE_HOST as u32)
    }

    /// Every device, in order. None of them gets a context by this.
    pub(super) fn devices(&self) -> Result<Vec<Device>> {
        let describe = |at: i32| Ok(describe(at.unsigned_abs(), result::device::get(at)?));
        (0..result::device::get_count()?).map(describe).collect()
    }

    /// The ordinal of the context's device.
    pub(super) fn ordinal(&self) -> Result<u32> {
        let own = self.device()?;
        let found =
            (0..result::device::get_count()?).find(|&at| result::device::get(at) == Ok(own));
        found.map(i32::unsigned_abs).ok_or(Fault::Code(CUresult::CUDA_ERROR_INVALID_DEVICE))
    }

    fn device(&self) -> Result<sys::CUdevice> {
        // SAFETY: the pointer is to a live value.
        ask(0, |device| unsafe { sys::cuCtxGetDevice(device) })
    }

    pub(super) fn memory(&self) -> Result<DeviceMemory> {
        let (free, total) = result::mem_get_info()?;
        Ok(DeviceMemory {
            free_bytes: free as u64,
            peak_used_bytes: total.saturating_sub(free) as u64,
            pool_peak_bytes: self.pool_peak().ok(),
        })
    }

    /// The mark is the application's too, so it is read and never reset.
    fn pool_peak(&self) -> Result<u64> {
        let device = self.device()?;
        // SAFETY: the device is the driver's own answer.
        let pool = ask(ptr::null_mut(), |pool| unsafe { sys::cuDeviceGetMemPool(pool, device) })?;
        let mark = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH;
        // SAFETY: the pool is the driver's own answer, and this attribute is a 64-bit integer.
        ask(0u64, |bytes| unsafe { sys::cuMemPoolGetAttribute(pool, mark, bytes.cast()) })
    }
}

fn describe(ordinal: u32, device: sys::CUdevice) -> Device {
    let get = |attribute| {
        // SAFETY: the device is the driver's own answer, here and below.
        let value = unsafe { result::device::get_attribute(device, attribute) };
        value.ok().and_then(|value| u32::try_from(value).ok()).unwrap_or(0)
    };
    // SAFETY: the buffer is longer than the length given, so it ends in a zero.
    let name = ask([0u8; 256], |name| unsafe { sys::cuDeviceGetName(name.cast(), 255, device) });
    let name = name.as_ref().ok().and_then(|name| CStr::from_bytes_until_nul(name).ok());
    Device {
        ordinal,
        name: name.unwrap_or_default().to_string_lossy().into_owned(),
        compute_capability: (
            get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
            get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        ),
        multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        warp_size: get(Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE),
        max_threads_per_block: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        max_threads_per_multiprocessor: get(
            Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
        ),
        max_block: [
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z),
        ],
        max_grid: [
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
            get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z),
        ],
        clock_khz: get(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        memory_clock_khz: get(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
        memory_bus_bits: get(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
        // SAFETY: as above.
        total_bytes: unsafe { result::device::total_mem(device) }.unwrap_or(0) as u64,
        memory: None,
    }
}
