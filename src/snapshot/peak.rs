//! The limits of the machine, against which efficiency is judged.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

/// The two limits of a roofline. Either may be unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roof {
    /// Whole numbers, which JSON gives back unchanged.
    #[serde(deserialize_with = "whole")]
    pub(crate) flops_per_second: Option<NonZeroU64>,
    #[serde(deserialize_with = "whole")]
    pub(crate) bytes_per_second: Option<NonZeroU64>,
}

/// Whoever edits a saved file writes `1.5e12`.
fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NonZeroU64>, D::Error> {
    let figure = |peak| known(peak).ok_or_else(|| D::Error::custom("a peak must be above zero"));
    Option::<f64>::deserialize(deserializer)?.map(figure).transpose()
}

fn known(peak: f64) -> Option<NonZeroU64> {
    NonZeroU64::new(peak.round() as u64).filter(|_| peak.is_finite())
}

impl Roof {
    /// A figure that is not a finite number of at least 1 is taken as unknown.
    pub fn new(flops_per_second: f64, bytes_per_second: f64) -> Self {
        Self {
            flops_per_second: known(flops_per_second),
            bytes_per_second: known(bytes_per_second),
        }
    }

    /// The most floating-point operations per second.
    pub fn flops_per_second(&self) -> Option<f64> {
        self.flops_per_second.map(|peak| peak.get() as f64)
    }

    /// The most bytes read and written per second.
    pub fn bytes_per_second(&self) -> Option<f64> {
        self.bytes_per_second.map(|peak| peak.get() as f64)
    }

    pub(crate) fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// Its own figures, and those of `other` where it has none.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            flops_per_second: self.flops_per_second.or(other.flops_per_second),
            bytes_per_second: self.bytes_per_second.or(other.bytes_per_second),
        }
    }
}

/// The peaks that work is judged against: the value of `TRACING_LATENCY_PEAK`.
///
/// It parses from that variable's text, and its JSON form is the file that `tracing-latency peak`
/// saves.
///
/// ```
/// use tracing_latency::{Peak, Roof};
///
/// let typed: Peak = "100 GFLOP/s, 20 GB/s, metal: 2.6 TFLOP/s, 68 GB/s".parse()?;
/// let built = Peak::new(Roof::new(100e9, 20e9)).backend("metal", Roof::new(2.6e12, 68e9));
/// assert_eq!(typed, built);
/// # Ok::<(), tracing_latency::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peak {
    #[serde(skip_serializing_if = "Roof::is_unknown")]
    pub(crate) one_core: Roof,
    #[serde(skip_serializing_if = "Roof::is_unknown")]
    pub(crate) all_cores: Roof,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cores: Option<usize>,
    #[serde(skip_serializing_if = "Roof::is_unknown")]
    pub(crate) any_backend: Roof,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) backends: BTreeMap<String, Roof>,
}

impl Peak {
    /// One roof for every backend that has none of its own and is not a CUDA device.
    pub fn new(roof: Roof) -> Self {
        Self { any_backend: roof, ..Self::default() }
    }

    /// The peaks of a CPU, on one core and on all its `cores` at once. No GPU is judged by them.
    ///
    /// `all_cores` is for backends with `parallel` or `rayon` in their name.
    #[cfg(feature = "cli")]
    pub(crate) fn cpu(one_core: Roof, all_cores: Roof, cores: usize) -> Self {
        Self { one_core, all_cores, cores: Some(cores), ..Self::default() }
    }

    /// Gives one backend its own roof, which goes before a device's figures too.
    #[must_use]
    pub fn backend(mut self, name: &str, roof: Roof) -> Self {
        self.backends.insert(name.trim().to_ascii_lowercase(), roof);
        self
    }

    pub(crate) fn is_unknown(&self) -> bool {
        let roofs = [&self.one_core, &self.all_cores, &self.any_backend];
        roofs.into_iter().chain(self.backends.values()).all(Roof::is_unknown)
    }
}
