//! Timed transfers: a guard for any copy, and cudarc's copies with the guard round them.

use std::cell::Cell;
use std::sync::Arc;

use cudarc::driver::{
    CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, DriverError, HostSlice, SyncOnDrop, sys,
};

use super::{GpuScope, GpuTimer};
use crate::{Direction, Work};

impl GpuTimer {
    /// Times the copies that are queued until the guard is dropped, as one transfer of `bytes`.
    ///
    /// `pinned` says whether the host memory is page-locked, and means nothing for a copy within
    /// devices. The guard is a scope named `copy h2d`, `copy d2h` or `copy d2d`.
    pub fn transfer(&self, direction: Direction, bytes: usize, pinned: bool) -> GpuScope<'_> {
        let mut scope = self.transfer_scope(direction, bytes);
        scope.set_pinned(|_| (direction != Direction::DeviceToDevice).then_some(pinned));
        scope
    }

    /// [`CudaStream::memcpy_htod`] on the timer's stream, as a [transfer](Self::transfer). The
    /// driver is asked whether `from` is pinned.
    ///
    /// # Errors
    ///
    /// Those of the copy. A timer [from a raw handle](Self::from_raw) cannot make copies, and
    /// gives `CUDA_ERROR_NOT_SUPPORTED`.
    ///
    /// # Panics
    ///
    /// As cudarc does, if `to` is shorter than `from`.
    pub fn memcpy_htod<T: DeviceRepr>(
        &self,
        from: &(impl HostSlice<T> + ?Sized),
        to: &mut impl DevicePtrMut<T>,
    ) -> Result<(), DriverError> {
        self.copy(Direction::HostToDevice, from.len() * size_of::<T>(), |stream, address| {
            stream.memcpy_htod(&Watched { memory: Memory::Source(from), address }, to)
        })
    }

    /// [`CudaStream::memcpy_dtoh`], timed and failing as [`Self::memcpy_htod`] is.
    pub fn memcpy_dtoh<T: DeviceRepr>(
        &self,
        from: &impl DevicePtr<T>,
        to: &mut (impl HostSlice<T> + ?Sized),
    ) -> Result<(), DriverError> {
        self.copy(Direction::DeviceToHost, from.num_bytes(), |stream, address| {
            stream.memcpy_dtoh(from, &mut Watched { memory: Memory::Target(to), address })
        })
    }

    /// [`CudaStream::memcpy_dtod`], timed and failing as [`Self::memcpy_htod`] is.
    pub fn memcpy_dtod<T>(
        &self,
        from: &impl DevicePtr<T>,
        to: &mut impl DevicePtrMut<T>,
    ) -> Result<(), DriverError> {
        self.copy(Direction::DeviceToDevice, from.num_bytes(), |stream, _| {
            stream.memcpy_dtod(from, to)
        })
    }

    fn transfer_scope(&self, direction: Direction, bytes: usize) -> GpuScope<'_> {
        let scope = self.scope(match direction {
            Direction::HostToDevice => "copy h2d",
            Direction::DeviceToHost => "copy d2h",
            Direction::DeviceToDevice => "copy d2d",
        });
        scope.work(Work::new().transfer(direction).bytes(bytes as u64));
        scope
    }

    /// `copy` is given a place to leave the address of its host memory.
    fn copy(
        &self,
        direction: Direction,
        bytes: usize,
        copy: impl FnOnce(&Arc<CudaStream>, &Cell<Option<usize>>) -> Result<(), DriverError>,
    ) -> Result<(), DriverError> {
        let unsupported = DriverError(sys::CUresult::CUDA_ERROR_NOT_SUPPORTED);
        let stream = self.stream.as_ref().ok_or(unsupported)?;
        let (mut scope, address) = (self.transfer_scope(direction, 0), Cell::new(None));
        copy(stream, &address).inspect_err(|_| scope.fail())?;
        // Only now: a copy that was refused takes no time, and its bytes would inflate throughput.
        scope.work(Work::new().bytes(bytes as u64));
        scope.set_pinned(|stream| stream.is_pinned(address.get()?));
        Ok(())
    }
}

/// Host memory that notes its address when cudarc takes it. For us to ask for the address would
/// queue a wait on the stream.
struct Watched<'a, H: ?Sized> {
    memory: Memory<'a, H>,
    address: &'a Cell<Option<usize>>,
}

enum Memory<'a, H: ?Sized> {
    Source(&'a H),
    Target(&'a mut H),
}

impl<H: ?Sized> Memory<'_, H> {
    fn get(&self) -> &H {
        match self {
            Self::Source(memory) => memory,
            Self::Target(memory) => memory,
        }
    }
}

#[allow(unsafe_code)]
impl<T, H: HostSlice<T> + ?Sized> HostSlice<T> for Watched<'_, H> {
    fn len(&self) -> usize {
        self.memory.get().len()
    }

    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>) {
        // SAFETY: the caller's promise is passed on unchanged.
        let taken = unsafe { self.memory.get().stream_synced_slice(stream) };
        self.address.set(Some(taken.0.as_ptr().addr()));
        taken
    }

    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>) {
        let Memory::Target(memory) = &mut self.memory else {
            unreachable!("a source is only lent by shared reference")
        };
        // SAFETY: as above.
        let taken = unsafe { memory.stream_synced_mut_slice(stream) };
        self.address.set(Some(taken.0.as_ptr().addr()));
        taken
    }
}
