//! Recorders share nothing, even on one thread or in one subscriber.

use tracing::subscriber::with_default;
use tracing::{debug_span, info_span};
use tracing_latency::{Loss, scope};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

use crate::rig::{Rig, WAYS, Way, builder, each_way_with, ms};

#[test]
fn two_layers_in_one_subscriber_each_follow_their_own_filter() {
    let [wide, narrow] = ["debug", "info"].map(|f| Rig::new(Way::Layer, builder().filter(f)));
    with_default(registry().with(wide.recorder.layer()).with(narrow.recorder.layer()), || {
        for _ in 0..20 {
            let _outer = info_span!("outer").entered();
            debug_span!("detail").in_scope(|| drop(info_span!("inner")));
            (0..2).for_each(|_| drop(debug_span!("detail")));
        }
    });
    assert_eq!(wide.paths(), ["outer 20", "outer/detail 60", "outer/detail/inner 20"]);
    assert_eq!(narrow.paths(), ["outer 20", "outer/inner 20"]);
}

#[test]
fn subscribers_that_take_turns_on_one_thread_see_only_their_own_spans() {
    let step = |rig: &Rig| rig.run(|| info_span!("step").in_scope(|| rig.pass(1)));
    for (one, other) in WAYS.into_iter().flat_map(|one| WAYS.map(|other| (one, other))) {
        let [first, second] = [one, other].map(|way| Rig::new(way, builder()));
        first.run(|| {
            let _open = info_span!("first").entered();
            (0..3).for_each(|_| [&first, &second, &second].into_iter().for_each(step));
        });
        assert_eq!(first.paths(), ["first 1", "first/step 3"]);
        drop(first);

        let third = Rig::new(one, builder());
        [&third, &second].into_iter().for_each(step);
        assert_eq!((second.paths(), third.paths()), (vec!["step 7".into()], vec!["step 1".into()]));
        assert_eq!(second.totals("step"), (7, ms(7), ms(7)));
    }
}

#[test]
fn one_recorder_takes_spans_from_two_registries_that_issue_the_same_ids() {
    let rig = Rig::new(Way::Layer, builder());
    let a = rig.run(|| info_span!("a"));
    let b = with_default(registry().with(rig.recorder.layer()), || info_span!("b"));
    assert_eq!(a.id(), b.id());
    a.in_scope(|| rig.pass(1));
    b.in_scope(|| rig.pass(20));
    drop((a, b));
    assert_eq!([rig.totals("a"), rig.totals("b")], [(1, ms(1), ms(1)), (1, ms(21), ms(20))]);
}

#[test]
fn spans_that_are_open_when_their_layer_goes_are_counted_as_abandoned() {
    let rig = Rig::new(Way::Layer, builder());
    let (layer, handle) = tracing_subscriber::reload::Layer::new(rig.recorder.layer());
    with_default(registry().with(layer), || {
        let open = info_span!("open").entered();
        handle.reload(rig.recorder.layer()).unwrap();
        drop(info_span!("after"));
        drop(open);
    });
    assert_eq!((rig.paths(), rig.losses()), (vec!["after 1".into()], vec![(Loss::Abandoned, 1)]));
}

#[test]
fn a_recorder_that_is_off_records_nothing() {
    each_way_with(builder().enabled(false), |rig| {
        info_span!("span").in_scope(|| {
            scope!(rig.recorder, "scope");
        });
        rig.recorder.record("record", ms(1));
        assert!(!rig.recorder.is_enabled() && rig.recorder.snapshot().summaries().is_empty());
    });
}
