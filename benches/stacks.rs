//! What sampling stacks costs: `cargo bench --bench stacks --features stacks,tokio`.
//!
//! It needs x86-64 Linux and a quiet machine, and takes about two minutes.

use std::time::{Duration, Instant};

use tokio::runtime::Builder;
use tracing::info_span;
use tracing_latency::{Recorder, Stacks, timed};

use self::our_threads::our_threads;

#[path = "shared/our_threads.rs"]
mod our_threads;

const REQUEST_EVERY: Duration = Duration::from_millis(5);
const SLOW: Duration = Duration::from_millis(30);
/// Long enough to read the symbols, and to use up what the sampler has saved.
const WARM_UP: Duration = Duration::from_secs(8);
const WATCH_FOR: Duration = Duration::from_secs(6);

fn main() {
    println!(
        "Our threads, in % of a core, at 200 requests a second (the aim is 0.5 more than off)"
    );
    println!("{:<36}{:>8}{:>8}{:>8}", "each fifth request", "off", "on", "more");
    compare("is like the others", || async {});
    compare("blocks its worker for 30 ms", || async { std::thread::sleep(SLOW) });
    compare("computes for 30 ms", || async { compute() });
    compare("computes for 30 ms in the pool", || async {
        drop(tokio::task::spawn_blocking(compute).await)
    });
}

fn compute() {
    let began = Instant::now();
    while began.elapsed() < SLOW {}
}

fn compare<F: Future<Output = ()> + Send + 'static>(title: &str, slow: fn() -> F) {
    let [off, on] = [Stacks::Off, Stacks::On].map(|stacks| share_of_a_core(stacks, slow));
    println!("{title:<36}{off:>8.2}{on:>8.2}{:>8.2}", on - off);
}

fn share_of_a_core<F: Future<Output = ()> + Send + 'static>(
    stacks: Stacks,
    slow: fn() -> F,
) -> f64 {
    let recorder = Recorder::builder().stacks(stacks).build().unwrap();
    let dispatch = recorder.dispatch();
    let _default = tracing::dispatcher::set_default(&dispatch);
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
    let serve_for = |length: Duration| {
        let began = Instant::now();
        for number in (0..).take_while(|_| began.elapsed() < length) {
            runtime.spawn(timed(info_span!("request"), async move {
                tokio::time::sleep(Duration::from_millis(2)).await;
                if number % 5 == 0 {
                    slow().await;
                }
            }));
            std::thread::sleep(REQUEST_EVERY);
        }
        began.elapsed().as_secs_f64()
    };
    serve_for(if stacks == Stacks::On { WARM_UP } else { WARM_UP / 8 });
    let ([before_ns, _], seconds, [after_ns, _]) =
        (our_threads(), serve_for(WATCH_FOR), our_threads());
    (after_ns - before_ns) as f64 / seconds / 1e7
}
