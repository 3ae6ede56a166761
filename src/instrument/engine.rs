use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::Metadata;

use super::children::MIN_WAIT_NS;
use super::holdings::{FORKS, inside_recorder};
use super::interest::Wanted;
use super::lease::{Lease, Pool};
use super::routes::Route;
use super::slab::Slab;
use super::slot::flag;
use super::{fields, work_fields};
use crate::Snapshot;
use crate::clock::Moment;
use crate::config::Settings;
use crate::record::{NameKey, Reading, Store, Under};
use crate::snapshot::{Attached, Setup};
use crate::sync::{Mutex, Word, lock};

/// The open spans of one recorder, and the store that they are recorded in.
///
/// A span's life is in the files `open`, `entry` and `close`.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct Engine {
    /// `id` while it records, and 0 once it has stopped: one comparison checks both.
    pub(super) ticket: Word,
    pub(crate) store: Store,
    pub(super) slab: Slab,
    /// [`MIN_WAIT_NS`] in ticks.
    pub(super) min_wait: u64,
    /// Never reused within a process.
    pub(super) id: u64,
    forks: u32,
    pub(super) pool: Arc<Mutex<Pool>>,
    pub(super) wanted: Wanted,
    sites: Box<Mutex<Sites>>,
    setup: Mutex<Setup>,
    #[cfg(feature = "cuda")]
    pub(crate) gpus: Box<crate::gpu::Contexts>,
}

/// The call sites of spans, numbered so that a slot can name its own.
#[derive(Debug, Default)]
struct Sites {
    all: Vec<&'static Metadata<'static>>,
    numbers: HashMap<usize, u32>,
}

impl Engine {
    pub(crate) fn new(settings: &Settings) -> Self {
        static LAST_ID: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        // Relaxed: only uniqueness matters.
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let filter = settings.filter.to_string();
        let store = Store::new(settings);
        Self {
            ticket: Word(id.into()),
            min_wait: store.clock.ticks(MIN_WAIT_NS),
            store,
            slab: Slab::new(),
            id,
            forks: FORKS.load(Relaxed),
            pool: Arc::default(),
            wanted: Wanted::new(settings),
            sites: Box::default(),
            setup: Mutex::new(Setup { attached: Attached::Nowhere, filter }),
            #[cfg(feature = "cuda")]
            gpus: Box::default(),
        }
    }

    pub(crate) fn stop(&self) {
        self.ticket.set(0);
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.ticket.get() != 0 && !self.is_inherited()
    }

    /// Whether this is a forked child's copy, which holds the parent's samples and locks.
    pub(crate) fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }

    pub(crate) fn attach(&self, how: Attached) {
        if !self.is_inherited() {
            lock(&self.setup).attached = how;
        }
    }

    /// See [`Store::read`].
    pub(crate) fn read(&self, why: Reading, now: Moment) -> Snapshot {
        inside_recorder(|| {
            // First, so that a GPU sample that arrives meanwhile is at least counted as pending.
            #[cfg(feature = "cuda")]
            let gpus = self.gpus.read(self);
            let mut snapshot = self.store.read(why, &self.slab.open_calls(), now);
            #[cfg(feature = "cuda")]
            {
                snapshot.gpus = gpus;
            }
            snapshot.setup = lock(&self.setup).clone();
            snapshot
        })
    }

    #[inline(always)]
    pub(super) fn route(
        &self,
        lease: &mut Lease,
        under: Under,
        site: &'static Metadata<'static>,
    ) -> Route {
        let address = std::ptr::from_ref(site).addr();
        lease
            .routes
            .get(address, under)
            .copied()
            .unwrap_or_else(|| self.find_route(lease, under, site))
    }

    #[cold]
    fn find_route(
        &self,
        lease: &mut Lease,
        under: Under,
        site: &'static Metadata<'static>,
    ) -> Route {
        let address = std::ptr::from_ref(site).addr();
        let mut route = Route::default();
        if self.wanted.times(site) {
            let Sites { all, numbers } = &mut *lock(&self.sites);
            route.site = *numbers.entry(address).or_insert_with(|| {
                all.push(site);
                all.len() as u32 - 1
            });
            route.flags = flag::TIMED | if self.wanted.on_gpu(site) { flag::GPU } else { 0 };
            if site.fields().iter().any(|field| fields::is_read(&self.store, field.name())) {
                route.flags |= flag::FIELDS;
            }
            if site.fields().iter().any(|field| work_fields::is_work(field.name())) {
                route.flags |= flag::WORK;
            }
        }
        if route.flags != 0 {
            route.filed = self.store.file(under, name_key(site, None));
        }
        lease.routes.insert(address, under, route);
        route
    }

    /// The call site with this number.
    pub(super) fn site(
        &self,
        lease: &mut Lease,
        number: u32,
    ) -> Option<&'static Metadata<'static>> {
        if number as usize >= lease.sites.len() {
            lease.sites.extend(&lock(&self.sites).all[lease.sites.len()..]);
        }
        lease.sites.get(number as usize).copied()
    }
}

/// What a span is called, with or without an `otel.name`.
pub(super) fn name_key<'a>(site: &'a Metadata<'a>, renamed: Option<&'a str>) -> NameKey<'a> {
    NameKey {
        target: site.target(),
        name: renamed.unwrap_or(site.name()),
        site: site.file().zip(site.line()),
        made_at_run_time: renamed.is_some(),
    }
}
