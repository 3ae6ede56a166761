//! The work that one call declared, in a form that is cheap to copy.

use super::BackendId;
use crate::Direction;
use crate::snapshot::{Totals, Unit, pace};

/// All that a call declared but its amounts, packed. Zero if it declared nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shape(pub(crate) u32);

impl Shape {
    /// A bit for each unit that has an amount.
    const UNITS: u32 = 0b111;
    /// The direction's position plus one. All set for a direction that is not known.
    const TRANSFER: u32 = 0b111 << 3;
    const COPIES_INSIDE: u32 = 1 << 6;
    const FAILED: u32 = 1 << 7;
    const BACKEND: u32 = 0xff << 8;

    /// Its own parts, but those of `later` where that has them.
    #[inline]
    pub(crate) fn updated(self, later: Self) -> Self {
        let replaced = |part| if later.0 & part != 0 { part } else { 0 };
        Self(self.0 & !(replaced(Self::TRANSFER) | replaced(Self::BACKEND)) | later.0)
    }

    /// Whether there is work to record. A copy in an unknown direction fits no table.
    #[inline]
    pub(crate) fn is_work(self) -> bool {
        self.0 & (Self::UNITS | Self::TRANSFER | Self::BACKEND) != 0
            && self.0 & Self::TRANSFER != Self::TRANSFER
    }

    #[inline]
    pub(crate) fn is_transfer(self) -> bool {
        self.0 & Self::TRANSFER != 0
    }

    #[inline]
    pub(crate) fn has(self, unit: Unit) -> bool {
        self.0 & (1 << unit as u32) != 0
    }

    pub(super) fn transfer(self) -> Option<Direction> {
        Direction::ALL.get(((self.0 & Self::TRANSFER) >> 3).checked_sub(1)? as usize).copied()
    }

    pub(super) fn backend(self) -> Option<BackendId> {
        Some(BackendId((self.0 >> 8) as u8)).filter(|id| id.0 != 0)
    }

    pub(super) fn copies_inside(self) -> bool {
        self.0 & Self::COPIES_INSIDE != 0
    }

    pub(super) fn failed(self) -> bool {
        self.0 & Self::FAILED != 0
    }
}

/// The work of one call. An amount that its shape lacks is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Declared {
    /// Elements, bytes and FLOP.
    pub(crate) amounts: [u64; 3],
    pub(crate) shape: Shape,
}

impl Declared {
    #[inline]
    pub(crate) fn set_amount(&mut self, unit: Unit, amount: u64) {
        self.amounts[unit as usize] = amount;
        self.shape.0 |= 1 << unit as u32;
    }

    #[inline]
    pub(crate) fn set_backend(&mut self, backend: Option<BackendId>) {
        self.shape = self.shape.updated(Shape(backend.map_or(0, |id| u32::from(id.0) << 8)));
    }

    /// Makes it a transfer. `None` stands for a direction that is not known.
    #[inline]
    pub(crate) fn set_transfer(&mut self, direction: Option<Direction>) {
        let bits = direction.map_or(Shape::TRANSFER, |direction| (direction as u32 + 1) << 3);
        self.shape = self.shape.updated(Shape(bits));
    }

    /// Says that the call's time includes copies to or from a device.
    #[inline]
    pub(crate) fn with_copies_if(mut self, copies_inside: bool) -> Self {
        self.shape.0 |= if copies_inside { Shape::COPIES_INSIDE } else { 0 };
        self
    }

    #[inline]
    pub(crate) fn failed_if(mut self, failed: bool) -> Self {
        self.shape.0 |= if failed { Shape::FAILED } else { 0 };
        self
    }

    /// Its own parts, but those of `later` where that has them.
    #[inline]
    pub(crate) fn updated(self, later: Self) -> Self {
        let newest = |unit| if later.shape.has(unit) { later } else { self }.amounts[unit as usize];
        Self { amounts: Unit::ALL.map(newest), shape: self.shape.updated(later.shape) }
    }

    /// How many bits its size has: the first amount that it declared.
    #[inline]
    pub(super) fn size_bits(&self) -> Option<u8> {
        let first = (self.shape.0 & Shape::UNITS).trailing_zeros() as usize;
        self.amounts.get(first).map(|size| (u64::BITS - size.leading_zeros()) as u8)
    }

    /// Its pace and its totals, if it took this long.
    #[inline]
    pub(crate) fn over(&self, ns: u64) -> (u16, Totals) {
        // Its time is taken to grow with the last amount that it declared.
        let last = (self.shape.0 & Shape::UNITS).checked_ilog2();
        let units = last.map_or(1, |last| self.amounts[last as usize]);
        (pace(ns, units), Totals { calls: 1, ns: ns.into(), amounts: self.amounts.map(u128::from) })
    }
}
