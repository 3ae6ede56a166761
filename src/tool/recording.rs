//! The options that set a program's variables, for `run` and `bench`.

use std::process::Command;

use super::bad_input::BadInput;
use super::values::{check_flag, parse_time};

#[derive(clap::Args)]
#[command(next_help_heading = "Settings, each the TRACING_LATENCY_… variable of its name")]
pub struct Recording {
    /// Which spans are timed, such as info,h2=trace,[poll]=off
    #[arg(long)]
    filter: Option<String>,

    /// Spans that are kept and used again, so that each entry is a call, as for --filter
    #[arg(long, value_name = "FILTER")]
    per_entry: Option<String>,

    /// With on, only spans that another layer asked for are timed
    #[arg(long, value_name = "on|off")]
    passive: Option<String>,

    /// Also report this often, such as 1s
    #[arg(short, long, value_name = "TIME")]
    interval: Option<String>,

    /// Log a line for each root call that takes longer than this, such as 500ms
    #[arg(long, value_name = "TIME")]
    slow: Option<String>,

    /// The percentiles to show, such as 50,99,99.9
    #[arg(long, value_name = "LIST")]
    pub percentiles: Option<String>,

    /// Span fields that become labels, such as route,status, or @site, @thread and @parent
    #[arg(long, value_name = "FIELDS")]
    group_by: Option<String>,

    /// Span fields that also label the calls below the span
    #[arg(long, value_name = "FIELDS")]
    pub inherit: Option<String>,

    /// Span fields whose values are shown on slow calls and tested as causes, or * for all
    #[arg(long, value_name = "FIELDS")]
    fields: Option<String>,

    /// Which events are noted in a call, such as warn,sqlx=trace; those of a named target that carry a duration become calls
    #[arg(long, value_name = "FILTER")]
    events: Option<String>,

    /// With off, threads do not ask Linux whether they computed, slept or waited for a CPU
    #[arg(long, value_name = "on|off")]
    thread_times: Option<String>,

    /// Which slow threads have their stacks sampled; on adds those that compute
    #[arg(long, value_name = "blocked|on|off")]
    stacks: Option<String>,

    /// With on, spans also get their CPU time
    #[arg(long, value_name = "on|off")]
    pub cpu_time: Option<String>,

    /// The most buckets in an exponential histogram over OTLP, such as 160
    #[arg(long, value_name = "N")]
    otlp_max_buckets: Option<String>,

    /// Time the GPU work of only one root call in so many
    #[arg(long, value_name = "N")]
    gpu_every: Option<String>,

    /// The share of the program's CPU time that timing may take, such as 1%
    #[arg(long, value_name = "SHARE")]
    budget: Option<String>,

    /// With read, --pid changes nothing; with off, it cannot reach the program
    #[arg(long, value_name = "on|read|off")]
    attach: Option<String>,

    /// Serve HTTP on this port of loopback, or on this address
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,

    /// What is served there
    #[arg(long, value_name = "auto|metrics|all")]
    serve: Option<String>,

    /// The bounds of buckets in metrics, such as 50ms,300ms,1s
    #[arg(long, value_name = "LIST")]
    buckets: Option<String>,

    /// The measures that get histograms in metrics, such as wall
    #[arg(long, value_name = "LIST")]
    measures: Option<String>,

    /// The cap on label sets, call paths and run-time names
    #[arg(long, value_name = "N")]
    max_series: Option<String>,

    /// The budget for histograms, such as 64MiB
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<String>,

    /// Significant digits, 1 to 3
    #[arg(long, value_name = "DIGITS")]
    precision: Option<String>,

    /// With off, there is no report on SIGINT, SIGTERM or a panic that aborts
    #[arg(long, value_name = "on|off")]
    signals: Option<String>,

    /// auto, os or counter
    #[arg(long)]
    clock: Option<String>,

    /// Peak FLOP/s and bytes/s, or a file saved by the peak command
    #[arg(long)]
    peak: Option<String>,

    /// Which spans also get CUDA events, as for --filter
    #[arg(long, value_name = "FILTER")]
    gpu: Option<String>,

    /// histograms, summaries or both
    #[arg(long, value_name = "KIND")]
    otlp_metrics: Option<String>,

    /// Traces to ship over OTLP: off, all, slow or slow:50ms
    #[arg(long, value_name = "WHICH")]
    spans: Option<String>,
}

/// What is left out at the start.
#[derive(Clone)]
pub enum WarmUp {
    Runs(u32),
    /// Of each process, as it was typed.
    Time(String),
}

impl WarmUp {
    pub fn parse(text: &str) -> Result<Self, String> {
        let time = || parse_time(text).map(|_| Self::Time(text.into()));
        let either = text.trim().parse().map(Self::Runs).or_else(|_| time());
        either.map_err(|_| "use a number of runs, or a time with its unit, such as 2s".into())
    }

    /// Gives how many runs to leave out.
    pub fn apply(&self, command: &mut Command) -> u32 {
        match self {
            Self::Runs(runs) => return *runs,
            Self::Time(time) => command.env(crate::config::variable::WARMUP, time),
        };
        0
    }
}

impl Recording {
    /// Also switches recording on.
    pub fn apply(&self, command: &mut Command) -> Result<(), BadInput> {
        command.env(crate::config::variable::SWITCH, "1");
        for (flag, value) in self.settings() {
            command.env(check_flag(flag, &value).map_err(BadInput)?, value);
        }
        Ok(())
    }

    fn settings(&self) -> impl Iterator<Item = (&'static str, String)> {
        let all = [
            ("filter", &self.filter),
            ("per-entry", &self.per_entry),
            ("passive", &self.passive),
            ("interval", &self.interval),
            ("slow", &self.slow),
            ("percentiles", &self.percentiles),
            ("group-by", &self.group_by),
            ("inherit", &self.inherit),
            ("fields", &self.fields),
            ("events", &self.events),
            ("thread-times", &self.thread_times),
            ("stacks", &self.stacks),
            ("cpu-time", &self.cpu_time),
            ("otlp-max-buckets", &self.otlp_max_buckets),
            ("gpu-every", &self.gpu_every),
            ("budget", &self.budget),
            ("attach", &self.attach),
            ("listen", &self.listen),
            ("serve", &self.serve),
            ("buckets", &self.buckets),
            ("measures", &self.measures),
            ("max-series", &self.max_series),
            ("max-memory", &self.max_memory),
            ("precision", &self.precision),
            ("signals", &self.signals),
            ("clock", &self.clock),
            ("peak", &self.peak),
            ("gpu", &self.gpu),
            ("otlp-metrics", &self.otlp_metrics),
            ("spans", &self.spans),
        ];
        all.map(|(flag, value)| Some((flag, value.clone()?))).into_iter().flatten()
    }
}
