//! Past each cap, counts by name stay exact and the report says what overflowed.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Loss, Series, scope};

use crate::rig::{Rig, Way, builder, each_way, each_way_with, ms};

#[test]
fn label_sets_are_capped_over_all_threads() {
    each_way_with(builder().group_by(["user"]).max_series(100), |rig| {
        rig.on_threads(8, |thread| {
            (0..12_500).for_each(|n| drop(info_span!("get", user = thread * 12_500 + n)));
        });
        let (overflow, own): (Vec<_>, Vec<_>) =
            rig.recorder.snapshot().series().into_iter().partition(Series::is_overflow);
        assert_eq!((own.len(), overflow.len(), overflow[0].wall().count()), (100, 1, 99_900));
        assert_eq!(rig.get("get").completed(), 100_000);
        assert_eq!(rig.losses(), [(Loss::LabelOverflow, 99_900)]);
    });
}

#[test]
fn each_name_has_its_own_overflow_series_and_known_label_sets_go_on() {
    each_way_with(builder().group_by(["user"]).max_series(1), |rig| {
        for user in [1, 2, 3, 1] {
            drop(info_span!("get", user));
            drop(info_span!("put", user));
        }
        rig.elsewhere(|| drop(info_span!("get", user = 1)));
        let series = [
            "get{otel.metric.overflow=true} 2",
            "get{user=1} 3",
            "put{otel.metric.overflow=true} 4",
        ];
        assert_eq!(rig.series(), series);
    });
}

#[test]
fn values_that_get_replaced_use_up_no_series() {
    each_way_with(builder().group_by(["state"]).max_series(1), |rig| {
        (0..10).for_each(|state| _ = info_span!("job", state).record("state", "done"));
        assert_eq!((rig.series(), rig.losses()), (vec!["job{state=done} 10".into()], vec![]));
    });
}

#[test]
fn paths_past_the_cap_keep_their_name_and_self_time() {
    each_way_with(builder().max_series(1), |rig| {
        let query = || info_span!("query").in_scope(|| info_span!("row").in_scope(|| rig.pass(2)));
        info_span!("read").in_scope(query);
        info_span!("write").in_scope(query);
        let paths = ["read 1", "read/query 1", "write 1", "(overflow) query 1", "(overflow) row 2"];
        assert_eq!(rig.paths(), paths);
        assert_eq!((rig.get("query").completed(), rig.get("row").self_time()), (2, ms(4)));
        assert_eq!(rig.losses(), [(Loss::PathOverflow, 3)]);
    });
}

#[test]
fn run_time_names_past_the_cap_share_one_series_and_names_in_the_source_never_do() {
    each_way_with(builder().max_series(2), |rig| {
        ["a", "b", "c", "d", "a"].into_iter().for_each(|name| rig.recorder.record(name, ms(1)));
        drop(info_span!("request", otel.name = "early"));
        info_span!("request", otel.name = tracing::field::Empty).record("otel.name", "late");
        drop(info_span!("in the source"));
        let others = "(other names){otel.metric.overflow=true} 4";
        assert_eq!(rig.series(), [others, "a{} 2", "b{} 1", "in the source{} 1"]);
        assert_eq!(rig.losses(), [(Loss::NameOverflow, 4)]);
    });
}

#[test]
fn threads_that_get_no_memory_of_their_own_get_the_same_figures() {
    let series = |budget| {
        let recorder = builder().max_memory(budget).build().unwrap();
        let all_alive = std::sync::Barrier::new(4);
        let record = |thread: u64| {
            for (name, step) in (0..10).flat_map(|name| (0..600).map(move |step| (name, step))) {
                let duration = Duration::from_nanos(10_000 + 150 * step + thread);
                let name = name.to_string();
                let sample = recorder.sample(&name, duration);
                if step % 7 == 0 { sample.failed() } else { sample }.record();
            }
            all_alive.wait();
        };
        std::thread::scope(|scope| (0..4).for_each(|n| _ = scope.spawn(move || record(n))));
        let snapshot = recorder.snapshot();
        assert!(snapshot.losses().is_empty());
        assert_eq!(snapshot.get("9").unwrap().started(), 2400);
        snapshot.series()
    };
    assert_eq!(series(1_000_000), series(1 << 30));
}

#[test]
fn at_the_memory_limit_new_label_sets_and_paths_overflow_and_say_why() {
    each_way_with(builder().group_by(["user"]).max_memory(1_000_000), |rig| {
        (0..2000).for_each(|user| info_span!("get", user).in_scope(|| rig.pass(1)));
        info_span!("get", user = 0).in_scope(|| drop(info_span!("new path")));
        assert_eq!(rig.totals("get"), (2001, ms(2000), ms(2000)));
        assert!(rig.series().contains(&"get{user=0} 2".to_owned()));
        assert_eq!(rig.paths(), ["get 2001", "(overflow) new path 1"]);

        let all = rig.recorder.snapshot().series();
        let overflowed = all.iter().find(|series| series.is_overflow()).unwrap().wall().count();
        assert!((1000..1990).contains(&overflowed), "{overflowed}");
        let (labels, memory) =
            ((Loss::LabelOverflow, overflowed), (Loss::MemoryLimit, overflowed + 1));
        assert_eq!(rig.losses(), [labels, (Loss::PathOverflow, 1), memory]);
    });
}

#[test]
fn a_full_span_table_counts_what_it_turns_away_and_recovers() {
    const ROOM: u64 = (1 << 21) - 1;
    each_way(|rig| {
        // Scopes fill the same table as spans, and take no room in a registry.
        let hold = || {
            scope!(let scope = rig.recorder, "held");
            scope
        };
        let held: Vec<_> = (0..ROOM).map(|_| hold()).collect();
        assert_eq!(rig.losses(), []);
        drop(hold());
        let refused = info_span!(parent: None, "refused");
        refused.clone().in_scope(|| rig.pass(1));
        drop(refused);
        held.into_iter().rev().for_each(drop);

        info_span!("later").in_scope(|| rig.pass(2));
        assert_eq!(rig.paths(), [format!("held {ROOM}"), "later 1".to_owned()]);
        assert_eq!(rig.losses(), [(Loss::TableFull, 2)]);
    });
}

#[test]
fn finished_children_never_take_the_slots_that_open_spans_need() {
    let rig = Rig::new(Way::Subscriber, builder());
    let task = |_| {
        let task = info_span!("task");
        task.in_scope(|| (0..4).for_each(|_| drop(info_span!("child"))));
        task
    };
    rig.run(|| drop(Vec::from_iter((0..700_000).map(task))));
    assert_eq!(rig.recorder.snapshot().get("child").unwrap().completed(), 2_800_000);
    assert!(matches!(rig.losses()[..], [(Loss::DetailDropped, _)]), "{:?}", rig.losses());
}
