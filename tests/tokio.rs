//! Watching a runtime leaves it as it was. A test's clock is never watched, so these use the real one,
//! and assert nothing about how long anything takes.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tracing::{Instrument, info_span};
use tracing_latency::Recorder;

/// Gives once a recorder's thread has hold of the runtime, which it finds from a span.
fn watch(runtime: &Runtime, recorder: &Recorder) {
    let _default = tracing::dispatcher::set_default(&recorder.dispatch());
    for _ in 0..20 {
        let work = async { std::thread::sleep(Duration::from_millis(2)) };
        runtime.block_on(work.instrument(info_span!("work")));
    }
}

#[test]
fn paused_time_moves_only_as_the_program_has_it() {
    let recorder = Recorder::builder().build().unwrap();
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let began = runtime.block_on(async { tokio::time::Instant::now() });
    watch(&runtime, &recorder);
    let hour = Duration::from_secs(3600);
    let elapsed = runtime.block_on(async {
        tokio::time::sleep(hour).await;
        began.elapsed()
    });
    assert_eq!((elapsed, runtime.metrics().num_alive_tasks()), (hour, 0));
}

#[test]
fn a_runtime_that_is_dropped_ends_its_tasks_and_is_let_go() {
    let recorder = Recorder::builder().build().unwrap();
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let [in_a_task, in_a_callback] = [(); 2].map(Arc::new);
        let (task, callback) = (in_a_task.clone(), in_a_callback.clone());
        let runtime = builder.on_thread_park(move || drop(callback.clone())).build().unwrap();
        drop(builder);
        runtime.spawn(async move { (std::future::pending::<()>().await, task) });
        watch(&runtime, &recorder);
        assert_eq!(runtime.metrics().num_alive_tasks(), 1);

        drop(runtime);
        assert_eq!(Arc::strong_count(&in_a_task), 1);
        let is_let_go = |_| {
            std::thread::sleep(Duration::from_millis(10));
            Arc::strong_count(&in_a_callback) == 1
        };
        assert!((0..3000).any(is_let_go));
    }
}
