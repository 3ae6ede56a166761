//! loom models of the slot table, and of calls that several threads have a part in.
//!
//! A group has two slots, a thread keeps two, and a call with three closed children merges them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::thread::JoinHandle;
use tracing_core::callsite::DefaultCallsite;
use tracing_core::{Kind, Level, Metadata};

use super::children::ChildList;
use super::local::AtThreadEnd;
use super::slot_work::SlotWork;
use super::table::{FreeSlots, SlotTable};
use super::{Handle, Naming, Parent, Tracker};
use crate::config::Settings;
use crate::config::values::parse_per_entry;
use crate::record::{Declared, Reader};
use crate::snapshot::Unit;
use crate::sync::{explore, spawn};
use crate::{Loss, ManualClock, Snapshot};

macro_rules! sites {
    ($($site:ident $name:literal),*) => {$(
        static $site: Metadata<'static> = {
            static SITE: DefaultCallsite = DefaultCallsite::new(&$site);
            tracing_core::metadata! {
                name: $name, target: "", level: Level::INFO, fields: &[], callsite: &SITE, kind: Kind::SPAN,
            }
        };
    )*};
}
sites!(PARENT "parent", CHILD "child", NEXT "next");

fn tracker(clock: ManualClock) -> Arc<Tracker> {
    Tracker::new(&Settings { clock: clock.into(), ..Settings::default() })
}

/// A thread that retires its state as it ends. loom drops thread-locals too late for that.
fn thread<S: Send + Sync + 'static, R: Send + 'static>(
    shared: &Arc<S>,
    work: impl FnOnce(&S) -> R + Send + 'static,
) -> JoinHandle<R> {
    let shared = shared.clone();
    spawn(move || {
        let _ending = AtThreadEnd;
        work(&shared)
    })
}

fn open(tracker: &Tracker, site: &'static Metadata<'static>, parent: Parent) -> Handle {
    tracker.open_span(site, parent, true, |_, _| ()).unwrap()
}

fn run_span(tracker: &Tracker, site: &'static Metadata<'static>) {
    let span = open(tracker, site, Parent::Current);
    tracker.enter(span);
    tracker.exit(span, drop);
    tracker.release(span);
}

fn read(tracker: &Tracker) -> Snapshot {
    let mut reader = Reader::new(tracker.store.clock.moment());
    reader.gather(&tracker.store, &tracker.threads);
    reader.total(&tracker.store, &|| tracker.open_calls())
}

/// Ends this thread's part, and checks that every slot can then be had, and only once.
fn assert_all_slots_are_free(tracker: &Tracker) {
    assert_eq!(free_slots(tracker), Vec::from_iter(1..16));
}

fn free_slots(tracker: &Tracker) -> Vec<u32> {
    drop(AtThreadEnd);
    let mut free = FreeSlots::default();
    let all = std::iter::from_fn(|| Some(tracker.slots.take(true, &mut free)?.0.index()));
    let mut all: Vec<_> = all.collect();
    all.sort_unstable();
    all
}

#[test]
fn a_snapshot_sees_nothing_of_a_slots_earlier_call() {
    explore(2, || {
        let clock = ManualClock::new();
        let tracker = tracker(clock.clone());
        tracker.release(open(&tracker, &PARENT, Parent::Current));
        clock.advance(Duration::from_nanos(5));
        let reader = thread(&tracker, Tracker::open_calls);
        let second = open(&tracker, &CHILD, Parent::Current);
        let seen = Vec::from_iter(reader.join().unwrap());
        assert_eq!(second.index(), 1);
        assert!(seen.is_empty() || seen == [(1, (1, tracker.store.clock.now()))], "{seen:?}");
    });
}

#[test]
fn a_call_is_never_seen_both_open_and_completed() {
    explore(2, || {
        let tracker = tracker(ManualClock::new());
        let span = open(&tracker, &PARENT, Parent::Current);
        let reader = thread(&tracker, |tracker| read(tracker).get("parent").unwrap());
        tracker.release(span);
        let seen = reader.join().unwrap();
        assert!(seen.started() == 1 && seen.completed() + seen.in_flight() <= 1, "{seen:?}");
    });
}

#[test]
fn a_slot_that_changes_threads_has_one_owner() {
    static CHANGED_THREADS: AtomicBool = AtomicBool::new(false);
    explore(3, || {
        let (slots, mut free) = (Arc::new(SlotTable::new(0)), FreeSlots::default());
        let used = [(); 3].map(|()| slots.take(true, &mut free).unwrap().0.index());
        let other = thread(&slots, |slots| slots.take(true, &mut FreeSlots::default()).unwrap().0);
        used.into_iter().for_each(|index| free.add_one(index, slots.at(index).unwrap()));
        slots.trim(&mut free);
        let own = [(); 2].map(|()| slots.take(true, &mut free).unwrap().0);
        let theirs = other.join().unwrap();
        CHANGED_THREADS.fetch_or(used.contains(&theirs.index()), Relaxed);
        assert!(own.iter().all(|own| own.index() != theirs.index()));
    });
    assert!(CHANGED_THREADS.load(Relaxed));
}

#[test]
fn a_child_that_races_its_scopes_end_is_freed_and_joins_no_other_call() {
    static SLOT_WAS_REUSED: AtomicBool = AtomicBool::new(false);
    explore(2, || {
        let tracker = tracker(ManualClock::new());
        let scope = tracker.open_scope(Naming::AtRunTime("scope")).unwrap();
        let child = open(&tracker, &CHILD, Parent::Current);
        let closer = thread(&tracker, move |tracker| tracker.release(child));
        tracker.close_scope(scope);
        let next = open(&tracker, &PARENT, Parent::Current);
        SLOT_WAS_REUSED.fetch_or(next.index() == scope.index(), Relaxed);
        closer.join().unwrap();
        let list = tracker.slots.get(next).unwrap().children.get();
        assert_eq!(list, ChildList::empty(next).0, "it has a child");
        tracker.release(next);
        assert_all_slots_are_free(&tracker);
    });
    assert!(SLOT_WAS_REUSED.load(Relaxed));
}

#[test]
fn children_that_close_on_two_threads_and_are_merged_all_reach_the_timeline() {
    explore(2, || {
        let tracker = tracker(ManualClock::new());
        let parent = open(&tracker, &PARENT, Parent::Current);
        let children = [(); 4].map(|()| open(&tracker, &CHILD, Parent::Given(Some(parent))));
        assert_eq!(
            [parent, children[0], children[1]].map(|span| tracker.release(span)),
            [false, true, true]
        );
        let closer = thread(&tracker, move |tracker| tracker.release(children[2]));
        tracker.release(children[3]);
        closer.join().unwrap();
        let snapshot = read(&tracker);
        assert_eq!(
            [snapshot.paths[0].part(0, 0).calls, snapshot.paths[1].part(1, 0).calls],
            [1, 4]
        );
        assert_all_slots_are_free(&tracker);
    });
}

/// Two threads enter one span, so either may be its occupant or a guest. It is reserved for one of
/// them if its call site has had `earlier_spans`.
fn race_two_entries(earlier_spans: u64) {
    explore(2, move || {
        let clock = ManualClock::new();
        let tracker = tracker(clock.clone());
        (0..earlier_spans).for_each(|_| run_span(&tracker, &PARENT));
        let span = open(&tracker, &PARENT, Parent::Current);
        assert_eq!(tracker.slots.get(span).unwrap().occupancy.is_reserved(), earlier_spans > 0);
        assert!(tracker.retain(span));
        let visit = move |tracker: &Tracker| {
            tracker.enter(span);
            clock.advance(Duration::from_nanos(5));
            tracker.exit(span, drop);
            tracker.release(span)
        };
        let other = thread(&tracker, visit.clone());
        assert_ne!(visit(&tracker), other.join().unwrap());
        let snapshot = read(&tracker);
        let seen = snapshot.get("parent").unwrap();
        assert_eq!((seen.completed(), seen.busy().sum()), (earlier_spans + 1, seen.entry().sum()));
        assert_eq!(seen.wall().sum(), Duration::from_nanos(10), "the later exit ends it");
        assert_eq!(
            (seen.entry().count(), snapshot.losses().iter().count()),
            (earlier_spans + 2, 0)
        );
    });
}

#[test]
fn whoever_drops_a_span_last_sees_every_threads_entries() {
    race_two_entries(0);
}

#[test]
fn a_span_that_is_reserved_for_its_maker_loses_no_entry_of_another_thread() {
    race_two_entries(1);
}

#[test]
fn a_child_that_the_occupant_counted_may_close_on_another_thread() {
    explore(2, || {
        let tracker = tracker(ManualClock::new());
        let parent = open(&tracker, &PARENT, Parent::Current);
        tracker.enter(parent);
        let sent = open(&tracker, &CHILD, Parent::Current);
        let closer = thread(&tracker, move |tracker| tracker.release(sent));
        run_span(&tracker, &CHILD);
        tracker.exit(parent, drop);
        tracker.release(parent);
        closer.join().unwrap();
        let snapshot = read(&tracker);
        let calls = [snapshot.paths[0].part(0, 0).calls, snapshot.paths[1].part(1, 0).calls];
        assert_eq!((calls, snapshot.losses().iter().count()), ([1, 2], 0));
        assert_all_slots_are_free(&tracker);
    });
}

#[test]
fn an_exit_that_races_the_close_frees_no_slot_twice() {
    explore(2, || {
        let tracker = tracker(ManualClock::new());
        let span = open(&tracker, &PARENT, Parent::Current);
        // One child is on the shared list, and the other on the occupant's.
        tracker.release(open(&tracker, &CHILD, Parent::Given(Some(span))));
        tracker.enter(span);
        run_span(&tracker, &CHILD);
        // It was entered by its id, with no guard to keep it open.
        let closer = thread(&tracker, move |tracker| tracker.release(span));
        tracker.exit(span, drop);
        assert!(closer.join().unwrap());
        assert_eq!(read(&tracker).get("parent").unwrap().completed(), 1);
        // The exit may overwrite the note that leaves the span's own slot to it.
        let others =
            |all: Vec<u32>| Vec::from_iter(all.into_iter().filter(|&at| at != span.index()));
        assert_eq!(others(free_slots(&tracker)), others(Vec::from_iter(1..16)));
    });
}

#[test]
fn a_span_closes_if_its_last_references_go_on_two_threads_after_its_guard_has_moved() {
    explore(2, || {
        let tracker = tracker(ManualClock::new());
        let span = open(&tracker, &PARENT, Parent::Current);
        tracker.enter(span);
        let child = open(&tracker, &CHILD, Parent::Current);
        thread(&tracker, move |tracker| tracker.exit(span, drop)).join().unwrap();
        let other = thread(&tracker, move |tracker| tracker.release(span));
        tracker.release(child);
        run_span(&tracker, &NEXT);
        other.join().unwrap();
        assert_eq!(read(&tracker).get("parent").unwrap().completed(), 1);
        assert_all_slots_are_free(&tracker);
    });
}

#[test]
fn two_threads_may_each_declare_a_part_of_a_calls_work() {
    explore(3, || {
        let part = |unit, amount| {
            let mut work = Declared::default();
            work.set_amount(unit, amount);
            work
        };
        let work = Arc::new(SlotWork::default());
        let other = thread(&work, move |work| work.update(part(Unit::Bytes, 2)));
        work.update(part(Unit::Flops, 3));
        other.join().unwrap();
        assert_eq!(work.get(), part(Unit::Bytes, 2).updated(part(Unit::Flops, 3)));
    });
}

/// This thread enters a span and runs `work`. Meanwhile another, which has the guard, exits and
/// drops that span, and opens the next call in its slot. That call must be none the worse.
fn race_a_moved_guard(work: fn(&Tracker)) {
    static SLOT_WAS_REUSED: AtomicBool = AtomicBool::new(false);
    explore(2, move || {
        let tracker = tracker(ManualClock::new());
        let span = open(&tracker, &PARENT, Parent::Current);
        tracker.enter(span);
        let other = thread(&tracker, move |tracker| {
            tracker.exit(span, drop);
            tracker.release(span);
            open(tracker, &NEXT, Parent::Current)
        });
        work(&tracker);
        let next = other.join().unwrap();
        SLOT_WAS_REUSED.fetch_or(next.index() == span.index(), Relaxed);
        assert!(tracker.release(next), "something keeps the next call open");
        // If both threads let go of the span at one moment, it closes when this one drops its frame.
        drop(AtThreadEnd);
        let snapshot = read(&tracker);
        let [span, next] = ["parent", "next"].map(|name| snapshot.get(name).unwrap());
        assert_eq!((span.completed(), next.succeeded().count(), next.entry().count()), (1, 1, 0));
        assert!(snapshot.tree().find(&["next", "child"]).is_none());
        assert_eq!(Vec::from_iter(snapshot.losses().iter()), [(Loss::UnmatchedExit, 1)]);
        assert_all_slots_are_free(&tracker);
    });
    assert!(SLOT_WAS_REUSED.load(Relaxed));
}

#[test]
fn a_child_of_a_span_whose_guard_has_moved_does_not_hold_the_slots_next_call() {
    race_a_moved_guard(|tracker| assert!(tracker.release(open(tracker, &CHILD, Parent::Current))));
}

#[test]
fn a_clone_of_the_current_span_is_never_one_of_the_slots_next_call() {
    race_a_moved_guard(|tracker| {
        if let Some((span, _)) = tracker.current_span().filter(|&(span, _)| tracker.retain(span)) {
            tracker.enter(span);
            tracker.exit(span, drop);
            tracker.release(span);
        }
    });
}

#[test]
fn an_error_in_a_span_whose_guard_has_moved_does_not_fail_the_slots_next_call() {
    race_a_moved_guard(|tracker| _ = tracker.fail(Parent::Current));
}

#[test]
fn an_entry_of_a_kept_span_is_either_recorded_or_given_up() {
    explore(2, || {
        let (clock, per_entry) = (ManualClock::new().into(), parse_per_entry("[parent]").unwrap());
        let tracker = Tracker::new(&Settings { clock, per_entry, ..Settings::default() });
        let kept = open(&tracker, &PARENT, Parent::Current);
        tracker.enter(kept);
        // This exit is of a third thread's entry, but nothing says so.
        let other = thread(&tracker, move |tracker| {
            tracker.exit(kept, drop);
            open(tracker, &NEXT, Parent::Current)
        });
        tracker.exit(kept, drop);
        assert!(tracker.release(other.join().unwrap()) && tracker.release(kept));
        let snapshot = read(&tracker);
        let recorded = snapshot.get("parent").map_or(0, |entries| entries.completed());
        assert_eq!(recorded + snapshot.losses().get(Loss::UnmatchedExit), 1);
        let next = snapshot.get("next").unwrap();
        assert_eq!((next.completed(), next.entry().count()), (1, 0));
        assert_all_slots_are_free(&tracker);
    });
}
