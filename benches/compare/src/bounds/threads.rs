//! Many live threads, each of which has made a few requests among many routes.

use serde_json::json;
use tracing_latency::ManualClock;

use super::crowd::Crowd;
use super::scene::{self, ROUTES, length, request, resident_mib};
use super::study::{Measure, Rows, Size, Study, row};
use crate::cases::install;

pub const STUDY: Study = Study {
    name: "many-threads",
    about: "live threads with a few spans each, among 10,000 routes. The limit is 25 kB a thread. \
            Ten times the threads cannot be started: each takes four memory mappings, and Linux \
            allows 65,530 by default.",
    size_means: "threads × spans",
    sizes: &[Size::new(10_000, 10), Size::new(15_000, 10), Size::new(10_000, 100)],
    measure,
    rows,
};

fn rows(measure: Measure, size: &Size) -> Result<Rows, String> {
    let (on, off, one) = (measure("on")?, measure("off")?, measure("on-one-thread")?);
    let per_thread = |less: f64| {
        let bytes = (on.number("alive") - less) * 1024.0 * 1024.0;
        format!("{:.1} kB", bytes / 1000.0 / size.things as f64)
    };
    Ok(vec![
        row("memory while they live", on.mib("alive")),
        row("the same, switched off", off.mib("alive")),
        row("the same, if one thread makes all the spans", one.mib("alive")),
        row("per thread, over switched off", per_thread(off.number("alive"))),
        row("per thread, over one making all the spans", per_thread(one.number("alive"))),
        row("memory after they end", on.mib("after")),
        row("the same, switched off", off.mib("after")),
        row("losses", on.text("losses")),
    ])
}

/// With all spans on one thread the series cost the same, so the difference is the threads' own.
fn measure(variant: &str, threads: u64, spans: u64) {
    let clock = ManualClock::new();
    let recorder = install(scene::builder(&clock, ROUTES).enabled(variant != "off"));
    tracing_latency::init();
    let crowd = Crowd::start(threads);
    for thread in 0..threads {
        let clock = clock.clone();
        let requests = move || {
            for span in 0..spans {
                request(&clock, (thread * spans + span) % ROUTES, length(thread, span));
            }
        };
        // One at a time, so that no thread moves the clock during another's span.
        crowd.give(if variant == "on-one-thread" { 0 } else { thread }, requests).recv().unwrap();
    }
    let alive = resident_mib();
    crowd.end();
    let after = resident_mib();
    let snapshot = recorder.snapshot();
    assert!(variant == "off" || scene::calls_counted(&snapshot) == threads * spans);
    println!("{}", json!({ "alive": alive, "after": after, "losses": scene::losses(&snapshot) }));
}
