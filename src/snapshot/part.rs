use serde::{Deserialize, Serialize};

/// Few timelines are taken of calls with no children that are shorter than this, since taking one
/// would cost a large part of their time.
pub(crate) const BRIEF_NS: u64 = 4096;

/// What the calls of one path took of the critical path of some calls: their own, or an ancestor's.
/// Time in their children is in the children's parts, so the parts add up to the wall time.
///
/// These are estimates. Of calls with a common duration only some are looked at, and each of those
/// is counted as often as it stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Part {
    /// How many calls there were, on the critical path or not.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) calls: u64,
    /// Entered, outside any other call.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) own_ns: u128,
    /// Not entered, and not waiting for a child.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) waiting_ns: u128,
    /// In calls that are not told apart, such as those past a cap.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) untracked_ns: u128,
    /// What is known of `own_ns`.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) split: Split,
}

/// What a thread did while it was inside a call. Each is a lower bound, and the rest is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Split {
    /// On a CPU.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) computing_ns: u64,
    /// Asleep in the kernel.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) blocked_ns: u64,
    /// Ready to run, with no CPU.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) starved_ns: u64,
}

impl Split {
    pub(crate) fn from_array([computing_ns, blocked_ns, starved_ns]: [u64; 3]) -> Self {
        Self { computing_ns, blocked_ns, starved_ns }
    }

    pub(crate) fn to_array(self) -> [u64; 3] {
        [self.computing_ns, self.blocked_ns, self.starved_ns]
    }

    #[inline]
    pub(crate) fn map(self, mut change: impl FnMut(u64) -> u64) -> Self {
        self.with(self, |ns, _| change(ns))
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: Self) {
        *self = self.with(other, u64::saturating_add);
    }

    #[inline]
    fn with(self, other: Self, mut combine: impl FnMut(u64, u64) -> u64) -> Self {
        Self {
            computing_ns: combine(self.computing_ns, other.computing_ns),
            blocked_ns: combine(self.blocked_ns, other.blocked_ns),
            starved_ns: combine(self.starved_ns, other.starved_ns),
        }
    }
}

pub(super) fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Part {
    pub(crate) fn total_ns(&self) -> u128 {
        self.own_ns.saturating_add(self.waiting_ns).saturating_add(self.untracked_ns)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.own_ns = self.own_ns.saturating_add(other.own_ns);
        self.waiting_ns = self.waiting_ns.saturating_add(other.waiting_ns);
        self.untracked_ns = self.untracked_ns.saturating_add(other.untracked_ns);
        self.split.merge(other.split);
    }

    pub(super) fn since(&self, before: &Self) -> Option<Self> {
        Some(Self {
            calls: self.calls.checked_sub(before.calls)?,
            own_ns: self.own_ns.checked_sub(before.own_ns)?,
            waiting_ns: self.waiting_ns.checked_sub(before.waiting_ns)?,
            untracked_ns: self.untracked_ns.checked_sub(before.untracked_ns)?,
            split: self.split.with(before.split, u64::saturating_sub),
        })
    }
}
