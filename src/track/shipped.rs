//! What span shipping needs, so that a trace and a histogram say the same of a call.

use std::time::Duration;

use super::labels::CallLabels;
use super::local::this_thread;
use super::slot::{Handle, flag};
use super::tracker::Tracker;
use crate::record::Outcome;
use crate::snapshot::Labels;
use crate::text::cut;

/// What we know of a span that is about to close.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    /// Its wall time, if that may not run to its last exit.
    pub(crate) wall: Option<Duration>,
    /// The name that it got after its open.
    pub(crate) late_name: Option<String>,
    /// Those of its series, if they may be more than its own fields.
    pub(crate) labels: Option<Labels>,
}

impl Tracker {
    /// Settles how a span ended, ahead of its close. `by_child` is as for that.
    pub(crate) fn end_span(&self, call: Handle, by_child: impl FnOnce() -> bool) -> Option<Ending> {
        let thread = &mut *this_thread(self)?;
        let slot = self.slots.get(call).filter(|slot| slot.has(flag::TIMED))?;
        self.settle_outcome(thread, call, slot, by_child());
        self.settle_end(thread, slot);
        let is_ours = !slot.raise(flag::ENDED) || slot.has(flag::CANCELLED);
        let wall = self.store.clock.ns(slot.last_exit.get().saturating_sub(slot.created.get()));
        let path = slot.path.get();
        let late_name = slot.has(flag::RENAMED).then(|| self.store.name_of(path)).flatten();
        let series = slot
            .has(flag::MORE_LABELS)
            .then(|| CallLabels::of(self, call, slot).series(thread).series);
        Some(Ending {
            labels: series.map(|series| self.store.named_labels(series)),
            outcome: slot.outcome(),
            wall: is_ours.then(|| Duration::from_nanos(wall)),
            late_name: late_name.filter(|_| !self.store.is_overflow(path)).map(str::to_owned),
        })
    }

    /// Takes in what a span was shipped as, which the program can change without telling tracing.
    pub(crate) fn follow_trace(&self, call: Handle, name: &str, is_error: bool) -> Option<()> {
        let (thread, slot) = (&mut *this_thread(self)?, self.slots.get(call)?);
        if is_error {
            slot.raise(flag::FAILED);
        }
        let name =
            Some(cut(name)).filter(|&name| self.store.name_of(slot.path.get()) != Some(name));
        self.rename_in(thread, call, slot, name?)
    }
}
