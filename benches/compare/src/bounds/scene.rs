//! What the studies of bounds share: requests on a manual clock, and readings of memory.

use std::time::Duration;

use tracing_latency::{Builder, ManualClock, Recorder, Snapshot};

use crate::os;

/// The usual number of routes, which is also the default cap on series.
pub const ROUTES: u64 = 10_000;

/// Default settings, but grouped by route. The cap on series rises with the routes, or a larger
/// size would only fill the overflow series. The deadline is long, so that a slow report is timed
/// and not cut short.
pub fn builder(clock: &ManualClock, routes: u64) -> Builder {
    let builder = Recorder::builder().clock(clock.clone()).group_by(["route"]);
    builder.max_series(routes.max(ROUTES) as usize).deadline(Duration::from_secs(3600))
}

pub fn request(clock: &ManualClock, route: u64, length: Duration) {
    tracing::info_span!("request", route).in_scope(|| clock.advance(length));
}

/// The length of a call, log-uniform from 100 µs to 1 s. It follows from the two numbers alone, so
/// exact percentiles can be worked out afterwards, with no samples kept in the measured memory.
pub fn length(owner: u64, call: u64) -> Duration {
    let mut bits = (owner << 32 | call).wrapping_add(1);
    for _ in 0..3 {
        bits = bits.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        bits ^= bits >> 32;
    }
    let fraction = bits as f64 / u64::MAX as f64;
    Duration::from_nanos(10_f64.powf(5.0 + 4.0 * fraction) as u64)
}

pub fn resident_mib() -> f64 {
    os::proc_figure("self", "status", "VmRSS:").unwrap() / 1024.0
}

pub fn peak_resident_mib() -> f64 {
    os::proc_figure("self", "status", "VmHWM:").unwrap() / 1024.0
}

pub fn calls_counted(snapshot: &Snapshot) -> u64 {
    snapshot.summaries().iter().map(|name| name.completed()).sum()
}

pub fn losses(snapshot: &Snapshot) -> String {
    let each = snapshot.losses().iter().map(|(loss, count)| format!("{loss:?} {count}"));
    if snapshot.losses().is_empty() { "none".into() } else { each.collect::<Vec<_>>().join(", ") }
}
