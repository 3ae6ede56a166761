//! The names of threads by their numbers, which outlive the threads for a while.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use crate::sync::lock_std;

/// The names of so many threads that have ended are remembered.
const MAX_ENDED: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct ThreadNames(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    names: BTreeMap<u32, Arc<str>>,
    /// The latest is last.
    ended: VecDeque<u32>,
}

impl ThreadNames {
    pub(crate) fn add(&self, number: u32, name: Arc<str>) {
        lock_std(&self.0).names.insert(number, name);
    }

    pub(crate) fn note_end(&self, number: u32) {
        let Known { names, ended } = &mut *lock_std(&self.0);
        if ended.len() >= MAX_ENDED {
            ended.pop_front().and_then(|oldest| names.remove(&oldest));
        }
        ended.push_back(number);
    }

    pub(super) fn get(&self, number: u32) -> Option<String> {
        lock_std(&self.0).names.get(&number).map(|name| name.to_string())
    }
}
