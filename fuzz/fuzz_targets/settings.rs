//! Any value of any setting is accepted, or refused in one line of plain text.
//!
//! The input is `NAME=value` lines. A name is a variable, a file for the variables to name, or
//! `ARGUMENT` for the command line's own parsers. Settings are only parsed, except those that choose
//! spans and labels: a recorder with no output runs with them, and its report must be plain text too.

#![no_main]
#![cfg_attr(not(fuzzing), allow(unused, reason = "the library's entry point is not there"))]

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};
use tracing_latency::{Format, Limits, ManualClock, Order, Recorder};
use tracing_subscriber::prelude::*;

const EXAMPLES: &str = include_str!("../settings.txt");
const FILES: [&str; 3] = ["peak.json", "chain.pem", "key.pem"];

fuzz_target!(|input: &[u8]| -> Corpus {
    let values: HashMap<_, _> = input.split(|&byte| byte == b'\n').map(name_and_value).collect();
    let get = |name: &str| values.get(name.as_bytes()).copied();
    let strays = |(name, value): (&&[u8], &&[u8])| names_files(name) && leaves_its_folder(value);
    if values.iter().any(strays) {
        return Corpus::Reject;
    }

    let folder = values.keys().any(|name| names_files(name)).then(|| {
        let (home, folder) = (env::current_dir().unwrap(), tempfile::tempdir().unwrap());
        env::set_current_dir(&folder).unwrap();
        for (name, content) in FILES.into_iter().filter_map(|name| Some((name, get(name)?))) {
            // A carriage return ends a line in these files too.
            fs::write(name, content).unwrap();
        }
        (home, folder)
    });
    #[cfg(fuzzing)]
    for error in
        tracing_latency::__parse_settings(&|name| Some(OsStr::from_bytes(get(name)?).into()))
    {
        assert_plain(&error.to_string());
    }
    if let Some((home, _)) = folder {
        env::set_current_dir(home).unwrap();
    }

    if let Some(Ok(text)) = get("ARGUMENT").map(str::from_utf8) {
        let _ = (text.parse::<Order>(), Recorder::builder().otel(text, ""));
        text.parse::<Limits>().err().inspect(|why| assert_plain(&why.to_string()));
    }
    report_with(|name| str::from_utf8(get(&format!("TRACING_LATENCY_{name}"))?).ok());
    Corpus::Keep
});

fn report_with<'a>(setting: impl Fn(&str) -> Option<&'a str>) -> Option<()> {
    let settings = ["FILTER", "PER_ENTRY", "GROUP_BY", "INHERIT", "PASSIVE", "EVENTS"].map(setting);
    let [filter, per_entry, group_by, inherit, passive, events] = settings;
    settings.iter().flatten().next()?;
    let fields = |list: Option<&'a str>| list.into_iter().flat_map(|list| list.split(','));
    let builder = Recorder::builder().output("").clock(ManualClock::new());
    let builder = builder.filter(filter.unwrap_or("info")).per_entry(per_entry.unwrap_or("off"));
    let builder = builder.group_by(fields(group_by)).inherit(fields(inherit));
    let builder = builder.events(events.unwrap_or("warn"));
    let recorder = builder.passive(passive == Some("on")).build().ok()?;

    let log = tracing_subscriber::layer::Identity::new();
    let _default = tracing_subscriber::registry().with(log).with(recorder.layer()).set_default();
    tracing::info_span!(target: "a::b", "step", route = "/a")
        .in_scope(|| drop(tracing::debug_span!(target: "my_model", "layer").entered()));
    let mut report = Vec::new();
    recorder.snapshot().write(Format::Text, &mut report).unwrap();
    String::from_utf8(report).unwrap().lines().for_each(assert_plain);
    Some(())
}

fn assert_plain(message: &str) {
    assert!(!message.contains(char::is_control), "{message:?}");
}

fn name_and_value(line: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = line.splitn(2, |&byte| byte == b'=');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Whether parsing this variable reads files.
fn names_files(name: &[u8]) -> bool {
    ["_PEAK", "_CERTIFICATE", "_KEY"].iter().any(|ending| name.ends_with(ending.as_bytes()))
}

/// Whether any part of a value could be an absolute path, or climb. `GB/s` cannot.
fn leaves_its_folder(value: &[u8]) -> bool {
    let strays = |pair: &[u8]| pair == b".." || (pair[1] == b'/' && !pair[0].is_ascii_alphabetic());
    value.starts_with(b"/") || value.windows(2).any(strays)
}

// Changes one value and leaves the names whole, or adds a paragraph of the examples.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut dice = fastrand::Rng::with_seed(seed.into());
    let mut lines: Vec<_> = data[..size].split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    lines.retain(|line| line.contains(&b'='));
    let at = dice.usize(..lines.len().max(1));
    if lines.is_empty() || dice.u8(..16) == 0 {
        let paragraphs: Vec<_> = EXAMPLES.split("\n\n").collect();
        lines.push(dice.choice(paragraphs).unwrap().replace("\\r", "\r").into());
    } else if dice.u8(..8) == 0 {
        lines.remove(at);
    } else {
        let (start, end) = (name_and_value(&lines[at]).0.len() + 1, lines[at].len());
        let value = &mut lines[at].split_off(start);
        value.resize(end - start + 64, 0);
        let length = fuzzer_mutate(value, end - start, end - start + 64);
        lines[at].extend(&value[..length]);
    }
    let changed = lines.join(&b'\n');
    let size = changed.len().min(max_size);
    data[..size].copy_from_slice(&changed[..size]);
    size
});
