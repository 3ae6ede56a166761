//! loom's twins of the primitives, and the way to run a model. `.ci/loom` builds with these.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::AtomicBool;
pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64};
pub(crate) use loom::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use loom::thread::JoinHandle;

/// Runs `model` under every schedule that has up to this many preemptions.
pub(crate) fn explore(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(move || spawn(model).join().unwrap());
}

/// A model's thread. loom's own stacks are too small for unoptimised code.
pub(crate) fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 16).spawn(work).unwrap()
}

macro_rules! per_thread {
    ($($(#[$doc:meta])* static $name:ident: $kind:ty = const $first:block;)*) => {
        $(loom::thread_local!($(#[$doc])* static $name: $kind = $first);)*
    };
}
pub(crate) use per_thread;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

/// `once_cell::race::OnceBox`, with its orderings. loom sees only `ready`, so that alone orders
/// the making of the value before its use.
#[derive(Debug)]
pub(crate) struct OnceBox<T> {
    ready: AtomicBool,
    value: OnceLock<Box<T>>,
}

impl<T> Default for OnceBox<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> OnceBox<T> {
    pub(crate) fn new() -> Self {
        Self { ready: AtomicBool::new(false), value: OnceLock::new() }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.ready.load(Acquire).then(|| &**self.value.get().unwrap())
    }

    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> Box<T>) -> &T {
        self.get().unwrap_or_else(|| {
            let made = make();
            // loom switches threads only before an operation, so the winner also stores its value.
            let _ = self.ready.compare_exchange(false, true, Release, Acquire);
            self.value.get_or_init(|| made)
        })
    }
}
