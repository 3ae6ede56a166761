//! Prometheus text exposition, as node_exporter's textfile collector reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use super::number::seconds;
use super::titles::Distinct;
use super::{Options, text};
use crate::snapshot::{Measure, Name, PARENT, SITE, THREAD};
use crate::{Distribution, Series, Snapshot};

const HISTOGRAMS: [(Measure, &str); 6] = [
    (Measure::Wall, "Time from the creation of a span to its last exit, or of a scope or timer."),
    (Measure::Cancelled, "Wall time of the calls that were dropped before they finished."),
    (Measure::Busy, "Time that a span was entered, added up over threads."),
    (Measure::Scheduled, "Time that a future was ready to run and waited for a worker."),
    (Measure::Entry, "Time from one outermost enter to its exit: for a future, one poll."),
    (Measure::Gpu, "Time on a CUDA stream between two events."),
];

/// The labels that we add, and those that Prometheus gives a meaning.
const RESERVED: [&str; 9] =
    ["name", "target", "device", "measure", "percentile", "le", "quantile", "job", "instance"];

const OWN_LABELS: [(&str, &str); 3] = [
    (SITE, "tracing_latency.site"),
    (THREAD, "tracing_latency.thread"),
    (PARENT, "tracing_latency.parent"),
];

/// The bounds of the buckets: 1, 2.5 and 5 times each power of ten from 100 ns to 100 s. They never
/// vary, so that series can be added up across time and processes.
pub(crate) fn bounds_ns() -> impl Iterator<Item = u64> {
    (1..=9)
        .flat_map(|power| [10, 25, 50].map(|step| step * 10u64.pow(power)))
        .chain([100_000_000_000])
}

pub(super) fn write(snapshot: &Snapshot, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let series = snapshot.series();
    let fields = label_names(&series);
    let series: Vec<_> = series.iter().map(|series| (series, labels(series, &fields))).collect();
    let mut measured = Vec::new();
    for (series, labels) in &series {
        for (measure, device, samples) in series.measures() {
            let device = device.map(|device| format!(",device=\"{device}\"")).unwrap_or_default();
            measured.push((measure, format!("{labels}{device}"), samples));
        }
    }

    let mut page = Page { out, family: String::new(), heading: None, lines: String::new() };
    // Thousands of series have dozens of lines each, so what lines share is written out once.
    let bounds: Vec<_> = bounds_ns().map(|ns| (ns, format!("{}\"}} ", seconds(ns)))).collect();
    let percentiles: Vec<_> =
        options.file_percentiles().iter().map(|&p| (p, format!("{p}\"}} "))).collect();
    for (measure, help) in HISTOGRAMS {
        page.family(&format!("{measure}_seconds"), "histogram", help);
        for (_, labels, samples) in measured.iter().filter(|each| each.0 == measure) {
            page.histogram(labels, samples, &bounds)?;
        }
    }
    page.family("percentile_seconds", "gauge", "A percentile of all samples so far.");
    for (measure, labels, samples) in &measured {
        let start = format!("{{{labels},measure=\"{measure}\",percentile=\"");
        let at = |p| seconds(samples.percentile_ns(p).unwrap_or_default());
        page.samples(&start, percentiles.iter().map(|(p, rest)| (rest.as_str(), at(*p))))?;
    }
    // Each is there from a series' first call, so that `rate` sees the step from zero.
    let mut counter = |family, help, calls: fn(&Series) -> &Distribution| {
        page.family(family, "counter", help);
        let mut completed = series.iter().filter(|(series, _)| !series.wall().is_empty());
        completed.try_for_each(|(series, labels)| page.sample("", labels, calls(series).count()))
    };
    counter("calls_total", "Calls that completed, failed or not.", Series::wall)?;
    counter("failures_total", "Calls that failed.", Series::failed)?;
    counter("cancellations_total", "Calls that were dropped unfinished.", Series::cancelled)?;
    write_names(snapshot, &mut page)?;

    page.family("losses_total", "counter", "Samples that were lost, clamped or overflowed.");
    for (kind, count) in snapshot.losses.as_metrics() {
        page.sample("", &format!("kind=\"{kind}\""), count)?;
    }
    if !snapshot.devices().is_empty() {
        page.family("gpu_pending", "gauge", "GPU samples that are waiting for their stream.");
        page.sample("", "", snapshot.gpu_pending())?;
    }
    page.family("uptime_seconds", "gauge", "How long recording has run.");
    page.sample("", "", seconds(snapshot.elapsed_ns))
}

/// The metrics that are kept by name, whatever the labels.
fn write_names(snapshot: &Snapshot, page: &mut Page<'_>) -> io::Result<()> {
    let mut names: Vec<&Name> = snapshot.names.iter().collect();
    names.sort_by_key(|name| (&name.name, &name.target));
    let mut each = |family, kind, help, value: fn(&Name) -> Option<String>| {
        page.family(family, kind, help);
        let mut values = names.iter().filter_map(|name| Some((name, value(name)?)));
        values.try_for_each(|(name, value)| page.sample("", &identity(name.key()), value))
    };
    each("started_total", "counter", "Calls that began.", |name| Some(name.started.to_string()))?;
    each("in_flight", "gauge", "Calls that are open.", |name| Some(name.in_flight.to_string()))?;
    each("oldest_open_seconds", "gauge", "The age of the oldest open call.", |name| {
        name.oldest_open_ns.map(seconds)
    })
}

struct Page<'a> {
    out: &'a mut dyn Write,
    family: String,
    /// Held back until the family's first sample, so that an empty family is left out.
    heading: Option<String>,
    lines: String,
}

impl Page<'_> {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.family = format!("tracing_latency_{name}");
        self.heading = Some(format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.family));
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) -> io::Result<()> {
        let (open, close) = if labels.is_empty() { ("", " ") } else { ("{", "} ") };
        self.samples(&[suffix, open, labels].concat(), [(close, value)])
    }

    /// Lines that go on alike after the family's name, and then each have their own text and value.
    fn samples<'a>(
        &mut self,
        alike: &str,
        each: impl IntoIterator<Item = (&'a str, impl Display)>,
    ) -> io::Result<()> {
        let start = [&self.family, alike].concat();
        self.lines.clear();
        self.lines.extend(self.heading.take());
        for (text, value) in each {
            self.lines += &start;
            self.lines += text;
            writeln!(self.lines, "{value}").map_err(io::Error::other)?;
        }
        self.out.write_all(self.lines.as_bytes())
    }

    /// Each of the `bounds` comes with its line's text from the bound to the value.
    fn histogram(
        &mut self,
        labels: &str,
        samples: &Distribution,
        bounds: &[(u64, String)],
    ) -> io::Result<()> {
        let mut buckets = samples.buckets().peekable();
        let mut count = 0u64;
        let counts = bounds.iter().map(|(bound, text)| {
            // An HDR bucket that spans the bound counts as below it, as a sample on the bound must.
            while let Some(bucket) = buckets.next_if(|bucket| bucket.low <= *bound) {
                count = count.saturating_add(bucket.count);
            }
            (text.as_str(), count)
        });
        self.samples(&format!("_bucket{{{labels},le=\""), counts)?;
        self.sample("_bucket", &format!("{labels},le=\"+Inf\""), samples.count())?;
        self.sample("_sum", labels, seconds(samples.sum_ns()))?;
        self.sample("_count", labels, samples.count())
    }
}

/// What metrics call a label that comes from no field. A store would make `_site` of `@site`.
pub(crate) fn own_label(key: &str) -> Option<&'static str> {
    OWN_LABELS.iter().find(|(ours, _)| *ours == key).map(|&(_, name)| name)
}

/// Whether a store would take a field of this name for a label that comes from no field.
pub(crate) fn poses_as_own_label(field: &str) -> bool {
    OWN_LABELS.iter().any(|(_, name)| valid(name) == valid(field))
}

fn valid(field: &str) -> String {
    field.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// For each field in use, a label name that is valid, not reserved and no other field's.
fn label_names(series: &[Series]) -> BTreeMap<&str, String> {
    let fields: BTreeSet<_> = series.iter().flat_map(Series::labels).map(|label| label.0).collect();
    let mut taken = Distinct::default();
    let names = fields.into_iter().map(|field| {
        let name = valid(own_label(field).unwrap_or(field));
        let reserved = RESERVED.contains(&name.as_str()) || poses_as_own_label(field);
        let usable = name.starts_with(char::is_alphabetic) && !reserved;
        let prefix = if usable { "" } else { "field_" };
        (field, taken.claim(|suffix| format!("{prefix}{name}{suffix}"), "_"))
    });
    names.collect()
}

fn identity((target, name): (&str, &str)) -> String {
    format!("name=\"{}\",target=\"{}\"", escape(name), escape(target))
}

fn labels(series: &Series, names: &BTreeMap<&str, String>) -> String {
    let mut labels = identity((series.target(), series.name()));
    for (field, value) in series.labels() {
        // Prometheus takes an empty value for no label, which is another series.
        let padding = if value.bytes().all(|byte| byte == b' ') { " " } else { "" };
        labels += &format!(",{}=\"{}{padding}\"", names[field], escape(value));
    }
    labels
}

fn escape(value: &str) -> String {
    let value = text::escape(value, |c| text::is_hidden(c) && c != '\n');
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
