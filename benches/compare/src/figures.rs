//! Turns rounds into costs and ratios.
//!
//! The machine's speed drifts by more than many of the differences that are wanted. So a
//! difference or a ratio is taken within each turn, between rounds that are milliseconds apart,
//! and the median comes afterwards.

use crate::builds::Build;
use crate::cases::Case;
use crate::process::Round;
use crate::rounds::Measured;

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// The caller's time, with the shape's own work.
    Whole,
    /// The caller's time, less the baseline's.
    Added,
    /// The whole process's CPU time, less the baseline's.
    AddedCpu,
}

/// Nanoseconds per span, or a ratio of them.
pub struct Figure {
    /// For each pass, the value in each turn that has one.
    turns: Vec<Vec<Option<f64>>>,
}

impl Figure {
    /// `None` if the case was not measured, or if the measure needs a baseline and it has none.
    pub fn of(measured: &Measured, case: &Case, build: Build, measure: Measure) -> Option<Self> {
        let pick = |round: Round| match measure {
            Measure::Whole | Measure::Added => round.caller,
            Measure::AddedCpu => round.cpu,
        };
        let read = |name: &str, build| {
            let passes = measured.get(&(name, build))?.iter();
            let turns = passes.map(|pass| pass.iter().map(|round| round.map(pick)).collect());
            Some(Self { turns: turns.collect() })
        };
        let whole = read(&case.name, build)?;
        if measure == Measure::Whole {
            return Some(whole);
        }
        // The builds share one baseline, which has none of our code. So its noise falls on both
        // sides of a ratio alike.
        Some(whole.combine(&read(case.baseline.as_ref()?, Build::Ours)?, |a, b| a - b))
    }

    pub fn divided_by(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a / b)
    }

    fn combine(&self, other: &Self, with: fn(f64, f64) -> f64) -> Self {
        let pass = |(ours, theirs): (&Vec<Option<f64>>, &Vec<Option<f64>>)| {
            ours.iter().zip(theirs).map(|(&a, &b)| Some(with(a?, b?))).collect()
        };
        Self { turns: self.turns.iter().zip(&other.turns).map(pass).collect() }
    }

    pub fn median(&self) -> f64 {
        median(self.turns.iter().flatten().flatten().copied().collect())
    }

    /// How far the median may be off: about two standard errors, from how the passes differ.
    pub fn margin(&self) -> f64 {
        let of_pass = |pass: &Vec<Option<f64>>| median(pass.iter().flatten().copied().collect());
        let (passes, middle) = (self.turns.iter().map(of_pass), self.median());
        let deviation = median(passes.map(|pass| (pass - middle).abs()).collect());
        // With normal noise, the standard deviation is 1.48 median deviations, and a median of n
        // values has a standard error of 1.25 standard deviations over the root of n.
        2.0 * 1.25 * 1.48 * deviation / (self.turns.len() as f64).sqrt()
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
