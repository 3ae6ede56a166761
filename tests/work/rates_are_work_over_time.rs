use tracing_latency::Direction::{DeviceToDevice, DeviceToHost, HostToDevice};
use tracing_latency::Work;
use tracing_latency::work::Unit;

use crate::rig::{Rig, on_a_device};

#[test]
fn a_rate_is_total_over_total_and_not_a_mean_of_rates() {
    let rig = Rig::new();
    rig.call("k", 1_000, Work::new().elements(1_000).bytes(4_000).flops(500));
    rig.call("k", 99_000, Work::new().elements(9_000).bytes(36_000).flops(4_500));
    let total = &rig.snapshot().throughput()[0].total;
    let rates = [total.elements_per_second, total.bytes_per_second, total.flops_per_second];
    assert_eq!((rates, total.mean_ns), ([1e8, 4e8, 5e7].map(Some), Some(50_000.0)));
}

#[test]
fn calls_that_do_not_declare_an_amount_do_not_slow_its_rate() {
    let rig = Rig::new();
    rig.call("k", 1_000, Work::new().elements(10).flops(1_000));
    rig.call("k", 1_000, Work::new().elements(10));
    let total = &rig.snapshot().throughput()[0].total;
    assert_eq!((total.flops_per_second, total.bytes_per_second), (Some(1e9), None));
}

#[test]
fn size_classes_are_powers_of_two_of_the_first_amount() {
    let rig = Rig::new();
    for n in [0, 1, 1023, 1024, 2047, u64::MAX] {
        rig.call("k", 1, Work::new().elements(n).bytes(5));
    }
    rig.call("k", 1, Work::new().bytes(5).flops(100));
    let sizes = &rig.snapshot().throughput()[0].sizes;
    let classes: Vec<_> =
        sizes.iter().map(|it| (it.size.least, it.size.most, it.rates.calls)).collect();
    assert_eq!(
        classes,
        [(0, 0, 1), (1, 1, 1), (512, 1023, 1), (1024, 2047, 2), (1 << 63, u64::MAX, 1), (4, 7, 1)]
    );
    assert_eq!(sizes[5].size.unit, Unit::Bytes);
}

#[test]
fn totals_are_exact_past_64_bits_and_while_threads_write() {
    const FLOPS: u64 = u64::MAX / 1000 - 7;
    let rig = Rig::new();
    std::thread::scope(|threads| {
        let write =
            || (0..20_000).for_each(|_| rig.call("k", 70, Work::new().elements(3).flops(FLOPS)));
        let writers: Vec<_> = (0..4).map(|_| threads.spawn(write)).collect();
        let mut before = rig.snapshot();
        while !writers.iter().all(|writer| writer.is_finished()) {
            let now = rig.snapshot();
            now.subtract(&before).expect("totals only grow");
            before = now;
        }
    });
    let total = &rig.snapshot().throughput()[0].total;
    assert_eq!((total.calls, total.time_ns, total.elements), (80_000, 5_600_000, 240_000));
    assert_eq!(total.flops, 80_000 * u128::from(FLOPS));
}

#[test]
fn transfers_add_up_by_direction_and_overall() {
    let rig = Rig::new();
    let copies = [
        ("up", HostToDevice, 1_000, 100),
        ("weights", HostToDevice, 3_000, 300),
        ("down", DeviceToHost, 500, 100),
        ("move", DeviceToDevice, 5_500, 500),
    ];
    for (name, direction, bytes, ns) in copies {
        rig.call(name, ns, Work::new().bytes(bytes).transfer(direction));
    }
    rig.call("kernel", 9, Work::new().bytes(9));
    let transfers = rig.snapshot().transfers();
    let rows = transfers.directions.iter().chain([&transfers.overall]).map(|it| {
        (
            it.direction,
            it.total.calls,
            it.total.bytes,
            it.mean_bytes.unwrap(),
            it.total.bytes_per_second.unwrap(),
        )
    });
    let expected = [
        (Some(HostToDevice), 2, 4_000, 2_000.0, 10e9),
        (Some(DeviceToHost), 1, 500, 500.0, 5e9),
        (Some(DeviceToDevice), 1, 5_500, 5_500.0, 11e9),
        (None, 4, 10_000, 2_500.0, 10e9),
    ];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
}

#[test]
fn cpu_against_gpu_takes_the_larger_time_and_throughput_the_stream_time() {
    let rig = Rig::new();
    (0..3).for_each(|_| rig.call("k", 4_000, Work::new().elements(1_000)));
    rig.call("k", 5_000, Work::new().elements(20_000).backend("gpu"));
    let snapshot = on_a_device(&rig.snapshot(), 2);
    let gpu = &snapshot.throughput()[1];
    assert_eq!((gpu.device, gpu.total.elements_per_second), (Some(0), Some(4e9)));

    let both = &snapshot.comparisons()[0];
    let sides = [&both.cpu, &both.gpu].map(|side| &side.total);
    assert_eq!(
        sides.map(|it| (it.calls, it.time_ns, it.elements)),
        [(3, 12_000, 3_000), (1, 10_000, 20_000)]
    );
    assert_eq!((both.gpu_share, both.speed_ratio), (Some(0.25), Some(8.0)));
}
