//! An allocator may time itself, whatever we are doing when it is called.

use tracing_latency::Loss;

use crate::counting::{SKIP, TIME_NEXT};
use crate::rig::{self, Rig, Way, builder};

#[test]
fn an_allocator_that_is_timed_inside_the_recorder_is_counted_as_a_loss() {
    let rig = Box::leak(Box::new(Rig::new(Way::Subscriber, builder())));
    TIME_NEXT.set(Some(rig));
    rig.recorder.record("first use", rig::ms(1));
    assert_eq!(
        (rig.series(), rig.losses()),
        (vec!["first use{} 1".into()], vec![(Loss::Reentrant, 1)])
    );
}

#[test]
fn any_allocation_of_a_snapshot_may_be_timed() {
    let mut lost = 0;
    for skip in 0.. {
        // A new recorder, so that the timer has to add its name to the catalog.
        let rig = Box::leak(Box::new(Rig::new(Way::Subscriber, builder())));
        rig.recorder.record("call", rig::ms(1));
        SKIP.set(skip);
        TIME_NEXT.set(Some(rig));
        drop(rig.recorder.snapshot());
        if TIME_NEXT.take().is_some() {
            break;
        }
        let seen = rig.recorder.snapshot();
        let timed = seen.get("allocate").map_or(0, |timer| timer.completed());
        assert_eq!(timed + seen.losses().get(Loss::Reentrant), 1);
        lost += 1 - timed;
    }
    assert!(lost > 0);
}
