//! A runtime of one thread whose time is a test's clock. Its spans go to a real recorder.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::record::{EVERY_THREAD, Event};
use crate::runtimes::Stalled;
use crate::snapshot::Split;
use crate::{Builder, ManualClock, Recorder};

pub(super) const MS: u64 = 1_000_000;

type Task = Pin<Box<dyn Future<Output = ()>>>;

pub(super) struct Machine {
    pub(super) recorder: Recorder,
    clock: ManualClock,
    now: Cell<u64>,
    /// By when they are due, and then in order of arrival.
    tasks: RefCell<BTreeMap<(u64, u64), Task>>,
    arrivals: Cell<u64>,
    /// The earliest time that the task being polled has asked to be woken at.
    wake_at: Cell<u64>,
    polling_since: Cell<Option<u64>>,
}

impl Machine {
    pub(super) fn new(builder: Builder) -> Rc<Self> {
        let clock = ManualClock::new();
        let recorder = builder.clock(clock.clone()).build().unwrap();
        let (now, tasks, arrivals, wake_at, polling_since) = Default::default();
        Rc::new(Self { recorder, clock, now, tasks, arrivals, wake_at, polling_since })
    }

    pub(super) fn now(&self) -> u64 {
        self.now.get()
    }

    pub(super) fn compute(&self, computing_ns: u64) {
        self.spend(Split { computing_ns, ..Split::default() });
    }

    pub(super) fn block(&self, blocked_ns: u64) {
        self.spend(Split { blocked_ns, ..Split::default() });
    }

    /// Blocks, while a thread of `spawn_blocking` is in `span` for just as long.
    #[cfg(feature = "tokio")]
    pub(super) fn block_beside(&self, span: tracing::Span, blocked_ns: u64) {
        let turn = std::sync::Arc::new(std::sync::Barrier::new(2));
        let other = turn.clone();
        tokio::task::spawn_blocking(move || {
            span.in_scope(|| (other.wait(), other.wait()));
            drop(span);
            other.wait();
        });
        turn.wait();
        self.block(blocked_ns);
        _ = (turn.wait(), turn.wait());
    }

    pub(super) fn starve(&self, starved_ns: u64) {
        self.spend(Split { starved_ns, ..Split::default() });
    }

    /// Time passes, in which no thread of ours runs either.
    pub(super) fn stop(&self, ns: u64) {
        self.polling_since.set(None);
        self.block(ns);
    }

    fn spend(&self, split: Split) {
        self.now.set(self.now() + split.to_array().iter().sum::<u64>());
        self.clock.spend(split);
        // As the watching thread does, while the stall lasts.
        let tracker = self.recorder.tracker().unwrap();
        let now = tracker.store.clock.now();
        if let Some(began) = self.polling_since.get().filter(|began| now - began >= 8 * MS)
            && let Some(runtime) = tracker
                .runtimes
                .find_current(None, began, &tracker.store.clock, |_| ())
                .map(|it| it.id)
        {
            let stall = Stalled {
                runtime,
                during: began..now,
                busy_since: began,
                workers: 1,
                held: 1,
                asleep: 0,
            };
            tracker.store.tell(EVERY_THREAD, Event::Stalled(stall));
        }
    }

    pub(super) async fn sleep(&self, ns: u64) {
        let due = self.now() + ns;
        poll_fn(|_| {
            if self.now() >= due {
                return Poll::Ready(());
            }
            self.wake_at.set(self.wake_at.get().min(due));
            Poll::Pending
        })
        .await;
    }

    pub(super) fn spawn_at(&self, due: u64, task: impl Future<Output = ()> + 'static) {
        self.queue(due, Box::pin(task));
    }

    fn queue(&self, due: u64, task: Task) {
        self.tasks.borrow_mut().insert((due, self.arrivals.replace(self.arrivals.get() + 1)), task);
    }

    /// Runs the tasks that are due before `end`, and does what the watching thread would.
    pub(super) fn run_until(&self, end: u64) {
        let _default = tracing::dispatcher::set_default(&self.recorder.dispatch());
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(tokio::task::unconstrained(async { self.work_until(end) }));
    }

    fn work_until(&self, end: u64) {
        let tracker = self.recorder.tracker().unwrap();
        let (store, mut described) = (&tracker.store, self.now());
        let next = || {
            let mut tasks = self.tasks.borrow_mut();
            Some(tasks.first_entry().filter(|first| first.key().0 < end)?.remove_entry())
        };
        while let Some(((due, _), mut task)) = next() {
            self.block(due.saturating_sub(self.now()));
            self.wake_at.set(u64::MAX);
            self.polling_since.set(Some(store.clock.now()));
            if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                self.queue(self.wake_at.get(), task);
            }
            self.polling_since.set(None);
            if self.now() - described >= 250 * MS {
                described = self.now();
                store.describe_older_calls(&|| tracker.open_calls());
            }
        }
    }
}
