//! The names of threads by their numbers, which outlive the threads for a while.

use std::sync::{Arc, Mutex};

use crate::sync::lock_std;

/// The first so many threads, which are mostly those of pools, are remembered for good, and so many
/// of the latest.
const KEPT: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct ThreadNames(Mutex<Vec<(u32, Arc<str>)>>);

fn place(number: u32) -> usize {
    (number as usize).min(KEPT + number as usize % KEPT)
}

impl ThreadNames {
    pub(crate) fn add(&self, number: u32, name: Arc<str>) {
        let (mut all, at) = (lock_std(&self.0), place(number));
        if all.len() <= at {
            all.resize(at + 1, (number, name.clone()));
        }
        all[at] = (number, name);
    }

    pub(super) fn get(&self, number: u32) -> Option<String> {
        let all = lock_std(&self.0);
        all.get(place(number)).filter(|it| it.0 == number).map(|(_, name)| name.to_string())
    }
}
