//! Futures: polls, the entry that dropping one makes, cancellation and concurrency.

use tracing::{Instrument, info_span};

use crate::polling::{poll, query, work};
use crate::rig::{each_way, ms};

#[test]
fn a_future_is_one_call_with_an_entry_for_each_poll_and_one_for_its_drop() {
    each_way(|rig| {
        let mut future = Box::pin(query(rig, 3, 2));
        while !poll(&mut future) {
            rig.pass(10);
        }
        assert_eq!(rig.totals("query"), (1, ms(26), ms(6)));
        let entry = rig.get("query").entry().clone();
        assert_eq!((entry.count(), entry.min(), entry.max()), (4, Some(ms(0)), Some(ms(2))));
    });
}

#[test]
fn keeping_a_finished_future_lengthens_only_a_span_attached_by_hand() {
    each_way(|rig| {
        let mut attached = Box::pin(work(rig, 1, 2).instrument(info_span!("attached")));
        assert!(poll(&mut attached));
        rig.pass(1000);
        drop(attached);
        assert_eq!(rig.totals("attached"), (1, ms(1002), ms(2)));

        let mut annotated = Box::pin(query(rig, 1, 2));
        assert!(poll(&mut annotated));
        rig.pass(1000);
        drop(annotated);
        assert_eq!(rig.totals("query"), (1, ms(2), ms(2)));
    });
}

#[test]
fn the_wait_for_a_first_poll_shows_only_in_a_span_attached_by_hand() {
    each_way(|rig| {
        let mut future = Box::pin(query(rig, 1, 2).instrument(info_span!("task")));
        rig.pass(30);
        assert!(poll(&mut future));
        drop(future);
        assert_eq!(rig.totals("task"), (1, ms(32), ms(2)));
        assert_eq!(rig.totals("query"), (1, ms(2), ms(2)));
    });
}

#[test]
fn a_future_that_enters_its_span_to_be_dropped_looks_finished_and_counts_up_to_that_drop() {
    each_way(|rig| {
        for call in 0..100 {
            let mut future = Box::pin(query(rig, 2, 0));
            assert!(!poll(&mut future));
            if call < 90 {
                rig.pass(10);
                assert!(poll(&mut future));
            } else {
                rig.pass(50);
            }
        }
        let seen = rig.get("query");
        assert_eq!(rig.totals("query"), (100, ms(1400), ms(0)));
        assert_eq!((seen.wall().max(), seen.success_rate()), (Some(ms(50)), Some(1.0)));
    });
}

#[test]
fn tasks_that_sleep_together_add_up_in_wall_time_but_not_in_self_time() {
    each_way(|rig| {
        let mut tasks: Vec<_> = (0..10).map(|_| Box::pin(query(rig, 2, 0))).collect();
        assert!(!tasks.iter_mut().any(poll));
        rig.pass(100);
        assert!(tasks.iter_mut().all(poll));
        assert_eq!(rig.totals("query"), (10, ms(1000), ms(0)));
        assert_eq!(rig.get("query").self_time(), ms(0));
        assert_eq!(rig.recorder.snapshot().elapsed(), ms(100));
        assert_eq!(rig.paths(), ["query 10"]);
    });
}

#[test]
fn tasks_that_take_turns_and_change_threads_keep_their_own_paths() {
    each_way(|rig| {
        let twice = || async {
            query(rig, 2, 1).await;
            query(rig, 2, 1).await;
        };
        let mut read = Box::pin(twice().instrument(info_span!("read")));
        let mut write = Box::pin(twice().instrument(info_span!("write")));
        for last in [false, false, true] {
            assert_eq!(rig.elsewhere(|| poll(&mut read)), last);
            assert_eq!(poll(&mut write), last);
        }
        drop((read, write));
        assert_eq!(rig.paths(), ["read 1", "read/query 2", "write 1", "write/query 2"]);
        assert_eq!(rig.totals("read"), (1, ms(8), ms(4)));
        assert_eq!((rig.get("read").self_time(), rig.get("query").self_time()), (ms(0), ms(8)));
        assert_eq!(rig.losses(), []);
    });
}
