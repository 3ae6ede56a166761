//! Tells from their busy time whether a runtime's workers have more to do than they can.

use std::time::Duration;

/// Busy time is published in steps, so it is judged over at least this long.
const WINDOW_NS: u64 = 200_000_000;
const BUSY_SHARE: f64 = 0.9;

/// Times are in nanoseconds.
#[derive(Debug, Default)]
pub(super) struct Saturation {
    /// When the present window began, and the mean busy time of a worker then.
    window: Option<(u64, Duration)>,
    /// Whether the workers made no progress for half of it. That is a stall, and not load.
    has_stalled: bool,
    /// Of the window before.
    pub(super) is_saturated: bool,
}

impl Saturation {
    /// `unchanged_ns` is how long no worker's counters have moved.
    pub(super) fn look(&mut self, now_ns: u64, mean_busy: Duration, unchanged_ns: u64) {
        let (start_ns, busy_before) = *self.window.get_or_insert((now_ns, mean_busy));
        self.has_stalled |= unchanged_ns >= WINDOW_NS / 2;
        let length = Duration::from_nanos(now_ns.saturating_sub(start_ns));
        if length >= Duration::from_nanos(WINDOW_NS) {
            let was_busy = mean_busy.saturating_sub(busy_before) >= length.mul_f64(BUSY_SHARE);
            self.is_saturated = was_busy && !self.has_stalled;
            (self.window, self.has_stalled) = (Some((now_ns, mean_busy)), false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks every 4 ms for a second, at workers that publish this share of the time as busy so often.
    fn is_ever_saturated(share: f64, every_ms: u64) -> bool {
        let mut saturation = Saturation::default();
        (4..1000).step_by(4).any(|ms: u64| {
            let busy = Duration::from_millis(ms - ms % every_ms).mul_f64(share);
            saturation.look(ms * 1_000_000, busy, ((ms - 1) % every_ms + 1) * 1_000_000);
            saturation.is_saturated
        })
    }

    #[test]
    fn workers_that_never_rest_are_saturated_unless_they_are_stalled() {
        assert!(is_ever_saturated(0.98, 4) && is_ever_saturated(1.0, 20));
        assert!(!is_ever_saturated(0.7, 4) && !is_ever_saturated(1.0, 300));
    }
}
