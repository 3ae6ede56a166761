//! `BUDGET`. With a manual clock, a span is taken to cost 100 ns, and the program to use one core.

use std::time::Duration;

use tracing::{Span, debug_span, info_span, trace_span};
use tracing_latency::{Change, Format, scope};

use crate::rig::{Rig, builder, each_way, each_way_with, ms};

/// 100 requests of 1 ms. Each has one query, and 200 tiny steps that would take 3.5% or more to time.
fn serve(rig: &Rig) {
    for _ in 0..100 {
        let _request = info_span!("request").entered();
        info_span!("query").in_scope(|| rig.clock.advance(Duration::from_micros(800)));
        for _ in 0..200 {
            info_span!("step").in_scope(|| rig.clock.advance(Duration::from_micros(1)));
        }
    }
    rig.recorder.last(Duration::ZERO);
}

fn report(rig: &Rig, format: Format) -> String {
    let mut text = Vec::new();
    rig.recorder.snapshot().write(format, &mut text).unwrap();
    Vec::from_iter(String::from_utf8(text).unwrap().split_whitespace()).join(" ")
}

#[test]
fn the_frequent_and_short_are_stopped_and_their_time_goes_to_their_parents() {
    each_way_with(builder().budget("1%"), |rig| {
        serve(rig);
        serve(rig);
        assert_eq!(rig.paths(), ["request 200", "request/query 200", "request/step 20000"]);
        let tree = rig.recorder.snapshot().tree();
        assert_eq!(tree.find(&["request"]).unwrap().self_time(), Duration::from_millis(20));
        let table = report(rig, Format::Text);
        assert!(
            table.contains("step (stopped) 20,000") && table.contains("step 200,000 1.0µs"),
            "{table}"
        );
        assert!(report(rig, Format::Prometheus).contains("tracing_latency_stopped{name=\"step\""));

        rig.recorder.set(Change::new().budget("off")).unwrap();
        serve(rig);
        serve(rig);
        assert_eq!(rig.get("step").completed(), 60_000);
    });
}

#[test]
fn nothing_is_stopped_while_there_is_room() {
    each_way_with(builder().budget("10%"), |rig| {
        serve(rig);
        serve(rig);
        assert_eq!(rig.get("step").completed(), 40_000);
        assert!(!report(rig, Format::Text).contains("stopped"));
    });
}

/// 80,000 calls of 5 µs, which would take 3.5% or more to time, and a review.
fn quick_calls(rig: &Rig, span: impl Fn() -> Span) {
    (0..80_000).for_each(|_| span().in_scope(|| rig.clock.advance(Duration::from_micros(5))));
    rig.recorder.last(Duration::ZERO);
}

#[test]
fn every_slow_call_of_a_root_that_was_quick_at_first_is_counted() {
    let requests: [fn() -> Span; 2] = [|| info_span!("request"), || debug_span!("request")];
    for (request, in_main) in requests.into_iter().zip([true, false]) {
        each_way_with(builder().budget("1%").filter("debug"), |rig| {
            let _main = in_main.then(|| info_span!("main").entered());
            quick_calls(rig, request);
            (0..300).for_each(|_| request().in_scope(|| rig.pass(5)));
            assert_eq!(rig.totals("request"), (80_300, ms(1900), ms(1900)));
            assert!(!report(rig, Format::Text).contains("stopped"));
        });
    }
}

#[test]
fn of_roots_only_a_trace_span_of_under_100_microseconds_is_stopped() {
    each_way_with(builder().budget("0.001%").filter("trace"), |rig| {
        let pass = |micros| rig.clock.advance(Duration::from_micros(micros));
        for _ in 0..3 {
            for _ in 0..1000 {
                trace_span!("long").in_scope(|| pass(101));
                trace_span!("short").in_scope(|| pass(99));
                scope!(rig.recorder, "scope");
            }
            rig.recorder.last(Duration::ZERO);
        }
        assert_eq!(rig.paths(), ["long 3000", "short 1000", "scope 3000"]);
    });
}

#[test]
fn a_stopped_root_is_tried_again_every_ten_seconds_and_stays_once_it_is_slow() {
    each_way_with(builder().budget("1%").filter("trace"), |rig| {
        let step = || trace_span!("step");
        let wait = |seconds: u64| {
            rig.pass(1000 * seconds);
            rig.recorder.last(Duration::ZERO);
        };
        let is_stopped = || report(rig, Format::Prometheus).contains("tracing_latency_stopped{");
        quick_calls(rig, step);
        wait(9);
        drop(step());
        assert_eq!((rig.get("step").completed(), is_stopped()), (80_000, true));
        wait(1);
        quick_calls(rig, step);
        drop(step());
        assert_eq!((rig.get("step").completed(), is_stopped()), (160_000, true));

        wait(10);
        for _ in 0..3 {
            (0..100).for_each(|_| step().in_scope(|| rig.pass(5)));
            rig.recorder.last(Duration::ZERO);
        }
        assert_eq!((rig.get("step").completed(), is_stopped()), (160_300, false));
    });
}

#[test]
fn the_end_of_a_temporary_budget_resumes_what_it_stopped() {
    each_way(|rig| {
        rig.recorder.set(Change::new().budget("1%").lasting(ms(200))).unwrap();
        rig.recorder.last(Duration::ZERO);
        (0..4).for_each(|_| serve(rig));
        assert_eq!(rig.paths(), ["request 400", "request/query 400", "request/step 60000"]);
        assert!(!report(rig, Format::Prometheus).contains("tracing_latency_stopped{"));
    });
}
