use tracing::info_span;

use self::scene::{Scene, assert_has, assert_lacks, fixture, play, report, words};
use super::{Culprit, Tail, Verdict};
use crate::{Format, Snapshot};

#[allow(dead_code)]
#[path = "../../../tests/reports/scene.rs"]
pub(super) mod scene;

/// A request with a dear, steady child and a cheap one.
fn request(scene: &Scene, stall_ms: u64) {
    let _request = info_span!("request").entered();
    scene.pass_us(200);
    info_span!("render").in_scope(|| scene.pass_ms(10));
    info_span!("cache").in_scope(|| scene.pass_us(100 + 1000 * stall_ms));
}

fn stalling(scene: &Scene, calls: u64, every: u64) {
    (1..=calls).for_each(|call| request(scene, if call % every == 0 { 40 } else { 0 }));
}

/// Each cause and its share as a whole percentage.
fn causes(tail: &Tail) -> Vec<(String, u32)> {
    let total: f64 = tail.causes.iter().map(|cause| cause.share).sum();
    assert!((total - 1.0).abs() < 1e-9, "the shares add up to {total}");
    let name = |culprit: &Culprit| match culprit {
        Culprit::Child { name, .. } => name.clone(),
        other => format!("{other:?}"),
    };
    let causes = tail.causes.iter().map(|c| (name(&c.culprit), (c.share * 100.0).round() as u32));
    causes.filter(|&(_, percent)| percent > 0).collect()
}

#[track_caller]
pub(super) fn assert_causes(tail: &Tail, expected: &[(&str, u32)]) {
    let expected: Vec<_> = expected.iter().map(|&(name, share)| (name.to_owned(), share)).collect();
    assert_eq!(causes(tail), expected);
}

#[track_caller]
fn assert_near(ns: u64, micros: u64) {
    assert!(ns.abs_diff(1000 * micros) <= micros, "{ns} ns is not within 0.1% of {micros} µs");
}

#[test]
fn a_rare_stall_in_a_cheap_child_is_blamed_and_not_the_dear_one() {
    let snapshot = play(|scene| stalling(scene, 1000, 100));
    let [tail] = &snapshot.tails()[..] else { panic!("one root, one tail") };
    assert_eq!((&*tail.path[0].1, tail.calls, tail.verdict), ("request", 1000, Verdict::Explained));
    assert_near(tail.typical_ns, 10_300);
    assert_near(tail.slow_ns, 50_300);
    assert_causes(tail, &[("cache", 100)]);
    assert_eq!(tail.causes[0].typical_ns, 100_000);
    assert_eq!(tail.causes[0].slow_ns, 40_100_000);
    assert_has(
        &words(&snapshot),
        "the slowest 1% of request spend 100% of their extra 40ms in cache",
    );
}

#[test]
fn a_stall_rarer_than_one_in_a_hundred_takes_the_last_band_by_fraction() {
    let tails = play(|scene| stalling(scene, 2000, 400)).tails();
    assert_near(tails[0].slow_ns, 10_300 + 40_000 / 4);
    assert_near(tails[0].causes[0].slow_ns, 100 + 40_000 / 4);
    assert_causes(&tails[0], &[("cache", 100)]);
}

#[test]
fn the_stall_is_still_blamed_when_the_dear_child_jitters() {
    let snapshot = play(|scene| {
        for call in 0..5000u64 {
            let _request = info_span!("request").entered();
            info_span!("render").in_scope(|| scene.pass_us(8000 + call * 7919 % 4000));
            info_span!("cache")
                .in_scope(|| scene.pass_us(if call % 199 == 0 { 30_000 } else { 50 }));
        }
    });
    let causes = causes(&snapshot.tails()[0]);
    assert!(causes[0].0 == "cache" && causes[0].1 > 90, "{causes:?}");
}

#[test]
fn of_children_that_overlap_the_one_that_ends_last_is_blamed() {
    let snapshot = play(|scene| {
        for call in 0..200 {
            let stretch = if call < 2 { 11 } else { 1 };
            let request = info_span!("request");
            let (left, right) = request.in_scope(|| (info_span!("left"), info_span!("right")));
            scene.pass_ms(2 * stretch);
            left.in_scope(|| {});
            drop(left);
            scene.pass_ms(2 * stretch);
            right.in_scope(|| {});
            drop(right);
            request.in_scope(|| {});
        }
    });
    assert_causes(&snapshot.tails()[0], &[("right", 100)]);
}

#[test]
fn waiting_and_own_time_are_causes_and_markdown_lists_the_largest_first() {
    let snapshot = play(|scene| {
        for call in 0..300 {
            let extra = u64::from(call < 3);
            let request = info_span!("request");
            request.in_scope(|| scene.pass_ms(1 + 10 * extra));
            scene.pass_ms(1 + 40 * extra);
            request.in_scope(|| info_span!("query").in_scope(|| scene.pass_ms(1 + 10 * extra)));
        }
    });
    assert_causes(&snapshot.tails()[0], &[("Waiting", 67), ("query", 17), ("OwnTime", 17)]);
    assert_has(&words(&snapshot), "of their extra 60ms waiting");

    let markdown = report(&snapshot, Format::Markdown);
    let section = markdown.split("\n## ").find(|section| section.starts_with("The tail")).unwrap();
    let percents: Vec<u32> = (section.lines())
        .filter_map(|line| line.split(" | ").nth(1)?.strip_suffix('%')?.parse().ok())
        .collect();
    assert_eq!((percents.len(), percents.iter().sum::<u32>()), (3, 100), "{section}");
    assert!(percents.is_sorted_by(|a, b| a >= b), "{section}");
}

#[test]
fn calls_with_no_child_and_no_wait_are_all_own_time() {
    let snapshot = play(|scene| {
        for call in 0..200 {
            let _request = info_span!("request").entered();
            match call {
                0 | 1 => scene.pass_ms(30),
                _ => info_span!("query").in_scope(|| scene.pass_ms(2)),
            }
        }
    });
    assert_causes(&snapshot.tails()[0], &[("OwnTime", 100)]);
    assert_near(snapshot.tails()[0].causes[0].slow_ns, 30_000);
}

#[test]
fn an_accept_loop_that_stays_open_gives_way_to_its_children() {
    play(|scene| {
        let _listener = info_span!("accept_loop").entered();
        stalling(scene, 200, 100);
        let tails = scene.recorder.snapshot().tails();
        let [tail] = &tails[..] else { panic!("{tails:?}") };
        assert_eq!(
            Vec::from_iter(tail.path.iter().map(|(_, name)| name)),
            ["accept_loop", "request"]
        );
        assert_causes(tail, &[("cache", 100)]);
    });
}

#[test]
fn a_root_that_ran_once_does_not_hide_the_tail_under_it() {
    let snapshot = play(|scene| info_span!("main").in_scope(|| stalling(scene, 200, 100)));
    let verdicts: Vec<_> = snapshot.tails().iter().map(|tail| tail.verdict).collect();
    assert_eq!(verdicts, [Verdict::TooFewCalls, Verdict::Explained]);
    assert_has(&words(&snapshot), "extra 40ms in cache");
}

#[test]
fn the_blame_is_followed_down_the_tree() {
    let snapshot = play(|scene| {
        for call in 0..200 {
            info_span!("serve").in_scope(|| request(scene, if call < 2 { 40 } else { 0 }));
        }
    });
    assert_has(&words(&snapshot), "100% of their extra 40ms in request > cache: 40ms");
}

#[test]
fn recursion_does_not_end_the_trail() {
    fn resolve(scene: &Scene, depth: u32, millis: u64) {
        let _field = info_span!("field").entered();
        match depth {
            0 => info_span!("load").in_scope(|| scene.pass_ms(millis)),
            _ => resolve(scene, depth - 1, millis),
        }
    }
    let snapshot = play(|scene| {
        for call in 0..200 {
            info_span!("request").in_scope(|| resolve(scene, 2, if call < 2 { 31 } else { 1 }));
        }
    });
    assert_has(&words(&snapshot), "field 600");
    assert_has(&words(&snapshot), "100% of their extra 30ms in field > load: 31ms");
}

#[test]
fn a_stall_is_not_drowned_in_a_child_that_runs_many_times_per_call() {
    let snapshot = play(|scene| {
        for call in 0..200 {
            let _request = info_span!("request").entered();
            for item in 0..50 {
                let _item = info_span!("item").entered();
                scene.pass_ms(if item == 0 { 8 } else { 1 });
                if call < 2 && item == 1 {
                    info_span!("reload").in_scope(|| scene.pass_ms(80));
                }
            }
        }
    });
    assert_has(&words(&snapshot), "100% of their extra 80ms in item > reload: 80ms");
}

#[test]
fn too_few_samples_are_said_to_be() {
    let snapshot = play(|scene| stalling(scene, 99, 50));
    let tail = &snapshot.tails()[0];
    assert_eq!((tail.verdict, tail.slow_ns, tail.causes.len()), (Verdict::TooFewCalls, 0, 0));
    for format in [Format::Text, Format::Markdown] {
        assert_has(&report(&snapshot, format), "oo few samples to explain the tail of request");
        assert_lacks(&report(&snapshot, format), "extra");
    }
    assert_eq!(play(|scene| stalling(scene, 100, 50)).tails()[0].verdict, Verdict::Explained);
}

#[test]
fn steady_calls_have_nobody_to_blame() {
    let snapshot = play(|scene| stalling(scene, 500, u64::MAX));
    assert_eq!(snapshot.tails()[0].verdict, Verdict::Even);
    assert_has(&words(&snapshot), "no tail to explain");
}

#[test]
fn the_tail_survives_json_merging_and_subtraction() {
    let stored = |snapshot: &Snapshot| Snapshot::from_json(report(snapshot, Format::Json)).unwrap();
    let mut merged = stored(&play(|scene| (0..198).for_each(|_| request(scene, 0))));
    merged.merge(&stored(&play(|scene| (0..2).for_each(|_| request(scene, 40)))));
    let whole = play(|scene| stalling(scene, 200, 100));
    assert_causes(&whole.tails()[0], &[("cache", 100)]);
    // The means by path are floats, whose last digit depends on the order of adding. Findings have them.
    let told = |snapshot: &Snapshot| {
        let tails = snapshot.tails().into_iter().map(|tail| Tail { by_path: Vec::new(), ..tail });
        (
            Vec::from_iter(tails),
            Vec::from_iter(snapshot.findings().iter().map(|it| it.text().to_owned())),
        )
    };
    assert_eq!(told(&stored(&merged)), told(&whole));

    play(|scene| {
        (0..50).for_each(|_| info_span!("request").in_scope(|| scene.pass_ms(900)));
        let before = scene.recorder.snapshot();
        stalling(scene, 200, 100);
        let interval = scene.recorder.snapshot().subtract(&before).unwrap();
        assert_causes(&interval.tails()[0], &[("cache", 100)]);
    });
}

#[test]
fn shares_stay_fractions_when_counts_saturate() {
    let mut snapshot = fixture();
    for _ in 0..130 {
        snapshot.merge(&snapshot.clone());
        for cause in snapshot.tails().iter().flat_map(|tail| &tail.causes) {
            assert!((0.0..=1.0).contains(&cause.share), "{cause:?}");
        }
    }
}
