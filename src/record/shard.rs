use std::sync::Arc;

use super::slowest::SlowCall;
use super::tally::{Tally, WarmPen};
use super::{Kind, Node, NodeId, Store};
use crate::snapshot::Place;
use crate::sync::{MutexGuard, lock};

/// One writer's tallies, by node. The nodes hold them too, so a snapshot needs nothing from here.
#[derive(Debug, Default)]
pub(crate) struct Shard {
    /// The name of the thread that writes it now.
    pub(crate) thread: Arc<str>,
    seats: Vec<Option<Seat>>,
}

#[derive(Debug)]
struct Seat {
    node: Arc<Node>,
    /// `None` if memory did not allow one, so that the node's shared tally is used.
    own: Option<Arc<Tally>>,
}

/// The right to write one node's tally.
#[derive(Clone, Copy)]
pub(crate) struct Pen<'a> {
    store: &'a Store,
    node: &'a Node,
    tally: &'a Tally,
    thread: &'a Arc<str>,
}

impl Shard {
    #[inline(always)]
    pub(crate) fn warm(&self, node: NodeId) -> Option<WarmPen<'_>> {
        Some(WarmPen(self.seats.get(node as usize)?.as_ref()?.own.as_deref()?))
    }

    /// [`Self::warm`], if the node's path hangs under `parent`.
    #[inline(always)]
    pub(crate) fn warm_child(&self, node: NodeId, parent: NodeId) -> Option<WarmPen<'_>> {
        let seat = self.seats.get(node as usize)?.as_ref()?;
        (seat.node.place == Place::ChildOf(parent as usize))
            .then_some(WarmPen(seat.own.as_deref()?))
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, store: &Store, node: NodeId, write: impl FnOnce(Pen<'_>)) {
        let thread = &self.thread;
        match self.seats.get(node as usize) {
            Some(Some(Seat { node, own: Some(tally) })) => {
                write(Pen { store, node, tally, thread })
            }
            _ => self.write_slowly(store, node, write),
        }
    }

    #[cold]
    #[inline(never)]
    fn write_slowly(&mut self, store: &Store, node: NodeId, write: impl FnOnce(Pen<'_>)) {
        self.take_seat(store, node);
        let Some(Some(Seat { node, own })) = self.seats.get(node as usize) else { return };
        let turn = own.is_none().then(|| shared_tally(store, node));
        if let Some(tally) = turn.as_deref().unwrap_or(own) {
            write(Pen { store, node, tally, thread: &self.thread });
        }
    }

    fn take_seat(&mut self, store: &Store, id: NodeId) {
        let at = id as usize;
        if self.seats.get(at).is_none_or(Option::is_none)
            && let Some(node) = store.node(id)
        {
            let own = store.shared.budget.afford_own(size_of::<Tally>()).then(|| node.new_tally());
            self.seats.resize_with(self.seats.len().max(at + 1), || None);
            self.seats[at] = Some(Seat { node, own });
        }
    }
}

fn shared_tally<'a>(store: &Store, node: &'a Node) -> MutexGuard<'a, Option<Arc<Tally>>> {
    let mut turn = lock(&node.shared_tally);
    turn.get_or_insert_with(|| {
        store.shared.budget.charge(size_of::<Tally>());
        node.new_tally()
    });
    turn
}

impl Pen<'_> {
    #[inline(always)]
    pub(crate) fn opened(self) {
        self.tally.opened.add(1);
    }

    /// A call that was opened here will not complete here.
    pub(crate) fn withdrawn(self) {
        self.tally.withdrawn.add(1);
    }

    #[inline(always)]
    pub(crate) fn reentered(self) {
        self.tally.reentries.add(1);
    }

    #[inline(always)]
    pub(crate) fn self_time(self, ticks: u64) {
        self.tally.self_ticks.add(ticks);
    }

    #[inline(always)]
    pub(crate) fn sample(self, kind: Kind, ns: u64) {
        let live = self.tally.histogram(kind);
        if !live.is_some_and(|live| live.try_record(self.store.geometry, ns)) {
            sample_slowly(self.store, self.node, self.tally, kind, ns);
        }
    }

    /// A call that ended at the tick `end`.
    #[inline(always)]
    pub(crate) fn completed(self, wall_ns: u64, end: u64, failed: bool) {
        self.tally.remember(end, wall_ns);
        if wall_ns >= self.tally.slow_from_ns.get() {
            offer_as_slow(self.store, self.node, self.tally, self.thread, wall_ns, end, failed);
        }
        match failed {
            false => self.sample(Kind::Succeeded, wall_ns),
            true => self.sample(Kind::Failed, wall_ns),
        }
    }

    /// Where the time of a call went, apart from its children's shares.
    #[inline(always)]
    pub(crate) fn breakdown(self, band: u32, own_ns: u64, waiting_ns: u64, folded_ns: u64) {
        self.tally.bands.add(band, [1, own_ns, waiting_ns, folded_ns], &self.store.shared.budget);
    }

    /// This node's share of a call of `parent`. False if its path does not hang there.
    #[inline(always)]
    pub(crate) fn share(self, parent: NodeId, band: u32, ns: u64) -> bool {
        let is_child = self.node.place == Place::ChildOf(parent as usize);
        if is_child {
            self.tally.share.add(band, [ns], &self.store.shared.budget);
        }
        is_child
    }
}

#[cold]
#[inline(never)]
fn sample_slowly(store: &Store, node: &Node, tally: &Tally, kind: Kind, ns: u64) {
    let afford = |bytes| store.shared.budget.afford_own(bytes);
    if kind == Kind::Failed && tally.failed.get().is_none() && afford(size_of_val(&tally.busy)) {
        tally.failed.get_or_init(Box::default);
    }
    let live = tally.histogram(kind);
    let recorded = live.is_some_and(|live| {
        live.grow(store.geometry, ns, afford);
        live.try_record(store.geometry, ns)
    });
    if !recorded {
        node.record(store, kind, ns, live);
    }
}

#[cold]
#[inline(never)]
fn offer_as_slow(
    store: &Store,
    node: &Node,
    tally: &Tally,
    thread: &Arc<str>,
    wall_ns: u64,
    end: u64,
    failed: bool,
) {
    let end_unix_us = store.clock.unix_us(end, store.clock.moment());
    let call = SlowCall { wall_ns, end_unix_us, thread: thread.clone(), node: node.id, failed };
    let mut slowest = lock(&node.name.slowest);
    // Set under the lock, so that the end of an interval cannot be followed by an older bar.
    tally.slow_from_ns.set(slowest.offer(call));
}
