//! How the sampling of one recorder's threads is going, for its snapshots.

use std::sync::{Mutex, MutexGuard};

use crate::config::{Settings, Stacks};
use crate::snapshot::{Lack, StackTable};
use crate::sync::lock_std;

/// The counts, and what the system has last refused.
#[derive(Debug, Default)]
pub(crate) struct Progress(Mutex<StackTable>);

impl Progress {
    pub(super) fn so_far(&self) -> MutexGuard<'_, StackTable> {
        lock_std(&self.0)
    }

    pub(crate) fn table(&self, settings: &Settings) -> StackTable {
        let mut table = self.so_far().clone();
        let unwanted = |is_wanted: bool| match settings.thread_times {
            true => (!is_wanted).then_some(Lack::Setting),
            false => Some(Lack::ThreadTimes),
        };
        table.none_of_blocked = unwanted(settings.stacks != Stacks::Off).or(table.none_of_blocked);
        table.none_of_computing =
            unwanted(settings.stacks == Stacks::On).or(table.none_of_computing);
        let folder = file!().strip_suffix("stacks/linux/progress.rs").filter(|it| *it != "src/");
        table.our_folders.extend(folder.filter(|_| table.taken > 0).map(str::to_owned));
        table
    }
}
