//! Bits of [`Slot::flags`](super::Slot::flags).

/// We time this span. Any other is only followed, to find its descendants' timed ancestor.
pub const TIMED: u32 = 1 << 0;
/// Its call site declares a field that we read.
pub const FIELDS: u32 = 1 << 1;
/// It belongs to our own subscriber, which counts its references.
pub const COUNTED: u32 = 1 << 2;
/// An ERROR event fell in it, a panic unwound through it, or its guard was marked.
pub const FAILED: u32 = 1 << 3;
/// Its `otel.status_code` is `error`. Unlike `FAILED`, a later value can take this back.
pub const STATUS_ERROR: u32 = 1 << 4;
/// A thread other than its owner has entered or exited it.
pub const GUESTS: u32 = 1 << 5;
/// Its labels are in its [`Extra`](super::Extra).
pub const LABELS: u32 = 1 << 6;
/// Some of its children are in its [`Extra`](super::Extra).
pub const CHILDREN: u32 = 1 << 7;
/// It has had too many children to keep track of more.
pub const CROWDED: u32 = 1 << 8;
/// A clock fault has been counted for it.
pub const CLOCK_FAULT: u32 = 1 << 9;
/// Its call site has a work field, or its guard declared work.
pub const WORK: u32 = 1 << 14;
/// A transfer took place inside it.
pub const COPIES: u32 = 1 << 15;
/// Its entries get CUDA events. Without the feature it is no bit, so a test of it folds away.
pub const GPU: u32 = (cfg!(feature = "cuda") as u32) << 13;
/// Its work waits for its stream time, in its [`Extra`](super::Extra).
#[cfg(feature = "cuda")]
pub const HELD_WORK: u32 = 1 << 12;
/// The bits from here up count exits that had no enter on their thread.
pub const STRAY: u32 = 1 << 16;
pub const STRAYS: u32 = !(STRAY - 1);
/// What the short cut for a call's end does not deal with.
pub const UNUSUAL_END: u32 = FAILED | STATUS_ERROR | GUESTS | LABELS | WORK;
