//! The choices that shape a report.

use crate::Snapshot;
use crate::analysis::Hidden;

/// The percentiles in files, unless others are asked for.
pub(crate) const FILE_PERCENTILES: &[f64] = &[50.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];

/// The choices that shape a report.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    /// `None` leaves each format its own default.
    pub(crate) percentiles: Option<Vec<f64>>,
    /// Whether the table may use ANSI colours.
    pub(crate) colour: bool,
    /// Whether this report is added to a log that already has its heading.
    pub(crate) continued: bool,
    /// Whether it is one of a run of intervals, whose rows should stay in their places.
    pub(crate) is_interval: bool,
    /// Whether the last OTLP export is still under way, so that what it loses is not counted yet.
    pub(crate) before_last_export: bool,
    /// What the command line's filter took out of the snapshot.
    pub(crate) hidden: Hidden,
    /// Whether Prometheus's samples get the label `pid`, because each process has a file.
    pub(crate) by_pid: bool,
    /// The running process that it is of, whose settings can be changed.
    pub(crate) pid: Option<u32>,
    /// Whether the findings of every root are shown.
    #[cfg(feature = "cli")]
    pub(crate) all_findings: bool,
    /// `None` leaves each format its own order.
    pub(crate) order: Option<crate::analysis::select::Order>,
}

impl Options {
    /// The call tree, in the order that was asked for.
    pub(super) fn tree(&self, snapshot: &Snapshot) -> crate::CallTree {
        if let Some(order) = self.order {
            return snapshot.tree().sorted(order);
        }
        snapshot.tree()
    }

    /// The series, in the order that was asked for.
    pub(super) fn series(&self, snapshot: &Snapshot) -> Vec<crate::Series> {
        if let Some(order) = self.order {
            return order.series(snapshot);
        }
        snapshot.series()
    }

    /// The percentiles that a file has.
    pub(crate) fn file_percentiles(&self) -> &[f64] {
        self.percentiles.as_deref().unwrap_or(FILE_PERCENTILES)
    }
}
