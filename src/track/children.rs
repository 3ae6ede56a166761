//! How a call comes by its timeline.
//!
//! A call that closes stays in its slot, on its parent's list of children. When a root closes, its
//! whole tree is there to be read if it is wanted, and then all its slots are freed. Nothing is
//! copied on the way, and no lock is taken.
//!
//! The parent's [occupant](super::occupancy) has a list of its own, which it extends with plain stores
//! and moves to the shared list when it exits.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::slot::{Handle, INDEX_BITS, Slot, flag};
use super::table::{FreeSlots, SlotTable};
use crate::Loss;
use crate::record::{Outcome, RawTimeline, Store, TimelineCall, Use};

/// With more closed descendants than this, a call has the short ones merged.
const MAX_CLOSED: u32 = if cfg!(tracing_latency_loom) { 2 } else { 256 };
/// After about this many, a call *gives way*: its list takes only long children. One that lives for
/// ever, such as an accept loop, thus stops being something that all threads write to.
const MAX_MERGED: u32 = 16_384;
/// A long child lasted over this fraction of its parent's life so far, as only a few can.
const LONG_FRACTION: u64 = 64;
/// A thread tells the budget of waiting slots in steps of this many.
const CHARGE_STEP: isize = 64;

/// An open call's list of closed children, in one word: part of the call's serial number, whether
/// it has given way, whether it has been [visited](SlotTable::visit), how many closed descendants it
/// has, and the slot of the latest child.
///
/// A scope does not wait for its children, so one may close when the slot has another call. The
/// serial number keeps it off that call's list. Once a call has closed, only the latest child is left.
#[derive(Debug, Clone, Copy)]
pub(super) struct ChildList(pub(super) u64);

impl ChildList {
    /// The low bits of the serial number, in the same place as in a handle. They are never all 0.
    const SERIAL: u64 = Self::ONLY_LONG - (1 << INDEX_BITS);
    const ONLY_LONG: u64 = 1 << 44;
    const VISITED: u64 = 1 << 45;
    const MARKS: u64 = Self::ONLY_LONG | Self::VISITED;
    const LEN_SHIFT: u32 = 46;

    #[inline(always)]
    pub(super) fn empty(call: Handle) -> Self {
        Self(call.bits() & Self::SERIAL)
    }

    #[inline(always)]
    fn take(call: Handle, slot: &Slot, slots: &SlotTable) -> Option<Self> {
        // No other thread has a reason to change the list of a call that is childless and vacant.
        if slot.may_have_children.get() == 0 && slot.occupancy.is_vacant() {
            return Some(Self(0));
        }
        // Acquire: pairs with `link`.
        let list = Self(slot.children.0.swap(0, Acquire));
        if list.0 & Self::MARKS != 0 {
            list.follow_marks(call, slot, slots);
        }
        (list.0 & Self::SERIAL == Self::empty(call).0).then_some(list)
    }

    #[cold]
    #[inline(never)]
    fn follow_marks(self, call: Handle, slot: &Slot, slots: &SlotTable) {
        if self.0 & Self::VISITED != 0 {
            drop(slots.lock_for_visit(call));
        }
        if self.0 & Self::ONLY_LONG != 0 {
            slot.raise(flag::INCOMPLETE);
        }
    }

    /// False if the call has closed.
    pub(super) fn mark_visited(call: Handle, slot: &Slot) -> bool {
        Self::mark(call, slot, Self::VISITED)
    }

    fn mark(call: Handle, slot: &Slot, mark: u64) -> bool {
        let marked = |list| (list & Self::SERIAL == Self::empty(call).0).then_some(list | mark);
        // Acquire: pairs with `Timelines::share`.
        slot.children.0.fetch_update(Acquire, Relaxed, marked).is_ok()
    }

    /// False once its call has closed or given way.
    #[inline(always)]
    fn takes_any_child(self) -> bool {
        (1..=Self::SERIAL).contains(&(self.0 & (Self::SERIAL | Self::ONLY_LONG)))
    }

    /// The slot of the child that closed last, or 0.
    #[inline(always)]
    pub(super) fn first(self) -> u32 {
        self.0 as u32 % (1 << INDEX_BITS)
    }

    #[inline(always)]
    pub(super) fn len(self) -> u32 {
        (self.0 >> Self::LEN_SHIFT) as u32
    }
}

/// An occupant's list of closed children: the slot of the latest, and above that how many closed
/// calls there are in all.
#[derive(Debug, Clone, Copy)]
struct OccupantList(u32);

const _: () = assert!(MAX_CLOSED < 1 << (u32::BITS - INDEX_BITS));

impl OccupantList {
    #[inline(always)]
    fn first(self) -> u32 {
        self.0 % (1 << INDEX_BITS)
    }

    #[inline(always)]
    fn len(self) -> u32 {
        self.0 >> INDEX_BITS
    }
}

impl Slot {
    /// For a closed call, the slot of the child that closed last, or 0.
    #[inline(always)]
    pub(super) fn first_child(&self) -> u32 {
        ChildList(self.children.get()).first()
    }

    /// For an open call, the slot of the latest child on its occupant's list and on its shared one.
    pub(super) fn latest_children(&self) -> [u32; 2] {
        [OccupantList(self.occupant_children.get()).first(), self.first_child()]
    }

    #[inline(always)]
    pub(super) fn set_first_child(&self, index: u32) {
        self.children.set(index.into());
    }
}

/// A call that has closed, and has yet to be passed to its parent.
#[derive(Debug, Clone, Copy)]
pub(super) struct Closed<'a> {
    pub(super) index: u32,
    pub(super) slot: &'a Slot,
    pub(super) children: ChildList,
}

impl<'a> Closed<'a> {
    /// For a call that is closing. `None` if another thread is closing it too.
    #[inline(always)]
    pub(super) fn take(call: Handle, slot: &'a Slot, slots: &SlotTable) -> Option<Self> {
        Some(Self { index: call.index(), slot, children: ChildList::take(call, slot, slots)? })
    }

    /// Whether its timeline has nothing but itself: no children and no notes.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        self.children.len() == 0 && !self.slot.has(flag::NOTES)
    }
}

/// A thread's part in keeping timelines.
#[derive(Debug, Default)]
pub(super) struct Timelines {
    timeline: RawTimeline,
    /// How many more slots are waiting than the budget knows of.
    uncharged: isize,
    /// How many more parents must give way at once, because the budget has no room for children.
    parents_to_drop: u32,
    large_timelines: u32,
}

impl Timelines {
    /// Puts a closed call on its occupant's list. False if the parent takes no more children as they
    /// are, or the budget has to hear of them.
    #[inline(always)]
    pub(super) fn hand_to_occupant(&mut self, closed: Closed<'_>, parent: &Slot) -> bool {
        let (shared, own) =
            (ChildList(parent.children.get()), OccupantList(parent.occupant_children.get()));
        let len = own.len() + closed.children.len() + 1;
        if !shared.takes_any_child()
            || shared.len() + len > MAX_CLOSED
            || self.uncharged + 1 >= CHARGE_STEP
            || self.parents_to_drop > 0
        {
            return false;
        }
        self.uncharged += 1;
        closed.slot.set_first_child(closed.children.first());
        closed.slot.next_sibling.set(own.first());
        // Release: pairs with `take_from_occupant`.
        parent.occupant_children.0.store(len << INDEX_BITS | closed.index, Release);
        true
    }

    /// Puts a closed call on its parent's shared list, or else frees it and its descendants.
    #[inline(always)]
    pub(super) fn hand_up(
        &mut self,
        closed @ Closed { index, slot, children }: Closed<'_>,
        parent: Handle,
        slots: &SlotTable,
        free: &mut FreeSlots,
        store: &Store,
    ) {
        slot.set_first_child(children.first());
        let since = |call: &Slot| slot.last_exit.get().saturating_sub(call.created.get());
        let is_long = |parent: &Slot| since(slot) > since(parent) / LONG_FRACTION;
        let Some(waiting) = link(parent, (index, slot, children.len() + 1), is_long, slots) else {
            return self.free_tree(closed, slots, free, store);
        };
        self.uncharged += 1;
        if waiting > MAX_CLOSED || self.uncharged >= CHARGE_STEP || self.parents_to_drop > 0 {
            self.keep_within_limits(parent, waiting, slots, free, store);
        }
    }

    /// Frees a closed call and its descendants.
    #[inline(always)]
    pub(super) fn free_tree(
        &mut self,
        Closed { index, slot, children }: Closed<'_>,
        slots: &SlotTable,
        free: &mut FreeSlots,
        store: &Store,
    ) {
        slot.set_first_child(children.first());
        free.add_tree(index, slot, children.len() + 1);
        if children.len() > 0 {
            self.uncharged -= children.len() as isize;
            if self.uncharged <= -CHARGE_STEP {
                self.charge(slots, free, store);
            }
        }
        slots.trim(free);
    }

    /// Moves the occupant's list to the shared one, as the occupant exits.
    ///
    /// A thread that entered by a bare id does not keep the span open, so another may be closing it.
    /// That one marks the shared list and then reads the occupant's, while this one empties the
    /// occupant's and then looks for the mark. So only one of them has the list without a lock.
    #[inline(never)]
    pub(super) fn share(
        &mut self,
        call: Handle,
        slot: &Slot,
        slots: &SlotTable,
        free: &mut FreeSlots,
    ) {
        let list = OccupantList(slot.occupant_children.get());
        slot.occupant_children.set(0);
        if fill_empty_list(call, slot, list) {
            return;
        }
        let (state, empty) = (ChildList::SERIAL | ChildList::VISITED, ChildList::empty(call).0);
        let if_unmarked = |bits| (bits & state == empty).then_some(bits);
        // Release: pairs with `ChildList::mark`. It is a write so that the two are ordered.
        if slot.children.0.fetch_update(Release, Relaxed, if_unmarked).is_ok() {
            return self.link_list(call, list, slots, free);
        }
        // Release: as in `hand_to_occupant`.
        slot.occupant_children.0.store(list.0, Release);
        self.share_unless_taken(call, slot, slots, free);
    }

    /// The same under a lock. The children that came too late for a close on another thread are freed.
    #[cold]
    pub(super) fn share_unless_taken(
        &mut self,
        call: Handle,
        slot: &Slot,
        slots: &SlotTable,
        free: &mut FreeSlots,
    ) {
        slots.with_extra_if_any(call, |extra| {
            let all = OccupantList(slot.occupant_children.get());
            let taken = extra.and_then(|extra| extra.children_taken.as_mut());
            match taken.map(|taken| OccupantList(std::mem::take(taken))) {
                None => self.link_list(call, all, slots, free),
                Some(taken) => {
                    if let Some(last) = last_sibling(all.first(), taken.first(), slots) {
                        last.next_sibling.set(0);
                        self.free(all.first(), all.len() - taken.len(), free);
                    }
                }
            }
            slot.occupant_children.set(0);
        });
    }

    /// Moves the occupant's list to the shared one, for a thread that closes the call under it.
    ///
    /// The occupant may be adding a child at this very moment. So its list stays as it is, and a note
    /// says how much of it is gone.
    pub(super) fn take_from_occupant(
        &mut self,
        call: Handle,
        slot: &Slot,
        slots: &SlotTable,
        free: &mut FreeSlots,
    ) {
        slots.with_extra(call, |extra| {
            if extra.children_taken.is_none() {
                ChildList::mark_visited(call, slot);
                // Acquire: pairs with `hand_to_occupant`.
                let list = OccupantList(slot.occupant_children.0.load(Acquire));
                extra.children_taken = Some(list.0);
                self.link_list(call, list, slots, free);
            }
        });
    }

    fn link_list(
        &mut self,
        call: Handle,
        list: OccupantList,
        slots: &SlotTable,
        free: &mut FreeSlots,
    ) {
        if let Some(last) = last_sibling(list.first(), 0, slots) {
            // If the call has given way meanwhile, these go as its other children did.
            self.link_or_free(call, (list.first(), last, list.len()), false, slots, free);
        }
    }

    fn link_or_free(
        &mut self,
        call: Handle,
        siblings @ (first, last, len): (u32, &Slot, u32),
        are_long: bool,
        slots: &SlotTable,
        free: &mut FreeSlots,
    ) {
        if link(call, siblings, |_| are_long, slots).is_none() {
            last.next_sibling.set(0);
            self.free(first, len, free);
        }
    }

    #[cold]
    fn keep_within_limits(
        &mut self,
        parent: Handle,
        waiting: u32,
        slots: &SlotTable,
        free: &mut FreeSlots,
        store: &Store,
    ) {
        if self.parents_to_drop > 0 {
            self.parents_to_drop -= 1;
            self.drop_children(parent, slots, free, store);
        } else if waiting > MAX_CLOSED {
            self.coalesce(parent, slots, free);
            self.shrink_unless_often_large();
        }
        if self.parents_to_drop == 0 {
            self.charge(slots, free, store);
        }
        slots.trim(free);
    }

    /// Makes an open call give way, and frees its closed children.
    fn drop_children(
        &mut self,
        call: Handle,
        slots: &SlotTable,
        free: &mut FreeSlots,
        store: &Store,
    ) -> Option<()> {
        let empty = ChildList::empty(call);
        let list = replace_list(slots.at(call.index())?, empty, empty.0 | ChildList::ONLY_LONG)?;
        store.lose(Loss::DetailDropped);
        self.free(list.first(), list.len(), free);
        Some(())
    }

    /// Frees `len` closed calls: the siblings from `first` on, and their descendants.
    fn free(&mut self, first: u32, len: u32, free: &mut FreeSlots) {
        if len > 0 {
            free.add_siblings(first, len);
            self.uncharged -= len as isize;
        }
    }

    /// Lends `work` the timeline of a call with these children.
    #[inline]
    pub(super) fn with_timeline(
        &mut self,
        call: TimelineCall,
        children: ChildList,
        slots: &SlotTable,
        work: impl FnOnce(&mut RawTimeline),
    ) {
        self.read(call, children, slots);
        work(&mut self.timeline);
        self.shrink_unless_often_large();
    }

    /// Only a thread that often reads large timelines keeps the room for one.
    fn shrink_unless_often_large(&mut self) {
        if self.timeline.calls.capacity() > 32 && self.large_timelines < 16 {
            self.large_timelines += 1;
            self.timeline = RawTimeline::default();
        }
    }

    fn read(&mut self, root: TimelineCall, children: ChildList, slots: &SlotTable) {
        let (calls, len) = (&mut self.timeline.calls, children.len() as usize + 1);
        // What is left of an earlier timeline is written over.
        calls.resize(len, root);
        let (all, mut read) = (&mut calls[..], 1);
        all[0] = root;
        // Breadth first. The calls that have been read are also the queue of parents to visit.
        let (mut parent, mut index) = (0, children.first());
        while read < len {
            if index != 0
                && let Some(slot) = slots.at(index)
            {
                read_call(slot, index, parent as u32, &mut all[read]);
                (index, read) = (slot.next_sibling.get(), read + 1);
            } else if parent + 1 < read {
                (parent, index) = (parent + 1, all[parent + 1].first_child);
            } else {
                break;
            }
        }
        calls.truncate(read);
    }

    /// Takes the list of an open call, shortens it, and puts it back.
    #[cold]
    fn coalesce(&mut self, call: Handle, slots: &SlotTable, free: &mut FreeSlots) {
        let Some(slot) = slots.at(call.index()) else { return };
        let empty = ChildList::empty(call);
        let Some(list) = replace_list(slot, empty, empty.0) else { return };
        self.read(TimelineCall::default(), list, slots);
        self.timeline.coalesce(MAX_CLOSED as usize / 2 + 1, |gone| {
            slots.at(gone.slot).inspect(|slot| free.add_one(gone.slot, slot));
        });

        let calls = &self.timeline.calls;
        let (mut first, mut last) = (0, None);
        for call in calls.iter().skip(1) {
            let (index, Some(slot)) = (call.slot, slots.at(call.slot)) else { continue };
            slot.set_first_child(0);
            if call.merged > 0 || call.incomplete {
                write_call(slot, call);
            }
            match slots.at(calls[call.parent as usize].slot).filter(|_| call.parent != 0) {
                Some(parent) => {
                    slot.next_sibling.set(parent.first_child());
                    parent.set_first_child(index);
                }
                None => {
                    slot.next_sibling.set(std::mem::replace(&mut first, index));
                    last.get_or_insert(slot);
                }
            }
        }
        let (kept, incomplete) = (calls.len() as u32 - 1, calls[0].incomplete);
        self.uncharged -= (list.len() - kept) as isize;
        if let Some(last) = last {
            self.link_or_free(call, (first, last, kept), true, slots, free);
        }
        let merged_before = slots.with_extra(call, |extra| {
            let merged = extra.children_merged.saturating_add(list.len() - kept);
            std::mem::replace(&mut extra.children_merged, merged)
        });
        if merged_before >= Some(MAX_MERGED) || incomplete {
            ChildList::mark(call, slot, ChildList::ONLY_LONG);
        }
    }

    /// Tells the budget of the waiting slots. If they are too many, some of the oldest open calls,
    /// which are most likely connections, give way and lose their children. If too few of those are
    /// found, the next parents to get a child do.
    #[cold]
    pub(super) fn charge(&mut self, slots: &SlotTable, free: &mut FreeSlots, store: &Store) {
        for _ in 0..CHARGE_STEP {
            let bytes = std::mem::take(&mut self.uncharged) * size_of::<Slot>() as isize;
            store.budget.charge(Use::Timelines, bytes);
            if store.budget.allows(Use::Timelines, 0) {
                return;
            }
            let parents =
                slots.next_group().iter().filter(|s| ChildList(s.children.get()).len() > 0);
            let oldest = parents.min_by_key(|slot| slot.created.get());
            if let Some(call) = oldest.and_then(|slot| Handle::from_bits(slot.handle.get())) {
                self.drop_children(call, slots, free, store);
            }
        }
        self.parents_to_drop = CHARGE_STEP as u32;
    }
}

/// False if the shared list has a child or a mark.
#[inline(always)]
fn fill_empty_list(call: Handle, slot: &Slot, list: OccupantList) -> bool {
    let empty = ChildList::empty(call).0;
    let filled = empty | u64::from(list.len()) << ChildList::LEN_SHIFT | u64::from(list.first());
    // Release: as in `link`.
    slot.children.get() == empty
        && slot.children.0.compare_exchange(empty, filled, Release, Relaxed).is_ok()
}

/// Puts siblings in front of an open call's list, and gives its new length. `len` includes their
/// descendants. `None` if that call has closed, or has given way and they are not long.
#[inline(always)]
fn link(
    call: Handle,
    (first, last, len): (u32, &Slot, u32),
    is_long: impl Fn(&Slot) -> bool,
    slots: &SlotTable,
) -> Option<u32> {
    let (parent, empty) = (slots.at(call.index())?, ChildList::empty(call).0);
    let longer = |bits: u64| {
        let (list, state) = (ChildList(bits), bits & (ChildList::SERIAL | ChildList::ONLY_LONG));
        (state == empty || (state == empty | ChildList::ONLY_LONG && is_long(parent))).then(|| {
            last.next_sibling.set(list.first());
            bits - u64::from(list.first())
                + (u64::from(len) << ChildList::LEN_SHIFT | u64::from(first))
        })
    };
    // Release: whoever takes the list sees what is in these slots.
    Some(ChildList(parent.children.0.fetch_update(Release, Relaxed, longer).ok()?).len() + len)
}

/// Of the siblings from `first` on, the one before `end`. `None` if that is the first.
fn last_sibling(first: u32, end: u32, slots: &SlotTable) -> Option<&Slot> {
    let before_end = |index| slots.at(index).filter(|_| index != end && index != 0);
    std::iter::successors(before_end(first), |slot| before_end(slot.next_sibling.get())).last()
}

/// Takes a slot's list if it is of the same call as `empty`. Its marks stay.
fn replace_list(slot: &Slot, empty: ChildList, with: u64) -> Option<ChildList> {
    let replace =
        |bits| (bits & ChildList::SERIAL == empty.0).then_some(with | bits & ChildList::MARKS);
    // Acquire: pairs with `link`.
    slot.children.0.fetch_update(Acquire, Relaxed, replace).ok().map(ChildList)
}

/// Fills in `into` a field at a time, since there are too few registers to hold them all.
#[inline(always)]
pub(super) fn read_call(slot: &Slot, index: u32, parent_at: u32, into: &mut TimelineCall) {
    let TimelineCall {
        parent,
        path,
        merged,
        nested,
        incomplete,
        has_notes,
        outcome,
        slot: slot_index,
        first_child,
        thread,
        split_us,
        start,
        end,
        wall,
        busy,
        own,
    } = into;
    (*parent, *slot_index, *path) = (parent_at, index, slot.path.get());
    let (created, last_exit, flags) = (slot.created.get(), slot.last_exit.get(), slot.flags.get());
    (*start, *end) = (created, last_exit);
    (*merged, *wall) = match flags & flag::MERGED {
        0 => (0, last_exit.saturating_sub(created)),
        _ => (slot.merged().0.get(), slot.merged().1.get()),
    };
    (*incomplete, *has_notes) = (flags & flag::INCOMPLETE != 0, flags & flag::NOTES != 0);
    (*nested, *outcome) = (slot.entries().some_nested(), slot.outcome());
    (*first_child, *thread) = (slot.first_child(), slot.thread.get());
    (*busy, *own) = (slot.busy.get(), slot.own.get());
    *split_us = slot.split_us();
}

/// Writes a call back to the slot that it was read from.
fn write_call(slot: &Slot, call: &TimelineCall) {
    let flags = [
        (flag::INCOMPLETE, call.incomplete),
        (flag::MERGED, call.merged > 0),
        (flag::NOTES, call.has_notes && call.merged == 0),
        (flag::FAILED, call.outcome == Outcome::Failed),
        (flag::CANCELLED, call.outcome == Outcome::Cancelled),
    ];
    slot.flags.set(flags.into_iter().map(|(flag, on)| flag * u32::from(on)).sum());
    slot.created.set(call.start);
    slot.set_times(call.end, call.busy, call.own);
    if call.split_us != [0; 3] {
        slot.add_split(call.split_us);
    }
    if call.merged > 0 {
        slot.merged().0.set(call.merged);
        slot.merged().1.set(call.wall);
    }
}
