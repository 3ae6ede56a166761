use std::sync::Arc;

/// Bucket counts in rising order, in one to three bytes for most buckets. Clones share the bytes.
///
/// A bucket is a variable-length number: twice its distance from the bucket before, plus one if a
/// count follows. Without a count it holds one sample, as most buckets of a quiet series do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Packed(Option<Arc<[u8]>>);

impl Packed {
    /// Packs `(index, count)` pairs whose indexes never fall. Repeats add up; zeros are left out.
    pub(super) fn new(buckets: impl IntoIterator<Item = (u32, u64)>) -> Self {
        let (mut bytes, mut written) = (Vec::new(), 0);
        let last = buckets.into_iter().fold((0, 0u64), |bucket, (index, count)| {
            if index == bucket.0 {
                return (index, bucket.1.saturating_add(count));
            }
            push_bucket(&mut bytes, &mut written, bucket);
            (index, count)
        });
        push_bucket(&mut bytes, &mut written, last);
        Self((!bytes.is_empty()).then(|| bytes.into()))
    }

    /// From the [`Self::bytes`] of another.
    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        Self((!bytes.is_empty()).then(|| bytes.into()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, u64)> + '_ {
        let mut bytes = self.bytes();
        let mut index = 0;
        std::iter::from_fn(move || {
            let head = pull_short(&mut bytes)?;
            index += (head >> 1) as u32;
            Some((index, if head & 1 == 0 { 1 } else { pull_short(&mut bytes)? }))
        })
    }
}

/// Appends a bucket, unless it is empty. `written` is the index of the one before.
#[inline(always)]
fn push_bucket(bytes: &mut Vec<u8>, written: &mut u32, (index, count): (u32, u64)) {
    if count == 0 {
        return;
    }
    let has_count = count > 1;
    let head = u64::from(index - std::mem::replace(written, index)) << 1 | u64::from(has_count);
    if head | count < 0x80 {
        // With no branch on whether there is a count, which the processor would often guess wrong.
        bytes.extend_from_slice(&[head as u8, count as u8]);
        bytes.truncate(bytes.len() - usize::from(!has_count));
    } else {
        push(bytes, head);
        if has_count {
            push(bytes, count);
        }
    }
}

/// As [`pull`], with no branch between numbers of one byte and of two. In a sparse histogram those
/// come in no order, so the processor would often guess wrong.
#[inline]
fn pull_short(bytes: &mut &[u8]) -> Option<u64> {
    match **bytes {
        [first, second, ..] if first & second < 0x80 => {
            let has_second = first >> 7;
            *bytes = &bytes[1 + usize::from(has_second)..];
            Some(u64::from(first & 0x7f) | u64::from(second * has_second) << 7)
        }
        _ => pull(bytes),
    }
}

/// Appends a number in as few bytes as it needs: seven bits in each, the lowest first.
#[inline]
fn push(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Takes a number that [`push`] wrote from the front of some bytes.
#[inline]
fn pull(bytes: &mut &[u8]) -> Option<u64> {
    let (mut value, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
        shift += 7;
    }
}

/// Two rising lists of buckets as one.
pub(super) fn interleave(
    mut a: impl Iterator<Item = (u32, u64)>,
    mut b: impl Iterator<Item = (u32, u64)>,
) -> impl Iterator<Item = (u32, u64)> {
    let mut next = (a.next(), b.next());
    std::iter::from_fn(move || match next {
        (Some(first), Some(second)) if second.0 < first.0 => {
            std::mem::replace(&mut next.1, b.next())
        }
        (Some(_), _) => std::mem::replace(&mut next.0, a.next()),
        (None, _) => std::mem::replace(&mut next.1, b.next()),
    })
}
