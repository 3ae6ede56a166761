//! The calls of one size class, less their outliers.

use super::ratio;
use crate::snapshot::{ANY_PACE, Paces, Totals, WorkCell, merge_paces};

/// With fewer calls than this, their spread says little.
const LEAST_CALLS_FOR_CV: u64 = 10;
/// About the width of a pace's bucket. Calls this near the quartiles are never outliers.
const RESOLUTION: f64 = 0.0625;

/// What is left once the calls beyond Tukey's fences, in time per unit of work, are set aside.
#[derive(Debug, Clone, Copy)]
pub(super) struct Typical {
    pub(super) totals: Totals,
    /// The standard deviation of time per unit over its mean.
    pub(super) spread: f64,
    all_calls: u64,
}

impl Typical {
    /// The cells must have declared the same units.
    pub(super) fn of(cells: &[&WorkCell], time: fn(&WorkCell) -> &Paces) -> Option<Self> {
        let unit = cells.first()?.kind.units.last().map(|&unit| unit as usize);
        let mut paces = Paces::new();
        cells.iter().for_each(|cell| merge_paces(&mut paces, time(cell).range(..ANY_PACE)));
        let with_pace = |totals: &Totals| {
            let units = unit.map_or(0, |unit| totals.amounts[unit]).max(totals.calls.into());
            (totals.ns as f64 / units as f64, *totals)
        };
        let mut calls: Vec<_> =
            paces.values().filter(|each| each.calls > 0).map(with_pace).collect();
        let all_calls = Totals::sum(paces.values()).calls;

        let quartile = |quarters: u128| {
            let mut rank = (u128::from(all_calls) * quarters).div_ceil(4) as u64;
            let reaches = |(_, totals): &&(f64, Totals)| {
                rank = rank.saturating_sub(totals.calls);
                rank == 0
            };
            calls.iter().find(reaches).map(|&(pace, _)| pace)
        };
        let (lower, upper) = (quartile(1)?, quartile(3)?);
        let reach = (1.5 * (upper - lower)).max(RESOLUTION * upper);
        calls.retain(|(pace, _)| (lower - reach..=upper + reach).contains(pace));

        let totals = Totals::sum(calls.iter().map(|(_, totals)| totals));
        let average = |of: &dyn Fn(f64) -> f64| {
            let sum: f64 = calls.iter().map(|(pace, each)| of(*pace) * each.calls as f64).sum();
            sum / totals.calls as f64
        };
        let mean = average(&|pace| pace);
        let spread = ratio(average(&|pace| (pace - mean).powi(2)).sqrt(), mean)?;
        Some(Self { totals, spread, all_calls })
    }

    /// The coefficient of variation, if there are enough calls for one.
    pub(super) fn cv(&self) -> Option<f64> {
        (self.all_calls >= LEAST_CALLS_FOR_CV).then_some(self.spread)
    }
}
