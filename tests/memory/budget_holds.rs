//! `MAX_MEMORY` is a bound, and what gives way to it does so in order.

use std::sync::Barrier;
use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Format, Loss, Snapshot};

use crate::counting::{bytes_so_far, measure, together};
use crate::rig::{Rig, Way, builder, each_way_with};

/// The default budget and `MAX_SERIES`, or in a debug build a fortieth of each.
const SCALE: u64 = if cfg!(debug_assertions) { 40 } else { 1 };
const BUDGET: isize = (64 << 20) / SCALE as isize;
const ROUTES: u64 = 10_000 / SCALE;

fn by_route() -> Rig {
    Rig::new(Way::Subscriber, builder().group_by(["route"]).max_memory(BUDGET as usize))
}

/// The duration of a route's `call`th call: log-uniform from 100 µs to 1 s.
fn duration(route: u64, call: u64) -> Duration {
    let fraction = fastrand::Rng::with_seed(route << 32 | call).f64();
    Duration::from_secs_f64(1e-4 * 1e4f64.powf(fraction))
}

fn call(rig: &Rig, route: u64, call: u64) {
    info_span!("request", route).in_scope(|| rig.clock.advance(duration(route, call)));
}

/// Makes the calls, and checks all along that they stay within the budget.
fn within_budget(rig: &Rig, calls: impl Iterator<Item = (u64, u64)>) {
    measure(|| {
        for (route, number) in calls {
            rig.run(|| call(rig, route, number));
            assert!(bytes_so_far() < BUDGET, "{} bytes at call {number}", bytes_so_far());
        }
    });
}

/// The same, with a name of its own for each route.
fn names_within_budget(rig: &Rig, calls: u64) {
    measure(|| {
        for (route, number) in in_turn(0..calls) {
            let span = rig.run(|| info_span!("request", otel.name = route));
            span.in_scope(|| rig.clock.advance(duration(route, number)));
            assert!(bytes_so_far() < BUDGET, "{} bytes at call {number}", bytes_so_far());
        }
    });
}

fn in_turn(calls: std::ops::Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    calls.flat_map(|call| (0..ROUTES).map(move |route| (route, call)))
}

/// Checks that every route has a series with exact totals, and gives the worst error of a median.
fn worst_error(snapshot: &Snapshot, calls: std::ops::Range<u64>) -> f64 {
    let series = snapshot.series().into_iter().filter(|series| !series.wall().is_empty());
    let errors = Vec::from_iter(series.map(|series| {
        let route = series.labels().next().unwrap().1.parse().unwrap();
        let mut all = Vec::from_iter(calls.clone().map(|call| duration(route, call)));
        all.sort_unstable();
        let wall = series.wall();
        assert_eq!((wall.count(), wall.sum()), (all.len() as u64, all.iter().sum()));
        let median = all[all.len().div_ceil(2) - 1];
        wall.percentile(50.0).unwrap().div_duration_f64(median) - 1.0
    }));
    assert_eq!(errors.len() as u64, ROUTES);
    errors.into_iter().fold(0.0, f64::max)
}

fn report(snapshot: &Snapshot, format: Format) -> String {
    let mut bytes = Vec::new();
    snapshot.write(format, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn wide_series_lose_digits_and_nothing_else_and_the_report_says_where() {
    let rig = by_route();
    within_budget(&rig, in_turn(0..500));
    let early = rig.recorder.snapshot();
    assert!(worst_error(&early, 0..500) <= 0.001 && early.losses().is_empty());

    let rig = by_route();
    within_budget(&rig, in_turn(0..4000));
    let late = rig.recorder.snapshot();
    assert!((0.001..=0.1).contains(&worst_error(&late, 0..4000)));
    assert!(late.losses().get(Loss::PrecisionLowered) > 0);
    assert_eq!(late.losses().get(Loss::LabelOverflow), 0);
    let all = (0..ROUTES).flat_map(|route| (0..4000).map(move |call| duration(route, call)));
    let request = late.get("request").unwrap();
    assert_eq!((request.wall().min(), request.wall().max()), (all.clone().min(), all.max()));
    for format in [Format::Text, Format::Markdown] {
        let report = report(&late, format);
        assert!(report.contains("percentiles can be too high by 1"), "{report}");
        assert!(report.contains("% for request (") && report.contains("MAX"), "{report}");
    }
}

#[test]
fn a_snapshot_from_before_precision_fell_can_still_be_subtracted() {
    let rig = by_route();
    rig.run(|| in_turn(0..300).for_each(|(route, number)| call(&rig, route, number)));
    let before = rig.recorder.snapshot();
    rig.run(|| in_turn(300..4000).for_each(|(route, number)| call(&rig, route, number)));
    let added = rig.recorder.snapshot().subtract(&before).unwrap();
    assert!((0.001..=0.1).contains(&worst_error(&added, 300..4000)));

    rig.recorder.reset();
    rig.run(|| in_turn(0..100).for_each(|(route, number)| call(&rig, route, number)));
    let afresh = rig.recorder.snapshot();
    assert!(worst_error(&afresh, 0..100) <= 0.001);
    assert!(report(&afresh, Format::Text).contains("nothing lost"));
}

#[test]
fn every_route_gets_a_series_when_they_arrive_one_after_another() {
    for calls in [100, 3000] {
        let rig = by_route();
        within_budget(&rig, (0..ROUTES).flat_map(|route| (0..calls).map(move |n| (route, n))));
        assert!(worst_error(&rig.recorder.snapshot(), 0..calls) <= 0.1);
    }
}

#[test]
fn a_thread_with_few_calls_is_small_however_many_series_there_are_and_leaves_nothing() {
    const THREADS: usize = 100;
    let rig = by_route();
    rig.run(|| in_turn(0..1).for_each(|(route, number)| call(&rig, route, number)));
    let (recorded, counted) = (Barrier::new(THREADS), Barrier::new(THREADS));
    let (left, _) = measure(|| {
        together(&rig, THREADS, || {
            (0..10).for_each(|number| call(&rig, fastrand::u64(..ROUTES), number));
            recorded.wait();
            // A thread also has 4 kB of slots, which no allocator sees.
            let each = bytes_so_far() / THREADS as isize;
            counted.wait();
            assert!(each < 20_000, "{each} bytes for each thread");
        });
    });
    assert!(left < THREADS as isize * 3000, "{left} bytes");
}

#[test]
fn busy_threads_share_the_budget() {
    let rig = by_route();
    measure(|| {
        together(&rig, 16, || {
            for (route, number) in in_turn(0..40) {
                rig.recorder.record(&route.to_string(), duration(route, number));
                assert!(bytes_so_far() < BUDGET + 16 * 25_000, "{} bytes", bytes_so_far());
            }
        });
    });
    let all = rig.recorder.snapshot().summaries();
    assert!(all.len() as u64 == ROUTES && all.iter().all(|name| name.completed() == 16 * 40));
}

#[test]
fn idle_connections_lose_their_timelines_before_requests_do() {
    each_way_with(builder().max_memory(2_000_000), |rig| {
        let connect = |_| {
            let connection = info_span!("connection");
            connection
                .in_scope(|| (0..100).for_each(|_| info_span!("frame").in_scope(|| rig.pass(1))));
            connection
        };
        let _open = Vec::from_iter((0..200).map(connect));
        for number in 0..200 {
            let query =
                || info_span!("query").in_scope(|| rig.pass(if number < 2 { 50 } else { 1 }));
            info_span!("request").in_scope(query);
        }
        let snapshot = rig.recorder.snapshot();
        // An eighth of the budget holds the children of under 20 connections.
        assert!(snapshot.losses().get(Loss::DetailDropped) > 180, "{:?}", snapshot.losses());
        assert_eq!(snapshot.get("frame").unwrap().completed(), 20_000);
        let report = report(&snapshot, Format::Text);
        assert!(report.contains("request spend 100% of their extra 49ms in query"), "{report}");
    });
}

#[test]
fn tails_and_recent_calls_go_before_any_digit_does() {
    let rig = by_route();
    names_within_budget(&rig, 130);
    let kinds = Vec::from_iter(rig.losses().into_iter().map(|(loss, _)| loss));
    assert_eq!(kinds, [Loss::DetailDropped]);
}

#[test]
fn wide_names_go_down_to_one_digit_while_their_detail_keeps_growing_back() {
    let rig = by_route();
    names_within_budget(&rig, 2500);
    let snapshot = rig.recorder.snapshot();
    assert_eq!(snapshot.get("0").unwrap().completed(), 2500);
    assert!(report(&snapshot, Format::Json).contains(r#"{"digits":1,"#));
}

#[test]
fn a_thread_that_has_had_a_call_with_many_children_is_small_again() {
    const THREADS: usize = 100;
    let rig = by_route();
    let request =
        || info_span!("request").in_scope(|| (0..250).for_each(|_| drop(info_span!("row"))));
    rig.run(request);
    let (recorded, counted) = (Barrier::new(THREADS), Barrier::new(THREADS));
    measure(|| {
        together(&rig, THREADS, || {
            request();
            recorded.wait();
            let each = bytes_so_far() / THREADS as isize;
            counted.wait();
            assert!(each < 20_000, "{each} bytes for each thread");
        });
    });
}
