//! On a real clock, both versions watch one run, one of them from outside the other.
//!
//! The outer one hears of each start first and of each end last. So the counts must be equal, and
//! none of its times can be the shorter, however busy the machine is. With each version outside in
//! turn, neither can be running fast.

use serde_json::Value;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, registry};

use crate::json::{Tail, comparable, differences};
use crate::program::{Program, Settings};
use crate::run::{Reading, run};
use crate::versions::{Clock, Version, release, today};

/// Each version finds the counter's rate for itself, in a millisecond.
const RATE_ERROR: f64 = 0.005;

#[derive(Debug, Clone, Copy)]
pub enum Outside {
    Release,
    Today,
}

/// The outer version's snapshots if the inner one's agree with them, or else what differs.
pub fn compare(program: &Program, clock: Clock, outside: Outside) -> Result<Vec<Value>, String> {
    let versions: [Version; 2] = match outside {
        Outside::Release => [release, today],
        Outside::Today => [today, release],
    };
    // Buckets must be narrower than the error in rate, or that error could tip a sample over an edge.
    let settings = Settings { precision: 3, ..program.settings };
    let [outer, inner] = versions.map(|version| version(settings, clock));
    let both =
        Dispatch::new(registry().with(Nested { outer: outer.layer(), inner: inner.layer() }));
    let compare = |Reading { when, is_partial, json }: &Reading| {
        let few = json.iter().any(|json| json.contains("work_overflow"));
        let read = |json| {
            comparable(json, few, Tail::Sampled)
                .map_err(|fault| format!("{when}, is unsound: {fault}"))
        };
        let (outer, inner) = (read(&json[0])?, read(&json[1])?);
        let mut found = differences(&outer, &inner, &|field, a, b| agree(field, a, b, *is_partial));
        let [around, within] = [&outer, &inner].map(all_self_time);
        if !is_partial && is_settled(&outer) && !is_at_least(around, within) {
            found.push(format!("all self time:\n    {around}\n    {within}"));
        }
        match found.is_empty() {
            true => Ok(outer),
            false => Err(format!("{when} (the outer, then the inner):\n{}", found.join("\n"))),
        }
    };
    run(&program.steps, &[&*outer, &*inner], both, clock).iter().map(compare).collect()
}

fn agree(field: &str, outer: &Value, inner: &Value, is_partial: bool) -> Option<bool> {
    match field {
        // These have no order. A parent's self time, for one, shrinks as its children's grows.
        "start_unix_us" | "end_unix_us" | "span_cost_ns" | "self_ns" => Some(true),
        // A gap may be just long enough for one of them to count it.
        "late_closes" => Some(true),
        "elapsed_ns" if is_partial => Some(true),
        "elapsed_ns" | "oldest_open_ns" | "sum_ns" | "min_ns" | "max_ns" => {
            Some(is_at_least(outer.as_u64()?, inner.as_u64()?))
        }
        "buckets" => Some(each_is_at_least(ranked(outer)?, ranked(inner)?)),
        "recent" => Some(each_is_at_least(column(outer, 1)?, column(inner, 1)?)),
        "slowest" => Some(each_is_at_least(column(outer, "wall_ns")?, column(inner, "wall_ns")?)),
        "paces" => {
            // Work is filed by its time per unit, so only its totals can be compared.
            let ([calls, ns], [inner_calls, inner_ns]) = (work(outer)?, work(inner)?);
            Some(calls == inner_calls && is_at_least(ns, inner_ns))
        }
        _ => None,
    }
}

fn is_at_least(outer_ns: u64, inner_ns: u64) -> bool {
    outer_ns as f64 >= inner_ns as f64 * (1.0 - RATE_ERROR)
}

fn each_is_at_least(outer_ns: Vec<u64>, inner_ns: Vec<u64>) -> bool {
    outer_ns.len() == inner_ns.len()
        && outer_ns.into_iter().zip(inner_ns).all(|(outer, inner)| is_at_least(outer, inner))
}

fn column(rows: &Value, field: impl serde_json::value::Index) -> Option<Vec<u64>> {
    rows.as_array()?.iter().map(|row| row[&field].as_u64()).collect()
}

/// The start of each sample's bucket, shortest first.
fn ranked(buckets: &Value) -> Option<Vec<u64>> {
    let samples = |(start, count)| std::iter::repeat_n(start, count as usize);
    Some(column(buckets, 0)?.into_iter().zip(column(buckets, 1)?).flat_map(samples).collect())
}

/// The calls and the time of one kind of work.
fn work(paces: &Value) -> Option<[u64; 2]> {
    let sum = |field| paces.as_object()?.values().map(|totals| totals[field].as_u64()).sum();
    let (calls, ns): (Option<u64>, Option<u64>) = (sum("calls"), sum("ns"));
    Some([calls?, ns?])
}

fn all_self_time(snapshot: &Value) -> u64 {
    let paths = snapshot["paths"].as_object().unwrap();
    paths.values().map(|path| path["self_ns"].as_u64().unwrap()).sum()
}

/// Whether every entry has ended as it should, so that the self times add up to the time that
/// threads spent inside calls.
fn is_settled(snapshot: &Value) -> bool {
    let names = snapshot["names"].as_object().unwrap();
    names.values().all(|name| name["in_flight"] == 0)
        && ["unmatched_exit", "never_exited"].iter().all(|loss| snapshot["losses"][loss].is_null())
}

/// Two layers, one around the other. A plain stack would tell the same one first of both a start
/// and an end.
struct Nested {
    outer: Box<dyn Layer<Registry> + Send + Sync>,
    inner: Box<dyn Layer<Registry> + Send + Sync>,
}

impl Layer<Registry> for Nested {
    fn on_layer(&mut self, registry: &mut Registry) {
        self.outer.on_layer(registry);
        self.inner.on_layer(registry);
    }

    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        self.outer.on_new_span(span, id, context.clone());
        self.inner.on_new_span(span, id, context);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, Registry>) {
        self.outer.on_record(id, values, context.clone());
        self.inner.on_record(id, values, context);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        self.outer.on_event(event, context.clone());
        self.inner.on_event(event, context);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, Registry>) {
        self.outer.on_enter(id, context.clone());
        self.inner.on_enter(id, context);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, Registry>) {
        self.inner.on_exit(id, context.clone());
        self.outer.on_exit(id, context);
    }

    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        self.inner.on_close(id.clone(), context.clone());
        self.outer.on_close(id, context);
    }
}
