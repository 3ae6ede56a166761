//! Changes to a snapshot's values, after which it mostly still adds up, and so still opens.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use serde_json::value::RawValue;

const TEXTS: [&str; 14] = [
    "",
    " ",
    "cpu",
    "gpu",
    "request",
    "otel.metric.overflow",
    "le",
    "a\n\r\t\0\u{1b}[31m\u{85}",
    "\u{202e}e\u{301}\u{200d}",
    "遅延👨‍👩‍👧",
    "</script><!--&",
    "=1|`*_[;,\"\\",
    "a::b::",
    "9é",
];

/// A JSON value. `serde_json::Value` cannot hold the 128-bit sums.
#[derive(Clone)]
pub enum Json {
    Number(u128),
    Text(String),
    List(Vec<Json>),
    Map(BTreeMap<String, Json>),
    Other(String),
}

impl Json {
    pub fn parse(text: &str) -> Option<Self> {
        let inner = |raw: &RawValue| Self::parse(raw.get());
        Some(match text.trim_start().bytes().next()? {
            b'"' => Self::Text(serde_json::from_str(text).ok()?),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::List(items.into_iter().map(inner).collect::<Option<_>>()?)
            }
            b'{' => {
                let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
                let fields = fields.into_iter().map(|(key, raw)| Some((key, inner(raw)?)));
                Self::Map(fields.collect::<Option<_>>()?)
            }
            _ => text.parse().map_or_else(|_| Self::Other(text.into()), Self::Number),
        })
    }

    /// Changes one value, or one field wherever it occurs, since sums overflow only together.
    pub fn mutate(&mut self, dice: &mut Rng) {
        let mut places: BTreeMap<String, usize> = BTreeMap::new();
        self.visit("", &mut |field, _| *places.entry(field.into()).or_default() += 1);
        // By field first, or the long lists would get nearly every change.
        let (field, count) = dice.choice(places).unwrap();
        let (chosen, everywhere, seed) = (dice.usize(..count), dice.u8(..4) == 0, dice.u64(..));
        let mut seen = 0;
        self.visit("", &mut |here, value| {
            if here == field {
                if everywhere || seen == chosen {
                    value.change(here, &mut Rng::with_seed(seed));
                }
                seen += 1;
            }
        });
        if dice.u8(..8) > 0 {
            self.visit("", &mut |_, value| _ = value.mend_histogram().or(value.mend_work()));
        }
    }

    /// Calls `each` with every value, innermost first, and the name of the field that it is under.
    pub fn visit(&mut self, field: &str, each: &mut dyn FnMut(&str, &mut Self)) {
        match self {
            Self::List(items) => {
                let field = format!("{field}[]");
                items.iter_mut().for_each(|item| item.visit(&field, each));
            }
            Self::Map(fields) => fields.iter_mut().for_each(|(key, value)| {
                value.visit(if key.parse::<u32>().is_ok() { "0" } else { key }, each);
            }),
            _ => {}
        }
        each(field, self);
    }

    fn change(&mut self, field: &str, dice: &mut Rng) {
        match self {
            Self::Number(number) => *number = near_an_edge(*number, width(field), dice),
            Self::Text(text) => *text = odd_text(dice),
            Self::Other(word) if word == "null" => *self = Self::Number(near_an_edge(1, 64, dice)),
            Self::Other(word) => *word = (word != "true").to_string(),
            Self::List(items) if !items.is_empty() => {
                let (at, other) = (dice.usize(..items.len()), dice.usize(..items.len()));
                match dice.u8(..4) {
                    0 => items.truncate(at),
                    1 => drop(items.remove(at)),
                    2 => items.swap(at, other),
                    _ => items.push(items[at].clone()),
                }
            }
            Self::Map(fields) if !fields.is_empty() => {
                let (key, value) = dice.choice(fields.clone()).unwrap();
                if dice.bool() {
                    fields.remove(&key);
                }
                match key.parse() {
                    _ if dice.u8(..4) == 0 => None,
                    Ok(index) => fields.insert(near_an_edge(index, 11, dice).to_string(), value),
                    Err(_) => fields.insert(odd_text(dice), value),
                };
            }
            _ => {}
        }
    }

    /// Moves each bucket to a real bound, and makes the count, sum and extremes agree with them.
    fn mend_histogram(&mut self) -> Option<()> {
        let digits = self.field("digits")?.number()?.clamp(1, 3) as u32;
        let Self::List(buckets) = self.field("buckets")? else { return None };
        let (mut count, mut sums, mut first, mut last) = (0, [0, 0], [u128::MAX; 2], [0; 2]);
        for bucket in buckets {
            let Self::List(pair) = bucket else { return None };
            let [Self::Number(low), Self::Number(calls)] = &mut pair[..] else { return None };
            let value = u128::from(*low as u64);
            let shift = (value >> (3 * digits + 1) | 1).ilog2();
            (*low, *calls) = (value >> shift << shift, (*calls).min(u128::from(u64::MAX) - count));
            let bounds = [*low, *low + (1 << shift) - 1];
            count += *calls;
            sums = [0, 1].map(|at| sums[at] + bounds[at] * *calls);
            if *calls > 0 {
                (first, last) = (first.min(bounds), last.max(bounds));
            }
        }
        let first = first.min(last);
        let ranges = [("count", [count; 2]), ("sum_ns", sums), ("min_ns", first), ("max_ns", last)];
        for (name, [least, most]) in ranges {
            let field = self.field(name)?;
            *field = Self::Number(field.number()?.clamp(least, most));
        }
        Some(())
    }

    /// Gives a device's second view of its calls the same calls and amounts as the first.
    fn mend_work(&mut self) -> Option<()> {
        let mut paces = self.field("paces")?.clone();
        let longer = self.field("longer")?;
        let Self::Map(by_pace) = &mut paces else { return None };
        for (pace, totals) in by_pace {
            if let Some(ns) = longer.field(pace).and_then(|totals| totals.field("ns")) {
                *totals.field("ns")? = ns.clone();
            }
        }
        *longer = paces;
        Some(())
    }

    pub fn field(&mut self, name: &str) -> Option<&mut Self> {
        if let Self::Map(fields) = self { fields.get_mut(name) } else { None }
    }

    fn number(&self) -> Option<u128> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

/// How many bits a field's numbers may have, roughly.
fn width(field: &str) -> u32 {
    match field {
        "digits" | "name" | "child_of" => 3,
        "size_bits" => 7,
        "0" | "ns" | "amounts[]" | "elapsed_ns" | "sum_ns" => 128,
        "self_ns" | "own_ns" | "waiting_ns" | "folded_ns" => 128,
        _ => 64,
    }
}

fn near_an_edge(old: u128, width: u32, dice: &mut Rng) -> u128 {
    let below = |bits: u32| u128::MAX >> (128 - bits.min(width));
    let new = match dice.u8(..8) {
        0 => 0,
        1 => dice.u128(1..4),
        2 => old.wrapping_add_signed(dice.i128(-2..=2)),
        3 => old.saturating_mul(dice.u128(1..1000)) / dice.u128(1..100),
        4 => below(dice.u32(1..=width)),
        5 => 10u128.pow(dice.u32(..20)) - dice.u128(..2),
        _ => below(dice.choice([32, 63, 64, 127, 128]).unwrap()),
    };
    new & below(width)
}

fn odd_text(dice: &mut Rng) -> String {
    dice.choice(TEXTS).unwrap().repeat(dice.choice([1, 1, 1, 40]).unwrap())
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &String| serde_json::to_string(text).unwrap();
        let comma = |at: usize| if at > 0 { "," } else { "" };
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(&quoted(text)),
            Self::Other(word) => f.write_str(word),
            Self::List(items) => {
                f.write_str("[")?;
                (items.iter().zip(0..))
                    .try_for_each(|(item, at)| write!(f, "{}{item}", comma(at)))?;
                f.write_str("]")
            }
            Self::Map(fields) => {
                f.write_str("{")?;
                for ((key, value), at) in fields.iter().zip(0..) {
                    write!(f, "{}{}:{value}", comma(at), quoted(key))?;
                }
                f.write_str("}")
            }
        }
    }
}
