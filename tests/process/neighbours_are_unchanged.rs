//! Our layer, on or off, in other people's stacks. [`stack`](crate::stack) explains the notation.

use crate::child::{Ended, completed, program};
use crate::stack::SPANS;

tests! {
    beside_an_unfiltered_log,
    beside_a_log_with_its_own_filter,
    beside_two_logs,
    under_a_global_filter,
    on_top_of_a_finished_fmt_subscriber,
    in_an_option,
    in_a_vec,
    in_and_then,
    in_reload_with_a_swap_while_a_span_is_open,
    in_reload_beside_a_filtered_log_no_line_changes,
    the_global_level_rises_only_to_ours,
    a_deeper_filter_of_ours_changes_no_log,
    a_quiet_log_does_not_stop_the_timing,
    an_empty_report_blames_a_global_filter,
}

const LEVELS: [&str; 5] = ["error", "warn", "info", "debug", "trace"];

fn run(stack: &str, switch: Option<&str>, filter: &str) -> Ended {
    let mut program = program(&format!("stack:{stack}"));
    match switch {
        Some(switch) => program.command.env("TRACING_LATENCY", switch),
        None => program.command.env_remove("TRACING_LATENCY"),
    };
    program.set("OUTPUT", "run.json").set("FILTER", filter).start().end()
}

fn noted<'a>(ended: &'a Ended, what: &str) -> Option<&'a str> {
    ended.stderr.lines().find_map(|line| line.strip_prefix(what)?.strip_prefix(": "))
}

/// What differs with us in the stack, given that spans down to `timed` should be counted.
fn faults(stack: &str, filter: &str, timed: &str) -> Vec<String> {
    let without = run(stack, None, filter);
    assert!(without.status.success() && !without.stdout.is_empty(), "{stack}: {without:#?}");
    let mut faults = Vec::new();
    for switch in ["off", "on"] {
        let with = run(stack, Some(switch), filter);
        let mut fault = |what: String| faults.push(format!("{stack}, {switch}: {what}"));
        if !with.status.success() {
            fault(with.stderr);
            continue;
        }
        if with.stdout != without.stdout {
            let [before, after] = [&without, &with].map(|ended| ended.stdout.lines());
            let sizes = (before.clone().count(), after.clone().count());
            let first = before.zip(after).find(|(before, after)| before != after);
            fault(format!("lines without and with us {sizes:?}, first difference {first:?}"));
        }
        let traced = |ended| noted(ended, "trace arguments evaluated") != Some("0");
        if traced(&with) && !traced(&without) {
            fault("a TRACE call site was enabled".into());
        }
        if switch == "on" {
            let deepest = LEVELS.iter().position(|&level| level == timed).unwrap();
            let counts = LEVELS.map(|level| completed(&with.snapshot("run.json"), level));
            if counts != std::array::from_fn(|at| if at <= deepest { SPANS } else { 0 }) {
                fault(format!("the counts by level are {counts:?}"));
            }
        }
    }
    faults
}

#[track_caller]
fn assert_unchanged(stacks: &[&str], timed: &str) {
    let faults: Vec<_> = stacks.iter().flat_map(|stack| faults(stack, "info", timed)).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn beside_an_unfiltered_log() {
    assert_unchanged(&["log+ours", "ours+log"], "info");
}

fn beside_a_log_with_its_own_filter() {
    for log in ["log=error", "log=warn", "log~warn", "log=info", "log~info", "log=debug"] {
        assert_unchanged(&[&format!("{log}+ours"), &format!("ours+{log}")], "info");
    }
}

fn beside_two_logs() {
    assert_unchanged(&["log=warn+ours+log~warn", "log=info+log~info+ours", "log+ours+log"], "info");
}

fn under_a_global_filter() {
    for (filter, timed) in [("only~warn", "warn"), ("only=info", "info"), ("only~debug", "info")] {
        let orders = ["F+log+ours", "F+ours+log", "log+F+ours"];
        let more = ["log+ours+F", "ours+F+log", "ours+log+F"];
        for order in orders.iter().chain(&more) {
            assert_unchanged(&[&order.replace('F', filter)], timed);
        }
    }
}

fn on_top_of_a_finished_fmt_subscriber() {
    assert_unchanged(&["fmt=info+ours", "fmt=debug+ours", "fmt=info+log+ours"], "info");
    assert_unchanged(&["fmt=info+ours+log", "fmt=info+reload/ours"], "info");
    assert_unchanged(&["fmt=warn+ours"], "warn");
}

fn in_an_option() {
    assert_unchanged(&["log+some/ours", "log=warn+some/ours", "some/ours+log=warn"], "info");
}

fn in_a_vec() {
    let alone = ["log+vec/ours", "log=warn+vec/ours", "vec/ours+log=warn"];
    let mixed = ["vec/log/ours", "vec/ours/log", "vec/log=warn/ours", "vec/ours/log=warn"];
    let filtered = ["only=info+vec/log/ours", "only=info+vec/ours/log", "vec/ours/log+only=info"];
    assert_unchanged(&[&alone[..], &mixed, &filtered].concat(), "info");
}

fn in_and_then() {
    let stacks = [
        "and/log/ours",
        "and/ours/log",
        "and/log=warn/ours",
        "and/log=info/ours",
        "and/log=debug/ours",
        "and/ours/log=info",
        "and/ours/log=debug",
        "and/only=debug/log/ours",
        "and/log/only=debug/ours",
        "only=debug+and/log/ours",
        "only=debug+and/ours/log",
        "log=warn+and/ours/log=warn",
        "log=warn+and/log=warn/ours",
        "reload/and/log/ours",
    ];
    assert_unchanged(&stacks, "info");
    // On the registry the pair drops its first layer's level, so the log's holds for us too.
    assert_unchanged(&["and/ours/log=warn"], "warn");
}

fn in_reload_with_a_swap_while_a_span_is_open() {
    let stacks = [
        "log+reload/ours",
        "reload/ours+log",
        "only=info+log+reload/ours",
        "reload/ours+log+only~debug",
        "reload/only=info+log+ours",
        "reload/log+ours",
    ];
    assert_unchanged(&stacks, "info");
}

/// The wrapper hides our filter, so here alone the log's filter stops holding back the call sites.
fn in_reload_beside_a_filtered_log_no_line_changes() {
    for stack in ["log=warn+reload/ours", "reload/ours+log=warn", "log~info+reload/ours"] {
        let known = format!("{stack}, on: a TRACE call site was enabled");
        assert_eq!(faults(stack, "info", "info"), [known]);
    }
}

fn the_global_level_rises_only_to_ours() {
    let stacks = [
        ("log=info+ours", "info", "info"),
        ("ours+log=info", "info", "info"),
        ("log~warn+ours", "warn", "info"),
        ("only~info+log+ours", "info", "info"),
        ("fmt=info+ours", "info", "info"),
        ("ours", "off", "info"),
    ];
    for (stack, off, on) in stacks {
        for (switch, level) in [("off", off), ("on", on)] {
            let ended = run(stack, Some(switch), "info");
            assert_eq!(noted(&ended, "max level"), Some(level), "{stack}, {switch}");
        }
    }
}

fn a_deeper_filter_of_ours_changes_no_log() {
    for stack in ["log=warn+ours", "ours+log=info", "log=debug+ours", "log+ours"] {
        assert_eq!(faults(stack, "debug", "debug"), [""; 0]);
        assert_eq!(faults(stack, "trace", "trace"), [""; 0]);
    }
}

fn a_quiet_log_does_not_stop_the_timing() {
    let ended = program("layer work:10").env("RUST_LOG", "error").run();
    assert_eq!((ended.tables(), &*ended.stdout), (vec![10], ""));
}

fn an_empty_report_blames_a_global_filter() {
    let ended = program("global_filter work:10").env("RUST_LOG", "error").run();
    assert!(ended.stderr.contains("a global filter"), "{ended:#?}");
}
