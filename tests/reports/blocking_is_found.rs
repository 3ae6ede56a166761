use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tracing::{Instrument, info_span};
use tracing_latency::Format;

use crate::scene::{Scene, assert_has, assert_lacks, play, report, words};

/// A future that waits for 100 ms, then holds its thread for `millis`.
async fn hold(scene: &Scene, millis: u64) {
    let mut polled = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut polled, true) {
        false => Poll::Pending,
        true => Poll::Ready(()),
    })
    .await;
    scene.pass_ms(millis);
}

fn run(scene: &Scene, future: impl Future<Output = ()>) {
    let mut future = pin!(future);
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        scene.pass_ms(100);
    }
}

#[test]
fn a_long_poll_is_named_with_the_threshold() {
    let snapshot = play(|scene| run(scene, hold(scene, 50).instrument(info_span!("hash"))));
    assert_has(
        &words(&snapshot),
        "if hash is async, it blocked its thread: one entry took 50ms (threshold 10ms)",
    );
    assert_has(&report(&snapshot, Format::Markdown), "| hash | 50ms | 1 | 3 | itself |");
}

#[test]
fn a_long_wait_and_a_long_synchronous_call_are_no_findings() {
    let snapshot = play(|scene| {
        run(scene, hold(scene, 9).instrument(info_span!("sleep")));
        info_span!("compile").in_scope(|| scene.pass_ms(500));
    });
    assert_lacks(&words(&snapshot), "blocked");
    assert_lacks(&report(&snapshot, Format::Markdown), "Blocked threads");
}

#[test]
fn the_innermost_span_is_blamed_unless_its_parent_blocks_too() {
    let handler = |own_ms| {
        words(&play(|scene| {
            let handler = async {
                hold(scene, 50).instrument(info_span!("hash")).await;
                hold(scene, own_ms).await;
            };
            run(scene, handler.instrument(info_span!("handler")));
        }))
    };
    assert_has(&handler(1), "if hash is async");
    assert_lacks(&handler(1), "if handler is async");
    assert_has(&handler(30), "if handler is async");
}
