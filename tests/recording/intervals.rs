//! Intervals, resets and shutdown, and the recent and slowest calls.

use std::time::SystemTime;

use tracing::{error, info_span};
use tracing_latency::{Snapshot, Summary};

use crate::interval_log::IntervalLog;
use crate::rig::{Rig, Way, builder, each_way, each_way_with, ms};

fn call(rig: &Rig, millis: u64) {
    info_span!("call").in_scope(|| rig.pass(millis));
}

fn slowest(summary: &Summary) -> Vec<u128> {
    summary.slowest().iter().map(|call| call.wall().as_millis()).collect()
}

#[test]
fn an_interval_shows_a_spike_that_the_total_hides() {
    each_way_with(builder().output("log"), |rig| {
        let log = IntervalLog::new();
        let flush = || log.flush(&rig.recorder, ["count", "sum", "p50"]);
        (0..20_000).for_each(|_| call(rig, 1));
        assert_eq!(flush(), [[20_000, 20_000_000_000, 1_000_000]]);
        (0..100).for_each(|_| call(rig, 1000));
        assert_eq!(flush(), [[100, 100_000_000_000, 1_000_000_000]]);
        assert!(flush().is_empty());
        assert_eq!(rig.get("call").completed(), 20_100);
        assert_eq!(rig.get("call").wall().percentile(99.0).unwrap().as_micros(), 1000);
    });
}

#[test]
fn a_call_that_is_open_at_a_reset_is_recorded_whole_after_it() {
    each_way(|rig| {
        call(rig, 900);
        info_span!("fault").in_scope(|| rig.clock.rewind(ms(1)));
        info_span!("call").in_scope(|| {
            rig.pass(10);
            rig.recorder.reset();
            assert_eq!((rig.get("call").completed(), rig.get("call").in_flight()), (0, 1));
            assert_eq!(rig.get("call").wall().percentile(50.0), None);
            rig.pass(5);
        });
        call(rig, 2);
        let seen = rig.get("call");
        assert_eq!((rig.totals("call"), seen.self_time()), ((2, ms(17), ms(17)), ms(17)));
        assert_eq!((slowest(&seen), seen.recent().collect()), (vec![15, 2], vec![ms(15), ms(2)]));
        assert_eq!((rig.paths(), rig.losses()), (vec!["call 2".into()], vec![]));
        assert_eq!(rig.recorder.snapshot().elapsed(), ms(7));
    });
}

#[test]
fn nothing_is_recorded_after_a_shutdown_inside_a_span() {
    each_way(|rig| {
        call(rig, 1);
        info_span!("open").in_scope(|| rig.recorder.shutdown().unwrap());
        rig.elsewhere(|| call(rig, 20));
        rig.recorder.record("call", ms(300));
        assert_eq!(rig.totals("call"), (1, ms(1), ms(1)));
        assert_eq!((rig.get("open").completed(), rig.get("open").in_flight()), (0, 1));
    });
}

#[test]
fn the_last_hundred_calls_of_all_threads_are_kept_in_order() {
    each_way(|rig| {
        (1..=230).for_each(|millis| call(rig, millis));
        rig.elsewhere(|| (231..=240).for_each(|millis| call(rig, millis)));
        (241..=250).for_each(|millis| call(rig, millis));
        assert_eq!(Vec::from_iter(rig.get("call").recent()), Vec::from_iter((151..=250).map(ms)));
        assert_eq!(rig.get("call").recent_median(), Some(ms(200)));
    });
}

#[test]
fn the_slowest_calls_have_their_time_thread_labels_and_outcome() {
    each_way_with(builder().group_by(["user"]), |rig| {
        let slow = || info_span!("call", user = 7).in_scope(|| (rig.pass(90), error!("no")));
        std::thread::scope(|scope| {
            let worker = std::thread::Builder::new().name("worker".into());
            worker.spawn_scoped(scope, || rig.run(slow)).unwrap();
        });
        [5, 30, 1, 20, 10, 2, 40].into_iter().for_each(|millis| call(rig, millis));
        let seen = rig.get("call");
        let worst = &seen.slowest()[0];
        assert_eq!(slowest(&seen), [90, 40, 30, 20, 10]);
        assert_eq!((worst.thread(), worst.failed()), ("worker", true));
        assert_eq!(Vec::from_iter(worst.labels()), [("user", "7")]);
        assert_eq!(worst.ended(), SystemTime::UNIX_EPOCH + ms(90));
    });
}

#[test]
fn a_slow_call_never_shows_the_values_of_another_that_took_as_long() {
    each_way_with(builder().fields(["user"]), |rig| {
        let call = |user: Option<u32>| info_span!("call", user).in_scope(|| rig.pass(10));
        [None, Some(1), None, Some(2)].into_iter().for_each(call);
        let seen = rig.get("call");
        let users = seen.slowest().iter().map(|call| call.fields().next().map(|(_, user)| user));
        assert_eq!(Vec::from_iter(users), [None, Some("1"), None, Some("2")]);
    });
}

#[test]
fn the_slowest_calls_outlast_a_flush_but_not_a_reset() {
    each_way(|rig| {
        (100..110).for_each(|millis| call(rig, millis));
        rig.recorder.flush().unwrap();
        [1, 500].into_iter().for_each(|millis| call(rig, millis));
        assert_eq!(slowest(&rig.get("call")), [500, 109, 108, 107, 106]);
        rig.recorder.reset();
        (1..=7).for_each(|millis| call(rig, millis));
        assert_eq!(slowest(&rig.get("call")), [7, 6, 5, 4, 3]);
    });
}

#[test]
fn a_span_that_closes_after_a_boundary_is_among_the_slowest_calls_after_it() {
    each_way(|rig| {
        let ended_but_open = || {
            call(rig, 900);
            let span = info_span!("call");
            span.in_scope(|| rig.pass(50));
            rig.pass(1);
            span
        };
        let span = ended_but_open();
        rig.recorder.flush().unwrap();
        let before = rig.recorder.snapshot();
        drop(span);
        let interval = rig.recorder.snapshot().subtract(&before).unwrap();
        assert_eq!(slowest(&interval.get("call").unwrap()), [50]);

        let span = ended_but_open();
        rig.recorder.reset();
        drop(span);
        assert_eq!(slowest(&rig.get("call")), [50]);
    });
}

#[test]
fn large_totals_are_not_rewritten_while_nothing_happens() {
    let folder = tempfile::tempdir().unwrap();
    let [totals, log] = ["totals.json", "log.hlog"].map(|name| folder.path().join(name));
    let outputs = format!("{},{}", totals.display(), log.display());
    let rig = Rig::new(Way::Subscriber, builder().output(&outputs).interval(ms(1)));
    // Each interval makes the log anew if it is gone, after it has dealt with the totals.
    let after_intervals = || {
        for _ in 0..3 {
            let _ = std::fs::remove_file(&log);
            while !log.exists() {
                std::thread::sleep(ms(1));
            }
        }
        Snapshot::from_json(std::fs::read(&totals).unwrap()).unwrap().elapsed()
    };
    (0..1000).for_each(|name| rig.recorder.record(&name.to_string(), ms(1)));
    assert_eq!(after_intervals(), ms(0));
    rig.pass(1000);
    assert_eq!(after_intervals(), ms(0));
    rig.recorder.record("news", ms(1));
    assert_eq!(after_intervals(), ms(1000));
    rig.pass(1);
    rig.recorder.flush().unwrap();
    assert_eq!(after_intervals(), ms(1001));
    rig.pass(60_000);
    assert_eq!(after_intervals(), ms(61_001));
    rig.pass(1);
    std::fs::remove_file(&totals).unwrap();
    assert_eq!(after_intervals(), ms(61_002));
    rig.recorder.shutdown().unwrap();
}
