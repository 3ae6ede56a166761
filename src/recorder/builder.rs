use std::time::Duration;

use super::Recorder;
use crate::config::{self, Settings, metrics, reach, values, variable};
use crate::export::warn;
use crate::{Attach, Clock, Error, Peak, Serve};

/// Makes a [`Recorder`]. Each `TRACING_LATENCY_…` variable has its setter.
///
/// ```
/// use std::time::Duration;
///
/// let recorder = tracing_latency::Recorder::builder()
///     .filter("info,h2=trace")
///     .group_by(["route", "status"])
///     .percentiles([50.0, 99.0, 99.9])
///     .build()?;
/// recorder.record("start-up", Duration::from_millis(40));
/// # Ok::<(), tracing_latency::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use = "call `build` or `install`"]
pub struct Builder {
    pub(super) settings: Settings,
    /// The first value that a setter refused.
    pub(super) error: Option<Error>,
    /// The bad values in the environment, for which defaults stand in.
    warnings: Vec<Error>,
    is_from_env: bool,
}

impl Recorder {
    /// A builder that is switched on, has every default, and reads nothing from the environment.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Starts from the environment, the switch included. A bad variable keeps its default, and is
    /// a warning when the recorder starts.
    pub fn from_env() -> Self {
        let (settings, warnings) = config::from_env();
        Self { settings, error: None, warnings, is_from_env: true }
    }

    /// The switch. A recorder that is off does nothing at all.
    pub fn enabled(mut self, enabled: bool) -> Self {
        self.settings.enabled = enabled;
        self
    }

    /// `TRACING_LATENCY=standby`: a recorder that is enabled times nothing until it is
    /// [switched on](crate::Change::on).
    pub fn standby(mut self, standby: bool) -> Self {
        self.settings.standby = standby;
        self
    }

    /// Where reports go, as in `TRACING_LATENCY_OUTPUT`: `"stderr,run.json"`. With `""`, nowhere.
    pub fn output(self, outputs: &str) -> Self {
        let (outputs, error) = config::parse_outputs(None, outputs);
        self.set(error.map_or(Ok(outputs), Err), |settings, outputs| settings.outputs = outputs)
    }

    /// Which spans are timed, as `"info,h2=trace,[poll]=off"`. The default is `"info"`.
    pub fn filter(self, filter: &str) -> Self {
        self.set(values::parse_filter(filter), |settings, filter| settings.filter = filter)
    }

    /// Which of the timed spans are kept and used again, so that each outermost entry is a call. It
    /// is a [filter](Self::filter), or `"off"`. The default is the spans of candle and of Bevy's ECS.
    pub fn per_entry(self, filter: &str) -> Self {
        self.set(values::parse_per_entry(filter), |settings, filter| settings.per_entry = filter)
    }

    /// Whether the layer asks for no span, and times only those that another layer asked for.
    /// [`init()`](crate::init) has no other layer, and ignores this.
    pub fn passive(mut self, passive: bool) -> Self {
        self.settings.passive = passive;
        self
    }

    /// Which spans get CUDA events without a `gpu` field, as `"candle_transformers=trace"`. They
    /// are timed whatever the [filter](Self::filter) says. Needs the `cuda` feature.
    pub fn gpu(self, filter: &str) -> Self {
        self.set(values::parse_gpu(filter), |settings, filter| settings.gpu = filter)
    }

    /// Time the GPU work of only one root call in so many. Host time is still taken of all.
    pub fn gpu_every(self, calls: u32) -> Self {
        self.set(values::parse_gpu_every(&calls.to_string()), |settings, calls| {
            settings.gpu_every = calls
        })
    }

    /// Also report this often.
    pub fn interval(self, every: Duration) -> Self {
        self.set(values::interval(every), |settings, every| settings.interval = Some(every))
    }

    /// `TRACING_LATENCY_SLOW`: each root call that takes longer than this, which is at least 1 ms, gets a
    /// line in the log with its critical path. The rate of such lines is limited. Off by default.
    pub fn slow(self, over: Duration) -> Self {
        self.set(values::slow(over), |settings, over| settings.slow = Some(over))
    }

    /// The percentiles in reports, each above 0 and at most 100: p99 is `99.0`.
    pub fn percentiles(self, percentiles: impl IntoIterator<Item = f64>) -> Self {
        let percentiles = values::percentiles(percentiles.into_iter().collect());
        self.set(percentiles, |settings, all| settings.percentiles = Some(all))
    }

    /// The span fields that become labels, up to 16. `@site`, `@thread` and `@parent` stand for a
    /// call's file and line, its thread, and the name of the call around it.
    pub fn group_by(self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.set(values::group_by(fields.into_iter()), |settings, all| settings.group_by = all)
    }

    /// The span fields that label a span's own calls and all the calls below it, up to 16.
    pub fn inherit(self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.set(values::inherit(fields.into_iter()), |settings, all| settings.inherit = all)
    }

    /// `TRACING_LATENCY_FIELDS`: the span fields whose values are shown on slow calls and tested as
    /// [causes](crate::Snapshot::findings), or `*` for all. They make no series. None by default,
    /// since values may be secrets.
    pub fn fields(self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.set(values::fields(fields.into_iter()), |settings, all| settings.fields = all)
    }

    /// Which events are noted in the call that they fall in, as a [filter](Self::filter). An event of a
    /// target that it names also counts as a child call if it carries a duration, so `"warn,sqlx=trace"`
    /// times sqlx's statements. The default is `"warn"`, or `"error"` for a [passive](Self::passive) layer.
    pub fn events(self, filter: &str) -> Self {
        self.set(values::parse_events(filter), |settings, filter| settings.events = filter)
    }

    /// `TRACING_LATENCY_THREAD_TIMES`: whether threads ask Linux if they computed, slept or waited for
    /// a CPU. On by default. Switch it off in a sandbox that forbids those system calls.
    pub fn thread_times(mut self, read: bool) -> Self {
        self.settings.thread_times = read;
        self
    }

    /// `TRACING_LATENCY_STACKS`: which slow threads have their stacks sampled. Any but [`Stacks::Off`]
    /// needs the feature `stacks`.
    ///
    /// [`Stacks::Off`]: crate::Stacks::Off
    pub fn stacks(self, stacks: crate::Stacks) -> Self {
        self.set(stacks.if_built_in(), |settings, stacks| settings.stacks = stacks)
    }

    /// Whether spans and scopes get the measure [`cpu`](crate::Series::cpu), on Unix. It is off by
    /// default, since it takes two system calls for each entry.
    pub fn cpu_time(mut self, measure: bool) -> Self {
        self.settings.cpu_time = measure;
        self
    }

    /// Leaves out the calls that end in this first stretch, as a [reset](Recorder::reset) then would.
    pub fn warmup(mut self, time: Duration) -> Self {
        self.settings.warm_up = time;
        self
    }

    /// The share of the program's CPU time that timing may take, as `"1%"`. To stay within it, the
    /// most frequent and shortest spans and scopes stop being timed. The default is `"off"`.
    pub fn budget(self, share: &str) -> Self {
        self.set(values::parse_budget(share), |settings, share| settings.budget = share)
    }

    /// What the `tracing-latency` program may do with the global recorder, on Linux.
    pub fn attach(mut self, attach: Attach) -> Self {
        self.settings.attach = attach;
        self
    }

    /// Where the global recorder serves HTTP: a port on loopback, as `"9464"`, or an address. Needs
    /// the `http` feature.
    pub fn listen(self, address: &str) -> Self {
        self.set(reach::parse_listen(address), |settings, address| settings.listen = address)
    }

    /// What is served where it [listens](Self::listen).
    pub fn serve(mut self, serve: Serve) -> Self {
        self.settings.serve = serve;
        self
    }

    /// The bounds of Prometheus's classic histograms and of OTLP's explicit ones, up to 64.
    pub fn buckets(self, bounds: impl IntoIterator<Item = Duration>) -> Self {
        let bounds = metrics::buckets(bounds.into_iter().collect());
        self.set(bounds, |settings, bounds| settings.buckets_ns = bounds)
    }

    /// The measures that get histograms in Prometheus and OTLP, as `["wall"]`. The default is all.
    pub fn measures(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.set(metrics::measures(names.into_iter()), |settings, all| settings.measures = all)
    }

    /// The cap on label sets, on call paths, and on run-time names. The default is 10,000 of each.
    pub fn max_series(self, cap: usize) -> Self {
        self.set(values::max_series(cap), |settings, cap| settings.max_series = cap)
    }

    /// The budget for all that grows with series, samples or time, in bytes. The default is 64 MiB.
    pub fn max_memory(self, bytes: usize) -> Self {
        self.set(values::max_memory(bytes), |settings, bytes| settings.max_memory = bytes)
    }

    /// The significant digits of percentiles, 1 to 3. The default is 3.
    pub fn precision(self, digits: u8) -> Self {
        self.set(values::precision(digits), |settings, geometry| settings.geometry = geometry)
    }

    /// The machine's limits, against which the efficiency of declared work is judged.
    pub fn peak(mut self, peak: Peak) -> Self {
        self.settings.peak = peak;
        self
    }

    /// Whether the global recorder reports on SIGINT, on SIGTERM and on a panic that aborts, as it
    /// does by default.
    pub fn signals(mut self, handle: bool) -> Self {
        self.settings.signals = handle;
        self
    }

    /// Which clock to read: a [`Clock`], or a [`ManualClock`](crate::ManualClock).
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.settings.clock = clock.into();
        self
    }

    /// The longest that a flush or the final report keeps its caller waiting. The default is 5 s.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.settings.deadline = deadline;
        self
    }

    /// Makes a private recorder. It reports when flushed or shut down, and at its interval.
    ///
    /// # Errors
    ///
    /// [`Error::Setting`] for the first bad value that a setter was given.
    pub fn build(mut self) -> Result<Recorder, Error> {
        self.resolve();
        self.error.take().map_or_else(|| Ok(self.start()), Err)
    }

    pub(super) fn set<T>(
        mut self,
        value: Result<T, Error>,
        put: impl FnOnce(&mut Settings, T),
    ) -> Self {
        match value {
            Ok(value) => put(&mut self.settings, value),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
        self
    }

    /// Reads the settings that depend on others.
    pub(super) fn resolve(&mut self) {
        #[cfg(feature = "otlp")]
        if let Some(error) = config::resolve(&mut self.settings, &mut self.warnings) {
            self.error.get_or_insert(error);
        }
    }

    pub(super) fn start(&self) -> Recorder {
        // While it is off, only a bad value of the switch itself is worth a word.
        let matters = |warning: &&Error| {
            self.settings.enabled
                || matches!(warning, Error::Setting { variable: variable::SWITCH, .. })
        };
        let doubt = self.settings.percentiles.as_deref().and_then(values::percentiles_warning);
        let doubt =
            doubt.map(|problem| Error::Setting { variable: variable::PERCENTILES, problem });
        self.warnings.iter().chain(&doubt).filter(matters).for_each(warn);
        if self.is_from_env && self.settings.enabled {
            config::env::misspelt().for_each(warn);
        }
        Recorder::start(&self.settings)
    }
}
