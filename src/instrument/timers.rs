//! Calls outside the call tree: timers, and durations measured elsewhere. They take no slot.

use std::num::NonZeroU64;
use std::time::Duration;

use super::lease::Lease;
use super::routes::Text;
use super::{Engine, Site};
use crate::Loss;
use crate::hint::{rarely, refused};
use crate::record::{Declared, Filed, MAX_TEXT, NameKey, NodeId, Under, cut};

impl Engine {
    /// Gives the timer's node and its first tick. No tick is 0, so both fit in registers.
    #[inline(never)]
    pub(super) fn open_timer(&self, site: &'static Site) -> Option<(NodeId, NonZeroU64)> {
        let warm = self.open_timer_warm(site.address());
        let (node, start) = warm.or_else(|| refused(move || self.open_any_timer(site)))?;
        Some((node, NonZeroU64::new(start)?))
    }

    #[inline(never)]
    fn open_any_timer(&self, site: &'static Site) -> Option<(NodeId, u64)> {
        self.with_lease(
            #[inline(always)]
            move |lease| {
                let node = self.route_guard(lease, Under::DETACHED, site).filed.node;
                lease.shard.write(&self.store, node, |pen| pen.opened());
                Some((node, self.store.clock.now()))
            },
        )
    }

    /// Gives the wall time in nanoseconds.
    #[inline(never)]
    pub(super) fn stop_timer(&self, node: NodeId, start: u64, failed: bool) -> u64 {
        let warm = if failed { None } else { self.stop_timer_warm(node, start) };
        warm.unwrap_or_else(|| {
            rarely();
            self.stop_any_timer(node, start, failed)
        })
    }

    #[inline(never)]
    fn stop_any_timer(&self, node: NodeId, start: u64, failed: bool) -> u64 {
        let end = self.store.clock.now();
        let ticks = end.checked_sub(start).unwrap_or_else(|| {
            self.store.lose(Loss::ClockFault);
            0
        });
        let wall_ns = self.store.clock.ns(ticks);
        self.with_lease(|lease| {
            lease.shard.write(&self.store, node, move |pen| pen.completed(wall_ns, end, failed));
            Some(())
        });
        wall_ns
    }

    pub(super) fn record_sample(
        &self,
        name: &str,
        duration: Duration,
        failed: bool,
        work: Option<Declared>,
    ) {
        let store = &self.store;
        let recorded = self.with_lease(|lease| {
            let wall_ns = u64::try_from(duration.as_nanos()).unwrap_or_else(|_| {
                store.lose(Loss::Clamped);
                u64::MAX
            });
            let filed = self.file_run_time_name(lease, Under::DETACHED, name);
            store.count_overflow(filed);
            let end = store.clock.now();
            lease.shard.write(store, filed.node, |pen| {
                pen.opened();
                pen.completed(wall_ns, end, failed);
            });
            Some((filed.node, wall_ns))
        });
        if let Some(((node, wall_ns), work)) = recorded.zip(work) {
            self.record_detached_work(node, work.failed_if(failed), wall_ns);
        }
    }

    pub(super) fn file_run_time_name(&self, lease: &mut Lease, under: Under, whole: &str) -> Filed {
        let name = cut(whole, MAX_TEXT);
        if name.len() < whole.len() {
            self.store.lose(Loss::TextCut);
        }
        let key = NameKey { target: "", name, site: None, made_at_run_time: true };
        lease.texts.get_or(Text::Name(under), name.as_bytes(), || self.store.file(under, key))
    }
}
