//! What a snapshot knows of time: how its main rows went, and what came before it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::labels::Labels;
use super::part::is_zero;
use crate::Distribution;
use crate::histogram::Geometry;

/// `S` is a snapshot.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PastOf<S: Default> {
    /// How far back the snapshot was asked to go, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asked_ns: Option<u64>,
    /// The stretch that ended when the snapshot's began, or when a lasting rise did. It has no single calls, and no past.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) before: Option<Box<S>>,
    /// When each step of the courses starts, and when the last ends. They cover `before` too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) times_unix_us: Vec<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) courses: Vec<Course>,
}

/// The wall time of one row, step by step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Course {
    /// An index into the snapshot's paths.
    pub(crate) path: usize,
    /// `None` for all of the path's calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) labels: Option<Labels>,
    pub(crate) points: Vec<Point>,
}

/// The calls that ended in one step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Point {
    pub(crate) calls: u64,
    pub(crate) p50_ns: u64,
    pub(crate) p99_ns: u64,
    /// These two are of all of a path's calls: how many began in the step, and the most open at once.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) started: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) most_open: u32,
    /// Bands of [`Geometry::COURSE`] in rising order, with their counts. Only the main courses have any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) bands: Vec<(u32, u64)>,
}

impl Point {
    pub(crate) fn of(wall: &Distribution, with_bands: bool) -> Self {
        let [p50_ns, p99_ns] = [50.0, 99.0].map(|it| wall.percentile_ns(it).unwrap_or(0));
        let bands = if with_bands { wall.coarse_counts(Geometry::COURSE) } else { Vec::new() };
        Self { calls: wall.count(), p50_ns, p99_ns, bands, ..Self::default() }
    }

    /// How many of its calls are in this band or a later one.
    pub(crate) fn calls_from(&self, first_band: u32) -> u64 {
        let later = self.bands.iter().filter(|&&(band, _)| band >= first_band);
        later.fold(0u64, |sum, it| sum.saturating_add(it.1)).min(self.calls)
    }
}

impl<S: Default> PastOf<S> {
    pub(crate) fn is_empty(&self) -> bool {
        self.asked_ns.is_none() && self.before.is_none() && self.courses.is_empty()
    }

    /// From when to when each point of a course is, in Unix microseconds.
    pub(crate) fn steps(&self) -> impl Iterator<Item = Range<u64>> + Clone {
        self.times_unix_us.windows(2).map(|pair| pair[0]..pair[1].max(pair[0]))
    }

    pub(crate) fn course(&self, path: usize, labels: Option<&Labels>) -> Option<&Course> {
        self.courses.iter().find(|course| course.path == path && course.labels.as_ref() == labels)
    }

    pub(super) fn check(&self, paths: usize) -> Result<(), &'static str> {
        let last_band = Geometry::COURSE.index(u64::MAX);
        for course in &self.courses {
            if course.path >= paths {
                return Err("is of a call path that is not listed");
            }
            if course.points.len() + 1 != self.times_unix_us.len() {
                return Err("does not have a point for each step");
            }
            if course.points.iter().flat_map(|it| &it.bands).any(|&(band, _)| band > last_band) {
                return Err("has a band that does not exist");
            }
        }
        Ok(())
    }
}
