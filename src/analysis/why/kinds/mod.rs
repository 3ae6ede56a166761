//! The detectors, a file for each. To add one, add its function to [`DETECTORS`].

mod body;
mod cancelled;
mod ceiling;
mod change;
mod device;
mod event;
mod executor;
mod field;
mod handler;
mod held;
mod load;
mod log_line;
mod overlap;
mod pauses;
mod place;
mod process;
mod retries;
pub(super) mod stacks;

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
    log_line::detect,
    held::detect,
    stacks::of_the_pool,
    retries::detect,
    body::detect,
    event::detect,
    cancelled::detect,
    ceiling::detect,
    load::detect,
    handler::detect,
    place::of_a_rise,
    change::detect,
    stacks::name_functions,
];
