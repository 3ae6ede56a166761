//! How a distribution is serialised, and what is checked when one is read back.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::histogram::{Distribution, Geometry};

#[derive(Serialize, Deserialize)]
struct Stored {
    digits: u8,
    count: u64,
    sum_ns: u128,
    min_ns: u64,
    max_ns: u64,
    /// Each bucket's lowest value and its count.
    buckets: Vec<(u64, u64)>,
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored {
            digits: self.geometry().digits(),
            count: self.count(),
            sum_ns: self.sum_ns(),
            min_ns: self.min_ns().unwrap_or(0),
            max_ns: self.max_ns().unwrap_or(0),
            buckets: self.whole_buckets().map(|bucket| (bucket.low, bucket.count)).collect(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Distribution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Stored::deserialize(deserializer)?.check().map_err(D::Error::custom)
    }
}

impl Stored {
    fn check(mut self) -> Result<Distribution, String> {
        let geometry = Geometry::with_digits(self.digits)
            .ok_or_else(|| format!("a histogram has {} digits, not 1 to 3", self.digits))?;
        let total: u128 = self.buckets.iter().map(|&(_, count)| u128::from(count)).sum();
        if total != u128::from(self.count) {
            return Err(format!(
                "counts do not add up: a histogram's count is {} but its buckets hold {total}",
                self.count
            ));
        }
        if let Some((low, _)) = self.buckets.iter().find(|(low, _)| geometry.locate(*low).1 != 0) {
            return Err(format!("no bucket starts at {low} ns"));
        }
        self.buckets.sort_unstable();
        let counts = self.buckets.iter().map(|&(low, count)| (geometry.index(low), count));
        let extremes = (self.min_ns, self.max_ns);
        let read = Distribution::new(geometry, counts, self.sum_ns, extremes);
        if read.min_ns().zip(read.max_ns()).unwrap_or_default() != extremes
            || extremes.0 > extremes.1
        {
            return Err("a histogram's minimum or maximum lies outside its buckets".into());
        }
        if !read.could_sum_to(self.sum_ns) {
            return Err("a histogram's sum does not agree with its buckets".into());
        }
        Ok(read)
    }
}
