use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tracing::{Span, info_span};

use super::finds_the_cause::assert_causes;
use super::finds_the_cause::scene::{Scene, assert_has, assert_lacks, play, words};
use crate::snapshot::descendants;

/// 200 requests. `body` is told whether to be one of the two slow ones.
fn requests(body: impl Fn(&Scene, Span, bool)) -> crate::Snapshot {
    play(|scene| (0..200).for_each(|call| body(scene, info_span!("request"), call < 2)))
}

fn poll(parent: &Span, child: &Span) {
    parent.in_scope(|| child.in_scope(|| ()));
}

#[test]
fn a_task_that_nobody_awaits_is_not_blamed_whenever_it_ends() {
    for audit_ms in [60, 400] {
        let snapshot = requests(|scene, request, slow| {
            let mut audit = Some(request.in_scope(|| info_span!("audit")));
            let wall_ms = if slow { 152 } else { 2 };
            for now in 1..=400 {
                scene.pass_ms(1);
                audit.take_if(|_| now == audit_ms).inspect(|audit| audit.in_scope(|| ()));
                if now == wall_ms {
                    request.in_scope(|| ());
                }
            }
        });
        assert_causes(&snapshot.tails()[0], &[("Waiting", 100)]);
    }
}

#[test]
fn brief_calls_on_a_busy_thread_need_no_timeline_to_be_compared_with() {
    let snapshot = play(|scene| {
        for call in 0..200 {
            // With the request that makes 31 brief calls, so the one that is taken is never it.
            let others = if call == 0 { 5000 } else { 30 };
            (0..others).for_each(|_| drop(info_span!("other")));
            let _request = info_span!("request").entered();
            if call >= 198 {
                info_span!("miss").in_scope(|| scene.pass_ms(5));
            }
        }
    });
    assert!(snapshot.paths[1].part(0, 0).calls == 0);
    assert_causes(&snapshot.tails()[0], &[("miss", 100)]);
}

#[test]
fn a_long_child_is_found_after_more_short_ones_than_a_timeline_takes() {
    let snapshot = play(|scene| {
        for call in 0..100 {
            let _batch = info_span!("batch").entered();
            let rows = if call == 0 { 17_000 } else { 10 };
            (0..rows).for_each(|_| drop(info_span!("row")));
            info_span!("commit").in_scope(|| scene.pass_ms(if call == 0 { 100 } else { 1 }));
        }
    });
    assert_causes(&snapshot.tails()[0], &[("commit", 100)]);
}

#[test]
fn of_two_joined_children_the_short_one_gets_nothing() {
    let snapshot = requests(|scene, request, slow| {
        let [short, long] = request.in_scope(|| [info_span!("short"), info_span!("long")]);
        let stretch = if slow { 10 } else { 1 };
        scene.pass_ms(stretch);
        poll(&request, &short);
        scene.pass_ms(9 * stretch);
        poll(&request, &long);
    });
    assert_causes(&snapshot.tails()[0], &[("long", 100)]);
}

#[test]
fn a_task_on_another_thread_that_ends_just_before_its_parent_was_awaited() {
    let snapshot = requests(|scene, request, slow| {
        let task = request.in_scope(|| info_span!("task"));
        task.in_scope(|| scene.pass_ms(if slow { 90 } else { 5 }));
        scene.pass_us(50);
        request.in_scope(|| ());
    });
    assert_causes(&snapshot.tails()[0], &[("task", 100)]);
}

#[test]
fn time_in_a_span_that_was_made_earlier_is_never_waiting() {
    let snapshot = play(|scene| {
        let linear = info_span!("linear");
        for pass in 0..200 {
            let compute = || scene.pass_ms(if pass % 50 == 0 { 90 } else { 1 });
            info_span!("forward").in_scope(|| linear.in_scope(compute));
        }
    });
    assert_lacks(&words(&snapshot), "waiting");
}

#[test]
fn the_trail_goes_through_the_slow_calls_themselves_and_not_through_a_childs_own_tail() {
    let snapshot = requests(|scene, request, slow| {
        let step = |inner: Span, ms| inner.in_scope(|| scene.pass_ms(ms));
        request.in_scope(|| {
            let _load = info_span!("load").entered();
            // Slow requests make many quick reads, while the slowest loads are in other requests.
            (0..if slow { 40 } else { 1 }).for_each(|_| step(info_span!("read"), 2));
            step(info_span!("parse"), 3);
        });
    });
    assert_has(&words(&snapshot), "100% of their extra 78ms calling load > read 40 times");
}

#[test]
fn the_trail_stops_where_the_time_is_spread_thin() {
    let snapshot = requests(|scene, request, slow| {
        request.in_scope(|| {
            let _stage = info_span!("stage").entered();
            for name in 0..10 {
                let _part = info_span!("part", otel.name = name).entered();
                scene.pass_ms(if slow { 10 + name } else { 1 });
            }
        });
    });
    assert_has(&words(&snapshot), "in stage");
    assert_lacks(&words(&snapshot), "stage >");
}

#[test]
fn thousands_of_children_are_counted_and_blamed_and_a_long_one_among_them_stands_out() {
    for (queries, stall_ms, culprit) in [(5000, 0, "query"), (400, 50_000, "stall")] {
        let snapshot = requests(|scene, request, slow| {
            let _request = request.entered();
            for number in 0..if slow { queries } else { 1 } {
                info_span!("query").in_scope(|| info_span!("row").in_scope(|| scene.pass_us(100)));
                if number == 7 {
                    info_span!("stall").in_scope(|| scene.pass_ms(stall_ms));
                }
            }
        });
        assert_causes(&snapshot.tails()[0], &[(culprit, 100)]);
        let rows: u64 = snapshot.paths[2].tail[2].values().map(|part| part.calls).max().unwrap();
        assert_eq!(rows, 2 * queries);
    }
}

#[test]
fn a_rare_stall_is_found_among_many_calls_of_which_few_are_looked_at() {
    let snapshot = play(|scene| {
        for call in 1..=30_000u64 {
            let _request = info_span!("request").entered();
            info_span!("render").in_scope(|| scene.pass_us(80 + call * 7919 % 40));
            info_span!("cache").in_scope(|| scene.pass_us(if call % 100 == 0 { 9010 } else { 10 }));
        }
    });
    let tail = &snapshot.tails()[0];
    assert_causes(tail, &[("cache", 100)]);
    assert_eq!((tail.causes[0].typical_ns, tail.causes[0].slow_ns), (10_000, 9_010_000));
}

proptest! {
    #![proptest_config(Config {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn the_parts_of_any_call_add_up_to_its_wall_time(
        steps in prop::collection::vec((0..5u8, any::<usize>(), 0..50u64), 0..2500),
    ) {
        let snapshot = play(|scene| {
            let mut open = vec![info_span!("root")];
            for (kind, pick, micros) in steps {
                let (at, name) = (pick % open.len(), pick / 7 % 4);
                let [outer, inner] = [pick / 31 % open.len(), at].map(|at| open[at].clone());
                match kind {
                    0 | 1 => open.push(info_span!(parent: &inner, "call", otel.name = name)),
                    2 => outer.in_scope(|| inner.in_scope(|| scene.pass_us(micros))),
                    _ if at > 0 => drop(open.swap_remove(at)),
                    _ => scene.pass_us(micros),
                }
            }
            open[0].in_scope(|| ());
        });
        let (wall, below) = (snapshot.paths[0].wall(), descendants(&snapshot.children_by_path(), 0));
        let parts = below.into_iter().filter_map(|(at, level)| snapshot.paths[at].tail.get(level));
        let total: u128 = parts.flat_map(|bands| bands.values()).map(|part| part.total_ns()).sum();
        // Merged calls share out their time in proportion, which rounds down.
        prop_assert!(total <= wall.sum_ns() && total + 200 >= wall.sum_ns(), "{total}, {wall:?}");
    }
}

#[test]
fn a_buffered_future_that_is_not_polled_meanwhile_is_not_blamed() {
    for buffered in [2, 4] {
        let snapshot = requests(|scene, request, slow| {
            let start = || request.in_scope(|| info_span!("fetch").entered().exit());
            let mut fetches = std::collections::VecDeque::from_iter((0..buffered).map(|_| start()));
            scene.pass_ms(2);
            for item in 0..8 {
                poll(&request, &fetches.pop_front().unwrap());
                scene.pass_us(5);
                let save = request.in_scope(|| info_span!("save").entered().exit());
                scene.pass_us(if slow && item == 3 { 50_000 } else { 700 });
                poll(&request, &save);
                scene.pass_us(5);
                fetches.extend((item + buffered < 8).then(start));
            }
        });
        assert_causes(&snapshot.tails()[0], &[("save", 100)]);
    }
}
