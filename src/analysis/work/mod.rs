//! What declared work comes to: throughput, transfers, CPU against GPU, and bottlenecks.
//!
//! Calls declare work in `work.*` fields or with a [`Work`](crate::Work). Every result here comes
//! from a method of [`Snapshot`](crate::Snapshot), and is plain data that serde can store. A figure
//! that would divide by zero is `None`.
//!
//! ```
//! use std::time::Duration;
//! use tracing_latency::work::Severity;
//! use tracing_latency::{Recorder, Work};
//!
//! let recorder = Recorder::builder().peak("100 GFLOP/s, 20 GB/s".parse()?).build()?;
//! let work = Work::new().elements(1_000_000).bytes(4_000_000).flops(1_000_000);
//! recorder.sample("sum", Duration::from_millis(1)).work(work).record();
//!
//! let snapshot = recorder.snapshot();
//! assert_eq!(snapshot.throughput()[0].total.bytes_per_second, Some(4e9));
//! let sum = &snapshot.bottlenecks().findings[0];
//! assert_eq!((sum.efficiency, sum.severity), (Some(0.2), Some(Severity::Critical)));
//! # Ok::<(), tracing_latency::Error>(())
//! ```

mod advice;
mod bottlenecks;
mod comparison;
mod crossover;
mod finding;
mod fit;
mod rates;
mod roofline;
mod throughput;
mod typical;

pub use bottlenecks::{BottleneckSummary, Bottlenecks};
pub(crate) use comparison::compare;
pub use comparison::{Comparison, Side};
pub use crossover::{Crossing, Crossover};
pub use finding::{Advice, Finding, Severity};
pub use fit::{Line, Point};
pub use rates::{Rates, SizeClass};
pub use roofline::{Bound, RoofSource};
pub use throughput::{SizeThroughput, Throughput, Transfer, Transfers};

pub use crate::snapshot::Unit;
pub(crate) use crate::snapshot::is_cpu;

use crate::snapshot::{WorkCell, WorkKind};
use crate::sorting::groups;

/// The cells, gathered and sorted by a key. Those that have none are left out.
fn group<'a, K: Ord>(
    cells: impl IntoIterator<Item = &'a WorkCell>,
    key: impl Fn(&'a WorkKind) -> Option<K>,
) -> Vec<(K, Vec<&'a WorkCell>)> {
    groups(cells.into_iter().filter_map(|cell| Some((key(&cell.kind)?, cell))))
}

/// The quotient, unless it is not a finite number.
fn ratio(above: f64, below: f64) -> Option<f64> {
    Some(above / below).filter(|ratio| ratio.is_finite())
}
