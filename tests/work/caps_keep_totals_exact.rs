use tracing_latency::{Loss, Recorder, Work};

use crate::rig::Rig;

#[test]
fn size_classes_past_max_series_stay_in_the_totals() {
    let rig = Rig::with(Recorder::builder().max_series(4));
    (0..20).chain(0..20).for_each(|power| rig.call("k", 1, Work::new().elements(1 << power)));
    let snapshot = rig.snapshot();
    let work = &snapshot.throughput()[0];
    assert_eq!((work.sizes.len(), work.total.calls, work.total.elements), (4, 40, (1 << 21) - 2));
    assert_eq!(snapshot.losses().get(Loss::WorkOverflow), 32);
}

#[test]
fn backends_past_thirty_share_one_name() {
    let rig = Rig::new();
    (0..1_000).for_each(|at| rig.call("k", 1, Work::new().elements(1).backend(&format!("b{at}"))));
    rig.call("k", 1, Work::new().elements(1).backend("gpu"));
    let snapshot = rig.snapshot();
    let work = snapshot.throughput();
    assert_eq!(
        (work.len(), work[0].backend.as_str(), work[0].total.calls),
        (32, "(other backends)", 970)
    );
    assert_eq!(snapshot.losses().get(Loss::BackendOverflow), 970);
}

#[test]
fn once_memory_is_spent_the_stored_work_stops_growing_and_its_totals_stay_exact() {
    let rig = Rig::with(Recorder::builder().max_memory(1 << 20).precision(1));
    let stored_after = |backends: std::ops::Range<u32>| {
        for backend in backends.map(|at| format!("b{at}")) {
            for (power, ns) in (0..40).flat_map(|power| (0..40).map(move |step| (power, 1 << step)))
            {
                rig.call("k", ns, Work::new().elements(1 << power).backend(&backend));
            }
        }
        serde_json::to_vec(&rig.snapshot()).unwrap().len()
    };
    let (full, later) = (stored_after(0..5), stored_after(5..10));
    assert!(later < full + 5_000, "{full} then {later}");
    let snapshot = rig.snapshot();
    assert!(snapshot.losses().get(Loss::MemoryLimit) > 0);
    let totals = snapshot.throughput().into_iter().map(|it| (it.total.elements, it.total.time_ns));
    assert_eq!(totals.collect::<Vec<_>>(), [(40 * ((1 << 40) - 1), 40 * ((1 << 40) - 1)); 10]);
}
