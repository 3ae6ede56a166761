//! A span's throughput, and how sure it is.

use crate::Summary;
use crate::snapshot::{ANY_PACE, PACES_PER_DOUBLING, Unit};

/// Sums over calls of their time `t` and their work `w`, and of the products that give an error.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct WorkSums {
    pub(super) calls: u64,
    t: f64,
    w: f64,
    tt: f64,
    tw: f64,
    ww: f64,
}

impl WorkSums {
    pub(super) fn of(span: &Summary, unit: Unit) -> Self {
        let cells = span.details.work.cells.iter().filter(|cell| cell.kind.units.contains(&unit));
        let paces = cells.flat_map(|cell| &cell.paces).filter(|(_, totals)| totals.calls > 0);
        let each = paces.map(|(&pace, totals)| {
            let (t, w) = (totals.ns as f64, totals.amounts[unit as usize] as f64);
            // Within a bucket, paces are spread evenly over its width, or else are not known.
            let width = 1.0 / PACES_PER_DOUBLING as f64;
            let blur = if pace == ANY_PACE { 1.0 } else { width * width / 12.0 };
            let [tt, tw, ww] =
                [t * t * (1.0 + blur), t * w, w * w].map(|x| x / totals.calls as f64);
            Self { calls: totals.calls, t, w, tt, tw, ww }
        });
        each.fold(Self::default(), Self::with)
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_add(other.calls),
            t: self.t + other.t,
            w: self.w + other.w,
            tt: self.tt + other.tt,
            tw: self.tw + other.tw,
            ww: self.ww + other.ww,
        }
    }

    /// Work per second. No time at all counts as 1 ns.
    pub(super) fn rate(self) -> Option<f64> {
        (self.calls > 0).then(|| self.w * 1e9 / self.t.max(1.0))
    }

    /// The relative standard error of the ratio of `w` to `t`, from each call's distance to it.
    pub(super) fn error(self) -> f64 {
        let (t, w) = (self.t.max(1.0), self.w.max(1.0));
        (self.tt / (t * t) - 2.0 * self.tw / (t * w) + self.ww / (w * w)).max(0.0).sqrt()
    }
}
