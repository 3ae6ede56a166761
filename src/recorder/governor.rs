//! Keeps the cost of timing within `BUDGET`, by choosing call sites to stop.
//!
//! The cost is estimated from counts. Measuring it would mean timing the timer.

use hashbrown::HashSet;
use tracing_core::{Level, Metadata};

use crate::record::{Load, Site, SiteLoad};
use crate::snapshot::Attached;
use crate::sorting::Sorting;

/// Counts over a shorter time than this say too little.
pub(super) const SHORTEST_LOAD_NS: u64 = 50_000_000;
/// A program that is nearly idle is judged as if it used this share of a core.
const LEAST_CPU: f64 = 0.1;
/// The sites that take less than this share of the budget are the last to go.
const SMALL: f64 = 0.05;
const LONG_NS: u128 = 1_000_000;

#[derive(Debug, Default)]
pub(super) struct Governor {
    /// Those that have ever been needed. A root's calls may all be quick for a second.
    needed: HashSet<Site>,
    /// The TRACE spans. A library's inner steps are roots when nothing around them has a span, and
    /// can be most of the cost, so these are the only roots that may be stopped.
    inner_steps: HashSet<Site>,
}

/// What a call costs in a real program, given what an empty one does in a loop.
pub(super) fn call_cost_ns(span_cost_ns: u64, attached: Attached) -> f64 {
    span_cost_ns as f64 * if attached == Attached::Layer { 3.5 } else { 1.75 }
}

impl Governor {
    /// Keeps the spans that are timed by default, unless they are short.
    pub(super) fn spare(&mut self, load: &Load, known: &[&Metadata<'static>]) {
        let inner_steps = known.iter().filter(|it| *it.level() == Level::TRACE);
        self.inner_steps = inner_steps.filter_map(|it| it.file().zip(it.line())).collect();
        let usual = known.iter().filter(|it| *it.level() <= Level::INFO);
        let sites = usual.filter_map(|it| Some((it.file()?, it.line()?)));
        let is_long = |it: &SiteLoad| it.wall_ns > u128::from(it.completed) * LONG_NS;
        self.needed.extend(sites.filter(|&site| load.sites.get(&Some(site)).is_some_and(is_long)));
    }

    /// The sites to stop, so that the rest fit in `percent` of `cpu_ns`.
    pub(super) fn choose<'a>(
        &mut self,
        load: &'a Load,
        (percent, cpu_ns): (f64, u64),
        call_cost_ns: f64,
    ) -> Vec<(Site, &'a SiteLoad)> {
        let sites = || load.sites.iter().filter_map(|(site, load)| Some(((*site)?, load)));
        self.needed.extend(sites().filter(|(_, load)| load.is_needed).map(|(site, _)| site));
        let cost = |it: &SiteLoad| call_cost_ns * (it.started as f64 + it.reentries as f64 / 2.0);
        let may_stop = |(site, load): &(Site, &SiteLoad)| {
            // A root that is quick now may be slow in a moment, and nothing else would show that.
            let is_request = load.is_root && !self.inner_steps.contains(site);
            // With no completed call, a site may yet turn out to be long.
            !is_request && !self.needed.contains(site) && load.completed > 0
        };
        let mut candidates = Vec::from_iter(sites().filter(may_stop));

        let allowed = percent / 100.0 * (cpu_ns as f64).max(LEAST_CPU * load.elapsed_ns as f64);
        let mut spent: f64 = candidates.iter().map(|(_, load)| cost(load)).sum();
        let fixed = load.sites.values().map(cost).sum::<f64>() - spent;
        // Where the roots alone take it all, stopping every rare span too would gain nothing.
        let left = (allowed - fixed).max(allowed / 4.0);
        let order = |(site, it): &(Site, &SiteLoad)| {
            let mean_ns = (it.wall_ns / u128::from(it.completed)).max(1) as f64;
            (cost(it) >= SMALL * allowed, (cost(it) / mean_ns).to_bits(), *site)
        };
        candidates.order_by_key(|candidate| std::cmp::Reverse(order(candidate)));
        let is_too_much = |(_, load): &(Site, &SiteLoad)| {
            spent -= cost(load);
            spent + cost(load) > left
        };
        candidates.into_iter().take_while(is_too_much).collect()
    }
}
