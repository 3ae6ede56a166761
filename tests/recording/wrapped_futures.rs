//! `timed`: an exact end, cancellation of all that goes down with a future, and waits for a poll.
//!
//! Outcomes read `name succeeded/failed/cancelled`.

use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use tracing::field::Empty;
use tracing::{Instrument, Span, debug_span, info_span};
use tracing_latency::{timed, timer};
use tracing_subscriber::prelude::*;

use crate::polling::{poll, query, traced, work};
use crate::rig::{Rig, Way, builder, each_way, each_way_with, ms};

#[test]
fn a_finished_future_ends_at_once_however_long_it_is_kept() {
    each_way(|rig| {
        let mut call = Box::pin(timed(info_span!("call"), query(rig, 2, 1)));
        assert!(!poll(&mut call));
        rig.pass(10);
        assert!(poll(&mut call));
        rig.pass(1000);
        assert_eq!(rig.totals("call"), (1, ms(12), ms(2)));
        drop(call);
        assert_eq!(rig.outcomes(), ["call 1/0/0", "query 1/0/0"]);
        assert_eq!(rig.paths(), ["call 1", "call/query 1"]);
    });
}

#[test]
fn a_dropped_future_is_cancelled_with_what_it_was_waiting_for_and_nothing_else() {
    struct CleansUp;
    impl Drop for CleansUp {
        fn drop(&mut self) {
            info_span!("clean_up").in_scope(|| ());
        }
    }
    each_way(|rig| {
        let handler = async {
            let _finished = info_span!("finished").entered().exit();
            let (_guard, _held) = (CleansUp, info_span!("never_entered"));
            let _timer = timer!(rig.recorder, "timer");
            let _unpolled = work(rig, 1, 0).instrument(info_span!("unpolled"));
            traced(info_span!("layer"), || query(rig, 2, 1)).await;
        };
        let mut call = Box::pin(timed(info_span!("call"), handler));
        assert!(!poll(&mut call));
        rig.pass(300);
        rig.elsewhere(|| drop(call));
        let cancelled = ["call", "layer", "never_entered", "query", "timer", "unpolled"];
        let mut expected = Vec::from(cancelled.map(|name| format!("{name} 0/0/1")));
        expected.extend(["clean_up 1/0/0".into(), "finished 1/0/0".into()]);
        expected.sort();
        assert_eq!(rig.outcomes(), expected);
        assert!(cancelled.iter().all(|name| rig.get(name).cancelled().sum() == ms(301)));

        assert!(poll(&mut Box::pin(query(rig, 1, 1))));
        assert_eq!(rig.get("query").succeeded().count(), 1);
    });
}

#[test]
fn a_timeout_cancels_the_inner_call_and_not_the_one_that_goes_on() {
    each_way(|rig| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let inner = || timed(info_span!("call"), traced(info_span!("layer"), || query(rig, 9, 1)));
        let outer = async { tokio::time::timeout(ms(1), inner()).await.unwrap_err() };
        runtime.block_on(timed(info_span!("outer"), outer));
        assert_eq!(rig.outcomes(), ["call 0/0/1", "layer 0/0/1", "outer 1/0/0", "query 0/0/1"]);
    });
}

#[test]
fn one_that_was_never_polled_or_whose_span_is_not_timed_still_cancels() {
    each_way(|rig| {
        drop(timed(info_span!("call"), pending::<()>()));
        for span in [debug_span!("untimed"), Span::none()] {
            assert!(!poll(&mut Box::pin(timed(span, query(rig, 2, 0)))));
        }
        assert_eq!(rig.outcomes(), ["call 0/0/1", "query 0/0/2"]);
    });
}

#[test]
fn a_child_that_its_own_task_keeps_open_is_cancelled_and_that_task_is_not() {
    each_way(|rig| {
        let spawned = Mutex::new(None);
        let handler = async {
            *spawned.lock().unwrap() =
                Some(Box::pin(work(rig, 1, 400).instrument(info_span!("audit"))));
            pending::<()>().await;
        };
        let mut call = Box::pin(timed(info_span!("call"), async {
            handler.instrument(info_span!("handler")).await;
        }));
        assert!(!poll(&mut call));
        rig.pass(20);
        drop(call);
        assert!(poll(&mut spawned.into_inner().unwrap().unwrap()));
        assert_eq!(rig.outcomes(), ["audit 1/0/0", "call 0/0/1", "handler 0/0/1"]);
        assert_eq!(rig.get("call").wall().sum(), ms(20));
    });
}

#[test]
fn a_task_in_the_same_span_does_not_lengthen_it() {
    each_way(|rig| {
        let mut connection = None;
        let request = async {
            connection = Some(Box::pin(work(rig, 3, 500).in_current_span()));
            rig.pass(3);
        };
        assert!(poll(&mut Box::pin(timed(info_span!("call"), request))));
        while !poll(connection.as_mut().unwrap()) {
            rig.pass(250);
        }
        drop(connection);
        assert_eq!(rig.totals("call"), (1, ms(3), ms(3)));
        assert_eq!((rig.get("call").self_time(), rig.losses()), (ms(3), vec![]));
    });
}

#[test]
fn what_is_recorded_on_a_clone_of_its_span_afterwards_counts() {
    each_way_with(builder().group_by(["status"]), |rig| {
        let span = info_span!("call", status = Empty);
        assert!(poll(&mut Box::pin(timed(span.clone(), work(rig, 1, 2)))));
        rig.pass(50);
        span.record("status", 500).in_scope(|| tracing::error!("no"));
        drop(span);
        assert_eq!(rig.series(), ["call{status=500} 1"]);
        let series = rig.recorder.snapshot().series().pop().unwrap();
        assert_eq!((series.failed().sum(), series.scheduled().count()), (ms(2), 1));
    });
}

#[test]
fn a_panic_is_a_failure() {
    each_way(|rig| {
        let mut call = Box::pin(timed(info_span!("call"), async { resume_unwind(Box::new(())) }));
        assert!(catch_unwind(AssertUnwindSafe(|| poll(&mut call))).is_err());
        drop(call);
        assert_eq!(rig.outcomes(), ["call 0/1/0"]);
    });
}

#[derive(Default)]
struct Task(Mutex<u32>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        *self.0.lock().unwrap() += 1;
    }
}

#[test]
fn the_waits_between_a_wake_and_the_next_poll_add_up() {
    each_way(|rig| {
        let (waker, mut polls) = (Mutex::new(None::<Waker>), 0);
        let wake = || waker.lock().unwrap().as_ref().unwrap().wake_by_ref();
        let step = poll_fn(|context| {
            *waker.lock().unwrap() = Some(context.waker().clone());
            polls += 1;
            if polls == 2 {
                wake();
            }
            rig.pass(1);
            if polls == 4 { Poll::Ready(()) } else { Poll::Pending }
        });
        let (tasks, mut call) =
            ([(); 2].map(|()| Arc::<Task>::default()), Box::pin(timed(info_span!("call"), step)));
        let mut poll_in = |task: &Arc<Task>, after| {
            rig.pass(after);
            call.as_mut().poll(&mut Context::from_waker(&task.clone().into())).is_ready()
        };
        // The wait for the first poll follows no wake.
        assert!(!poll_in(&tasks[0], 1000));
        rig.pass(100);
        rig.elsewhere(wake);
        rig.pass(3);
        wake();
        assert!(!poll_in(&tasks[1], 4));
        // It woke itself, and has waited since that poll ended.
        assert!(!poll_in(&tasks[1], 20));
        assert!(poll_in(&tasks[1], 500));
        assert_eq!(rig.get("call").scheduled().sum(), ms(27));
        assert_eq!(tasks.map(|task| *task.0.lock().unwrap()), [2, 1]);
    });
}

#[test]
fn it_does_not_keep_its_own_task_alive() {
    each_way(|_| {
        let (task, mut call) =
            (Arc::<Task>::default(), Box::pin(timed(info_span!("call"), pending::<()>())));
        assert!(call.as_mut().poll(&mut Context::from_waker(&task.clone().into())).is_pending());
        assert_eq!(Arc::strong_count(&task), 1);
    });
}

#[test]
fn every_recorder_that_times_the_span_is_told() {
    let rigs = [(); 2].map(|()| Rig::new(Way::Layer, builder()));
    let both = tracing_subscriber::registry()
        .with(rigs[0].recorder.layer())
        .with(rigs[1].recorder.layer());
    tracing::subscriber::with_default(both, || {
        assert!(!poll(&mut Box::pin(timed(info_span!("call"), query(&rigs[0], 2, 0)))));
    });
    assert!(rigs.iter().all(|rig| rig.outcomes() == ["call 0/0/1", "query 0/0/1"]));
}
