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

impl<const N: usize> Totals<N> {
    #[inline(always)]
    fn add(&self, amounts: [u64; N]) {
        for (total, amount) in self.0.iter().zip(amounts).filter(|&(_, amount)| amount != 0) {
            // Through `i64`, which converts in one instruction. No call takes 292 years.
            total.set((f64::from_bits(total.get()) + (amount as i64).max(0) as f64).to_bits());
        }
    }
}

impl<const N: usize> Default for Totals<N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Word::default()))
    }
}

impl<const N: usize> Bands<N> {
    #[inline(always)]
    fn get(&self, band: u32) -> Option<&Totals<N>> {
        let group = self.0.get()?.get(band as usize / BANDS_PER_GROUP)?.get()?;
        Some(&group[band as usize % BANDS_PER_GROUP])
    }

    #[inline(always)]
    pub(super) fn add(&self, band: u32, amounts: [u64; N], budget: &Budget) {
        let (group, within) = (band as usize / BANDS_PER_GROUP, band as usize % BANDS_PER_GROUP);
        self.get(band).unwrap_or_else(|| &self.grow(group, budget)[within]).add(amounts);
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
