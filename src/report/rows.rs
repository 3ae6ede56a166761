use super::{Options, text};
use crate::snapshot::Measure;
use crate::{Distribution, Snapshot};

/// One series and measure, over all call paths: a line of the CSV or of the log.
///
/// Times are in nanoseconds. Text is not escaped.
#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) target: String,
    /// As `route=/a;status=200`. A GPU row ends with `device=N`.
    pub(crate) labels: String,
    pub(crate) measure: Measure,
    pub(crate) count: u64,
    /// Failed calls are counted on the wall row only.
    pub(crate) failed: u64,
    pub(crate) sum: u128,
    pub(crate) min: u64,
    pub(crate) mean: u64,
    pub(crate) max: u64,
    pub(crate) stdev: u64,
    /// Each percentile that the options ask for, and its value.
    pub(crate) percentiles: Vec<(f64, u64)>,
    /// Never empty.
    pub(crate) distribution: Distribution,
}

/// The rows, sorted by name, target, labels and measure.
pub(crate) fn rows(snapshot: &Snapshot, options: &Options) -> Vec<Row> {
    let mut rows = Vec::new();
    for series in options.series(snapshot) {
        for (measure, device, samples) in series.measures() {
            let mut labels = text::labels(&series.cell.labels);
            if let Some(device) = device {
                let separator = if labels.is_empty() { "" } else { ";" };
                labels = format!("{labels}{separator}device={device}");
            }
            let percentile = |&p: &f64| (p, samples.percentile_ns(p).unwrap_or_default());
            rows.push(Row {
                name: series.name.clone(),
                target: series.target.clone(),
                labels,
                measure,
                count: samples.count(),
                failed: if measure == Measure::Wall { series.failed().count() } else { 0 },
                sum: samples.sum_ns(),
                min: samples.min_ns().unwrap_or_default(),
                mean: samples.mean_ns().unwrap_or_default(),
                max: samples.max_ns().unwrap_or_default(),
                stdev: samples.stdev_ns().unwrap_or_default(),
                percentiles: options.file_percentiles().iter().map(percentile).collect(),
                distribution: samples.clone(),
            });
        }
    }
    rows
}

/// The names of the columns after `measure`.
pub(super) fn number_headings(options: &Options) -> Vec<String> {
    let fixed = ["count", "failed", "sum", "min", "mean", "max", "stdev"].map(String::from);
    fixed.into_iter().chain(options.file_percentiles().iter().map(|p| format!("p{p}"))).collect()
}

impl Row {
    /// The values under [`number_headings`].
    pub(super) fn numbers(&self) -> impl Iterator<Item = u128> {
        let times = [self.min, self.mean, self.max, self.stdev];
        let times = times.into_iter().chain(self.percentiles.iter().map(|&(_, ns)| ns));
        [self.count.into(), self.failed.into(), self.sum].into_iter().chain(times.map(u128::from))
    }
}
