//! The GPUs that were timed: what they are, their peaks, and their memory.

use super::source::Source;
use crate::number::{counted, grouped};
use crate::report::document::{Block, Detail, Row, Value};
use crate::snapshot::Device;

/// A row's name, and its text for a device if the driver gave the figure.
type Fact = (&'static str, fn(&Device) -> Option<String>);

const FACTS: &[Fact] = &[
    ("name", |gpu| Some(gpu.name.clone())),
    ("compute capability", |Device { compute_capability: (major, minor), .. }| {
        (*major > 0).then(|| format!("{major}.{minor}"))
    }),
    ("multiprocessors", |gpu| count(gpu.multiprocessors)),
    ("warp size", |gpu| count(gpu.warp_size)),
    ("threads per block", |gpu| count(gpu.max_threads_per_block)),
    ("threads per multiprocessor", |gpu| count(gpu.max_threads_per_multiprocessor)),
    ("largest block", |gpu| shape(gpu.max_block)),
    ("largest grid", |gpu| shape(gpu.max_grid)),
    ("clock", |gpu| Some(count(gpu.clock_khz / 1000)? + " MHz")),
    ("memory clock", |gpu| Some(count(gpu.memory_clock_khz / 1000)? + " MHz")),
    ("memory bus", |gpu| Some(count(gpu.memory_bus_bits)? + " bits")),
    ("peak bandwidth", |gpu| Some(format!("{:.0} GB/s", gpu.peak_bytes_per_second()? / 1e9))),
    ("peak FP32", |gpu| Some(format!("{:.1} TFLOP/s", gpu.peak_flops_per_second()? / 1e12))),
    ("total memory", |gpu| (gpu.total_bytes > 0).then(|| mebibytes(gpu.total_bytes))),
    ("free memory", |gpu| Some(mebibytes(gpu.memory.as_ref()?.free_bytes))),
    ("most seen in use, all processes", |gpu| {
        Some(mebibytes(gpu.memory.as_ref()?.peak_used_bytes))
    }),
    ("peak of this process's pool", |gpu| Some(mebibytes(gpu.memory.as_ref()?.pool_peak_bytes?))),
];

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let all = source.snapshot.devices();
    let (used, unused): (Vec<_>, Vec<_>) = all.iter().partition(|gpu| gpu.memory.is_some());
    if source.detail == Detail::Brief {
        return used.into_iter().map(|gpu| Block::Note(summary(gpu))).collect();
    }
    if all.is_empty() {
        return Vec::new();
    }
    let mut blocks = Vec::new();
    if !used.is_empty() {
        let headings = used.iter().map(|gpu| format!("gpu {}", gpu.ordinal));
        let rows = FACTS.iter().map(|(name, fact)| {
            let value = |gpu: &&Device| Value::Text(fact(gpu).unwrap_or_else(|| "unknown".into()));
            Row::new((*name).into(), used.iter().map(value).collect())
        });
        blocks = source.table(["device".into()].into_iter().chain(headings), rows);
    }
    let mut visible = format!("{} visible.", counted(all.len() as u64, "device"));
    if !unused.is_empty() {
        let each: Vec<_> =
            unused.iter().map(|gpu| format!("gpu {} ({})", gpu.ordinal, gpu.name)).collect();
        visible += &format!(" Not timed: {}.", each.join(", "));
    }
    blocks.push(Block::Footnote(visible));
    blocks
}

fn summary(gpu: &Device) -> String {
    let memory = gpu.memory.clone().unwrap_or_default();
    let (free, total) = (mebibytes(memory.free_bytes), mebibytes(gpu.total_bytes));
    let pool = memory.pool_peak_bytes.map(|peak| format!(", pool peak {}", mebibytes(peak)));
    format!(
        "gpu {} is {}: {free} free of {total}{}",
        gpu.ordinal,
        gpu.name,
        pool.unwrap_or_default()
    )
}

fn count(number: u32) -> Option<String> {
    (number > 0).then(|| grouped(number, ','))
}

fn shape([x, y, z]: [u32; 3]) -> Option<String> {
    Some([count(x)?, count(y)?, count(z)?].join(" × "))
}

/// The unit that `nvidia-smi` uses.
fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", grouped(bytes.div_ceil(1 << 20), ','))
}

#[cfg(test)]
mod tests {
    use crate::snapshot::{Device, DeviceMemory, Gpus};
    use crate::{Format, Snapshot};

    fn report(format: Format) -> String {
        let memory = Some(DeviceMemory { free_bytes: 3 << 30, ..DeviceMemory::default() });
        let used = Device { name: "a|b".into(), total_bytes: 4 << 30, memory, ..Device::default() };
        let devices = vec![used, Device { ordinal: 1, name: "idle".into(), ..Device::default() }];
        let gpus = Gpus { devices, pending: 2, problem: Some("code 700".into()), every: None };
        let mut out = Vec::new();
        Snapshot { gpus, ..Snapshot::default() }.write(format, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn gpu_figures_that_the_driver_withheld_are_shown_as_unknown() {
        let page = report(Format::Markdown);
        assert!(page.contains("## GPU devices\n"), "{page}");
        assert!(page.contains("| name | a\\|b |\n"), "{page}");
        assert!(page.contains("| peak FP32 | unknown |\n"), "{page}");
        assert!(page.contains("2 devices visible. Not timed: gpu 1 (idle)."), "{page}");
        assert!(report(Format::Text).contains("gpu 0 is a|b: 3,072 MiB free of 4,096 MiB\n"));
    }

    #[test]
    fn gpu_samples_that_are_pending_or_failed_are_in_the_reports() {
        for format in [Format::Text, Format::Markdown, Format::Hlog] {
            let report = report(format);
            assert!(
                report.contains("2 GPU samples pending; GPU timing failed: code 700"),
                "{report}"
            );
        }
        assert!(report(Format::Prometheus).contains("\ntracing_latency_gpu_pending 2\n"));
    }
}
