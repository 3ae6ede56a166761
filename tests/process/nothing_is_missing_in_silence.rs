//! What a report says of the spans that it lacks, where that depends on the whole process.

use crate::child::{Program, program};

tests! {
    a_global_filter_is_named_wherever_it_is,
    a_global_filter_that_stops_nothing_is_not,
    an_empty_report_blames_a_global_filter,
    asking_about_a_global_filter_changes_no_line,
    an_empty_report_names_a_fork,
    a_needless_init_does_not_hide_the_layer,
    an_entry_that_matched_nothing_is_named_with_its_likely_meaning,
    an_entry_that_matched_or_may_have_is_not,
    so_is_an_entry_of_the_gpu_filter,
}

/// Stderr, with each run of spaces and line breaks as one space. It must have no warning.
#[track_caller]
fn said(program: Program) -> String {
    let ended = program.run();
    assert_eq!(ended.warnings(), [""; 0]);
    ended.stderr.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn a_global_filter_is_named_wherever_it_is() {
    let (known, unseen) = ("stops spans such as \"work\"", "stops INFO spans, except in targets");
    let stacks = [
        ("only~warn+log+ours", known),
        ("log+only=warn+ours", known),
        ("only~warn,[other]=debug+log+ours", known),
        ("log=warn+only=warn+ours", known),
        ("ours+only~warn+log", unseen),
        ("log+ours+only=warn", unseen),
        ("ours+log+only~warn,[other]=debug", known),
        ("fmt=warn+ours", unseen),
        ("boxed+only~warn+ours", ""),
        ("boxed+ours+only~warn", ""),
    ];
    for (stack, words) in stacks {
        let said = said(program(&format!("layers:{stack} work:2 alert")));
        assert!(said.contains("a global filter") && said.contains(words), "{stack}: {said}");
    }
}

fn a_global_filter_that_stops_nothing_is_not() {
    let stacks = [
        "log=warn+ours",
        "ours+log~error,[other]=warn",
        "only~info+log+ours",
        "ours+log+only=debug",
        "only~process=info+log+ours",
        "only~warn,[work]=info+log+ours",
        "fmt=info+ours",
        "log=error+reload/ours",
    ];
    for stack in stacks {
        let said = said(program(&format!("layers:{stack} work:2 detail")));
        assert!(said.contains("work 2") && !said.contains("global"), "{stack}: {said}");
    }
    let narrow = program("layers:ours+log+only~process=info work:2").set("FILTER", "process=info");
    assert!(!said(narrow).contains("global"));
}

fn an_empty_report_blames_a_global_filter() {
    let said = said(program("global_filter work:10").env("RUST_LOG", "error"));
    assert!(said.contains("Likely cause: a global filter") && !said.contains("try"), "{said}");
}

/// The question leaves a refusal on the thread, which a call site that all want would not clear.
fn asking_about_a_global_filter_changes_no_line() {
    // All filters want the span `alert` always, and the log's refuses the made-up span of `other`.
    let steps = "layers:log=process=warn+ours snapshot alert_line snapshot alert_line";
    let ended = program(steps).set("FILTER", "process=warn,other=warn").run();
    assert_eq!(ended.stdout.matches("alert: ").count(), 2, "{ended:#?}");
}

fn an_empty_report_names_a_fork() {
    for set_up in ["init", "layer"] {
        let said = said(program(&format!("{set_up} fork:work:5 fork:work:5")));
        assert!(said.contains("Likely cause: the process forked 2 times, and"), "{said}");
        assert!(!said.contains("global filter"), "{said}");
    }
    assert!(program("init fork:work:5+table").run().stdout.contains("the process forked"));
    assert!(!said(program("init work:1 fork:work:5")).contains("fork"));
    assert!(!said(program("fork:say:a init")).contains("fork"));
}

fn a_needless_init_does_not_hide_the_layer() {
    let stderr = program("layers:only=warn+ours init work:1").run().stderr;
    assert!(stderr.contains("Likely cause: a global filter"), "{stderr}");
}

fn an_entry_that_matched_nothing_is_named_with_its_likely_meaning() {
    let cases = [
        ("FILTER", "degub", "degub", "it is read as a target; did you mean the level \"debug\"?"),
        ("FILTER", "warning", "warning", "did you mean the level \"warn\"?"),
        ("FILTER", "info,detail", "detail", "a span's name, not a target; did you mean \"[detail]\"?"),
        ("FILTER", "info,work=off", "work=off", "did you mean \"[work]=off\"?"),
        ("FILTER", "info,Engine=debug", "Engine=debug", "did you mean \"engine=debug\"?"),
        ("FILTER", "info,engnie", "engnie", "did you mean \"engine\"?"),
        ("FILTER", "my-app", "my-app", "did you mean \"my_app\"?"),
        ("FILTER", "info,store", "store", "did you mean \"my_app::store\"?"),
        ("FILTER", "info,[engine]", "[engine]", "a target, not a span's name; did you mean \"engine\"?"),
        ("FILTER", "debug,[wrok]=off", "[wrok]=off", "did you mean \"[work]=off\"?"),
        ("FILTER", "info,db[detail]", "db[detail]", "its target is \"engine\""),
        ("FILTER", "info,[scoped]=off", "[scoped]=off", "not scope!, timer! or record"),
        ("FILTER", "info,[GET /]=off", "[GET /]=off", "that is an otel.name"),
        ("FILTER", "info,hyper=debug", "hyper=debug", "no such span ran at DEBUG or above"),
        ("FILTER", "trace,hyper=off", "hyper=off", "no such span ran"),
        ("FILTER", "process,engine=info", "engine=info", "\"detail\" is a DEBUG span"),
        ("PER_ENTRY", "[detail]", "[detail]", "TRACING_LATENCY_FILTER leaves "),
        ("PER_ENTRY", "work", "work", "did you mean \"[work]\"?"),
        ("PER_ENTRY", "candle_nn", "candle_nn", "no such span ran"),
        ("GROUP_BY", "route,Route", "Route", "did you mean \"route\"?"),
        ("GROUP_BY", "work", "work", "that is a span's name"),
        ("GROUP_BY", "site", "site", "did you mean \"@site\"?"),
        ("GROUP_BY", "status", "status", "\"query\" has the field, and no call has ended with a value"),
        ("INHERIT", "routes", "routes", "did you mean \"route\"?"),
        ("INHERIT", "tenant", "tenant", "the setting takes the fields of timed spans"),
        ("INHERIT", "tenant", "tenant", "TRACING_LATENCY_FILTER may leave out the span that has it"),
    ];
    for (setting, value, entry, meaning) in cases {
        for set_up in ["init", "layer"] {
            let steps = format!("{set_up} work:1 detail guards query");
            let said = said(program(&steps).set(setting, value));
            let note = said.split_once(&format!("TRACING_LATENCY_{setting}: {entry:?} has "));
            assert!(note.is_some_and(|(_, note)| note.contains(meaning)), "{value}: {said}");
            assert_eq!(said.matches("\" has matched no").count() + said.matches("labelled no").count(), 1);
        }
    }
    for (setting, value) in [("PER_ENTRY", "[work]"), ("GROUP_BY", "route")] {
        let said = said(program("init work:1 detail").set("FILTER", "engine").set(setting, value));
        assert!(said.contains("FILTER leaves out the INFO span \"work\""), "{said}");
    }
}

fn an_entry_that_matched_or_may_have_is_not() {
    let settings = [
        ("FILTER", "debug"),
        ("FILTER", "info,eng=debug,[work]=off"),
        ("FILTER", "debug,engine=info"),
        ("FILTER", "info,engine,[detail]=off"),
        // Their spans may be below the level, and then never register.
        ("FILTER", "info,engine=off,[poll]=off,hyper=warn"),
        ("PER_ENTRY", "process[work]"),
        ("PER_ENTRY", "[linear]=off"),
        ("GROUP_BY", "route"),
        ("INHERIT", "route"),
        ("PRECISION", "3"),
    ];
    for (setting, value) in settings {
        for steps in ["init work:1 detail guards", "layer work:1 detail guards"] {
            let said = said(program(steps).set(setting, value));
            assert!(!said.contains("\" has "), "{value}: {said}");
        }
    }
}

fn so_is_an_entry_of_the_gpu_filter() {
    if cfg!(feature = "cuda") {
        let said = said(program("init work:1 detail").set("GPU", "Engine"));
        assert!(said.contains("GPU: \"Engine\" has matched no span: did you mean \"engine\"?"));
        assert!(said.contains("FILTER=\"info\" or TRACING_LATENCY_GPU=\"Engine"), "{said}");
    }
}
