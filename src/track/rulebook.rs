//! The rules that are in force. Reading them takes no lock, and replaced ones are freed.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arc_swap::{ArcSwap, Guard};
use tracing_core::{Level, LevelFilter};

use super::rules::Rules;

#[derive(Debug)]
pub(crate) struct Rulebook {
    /// Those of the start. They stay, so that a program that runs by them pays nothing for a guard.
    first: Rules,
    /// The latest others, with a number that no others have had.
    changed: ArcSwap<(usize, Rules)>,
    is_changed: AtomicBool,
    /// The most levels that any rules have asked for. Relaxed: the rules are published after it.
    most_levels: AtomicUsize,
}

/// Keeps a set of rules alive while it is read.
#[derive(Debug)]
pub(crate) enum CurrentRules<'a> {
    First(&'a Rules),
    Changed(Guard<Arc<(usize, Rules)>>),
}

impl Deref for CurrentRules<'_> {
    type Target = Rules;

    #[inline]
    fn deref(&self) -> &Rules {
        match self {
            Self::First(rules) => rules,
            Self::Changed(numbered) => &numbered.1,
        }
    }
}

impl CurrentRules<'_> {
    /// Rules that have the same number are the same.
    pub(super) fn number(&self) -> usize {
        if let Self::Changed(numbered) = self { numbered.0 } else { 0 }
    }
}

fn levels(rules: &Rules) -> usize {
    let all = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];
    all.into_iter().filter(|&level| level <= rules.most_verbose()).count()
}

impl Rulebook {
    pub(super) fn new(first: Rules) -> Self {
        let changed = ArcSwap::from_pointee((0, first.clone()));
        Self { most_levels: levels(&first).into(), first, changed, is_changed: false.into() }
    }

    #[inline]
    pub(crate) fn current(&self) -> CurrentRules<'_> {
        // Acquire: pairs with `change`, so the changed rules are there.
        match self.is_changed.load(Acquire) {
            false => CurrentRules::First(&self.first),
            true => CurrentRules::Changed(self.changed.load()),
        }
    }

    pub(super) fn first_level(&self) -> LevelFilter {
        self.first.most_verbose()
    }

    /// Whether earlier rules asked tracing for a more verbose level than the current ones do.
    pub(crate) fn has_been_more_verbose(&self) -> bool {
        levels(&self.current()) < self.most_levels.load(Relaxed)
    }

    /// One thread at a time may call this.
    pub(super) fn change(&self, rules: Rules) {
        self.most_levels.fetch_max(levels(&rules), Relaxed);
        let is_changed = rules != self.first;
        if is_changed {
            let number = self.changed.load().0 + 1;
            self.changed.store(Arc::new((number, rules)));
        }
        // Release: pairs with `current`.
        self.is_changed.store(is_changed, Release);
    }
}
