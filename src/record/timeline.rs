//! A closed call with its descendants, and where its time went.

use std::cmp::Reverse;

use super::{Outcome, SeriesId};
use crate::snapshot::Split;

/// A child on another thread or task was waited for if its parent went on within this fraction of
/// the child's own duration.
const WAKE_UP_FRACTION: u64 = 4;
/// A child ended right after a sibling if it did within this fraction of the sibling's duration.
const RIGHT_AFTER_FRACTION: u64 = 16;

/// One call, or many short siblings of one path taken together. Times are in ticks.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct TimelineCall {
    /// An index into the timeline.
    pub(crate) parent: u32,
    pub(crate) path: SeriesId,
    /// How many calls were taken together, or 0 for a single one.
    pub(crate) merged: u32,
    /// Whether it ran while its parent was entered on the same thread.
    pub(crate) nested: bool,
    /// Whether it had children that are not in the timeline.
    pub(crate) incomplete: bool,
    /// Whether its slot has values or marks.
    pub(crate) has_notes: bool,
    pub(crate) outcome: Outcome,
    /// The index of the slot that it was read from, and that of the child that closed last, or 0.
    pub(crate) slot: u32,
    pub(crate) first_child: u32,
    pub(crate) thread: u32,
    /// The microseconds of a [`Split`] of its own time.
    pub(crate) split_us: [u32; 3],
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) wall: u64,
    pub(crate) busy: u64,
    /// Busy time less that of the calls nested on the same thread.
    pub(crate) own: u64,
}

/// The part of a timeline's first call that was spent in one of its calls, outside any child.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct TimePart {
    pub(super) path: SeriesId,
    pub(super) calls: u64,
    pub(super) own: u64,
    pub(super) waiting: u64,
    pub(super) untracked: u64,
    /// What the thread did during `own`. Unlike the other times, this is in nanoseconds.
    pub(super) split: Split,
}

/// See [`Retries`](crate::snapshot::Retries).
#[derive(Debug, Clone, Copy)]
pub(super) struct Retried {
    pub(super) path: SeriesId,
    pub(super) within: SeriesId,
    pub(super) times: u32,
    pub(super) ticks: u64,
    pub(super) after_failure: bool,
}

/// A call and its descendants as they were read from their slots, with scratch space to work on
/// them. Each thread reuses one, so that it seldom allocates.
#[derive(Debug, Default)]
pub(crate) struct RawTimeline {
    /// The first is the ancestor of all the others, and each comes after its parent.
    pub(crate) calls: Vec<TimelineCall>,
    /// Indexes into `calls`, in whatever order the work at hand needs.
    order: Vec<u32>,
    /// For each call, the first and the last tick of its part of the critical path.
    critical: Vec<(u64, u64)>,
    parts: Vec<TimePart>,
    ticks: Vec<u64>,
    /// A hash table of the indexes of the merged calls, with 0 for a free place. See [`group_place`].
    groups: Vec<u32>,
}

impl RawTimeline {
    pub(super) fn of(calls: Vec<TimelineCall>) -> Self {
        Self { calls, ..Self::default() }
    }

    /// Splits the first call's wall time along its critical path.
    ///
    /// That path runs back from a call's end, through the awaited child that ended last, then from
    /// that child's start through the one that ended last before, and so on. A call whose path
    /// `is_below` refuses has its time counted as untracked in its parent.
    pub(super) fn split_time(&mut self, is_below: impl Fn(SeriesId) -> bool) -> &[TimePart] {
        let Self { calls, order, critical, parts, .. } = self;
        order.clear();
        order.extend(1..calls.len() as u32);
        order.sort_unstable_by_key(|&at| {
            let call = &calls[at as usize];
            // Of those that end at the same tick, a nested one was surely waited for.
            (call.parent, Reverse(call.end), !call.nested, call.start)
        });
        critical.clear();
        critical.resize(calls.len(), (0, 0));
        critical[0] = (calls[0].start, calls[0].start + calls[0].wall);
        parts.clear();

        let mut families =
            order.chunk_by(|&a, &b| calls[a as usize].parent == calls[b as usize].parent);
        let mut family = families.next();
        for (at, call) in calls.iter().enumerate() {
            let children = family.take_if(|all| calls[all[0] as usize].parent as usize == at);
            family = family.or_else(|| families.next());
            let mut part = split_call(calls, at, children.unwrap_or_default(), critical);
            let owner = parts.get(call.parent as usize).map_or(call.path, |parent| parent.path);
            if at > 0 && !is_below(call.path) {
                let untracked = part.own + part.waiting + part.untracked;
                part = TimePart { path: owner, untracked, ..TimePart::default() };
            } else if at > 0 && call.path == calls[0].path {
                // A recursive call is not counted, since this path's count must be that of the timelines.
                part.calls = 0;
            }
            parts.push(part);
        }
        parts
    }

    /// The child that lost most time to being called again: after a `pause`, or after it had failed.
    /// This needs the order that [`Self::split_time`] leaves.
    pub(super) fn retries(&self, pause: u64) -> Option<Retried> {
        let call = |&at: &u32| &self.calls[at as usize];
        let (mut best, mut current) = (None::<Retried>, None::<Retried>);
        for (at, later) in self.order.iter().map(call).enumerate() {
            // A pause may have a span of its own, which then lies between the two tries.
            let mut before = self.order[at + 1..].iter().map(call).take(2).enumerate();
            let is_alike = |it: &TimelineCall| {
                (it.parent, it.path, it.merged, later.merged) == (later.parent, later.path, 0, 0)
            };
            let Some((between, earlier)) = before.find(|(_, it)| is_alike(it)) else { continue };
            let Some(gap) = later.start.checked_sub(earlier.end) else { continue };
            let after_failure = earlier.outcome != Outcome::Succeeded;
            if after_failure || between == 0 && gap >= pause {
                let within = self.calls[later.parent as usize].path;
                let fresh = Retried { path: later.path, within, times: 0, ticks: 0, after_failure };
                let mut sum = current.filter(|it| it.path == later.path).unwrap_or(fresh);
                (sum.times, sum.ticks) =
                    (sum.times + 1, sum.ticks + later.start.saturating_sub(earlier.start));
                current = Some(sum);
                best = best.filter(|it| it.ticks > sum.ticks).or(current);
            }
        }
        best
    }

    /// Of the stretches in which no call starts or ends, the last ticks of the longest.
    pub(super) fn ends_of_longest_gaps<const N: usize>(&mut self) -> [u64; N] {
        let Self { calls, ticks, .. } = self;
        ticks.clear();
        ticks.extend(calls.iter().flat_map(|call| [call.start, call.end]));
        ticks.sort_unstable();
        let mut longest = [(0, 0); N];
        for gap in ticks.windows(2).map(|pair| (pair[1] - pair[0], pair[1])) {
            longest.iter_mut().min().into_iter().for_each(|least| *least = gap.max(*least));
        }
        longest.map(|(_, end)| end)
    }

    /// Leaves at most `limit` calls: the longest as they are, and the rest merged by path. `removed`
    /// is shown each call that is merged into another, or that there is no room for.
    #[inline]
    pub(crate) fn coalesce(&mut self, limit: usize, mut removed: impl FnMut(&TimelineCall)) {
        const DROPPED: u32 = u32::MAX;
        let longest_merged = self.nth_longest(limit / 2);
        let Self { calls, order: new_index, groups, .. } = self;
        groups.clear();
        groups.resize((2 * limit).next_power_of_two(), 0);
        new_index.clear();
        new_index.resize(calls.len(), 0);
        let (all, new_index, groups) = (&mut calls[..], &mut new_index[..], &mut groups[..]);
        let mut kept = 1;
        for at in 1..all.len() {
            let (before, from_here) = all.split_at_mut(at);
            let call = &from_here[0];
            let parent = new_index[call.parent as usize];
            let Some(above) = before.get(parent as usize) else {
                new_index[at] = DROPPED;
                removed(call);
                continue;
            };
            let merges = above.merged > 0 || call.merged > 0 || call.wall <= longest_merged;
            let place = merges.then(|| group_place(groups, before, parent, call));
            if let Some(group @ 1..) = place.map(|at| groups[at]) {
                before[group as usize].absorb(call);
                new_index[at] = group;
                removed(call);
            } else if kept < limit {
                if let Some(at) = place {
                    groups[at] = kept as u32;
                }
                all[kept] = all[at];
                all[kept].parent = parent;
                all[kept].merged = all[kept].merged.max(merges.into());
                (new_index[at], kept) = (kept as u32, kept + 1);
            } else {
                (before[parent as usize].incomplete, new_index[at]) = (true, DROPPED);
                removed(call);
            }
        }
        calls.truncate(kept);
    }

    /// Among the calls that are not merged, the wall time of the one with `rank` longer ones. 0 if
    /// there are not that many.
    fn nth_longest(&mut self, rank: usize) -> u64 {
        let Self { calls, ticks: walls, .. } = self;
        walls.clear();
        walls.extend(calls[1..].iter().filter(|call| call.merged == 0).map(|call| call.wall));
        let from_shortest = walls.len().checked_sub(rank + 1);
        from_shortest.map_or(0, |at| *walls.select_nth_unstable(at).1)
    }
}

/// The place in `groups` of the merged call that `call` belongs to under `parent`, or else the free
/// place for that. With a general hash table, merging would take a third longer.
#[inline(always)]
fn group_place(groups: &[u32], kept: &[TimelineCall], parent: u32, call: &TimelineCall) -> usize {
    let key = (parent, call.path, call.nested);
    let mut at = ((parent << 12 ^ call.path).wrapping_mul(0x9E37_79B9) >> 16) as usize;
    loop {
        at &= groups.len() - 1;
        let group = &kept[groups[at] as usize];
        if groups[at] == 0 || (group.parent, group.path, group.nested) == key {
            return at;
        }
        at += 1;
    }
}

/// Shares out one call's part of the critical path. The parts of its `children`, which are sorted
/// with the last to end first, are written to `critical`. What is left for the call is returned.
fn split_call(
    calls: &[TimelineCall],
    at: usize,
    children: &[u32],
    critical: &mut [(u64, u64)],
) -> TimePart {
    let (call, (from, to)) = (&calls[at], critical[at]);
    let children = children.iter().map(|&child| (child as usize, &calls[child as usize]));
    let (mut left, mut until, mut after_nested) = (to - from, to, false);
    let mut singles = children.clone().filter(|(_, child)| child.merged == 0);
    while let Some((at, child)) = singles.next() {
        // One that ended while a nested sibling ran did not end just before its parent went on.
        let woke_parent = child.end <= call.end
            && until
                .checked_sub(child.end)
                .map_or(!after_nested, |gap| gap <= child.wall / WAKE_UP_FRACTION);
        let start = waited_for_since(child, singles.clone().map(|(_, sibling)| sibling));
        let (start, end) = (start.max(from), child.end.min(until));
        if start < end && (child.nested || woke_parent) {
            critical[at] = (start, end);
            (left, until, after_nested) = (left - (end - start), start, child.nested);
        }
    }

    // Of merged children and of the call's own time we know only totals, and not when they fell.
    // So if a third of the call is on the critical path, a third of each total is taken to be.
    let scaled = |ticks, part, whole: u64| match part >= whole {
        true => ticks,
        false => (u128::from(ticks) * u128::from(part) / u128::from(whole)) as u64,
    };
    let on_path = |ticks| scaled(ticks, to - from, call.wall);
    let groups = children.clone().filter(|(_, child)| child.merged > 0 && child.end <= call.end);
    // Calls on several threads may add up to more than the time from the first to the last of them.
    let upper_bound = |group: &TimelineCall, critical: &[(u64, u64)]| {
        let singles = children.clone().filter(|(_, child)| child.merged == 0);
        let within = |(at, _): (usize, _)| {
            critical[at].1.min(group.end).saturating_sub(critical[at].0.max(group.start))
        };
        match group.nested {
            true => on_path(group.wall),
            false => on_path(group.wall).min(
                group.end.saturating_sub(group.start).saturating_sub(singles.map(within).sum()),
            ),
        }
    };
    let (nested, others) = groups.clone().fold((0u64, 0u64), |(nested, others), (_, group)| {
        let add = |sum: u64, this| {
            sum.saturating_add(if this { upper_bound(group, critical) } else { 0 })
        };
        (add(nested, group.nested), add(others, !group.nested))
    });
    let mut take = |ticks: u64| {
        let taken = ticks.min(left);
        left -= taken;
        taken
    };
    // A parent that blocks on other threads stays entered, so their time would look like its own.
    // They get their share first.
    let (for_others, own, for_nested) = (take(others), take(on_path(call.own)), take(nested));
    for (at, group) in groups {
        let (given, wanted) =
            if group.nested { (for_nested, nested) } else { (for_others, others) };
        critical[at] = (0, scaled(upper_bound(group, critical), given, wanted));
    }
    let idle = if call.incomplete { 0 } else { call.wall.saturating_sub(call.busy) };
    let (waiting, calls) = (take(idle), call.merged.max(1).into());
    let split = match call.split_us {
        [0, 0, 0] => Split::default(),
        _ => call.split().map(|ns| scaled(ns, own, call.own)),
    };
    TimePart { path: call.path, calls, own, waiting, untracked: left, split }
}

/// The tick from which its parent surely waited for a child. `siblings` ended no later, the last first.
///
/// A future in `buffered` or `select!` is not polled while its parent awaits something else, and so
/// ends right after that, however long it has been ready. It then gets only the time since.
fn waited_for_since<'a>(
    child: &TimelineCall,
    siblings: impl Iterator<Item = &'a TimelineCall>,
) -> u64 {
    let gap = |sibling: &TimelineCall| child.end.saturating_sub(sibling.end);
    let mut near =
        siblings.take_while(|it| child.nested && gap(it) <= child.wall / RIGHT_AFTER_FRACTION);
    let awaited_instead = near.find(|it| {
        it.nested
            && it.path != child.path
            && it.start > child.start
            && it.wall >= child.wall / 2
            && gap(it) <= it.wall / RIGHT_AFTER_FRACTION
    });
    awaited_instead.map_or(child.start, |sibling| sibling.end)
}

impl TimelineCall {
    pub(super) fn split(&self) -> Split {
        Split::from_array(self.split_us.map(|us| u64::from(us) * 1000))
    }

    #[inline(always)]
    fn absorb(&mut self, other: &Self) {
        self.merged = self.merged.saturating_add(other.merged.max(1));
        self.incomplete |= other.incomplete;
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        self.wall = self.wall.saturating_add(other.wall);
        self.busy = self.busy.saturating_add(other.busy);
        self.own = self.own.saturating_add(other.own);
        if other.split_us != [0; 3] {
            self.split_us =
                [0, 1, 2].map(|at| self.split_us[at].saturating_add(other.split_us[at]));
        }
        if self.outcome != other.outcome {
            self.outcome = Outcome::Succeeded;
        }
    }
}
