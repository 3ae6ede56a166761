//! Reads the `work.*` fields of a span.

use std::fmt::{self, Write};

use tracing_core::field::{Field, Visit};

use crate::record::{Declared, MAX_TEXT, NodeId, Store, cut};
use crate::snapshot::Unit;
use crate::{Direction, Loss};

const AMOUNTS: [&str; 3] = ["work.elements", "work.bytes", "work.flops"];
const BACKEND: &str = "work.backend";
const TRANSFER: &str = "work.transfer";

#[derive(Clone, Copy)]
enum WorkField {
    Amount(Unit),
    Backend,
    Transfer,
}

#[inline(always)]
fn identify(field: &str) -> Option<WorkField> {
    Some(match field {
        _ if field == AMOUNTS[0] => WorkField::Amount(Unit::Elements),
        _ if field == AMOUNTS[1] => WorkField::Amount(Unit::Bytes),
        _ if field == AMOUNTS[2] => WorkField::Amount(Unit::Flops),
        BACKEND => WorkField::Backend,
        TRANSFER => WorkField::Transfer,
        _ => return None,
    })
}

pub(super) fn is_work(field: &str) -> bool {
    identify(field).is_some()
}

/// The work in one set of values. Formatting a value runs the user's code, so whoever has this
/// visit them must hold no lease and no lock.
pub(super) struct WorkFields<'a> {
    store: &'a Store,
    pub(super) work: Declared,
    /// Whether a value was formatted, which can take any time.
    pub(super) formatted: bool,
    /// Fields with a bad value, and what is wrong with it.
    refused: Vec<(&'static str, String)>,
}

impl<'a> WorkFields<'a> {
    #[inline(always)]
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, work: Declared::default(), formatted: false, refused: Vec::new() }
    }

    /// Counts the bad values against the span's name.
    #[inline(always)]
    pub(super) fn blame(&mut self, node: NodeId) {
        while let Some((field, problem)) = self.refused.pop() {
            self.store.refuse_work(node, field, problem);
        }
    }

    #[cold]
    fn refuse(&mut self, field: &'static str, value: &str, problem: &str) {
        self.refused.push((field, format!("\"{}\" {problem}", cut(value, 40))));
    }

    fn take_text(&mut self, field: WorkField, text: &str) {
        match field {
            WorkField::Backend => self.work.set_backend(self.store.backend(text)),
            WorkField::Transfer => {
                let is_it = |way: &Direction| way.as_str().eq_ignore_ascii_case(text.trim_ascii());
                let direction = Direction::ALL.into_iter().find(is_it);
                if direction.is_none() {
                    self.refuse(TRANSFER, text, "is not h2d, d2h or d2d");
                }
                self.work.set_transfer(direction);
            }
            WorkField::Amount(unit) => match parse_amount(text.trim_ascii()) {
                Ok(amount) => self.work.set_amount(unit, amount),
                Err(problem) => self.refuse(AMOUNTS[unit as usize], text, problem),
            },
        }
    }

    #[inline(always)]
    fn take_number(&mut self, field: &Field, amount: Option<u64>, value: impl fmt::Debug) {
        match (identify(field.name()), amount) {
            (Some(WorkField::Amount(unit)), Some(amount)) => self.work.set_amount(unit, amount),
            (Some(field), _) => self.take_formatted(field, &value),
            (None, _) => {}
        }
    }

    #[inline(never)]
    fn take_formatted(&mut self, field: WorkField, value: &dyn fmt::Debug) {
        self.formatted = true;
        let mut text = ShortText { bytes: [0; MAX_TEXT], len: 0, whole: true };
        // An error is ours, or the value's own: either way what was written so far stands.
        let _ = write!(text, "{value:?}");
        if !text.whole && matches!(field, WorkField::Backend) {
            self.store.lose(Loss::TextCut);
        }
        let text = str::from_utf8(&text.bytes[..text.len]).unwrap_or_default();
        // A `&str` recorded with `?` comes in quotes.
        self.take_text(field, text.trim_matches('"'));
    }
}

/// The nearest whole amount, unless there is none.
#[inline(always)]
fn rounded(amount: f64) -> Option<u64> {
    (0.0..u64::MAX as f64).contains(&amount).then(|| {
        let below = amount as u64;
        below + u64::from(amount - below as f64 >= 0.5)
    })
}

fn parse_amount(text: &str) -> Result<u64, &'static str> {
    text.parse().or_else(|_| match text.parse::<f64>() {
        Err(_) => Err("is not a number"),
        Ok(amount) if !amount.is_finite() => Err("is not finite"),
        Ok(amount) if amount < 0.0 => Err("is negative"),
        Ok(amount) => rounded(amount).ok_or("does not fit in 64 bits"),
    })
}

impl Visit for WorkFields<'_> {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.take_number(field, Some(value), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.take_number(field, value.try_into().ok(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.take_number(field, rounded(value), value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match identify(field.name()) {
            Some(WorkField::Backend) => self.work.set_backend(self.store.backend(value)),
            Some(field) => self.take_text(field, value),
            None => {}
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.take_number(field, None, value);
    }
}

/// The start of a formatted value, on the stack.
struct ShortText {
    bytes: [u8; MAX_TEXT],
    len: usize,
    whole: bool,
}

impl Write for ShortText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = cut(text, if self.whole { MAX_TEXT - self.len } else { 0 });
        self.bytes[self.len..][..kept.len()].copy_from_slice(kept.as_bytes());
        self.len += kept.len();
        self.whole &= kept.len() == text.len();
        if self.whole { Ok(()) } else { Err(fmt::Error) }
    }
}
