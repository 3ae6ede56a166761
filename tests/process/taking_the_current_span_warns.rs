//! A span that only we ask for becomes `Span::current()`. The notation is [`stack`](crate::stack)'s.

use crate::child::program;

tests! {
    the_warning_names_the_spans_and_the_remedy,
    spans_of_one_name_are_told_apart_by_their_targets,
    it_comes_while_the_program_runs,
    it_comes_exactly_when_the_log_changes,
    not_for_our_spans_around_or_beside_the_logs,
    a_blocked_stderr_does_not_hold_up_the_span,
}

fn the_warning_names_the_spans_and_the_remedy() {
    let start = || program("layer current_span current_span").env("RUST_LOG", "warn,library=off");
    let ended = start().run();
    let warning = ended.only_warning();
    assert!(warning.starts_with(r#"only we asked for the span "inner info", which opens inside "request""#));
    assert!(warning.ends_with("set TRACING_LATENCY_PASSIVE=on"), "{warning}");

    let [off, passive] = [start().switch("off").run(), start().set("PASSIVE", "on").run()];
    assert_eq!((&passive.stdout, passive.warnings()), (&off.stdout, vec![]));
    let whole = |log: &str| log.lines().filter(|line| line.contains("acme")).count();
    // Two rounds, of two lines for each span that the log refuses.
    assert_eq!([&passive, &ended].map(|ended| whole(&ended.stdout)), [16, 8], "{ended:#?}");
}

fn spans_of_one_name_are_told_apart_by_their_targets() {
    let start = |log| program("layer twins").env("RUST_LOG", log).run();
    let ended = start("warn");
    let warning = ended.only_warning();
    assert!(warning.contains(r#""request" of inner, which opens inside "request" of outer."#));
    assert!(warning.contains(r#"take the inner span, as with "inner=info""#), "{warning}");
    assert_eq!(start("warn,inner=info").warnings(), [""; 0]);
}

fn it_comes_while_the_program_runs() {
    let running = program("layer current_span park").env("RUST_LOG", "warn").start();
    running.expect_on_stderr(|line| line.contains("TRACING_LATENCY_PASSIVE"));
}

fn it_comes_exactly_when_the_log_changes() {
    let changing = [
        "log=warn+ours",
        "ours+log~warn",
        "log=error+log~warn+ours",
        "log=info,library=off+ours",
        "vec/log=warn/ours",
        "log=warn+some/ours",
        "log~warn,[other]=warn+ours",
        "log=warn+none+ours",
        "reload/log=warn+ours",
    ];
    let harmless = [
        "ours",
        "log+ours",
        "ours+log",
        "log=info+ours",
        "log=debug+ours",
        "log=off+ours",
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
    for stack in changing.iter().chain(&harmless) {
        let start = || program(&format!("layers:{stack} current_span"));
        let [off, on] = [start().switch("off").run(), start().run()];
        let changes = changing.contains(stack);
        let found = (on.stdout != off.stdout, on.warnings().len());
        assert_eq!(found, (changes, usize::from(changes)), "{stack}: {on:#?}");
    }
}

fn not_for_our_spans_around_or_beside_the_logs() {
    let ended = program("layer alert work:2 alert_in_work work:1").env("RUST_LOG", "warn").run();
    assert_eq!((ended.warnings(), ended.tables()), (vec![], vec![4]));
}

fn a_blocked_stderr_does_not_hold_up_the_span() {
    let steps = "deadline_ms:10 layer clog:2 current_span say:done";
    assert!(program(steps).env("RUST_LOG", "warn").run().stdout.ends_with("done\n"));
}
