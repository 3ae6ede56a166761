//! Rates, sizes and efficiencies as people read them.

use crate::Direction;
use crate::number::{grouped, time};
use crate::report::document::Value;
use crate::work::{Finding, SizeClass, Unit};

/// Three significant digits, or every whole one.
pub(super) fn digits(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.001 => format!("{value:.1e}"),
        ..999.5 => {
            let decimals = 2.0 - (value * 1.0005).log10().floor();
            format!("{value:.decimals$}", decimals = decimals.max(0.0) as usize)
        }
        _ => whole(value),
    }
}

pub(in crate::report) fn whole(value: f64) -> String {
    grouped(value.round() as u128, ',')
}

/// `12.3 GB/s`, with a decimal prefix.
pub(super) fn scaled(value: f64, unit: &str) -> String {
    let prefixes = ["", "k", "M", "G", "T", "P", "E"];
    let power = (0..6).take_while(|&power| value >= 999.5 * 1e3f64.powi(power)).count();
    let number = digits(value / 1e3f64.powi(power as i32));
    format!("{number} {}{unit}", prefixes[power]).trim_end().into()
}

pub(in crate::report) fn rate(per_second: f64, unit: Unit) -> String {
    scaled(per_second, ["/s", "B/s", "FLOP/s"][unit as usize])
}

/// A time that can be a fraction of a nanosecond.
pub(super) fn nanos(ns: f64) -> String {
    if ns < 99.95 { format!("{}ns", digits(ns)) } else { time(ns.round() as u128) }
}

/// Rounded down, so that it is always on the same side of a severity's limit as the figure itself.
pub(in crate::report) fn percent(fraction: f64) -> String {
    match (fraction * 1000.0 + 1e-9).floor() / 10.0 {
        0.0 if fraction > 0.0 => "<0.1%".into(),
        large @ 1000.0.. => format!("{}%", whole(large)),
        percent => format!("{percent:.1}%"),
    }
}

pub(super) fn figure(value: Option<f64>, write: impl FnOnce(f64) -> String) -> Value {
    value.map_or(Value::Blank, |value| Value::Figure(write(value)))
}

/// An exact total, which is blank if nothing was declared.
pub(super) fn total(amount: u128) -> Value {
    if amount == 0 { Value::Blank } else { Value::Figure(grouped(amount, ',')) }
}

/// `64Ki–128Ki elements`: the first size in the class, and the first one past it.
pub(in crate::report) fn size_class(size: SizeClass) -> String {
    let binary = |power: u32| {
        let prefix = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize / 10];
        format!("{}{prefix}", 1 << (power % 10))
    };
    match size.least.checked_ilog2() {
        None => format!("0 {}", size.unit),
        Some(power) => format!("{}–{} {}", binary(power), binary(power + 1), size.unit),
    }
}

/// Where some work ran, or which way it copied.
pub(in crate::report) fn place(
    backend: &str,
    device: Option<u32>,
    transfer: Option<Direction>,
) -> String {
    let backend = device.map_or_else(|| backend.into(), |device| format!("{backend} {device}"));
    transfer.map_or_else(|| backend.clone(), |direction| format!("{backend} {direction}"))
}

pub(super) fn place_of(finding: &Finding) -> String {
    let memory = finding.pinned.map_or("", |pinned| if pinned { " pinned" } else { " pageable" });
    place(&finding.backend, finding.device, finding.transfer) + memory
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_that_rounds_up_moves_to_the_next_prefix() {
        let rates = [0.0, 0.25, 9.996, 999.4, 999.6, 12.34e9].map(|each| rate(each, Unit::Bytes));
        assert_eq!(rates, ["0 B/s", "0.250 B/s", "10.0 B/s", "999 B/s", "1.00 kB/s", "12.3 GB/s"]);
    }

    #[test]
    fn an_efficiency_is_never_rounded_over_a_limit_or_capped() {
        let shown = [0.0002, 0.24999, 0.25, 0.57, 1.5, 123.0].map(percent);
        assert_eq!(shown, ["<0.1%", "24.9%", "25.0%", "57.0%", "150.0%", "12,300%"]);
    }
}
