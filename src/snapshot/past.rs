//! What a snapshot knows of time: how its main rows went, and what came before it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::labels::Labels;
use crate::Distribution;
use crate::histogram::Geometry;
use crate::sorting::Sorting;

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
    /// Bands of [`Geometry::COURSE`] in rising order, with their counts. Only the main courses have any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) bands: Vec<(u32, u64)>,
}

impl Point {
    pub(crate) fn of(wall: &Distribution, with_bands: bool) -> Self {
        let [p50_ns, p99_ns] = [50.0, 99.0].map(|it| wall.percentile_ns(it).unwrap_or(0));
        let bands = if with_bands { wall.coarse_counts(Geometry::COURSE) } else { Vec::new() };
        Self { calls: wall.count(), p50_ns, p99_ns, bands }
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

    /// The step from which the usual calls of a main root have stayed 1.5 times as slow as before.
    pub(crate) fn lasting_rise(&self) -> Option<usize> {
        let has_bands = |course: &&Course| course.points.iter().any(|it| !it.bands.is_empty());
        self.courses.iter().filter(has_bands).take(3).find_map(|course| {
            let points =
                Vec::from_iter(course.points.iter().enumerate().filter(|(_, it)| it.calls > 0));
            let median = |points: &[(usize, &Point)]| {
                let mut all = Vec::from_iter(points.iter().map(|(_, it)| it.p50_ns));
                all.order();
                all.get(all.len() / 2).copied()
            };
            let level = median(&points[points.len().checked_sub(5)?..])? / 3 * 2;
            // One quick step does not end it.
            let last_calm =
                points.windows(3).rposition(|it| it.iter().all(|(_, it)| it.p50_ns <= level))?;
            let (before, since) = points.split_at(last_calm + 3);
            let before = &before[before.len().saturating_sub(30)..];
            let calls =
                |points: &[(usize, &Point)]| points.iter().map(|(_, it)| it.calls).sum::<u64>();
            (median(before)? <= level && calls(before) >= 100 && since.len() >= 3)
                .then(|| since[0].0)
        })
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
