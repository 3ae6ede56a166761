//! What wall, busy and entry time are for spans, scopes and timers.

use std::time::Duration;

use tracing::{Span, info_span};
use tracing_latency::{Loss, scope, timer};

use crate::rig::{each_way, ms};

#[test]
fn a_span_ends_at_its_last_exit_and_not_at_its_close() {
    each_way(|rig| {
        let span = info_span!("work");
        span.in_scope(|| rig.pass(5));
        rig.pass(1);
        drop(span);
        assert_eq!(rig.totals("work"), (1, ms(5), ms(5)));
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn wall_time_includes_the_waits_before_and_between_entries() {
    each_way(|rig| {
        let span = info_span!("work");
        for busy in [2, 3] {
            rig.pass(100);
            span.in_scope(|| rig.pass(busy));
        }
        drop(span);
        assert_eq!(rig.totals("work"), (1, ms(205), ms(5)));
        let entry = rig.get("work").entry().clone();
        assert_eq!((entry.count(), entry.min(), entry.max()), (2, Some(ms(2)), Some(ms(3))));
    });
}

#[test]
fn a_child_that_outlives_its_parent_does_not_lengthen_it() {
    each_way(|rig| {
        let child = info_span!("handler").in_scope(|| {
            rig.pass(10);
            info_span!("spawned")
        });
        rig.elsewhere(move || child.in_scope(|| rig.pass(500)));
        assert_eq!(rig.totals("handler"), (1, ms(10), ms(10)));
        assert_eq!(rig.totals("spawned"), (1, ms(500), ms(500)));
        assert_eq!(rig.paths(), ["handler 1", "handler/spawned 1"]);
    });
}

#[test]
fn entering_an_entered_span_is_not_another_entry() {
    each_way(|rig| {
        let span = info_span!("work");
        span.in_scope(|| {
            rig.pass(100);
            span.in_scope(|| rig.pass(20));
            rig.pass(3);
        });
        drop(span);
        assert_eq!(rig.totals("work"), (1, ms(123), ms(123)));
        assert_eq!((rig.get("work").entry().count(), rig.get("work").self_time()), (1, ms(123)));
    });
}

#[test]
fn a_span_that_is_never_entered_lasts_until_its_close() {
    each_way(|rig| {
        let span = info_span!("queued");
        rig.pass(7);
        drop(span);
        assert_eq!(rig.totals("queued"), (1, ms(7), ms(0)));
        assert!(rig.get("queued").entry().is_empty());
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn entries_show_while_their_span_is_open() {
    each_way(|rig| {
        let layer = info_span!("attention");
        (1..=50).for_each(|pass| layer.in_scope(|| rig.pass(pass)));
        let seen = rig.get("attention");
        assert_eq!((seen.completed(), seen.in_flight()), (0, 1));
        assert_eq!((seen.entry().count(), seen.entry().sum()), (50, ms(1275)));
        assert_eq!(seen.self_time(), ms(1275));
    });
}

#[test]
fn clones_are_one_call_that_closes_with_the_last() {
    each_way(|rig| {
        let span = info_span!("work");
        let current = span.in_scope(Span::current);
        assert_eq!(current.id(), span.id());
        assert_eq!(current.metadata().unwrap().name(), "work");
        let clone = current.clone();
        drop((span, current));
        assert_eq!(rig.get("work").completed(), 0);
        clone.in_scope(|| rig.pass(4));
        drop(clone);
        assert_eq!(rig.totals("work"), (1, ms(4), ms(4)));
        assert!(Span::current().is_none());
    });
}

#[test]
fn the_current_span_is_never_a_scope() {
    each_way(|rig| {
        scope!(rig.recorder, "outer");
        assert!(Span::current().is_none());
        let span = info_span!("work").entered();
        scope!(rig.recorder, "inner");
        assert_eq!(Span::current().id(), span.id());
    });
}

#[test]
fn a_span_that_closes_inside_its_second_entry_is_flagged_too() {
    each_way(|rig| {
        let span = info_span!("leaky");
        span.in_scope(|| rig.pass(2));
        std::mem::forget(span.enter());
        rig.pass(9);
        drop(span);
        assert_eq!(rig.totals("leaky"), (1, ms(11), ms(2)));
        assert_eq!(rig.losses(), [(Loss::NeverExited, 1)]);
    });
}

#[test]
fn a_span_that_closes_while_entered_is_counted_and_flagged() {
    each_way(|rig| {
        let span = info_span!("leaky");
        std::mem::forget(span.enter());
        rig.pass(9);
        drop(span);
        assert_eq!(rig.totals("leaky"), (1, ms(9), ms(0)));
        assert_eq!(rig.losses(), [(Loss::NeverExited, 1)]);
    });
}

#[test]
fn scopes_timers_and_records_merge_by_name_and_have_only_wall_time() {
    each_way(|rig| {
        let timer = timer!(rig.recorder, "step");
        {
            scope!(rig.recorder, "step");
            rig.pass(1);
        }
        rig.pass(9);
        rig.elsewhere(move || drop(timer));
        rig.recorder.record("step", ms(100));
        assert_eq!(rig.totals("step"), (3, ms(111), ms(0)));
        assert!(rig.get("step").busy().is_empty() && rig.get("step").entry().is_empty());
        assert_eq!(rig.series(), ["step{} 3"]);
        assert_eq!(rig.paths(), ["step 1"]);
    });
}

#[test]
fn call_sites_merge_when_target_and_name_agree() {
    each_way(|rig| {
        drop(info_span!(target: "cache", "get"));
        drop(info_span!(target: "cache", "get"));
        drop(info_span!(target: "db", "get"));
        let all = rig.recorder.snapshot().summaries();
        let seen: Vec<_> =
            all.iter().map(|s| (s.target(), s.completed(), s.sites().count())).collect();
        assert_eq!(seen, [("cache", 2, 2), ("db", 1, 1)]);
    });
}

#[test]
fn a_span_of_a_month_is_exact() {
    each_way(|rig| {
        let month = Duration::new(31 * 86_400, 1);
        info_span!("uptime").in_scope(|| rig.clock.advance(month));
        assert_eq!(rig.totals("uptime"), (1, month, month));
        assert_eq!(rig.get("uptime").self_time(), month);
    });
}

#[test]
fn a_clock_that_runs_backwards_gives_zero_and_one_fault_for_each_call() {
    each_way(|rig| {
        let jump = || rig.clock.rewind(ms(1600));
        info_span!("span").in_scope(jump);
        assert_eq!(rig.losses(), [(Loss::ClockFault, 1)]);
        {
            scope!(rig.recorder, "scope");
            let _timer = timer!(rig.recorder, "timer");
            jump();
        }
        for name in ["span", "scope", "timer"] {
            assert_eq!(rig.totals(name), (1, ms(0), ms(0)));
            assert_eq!(rig.get(name).self_time(), ms(0));
        }
        assert_eq!(rig.losses(), [(Loss::ClockFault, 3)]);
        info_span!("later").in_scope(|| rig.pass(2));
        assert_eq!(rig.totals("later"), (1, ms(2), ms(2)));
    });
}

#[test]
fn a_counter_that_starts_again_leaves_the_uptime_and_the_latest_calls_right_and_is_counted() {
    // Whether or not it has passed its old reading by the time of the snapshot.
    for later_ms in [5, 500] {
        each_way(|rig| {
            rig.clock.advance(ms(100_000));
            (0..150).for_each(|_| info_span!("call").in_scope(|| rig.pass(1)));
            drop(rig.recorder.snapshot());
            rig.clock.rewind(ms(if later_ms == 5 { 100_150 } else { 400 }));
            info_span!("call").in_scope(|| rig.pass(later_ms));
            assert_eq!(rig.recorder.snapshot().elapsed(), ms(100_150 + later_ms));
            assert_eq!(rig.get("call").recent().last(), Some(ms(later_ms)));
            assert_eq!(rig.losses(), [(Loss::ClockFault, 1)]);
        });
    }
}

#[test]
fn spans_that_reuse_an_id_inherit_nothing() {
    each_way(|rig| {
        // A registry repeats an id after about 8,191 uses of its slot.
        for _ in 0..10_000 {
            info_span!("failing").in_scope(|| {
                rig.pass(3);
                tracing::error!("no");
            });
            info_span!("plain").in_scope(|| rig.pass(1));
        }
        assert_eq!(rig.totals("plain"), (10_000, ms(10_000), ms(10_000)));
        assert_eq!(rig.get("plain").failed().count(), 0);
        assert_eq!(rig.get("failing").failed().sum(), ms(30_000));
        assert_eq!(rig.paths(), ["failing 10000", "plain 10000"]);
    });
}
