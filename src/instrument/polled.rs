//! A call that is made of polls, and is told how it ends.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use tracing::Span;

use crate::track::{End, Handle, Tracker, find_entered, while_cancelling};

#[derive(Debug)]
pub(super) struct Polled {
    span: Span,
    /// Whether nobody records anything on the span once the call has ended.
    is_private: bool,
    has_begun: bool,
    /// Its call in each recorder that times it, if any does.
    calls: Option<Arc<[Call]>>,
    /// Weak, since a task that held its own waker would never be freed.
    relay: Weak<Relay>,
}

/// Relaxed: the executor orders a wake before the poll that follows it.
#[derive(Debug)]
struct Call {
    tracker: Arc<Tracker>,
    handle: Handle,
    /// The tick of the first wake since the last poll began, or 0.
    woken: AtomicU64,
    scheduled: AtomicU64,
    /// See [`End::sending_since`].
    sending_since: AtomicU64,
}

/// The waker that the future gets. It notes the time and who woke it, and wakes the task.
#[derive(Debug)]
struct Relay {
    calls: Arc<[Call]>,
    task: Waker,
}

impl Polled {
    pub(super) fn new(span: Span) -> Self {
        Self { span, is_private: false, has_begun: false, calls: None, relay: Weak::new() }
    }

    /// For a span that we made. Its sample need not wait for clones of it to be dropped.
    #[cfg(feature = "tower")]
    pub(super) fn private(span: Span) -> Self {
        Self { is_private: true, ..Self::new(span) }
    }

    #[cfg(feature = "tower")]
    pub(super) fn span(&self) -> &Span {
        &self.span
    }

    /// Its call in each recorder that times it, once it has been entered.
    #[cfg(feature = "tower")]
    #[inline]
    pub(super) fn calls(&self) -> impl Iterator<Item = (&Arc<Tracker>, Handle)> {
        self.calls.as_deref().unwrap_or_default().iter().map(|call| (&call.tracker, call.handle))
    }

    /// Notes that the poll which has just ended gave a response, whose body is still to be sent.
    #[cfg(feature = "tower")]
    pub(super) fn begin_sending(&self) {
        for call in self.calls.iter().flat_map(|calls| calls.iter()) {
            call.sending_since.store(call.tracker.last_exit(call.handle), Relaxed);
        }
    }

    /// Runs `poll` in the span.
    pub(super) fn poll<R>(
        &mut self,
        context: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> R,
    ) -> R {
        self.calls.iter().flat_map(|calls| calls.iter()).for_each(Call::end_wait);
        let _entered = self.span.enter();
        if !std::mem::replace(&mut self.has_begun, true) {
            self.calls = calls_of(&self.span);
        }
        let Some(calls) = &self.calls else { return poll(context) };
        let known = self.relay.upgrade().filter(|relay| relay.task.will_wake(context.waker()));
        let relay = known.unwrap_or_else(|| {
            let relay = Arc::new(Relay { calls: calls.clone(), task: context.waker().clone() });
            self.relay = Arc::downgrade(&relay);
            relay
        });
        poll(&mut Context::from_waker(&relay.into()))
    }

    pub(super) fn finish(&mut self) {
        self.end(false);
    }

    /// Runs `work`, which is no poll, in the span.
    #[inline(always)]
    pub(super) fn inside<R>(&mut self, work: impl FnOnce(&Self) -> R) -> R {
        let _entered = self.span.enter();
        if !std::mem::replace(&mut self.has_begun, true) {
            self.calls = calls_of(&self.span);
        }
        work(self)
    }

    /// Runs `drop`, which drops what has not finished, in the span.
    pub(super) fn cancel(&mut self, drop: impl FnOnce()) {
        while_cancelling(|| self.inside(|_| drop()));
        self.end(true);
    }

    pub(super) fn end(&mut self, cancelled: bool) {
        for call in self.calls.take().iter().flat_map(|calls| calls.iter()) {
            let (scheduled, is_final) = (call.scheduled.load(Relaxed), self.is_private);
            let sending_since = call.sending_since.load(Relaxed);
            call.tracker
                .end_wrapped(call.handle, End { cancelled, scheduled, is_final, sending_since });
        }
        self.span = Span::none();
    }
}

/// For a span that this thread has just entered.
fn calls_of(span: &Span) -> Option<Arc<[Call]>> {
    // There is seldom a second recorder, and one call takes one allocation.
    let (mut first, mut others) = (None, Vec::new());
    find_entered(span.metadata().filter(|_| !crate::COMPILED_OUT)?, |tracker, handle| {
        let (woken, scheduled, sending_since) = Default::default();
        let call = Call { tracker: tracker.clone(), handle, woken, scheduled, sending_since };
        match first {
            None => first = Some(call),
            Some(_) => others.push(call),
        }
    });
    Some(std::iter::once(first?).chain(others).collect())
}

impl Call {
    fn end_wait(&self) {
        // Plain stores will do: a wake writes only over a 0, and only a poll adds to `scheduled`.
        if let woken @ 1.. = self.woken.load(Relaxed) {
            self.woken.store(0, Relaxed);
            let waited = self.tracker.waited_since(self.handle, woken);
            self.scheduled.store(self.scheduled.load(Relaxed).wrapping_add(waited), Relaxed);
        }
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        for call in self.calls.iter().filter(|call| call.woken.load(Relaxed) == 0) {
            let now = call.tracker.store.clock.now();
            if call.woken.compare_exchange(0, now, Relaxed, Relaxed).is_ok() {
                call.tracker.note_wake(call.handle, now);
            }
        }
        self.task.wake_by_ref();
    }
}
