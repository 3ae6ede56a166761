//! Keeps a receiver's trouble to one warning, however long it lasts and whichever signal meets it.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::sync::lock_std;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Failure,
    /// The receiver has no route for metrics.
    OnlyTraces,
    /// The receiver took everything, but had something to say.
    Remark,
}

#[derive(Debug, Default)]
pub(super) struct Warnings(Mutex<HashSet<(String, Topic)>>);

impl Warnings {
    pub(super) fn is_first(&self, origin: String, topic: Topic) -> bool {
        lock_std(&self.0).insert((origin, topic))
    }

    pub(super) fn has_told(&self, origin: String, topic: Topic) -> bool {
        lock_std(&self.0).contains(&(origin, topic))
    }
}
