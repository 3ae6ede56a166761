use std::collections::BTreeMap;

/// Subtracts entry by entry, and drops the entries of which nothing is left.
pub(super) fn subtract_each<K: Ord, V: Default + PartialEq>(
    now: &mut BTreeMap<K, V>,
    before: &BTreeMap<K, V>,
    since: impl Fn(&V, &V) -> Option<V>,
) -> Option<()> {
    for (key, then) in before {
        let value = now.get_mut(key)?;
        *value = since(value, then)?;
    }
    now.retain(|_, value| *value != V::default());
    Some(())
}
