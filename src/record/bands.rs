use super::budget::Budget;
use crate::sync::{OnceBox, Word, boxed};

const BANDS_PER_GROUP: usize = 8;
/// Enough for every band of `Geometry::BANDS`.
const GROUPS: usize = 62;

type Group<const N: usize> = [Totals<N>; BANDS_PER_GROUP];

/// `N` totals for each band of durations, allocated on first touch. It has one writer.
#[derive(Debug, Default)]
pub(super) struct Bands<const N: usize>(OnceBox<[OnceBox<Group<N>>; GROUPS]>);

/// The bits of `f64`s. They are exact for 104 days, and where a `u64` would wrap they only round.
#[derive(Debug)]
struct Totals<const N: usize>([Word; N]);

impl<const N: usize> Default for Totals<N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Word::default()))
    }
}

impl<const N: usize> Bands<N> {
    #[inline(always)]
    pub(super) fn add(&self, band: u32, amounts: [u64; N], budget: &Budget) {
        let (group, within) = (band as usize / BANDS_PER_GROUP, band as usize % BANDS_PER_GROUP);
        let group = match self.0.get().and_then(|groups| groups.get(group)?.get()) {
            Some(group) => group,
            None => self.grow(group, budget),
        };
        for (total, amount) in group[within].0.iter().zip(amounts) {
            // Through `i64`, which converts in one instruction. No call takes 292 years.
            total.set((f64::from_bits(total.get()) + (amount as i64).max(0) as f64).to_bits());
        }
    }

    #[cold]
    fn grow(&self, group: usize, budget: &Budget) -> &Group<N> {
        fn charged<T>(budget: &Budget, new: Box<T>) -> Box<T> {
            budget.charge(size_of::<T>());
            new
        }
        let groups = self.0.get_or_init(|| charged(budget, boxed()));
        groups[group].get_or_init(|| charged(budget, boxed()))
    }

    /// The bands that hold anything.
    pub(super) fn read(&self) -> impl Iterator<Item = (u32, [u128; N])> {
        let groups = (0u32..).zip(self.0.get().into_iter().flatten());
        (groups.filter_map(|(at, group)| Some((at, group.get()?))))
            .flat_map(|(at, group)| (at * BANDS_PER_GROUP as u32..).zip(group))
            .map(|(band, totals)| {
                (band, totals.0.each_ref().map(|t| f64::from_bits(t.get()) as u128))
            })
            .filter(|(_, totals)| *totals != [0; N])
    }
}
