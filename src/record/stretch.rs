/// Which samples a reading is of. The store keeps those of the current interval apart from those
/// of the intervals before it, back to the last reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stretch {
    /// The current interval, which this reading ends.
    Interval,
    /// The intervals that have ended.
    Earlier,
    /// Both.
    Total,
}
