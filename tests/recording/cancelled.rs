//! Cancellation that is inferred from span events alone, and what must not be taken for it.
//!
//! Outcomes read `name succeeded/failed/cancelled`.

use std::pin::Pin;

use tracing::{Instrument, debug_span, error, info_span, instrument};

use crate::polling::{poll, query, traced, work};
use crate::rig::{Rig, each_way, ms};

#[instrument(skip_all)]
async fn handler(rig: &Rig) {
    info_span!("auth").in_scope(|| rig.pass(1));
    query(rig, 2, 1).await;
}

fn abort_after(rig: &Rig, millis: u64, future: impl Future) {
    let mut future = Box::pin(future);
    assert!(!poll(&mut future));
    rig.pass(millis);
}

#[test]
fn a_request_that_is_dropped_with_the_child_it_awaits_is_cancelled_at_that_drop() {
    each_way(|rig| {
        abort_after(rig, 300, traced(info_span!("request"), || handler(rig)));
        assert_eq!(rig.outcomes(), ["auth 1/0/0", "handler 0/0/1", "query 0/0/1", "request 0/0/1"]);
        assert_eq!(rig.totals("request"), (1, ms(302), ms(2)));
        let request = rig.get("request");
        assert_eq!((request.success_rate(), request.in_flight()), (Some(0.0), 0));
        assert!(request.slowest()[0].cancelled() && !request.slowest()[0].failed());
        assert_eq!(rig.losses(), []);
    });
}

#[test]
fn so_is_one_that_is_polled_once_more_just_before_the_drop() {
    each_way(|rig| {
        let both = || async { tokio::join!(query(rig, 3, 1), query(rig, 3, 1)) };
        let mut request = Box::pin(traced(info_span!("request"), both));
        assert!(!poll(&mut request));
        rig.pass(300);
        abort_after(rig, 0, request);
        assert_eq!(rig.outcomes(), ["query 0/0/2", "request 0/0/1"]);
        assert_eq!(rig.get("request").wall().sum(), ms(304));
    });
}

#[test]
fn so_are_all_of_thousands_of_children_that_it_awaits_together() {
    each_way(|rig| {
        let mut children = Vec::from_iter((0..3000).map(|_| Box::pin(query(rig, 2, 0))));
        let all = std::future::poll_fn(move |_| {
            children.iter_mut().for_each(|child| assert!(!poll(child)));
            std::task::Poll::<()>::Pending
        });
        abort_after(rig, 300, traced(info_span!("request"), || all));
        assert_eq!(rig.outcomes(), ["query 0/0/3000", "request 0/0/1"]);
    });
}

#[test]
fn one_that_answers_for_itself_when_its_time_is_up_has_finished() {
    each_way(|rig| {
        // As tower-http's timeout, it keeps the handler, and does not poll that again.
        let (mut handler, mut polls) = (Box::pin(query(rig, 2, 1)), 0..);
        let timeout = std::future::poll_fn(move |context| match polls.next() {
            Some(0) => handler.as_mut().poll(context),
            _ => std::task::Poll::Ready(()),
        });
        let mut request = Box::pin(traced(info_span!("request"), || timeout));
        assert!(!poll(&mut request));
        rig.pass(300);
        assert!(poll(&mut request));
        drop(request);
        assert_eq!(rig.outcomes()[1], "request 1/0/0");
    });
}

#[test]
fn it_may_be_dropped_on_another_thread_or_inside_its_connection() {
    each_way(|rig| {
        let connection = info_span!("connection");
        let mut request =
            Box::pin(connection.in_scope(|| traced(info_span!("request"), || query(rig, 2, 0))));
        assert!(!connection.in_scope(|| poll(&mut request)));
        rig.pass(40);
        rig.elsewhere(|| connection.in_scope(|| drop(request)));
        drop(connection);
        assert_eq!(rig.outcomes(), ["connection 1/0/0", "query 0/0/1", "request 0/0/1"]);
    });
}

#[test]
fn every_branch_of_a_join_and_every_such_layer_goes_down_with_it() {
    each_way(|rig| {
        let both = || async { tokio::join!(query(rig, 2, 0), query(rig, 2, 0), query(rig, 1, 0)) };
        let untimed = || both().instrument(debug_span!("untimed"));
        abort_after(rig, 50, traced(info_span!("outer"), || traced(info_span!("inner"), untimed)));
        assert_eq!(rig.outcomes(), ["inner 0/0/1", "outer 0/0/1", "query 1/0/2"]);
        assert_eq!(rig.get("outer").wall().sum(), ms(50));
    });
}

#[test]
fn calls_that_end_near_the_drop_or_are_made_by_it_keep_their_outcome() {
    struct CleansUp<'a>(&'a Rig);
    impl Drop for CleansUp<'_> {
        fn drop(&mut self) {
            info_span!("clean_up").in_scope(|| self.0.pass(1));
        }
    }
    each_way(|rig| {
        let handler = || async {
            let _guard = CleansUp(rig);
            work(rig, 2, 0).await;
        };
        let mut neighbour = Box::pin(query(rig, 2, 0));
        let mut request = Box::pin(traced(info_span!("request"), || async {
            handler().instrument(info_span!("handler")).await;
        }));
        assert!(!poll(&mut neighbour) && !poll(&mut request));
        rig.pass(100);
        assert!(poll(&mut neighbour));
        drop(request);
        assert_eq!(
            rig.outcomes(),
            ["clean_up 1/0/0", "handler 0/0/1", "query 1/0/0", "request 0/0/1"]
        );
    });
}

#[test]
fn no_place_in_a_threads_buffer_loses_the_children() {
    each_way(|rig| {
        for calls_between in 0..200 {
            (0..calls_between).for_each(|_| info_span!("auth").in_scope(|| ()));
            abort_after(rig, 10, traced(info_span!("request"), || handler(rig)));
        }
        assert_eq!(rig.outcomes()[1..], ["handler 0/0/200", "query 0/0/200", "request 0/0/200"]);
    });
}

#[test]
fn a_call_that_failed_and_was_cancelled_is_failed() {
    each_way(|rig| {
        let handler = || async {
            error!("first try");
            query(rig, 2, 0).await;
        };
        abort_after(rig, 30, traced(info_span!("request"), handler));
        assert_eq!(rig.outcomes(), ["query 0/0/1", "request 0/1/0"]);
        assert_eq!(rig.get("request").failed().sum(), ms(30));
    });
}

/// A request of 1 ms that finishes, and gives away a child that it has polled this often.
fn hand_on(rig: &Rig, polls: u32) -> Pin<Box<impl Future>> {
    info_span!("request").in_scope(|| {
        let mut child = Box::pin(work(rig, 3, 0).instrument(info_span!("audit")));
        (0..polls).for_each(|_| assert!(!poll(&mut child)));
        rig.pass(1);
        child
    })
}

#[test]
fn a_finished_call_stays_finished_whatever_becomes_of_a_child_that_it_handed_on() {
    each_way(|rig| {
        for (polls_before, polls_after) in [(0, 0), (0, 1), (0, 3), (1, 0), (1, 1), (1, 2), (2, 0)]
        {
            let mut child = hand_on(rig, polls_before);
            for _ in 0..polls_after {
                rig.pass(400);
                poll(&mut child);
            }
            rig.pass(400);
        }
        assert_eq!(rig.outcomes(), ["audit 7/0/0", "request 7/0/0"]);
        assert_eq!(rig.get("request").wall().max(), Some(ms(1)));
        assert!(rig.stored("request", "late_closes").is_null());
    });
}

#[test]
fn a_finished_future_that_still_holds_its_child_is_not_cancelled_by_a_slow_drop() {
    each_way(|rig| {
        let inner = || work(rig, 2, 1).instrument(info_span!("inner"));
        let mut request = Box::pin(traced(info_span!("request"), inner));
        rig.pass(1);
        while !poll(&mut request) {
            rig.pass(100);
        }
        rig.pass(20);
        drop(request);
        assert_eq!(rig.outcomes(), ["inner 1/0/0", "request 1/0/0"]);
    });
}

#[test]
fn a_child_that_works_outside_its_parent_was_not_just_dropped() {
    each_way(|rig| {
        let batch = info_span!("batch");
        let step = batch.in_scope(|| info_span!("step").entered().exit());
        rig.pass(100);
        step.in_scope(|| rig.pass(50));
        drop((step, batch));
        assert_eq!(rig.outcomes(), ["batch 1/0/0", "step 1/0/0"]);
    });
}

#[test]
fn with_no_child_the_last_poll_stays_the_end_and_the_late_close_is_counted() {
    each_way(|rig| {
        abort_after(rig, 5, traced(info_span!("request"), || work(rig, 2, 1)));
        assert!(rig.stored("request", "late_closes").is_null());
        abort_after(rig, 300, traced(info_span!("request"), || work(rig, 2, 1)));
        assert_eq!(rig.outcomes(), ["request 2/0/0"]);
        assert_eq!(rig.get("request").wall().max(), Some(ms(1)));
        let late = rig.stored("request", "late_closes");
        assert_eq!((&late["min_ns"], &late["max_ns"]), (&300_000_000.into(), &300_000_000.into()));
    });
}

#[test]
fn a_close_that_waits_for_a_task_spawned_further_down_is_not_late() {
    each_way(|rig| {
        let mut task = None;
        let handler = async {
            task = Some(Box::pin(work(rig, 1, 400).instrument(info_span!("audit"))));
            work(rig, 2, 1).await;
        };
        let handler = async { handler.instrument(info_span!("handler")).await };
        let mut request = Box::pin(traced(info_span!("request"), || handler));
        while !poll(&mut request) {}
        drop(request);
        assert!(poll(&mut task.unwrap()));
        assert_eq!(rig.outcomes(), ["audit 1/0/0", "handler 1/0/0", "request 1/0/0"]);
        assert!(rig.stored("request", "late_closes").is_null());
    });
}

#[test]
fn a_stream_that_ends_with_futures_started_ahead_is_not_cancelled_by_a_slow_drop() {
    each_way(|rig| {
        for (stall_before, stall_between) in [(0, 0), (5, 0), (0, 5), (5, 5)] {
            let request = info_span!("request");
            let mut ahead = [(); 3].map(|()| Box::pin(query(rig, 2, 0)));
            request.in_scope(|| assert!(!ahead.iter_mut().any(poll)));
            rig.pass(9);
            request.in_scope(|| ());
            rig.pass(stall_before);
            let [first, second, third] = ahead;
            drop(first);
            rig.pass(stall_between);
            drop((second, third, request));
        }
        assert_eq!(rig.outcomes()[1], "request 4/0/0");
    });
}
