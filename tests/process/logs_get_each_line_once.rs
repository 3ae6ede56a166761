use crate::child::program;

tests! {
    the_report_is_events_with_the_columns_as_fields,
    with_no_subscriber_that_logs_the_lines_go_to_stderr,
    the_log_says_what_is_still_open,
    a_log_that_refuses_the_report_is_a_failed_output,
    a_buffered_log_gets_the_report_from_shutdown,
    a_slow_call_is_logged_while_the_program_runs,
    a_slow_call_goes_to_the_log_or_else_to_stderr,
    init_keeps_events_flowing_to_a_log_logger,
    a_logger_that_feeds_tracing_does_not_loop,
}

fn rows(log: &str) -> Vec<&str> {
    log.lines().filter(|line| line.contains("measure=wall")).collect()
}

fn the_report_is_events_with_the_columns_as_fields() {
    let start = program("layer fixed:1000 flush fixed:1000 fixed:1000 flush");
    let ended = start.set("OUTPUT", "log").env("RUST_LOG", "info").run();
    let row = |count| {
        format!(
            " INFO tracing_latency: name=\"fixed\" target=\"\" labels=\"\" measure=wall \
             count={count} failed=0 sum={count}000 min=1000 mean=1000 max=1000 stdev=0 p50=1000 \
             p90=1000 p99=1000 p99.9=1000 p99.99=1000 p99.999=1000 p99.9999=1000"
        )
    };
    assert_eq!(rows(&ended.stdout), [1, 2, 3].map(row));
    assert_eq!(ended.stderr, "");
}

fn with_no_subscriber_that_logs_the_lines_go_to_stderr() {
    for set_up in ["", "init", "logger init"] {
        let ended = program(&format!("{set_up} fixed:1000")).set("OUTPUT", "log").run();
        let [row] = rows(&ended.stderr)[..] else { panic!("{ended:#?}") };
        assert!(row.starts_with("tracing_latency: name=\"fixed\"") && row.contains(" count=1 "));
        assert_eq!(ended.stdout, "");
    }
}

fn the_log_says_what_is_still_open() {
    let run = |steps| program(steps).set("OUTPUT", "log").env("RUST_LOG", "info").run();
    let line = "tracing_latency: nothing lost; 1 span still open (oldest: open, ";
    assert!(run("init open exit:0").stderr.starts_with(line));
    assert!(run("layer open exit:0").stdout.starts_with(&format!(" INFO {line}")));
}

fn a_log_that_refuses_the_report_is_a_failed_output() {
    let ended = program("layer work:3").set("OUTPUT", "log").env("RUST_LOG", "warn").run();
    assert!(ended.only_warning().contains("INFO events of tracing_latency"));
    assert_eq!((ended.tables(), &*ended.stdout), (vec![3], ""));
}

fn a_buffered_log_gets_the_report_from_shutdown() {
    let run = |steps| program(steps).set("OUTPUT", "log").env("RUST_LOG", "info").run().stdout;
    assert_eq!(rows(&run("buffered_layer work:1 shutdown")).len(), 1);
    assert_eq!(rows(&run("buffered_layer work:1")).len(), 0);
}

fn a_slow_call_is_logged_while_the_program_runs() {
    let running = program("init nap wait").set("SLOW", " 1MS ").start();
    running.expect_on_stderr(|line| line.starts_with("tracing_latency: slow call of ")).resume().end();
}

fn a_slow_call_goes_to_the_log_or_else_to_stderr() {
    for (set_up, level, in_log) in [("layer", "warn", 1), ("layer", "error", 0), ("init", "warn", 0)] {
        let ended = program(&format!("{set_up} nap")).set("SLOW", "1ms").env("RUST_LOG", level).run();
        let count = |text: &str| text.matches(" outcome=ok critical_path=\"nap ").count();
        assert_eq!((count(&ended.stdout), count(&ended.stderr)), (in_log, 1 - in_log), "{ended:#?}");
    }
}

fn init_keeps_events_flowing_to_a_log_logger() {
    for steps in ["logger init events", "init logger events"] {
        let (off, on) = (program(steps).switch("0").run(), program(steps).run());
        assert_eq!(off.stdout.lines().count(), 5, "{off:#?}");
        assert_eq!(on.stdout, off.stdout);
        assert_eq!(on.stderr.matches("latency over").count(), 1);
    }
}

fn a_logger_that_feeds_tracing_does_not_loop() {
    assert_eq!(program("log_tracer init events work:1").run().tables(), [1]);
}
