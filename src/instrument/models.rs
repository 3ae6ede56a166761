//! loom models of the hand-over of leases, and of the span table.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::thread::JoinHandle;
use tracing_core::Subscriber;
use tracing_core::span::Id;

use super::holdings::HandBack;
use super::index::Index;
use super::open::Parent;
use super::routes::Route;
use super::slab::{Free, Slab};
use super::slot::{Handle, flag};
use super::{Engine, Sample, Scope, Standalone};
use crate::config::Settings;
use crate::histogram::Geometry;
use crate::record::{NameKey, Reading, Under};
use crate::sync::{explore, spawn};
use crate::{ManualClock, Snapshot};

fn engine(clock: ManualClock) -> Arc<Engine> {
    let (clock, geometry) = (clock.into(), Geometry::with_digits(1).unwrap());
    let group_by = vec!["user".into()];
    Arc::new(Engine::new(&Settings { clock, geometry, group_by, ..Settings::default() }))
}

/// A thread that hands its lease back as it ends. loom drops thread-locals too late for that.
fn thread<S: Send + Sync + 'static, R: Send + 'static>(
    shared: &Arc<S>,
    work: impl FnOnce(&S) -> R + Send + 'static,
) -> JoinHandle<R> {
    let shared = shared.clone();
    spawn(move || {
        let _ending = HandBack;
        work(&shared)
    })
}

fn route(engine: &Engine, under: Under, name: &str) -> Route {
    let key = NameKey { target: "", name, site: None, made_at_run_time: false };
    Route { filed: engine.store.file(under, key), flags: flag::TIMED, site: 0 }
}

fn open_span<const COUNTED: bool>(engine: &Engine, name: &str) -> Handle {
    let opened = engine.with_lease(|lease| {
        let ancestor = engine.ancestor(lease, Parent::Current);
        engine.open::<COUNTED>(lease, ancestor, route(engine, ancestor.under, name), |_| ())
    });
    opened.unwrap()
}

fn read(engine: &Engine) -> Snapshot {
    engine.read(Reading::Look, engine.store.clock.moment())
}

#[test]
fn a_lease_changes_threads_with_its_counts() {
    static CHANGED_THREADS: AtomicBool = AtomicBool::new(false);
    explore(2, || {
        let engine = engine(ManualClock::new());
        let threads = [33, 35].map(|ns| {
            thread(&engine, move |engine| {
                Sample::new(Some(engine), "call", Duration::from_nanos(ns)).record();
                engine.with_lease(|lease| Some(lease.number)).unwrap()
            })
        });
        let [first, second] = threads.map(|thread| thread.join().unwrap());
        CHANGED_THREADS.fetch_or(first == second, Relaxed);
        let seen = read(&engine).get("call").unwrap();
        assert_eq!((seen.started(), seen.completed(), seen.wall().sum_ns()), (2, 2, 68));
    });
    assert!(CHANGED_THREADS.load(Relaxed));
}

/// Takes a slot, and puts `mark` in both of the fields that a snapshot reads.
fn occupy(slab: &Slab, free: &mut Free, mark: u32) -> Handle {
    let occupied = slab.occupy(free, |slot| {
        slot.flags.set(flag::TIMED);
        slot.node.set(mark);
        slot.created.set(mark.into());
    });
    occupied.unwrap()
}

#[test]
fn a_snapshot_sees_nothing_of_a_slots_earlier_occupant() {
    explore(3, || {
        let (slab, mut free) = (Arc::new(Slab::new()), Free::default());
        let first = occupy(&slab, &mut free, 1);
        slab.vacate(&mut free, first, slab.get(first).unwrap());
        let writer = thread(&slab, move |slab| occupy(slab, &mut free, 2));
        let open = slab.open_calls();
        assert!(open.is_empty() || open == [(2, 2)], "{open:?}");
        let second = writer.join().unwrap();
        assert!(second.index() == first.index() && slab.get(first).is_none());
    });
}

#[test]
fn a_slot_that_changes_threads_has_one_occupant() {
    static CHANGED_THREADS: AtomicBool = AtomicBool::new(false);
    explore(3, || {
        let (slab, mut free) = (Arc::new(Slab::new()), Free::default());
        // One more than a thread keeps, so that closing them gives some back.
        let closing = [1; 5].map(|mark| occupy(&slab, &mut free, mark));
        let opener = thread(&slab, |slab| occupy(slab, &mut Free::default(), 2));
        closing.into_iter().for_each(|old| slab.vacate(&mut free, old, slab.get(old).unwrap()));
        occupy(&slab, &mut free, 3);
        let taken = opener.join().unwrap();
        CHANGED_THREADS.fetch_or(closing.iter().any(|old| old.index() == taken.index()), Relaxed);
        let mut open = slab.open_calls();
        open.sort_unstable();
        assert_eq!(open, [(2, 2), (3, 3)]);
        assert!(closing.into_iter().all(|old| slab.get(old).is_none()));
    });
    assert!(CHANGED_THREADS.load(Relaxed));
}

#[test]
fn ids_that_collide_keep_their_own_handles() {
    explore(3, || {
        let index = Arc::new(Index::new());
        // The hash leaves out the top bits, so these compete for every entry.
        let id = |number: u64| Id::from_u64(number << 60 | 1);
        let threads = [1, 3].map(|first| {
            thread(&index, move |index| {
                let [short, long] = [first, first + 1].map(|bits| Handle::from_bits(bits).unwrap());
                assert!(index.insert(&id(first), short));
                assert_eq!(index.entry(&id(first)).unwrap().remove(), Some(short));
                assert!(index.insert(&id(first + 1), long));
                assert_eq!(index.get(&id(first + 1)), Some(long));
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!([1, 2, 3, 4].map(|number| Handle::bits(index.get(&id(number)))), [0, 2, 0, 4]);
    });
}

#[test]
fn a_child_that_races_its_scopes_end_leaves_the_next_occupant_its_labels() {
    explore(2, || {
        let engine = engine(ManualClock::new());
        let scope = engine.open_scope(|_, under| route(&engine, under, "scope")).unwrap();
        let child = open_span::<false>(&engine, "child");
        let closer = thread(&engine, move |engine| engine.close(child));
        drop(Scope::new(Some((&engine, scope))));

        let next = open_span::<false>(&engine, "next");
        assert_eq!(next.index(), scope.index());
        let slot = engine.slab.get(next).unwrap();
        slot.extra(next).labels.push_str(0, "7");
        closer.join().unwrap();
        let extra = slot.extra(next);
        assert_eq!((extra.labels.last(), extra.children.len()), (Some(&b"7"[..]), 0));
    });
}

#[test]
fn whoever_drops_a_span_last_sees_every_threads_entries() {
    explore(2, || {
        let clock = ManualClock::new();
        let engine = engine(clock.clone());
        let subscriber = Arc::new(Standalone::new(engine.clone()));
        let span = open_span::<true>(&engine, "shared");
        let id = subscriber.clone_span(&Id::from_non_zero_u64(span.0));
        let visit = move |subscriber: &Standalone| {
            subscriber.enter(&id);
            clock.advance(Duration::from_nanos(5));
            subscriber.exit(&id);
            subscriber.try_close(id)
        };
        let guest = thread(&subscriber, visit.clone());
        assert_ne!(visit(&subscriber), guest.join().unwrap());
        let snapshot = read(&engine);
        let seen = snapshot.get("shared").unwrap();
        assert_eq!((seen.completed(), seen.busy().sum()), (1, seen.entry().sum()));
        assert_eq!((seen.entry().count(), snapshot.losses().iter().count()), (2, 0));
    });
}
