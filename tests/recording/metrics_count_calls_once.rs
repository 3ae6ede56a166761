//! Prometheus counts no call a second time when the end of a change moves it to another series.

use std::time::Duration;

use tracing::{debug_span, info_span};
use tracing_latency::{Change, Format, Snapshot};

use crate::increase::Increase;
use crate::rig::{Rig, builder, each_way_with};

const COUNTERS: [&str; 3] = ["calls_total", "wall_seconds_count", "busy_seconds_count"];

fn text(snapshot: &Snapshot, format: Format) -> String {
    let mut text = Vec::new();
    snapshot.write(format, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// Each use scrapes, and gives the increase in requests since the use before.
fn scraper(rig: &Rig) -> impl FnMut() -> u64 {
    let mut increases = COUNTERS.map(|counter| (counter, Increase::default()));
    move || {
        let snapshot = rig.recorder.snapshot();
        let page = text(&snapshot, Format::Prometheus);
        // The tool, and a file that several processes share, get the snapshot in this way.
        let mut gathered = Snapshot::default();
        gathered.merge(&Snapshot::from_json(text(&snapshot, Format::Json)).unwrap());
        assert_eq!(text(&gathered, Format::Prometheus), page);

        let all = increases.each_mut().map(|(counter, increase)| {
            let start = format!("tracing_latency_{counter}{{name=\"request\"");
            let samples = page.lines().filter_map(|it| it.strip_prefix(&start)?.rsplit_once(' '));
            increase.to(samples.map(|(labels, count)| (labels.into(), count.parse().unwrap())))
        });
        assert_eq!(all, [all[0]; 3]);
        all[0]
    }
}

fn serve(rig: &Rig, users: std::ops::Range<u64>) {
    let request = |user| info_span!("request", route = "/a", status = 200, user);
    users.for_each(|user| request(user).in_scope(|| rig.pass(1 + user % 7)));
}

fn set(rig: &Rig, change: Change, seconds: u64) {
    rig.recorder.set(change.lasting(Duration::from_secs(seconds))).unwrap();
}

fn wait(rig: &Rig, seconds: u64) {
    rig.pass(1000 * seconds);
    rig.recorder.last(Duration::ZERO);
}

#[test]
fn each_scrape_adds_only_new_calls_before_during_and_after_two_changes() {
    each_way_with(builder().group_by(["route"]), |rig| {
        let mut scrape = scraper(rig);
        serve(rig, 0..3);
        assert_eq!(scrape(), 3);
        for users in [10..15, 20..25] {
            set(rig, Change::new().group_by(["route", "user"]), 2);
            for _ in 0..2 {
                serve(rig, users.clone());
                assert_eq!(scrape(), 5);
            }
            wait(rig, 2);
            assert_eq!(scrape(), 0);
            serve(rig, 0..4);
            assert_eq!(scrape(), 4);
        }
        assert_eq!(rig.series(), ["request{route=/a} 31"]);
        rig.recorder.reset();
        serve(rig, 0..2);
        assert_eq!(scrape(), 2);
    });
}

#[test]
fn a_change_between_two_scrapes_loses_no_call() {
    each_way_with(builder().group_by(["route"]), |rig| {
        let mut scrape = scraper(rig);
        for _ in 0..3 {
            set(rig, Change::new().group_by(["route", "user"]), 2);
            serve(rig, 0..5);
            wait(rig, 2);
            assert_eq!(scrape(), 5);
        }
    });
}

#[test]
fn calls_that_move_twice_are_counted_once() {
    each_way_with(builder().group_by(["route"]), |rig| {
        let mut scrape = scraper(rig);
        set(rig, Change::new().group_by(["route", "status"]), 4);
        set(rig, Change::new().group_by(["route", "status", "user"]), 2);
        serve(rig, 0..5);
        assert_eq!(scrape(), 5);
        wait(rig, 2);
        wait(rig, 2);
        serve(rig, 0..1);
        assert_eq!(scrape(), 1);
        assert_eq!(rig.series(), ["request{route=/a} 6"]);
    });
}

#[test]
fn a_series_does_not_fall_when_only_one_of_its_paths_loses_its_labels() {
    each_way_with(builder().group_by(["route"]), |rig| {
        let mut scrape = scraper(rig);
        for _ in 0..2 {
            serve(rig, 0..10);
            set(rig, Change::new().filter("debug"), 2);
            debug_span!("detail").in_scope(|| serve(rig, 0..3));
            assert_eq!(scrape(), 13);
            wait(rig, 2);
            serve(rig, 0..1);
            assert_eq!(scrape(), 1);
        }
        assert_eq!(rig.series(), ["detail{} 2", "request{} 6", "request{route=/a} 22"]);
    });
}
