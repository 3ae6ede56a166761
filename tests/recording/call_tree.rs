//! Which path a call is filed under, and whose self time a stretch of time is.

use tracing::{debug_span, info_span};
use tracing_latency::{Loss, scope, timer};
use tracing_subscriber::prelude::*;

use crate::rig::{Rig, Way, builder, each_way, each_way_with, ms};

#[test]
fn each_path_has_its_own_times_and_the_name_has_them_merged() {
    each_way(|rig| {
        let query = |millis| info_span!("query").in_scope(|| rig.pass(millis));
        info_span!("read").in_scope(|| (rig.pass(1), query(2), query(4)));
        info_span!("write").in_scope(|| query(50));
        assert_eq!(rig.paths(), ["read 1", "read/query 2", "write 1", "write/query 1"]);
        let tree = rig.recorder.snapshot().tree();
        assert_eq!(tree.find(&["read", "query"]).unwrap().wall().max(), Some(ms(4)));
        assert_eq!(tree.find(&["read"]).unwrap().self_time(), ms(1));
        assert_eq!(rig.totals("query"), (3, ms(56), ms(56)));
    });
}

#[test]
fn scopes_and_spans_nest_in_one_tree_and_timers_stay_out() {
    each_way(|rig| {
        {
            scope!(rig.recorder, "job");
            rig.pass(1);
            let _span = info_span!("load").entered();
            let _timer = timer!(rig.recorder, "wait");
            rig.pass(20);
            scope!(rig.recorder, "parse");
            rig.pass(300);
            info_span!("token").in_scope(|| rig.pass(4000));
        }
        let paths = ["job 1", "job/load 1", "job/load/parse 1", "job/load/parse/token 1"];
        assert_eq!(rig.paths(), paths);
        let own = ["job", "load", "parse", "token", "wait"].map(|name| rig.get(name).self_time());
        assert_eq!(own, [1, 20, 300, 4000, 0].map(ms));
        assert_eq!(rig.recorder.snapshot().tree().detached()[0].wall().sum(), ms(4320));
    });
}

#[test]
fn a_span_stays_under_a_scope_that_has_ended() {
    each_way(|rig| {
        let span = {
            scope!(rig.recorder, "spawn");
            info_span!("task")
        };
        {
            scope!(rig.recorder, "unrelated");
            rig.pass(1);
            span.in_scope(|| info_span!("step").in_scope(|| rig.pass(5)));
            drop(span);
        }
        assert_eq!(rig.paths(), ["spawn 1", "spawn/task 1", "spawn/task/step 1", "unrelated 1"]);
        assert_eq!(rig.get("unrelated").self_time(), ms(1));
    });
}

#[test]
fn a_child_that_runs_outside_its_explicit_parent_takes_no_self_time_from_it() {
    each_way(|rig| {
        let parent = info_span!("parent");
        parent.in_scope(|| rig.pass(1));
        info_span!("bystander").in_scope(|| {
            info_span!(parent: &parent, "child").in_scope(|| rig.pass(50));
            info_span!(parent: None, "root").in_scope(|| rig.pass(7));
        });
        drop(parent);
        assert_eq!(rig.paths(), ["parent 1", "parent/child 1", "bystander 1", "root 1"]);
        let own = ["parent", "child", "bystander", "root"].map(|name| rig.get(name).self_time());
        assert_eq!(own, [1, 50, 0, 7].map(ms));
    });
}

#[test]
fn following_from_a_span_is_not_being_its_child() {
    each_way(|rig| {
        let cause = info_span!("cause");
        info_span!("effect").follows_from(&cause);
        drop(cause);
        assert_eq!(rig.paths(), ["cause 1", "effect 1"]);
    });
}

#[test]
fn spans_may_exit_out_of_order() {
    each_way(|rig| {
        let a = info_span!("a").entered();
        rig.pass(1);
        let b = info_span!("b").entered();
        rig.pass(20);
        drop(a);
        rig.pass(300);
        drop(b);
        drop(info_span!("next"));
        assert_eq!(rig.paths(), ["a 1", "a/b 1", "next 1"]);
        assert_eq!(
            [rig.totals("a"), rig.totals("b")],
            [(1, ms(21), ms(21)), (1, ms(320), ms(320))]
        );
        assert_eq!([rig.get("a").self_time(), rig.get("b").self_time()], [ms(1), ms(320)]);
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn the_filter_picks_spans_by_level_and_target() {
    each_way_with(builder().filter("info,db=debug,noisy=off"), |rig| {
        info_span!("request").in_scope(|| {
            let _too_verbose = debug_span!("detail").entered();
            let _switched_off = info_span!(target: "noisy", "chatter").entered();
            rig.pass(2);
            debug_span!(target: "db::pool", "checkout").in_scope(|| rig.pass(30));
        });
        assert_eq!(rig.paths(), ["request 1", "request/checkout 1"]);
        assert_eq!(rig.get("request").self_time(), ms(2));
    });
}

/// A rig with a second layer, which has every span enabled.
fn beside_a_verbose_layer() -> Rig {
    let rig = Rig::new(Way::Layer, builder());
    let verbose = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
    let dispatch = tracing_subscriber::registry().with(verbose).with(rig.recorder.layer()).into();
    Rig { dispatch, ..rig }
}

#[test]
fn an_untimed_span_leads_to_its_nearest_timed_ancestor_from_any_thread() {
    let rig = beside_a_verbose_layer();
    rig.run(|| {
        let untimed =
            info_span!("request").in_scope(|| debug_span!("a").in_scope(|| debug_span!("b")));
        assert!(!untimed.is_disabled());
        rig.elsewhere(|| untimed.in_scope(|| drop(info_span!("contextual"))));
        drop(info_span!(parent: &untimed, "explicit"));
    });
    assert_eq!(rig.paths(), ["request 1", "request/contextual 1", "request/explicit 1"]);
    assert_eq!(rig.losses(), []);
}

#[test]
fn time_in_an_untimed_span_belongs_to_the_timed_one_below_in_any_order_of_exits() {
    let rig = beside_a_verbose_layer();
    rig.run(|| {
        let outer = info_span!("outer").entered();
        let untimed = debug_span!("untimed").entered();
        rig.pass(1);
        info_span!("inner").in_scope(|| rig.pass(20));
        rig.pass(300);
        drop(outer);
        rig.pass(4000);
        info_span!("late").in_scope(|| rig.pass(5));
        drop(untimed);
    });
    let own = ["outer", "inner", "late"].map(|name| rig.get(name).self_time());
    assert_eq!(own, [301, 20, 5].map(ms));
    assert_eq!(rig.paths(), ["outer 1", "outer/inner 1", "outer/late 1"]);
}

#[test]
fn recursion_folds_onto_the_first_call_of_the_name() {
    fn expression(rig: &Rig, depth: u32) {
        let _span = info_span!("expression").entered();
        rig.pass(1);
        match depth {
            0 => info_span!("number").in_scope(|| rig.pass(100)),
            _ => info_span!("term").in_scope(|| expression(rig, depth - 1)),
        }
    }
    each_way(|rig| {
        expression(rig, 3);
        assert_eq!(rig.paths(), ["expression 4", "expression/term 3", "expression/number 1"]);
        assert_eq!(rig.get("expression").wall().sum(), ms(104 + 103 + 102 + 101));
        assert_eq!(rig.get("expression").self_time(), ms(4));
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn very_deep_recursion_is_one_path_with_an_exact_count() {
    each_way(|rig| {
        // A registry scans its whole stack at each enter, which would take minutes at full depth.
        let depth = if rig.way == Way::Layer { 3000 } else { 100_000 };
        let mut stack = Vec::new();
        for _ in 0..depth {
            stack.push(info_span!("descend").entered());
            rig.pass(1);
        }
        assert_eq!(rig.get("descend").in_flight(), depth);
        stack.into_iter().rev().for_each(drop);
        assert_eq!(rig.paths(), [format!("descend {depth}")]);
        assert_eq!(rig.get("descend").wall().sum(), ms(depth * (depth + 1) / 2));
        assert_eq!((rig.get("descend").self_time(), rig.losses()), (ms(depth), vec![]));
    });
}

#[test]
fn the_subscriber_closes_a_very_long_chain_of_parents_without_recursing() {
    let rig = Rig::new(Way::Subscriber, builder());
    rig.run(|| {
        let last =
            (1..100_000).fold(info_span!("link"), |above, _| info_span!(parent: &above, "link"));
        assert_eq!(rig.get("link").completed(), 0);
        drop(last);
    });
    assert_eq!(rig.paths(), ["link 100000"]);
}

#[test]
fn calls_below_the_depth_cap_go_to_their_names_overflow_series() {
    each_way(|rig| {
        let enter = |level| info_span!("level", otel.name = format!("level {level}")).entered();
        let stack: Vec<_> = (1..=70).map(enter).collect();
        rig.pass(1);
        stack.into_iter().rev().for_each(drop);
        let paths = rig.paths();
        assert!(paths[63].ends_with("/level 63/level 64 1"));
        assert_eq!(
            paths[64..],
            Vec::from_iter((65..=70).map(|n| format!("(overflow) level {n} 1")))
        );
        assert_eq!(rig.get("level 70").self_time(), ms(1));
        assert_eq!(rig.losses(), [(Loss::PathOverflow, 6)]);
    });
}

#[test]
fn a_name_at_another_call_site_is_a_child_and_not_recursion() {
    struct Inner;
    impl Inner {
        #[tracing::instrument(skip_all)]
        fn run(rig: &Rig, depth: u32) {
            if depth == 0 { rig.pass(1) } else { Self::run(rig, depth - 1) }
        }
    }
    #[tracing::instrument(skip_all)]
    fn run(rig: &Rig) {
        rig.pass(280);
        (0..10).for_each(|_| Inner::run(rig, 1));
    }
    each_way(|rig| {
        Inner::run(rig, 0);
        run(rig);
        assert_eq!(rig.paths(), ["run 2", "run/run 20"]);
        let tree = rig.recorder.snapshot().tree();
        assert_eq!(tree.roots()[0].wall().sum(), ms(291));
        assert_eq!(tree.roots()[0].children()[0].wall().max(), Some(ms(1)));
    });
}
