//! Text and numbers as the reports show them.

use std::time::Duration;

use crate::number;
pub(super) use crate::number::{counted, rate};
pub(super) use crate::report::fit::shorten as shortened;
pub(super) use crate::report::text::plain;
pub(super) use crate::snapshot::SCHEDULED_TITLE;

pub(super) fn count(count: u64) -> String {
    number::grouped(count, ',')
}

pub(super) fn time(time: Duration) -> String {
    number::time(time.as_nanos())
}

pub(super) fn age(age: Duration) -> String {
    number::age(age.as_nanos())
}

pub(super) fn length(length: Duration) -> String {
    number::length(length.as_nanos())
}
