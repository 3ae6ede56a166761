//! Events: each is counted and marked in the call that it falls in, and one that carries a duration
//! may be a call itself.

use std::ops::Range;

use tracing_core::Metadata;

use super::entries::Entries;
use super::fields::Fields;
use super::local::{this_thread, this_thread_if_ready};
use super::rules::{SpanSite, is_failure};
use super::slot::flag;
use super::state::Parent;
use super::tracker::Tracker;
use crate::record::{Inside, LONG_NS, Mark, MarkKind, Sample, length};

impl Tracker {
    /// For just before the program's log gets an event.
    #[inline]
    pub(crate) fn begin_log_line(&self) {
        if let Some(thread) = this_thread_if_ready(self).as_deref_mut() {
            thread.log_line_began =
                if thread.stack.is_empty() { 0 } else { self.store.clock.now() };
        }
    }

    /// The ticks in which the log wrote an event, if that took long and was in a call.
    #[inline]
    pub(crate) fn end_log_line(&self) -> Option<Range<u64>> {
        let began = std::mem::take(&mut this_thread_if_ready(self)?.log_line_began);
        let during = (began != 0).then(|| began..self.store.clock.now())?;
        (self.store.clock.ns(length(&during)) >= LONG_NS).then_some(during)
    }

    /// `read` takes the values that the call site has roles for, and gives the duration that the event
    /// carries, in nanoseconds. It may run the user's code.
    #[inline(never)]
    pub(crate) fn note_event(
        &self,
        metadata: &'static Metadata<'static>,
        place: Parent,
        slow_write: Option<Range<u64>>,
        read: impl FnOnce(&SpanSite, &mut Fields) -> Option<u64>,
    ) -> Option<()> {
        let (clock, mut thread) = (&self.store.clock, this_thread(self)?);
        let during = slow_write.unwrap_or_else(|| clock.now()..0);
        let ancestor = thread.ancestor(self, place);
        let path = thread.span_path(self, metadata, ancestor.under);
        (ancestor.call.is_some() || path.flags != 0).then_some(())?;
        let (above, mut fields) = ((ancestor.call, ancestor.under), thread.borrow_fields());
        drop(thread);

        let site = self.sites.get(path.site)?;
        let duration_ns = read(site, &mut fields).filter(|_| path.flags != 0);
        let thread = &mut *this_thread(self)?;
        // One that is a call is noted as well only if it is a warning or an error.
        let is_noted = site.event.is_noted
            && (duration_ns.is_none() || *metadata.level() <= tracing_core::Level::WARN);
        if let Some(call) = above.0.filter(|_| is_noted || !during.is_empty()) {
            if is_noted {
                let number =
                    site.event.number.get_or_init(|| self.store.event_sites.push(metadata) as u32);
                thread.record(
                    self,
                    above.1.0,
                    Sample::Logged { site: *number, tick: during.start },
                );
            }
            let kind = MarkKind::Event {
                site: metadata,
                count: is_noted.into(),
                values: site.named(&fields.values),
            };
            self.slots
                .add_mark(call, Mark { during: during.start..during.end.max(during.start), kind });
        }
        if let Some(ns) = duration_ns {
            let (ancestor, end) = (thread.ancestor_again(self, above), during.start);
            let start = end.saturating_sub(clock.ticks(ns)).max(1);
            if let Some((call, slot)) =
                self.open_given(thread, ancestor, path, false, start, &mut fields)
            {
                slot.set_entries(Entries::ONE_NESTED);
                slot.set_times(end, 0, 0);
                slot.set_flag(flag::FAILED, is_failure(metadata));
                self.close(thread, call, slot, Inside::SelfNs(0));
            }
        }
        thread.return_fields(fields);
        Some(())
    }
}
