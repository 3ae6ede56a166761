//! How users say what a call gets done.

use crate::Direction;
use crate::record::{Declared, Store};
use crate::snapshot::Unit;

/// What a scope, a timer or a recorded duration got done. A span says the same in its `work.*`
/// fields.
///
/// ```
/// use tracing_latency::{Work, scope};
///
/// fn sum(values: &[f32]) -> f32 {
///     scope!(let scope = "sum");
///     let n = values.len() as u64;
///     scope.work(Work::new().elements(n).bytes(4 * n).flops(n));
///     values.iter().sum()
/// }
/// # assert_eq!(sum(&[1.0, 2.0]), 3.0);
/// ```
#[derive(Debug, Clone, Copy, Default)]
#[must_use = "pass it to the `work` method of a scope, a timer or a sample"]
pub struct Work<'a> {
    declared: Declared,
    backend: Option<&'a str>,
}

impl<'a> Work<'a> {
    /// No work yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the problem, as `work.elements`.
    #[inline]
    pub fn elements(mut self, elements: u64) -> Self {
        self.declared.set_amount(Unit::Elements, elements);
        self
    }

    /// The bytes that have to be read and written, or that a transfer copies, as `work.bytes`.
    #[inline]
    pub fn bytes(mut self, bytes: u64) -> Self {
        self.declared.set_amount(Unit::Bytes, bytes);
        self
    }

    /// Floating-point operations, as `work.flops`. A fused multiply-add is two.
    #[inline]
    pub fn flops(mut self, flops: u64) -> Self {
        self.declared.set_amount(Unit::Flops, flops);
        self
    }

    /// Where it ran, as `work.backend`: `cpu`, which is the default, `gpu`, or any other name.
    #[inline]
    pub fn backend(self, name: &'a str) -> Self {
        Self { backend: Some(name), ..self }
    }

    /// Makes the call a copy, as `work.transfer`.
    #[inline]
    pub fn transfer(mut self, direction: Direction) -> Self {
        self.declared.set_transfer(Some(direction));
        self
    }

    /// Says that the call's time includes its copies to and from the device. A span or a scope
    /// needs this only if those copies are not declared as transfers inside it.
    #[inline]
    pub fn with_copies(self) -> Self {
        Self { declared: self.declared.with_copies_if(true), ..self }
    }

    #[inline]
    pub(crate) fn declare(mut self, store: &Store) -> Declared {
        self.declared.set_backend(self.backend.and_then(|name| store.backend(name)));
        self.declared
    }
}
