//! What a recorder knows of the program's spans, whether or not it gets to time them.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, OnceLock};

use tracing_core::callsite::rebuild_interest_cache;
use tracing_core::dispatcher::{WeakDispatch, get_default, with_default};
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, Level, LevelFilter};

use super::neighbours::{Asking, interest, interest_if_heard, is_stopped, made_up_site};
use super::sites::{Site, Sites, makes_spans};
use crate::config::{Filter, Settings};
use crate::snapshot::GlobalFilter;
use crate::sorting::Sorting;
use crate::sync::lock_std;
use crate::track::Rules;

/// For how many targets a global filter is looked for with made-up call sites.
const MOST_PROBED: usize = 64;

#[derive(Debug)]
pub(crate) struct Census {
    /// Those that registered with us. One that is below tracing's global level never does, and
    /// neither does one that a global filter above our layer stops. Each has the answer of
    /// `is_stopped`, if that was asked.
    sites: Sites<OnceLock<bool>>,
    /// The spans that we ask a stack for.
    asked: Mutex<Filter>,
    stack: Mutex<LatestStack>,
    probed: Mutex<BTreeSet<String>>,
    /// Where our layer was when it last heard a question of ours.
    heard_at: Mutex<Option<Position>>,
    /// Every subscriber that we are or are part of.
    subscribers: Mutex<Vec<WeakDispatch>>,
}

/// The latest stack that one of the recorder's layers became part of.
#[derive(Debug, Clone, Default)]
struct LatestStack {
    whole: Option<(WeakDispatch, Position)>,
    /// What was last found in it, since a snapshot may come after it is gone.
    global_filter: Option<GlobalFilter>,
}

/// Where our layer is in its stack.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Position {
    /// It hears of every call site within the global level.
    Last,
    /// There may be a global filter above it.
    Below,
    /// The stack does not see it as a filter. It may be in a `reload` wrapper, whose lock is held
    /// while it joins, or behind a filter that is not global.
    Hidden,
}

/// Whose thread takes a snapshot.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Thread {
    Ours,
    Any,
}

fn asked(settings: &Settings) -> Filter {
    if settings.passive || settings.standby { Filter::default() } else { settings.filter.clone() }
}

impl Census {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (sites, stack, probed, heard_at, subscribers) = Default::default();
        Self { sites, asked: asked(settings).into(), stack, probed, heard_at, subscribers }
    }

    /// Has tracing ask anew which call sites are wanted. That runs the program's filters.
    pub(crate) fn follow(&self, settings: &Settings) {
        *lock_std(&self.asked) = asked(settings);
        let ours = lock_std(&self.subscribers).iter().find_map(WeakDispatch::upgrade);
        // While there is only one subscriber, tracing takes the calling thread's for it. A layer that
        // came into its stack by a reload never learns which that is.
        let current = || get_default(|it| (!it.is::<NoSubscriber>()).then(|| it.clone()));
        if let Some(subscriber) = ours.or_else(current) {
            _ = catch_unwind(AssertUnwindSafe(|| {
                with_default(&subscriber, rebuild_interest_cache)
            }));
        }
    }

    pub(crate) fn note_subscriber(&self, subscriber: &Dispatch) {
        let all = &mut *lock_std(&self.subscribers);
        all.retain(|other| other.upgrade().is_some());
        all.push(subscriber.downgrade());
    }

    pub(super) fn note(&self, site: Site) {
        if makes_spans(site) {
            self.sites.add(site);
        }
    }

    /// In the order of their targets and names.
    pub(crate) fn sites(&self) -> Vec<Site> {
        let mut sites = Vec::from_iter(self.sites.iter().map(|(site, _)| site));
        sites.order_by_key(|site| (site.target(), site.name(), site.line()));
        sites
    }

    /// False if the program has more call sites than are kept.
    pub(crate) fn is_whole(&self) -> bool {
        self.sites.is_whole()
    }

    pub(super) fn join(&self, stack: &Dispatch, position: Position) {
        self.note_subscriber(stack);
        *lock_std(&self.stack) =
            LatestStack { whole: Some((stack.downgrade(), position)), global_filter: None };
        if position != Position::Hidden {
            let is_refused = |target: &str, level| {
                interest_if_heard(stack, made_up_site(target, level)).is_none_or(|it| it.is_never())
            };
            self.find(|| self.made_up(is_refused));
        }
    }

    pub(super) fn hear_question(&self, position: Position) {
        *lock_std(&self.heard_at) = Some(position);
    }

    /// A boxed subscriber does not tell its layers which stack they are in. So if none has, we ask the
    /// thread's subscriber a question, and see whether our layer hears it.
    pub(crate) fn look_for_stack(&self) {
        if !lock_std(&self.subscribers).is_empty() {
            return;
        }
        let stack = get_default(Dispatch::clone);
        let ask = || interest(&stack, made_up_site("", Level::ERROR), Asking::WithUs);
        let heard_at =
            catch_unwind(AssertUnwindSafe(ask)).ok().and(lock_std(&self.heard_at).take());
        heard_at.inspect(|&position| self.join(&stack, position));
    }

    /// A global filter that is sure to stop spans that we ask for.
    pub(crate) fn global_filter(
        &self,
        rules: &Rules,
        thread: Thread,
        has_opened: impl Fn(Site) -> bool,
    ) -> Option<GlobalFilter> {
        let LatestStack { whole, global_filter } = lock_std(&self.stack).clone();
        let Some((stack, position)) = whole.and_then(|(stack, at)| Some((stack.upgrade()?, at)))
        else {
            return global_filter;
        };
        self.find(|| {
            self.known_stopped(&stack, rules, thread, has_opened)
                .or_else(|| self.unseen(&stack, position))
        })
    }

    /// Keeps what `ask` finds. It runs the program's filters, and one that panics is not asked again.
    fn find(&self, ask: impl FnOnce() -> Option<GlobalFilter>) -> Option<GlobalFilter> {
        let found = catch_unwind(AssertUnwindSafe(ask));
        let latest = &mut *lock_std(&self.stack);
        match found {
            Ok(found) => latest.global_filter = found,
            Err(_) => *latest = LatestStack::default(),
        }
        latest.global_filter.clone()
    }

    fn known_stopped(
        &self,
        stack: &Dispatch,
        rules: &Rules,
        thread: Thread,
        has_opened: impl Fn(Site) -> bool,
    ) -> Option<GlobalFilter> {
        let was_stopped = |site| {
            self.sites.get(site).is_some_and(|answer| match thread {
                Thread::Ours => *answer.get_or_init(|| is_stopped(stack, site)),
                Thread::Any => answer.get() == Some(&true),
            })
        };
        let asked = lock_std(&self.asked).clone();
        let site = self
            .sites()
            .into_iter()
            .filter(|site| asked.takes(site) && rules.times(site))
            .find(|&site| {
            let interest = interest(stack, site, Asking::WithUs);
            // A filter that decides span by span may let one through inside another.
            interest.is_never() || interest.is_sometimes() && !has_opened(site) && was_stopped(site)
        })?;
        Some(GlobalFilter { level: site.level().to_string(), span: Some(site.name().into()) })
    }

    /// A filter that keeps call sites from registering with us: by the global level, or from above.
    fn unseen(&self, stack: &Dispatch, position: Position) -> Option<GlobalFilter> {
        self.made_up(|target, level| {
            level > LevelFilter::current()
                || position == Position::Below
                    && self.may_probe(target)
                    && interest_if_heard(stack, made_up_site(target, level)).is_none()
        })
    }

    /// A made-up call site can never be freed, and there is no end to the targets that changes may name.
    fn may_probe(&self, target: &str) -> bool {
        let probed = &mut *lock_std(&self.probed);
        probed.contains(target) || probed.len() < MOST_PROBED && probed.insert(target.into())
    }

    /// Tries each target that we ask for, from its most verbose level up to one that gets through.
    fn made_up(&self, is_refused: impl Fn(&str, Level) -> bool) -> Option<GlobalFilter> {
        let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
        let asked = lock_std(&self.asked).clone();
        let entries = asked.entries().iter().filter(|entry| entry.name.is_empty());
        let refused = entries.flat_map(|entry| {
            let levels = levels.into_iter().filter(|&level| level <= entry.level);
            levels.take_while(|&level| is_refused(&entry.target, level))
        });
        Some(GlobalFilter { level: refused.min()?.to_string(), span: None })
    }
}
