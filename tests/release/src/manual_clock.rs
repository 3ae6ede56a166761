//! On a manual clock, each version runs the program alone, and the numbers must be the same.

use serde_json::Value;
use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, registry};

use crate::json::{comparable, differences};
use crate::program::Program;
use crate::run::{Reading, run};
use crate::versions::{Clock, Version, release, today};

#[derive(Debug, Clone, Copy)]
pub enum Way {
    Layer,
    Subscriber,
}

/// Stands for a log, which asks for spans that we do not time.
struct Neighbour;

impl<S: tracing::Subscriber> Layer<S> for Neighbour {}

/// The release's snapshots if today's agree with them, or else what differs.
pub fn compare(program: &Program, way: Way) -> Result<Vec<Value>, String> {
    let [old, new] = [release, today].map(|version: Version| {
        let recorder = version(program.settings, Clock::Manual);
        let dispatch = match way {
            Way::Layer => {
                let neighbour = Neighbour.with_filter(LevelFilter::DEBUG);
                Dispatch::new(registry().with(recorder.layer()).with(neighbour))
            }
            Way::Subscriber => recorder.dispatch(),
        };
        run(&program.steps, &[&*recorder], dispatch, Clock::Manual)
    });
    let compare = |(old, new): (&Reading, &Reading)| {
        let Reading { when, is_partial, .. } = old;
        let read = |json| comparable(json).map_err(|fault| format!("{when}, is unsound: {fault}"));
        let (old, new) = (read(&old.json[0])?, read(&new.json[0])?);
        match differences(&old, &new, &|field, old, new| agree(field, old, new, *is_partial)) {
            found if found.is_empty() => Ok(old),
            found => Err(format!("{when} (the release, then today):\n{}", found.join("\n"))),
        }
    };
    old.iter().zip(&new).map(compare).collect()
}

fn agree(field: &str, old: &Value, new: &Value, is_partial: bool) -> Option<bool> {
    match field {
        "start_unix_us" | "end_unix_us" => Some(same_time_of_day(old, new)),
        // Here the release gives a bound. The reader has checked that today's is in the same bucket.
        "min_ns" if is_partial => Some(new.as_u64()? >= old.as_u64()?),
        "max_ns" if is_partial => Some(new.as_u64()? <= old.as_u64()?),
        "recent" => {
            // Each is its time of day and its wall time. If they differ, the walk says where.
            let (old, new) = (old.as_array()?, new.as_array()?);
            let same = |(a, b): (&Value, &Value)| same_time_of_day(&a[0], &b[0]) && a[1] == b[1];
            (old.len() == new.len() && old.iter().zip(new).all(same)).then_some(true)
        }
        _ => None,
    }
}

/// They are rounded to a microsecond, from whichever reading of the clock is at hand.
fn same_time_of_day(old: &Value, new: &Value) -> bool {
    old.as_u64().zip(new.as_u64()).is_some_and(|(old, new)| old.abs_diff(new) <= 1)
}
