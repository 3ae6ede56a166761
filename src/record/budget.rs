use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The memory that histograms may take. Nothing is ever given back, so decisions are final.
///
/// Relaxed throughout: the total guards no other data.
#[derive(Debug)]
pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    /// Takes memory for one thread's own use, which may fill only the first half of the budget.
    pub(super) fn afford_own(&self, bytes: usize) -> bool {
        let within_half = |used| Some(used + bytes).filter(|&used| used <= self.limit / 2);
        self.used.fetch_update(Relaxed, Relaxed, within_half).is_ok()
    }

    /// Takes memory that cannot be refused without losing a sample.
    pub(super) fn charge(&self, bytes: usize) {
        if bytes > 0 {
            self.used.fetch_add(bytes, Relaxed);
        }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.used.load(Relaxed) >= self.limit
    }
}
