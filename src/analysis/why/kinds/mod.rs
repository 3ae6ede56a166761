//! The detectors, a file for each. To add one, add its function to [`DETECTORS`].

mod cancelled;
mod change;
mod device;
mod executor;
mod field;
mod handler;
mod overlap;
mod pauses;
mod place;
mod process;

use super::case::{Case, Found};

type Detector = fn(&Case<'_>, &mut Found);

/// They run in this order, since a later one may explain away what an earlier one found. Their
/// [ranks](super::lead::Rank) decide the order in which people read the leads.
pub(super) const DETECTORS: &[Detector] = &[
    place::of_the_slowest,
    process::detect,
    overlap::detect,
    field::detect,
    device::detect,
    pauses::paused,
    pauses::starved,
    executor::detect,
    cancelled::detect,
    handler::detect,
    place::of_a_rise,
    change::detect,
];
