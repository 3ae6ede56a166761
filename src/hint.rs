//! Tells the compiler which branches of the hot path to lay out last.

/// Marks the branch that calls this as the rare one.
#[cold]
#[inline(always)]
pub(crate) fn rarely() {}

/// Runs the general code after a short cut has refused. Being cold, this has the compiler lay each
/// short cut out as one straight line, while the general code itself stays compiled for speed.
#[cold]
#[inline(never)]
pub(crate) fn refused<R>(general: impl FnOnce() -> R) -> R {
    general()
}
