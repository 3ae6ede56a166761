//! The value of `TRACING_LATENCY_PEAK`: figures, a saved file, or both.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use super::text::refuse;
use super::variable;
use crate::{Error, Peak, Roof};

const FORMS: &str = "FLOP/s and bytes/s, such as 100GFLOP/s,20GB/s or gpu:10TFLOP/s,900GB/s, or a \
                     file saved by `tracing-latency peak`";
const MAX_FILE_BYTES: u64 = 1 << 16;

impl FromStr for Peak {
    type Err = Error;

    /// Reads the file, if the text names one.
    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if Path::new(text).is_file() {
            return read_file(text);
        }
        let refused = || refuse(variable::PEAK, text, FORMS);
        let entries: Vec<_> = text.split([',', ';']).map(str::trim).collect();
        let (files, mut figures): (Vec<&str>, Vec<&str>) =
            entries.iter().partition(|entry| names_a_file(entry));
        figures.retain(|entry| !entry.is_empty());
        let mut peak = match files[..] {
            [] if !figures.is_empty() => Self::default(),
            [file] => read_file(file)?,
            _ => return Err(refused()),
        };
        let given = parse_figures(&figures).ok_or_else(refused)?;
        peak.any_backend = given.any_backend.or(peak.any_backend);
        peak.backends.extend(given.backends);
        Ok(peak)
    }
}

fn names_a_file(entry: &str) -> bool {
    entry.to_ascii_lowercase().ends_with(".json") || Path::new(entry).is_file()
}

/// `name:` starts the figures of a backend. Two numbers with no unit are FLOP/s, then bytes/s.
fn parse_figures(entries: &[&str]) -> Option<Peak> {
    let mut groups: Vec<(Option<&str>, Vec<&str>)> = vec![(None, Vec::new())];
    for entry in entries {
        match entry.rsplit_once(':').filter(|(name, _)| unit_named(name).is_none()) {
            Some((backend, figure)) => groups.push((Some(backend), vec![figure])),
            None => groups.last_mut()?.1.push(entry),
        }
    }
    let mut peak = Peak::default();
    for (backend, figures) in groups {
        let roof = match backend {
            Some(name) if name.trim().is_empty() => return None,
            Some(name) => peak.backends.entry(name.trim().to_ascii_lowercase()).or_default(),
            None => &mut peak.any_backend,
        };
        let figures: Vec<_> = figures.into_iter().map(parse_figure).collect::<Option<_>>()?;
        // With a unit on one of them only, `1,500GB/s` would pass for two figures.
        let in_order = figures.len() == 2 && figures.iter().all(|(_, limit)| limit.is_none());
        for (place, (value, limit)) in [Limit::Flops, Limit::Bytes].iter().cycle().zip(figures) {
            let more = match limit.or(in_order.then_some(*place))? {
                Limit::Flops if roof.flops_per_second.is_none() => Roof::new(value, 0.0),
                Limit::Bytes if roof.bytes_per_second.is_none() => Roof::new(0.0, value),
                _ => return None,
            };
            *roof = roof.or(more);
        }
    }
    Some(peak)
}

#[derive(Clone, Copy)]
enum Limit {
    Flops,
    Bytes,
}

/// `1.5 TFLOP/s`, `20GB/s`, `flops=1e12`, `bytes=20G` or a bare number.
fn parse_figure(text: &str) -> Option<(f64, Option<Limit>)> {
    let text = text.to_ascii_lowercase().replace('_', "");
    let (named, text) = match text.split_once(['=', ':']) {
        Some((name, figure)) => (Some(unit_named(name)?), figure),
        None => (None, &*text),
    };
    let (number, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit())? + 1);
    let unit = unit.trim();
    let (scale, rest) = split_prefix(unit);
    let trailing = if rest.is_empty() { None } else { Some(unit_named(rest)?.1) };
    let (scale, limit) = match (named, trailing) {
        (Some((_, Limit::Flops)), Some(Limit::Bytes)) => return None,
        (Some((_, Limit::Bytes)), Some(Limit::Flops)) => return None,
        (Some((named_scale, limit)), _) => (scale * named_scale, Some(limit)),
        (None, limit) => (scale, limit),
    };
    let value = number.trim().parse::<f64>().ok()? * scale;
    // Nothing that computes is slower, so a smaller figure lacks its prefix.
    (1e3..1e19).contains(&value).then_some((value, limit))
}

/// The scale and the meaning of a unit such as `gflops` or `GB/s`.
fn unit_named(unit: &str) -> Option<(f64, Limit)> {
    let unit = unit.trim().to_ascii_lowercase();
    let (scale, unit) = split_prefix(&unit);
    match unit.strip_suffix("/s").unwrap_or(unit) {
        "flop" | "flops" => Some((scale, Limit::Flops)),
        "b" | "byte" | "bytes" | "bandwidth" => Some((scale, Limit::Bytes)),
        _ => None,
    }
}

fn split_prefix(unit: &str) -> (f64, &str) {
    let scaled = ['k', 'm', 'g', 't', 'p'].into_iter().zip(1..).find_map(|(prefix, power)| {
        let rest = unit.strip_prefix(prefix)?;
        let (base, rest) = rest.strip_prefix('i').map_or((1000u64, rest), |rest| (1024, rest));
        Some((base.pow(power) as f64, rest))
    });
    scaled.unwrap_or((1.0, unit))
}

fn read_file(path: &str) -> Result<Peak, Error> {
    let refused = |why: String| Error::Setting {
        variable: variable::PEAK,
        problem: format!("cannot use the file {path:?}: {why}; use {FORMS}"),
    };
    // Opening a pipe could wait for ever.
    if !std::fs::metadata(path).map_err(|error| refused(error.to_string()))?.is_file() {
        return Err(refused("it is not a regular file".into()));
    }
    let mut json = String::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut json));
    if read.map_err(|error| refused(error.to_string()))? as u64 == MAX_FILE_BYTES {
        return Err(refused("it has 64 KiB or more".into()));
    }
    let mut peak: Peak = serde_json::from_slice(json.trim_start_matches('\u{feff}').as_bytes())
        .map_err(|error| refused(error.to_string()))?;
    let backends = std::mem::take(&mut peak.backends);
    let peak = backends.iter().fold(peak, |peak, (name, &roof)| peak.backend(name, roof));
    if peak.is_unknown() { Err(refused("it holds no peak".into())) } else { Ok(peak) }
}
