//! The programs whose spans are counted. Most are those that `benches/compare` times.

#[path = "../../compare/src/shapes/functions.rs"]
#[expect(dead_code, reason = "it has more shapes than are counted")]
mod functions;
#[path = "../../compare/src/shapes/h2_pipe.rs"]
#[expect(dead_code, reason = "its spans are counted by the recorder")]
mod h2_pipe;

use std::pin::{Pin, pin};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use tracing::instrument;

/// What `h2_pipe` expects beside it.
mod threads {
    /// Makes so many calls.
    pub type Run = Box<dyn FnMut(u64)>;

    pub fn on_one_thread(mut run: impl FnMut(u64) + 'static) -> Run {
        Box::new(move |calls| super::counted(&mut || run(calls)))
    }
}

pub use threads::Run;

pub struct Shape {
    pub name: &'static str,
    /// Enough for about a thousand spans.
    pub calls_per_round: u64,
    pub start: fn() -> Run,
}

pub const ALL: [Shape; 6] = [
    Shape { name: "empty", calls_per_round: 1000, start: || calls(functions::span) },
    Shape { name: "nested", calls_per_round: 110, start: || calls(nested) },
    Shape { name: "labelled", calls_per_round: 1000, start: || calls(functions::labelled) },
    Shape { name: "polled", calls_per_round: 200, start: || calls(ten_polls) },
    Shape { name: "moving", calls_per_round: 250, start: moving },
    Shape { name: "h2", calls_per_round: 18, start: h2_pipe::start },
];

fn ten_polls() {
    #[instrument(skip_all)]
    async fn future() {
        let mut polls = 0;
        std::future::poll_fn(|_| {
            polls += 1;
            if polls < 10 { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
    let mut future = pin!(future());
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}

fn calls(function: fn()) -> Run {
    threads::on_one_thread(move |calls| (0..calls).for_each(|_| function()))
}

/// Whether the warm-up is over. Relaxed: a channel orders it for the other thread.
pub static IS_WARM: AtomicBool = AtomicBool::new(false);

fn counted(work: &mut dyn FnMut()) {
    /// Valgrind counts only what happens inside this, on any thread.
    #[inline(never)]
    fn count_this(work: &mut dyn FnMut()) {
        work();
        std::hint::black_box(());
    }

    if IS_WARM.load(Relaxed) { count_this(work) } else { work() }
}

#[inline(never)]
#[instrument(skip_all)]
fn nested() {
    (0..8).for_each(|_| functions::span());
}

#[instrument(skip_all)]
async fn child() {
    let mut polled = false;
    let once = |_: &mut Context<'_>| match std::mem::replace(&mut polled, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    };
    std::future::poll_fn(once).await;
}

#[instrument(skip_all)]
async fn three_children() {
    for _ in 0..3 {
        child().await;
    }
}

type Tasks = Vec<Pin<Box<dyn Future<Output = ()> + Send>>>;

/// Async calls that change threads at every poll. The two threads take turns, so that every run is alike.
fn moving() -> Run {
    fn poll_each(mut tasks: Tasks) -> Tasks {
        let mut context = Context::from_waker(Waker::noop());
        counted(&mut || tasks.retain_mut(|task| task.as_mut().poll(&mut context).is_pending()));
        tasks
    }

    let ((there, arrived), (back, returned)) =
        (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    std::thread::spawn(move || arrived.iter().try_for_each(|tasks| back.send(poll_each(tasks))));
    Box::new(move |calls| {
        let mut tasks = Tasks::from_iter((0..calls).map(|_| Box::pin(three_children()) as _));
        while !tasks.is_empty() {
            there.send(poll_each(tasks)).unwrap();
            tasks = returned.recv().unwrap();
        }
    })
}
