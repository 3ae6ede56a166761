//! Notices when a span that only we asked for opens inside one that another layer asked for.
//!
//! `Span::current()` then returns ours, so the other layer misses what is recorded on it, and the
//! tasks that are spawned in it lose their context. No layer can prevent that, so we warn.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use tracing_core::Subscriber;
use tracing_core::span::Attributes;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::compat::OwnFilter;
use super::neighbours::{Asking, interest, part};
use super::sites::{Site, Sites, makes_spans};

// Who asks for a call site.
const ONLY_WE: u8 = 1;
const OTHERS: u8 = 2;
/// Tracing has registered it, perhaps after a reload, and we have not asked the stack since.
const UNKNOWN: u8 = 4;
/// Among the kinds that were seen: nothing is left to do.
const WARNED: u8 = 8;

pub(crate) struct Shadowing {
    /// Relaxed: a thread that misses a change only leaves the warning to a later span.
    sites: Sites<AtomicU8>,
    /// The kinds of call site that were seen.
    kinds: AtomicU8,
    warn: Box<dyn Fn(String) + Send + Sync>,
}

impl Shadowing {
    /// `warn` is called at most once, on a thread of the program.
    pub(crate) fn new(warn: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { sites: Sites::default(), kinds: AtomicU8::new(0), warn: Box::new(warn) }
    }

    /// The stack cannot be asked yet, since it is in the middle of answering tracing.
    pub(super) fn note(&self, site: Site) {
        if let Some(kind) = makes_spans(site).then(|| self.sites.add(site)).flatten() {
            kind.store(UNKNOWN, Relaxed);
            // Release: whoever takes this flag finds the call site.
            self.kinds.fetch_or(UNKNOWN, Release);
        }
    }

    /// False once all call sites are known and of one kind, and after the warning.
    #[inline(always)]
    pub(super) fn is_watching(&self) -> bool {
        (ONLY_WE | OTHERS..WARNED).contains(&self.kinds.load(Relaxed))
    }

    #[inline(never)]
    pub(super) fn on_new_span<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        span: &Attributes<'_>,
        context: &Context<'_, S>,
        filter: &OwnFilter<S>,
    ) -> Option<()> {
        if self.kinds.load(Relaxed) & UNKNOWN != 0 {
            self.ask_about_new_sites(filter);
        }
        let is =
            |kind, site: &Site| self.sites.get(site).is_some_and(|is| is.load(Relaxed) == kind);
        let inner = Some(span.metadata()).filter(|site| is(ONLY_WE, site))?;
        let current = context.current_span().metadata().filter(|site| is(OTHERS, site));
        let outer =
            current.or_else(|| context.metadata(span.parent()?).filter(|site| is(OTHERS, site)))?;
        if self.kinds.fetch_or(WARNED, Relaxed) & WARNED == 0 {
            (self.warn)(warning(inner, outer));
        }
        None
    }

    #[cold]
    fn ask_about_new_sites<S: Subscriber + for<'a> LookupSpan<'a>>(&self, filter: &OwnFilter<S>) {
        // AcqRel: pairs with `note`.
        self.kinds.fetch_and(!UNKNOWN, AcqRel);
        let Some(stack) = filter.stack() else { return };
        // Tracing makes each span that is of interest "sometimes", even if all filters refuse it.
        // So it is ours only if the others' level keeps it out, and we see that of lower layers only.
        let others_level = part::<S>(&stack).filter(|_| filter.is_last());
        let others_level = others_level.and_then(Subscriber::max_level_hint);
        for (site, kind) in self.sites.iter().filter(|(_, kind)| kind.load(Relaxed) == UNKNOWN) {
            let found = if interest(&stack, site, Asking::WithUs).is_never() {
                0
            } else if interest(&stack, site, Asking::WithoutUs).is_never()
                || others_level.is_some_and(|level| *site.level() > level)
            {
                ONLY_WE
            } else {
                OTHERS
            };
            kind.store(found, Relaxed);
            self.kinds.fetch_or(found, Relaxed);
        }
    }
}

fn warning(inner: Site, outer: Site) -> String {
    let directive = format!("{}={}", inner.target(), inner.level().as_str().to_lowercase());
    let [inner, outer] = [inner, outer].map(|site| match site.name() {
        name if inner.name() != outer.name() => format!("{name:?}"),
        name if inner.target() != outer.target() => format!("{name:?} of {}", site.target()),
        name => format!("{name:?} at {}", site.level()),
    });
    format!(
        "only we asked for the span {inner}, which opens inside {outer}. Span::current() there is \
         now the inner one, so other layers can lose a field recorded on it, or the outer one as \
         the context of a spawned task. Let your log take the inner span, as with {directive:?} in \
         its filter; or, to leave the log as it was and that span untimed, set \
         TRACING_LATENCY_PASSIVE=on"
    )
}
