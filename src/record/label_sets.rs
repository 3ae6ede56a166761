//! The place of a label set in the catalog, which unlike that of a path can be given back.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwapOption;

use super::SeriesId;
use super::series::StoredSeries;

const NO_PATH: SeriesId = SeriesId::MAX;

/// It is in use, then *retired*, then free, and then perhaps in use for another label set.
///
/// A retired one has no samples and takes no room under the cap. It only tells the calls that still
/// have its number what their labels are.
#[derive(Debug)]
pub(super) struct LabelSetPlace {
    /// `None` while it is free.
    pub(super) series: ArcSwapOption<StoredSeries>,
    /// While it is in use, the shown path that it is a label set of. Relaxed: after a retirement a
    /// gather takes each thread's locks, and so waits for any drain that has missed it.
    path: AtomicU32,
}

impl LabelSetPlace {
    pub(super) fn new(series: StoredSeries) -> Self {
        Self { path: series.key.shown.into(), series: Some(Arc::new(series)).into() }
    }

    pub(super) fn fill(&self, series: StoredSeries) {
        let path = series.key.shown;
        self.series.store(Some(Arc::new(series)));
        self.path.store(path, Relaxed);
    }

    pub(super) fn retire(&self) {
        self.path.store(NO_PATH, Relaxed);
    }

    /// `None` unless it is in use.
    #[inline]
    pub(super) fn path(&self) -> Option<SeriesId> {
        Some(self.path.load(Relaxed)).filter(|&path| path != NO_PATH)
    }
}
