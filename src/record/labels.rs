use std::fmt::{self, Write};

use crate::snapshot::Labels;

/// The most bytes in a label's value or a run-time name.
pub(crate) const MAX_TEXT: usize = 128;
/// The most fields that can be labels.
pub(crate) const MAX_LABELS: usize = 16;

/// The longest start of `text` that fits in `bytes`.
pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    (0..=bytes).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// A span's label values in one reusable buffer, which doubles as the key of their series.
///
/// Each value is its field's position in `GROUP_BY`, its length, and its text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct LabelKey(Vec<u8>);

impl LabelKey {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Adds a value. False if it had to be cut.
    #[inline]
    pub(crate) fn push_str(&mut self, field: u8, value: &str) -> bool {
        let kept = cut(value, MAX_TEXT);
        self.push_bytes(field, kept.as_bytes());
        kept.len() == value.len()
    }

    /// Adds a value, and keeps no more of it than fits. False if it had to be cut.
    pub(crate) fn push_fmt(&mut self, field: u8, value: fmt::Arguments<'_>) -> bool {
        struct Limited<'a> {
            bytes: &'a mut Vec<u8>,
            room: usize,
            whole: bool,
        }
        impl Write for Limited<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                let kept = cut(text, if self.whole { self.room } else { 0 });
                self.bytes.extend_from_slice(kept.as_bytes());
                self.room -= kept.len();
                self.whole &= kept.len() == text.len();
                // Never an error: a value that unwraps its writes would panic the program.
                Ok(())
            }
        }

        self.push_bytes(field, &[]);
        let length_at = self.0.len() - 1;
        let mut out = Limited { bytes: &mut self.0, room: MAX_TEXT, whole: true };
        // If the value itself fails, what was written so far stands.
        let _ = out.write_fmt(value);
        let (length, whole) = (MAX_TEXT - out.room, out.whole);
        self.0[length_at] = length as u8;
        whole
    }

    /// Takes the values of `newer` in place of its own, and leaves them in field order.
    pub(crate) fn update(&mut self, newer: &Self) {
        self.0.extend_from_slice(&newer.0);
        self.sort();
    }

    /// Leaves the last value of each field, in field order, so that equal label sets are equal keys.
    #[inline]
    pub(crate) fn sort(&mut self) {
        if !self.values().map(|(field, _)| field).is_sorted_by(|a, b| a < b) {
            self.reorder();
        }
    }

    fn reorder(&mut self) {
        let mut values = [None; MAX_LABELS];
        let (mut at, both) = (0, self.0.len());
        for (field, value) in self.values() {
            values[usize::from(field)] = Some((at, at + 2 + value.len()));
            at += 2 + value.len();
        }
        values.into_iter().flatten().for_each(|(start, end)| self.0.extend_from_within(start..end));
        self.0.drain(..both);
    }

    /// The value that was added last.
    pub(crate) fn last(&self) -> Option<&[u8]> {
        self.values().last().map(|(_, value)| value)
    }

    /// The values, under the names of their fields.
    pub(crate) fn labels(&self, fields: &[String]) -> Labels {
        let label = |(field, value)| {
            (fields[usize::from(field)].clone(), String::from_utf8_lossy(value).into_owned())
        };
        self.values().map(label).collect()
    }

    #[inline]
    fn push_bytes(&mut self, field: u8, value: &[u8]) {
        self.0.extend_from_slice(&[field, value.len() as u8]);
        self.0.extend_from_slice(value);
    }

    #[inline]
    fn values(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = self.bytes();
        std::iter::from_fn(move || {
            let (&[field, length], after) = rest.split_first_chunk()?;
            let value;
            (value, rest) = after.split_at_checked(length.into())?;
            Some((field, value))
        })
    }
}
