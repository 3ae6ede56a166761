//! Our layer, on, passive or off, in other people's stacks. [`stack`](crate::stack) explains the notation.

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
    switched_off_the_global_levels_are_as_without_us,
    no_stack_of_three_changes_a_line,
    passive_times_what_both_the_log_and_our_filter_take,
    passive_is_ignored_by_init,
}

const LEVELS: [&str; 5] = ["error", "warn", "info", "debug", "trace"];

/// `switch` may also be `passive`.
fn run_steps(steps: &str, switch: Option<&str>, filter: &str) -> Ended {
    let mut program = program(steps);
    match switch {
        Some("passive") => program.command.env("TRACING_LATENCY_PASSIVE", "on"),
        Some(switch) => program.command.env("TRACING_LATENCY", switch),
        None => program.command.env_remove("TRACING_LATENCY"),
    };
    program.set("OUTPUT", "run.json").set("FILTER", filter).start().end()
}

fn run(stack: &str, switch: Option<&str>, filter: &str) -> Ended {
    run_steps(&format!("stack:{stack}"), switch, filter)
}

fn noted<'a>(ended: &'a Ended, what: &str) -> Option<&'a str> {
    ended.stderr.lines().find_map(|line| line.strip_prefix(what)?.strip_prefix(": "))
}

/// What the program's own telemetry shows of us.
fn changes(without: &Ended, with: &Ended) -> Vec<String> {
    if !with.status.success() {
        return vec![with.stderr.clone()];
    }
    let mut changes = Vec::new();
    if with.stdout != without.stdout {
        let [before, after] = [without, with].map(|ended| ended.stdout.lines());
        let sizes = (before.clone().count(), after.clone().count());
        let first = before.zip(after).find(|(before, after)| before != after);
        changes.push(format!("lines without and with us {sizes:?}, first difference {first:?}"));
    }
    let traced = |ended| noted(ended, "trace arguments evaluated") != Some("0");
    if traced(with) && !traced(without) {
        changes.push("a TRACE call site was enabled".into());
    }
    changes
}

/// What differs while we ask for no span. Here the program relies on `Span::current()` as well.
fn faults_when_not_asking(step: &str, stack: &str, filter: &str) -> Vec<String> {
    let run = |switch| run_steps(&format!("{step}:{stack} current_span"), switch, filter);
    let (without, mut faults) = (run(None), Vec::new());
    assert!(without.status.success(), "{stack}: {without:#?}");
    for switch in ["off", "passive"] {
        let with = run(Some(switch));
        let warnings = with.warnings().into_iter().filter(|line| line.contains("PASSIVE"));
        let changes = changes(&without, &with).into_iter().chain(warnings.map(String::from));
        faults.extend(changes.map(|change| format!("{stack}, {switch}: {change}")));
    }
    faults
}

/// What differs with us in the stack, given that spans down to `timed` should be counted.
fn faults(stack: &str, filter: &str, timed: &str) -> Vec<String> {
    let [without, with] = [None, Some("on")].map(|switch| run(stack, switch, filter));
    assert!(without.status.success() && !without.stdout.is_empty(), "{stack}: {without:#?}");
    let mut changes = changes(&without, &with);
    changes.extend(miscounted(&with, timed));
    let when_on = changes.into_iter().map(|change| format!("{stack}, on: {change}"));
    faults_when_not_asking("stack", stack, filter).into_iter().chain(when_on).collect()
}

fn miscounted(ended: &Ended, timed: &str) -> Option<String> {
    let deepest = LEVELS.iter().position(|&level| level == timed);
    let counts = LEVELS.map(|level| completed(&ended.snapshot("run.json"), level));
    let right = std::array::from_fn(|at| if Some(at) <= deepest { SPANS } else { 0 });
    (counts != right).then(|| format!("the counts by level are {counts:?}"))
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

fn switched_off_the_global_levels_are_as_without_us() {
    let stacks = [
        // As Bevy has it.
        "some/ours+only~info+log",
        "ours+only~info+log",
        "ours+only~off+log",
        "ours+only=warn+log=error",
        "ours+log+only~info",
        "vec/ours+only~info+log",
        "vec/ours/log+only~info+log",
        "only~info+ours+log",
        "log+ours+only~info",
        "ours+none+log=warn",
        "ours+only~info+log+log",
        "vec/ours+log=warn",
        "vec/ours/log=info+log=warn",
        "vec/ours/log=info+none+log=warn",
        "vec/log=info/ours+log=warn",
    ];
    for stack in stacks {
        let [without, off] = [None, Some("off")].map(|switch| run(stack, switch, "info"));
        for level in ["max level", "max level of log"] {
            assert_eq!(noted(&off, level), noted(&without, level), "{stack}: {level}");
            assert_ne!(noted(&off, level).unwrap().to_lowercase(), "trace", "{stack}");
        }
    }
}

/// Bare checks are left out: many of these stacks lose a line to them, and lose fewer with us.
fn no_stack_of_three_changes_a_line() {
    let others = ["log", "log=warn,library=off", "only~info", "none"];
    let mut faults = Vec::new();
    for ours in ["ours", "vec/ours", "vec/ours/log=warn,library=off", "vec/log=warn/ours"] {
        for (a, b) in others.iter().flat_map(|a| others.map(|b| (a, b))) {
            for stack in [[ours, a, b], [a, ours, b], [a, b, ours]] {
                let stack = stack.join("+");
                faults.extend(faults_when_not_asking("stack_without_checks", &stack, "info"));
                let run = |switch| run_steps(&format!("stack_without_checks:{stack}"), switch, "info");
                if run(None).stdout != run(Some("on")).stdout {
                    faults.push(format!("{stack}, on: the lines differ"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn passive_times_what_both_the_log_and_our_filter_take() {
    let cases = [
        ("log=warn+ours", "info", "warn"),
        ("ours+log~warn", "trace", "warn"),
        ("log=debug+ours", "info", "info"),
        ("log=debug+ours", "trace", "debug"),
        ("log+ours", "debug", "debug"),
        ("only~warn+log+ours", "info", "warn"),
        ("fmt=warn+ours", "info", "warn"),
        ("log=warn+reload/ours", "info", "warn"),
        ("ours", "info", "none"),
    ];
    for (stack, filter, timed) in cases {
        assert_eq!(miscounted(&run(stack, Some("passive"), filter), timed), None, "{stack}");
    }
    // The log takes the span, and not the ERROR event that fails it.
    let ended = run_steps("layers:log=off,library=warn+ours failure", Some("passive"), "info");
    assert_eq!(ended.snapshot("run.json").get("failing").unwrap().failed().count(), 1);
}

fn passive_is_ignored_by_init() {
    let ended = program("init work:3").set("PASSIVE", "on").run();
    assert!(ended.tables() == [3] && !ended.stderr.contains("PASSIVE"), "{ended:#?}");
}
