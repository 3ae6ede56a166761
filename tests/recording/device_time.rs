//! Times on a device that the program hands in later.

use tracing::info_span;
use tracing_latency::{Change, DeviceTime, FindingKind, Format, Loss, Snapshot};

use crate::rig::{Rig, builder, each_way, each_way_with, ms};

fn report(snapshot: &Snapshot, format: Format) -> String {
    let mut text = Vec::new();
    snapshot.write(format, &mut text).unwrap();
    Vec::from_iter(String::from_utf8(text).unwrap().split_whitespace()).join(" ")
}

/// It queues a kernel, and goes on for `host_ms`.
fn request(rig: &Rig, kernel_ms: u64, host_ms: u64) {
    let _request = info_span!("request").entered();
    rig.pass(1);
    let promise = info_span!("kernel", work.bytes = 1_000_000_000).in_scope(DeviceTime::current);
    info_span!("finish").in_scope(|| rig.pass(host_ms));
    promise.record(0, ms(kernel_ms));
}

#[test]
fn it_lands_under_its_parent_with_its_labels_and_work_after_the_span_has_closed() {
    each_way_with(builder().group_by(["size"]), |rig| {
        let kernel = || {
            info_span!("kernel", size = "big", work.bytes = 1_000_000_000)
                .in_scope(DeviceTime::current)
        };
        let [kept, failed, dropped] = info_span!("request").in_scope(|| [(); 3].map(|()| kernel()));
        assert_eq!(rig.recorder.snapshot().gpu_pending(), 3);
        std::thread::spawn(|| kept.record(2, ms(250))).join().unwrap();
        failed.fail("the device was lost");
        drop(dropped);

        let snapshot = rig.recorder.snapshot();
        assert_eq!(
            (snapshot.gpu_pending(), snapshot.gpu_problem()),
            (0, Some("the device was lost"))
        );
        assert_eq!(rig.losses(), [(Loss::GpuDropped, 1), (Loss::GpuFailed, 1)]);
        let series = snapshot.series().into_iter().find(|it| it.gpu().next().is_some()).unwrap();
        assert_eq!(Vec::from_iter(series.labels()), [("size", "big")]);
        assert_eq!(
            Vec::from_iter(series.gpu().map(|(device, it)| (device, it.sum()))),
            [(2, ms(250))]
        );
        let text = report(&snapshot, Format::Text);
        assert!(text.contains("on gpu 2") && text.contains("4.00 GB/s"), "{text}");
        assert!(!DeviceTime::current().is_wanted());
    });
}

/// The labels of each series that has a device time.
fn timed_on_device(rig: &Rig) -> Vec<String> {
    let all = rig.recorder.snapshot().series().into_iter().filter(|it| it.gpu().next().is_some());
    all.map(|it| Vec::from_iter(it.labels().map(|(k, v)| format!("{k}={v}"))).join(",")).collect()
}

/// Long enough for a change to be undone, or for retired label sets to be freed.
fn wait(rig: &Rig) {
    rig.pass(5000);
    rig.recorder.last(ms(0));
}

fn kernel(size: &str, user: u64) -> DeviceTime {
    info_span!("kernel", size, user, shape = "flat").in_scope(DeviceTime::current)
}

#[test]
fn it_keeps_its_labels_over_a_reset() {
    for later_sizes in [&[][..], &["small"]] {
        each_way_with(builder().group_by(["size"]), |rig| {
            let promise = kernel("big", 0);
            rig.recorder.reset();
            wait(rig);
            later_sizes.iter().for_each(|size| drop(kernel(size, 0)));
            promise.record(0, ms(1));
            assert_eq!(timed_on_device(rig), ["size=big"]);
        });
    }
}

#[test]
fn it_keeps_the_labels_that_are_left_after_a_temporary_change() {
    // After 30 other names, the next takes the position that `user` had.
    for other_names in [0, 30] {
        each_way_with(builder().group_by(["size"]), |rig| {
            let for_a_second = |label: &str| {
                rig.recorder.set(Change::new().group_by(["size", label]).lasting(ms(1000))).unwrap()
            };
            for_a_second("user");
            let promise = kernel("big", 7);
            (0..2).for_each(|_| wait(rig));
            for n in 0..other_names {
                for_a_second(&format!("label_{n}"));
                wait(rig);
            }
            for_a_second("shape");
            drop(kernel("small", 8));
            promise.record(0, ms(1));
            assert_eq!(timed_on_device(rig), ["size=big"]);
        });
    }
}

#[test]
fn slow_calls_that_waited_for_the_device_say_so_and_show_it_on_a_track() {
    each_way(|rig| {
        (0..500).map(|at| if at % 50 == 0 { 80 } else { 4 }).for_each(|ms| request(rig, ms, ms));
        let snapshot = rig.recorder.snapshot();
        let findings = snapshot.findings();
        assert_eq!(
            Vec::from_iter(findings.iter().map(|it| (it.kind(), it.subject()))),
            [(FindingKind::Device, Some("kernel"))]
        );
        assert!(
            findings[0]
                .text()
                .ends_with("waiting for gpu 0, most of it for kernel: 80ms, against a usual 4.0ms"),
            "{findings:?}"
        );
        assert!(
            report(&snapshot, Format::Markdown).contains("(gpu 0)")
                && report(&snapshot, Format::Trace).contains("(gpu 0)")
        );
        assert_eq!(Snapshot::from_json(serde_json::to_vec(&snapshot).unwrap()).unwrap(), snapshot);
    });
}

#[test]
fn the_device_is_not_blamed_for_work_that_was_not_waited_for_or_is_no_slower() {
    for kernel_ms in [1, 500] {
        each_way(|rig| {
            (0..500).for_each(|at| request(rig, kernel_ms, if at % 50 == 0 { 80 } else { 4 }));
            let findings = rig.recorder.snapshot().findings();
            assert_eq!(
                Vec::from_iter(findings.iter().map(|it| (it.kind().as_str(), it.subject()))),
                [("child", Some("finish")), ("ceiling", Some("finish"))],
                "{kernel_ms}"
            );
        });
    }
}

#[test]
fn a_root_that_always_waits_for_the_device_says_so() {
    each_way(|rig| {
        (0..20).for_each(|_| request(rig, 9, 9));
        let findings = rig.recorder.snapshot().findings();
        assert_eq!(
            findings[0].text(),
            "usual calls of request spend 90% of their time (9.0ms) waiting for gpu 0, most of it for kernel"
        );
    });
}

#[test]
fn one_root_call_in_n_is_timed_even_inside_a_loop_that_never_ends() {
    each_way_with(builder().gpu_every(4), |rig| {
        let _main = info_span!("main").entered();
        rig.pass(2000);
        (0..40).for_each(|_| request(rig, 10, 10));
        let (snapshot, kernel) = (rig.recorder.snapshot(), rig.get("kernel"));
        assert_eq!(
            (kernel.completed(), kernel.gpu().next().unwrap().1.count(), rig.losses()),
            (40, 10, vec![])
        );
        let text = report(&snapshot, Format::Text);
        assert!(text.contains("of one root call in 4") && text.contains("100 GB/s"), "{text}");
    });
}

#[test]
fn a_frame_that_waits_for_the_one_before_it_blames_that_ones_work() {
    each_way(|rig| {
        let mut in_flight = (DeviceTime::default(), 0);
        for at in 0..500 {
            let _frame = info_span!("frame").entered();
            let next = (
                info_span!("light").in_scope(DeviceTime::current),
                if at % 50 == 7 { 80 } else { 4 },
            );
            let (earlier, length) = std::mem::replace(&mut in_flight, next);
            info_span!("present").in_scope(|| rig.pass(length));
            earlier.record(0, ms(length));
        }
        let first = &rig.recorder.snapshot().findings()[0];
        assert_eq!(
            (first.kind(), first.subject()),
            (FindingKind::Device, Some("light")),
            "{first:?}"
        );
    });
}

#[test]
fn sampling_sees_work_whose_period_is_a_multiple_of_its_own() {
    each_way_with(builder().gpu_every(5), |rig| {
        let _main = info_span!("main").entered();
        (0..2000).map(|at| if at % 25 == 7 { 80 } else { 4 }).for_each(|ms| request(rig, ms, ms));
        let on_device = rig.get("kernel").gpu().next().unwrap().1.clone();
        assert!((400..415).contains(&on_device.count()) && on_device.max() == Some(ms(80)));
        assert_eq!(rig.recorder.snapshot().findings()[0].kind(), FindingKind::Device);
    });
}
