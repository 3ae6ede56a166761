use std::collections::BTreeMap;
use std::fmt;

use super::{Cell, Labels, Name, OVERFLOW_LABEL, Snapshot};
use crate::Distribution;

/// What a sample is the duration of. The methods of [`Series`] define each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Measure {
    Wall,
    Cancelled,
    Busy,
    Cpu,
    Scheduled,
    Entry,
    Gpu,
}

impl Measure {
    pub(crate) const ALL: [Self; 7] = [
        Self::Wall,
        Self::Cancelled,
        Self::Busy,
        Self::Cpu,
        Self::Scheduled,
        Self::Entry,
        Self::Gpu,
    ];
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Wall => "wall",
            Self::Cancelled => "cancelled",
            Self::Busy => "busy",
            Self::Cpu => "cpu",
            Self::Scheduled => "scheduled",
            Self::Entry => "entry",
            Self::Gpu => "gpu",
        })
    }
}

/// The samples of one target, name and label set, over all its call paths.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Series {
    pub(crate) target: String,
    pub(crate) name: String,
    pub(crate) cell: Cell,
    pub(crate) wall: Distribution,
    pub(crate) entry: Distribution,
}

impl Snapshot {
    /// Every series that has samples, sorted by name, target and labels.
    ///
    /// Entries are kept without labels, so they are in their name's series with no labels.
    pub fn series(&self) -> Vec<Series> {
        self.series_with(|_| &[])
    }

    /// The series as cumulative metrics must have them. A store of metrics has counted the calls of
    /// a temporary label under that label, and would count them again if a counter jumped or fell
    /// when they move. So here no series changes by such a move, unless it ends.
    pub(crate) fn cumulative_series(&self) -> Vec<Series> {
        let mut all = self.series_with(|name| &name.moved_out);
        for name in &self.names {
            for moved in &name.moved_in {
                let key = (&name.name, &name.target, &moved.labels);
                let order = |it: &Series| (&it.name, &it.target, &it.cell.labels).cmp(&key);
                let Ok(at) = all.binary_search_by(order) else { continue };
                let mut cell = all[at].cell.clone();
                // Only in a damaged file can more have moved than is there.
                if cell.subtract(moved).is_some() {
                    (all[at].wall, all[at].cell) = (cell.wall(), cell);
                }
            }
        }
        all
    }

    /// `more` gives cells to count beside those of a name's paths.
    fn series_with(&self, more: fn(&Name) -> &[Cell]) -> Vec<Series> {
        let no_labels = Labels::default();
        let mut cells: BTreeMap<_, (&Name, Vec<&Cell>)> = BTreeMap::new();
        for name in self.names.iter().filter(|name| !name.entry.is_empty()) {
            cells.insert((&name.name, &name.target, &no_labels), (name, Vec::new()));
        }
        let of_paths = self.paths.iter().map(|path| (&self.names[path.name], &path.cells[..]));
        for (name, some) in of_paths.chain(self.names.iter().map(|name| (name, more(name)))) {
            for cell in some {
                let key = (&name.name, &name.target, &cell.labels);
                cells.entry(key).or_insert((name, Vec::new())).1.push(cell);
            }
        }
        let series = cells.into_iter().map(|((.., labels), (name, cells))| {
            let mut series = Series::new(name, cells);
            series.cell.labels = labels.clone();
            if !labels.is_empty() {
                series.entry = Distribution::default();
            }
            series
        });
        series.collect()
    }
}

impl Series {
    pub(crate) fn new<'a>(name: &Name, cells: impl IntoIterator<Item = &'a Cell>) -> Self {
        let cell = Cell::merged(&cells.into_iter().collect::<Vec<_>>());
        Self {
            target: name.target.clone(),
            name: name.name.clone(),
            wall: cell.wall(),
            entry: name.entry.clone(),
            cell,
        }
    }

    /// The span's name, or its `otel.name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The span's target. Empty for scopes, timers and recorded durations.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Its labels, sorted by field name.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.cell.labels.iter().map(|(field, value)| (field.as_str(), value.as_str()))
    }

    /// Whether this series takes the calls whose own label set or call path was past a cap.
    pub fn is_overflow(&self) -> bool {
        self.cell.labels.has(OVERFLOW_LABEL)
    }

    /// The wall time of every call that completed, however it ended: a span from its creation to its
    /// last exit, or a scope, timer or recorded duration.
    pub fn wall(&self) -> &Distribution {
        &self.wall
    }

    /// The wall time of the calls that neither failed nor were cancelled.
    pub fn succeeded(&self) -> &Distribution {
        &self.cell.succeeded
    }

    /// The wall time of the calls that failed.
    pub fn failed(&self) -> &Distribution {
        &self.cell.failed
    }

    /// The wall time of the calls that were dropped before they finished, up to that drop. One that
    /// had failed by then counts as failed.
    pub fn cancelled(&self) -> &Distribution {
        &self.cell.cancelled
    }

    /// For every future under `timed`, how long it waited between being woken and being polled,
    /// added up over its polls.
    pub fn scheduled(&self) -> &Distribution {
        &self.cell.scheduled
    }

    /// For every span that closed, the time that it was entered, added up over threads.
    pub fn busy(&self) -> &Distribution {
        &self.cell.busy
    }

    /// With [`cpu_time`](crate::Builder::cpu_time), the CPU time of the threads inside each span or
    /// scope, while they were. Children on other threads are not in it.
    pub fn cpu(&self) -> &Distribution {
        &self.cell.cpu
    }

    /// Each outermost enter to its exit, also of spans that are still open: for a future, one poll.
    pub fn entry(&self) -> &Distribution {
        &self.entry
    }

    /// Time on a device, from CUDA, wgpu or a `DeviceTime`, by the device's number.
    pub fn gpu(&self) -> impl Iterator<Item = (u32, &Distribution)> {
        self.cell.gpu.iter().map(|(&device, time)| (device, time))
    }

    /// The measures that have samples, each GPU one with its device.
    pub(crate) fn measures(&self) -> impl Iterator<Item = (Measure, Option<u32>, &Distribution)> {
        let on_host = [
            (Measure::Wall, self.wall()),
            (Measure::Cancelled, self.cancelled()),
            (Measure::Busy, self.busy()),
            (Measure::Cpu, self.cpu()),
            (Measure::Scheduled, self.scheduled()),
            (Measure::Entry, self.entry()),
        ];
        (on_host.into_iter())
            .map(|(measure, samples)| (measure, None, samples))
            .chain(self.gpu().map(|(device, time)| (Measure::Gpu, Some(device), time)))
            .filter(|(.., samples)| !samples.is_empty())
    }
}
