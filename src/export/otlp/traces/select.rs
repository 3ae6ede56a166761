//! Decides which traces go on.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opentelemetry::KeyValue;
use opentelemetry::trace::TraceId;

use super::finished::{Finished, Parent};
use super::held::{Held, SHARDS, Start};
use super::holders::Holders;
use super::norms::Norms;
use super::waiting::{Judge, Release};
use crate::export::otlp::Host;
use crate::sync::lock_std;
use crate::{Loss, Spans};

/// Ships the whole of each trace whose root, or unit of work, was slow, failed or was cancelled.
#[derive(Debug)]
pub(super) struct Selector<T> {
    rule: Spans,
    /// `None` if the recorder is off.
    host: Option<Arc<dyn Host>>,
    made: Instant,
    norms: Norms,
    held: [Mutex<Held<T>>; SHARDS],
}

impl<T: Finished> Selector<T> {
    pub(super) fn new(rule: Spans, host: Option<Arc<dyn Host>>) -> Self {
        Self { rule, host, made: Instant::now(), norms: Norms::default(), held: Default::default() }
    }

    pub(super) fn reset(&self) {
        self.norms.clear();
    }

    pub(super) fn start(&self, trace: TraceId, parent: Parent) -> Start {
        if !self.holds() || self.is_forked() {
            return Start::AsAsked;
        }
        let (start, lost) = lock_std(self.shard(trace)).start(trace, parent, || self.now_ns());
        self.lose(lost);
        start
    }

    /// Gives `ship` the spans that the end of this one sets free.
    pub(super) fn end(&self, mut span: T, now_ns: u64, mut ship: impl FnMut(T)) {
        if self.rule == Spans::Off || self.is_forked() {
            return;
        }
        let verdict = span.is_root().then(|| self.keeps(&mut span));
        if !self.holds() {
            return ship(span);
        }
        let shard = self.shard(span.trace());
        self.with_judge(shard, now_ns, |held, judge| held.end(span, verdict, judge), ship);
    }

    /// See [`Held::trace_of_a_unit`].
    pub(super) fn trace_of_a_unit(&self, unit: &T) -> TraceId {
        match self.holds() && !self.is_forked() {
            true => lock_std(self.shard(unit.trace())).trace_of_a_unit(unit.trace(), unit.id()),
            false => unit.trace(),
        }
    }

    /// Gives `ship` the units of work that are worth keeping, and wait under these open spans.
    pub(super) fn release(&self, holders: Holders, mut ship: impl FnMut(T)) {
        for shard in self.held.iter().filter(|_| self.holds() && !self.is_forked()) {
            self.with_judge(
                shard,
                self.now_ns(),
                |held, judge| held.judge_units(holders, judge),
                &mut ship,
            );
        }
    }

    fn with_judge(
        &self,
        shard: &Mutex<Held<T>>,
        now_ns: u64,
        work: impl FnOnce(&mut Held<T>, &Judge<'_, T>) -> Release<T>,
        ship: impl FnMut(T),
    ) {
        let judge = Judge { keeps: &|unit| self.keeps(unit), now_ns };
        let release = work(&mut lock_std(shard), &judge);
        self.lose(release.lost);
        release.ship.into_iter().for_each(ship);
    }

    /// The low bytes of a trace id are its random ones.
    fn shard(&self, id: TraceId) -> &Mutex<Held<T>> {
        &self.held[usize::from(id.to_bytes()[15]) % SHARDS]
    }

    /// Whether to keep the spans of this root or unit. If so, it is told how unusual it is.
    fn keeps(&self, root: &mut T) -> bool {
        let nanos = root.wall_ns();
        let norm = self.norms.add(root.name(), nanos);
        let slow = match self.rule {
            Spans::SlowerThan(limit) => Duration::from_nanos(nanos) > limit,
            // Nothing says that the first call is ordinary, and it may be the only one.
            Spans::Slow => nanos > norm.p99_ns || norm.calls == 0,
            Spans::All | Spans::Off => true,
        };
        let keep = slow && !(root.is_event_stream() && self.holds()) || !root.has_succeeded();
        if keep {
            root.add(KeyValue::new("tracing_latency.p50_ms", norm.p50_ns as f64 / 1e6));
            root.add(KeyValue::new("tracing_latency.p99_ms", norm.p99_ns as f64 / 1e6));
            root.add(KeyValue::new("tracing_latency.calls", norm.calls as i64));
        }
        keep
    }

    fn holds(&self) -> bool {
        matches!(self.rule, Spans::Slow | Spans::SlowerThan(_))
    }

    pub(super) fn now_ns(&self) -> u64 {
        let own = || self.made.elapsed().as_nanos() as u64;
        self.host.as_ref().map_or_else(own, |host| host.now_ns())
    }

    fn lose(&self, spans: u64) {
        if let Some(host) = self.host.as_ref().filter(|_| spans > 0) {
            host.lose(Loss::SpanNotHeld, spans);
        }
    }

    fn is_forked(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_forked())
    }
}
