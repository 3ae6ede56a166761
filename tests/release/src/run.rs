//! Runs a program on real threads, one step at a time, and collects its snapshots.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use tracing::field::Empty;
use tracing::{Dispatch, Level, Span, error, span};

use crate::futures::Task;
use crate::program::{Action, Field, Mark, Parent, SLOTS, Site, Step, THREADS, Wrapper, name};
use crate::stdout;
use crate::versions::{Clock, Closure, Guard, Recorder};

/// Keeps a program that enters more often than it exits from slowing down without end.
const DEEPEST_STACK: usize = 100;

/// The snapshots that the recorders gave at one moment.
pub struct Reading {
    /// For a message: which step took it.
    pub when: String,
    /// Whether it leaves out earlier samples: it is of an interval, or follows a reset.
    pub is_partial: bool,
    /// One for each recorder.
    pub json: Vec<String>,
}

/// Of several recorders, the first starts each scope and timer first, and ends it last.
pub fn run(
    steps: &[Step],
    recorders: &[&dyn Recorder],
    dispatch: Dispatch,
    clock: Clock,
) -> Vec<Reading> {
    let shared = Mutex::new(Shared {
        recorders,
        clock,
        spans: Default::default(),
        timers: Default::default(),
        tasks: Default::default(),
        carried: Default::default(),
        entered: Default::default(),
        readings: Vec::new(),
        steps_taken: 0,
        was_reset: false,
    });
    // Whatever is still open at the end is closed, so that it is compared too.
    let last = |thread, action| Step { thread, action, then_ns: 1 };
    let ending: Vec<_> = (0..SLOTS)
        .flat_map(|slot| {
            [
                Action::Drop { slot },
                Action::StopTimer { slot, mark: Mark::default() },
                Action::DropTask { slot },
                Action::RunCarried { slot, site: Site::Untimed, ns: 1 },
            ]
        })
        .map(|action| last(0, action))
        .chain((0..THREADS).map(|thread| last(thread, Action::EndThread)))
        .collect();

    thread::scope(|scope| {
        let mut workers: [Option<Worker<'_>>; THREADS] = Default::default();
        let ends = |step: &Step| matches!(step.action, Action::EndThread);
        // Waking a thread takes far longer than a step, so each gets all its next steps at once.
        let turns =
            [steps, &ending].map(|all| all.chunk_by(|a, b| a.thread == b.thread && !ends(a)));
        for (number, turn) in turns.into_iter().flatten().enumerate() {
            let place = &mut workers[turn[0].thread];
            let start = || Worker::start(scope, format!("thread {number}"), &shared, &dispatch);
            let worker = place.get_or_insert_with(start);
            worker.turns.send(turn).unwrap();
            worker.done.recv().expect("a step panicked");
            if let Some(Worker { turns, thread, .. }) = place.take_if(|_| turn.iter().any(ends)) {
                drop(turns);
                // Unlike the end of the scope, this waits for the thread's destructors.
                thread.join().unwrap();
            }
        }
    });
    let mut shared = shared.into_inner().unwrap();
    shared.read("the final report", false, |recorder| stdout::capture(|| recorder.shutdown()));
    shared.readings
}

struct Worker<'scope> {
    turns: Sender<&'scope [Step]>,
    done: Receiver<()>,
    thread: ScopedJoinHandle<'scope, ()>,
}

impl<'scope> Worker<'scope> {
    fn start(
        scope: &'scope thread::Scope<'scope, '_>,
        name: String,
        shared: &'scope Mutex<Shared<'_>>,
        dispatch: &'scope Dispatch,
    ) -> Self {
        let ((turns, next_turns), (say_done, done)) = (channel::<&[Step]>(), channel());
        let work = move || {
            let _default = tracing::dispatcher::set_default(dispatch);
            let mut stack = Vec::new();
            for turn in next_turns {
                let mut shared = shared.lock().unwrap();
                turn.iter().for_each(|step| shared.take(step, &mut stack));
                say_done.send(()).unwrap();
            }
        };
        let thread = thread::Builder::new().name(name).spawn_scoped(scope, work).unwrap();
        Self { turns, done, thread }
    }
}

/// What the threads hand to each other.
struct Shared<'a> {
    recorders: &'a [&'a dyn Recorder],
    clock: Clock,
    /// In an `Arc`, so that a guard keeps its span open without a clone that the recorder would see.
    spans: [Option<Arc<Span>>; SLOTS],
    timers: [Option<Guards<dyn Guard + Send + 'a>>; SLOTS],
    tasks: [Option<Task<'a>>; SLOTS],
    /// What a closure does is sent to it just before it runs.
    carried: [Option<(Closure<'a>, Sender<Closure<'a>>)>; SLOTS],
    /// The guard of each span on each thread's stack. `None` once another thread has taken it.
    entered: [Vec<Option<Entered>>; THREADS],
    readings: Vec<Reading>,
    steps_taken: usize,
    was_reset: bool,
}

/// For each place on a thread's stack, the scope if it is one. A scope cannot leave its thread.
type Scopes<'a> = Vec<Option<Guards<dyn Guard + 'a>>>;

/// One scope or timer in each recorder. They end in the opposite order to that of their start.
struct Guards<G: Guard + ?Sized>(Vec<Box<G>>);

impl<G: Guard + ?Sized> Guards<G> {
    fn mark(&mut self, mark: Mark) {
        self.0.iter_mut().for_each(|guard| guard.mark(mark));
    }
}

impl<G: Guard + ?Sized> Drop for Guards<G> {
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}

/// Like tracing's own guard, but it can be sent to another thread, as a careless future does.
struct Entered(Option<Arc<Span>>);

impl Entered {
    fn new(span: Arc<Span>) -> Self {
        span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
        Self(Some(span))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.0.iter().for_each(|span| _ = span.with_subscriber(|(id, dispatch)| dispatch.exit(id)));
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl<'a> Shared<'a> {
    fn take(&mut self, step: &Step, scopes: &mut Scopes<'a>) {
        self.act(step.thread, step.action, scopes);
        self.pass(step.then_ns);
        self.steps_taken += 1;
    }

    fn act(&mut self, thread: usize, action: Action, scopes: &mut Scopes<'a>) {
        let recorders = self.recorders.iter();
        match action {
            Action::Open { slot, site, parent } => {
                let given = (!matches!(parent, Parent::Current)).then(|| self.id(parent));
                self.spans[slot] = Some(Arc::new(open(site, given)));
            }
            Action::Enter { .. } | Action::Scope { .. } if scopes.len() >= DEEPEST_STACK => {}
            Action::Enter { slot } => {
                self.entered[thread].push(self.spans[slot].clone().map(Entered::new));
                scopes.push(None);
            }
            Action::Exit { depth } => drop(self.remove(thread, depth, scopes)),
            Action::ExitFor { thread } => drop(self.entered[thread].last_mut().map(Option::take)),
            Action::Forget { depth } => match self.remove(thread, depth, scopes) {
                (Some(mut entered), _) => entered.0 = None,
                (_, scope) => std::mem::forget(scope),
            },
            Action::Clone { from, to } => {
                self.spans[to] = self.spans[from].as_deref().cloned().map(Arc::new);
            }
            Action::Current { slot } => self.spans[slot] = Some(Arc::new(Span::current())),
            Action::Drop { slot } => self.spans[slot] = None,
            Action::Set { slot, field } => {
                self.spans[slot].iter().for_each(|span| set(span, field))
            }
            Action::Error { parent: Parent::Current } => error!("as planned"),
            Action::Error { parent } => error!(parent: self.id(parent), "as planned"),
            Action::Panic { guards, timer } => self.panic(thread, guards, timer, scopes),
            Action::Scope { name } => {
                scopes.push(Some(Guards(recorders.map(|each| each.scope(name)).collect())));
                self.entered[thread].push(None);
            }
            Action::MarkScope { depth, mark } => {
                let scope = scopes.iter_mut().rev().flatten().nth(depth);
                scope.into_iter().for_each(|scope| scope.mark(mark));
            }
            Action::Timer { slot, name } => {
                self.timers[slot] = Some(Guards(recorders.map(|each| each.timer(name)).collect()));
            }
            Action::StopTimer { slot, mark } => {
                self.timers[slot].take().iter_mut().for_each(|timer| timer.mark(mark));
            }
            Action::Record { name: number, ns, mark } => {
                recorders
                    .for_each(|each| each.record(&name(number), Duration::from_nanos(ns), mark));
            }
            Action::Wrap { slot, site, wrapper } => {
                self.wrap(slot, open(site, None), wrapper);
            }
            Action::WrapInClone { slot, wrapper } => {
                let span = self.spans[slot].as_deref().cloned();
                span.into_iter().for_each(|span| self.wrap(slot, span, wrapper));
            }
            Action::Poll { slot, ns, finishes } => {
                self.tasks[slot].iter_mut().for_each(|task| task.poll(ns, finishes));
                self.tasks[slot].take_if(|_| finishes);
            }
            Action::Wake { slot } => self.tasks[slot].iter().for_each(Task::wake),
            Action::DropTask { slot } => self.tasks[slot] = None,
            Action::Carry { slot } => {
                let (give_body, body) = channel::<Closure<'a>>();
                let closure: Closure<'a> = Box::new(move || body.recv().unwrap()());
                let closure = recorders.fold(closure, |closure, each| each.carry(closure));
                self.carried[slot] = Some((closure, give_body));
            }
            Action::RunCarried { slot, site, ns } => {
                let Some((closure, give_body)) = self.carried[slot].take() else { return };
                let (recorders, clock) = (self.recorders, self.clock);
                let body = move || open(site, None).in_scope(|| pass(recorders, clock, ns));
                give_body.send(Box::new(body)).unwrap();
                closure();
            }
            Action::EndThread => self.exit(thread, usize::MAX, scopes),
            Action::Snapshot => self.read("a snapshot", false, |each| each.snapshot()),
            Action::Flush => {
                self.read("an interval", true, |each| stdout::capture(|| each.flush()))
            }
            Action::Reset => {
                recorders.for_each(|each| each.reset());
                self.was_reset = true;
            }
        }
    }

    fn pass(&self, ns: u64) {
        pass(self.recorders, self.clock, ns);
    }

    fn wrap(&mut self, slot: usize, span: Span, wrapper: Wrapper) {
        let task = self.tasks[slot].take().unwrap_or_else(|| Task::new(self.recorders[0]));
        self.tasks[slot] = Some(task.inside(span, wrapper));
    }

    /// The first recorder is read last, so that open calls are older for it.
    fn read(&mut self, what: &str, is_interval: bool, read: impl Fn(&dyn Recorder) -> String) {
        let mut json: Vec<_> = self.recorders.iter().rev().map(|&each| read(each)).collect();
        json.reverse();
        let when = format!("{what}, after {} steps", self.steps_taken);
        self.readings.push(Reading { when, is_partial: is_interval || self.was_reset, json });
    }

    /// Takes a span's guard or a scope off a thread's stack.
    fn remove(
        &mut self,
        thread: usize,
        depth: usize,
        scopes: &mut Scopes<'a>,
    ) -> (Option<Entered>, Option<Guards<dyn Guard + 'a>>) {
        let Some(top) = scopes.len().checked_sub(1) else { return (None, None) };
        let at = top.saturating_sub(depth);
        (self.entered[thread].remove(at), scopes.remove(at))
    }

    /// Leaves the top `guards` of a thread's stack, each at an instant of its own.
    fn exit(&mut self, thread: usize, guards: usize, scopes: &mut Scopes<'a>) {
        for _ in 0..guards.min(scopes.len()) {
            drop(self.remove(thread, 0, scopes));
            self.pass(1);
        }
    }

    fn panic(&mut self, thread: usize, guards: usize, timer: usize, scopes: &mut Scopes<'a>) {
        let clean_up = OnDrop(|| {
            span!(Level::INFO, "clean up").in_scope(|| self.pass(5000));
            self.timers[timer] = None;
            self.exit(thread, guards, scopes);
        });
        let unwound = catch_unwind(AssertUnwindSafe(move || {
            let _clean_up = clean_up;
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new(()))
        }));
        assert!(unwound.is_err());
    }

    fn id(&self, parent: Parent) -> Option<tracing::Id> {
        let Parent::Slot(slot) = parent else { return None };
        self.spans[slot].as_ref()?.id()
    }
}

fn pass(recorders: &[&dyn Recorder], clock: Clock, ns: u64) {
    let time = Duration::from_nanos(ns);
    if let Clock::Manual = clock {
        return recorders.iter().for_each(|recorder| recorder.advance(time));
    }
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// With no `parent`, it is whatever the thread is inside of.
fn open(site: Site, parent: Option<Option<tracing::Id>>) -> Span {
    macro_rules! open {
            ($level:ident, $($rest:tt)+) => {
                match parent {
                    None => span!(Level::$level, $($rest)+),
                    Some(parent) => span!(parent: parent, Level::$level, $($rest)+),
                }
            };
        }
    match site {
        Site::Plain(0) => open!(INFO, "a"),
        Site::Plain(1) => open!(INFO, "b"),
        Site::Plain(2) => open!(INFO, "c"),
        Site::Plain(3) => open!(INFO, "a"),
        Site::Plain(_) => open!(WARN, "d"),
        Site::Labelled(route) => {
            open!(INFO, "request", route, tenant = Empty, otel.name = Empty)
        }
        Site::Named(number) => {
            open!(INFO, "named", otel.name = name(number), route = Empty)
        }
        Site::Working(size) => {
            open!(INFO, "kernel", work.elements = size, work.bytes = Empty, work.backend = Empty)
        }
        Site::Empty => open!(
            INFO,
            "late",
            route = Empty,
            tenant = Empty,
            otel.name = Empty,
            otel.status_code = Empty,
            work.bytes = Empty,
            work.backend = Empty,
        ),
        Site::Kept(route) => open!(INFO, "kept", route, tenant = Empty, otel.name = Empty),
        Site::Untimed => open!(DEBUG, "untimed", route = 0, otel.name = Empty),
    }
}

fn set(span: &Span, field: Field) {
    match field {
        Field::Route(route) => span.record("route", route),
        Field::LongTenant(tenant) => span.record("tenant", format!("{tenant}{}", "é".repeat(70))),
        Field::Name(number) => span.record("otel.name", name(number)),
        Field::Status(status) => span.record("otel.status_code", status),
        Field::Bytes(bytes) => span.record("work.bytes", bytes),
        Field::Backend(backend) => span.record("work.backend", backend),
    };
}
