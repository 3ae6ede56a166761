//! How a span has been entered so far, which is the evidence for how it ended.

/// One byte of a slot. Each enter replaces it, so it takes no atomic update.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Entries(pub(super) u8);

impl Entries {
    /// Some entry was made while its parent was the innermost timed call.
    const NESTED: u8 = 1;
    /// One of those came in the very entry of its parent that created it, as with `.await`.
    const AT_ONCE: u8 = 2;
    /// Since the last nested entry there has been one elsewhere, or more than one.
    const ONCE_OUTSIDE: u8 = 4;
    const OFTEN_OUTSIDE: u8 = 8;
    const OUTSIDE: u8 = Self::ONCE_OUTSIDE | Self::OFTEN_OUTSIDE;
    /// The last entry came while a wrapped future was being dropped unfinished.
    const DROPPED: u8 = 16;
    /// The first entry came inside a call that is not its parent.
    const HOSTED: u8 = 32;
    /// After a pause that was longer than its life so far, it was entered away from where it had run.
    const RESUMED: u8 = 64;

    /// What a call has just before such a first entry.
    pub(super) const BEGUN_IN_ANOTHER_CALL: Self = Self(Self::HOSTED);

    /// Those of a call that has had one entry, inside its parent.
    pub(super) const ONE_NESTED: Self = Self(Self::NESTED);

    #[inline(always)]
    pub(super) fn then_nested(self, at_once: bool) -> Self {
        Self(self.0 & Self::AT_ONCE | Self::NESTED | (u8::from(at_once) * Self::AT_ONCE))
    }

    #[inline(always)]
    pub(super) fn then_outside(self) -> Self {
        let count = if self.has(Self::OUTSIDE) { Self::OFTEN_OUTSIDE } else { Self::ONCE_OUTSIDE };
        Self(self.0 & !(Self::OUTSIDE | Self::DROPPED) | count)
    }

    pub(super) fn resumed_elsewhere(self) -> Self {
        Self(self.0 | Self::RESUMED)
    }

    pub(super) fn was_resumed_elsewhere(self) -> bool {
        self.has(Self::RESUMED)
    }

    pub(super) fn began_outside_any_call(self) -> bool {
        !self.has(Self::NESTED | Self::HOSTED)
    }

    pub(super) fn dropped(self) -> Self {
        Self(self.0 | Self::DROPPED)
    }

    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether they say nothing about how it ended: the last was nested, or there was only one.
    #[inline(always)]
    pub(super) fn are_plain(self) -> bool {
        self.0 & !Self::HOSTED <= Self::ONCE_OUTSIDE
    }

    pub(super) fn some_nested(self) -> bool {
        self.has(Self::NESTED)
    }

    pub(super) fn began_at_once(self) -> bool {
        self.has(Self::AT_ONCE)
    }

    #[inline(always)]
    pub(super) fn last_was_nested(self) -> bool {
        self.0 & (Self::NESTED | Self::OUTSIDE) == Self::NESTED
    }

    pub(super) fn often_outside(self) -> bool {
        self.has(Self::OFTEN_OUTSIDE)
    }

    pub(super) fn last_was_a_drop(self) -> bool {
        self.has(Self::DROPPED)
    }

    #[inline(always)]
    fn has(self, any_of: u8) -> bool {
        self.0 & any_of != 0
    }
}
