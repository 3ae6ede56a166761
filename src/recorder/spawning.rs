//! Starts our threads, so that they take as little from the program as can be.
//!
//! Each blocks every signal, so that those meant for the program go to the program. Each has a stack
//! of a size that we choose, whatever `RUST_MIN_STACK` says. And each has begun, under its name, by the
//! time that its starter goes on, so that a sandbox which the program enters next does not catch it
//! setting itself up.

#![allow(unsafe_code)]

use std::io;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::sync::lock_std;

const STACK_BYTES: usize = 2 << 20;
/// A thread cannot begin while its starter holds the loader's lock, as in a library's constructor.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn_and_wait(name, || (), run)
}

/// The same, for a thread on which spans are neither timed nor shipped.
pub(super) fn spawn_untimed(name: &str, run: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    spawn_and_wait(name, crate::track::leave_thread_untimed, run)
}

/// The same as [`spawn`], for a thread that allocates all the time.
///
/// The first time that glibc shrinks a second thread's heap, it opens a file in `/proc`. A program
/// with one thread would never make it do so, and its sandbox may forbid that later. So it is done now.
pub(super) fn spawn_with_heap(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let grow_and_shrink = || {
        let blocks: [Vec<u8>; 16] = std::array::from_fn(|_| Vec::with_capacity(64 << 10));
        drop(std::hint::black_box(blocks));
    };
    spawn_and_wait(name, grow_and_shrink, run)
}

fn spawn_and_wait(
    name: &str,
    prepare: fn(),
    run: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let begun = Arc::new((Mutex::new(false), Condvar::new()));
    let theirs = begun.clone();
    // `theirs` is dropped last, since even to free memory counts as using the heap.
    let run = move || {
        prepare();
        *lock_std(&theirs.0) = true;
        theirs.1.notify_one();
        run();
    };
    with_signals_blocked(|| create(name, run))?;
    drop(begun.1.wait_timeout_while(lock_std(&begun.0), LONGEST_WAIT, |begun| !*begun));
    Ok(())
}

/// glibc reserves 64 MiB of address space for each thread that uses the heap, and std's threads all do
/// so as they start. Most of ours only wait, for the exit or a signal or a client, and need no heap until then.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn create<F: FnOnce() + Send + 'static>(name: &str, run: F) -> io::Result<()> {
    use std::ffi::{CString, c_void};
    use std::panic::{AssertUnwindSafe, catch_unwind};

    extern "C" fn begin<F: FnOnce()>(start: *mut c_void) -> *mut c_void {
        // SAFETY: this is the box that `create` has given up. It is freed only at the end.
        let mut start = unsafe { Box::from_raw(start.cast::<(CString, Option<F>)>()) };
        // SAFETY: the name is a C string, of which Linux takes the first 15 bytes.
        unsafe { libc::prctl(libc::PR_SET_NAME, start.0.as_ptr()) };
        // As with std's threads, a panic ends only this one.
        start.1.take().map(|run| catch_unwind(AssertUnwindSafe(run)));
        std::ptr::null_mut()
    }

    let start = Box::into_raw(Box::new((CString::new(name)?, Some(run))));
    // SAFETY: the attributes are initialised before use, and the pointers are to locals. The box is
    // the thread's if that was made, and otherwise ours again.
    unsafe {
        let (mut attributes, mut thread) = (std::mem::zeroed(), 0);
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let error = libc::pthread_create(&mut thread, &attributes, begin::<F>, start.cast());
        libc::pthread_attr_destroy(&mut attributes);
        if error != 0 {
            drop(Box::from_raw(start));
            return Err(io::Error::from_raw_os_error(error));
        }
    }
    Ok(())
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn create(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(run).map(drop)
}

/// A new thread starts with its maker's mask.
#[cfg(unix)]
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    use std::mem::zeroed;
    use std::ptr::null_mut;

    // SAFETY: zeroed sets are valid, and the pointers are to locals.
    let before = unsafe {
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let spawned = spawn();
    // SAFETY: `before` was filled in by the call above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    spawned
}

#[cfg(not(unix))]
fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::collections::BTreeMap;
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::sync::mpsc::channel;

    /// By folder. A thread is missing now and then, if another ends meanwhile.
    fn names() -> BTreeMap<PathBuf, String> {
        let tasks = Path::new("/proc/self/task").canonicalize().unwrap();
        let folders = fs::read_dir(tasks).unwrap().flatten().map(|thread| thread.path());
        let name = |folder: &Path| fs::read_to_string(folder.join("comm")).ok();
        folders.filter_map(|folder| name(&folder).map(|name| (folder, name))).collect()
    }

    /// The name that a new thread had on return, if it was listed.
    fn first_name() -> Option<String> {
        let ((_alive, until_dropped), (say, folder)) = (channel::<()>(), channel());
        let run = move || {
            say.send(Path::new("/proc/thread-self").canonicalize().unwrap()).unwrap();
            _ = until_dropped.recv();
        };
        super::spawn_untimed("findable", Box::new(run)).unwrap();
        names().remove(&folder.recv().unwrap())
    }

    #[test]
    fn a_thread_has_its_name_at_once() {
        let seen = Vec::from_iter((0..200).filter_map(|_| first_name()));
        assert!(!seen.is_empty() && seen.iter().all(|name| name == "findable\n"), "{seen:?}");
    }
}
