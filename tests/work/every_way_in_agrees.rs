use tracing::field::Empty;
use tracing::info_span;
use tracing_latency::{Direction, Recorder, Snapshot, Work, scope, timer};

use crate::rig::Rig;

fn totals(snapshot: &Snapshot) -> Vec<(String, String, u64, u128, [u128; 3])> {
    let each = snapshot.throughput().into_iter().map(|it| {
        let total = it.total;
        (
            it.name,
            it.backend,
            total.calls,
            total.time_ns,
            [total.elements, total.bytes, total.flops],
        )
    });
    each.collect()
}

fn spans(rig: &Rig) {
    let early = info_span!(
        "k",
        work.elements = 10,
        work.bytes = 20u8,
        work.flops = 29.6,
        work.backend = "metal"
    );
    rig.spend(100, early);

    let late = info_span!(
        "k",
        work.elements = 1,
        work.bytes = Empty,
        work.flops = Empty,
        work.backend = "cpu"
    );
    late.in_scope(|| rig.pass(100));
    late.record("work.elements", 10u128).record("work.bytes", "20").record("work.flops", 30usize);
    late.record("work.backend", " METAL ");
    rig.pass(5_000);
    drop(late);

    #[derive(Debug)]
    enum Backend {
        Metal,
    }
    let (n, backend) = (10, Backend::Metal);
    rig.spend(100, info_span!("k", work.elements = %n, work.bytes = Some(20), work.flops = ?30.0, work.backend = ?backend));
    rig.spend(100, info_span!("renamed", otel.name = "k", work.elements = 10, work.bytes = 20, work.flops = 30, work.backend = ?"metal"));
}

#[test]
fn fields_count_early_or_late_in_any_numeric_form_under_both_subscribers() {
    let (layered, alone) = (Rig::new(), Rig::new());
    tracing::dispatcher::with_default(&alone.recorder.dispatch(), || spans(&alone));
    for snapshot in [layered.traced(|| spans(&layered)), alone.snapshot()] {
        assert_eq!(totals(&snapshot), [("k".into(), "metal".into(), 4, 400, [40, 80, 120])]);
        assert!(snapshot.losses().is_empty());
    }
}

#[test]
fn scopes_timers_and_samples_declare_the_same() {
    let rig = Rig::new();
    let (first, then) = (Work::new().elements(1).bytes(20), Work::new().elements(10).flops(30));
    {
        scope!(let scope = rig.recorder, "k");
        scope.work(first.backend("gpu"));
        rig.pass(100);
        scope.work(then);
    }
    let mut timer = timer!(rig.recorder, "k");
    timer.work(first);
    timer.work(then.backend("gpu"));
    rig.pass(100);
    std::thread::scope(|threads| drop(threads.spawn(move || drop(timer))));
    rig.call("k", 100, then.bytes(20).backend("GPU"));
    assert_eq!(totals(&rig.snapshot()), [("k".into(), "gpu".into(), 3, 300, [30, 60, 90])]);
}

#[test]
fn a_call_that_declares_nothing_inherits_nothing_from_the_one_before() {
    let rig = Rig::new();
    let snapshot = rig.traced(|| {
        rig.spend(1, info_span!("first", work.elements = 7));
        rig.spend(1, info_span!("empty", work.elements = Empty));
        rig.spend(1, info_span!("plain"));
        scope!(let scope = rig.recorder, "scope");
        scope.work(Work::new().bytes(3));
    });
    let expected = [("first", 1, [7, 0, 0]), ("scope", 0, [0, 3, 0])];
    assert_eq!(
        totals(&snapshot),
        expected.map(|(name, ns, work)| (name.into(), "cpu".into(), 1, ns, work))
    );
}

#[test]
fn labels_and_call_paths_do_not_split_a_name() {
    let rig = Rig::with(Recorder::builder().group_by(["route"]));
    let snapshot = rig.traced(|| {
        let call = |route| rig.spend(10, info_span!("k", route, work.elements = 5));
        call("/a");
        info_span!("outer").in_scope(|| call("/b"));
    });
    assert_eq!(totals(&snapshot), [("k".into(), "cpu".into(), 2, 20, [10, 0, 0])]);
    assert_eq!(snapshot.series().iter().filter(|it| it.labels().count() == 1).count(), 2);
}

#[test]
fn a_transfer_of_any_kind_marks_the_calls_around_it() {
    let rig = Rig::new();
    let kernel = |inside: &dyn Fn()| {
        info_span!("k", work.elements = 1, work.backend = "gpu")
            .in_scope(|| info_span!("stage").in_scope(inside));
    };
    let upload = Work::new().bytes(8).transfer(Direction::HostToDevice);
    let snapshot = rig.traced(|| {
        kernel(&|| rig.spend(1, info_span!("copy", work.transfer = "D2H", work.bytes = 8)));
        kernel(&|| rig.call("copy", 1, upload));
        kernel(&|| timer!(rig.recorder, "copy").work(upload));
        kernel(&|| ());
        rig.call("k", 1, Work::new().elements(1).backend("gpu").with_copies());
    });
    let [comparison] = &snapshot.comparisons()[..] else { panic!("transfers are not compared") };
    assert_eq!((comparison.calls_with_copies, comparison.gpu.total.calls), (4, 5));
}

#[test]
fn a_recorder_that_is_off_takes_work_and_keeps_none() {
    let rig = Rig::with(Recorder::builder().enabled(false));
    rig.call("k", 1, Work::new().elements(1));
    timer!(rig.recorder, "k").work(Work::new().backend("metal"));
    assert_eq!(rig.traced(|| spans(&rig)).throughput(), []);
}
