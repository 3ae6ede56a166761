//! Spans that outlive their calls, or stay entered while they wait.

use tracing::{Span, info_span};
use tracing_latency::{FindingKind, Format};

use crate::rig::{Rig, Way, each_way};

fn table(rig: &Rig) -> String {
    let mut out = Vec::new();
    rig.recorder.snapshot().write(Format::Text, &mut out).unwrap();
    Vec::from_iter(String::from_utf8(out).unwrap().split_whitespace()).join(" ")
}

fn is_stuck(rig: &Rig) -> bool {
    rig.recorder.snapshot().findings().iter().any(|it| it.kind() == FindingKind::Stuck)
}

fn request() -> Span {
    info_span!("request")
}

/// A request whose handler spawns a task. Gives the spans of both.
fn request_that_spawns(rig: &Rig) -> (Span, Span) {
    let request = request();
    let task =
        request.in_scope(|| info_span!("handler").in_scope(|| (rig.pass(1), info_span!("task")).1));
    task.in_scope(|| ());
    (request, task)
}

#[test]
fn requests_that_leave_a_child_behind_are_not_stuck() {
    each_way(|rig| {
        (0..1000)
            .for_each(|_| request().in_scope(|| info_span!("handler").in_scope(|| rig.pass(1))));
        let tasks = Vec::from_iter((0..50).map(|_| request_that_spawns(rig).1));
        rig.pass(5000);
        assert!(!is_stuck(rig), "{}", table(rig));
        let counted = if rig.way == Way::Subscriber { 1050 } else { 1000 };
        assert_eq!(["request", "handler"].map(|name| rig.get(name).completed()), [counted; 2]);
        let is_explained = table(rig).contains("task keeps 50 calls of request open");
        assert_eq!(is_explained, rig.way == Way::Layer, "{}", table(rig));

        drop(tasks);
        assert_eq!(rig.totals("request").0, 1050);
        assert_eq!(rig.get("request").wall().max(), Some(crate::rig::ms(1)));
        assert_eq!(
            rig.paths(),
            ["request 1050", "request/handler 1050", "request/handler/task 50"]
        );
    });
}

#[test]
fn requests_that_wait_for_a_spawned_child_that_hangs_are() {
    each_way(|rig| {
        (0..1000).for_each(|_| drop(request_that_spawns(rig)));
        let _hanging = Vec::from_iter((0..50).map(|_| request_that_spawns(rig)));
        rig.pass(5000);
        assert!(is_stuck(rig));
        assert_eq!(rig.get("request").completed(), 1000);
    });
}

#[test]
fn a_guard_that_is_held_across_an_await_is_named_with_its_place() {
    for is_in_turn in [true, false] {
        each_way(|rig| {
            let (enter, line) = (|| info_span!("load").entered(), line!());
            for _ in 0..5 {
                let (first, second) = (enter(), enter());
                rig.pass(1);
                drop(if is_in_turn { (second, first) } else { (first, second) });
            }
            let words =
                format!("the guard of load ({}:{line}) seems to be held across an .await", file!());
            assert_eq!(table(rig).contains(&words), !is_in_turn, "{}", table(rig));
        });
    }
}

#[test]
fn a_span_that_an_actor_enters_later_is_named_with_the_cure() {
    for is_a_root in [true, false] {
        each_way(|rig| {
            for _ in 0..5 {
                let send = || info_span!("send").in_scope(|| (rig.pass(1), Span::current()).1);
                let message = if is_a_root { send() } else { info_span!("request").in_scope(send) };
                rig.pass(300);
                // A future is entered for its poll, and for its drop.
                info_span!("actor")
                    .in_scope(|| (0..2).for_each(|_| message.in_scope(|| rig.pass(1))));
            }
            let table = table(rig);
            assert!(
                table.contains("spans of send (") && table.contains("tracing_latency::timed"),
                "{table}"
            );
        });
    }
}

#[test]
fn a_task_that_is_polled_after_a_long_wait_is_not() {
    each_way(|rig| {
        for _ in 0..5 {
            let (spawned, hosted) = (info_span!("spawned"), info_span!("hosted"));
            let connection = info_span!("connection");
            for _ in 0..3 {
                spawned.in_scope(|| ());
                connection.in_scope(|| hosted.in_scope(|| ()));
                rig.pass(300);
            }
        }
        assert!(!table(rig).contains("entered again elsewhere"));
    });
}
