//! Calls so short that each nanosecond shows.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Distribution, scope, timer};

use crate::rig::{Rig, builder, each_way, each_way_with};

fn pass(rig: &Rig, ns: u64) {
    rig.clock.advance(Duration::from_nanos(ns));
}

/// Count, sum, minimum and maximum.
fn figures(of: &Distribution) -> [u64; 4] {
    let ns = |time: Duration| time.as_nanos() as u64;
    [of.count(), ns(of.sum()), ns(of.min().unwrap()), ns(of.max().unwrap())]
}

#[test]
fn measures_stay_apart_and_exact_on_both_sides_of_a_microsecond_at_every_precision() {
    for digits in 1..=3 {
        each_way_with(builder().precision(digits), |rig| {
            // Slowest first, so that the rest are not among the slowest calls.
            for ns in (1..=1100).rev().flat_map(|ns| [ns; 2]) {
                let span = info_span!("span");
                pass(rig, 7);
                span.in_scope(|| pass(rig, ns));
                span.in_scope(|| pass(rig, 2));
                scope!(rig.recorder, "scope");
                let _timer = timer!(rig.recorder, "timer");
                pass(rig, ns);
            }
            let (span, sum) = (rig.get("span"), 1100 * 1101);
            assert_eq!(figures(span.wall()), [2200, sum + 2200 * 9, 10, 1109]);
            assert_eq!(figures(span.busy()), [2200, sum + 2200 * 2, 3, 1102]);
            assert_eq!(figures(span.entry()), [4400, sum + 2200 * 2, 1, 1100]);
            for guard in ["scope", "timer"] {
                assert_eq!(figures(rig.get(guard).wall()), [2200, sum, 1, 1100]);
            }
        });
    }
}

#[test]
fn a_short_call_can_be_among_the_slowest() {
    each_way(|rig| {
        (1..=30).for_each(|ns| info_span!("span").in_scope(|| pass(rig, ns)));
        let span = rig.get("span");
        let slowest = span.slowest().iter().map(|call| call.wall().as_nanos());
        assert_eq!(Vec::from_iter(slowest.take(3)), [30, 29, 28]);
    });
}

#[test]
fn the_time_that_a_label_or_work_takes_to_format_is_not_the_spans() {
    struct Slow<'a>(&'a Rig);
    impl std::fmt::Display for Slow<'_> {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            pass(self.0, 500);
            f.write_str("7")
        }
    }
    each_way_with(builder().group_by(["user"]), |rig| {
        for _ in 0..3 {
            info_span!("label", user = %Slow(rig)).in_scope(|| pass(rig, 10));
            info_span!("work", work.bytes = %Slow(rig)).in_scope(|| pass(rig, 10));
        }
        for name in ["label", "work"] {
            assert_eq!(figures(rig.get(name).wall()), [3, 30, 10, 10]);
        }
    });
}
