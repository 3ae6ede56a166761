//! The metrics that Prometheus gets.

pub(super) mod labels;
mod page;
#[cfg(feature = "http")]
mod protobuf;
mod text;

use std::io::{self, Write};

use self::page::Number::{Count, Nanos};
use self::page::{Kind, Number, Page, WithPid};
use super::Options;
use crate::snapshot::{Measure, Name};
use crate::sorting::{Sorting, distinct};
use crate::{Distribution, Series, Snapshot};

pub(super) fn write(snapshot: &Snapshot, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let page = &mut text::Text::new(out, snapshot.setup.bounds_ns());
    match snapshot.processes.first().filter(|_| options.by_pid) {
        Some(process) => fill(&mut WithPid(page, process.pid), snapshot, options),
        None => fill(page, snapshot, options),
    }
}

#[cfg(feature = "http")]
pub(crate) fn write_protobuf(
    (snapshot, restarts): (&Snapshot, &crate::analysis::restarts::Restarts),
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    protobuf::write(out, snapshot.setup.bounds_ns(), restarts, |page| fill(page, snapshot, options))
}

fn fill(page: &mut dyn Page, snapshot: &Snapshot, options: &Options) -> io::Result<()> {
    let series = snapshot.cumulative_series();
    let fields = labels::label_names(&series, options.by_pid);
    let series = Vec::from_iter(series.iter().map(|it| (it, labels::of_series(it, &fields))));
    let measured = |only: Option<Measure>| {
        let is_wanted = move |it| snapshot.setup.exports(it) && only.is_none_or(|only| only == it);
        series.iter().flat_map(move |(series, labels)| {
            series.measures().filter(move |it| is_wanted(it.0)).map(|of @ (_, device, _)| {
                let device = device.map(|device| ("device", device.to_string()));
                (Vec::from_iter(labels.iter().cloned().chain(device)), (*series, of))
            })
        })
    };

    for (measure, export) in Measure::exported() {
        family(page, &format!("{measure}_seconds"), Kind::Histogram, export.prometheus_help)?;
        for (labels, of) in measured(Some(measure)) {
            page.histogram(&labels, of)?;
        }
    }
    family(page, "percentile_seconds", Kind::Gauge, "A percentile of all samples so far.")?;
    let percentiles =
        Vec::from_iter(options.file_percentiles().iter().map(|&p| (p, p.to_string())));
    for (mut labels, (_, (measure, _, samples))) in measured(None) {
        labels.push(("measure", measure.to_string()));
        for (percentile, text) in &percentiles {
            labels.push(("percentile", text.clone()));
            page.sample(&labels, Nanos(samples.percentile_ns(*percentile).unwrap_or(0).into()))?;
            labels.pop();
        }
    }
    // Each is there from a series' first call, so that `rate` sees the step from zero.
    let mut counter = |name, help, calls: fn(&Series) -> &Distribution| {
        family(page, name, Kind::Counter, help)?;
        let mut completed = series.iter().filter(|(series, _)| !series.wall().is_empty());
        completed.try_for_each(|(series, labels)| page.sample(labels, Count(calls(series).count())))
    };
    counter("calls_total", "Calls that completed, failed or not.", Series::wall)?;
    counter("failures_total", "Calls that failed.", Series::failed)?;
    counter("cancellations_total", "Calls that were dropped unfinished.", Series::cancelled)?;
    fill_names(page, snapshot)?;

    family(page, "losses_total", Kind::Counter, "Samples that were lost, clamped or overflowed.")?;
    for (kind, count) in snapshot.losses.as_metrics() {
        page.sample(&vec![("kind", kind.to_string())], Count(count))?;
    }
    if snapshot.has_gpus() {
        family(page, "gpu_pending", Kind::Gauge, "GPU samples that are waiting for their stream.")?;
        page.sample(&Vec::new(), Count(snapshot.gpu_pending()))?;
    }
    family(page, "uptime_seconds", Kind::Gauge, "How long recording has run.")?;
    page.sample(&Vec::new(), Nanos(snapshot.elapsed_ns))
}

/// The metrics that are kept by name, whatever the labels.
fn fill_names(page: &mut dyn Page, snapshot: &Snapshot) -> io::Result<()> {
    let mut names: Vec<&Name> = snapshot.names.iter().collect();
    names.order_by_key(|name| (&name.name, &name.target));
    let mut each = |metric, kind, help, value: &dyn Fn(&Name) -> Option<Number>| {
        family(page, metric, kind, help)?;
        let mut values = names.iter().filter_map(|name| Some((name, value(name)?)));
        values.try_for_each(|(name, value)| page.sample(&labels::of_name(name.key()), value))
    };
    each("started_total", Kind::Counter, "Calls that began.", &|it| Some(Count(it.started)))?;
    each("in_flight", Kind::Gauge, "Calls that are open.", &|it| Some(Count(it.in_flight)))?;
    each("oldest_open_seconds", Kind::Gauge, "The age of the oldest open call.", &|name| {
        name.oldest_open_ns.map(|ns| Nanos(ns.into()))
    })?;
    let stopped = snapshot.setup.stopped.iter().filter(|it| it.until_unix_us.is_none());
    let stopped = distinct(stopped.map(|it| (&*it.span.0, &*it.span.1)));
    each("stopped", Kind::Gauge, "1 while BUDGET keeps a span from being timed.", &|name| {
        stopped.binary_search(&name.key()).is_ok().then_some(Count(1))
    })
}

fn family(page: &mut dyn Page, name: &str, kind: Kind, help: &str) -> io::Result<()> {
    page.family(&format!("tracing_latency_{name}"), kind, help)
}
