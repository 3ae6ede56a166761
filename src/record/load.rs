//! How many calls and entries each call site has had lately, from which we estimate what timing it costs.

use hashbrown::HashMap;

use super::series::Site;
use super::stats::SeriesStats;
use super::{SeriesId, Store};
use crate::snapshot::Place;

/// Roots that take longer than this are what users want timed, so they are never stopped.
const NOTABLE_ROOT_NS: u64 = 100_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SiteLoad {
    /// One of its paths.
    pub(crate) path: SeriesId,
    pub(crate) started: u64,
    pub(crate) reentries: u64,
    pub(crate) completed: u64,
    pub(crate) wall_ns: u128,
    /// Whether some of its calls have no parent, or only one such as `main` that is no unit of work.
    pub(crate) is_root: bool,
    /// Whether it must go on being timed: it is outside the tree, or a root that is not short.
    pub(crate) is_needed: bool,
}

/// Calls whose names are made at run time have no site.
#[derive(Debug, Default)]
pub(crate) struct Load {
    pub(crate) elapsed_ns: u64,
    pub(crate) sites: HashMap<Option<Site>, SiteLoad>,
}

impl Load {
    pub(super) fn add(&mut self, path: SeriesId, stats: &mut SeriesStats, store: &Store) {
        let Some(key) = store.catalog.get(path).map(|it| &it.key) else { return };
        let (site, wall) = (self.sites.entry(key.site).or_default(), stats.wall());
        site.path = path;
        site.started += stats.started.max(0) as u64;
        site.reentries += stats.reentries;
        site.completed += wall.count();
        site.wall_ns += wall.sum_ns();
        let is_long = || wall.mean_ns().max(wall.percentile_ns(99.0)) > Some(NOTABLE_ROOT_NS);
        let is_root = store.is_top(path);
        site.is_root |= is_root;
        site.is_needed |= key.place == Place::Detached || is_root && is_long();
    }
}
