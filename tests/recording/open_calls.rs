//! Calls that have started and not ended.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing::info_span;
use tracing_latency::{scope, timer};

use crate::rig::{builder, each_way, each_way_with, ms};

#[test]
fn open_spans_are_listed_with_the_age_of_the_oldest() {
    each_way(|rig| {
        let state = || {
            let seen = rig.get("request");
            (seen.started(), seen.completed(), seen.in_flight(), seen.oldest_open())
        };
        let first = info_span!("request");
        rig.pass(30);
        let second = rig.elsewhere(|| info_span!("request"));
        rig.pass(5);
        assert_eq!(state(), (2, 0, 2, Some(ms(35))));
        assert_eq!(rig.get("request").success_rate(), None);
        drop(first);
        assert_eq!(state(), (2, 1, 1, Some(ms(5))));
        drop(second);
        assert_eq!(state(), (2, 2, 0, None));
    });
}

#[test]
fn none_of_many_spans_that_close_at_once_still_counts_as_the_oldest() {
    each_way(|rig| {
        let open = || info_span!("request");
        let many: Vec<_> = (0..500).map(|_| open()).collect();
        rig.pass(30);
        let _last = open();
        drop(many);
        rig.pass(5);
        assert_eq!(rig.get("request").oldest_open(), Some(ms(5)));
    });
}

#[test]
fn scopes_and_timers_are_in_flight_too_but_timers_have_no_age() {
    each_way(|rig| {
        scope!(rig.recorder, "scope");
        let mut timers: Vec<_> = (0..253).map(|_| timer!(rig.recorder, "timer")).collect();
        rig.elsewhere(|| timers.truncate(3));
        rig.pass(4);
        let state = |name| (rig.get(name).in_flight(), rig.get(name).oldest_open());
        assert_eq!([state("scope"), state("timer")], [(1, Some(ms(4))), (3, None)]);
    });
}

#[test]
fn calls_that_come_and_go_during_a_snapshot_are_not_in_flight() {
    each_way_with(builder().group_by(["user"]), |rig| {
        let done = AtomicBool::new(false);
        let hung = || (info_span!("span", user = 1), timer!(rig.recorder, "timer"));
        let _hung = hung();
        rig.recorder.record("record", ms(1));
        // Many series make a snapshot long enough for many calls to fall within it.
        (0..300).for_each(|name| rig.recorder.record(&name.to_string(), ms(1)));
        let snapshots: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    rig.run(|| drop(hung()));
                    rig.recorder.record("record", ms(1));
                }
            });
            let snapshots = (0..30).map(|_| rig.recorder.snapshot()).collect();
            done.store(true, Relaxed);
            snapshots
        });
        for snapshot in snapshots {
            let open = ["span", "timer", "record"].map(|n| snapshot.get(n).unwrap().in_flight());
            assert!(matches!(open, [1..=2, 1..=2, 0..=1]), "{open:?}");
        }
    });
}

#[test]
fn the_children_of_a_root_that_stays_open_are_reported() {
    each_way(|rig| {
        let root = info_span!("accept loop");
        rig.on_threads(2, |_| (0..10_000).for_each(|_| drop(info_span!(parent: &root, "request"))));
        rig.pass(11);
        assert_eq!(rig.paths(), ["accept loop 0", "accept loop/request 20000"]);
        assert_eq!(rig.get("accept loop").oldest_open(), Some(ms(11)));
        drop(root);
        assert_eq!((rig.totals("accept loop"), rig.losses()), ((1, ms(11), ms(0)), vec![]));
    });
}
