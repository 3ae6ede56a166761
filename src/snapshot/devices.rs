//! The GPUs of a snapshot: what they are, their peaks, their memory, and the samples they owe.

use serde::{Deserialize, Serialize};

use crate::sorting::Sorting;

/// What a snapshot knows of GPUs, apart from their samples. All of it is a level, not a total, so
/// a difference of two snapshots keeps the later one's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gpus {
    /// Sorted by ordinal. After a merge of unlike hosts, an ordinal has an entry for each model.
    pub(crate) devices: Vec<Device>,
    /// Samples whose stream had not reached their end.
    pub(crate) pending: u64,
    /// The first reason why a GPU sample failed.
    pub(crate) problem: Option<String>,
    /// The `GPU_EVERY` setting, unless it is 1. After a merge, the largest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) every: Option<u32>,
}

/// A CUDA device, as its driver describes it.
///
/// A figure that the driver did not give is zero.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Device {
    /// Its number within the process, after `CUDA_VISIBLE_DEVICES`.
    pub ordinal: u32,
    /// The name of the model.
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
    /// How many streaming multiprocessors (SMs) it has.
    pub multiprocessors: u32,
    /// Threads in a warp.
    pub warp_size: u32,
    /// The most threads in one block.
    pub max_threads_per_block: u32,
    /// The most threads resident on one multiprocessor.
    pub max_threads_per_multiprocessor: u32,
    /// The largest block, as x, y and z.
    pub max_block: [u32; 3],
    /// The largest grid, as x, y and z.
    pub max_grid: [u32; 3],
    /// The peak clock of the multiprocessors.
    pub clock_khz: u32,
    /// The peak clock of the memory.
    pub memory_clock_khz: u32,
    /// The width of the memory bus.
    pub memory_bus_bits: u32,
    /// Whether it shares the host's memory, as a Jetson does.
    #[serde(skip_serializing_if = "super::part::is_zero")]
    pub integrated: bool,
    /// The size of its memory.
    pub total_bytes: u64,
    /// `None` for a device that no timer used: to ask, we would have to make a context on it.
    pub memory: Option<DeviceMemory>,
}

/// How much of a device's memory is in use. It is read for each snapshot, never for a span.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DeviceMemory {
    /// Free on the whole device at the latest reading. Other processes take from it too.
    pub free_bytes: u64,
    /// The most in use on the whole device at any reading. A peak between readings is missed.
    pub peak_used_bytes: u64,
    /// The driver's exact high-water mark for this process's stream-ordered allocations, which is
    /// how cudarc allocates. `None` on a device without memory pools.
    pub pool_peak_bytes: Option<u64>,
}

impl Device {
    /// Peak memory bandwidth: two transfers per memory clock, over the whole bus. `None` for an
    /// integrated device, whose driver's figures do not describe its memory.
    pub fn peak_bytes_per_second(&self) -> Option<f64> {
        let bytes_per_clock = 2.0 * f64::from(self.memory_bus_bits) / 8.0;
        Some(bytes_per_clock * f64::from(self.memory_clock_khz) * 1e3)
            .filter(|&peak| peak > 0.0 && !self.integrated)
    }

    /// Peak FP32 operations per second: a fused multiply-add per core and clock, without tensor
    /// cores. `None` for a compute capability whose number of cores is not known.
    pub fn peak_flops_per_second(&self) -> Option<f64> {
        let cores_per_multiprocessor = match self.compute_capability {
            (3, _) => 192.0,
            (6, 0) | (7, 0 | 2 | 5) | (8, 0) => 64.0,
            (5, _) | (6, 1 | 2) | (8, 6 | 7 | 9) | (9 | 11, 0) => 128.0,
            (10, 0 | 1 | 3) | (12, 0 | 1) => 128.0,
            _ => return None,
        };
        let cores = cores_per_multiprocessor * f64::from(self.multiprocessors);
        Some(2.0 * cores * f64::from(self.clock_khz) * 1e3).filter(|&peak| peak > 0.0)
    }

    fn is_like(&self, other: &Self) -> bool {
        Self { memory: other.memory.clone(), ..self.clone() } == *other
    }
}

impl DeviceMemory {
    /// The state after both readings, of which this one is the earlier.
    pub(crate) fn then(&self, later: &Self) -> Self {
        Self {
            free_bytes: later.free_bytes,
            peak_used_bytes: self.peak_used_bytes.max(later.peak_used_bytes),
            pool_peak_bytes: self.pool_peak_bytes.max(later.pool_peak_bytes),
        }
    }
}

impl Gpus {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Pending samples of different processes add up. Of one process, the later count stands.
    pub(super) fn merge(&mut self, other: &Self, same_source: bool, other_is_later: bool) {
        if !same_source {
            self.pending = self.pending.saturating_add(other.pending);
        } else if other_is_later {
            self.pending = other.pending;
        }
        self.every = self.every.max(other.every);
        self.problem = self.problem.take().or_else(|| other.problem.clone());
        for device in &other.devices {
            let Some(own) = self.devices.iter_mut().find(|own| own.is_like(device)) else {
                self.devices.push(device.clone());
                continue;
            };
            own.memory = match (&own.memory, &device.memory) {
                (Some(own), Some(other)) if other_is_later => Some(own.then(other)),
                (Some(own), Some(other)) => Some(other.then(own)),
                (own, other) => own.as_ref().or(other.as_ref()).cloned(),
            };
        }
        self.devices.order_by_key(|device| device.ordinal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Snapshot;
    use crate::snapshot::Process;

    fn h100() -> Device {
        Device {
            name: "H100".into(),
            compute_capability: (9, 0),
            multiprocessors: 132,
            clock_khz: 1_980_000,
            memory_clock_khz: 2_619_000,
            memory_bus_bits: 5120,
            ..Device::default()
        }
    }

    fn snapshot(process: &str, end_unix_us: u64, pending: u64, used: u64) -> Snapshot {
        let memory =
            DeviceMemory { free_bytes: 100 - used, peak_used_bytes: used, pool_peak_bytes: None };
        let devices = vec![Device { memory: Some(memory), ..h100() }];
        Snapshot {
            processes: vec![Process { id: process.into(), ..Process::default() }],
            end_unix_us,
            gpus: Gpus { devices, pending, ..Gpus::default() },
            ..Snapshot::default()
        }
    }

    #[test]
    fn gpu_peaks_match_the_data_sheet_and_are_never_guessed() {
        assert_eq!(h100().peak_bytes_per_second(), Some(3352.32e9));
        assert_eq!(h100().peak_flops_per_second(), Some(66.90816e12));
        assert_eq!(Device { compute_capability: (99, 0), ..h100() }.peak_flops_per_second(), None);
        assert_eq!(Device { clock_khz: 0, ..h100() }.peak_flops_per_second(), None);
        assert_eq!(Device { memory_bus_bits: 0, ..h100() }.peak_bytes_per_second(), None);
    }

    #[test]
    fn gpu_levels_of_one_process_are_the_later_ones_in_either_order() {
        let (earlier, later) = (snapshot("a", 1, 7, 60), snapshot("a", 2, 3, 10));
        for (first, second) in [(&earlier, &later), (&later, &earlier)] {
            let mut merged = first.clone();
            merged.merge(second);
            let memory = merged.device(0).unwrap().memory.as_ref().unwrap();
            assert_eq!(merged.gpu_pending(), 3);
            assert_eq!((memory.free_bytes, memory.peak_used_bytes), (90, 60));
        }
        assert_eq!(later.subtract(&earlier).unwrap().gpus, later.gpus);
    }

    #[test]
    fn gpu_models_that_share_an_ordinal_stay_apart_and_their_pending_samples_add_up() {
        let (mut merged, mut other) = (snapshot("a", 1, 7, 60), snapshot("b", 2, 3, 10));
        other.gpus.devices[0].name = "H200".into();
        merged.merge(&other);
        assert_eq!((merged.devices().len(), merged.gpu_pending()), (2, 10));
        assert_eq!(merged.device(0), None);
        assert_eq!(Snapshot::from_json(serde_json::to_vec(&merged).unwrap()).unwrap(), merged);
    }
}
