use super::{Cell, Labels, Measure, Name, OVERFLOW_LABEL, Snapshot};
use crate::Distribution;
use crate::sorting::groups;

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
        let mut cells = Vec::new();
        for name in self.names.iter().filter(|name| !name.entry.is_empty()) {
            cells.push(((&name.name, &name.target, &no_labels), (name, None)));
        }
        let of_paths = self.paths.iter().map(|path| (&self.names[path.name], &path.cells[..]));
        for (name, some) in of_paths.chain(self.names.iter().map(|name| (name, more(name)))) {
            for cell in some {
                cells.push(((&name.name, &name.target, &cell.labels), (name, Some(cell))));
            }
        }
        let series = groups(cells).into_iter().map(|((.., labels), cells)| {
            let (name, cells) = (cells[0].0, cells.into_iter().filter_map(|(_, cell)| cell));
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

    /// For every `event_stream` of the request layer that has sent data, the time from the arrival of
    /// its request to the first of that. Streams that are still open count too.
    pub fn first_byte(&self) -> &Distribution {
        &self.cell.first_byte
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

    /// The samples of a measure, unless those are kept by device or only by name.
    fn on_host(&self, measure: Measure) -> Option<&Distribution> {
        match measure {
            Measure::Wall => Some(self.wall()),
            Measure::Succeeded => Some(self.succeeded()),
            Measure::Failed => Some(self.failed()),
            Measure::Cancelled => Some(self.cancelled()),
            Measure::Busy => Some(self.busy()),
            Measure::Cpu => Some(self.cpu()),
            Measure::Scheduled => Some(self.scheduled()),
            Measure::FirstByte => Some(self.first_byte()),
            Measure::Entry => Some(self.entry()),
            Measure::LateClose | Measure::Gpu => None,
        }
    }

    /// The exported measures that have samples, each GPU one with its device.
    pub(crate) fn measures(&self) -> impl Iterator<Item = (Measure, Option<u32>, &Distribution)> {
        (Measure::exported())
            .filter_map(|(measure, _)| Some((measure, None, self.on_host(measure)?)))
            .chain(self.gpu().map(|(device, time)| (Measure::Gpu, Some(device), time)))
            .filter(|(.., samples)| !samples.is_empty())
    }

    /// The measures that have samples and a row of their own below a span, each with its title.
    pub(crate) fn own_rows(&self) -> impl Iterator<Item = (Measure, &'static str, &Distribution)> {
        let rows = Measure::ALL.iter().filter_map(|&measure| {
            Some((measure, measure.definition().row_title?, self.on_host(measure)?))
        });
        rows.filter(|(.., samples)| !samples.is_empty())
    }
}
