//! A stream, with the recorder that its samples go to.

use std::sync::Arc;

use super::contexts::{Contexts, TimedContext};
use super::driver::Stream;
use super::fault::Fault;
use super::pool::{Miss, Pair};
use crate::record::PendingSample;
use crate::track::{Handle, Tracker};

#[derive(Debug)]
pub(super) struct TimedStream {
    contexts: Arc<Contexts>,
    /// Or why there is no GPU timing.
    attached: Result<(Stream, Arc<TimedContext>), Fault>,
}

impl TimedStream {
    pub(super) fn new(contexts: &Arc<Contexts>, stream: Result<Stream, Fault>) -> Arc<Self> {
        let attached = stream.and_then(|stream| {
            let context = contexts.attach(&stream)?;
            Ok((stream, context))
        });
        Arc::new(Self { contexts: Arc::clone(contexts), attached })
    }

    pub(super) fn is_attached(&self) -> bool {
        self.attached.is_ok()
    }

    pub(super) fn tracker(&self) -> &Tracker {
        &self.contexts.tracker
    }

    /// `None` in a forked child, where our locks may be held for ever and the driver is unusable.
    fn contexts(&self) -> Option<&Contexts> {
        Some(&*self.contexts).filter(|_| !self.tracker().is_inherited())
    }

    /// Marks a start on the stream, or counts why not. A call whose turn it is not gets neither.
    pub(super) fn begin(&self, call: Handle) -> Option<Pair> {
        let contexts = self.contexts().filter(|_| self.tracker().on_device(call).has_turn())?;
        let pair = match &self.attached {
            Ok((stream, context)) => context.begin(contexts, stream),
            Err(fault) => Err(Miss::Driver(*fault)),
        };
        let mut pair = pair.map_err(|miss| contexts.count(miss)).ok()?;
        pair.since = self.tracker().store.clock.now();
        Some(pair)
    }

    pub(super) fn end(&self, pair: Pair, sample: Option<PendingSample>) {
        match (&self.attached, sample.filter(|_| self.tracker().is_recording())) {
            (Ok((stream, context)), Some(sample)) => {
                context.end(&self.contexts, stream, pair, sample)
            }
            _ => self.abandon(pair),
        }
    }

    pub(super) fn is_pinned(&self, address: usize) -> Option<bool> {
        self.contexts().and(self.attached.as_ref().ok())?.1.is_pinned(address)
    }

    /// Counts a start whose end will never be marked.
    pub(super) fn abandon(&self, pair: Pair) {
        if let (Some(contexts), Ok((_, context))) = (self.contexts(), &self.attached) {
            context.give_back(pair);
            contexts.count(Miss::Dropped);
        }
    }
}

impl Drop for TimedStream {
    fn drop(&mut self) {
        let attached = std::mem::replace(&mut self.attached, Err(Fault::NotLoaded));
        match (self.contexts(), attached) {
            (Some(contexts), Ok((_stream, context))) => contexts.detach(context),
            (_, inherited) => std::mem::forget(inherited),
        }
    }
}
