use tracing_core::{Interest, Level, LevelFilter, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Filter};

use crate::config::Settings;

/// The call sites that we ask tracing for: the spans that we time, and ERROR events.
///
/// The default wants nothing.
#[derive(Debug, Clone)]
pub(super) struct Wanted {
    spans: Targets,
    gpu: Targets,
    pub(super) most_verbose: LevelFilter,
    /// False if the layer can give no level hint, so that the global level goes past ours.
    pub(super) sets_the_level: bool,
}

impl Default for Wanted {
    fn default() -> Self {
        Self {
            spans: Targets::new(),
            gpu: Targets::new(),
            most_verbose: LevelFilter::OFF,
            sets_the_level: true,
        }
    }
}

impl Wanted {
    pub(super) fn new(settings: &Settings) -> Self {
        let (spans, gpu) = (settings.filter.clone(), settings.gpu.clone());
        let levels = [&spans, &gpu]
            .into_iter()
            .flat_map(|filter| filter.iter().map(|(_, level)| level).chain(filter.default_level()));
        // ERROR events can fail a scope even when no span is timed.
        let most_verbose = levels.fold(LevelFilter::ERROR, Ord::max);
        Self { spans, gpu, most_verbose, sets_the_level: true }
    }

    pub(super) fn times(&self, site: &Metadata<'_>) -> bool {
        site.is_span()
            && (self.spans.would_enable(site.target(), site.level()) || self.on_gpu(site))
    }

    pub(super) fn on_gpu(&self, site: &Metadata<'_>) -> bool {
        cfg!(feature = "cuda") && self.gpu.would_enable(site.target(), site.level())
    }

    pub(super) fn wants(&self, site: &Metadata<'_>) -> bool {
        *site.level() <= self.most_verbose && (is_failure(site) || self.times(site))
    }
}

pub(super) fn is_failure(site: &Metadata<'_>) -> bool {
    site.is_event() && *site.level() == Level::ERROR
}

impl<S> Filter<S> for Wanted {
    fn enabled(&self, site: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        self.wants(site)
    }

    /// By raising the global level we let bare `enabled!` and `log_enabled!` checks reach a
    /// stricter neighbour's filter, where they leave a stale refusal. A call site that every filter
    /// wants "always" never clears it, so the neighbour would lose its next line. Only spans at
    /// our most verbose level are safe from that: a neighbour that wants them is not stricter.
    fn callsite_enabled(&self, site: &'static Metadata<'static>) -> Interest {
        let is_safe = self.sets_the_level && site.is_span() && *site.level() == self.most_verbose;
        match self.wants(site) {
            false => Interest::never(),
            true if is_safe => Interest::always(),
            true => Interest::sometimes(),
        }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.most_verbose)
    }
}
