//! Runs a shape's calls on one pinned thread or on two, and times them.

use std::hint::spin_loop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crate::os::{self, Core};

/// Makes this many calls. The caller is pinned to the core that it names.
pub type Run = Box<dyn FnMut(u64, Core) -> Spent>;

#[derive(Default)]
pub struct Spent {
    /// The time inside the calls, added up over the threads.
    pub calling: Duration,
    /// CPU time that is no tool's doing: waiting for the other thread, or emptying the caches.
    pub waiting: Duration,
}

impl Spent {
    pub fn add(&mut self, more: Self) {
        self.calling += more.calling;
        self.waiting += more.waiting;
    }
}

pub fn on_one_thread(mut make_calls: impl FnMut(u64) + 'static) -> Run {
    Box::new(move |calls, _| {
        let start = Instant::now();
        make_calls(calls);
        Spent { calling: start.elapsed(), waiting: Duration::ZERO }
    })
}

/// Each thread makes half of the calls, at the same time.
pub fn on_two_threads(make_calls: fn(u64)) -> Run {
    in_step(move |partner, calls| partner.step(|| make_calls(calls / 2)))
}

/// Runs `each` on the calling thread and on a second one, which has the other core. The second
/// thread lives on between rounds, so that no round pays for a tool's first sight of a thread.
pub fn in_step(each: impl Fn(&mut Partner, u64) + Send + Sync + 'static) -> Run {
    let arrivals = AtomicU64::new(0);
    let run = Arc::new(move |index, calls| {
        let mut partner = Partner { index, arrivals: &arrivals, spent: Spent::default() };
        each(&mut partner, calls);
        partner.spent
    });
    let (ask, asked) = mpsc::channel::<(u64, Core)>();
    let (answer, answered) = mpsc::channel();
    let second = run.clone();
    std::thread::spawn(move || {
        for (calls, core) in asked {
            core.pin();
            answer.send(second(1, calls)).unwrap();
        }
    });
    Box::new(move |calls, core| {
        ask.send((calls, core.other())).unwrap();
        let mut spent = run(0, calls);
        spent.add(answered.recv().unwrap());
        spent
    })
}

/// One of two threads that work in step.
pub struct Partner<'a> {
    /// 0 or 1.
    pub index: usize,
    arrivals: &'a AtomicU64,
    spent: Spent,
}

impl Partner<'_> {
    /// Waits until the other thread has come as far, and then times `work`.
    pub fn step(&mut self, work: impl FnOnce()) {
        let before = os::thread_cpu();
        // The count is even again when both have arrived. Waking a thread that sleeps would take
        // longer than a step, so the first to arrive spins. Release and acquire: each thread sees
        // all of the other's last step.
        let both = (self.arrivals.fetch_add(1, AcqRel) + 1).next_multiple_of(2);
        while self.arrivals.load(Acquire) < both {
            spin_loop();
        }
        self.spent.waiting += os::thread_cpu() - before;

        let start = Instant::now();
        work();
        self.spent.calling += start.elapsed();
    }
}
