//! Random async programs on a multi-thread runtime, against a model that knows what was dropped.
//!
//! A program runs in rounds. In each, the clock stands still until every task has done all that it
//! can, so times are exact though threads race. Each call has its own name, and notes the truth about
//! itself: when it began and ended, and whether it finished.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use tokio::sync::{Notify, watch};
use tracing::{Instrument, info_span};
use tracing_latency::timed;

use crate::polling::traced;
use crate::rig::{Rig, WAYS, builder, ms};

const ROUND_MS: u64 = 100;
const WORKERS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    /// `#[instrument]`, which enters its span to be dropped.
    Instrumented,
    /// As tower-http's, which does not.
    Traced,
    Wrapped,
}

#[derive(Debug, Clone)]
enum Step {
    /// Waits for this many rounds.
    Sleep(u64),
    Call(Kind, Vec<Step>),
    Join(Box<Step>, Box<Step>),
    /// Drops a step that is not done after this many rounds, and goes on.
    Timeout(u64, Box<Step>),
    /// Spawns a call and never awaits it, with or without polling it once first.
    Spawn(bool, Vec<Step>),
}

fn kind() -> impl Strategy<Value = Kind> {
    prop::sample::select(vec![Kind::Instrumented, Kind::Traced, Kind::Wrapped])
}

fn step() -> impl Strategy<Value = Step> {
    (0..4u64).prop_map(Step::Sleep).prop_recursive(5, 40, 3, move |step| {
        let steps = || prop::collection::vec(step.clone(), 1..3);
        prop_oneof![
            6 => (kind(), steps()).prop_map(|(kind, steps)| Step::Call(kind, steps)),
            1 => (step.clone(), step.clone()).prop_map(|(a, b)| Step::Join(a.into(), b.into())),
            2 => (1..4u64, step.clone()).prop_map(|(after, step)| Step::Timeout(after, step.into())),
            1 => (any::<bool>(), steps()).prop_map(|(polled, steps)| Step::Spawn(polled, steps)),
        ]
    })
}

/// What really happened to a call, in rounds.
#[derive(Debug, Clone)]
struct Truth {
    kind: Kind,
    /// The call whose future holds this one's.
    holder: Option<usize>,
    start: u64,
    end: u64,
    finished: bool,
    /// Whether it was dropped with a wrapped future.
    in_a_wrapper: bool,
    /// Whether a task that was spawned below it may keep its span open.
    spawned: bool,
}

struct World {
    round: watch::Sender<u64>,
    calls: Mutex<Vec<Truth>>,
    /// How many workers are awake.
    awake: AtomicUsize,
    all_done: Notify,
}

/// Notes the end of a call, however that comes.
struct Witness(Arc<World>, usize);

impl Drop for Witness {
    fn drop(&mut self) {
        let call = &mut self.0.calls.lock().unwrap()[self.1];
        (call.end, call.in_a_wrapper) = (*self.0.round.borrow(), WRAPPERS.get() > 0);
    }
}

thread_local!(static WRAPPERS: Cell<u32> = const { Cell::new(0) });

/// Counts the wrapped futures that its thread is dropping.
struct Counted(Option<Task>);

impl Drop for Counted {
    fn drop(&mut self) {
        WRAPPERS.set(WRAPPERS.get() + 1);
        self.0 = None;
        WRAPPERS.set(WRAPPERS.get() - 1);
    }
}

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

impl World {
    async fn sleep(&self, rounds: u64) {
        let until = *self.round.borrow() + rounds;
        self.round.subscribe().wait_for(|&now| now >= until).await.unwrap();
    }

    fn call(self: &Arc<Self>, kind: Kind, steps: Vec<Step>, holder: Option<usize>) -> Task {
        let (start, mut calls) = (*self.round.borrow(), self.calls.lock().unwrap());
        let witness = Witness(self.clone(), calls.len());
        calls.push(Truth {
            kind,
            holder,
            start,
            end: start,
            finished: false,
            in_a_wrapper: false,
            spawned: false,
        });
        let span = info_span!("call", otel.name = witness.1);
        let body = async move {
            let witness = witness;
            for step in steps {
                witness.0.clone().run(step, witness.1).await;
            }
            witness.0.calls.lock().unwrap()[witness.1].finished = true;
        };
        match kind {
            Kind::Instrumented => Box::pin(body.instrument(span)),
            Kind::Traced => Box::pin(traced(span, || body)),
            Kind::Wrapped => Box::pin(async {
                let mut counted = Counted(Some(Box::pin(timed(span, body))));
                counted.0.as_mut().unwrap().await;
            }),
        }
    }

    fn run(self: Arc<Self>, step: Step, within: usize) -> Task {
        Box::pin(async move {
            match step {
                Step::Sleep(rounds) => self.sleep(rounds).await,
                Step::Call(kind, steps) => self.call(kind, steps, Some(within)).await,
                Step::Join(a, b) => {
                    _ = tokio::join!(self.clone().run(*a, within), self.run(*b, within))
                }
                Step::Timeout(rounds, step) => tokio::select! {
                    biased;
                    () = self.clone().run(*step, within) => {}
                    () = self.sleep(rounds) => {}
                },
                Step::Spawn(polled_first, steps) => {
                    let mut above = Some(within);
                    while let Some(at) = above {
                        let call = &mut self.calls.lock().unwrap()[at];
                        (call.spawned, above) = (true, call.holder);
                    }
                    let mut task = self.call(Kind::Instrumented, steps, None);
                    let once =
                        std::future::poll_fn(|context| Poll::Ready(task.as_mut().poll(context)));
                    if !polled_first || once.await.is_pending() {
                        tokio::spawn(task);
                    }
                }
            }
        })
    }
}

/// Runs each request as a task, and aborts it at its round if it has one.
fn run(rig: &Rig, requests: &[(Kind, Vec<Step>, Option<u64>)]) -> Vec<Truth> {
    let (round, calls, all_done) = (watch::Sender::new(0), Mutex::default(), Notify::new());
    let world = Arc::new(World { round, calls, awake: WORKERS.into(), all_done });
    let (dispatch, parks, unparks) = (rig.dispatch.clone(), world.clone(), world.clone());
    let runtime = (tokio::runtime::Builder::new_multi_thread().worker_threads(WORKERS))
        .on_thread_start(move || std::mem::forget(tracing::dispatcher::set_default(&dispatch)))
        .on_thread_unpark(move || _ = unparks.awake.fetch_add(1, SeqCst))
        .on_thread_park(move || {
            if parks.awake.fetch_sub(1, SeqCst) == 1 {
                parks.all_done.notify_one();
            }
        })
        .build()
        .unwrap();
    // Tasks are woken from inside a task, so that some worker is awake for as long as any has work.
    let on_a_worker = |work: Task| {
        runtime.block_on(async {
            tokio::spawn(work).await.unwrap();
            while world.awake.load(SeqCst) > 0 {
                world.all_done.notified().await;
            }
        });
    };
    let start = |(kind, steps, abort): (Kind, Vec<Step>, Option<u64>)| {
        let world = world.clone();
        (runtime.spawn(async move { world.call(kind, steps, None).await }).abort_handle(), abort)
    };
    let tasks = Vec::from_iter(requests.iter().cloned().map(start));
    on_a_worker(Box::pin(async {}));
    while runtime.metrics().num_alive_tasks() > 0 {
        let (world, tasks, next) = (world.clone(), tasks.clone(), *world.round.borrow() + 1);
        rig.pass(ROUND_MS);
        // Clients hang up before anything is woken, so that their requests have been waiting.
        world.round.send_if_modified(|round| std::mem::replace(round, next) == next);
        on_a_worker(Box::pin(async move {
            tasks.iter().filter(|task| task.1 == Some(next)).for_each(|task| task.0.abort());
        }));
        on_a_worker(Box::pin(async move { world.round.send_modify(|_| {}) }));
    }
    world.calls.lock().unwrap().clone()
}

/// Whether a call was dropped with a descendant that entered its span for that.
fn shows_its_drop(calls: &[Truth], at: usize) -> bool {
    let with_it =
        |call: &Truth| call.holder == Some(at) && !call.finished && call.end == calls[at].end;
    let mut children = calls.iter().enumerate().filter(|(_, call)| with_it(call));
    children.any(|(child, call)| call.kind != Kind::Traced || shows_its_drop(calls, child))
}

/// Checks every call, and gives the rule that applied to each.
fn check(rig: &Rig, calls: &[Truth]) -> Vec<&'static str> {
    let snapshot = rig.recorder.snapshot();
    assert_eq!(rig.losses(), []);
    let check = |(at, call): (usize, &Truth)| {
        let seen = snapshot.get(&at.to_string()).unwrap();
        let (cancelled, wall) = (seen.cancelled().count() == 1, seen.wall().sum());
        let true_wall = ms((call.end - call.start) * ROUND_MS);
        let (rule, is_right) = match call.kind {
            _ if call.finished => ("finished", !cancelled),
            Kind::Wrapped => ("wrapped", cancelled),
            Kind::Instrumented if call.in_a_wrapper => ("in a wrapper", cancelled),
            Kind::Traced if call.holder.is_none() && !call.spawned && shows_its_drop(calls, at) => {
                ("inferred", cancelled)
            }
            _ => ("no evidence", true),
        };
        let may_be_short = call.kind == Kind::Traced && !call.finished && !cancelled;
        let wall_is_right = wall == true_wall || may_be_short && wall < true_wall;
        assert!(
            is_right && wall_is_right,
            "{rule}: call {at} is {call:?}, seen as {wall:?}, cancelled: {cancelled}"
        );
        assert_eq!((seen.completed(), seen.in_flight(), seen.failed().count()), (1, 0, 0));
        rule
    };
    calls.iter().enumerate().map(check).collect()
}

#[test]
fn no_finished_call_is_cancelled_and_every_dropped_one_is_where_there_is_evidence() {
    let request = (kind(), prop::collection::vec(step(), 1..3), prop::option::of(1..5u64));
    let rules = Mutex::new(BTreeMap::<_, u32>::new());
    let result = TestRunner::new(crate::seeded(300)).run(
        &prop::collection::vec(request, 1..6),
        |requests| {
            for way in WAYS {
                let rig = Rig::new(way, builder());
                let applied = check(&rig, &run(&rig, &requests));
                applied
                    .into_iter()
                    .for_each(|rule| *rules.lock().unwrap().entry(rule).or_default() += 1);
            }
            Ok(())
        },
    );
    result.unwrap();
    let rules = rules.into_inner().unwrap();
    assert!(rules.len() == 5 && rules.values().all(|&calls| calls > 100), "{rules:?}");
}
