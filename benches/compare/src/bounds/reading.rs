//! How long it takes to read what was recorded, with few series and with many.

use std::hint::black_box;
use std::io::sink;
use std::time::Duration;

use serde_json::{Map, Value};
use tracing_latency::{Format, ManualClock, Recorder};

use super::scene::{self, length, request};
use super::study::{Measure, Rows, Size, Study, row};
use crate::cases::install;
use crate::figures::median;
use crate::os;
use crate::shapes::names::root_with_children;

const SIZES: &[Size] = &[Size::new(100, 200), Size::new(10_000, 200)];

pub const ROUTES: Study = Study {
    name: "read-routes",
    about: "the CPU time to read one span, whose label has a value for each series.",
    size_means: "series × calls",
    sizes: SIZES,
    measure,
    rows: |measure, _| rows(measure, "routes"),
};

pub const PATHS: Study = Study {
    name: "read-paths",
    about: "the CPU time to read many roots, each with nine children.",
    rows: |measure, _| rows(measure, "paths"),
    ..ROUTES
};

const STEPS: [&str; 4] = ["A snapshot", "The findings of `why`", "The table", "The HTML page"];
const REPEATS: usize = 3;

fn rows(measure: Measure, variant: &str) -> Result<Rows, String> {
    let answer = measure(variant)?;
    let cell = |ms: f64| format!("{ms:.0$} ms", usize::from(ms < 10.0));
    Ok(STEPS.map(|step| row(step, cell(answer.number(step)))).into())
}

fn measure(variant: &str, series: u64, calls: u64) {
    let recorder = record(variant, series, calls);
    let snapshot = recorder.snapshot();
    assert_eq!(scene::calls_counted(&snapshot), series * calls);
    let steps: [&dyn Fn(); 4] = [
        &|| _ = black_box(recorder.snapshot()),
        &|| _ = black_box(snapshot.findings()),
        &|| snapshot.write(Format::Text, sink()).unwrap(),
        &|| snapshot.write(Format::Html, sink()).unwrap(),
    ];
    let times = STEPS.iter().zip(steps).map(|(&name, step)| (name.into(), millis(step).into()));
    println!("{}", Value::Object(Map::from_iter(times)));
}

fn record(variant: &str, series: u64, calls: u64) -> &'static Recorder {
    let clock = ManualClock::new();
    let recorder = install(scene::builder(&clock, series));
    tracing_latency::init();
    // From 1 µs to 10 ms, so that all the calls together fit in the hour that history keeps.
    let length = |series, call| length(series, call) / 100;
    for call in 0..calls {
        if variant == "routes" {
            (0..series).for_each(|route| request(&clock, route, length(route, call)));
        } else {
            for root in 0..series / 10 {
                let in_child = |child| clock.advance(length(10 * root + child, call));
                root_with_children(root as usize, in_child);
            }
        }
    }
    recorder
}

/// Never inlined, so that a profiler can be told to count only what is below it.
#[inline(never)]
fn millis(step: &dyn Fn()) -> f64 {
    let once = |_| {
        let before = os::thread_cpu();
        step();
        (os::thread_cpu() - before).div_duration_f64(Duration::from_millis(1))
    };
    median((0..REPEATS).map(once).collect())
}
