//! `PER_ENTRY`: spans that are made once and entered at each use.

use tracing::field::Empty;
use tracing::{Span, error, info_span, trace_span};
use tracing_latency::{Builder, Loss};

use crate::rig::{Rig, builder, each_way, each_way_with, ms};

fn keeping() -> Builder {
    builder().per_entry("[linear],[block]")
}

fn forward(rig: &Rig, layers: &[&Span], millis: u64) {
    let _pass = info_span!("forward").entered();
    let _entered = Vec::from_iter(layers.iter().map(|layer| layer.enter()));
    rig.pass(millis);
}

#[test]
fn each_entry_is_a_call_under_whatever_the_thread_is_inside_of() {
    each_way_with(keeping(), |rig| {
        let (block, linear) =
            info_span!("load").in_scope(|| (info_span!("block"), info_span!("linear")));
        for millis in [1, 2, 3] {
            forward(rig, &[&block, &linear], millis);
            rig.pass(100);
        }
        linear.in_scope(|| rig.pass(4));
        assert_eq!(rig.totals("linear"), (4, ms(10), ms(10)));
        assert_eq!((rig.get("linear").in_flight(), rig.get("block").self_time()), (0, ms(0)));
        drop((block, linear));
        let mut paths = rig.paths();
        paths.sort();
        assert_eq!(
            paths,
            ["forward 3", "forward/block 3", "forward/block/linear 3", "linear 1", "load 1"]
        );
        assert_eq!((rig.get("linear").started(), rig.losses()), (4, vec![]));
    });
}

#[test]
fn candle_and_bevy_need_only_a_filter_and_are_not_switched_on_by_the_default() {
    let passes = |rig: &Rig| {
        let linear = trace_span!(target: "candle_transformers::models::with_tracing", "linear");
        let system = trace_span!(target: "bevy_ecs::system::function_system", "system");
        (0..2).for_each(|_| forward(rig, &[&system, &linear], 1));
    };
    each_way_with(builder().filter("trace"), |rig| {
        passes(rig);
        assert_eq!(rig.paths(), ["forward 2", "forward/system 2", "forward/system/linear 2"]);
    });
    each_way(|rig| {
        passes(rig);
        assert_eq!(rig.paths(), ["forward 2"]);
    });
    each_way_with(builder().filter("trace").per_entry("off"), |rig| {
        passes(rig);
        assert_eq!(rig.get("linear").completed(), 1);
    });
}

#[test]
fn an_entry_inside_an_entry_is_the_same_call_and_each_thread_has_its_own() {
    each_way_with(keeping(), |rig| {
        let linear = info_span!("linear");
        forward(rig, &[&linear, &linear], 1);
        linear.in_scope(|| rig.elsewhere(|| forward(rig, &[&linear], 2)));
        assert_eq!(rig.paths(), ["forward 2", "forward/linear 2", "linear 1"]);
        assert_eq!(rig.totals("linear"), (3, ms(5), ms(5)));
    });
}

#[test]
fn children_and_failures_belong_to_the_entry() {
    each_way_with(keeping(), |rig| {
        let linear = info_span!("linear");
        for pass in 0..3 {
            let (_pass, _layer) = (info_span!("forward").entered(), linear.enter());
            assert_eq!(Span::current().id(), linear.id());
            info_span!("matmul").in_scope(|| ());
            rig.elsewhere(|| info_span!(parent: &linear, "matmul").in_scope(|| ()));
            if pass == 1 {
                error!("overflow");
            }
        }
        assert_eq!(rig.paths(), ["forward 3", "forward/linear 3", "forward/linear/matmul 6"]);
        assert_eq!(rig.outcomes(), ["forward 3/0/0", "linear 2/1/0", "matmul 6/0/0"]);
    });
}

#[test]
fn each_entry_has_the_labels_name_and_work_that_its_span_has_by_then() {
    each_way_with(keeping().group_by(["index", "shape"]), |rig| {
        let linear =
            info_span!("linear", index = 7, shape = Empty, otel.name = "dense", work.flops = 10);
        linear.in_scope(|| rig.pass(1));
        linear
            .in_scope(|| _ = Span::current().record("shape", "wide").record("work.flops", "many"));
        linear.in_scope(|| rig.pass(1));
        linear.record("otel.name", "sparse").in_scope(|| rig.pass(1));
        let expected =
            ["dense{index=7} 1", "dense{index=7,shape=wide} 2", "sparse{index=7,shape=wide} 1"];
        assert_eq!(rig.series(), expected);
        assert_eq!(rig.stored("sparse", "work")["cells"].as_array().unwrap().len(), 1);
        assert_eq!(rig.losses(), [(Loss::BadWork, 1)]);
    });
}

#[test]
fn a_guard_that_is_forgotten_or_crosses_threads_is_a_counted_loss_and_harms_no_later_call() {
    each_way_with(keeping(), |rig| {
        let (linear, block) = (info_span!("linear"), info_span!("block"));
        let id = linear.id().unwrap();
        rig.dispatch.enter(&id);
        rig.elsewhere(|| rig.dispatch.exit(&id));
        forward(rig, &[&linear], 1);
        rig.elsewhere(|| std::mem::forget(block.enter()));
        drop(block);
        assert_eq!(rig.paths(), ["forward 1", "forward/linear 1"]);
        assert_eq!(rig.get("linear").in_flight(), 0);
        assert_eq!(rig.losses(), [(Loss::UnmatchedExit, 1), (Loss::NeverExited, 1)]);
    });
}

#[test]
fn without_the_setting_each_use_for_another_caller_is_counted_and_a_poll_is_not() {
    each_way(|rig| {
        let linear = info_span!("linear");
        (0..20).for_each(|_| forward(rig, &[&linear], 1));
        assert_eq!(rig.stored("linear", "reuses"), 19);

        let request = info_span!("request");
        let query = request.in_scope(|| info_span!("query"));
        (0..20).for_each(|_| request.in_scope(|| query.in_scope(|| rig.pass(1))));
        assert!(
            rig.stored("query", "reuses").is_null() && rig.stored("request", "reuses").is_null()
        );
    });
}
