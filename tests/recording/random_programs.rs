//! Random span programs on three threads, run one step at a time and compared with a plain model.

use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use tracing::{Id, Span, error, info_span};
use tracing_latency::{Snapshot, scope};

use crate::rig::{Rig, WAYS, builder};
use crate::seeded;

const THREADS: usize = 3;
/// The last is that of every scope.
const NAMES: [&str; 4] = ["a", "b", "c", "scope"];

/// Numbers are indexes into the calls opened so far.
#[derive(Debug, Clone, Copy)]
enum Step {
    Open { name: usize, parent: Option<usize> },
    OpenScope,
    Enter(usize),
    Exit(usize),
    Close(usize),
    Label(usize, usize),
    Error,
    Snapshot,
}

#[derive(Default)]
struct Call {
    name: usize,
    closed: bool,
    created: u64,
    last_exit: Option<u64>,
    busy: u64,
    own: u64,
}

/// Turns random numbers into a valid program, and works out its times nanosecond by nanosecond.
#[derive(Default)]
struct Model {
    /// A thread, its step, and the time that passes after it.
    program: Vec<(usize, Step, u64)>,
    calls: Vec<Call>,
    /// Each thread's enters, repeats included.
    stacks: [Vec<usize>; THREADS],
    now: u64,
    time_inside: u64,
}

impl Model {
    fn new(choices: &[(usize, u8, usize, u64)]) -> Self {
        let mut model = Self::default();
        for &(thread, kind, pick, ns) in choices {
            let any = |among: &[usize]| among.get(pick % among.len().max(1)).copied();
            let spans = model.open_spans();
            let idle = |span: &usize| !model.stacks.iter().flatten().any(|call| call == span);
            let step = match kind {
                0..3 => Some(Step::Open { name: pick % 3, parent: None }),
                3 => Some(Step::Open { name: pick / 7 % 3, parent: any(&spans) }),
                4 => Some(Step::OpenScope),
                5..10 => any(&spans).map(Step::Enter),
                10..14 => any(&model.stacks[thread]).map(Step::Exit),
                14..16 => any(&spans).filter(idle).map(Step::Close),
                16 => any(&spans).map(|span| Step::Label(span, pick / 7 % 2)),
                17 => Some(Step::Error),
                _ => Some(Step::Snapshot),
            };
            step.into_iter().for_each(|step| model.take(thread, step, ns));
        }
        for thread in 0..THREADS {
            while let Some(&call) = model.stacks[thread].last() {
                model.take(thread, Step::Exit(call), 1);
            }
        }
        model.open_spans().into_iter().for_each(|span| model.take(0, Step::Close(span), 1));
        model.take(0, Step::Snapshot, 0);
        model
    }

    fn open_spans(&self) -> Vec<usize> {
        (0..self.calls.len())
            .filter(|&at| !self.calls[at].closed && self.calls[at].name < 3)
            .collect()
    }

    fn take(&mut self, thread: usize, step: Step, ns: u64) {
        let (stack, created) = (&mut self.stacks[thread], self.now);
        match step {
            Step::Open { name, .. } => self.calls.push(Call { name, created, ..Call::default() }),
            Step::OpenScope => {
                stack.push(self.calls.len());
                self.calls.push(Call { name: 3, created, ..Call::default() });
            }
            Step::Enter(call) => stack.push(call),
            Step::Exit(call) => {
                stack.remove(stack.iter().rposition(|&each| each == call).unwrap());
                self.calls[call].last_exit = Some(self.now);
            }
            Step::Close(call) => self.calls[call].closed = true,
            Step::Label(..) | Step::Error | Step::Snapshot => {}
        }
        for stack in &self.stacks {
            let firsts = (0..stack.len()).filter(|&at| !stack[..at].contains(&stack[at]));
            firsts.clone().for_each(|at| self.calls[stack[at]].busy += ns);
            if let Some(top) = firsts.max() {
                self.calls[stack[top]].own += ns;
                self.time_inside += ns;
            }
        }
        self.now += ns;
        self.program.push((thread, step, ns));
    }
}

fn open(name: usize, parent: Option<Id>) -> Span {
    let (name, label) = (NAMES[name], tracing::field::Empty);
    match (name, parent) {
        ("a", None) => info_span!("a"),
        ("b", None) => info_span!("b", label = 0),
        (_, None) => info_span!("c", label),
        (_, parent) => info_span!(parent: parent, "renamed", otel.name = name, label),
    }
}

/// The snapshots that the program takes.
fn run(rig: &Rig, program: &[(usize, Step, u64)]) -> Vec<Snapshot> {
    let (spans, snapshots) = (Mutex::new(Vec::<Span>::new()), Mutex::new(Vec::new()));
    let perform = |step, scopes: &mut Vec<_>| {
        let mut spans = spans.lock().unwrap();
        match step {
            Step::Open { name, parent } => {
                let span = open(name, parent.and_then(|parent| spans[parent].id()));
                spans.push(span);
            }
            Step::OpenScope => {
                scope!(let scope = rig.recorder, "scope");
                scopes.push((spans.len(), scope));
                spans.push(Span::none());
            }
            Step::Enter(call) => rig.dispatch.enter(&spans[call].id().unwrap()),
            Step::Exit(call) => match spans[call].id() {
                Some(id) => rig.dispatch.exit(&id),
                None => scopes.retain(|(each, _)| *each != call),
            },
            Step::Close(call) => spans[call] = Span::none(),
            Step::Label(call, value) => _ = spans[call].record("label", value),
            Step::Error => error!("no"),
            Step::Snapshot => snapshots.lock().unwrap().push(rig.recorder.snapshot()),
        }
    };
    std::thread::scope(|scope| {
        let threads: [_; THREADS] = std::array::from_fn(|number| {
            let ((order, steps), (finish, done)) = (channel(), channel());
            let work = move || {
                let mut scopes = Vec::new();
                for step in steps {
                    perform(step, &mut scopes);
                    finish.send(()).unwrap();
                }
            };
            let thread = std::thread::Builder::new().name(number.to_string());
            thread.spawn_scoped(scope, || rig.run(work)).unwrap();
            (order, done)
        });
        for &(thread, step, ns) in program {
            threads[thread].0.send(step).unwrap();
            threads[thread].1.recv().unwrap();
            rig.clock.advance(Duration::from_nanos(ns));
        }
    });
    snapshots.into_inner().unwrap()
}

fn check_against_model(total: &Snapshot, model: &Model) {
    let own: Duration = total.summaries().iter().map(|summary| summary.self_time()).sum();
    assert_eq!(own, Duration::from_nanos(model.time_inside));
    assert!(total.losses().is_empty());
    for (index, name) in NAMES.into_iter().enumerate() {
        let calls = model.calls.iter().filter(|call| call.name == index);
        let sum = |of: fn(&Call) -> u64| Duration::from_nanos(calls.clone().map(of).sum());
        assert_eq!(
            total.get(name).map_or(0, |seen| seen.completed()),
            calls.clone().count() as u64
        );
        let Some(seen) = total.get(name) else { continue };
        let busy = if name == "scope" { seen.wall() } else { seen.busy() };
        assert_eq!((busy.sum(), seen.self_time()), (sum(|call| call.busy), sum(|call| call.own)));
        if calls.clone().all(|call| call.last_exit.is_some()) {
            assert_eq!(seen.wall().sum(), sum(|call| call.last_exit.unwrap() - call.created));
        }
    }
}

fn check_intervals_add_up(snapshots: &[Snapshot]) {
    let mut merged = snapshots[0].clone();
    snapshots.windows(2).for_each(|pair| merged.merge(&pair[1].subtract(&pair[0]).unwrap()));
    let figures = |snapshot: &Snapshot| {
        let series = snapshot.series();
        let all = series.iter().flat_map(|s| [s.succeeded(), s.failed(), s.busy(), s.entry()]);
        let buckets = |of: &tracing_latency::Distribution| stored(of)["buckets"].clone();
        let totals = snapshot.summaries().into_iter().map(|s| (s.started(), s.self_time()));
        (Vec::from_iter(all.map(|of| (of.count(), of.sum(), buckets(of)))), Vec::from_iter(totals))
    };
    assert_eq!(figures(&merged), figures(snapshots.last().unwrap()));
}

fn stored(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).unwrap()
}

/// All of a snapshot but who recorded it and by which way in.
fn recorded(snapshot: &Snapshot) -> serde_json::Value {
    let mut all = stored(snapshot);
    all["processes"].take();
    all["setup"].take();
    all
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn both_ways_in_agree_with_the_model_and_with_each_other(
        choices in vec((0..THREADS, 0..19u8, 0..1000usize, 0..5000u64), 0..80),
        // The faster one has steps at the same instant.
        speed in prop_oneof![Just(1u64), Just(100)],
    ) {
        let faster = |(thread, kind, pick, ns)| (thread, kind, pick, ns / speed);
        let model = Model::new(&Vec::from_iter(choices.into_iter().map(faster)));
        let [layer, subscriber] = WAYS.map(|way| {
            let snapshots = run(&Rig::new(way, builder().group_by(["label"])), &model.program);
            check_against_model(snapshots.last().unwrap(), &model);
            check_intervals_add_up(&snapshots);
            Vec::from_iter(snapshots.iter().map(recorded))
        });
        prop_assert_eq!(layer, subscriber);
    }
}
