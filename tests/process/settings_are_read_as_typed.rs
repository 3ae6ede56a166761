use crate::child::{Ended, completed, counts, program};

tests! {
    the_switch,
    the_switch_in_unified_runtimes_form,
    output,
    filter,
    span_names_in_the_filter,
    passive,
    interval,
    percentiles,
    group_by,
    max_series,
    max_memory,
    precision,
    signals,
    clock,
    blank_is_unset,
}

/// Runs `steps` with each spelling of a setting, none of which may give a warning.
#[track_caller]
fn each(steps: &str, setting: &str, spellings: &[&str], is_right: impl Fn(&Ended) -> bool) {
    for spelling in spellings {
        let start = program(steps).set("OUTPUT", "stderr,a.csv,a.json");
        let ended = start.set(setting, spelling).run();
        assert!(ended.warnings().is_empty() && is_right(&ended), "{spelling:?}: {ended:#?}");
    }
}

fn the_switch() {
    for on in ["1", "true", "on", "yes", "TRUE", "Yes", " On ", "1\r", "\"1\"", "' true '"] {
        let ended = program("init work:1").switch(on).run();
        assert_eq!((ended.tables(), ended.warnings()), (vec![1], vec![]), "{on:?}");
    }
    let levels = ["level:quiet", "level:warning", "level:error", "output:stdout"];
    for off in ["", " ", "0", "false", "off", "no", "OFF ", "\"0\"", "\"\""].iter().chain(&levels) {
        let ended = program("init work:1").switch(off).run();
        assert_eq!((&*ended.stdout, &*ended.stderr), ("", ""), "{off:?}");
    }
}

fn the_switch_in_unified_runtimes_form() {
    let table = "Latency histogram:\n\
        name,mean,p50,p90,p99,p99.9,p99.99,p99.999,p99.9999,count,sum,min,max,stdev,unit\n\
        fixed,1'500,1'500,1'500,1'500,1'500,1'500,1'500,1'500,1,1'500,1'500,1'500,0,ns\n";
    let run = |switch: &str| program("fixed:1500").switch(switch).run();
    assert_eq!(run("level:debug").stderr, table);
    assert_eq!(run("level:info;flush:info;fileline:y;output:stdout").stdout, table);
    for switch in [
        "level:info;output:file,Lat.csv",
        " Level : INFO ; Output : FILE , Lat.csv , ; ",
        "output:file,'Lat.csv';level:\"info\"",
        "\"level:info;output:file,Lat.csv\"",
    ] {
        let ended = run(switch);
        assert_eq!((&*ended.file("Lat.csv"), &*ended.stderr), (table, ""), "{switch:?}");
    }
    let both = program("fixed:1500").switch("level:info").set("OUTPUT", "a.json").run();
    assert_eq!((&*both.stderr, completed(&both.snapshot("a.json"), "fixed")), (table, 1));
}

fn output() {
    let spellings = [
        "stdout,My Run.JSON",
        " STDOUT , My Run.JSON ,",
        "stdout,,stdout,My Run.JSON,./My Run.JSON",
        "\"stdout,My Run.JSON\"",
        "\"stdout\", \"My Run.JSON\"",
        "Txt: StdOut, JSON:'My Run.JSON'",
        "/dev/stdout,My Run.JSON\r\n",
    ];
    each("init work:1", "OUTPUT", &spellings, |ended| {
        counts(&ended.stdout, "work") == [1] && ended.files() == ["My Run.JSON"]
    });
}

fn filter() {
    let timed = |spellings: &[&str], expected| {
        each("init work:1 detail", "FILTER", spellings, |ended| {
            ["work", "detail"].map(|name| completed(&ended.snapshot("a.json"), name)) == expected
        });
    };
    timed(&["debug", "TRACE", "'debug'", "info,engine=debug", " Info , engine = DEBUG , "], [1, 1]);
    timed(&["info", "info,Engine=debug", "debug,engine=off"], [1, 0]);
    timed(&["engine", "engine=debug", "warn,engine=trace"], [0, 1]);
    timed(&["off", "warn"], [0, 0]);
    assert_eq!(program("init work:1").env("RUST_LOG", "off").run().tables(), [1]);
}

fn span_names_in_the_filter() {
    let timed = |spellings: &[&str], expected| {
        for steps in ["init work:1 detail alert", "layer work:1 detail alert"] {
            each(steps, "FILTER", spellings, |ended| {
                let snapshot = ended.snapshot("a.json");
                ["work", "detail", "alert"].map(|name| completed(&snapshot, name)) == expected
            });
        }
    };
    timed(&["debug,[work]=off", " [ work ] = OFF , debug", "debug,process[work]=warn"], [0, 1, 1]);
    timed(&["info,[detail]", "info,engine[detail]=debug", "debug,other[work]=off"], [1, 1, 1]);
    timed(&["[detail]", "engine=off,[detail]=debug", "[detail]=off,[detail]=debug"], [0, 1, 0]);
    // Names that are only switched off are taken from the default.
    timed(&["[work]=off"], [0, 0, 1]);
    timed(&["info,[detail]=info", "info,[Work]=off", "info,[wor]=off"], [1, 0, 1]);
}

fn passive() {
    let timed = |ended: &Ended| completed(&ended.snapshot("a.json"), "work");
    each("layer work:1", "PASSIVE", &["on", " YES ", "1", "'true'"], |ended| timed(ended) == 0);
    each("layer work:1", "PASSIVE", &["off", "0"], |ended| timed(ended) == 1);
}

fn interval() {
    for spelling in ["5ms", " 5 MS ", "0.005s", "\"5ms\""] {
        let running = program("init park").set("INTERVAL", spelling).start();
        running.expect_on_stderr(|line| {
            assert!(!line.starts_with("tracing-latency:"), "{line}");
            line.starts_with("latency over")
        });
    }
    each("init work:1", "INTERVAL", &["off", "0", "1h 30m"], |ended| ended.tables() == [1]);
}

fn percentiles() {
    let spellings = ["75,99.9", " 99.90, 75 ,75,", "p75,P99.9", "75%,99.9 %", "'75,99.9'"];
    each("init work:1", "PERCENTILES", &spellings, |ended| {
        ended.file("a.csv").contains(",stdev,p75,p99.9\n") && ended.stderr.contains(" p75 ")
    });
}

fn group_by() {
    let spellings = ["route", " route , status,", "\"route\"", "'route','route'"];
    each("init work:1", "GROUP_BY", &spellings, |ended| ended.file("a.csv").contains(",route=/a,"));
    each("init work:1", "GROUP_BY", &["Route"], |ended| !ended.file("a.csv").contains("/a"));
}

fn max_series() {
    for spelling in ["1000", " 1,000 ", "1_000", "'1000'"] {
        let start = program("deadline_ms:100000 init routes:1010").set("GROUP_BY", "route").set("OUTPUT", "a.json");
        let snapshot = start.set("MAX_SERIES", spelling).run().snapshot("a.json");
        let labelled = snapshot.series().iter().filter(|s| s.labels().count() > 0 && !s.is_overflow()).count();
        assert_eq!((labelled, completed(&snapshot, "work")), (1000, 1010), "{spelling:?}");
    }
}

fn max_memory() {
    let overflows = |spelling: &str| {
        let start = program("deadline_ms:100000 init routes:3000").set("GROUP_BY", "route").set("OUTPUT", "a.json");
        let ended = start.set("MAX_MEMORY", spelling).run();
        let snapshot = ended.snapshot("a.json");
        assert_eq!((completed(&snapshot, "work"), &*ended.stderr), (3000, ""), "{spelling:?}");
        snapshot.series().iter().any(|series| series.is_overflow())
    };
    assert!(["1MiB", " 1 mb ", "\"1Mi\""].into_iter().all(overflows));
    assert!(!overflows("1.5GB"));
}

fn precision() {
    for (spelling, error) in [("1", 10_000..100_000), (" 2 ", 1000..10_000), ("'3'", 0..1000)] {
        each("fixed:1 fixed:1016000 fixed:9000000", "PRECISION", &[spelling], |ended| {
            let median = ended.snapshot("a.json").get("fixed").unwrap().wall().percentile(50.0);
            error.contains(&median.unwrap().as_nanos().abs_diff(1_016_000))
        });
    }
}

fn signals() {
    let leaves = |ended: &Ended| ended.stdout.contains("SIGTERM default");
    each("init footprint", "SIGNALS", &["off", " OFF ", "0", "\"false\""], leaves);
    each("init footprint", "SIGNALS", &["on", "Yes"], |ended| !leaves(ended));
}

fn clock() {
    let spellings = ["auto", "os", "counter", " OS ", "'Counter'"];
    each("init work:1", "CLOCK", &spellings, |ended| {
        ended.tables() == [1] && ended.snapshot("a.json").losses().is_empty()
    });
}

fn blank_is_unset() {
    let settings = "OUTPUT FILTER INTERVAL PERCENTILES GROUP_BY MAX_SERIES MAX_MEMORY PRECISION \
                    SIGNALS CLOCK PASSIVE PER_ENTRY INHERIT EVENTS";
    for blank in ["", " \t", "\"\""] {
        let start = settings.split(' ').fold(program("init work:1"), |p, name| p.set(name, blank));
        let ended = start.run();
        assert_eq!((ended.tables(), ended.warnings()), (vec![1], vec![]), "{blank:?}");
    }
}
