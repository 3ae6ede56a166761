//! What must take no memory, or no more as time goes on.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::{scope, timer};

use crate::counting::{measure, together};
use crate::rig::{self, Rig, Way, builder, each_way, each_way_with};

const SPANS: u64 = if cfg!(debug_assertions) { 200_000 } else { 10_000_000 };

#[test]
fn a_warm_path_never_allocates_however_long_it_runs() {
    each_way_with(builder().group_by(["route", "status"]), |rig| {
        let request = |n: u64| {
            let span =
                info_span!("request", route = "/a", status = tracing::field::Empty).entered();
            let _timer = timer!(rig.recorder, "timer");
            scope!(rig.recorder, "scope");
            (0..4).for_each(|_| info_span!("query").in_scope(|| rig.pass(n % 10)));
            rig.recorder.record("record", rig::ms(n % 10));
            span.record("status", 200 + n % 2);
        };
        (0..1000).for_each(request);
        assert_eq!(measure(|| (0..SPANS / 5).for_each(request)), (0, 0));
        assert_eq!(rig.get("query").completed(), 4000 + SPANS / 5 * 4);
    });
}

#[test]
fn short_calls_keep_within_the_budget_too() {
    const BUDGET: usize = 1_000_000;
    let rig = Rig::new(Way::Subscriber, builder().max_memory(BUDGET));
    let (bytes, _) = measure(|| {
        for (ns, name) in (0..1024).step_by(64).flat_map(|ns| (0..100).map(move |n| (ns, n))) {
            rig.recorder.record(&name.to_string(), Duration::from_nanos(ns));
        }
    });
    assert!(bytes < BUDGET as isize, "{bytes}");
    assert_eq!((rig.get("99").completed(), rig.losses()), (16, vec![]));
}

#[test]
fn memory_follows_the_threads_alive_at_once() {
    each_way(|rig| {
        let work = || {
            scope!(rig.recorder, "work");
        };
        // Enough for the series to have its full list of recent calls.
        let (first_400, _) = measure(|| (0..100).for_each(|_| together(rig, 4, work)));
        let (next_400, _) = measure(|| (0..100).for_each(|_| together(rig, 4, work)));
        // Starting a thread frees a little before that thread has its account.
        let (unseen, _) = measure(|| (0..100).for_each(|_| together(rig, 4, || ())));
        assert!(next_400 - unseen < 400, "{first_400}, {next_400} less {unseen}");
        assert_eq!(rig.get("work").completed(), 800);
    });
}

#[test]
fn an_open_root_does_not_grow_with_its_children() {
    each_way(|rig| {
        let children = (SPANS / 4).min(1_000_000);
        let _root = info_span!("root").entered();
        let child = |_| info_span!("child").in_scope(|| rig.pass(1));
        let (bytes, _) = measure(|| (0..children).for_each(child));
        assert!(bytes < 100_000, "{bytes} bytes");
        assert_eq!(rig.paths(), ["root 0".to_owned(), format!("root/child {children}")]);
    });
}

#[test]
fn values_and_names_past_their_caps_take_no_memory() {
    each_way_with(builder().group_by(["user"]).max_series(100), |rig| {
        let call = |user: u64| {
            drop(info_span!("get", user));
            rig.recorder.record(&user.to_string(), rig::ms(1));
        };
        // Enough for the overflow series to become hot.
        (100_000..105_000).for_each(call);
        assert_eq!(measure(|| (105_000..115_000).for_each(call)).0, 0);
        assert_eq!(rig.get("get").completed(), 15_000);
    });
}

#[test]
fn exits_on_another_thread_do_not_pile_up_on_the_one_that_entered() {
    // A registry keeps such entries for ever, so only our own subscriber can be flat.
    let rig = &Rig::new(Way::Subscriber, builder());
    rig.run(|| {
        let cross = || {
            let spans = Vec::from_iter((0..50).map(|_| info_span!(parent: None, "crossed")));
            let guards = Vec::from_iter(spans.iter().map(tracing::Span::enter));
            let guards = std::sync::Mutex::new(guards);
            together(rig, 1, || guards.lock().unwrap().clear());
        };
        (0..5).for_each(|_| cross());
        let (bytes, _) = measure(|| (0..200).for_each(|_| cross()));
        assert!(bytes < 40_000, "{bytes} bytes");
    });
}

#[test]
fn eight_threads_of_a_thousand_names_take_a_tenth_of_dense_histograms() {
    let rig = Rig::new(Way::Subscriber, builder());
    // In steps that touch every chunk of buckets from 10 to 100 µs.
    let durations = std::iter::successors(Some(10_000), |ns| Some(ns + ns / 32));
    let durations = Vec::from_iter(durations.take_while(|&ns| ns <= 100_000));
    let record = |name: u32| {
        let name = name.to_string();
        durations.iter().for_each(|&ns| rig.recorder.record(&name, Duration::from_nanos(ns)));
    };
    let (bytes, _) = measure(|| together(&rig, 8, || (0..1000).for_each(record)));
    println!("{bytes} bytes");
    assert!(bytes < 8000 * 229_000 / 10, "{bytes} bytes");
    let all = rig.recorder.snapshot().summaries();
    assert_eq!((all.len(), rig.losses()), (1000, vec![]));
    assert!(all.iter().all(|name| name.completed() == 8 * durations.len() as u64));
}

#[test]
fn threads_that_end_inside_a_span_leave_nothing_behind() {
    let rig = &Rig::new(Way::Subscriber, builder());
    rig.run(|| {
        let cross = |_| {
            let (span, guard) = (info_span!("crossed"), std::sync::OnceLock::new());
            together(rig, 1, || drop(guard.set(span.enter())));
        };
        (0..10).for_each(cross);
        let (bytes, _) = measure(|| (0..200).for_each(cross));
        let (unseen, _) = measure(|| (0..200).for_each(|_| together(rig, 1, || ())));
        assert!(bytes - unseen < 10_000, "{bytes} bytes less {unseen}");
    });
}

#[test]
fn known_labels_take_no_memory_in_an_open_span_whatever_their_order() {
    each_way_with(builder().group_by(["route", "status"]), |rig| {
        let labelled = |()| info_span!("request", status = 200, route = "/a");
        drop([(); 40].map(|()| info_span!("makes room")));
        (0..10).for_each(|_| drop(labelled(())));
        let mut open = None;
        assert_eq!(measure(|| open = Some([(); 40].map(labelled))), (0, 0));
        drop(open);
        assert!(rig.series().contains(&"request{route=/a,status=200} 50".into()));
    });
}
