//! Reads the store into a snapshot, while threads go on writing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::node::NameRecord;
use super::tally::Tally;
use super::{Kind, Node, NodeId, Store};
use crate::clock::Moment;
use crate::snapshot::{Band, Call, Cell, Name, Path, Place};
use crate::sync::lock;
use crate::{Distribution, Loss, Snapshot};

/// Why the store is read, which decides what becomes of the slowest calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    Look,
    EndOfInterval,
    Reset,
}

impl Store {
    /// Everything since the store was made. `open` holds the node and first tick of open calls.
    ///
    /// A name lists the slowest calls of both this interval and the time before, so it may have
    /// twice as many as a finished snapshot.
    pub(crate) fn read(&self, why: Reading, open: &[(NodeId, u64)], now: Moment) -> Snapshot {
        let (records, nodes) = {
            let catalog = self.catalog();
            (catalog.names.clone(), catalog.nodes.clone())
        };
        let mut snapshot = Snapshot {
            names: records.iter().map(|record| self.read_name(record, why)).collect(),
            ..Snapshot::default()
        };
        snapshot.set_peak(self.shared.peak.clone());
        let mut path_of = Vec::with_capacity(nodes.len());
        for node in &nodes {
            if node.path == node.id {
                let place =
                    node.place.parent().map_or(node.place, |id| Place::ChildOf(path_of[id]));
                path_of.push(snapshot.paths.len());
                snapshot.paths.push(Path { name: node.name.id, place, ..Path::default() });
            } else {
                path_of.push(path_of[node.path as usize]);
            }
            let name = &mut snapshot.names[node.name.id];
            let path = &mut snapshot.paths[path_of[node.id as usize]];
            for tally in self.read_histograms(node, name, path) {
                path.self_ns += u128::from(self.clock.ns(tally.self_ticks.get()));
                read_totals(&tally, name, path);
                name.add_recent(tally.recent());
                if why != Reading::Look {
                    tally.slow_from_ns.set(0);
                }
            }
        }
        snapshot.paths.iter_mut().for_each(Path::sort_cells);
        // Only now, since ticks put the calls of one microsecond in order.
        for (end, _) in snapshot.names.iter_mut().flat_map(|name| &mut name.recent) {
            *end = self.clock.unix_us(*end, now);
        }
        self.read_open_calls(&mut snapshot, &nodes, open, now);
        let counts = self.shared.losses.iter().map(|count| count.load(Relaxed));
        snapshot.losses = crate::Losses::new(Loss::ALL.iter().copied().zip(counts));
        snapshot
    }

    fn read_name(&self, record: &NameRecord, why: Reading) -> Name {
        let mut slowest = lock(&record.slowest);
        let calls = slowest.both();
        match why {
            Reading::Look => {}
            Reading::EndOfInterval => slowest.end_interval(),
            Reading::Reset => *slowest = Default::default(),
        }
        drop(slowest);
        let calls = calls.into_iter().map(|call| Call {
            wall_ns: call.wall_ns,
            end_unix_us: call.end_unix_us,
            thread: call.thread.to_string(),
            labels: self.node(call.node).map(|node| node.labels(self)).unwrap_or_default(),
            failed: call.failed,
        });
        Name {
            target: record.target.clone(),
            name: record.name.clone(),
            slowest: calls.collect(),
            sites: lock(&record.sites).clone(),
            work: self.read_work(record),
            ..Name::default()
        }
    }

    /// Adds a node's samples to its name and path, and returns its tallies.
    fn read_histograms(&self, node: &Node, name: &mut Name, path: &mut Path) -> Vec<Arc<Tally>> {
        // Held throughout, so that no bucket moves from a tally to a shared histogram meanwhile.
        let samples = lock(&node.samples);
        let mut all: BTreeMap<Kind, Distribution> =
            samples.shared.iter().map(|(&kind, each)| (kind, each.read(self.geometry))).collect();
        for kind in [Kind::Succeeded, Kind::Failed, Kind::Busy, Kind::Entry] {
            for part in samples.tallies.iter().flat_map(|tally| tally.read(self.geometry, kind)) {
                all.entry(kind).or_default().merge(&part);
            }
        }
        let tallies = samples.tallies.clone();
        drop(samples);

        let mut cell = Cell { labels: node.labels(self), ..Cell::default() };
        for (kind, read) in all {
            match kind {
                Kind::Succeeded => cell.succeeded = read,
                Kind::Failed => cell.failed = read,
                Kind::Busy => cell.busy = read,
                Kind::Entry => name.entry.merge(&read),
                Kind::Gpu(device) => drop(cell.gpu.insert(device, read)),
            }
        }
        if !cell.is_empty() {
            path.cells.push(cell);
        }
        tallies
    }

    /// Starts are read after all completions, so that no call is seen to end before it began.
    ///
    /// Their difference includes every call that came and went meanwhile, so it is only a bound on
    /// those in flight. Spans and scopes are counted in `open`, and timers in their tallies.
    fn read_open_calls(
        &self,
        snapshot: &mut Snapshot,
        nodes: &[Arc<Node>],
        open: &[(NodeId, u64)],
        now: Moment,
    ) {
        let mut in_flight = vec![0i64; snapshot.names.len()];
        for node in open.iter().filter_map(|&(node, _)| nodes.get(node as usize)) {
            in_flight[node.name.id] += 1;
        }
        for node in nodes {
            let started = &mut snapshot.names[node.name.id].started;
            for tally in &lock(&node.samples).tallies {
                *started = started.wrapping_sub(tally.withdrawn.get());
                *started = started.wrapping_add(tally.opened.get());
                if node.place == Place::Detached {
                    in_flight[node.name.id] += tally.balance();
                }
            }
        }
        let completed = snapshot.completed_by_name();
        for ((name, completed), open) in snapshot.names.iter_mut().zip(completed).zip(in_flight) {
            // Below zero if one thread's withdrawal was read and another's start was not.
            name.started = (name.started as i64).max(completed as i64) as u64;
            name.in_flight = (name.started - completed).min(open.max(0) as u64);
        }
        for &(node, since) in open {
            let Some(node) = nodes.get(node as usize) else { continue };
            let name = &mut snapshot.names[node.name.id];
            let age = self.clock.ns(now.ticks.saturating_sub(since));
            name.oldest_open_ns = name.oldest_open_ns.max(Some(age)).filter(|_| name.in_flight > 0);
        }
    }
}

fn read_totals(tally: &Tally, name: &mut Name, path: &mut Path) {
    name.reentries += tally.reentries.get();
    for (band, [calls, own_ns, waiting_ns, folded_ns]) in tally.bands.read() {
        let times = Band { calls: calls as u64, own_ns, waiting_ns, folded_ns };
        path.bands.entry(band).or_default().merge(&times);
    }
    for (band, [share]) in tally.share.read() {
        *path.share_ns.entry(band).or_default() += share;
    }
}
