//! Standby, and settings that change while spans are open.

use std::time::Duration;

use tracing::{debug_span, info_span};
use tracing_latency::{Change, Error, scope};

use crate::rig::{Rig, builder, each_way, each_way_with, ms};

fn set(rig: &Rig, change: Change) {
    rig.recorder.set(change).unwrap();
}

fn request(rig: &Rig) {
    let _request = info_span!("request", route = "/a", tenant = 7).entered();
    debug_span!("detail").in_scope(|| rig.pass(1));
}

/// Lets time pass, as far as the recorder's own chores go.
fn wait(rig: &Rig, seconds: u64) {
    rig.pass(1000 * seconds);
    rig.recorder.last(Duration::ZERO);
}

#[test]
fn standby_times_nothing_until_it_is_switched_on() {
    each_way_with(builder().standby(true), |rig| {
        let everything = || {
            request(rig);
            scope!(rig.recorder, "scope");
            rig.recorder.record("sample", ms(1));
        };
        everything();
        rig.pass(5000);
        assert!(!rig.recorder.is_enabled() && rig.series().is_empty());
        set(rig, Change::new().on());
        everything();
        set(rig, Change::new().off());
        everything();
        assert_eq!(rig.series(), ["request{} 1", "sample{} 1", "scope{} 1"]);
        assert_eq!((rig.recorder.snapshot().elapsed(), rig.losses()), (ms(1), vec![]));
    });
}

#[test]
fn a_call_that_is_open_at_a_change_ends_as_it_began() {
    each_way(|rig| {
        for change in
            [Change::new().off(), Change::new().filter("off"), Change::new().group_by(["route"])]
        {
            rig.recorder.reset();
            let open = info_span!("request", route = "/a").entered();
            rig.pass(3);
            set(rig, change);
            rig.pass(4);
            drop(open);
            assert_eq!(rig.series(), ["request{} 1"]);
            assert_eq!(
                (rig.totals("request"), rig.get("request").in_flight()),
                ((1, ms(7), ms(7)), 0)
            );
            set(rig, Change::new().on().filter("info"));
        }
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn a_call_that_is_open_at_a_change_still_fails_by_its_own_err() {
    #[tracing::instrument(skip_all, err(level = "warn"))]
    fn fail(rig: &Rig, change: Change) -> Result<(), &'static str> {
        set(rig, change);
        Err("no")
    }
    for change in [Change::new().off(), Change::new().filter("error")] {
        each_way(|rig| {
            fail(rig, change.clone()).unwrap_err();
            assert_eq!(rig.outcomes(), ["fail 0/1/0"]);
        });
    }
}

#[test]
fn a_span_that_was_not_timed_when_it_opened_gives_no_half_a_call() {
    each_way_with(builder().standby(true), |rig| {
        let open = info_span!("request").entered();
        rig.pass(50);
        set(rig, Change::new().on());
        info_span!("child").in_scope(|| rig.pass(1));
        drop(open);
        assert_eq!((rig.series(), rig.losses()), (vec!["child{} 1".to_owned()], vec![]));
    });
}

#[test]
fn each_setting_takes_effect_and_is_undone_on_time() {
    each_way(|rig| {
        request(rig);
        let change =
            Change::new().filter("debug").group_by(["route"]).inherit(["tenant"]).fields(["route"]);
        set(rig, change.lasting(Duration::from_secs(600)));
        wait(rig, 599);
        rig.recorder.reset();
        request(rig);
        assert_eq!(rig.series(), ["detail{tenant=7} 1", "request{route=/a,tenant=7} 1"]);
        assert_eq!(Vec::from_iter(rig.get("request").slowest()[0].fields()), [("route", "/a")]);
        wait(rig, 1);
        rig.recorder.reset();
        request(rig);
        assert_eq!(rig.series(), ["request{} 1"]);
        assert_eq!(rig.get("request").slowest()[0].fields().count(), 0);
    });
}

#[test]
fn undoing_a_change_keeps_what_was_set_since() {
    each_way_with(builder().standby(true), |rig| {
        set(rig, Change::new().on().filter("debug").lasting(ms(10_000)));
        set(rig, Change::new().on());
        set(rig, Change::new().filter("off").lasting(ms(2000)));
        let names_after = |seconds| {
            wait(rig, seconds);
            rig.recorder.reset();
            request(rig);
            rig.series().len()
        };
        assert_eq!([1, 2, 10].map(names_after), [0, 2, 1]);
    });
}

#[test]
fn a_bad_change_changes_nothing() {
    each_way(|rig| {
        for lasting in [None, Some(ms(1000))] {
            let change = lasting
                .into_iter()
                .fold(Change::new().filter("debug").budget("1"), Change::lasting);
            let error = rig.recorder.set(change).unwrap_err().to_string();
            assert!(error.starts_with("TRACING_LATENCY_BUDGET"), "{error}");
        }
        request(rig);
        assert_eq!(rig.series(), ["request{} 1"]);
    });
    let off = builder().enabled(false).build().unwrap();
    assert!(matches!(off.set(Change::new().on()), Err(Error::SwitchedOff)));
}

#[test]
fn changes_beside_busy_threads_leave_every_count_whole() {
    each_way(|rig| {
        rig.on_threads(4, |thread| {
            for round in 0..if thread == 0 { 60 } else { 3000 } {
                match (thread, round % 2) {
                    (0, 0) => set(rig, Change::new().filter("debug").group_by(["route"])),
                    (0, _) => set(rig, Change::new().filter("info").group_by([""])),
                    _ => request(rig),
                }
            }
        });
        assert_eq!((rig.get("request").completed(), rig.losses()), (9000, vec![]));
        assert!(
            rig.recorder.snapshot().summaries().iter().all(|it| it.started() == it.completed())
        );
    });
}

#[test]
fn the_warm_up_is_left_out_once() {
    each_way_with(builder().warmup(ms(2000)), |rig| {
        let calls_after = |seconds| {
            request(rig);
            wait(rig, seconds);
            rig.recorder.snapshot().get("request").map_or(0, |it| it.completed())
        };
        assert_eq!([1, 1, 5, 5].map(calls_after), [1, 0, 1, 2]);
    });
}
