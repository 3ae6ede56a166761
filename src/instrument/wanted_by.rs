//! Whether another layer asks for a call site's spans, or only we do.
//!
//! The answer comes from asking the stack while our own filter keeps quiet. It is kept until tracing
//! registers the call site again, as it does after any filter has changed.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use tracing_core::Subscriber;
use tracing_subscriber::registry::LookupSpan;

use super::compat::OwnFilter;
use super::neighbours::{Asking, interest, part};
use super::sites::{Site, Sites, makes_spans};

// The bits of a call site's state. The first two are also used for all call sites together.
const ONLY_US: u32 = 1 << 0;
const OTHERS: u32 = 1 << 1;
/// Another layer asked for it before, so a span of that time may still be open.
const OTHERS_ONCE: u32 = 1 << 2;
/// Tracing has registered it, and we have not asked the stack since.
const UNKNOWN: u32 = 1 << 3;
/// The bits from here up count: a call site's registrations, or the call sites that are unknown.
const ONE: u32 = 1 << 4;

/// Who asks for the spans that a call site makes now.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum WantedBy {
    OnlyUs,
    /// Only we do now, but an older span may be another layer's.
    OnlyUsLately,
    Others,
}

/// Each call site also has a `T`, for the caller.
#[derive(Default)]
pub(super) struct Wanted<T: Default> {
    sites: Sites<(AtomicU32, T)>,
    all: AtomicU32,
}

impl<T: Default> Wanted<T> {
    /// The stack cannot be asked yet, since it is in the middle of answering tracing.
    pub(super) fn note(&self, site: Site) {
        let Some((state, _)) = makes_spans(site).then(|| self.sites.add(site)).flatten() else {
            return;
        };
        // Counted first, so that whoever learns the answer cannot take the count below zero.
        // Release: a thread that sees the count finds the call site.
        self.all.fetch_add(ONE, Release);
        let before =
            state.fetch_update(AcqRel, Acquire, |old| Some(old.wrapping_add(ONE) | UNKNOWN));
        if before.is_ok_and(|before| before & UNKNOWN != 0) {
            self.all.fetch_sub(ONE, Relaxed);
        }
    }

    /// False if all call sites are known, and either only we ask for them all or for none.
    #[inline(always)]
    pub(super) fn may_be_mixed(&self) -> bool {
        self.all.load(Relaxed) >= ONLY_US | OTHERS
    }

    /// Asks the stack about the call sites that are unknown. `learnt` is told of each before its
    /// answer counts. Several threads may do this at once, so that none goes on without an answer.
    #[inline]
    pub(super) fn update<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        filter: &OwnFilter<S>,
        learnt: impl Fn(Site, &T),
    ) {
        // Acquire: pairs with `note`.
        if self.all.load(Acquire) >= ONE {
            self.ask_about_unknown_sites(filter, &learnt);
        }
    }

    #[cold]
    fn ask_about_unknown_sites<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        filter: &OwnFilter<S>,
        learnt: &dyn Fn(Site, &T),
    ) {
        let stack = filter.stack();
        // Tracing makes each span that is of interest "sometimes", even if all filters refuse it.
        // So it is ours only if the others' level keeps it out, and we see that of lower layers only.
        let below = stack.as_ref().and_then(part::<S>).filter(|_| filter.is_last());
        for (site, (state, extra)) in self.sites.iter() {
            let before = state.load(Acquire);
            if before & UNKNOWN == 0 {
                continue;
            }
            let is_too_verbose = || {
                below.and_then(Subscriber::max_level_hint).is_some_and(|most| *site.level() > most)
            };
            let is_refused =
                |how| stack.as_ref().is_some_and(|it| interest(it, site, how).is_never());
            let is_ours = is_refused(Asking::WithoutUs) || is_too_verbose();
            let found = if is_ours { ONLY_US } else { OTHERS | OTHERS_ONCE };
            learnt(site, extra);
            // One that nobody asks for now makes no more spans, though some of ours may be open still.
            if !is_refused(Asking::WithUs) {
                self.all.fetch_or(found & (ONLY_US | OTHERS), Relaxed);
            }
            // This fails if it has been registered again meanwhile, and so is still unknown.
            // Release: a thread that finds the answer also finds what `learnt` has stored.
            let after = before & !(ONLY_US | OTHERS | UNKNOWN) | found;
            if state.compare_exchange(before, after, Release, Relaxed).is_ok() {
                self.all.fetch_sub(ONE, Release);
            }
        }
    }

    /// A call site that there was no room for counts as another layer's, and has no `T`.
    #[inline]
    pub(super) fn by(&self, site: Site) -> (WantedBy, Option<&T>) {
        let Some((state, extra)) = self.sites.get(site) else { return (WantedBy::Others, None) };
        // Acquire: pairs with `ask_about_unknown_sites`.
        let by = match state.load(Acquire) & (ONLY_US | OTHERS_ONCE) {
            ONLY_US => WantedBy::OnlyUs,
            both if both & ONLY_US != 0 => WantedBy::OnlyUsLately,
            _ => WantedBy::Others,
        };
        (by, Some(extra))
    }
}
