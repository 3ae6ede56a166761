//! The calls of one path that are kept whole or as examples.

use std::sync::Arc;

use super::closed::{Outline, WholeCall};
use crate::snapshot::{EXAMPLES_PER_CLASS, Example, SLOWEST_CALLS, Timeline};

/// The class of the slowest calls, whose timelines are kept. The others are those of examples.
pub(super) const SLOWEST: u16 = u16::MAX;

/// A call is new until it has been described.
#[derive(Debug, Clone)]
pub(super) enum Kept {
    NewExample { lot: u32, outline: Outline },
    NewSlowest(Arc<WholeCall>),
    Example(Arc<Example>),
    Slowest { end_unix_us: u64, timeline: Arc<Timeline> },
}

impl Kept {
    /// `None` once it has been described.
    pub(super) fn outline(&self) -> Option<&Outline> {
        match self {
            Self::NewExample { outline, .. } => Some(outline),
            Self::NewSlowest(whole) => Some(&whole.outline),
            Self::Example(_) | Self::Slowest { .. } => None,
        }
    }
}

/// How much room the budget has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Room {
    Plenty,
    /// Each class keeps a quarter as many.
    Little,
    /// A call can only take another's place.
    None,
}

#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub(super) class: u16,
    /// A class keeps its lowest.
    pub(super) rank: u64,
    /// About what it takes when it is described.
    pub(super) bytes: usize,
    pub(super) kept: Kept,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Evidence {
    /// By class, then rank.
    entries: Vec<Entry>,
    pub(super) bytes: usize,
}

impl Evidence {
    fn class(&self, class: u16) -> std::ops::Range<usize> {
        let start = self.entries.partition_point(|entry| entry.class < class);
        start..self.entries.partition_point(|entry| entry.class <= class)
    }

    /// The rank that a call must be below to get into its class, if that is full.
    pub(super) fn rank_to_beat(&self, class: u16, room: Room) -> Option<u64> {
        let all = &self.entries[self.class(class)];
        let most = if class == SLOWEST { SLOWEST_CALLS } else { EXAMPLES_PER_CLASS };
        let most = match room {
            Room::Plenty => most,
            Room::Little => most / 4,
            Room::None => 1,
        };
        all.last().filter(|_| all.len() >= most).map(|last| last.rank)
    }

    /// False if it has no room, not even in the place of a call that is missed less.
    pub(super) fn add(&mut self, entry: Entry, room: Room) -> bool {
        let replaced = match self.rank_to_beat(entry.class, room) {
            Some(rank) if entry.rank >= rank => return true,
            Some(_) => Some(self.class(entry.class).end - 1),
            None if room != Room::None => None,
            None => {
                let Some(spare) = self.spare() else { return false };
                Some(spare)
            }
        };
        self.bytes -= replaced.map_or(0, |at| self.entries.remove(at).bytes);
        self.bytes += entry.bytes;
        let at =
            self.entries.partition_point(|it| (it.class, it.rank) <= (entry.class, entry.rank));
        self.entries.insert(at, entry);
        true
    }

    /// The last call of the fullest class, unless it is alone there.
    fn spare(&self) -> Option<usize> {
        let classes = self.entries.chunk_by(|a, b| a.class == b.class);
        let fullest = classes.filter(|all| all.len() > 1).max_by_key(|all| all.len())?;
        Some(self.class(fullest[0].class).end - 1)
    }

    /// Drops the call that is missed least, if they take over `fair_bytes`.
    pub(super) fn thin(&mut self, fair_bytes: usize) -> bool {
        let too_large = self.bytes > fair_bytes;
        if too_large {
            self.bytes -= self.entries.remove(self.spare().unwrap_or(0)).bytes;
        }
        too_large
    }

    pub(super) fn merge(&mut self, other: &Self, room: Room) {
        other.entries.iter().for_each(|entry| _ = self.add(entry.clone(), room));
    }

    /// Takes out the calls that have yet to be described, if there are any.
    pub(super) fn take_undescribed(&mut self) -> Option<Box<Self>> {
        let new = self.entries.extract_if(.., |entry| entry.kept.outline().is_some());
        let entries = Vec::from_iter(new);
        let bytes = entries.iter().map(|entry| entry.bytes).sum();
        self.bytes -= bytes;
        (!entries.is_empty()).then(|| Box::new(Self { entries, bytes }))
    }

    pub(super) fn keep_only_values(&mut self, fields: &[String]) {
        self.bytes -= self.entries.iter_mut().map(|it| it.keep_only_values(fields)).sum::<usize>();
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn kept(&self) -> impl Iterator<Item = &Kept> {
        self.entries.iter().map(|entry| &entry.kept)
    }

    pub(super) fn undescribed(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kept.outline().is_some())
    }

    /// Puts `described` in the place of the `new` entry, if it still has that.
    pub(super) fn update(&mut self, new: &Entry, described: &Kept) {
        let class = self.class(new.class);
        let key = |it: &Entry| (it.rank, it.kept.outline().map(|call| call.window.end));
        if let Some(entry) = self.entries[class].iter_mut().find(|it| key(it) == key(new)) {
            entry.kept = described.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(evidence: &mut Evidence, class: u16, rank: u64, room: Room) -> bool {
        evidence.add(Entry { class, rank, bytes: 1, kept: Kept::Example(Arc::default()) }, room)
    }

    #[test]
    fn a_class_keeps_its_lowest_ranks() {
        let mut evidence = Evidence::default();
        (0..100).for_each(|n| _ = add(&mut evidence, SLOWEST, n * 37 % 100, Room::Plenty));
        assert!(evidence.entries.iter().map(|entry| entry.rank).eq(0..5) && evidence.bytes == 5);
    }

    #[test]
    fn the_fullest_class_is_thinned_first_and_then_the_shortest_calls() {
        let mut evidence = Evidence::default();
        [1, 2, 2, 3].into_iter().for_each(|class| _ = add(&mut evidence, class, 0, Room::Plenty));
        assert_eq!([(); 3].map(|()| evidence.thin(2)), [true, true, false]);
        assert!(evidence.entries.iter().map(|entry| entry.class).eq([2, 3]));
    }

    #[test]
    fn with_no_room_a_new_class_takes_a_place_from_the_fullest() {
        let mut evidence = Evidence::default();
        [1, 2, 2].into_iter().for_each(|class| _ = add(&mut evidence, class, 0, Room::Plenty));
        assert_eq!([3, 4].map(|class| add(&mut evidence, class, 0, Room::None)), [true, false]);
        assert!(evidence.entries.iter().map(|entry| entry.class).eq(1..=3));
    }
}
