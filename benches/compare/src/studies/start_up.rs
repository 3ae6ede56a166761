//! How long it takes a new process to set up and record its first span.

use std::time::Instant;

use tracing_latency::{Clock, Recorder};

use super::rerun;
use crate::cases::{install, with_bare_registry};
use crate::figures::median;

const SETUPS: [&str; 4] = ["bare registry", "init(), off", "init()", "init(), OS clock"];

pub fn run(arguments: &[&str]) {
    if let [setup] = arguments {
        return measure(setup);
    }
    let runs: Vec<_> = (0..21).map(|_| SETUPS.map(|setup| rerun("start-up", setup)[0])).collect();
    for (at, setup) in SETUPS.iter().enumerate() {
        println!("  {setup}: {:.0} µs", median(runs.iter().map(|run| run[at]).collect()));
    }
}

fn measure(setup: &str) {
    let start = Instant::now();
    match setup {
        "bare registry" => with_bare_registry(),
        "init()" => _ = install(Recorder::builder()),
        "init(), OS clock" => _ = install(Recorder::builder().clock(Clock::Os)),
        _ => {}
    }
    if setup != "bare registry" {
        tracing_latency::init();
    }
    tracing::info_span!("first").in_scope(|| ());
    println!("{}", start.elapsed().as_secs_f64() * 1e6);
}
