//! Export over OTLP. Metrics and spans each have a thread, so that a receiver that hangs holds up
//! neither the program, nor the other outputs, nor the other signal.

mod courier;
mod deliveries;
mod exemplars;
mod host;
mod metrics;
mod resource;
mod shipping;
mod state;
mod traces;
mod transport;
mod warnings;

use std::sync::Arc;
use std::time::{Duration, Instant};

use self::courier::{Ticket, Turn};
pub(crate) use self::host::{Host, Spawn};
use self::metrics::{Metrics, Shape};
use self::resource::Resource;
pub(crate) use self::shipping::{SharedTracer, Shipping, is_thread_ending};
use self::state::{ExportState, closing_line};
pub(crate) use self::traces::{Explaining, Selecting};
use self::traces::{Queue, Tracer, Traces};
use super::warn;
use crate::OtlpMetrics;
use crate::config::{Otel, Settings};
use crate::report::FILE_PERCENTILES;
use crate::snapshot::Process;

/// The specification's defaults.
const METRIC_INTERVAL: Duration = Duration::from_secs(60);
const SPAN_DELAY: Duration = Duration::from_secs(5);
/// Stands for any longer time, which might not be safe to add to an `Instant`.
const YEAR: Duration = Duration::from_secs(365 * 86_400);

#[derive(Debug)]
pub(crate) struct Otlp {
    states: Vec<Arc<ExportState>>,
    tracer: Option<Tracer>,
    deadline: Duration,
}

/// A flush that has been asked for.
#[derive(Debug)]
pub(crate) struct Flush<'a> {
    turns: Vec<(&'a ExportState, Ticket)>,
    deadline: Instant,
    last: bool,
}

impl Otlp {
    /// `None` if there is nothing to send.
    pub(crate) fn start(
        settings: &Settings,
        process: &Process,
        host: Arc<dyn Host>,
        spawn: Spawn,
    ) -> Option<Self> {
        let otel @ Otel { metrics, traces, .. } = &settings.otlp.otel;
        let resource = Resource::new(process, &otel.resource);
        let warnings = Arc::default();
        let state =
            |receiver| Arc::new(ExportState::new(receiver, host.clone(), Arc::clone(&warnings)));
        let shape = shape(settings);

        let shipping = traces.clone().and_then(|receiver| {
            let queue = Arc::new(Queue::new(state(receiver)));
            let exemplars = metrics.is_some() && shape.histograms;
            let tracer = Tracer::new(queue.clone(), settings.otlp.spans.clone());
            let (ours, source, resource) = (queue.clone(), tracer.clone(), resource.clone());
            let work = move || Traces::new(ours, source, &resource, exemplars);
            let period = otel.span_delay.unwrap_or(SPAN_DELAY);
            serve(spawn, "latency-spans", &queue.state, period, work, Traces::take_turn)?;
            Some((queue, tracer))
        });
        let (queue, tracer) = shipping.unzip();
        let metrics = metrics.clone().map(state).and_then(|state| {
            let (ours, queue) = (state.clone(), queue.clone());
            let work = move || Metrics::new(ours, queue, shape, &resource);
            let period = otel.metric_interval.or(settings.interval).unwrap_or(METRIC_INTERVAL);
            serve(spawn, "latency-metrics", &state, period, work, Metrics::take_turn)?;
            Some(state)
        });

        let states: Vec<_> = queue.iter().map(|queue| queue.state.clone()).chain(metrics).collect();
        let deadline = settings.deadline.min(YEAR);
        (!states.is_empty()).then_some(Self { states, tracer, deadline })
    }

    /// Where spans go in, if they are shipped.
    pub(crate) fn tracer(&self) -> Option<&Tracer> {
        self.tracer.as_ref()
    }

    /// Gives a way to have its threads take a turn, which keeps nothing alive.
    pub(crate) fn waker(&self) -> impl Fn() + Send + use<> {
        let states = Vec::from_iter(self.states.iter().map(Arc::downgrade));
        move || states.iter().filter_map(|it| it.upgrade()).for_each(|it| _ = it.courier.nudge())
    }

    /// Metrics need no telling: they see a reset in the next snapshot.
    pub(crate) fn reset(&self) {
        self.tracer.iter().for_each(Tracer::reset);
    }

    /// Sets both threads going, so that they work while the other outputs are written.
    pub(crate) fn flush(&self, last: bool) -> Flush<'_> {
        let deadline = Instant::now() + self.deadline;
        let turns = self
            .states
            .iter()
            .filter_map(|state| Some((&**state, state.courier.ask(deadline, last)?)));
        Flush { turns: turns.collect(), deadline, last }
    }
}

impl Flush<'_> {
    /// Waits up to the deadline, and says what failed or was lost since the flush before.
    ///
    /// The last flush may also have a closing line for `warn`.
    pub(crate) fn wait(self, warn: impl FnOnce(String)) -> Result<(), String> {
        let conclude =
            |&(state, ticket): &(&ExportState, _)| state.conclude(ticket, self.deadline, self.last);
        let troubles: Vec<_> = self.turns.iter().map(conclude).collect();
        let states = self.turns.iter().map(|&(state, _)| state);
        if self.last
            && let Some(line) = closing_line(states.zip(&troubles))
        {
            warn(line);
        }
        let troubles: Vec<_> = troubles.iter().flatten().map(ToString::to_string).collect();
        if troubles.is_empty() { Ok(()) } else { Err(troubles.join("; ")) }
    }
}

fn shape(settings: &Settings) -> Shape {
    let (wanted, otel) = (settings.otlp.metrics, &settings.otlp.otel);
    let percentiles = settings.percentiles.as_deref().unwrap_or(FILE_PERCENTILES);
    Shape {
        histograms: wanted != OtlpMetrics::Summaries,
        summaries: (wanted != OtlpMetrics::Histograms).then(|| percentiles.to_vec()),
        explicit_buckets: otel.explicit_buckets,
        max_buckets: settings.otlp.max_buckets,
        delta: otel.delta,
    }
}

/// Starts an export thread. Its work is made on it, so that no connection ever touches another.
fn serve<W: 'static>(
    spawn: Spawn,
    name: &str,
    state: &Arc<ExportState>,
    period: Duration,
    work: impl FnOnce() -> W + Send + 'static,
    take_turn: fn(&mut W, &Turn) -> Result<(), String>,
) -> Option<()> {
    let state = state.clone();
    let run = move || {
        // For the sake of an OpenTelemetry pipeline that the program has besides ours.
        let _unseen = opentelemetry::Context::enter_telemetry_suppressed_scope();
        let mut work = work();
        let orphaned = || state.host.is_orphaned();
        state.courier.serve(period.min(YEAR), orphaned, |turn| take_turn(&mut work, turn));
    };
    let started = spawn(name, Box::new(run));
    started.map_err(|error| warn(format!("otlp: cannot start a thread: {error}"))).ok()
}
