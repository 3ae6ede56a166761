//! On a manual clock, each version runs the program alone, and the numbers must be the same.

use serde_json::{Value, json};
use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, registry};

use crate::json::{Tail, comparable, differences, opens_whole};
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
pub fn compare(program: &Program, way: Way, tail: Tail) -> Result<Vec<Value>, String> {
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
    let few = old.iter().any(|reading| reading.json[0].contains("work_overflow"));
    let compare = |(old, new): (&Reading, &Reading)| {
        let when = &old.when;
        opens_whole(&old.json[0])
            .map_err(|fault| format!("{when}, does not open whole: {fault}"))?;
        let read = |json| {
            comparable(json, few, tail).map_err(|fault| format!("{when}, is unsound: {fault}"))
        };
        let (old, new) = (read(&old.json[0])?, read(&new.json[0])?);
        match differences(&old, &new, &agree) {
            found if found.is_empty() => Ok(old),
            found => Err(format!("{when} (the release, then today):\n{}", found.join("\n"))),
        }
    };
    old.iter().zip(&new).map(compare).collect()
}

fn agree(field: &str, old: &Value, new: &Value) -> Option<bool> {
    match field {
        "start_unix_us" | "end_unix_us" => Some(same_time_of_day(old, new)),
        "slowest" => same_slowest(old.as_array()?, new.as_array()?).then_some(true),
        "recent" => same_recent(old.as_array()?, new.as_array()?).then_some(true),
        // The release keeps a step's own time in 48 bits, and so wraps it after 78 hours.
        "own_ns" => (new.as_u64()? % (1 << 48) == old.as_u64()?).then_some(true),
        _ => None,
    }
}

/// Each is its time of day and its wall time. Those that end at one instant may come in any order,
/// and any of them may be the oldest to be kept.
fn same_recent(old: &[Value], new: &[Value]) -> bool {
    let agree = |(a, b): (&Value, &Value)| {
        let ties_for_oldest = new.len() == 100 && same_time_of_day(&a[0], &new[0][0]);
        let is_kept = new.iter().any(|b| a[1] == b[1] && same_time_of_day(&a[0], &b[0]));
        same_time_of_day(&a[0], &b[0]) && (is_kept || ties_for_oldest)
    };
    old.len() == new.len() && old.iter().zip(new).all(agree)
}

/// Equally slow calls may come in any order, and any of them may be the last to be kept.
///
/// The release finds a call's timeline by its duration, and so may show that of an equally slow
/// call, with that call's fields. So those two are compared apart from the rest of a call.
fn same_slowest(old: &[Value], new: &[Value]) -> bool {
    let walls = |calls: &[Value]| Vec::from_iter(calls.iter().map(|call| call["wall_ns"].as_u64()));
    let halves = |call: &Value| {
        let mut rest = call.clone();
        let mut take = |field| rest.as_object_mut().unwrap().remove(field);
        [json!([call["wall_ns"], take("timeline"), take("fields")]), rest]
    };
    let kept = Vec::from_iter(new.iter().flat_map(halves));
    let is_kept = |half: &Value| kept.iter().any(|new| differences(half, new, &agree).is_empty());
    let ties_for_last =
        |call: &Value| new.get(4).is_some_and(|last| last["wall_ns"] == call["wall_ns"]);
    walls(old) == walls(new)
        && old.iter().all(|old| ties_for_last(old) || halves(old).iter().all(is_kept))
}

/// They are rounded to a microsecond, from whichever reading of the clock is at hand.
fn same_time_of_day(old: &Value, new: &Value) -> bool {
    old.as_u64().zip(new.as_u64()).is_some_and(|(old, new)| old.abs_diff(new) <= 1)
}
