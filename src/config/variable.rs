//! The names of our environment variables.

pub(crate) const SWITCH: &str = "TRACING_LATENCY";
pub(crate) const OUTPUT: &str = "TRACING_LATENCY_OUTPUT";
pub(crate) const FILTER: &str = "TRACING_LATENCY_FILTER";
pub(crate) const INTERVAL: &str = "TRACING_LATENCY_INTERVAL";
pub(crate) const SLOW: &str = "TRACING_LATENCY_SLOW";
pub(crate) const PERCENTILES: &str = "TRACING_LATENCY_PERCENTILES";
pub(crate) const GROUP_BY: &str = "TRACING_LATENCY_GROUP_BY";
pub(crate) const INHERIT: &str = "TRACING_LATENCY_INHERIT";
pub(crate) const FIELDS: &str = "TRACING_LATENCY_FIELDS";
pub(crate) const EVENTS: &str = "TRACING_LATENCY_EVENTS";
pub(crate) const THREAD_TIMES: &str = "TRACING_LATENCY_THREAD_TIMES";
pub(crate) const STACKS: &str = "TRACING_LATENCY_STACKS";
pub(crate) const PER_ENTRY: &str = "TRACING_LATENCY_PER_ENTRY";
pub(crate) const PASSIVE: &str = "TRACING_LATENCY_PASSIVE";
pub(crate) const MAX_SERIES: &str = "TRACING_LATENCY_MAX_SERIES";
pub(crate) const MAX_MEMORY: &str = "TRACING_LATENCY_MAX_MEMORY";
pub(crate) const PRECISION: &str = "TRACING_LATENCY_PRECISION";
pub(crate) const PEAK: &str = "TRACING_LATENCY_PEAK";
pub(crate) const SIGNALS: &str = "TRACING_LATENCY_SIGNALS";
pub(crate) const CLOCK: &str = "TRACING_LATENCY_CLOCK";
pub(crate) const GPU: &str = "TRACING_LATENCY_GPU";
pub(crate) const OTLP_METRICS: &str = "TRACING_LATENCY_OTLP_METRICS";
pub(crate) const SPANS: &str = "TRACING_LATENCY_SPANS";
pub(crate) const ATTACH: &str = "TRACING_LATENCY_ATTACH";
pub(crate) const BUDGET: &str = "TRACING_LATENCY_BUDGET";
pub(crate) const LISTEN: &str = "TRACING_LATENCY_LISTEN";
pub(crate) const SERVE: &str = "TRACING_LATENCY_SERVE";
pub(crate) const BUCKETS: &str = "TRACING_LATENCY_BUCKETS";
pub(crate) const MEASURES: &str = "TRACING_LATENCY_MEASURES";
pub(crate) const CPU_TIME: &str = "TRACING_LATENCY_CPU_TIME";
pub(crate) const GPU_EVERY: &str = "TRACING_LATENCY_GPU_EVERY";
pub(crate) const OTLP_MAX_BUCKETS: &str = "TRACING_LATENCY_OTLP_MAX_BUCKETS";
pub(crate) const WARMUP: &str = "TRACING_LATENCY_WARMUP";

/// All but the switch. A variable whose name is nearly one of these gets a warning.
pub(super) const SETTINGS: &[&str] = &[
    OUTPUT,
    FILTER,
    INTERVAL,
    SLOW,
    PERCENTILES,
    GROUP_BY,
    INHERIT,
    PER_ENTRY,
    PASSIVE,
    FIELDS,
    EVENTS,
    THREAD_TIMES,
    STACKS,
    MAX_SERIES,
    MAX_MEMORY,
    PRECISION,
    PEAK,
    SIGNALS,
    CLOCK,
    GPU,
    OTLP_METRICS,
    SPANS,
    ATTACH,
    BUDGET,
    LISTEN,
    SERVE,
    BUCKETS,
    MEASURES,
    CPU_TIME,
    WARMUP,
    GPU_EVERY,
    OTLP_MAX_BUCKETS,
];
