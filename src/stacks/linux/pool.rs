//! Finds tokio's other threads: those of the blocking pool, and workers that have never run a span.
//!
//! tokio does not list them, but it names them as it does its workers. A thread that is taken for one by
//! mistake costs a few samples, which no call then claims.

use hashbrown::HashMap;

use super::proc;
use crate::snapshot::SharedFrame;

const DEFAULT_NAME: &str = "tokio-rt-worker";
/// The threads are listed again after this long, and their names are read again after a hundred lists.
const LIST_EVERY_NS: u64 = 20_000_000;
const LISTS_PER_NAME: u32 = 100;

#[derive(Default)]
pub(super) struct TokioThreads {
    /// Every thread of the process, with its name.
    names: HashMap<u32, String>,
    listed_at_ns: u64,
    lists: u32,
}

impl TokioThreads {
    /// Those that are named like one of `workers`, and are not among them.
    pub(super) fn others(&mut self, workers: &[u32], now_ns: u64) -> Vec<u32> {
        if now_ns.abs_diff(self.listed_at_ns) >= LIST_EVERY_NS {
            (self.listed_at_ns, self.lists) = (now_ns, (self.lists + 1) % LISTS_PER_NAME);
            let mut known = std::mem::take(&mut self.names);
            // A new thread has its maker's name at first.
            known.retain(|_, _| self.lists != 0);
            let with_name =
                |thread| Some((thread, known.remove(&thread).or_else(|| proc::name(thread))?));
            self.names.extend(proc::all_threads().filter_map(with_name));
        }
        fn stem(name: &str) -> &str {
            name.trim_end_matches(|c: char| c.is_ascii_digit())
        }
        let of_workers = workers.iter().filter_map(|thread| self.names.get(thread));
        let stems =
            crate::sorting::distinct(of_workers.map(|name| stem(name)).chain([DEFAULT_NAME]));
        let alike = self.names.iter().filter(|(_, name)| stems.contains(&stem(name)));
        alike.map(|(&thread, _)| thread).filter(|thread| !workers.contains(thread)).collect()
    }
}

/// Whether a stack is that of a worker which is running a task.
pub(super) fn is_of_a_busy_worker(stack: &[SharedFrame]) -> bool {
    let names = stack.iter().filter_map(|frame| Some(&*frame.0.functions.last()?.name));
    let mut outwards = names.skip_while(|name| !name.starts_with("tokio::runtime::task::"));
    outwards.any(|name| name.starts_with("tokio::runtime::scheduler::"))
}

/// Whether a stack shows that its thread has handed its work as a worker to another.
pub(super) fn is_in_block_in_place(stack: &[SharedFrame]) -> bool {
    let mut names = stack.iter().flat_map(|frame| &frame.0.functions).map(|it| &it.name);
    names.any(|name| name.ends_with("block_in_place") || name.ends_with("exit_runtime"))
}
