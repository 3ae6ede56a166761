//! Fields that become labels, and `otel.name`.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::field::{Empty, debug};
use tracing::{Span, info_span};
use tracing_latency::{Loss, scope};

use crate::rig::{Rig, builder, each_way_with, ms};

fn grouped(test: impl Fn(&Rig)) {
    each_way_with(builder().group_by(["route", "status"]), test);
}

/// A value whose `Debug` is this closure.
struct Formats<F>(F);

impl<F: Fn(&mut fmt::Formatter<'_>) -> fmt::Result> fmt::Debug for Formats<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0(f)
    }
}

fn formats(how: impl Fn(&mut fmt::Formatter<'_>) -> fmt::Result) -> impl fmt::Debug {
    Formats(how)
}

#[test]
fn a_label_set_is_one_series_whatever_the_order_and_types_of_its_fields() {
    grouped(|rig| {
        for _ in 0..2 {
            drop(info_span!("get", route = "/a", status = 200, user = 7));
            drop(info_span!("get", status = "200", route = %"/a"));
            drop(info_span!("get", route = "/a", status = Empty));
            drop(info_span!("get", route = "", status = true));
            drop(info_span!("get"));
        }
        let series = [
            "get{} 2",
            "get{route=,status=true} 2",
            "get{route=/a} 2",
            "get{route=/a,status=200} 4",
        ];
        assert_eq!(rig.series(), series);
        assert_eq!(rig.paths(), ["get 10"]);
    });
}

#[test]
fn the_last_value_wins_and_leaves_the_other_labels_alone() {
    grouped(|rig| {
        // Makes the first values a known series, which a span then starts out in.
        drop(info_span!("get", route = "/a"));
        for _ in 0..2 {
            let span = info_span!("get", route = "/a", status = Empty);
            span.record("status", 200);
            span.in_scope(|| _ = Span::current().record("status", 404));
            rig.elsewhere(move || _ = span.record("status", 500));
        }
        assert_eq!(rig.series(), ["get{route=/a} 1", "get{route=/a,status=500} 2"]);
        assert_eq!((rig.get("get").started(), rig.get("get").in_flight()), (3, 0));
    });
}

#[test]
fn labels_reach_neither_children_nor_entries_nor_the_next_span() {
    grouped(|rig| {
        info_span!("get", route = "/a").in_scope(|| drop(info_span!("query")));
        drop(info_span!("next", route = Empty));
        assert_eq!(rig.series(), ["get{route=/a} 1", "next{} 1", "query{} 1"]);
        let all = rig.recorder.snapshot().series();
        let with_entries = all.iter().filter(|series| !series.entry().is_empty());
        assert_eq!(Vec::from_iter(with_entries.map(|series| series.labels().count())), [0]);
    });
}

#[test]
fn other_fields_are_never_formatted() {
    grouped(|rig| {
        let forbidden = formats(|_| panic!("formatted"));
        let span = info_span!("get", route = "/a", body = ?forbidden);
        span.record("body", debug(&forbidden));
        tracing::error!(parent: &span, error = ?forbidden);
        drop(span);
        assert_eq!(rig.series(), ["get{route=/a} 1"]);
    });
}

#[test]
fn long_values_and_names_are_cut_between_characters_and_counted() {
    grouped(|rig| {
        let (long, kept) = ("€".repeat(100), "€".repeat(42));
        drop(info_span!("get", route = long));
        drop(info_span!("get", route = %long));
        drop(info_span!("get", otel.name = long));
        rig.recorder.record(&long, ms(1));
        let fits = "x".repeat(128);
        drop(info_span!("get", route = %fits));
        let (whole, cut) = (format!("get{{route={fits}}} 1"), format!("get{{route={kept}}} 2"));
        assert_eq!(rig.series()[..2], [whole, cut]);
        assert_eq!(rig.get(&kept).completed(), 2);
        assert_eq!(rig.losses(), [(Loss::TextCut, 4)]);
    });
}

#[test]
fn cutting_a_value_does_not_make_its_writes_fail() {
    grouped(|rig| {
        let unwraps = formats(|f| {
            (0..200).for_each(|_| f.write_str("x").unwrap());
            Ok(())
        });
        drop(info_span!("get", route = ?unwraps, work.backend = ?unwraps, work.bytes = ?unwraps));
        assert_eq!(rig.series(), [format!("get{{route={}}} 1", "x".repeat(128))]);
        assert_eq!(rig.losses(), [(Loss::TextCut, 2), (Loss::BadWork, 1)]);
    });
}

#[test]
fn a_value_may_time_things_and_take_snapshots_while_it_is_formatted() {
    grouped(|rig| {
        let scoped = formats(|f| {
            scope!(rig.recorder, "format");
            write!(f, "/{}", rig.recorder.snapshot().losses().iter().count())
        });
        let span = info_span!("get", route = ?scoped, status = Empty);
        let spanned = formats(|f| {
            f.write_str("2")?;
            drop(info_span!("look-up", route = "/inner"));
            span.record("route", "/b");
            f.write_str("00")
        });
        span.record("status", debug(spanned));
        drop(span);
        let series = ["format{} 1", "get{route=/b,status=200} 1", "look-up{route=/inner} 1"];
        assert_eq!(rig.series(), series);
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn a_value_that_panics_while_it_is_formatted_leaves_nothing_behind() {
    grouped(|rig| {
        let panics = formats(|f| f.write_str("half").map(|()| panic!("on purpose")));
        assert!(catch_unwind(AssertUnwindSafe(|| info_span!("early", route = ?panics))).is_err());
        let span = info_span!("late", route = "/a", status = Empty);
        let record = || _ = span.record("status", debug(&panics));
        assert!(catch_unwind(AssertUnwindSafe(record)).is_err());
        drop(span);
        drop(info_span!("next", status = 200));
        assert_eq!(rig.series(), ["late{route=/a} 1", "next{status=200} 1"]);
        assert!(rig.recorder.snapshot().get("early").is_none());
    });
}

#[test]
fn otel_name_renames_a_span_and_its_childrens_paths() {
    grouped(|rig| {
        for name in ["", "GET /a", "GET /b", "GET /a"] {
            info_span!("request", otel.name = name).in_scope(|| drop(info_span!("query")));
        }
        let paths = [
            "request 1",
            "request/query 1",
            "GET /a 2",
            "GET /a/query 2",
            "GET /b 1",
            "GET /b/query 1",
        ];
        assert_eq!(rig.paths(), paths);
    });
}

#[test]
fn a_late_otel_name_takes_the_whole_call_and_its_labels_along() {
    grouped(|rig| {
        drop(info_span!("request", route = "/a"));
        for _ in 0..2 {
            let span = info_span!("request", otel.name = Empty, route = "/a").entered();
            rig.pass(1);
            span.record("otel.name", "first guess");
            rig.elsewhere(|| drop(info_span!("elsewhere")));
            span.record("otel.name", "GET /a");
            assert_eq!((rig.get("request").in_flight(), rig.get("GET /a").in_flight()), (0, 1));
            info_span!("query").in_scope(|| rig.pass(20));
        }
        let series = ["GET /a{route=/a} 2", "elsewhere{} 2", "query{} 2", "request{route=/a} 1"];
        assert_eq!(rig.series(), series);
        assert_eq!(rig.totals("GET /a"), (2, ms(42), ms(42)));
        assert_eq!((rig.get("GET /a").started(), rig.get("request").started()), (2, 1));
        assert!(rig.paths().contains(&"GET /a/query 2".to_owned()));
        assert!(rig.recorder.snapshot().get("first guess").is_none());
    });
}

#[test]
fn children_and_entries_from_before_a_late_otel_name_keep_the_old_one() {
    grouped(|rig| {
        let span = info_span!("request", otel.name = Empty);
        span.in_scope(|| info_span!("route").in_scope(|| rig.pass(1)));
        span.record("otel.name", "GET /a");
        drop(span);
        assert_eq!(rig.paths(), ["request 0", "request/route 1", "GET /a 1"]);
        assert_eq!(rig.get("request").entry().count(), 1);
        assert_eq!(rig.totals("GET /a"), (1, ms(1), ms(1)));
    });
}
