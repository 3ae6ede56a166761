//! Sorting and grouping that share one copy of the sort's code.
//!
//! The standard sorts are compiled anew for each type and each comparison, and a `BTreeMap` for each
//! key and value. A hundred of each would be a third of what every user has to compile. These
//! sort positions instead, at the price of an allocation and of an indirect call for each comparison.
//! So they are for reports and settings, and not for what runs with each call.

use std::cmp::Ordering;

/// Each keeps equal items in their order.
pub(crate) trait Sorting<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    /// Works out each key once.
    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K);

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }
}

impl<T> Sorting<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let positions = sorted_positions(self.len(), &|a, b| compare(&self[a], &self[b]));
        rearrange(positions, &mut |a, b| self.swap(a, b));
    }

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        let mut keys = Vec::with_capacity(self.len());
        for item in &*self {
            keys.push(key(item));
        }
        let positions = sorted_positions(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
        rearrange(positions, &mut |a, b| self.swap(a, b));
    }
}

/// The items in rising order, each once.
pub(crate) fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.order();
    items.dedup();
    items
}

/// Each key once, in rising order, with its values in the order in which they came.
pub(crate) fn groups<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut pairs = Vec::from_iter(pairs);
    pairs.order_by(|a, b| a.0.cmp(&b.0));
    let mut groups = Vec::<(K, Vec<V>)>::new();
    for (key, value) in pairs {
        match groups.last_mut() {
            Some((last, values)) if *last == key => values.push(value),
            _ => groups.push((key, vec![value])),
        }
    }
    groups
}

/// Each key once, in rising order, with the sum of its weights.
pub(crate) fn sums<K: Ord>(all: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    groups(all).into_iter().map(|(key, weights)| (key, weights.iter().sum())).collect()
}

/// The key whose weights add up to most, and their sum.
pub(crate) fn heaviest<K: Ord>(all: impl Iterator<Item = (K, f64)>) -> Option<(K, f64)> {
    sums(all).into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
}

/// For each position, where the item that belongs there is now. Empty if nothing has to move.
fn sorted_positions(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..count).all(|at| compare(at - 1, at).is_le()) {
        return Vec::new();
    }
    let mut positions = Vec::from_iter(0..count);
    positions.sort_by(|&a, &b| compare(a, b));
    positions
}

/// Follows each cycle of `positions`. A position that has its item is marked by pointing at itself.
fn rearrange(mut positions: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..positions.len() {
        let mut at = start;
        loop {
            let from = std::mem::replace(&mut positions[at], at);
            if from == start {
                break;
            }
            swap(at, from);
            at = from;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn agrees_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..40).chain([1000]) {
            let pairs = Vec::from_iter((0..length).map(|at| (random.u8(..12), at)));
            let [mut expected, mut compared, mut keyed] = [(); 3].map(|()| pairs.clone());
            expected.sort_by_key(|pair| pair.0);
            compared.order_by(|a, b| a.0.cmp(&b.0));
            keyed.order_by_key(|pair| pair.0);
            assert_eq!([&compared, &keyed], [&expected; 2]);

            let keys = || pairs.iter().map(|pair| pair.0);
            assert_eq!(distinct(keys()), Vec::from_iter(BTreeSet::from_iter(keys())));

            let mut by_key = BTreeMap::<_, Vec<_>>::new();
            pairs.iter().for_each(|&(key, value)| by_key.entry(key).or_default().push(value));
            assert_eq!(groups(pairs), Vec::from_iter(by_key));
        }
    }
}
