//! The state that one thread alone writes.
//!
//! The engine owns the leases and a thread borrows one. An ending thread hands its lease back with
//! the counts in it, so memory follows the threads alive at once. No result depends on that.

use std::sync::{Arc, Weak};

use tracing_core::Metadata;

use super::Engine;
use super::children::Sharing;
use super::frames::Frames;
use super::latest::Latest;
use super::routes::{Routes, Texts};
use super::slab::Free;
use crate::record::{Shard, WorkShard};
use crate::sync::Mutex;

/// What one thread keeps for one engine.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Lease {
    /// The id of its engine.
    pub(super) engine: u64,
    /// Tells it from the engine's other leases.
    pub(super) number: u32,
    pub(super) frames: Frames,
    pub(super) routes: Routes,
    pub(super) shard: Shard,
    pub(super) free: Free,
    pub(super) latest: Latest,
    pub(super) texts: Texts,
    pub(super) sharing: Sharing,
    pub(super) work: WorkShard,
    /// A copy of the engine's call sites, as far as this thread has needed them.
    pub(super) sites: Vec<&'static Metadata<'static>>,
    pub(super) home: Weak<Mutex<Pool>>,
}

/// The leases that no thread holds.
#[derive(Debug, Default)]
pub(super) struct Pool {
    #[expect(clippy::vec_box, reason = "a thread swaps leases by pointer")]
    idle: Vec<Box<Lease>>,
    made: u32,
    /// By thread, the frames that were entered as it ended. A later destructor may yet exit them,
    /// and nothing tells us when the last one has run, so they stay until they are stale.
    late_frames: Vec<(u64, Frames)>,
    /// How many of those there must be before the stale ones are looked for again.
    sweep_at: usize,
}

impl Pool {
    pub(super) fn lend(&mut self, engine: &Engine, ending: Option<u64>) -> Box<Lease> {
        let mut lease = self.idle.pop().unwrap_or_else(|| {
            self.made += 1;
            let home = Arc::downgrade(&engine.pool);
            Box::new(Lease { engine: engine.id, number: self.made, home, ..Lease::default() })
        });
        let late = &mut self.late_frames;
        if let Some(at) = ending.and_then(|own| late.iter().rposition(|late| late.0 == own)) {
            lease.frames = late.swap_remove(at).1;
        }
        if late.len() > self.sweep_at {
            late.retain_mut(|(_, frames)| {
                engine.drop_stale(frames);
                !frames.stack.is_empty()
            });
            self.sweep_at = 2 * late.len();
        }
        lease
    }

    pub(super) fn take_back(&mut self, mut lease: Box<Lease>, thread: u64) {
        if !lease.frames.stack.is_empty() {
            self.late_frames.push((thread, std::mem::take(&mut lease.frames)));
        }
        self.idle.push(lease);
    }
}
