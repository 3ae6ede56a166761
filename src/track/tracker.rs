use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, RwLock, Weak};

use hashbrown::HashMap;
use tracing_core::{LevelFilter, Metadata};

use super::rulebook::{CurrentRules, Rulebook};
use super::rules::{Extras, Rules, SpanSite};
use super::slot::flag;
use super::stack::Stack;
use super::state::ThreadState;
use super::table::SlotTable;
use crate::config::Settings;
use crate::record::{CaptureBuffer, OpenCalls, Store, Threads};
use crate::runtimes::Runtimes;
use crate::snapshot::Name;
use crate::sync::{Mutex, RelaxedU64, lock, unpoisoned};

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
    /// The call sites of spans, numbered so that a slot can name its own.
    pub(super) sites: boxcar::Vec<SpanSite>,
    /// By the address of a call site, the version of the rules that it was last seen under, and its number then.
    site_numbers: Box<RwLock<HashMap<usize, (usize, u32)>>>,
    pub(crate) threads: Box<Threads>,
    pub(crate) runtimes: Box<Runtimes>,
    /// Numbers each thread, and seeds its choice of timelines, so that a test gets the same ones at every run.
    pub(super) threads_so_far: Box<RelaxedU64>,
    /// By thread, the frames that were entered as it ended. A later destructor may yet exit them,
    /// and nothing tells us when the last one has run, so they stay until they are stale.
    late_stacks: Box<Mutex<LateStacks>>,
}

#[derive(Debug, Default)]
struct LateStacks {
    all: Vec<(u64, Stack)>,
    /// How many there must be before the stale ones are looked for again.
    sweep_at: usize,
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
            sites: boxcar::Vec::new(),
            site_numbers: Box::default(),
            threads: Box::default(),
            runtimes: Box::default(),
            threads_so_far: Box::default(),
            late_stacks: Box::default(),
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

    pub(super) fn site(&self, metadata: &'static Metadata<'static>) -> (u32, &SpanSite) {
        let address = std::ptr::from_ref(metadata).addr();
        let rules = self.rules();
        let version = rules.number();
        let up_to_date = |known: &(usize, u32)| Some(known.1).filter(|_| known.0 == version);
        let known = unpoisoned(self.site_numbers.read()).get(&address).and_then(up_to_date);
        let number = known.unwrap_or_else(|| {
            let (numbers, site) =
                (&mut *unpoisoned(self.site_numbers.write()), rules.site(metadata));
            let seen = numbers.contains_key(&address).then(|| self.sites.iter());
            let alike = seen.and_then(|mut all| all.find(|(_, other)| other.is_like(&site)));
            let number = alike.map_or_else(|| self.sites.push(site), |(number, _)| number) as u32;
            numbers.insert(address, (version, number));
            number
        });
        (number, &self.sites[number as usize])
    }

    /// Gives each name the fields of its call sites.
    pub(crate) fn add_field_names(&self, names: &mut [Name]) {
        let mut by_place = HashMap::<_, Vec<_>>::new();
        for site in self.sites.iter().map(|(_, site)| site.metadata) {
            if let Some((file, line)) =
                site.file().zip(site.line()).filter(|_| !site.fields().is_empty())
            {
                by_place.entry(format!("{file}:{line}")).or_default().push(site);
            }
        }
        for name in names.iter_mut().filter(|name| !name.target.is_empty()) {
            let sites = name.sites.iter().filter_map(|place| by_place.get(place)).flatten();
            name.fields.extend(sites.flat_map(|site| site.fields()).map(|it| it.name().to_owned()));
        }
    }

    /// Whether a span of this call site has ever reached us.
    pub(crate) fn has_opened(&self, metadata: &'static Metadata<'static>) -> bool {
        let address = std::ptr::from_ref(metadata).addr();
        unpoisoned(self.site_numbers.read()).contains_key(&address)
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

    /// Takes the stack of a thread that is ending, if it has any frame left.
    pub(super) fn keep_late_stack(&self, number: u64, thread: &mut ThreadState) {
        self.drop_stale_frames(thread);
        let (stack, mut stale) = (std::mem::take(&mut thread.stack), Vec::new());
        if stack.is_empty() {
            return;
        }
        stack.frames().iter().for_each(|frame| self.stop_writing(thread, frame));
        {
            let LateStacks { all, sweep_at } = &mut *lock(&self.late_stacks);
            if all.len() > *sweep_at {
                for (_, stack) in all.iter_mut() {
                    stack.drop_stale(&self.slots, |frame| stale.push(frame));
                }
                all.retain(|(_, stack)| !stack.is_empty());
                *sweep_at = 2 * all.len();
            }
            all.push((number, stack));
        }
        stale.into_iter().for_each(|frame| self.desert(thread, frame));
    }

    pub(super) fn take_late_stack(&self, thread: u64) -> Option<Stack> {
        let all = &mut lock(&self.late_stacks).all;
        Some(all.swap_remove(all.iter().rposition(|&(other, _)| other == thread)?).1)
    }
}
