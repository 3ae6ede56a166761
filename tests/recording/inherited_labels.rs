//! Labels that are not a call's own fields: `INHERIT`, `@site`, `@thread` and `@parent`.

use tracing::field::Empty;
use tracing::{debug_span, info_span};
use tracing_latency::{scope, timer};

use crate::rig::{Rig, builder, each_way_with, ms};

const BLOCK_LINE: u32 = line!() + 2;
fn block(rig: &Rig) {
    scope!(rig.recorder, "block");
}

fn on_thread(rig: &Rig, name: &str, work: impl FnOnce() + Send) {
    let named = std::thread::Builder::new().name(name.into());
    std::thread::scope(|scope| {
        named.spawn_scoped(scope, || rig.run(work)).unwrap().join().unwrap()
    });
}

#[test]
fn an_inherited_field_labels_its_span_and_every_call_below_it() {
    each_way_with(builder().inherit(["route"]).group_by(["method"]), |rig| {
        for (route, millis) in [("/fast", 1), ("/slow", 90), ("/fast", 2)] {
            let _request = info_span!("request", route, method = "GET").entered();
            let _untimed = debug_span!("untimed").entered();
            let spawned = {
                scope!(rig.recorder, "plan");
                info_span!("query")
            };
            rig.elsewhere(move || spawned.in_scope(|| rig.pass(millis)));
            drop(timer!(rig.recorder, "timer"));
        }
        info_span!("query").in_scope(|| ());
        let expected = [
            "plan{route=/fast} 2",
            "plan{route=/slow} 1",
            "query{} 1",
            "query{route=/fast} 2",
            "query{route=/slow} 1",
            "request{method=GET,route=/fast} 2",
            "request{method=GET,route=/slow} 1",
            "timer{} 3",
        ];
        assert_eq!(rig.series(), expected);
        let all = rig.recorder.snapshot().series();
        let mut slow =
            all.iter().filter(|it| it.name() == "query" && it.labels().eq([("route", "/slow")]));
        assert_eq!(slow.next().unwrap().wall().sum(), ms(90));
    });
}

#[test]
fn the_nearest_value_wins_and_one_that_comes_late_labels_what_closes_after_it() {
    each_way_with(builder().inherit(["tenant", "route"]), |rig| {
        let request = info_span!("request", route = "/a", tenant = Empty).entered();
        info_span!("auth").in_scope(|| ());
        let open = info_span!("open");
        request.record("tenant", 7);
        info_span!("proxy", route = "/b").in_scope(|| info_span!("send").in_scope(|| ()));
        drop((open, request));
        let expected = [
            "auth{route=/a} 1",
            "open{route=/a,tenant=7} 1",
            "proxy{route=/b,tenant=7} 1",
            "request{route=/a,tenant=7} 1",
            "send{route=/b,tenant=7} 1",
        ];
        assert_eq!(rig.series(), expected);
    });
}

#[test]
fn entries_of_a_kept_span_inherit_from_their_caller_and_pass_their_own_on() {
    each_way_with(builder().inherit(["seq", "layer"]).per_entry("[linear]"), |rig| {
        let linear = info_span!("linear", layer = 3);
        for seq in [8, 64] {
            let (_pass, _layer) = (info_span!("forward", seq).entered(), linear.enter());
            info_span!("matmul").in_scope(|| ());
        }
        let expected = [
            "forward{seq=64} 1",
            "forward{seq=8} 1",
            "linear{layer=3,seq=64} 1",
            "linear{layer=3,seq=8} 1",
            "matmul{layer=3,seq=64} 1",
            "matmul{layer=3,seq=8} 1",
        ];
        assert_eq!(rig.series(), expected);
    });
}

#[test]
fn the_site_parts_calls_that_share_a_name() {
    each_way_with(builder().group_by(["@site"]), |rig| {
        let first = line!() + 1;
        info_span!("run").in_scope(|| ());
        info_span!("run").in_scope(|| ());
        block(rig);
        drop(timer!(rig.recorder, "timer"));
        rig.recorder.record("given", ms(1));
        let at = |name, line| format!("{name}{{@site={}:{}}} 1", file!(), line);
        let expected = [
            at("block", BLOCK_LINE),
            "given{} 1".into(),
            at("run", first),
            at("run", first + 1),
            at("timer", first + 3),
        ];
        assert_eq!(rig.series(), expected);
    });
}

#[test]
fn the_thread_is_the_one_that_last_ran_the_call_and_not_the_one_that_closed_it() {
    each_way_with(builder().group_by(["@thread"]), |rig| {
        let task = info_span!("task");
        on_thread(rig, "first", || task.in_scope(|| block(rig)));
        on_thread(rig, "second", || task.in_scope(|| drop(timer!(rig.recorder, "timer"))));
        on_thread(rig, "third", || drop(task));
        assert_eq!(
            rig.series(),
            ["block{@thread=first} 1", "task{@thread=second} 1", "timer{@thread=second} 1"]
        );
    });
}

#[test]
fn the_parent_is_the_name_of_the_nearest_timed_ancestor() {
    each_way_with(builder().group_by(["@Parent"]), |rig| {
        let query = || info_span!("query").in_scope(|| ());
        info_span!("read").in_scope(|| debug_span!("untimed").in_scope(query));
        info_span!("write", otel.name = "put").in_scope(query);
        query();
        let expected =
            ["put{} 1", "query{} 1", "query{@parent=put} 1", "query{@parent=read} 1", "read{} 1"];
        assert_eq!(rig.series(), expected);
    });
}
