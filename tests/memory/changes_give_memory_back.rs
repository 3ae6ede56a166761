//! Memory does not grow with the number of changes, or of resets.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::Change;

use crate::counting::{bytes_so_far, measure};
use crate::rig::{Rig, builder, each_way_with, ms};

/// Makes a change for a second, serves some users, and waits until what it left has been freed.
fn for_a_second(rig: &Rig, change: Change, users: std::ops::Range<u64>) {
    rig.recorder.set(change.lasting(ms(1000))).unwrap();
    users.for_each(|user| drop(info_span!("request", route = "/a", user)));
    // So long that the history keeps few slices.
    for _ in 0..2 {
        rig.pass(1_800_000);
        rig.recorder.last(Duration::ZERO);
    }
}

#[test]
fn ten_thousand_label_sets_are_freed() {
    each_way_with(builder().group_by(["route"]), |rig| {
        let (left, _) = measure(|| {
            rig.recorder.set(Change::new().group_by(["route", "user"]).lasting(ms(1000))).unwrap();
            (0..10_000).for_each(|user| drop(info_span!("request", route = "/a", user)));
            rig.recorder.last(Duration::ZERO);
            assert!(bytes_so_far() > 10_000_000);
            for_a_second(rig, Change::new().group_by(["route"]), 0..0);
            // A thread empties its own cache at its next call.
            drop(info_span!("request", route = "/a"));
        });
        println!("{left} bytes");
        assert!(left < 1_000_000, "{left} bytes");
        assert_eq!(rig.series(), ["request{route=/a} 10001"]);
    });
}

#[test]
fn a_thousand_more_changes_take_no_more() {
    each_way_with(builder().group_by(["route"]), |rig| {
        let change = |n: u64| {
            let change = Change::new()
                .filter(&format!("info,crate_{n}=trace"))
                .group_by(["route", "user", &format!("label_{n}")])
                .fields(["user", &format!("field_{n}")]);
            for_a_second(rig, change, 10 * n..10 * n + 10);
        };
        (1000..1300).for_each(change);
        let (bytes, _) = measure(|| (1300..2300).for_each(change));
        assert!(bytes < 10_000, "{bytes} bytes");
        assert_eq!(rig.series(), ["request{route=/a} 13000"]);
    });
}

#[test]
fn resets_take_no_more_however_many_label_sets_come_between() {
    each_way_with(builder().group_by(["user"]), |rig| {
        let round = |n: u64| {
            (100 * n..100 * n + 100).for_each(|user| drop(info_span!("request", user)));
            rig.recorder.reset();
        };
        (100..110).for_each(round);
        let (bytes, _) = measure(|| (110..310).for_each(round));
        assert!(bytes < 10_000, "{bytes} bytes");
    });
}
