use serde::{Deserialize, Serialize};

use super::fit::{Fit, points};
use super::{Crossover, Line, Point, Rates, Unit, group, is_cpu, ratio};
use crate::Snapshot;
use crate::snapshot::{CPU, GPU, WorkCell};
use crate::sorting::groups;

/// One name on one backend against the same name, of any target, on another.
///
/// If only one of the two is a CPU backend, that is `cpu`. Otherwise `cpu` is the one that wins at
/// small sizes, if one does.
///
/// A call's time here is the larger of its stream time and its wall time. Transfers are left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The name that both sides share.
    pub name: String,
    /// What sizes count.
    pub unit: Unit,
    /// The CPU's side. It has no calls if the name never ran there.
    pub cpu: Side,
    /// The other side. It has no calls if the name never ran there.
    pub gpu: Side,
    /// The GPU's part of the calls of both.
    pub gpu_share: Option<f64>,
    /// The GPU's throughput over the CPU's, at whatever sizes each ran. For calls without a size,
    /// the CPU's mean time over the GPU's.
    pub speed_ratio: Option<f64>,
    /// How many of the GPU's calls had copies inside them. The time of the others leaves copies out.
    pub calls_with_copies: u64,
    /// Which side wins at which sizes.
    pub crossover: Crossover,
}

/// One backend's part in a [`Comparison`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Side {
    /// Its `work.backend`, in lower case.
    pub backend: String,
    /// Its executions, time, elements, mean time and throughput.
    pub total: Rates,
    /// One for each size class, smallest first. Failed calls are left out.
    pub points: Vec<Point>,
    /// The line through the points. `None` with too few calls or sizes.
    pub line: Option<Line>,
}

impl Snapshot {
    /// CPU against GPU, with the crossover, for each name that declared work, sorted by name.
    ///
    /// A name that ran on more than two backends has one for each pair, those of a CPU backend and
    /// another first.
    pub fn comparisons(&self) -> Vec<Comparison> {
        let cells =
            self.names.iter().flat_map(|it| it.work.cells.iter().map(|cell| (&it.name, cell)));
        let names = groups(cells);
        names.into_iter().flat_map(|(name, cells)| compare(name, cells)).collect()
    }
}

pub(crate) fn compare<'a>(
    name: &str,
    cells: impl IntoIterator<Item = &'a WorkCell>,
) -> Vec<Comparison> {
    let backends = group(cells, |kind| kind.transfer.is_none().then_some(kind.backend.as_str()));
    if backends.is_empty() {
        return Vec::new();
    }
    let each = backends.iter().map(|(backend, cells)| (*backend, &cells[..]));
    let (cpus, others): (Vec<_>, Vec<_>) = each.partition(|(backend, _)| is_cpu(backend));
    let across = cpus.iter().flat_map(|&cpu| others.iter().map(move |&other| (cpu, other)));
    let alone = match (&cpus[..], &others[..]) {
        (&[cpu], []) => Some((cpu, (GPU, &[][..]))),
        ([], &[other]) => Some(((CPU, &[][..]), other)),
        _ => None,
    };
    let mut all =
        Vec::from_iter(across.chain(alone).map(|(cpu, gpu)| Comparison::new(name, cpu, gpu)));
    for alike in [&cpus, &others] {
        for (at, &first) in alike.iter().enumerate() {
            for &second in &alike[at + 1..] {
                let both = Comparison::new(name, first, second);
                let is_backwards = matches!(both.crossover, Crossover::GpuBelow(_));
                all.push(if is_backwards { Comparison::new(name, second, first) } else { both });
            }
        }
    }
    all
}

type Backend<'a> = (&'a str, &'a [&'a WorkCell]);

impl Comparison {
    fn new(name: &str, cpu: Backend<'_>, gpu: Backend<'_>) -> Self {
        let unit = shared_unit(cpu.1, gpu.1);
        let calls_with_copies = calls(gpu.1, |cell| cell.kind.copies_inside);
        let ((cpu, cpu_fit), (gpu, gpu_fit)) = (Side::new(cpu, unit), Side::new(gpu, unit));
        let speeds = match (gpu.total.per_second(unit), cpu.total.per_second(unit)) {
            (None, None) => cpu.total.mean_ns.zip(gpu.total.mean_ns),
            (gpu, cpu) => gpu.zip(cpu),
        };
        let (cpu_calls, gpu_calls) = (cpu.total.calls as f64, gpu.total.calls as f64);
        Self {
            name: name.into(),
            unit,
            gpu_share: ratio(gpu_calls, cpu_calls + gpu_calls),
            speed_ratio: speeds.and_then(|(above, below)| ratio(above, below)),
            calls_with_copies,
            crossover: Crossover::find((&cpu.points, cpu_fit), (&gpu.points, gpu_fit)),
            cpu,
            gpu,
        }
    }
}

fn calls(cells: &[&WorkCell], counts: impl Fn(&WorkCell) -> bool) -> u64 {
    let counted = cells.iter().filter(|cell| counts(cell));
    counted.fold(0, |sum, cell| cell.totals().calls.saturating_add(sum))
}

/// The unit of size in which most calls of both sides can be compared.
fn shared_unit(cpu: &[&WorkCell], gpu: &[&WorkCell]) -> Unit {
    let support = |unit: &Unit| {
        let [cpu, gpu] = [cpu, gpu].map(|side| calls(side, |c| c.kind.units.first() == Some(unit)));
        (cpu.min(gpu), cpu.max(gpu))
    };
    Unit::ALL.into_iter().rev().max_by_key(support).unwrap_or(Unit::Elements)
}

impl Side {
    fn new((backend, cells): Backend<'_>, unit: Unit) -> (Self, Option<Fit>) {
        // Next to calls with a stream time, one that lost its own has timed only its launch.
        let mut timed = cells.to_vec();
        if cells.iter().any(|cell| cell.kind.device.is_some()) {
            timed.retain(|cell| cell.kind.device.is_some());
        }
        let points = points(&timed, unit, WorkCell::by_longer_time);
        let fit = Fit::new(&points);
        let total = Rates::by(cells, WorkCell::by_longer_time);
        (Self { backend: backend.into(), total, points, line: fit.map(|fit| fit.line) }, fit)
    }
}
