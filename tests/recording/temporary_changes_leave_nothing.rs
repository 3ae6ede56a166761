//! After a change has been undone, the recorder behaves and has room as if it had not been made, and
//! has lost no call.

use std::time::Duration;

use tracing::field::Empty;
use tracing::{Span, debug_span, info_span};
use tracing_latency::{Change, Format, Loss, Snapshot, timer};

use crate::rig::{Rig, builder, each_way, each_way_with, ms};

fn wait(rig: &Rig, seconds: u64) {
    rig.pass(1000 * seconds);
    rig.recorder.last(Duration::ZERO);
}

/// Makes a change, runs `work`, and waits for the undo.
fn during<R>(rig: &Rig, change: Change, work: impl FnOnce() -> R) -> R {
    rig.recorder.set(change.lasting(Duration::from_secs(60))).unwrap();
    let result = work();
    wait(rig, 60);
    result
}

fn request(route: &str, status: u64, user: u64) -> Span {
    info_span!("request", route, status, user)
}

fn serve(rig: &Rig, route: &str, status: u64, user: u64) {
    request(route, status, user).in_scope(|| rig.pass(1));
}

fn text(snapshot: &Snapshot, format: Format) -> String {
    let mut text = Vec::new();
    snapshot.write(format, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn hour(rig: &Rig) -> Snapshot {
    rig.recorder.last(Duration::from_secs(3600))
}

/// As [`Rig::series`], for any snapshot.
fn series(snapshot: &Snapshot) -> Vec<String> {
    let line = |series: &tracing_latency::Series| {
        let labels = Vec::from_iter(series.labels().map(|(k, v)| format!("{k}={v}")));
        format!("{}{{{}}} {}", series.name(), labels.join(","), series.wall().count())
    };
    snapshot.series().iter().filter(|it| !it.wall().is_empty()).map(line).collect()
}

#[test]
fn a_label_gives_its_room_back_and_leaves_the_totals_the_history_and_the_metrics() {
    each_way_with(builder().group_by(["route", "status"]), |rig| {
        serve(rig, "/a", 200, 0);
        during(rig, Change::new().group_by(["route", "user"]), || {
            (0..12_000).for_each(|user| serve(rig, "/a", 200, user));
            assert_eq!(rig.series().len(), 10_001);
        });
        serve(rig, "/a", 502, 0);
        let right = [
            "request{otel.metric.overflow=true} 2001",
            "request{route=/a} 9999",
            "request{route=/a,status=200} 1",
            "request{route=/a,status=502} 1",
        ];
        assert_eq!(rig.totals("request"), (12_002, ms(12_002), ms(12_002)));
        assert_eq!(rig.losses(), [(Loss::LabelOverflow, 2001)]);
        // Cumulative metrics may have had all the calls of `{route=/a}` under their users.
        for (snapshot, exported) in [(rig.recorder.snapshot(), 3), (hour(rig), 4)] {
            assert_eq!(series(&snapshot), right);
            let metrics = text(&snapshot, Format::Prometheus);
            assert_eq!(metrics.matches("wall_seconds_count{").count(), exported);
            assert!(!metrics.contains("user="));
            let request = snapshot.get("request").unwrap();
            assert_eq!((request.started(), request.in_flight()), (12_002, 0));
            assert!(request.slowest().iter().flat_map(|it| it.labels()).all(|it| it.0 != "user"));
        }
    });
}

#[test]
fn a_reset_gives_back_the_room_of_all_label_sets_and_an_open_call_keeps_its_labels() {
    each_way_with(builder().group_by(["user"]).max_series(3), |rig| {
        for first in (0..3000).step_by(3) {
            (first..first + 3).for_each(|user| serve(rig, "/", 200, user));
            assert_eq!((rig.series().len(), rig.losses()), (3, vec![]));
            rig.recorder.reset();
        }
        serve(rig, "/", 200, 7);
        let open = request("/", 200, 7);
        for user in 0..5 {
            rig.recorder.reset();
            wait(rig, 2);
            drop(info_span!("other", user));
        }
        drop(open);
        assert_eq!(rig.series(), ["other{user=4} 1", "request{user=7} 1"]);
    });
}

#[test]
fn an_inherited_label_comes_off_the_calls_below_and_stays_on_its_own_span() {
    each_way_with(builder().group_by(["user"]).max_series(6), |rig| {
        let with_query = |user| request("/", 200, user).in_scope(|| drop(info_span!("query")));
        during(rig, Change::new().inherit(["user"]), || (0..3).for_each(with_query));
        (3..6).for_each(with_query);
        let requests = (0..6).map(|user| format!("request{{user={user}}} 1"));
        assert_eq!(rig.series(), Vec::from_iter(["query{} 6".into()].into_iter().chain(requests)));
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn the_spans_of_a_filter_keep_their_calls_and_take_no_room_from_others() {
    each_way_with(builder().inherit(["user"]).max_series(4), |rig| {
        during(rig, Change::new().filter("debug"), || {
            let _request = request("/", 200, 0).entered();
            (0..9).for_each(|n| drop(debug_span!("detail", otel.name = format!("detail {n}"))));
        });
        let overflow = "{otel.metric.overflow=true}";
        let details = [
            format!("(other names){overflow} 7"),
            "detail 0{} 1".into(),
            format!("detail 1{overflow} 1"),
        ];
        assert_eq!(rig.series()[..3], details);
        let before = rig.losses();
        request("/", 200, 0).in_scope(|| {
            (0..3).for_each(|n| drop(info_span!("query", otel.name = format!("query {n}"))));
        });
        assert_eq!(rig.series()[3..6], [0, 1, 2].map(|n| format!("query {n}{{user=0}} 1")));
        assert_eq!(rig.losses(), before);
    });
}

#[test]
fn thousands_of_different_changes_are_all_made_and_all_undone() {
    each_way_with(builder().group_by(["route"]).max_series(5), |rig| {
        for n in 0..2500 {
            let change = Change::new()
                .filter(&format!("debug,crate_{n}=trace"))
                .group_by(["route", "user", &format!("label_{n}")])
                .inherit([format!("inherited_{n}")])
                .fields(["status", &format!("field_{n}")])
                .budget(&format!("50.{n}%"));
            let call = |user| request("/a", 200, user).in_scope(|| drop(debug_span!("detail")));
            during(rig, change, || (0..4).for_each(|user| call(4 * n + user)));
            call(0);
        }
        assert_eq!(rig.series(), ["detail{} 10000", "request{route=/a} 12500"]);
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn on_and_off_keep_what_was_counted() {
    each_way_with(builder().standby(true), |rig| {
        for _ in 0..1100 {
            during(rig, Change::new().on(), || serve(rig, "/", 200, 0));
            serve(rig, "/", 200, 0);
        }
        rig.recorder.set(Change::new().on()).unwrap();
        during(rig, Change::new().off(), || serve(rig, "/", 200, 0));
        serve(rig, "/", 200, 0);
        assert_eq!(rig.series(), ["request{} 1101"]);
    });
}

#[test]
fn a_call_that_outlives_a_label_never_gives_its_value_to_a_later_one() {
    each_way(|rig| {
        let (known, late) = during(rig, Change::new().group_by(["user"]), || {
            serve(rig, "/", 200, 7);
            (request("/", 200, 7), info_span!("late", user = Empty))
        });
        for n in 0..100 {
            during(rig, Change::new().group_by(["status", &format!("label_{n}")]), || {
                drop(info_span!("other", status = n));
            });
        }
        // These take all the positions that are left.
        let labels = |from| (from..from + 15).map(|n| format!("last_{n}"));
        let change = Change::new().group_by(labels(0).chain(["route".into()])).inherit(labels(15));
        rig.recorder.set(change).unwrap();
        late.record("user", 8);
        drop((known, late));
        assert_eq!(rig.series(), ["late{} 1", "other{} 100", "request{} 2"]);
    });
}

#[test]
fn a_label_that_a_lasting_change_drops_stays_until_a_reset() {
    each_way(|rig| {
        let group_by = |label: &str| rig.recorder.set(Change::new().group_by([label]));
        group_by("user").unwrap();
        serve(rig, "/", 200, 7);
        (0..31).for_each(|n| group_by(&format!("label_{n}")).unwrap());
        let error = group_by("route").unwrap_err().to_string();
        assert!(
            error.contains("at most 32 different labels") && error.contains("reset"),
            "{error}"
        );
        assert_eq!(rig.series(), ["request{user=7} 1"]);
        rig.recorder.reset();
        group_by("route").unwrap();
        serve(rig, "/", 200, 7);
        assert_eq!(rig.series(), ["request{route=/} 1"]);
    });
}

#[test]
fn a_dropped_label_that_comes_back_for_a_while_stays_on_the_earlier_calls() {
    each_way_with(builder().group_by(["route"]), |rig| {
        serve(rig, "/a", 200, 0);
        rig.recorder.set(Change::new().group_by(["status"])).unwrap();
        during(rig, Change::new().group_by(["route"]), || serve(rig, "/b", 200, 0));
        serve(rig, "/a", 200, 0);
        let right = ["request{route=/a} 1", "request{route=/b} 1", "request{status=200} 1"];
        assert_eq!([rig.recorder.snapshot(), hour(rig)].map(|it| series(&it)), [right; 2]);

        rig.recorder.reset();
        during(rig, Change::new().group_by(["route"]), || serve(rig, "/b", 200, 0));
        assert_eq!(rig.series(), ["request{} 1"]);
    });
}

#[test]
fn a_dropped_inherited_label_that_comes_back_for_a_while_stays_on_the_earlier_calls_below() {
    each_way_with(builder().inherit(["user"]), |rig| {
        request("/", 200, 7).in_scope(|| drop(info_span!("query")));
        rig.recorder.set(Change::new().inherit(["route"])).unwrap();
        during(rig, Change::new().inherit(["user"]), || ());
        assert_eq!(rig.series(), ["query{user=7} 1", "request{user=7} 1"]);
    });
}

#[test]
fn a_dropped_span_that_comes_back_for_a_while_keeps_its_earlier_labels() {
    each_way_with(builder().filter("debug").group_by(["route"]), |rig| {
        let step = || drop(debug_span!("step", route = "/a"));
        step();
        rig.recorder.set(Change::new().filter("info")).unwrap();
        during(rig, Change::new().filter("debug"), step);
        assert_eq!(rig.series(), ["step{route=/a} 2"]);
    });
}

#[test]
fn a_label_stays_while_a_hidden_change_will_bring_it_back() {
    each_way(|rig| {
        rig.recorder.set(Change::new().group_by(["user"]).lasting(ms(100_000))).unwrap();
        serve(rig, "/", 200, 7);
        during(rig, Change::new().group_by(["route"]), || serve(rig, "/", 200, 7));
        assert_eq!(rig.series(), ["request{} 1", "request{user=7} 1"]);
        wait(rig, 40);
        assert_eq!(rig.series(), ["request{} 2"]);
    });
}

#[test]
fn past_64_changes_that_wait_one_more_is_refused() {
    each_way(|rig| {
        let set = |n: u64| rig.recorder.set(Change::new().filter("debug").lasting(ms(1000 - n)));
        (0..64).for_each(|n| set(n).unwrap());
        assert!(set(64).unwrap_err().to_string().contains("64 changes wait to be undone"));
        drop(debug_span!("detail"));
        wait(rig, 1);
        drop(debug_span!("detail"));
        assert_eq!(rig.series(), ["detail{} 1"]);
    });
}

#[test]
fn a_difference_can_span_the_end_of_a_label() {
    each_way_with(builder().group_by(["route"]), |rig| {
        let by_user = || Change::new().group_by(["route", "user"]);
        let earlier = during(rig, by_user(), || {
            (0..5).for_each(|user| serve(rig, "/a", 200, user));
            let earlier = rig.recorder.snapshot();
            serve(rig, "/a", 200, 9);
            earlier
        });
        serve(rig, "/b", 200, 0);
        let added = || series(&rig.recorder.snapshot().since(&earlier).unwrap());
        assert_eq!(added(), ["request{route=/a} 1", "request{route=/b} 1"]);
        during(rig, by_user(), || {
            serve(rig, "/a", 200, 0);
            assert_eq!(added(), ["request{route=/a} 2", "request{route=/b} 1"]);
        });
    });
}

#[test]
fn timers_with_labels_are_not_left_in_flight() {
    each_way(|rig| {
        let open = timer!(rig.recorder, "timer");
        let in_flight = || rig.get("timer").in_flight();
        during(rig, Change::new().group_by(["@thread"]), || {
            (0..3).for_each(|_| drop(timer!(rig.recorder, "timer")));
            assert_eq!(in_flight(), 1);
        });
        assert_eq!((in_flight(), rig.series()), (1, vec!["timer{} 3".to_owned()]));
        drop(open);
    });
}

#[test]
fn counts_stay_exact_while_labels_end_beside_busy_threads() {
    each_way_with(builder().group_by(["route"]), |rig| {
        rig.on_threads(4, |thread| match thread {
            0 => (0..100).for_each(|_| {
                during(rig, Change::new().group_by(["route", "user"]), std::thread::yield_now);
            }),
            _ => (0..20_000).for_each(|n| {
                drop(request("/a", 200, n % 20));
                drop(info_span!("job", route = "/b", user = n % 7));
            }),
        });
        wait(rig, 1);
        assert_eq!(["request", "job"].map(|name| rig.get(name).completed()), [60_000; 2]);
        assert!(rig.series().iter().all(|series| !series.contains("user")), "{:?}", rig.series());
    });
}

#[test]
fn values_leave_the_totals_and_the_history_even_those_of_a_call_that_was_open() {
    each_way_with(builder().fields(["tenant"]), |rig| {
        let login = || info_span!("login", tenant = "acme", password = "hunter2");
        let both = || [rig.recorder.snapshot(), hour(rig)].map(|it| text(&it, Format::Json));
        let open = during(rig, Change::new().fields(["*"]), || {
            (0..200).for_each(|n| login().in_scope(|| rig.pass(1 + n % 10)));
            assert!(both().iter().all(|json| json.contains("hunter2")));
            rig.recorder.flush().unwrap();
            login().in_scope(|| rig.pass(20));
            login()
        });
        assert!(both().iter().all(|json| !json.contains("hunter2") && json.contains("acme")));
        drop(open);
        assert!(both().iter().all(|json| !json.contains("hunter2") && json.contains("acme")));
        assert_eq!(rig.get("login").completed(), 202);
    });
}
