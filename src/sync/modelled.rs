//! loom's twins of the primitives, and the way to run a model. `.ci/loom` builds with these.

pub(crate) use loom::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
pub(crate) use loom::sync::{Mutex, MutexGuard};
use loom::thread::JoinHandle;

/// Runs `model` under every schedule that has up to this many preemptions.
pub(crate) fn explore(preemptions: usize, model: impl Fn() + Copy + Send + Sync + 'static) {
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
