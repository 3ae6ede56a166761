use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Loss, Losses};

/// How often each kind of loss has happened. Relaxed throughout: each count stands alone.
#[derive(Debug, Default)]
pub(super) struct LossCounts([AtomicU64; Loss::ALL.len()]);

impl LossCounts {
    pub(super) fn add(&self, loss: Loss, count: u64) {
        self.0[loss as usize].fetch_add(count, Relaxed);
    }

    pub(super) fn read(&self) -> Losses {
        Losses::new(Loss::ALL.iter().copied().zip(self.0.iter().map(|count| count.load(Relaxed))))
    }
}
