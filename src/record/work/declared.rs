//! The work that one call declared, in a form that is cheap to copy and to keep in a span's slot.

use crate::record::{MAX_TEXT, Store, cut};
use crate::snapshot::{CPU, GPU, Unit};
use crate::sync::OnceBox;
use crate::{Direction, Loss};

/// The most backend names, besides `cpu` and `gpu`.
const MAX_BACKENDS: usize = 30;
const OTHER_BACKENDS: &str = "(other backends)";

/// A backend's number in its store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BackendId(u8);

impl BackendId {
    pub(super) const CPU: Self = Self(1);
    pub(super) const GPU: Self = Self(2);
    const OTHER: Self = Self(3);
    const FIRST_NAMED: u8 = 4;
}

/// Filled from the front and never changed, so that finding a name takes no lock.
#[derive(Debug, Default)]
pub(super) struct Backends([OnceBox<String>; MAX_BACKENDS]);

impl Backends {
    /// Finds a name that is written as it is kept, which is quicker than ignoring its case.
    #[inline]
    fn exactly(&self, name: &str) -> Option<BackendId> {
        let at = self.0.iter().map_while(OnceBox::get).position(|known| known == name)?;
        Some(BackendId(BackendId::FIRST_NAMED + at as u8))
    }

    pub(super) fn name(&self, id: BackendId) -> &str {
        let named = id.0.checked_sub(BackendId::FIRST_NAMED);
        match (id, named.and_then(|at| self.0.get(usize::from(at))?.get())) {
            (BackendId::CPU, _) => CPU,
            (BackendId::GPU, _) => GPU,
            (_, name) => name.map_or(OTHER_BACKENDS, |name| name),
        }
    }
}

impl Store {
    /// The number of a backend, whatever its letter case. `None` for a blank name.
    #[inline]
    pub(crate) fn backend(&self, name: &str) -> Option<BackendId> {
        match name {
            CPU => Some(BackendId::CPU),
            GPU => Some(BackendId::GPU),
            _ => self
                .shared
                .work
                .backends
                .exactly(name)
                .or_else(|| self.named_backend(name.trim_ascii())),
        }
    }

    fn named_backend(&self, whole: &str) -> Option<BackendId> {
        let name = Some(cut(whole, MAX_TEXT)).filter(|name| !name.is_empty())?;
        if name.len() < whole.len() {
            self.lose(Loss::TextCut);
        }
        let built_in = [(CPU, BackendId::CPU), (GPU, BackendId::GPU)];
        if let Some(&(_, id)) = built_in.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
        {
            return Some(id);
        }
        let is_its_place = |place: &OnceBox<String>| {
            place.get_or_init(|| name.to_ascii_lowercase().into()).eq_ignore_ascii_case(name)
        };
        let found = self.shared.work.backends.0.iter().position(is_its_place);
        if found.is_none() {
            self.lose(Loss::BackendOverflow);
        }
        Some(found.map_or(BackendId::OTHER, |at| BackendId(BackendId::FIRST_NAMED + at as u8)))
    }
}

/// All that a call declared but its amounts, packed. Zero if it declared nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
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

    /// What its time is taken to grow with: the last amount that it declared.
    #[inline]
    pub(super) fn units_of_work(&self) -> u64 {
        (self.shape.0 & Shape::UNITS).checked_ilog2().map_or(1, |last| self.amounts[last as usize])
    }
}
