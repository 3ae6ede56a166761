/// Bucket counts in rising order, as variable-length pairs of index gap and count.
///
/// A typical bucket takes two bytes, so the snapshots and baselines that we hold stay far smaller
/// than the live histograms that they were read from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Packed(Box<[u8]>);

impl Packed {
    /// Packs `(index, count)` pairs whose indexes never fall. Repeats add up; zeros are left out.
    pub(super) fn new(buckets: impl IntoIterator<Item = (u32, u64)>) -> Self {
        let mut buckets = buckets.into_iter().filter(|&(_, count)| count > 0).peekable();
        let mut bytes = Vec::new();
        let mut previous = 0;
        while let Some((index, mut count)) = buckets.next() {
            while let Some((_, more)) = buckets.next_if(|&(next, _)| next == index) {
                count = count.saturating_add(more);
            }
            push(&mut bytes, u64::from(index - previous));
            push(&mut bytes, count);
            previous = index;
        }
        Self(bytes.into())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, u64)> + '_ {
        let mut bytes = self.0.iter().copied();
        let mut index = 0;
        std::iter::from_fn(move || {
            index += pull(&mut bytes)? as u32;
            Some((index, pull(&mut bytes)?))
        })
    }
}

fn push(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

fn pull(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = bytes.next()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
        shift += 7;
    }
}
