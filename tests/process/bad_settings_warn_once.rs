use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use tracing_latency::{Error, Recorder};

use crate::child::{counts, program};

tests! {
    naming_the_variable_and_its_forms,
    a_misspelt_name_gets_the_likely_one,
    quantiles_stay_percentiles,
    another_word_leaves_the_switch_off,
    a_bad_entry_in_unified_runtimes_form_still_gives_its_table,
    the_good_outputs_in_a_list_are_still_written,
    one_file_takes_one_format,
    an_output_that_is_not_built_in_names_its_feature,
    a_gpu_filter_needs_its_feature,
    the_value_stays_text,
    a_program_that_switches_itself_on_is_warned_too,
    the_builder_returns_an_error_instead,
}

fn naming_the_variable_and_its_forms() {
    let settings: [(&str, &str, &[&str]); 19] = [
        ("OUTPUT", "stderr, stdout, log", &["a", "a.xlsx,b.doc", "csv:", "csv:log", "std err"]),
        ("FILTER", "info,h2=trace", &["h2=loud", "=info", "a=", "info h2", "[s{f}]=info", "\"info", ","]),
        ("FILTER", "[span name]=level", &["[]", "[s", "s]=off", "[s]x", "[[s]]", "[s]=", "a b[s]"]),
        ("EVENTS", "target=level", &["sqlx=loud", "warn sqlx", "=warn"]),
        ("EVENTS", "warn,sqlx=trace", &["1", "On"]),
        ("STACKS", "blocked, on or off", &["all", "block"]),
        ("FIELDS", "tenant,bytes", &["tenant bytes", "user_*", "@site"]),
        ("PER_ENTRY", "my_model or [layer]", &["1", "on"]),
        ("INHERIT", "route,tenant", &["route tenant", "@site"]),
        ("SLOW", "such as 500ms", &["500", "on", "0s", "999us"]),
        ("INTERVAL", "10s or 500ms", &["10", "soon", "-1s", "0s", "1us", "1,5s", "9e99s"]),
        ("PERCENTILES", "50,99,99.9", &["0", "101", "-1", "nan", "inf", "50;99", "50 99", "top"]),
        ("GROUP_BY", "route,status", &["route status", "a;b", "a=b", "a\tb", "\"route"]),
        ("MAX_SERIES", "whole number", &["0", "-1", "1.5", "1,5", "lots", "99999999999999999999999"]),
        ("MAX_MEMORY", "64MiB", &["64", "0", "-1MB", "1KB", "lots", "64 parsecs"]),
        ("PRECISION", "1, 2 or 3", &["0", "4", "2.5", "300", "high"]),
        ("SIGNALS", "on or off", &["SIGINT", "2"]),
        ("PASSIVE", "on or off", &["passive", "2"]),
        ("CLOCK", "auto, os or counter", &["tsc", "1"]),
    ];
    for (setting, forms, values) in settings {
        for value in values {
            let ended = program("init work:3 guards").set(setting, value).run();
            let warning = ended.only_warning();
            let names_it = warning.starts_with(&format!("TRACING_LATENCY_{setting}: "));
            assert!(names_it && warning.contains(forms), "{value:?}: {warning}");
            assert_eq!((ended.tables(), ended.files()), (vec![3], vec![]), "{setting}={value}");
        }
    }
}

fn a_misspelt_name_gets_the_likely_one() {
    let start = |name| program("init work:1").set(name, "on");
    for (name, meant) in [("GROUPBY", "GROUP_BY"), ("PASIVE", "PASSIVE"), ("filter", "FILTER")] {
        assert_eq!(
            start(name).run().only_warning(),
            format!("TRACING_LATENCY_{name} is not a setting; did you mean TRACING_LATENCY_{meant}?")
        );
        assert_eq!(start(name).switch("off").run().stderr, "");
    }
    for name in ["PASSIVE", "DIR", "LOG", "VERSION", "PLAN"] {
        assert_eq!(start(name).run().warnings(), [""; 0]);
    }
}

fn quantiles_stay_percentiles() {
    let start = |list| program("init work:1 flush").set("OUTPUT", "a.csv").set("PERCENTILES", list);
    let ended = start("0.5,0.9,0.99").run();
    assert_eq!(
        ended.only_warning(),
        "TRACING_LATENCY_PERCENTILES: values are in percent, so reports show p0.5,p0.9,p0.99, \
         within the fastest 1% of calls; you probably meant 50,90,99"
    );
    assert!(ended.file("a.csv").contains(",stdev,p0.5,p0.9,p0.99\n"));
    assert!(program("quantiles").run().only_warning().ends_with("you probably meant 57,100"));

    assert_eq!(start("0.1,1,1.5").run().stderr, "");
    assert_eq!(start("0.5").switch("0").run().stderr, "");
}

fn another_word_leaves_the_switch_off() {
    for word in ["2", "enabled", "info", "y", "level:loud", "level:", "1;0"] {
        let ended = program("init work:1 footprint").switch(word).run();
        assert!(ended.only_warning().starts_with("TRACING_LATENCY: "), "{word:?}");
        assert!(ended.only_warning().contains("1, true, on or yes"), "{word:?}");
        assert!(ended.stderr.lines().count() == 1 && ended.stdout.starts_with("threads 1,"));
    }
}

fn a_bad_entry_in_unified_runtimes_form_still_gives_its_table() {
    for entry in ["output:file", "output:file,a,b", "colour:red;x", "flush:never", "level:quiet"] {
        let ended = program("init work:1").switch(&format!("level:info;{entry}")).run();
        assert!(ended.only_warning().contains("level:info;output:file,lat.csv"));
        assert!(ended.stderr.contains("\nLatency histogram:\n"), "{ended:#?}");
    }
}

fn the_good_outputs_in_a_list_are_still_written() {
    let ended = program("init work:1").set("OUTPUT", "a.xlsx,a.txt").run();
    assert!(ended.only_warning().contains("\"a.xlsx\""));
    assert_eq!((ended.tables(), counts(&ended.file("a.txt"), "work")), (vec![1], vec![1]));
}

fn one_file_takes_one_format() {
    let in_a_list = program("init work:1").set("OUTPUT", "ur:a.csv,a.csv");
    let in_the_switch = program("init work:1").switch("level:info;output:file,a.csv");
    for ended in [in_a_list.run(), in_the_switch.set("OUTPUT", "a.csv").run()] {
        assert!(ended.only_warning().contains("another format"));
        assert!(ended.file("a.csv").starts_with("Latency histogram:") && ended.tables() == [1]);
    }
}

fn an_output_that_is_not_built_in_names_its_feature() {
    if !cfg!(feature = "otlp") {
        let ended = program("init work:1").set("OUTPUT", "otlp").run();
        assert!(ended.only_warning().contains("`otlp` feature") && ended.tables() == [1]);
    }
    let ended = program("init work:1").set("OUTPUT", "a.html").run();
    if cfg!(feature = "html") {
        assert!(ended.file("a.html").contains("work") && ended.stderr.is_empty());
    } else {
        assert!(ended.only_warning().contains("`html` feature"));
        assert_eq!(ended.tables(), [1]);
    }
}

fn a_gpu_filter_needs_its_feature() {
    let ended = program("init work:1").set("GPU", "model=trace").run();
    assert!(cfg!(feature = "cuda") || ended.only_warning().contains("`cuda` feature"));
    assert_eq!(ended.tables(), [1]);
}

fn the_value_stays_text() {
    for value in [&b"\x1b[2J\nsecond line"[..], b"\xff\xfe"] {
        let ended = program("init work:1").set("CLOCK", OsStr::from_bytes(value)).run();
        assert!(ended.only_warning().contains("is not valid; use "), "{ended:#?}");
        assert!(!ended.stderr.contains('\x1b') && ended.tables() == [1], "{ended:#?}");
    }
}

fn a_program_that_switches_itself_on_is_warned_too() {
    let ended = program("force_on init work:1").switch("").set("PRECISION", "9").run();
    assert!(ended.only_warning().starts_with("TRACING_LATENCY_PRECISION: "));
}

fn the_builder_returns_an_error_instead() {
    let new = Recorder::builder;
    let builders = [
        ("OUTPUT", new().output("a.xlsx")),
        ("FILTER", new().filter("h2=loud")),
        ("SLOW", new().slow(Duration::ZERO)),
        ("INTERVAL", new().interval(Duration::ZERO)),
        ("PERCENTILES", new().percentiles([])),
        ("PERCENTILES", new().percentiles([50.0, f64::NAN])),
        ("PERCENTILES", new().percentiles((1..=17).map(f64::from))),
        ("GROUP_BY", new().group_by([""])),
        ("GROUP_BY", new().group_by(["route,status"])),
        ("GROUP_BY", new().group_by((0..17).map(|n| format!("f{n}")))),
        ("MAX_SERIES", new().max_series(0)),
        ("MAX_MEMORY", new().max_memory(64)),
        ("PRECISION", new().precision(4).max_series(0).precision(2)),
    ];
    for (setting, builder) in builders {
        let Err(Error::Setting { variable, problem, .. }) = builder.build() else {
            panic!("a bad {setting} was accepted");
        };
        assert_eq!(variable, format!("TRACING_LATENCY_{setting}"));
        assert!(problem.contains("is not valid; use "), "{problem}");
    }
}
