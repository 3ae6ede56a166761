//! The calls that one path keeps: in each class, those with the lowest keys.
//!
//! Completions and evidence are chosen apart, since either may come first and only evidence gives
//! way when memory is short. So a slow call may lack evidence, and evidence may outlast its call's
//! place among the slowest. It is then the first to be displaced.

use std::ops::Range;
use std::sync::Arc;

use super::SeriesId;
use super::evidence::Evidence;
use super::exemplar::{Completion, Exemplar, ExemplarKey, SLOWEST};
use crate::snapshot::{EXAMPLES_PER_CLASS, SLOWEST_CALLS};

/// How much evidence the memory budget has room for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Room {
    Plenty,
    /// Each class keeps a quarter as much.
    Little,
    /// New evidence can only take the place of other evidence.
    None,
    /// For the history, which sets its own limit. This one applies to completions too.
    PerClass(usize),
}

impl Room {
    /// How many calls of a class may have evidence.
    fn evidence_limit(self, class: u16) -> usize {
        let full = if class == SLOWEST { SLOWEST_CALLS } else { EXAMPLES_PER_CLASS };
        match self {
            Self::Plenty => full,
            Self::Little => full / 4,
            Self::None => 1,
            Self::PerClass(limit) => full.min(limit),
        }
    }

    /// A completion is small, so the slowest calls are listed however short memory is.
    fn completion_limit(self) -> usize {
        if let Self::PerClass(limit) = self { SLOWEST_CALLS.min(limit) } else { SLOWEST_CALLS }
    }
}

/// What became of some evidence that was offered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Admission {
    Kept,
    /// Its class is full of calls that are more worth keeping.
    Outranked,
    /// It would have been kept with more memory.
    NoRoom,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Reservoir {
    /// The least wall time with which a further call is among the slowest.
    slowest_from_ns: u64,
    /// Sorted by key. Each has at least one of its halves.
    exemplars: Vec<Exemplar>,
    evidence_bytes: usize,
}

impl Reservoir {
    /// A quick test of whether a call may be among the slowest.
    #[inline(always)]
    pub(super) fn wants(&self, wall_ns: u64) -> bool {
        wall_ns >= self.slowest_from_ns
    }

    /// Gives whether the call is among the slowest.
    pub(super) fn add_completion(
        &mut self,
        key: ExemplarKey,
        completion: &Completion,
        room: Room,
    ) -> bool {
        let least_slow =
            |all: &Self| all.last_with(has_completion, SLOWEST, room.completion_limit());
        match least_slow(self) {
            Some(last) if self.exemplars[last].key <= key => return false,
            Some(last) => drop(self.take(last, |it| it.completion.take())),
            None => {}
        }
        self.find_or_insert(key, has_completion).completion = Some(completion.clone());
        if let Some(last) = least_slow(self) {
            self.slowest_from_ns = self.exemplars[last].key.wall_ns().saturating_add(1);
        }
        true
    }

    /// The key that evidence must be below to get into its class, if that is full.
    pub(super) fn key_to_beat(&self, class: u16, room: Room) -> Option<ExemplarKey> {
        let last = self.last_with(has_evidence, class, room.evidence_limit(class))?;
        Some(self.exemplars[last].key)
    }

    /// Whether evidence with this key would be refused, since its class is full of better calls.
    pub(super) fn outranks(&self, key: ExemplarKey, room: Room) -> bool {
        self.key_to_beat(key.class, room).is_some_and(|last| last <= key)
    }

    /// `evidence` is called only if it is kept. It gets what it displaces, to reuse the allocation.
    pub(super) fn add_evidence(
        &mut self,
        key: ExemplarKey,
        room: Room,
        evidence: impl FnOnce(Option<Arc<Evidence>>) -> Arc<Evidence>,
    ) -> Admission {
        if self.outranks(key, room) {
            return Admission::Outranked;
        }
        let mut displaced = self.last_with(has_evidence, key.class, room.evidence_limit(key.class));
        if room == Room::None {
            displaced = displaced.or_else(|| self.spare_evidence());
            if displaced.is_none() {
                return Admission::NoRoom;
            }
        }
        let evidence = evidence(displaced.and_then(|at| self.take_evidence(at)));
        self.evidence_bytes += evidence.bytes;
        self.find_or_insert(key, has_evidence).evidence = Some(evidence);
        Admission::Kept
    }

    /// Offers each half of a call. Gives whether its completion was kept, and whether its evidence was.
    pub(super) fn add(&mut self, exemplar: &Exemplar, room: Room) -> (bool, bool) {
        let Exemplar { key, completion, evidence } = exemplar;
        let completion = completion.as_ref().is_some_and(|it| self.add_completion(*key, it, room));
        let admission = evidence.as_ref().map(|it| self.add_evidence(*key, room, |_| it.clone()));
        (completion, admission == Some(Admission::Kept))
    }

    pub(super) fn merge(&mut self, other: &Self, room: Room) {
        other.iter().for_each(|exemplar| _ = self.add(exemplar, room));
    }

    /// The evidence that is missed least: the last of the fullest class, unless it is alone there.
    fn spare_evidence(&self) -> Option<usize> {
        let classes = self.exemplars.chunk_by(|a, b| a.key.class == b.key.class);
        let count = |all: &&[Exemplar]| all.iter().filter(|it| has_evidence(it)).count();
        self.last_with(has_evidence, classes.max_by_key(count)?[0].key.class, 2)
    }

    /// Drops the evidence of one call if all of it takes over `fair_bytes`, and gives whether it did.
    /// Once no class has any to spare, that of the shortest calls goes first.
    pub(super) fn thin(&mut self, fair_bytes: usize) -> bool {
        let first = || self.iter().position(has_evidence);
        self.evidence_bytes > fair_bytes
            && self.spare_evidence().or_else(first).and_then(|at| self.take_evidence(at)).is_some()
    }

    /// The calls whose evidence has yet to be described.
    pub(super) fn undescribed(&self) -> impl Iterator<Item = (ExemplarKey, &Arc<Evidence>)> {
        let all = self.iter().filter_map(|it| Some((it.key, it.evidence.as_ref()?)));
        all.filter(|(_, evidence)| evidence.undescribed().is_some())
    }

    /// Moves that evidence to a new reservoir. The completions stay here.
    pub(super) fn take_undescribed(&mut self) -> Self {
        let mut taken = Self::default();
        for Exemplar { key, evidence, .. } in &mut self.exemplars {
            if let Some(evidence) = evidence.take_if(|it| it.undescribed().is_some()) {
                taken.evidence_bytes += evidence.bytes;
                taken.find_or_insert(*key, has_evidence).evidence = Some(evidence);
            }
        }
        self.exemplars.retain(|it| has_completion(it) || has_evidence(it));
        self.evidence_bytes -= taken.evidence_bytes;
        taken
    }

    /// Puts `new` in the place of `old`, if that is still here.
    pub(super) fn replace_evidence(
        &mut self,
        key: ExemplarKey,
        old: &Arc<Evidence>,
        new: &Arc<Evidence>,
    ) {
        let class = self.class(key.class);
        let all = self.exemplars[class].iter_mut().filter_map(|it| it.evidence.as_mut());
        for evidence in all.filter(|it| Arc::ptr_eq(it, old)) {
            *evidence = new.clone();
            self.evidence_bytes = self.evidence_bytes - old.bytes + new.bytes;
        }
    }

    pub(super) fn relabel(&mut self, heir: impl Fn(SeriesId) -> Option<SeriesId>) {
        self.exemplars.iter_mut().for_each(|exemplar| exemplar.relabel(&heir));
    }

    pub(super) fn keep_only_values(&mut self, fields: &[String]) {
        self.exemplars.iter_mut().for_each(|exemplar| exemplar.keep_only_values(fields));
        self.evidence_bytes = self.iter().map(Exemplar::evidence_bytes).sum();
    }

    /// An empty one with room for as many slow calls as this has.
    pub(super) fn emptied(&self) -> Self {
        Self { exemplars: Vec::with_capacity(self.exemplars.len()), ..Self::default() }
    }

    pub(super) fn iter(&self) -> std::slice::Iter<'_, Exemplar> {
        self.exemplars.iter()
    }

    /// The memory that can be given up. It includes an [`Exemplar`] for each piece of evidence.
    pub(super) fn evidence_bytes(&self) -> usize {
        self.evidence_bytes
    }

    /// The memory of the list of slowest calls, which is never given up.
    pub(super) fn completion_bytes(&self) -> usize {
        self.exemplars.capacity().min(SLOWEST_CALLS) * size_of::<Exemplar>()
    }

    fn class(&self, class: u16) -> Range<usize> {
        let start = self.exemplars.partition_point(|it| it.key.class < class);
        start..self.exemplars.partition_point(|it| it.key.class <= class)
    }

    /// The index of the last call of a class that has this half, if `at_least` so many have it.
    fn last_with(&self, has: HasHalf, class: u16, at_least: usize) -> Option<usize> {
        self.class(class).filter(|&at| has(&self.exemplars[at])).skip(at_least - 1).last()
    }

    /// The first exemplar with this key that lacks this half, or else a new one.
    fn find_or_insert(&mut self, key: ExemplarKey, has: HasHalf) -> &mut Exemplar {
        let start = self.exemplars.partition_point(|it| it.key < key);
        let end = start + self.exemplars[start..].iter().take_while(|it| it.key == key).count();
        let at = (start..end).find(|&at| !has(&self.exemplars[at])).unwrap_or_else(|| {
            // Most paths never have more than their slowest calls, so those get no spare capacity.
            if self.exemplars.len() < SLOWEST_CALLS {
                self.exemplars.reserve_exact(1);
            }
            self.exemplars.insert(end, Exemplar { key, completion: None, evidence: None });
            end
        });
        &mut self.exemplars[at]
    }

    fn take_evidence(&mut self, at: usize) -> Option<Arc<Evidence>> {
        self.evidence_bytes -= self.exemplars[at].evidence_bytes();
        self.take(at, |it| it.evidence.take())
    }

    /// Takes one half of an exemplar, and removes the exemplar if that leaves it empty.
    fn take<T>(&mut self, at: usize, half: fn(&mut Exemplar) -> T) -> T {
        let taken = half(&mut self.exemplars[at]);
        if !has_completion(&self.exemplars[at]) && !has_evidence(&self.exemplars[at]) {
            self.exemplars.remove(at);
        }
        taken
    }
}

type HasHalf = fn(&Exemplar) -> bool;

fn has_completion(exemplar: &Exemplar) -> bool {
    exemplar.completion.is_some()
}

fn has_evidence(exemplar: &Exemplar) -> bool {
    exemplar.evidence.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Outcome;
    use crate::record::evidence::Content;

    fn add(reservoir: &mut Reservoir, class: u16, rank: u64, room: Room) -> Admission {
        let evidence = Evidence { bytes: 1, content: Content::Example(Default::default()) };
        reservoir.add_evidence(ExemplarKey { class, rank, end: 0 }, room, |_| Arc::new(evidence))
    }

    fn complete(reservoir: &mut Reservoir, rank: u64) {
        let (thread, outcome) = ("thread".into(), Outcome::Succeeded);
        let completion = Completion { end_unix_us: 0, thread, series: 0, outcome };
        reservoir.add_completion(
            ExemplarKey { class: SLOWEST, rank, end: 0 },
            &completion,
            Room::Plenty,
        );
    }

    /// Each call's rank, and which of its halves it has.
    fn halves(reservoir: &Reservoir) -> Vec<(u64, bool, bool)> {
        let all = reservoir.iter();
        all.map(|it| (it.key.rank, it.completion.is_some(), it.evidence.is_some())).collect()
    }

    #[test]
    fn a_class_keeps_its_lowest_ranks() {
        let mut reservoir = Reservoir::default();
        (0..100).for_each(|n| _ = add(&mut reservoir, SLOWEST, n * 37 % 100, Room::Plenty));
        assert!(reservoir.iter().map(|it| it.key.rank).eq(0..5) && reservoir.evidence_bytes == 5);
    }

    #[test]
    fn the_fullest_class_is_thinned_first_and_then_the_shortest_calls() {
        let mut reservoir = Reservoir::default();
        [1, 2, 2, 3].into_iter().for_each(|class| _ = add(&mut reservoir, class, 0, Room::Plenty));
        assert_eq!([(); 3].map(|()| reservoir.thin(2)), [true, true, false]);
        assert!(reservoir.iter().map(|it| it.key.class).eq([2, 3]));
    }

    #[test]
    fn with_no_room_a_new_class_takes_a_place_from_the_fullest() {
        let mut reservoir = Reservoir::default();
        [1, 2, 2].into_iter().for_each(|class| _ = add(&mut reservoir, class, 0, Room::Plenty));
        let admissions = [3, 4].map(|class| add(&mut reservoir, class, 0, Room::None));
        assert_eq!(admissions, [Admission::Kept, Admission::NoRoom]);
        assert!(reservoir.iter().map(|it| it.key.class).eq(1..=3));
    }

    #[test]
    fn the_halves_of_slow_calls_meet_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            // Every call completes, and those of even rank have evidence.
            let evidence = (0..12).step_by(2).map(|rank| (rank, true));
            let mut arrivals = Vec::from_iter((0..12).map(|rank| (rank, false)).chain(evidence));
            random.shuffle(&mut arrivals);
            let mut parts = [Reservoir::default(), Reservoir::default()];
            for (rank, is_evidence) in arrivals {
                let part = &mut parts[random.usize(..2)];
                match is_evidence {
                    true => _ = add(part, SLOWEST, rank, Room::Plenty),
                    false => complete(part, rank),
                }
            }
            let [mut all, other] = parts;
            all.merge(&other, Room::Plenty);
            let expected = [0, 1, 2, 3, 4, 6, 8].map(|rank| (rank, rank < 5, rank % 2 == 0));
            assert_eq!((halves(&all), all.evidence_bytes), (expected.to_vec(), 5));
        }
    }

    #[test]
    fn with_little_room_a_slower_call_costs_no_other_of_the_slowest_its_evidence() {
        let mut reservoir = Reservoir::default();
        for (ranks, room) in [(5..10, Room::Plenty), (0..3, Room::Little)] {
            for rank in ranks {
                complete(&mut reservoir, rank);
                add(&mut reservoir, SLOWEST, rank, room);
            }
        }
        assert_eq!(halves(&reservoir), [0, 1, 2, 5, 6].map(|rank| (rank, true, true)));
    }

    #[test]
    fn a_slow_call_outlives_its_evidence() {
        let mut reservoir = Reservoir::default();
        add(&mut reservoir, SLOWEST, 7, Room::Plenty);
        complete(&mut reservoir, 7);
        assert_eq!([(); 2].map(|()| reservoir.thin(0)), [true, false]);
        assert_eq!(halves(&reservoir), [(7, true, false)]);
    }
}
