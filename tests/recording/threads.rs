//! Spans that are shared between threads, and threads that park or end.

use std::cell::RefCell;
use std::sync::Barrier;
use std::time::Duration;

use tracing::info_span;
use tracing::span::EnteredSpan;
use tracing_latency::{Loss, carry_once, scope, timer};

use crate::rig::{Rig, each_way, ms};

#[test]
fn two_threads_inside_one_span_both_count_as_busy() {
    each_way(|rig| {
        let (span, turn) = (info_span!("shared"), Barrier::new(2));
        std::thread::scope(|scope| {
            let first = span.enter();
            rig.pass(40);
            scope.spawn(|| {
                let _second = span.enter();
                turn.wait();
                turn.wait();
            });
            turn.wait();
            rig.pass(20);
            drop(first);
            rig.pass(40);
            turn.wait();
        });
        drop(span);
        assert_eq!(rig.totals("shared"), (1, ms(100), ms(120)));
        assert_eq!((rig.get("shared").self_time(), rig.losses()), (ms(120), vec![]));
    });
}

#[test]
fn no_entry_is_lost_when_threads_race_on_one_span() {
    each_way(|rig| {
        let span = info_span!("shared");
        rig.on_threads(4, |_| (0..5000).for_each(|_| span.clone().in_scope(|| rig.pass(1))));
        drop(span);
        let seen = rig.get("shared");
        assert_eq!((seen.completed(), seen.entry().count()), (1, 20_000));
        assert_eq!((seen.wall().sum(), seen.busy().sum()), (ms(20_000), seen.entry().sum()));
    });
}

#[test]
fn spans_may_close_on_another_thread_than_they_opened_on() {
    each_way(|rig| {
        for _ in 0..5 {
            let spans: Vec<_> = (0..1000).map(|_| info_span!("sent")).collect();
            rig.pass(1);
            rig.elsewhere(|| spans.into_iter().for_each(|span| span.in_scope(|| ())));
        }
        assert_eq!(rig.totals("sent"), (5000, ms(5000), ms(0)));
        assert_eq!((rig.get("sent").in_flight(), rig.losses()), (0, vec![]));
    });
}

#[test]
fn a_span_that_exits_on_another_thread_is_no_parent_afterwards() {
    each_way(|rig| {
        let span = info_span!("crossed");
        let guard = span.enter();
        rig.pass(5);
        rig.elsewhere(move || drop(guard));
        rig.elsewhere(move || drop(span));
        (0..1000).for_each(|_| info_span!("later").in_scope(|| rig.pass(1)));
        assert_eq!(rig.paths(), ["crossed 1", "later 1000"]);
        assert_eq!(rig.totals("crossed"), (1, ms(5), ms(0)));
        assert_eq!(rig.get("later").self_time(), ms(1000));
        assert_eq!(rig.losses(), [(Loss::UnmatchedExit, 1)]);
    });
}

#[test]
fn a_span_that_exited_on_another_thread_can_be_entered_again() {
    each_way(|rig| {
        let span = info_span!("crossed");
        let guard = span.enter();
        rig.elsewhere(move || drop(guard));
        rig.pass(100);
        span.in_scope(|| rig.pass(2));
        drop(span);
        assert_eq!(rig.totals("crossed"), (1, ms(102), ms(2)));
        assert_eq!(rig.losses(), [(Loss::UnmatchedExit, 1)]);
    });
}

#[test]
fn a_span_whose_guard_was_dropped_inside_carry_can_be_entered_again() {
    each_way(|rig| {
        let span = info_span!("crossed");
        let guard = span.enter();
        rig.elsewhere(carry_once(move || drop(guard)));
        rig.pass(100);
        span.in_scope(|| rig.pass(2));
        drop(span);
        assert_eq!(rig.totals("crossed"), (1, ms(102), ms(2)));
        assert_eq!(rig.losses(), [(Loss::UnmatchedExit, 1)]);
    });
}

#[test]
fn a_span_ends_at_its_last_exit_however_many_were_on_other_threads() {
    for crossings in [127, 128, 129, 256] {
        each_way(|rig| {
            let span = info_span!("crossed");
            for _ in 0..crossings {
                let guard = span.enter();
                rig.pass(1);
                rig.elsewhere(move || drop(guard));
            }
            rig.pass(1000);
            rig.elsewhere(move || drop(span));
            // A registry keeps a span open for as long as it is on some thread's stack.
            if rig.get("crossed").in_flight() == 0 {
                assert_eq!(rig.get("crossed").wall().sum(), ms(crossings));
            }
            assert_eq!(rig.losses(), [(Loss::UnmatchedExit, crossings)]);
        });
    }
}

#[test]
fn a_span_is_timed_on_another_thread_though_its_call_site_is_usually_entered_by_its_maker() {
    each_way(|rig| {
        let make = || info_span!("usually local");
        (0..100).for_each(|_| make().in_scope(|| rig.pass(1)));
        let span = make();
        rig.elsewhere(|| span.in_scope(|| info_span!("child").in_scope(|| rig.pass(7))));
        span.in_scope(|| rig.pass(3));
        drop(span);
        assert_eq!(rig.totals("usually local"), (101, ms(110), ms(110)));
        assert_eq!((rig.get("usually local").self_time(), rig.losses()), (ms(103), vec![]));
    });
}

#[test]
fn a_guard_that_another_thread_forgets_is_counted_as_a_loss() {
    each_way(|rig| {
        let span = info_span!("leaky");
        span.in_scope(|| rig.pass(2));
        rig.elsewhere(|| std::mem::forget(span.enter()));
        rig.pass(9);
        drop(span);
        assert_eq!(rig.totals("leaky"), (1, ms(11), ms(2)));

        let next = info_span!("next in its slot");
        rig.elsewhere(|| next.in_scope(|| rig.pass(1)));
        drop(next);
        assert_eq!(rig.losses(), [(Loss::NeverExited, 1)]);
    });
}

#[test]
fn a_flush_and_a_snapshot_need_nothing_from_parked_threads() {
    each_way(|rig| {
        let (parked, mut seen) = (Barrier::new(5), None);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                rig.on_threads(4, |_| {
                    (0..1000).for_each(|_| drop(info_span!("work")));
                    parked.wait();
                    parked.wait();
                });
            });
            parked.wait();
            seen = Some((rig.recorder.flush(), rig.recorder.snapshot()));
            parked.wait();
        });
        let (flushed, snapshot) = seen.unwrap();
        flushed.unwrap();
        assert_eq!(snapshot.get("work").unwrap().completed(), 4000);
    });
}

#[test]
fn a_snapshot_straight_after_a_thread_scope_has_every_call() {
    each_way(|rig| {
        for round in 1..=200 {
            rig.on_threads(8, |_| (0..20).for_each(|_| drop(info_span!("work"))));
            assert_eq!(rig.get("work").completed(), round * 160);
        }
    });
}

/// Times things when its thread ends, inside a span that it then drops.
struct Parting(Rig, #[expect(dead_code, reason = "held to be dropped")] EnteredSpan);

impl Drop for Parting {
    fn drop(&mut self) {
        let rig = &self.0;
        let _timer = timer!(rig.recorder, "timer");
        scope!(rig.recorder, "scope");
        info_span!("span").in_scope(|| rig.pass(2));
    }
}

thread_local! {
    static PARTING: RefCell<Option<Parting>> = const { RefCell::new(None) };
}

#[test]
fn thread_local_destructors_record_before_and_after_ours_has_run() {
    each_way(|rig| {
        for before_ours in [true, false] {
            let rig = rig.clone();
            let thread = std::thread::spawn(move || {
                // Destructors run in reverse order of first use, and tracing's own must come last.
                tracing::subscriber::with_default(tracing_subscriber::registry(), || {
                    info_span!("unrelated").in_scope(|| ());
                });
                std::mem::forget(tracing::dispatcher::set_default(&rig.dispatch));
                if before_ours {
                    rig.recorder.record("first use", ms(1));
                }
                PARTING.with_borrow_mut(|parting| {
                    *parting = Some(Parting(rig.clone(), info_span!("thread").entered()));
                });
                rig.pass(10);
            });
            thread.join().unwrap();
        }
        assert_eq!(rig.paths(), ["thread 2", "thread/scope 2", "thread/scope/span 2"]);
        assert_eq!(rig.totals("thread"), (2, ms(24), ms(24)));
        assert_eq!((rig.get("thread").self_time(), rig.get("timer").completed()), (ms(20), 2));
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn a_thousand_threads_may_sit_in_one_span_for_260_days() {
    const STAY: Duration = Duration::from_secs(260 * 86_400);
    each_way(|rig| {
        let (shared, all) = (info_span!("shared"), Barrier::new(1000));
        let sit = || {
            if all.wait().is_leader() {
                rig.clock.advance(STAY);
            }
            all.wait();
        };
        let before = rig.recorder.snapshot();
        rig.on_threads(1000, |_| info_span!("own").in_scope(sit));
        rig.on_threads(1000, |_| shared.in_scope(sit));
        drop(shared);
        let added = rig.recorder.snapshot().subtract(&before).unwrap();
        for seen in ["own", "shared"].map(|name| added.get(name).unwrap()) {
            assert_eq!([seen.self_time(), seen.entry().sum()], [1000 * STAY; 2]);
        }
        assert_eq!(added.get("own").unwrap().busy().sum(), 1000 * STAY);
        // The one sample of `shared` is 712 years, and a sample holds 584.
        assert_eq!(rig.losses(), [(Loss::Clamped, 1)]);
    });
}
