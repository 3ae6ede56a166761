//! A span that only we ask for leaves `Span::current()` to the log's span around it, and is still
//! timed. The notation is [`stack`](crate::stack)'s.

use std::pin::pin;
use std::task::{Context, Waker};

use tracing::field::Empty;
use tracing::{Instrument, Span, error_span, info_span, warn_span};
use tracing_latency::{Node, Snapshot};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry, reload};

use crate::child::{Ended, Program, completed, program};

tests! {
    the_log_keeps_a_late_field_and_a_tasks_context,
    no_stack_changes_its_log,
    random_programs_get_the_same_log_and_the_same_tree,
    a_child_that_outlives_our_span_still_inherits_from_it,
    a_carried_task_that_starts_late_still_hangs_under_our_span,
    #[cfg(feature = "tower")]
    the_request_layer_leaves_the_current_span_and_still_gets_its_status,
    a_field_that_panics_leaves_no_span_open,
    a_span_that_the_log_had_before_a_reload_stays_its_own,
    a_guard_that_changes_threads_leaves_nothing_open,
    outside_the_logs_spans_ours_is_current,
    a_span_with_an_empty_field_that_we_read_stays_current_and_warns,
    spans_of_one_name_are_told_apart_by_their_targets,
    the_warning_comes_while_the_program_runs,
    a_blocked_stderr_does_not_hold_up_the_span,
}

pub fn step(word: &str) {
    match word {
        "random" => (0..300).for_each(|seed| random_steps(&mut fastrand::Rng::with_seed(seed), 0)),
        "late_status" => error_span!("request", status = Empty).in_scope(late_status),
        "late_status_alone" => {
            drop(warn_span!("alert").entered());
            late_status();
        }
        "twins" => {
            let _outer = error_span!(target: "outer", "request").entered();
            drop(info_span!(target: "inner", "request", otel.name = Empty).entered());
        }
        "outliving_child" => {
            let child = error_span!("request")
                .in_scope(|| info_span!("load", route = "/a").in_scope(|| info_span!("task")));
            child.in_scope(|| tracing::error!("late"));
        }
        "carried" => {
            let task = || tracing_latency::carry_once(|| drop(info_span!("task").entered()));
            let task = error_span!("request").in_scope(|| info_span!("load").in_scope(task));
            std::thread::spawn(task).join().unwrap();
        }
        #[cfg(feature = "tower")]
        "request_layer" => error_span!("outer", tenant = Empty).in_scope(|| {
            use tower_layer::Layer;
            use tower_service::Service;

            let handler = async || {
                Span::current().record("tenant", "acme");
                tracing::warn!("handled");
            };
            let app = axum::Router::new().route("/", axum::routing::get(handler));
            let mut app = tracing_latency::tower::RequestLayer::with_path().layer(app);
            let answer = pin!(app.call(http::Request::new(String::new())));
            assert!(answer.poll(&mut Context::from_waker(Waker::noop())).is_ready());
        }),
        "panicking_field" => {
            struct Broken;
            impl std::fmt::Debug for Broken {
                fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    panic!("as planned")
                }
            }

            let load = || info_span!("load").in_scope(|| info_span!("user", cart = ?Broken));
            assert!(std::panic::catch_unwind(|| error_span!("request").in_scope(load)).is_err());
        }
        "reload" => across_a_reload(),
        "moving_guards" => {
            error_span!("request").in_scope(|| {
                for _ in 0..100 {
                    let span = info_span!("moved");
                    let guard = span.enter();
                    std::thread::scope(|threads| drop(threads.spawn(|| drop(guard))));
                    // It is no parent any more, so its close need not wait for this one.
                    let next = warn_span!("next");
                    drop(span);
                    let snapshot = tracing_latency::Recorder::global().snapshot();
                    assert!(snapshot.get("moved").is_none_or(|moved| moved.in_flight() == 0));
                    next.in_scope(|| tracing::error!("after the move"));
                }
            });
        }
        _ => panic!("there is no step {word:?}"),
    }
}

fn late_status() {
    let _load = info_span!("load", status = Empty, size = 3).entered();
    Span::current().record("status", 200);
}

/// Spans of the log's and of ours, nested at random, with all that a program does with the current one.
fn random_steps(random: &mut fastrand::Rng, depth: u32) {
    for _ in 0..random.u32(1..4) {
        let (choice, number) = (random.u32(if depth == 0 { 0..1 } else { 0..7 }), random.u8(..));
        let mut deeper = || (depth < 5).then(|| random_steps(random, depth + 1));
        match choice {
            0 => _ = warn_span!("theirs", number, late = Empty).in_scope(deeper),
            1 => _ = info_span!("ours", number).in_scope(deeper),
            2 => {
                let twice = info_span!("twice");
                twice.in_scope(|| twice.in_scope(&mut deeper));
                twice.in_scope(deeper);
            }
            3 => _ = Span::current().record("late", number),
            4 => {
                let task = async { tracing::warn!(number, "in a task") }.in_current_span();
                let poll = || pin!(task).poll(&mut Context::from_waker(Waker::noop())).is_ready();
                assert!(std::thread::scope(|threads| threads.spawn(poll).join().unwrap()));
            }
            5 => {
                let [first, second] = [(); 2].map(|()| info_span!("out of order").entered());
                drop(first);
                deeper();
                drop(second);
            }
            _ => tracing::warn!(number, current = Span::current().metadata().map(|it| it.name())),
        }
    }
}

fn across_a_reload() {
    let (filter, handle) = reload::Layer::new(LevelFilter::INFO);
    let log = fmt::layer().without_time().with_ansi(false).with_filter(filter);
    registry().with(log).with(tracing_latency::layer()).init();
    let connection = |number| info_span!("connection", number, late = Empty);
    let before = connection(1);
    handle.reload(LevelFilter::WARN).unwrap();
    for span in [before, connection(2)] {
        let _request = error_span!("request", late = Empty).entered();
        let _connection = span.enter();
        let _load = info_span!("load").entered();
        Span::current().record("late", true);
        tracing::error!("inside");
    }
}

fn beside_a_quiet_log(steps: &str) -> Program {
    program(&format!("layer {steps}")).env("RUST_LOG", "warn").set("OUTPUT", "run.json")
}

/// Runs it switched on, once its log is seen to be as when switched off.
#[track_caller]
fn with_the_same_log(start: impl Fn() -> Program) -> Ended {
    let [off, on] = [start().switch("off").run(), start().run()];
    assert!(!off.stdout.is_empty() && on.warnings().is_empty(), "{on:#?}");
    let difference = off.stdout.lines().zip(on.stdout.lines()).find(|(off, on)| off != on);
    assert_eq!((difference, off.stdout.len()), (None, on.stdout.len()));
    on
}

/// Each path of the call tree, with its labels and its count.
fn paths(snapshot: &Snapshot) -> Vec<String> {
    fn add(node: &Node, above: &str, paths: &mut Vec<String>) {
        let path = format!("{above}{}", node.name());
        let sets = if node.label_sets().is_empty() { std::slice::from_ref(&**node) } else { node.label_sets() };
        for set in sets {
            let labels = String::from_iter(set.labels().map(|(name, value)| format!(" {name}={value}")));
            paths.push(format!("{path}{labels} {}", set.wall().count()));
        }
        node.children().iter().for_each(|child| add(child, &format!("{path}/"), paths));
    }

    let mut paths = Vec::new();
    snapshot.tree().roots().iter().for_each(|root| add(root, "", &mut paths));
    paths.sort();
    paths
}

fn the_log_keeps_a_late_field_and_a_tasks_context() {
    let ended = with_the_same_log(|| beside_a_quiet_log("current_span"));
    assert!(ended.stdout.contains(r#"request{id=7 tenant="acme"}: process::stack: in the task"#));
    assert!(paths(&ended.snapshot("run.json")).contains(&"request/inner info 1".to_owned()));
}

fn no_stack_changes_its_log() {
    let stacks = [
        "log=warn+ours",
        "ours+log~warn",
        "log=error+log~warn+ours",
        "log=info,library=off+ours",
        "vec/log=warn/ours",
        "log=warn+some/ours",
        "log~warn,[other]=warn+ours",
        "log=warn+none+ours",
        "reload/log=warn+ours",
        "log+ours",
        "ours+log",
        "log=info+ours",
        "log=debug+ours",
        "log=warn+log=info+ours",
        "log=warn+ours+log=info",
        "log=warn+vec/log=info/ours",
        "log=warn+and/log=info/ours",
        "log~warn,[other]=debug+ours",
        "only=warn+log+ours",
        "only=info+log=warn+ours",
        "ours+only~warn+log",
        "fmt=warn+ours",
    ];
    for stack in stacks {
        with_the_same_log(|| program(&format!("layers:{stack} current_span")));
    }
}

fn random_programs_get_the_same_log_and_the_same_tree() {
    let ended = with_the_same_log(|| beside_a_quiet_log("inside:random"));
    let all_current = beside_a_quiet_log("inside:random").env("RUST_LOG", "info").run();
    let [found, right] = [ended, all_current].map(|ended| paths(&ended.snapshot("run.json")));
    assert!(right.len() > 10 && found == right, "{found:#?} {right:#?}");
}

fn a_child_that_outlives_our_span_still_inherits_from_it() {
    let ended = beside_a_quiet_log("inside:outliving_child").set("INHERIT", "route").run();
    let right = ["request 1", "request/load route=/a 1", "request/load/task route=/a 1"];
    assert_eq!(paths(&ended.snapshot("run.json")), right);
}

fn a_carried_task_that_starts_late_still_hangs_under_our_span() {
    let ended = beside_a_quiet_log("inside:carried").run();
    assert_eq!(paths(&ended.snapshot("run.json")), ["request 1", "request/load 1", "request/load/task 1"]);
}

#[cfg(feature = "tower")]
fn the_request_layer_leaves_the_current_span_and_still_gets_its_status() {
    let start = || beside_a_quiet_log("inside:request_layer").set("GROUP_BY", "status");
    let ended = with_the_same_log(start);
    assert!(ended.stdout.contains(r#"outer{tenant="acme"}"#), "{ended:#?}");
    assert_eq!(paths(&ended.snapshot("run.json")), ["outer 1", "outer/request status=200 1"]);
}

fn a_field_that_panics_leaves_no_span_open() {
    let ended = beside_a_quiet_log("inside:panicking_field").set("FIELDS", "cart").run();
    let failed = |name| ended.snapshot("run.json").get(name).unwrap().failed().count();
    assert_eq!(["request", "load"].map(failed), [1, 1]);
}

fn a_span_that_the_log_had_before_a_reload_stays_its_own() {
    let ended = with_the_same_log(|| program("inside:reload"));
    let [before, after] = [0, 1].map(|at| ended.stdout.lines().nth(at).unwrap());
    assert!(before.contains("connection{number=1 late=true}"), "{before}");
    assert!(after.contains("request{late=true}: "), "{after}");
}

fn a_guard_that_changes_threads_leaves_nothing_open() {
    let ended = with_the_same_log(|| beside_a_quiet_log("inside:moving_guards"));
    let snapshot = ended.snapshot("run.json");
    assert_eq!(["request", "moved", "next"].map(|name| completed(&snapshot, name)), [1, 100, 100]);
}

fn outside_the_logs_spans_ours_is_current() {
    let ended = beside_a_quiet_log("inside:late_status_alone").set("GROUP_BY", "status").run();
    assert_eq!(paths(&ended.snapshot("run.json")), ["alert 1", "load status=200 1"]);
    assert_eq!(ended.warnings(), [""; 0]);
}

fn a_span_with_an_empty_field_that_we_read_stays_current_and_warns() {
    let start = || beside_a_quiet_log("inside:late_status inside:late_status");
    let ended = start().set("GROUP_BY", "status").run();
    assert_eq!(paths(&ended.snapshot("run.json")), ["request 2", "request/load status=200 2"]);
    let warning = ended.only_warning();
    assert!(warning.starts_with(r#"only we asked for the span "load", which is entered inside "request""#));
    assert!(warning.contains(r#"because we read its field "status", which starts empty"#));
    assert!(warning.ends_with("set TRACING_LATENCY_PASSIVE=on"), "{warning}");

    // Neither an empty field that we do not read, nor one that we read and that has a value.
    let ended = start().set("GROUP_BY", "size").run();
    assert_eq!(paths(&ended.snapshot("run.json")), ["request 2", "request/load size=3 2"]);
    assert_eq!(ended.warnings(), [""; 0]);
    assert_eq!(start().set("GROUP_BY", "status").set("PASSIVE", "on").run().warnings(), [""; 0]);
}

fn spans_of_one_name_are_told_apart_by_their_targets() {
    let start = |log| beside_a_quiet_log("inside:twins").env("RUST_LOG", log).run();
    let ended = start("warn");
    let warning = ended.only_warning();
    assert!(warning.contains(r#""request" of inner, which is entered inside "request" of outer."#));
    assert!(warning.contains(r#"take the inner span, as with "inner=info""#), "{warning}");
    assert_eq!(start("warn,inner=info").warnings(), [""; 0]);
    assert!(warning.contains(r#"put "inner[request]=off" in TRACING_LATENCY_FILTER"#), "{warning}");
    let untimed = beside_a_quiet_log("inside:twins").set("FILTER", "inner[request]=off").run();
    assert_eq!(paths(&untimed.snapshot("run.json")), ["request 1"]);
    assert_eq!(untimed.warnings(), [""; 0]);
}

fn the_warning_comes_while_the_program_runs() {
    let running = beside_a_quiet_log("inside:twins park").start();
    running.expect_on_stderr(|line| line.contains("TRACING_LATENCY_PASSIVE"));
}

fn a_blocked_stderr_does_not_hold_up_the_span() {
    let steps = "deadline_ms:10 layer clog:2 inside:twins say:done";
    assert!(program(steps).env("RUST_LOG", "warn").run().stdout.ends_with("done\n"));
}
