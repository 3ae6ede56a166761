//! Times on a device, which arrive after their calls have ended, from any API.

use std::sync::Arc;

use super::devices::{Launch, Placed};
use super::series::StoredSeries;
use super::{PendingWork, SeriesId, Store};
use crate::Loss;
use crate::snapshot::DeviceWork;
use crate::snapshot::Measure;

/// It names a series and never a span, which may have closed when the result comes.
#[derive(Debug)]
pub(crate) struct PendingSample {
    series: SeriesId,
    /// The series itself if it is a label set, since its number may go to another before the result
    /// comes. So may a label's position, which the [version](super::labels::LabelNames::version) tells.
    label_set: Option<(Arc<StoredSeries>, u64)>,
    pub(crate) work: Option<PendingWork>,
    pub(crate) launch: Launch,
    _counted: Arc<()>,
}

impl Store {
    pub(crate) fn await_device_time(
        &self,
        series: SeriesId,
        work: Option<PendingWork>,
        launch: Launch,
    ) -> PendingSample {
        let label_set = self.catalog.shared(series).map(|it| (it, self.label_names.version()));
        PendingSample { series, label_set, work, launch, _counted: self.devices.count_pending() }
    }

    /// Its own series, or if that has been retired, the one with those of its labels that are left.
    fn series_of(&self, sample: &PendingSample) -> SeriesId {
        let (path, series) = (sample.launch.path, sample.series);
        let Some((own, version)) = &sample.label_set else { return path };
        let is_same = self.catalog.with(series, |now| std::ptr::eq(now, &**own)) == Some(true);
        match &own.key.labels {
            Some(labels) if !is_same || self.catalog.is_stale(path, series) => {
                let labels = labels.among(self.label_names.unchanged_since(*version));
                self.admit(self.label_set(path, &labels))
            }
            _ => series,
        }
    }

    pub(crate) fn add_device_time(&self, sample: PendingSample, device: u32, ns: u64) {
        self.update(self.series_of(&sample), |stats| {
            _ = stats.histogram((Measure::Gpu, device)).add(ns)
        });
        if let Some(work) = sample.work {
            work.timed(self, device, ns);
        }
        if self.devices.remember((sample.launch, device, self.clock.ticks(ns), self.clock.now())) {
            self.lose(Loss::DetailDropped);
        }
    }

    pub(crate) fn fail_device_time(&self, why: &dyn std::fmt::Display) {
        self.devices.note_problem(why);
        self.lose(Loss::GpuFailed);
    }

    /// With its times counted from tick `zero`.
    pub(super) fn device_work(&self, it: &Placed, zero: u64) -> DeviceWork {
        let [start_ns, end_ns] =
            [it.during.start, it.during.end].map(|at| self.clock.ns(at.saturating_sub(zero)));
        DeviceWork { device: it.device, span: self.span_name(it.launch.path), start_ns, end_ns }
    }
}
