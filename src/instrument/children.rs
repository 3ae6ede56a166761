//! Splits a call's wall time among its children, its own work and waiting, for the tail analysis.
//!
//! A child leaves its start and end with its parent. When the parent ends, each instant is shared
//! equally among the children that were open then, so the parts always add up to the whole.

use super::Engine;
use super::close::Ended;
use super::lease::Lease;
use super::slot::{Handle, Slot, flag};
use crate::histogram::Geometry;
use crate::record::NodeId;
use crate::sync::{HalfWord, Word};

const INLINE: usize = 3;
/// At this many, a parent's children are condensed to one stretch for each path.
const CONDENSE_AT: usize = 256;
/// Past this many, children are no longer told apart. A parent that lives for ever, such as an
/// accept loop, thus stops being something that all threads write to.
const MAX_CHILDREN: u32 = 16_384;
/// A call with no children that waited less than this, which is about what tracing itself takes,
/// was all its own time and needs no entry.
pub(super) const MIN_WAIT_NS: u32 = 1000;

/// When a child ran, in ticks.
#[derive(Debug, Clone, Copy)]
pub(super) struct Child {
    pub(super) node: NodeId,
    pub(super) start: u64,
    pub(super) end: u64,
}

/// The first few children that close on the parent's own thread, which take no lock.
#[derive(Debug, Default)]
pub(super) struct InlineChildren {
    count: HalfWord,
    nodes: [HalfWord; INLINE],
    times: [(Word, Word); INLINE],
}

impl InlineChildren {
    #[inline(always)]
    pub(super) fn clear(&self) {
        self.count.set(0);
    }

    #[inline(always)]
    fn push(&self, child: Child) -> bool {
        let at = self.count.get() as usize;
        if at < INLINE {
            self.nodes[at].set(child.node);
            self.times[at].0.set(child.start);
            self.times[at].1.set(child.end);
            self.count.add(1);
        }
        at < INLINE
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = Child> {
        let all = self.nodes.iter().zip(&self.times).take(self.count.get() as usize);
        all.map(|(node, (start, end))| Child {
            node: node.get(),
            start: start.get(),
            end: end.get(),
        })
    }
}

impl Engine {
    #[inline(always)]
    pub(super) fn report_to_parent(&self, lease: &mut Lease, parent: Handle, child: Child) {
        let Some(slot) = self.slot(lease, parent) else { return };
        if !(slot.owner.is(lease.number) && slot.children.push(child)) {
            leave_in_extra(&mut lease.sharing, parent, slot, child);
        }
    }

    #[inline(always)]
    pub(super) fn has_breakdown(&self, slot: &Slot, call: Ended) -> bool {
        call.wall >= call.own.wrapping_add(self.min_wait)
            || slot.children.count.get() != 0
            || slot.has(flag::CHILDREN)
    }

    #[inline(always)]
    pub(super) fn record_breakdown(
        &self,
        lease: &mut Lease,
        handle: Handle,
        slot: &Slot,
        call: Ended,
    ) {
        self.record_breakdown_warm(lease, slot, call)
            .unwrap_or_else(|| self.record_any_breakdown(lease, handle, slot, call));
    }

    /// The short cut for a few children in sequence, as in `warm`.
    #[inline(always)]
    fn record_breakdown_warm(&self, lease: &Lease, slot: &Slot, call: Ended) -> Option<()> {
        let (store, node, start) = (&self.store, slot.node.get(), slot.created.get());
        let band = Geometry::BANDS.index(store.clock.short_ns(call.wall)?);
        let pen = lease.shard.warm(store, node).filter(|_| !slot.has(flag::CHILDREN))?;
        let (mut shares, mut so_far, mut uncovered) = ([None; INLINE], start, call.wall);
        for (share, child) in shares.iter_mut().zip(slot.children.iter()) {
            let ticks = child.end.checked_sub(child.start).filter(|_| so_far <= child.start)?;
            (so_far, uncovered) = (child.end, uncovered.checked_sub(ticks)?);
            let pen = lease.shard.warm(store, child.node).filter(|pen| pen.is_under(node))?;
            *share = Some((pen, ticks));
        }
        (so_far <= start + call.wall).then_some(())?;

        shares.iter().flatten().for_each(|(pen, ticks)| pen.share(band, store.clock.ns(*ticks)));
        let own = call.own.min(uncovered);
        pen.breakdown(band, store.clock.ns(own), store.clock.ns(uncovered - own), 0);
        Some(())
    }

    #[inline(never)]
    fn record_any_breakdown(&self, lease: &mut Lease, handle: Handle, slot: &Slot, call: Ended) {
        let Lease { sharing, shard, .. } = lease;
        let (store, clock, node) = (&self.store, &self.store.clock, slot.node.get());
        let band = Geometry::BANDS.index(clock.ns(call.wall));
        let (mut covered, mut folded) = (0, 0);
        sharing.children.clear();
        sharing.children.extend(slot.children.iter());
        if slot.has(flag::CHILDREN) {
            sharing.children.append(&mut slot.extra(handle).children);
        }
        let start = slot.created.get();
        for &(child, ticks) in sharing.share((start, start + call.wall)) {
            covered += ticks;
            shard.write(store, child, |pen| match pen.is_under(node) {
                true => pen.share(band, clock.ns(ticks)),
                false => folded += ticks,
            });
        }
        let own = call.own.min(call.wall.saturating_sub(covered));
        let rest = call.wall.saturating_sub(covered + own);
        let (waiting, folded) =
            if slot.has(flag::CROWDED) { (0, folded + rest) } else { (rest, folded) };
        let [own, waiting, folded] = [own, waiting, folded].map(|ticks| clock.ns(ticks));
        shard.write(store, node, move |pen| pen.breakdown(band, own, waiting, folded));
    }
}

#[inline(never)]
fn leave_in_extra(sharing: &mut Sharing, parent: Handle, slot: &Slot, child: Child) {
    if slot.has(flag::CROWDED) {
        return;
    }
    let mut extra = slot.extra(parent);
    if !slot.is_of(parent) {
        return;
    }
    slot.raise(flag::CHILDREN);
    extra.children.push(child);
    extra.children_seen += 1;
    if extra.children.len() >= CONDENSE_AT {
        sharing.condense(&mut extra.children);
    }
    if extra.children_seen >= MAX_CHILDREN || extra.children.len() >= CONDENSE_AT {
        slot.raise(flag::CROWDED);
    }
}

/// Whether the children ran one after another, all within the bounds.
#[inline(always)]
fn in_sequence(mut children: impl Iterator<Item = Child>, (start, end): (u64, u64)) -> bool {
    let after = |so_far, child: Child| {
        (so_far <= child.start && child.start <= child.end).then_some(child.end)
    };
    children.try_fold(start, after).is_some_and(|last| last <= end)
}

/// Buffers for sharing time out, kept so that a warm thread does not allocate.
#[derive(Debug, Default)]
pub(super) struct Sharing {
    children: Vec<Child>,
    /// A tick, whether a child ends rather than starts then, and which child.
    edges: Vec<(u64, bool, usize)>,
    earned: Vec<f64>,
    shares: Vec<(NodeId, u64)>,
}

impl Sharing {
    /// The ticks of each path among `self.children`, within the bounds.
    fn share(&mut self, within: (u64, u64)) -> &[(NodeId, u64)] {
        self.shares.clear();
        if in_sequence(self.children.iter().copied(), within) {
            self.shares.extend(self.children.iter().map(|c| (c.node, c.end - c.start)));
        } else {
            self.share_overlaps(within);
        }
        self.shares.sort_unstable_by_key(|&(node, _)| node);
        self.shares.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        &self.shares
    }

    fn share_overlaps(&mut self, (from, to): (u64, u64)) {
        self.edges.clear();
        for (at, child) in self.children.iter().enumerate() {
            let (start, end) = (child.start.max(from), child.end.min(to));
            if start < end {
                self.edges.extend([(start, false, at), (end, true, at)]);
            }
        }
        self.edges.sort_unstable();
        self.earned.resize(self.children.len(), 0.0);
        // What a child that had been open all along would have earned by now.
        let (mut earned, mut open, mut last) = (0.0, 0u32, from);
        for &(tick, ends, at) in &self.edges {
            if open > 0 {
                earned += (tick - last) as f64 / f64::from(open);
            }
            last = tick;
            if ends {
                open -= 1;
                self.shares.push((self.children[at].node, (earned - self.earned[at]) as u64));
            } else {
                open += 1;
                self.earned[at] = earned;
            }
        }
    }

    /// Replaces `children` with one stretch per path, end to end, that earns the same shares.
    fn condense(&mut self, children: &mut Vec<Child>) {
        self.children.clear();
        self.children.append(children);
        let last = self.children.iter().map(|child| child.end).max().unwrap_or(0);
        let shares = self.share((0, last));
        let mut end = last.saturating_sub(shares.iter().map(|&(_, ticks)| ticks).sum());
        children.extend(shares.iter().map(|&(node, ticks)| {
            end += ticks;
            Child { node, start: end - ticks, end }
        }));
    }
}
