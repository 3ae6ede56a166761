use std::num::NonZeroU64;

/// Names an open span or scope: its slot's index below, and which use of that slot it is above.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Handle(pub(crate) NonZeroU64);

impl Handle {
    /// Names no span, since index 0 is never used.
    pub(crate) const NONE: Self = Self(NonZeroU64::new(1 << 32).unwrap());

    #[inline(always)]
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    /// 0 for `None`.
    #[inline(always)]
    pub(crate) fn bits(handle: Option<Self>) -> u64 {
        handle.map_or(0, |handle| handle.0.get())
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0.get() as u32 as usize
    }

    /// The handle for the slot's next use. Index 0 is never used, so wrapping cannot make it 0.
    #[inline(always)]
    pub(crate) fn next(self) -> Self {
        Self::from_bits(self.0.get().wrapping_add(1 << 32)).unwrap_or(self)
    }
}
