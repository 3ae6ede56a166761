use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};

use tracing_core::LevelFilter;

use super::rulebook::{CurrentRules, Rulebook};
use super::rules::{Extras, Rules};
use super::sites::SpanSites;
use super::slot::{Slot, flag};
use super::stack::LateStacks;
use super::table::SlotTable;
use crate::config::Settings;
use crate::record::{CaptureBuffer, OpenCalls, Store, Threads};
use crate::runtimes::Runtimes;
use crate::sync::RelaxedU64;

/// How many forks lie between the first process and this one. Relaxed: a child has one thread.
pub(super) static FORKS: AtomicU32 = AtomicU32::new(0);

/// The open calls of one recorder, and the store that their samples go to.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct Tracker {
    /// A thread's state is valid while it has this number. That is never reused, is new after each
    /// change of the rules, and is 0 once the tracker stops. So one comparison says whose state it
    /// is, whether that is up to date, and whether to record.
    pub(super) epoch: RelaxedU64,
    /// Relaxed: a scope that begins at the very moment of a change may go either way.
    standby: AtomicBool,
    pub(crate) store: Store,
    pub(super) slots: SlotTable,
    /// Never reused within a process, and never 0.
    pub(super) id: u64,
    pub(super) this: Weak<Self>,
    forks: u32,
    pub(crate) rulebook: Arc<Rulebook>,
    pub(super) capture: Box<CaptureBuffer>,
    pub(crate) sites: SpanSites,
    pub(crate) threads: Box<Threads>,
    pub(crate) runtimes: Box<Runtimes>,
    #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
    pub(crate) whereabouts: Box<super::whereabouts::AllWhereabouts>,
    /// Numbers each thread, and seeds its choice of timelines, so that a test gets the same ones at every run.
    pub(super) threads_so_far: Box<RelaxedU64>,
    pub(super) late_stacks: Box<LateStacks>,
    /// `None` unless histograms are sent over OTLP.
    #[cfg(feature = "otlp")]
    pub(crate) requests: Option<Box<crate::record::NewRequests>>,
}

pub(crate) fn forks_from_first_process() -> u32 {
    FORKS.load(Relaxed)
}

fn unused_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    // Relaxed: only uniqueness matters.
    LAST.fetch_add(1, Relaxed) + 1
}

impl Tracker {
    pub(crate) fn new(settings: &Settings) -> Arc<Self> {
        let (id, store) = (unused_number(), Store::new(settings));
        store.follow(settings, false);
        store.label_names.keep_only(&settings.labels(), || 0);
        let labels = store.label_names.positions(settings.labels());
        // ERROR events can fail a scope even when no span is timed.
        let rules = Rules::new(settings, labels, &Extras::default(), LevelFilter::ERROR);
        Arc::new_cyclic(|this| Self {
            epoch: RelaxedU64(id.into()),
            standby: settings.standby.into(),
            rulebook: Arc::new(Rulebook::new(rules)),
            capture: Box::default(),
            store,
            slots: SlotTable::new(settings.max_memory / 8),
            id,
            this: this.clone(),
            forks: FORKS.load(Relaxed),
            sites: SpanSites::default(),
            threads: Box::default(),
            runtimes: Box::default(),
            #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
            whereabouts: Box::default(),
            threads_so_far: Box::default(),
            late_stacks: Box::default(),
            #[cfg(feature = "otlp")]
            requests: settings.sends_otlp_histograms().then(Box::default),
        })
    }

    pub(crate) fn stop(&self) {
        self.epoch.set(0);
    }

    /// Calls that open from now on follow these settings, whose labels must [have
    /// positions](Self::keep_only_labels). One thread at a time may call this.
    pub(crate) fn change(&self, settings: &Settings, extras: &Extras<'_>) {
        let labels = self.store.label_names.positions(settings.labels());
        self.store.follow(settings, extras.lasting_filter.is_some());
        // The calls that are still open need their `err` events, even on standby.
        self.rulebook.change(Rules::new(settings, labels, extras, self.rulebook.first_level()));
        self.standby.store(settings.standby, Relaxed);
        self.renew_epoch();
    }

    /// Has each thread forget what it remembers of the rules and the catalog.
    pub(super) fn renew_epoch(&self) {
        // Release: pairs with `ThreadState::catch_up`, which then finds the new rules.
        _ = self.epoch.0.fetch_update(Release, Relaxed, |old| (old != 0).then(unused_number));
    }

    #[inline]
    pub(crate) fn rules(&self) -> CurrentRules<'_> {
        self.rulebook.current()
    }

    #[inline(always)]
    pub(crate) fn is_on_standby(&self) -> bool {
        self.standby.load(Relaxed)
    }

    /// On standby too, for the calls that are still open.
    pub(crate) fn is_recording(&self) -> bool {
        self.epoch.get() != 0 && !self.is_inherited()
    }

    /// Whether this is a forked child's copy, which holds the parent's samples and locks.
    pub(crate) fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }

    /// Whether a call that began at or after this tick is open. True if there are too many to look at.
    pub(crate) fn may_have_open_call_since(&self, tick: u64) -> bool {
        self.may_have_slot(|slot| slot.handle.get() != 0 && slot.created.get() >= tick)
    }

    /// Whether any slot is one of these. True if there are too many to look at.
    pub(super) fn may_have_slot(&self, is_it: impl Fn(&Slot) -> bool) -> bool {
        const MAX_SLOTS: usize = 2048;
        self.slots.in_use().enumerate().any(|(at, slot)| at >= MAX_SLOTS || is_it(slot))
    }

    pub(crate) fn open_calls(&self) -> OpenCalls {
        let (mut open, began) = (OpenCalls::new(), self.store.clock.now());
        for slot in self.slots.in_use() {
            // Acquire: pairs with `open`, so the fields are this call's or a later one's.
            let call = slot.handle.0.load(Acquire);
            let (path, created) = (slot.path.get(), slot.created.get());
            // Calls that come and go during the search were never all open at once.
            let is_new = || created > began && created <= self.store.clock.now();
            if call != 0 && slot.has(flag::TIMED) && slot.handle.get() == call && !is_new() {
                let (count, oldest) = open.entry(path).or_insert((0, created));
                (*count, *oldest) = (*count + 1, created.min(*oldest));
            }
        }
        open
    }
}
