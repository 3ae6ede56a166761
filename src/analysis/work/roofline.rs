//! Which roof a backend is under, and how near to it some work came.

use serde::{Deserialize, Serialize};

use super::Rates;
use crate::snapshot::{CPU, GPU, WorkKind, is_cpu};
use crate::{Direction, Roof, Snapshot};

/// Where a roof's figures come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RoofSource {
    /// The figures in `PEAK` for this backend, or for this direction of transfer.
    Backend,
    /// The CUDA device's own: FP32 without tensor cores, and its memory bus.
    Device,
    /// The figures in `PEAK` that name no backend.
    AnyBackend,
    /// The CPU's measured peak on one core.
    OneCore,
    /// The CPU's measured peak on all cores.
    AllCores,
}

/// The limit that work would meet first, however well it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    /// Moving its bytes takes longer than its arithmetic.
    Memory,
    /// Its arithmetic takes at least as long as moving its bytes.
    Compute,
}

/// The roof for calls of this kind, if any figure of it is known.
pub(super) fn roof(snapshot: &Snapshot, kind: &WorkKind) -> Option<(Roof, RoofSource)> {
    let peak = snapshot.peak();
    let named = |name: &str| peak?.backends.get(name).copied();
    if let Some(direction) = kind.transfer {
        let link = named(direction.as_str()).map(|roof| (roof, RoofSource::Backend));
        // A copy to or from the host is limited by the link, of which no other roof speaks.
        if link.is_some() || direction != Direction::DeviceToDevice {
            return link;
        }
    }
    let on_cpu = is_cpu(&kind.backend);
    let parallel = ["parallel", "rayon"].iter().any(|word| kind.backend.contains(word));
    let own = named(&kind.backend).or_else(|| named(if on_cpu { CPU } else { GPU }));
    let any = peak.map(|peak| peak.any_backend);
    let measured = peak.filter(|_| on_cpu).map(|peak| match parallel {
        true => (peak.all_cores, RoofSource::AllCores),
        false => (peak.one_core, RoofSource::OneCore),
    });
    let candidates = match kind.device.filter(|_| !on_cpu) {
        Some(ordinal) => {
            let figures = snapshot.device(ordinal).map(|device| {
                let peaks = [device.peak_flops_per_second(), device.peak_bytes_per_second()];
                let [flops, bytes] = peaks.map(Option::unwrap_or_default);
                (Roof::new(flops, bytes), RoofSource::Device)
            });
            [figures, None]
        }
        None => [measured, any.map(|roof| (roof, RoofSource::AnyBackend))],
    };
    let default = candidates.into_iter().flatten().find(|(roof, _)| !roof.is_unknown());
    match own.filter(|own| !own.is_unknown()) {
        Some(own) => Some((default.map_or(own, |(rest, _)| own.or(rest)), RoofSource::Backend)),
        None => default,
    }
}

/// The least time that the work could take under `roof`, over the time that it took.
///
/// `None` unless there is a peak for each of the two amounts that is above zero: against half a
/// roof, work that is at the other half would look slow.
pub(super) fn efficiency(rates: &Rates, bytes_moved: f64, roof: Roof) -> Option<(f64, Bound)> {
    let share = |amount: f64, peak: Option<f64>| match amount {
        0.0 => Some(0.0),
        _ => super::ratio(amount * 1e9, peak? * rates.time_ns as f64),
    };
    let compute = share(rates.flops as f64, roof.flops_per_second())?;
    let memory = share(bytes_moved, roof.bytes_per_second())?;
    let nearest =
        if compute >= memory { (compute, Bound::Compute) } else { (memory, Bound::Memory) };
    Some(nearest).filter(|&(efficiency, _)| efficiency > 0.0)
}
