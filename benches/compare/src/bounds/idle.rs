//! What intervals cost a program that has recorded much, and now does nothing.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use tracing_latency::ManualClock;

use super::scene::{self, length, request, resident_mib};
use super::study::{Measure, Rows, Size, Study, row};
use crate::os;

pub const STUDY: Study = Study {
    name: "idle",
    about: "an idle program with `INTERVAL=1s` and a JSON file. The limit is 1% of a core.",
    size_means: "routes × calls",
    sizes: &[Size::new(1000, 10_000), Size::new(10_000, 10_000)],
    measure,
    rows,
};

const INTERVAL: Duration = Duration::from_secs(1);
const FILE: &str = "idle.json";

fn rows(measure: Measure, _: &Size) -> Result<Rows, String> {
    let answer = measure("on")?;
    Ok(vec![
        row("share of a core", format!("{:.2}%", 100.0 * answer.number("share"))),
        row("written each second", format!("{:.1} MB", answer.number("written") / 1e6)),
        row("size of the file", format!("{:.1} MB", answer.number("file") / 1e6)),
        row("memory", answer.mib("memory")),
    ])
}

fn measure(_: &str, routes: u64, calls: u64) {
    let clock = ManualClock::new();
    let builder = scene::builder(&clock, routes).interval(INTERVAL).output(FILE);
    let recorder = builder.install().unwrap();
    tracing_latency::init();
    for call in 0..calls {
        (0..routes).for_each(|route| request(&clock, route, length(route, call)));
    }
    // Writing what was recorded is not idle work, so it is over before the measuring starts.
    recorder.flush().unwrap();
    pass_intervals(&clock, 2);

    let written = || os::proc_figure("self", "io", "wchar:").unwrap();
    let (start, cpu_before, written_before) = (Instant::now(), os::process_cpu(), written());
    pass_intervals(&clock, 10);
    let answer = json!({
        "share": (os::process_cpu() - cpu_before).div_duration_f64(start.elapsed()),
        "written": (written() - written_before) / start.elapsed().as_secs_f64(),
        "file": std::fs::metadata(FILE).unwrap().len(),
        "memory": resident_mib(),
    });
    println!("{answer}");
}

/// The manual clock keeps up, since time goes on in an idle program too.
fn pass_intervals(clock: &ManualClock, intervals: u32) {
    for _ in 0..intervals {
        sleep(INTERVAL);
        clock.advance(INTERVAL);
    }
}
