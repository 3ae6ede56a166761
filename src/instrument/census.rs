//! What a recorder knows of the program's spans, whether or not it gets to time them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use tracing_core::dispatcher::WeakDispatch;
use tracing_core::{Dispatch, Level, LevelFilter, Metadata, Subscriber};

use super::neighbours::{Asking, interest, is_stopped, made_up_span, part};
use super::sites::{Site, Sites, makes_spans};
use crate::config::{Filter, Settings};
use crate::snapshot::GlobalFilter;
use crate::sync::lock_std;

#[derive(Debug)]
pub(crate) struct Census {
    /// Those that registered with us. One that is below tracing's global level never does, and
    /// neither does one that a global filter above our layer stops.
    sites: Sites<()>,
    /// The spans that we ask a stack for.
    asked: Filter,
    stack: Mutex<LatestStack>,
}

/// The latest stack that one of the recorder's layers became part of.
#[derive(Debug, Clone, Default)]
struct LatestStack {
    whole: Option<(WeakDispatch, Below)>,
    /// What was last found in it, since a snapshot may come after it is gone.
    global_filter: Option<GlobalFilter>,
}

/// Finds the layers below ours.
type Below = fn(&Dispatch) -> Option<&dyn Subscriber>;

impl Census {
    pub(crate) fn new(settings: &Settings) -> Self {
        let asked = if settings.passive { Filter::default() } else { settings.filter.clone() };
        Self { sites: Sites::default(), asked, stack: Mutex::default() }
    }

    pub(super) fn note(&self, site: Site) {
        if makes_spans(site) {
            self.sites.add(site);
        }
    }

    /// In the order of their targets and names.
    pub(crate) fn sites(&self) -> Vec<Site> {
        let mut sites = Vec::from_iter(self.sites.iter().map(|(site, ())| site));
        sites.sort_by_key(|site| (site.target(), site.name(), site.line()));
        sites
    }

    /// False if the program has more call sites than are kept.
    pub(crate) fn is_whole(&self) -> bool {
        self.sites.is_whole()
    }

    /// `S` is the part of the stack under our layer. A layer that the stack `sees` is in no `reload`
    /// wrapper, whose lock it would hold now.
    pub(super) fn join<S: Subscriber>(&self, stack: &Dispatch, sees: bool) {
        let stopped = |span: &Metadata<'_>| sees && is_stopped(span, |span| stack.enabled(span));
        let global_filter = self.made_up(stopped);
        *lock_std(&self.stack) =
            LatestStack { whole: Some((stack.downgrade(), part::<S>)), global_filter };
    }

    /// A global filter that is sure to stop spans that we ask for.
    pub(crate) fn global_filter(&self, has_opened: impl Fn(Site) -> bool) -> Option<GlobalFilter> {
        let LatestStack { whole, global_filter } = lock_std(&self.stack).clone();
        let Some((stack, below)) = whole.and_then(|(stack, below)| Some((stack.upgrade()?, below)))
        else {
            return global_filter;
        };
        // The filters are the program's code, whose panic must not end all later reports.
        let ask = || self.known_stopped(&stack, has_opened).or_else(|| self.unseen(&stack, below));
        let found = catch_unwind(AssertUnwindSafe(ask)).ok()?;
        lock_std(&self.stack).global_filter.clone_from(&found);
        found
    }

    fn known_stopped(
        &self,
        stack: &Dispatch,
        has_opened: impl Fn(Site) -> bool,
    ) -> Option<GlobalFilter> {
        let site = self.sites().into_iter().filter(|site| self.asked.takes(site)).find(|site| {
            let interest = interest(stack, site, Asking::WithUs);
            // A filter that decides span by span may let one through inside another.
            let so_far = || !has_opened(site) && is_stopped(site, |site| stack.enabled(site));
            interest.is_never() || interest.is_sometimes() && so_far()
        })?;
        Some(GlobalFilter { level: site.level().to_string(), span: Some(site.name().into()) })
    }

    /// A filter that keeps call sites from registering with us: by the global level, or from above.
    fn unseen(&self, stack: &Dispatch, below: Below) -> Option<GlobalFilter> {
        self.made_up(|span| {
            *span.level() > LevelFilter::current()
                || is_stopped(span, |span| stack.enabled(span))
                    && !is_stopped(span, |span| below(stack).is_none_or(|part| part.enabled(span)))
        })
    }

    /// Tries a span of each level for each target that we ask for.
    fn made_up(&self, is_stopped: impl Fn(&Metadata<'_>) -> bool) -> Option<GlobalFilter> {
        let levels = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
        let level = levels.into_iter().find(|&level| {
            let entries = self.asked.entries().iter().filter(|entry| entry.name.is_empty());
            let mut spans = entries.map(|entry| made_up_span(&entry.target, level));
            spans.any(|span| self.asked.takes(&span) && is_stopped(&span))
        })?;
        Some(GlobalFilter { level: level.to_string(), span: None })
    }
}
