//! Label values and run-time names, which are cut to a fixed length.

use std::fmt::{self, Write};

/// The most bytes in a label's value or a run-time name.
pub(crate) const MAX_TEXT: usize = 128;

/// The longest start of `text` that is short enough to keep.
#[inline]
pub(crate) fn cut(text: &str) -> &str {
    cut_to(text, MAX_TEXT)
}

/// The longest end of `text` that is short enough to keep with `more` bytes after it.
pub(crate) fn cut_start(text: &str, more: usize) -> &str {
    let least = (text.len() + more).saturating_sub(MAX_TEXT);
    (least..=text.len()).find_map(|start| text.get(start..)).unwrap_or_default()
}

#[inline]
fn cut_to(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    (0..=bytes).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// The start of a formatted value, on the stack.
#[derive(Debug)]
pub(crate) struct ShortText {
    bytes: [u8; MAX_TEXT],
    len: usize,
    pub(crate) was_cut: bool,
}

impl ShortText {
    #[inline]
    pub(crate) fn of(value: fmt::Arguments<'_>) -> Self {
        let mut text = Self { bytes: [0; MAX_TEXT], len: 0, was_cut: false };
        // If the value itself fails, what it has written so far stands.
        let _ = text.write_fmt(value);
        text
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len]).unwrap_or_default()
    }
}

impl Write for ShortText {
    /// Never fails, since a value that unwraps its writes would then panic the program.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = cut_to(text, if self.was_cut { 0 } else { MAX_TEXT - self.len });
        self.bytes[self.len..][..kept.len()].copy_from_slice(kept.as_bytes());
        self.len += kept.len();
        self.was_cut |= kept.len() < text.len();
        Ok(())
    }
}
