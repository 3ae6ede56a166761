//! Loads `kernels.ptx` and launches its two kernels. Nothing here knows about timing.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use tracing_latency::cudarc::driver::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DriverError, result, sys,
};

const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");

/// The kernels, on one stream.
pub struct Kernels {
    pub stream: Arc<CudaStream>,
    spin: sys::CUfunction,
    saxpy: sys::CUfunction,
}

impl Kernels {
    pub fn load(stream: Arc<CudaStream>) -> Result<Self, DriverError> {
        stream.context().bind_to_thread()?;
        // SAFETY: the text ends in a zero, and the module stays loaded as long as its context.
        unsafe {
            let module = result::module::load_data(PTX.as_ptr().cast())?;
            let spin = result::module::get_function(module, c"spin".into())?;
            let saxpy = result::module::get_function(module, c"saxpy".into())?;
            Ok(Self { stream, spin, saxpy })
        }
    }

    /// Keeps the stream busy for this long.
    pub fn spin(&self, length: Duration) -> Result<(), DriverError> {
        let mut ns = length.as_nanos() as u64;
        // SAFETY: the kernel takes one 64-bit integer and touches no memory.
        unsafe { self.launch(self.spin, 1, 1, &mut [(&raw mut ns).cast()]) }
    }

    /// `y += a * x`
    pub fn saxpy(
        &self,
        mut a: f32,
        x: &CudaSlice<f32>,
        y: &mut CudaSlice<f32>,
    ) -> Result<(), DriverError> {
        let mut n = u32::try_from(x.len().min(y.len())).expect("fewer than 2^32 elements");
        let (mut x, _reading) = x.device_ptr(&self.stream);
        let (mut y, _writing) = y.device_ptr_mut(&self.stream);
        let blocks = n.div_ceil(256);
        let mut arguments =
            [(&raw mut a).cast(), (&raw mut x).cast(), (&raw mut y).cast(), (&raw mut n).cast()];
        // SAFETY: these are the kernel's parameters, and it stays below element `n` of each slice.
        unsafe { self.launch(self.saxpy, blocks, 256, &mut arguments) }
    }

    unsafe fn launch(
        &self,
        kernel: sys::CUfunction,
        blocks: u32,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<(), DriverError> {
        self.stream.context().bind_to_thread()?;
        let stream = self.stream.cu_stream();
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            result::launch_kernel(kernel, (blocks, 1, 1), (threads, 1, 1), 0, stream, arguments)
        }
    }
}
