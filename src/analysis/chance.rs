//! How likely a coincidence is.

use super::thresholds::LEAST_G;

/// How many calls have something, and how many calls or how much time that is of.
pub(super) type Counts = (u64, u64);

pub(super) fn sum(counts: impl IntoIterator<Item = Counts>) -> Counts {
    counts
        .into_iter()
        .fold((0, 0), |sum, it| (sum.0.saturating_add(it.0), sum.1.saturating_add(it.1)))
}

/// The chance of at least `hits` in `tries`, if each has the chance `p`.
pub(super) fn of_at_least(hits: usize, tries: usize, p: f64) -> f64 {
    let p = p.clamp(1e-12, 1.0 - 1e-12);
    // In logarithms, since the first terms can be far too small for a float.
    let (mut log_term, mut sum) = (tries as f64 * (1.0 - p).ln(), 0.0);
    for count in 0..=tries {
        sum += if count >= hits { log_term.exp() } else { 0.0 };
        log_term += ((tries - count) as f64 / (count + 1) as f64 * p / (1.0 - p)).ln();
    }
    sum.min(1.0)
}

/// The chance of so many hits among the first few tries, for the few that make it least.
pub(super) fn of_the_first_few<T>(tries: &[T], is_a_hit: impl Fn(&T) -> bool, p: f64) -> f64 {
    let hits = (1..).zip(tries).filter(|(_, it)| is_a_hit(it));
    (1..).zip(hits).map(|(hits, (tries, _))| of_at_least(hits, tries, p)).fold(1.0, f64::min)
}

/// The chance that so many independent chances have so small a product, by Fisher's method.
pub(super) fn combined(chances: &[f64]) -> f64 {
    let surprise: f64 = chances.iter().map(|chance| -chance.max(1e-12).ln()).sum();
    let (mut log_term, mut sum) = (-surprise, 0.0);
    for count in 1..=chances.len() {
        sum += log_term.exp();
        log_term += (surprise / count as f64).ln();
    }
    if chances.is_empty() { 1.0 } else { sum.min(1.0) }
}

/// Whether something is `factor` times as common in one sample as in another, and not by chance.
pub(super) fn is_more_common(more: Counts, less: Counts, factor: f64) -> bool {
    let [(a, of_a), (b, of_b)] = [more, less].map(|(count, of)| (count as f64, of as f64));
    let term = |count: f64, of: f64| match count {
        0.0 => 0.0,
        _ => 2.0 * count * (count / of * (of_a + of_b) / (a + b)).ln(),
    };
    of_a > 0.0
        && of_b > 0.0
        && a / of_a >= factor * b / of_b
        && term(a, of_a) + term(b, of_b) >= LEAST_G
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_figures_worked_out_exactly() {
        let close = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-9;
        assert!(close(of_at_least(2, 3, 0.5), 0.5) && close(of_at_least(4, 4, 0.1), 1e-4));
        assert!(close(of_at_least(0, 2000, 0.9), 1.0));
        assert!(close(combined(&[0.03]), 0.03) && close(combined(&[1.0, 1.0]), 1.0));
        assert!(close(combined(&[0.1, 0.1]), 0.01 * (1.0 - 0.01f64.ln())));
    }
}
