//! Follows a file of growing totals, and turns it into intervals.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tracing_latency::__cli::Origin;
use tracing_latency::Snapshot;

use super::rows::{self, Figures, Key};
use crate::bad_input::BadInput;
use crate::input;

/// How many intervals are remembered.
pub const HISTORY: usize = 120;

pub struct Feed {
    pub file: PathBuf,
    /// When the file that was last looked at was written, and its size.
    stamp: Option<(SystemTime, u64)>,
    /// Why the file cannot be read now. What was read before stays on show.
    pub problem: Option<String>,
    pub latest: Option<Latest>,
    pub restarts: u64,
    /// For each row, oldest first.
    pub history: HashMap<Key, VecDeque<Point>>,
}

pub struct Latest {
    pub total: Snapshot,
    pub origin: Origin,
    pub written: SystemTime,
    /// What was added since the last reading. `None` at a program's first.
    pub interval: Option<Snapshot>,
}

/// One row in one interval.
#[derive(Clone, Copy)]
pub struct Point {
    pub length: Duration,
    pub rate: f64,
    pub p50: Option<Duration>,
    pub p99: Option<Duration>,
}

impl Feed {
    pub fn new(file: PathBuf) -> Self {
        Self {
            file,
            stamp: None,
            problem: None,
            latest: None,
            restarts: 0,
            history: HashMap::new(),
        }
    }

    /// Reads the file if it has changed. True if there is something new to show.
    pub fn refresh(&mut self) -> bool {
        let read = self.stamp().and_then(|stamp| {
            let changed = self.stamp.replace(stamp) != Some(stamp);
            changed.then(|| Ok((input::read(&self.file)?, stamp.0))).transpose()
        });
        match read {
            Ok(None) => false,
            Ok(Some((total, written))) => {
                self.problem = None;
                self.take(total, written);
                true
            }
            Err(BadInput(why)) => {
                self.problem = Some(why);
                false
            }
        }
    }

    fn stamp(&mut self) -> Result<(SystemTime, u64), BadInput> {
        let stamp = std::fs::metadata(&self.file).and_then(|file| match file.is_file() {
            true => Ok((file.modified()?, file.len())),
            false => Err(std::io::Error::other("not a regular file")),
        });
        stamp.inspect_err(|_| self.stamp = None).map_err(|e| BadInput::in_file(&self.file, e))
    }

    fn take(&mut self, total: Snapshot, written: SystemTime) {
        if self.latest.as_ref().is_some_and(|latest| latest.total == total) {
            return;
        }
        let origin = Origin::of(&total);
        let interval = self.latest.as_ref().and_then(|earlier| {
            let same_process = earlier.origin.processes == origin.processes;
            self.restarts += u64::from(!same_process);
            // After a reset, the totals start later.
            let continues = same_process && earlier.origin.time.start == origin.time.start;
            total.subtract(&earlier.total).ok().filter(|_| continues)
        });
        // The totals at the first reading may span days, which would not be a point in a history.
        if self.latest.is_some() {
            self.remember(&total, interval.as_ref().unwrap_or(&total));
        }
        self.latest = Some(Latest { total, origin, written, interval });
    }

    /// Rows that the program no longer has are forgotten, so that restarts do not add up.
    fn remember(&mut self, total: &Snapshot, interval: &Snapshot) {
        let mut earlier = std::mem::take(&mut self.history);
        for row in rows::of(total, interval, None) {
            let Figures { rate, p50, p99, .. } = row.figures;
            let mut points = earlier.remove(&row.key).unwrap_or_default();
            points.drain(..points.len().saturating_sub(HISTORY - 1));
            points.push_back(Point { length: interval.elapsed(), rate, p50, p99 });
            self.history.insert(row.key, points);
        }
    }
}
