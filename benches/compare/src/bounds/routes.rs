//! Many routes whose calls have a wide range of lengths, against the budget for memory.

use std::time::{Duration, Instant};

use serde_json::json;
use tracing_latency::{ManualClock, Series};

use super::scene::{self, length, peak_resident_mib, request};
use super::study::{Answer, Measure, Rows, Size, Study, row};

pub const WIDE: Study = Study {
    name: "wide-routes",
    about: "every route is called once, then every route again, and so on. At the usual size the \
            limits are 100 MiB while recording and 1 s for the final table.",
    size_means: "routes × calls",
    sizes: &[Size::new(10_000, 1000), Size::new(10_000, 10_000), Size::new(100_000, 1000)],
    measure,
    rows: |measure, _| {
        let (plain, with_interval) = (measure("in-turn")?, measure("in-turn-with-interval")?);
        let mut rows = rows(&plain);
        rows.insert(1, row("the same, with `INTERVAL=1s`", with_interval.mib("recording")));
        Ok(rows)
    },
};

pub const ARRIVING: Study = Study {
    name: "arriving-routes",
    about: "each route has all of its calls before the next arrives. All should get a series.",
    size_means: "routes × calls",
    sizes: &[Size::new(10_000, 100), Size::new(100_000, 100)],
    measure,
    rows: |measure: Measure, _| Ok(rows(&measure("arriving")?)),
};

const PERCENTILES: [f64; 4] = [50.0, 90.0, 99.0, 99.9];
/// With an interval, recording is spread over at least this long, however fast the build is.
const SEVERAL_INTERVALS: Duration = Duration::from_secs(5);

fn rows(answer: &Answer) -> Rows {
    let number = |key| answer.number(key);
    vec![
        row("peak memory while recording", answer.mib("recording")),
        row("peak memory with the final table", answer.mib("with_table")),
        row("time for the final table", format!("{:.2} s", number("table_seconds"))),
        row("time for a snapshot", format!("{:.2} s", number("snapshot_seconds"))),
        row("routes with a series", format!("{}", number("series"))),
        row("calls in an overflow series", format!("{:.1}%", 100.0 * number("overflowed"))),
        row("series with a wrong count, sum or extreme", format!("{}", number("inexact"))),
        row("worst error of p50, p90, p99, p99.9", format!("{:.2}%", 100.0 * number("error"))),
        row("losses", answer.text("losses")),
    ]
}

fn measure(variant: &str, routes: u64, calls: u64) {
    let clock = ManualClock::new();
    let with_interval = variant == "in-turn-with-interval";
    let mut builder = scene::builder(&clock, routes);
    if with_interval {
        builder = builder.interval(Duration::from_secs(1));
    }
    let recorder = builder.install().unwrap();
    tracing_latency::init();

    let make = |route, call| request(&clock, route, length(route, call));
    if variant == "arriving" {
        (0..routes).for_each(|route| (0..calls).for_each(|call| make(route, call)));
    } else {
        let start = Instant::now();
        for call in 0..calls {
            (0..routes).for_each(|route| make(route, call));
            if with_interval {
                let due = SEVERAL_INTERVALS.mul_f64(call as f64 / calls as f64);
                std::thread::sleep(due.saturating_sub(start.elapsed()));
            }
        }
    }
    let recording = peak_resident_mib();
    if with_interval {
        return println!("{}", json!({ "recording": recording }));
    }

    let (table_seconds, ()) = timed(|| recorder.shutdown().unwrap());
    let with_table = peak_resident_mib();
    let (snapshot_seconds, snapshot) = timed(|| recorder.snapshot());
    assert_eq!(scene::calls_counted(&snapshot), routes * calls);
    // A name also has a series with no labels, which no call of ours goes to.
    let used = snapshot.series().into_iter().filter(|series| !series.wall().is_empty());
    let (overflow, series): (Vec<_>, Vec<_>) = used.partition(Series::is_overflow);
    let overflowed: u64 = overflow.iter().map(|series| series.wall().count()).sum();
    let errors: Vec<_> = series.iter().map(|series| percentile_error(series, calls)).collect();
    let answer = json!({
        "recording": recording,
        "with_table": with_table,
        "table_seconds": table_seconds,
        "snapshot_seconds": snapshot_seconds,
        "series": series.len(),
        "overflowed": overflowed as f64 / (routes * calls) as f64,
        "inexact": errors.iter().filter(|error| error.is_none()).count(),
        "error": errors.iter().flatten().copied().fold(0.0, f64::max),
        "losses": scene::losses(&snapshot),
    });
    println!("{answer}");
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64(), result)
}

/// The worst relative error of its percentiles, or `None` if a figure that must be exact is not.
fn percentile_error(series: &Series, calls: u64) -> Option<f64> {
    let route = series.labels().next()?.1.parse().unwrap();
    let mut exact: Vec<_> = (0..calls).map(|call| length(route, call)).collect();
    exact.sort_unstable();
    let wall = series.wall();
    let expected = (calls, exact.iter().sum(), exact.first().copied(), exact.last().copied());
    if (wall.count(), wall.sum(), wall.min(), wall.max()) != expected {
        return None;
    }
    let error = |percentile: f64| {
        // In whole numbers, since 99.9% of 1,000 is a hair over 999 in floating point.
        let rank = ((percentile * 10.0).round() as u64 * calls).div_ceil(1000);
        let reported = wall.percentile(percentile).unwrap();
        (reported.div_duration_f64(exact[rank as usize - 1]) - 1.0).abs()
    };
    PERCENTILES.into_iter().map(error).reduce(f64::max)
}
