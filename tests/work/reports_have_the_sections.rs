use tracing_latency::{Direction, Format, Snapshot, Work};

use crate::rig::{Rig, assert_has, cpu_ns, gpu_ns, markdown, report};

fn program(name: &str, backend: &str) -> Snapshot {
    let rig = Rig::with_peak(&format!("100GFLOP/s, 10GB/s, {backend}: 2TFLOP/s, 60GB/s"));
    for n in [4_000, 64_000, 4_000_000].repeat(10) {
        let work = Work::new().elements(n).bytes(12 * n).flops(2 * n);
        rig.call(name, cpu_ns(n as f64) as u64, work);
        rig.call(name, gpu_ns(n as f64) as u64, work.backend(backend));
    }
    rig.call("upload", 2_000_000, Work::new().bytes(16_000_000).transfer(Direction::HostToDevice));
    rig.call("download", 1_000_000, Work::new().bytes(4_000_000).transfer(Direction::DeviceToHost));
    rig.snapshot()
}

#[test]
fn page() {
    let page = markdown(&program("saxpy", "gpu"));
    let (from, to) = (page.find("## Throughput").unwrap(), page.find("## Losses").unwrap());
    insta::assert_snapshot!(page[from..to]);
}

#[test]
fn terminal() {
    insta::assert_snapshot!(report(&program("saxpy", "gpu"), Format::Text));
}

#[test]
fn a_program_without_work_has_none_of_them() {
    let rig = Rig::with_peak("100GFLOP/s");
    rig.call("k", 1, Work::new());
    let page = markdown(&rig.snapshot());
    for title in ["Throughput", "Transfers", "Crossover", "Bottlenecks"] {
        assert!(!page.contains(title), "{page}");
    }
}

#[test]
fn names_and_backends_stay_text() {
    let snapshot = program("a|<b>", "*x*\x1b|");
    let page = markdown(&snapshot);
    assert_has(&page, r"For a\|&lt;b>, \*x\*");
    assert!(!page.contains("<b>") && !page.contains('\x1b'), "{page}");
    assert!(!report(&snapshot, Format::Text).contains('\x1b'));
}
